"""The directions of an image's gradients and edges."""

# mypy: disable-error-code="no-any-return"

import math

import numpy as np
from PIL import Image
from scipy.signal import fftconvolve
from scipy.stats import entropy

from pixmetrics.kernels.reference.channels import cielab
from pixmetrics.kernels.reference.pixels import Scores
from pixmetrics.kernels.team import Array


def phog(rgb: Array) -> Scores:
    channels = np.round(cielab(rgb) * [[[2.55]], [[1]], [[1]]])

    def steepest(axis: int) -> Array:
        slopes = np.gradient(channels, axis=axis) if channels.shape[axis] > 1 else 0 * channels
        return np.where(-slopes.min(axis=0) > slopes.max(axis=0), slopes.min(axis=0), slopes.max(axis=0))

    gy, gx = steepest(1), steepest(2)
    strength, direction = np.hypot(gx, gy), np.round(np.arctan2(gy, gx) * 8 / np.pi).astype(int) % 16
    if min(strength.shape) < 8 or not strength.any():
        return {"self_similarity": np.nan, "gradient_strength": strength.mean(), "anisotropy": np.nan}

    def histograms(cuts: int) -> Array:
        y, x = (np.digitize(range(side), np.round(np.arange(1, cuts) * side / cuts)) for side in strength.shape)
        places = (y[:, None] * cuts + x) * 16 + direction
        return np.bincount(places.ravel(), strength.ravel(), cuts * cuts * 16).reshape(-1, 16)

    whole, *levels = (histograms(cuts) for cuts in (1, 2, 4, 8))

    def likeness(cell: Array, cells: int) -> float:
        ratio = cells * cell.sum() / whole.sum()
        return ratio and np.minimum(cell / cell.sum(), whole / whole.sum()).sum() * min(ratio, 1 / ratio)

    occupied = sum(level.any(axis=1).sum() for level in (whole, *levels))
    return {
        "self_similarity": np.mean([np.median([likeness(cell, len(level)) for cell in level]) for level in levels]),
        "gradient_strength": strength.mean(),
        "anisotropy": np.std([cell / (cell.sum() or 1) for cell in levels[-1]]) / occupied,
    }


def gabor_edges(rgb: Array, area: int = 120_000) -> tuple[Array, Array]:
    """Each pixel's greatest response, and the first of the 24 filters that gives it."""
    grey = Image.fromarray(rgb).convert("L")
    scale = math.sqrt(area / (grey.width * grey.height))
    resized = grey.resize((int(grey.width * scale) or 1, int(grey.height * scale) or 1), Image.Resampling.LANCZOS)
    padded = np.pad(np.asarray(resized, float), 15, "symmetric")
    y, x = np.mgrid[-15:16, -15:16]
    sd = 8 / np.pi * math.sqrt(math.log(2) / 2) * 17 / 15
    envelope = np.exp(-(x * x + y * y) / (2 * sd * sd)).round(4)
    filters = [-envelope * np.sin(np.pi / 4 * (x * np.sin(a) + y * np.cos(a))) for a in np.arange(24) * np.pi / 12]
    responses = np.array([fftconvolve(padded, weights.round(4), "valid").round(4) for weights in filters])
    return responses.max(axis=0), responses.argmax(axis=0)


def edges(rgb: Array) -> Scores:
    strength, direction = gabor_edges(rgb)
    strong = strength >= np.sort(strength, axis=None)[-10_000]
    spread = entropy(np.bincount(direction[strong], strength[strong]), base=2) if strength.any() else np.nan
    return {"edge_density": strength.mean(), "edge_entropy": spread}


def edge_pairs(rgb: Array, area: int = 120_000, most: int = 10_000) -> Scores:
    strength, direction = gabor_edges(rgb, area)
    lots = np.arange(strength.size) * 2654435761 % 2**32  # they decide between equals
    y, x = np.unravel_index(np.lexsort([lots, strength.ravel()])[-most:], strength.shape)
    weights, directions = strength[y, x], direction[y, x]
    sums = np.zeros((240, 48, 24))
    for k in np.flatnonzero(weights):
        distances = np.round(np.hypot(y - y[k], x - x[k])).astype(int)
        bearings = np.round(np.arctan2(y - y[k], x - x[k]) * 24 / np.pi).astype(int) + 2 * directions[k]
        near = distances < 240
        cells = distances[near], bearings[near] % 48, (directions[near] - directions[k]) % 24
        np.add.at(sums, cells, weights[near] * weights[k])
    rings = [ring[ring.sum(axis=1) > 1] for ring in sums[20:]]
    means = [entropy(ring, base=2, axis=1).mean() for ring in rings if len(ring)]
    return {"edge_pair_entropy": np.mean(means) if means else np.nan}
