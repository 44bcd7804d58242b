"""The primitives that kernels are written in. docs/kernels.md explains the rules.

The bodies here are empty: each device puts its own instructions in their place.
"""

# mypy: disable-error-code="empty-body"

from collections.abc import Callable
from typing import Annotated, Any, Generic, ParamSpec, TypeAlias, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")
Number = TypeVar("Number", int, float)

Pointer: TypeAlias = Any
"""The address of an array's first element, of any type. It can be indexed, and moved with ``+``."""

# Pointers to one type. A launch refuses an array of another.
Bytes: TypeAlias = Annotated[Pointer, "uint8"]
Ints: TypeAlias = Annotated[Pointer, "int32"]
Longs: TypeAlias = Annotated[Pointer, "int64"]
Floats: TypeAlias = Annotated[Pointer, "float32"]
Doubles: TypeAlias = Annotated[Pointer, "float64"]

uint8: Callable[[float], int] = np.uint8  # type: ignore[assignment]
int32: Callable[[float], int] = np.int32  # type: ignore[assignment]
int64: Callable[[float], int] = np.int64  # type: ignore[assignment]
float32: Callable[[float], float] = np.float32  # type: ignore[assignment]
float64: Callable[[float], float] = np.float64


class Routine(Generic[P, R]):
    """A function that kernels call. Its body is compiled in the place of each call."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.function = function

    def __repr__(self) -> str:
        return f"routine({self.function.__qualname__})"

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        raise TypeError(f"{self.function.__name__} can only be called from a kernel")


routine = Routine


def each(start: int, stop: int = ..., /, *, at_once: int = 1, overlap: bool = False) -> range:
    """Like ``range``, but shared out among all lanes of the team.

    A CPU does ``at_once`` turns as one vector, and those that are left over singly. With ``overlap`` it does them as
    one more vector, which repeats some turns.
    """


def down(start: int, stop: int = ..., /) -> range:
    """Like ``each``, but shared out among the team's rows of lanes."""


def across(start: int, stop: int = ..., /, *, at_once: int = 1, overlap: bool = False) -> range:
    """Like ``each``, but shared out among the lanes of one row."""


def unrolled(start: int, stop: int = ..., step: int = ..., /) -> range:
    """Like ``range`` of constants, but the body is compiled for each value, which is then a constant too."""


def lane() -> int:
    """This lane's number within its team."""


def lanes() -> int:
    """The number of lanes in the team: a constant, which is 1 on a CPU."""


def barrier() -> None:
    """Wait for every lane, and see what they wrote."""


def row_barrier() -> None:
    """Wait for the lanes of this row alone, which costs far less. The team must have 32 columns."""


def team_sum(value: Any, *more: Any) -> Any:
    """The sum of every lane's value, or a sum for each of several values. This and the next two are barriers."""


def team_min(value: Number) -> Number:
    """The least of every lane's value."""


def team_max(value: Number) -> Number:
    """The greatest of every lane's value."""


def atomic_add(array: Pointer, index: int, value: int) -> None:
    """Add to an int32 or int64 that other lanes may add to. The total may be read after a barrier."""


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


def transpose_block(source: Pointer, source_stride: int, target: Pointer, target_stride: int) -> None:
    """Transpose 16×16 elements, with all lanes of the team."""


def bits(value: float) -> int:
    """A float32's bits as an int32."""


def from_bits(value: int) -> float:
    """The float32 with these bits."""


def wrapping_product(a: int, b: int) -> int:
    """The low 64 bits of the product of two int64. All other arithmetic on signed integers must not overflow."""


def pair(low: int, high: int) -> int:
    """Two signed 16-bit numbers in one int32. A CPU works on both halves with one instruction."""


def pair_difference(a: int, b: int) -> int:
    """The pair (a.low − b.low, a.high − b.high)."""


def pair_dot(a: int, b: int) -> int:
    """a.low · b.low + a.high · b.high."""


def sqrt(value: float) -> float:
    """The square root. This and the functions below work in float32, unless an argument is float64 or an integer."""


def exp(value: float) -> float:
    """e to this power."""


def log(value: float) -> float:
    """The natural logarithm."""


def pow(base: float, exponent: float) -> float:
    """``base ** exponent``."""


def sin(angle: float) -> float:
    """The sine of an angle in radians."""


def cos(angle: float) -> float:
    """The cosine of an angle in radians."""


def atan2(y: float, x: float) -> float:
    """The angle of the point (x, y), from −π to π."""


def floor(value: float) -> float:
    """The greatest whole number that is not above ``value``, as a float."""
