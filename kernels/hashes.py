"""A perceptual hash of 256 bits, after pHash (Zauner 2010). The reference is ``reference.perceptual_hash``.

A bit says whether one of the 16 × 16 lowest DCT coefficients of the grey image lies above their median. The constant
one is taken as 0. The cosines are rounded to multiples of 2⁻¹⁰, so the sums are exact and every device gives the same
bits.

The miniature is the grey image's mean in each of 16 × 16 tiles, rounded. Its reference is ``reference.miniature``.
"""

import functools

import numpy as np

from pixmetrics.kernels.filters import Banded, transform
from pixmetrics.kernels.sums import tile_sums
from pixmetrics.kernels.team import Array, namespace

_WAVES = _TILES = 16


def perceptual_hash(grey: Array) -> Array:
    """uint8 (N, H, W) as uint8 (N, 32), with the first bit highest."""
    xp, levels = namespace(grey), grey.astype(np.float64)
    levels -= grey[:, :1, :1].astype(np.float64)
    waves = transform(levels, *map(_cosines, grey.shape[1:])).reshape(len(grey), _WAVES**2)
    waves[:, 0] = 0
    is_above = waves > xp.sort(waves, axis=1)[:, _WAVES**2 // 2 - 1, None]
    return xp.packbits(is_above.ravel()).reshape(len(grey), _WAVES**2 // 8)  # type: ignore[no-any-return]


def miniature(grey: Array) -> Array:
    """uint8 (N, H, W) as uint8 (N, 256), row by row."""
    for axis in 1, 2:
        if grey.shape[axis] < _TILES:
            grey = grey.repeat(_TILES, axis)
    xp = namespace(grey)
    areas = np.outer(*(np.diff(np.arange(_TILES + 1) * side // _TILES) for side in grey.shape[1:]))
    means: Array = xp.rint(tile_sums(grey, _TILES, _TILES) / xp.asarray(areas))
    return means.astype(np.uint8).reshape(len(grey), _TILES**2)


@functools.lru_cache(64)
def _cosines(length: int) -> Banded:
    return Banded(np.rint(1024 * np.cos(np.pi * np.arange(_WAVES)[:, None] * (np.arange(length) + 0.5) / length)))
