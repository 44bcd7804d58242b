"""The responses of ResNet-18 from which ``perceived_complexity`` is predicted."""

import functools
from typing import Any

import torch
from torch.nn.utils import fuse_conv_bn_eval

from pixmetrics.kernels.resize import resize_pixels
from pixmetrics.kernels.team import Array, namespace
from pixmetrics.nets import loading
from pixmetrics.nets.options import PERCEIVER, PERCEIVER_SHA256
from pixmetrics.nets.running import beside

_SIDE = 224


def responses(pixels: Array, file: str | None = None) -> Array:
    """The root of each channel's mean, after each rectifier of the last two stages but the last: float32 (N, 2560)."""
    xp = namespace(pixels)
    if not len(pixels):
        return xp.zeros((0, 2560), "float32")  # type: ignore[no-any-return]
    small = xp.array(resize_pixels(pixels, _SIDE), order="C")
    with beside(pixels) as device:
        network, mean, sd = _network(file, device)
        planes = torch.from_dlpack(small).permute(0, 3, 1, 2).float().sub_(mean).div_(sd)
        planes = network.layer2(network.layer1(network.maxpool(network.conv1(planes)).relu_()))
        found = []
        for block in (*network.layer3, network.layer4[0]):
            hidden = block.conv1(planes).relu_()
            planes = block.conv2(hidden).add_(block.downsample(planes) if block.downsample else planes).relu_()
            found += [hidden.mean((2, 3)), planes.mean((2, 3))]
        found.append(network.layer4[1].conv1(planes).relu_().mean((2, 3)))
        return xp.from_dlpack(torch.cat(found, 1).sqrt_())  # type: ignore[no-any-return]


@functools.lru_cache(2)
def _network(file: str | None, device: Any) -> tuple[Any, Any, Any]:
    """The network, with its batch norms folded into their convolutions, and its input's mean and SD in levels."""
    with torch.random.fork_rng([]):  # building a model draws from the user's generator
        network, _, *spread = loading.load_classifier(PERCEIVER, file, PERCEIVER_SHA256)
    for module in list(network.modules()):
        for convolution, norm in ("conv1", "bn1"), ("conv2", "bn2"), ("0", "1"):
            if isinstance(getattr(module, norm, None), torch.nn.BatchNorm2d):
                setattr(module, convolution, fuse_conv_bn_eval(getattr(module, convolution), getattr(module, norm)))
                setattr(module, norm, torch.nn.Identity())
    mean, sd = (255 * torch.tensor(values, device=device)[:, None, None] for values in spread)
    return network.to(device, memory_format=torch.channels_last), mean, sd
