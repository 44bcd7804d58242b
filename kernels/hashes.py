"""A perceptual hash of 256 bits, after pHash (Zauner 2010). The reference is ``reference.perceptual_hash``.

A bit says whether one of the 16 × 16 lowest DCT coefficients of the grey image lies above their median. The constant
one is taken as 0. The cosines are rounded to multiples of 2⁻¹⁰, so the sums are exact and every device gives the same
bits.
"""

import functools

import numpy as np

from pixmetrics.kernels.filters import Banded, transform
from pixmetrics.kernels.team import Array, namespace

_WAVES = 16


def perceptual_hash(grey: Array) -> Array:
    """uint8 (N, H, W) as uint8 (N, 32), with the first bit highest."""
    xp, levels = namespace(grey), grey.astype(np.float64)
    levels -= grey[:, :1, :1].astype(np.float64)
    waves = transform(levels, *map(_cosines, grey.shape[1:])).reshape(len(grey), _WAVES**2)
    waves[:, 0] = 0
    is_above = waves > xp.sort(waves, axis=1)[:, _WAVES**2 // 2 - 1, None]
    return xp.packbits(is_above.ravel()).reshape(len(grey), _WAVES**2 // 8)  # type: ignore[no-any-return]


@functools.lru_cache(64)
def _cosines(length: int) -> Banded:
    return Banded(np.rint(1024 * np.cos(np.pi * np.arange(_WAVES)[:, None] * (np.arange(length) + 0.5) / length)))
