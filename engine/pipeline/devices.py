"""The devices that can compute, and moving arrays between them. Importing this starts no CUDA."""

import contextlib
import ctypes
import functools
import importlib
import math
import platform
import queue
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixmetrics.core.errors import one_line, require
from pixmetrics.images.arrays import is_tensor, to_host
from pixmetrics.kernels.team import Array, namespace, on_gpu

_STREAMS = 4


@dataclass(frozen=True)
class Device:
    """The CPU, or with an ``index`` a GPU."""

    index: int | None = None
    stream: Any = None  # the caller's, if the images are on this GPU

    @property
    def is_gpu(self) -> bool:
        return self.index is not None

    @property
    def kind(self) -> str:
        return "cuda" if self.is_gpu else "cpu"

    @property
    def hardware(self) -> str:
        if not self.is_gpu:
            return platform.machine()
        return str(cupy().cuda.runtime.getDeviceProperties(self.index)["name"].decode())

    def put(self, array: Array) -> Array:
        """``array`` on this device. Call it while the device is :meth:`active`."""
        if not self.is_gpu:
            return to_host(array)
        is_planar = _is_planar(array) and not on_gpu(array)  # CuPy would interleave it on the host, which is slow
        placed: Array = cupy().asarray(array.transpose(0, 3, 1, 2) if is_planar else array)
        return placed.transpose(0, 2, 3, 1) if is_planar else placed

    def stage(self, parts: Sequence[Array]) -> Array:
        """Batches of images as one. For a GPU that is in pinned memory, from which ``put`` returns at once."""
        first = parts[0]
        if not self.is_gpu or on_gpu(first):
            return namespace(first).concatenate(parts) if len(parts) > 1 else first
        count, (height, width, channels) = sum(map(len, parts)), first.shape[1:]
        if _is_planar(first):
            batch = self._pinned((count, channels, height, width), first.dtype).transpose(0, 2, 3, 1)
        else:
            batch = self._pinned((count, height, width, channels), first.dtype)
        return np.concatenate(parts, out=batch)

    def fetch(self, arrays: dict[str, Array]) -> dict[str, Array]:
        """Arrays of the active device on the host, in one copy for each type."""
        if not any(map(on_gpu, arrays.values())):
            return arrays
        fetched = {}
        for dtype in {array.dtype for array in arrays.values()}:
            alike = {name: array for name, array in arrays.items() if array.dtype == dtype}
            joined = cupy().concatenate([array.ravel() for array in alike.values()])
            host = joined.get(out=self._pinned(joined.shape, dtype))
            pieces = np.split(host, np.cumsum([array.size for array in alike.values()])[:-1])
            for (name, array), piece in zip(alike.items(), pieces, strict=True):
                fetched[name] = piece.reshape(array.shape).copy()  # pinned memory is too scarce to keep
        return {name: fetched[name] for name in arrays}

    def wait(self) -> None:
        """For the work on the active GPU's current stream."""
        if self.is_gpu:
            cupy().cuda.get_current_stream().synchronize()

    def _pinned(self, shape: tuple[int, ...], dtype: Any) -> Array:
        with cupy().cuda.Device(self.index):
            memory = cupy().cuda.alloc_pinned_memory(max(math.prod(shape) * dtype.itemsize, 1))
        return np.ndarray(shape, dtype, memory)

    def room(self) -> int:
        """Bytes of this GPU's memory that each stream's work may take."""
        with cupy().cuda.Device(self.index):
            free = cupy().cuda.runtime.memGetInfo()[0] + cupy().get_default_memory_pool().free_bytes()
        return int(free) // (1 if self.stream else _STREAMS)

    def release(self) -> None:
        """Give back what the active device's libraries hold but do not use, since they cannot lend to each other."""
        if self.is_gpu:
            cupy().get_default_memory_pool().free_all_blocks()
            if torch := sys.modules.get("torch"):
                torch.cuda.empty_cache()

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Make this device current, on the caller's stream or else on one of a few that threads take turns with."""
        if self.index is None:
            yield
            return
        with cupy().cuda.Device(self.index), contextlib.ExitStack() as borrowed:
            outer = in_use()  # a thread that waited for a second stream while it held one could wait for ever
            stream = self.stream or (outer.stream if outer.index == self.index else None)
            if stream is None:
                with _streams_lock:
                    streams = _streams(self.index)
                borrowed.callback(streams.put, stream := streams.get())
            _thread.device = Device(self.index, stream)
            borrowed.callback(setattr, _thread, "device", outer)
            with stream:
                yield


def _is_planar(array: Array) -> bool:
    return bool(array.ndim == 4 and array.strides[3] > array.strides[2] > 0)


@functools.cache
def _streams(index: int) -> queue.LifoQueue[Any]:
    """CuPy pools memory by stream, so their number bounds what a job holds, however many threads decode."""
    streams: queue.LifoQueue[Any] = queue.LifoQueue()
    for _ in range(_STREAMS):
        streams.put(cupy().cuda.Stream(non_blocking=True))
    return streams


_streams_lock, _thread = threading.Lock(), threading.local()
CPU = Device()


def home_of(value: Any) -> Device:
    """The device that holds ``value``, with the stream on which its library is working."""
    if on_gpu(value):
        with value.device:
            return Device(value.device.id, cupy().cuda.get_current_stream())
    if is_tensor(value) and value.is_cuda:
        require(not cuda_obstacle(), f"the images are on a GPU, but {cuda_obstacle()}. Or pass images.cpu()")
        stream = sys.modules["torch"].cuda.current_stream(value.device)
        return Device(value.device.index, cupy().cuda.Stream.from_external(stream))
    return CPU


def in_use() -> Device:
    """The GPU and the stream that this thread holds, or else the CPU."""
    return getattr(_thread, "device", CPU)


@functools.cache
def driver() -> int | None:
    """The major version of CUDA that the driver supports, if it has a GPU to offer."""
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    count, version = ctypes.c_int(), ctypes.c_int()
    fails = library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(count))
    return (
        None if fails or not count.value or library.cuDriverGetVersion(ctypes.byref(version)) else version.value // 1000
    )


@functools.cache
def cuda_obstacle() -> str | None:
    """Why no GPU can be used, or None."""
    if not (version := driver()):
        return "no NVIDIA GPU and driver were found"
    if version < 12:
        return f"the driver supports only CUDA {version}: update it"
    cure = f'run pip install "pixmetrics[cuda{12 if version == 12 else ""}]"'
    try:
        gpus()
    except ModuleNotFoundError:
        return f"CuPy is not installed: {cure}"
    except (ImportError, RuntimeError) as error:
        return f"CuPy cannot start ({one_line(error)}): uninstall it, and {cure}"
    return None


def gpus() -> list[Device]:
    return [Device(index) for index in range(cupy().cuda.runtime.getDeviceCount())]


def cupy() -> Any:
    return importlib.import_module("cupy")
