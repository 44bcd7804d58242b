"""What a metric is, and what it is given."""

import contextlib
import hashlib
import inspect
import pkgutil
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any, Literal, TypeAlias, get_args

from pixmetrics.kernels import channels, dct, lab, masks, moments
from pixmetrics.kernels.sums import means
from pixmetrics.kernels.team import Array, namespace

Values: TypeAlias = Array | Sequence[Array]
"""What a metric returns: an array for its column, or one for each."""
Note: TypeAlias = Callable[[Array], Array]
"""A function from uint8 (N, H, W, 3) to a few numbers for each image, taken before the crop and the resize."""
Notes: TypeAlias = Mapping[Note, Array]
Masking: TypeAlias = Literal["region", "cutout", "null"]

ROSE = "Rose et al. 2021"


class Planes:
    """A batch of prepared images, and what metrics share of it. Each plane is computed when first read.

    The arrays are NumPy's on the CPU and CuPy's on a GPU. Metrics must not write to them.

    Args:
        pixels: uint8 (N, H, W, 3) in RGB order, with any strides.
        seed: The job's seed, for a metric that draws random numbers.
        notes: What each metric's ``note`` found, which ``noted`` returns.
        mask: None, or bool (N, H, W) that is true inside each image's region. Outside it, ``pixels`` mirror the region.

    Example:
        >>> pm.Planes(np.full((2, 8, 8, 3), 255, np.uint8)).lightness.mean(axis=(1, 2)).tolist()
        [100.0, 100.0]
    """

    def __init__(self, pixels: Array, seed: int = 0, notes: Notes | None = None, mask: Array | None = None) -> None:
        self.pixels = pixels
        self.mask = mask
        self.seed = seed
        self._notes = notes or {}
        # Not functools.cached_property: before Python 3.12 it takes one lock for all instances.
        self._computed: dict[Callable[[Planes], Array], Array] = {}

    def shared(self, plane: Callable[["Planes"], Array]) -> Array:
        """``plane(self)``, computed once however many metrics ask for it."""
        if plane not in self._computed:
            self._computed[plane] = plane(self)
        return self._computed[plane]

    def noted(self, note: Note) -> Array:
        """What the metric's ``note`` found before the images were prepared. With no such stage, it is taken now."""
        return namespace(self.pixels).asarray(self._notes[note] if note in self._notes else note(self.pixels))  # type: ignore[no-any-return]

    def mean(self, values: Array) -> Array:
        """The mean of (N, H, W) over each image, or over its region, as float64 (N,)."""
        return means(values, self.mask)

    @property
    def lightness(self) -> Array:
        """CIE L*, float32 (N, H, W)."""
        return self.shared(_lightness)

    @property
    def grey(self) -> Array:
        """Grey levels as Pillow's ``convert("L")`` gives them, uint8 (N, H, W)."""
        return self.shared(_grey)

    @property
    def lab(self) -> Array:
        """CIE L*, a* and b*, float32 (N, 3, H, W)."""
        return self.shared(_lab)

    @property
    def power(self) -> Array:
        """The squared DCT of L* less its mean, float32 (N, H, W). A region is first faded out at its edge."""
        return self.shared(_power)

    @property
    def moments(self) -> Array:
        """Moments and extremes of L*, laid out as ``kernels.moments`` says."""
        return self.shared(_moments)


def _lightness(planes: Planes) -> Array:
    return lab.lightness(planes.pixels)


def _grey(planes: Planes) -> Array:
    return channels.grey(planes.pixels)


def _lab(planes: Planes) -> Array:
    return channels.cielab(planes.pixels)


def _power(planes: Planes) -> Array:
    if planes.mask is None:
        return dct.power(planes.lightness)
    return dct.power(masks.tapered(planes.lightness, masks.taper(planes.mask)))


def _moments(planes: Planes) -> Array:
    return moments.moments(planes.lightness, planes.mask)


@dataclass(frozen=True)
class Column:
    """One column of a metric's result. NaN becomes null.

    Args:
        name: Its name in the table.
        vector: Whether each image has a list or a map of numbers, and not just one.
        null_if: When the value is undefined, in words.
        tolerance, relative: Devices may differ by ``tolerance``, or by ``relative`` times the value.
        dtype: What a table stores the numbers as. By default that is float64, but 64-bit integers keep their type.
            With ``"hex"``, a vector of bytes becomes text.
        meaning: What it tells, for someone who has not read the paper. Reports show this.
        null_in_region: Why it has no meaning within a mask, although its metric's other columns do.
        names: With these, a vector is a score for each name. A table lists the names that score above 0, best first.
        range: The least and the most that it can be with the default options, or None where there is no limit.
        source: The publication that defines it, if that is not its metric's.

    Example:
        >>> dark = pm.Column("dark", range=(0, 1), meaning="The share of dark pixels.")
        >>> darkness = pm.metric(dark)(lambda planes: planes.mean(planes.lightness < 20))
        >>> pm.measure(np.zeros((256, 256, 3), np.uint8), darkness)
        {'dark': array([1.])}
    """

    name: str
    vector: bool = False
    null_if: str = ""
    tolerance: float = 0
    relative: float = 0
    dtype: str | None = None
    meaning: str = ""
    null_in_region: str = ""
    names: tuple[str, ...] = ()
    range: tuple[float | None, float | None] = None, None
    source: str = ""


