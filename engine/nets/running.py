"""Running torch where the kernels run: on the same device and stream, with no copy through the host."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any

import torch

from pixmetrics.core.errors import PixmetricsError, one_line
from pixmetrics.kernels.team import Array, on_gpu

# One network runs at a time: torch has its own threads, and its precision switches are global.
_lock = threading.RLock()


@contextlib.contextmanager
def beside(array: Array) -> Iterator[Any]:
    """Inference in true float32 on the device of ``array``, which is yielded. The user's settings are restored."""
    device = torch.device("cuda", array.device.id) if on_gpu(array) else torch.device("cpu")  # type: ignore[attr-defined]
    with _lock, torch.no_grad(), torch.autocast(device.type, enabled=False), contextlib.ExitStack() as stack:
        if on_gpu(array):
            pointer = sys.modules["cupy"].cuda.get_current_stream().ptr
            stream = torch.cuda.ExternalStream(pointer, device) if pointer else torch.cuda.default_stream(device)
            stack.enter_context(torch.cuda.stream(stream))
        backends = torch.backends
        for switch in (backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.conv, backends.mkldnn.matmul):
            stack.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
            switch.fp32_precision = "ieee"  # cuDNN would otherwise use TF32
        yield device


@contextlib.contextmanager
def seeded_by(codes: Any) -> Iterator[None]:
    """torch's random draws depend only on these float32 codes, so that a generator that adds noise repeats itself."""
    seed, device = int(codes.view(torch.int32).sum()) % 2**32, codes.device
    with torch.random.fork_rng([device] if codes.is_cuda else []):
        torch.default_generator.manual_seed(seed)
        if codes.is_cuda:
            torch.cuda.default_generators[device.index].manual_seed(seed)
        yield


@contextlib.contextmanager
def reporting_errors(model: str) -> Iterator[None]:
    """What a network raises on input that does not suit it, as our error. The pipeline deals with a lack of memory."""
    try:
        yield
    except (PixmetricsError, torch.OutOfMemoryError):
        raise
    except (RuntimeError, TypeError, ValueError) as error:
        raise PixmetricsError(f"{model} failed on these images: {one_line(error)}") from error
