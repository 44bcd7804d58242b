"""Rosenholtz's two measures of clutter."""

import numpy as np
from scipy import ndimage

from pixmetrics.kernels.reference.channels import cielab
from pixmetrics.kernels.reference.pixels import Scores
from pixmetrics.kernels.team import Array


def _gaussian(sigma: float, radius: int, centre: float = 0) -> Array:
    weights = np.exp(-((np.arange(-radius, radius + 1) - centre) ** 2) / (2 * sigma**2))
    return np.asarray(weights / weights.sum())


def _filter(plane: Array, weights: Array, mode: str = "mirror") -> Array:
    return np.asarray(ndimage.correlate1d(ndimage.correlate1d(plane, weights, 0, mode=mode), weights, 1, mode=mode))


def _average(plane: Array, weights: Array) -> Array:
    """Over the part of the window that lies on the image."""
    return np.asarray(_filter(plane, weights, "constant") / _filter(np.ones_like(plane), weights, "constant"))


def _spread(plane: Array) -> Array:
    """Twice the size, with zeros between."""
    return np.kron(plane, [[1, 0], [0, 0]])


def _radius(features: Array, window: Array, noise: list[float]) -> Array:
    means = [_average(feature, window) for feature in features]
    pairs = list(zip(features, means, strict=True))
    covariance = np.array([[_average(a * b, window) - m * n for b, n in pairs] for a, m in pairs])
    return np.asarray(abs(np.linalg.det(covariance.T + np.diag(noise)).T) ** (0.5 / len(features)))


def _opponent_energies(plane: Array) -> Array:
    def blob(y: float, x: float) -> Array:
        return np.outer(_gaussian(2, 6, y), _gaussian(2, 6, x))

    energies, window = [], _gaussian(1.75, 4)
    for y, x in (2, 0), (0, 2), (2**0.5, 2**0.5), (2**0.5, -(2**0.5)):
        bar, padded = 2 * blob(0, 0) - blob(y, x) - blob(-y, -x), np.pad(plane, 6, "reflect")
        energy = ndimage.correlate(padded, bar)[6:-6, 6:-6] ** 2
        energies.append(_filter(4 * _average(_spread(energy), window), window)[::2, ::2])
    return np.asarray([energies[0] - energies[1], energies[2] - energies[3]] / (np.sum(energies, axis=0) + 1))


def congestion(rgb: Array) -> Scores:
    lab, greatest = cielab(rgb, white=100), np.zeros((3, *rgb.shape[:2]))
    for level in range(3):
        contrast = abs(_filter(lab[0], _gaussian(0.71, 3)) - _filter(lab[0], _gaussian(1.14, 3)))
        radii = [
            _radius(lab, _gaussian(3, 6), [0.0007**2, 0.1**2, 0.05**2]) / 0.2088,
            _radius(contrast[None], _gaussian(3, 6), [0]) / 0.066,
            _radius(_opponent_energies(lab[0]), _gaussian(14, 28), [0.001, 0.001]) / 0.0269,
        ]
        for _ in range(level):
            radii = [_filter(_spread(radius), np.array([0.05, 0.25, 0.4, 0.25, 0.05])) for radius in radii]
        greatest = np.maximum(greatest, np.array(radii)[:, : rgb.shape[0], : rgb.shape[1]])
        lab = np.array([2 * _filter(plane, np.array([1, 4, 6, 4, 1]) / 16)[::2, ::2] for plane in lab])
    return {"feature_congestion": greatest.sum(axis=0).mean()}


def _steerable_bands(plane: Array) -> list[Array]:
    spectrum = np.fft.fft2(plane, norm="forward")
    y, x = np.meshgrid(*(2 * np.fft.fftfreq(side) for side in plane.shape), indexing="ij")
    radius, angle = np.maximum(np.hypot(y, x), 1e-9), np.arctan2(y, x)

    def high(scale: int) -> Array:
        return np.asarray(np.cos(np.pi / 2 * np.clip(np.log2(radius) + scale, -1, 0)))

    def band(response: Array, scale: int) -> Array:
        sides = [-(-side // 2**scale) for side in plane.shape]
        kept = np.ix_(*(np.rint(np.fft.fftfreq(side) * side).astype(int) for side in sides))
        return np.fft.ifft2((spectrum * response)[kept], norm="forward").real

    lows = [np.sqrt(1 - high(scale) ** 2) for scale in range(4)]
    oriented = [
        band(1j * lows[scale] * high(scale + 1) * np.cos(angle - turn) ** 3, scale)
        for scale in range(3)
        for turn in np.arange(4) * np.pi / 4
    ]
    return [band(high(0), 0), *oriented, band(lows[3], 3)]


def subband_entropy(rgb: Array) -> Scores:
    if min(rgb.shape[:2]) < 32:
        return {"subband_entropy": np.nan}
    means = []
    for plane, faintest in zip(cielab(rgb, white=100), (1e-12, 0.008, 0.008), strict=True):
        entropies = []
        for band in _steerable_bands(plane):
            is_flat = np.ptp(plane) < faintest or np.ptp(band) <= 1e-5 * np.ptp(plane)
            shares = np.ones(1) if is_flat else np.histogram(band, int(np.ceil(band.size**0.5)) - 1)[0] / band.size
            entropies.append(-np.sum(shares[shares > 0] * np.log(shares[shares > 0])))
        means.append(np.mean(entropies))
    return {"subband_entropy": np.average(means, weights=(16, 1, 1))}
