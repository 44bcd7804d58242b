"""The responses of a network's layers to prepared images."""

import contextlib
import functools
import math
from typing import Any

import torch
from torch import Tensor

from pixmetrics.core.errors import require
from pixmetrics.core.options import unknown
from pixmetrics.kernels.team import Array, namespace
from pixmetrics.nets import models
from pixmetrics.nets.options import USUAL, Fc6Options
from pixmetrics.nets.running import beside, reporting_errors
from pixmetrics.nets.tuning import batch_size, fold_batch_norms, output_sizes, tune
from pixmetrics.nets.weights import is_transformers

_MOST_EXTRA_TOKENS = 8  # class tokens and registers, which come before the patches


class _Reached(Exception):
    """Stops a network after the last layer that is wanted."""


def embed(pixels: Array, options: Fc6Options) -> list[Array]:
    """For each layer, float32 (N, units) from uint8 (N, H, W, 3)."""
    xp = namespace(pixels)
    if not len(pixels):  # on a GPU, torch cannot resize an empty batch
        return [vectors[:0] for vectors in embed(xp.zeros((1, *pixels.shape[1:]), pixels.dtype), options)]
    with beside(pixels) as device, reporting_errors(options.model):
        images = torch.from_dlpack(pixels.copy("K")).permute(0, 3, 1, 2)
        return [xp.from_dlpack(vectors) for vectors in _network(options, device)(images)]


class _Embedder:
    def __init__(self, options: Fc6Options, device: torch.device) -> None:
        self.options, self.dtype, self.is_tuned = options, getattr(torch, options.precision), False
        self.layout = torch.channels_last
        with torch.random.fork_rng([]):  # building a model draws from the user's generator
            if options.module is None:
                self.model = models.published(options.model, options.weights, str(options.sha256))
            else:
                self.model = models.own(options.module)
        network = self.model.network.to(device, self.dtype)
        modules = {name: module for name, module in network.named_modules() if name}
        if absent := {*options.layers} - {USUAL, *modules}:
            shallow = [name for name in modules if name.count(".") < 3]
            raise unknown(f"layer of {options.model}", min(absent), shallow[:60])
        self.modules = {name: modules[name] for name in options.layers if name != USUAL}
        spread = self.model.mean, self.model.sd
        self.mean, self.sd = (255 * torch.tensor(values, device=device).float()[:, None, None] for values in spread)

    def __call__(self, images: Tensor) -> list[Tensor]:
        if not self.is_tuned:
            self._tune(images[:1])
        size = batch_size(self._input(images[:1]), self.width)
        parts = [self._pass(self._input(some)) for some in images.split(size)]
        return [torch.cat(layer) for layer in zip(*parts, strict=True)]

    def _tune(self, image: Tensor) -> None:
        with torch.random.fork_rng([]):
            if self.options.module is None:  # a user's could take another path with other images
                fold_batch_norms(self.model.network, lambda: self._pass(self._input(image).contiguous()))
            with output_sizes(self.model.network) as sizes:
                if not tune(self.model.network, lambda: self._pass(self._input(image))):
                    self.layout = torch.contiguous_format
            self.width = max(sizes, default=math.inf) / self._input(image)[0, 0].numel()
            if self.options.module is not None or is_transformers(self.options.model):
                for first, second in zip(*(self._pass(self._input(image)) for _ in range(2)), strict=True):
                    differs = (first - second).norm() > 1e-3 * first.norm()
                    require(not differs, f"{self.options.model} gives one image different values each time")
        self.is_tuned = True

    def _input(self, images: Tensor) -> Tensor:
        planar = torch.preserve_format if images.is_cuda else torch.contiguous_format  # a CPU resizes planes faster
        images = (images.flip(1) if self.model.is_bgr else images).to(torch.float32, memory_format=planar)
        if size := self.model.input_size:
            images = torch.nn.functional.interpolate(images, list(size), mode="bilinear", antialias=True)
        return images.sub_(self.mean).div_(self.sd).to(self.dtype).contiguous(memory_format=self.layout)

    def _pass(self, images: Tensor) -> list[Tensor]:
        layers, found = self.options.layers, dict[str, Tensor]()

        def take(name: str, module: Any, inputs: Any, output: Any) -> None:
            if name not in found:  # at once, since a later layer may change it in place
                found[name] = _units(output, images, self.options.position, name).clone()
            if len(found) == len(layers):
                raise _Reached

        with contextlib.suppress(_Reached), contextlib.ExitStack() as hooks:
            for name, module in self.modules.items():
                hooks.enter_context(module.register_forward_hook(functools.partial(take, name)))
            if USUAL in layers:
                take(USUAL, None, None, self.model.usual(self.model.network, images))
            self.model.whole(self.model.network, images)
        for name in layers:
            require(name in found, f"{self.options.model} never runs its layer {name!r}: choose another")
        return [found[name] for name in layers]


_network = functools.lru_cache(2)(_Embedder)  # once a process


def _units(output: Any, images: Tensor, position: str, layer: str) -> Tensor:
    """float32 (N, units) from a layer's numbers, vectors, tokens or maps."""
    response: Tensor = output[0] if isinstance(output, tuple) or hasattr(output, "to_tuple") else output
    is_usable = isinstance(response, Tensor) and response.ndim <= 4 and response.shape[:1] == images.shape[:1]
    require(is_usable, f"the layer {layer!r} does not give one response for each image: choose another")
    response = response.float()
    is_square = images.shape[2] == images.shape[3]
    if response.ndim < 3:
        require(position == "mean", f"the layer {layer!r} has no positions: drop fc6.position, or choose another layer")
        return response.reshape(len(response), -1)
    if response.ndim == 3:
        if position == "mean":
            return response.mean(1)
        side = math.isqrt(response.shape[1])
        is_grid = is_square and response.shape[1] - side**2 <= _MOST_EXTRA_TOKENS
        require(is_grid, f"the tokens of the layer {layer!r} do not form a square: drop fc6.position")
        response = response[:, -(side**2) :].transpose(1, 2).unflatten(2, (side, side))
    elif is_square and response.shape[1] == response.shape[2] != response.shape[3]:  # the channels are last
        response = response.permute(0, 3, 1, 2)
    if position in ("mean", "all"):
        return response.mean((2, 3)) if position == "mean" else response.flatten(1)
    rows, columns = response.shape[2:]
    row, column = (rows // 2, columns // 2) if position == "centre" else map(int, position.split(","))
    require(row < rows and column < columns, f"the layer {layer!r} has positions from 0,0 to {rows - 1},{columns - 1}")
    return response[:, :, row, column]
