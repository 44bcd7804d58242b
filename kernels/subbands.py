"""Subband entropy (Rosenholtz, Li & Nakano 2007, doi:10.1167/7.2.17): what a wavelet coder would spend on an image.

A steerable pyramid splits each of L*, a* and b* into 14 bands: the finest detail, four orientations at three scales,
and the rest. A band of n values is counted in ⌈√n⌉ − 1 equal bins. The result is the mean entropy of the bands, with
a* and b* each weighing 1/16 of L*. The reference is ``reference.subband_entropy``.
"""

import functools
import math
from collections.abc import Iterator

import numpy as np

from pixmetrics.kernels.channels import cielab
from pixmetrics.kernels.congestion import WHITE
from pixmetrics.kernels.sums import histogram, shannon
from pixmetrics.kernels.team import Array, fft_for, namespace

LEAST_SIDE = 32
_SCALES, _ORIENTATIONS = 3, 4
_TINT_WEIGHT, _FAINTEST_TINT = 1 / 16, 0.008
_ROUNDING = 1e-5  # of a plane's range: a band that spans less holds nothing else, and is taken as flat


def subband_entropy(pixels: Array) -> Array:
    """The entropy in nats of uint8 (N, H, W, 3), as (N,)."""
    xp = namespace(pixels)
    if min(pixels.shape[1:3]) < LEAST_SIDE:
        return xp.full(len(pixels), np.nan)  # type: ignore[no-any-return]
    lab = cielab(pixels, WHITE)
    spans, entropies = _spans(lab), []
    for band in _bands(lab - lab[:, :, :1, :1]):
        values = band.reshape(len(lab), 3, -1)
        counts = histogram(values, math.isqrt(values.shape[2] - 1))
        entropies.append(shannon(counts) * (_spans(band) > _ROUNDING * spans))
    means = sum(entropies[1:], entropies[0]) / len(entropies)
    tints = means * (spans >= _FAINTEST_TINT)
    return (means[:, 0] + _TINT_WEIGHT * (tints[:, 1] + tints[:, 2])) / (1 + 2 * _TINT_WEIGHT)  # type: ignore[no-any-return]


def _spans(planes: Array) -> Array:
    return planes.max(axis=(2, 3)) - planes.min(axis=(2, 3))  # type: ignore[no-any-return]


def _bands(planes: Array) -> Iterator[Array]:
    xp, fft = namespace(planes), fft_for(planes)
    spectrum = fft.rfft2(planes, norm="forward")
    for (height, width), masks in _masks(*planes.shape[2:]):
        if height < spectrum.shape[2]:  # keeping only the low frequencies halves the image
            low = spectrum[..., : width // 2 + 1]
            spectrum = xp.concatenate([low[:, :, : (height + 1) // 2], low[:, :, -(height // 2) :]], axis=2)
        for mask in xp.asarray(masks):
            yield fft.irfft2(spectrum * mask, (height, width), norm="forward", overwrite_x=True)


@functools.lru_cache(2)
def _masks(height: int, width: int) -> list[tuple[tuple[int, int], Array]]:
    """The shape of each scale, and the frequency responses of its bands (Simoncelli & Freeman 1995)."""
    scales = []
    for scale in range(_SCALES + 1):
        rows, columns = -(-height // 2**scale), -(-width // 2**scale)
        y = np.fft.fftfreq(rows)[:, None] * 2 * rows / height  # 1 is the highest frequency of the whole image
        x = np.fft.rfftfreq(columns) * 2 * columns / width
        octaves, angle = -np.log2(np.maximum(np.hypot(y, x), 1e-9)), np.arctan2(y, x)
        turn = np.pi / 2 * (octaves - scale).clip(0, 2)
        masks = [np.cos(turn).clip(0)] if scale == 0 else []
        if scale < _SCALES:
            masks += [1j * np.sin(turn) * np.cos(angle - np.pi * k / _ORIENTATIONS) ** 3 for k in range(_ORIENTATIONS)]
        else:
            masks += [np.sin(turn.clip(0, np.pi / 2))]
        scales.append(((rows, columns), np.array(masks, np.complex64)))
    return scales
