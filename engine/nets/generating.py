"""Turning codes into images, on the device that will score them."""

import copy
import functools
import hashlib
from dataclasses import dataclass
from typing import Any

import torch

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.core.options import imported
from pixmetrics.images.arrays import as_batch
from pixmetrics.images.options import ImageOptions
from pixmetrics.kernels.team import Array
from pixmetrics.nets import weights
from pixmetrics.nets.deepsim import DeePSiM
from pixmetrics.nets.running import beside


@dataclass(frozen=True)
class Generator:
    module: Any  # None for DeePSiM, else a torch module or its importable name
    file: str | None
    sha256: str

    @classmethod
    def of(cls, module: Any, file: str | None) -> "Generator":
        if module is None:
            path = weights.locate(weights.DEEPSIM, file)
            return cls(None, file and str(path.absolute()), weights.sha256(path))
        digest = hashlib.sha256(repr(found := _resolved(module)).encode())
        for tensor in found.state_dict().values():
            digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy())
        return cls(module, None, digest.hexdigest())

    def __call__(self, codes: Array, options: ImageOptions) -> Array:
        """(N, H, W, channels), in the library and on the device of ``codes``."""
        with beside(codes) as device:
            network = _network(self, device)
            try:
                images = network(torch.from_dlpack(codes))
            except RuntimeError as error:
                raise PixmetricsError(f"the generator failed on these codes: {one_line(error)}") from error
            require(images.ndim == 4 and len(images) == len(codes), "a generator must return a batch of images")
            return as_batch(images, options)


def _resolved(module: Any) -> Any:
    module = imported("generator", module)
    require(isinstance(module, torch.nn.Module), "a generator must be an instance of torch.nn.Module")
    return module


@functools.lru_cache(2)
def _network(generator: Generator, device: Any) -> Any:
    if generator.module is not None:
        return copy.deepcopy(_resolved(generator.module)).eval().to(device)
    with torch.device("meta"):
        network = DeePSiM()
    network = weights.load_into(network, weights.DEEPSIM, generator.file, generator.sha256)
    return network.to(device, torch.float32, memory_format=torch.channels_last)
