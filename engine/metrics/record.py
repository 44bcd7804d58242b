"""What a metric is, and what it is given."""

import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pixmetrics.kernels import dct, lab, moments
from pixmetrics.kernels.team import Array


class Planes:
    """A batch of prepared images, and what metrics share of it. Each plane is computed when first read.

    The arrays are NumPy's on the CPU and CuPy's on a GPU. Metrics must not write to them.
    """

    def __init__(self, pixels: Array, seed: int = 0) -> None:
        self.pixels = pixels
        """uint8 (N, H, W, 3) in RGB order, with any strides."""
        self.seed = seed
        # Not functools.cached_property: before Python 3.12 it takes one lock for all instances.
        self._computed: dict[Callable[[Array], Array], Array] = {}

    def _once(self, function: Callable[[Array], Array], source: Array) -> Array:
        if function not in self._computed:
            self._computed[function] = function(source)
        return self._computed[function]

    @property
    def lightness(self) -> Array:
        """CIE L*, float32 (N, H, W)."""
        return self._once(lab.lightness, self.pixels)

    @property
    def power(self) -> Array:
        """The squared DCT of L* less its mean, float32 (N, H, W)."""
        return self._once(dct.power, self.lightness)

    @property
    def moments(self) -> Array:
        """Moments and extremes of L*, laid out as ``kernels.moments`` says."""
        return self._once(moments.moments, self.lightness)


@dataclass(frozen=True)
class Column:
    """One column of a metric: a number for each image, or a list of numbers if ``vector``. NaN becomes null."""

    name: str
    vector: bool = False
    null_if: str = ""
    """When the value is undefined."""
    tolerance: float = 0
    """How far devices may differ: by this much, or by ``relative`` times the value."""
    relative: float = 0
    dtype: str | None = None
    """What a table stores the numbers as. By default that is float64, but 64-bit integers keep their type."""


@dataclass(frozen=True)
class Metric:
    """A named function from :class:`Planes` to an array for each column.

    If ``options`` is a frozen dataclass, the function also receives an instance of it.
    """

    name: str
    columns: tuple[Column, ...]
    function: Callable[..., Any]
    options: type | None = None
    description: str = ""
    batch: int = 8
    """How many images of the default size a CPU core should be given at once."""

    def __reduce__(self) -> tuple[Any, ...]:
        """By name where possible: the decorator has put this record in the place where pickle seeks the function."""
        module = self.function.__module__
        if module != "__main__" and getattr(sys.modules.get(module), self.name, None) is self:
            return pkgutil.resolve_name, (f"{module}:{self.name}",)
        return Metric, tuple(vars(self).values())


def metric(*columns: str | Column, options: type | None = None) -> Callable[[Callable[..., Any]], Metric]:
    """Make a :class:`Metric` of a function. With no ``columns`` it has one, named after the function.

    The function returns an array with a row for each image, or a tuple of them for several columns::

        @pm.metric()
        def redness(planes):
            return planes.pixels[..., 0].mean(axis=(1, 2))

        pm.score("photos/", ["complexity", redness])
    """
    if columns and callable(columns[0]):
        raise TypeError("write @metric(), with the parentheses")

    def declare(function: Callable[..., Any]) -> Metric:
        named = tuple(Column(c) if isinstance(c, str) else c for c in columns or [function.__name__])
        return Metric(function.__name__, named, function, options, (function.__doc__ or "").partition("\n")[0])

    return declare
