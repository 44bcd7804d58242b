"""One layer's response to prepared images."""

import functools
import math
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
    """float32 (N, units) from uint8 (N, H, W, 3)."""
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
        is_usable = 2 <= response.ndim <= 4 and len(response) == len(pixels)
        require(is_usable, f"the layer {options.layer!r} does not give one response for each image: choose another")
        response = _units(response, options.position, options.layer)
        vectors: Array = namespace(pixels).from_dlpack(response.contiguous())
        return vectors


def _units(response: Any, position: str, layer: str) -> Any:
    """(N, units) from a layer's vectors, tokens or maps."""
    if response.ndim == 2:
        require(position == "mean", f"the layer {layer!r} has no positions: drop fc6.position, or choose another layer")
        return response
    if response.ndim == 3:
        if position == "mean":
            return response.mean(1)
        side = math.isqrt(response.shape[1])  # the patches come after the class token and the registers
        response = response[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))
    elif response.shape[2] != response.shape[3]:  # the positions are the square pair of axes
        response = response.permute(0, 3, 1, 2)
    if position in ("mean", "all"):
        return response.mean((2, 3)) if position == "mean" else response.flatten(1)
    rows, columns = response.shape[2:]
    row, column = (rows // 2, columns // 2) if position == "center" else map(int, position.split(","))
    require(row < rows and column < columns, f"the layer {layer!r} has positions from 0,0 to {rows - 1},{columns - 1}")
    return response[:, :, row, column]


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
