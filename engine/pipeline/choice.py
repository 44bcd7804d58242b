"""Choosing where to compute."""

import functools
import threading
from collections.abc import Collection

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.text import warn
from pixmetrics.metrics.builtin import FURTHER
from pixmetrics.metrics.record import Metric
from pixmetrics.metrics.regions import region
from pixmetrics.pipeline import devices
from pixmetrics.pipeline.devices import CPU, Device
from pixmetrics.pipeline.selfcheck import verify

_checking = threading.Lock()
_warn_once = functools.cache(warn)


def choose(request: str, home: Device = CPU, metrics: Collection[Metric] = ()) -> Device:
    """Resolve ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.

    Before its first use a GPU is compared with the CPU on the set ``all``, and later on each further built-in metric
    that is among ``metrics``. The first use of a mask brings a further check of each.
    """
    kind, _, number = str(request).partition(":")
    valid = kind in ("auto", "cpu", "cuda") and (not number or (kind == "cuda" and number.isdecimal()))
    require(valid, f"device must be auto, cpu, cuda or cuda:N, not {request!r}")
    if kind == "cpu":
        return CPU
    if obstacle := devices.cuda_obstacle():
        require(kind == "auto", f"CUDA cannot be used: {obstacle}")
        if devices.driver():
            _warn_once(f"This machine has a GPU, but the CPU is used, since {obstacle}.")
        return CPU
    device = home if home.is_gpu else Device(int(number or devices.cupy().cuda.get_device_id()))
    if not home.is_gpu and devices.in_use().index == device.index:
        device = devices.in_use()  # called by a metric: work on its stream, since all the others may be held too
    require(not number or int(number) == device.index, f"the images are on cuda:{device.index}, not on {request}")
    require(
        Device(device.index) in devices.gpus(), f"there is no {request}: this machine has {len(devices.gpus())} GPUs"
    )

    try:
        with _checking:
            for name in ["all", *(metric.name for metric in metrics if metric in FURTHER.values())]:
                verify(Device(device.index), name)
                if region in metrics:
                    verify(Device(device.index), name, is_masked=True)
    except PixmetricsError:
        raise
    except Exception as error:
        problem = f"CUDA does not work here ({type(error).__name__}: {str(error).partition(chr(10))[0]})"
        if kind == "cuda" or home.is_gpu:
            raise PixmetricsError(f"{problem}: use the cpu device") from error
        warn(f"{problem}, so the CPU is used.")
        return CPU
    return device
