"""Working with NumPy's and CuPy's arrays alike."""

import importlib
import math
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""A NumPy array, or a CuPy array, which has the same methods."""


def on_gpu(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def namespace(array: Array | None) -> ModuleType:
    """``numpy`` or ``cupy``, whichever ``array`` belongs to."""
    return sys.modules["cupy"] if on_gpu(array) else np


def fft_for(array: Array) -> ModuleType:
    """``scipy.fft``, or CuPy's twin of it."""
    return importlib.import_module("cupyx.scipy.fft" if on_gpu(array) else "scipy.fft")


def address(array: Array) -> int:
    return array.ctypes.data


def empty(like: Array | None, shape: Sequence[int], dtype: Any) -> Array:
    """An uninitialised array on the device of ``like``, starting on a cache line."""
    if on_gpu(like):
        return namespace(like).empty(shape, dtype)  # type: ignore[no-any-return]
    size = math.prod(shape)
    if size < 4096:  # too small to gain
        return np.empty(shape, dtype)
    memory = np.empty(size * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, memory, -address(memory) % 64)
