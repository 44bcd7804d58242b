"""8-bit sRGB from CIELAB with a new L*, by the inverse of the formula in ``lab.py``.

A colour that sRGB cannot show at its new L* keeps that L* and its hue, and loses as much chroma as it must.
"""

import numpy as np

from pixmetrics.kernels.lab import CHUNK, COLOR_TABLES
from pixmetrics.kernels.team import (
    Array, Bytes, Floats, Ints, Table, each, empty, int32, kernel, lane, routine, shared, sqrt, team_sum, unrolled,
)  # fmt: skip

_HALVINGS = 8  # of the search for the share of its chroma that a colour can keep
_SLACK = 1e-4  # of linear light, which is under half a level
_STEPS = 16383  # of the square root of linear light, in the table of levels

_LIGHT = np.linspace(0, 1, _STEPS + 1) ** 2
_ENCODED = np.where(_LIGHT <= 0.0031308, 12.92 * _LIGHT, 1.055 * _LIGHT ** (1 / 2.4) - 0.055)
_LEVELS = Table(np.rint(255 * _ENCODED), np.uint8)
_FROM_XYZ = Table(np.linalg.inv(COLOR_TABLES[1].array.reshape(3, 3).astype(float)), np.float32)


def relight(lightness: Array, tints: Array) -> tuple[Array, Array]:
    """float32 L* (H, W) and a*, b* (2, H, W) as uint8 (H, W, 3), and how many pixels lost chroma."""
    chunks = -(-lightness.size // CHUNK)
    pixels, faded = empty(lightness, (*lightness.shape, 3), np.uint8), empty(lightness, (chunks,), np.int32)
    _relight[chunks](lightness, tints, lightness.size, _FROM_XYZ, _LEVELS, pixels, faded)
    return pixels, faded.sum()


@routine
def _uncurved(root: float) -> float:
    return root * root * root if root > 6 / 29 else (root - 4 / 29) * (108 / 841)


@routine
def _light(root: float, a: float, b: float, weights: Floats) -> tuple[float, float, float]:
    """Linear red, green and blue. Each one's weights add up to 1, so they are exactly equal for a grey."""
    y = _uncurved(root)
    x, z = _uncurved(root + a) - y, _uncurved(root - b) - y
    return y + weights[0] * x + weights[2] * z, y + weights[3] * x + weights[5] * z, y + weights[6] * x + weights[8] * z


@routine
def _is_shown(root: float, a: float, b: float, weights: Floats) -> bool:
    red, green, blue = _light(root, a, b, weights)
    return (min(red, min(green, blue)) > -_SLACK) & (max(red, max(green, blue)) < 1 + _SLACK)


@routine
def _step(light: float) -> int:
    return int32(sqrt(min(max(light, 0.0), 1.0)) * _STEPS + 0.5)


@kernel()
def _relight(
    task: int, lightness: Floats, tints: Floats, count: int, weights: Floats, levels: Bytes, pixels: Bytes, faded: Ints
) -> None:
    first = task * CHUNK
    size = int32(min(CHUNK, count - first))
    own, own_a, own_b = lightness + first, tints + first, tints + (first + count)
    steps, lost = shared(int32, 3 * CHUNK), 0
    for is_searching in unrolled(2):  # most chunks need no search
        if is_searching == 0 or lost > 0:
            lost = 0
            for p in each(size, at_once=32):
                root, a, b = (own[p] + 16) * (1 / 116), own_a[p] * (1 / 500), own_b[p] * (1 / 200)
                share = 0.0
                for halving in unrolled(_HALVINGS * is_searching):
                    more = share + 0.5 / (1 << halving)
                    share = more if _is_shown(root, more * a, more * b, weights) else share
                share = 1.0 if _is_shown(root, a, b, weights) else share
                lost += int32(share < 1)
                red, green, blue = _light(root, share * a, share * b, weights)
                steps[p], steps[CHUNK + p], steps[2 * CHUNK + p] = _step(red), _step(green), _step(blue)
            lost = team_sum(lost)
    for p in each(size):
        for c in unrolled(3):
            pixels[(first + p) * 3 + c] = levels[steps[c * CHUNK + p]]
    if lane() == 0:
        faded[task] = lost
