"""The fc6 generator of Dosovitskiy & Brox 2016. Its published weights are for research use only."""

# mypy: disable-error-code="misc"

from typing import Any

import torch
from torch import nn

# Name, channels in and out. A "deconv" doubles the side. The others keep it, but are transposed convolutions too.
_CONVOLUTIONS = [
    ("deconv5", 256, 256),
    ("conv5_1", 256, 512),
    ("deconv4", 512, 256),
    ("conv4_1", 256, 256),
    ("deconv3", 256, 128),
    ("conv3_1", 128, 128),
    ("deconv2", 128, 64),
    ("deconv1", 64, 32),
    ("deconv0", 32, 3),
]


class DeePSiM(nn.Module):
    """Codes (N, 4096) to RGB, uint8 (N, 3, 256, 256). The parameters have the published file's names."""

    def __init__(self) -> None:
        super().__init__()
        for name in ("defc7", "defc6", "defc5"):
            self.add_module(name, nn.Sequential(nn.Flatten(), nn.Linear(4096, 4096)))
        for name, inputs, outputs in _CONVOLUTIONS:
            size, stride = (4, 2) if name.startswith("deconv") else (3, 1)
            self.add_module(name, nn.ConvTranspose2d(inputs, outputs, size, stride, padding=1))

    def forward(self, codes: Any) -> Any:
        x = codes
        for name, layer in self.named_children():
            if name == "deconv5":
                x = x.view(-1, 256, 4, 4).contiguous(memory_format=torch.channels_last)
            x = layer(x) if name == "deconv0" else nn.functional.leaky_relu_(layer(x), 0.3)
        blue_green_red = x + x.new_tensor([104, 117, 123])[:, None, None]
        return blue_green_red.clamp_(0, 255).round_().to(torch.uint8).flip(1)
