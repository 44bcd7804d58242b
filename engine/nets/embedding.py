"""One layer's response to prepared images."""

import functools
from typing import Any

import torch

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.options import unknown
from pixmetrics.kernels.team import Array, namespace
from pixmetrics.nets import weights
from pixmetrics.nets.options import Fc6Options
from pixmetrics.nets.running import beside


class _Reached(Exception):
    """Carries a layer's output out of the network, before later layers can run or change it in place."""


def _stop(module: Any, inputs: Any, output: Any) -> None:
    raise _Reached(output[0] if isinstance(output, tuple) else output)


def embed(pixels: Array, options: Fc6Options) -> Array:
    """float32 (N, units) from uint8 (N, H, W, 3). A unit with positions gives its mean over them."""
    if not len(pixels):  # on a GPU, torch cannot resize an empty batch
        return embed(namespace(pixels).zeros((1, *pixels.shape[1:]), pixels.dtype), options)[:0]
    with beside(pixels) as device:
        network, side, mean, sd = _network(options, device)
        images = torch.from_dlpack(pixels.copy("K")).permute(0, 3, 1, 2).float()
        images = torch.nn.functional.interpolate(images, side, mode="bilinear", antialias=True).sub_(mean).div_(sd)
        try:
            network(images.to(getattr(torch, options.precision), memory_format=torch.channels_last))
        except _Reached as reached:
            response = reached.args[0].float()
        else:
            raise PixmetricsError(f"{options.model} never runs its layer {options.layer!r}: choose another")
        if response.ndim == 4:  # the positions are the square pair of axes
            response = response.mean((2, 3) if response.shape[2] == response.shape[3] else (1, 2))
        elif response.ndim == 3:
            response = response.mean(1)
        is_usable = response.ndim == 2 and len(response) == len(pixels)
        require(is_usable, f"the layer {options.layer!r} does not give one response for each image: choose another")
        vectors: Array = namespace(pixels).from_dlpack(response.contiguous())
        return vectors


@functools.lru_cache(2)
def _network(options: Fc6Options, device: Any) -> tuple[Any, list[int], Any, Any]:
    """The network up to the layer, its input's size, and the mean and SD of its input in levels. Once a process."""
    with torch.random.fork_rng([]):  # building a model draws from the user's generator
        network, side, *spread = weights.load_classifier(options.model, options.weights, str(options.sha256))
    layers = {name: module for name, module in network.named_modules() if name}
    if options.layer not in layers:
        raise unknown(f"layer of {options.model}", options.layer, [name for name in layers if name.count(".") < 2][:60])
    layers[options.layer].register_forward_hook(_stop)
    network = network.to(device, getattr(torch, options.precision), memory_format=torch.channels_last)
    mean, sd = (255 * torch.tensor(values, device=device)[:, None, None] for values in spread)
    return network, side, mean, sd
