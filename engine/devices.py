"""Choosing where to compute. Importing this starts no CUDA."""

import contextlib
import ctypes
import functools
import logging
import platform
import queue
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pixmetrics.arrays import is_tensor, to_host
from pixmetrics.errors import PixmetricsError, require
from pixmetrics.kernels.team import Array, on_gpu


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
        return _cupy().asarray(array) if self.is_gpu else to_host(array)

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


@functools.cache
def _streams(index: int) -> queue.LifoQueue[Any]:
    """CuPy pools memory by stream, so their number bounds what a job holds, however many threads decode."""
    streams: queue.LifoQueue[Any] = queue.LifoQueue()
    for _ in range(4):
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

    from pixmetrics.selfcheck import verify

    try:
        verify(Device(device.index))
    except PixmetricsError:
        raise
    except Exception as error:
        problem = f"CUDA does not work here ({type(error).__name__}: {str(error).partition(chr(10))[0]})"
        if kind == "cuda" or home.is_gpu:
            raise PixmetricsError(f"{problem}: use the cpu device") from error
        logging.getLogger("pixmetrics").warning("%s, so the CPU is used.", problem)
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