@dataclass(frozen=True)
class Metric:
    """A named function from :class:`Planes` to an array for each column. Make one with :func:`metric`.

    Attributes:
        name, function, description: The function's name, the function, and the first line of its docstring.
        columns: A :class:`Column` for each array that it returns.
        options, batch, version, uses_seed, note, mask, in_region, source, cost, uses_network: As for :func:`metric`.
        edition: What stored scores are known by: the version, and for your own metric a hash of its source code.
        columns_for: A function that gives its columns for some options, if they depend on them.

    Example:
        >>> @pm.metric("low", "high")
        ... def extremes(planes):
        ...     return planes.grey.min(axis=(1, 2)), planes.grey.max(axis=(1, 2))
        >>> extremes.name, [column.name for column in extremes.columns]
        ('extremes', ['low', 'high'])
    """

    name: str
    columns: tuple[Column, ...]
    function: Callable[..., Any]
    options: type | None = None
    description: str = ""
    batch: int = 8
    version: int | str | None = None
    uses_seed: bool = True
    edition: str = ""
    note: Note | None = None
    mask: Masking = "null"
    in_region: str = ""
    columns_for: Callable[[Any], tuple[Column, ...]] | None = None
    source: str = ""
    cost: float | None = None
    uses_network: bool = False

    def why_null(self, column: Column) -> str:
        """The reason that a column of this metric has no value within a mask, if it has none."""
        undeclared = "the metric does not say how it treats one: see mask= of @metric"
        return (self.in_region or undeclared) if self.mask == "null" else column.null_in_region

    def __post_init__(self) -> None:
        if not self.edition:
            is_ours = str(getattr(self.function, "__module__", "")).startswith("pixmetrics.")
            source = "" if is_ours else hashlib.sha256(_source_of(self.function).encode()).hexdigest()[:12]
            version = "" if self.version is None else self.version
            object.__setattr__(self, "edition", f"{version} {source}".strip())

    def __reduce__(self) -> tuple[Any, ...]:
        """By name where possible: the decorator has put this record in the place where pickle seeks the function."""
        import cloudpickle

        module = self.function.__module__
        is_importable = module != "__main__" and module not in cloudpickle.list_registry_pickle_by_value()
        if is_importable and getattr(sys.modules.get(module), self.name, None) is self:
            return pkgutil.resolve_name, (f"{module}:{self.name}",)
        return Metric, tuple(vars(self).values())


def metric(
    *columns: str | Column,
    options: type | None = None,
    version: int | str | None = None,
    uses_seed: bool = True,
    batch: int = 8,
    note: Note | None = None,
    mask: Masking = "null",
    in_region: str = "",
    source: str = "",
    cost: float | None = None,
    uses_network: bool = False,
) -> Callable[[Callable[..., Any]], Metric]:
    """Make a :class:`Metric` of a function that returns an array with a row for each image, or a tuple of them.

    Args:
        columns: Their names, or :class:`Column` records. With none there is one, named after the function.
        options: A frozen dataclass, of which the function then receives an instance.
        version: Stored scores are known by this and by the function's code. Change it when the values change for
            a reason that the code does not show, such as an edit to a function that it calls.
        uses_seed: Whether the values can depend on ``planes.seed``.
        batch: How many images of the default size a CPU core should be given at once.
        note: A function of the uint8 (N, H, W, 3) pixels before they are cropped and resized, whose few numbers the
            metric reads with ``planes.noted(note)``. Floats are NaN for an image that arrives already shrunk.
        mask: What happens when a mask leaves out part of an image. With ``"region"``, the function measures only
            where ``planes.mask`` is true, as ``planes.mean`` does. With ``"cutout"``, it is given the region on a plain
            ground. With ``"null"``, its columns are null.
        in_region: That in words, for the manual; or with ``"null"``, the reason.
        source: The publication that defines it.
        cost: About how many times as long as ``luminance`` it takes, on one core.
        uses_network: Whether it runs a neural network, and so needs the ``nets`` extra and weights.

    Returns:
        A decorator. Pass what it makes to :func:`score`, among the names of other metrics.

    Example:
        >>> @pm.metric()
        ... def redness(planes):
        ...     return planes.pixels[..., 0].mean(axis=(1, 2))
        >>> pm.score(np.full((256, 256, 3), 90, np.uint8), ["luminance", redness])["redness"].to_pylist()
        [90.0]
    """
    if columns and callable(columns[0]):
        raise TypeError("write @metric(), with the parentheses")

    if mask not in get_args(Masking):
        raise ValueError(f"mask must be one of {get_args(Masking)}, not {mask!r}")

    def declare(function: Callable[..., Any]) -> Metric:
        named = tuple(Column(c) if isinstance(c, str) else c for c in columns or [function.__name__])
        description = (function.__doc__ or "").partition("\n")[0]
        fields = function.__name__, named, function, options, description, batch, version, uses_seed
        return Metric(
            *fields, note=note, mask=mask, in_region=in_region, source=source, cost=cost, uses_network=uses_network
        )

    return declare


def _source_of(function: Callable[..., Any]) -> str:
    """At a prompt a function has no source, so its instructions stand in."""
    with contextlib.suppress(OSError, TypeError):
        return textwrap.dedent(inspect.getsource(function))
    return _instructions(code) if (code := getattr(function, "__code__", None)) else type(function).__name__


def _instructions(code: CodeType) -> str:
    constants = (_instructions(value) if isinstance(value, CodeType) else value for value in code.co_consts)
    return repr(
        [code.co_code, code.co_names, *(sorted(map(repr, c)) if isinstance(c, frozenset) else c for c in constants)]
    )
