"""Seeded weights in the layouts of the published files, and tables of made-up embeddings."""

import json

import numpy as np
import pyarrow as pa
import torch
import torchvision

from pixmetrics.synthetic import dead_leaves

# Weight shapes of DeePSiM's transposed convolutions, in order, with their strides.
CONVOLUTIONS = {
    "deconv5": (256, 256, 4, 2), "conv5_1": (256, 512, 3, 1), "deconv4": (512, 256, 4, 2), "conv4_1": (256, 256, 3, 1),
    "deconv3": (256, 128, 4, 2), "conv3_1": (128, 128, 3, 1), "deconv2": (128, 64, 4, 2), "deconv1": (64, 32, 4, 2),
    "deconv0": (32, 3, 4, 2),
}  # fmt: skip


def alexnet():
    torch.manual_seed(0)
    return torchvision.models.alexnet().eval()


def deepsim_state():
    """Scaled so that signals keep their size, and codes of SD 5 give images of about SD 50."""
    random, state = torch.Generator().manual_seed(0), {}
    layers = {f"defc{k}.1": ((4096, 4096), 4096) for k in (7, 6, 5)}
    layers |= {name: ((i, o, k, k), i * k * k / s**2) for name, (i, o, k, s) in CONVOLUTIONS.items()}
    for name, (shape, fan_in) in layers.items():
        gain = 10 if name == "deconv0" else 1.4
        state[f"{name}.weight"] = torch.randn(shape, generator=random) * gain / fan_in**0.5
        state[f"{name}.bias"] = torch.randn(shape[1], generator=random)
    return state


def embeddings(vectors, model="alexnet", **columns):
    """A result whose rows have these embeddings. None stands for a failed row."""
    fc6 = pa.array([None if v is None else np.asarray(v, np.float32) for v in vectors], pa.list_(pa.float32()))
    names = {"source": ["made up"] * len(fc6), "id": list(map(str, range(len(fc6))))}
    errors = pa.array(["unreadable" if v is None else None for v in vectors], pa.string())
    settings = {"size": 256, "options": {"image": {}, "fc6": {"model": model, "layer": "fc6", "sha256": "0"}}}
    return pa.table({**names, "error": errors, **columns, "fc6": fc6}, metadata={"pixmetrics": json.dumps(settings)})


class Tiles(torch.nn.Module):
    """A generator whose 192 values are the pixels of an 8×8 image."""

    def forward(self, codes):
        return (128 + 4 * codes).clamp(0, 255).round().to(torch.uint8).view(-1, 3, 8, 8)


TILES = Tiles()
TILE_OPTIONS = {"codes": {"length": 192, "generator": "tests.networks:TILES"}}


SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


def saved(network, processor, folder):
    """A transformers model's folder."""
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def leaves(count, side):
    return np.stack([dead_leaves((side, side), 20, seed=seed) for seed in range(count)])


def distance(found, expected):
    """The largest error of a row, relative to its length."""
    return (np.linalg.norm(found - np.asarray(expected), axis=1) / np.linalg.norm(expected, axis=1)).max()
