"""The primitives that kernels are written in. docs/kernels.md explains the rules.

The bodies here are empty: each compiler puts its own implementation in their place.
"""

# mypy: disable-error-code="empty-body"

from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeAlias, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")
Number = TypeVar("Number", int, float)

Pointer: TypeAlias = Any
"""The address of an array's first element. It can be indexed, and moved with ``+``."""

uint8: Callable[[float], int] = np.uint8  # type: ignore[assignment]
int32: Callable[[float], int] = np.int32  # type: ignore[assignment]
int64: Callable[[float], int] = np.int64  # type: ignore[assignment]
float32: Callable[[float], float] = np.float32  # type: ignore[assignment]
float64: Callable[[float], float] = np.float64


class Routine(Generic[P, R]):
    """A function that kernels call. It is compiled with them."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.function = function

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        raise TypeError(f"{self.function.__name__} can only be called from a kernel")


routine = Routine


def each(start: int, stop: int = ..., /) -> range:
    """Like ``range``, but shared out among all lanes of the team."""


def down(start: int, stop: int = ..., /) -> range:
    """Like ``range``, but shared out among the team's rows of lanes."""


def across(start: int, stop: int = ..., /) -> range:
    """Like ``range``, but shared out among the lanes of one row."""


def lane() -> int:
    """This lane's number within its team."""


def lanes() -> int:
    """The number of lanes in the team."""


def barrier() -> None:
    """Wait for every lane, and see what they wrote."""


def team_sum(value: Number) -> Number:
    """The sum of every lane's value. This and the next two are also barriers."""


def team_min(value: Number) -> Number:
    """The least of every lane's value."""


def team_max(value: Number) -> Number:
    """The greatest of every lane's value."""


def atomic_add(array: Pointer, index: int, value: int) -> None:
    """Add to an integer that other lanes may add to. The total may be read after a barrier."""


def atomic_min(array: Pointer, index: int, value: int) -> int:
    """Lower an int32 to at most ``value``, and return what it was."""


def shared(dtype: Any, size: int) -> Pointer:
    """Fast, uninitialised memory that the team shares. The size is a constant."""


def private(dtype: Any, size: int) -> Pointer:
    """Registers for this lane's share of ``across(size)``. Index them with ``own``."""


def own(index: int) -> int:
    """Where an index from ``across`` lies in a ``private`` array."""


def skew() -> int:
    """Padding for the rows of a shared tile that is read by column: 1 where memory has banks, else 0."""


def bits(value: float) -> int:
    """A float32's bits as an int32."""


def from_bits(value: int) -> float:
    """The float32 with these bits."""


def wrapping_product(a: int, b: int) -> int:
    """The low 64 bits of the product of two int64. All other integer arithmetic must not overflow."""


def sqrt(value: float) -> float:
    """The square root, in the argument's precision."""


def log(value: float) -> float:
    """The natural logarithm, in the argument's precision."""


@routine
def transpose_block(source: Pointer, source_stride: int, target: Pointer, target_stride: int) -> None:
    """Transpose 16×16 elements. The CPU compiler replaces this by vector shuffles."""
    for e in each(256):
        target[(e >> 4) * target_stride + (e & 15)] = source[(e & 15) * source_stride + (e >> 4)]


def environment(function: Any, primitives: dict[Any, Any], build: Callable[[Any], Any]) -> dict[str, Any]:
    """What the names in ``function`` mean to one compiler.

    Primitives and built-ins become their entry in ``primitives``; routines become ``build(their function)``.
    """
    code = function.__code__
    cells = dict(zip(code.co_freevars, (c.cell_contents for c in function.__closure__ or ()), strict=True))
    visible = function.__builtins__ | function.__globals__
    names = {name: visible[name] for name in code.co_names if name in visible} | cells
    for name, value in names.items():
        if callable(value) and value in primitives:
            names[name] = primitives[value]
        elif isinstance(value, Routine):
            names[name] = build(value.function)
    return names | {"__name__": function.__module__}


def rebind(function: Any, names: dict[str, Any]) -> Any:
    """A copy of ``function`` that sees ``names`` as its globals."""
    return type(function)(function.__code__, names, function.__name__, None, function.__closure__)
