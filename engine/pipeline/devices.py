"""Choosing where to compute. Importing this starts no CUDA."""

import contextlib
import ctypes
import functools
import math
import platform
import queue
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.text import warn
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
        return str(_cupy().cuda.runtime.getDeviceProperties(self.index)["name"].decode())

    def put(self, array: Array) -> Array:
        """``array`` on this device. Call it while the device is :meth:`active`."""
        if not self.is_gpu:
            return to_host(array)
        if _is_planar(array) and not on_gpu(array):  # CuPy would interleave it on the host, which is slow
            return _cupy().asarray(array.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)
        return _cupy().asarray(array)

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
        """Arrays of the active device on the host, after one wait for them all."""
        if not any(map(on_gpu, arrays.values())):
            return arrays
        pinned = {name: a.get(out=self._pinned(a.shape, a.dtype), blocking=False) for name, a in arrays.items()}
        self.wait()
        return {name: array.copy() for name, array in pinned.items()}  # pinned memory is too scarce to keep

    def wait(self) -> None:
        """For the work on the active GPU's current stream."""
        _cupy().cuda.get_current_stream().synchronize()

    def _pinned(self, shape: tuple[int, ...], dtype: Any) -> Array:
        with _cupy().cuda.Device(self.index):
            memory = _cupy().cuda.alloc_pinned_memory(max(math.prod(shape) * dtype.itemsize, 1))
        return np.ndarray(shape, dtype, memory)

    def room(self) -> int:
        """Bytes of this GPU's memory that each stream's work may take."""
        with _cupy().cuda.Device(self.index):
            free = _cupy().cuda.runtime.memGetInfo()[0] + _cupy().get_default_memory_pool().free_bytes()
        return int(free) // (1 if self.stream else _STREAMS)

    def release(self) -> None:
        """Give back what the active device's libraries hold but do not use, since they cannot lend to each other."""
        if self.is_gpu:
            _cupy().get_default_memory_pool().free_all_blocks()
            if torch := sys.modules.get("torch"):
                torch.cuda.empty_cache()

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Make this device current, on the caller's stream or else on one of a few that threads take turns with."""
        if self.index is None:
            yield
            return
        with _cupy().cuda.Device(self.index), contextlib.ExitStack() as borrowed:
            stream = self.stream
            if stream is None:
                with _streams_lock:
                    streams = _streams(self.index)
                borrowed.callback(streams.put, stream := streams.get())
            with stream:
                yield


def _is_planar(array: Array) -> bool:
    return bool(array.ndim == 4 and array.strides[3] > array.strides[2] > 0)


@functools.cache
def _streams(index: int) -> queue.LifoQueue[Any]:
    """CuPy pools memory by stream, so their number bounds what a job holds, however many threads decode."""
    streams: queue.LifoQueue[Any] = queue.LifoQueue()
    for _ in range(_STREAMS):
        streams.put(_cupy().cuda.Stream(non_blocking=True))
    return streams


_streams_lock = threading.Lock()
CPU = Device()


def home_of(value: Any) -> Device:
    """The device that holds ``value``, with the stream on which its library is working."""
    if on_gpu(value):
        with value.device:
            return Device(value.device.id, _cupy().cuda.get_current_stream())
    if is_tensor(value) and value.is_cuda:
        require(not cuda_obstacle(), f"the images are on a GPU, but {cuda_obstacle()}. Or pass images.cpu()")
        stream = sys.modules["torch"].cuda.current_stream(value.device)
        return Device(value.device.index, _cupy().cuda.Stream.from_external(stream))
    return CPU


def choose(request: str, home: Device = CPU) -> Device:
    """Resolve ``auto``, ``cpu``, ``cuda`` or ``cuda:N``. A GPU is compared with the CPU before its first use."""
    kind, _, number = str(request).partition(":")
    valid = kind in ("auto", "cpu", "cuda") and (not number or (kind == "cuda" and number.isdecimal()))
    require(valid, f"device must be auto, cpu, cuda or cuda:N, not {request!r}")
    if kind == "cpu":
        return CPU
    if obstacle := cuda_obstacle():
        require(kind == "auto", f"CUDA cannot be used: {obstacle}")
        return CPU
    device = home if home.is_gpu else Device(int(number or _cupy().cuda.get_device_id()))
    require(not number or int(number) == device.index, f"the images are on cuda:{device.index}, not on {request}")
    require(Device(device.index) in gpus(), f"there is no {request}: this machine has {len(gpus())} GPUs")

    from pixmetrics.pipeline.selfcheck import verify

    try:
        verify(Device(device.index))
    except PixmetricsError:
        raise
    except Exception as error:
        problem = f"CUDA does not work here ({type(error).__name__}: {str(error).partition(chr(10))[0]})"
        if kind == "cuda" or home.is_gpu:
            raise PixmetricsError(f"{problem}: use the cpu device") from error
        warn(f"{problem}, so the CPU is used.")
        return CPU
    return device


@functools.cache
def cuda_obstacle() -> str | None:
    """Why no GPU can be used, or None."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "no NVIDIA driver is installed"
    try:
        return None if gpus() else "no GPU is visible"
    except ModuleNotFoundError:
        return "CuPy is not installed: install pixmetrics with its cuda extra"
    except (ImportError, RuntimeError) as error:
        return f"CuPy cannot start ({' '.join(str(error).split())})"


def gpus() -> list[Device]:
    return [Device(index) for index in range(_cupy().cuda.runtime.getDeviceCount())]


def _cupy() -> Any:
    import cupy

    return cupy
