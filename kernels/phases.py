"""Random signs for an image's DCT coefficients, which are its phases.

With free signs, the pixels on a border would vary up to twice as much as those inside, since every cosine peaks there.
A border's own coefficient is a weighted sum along a row or column of the image's. So the lowest signs are drawn one by
one, each leaning towards what lets those sums end at the size that they have in the image (sequential sampling of a
Gaussian bridge). Coefficients of even and of odd frequency are summed apart, which covers two opposite borders.
"""

import numpy as np

from pixmetrics.kernels.draws import draw
from pixmetrics.kernels.team import (
    Array, Doubles, Floats, Ints, Longs, across, down, each, empty, float32, float64, int32, int64, kernel, log,
    namespace, routine, shared, sqrt,
)  # fmt: skip

STEERED = 32  # the lowest frequencies on each axis, whose signs are not free
_SLACK = 0.008  # of a sum's variance, by which it may miss. With none, stationarity comes out 1% low.
_KEYS = 32  # in a task that steers
_STRIP = 32  # rows in a task that flips
_TERMS = 6  # about each steered coefficient


def borders(coefficients: Array) -> Array:
    """What steering must know of float64 (H, W) coefficients, as (STEERED, STEERED, 6).

    For the row and then for the column of each: its term of the sum, the size of that sum, and the variance of the
    terms that follow. In float64, devices agree on every sign.
    """
    xp = namespace(coefficients)
    result: Array = xp.zeros((STEERED, STEERED, _TERMS))
    for lines, target in (coefficients, result[..., :3]), (coefficients.T, result.transpose(1, 0, 2)[..., 3:]):
        lines, length = lines[:STEERED], lines.shape[1]
        terms = xp.zeros((STEERED, max(length + length % 2, STEERED)))
        terms[: len(lines), :length] = lines * xp.cos(np.pi / 2 / length * xp.arange(length))
        terms[:, 0] *= 0.5**0.5
        terms[0, 0] = 0  # the mean is no part of the noise
        for parity in 0, 1:
            own = terms[:, parity::2]
            following = (own * own)[:, ::-1].cumsum(axis=1)[:, ::-1] - own * own
            slack = _SLACK * (own * own).sum(axis=1, keepdims=True) + 1 / 12  # and a rounding's worth, for flat images
            target[:, parity::2, 0] = own[:, : STEERED // 2]
            target[:, parity::2, 1] = own.sum(axis=1, keepdims=True)
            target[:, parity::2, 2] = following[:, : STEERED // 2] + slack
    return result


def steer(known: Array, keys: Array) -> Array:
    """For each key, int32 (STEERED,) words whose bits say which of the lowest coefficients flip."""
    halves = empty(known, (4, STEERED // 2, len(keys)), np.int32)
    _steer[4 * -(-len(keys) // _KEYS)](known, keys, len(keys), halves)
    words: Array = (halves[0::2] | halves[1::2] << 1).transpose(2, 1, 0).copy()
    return words.reshape(len(keys), STEERED)


def flip(coefficients: Array, steered: Array, keys: Array) -> Array:
    """float32 (C, H, W) with random signs, the same in each channel, for each key: (keys, C, H, W)."""
    channels, height, width = coefficients.shape
    result = empty(coefficients, (len(keys), channels, height, width), np.float32)
    _flip[len(keys) * -(-height // _STRIP)](coefficients, channels, height, width, steered, keys, result)
    return result


@routine
def _leaning(known: Doubles, total: float) -> float:
    """The log odds of adding a term to ``total``, against subtracting it, given how large the sum must end."""
    term, size, variance = float64(known[0]), float64(known[1]), float64(known[2])
    added, subtracted = size * (total + term), size * (total - term)
    bend = 0.6 * variance * variance  # with which the roots stand for log cosh
    return (sqrt(added * added + bend) - sqrt(subtracted * subtracted + bend) - 2 * term * total) * (1 / variance)


@kernel(rows=1, columns=_KEYS)
def _steer(task: int, known: Doubles, keys: Longs, count: int, words: Ints) -> None:
    """A task takes one of the four pairs of parities, and a lane takes a key."""
    first = int32(task // 4) * _KEYS
    size = min(_KEYS, count - first)
    pair = int32(task % 4)
    totals = shared(float64, (STEERED // 2 + 1) * _KEYS)  # of each column, and then of the current row
    row = totals + STEERED // 2 * _KEYS
    chances = shared(float64, _KEYS)
    for u in range(STEERED // 2):
        for k in each(size):
            totals[u * _KEYS + k] = float64(0)
    for v in range(STEERED // 2):
        word = words + (int64(pair * (STEERED // 2) + v) * count + first)
        for k in each(size):
            row[k] = float64(0)
            word[k] = 0
        for u in range(STEERED // 2):
            place = (2 * v + (pair >> 1)) * STEERED + 2 * u + (pair & 1)
            here = known + place * _TERMS
            column = totals + u * _KEYS
            for k in each(size):
                uniform = float64(int32(draw(keys[first + k] + place) >> 40)) + 0.5
                chances[k] = log((2**23 + uniform) / (2**23 - uniform))
            for k in each(size):
                flips = int32(chances[k] > _leaning(here, row[k]) + _leaning(here + 3, column[k]))
                row[k] += (1 - 2 * flips) * here[0]
                column[k] += (1 - 2 * flips) * here[3]
                word[k] |= flips << (2 * u)


@kernel()
def _flip(
    task: int, coefficients: Floats, channels: int, height: int, width: int, steered: Ints, keys: Longs,
    result: Floats,
) -> None:  # fmt: skip
    strips = (height + _STRIP - 1) // _STRIP
    number = task // strips
    top = int32(task % strips) * _STRIP
    for channel in range(channels):
        for y in down(top, min(top + _STRIP, height)):
            source = coefficients + int64(channel * height + y) * width
            target = result + ((number * channels + channel) * height + y) * width
            for left in range(0, width, 32):
                word = int32(draw(keys[number] + STEERED * STEERED + int64(y) * width + left) >> 32)
                if left == 0 and y < STEERED:
                    word = steered[number * STEERED + y]
                for x in across(min(32, width - left), at_once=16):
                    target[left + x] = source[left + x] * float32(1 - 2 * ((word >> x) & 1))
