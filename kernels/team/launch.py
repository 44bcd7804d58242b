"""Declaring kernels, and running them where their arrays are."""

import functools
import hashlib
import importlib
import math
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, Concatenate, Generic, NamedTuple, ParamSpec, TypeAlias

import numpy as np
from numpy.typing import NDArray

P = ParamSpec("P")

Array: TypeAlias = NDArray[Any]
"""A NumPy or CuPy array."""


class Workspace(NamedTuple):
    """A kernel argument that gives each team ``size`` uninitialised elements of ordinary memory."""

    dtype: Any
    size: int


class Parameter(NamedTuple):
    """The type of one kernel argument."""

    kind: str  # "scalar", "array" or "workspace"
    dtype: np.dtype[Any]


Signature: TypeAlias = tuple[Parameter, ...]
Runner: TypeAlias = Callable[[int, Sequence[Any]], None]
Compiler: TypeAlias = Callable[["Kernel[...]", Signature], Runner]

_compiling = threading.Lock()


class Kernel(Generic[P]):
    """A function of a task number, run by a team of lanes. ``kernel[n](*args)`` does tasks 0 … n − 1.

    Arrays arrive as pointers, Python integers as int32 and Python floats as float64. If any array is
    on a GPU the kernel runs there, on the current stream, and NumPy arrays are uploaded as constants.
    """

    def __init__(self, function: Callable[Concatenate[int, P], None], rows: int, columns: int) -> None:
        self.function, self.rows, self.columns = function, rows, columns
        self.name = f"{function.__module__.rpartition('.')[2]}_{function.__name__.lstrip('_')}"
        self._runners: dict[tuple[Compiler, Signature], Runner] = {}

    def __getitem__(self, tasks: int) -> Callable[P, None]:
        return functools.partial(self._launch, tasks)

    def _launch(self, tasks: int, *args: Any) -> None:
        if not tasks:
            return
        key = compiler_for(args), tuple(map(_parameter, args))
        if key not in self._runners:
            with _compiling:
                if key not in self._runners:
                    self._runners[key] = key[0](self, key[1])
        self._runners[key](tasks, args)


def kernel(*, rows: int = 8, columns: int = 32) -> Callable[[Callable[Concatenate[int, P], None]], Kernel[P]]:
    """Declare a kernel whose team, on a GPU, has ``rows`` × ``columns`` lanes: a multiple of 32."""
    return lambda function: Kernel(function, rows, columns)


def compiler_for(args: Sequence[Any]) -> Compiler:
    if any(map(on_gpu, args)):
        from pixmetrics.kernels.team import cuda

        return cuda.compile_kernel
    from pixmetrics.kernels.team import cpu

    return cpu.compile_kernel


_INTEGER, _REAL = Parameter("scalar", np.dtype(np.int32)), Parameter("scalar", np.dtype(np.float64))


def _parameter(value: Any) -> Parameter:
    if isinstance(value, int | float):
        return _INTEGER if isinstance(value, int) else _REAL
    if isinstance(value, Workspace):
        return Parameter("workspace", np.dtype(value.dtype))
    return Parameter("scalar" if isinstance(value, np.generic) else "array", value.dtype)


@functools.cache
def source_digest() -> str:
    """A hash of all the kernels' source."""
    files = sorted(file for file in Path(__file__).parents[1].rglob("*") if file.suffix in (".py", ".cuh"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def on_gpu(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def namespace(array: Array) -> ModuleType:
    """``numpy`` or ``cupy``, whichever ``array`` belongs to."""
    return sys.modules["cupy"] if on_gpu(array) else np


def fft_for(array: Array) -> ModuleType:
    """``scipy.fft``, or CuPy's twin of it."""
    return importlib.import_module("cupyx.scipy.fft" if on_gpu(array) else "scipy.fft")


def empty(like: Array, shape: Sequence[int], dtype: Any) -> Array:
    """An uninitialised array on the device of ``like``, starting on a cache line."""
    if on_gpu(like):
        return namespace(like).empty(shape, dtype)
    memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 64)
