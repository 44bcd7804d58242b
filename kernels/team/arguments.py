"""What can be passed to a kernel, and the checks that a launch makes of it."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pixmetrics.kernels.team.arrays import Array, on_gpu
from pixmetrics.kernels.team.program import TYPES, UNKNOWN, Refusal, is_float, is_whole


class Workspace(NamedTuple):
    """Gives each team ``size`` uninitialised elements of ordinary memory."""

    dtype: Any
    size: int

    @property
    def nbytes(self) -> int:
        """In whole cache lines."""
        return int(-(-self.size * np.dtype(self.dtype).itemsize // 128) * 128)


class Strided(NamedTuple):
    """An array that need not be contiguous, for a kernel that is also given its strides."""

    array: Array


class Table:
    """Numbers that kernels only read. They are copied to each GPU once, and stay there."""

    def __init__(self, values: ArrayLike, dtype: DTypeLike | None = None) -> None:
        self.array: Array = np.array(values, dtype, order="C")
        self.array.flags.writeable = False
        self.copies: dict[int, Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.array,)


class Parameter(NamedTuple):
    kind: str  # "scalar", "array" or "workspace"; or UNKNOWN, if it has no annotation
    type: str


Signature: TypeAlias = tuple[Parameter, ...]

_NAMES = {np.dtype(type): type for type in TYPES}
_ARRAYS = {dtype: Parameter("array", "uint8" if type == "bool" else type) for dtype, type in _NAMES.items()}
INTEGER, REAL = Parameter("scalar", "int32"), Parameter("scalar", "float64")


def unwrapped(value: Any) -> Any:
    return value.array if isinstance(value, Strided | Table) else value


def traits_of(value: Any) -> object:
    """All that the checks of an argument depend on."""
    kind = type(value)
    if kind is int:
        return -(2**31) <= value < 2**31
    if kind is Table or kind is Strided:
        return kind, traits_of(value.array)
    if isinstance(value, np.ndarray):
        return value.dtype, value.flags.num
    if kind is Workspace:
        return kind, value.dtype
    return (value.dtype, value.flags.c_contiguous, value.device.id) if on_gpu(value) else kind


def parameter(value: Any, declared: Parameter) -> Parameter:
    """The type in which ``value`` arrives. Raises a Refusal if the kernel would misread it."""
    if isinstance(value, np.generic | int | float):
        if declared.kind == "array":
            raise Refusal("must be an array, not a number")
        if type(value) in (int, bool):
            if declared != REAL and not traits_of(value):
                raise Refusal(f"is {value:,}, which does not fit in int32: pass int64(…)")
            return REAL if declared == REAL else INTEGER
        found = Parameter("scalar", _supported(_NAMES, np.result_type(value)))
        if is_float(found.type) and declared == INTEGER:
            raise Refusal(f"must be an integer, not {value!r}")
        return (
            REAL
            if declared == REAL and is_whole(found.type)
            else found._replace(type="int32")
            if found.type == "bool"
            else found
        )
    if isinstance(value, Workspace):
        found = Parameter("workspace", _supported(_ARRAYS, np.dtype(value.dtype)).type)
    else:
        array = unwrapped(value)
        if not isinstance(array, np.ndarray) and not on_gpu(array):
            raise Refusal(f"must be a number or a NumPy or CuPy array, not a {type(array).__name__}")
        if array is value and not array.flags.c_contiguous:
            raise Refusal(
                "is a view with gaps or in another order: pass ascontiguousarray(…), or Strided(…) and its strides"
            )
        if not getattr(array.flags, "aligned", True):
            raise Refusal("does not lie on whole elements in memory: pass a copy")
        found = _supported(_ARRAYS, array.dtype)
    if declared.kind == "scalar":
        raise Refusal("must be a number, not an array")
    if declared.type not in (found.type, UNKNOWN):
        raise Refusal(f"must hold {declared.type}, not {found.type}")
    return found


def _supported(known: dict[np.dtype[Any], Any], dtype: np.dtype[Any]) -> Any:
    if dtype not in known:
        raise Refusal(f"is of type {dtype}: convert it to one of {', '.join(TYPES)}")
    return known[dtype]
