"""How power, lightness and running sums are distributed."""

# mypy: disable-error-code="assignment, no-any-return, index"

from typing import Any

import numpy as np
from scipy import fft

from pixmetrics.kernels.team import Array
from pixmetrics.kernels.reference.pixels import Scores, lightness, resize


def power(rgb: Array) -> Array:
    plane = lightness(rgb)
    return fft.dctn(plane - plane.mean(), norm="ortho") ** 2 if np.ptp(plane) else np.zeros_like(plane)


def complexity(rgb: Array) -> Scores:
    running = np.cumsum(np.sort(power(rgb), axis=None)[::-1])
    fractions = 1 - 2.0 ** np.arange(-9, 0)
    levels = (np.searchsorted(running, fractions * running[-1]) + 1) / running.size * (running[-1] > 0)
    return {"complexity": levels.mean(), "complexity_levels": levels}


def spectrum(rgb: Array) -> Scores:
    squares = power(rgb)
    (height, width), n = squares.shape, min(squares.shape)
    v, u = np.indices(squares.shape)
    radius = np.floor(np.hypot(v * n / height, u * n / width) + 0.5).astype(int).ravel()
    means = np.bincount(radius, squares.ravel())[1:n] / np.bincount(radius)[1:n]
    fitted, slope = means[3 : n // 2], np.nan
    if n >= 10 and (fitted > 1e-6 * squares.mean()).all():
        slope = np.polyfit(np.log(np.arange(4, n // 2 + 1)), np.log(fitted), 1)[0]
    return {"spectrum": means, "spectral_slope": slope}


def entropy(rgb: Array, bins: int = 256, limits: tuple[float, float] | None = None) -> Scores:
    plane = lightness(rgb)
    low, high = limits or (plane.min(), plane.max())
    counts = np.histogram(np.clip(plane, low, high), bins, (low, high))[0]
    p = counts[counts > 0] / plane.size
    return {"entropy": -(p * np.log(p)).sum(), "energy": (p**2).sum()}


def _log_density(x: Array, at: float) -> Any:
    sigma = np.median(np.abs(x - np.median(x))) / 0.6745
    if sigma <= 1e-9:
        sigma = np.ptp(x)
    h = max(sigma * (4 / (3 * x.size)) ** 0.2, 0.01) if sigma > 1e-9 else 1
    return np.log(np.exp(-0.5 * ((x - at) / h) ** 2).mean() / (h * np.sqrt(2 * np.pi)) + 2.0**-52)


def stationarity(rgb: Array) -> Scores:
    image, total = resize(lightness(rgb), 65), 0
    y, x = np.indices(image.shape)
    for oy, ox in np.ndindex(3, 3):
        dy, dx = y - 32 * oy, x - 32 * ox
        distance = np.maximum(abs(dy), abs(dx))
        relative = image - image[32 * oy, 32 * ox]
        sums, mean, last = np.zeros_like(image), relative.mean(), distance.max()
        for d in range(1, last + 1):
            ring = distance == d
            ry, rx = dy[ring], dx[ring]
            inner = sums[32 * oy + ry.clip(1 - d, d - 1), 32 * ox + rx.clip(1 - d, d - 1)]
            sums[ring] = ring_sums = relative[ring] + inner
            total -= _log_density(ring_sums * d / np.hypot(ry, rx), mean * d) / last
    return {"stationarity": total}


def stationarity_five_way(rgb: Array) -> Scores:
    image = resize(lightness(rgb), 256)
    mean, total = image.mean(), 0
    for turned in (image, image[::-1], image.T, image.T[::-1]):
        total += sum(_log_density(row, mean * (t + 1)) for t, row in enumerate(turned.cumsum(axis=0)))
    y, x = np.indices(image.shape)
    step = np.maximum(abs(2 * y - 255), abs(2 * x - 255)) // 2
    sums = np.zeros_like(image)
    for t in range(128):
        ring = step == t
        inner = sums[y[ring].clip(128 - t, 127 + t), x[ring].clip(128 - t, 127 + t)] if t else 0
        sums[ring] = image[ring] + inner
        total += _log_density(sums[ring], mean * (t + 1))
    return {"stationarity_five_way": total}
