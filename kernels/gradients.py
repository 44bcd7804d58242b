"""Colour gradients, and how their strength is spread over directions in each of 8×8 cells (Braun et al. 2013).

L*, a* and b* are rounded to 8 bits. Along each axis a pixel's slope is that of the channel which changes most: half
the difference of its two neighbours, or at a border the whole step to its one neighbour. The reference is
``reference.phog``.
"""

import functools
import math

import numpy as np

from pixmetrics.kernels.team import (
    Array, Bytes, Floats, Ints, Longs, Table, across, atomic_add, barrier, down, each, empty, floor, int32, int64,
    kernel, routine, shared, sqrt, uint8, unrolled,
)  # fmt: skip

DIRECTIONS, CUTS = 16, 8
UNIT = 1 << 16  # strengths are whole numbers of its reciprocal, so their sums do not depend on the order
_BAND = 16  # rows in a task
_MOST_DIRECTIONS = 32
_TANGENTS = tuple(math.tan((k + 0.5) * math.pi / 8) for k in range(4))  # of the bounds between directions


def gradients(lab: Array) -> tuple[Array, Array]:
    """The int32 strengths and uint8 directions, each (N, H, W), of float32 (N, 3, H, W). Direction 4 points down."""
    count, _, height, width = lab.shape
    strengths, directions = (empty(lab, (count, height, width), dtype) for dtype in (np.int32, np.uint8))
    _gradients[count * -(-height // _BAND)](lab, height, width, strengths, directions)
    return strengths, directions


def cell_sums(strengths: Array, directions: Array, bins: int) -> Array:
    """Sum int32 (N, H, W) by cell and by direction, of which there are ``bins`` ≤ 32, as int64 (N, 8, 8, bins)."""
    count, height, width = strengths.shape
    sums = empty(strengths, (count, CUTS, CUTS, bins), np.int64)
    _sum[count * CUTS**2](strengths, directions, _bounds(height), _bounds(width), bins, sums)
    return sums


@functools.lru_cache(256)
def _bounds(size: int) -> Table:
    return Table(np.round(np.arange(CUTS + 1) * size / CUTS), np.int32)


@routine
def _slope(place: Floats, plane: int, before: int, after: int) -> float:
    low, high = 0.0, 0.0
    for channel in unrolled(3):
        values, scale = place + channel * plane, 1.0 if channel else 2.55
        step = floor(scale * values[after] + 0.5) - floor(scale * values[before] + 0.5)
        low, high = min(low, step), max(high, step)
    return (low if -low > high else high) * (0.5 if before and after else 1.0)


@routine
def _gradient(place: Floats, plane: int, left: int, right: int, above: int, below: int) -> tuple[int, int]:
    gx, gy = _slope(place, plane, left, right), _slope(place, plane, above, below)
    direction = 0
    for k in unrolled(4):
        direction += int32(abs(gy) > _TANGENTS[k] * abs(gx))
    direction = 8 - direction if gx < 0 else direction
    return int32(sqrt(gx * gx + gy * gy) * UNIT + 0.5), uint8((-direction if gy < 0 else direction) & 15)


@kernel(rows=4)
def _gradients(task: int, lab: Floats, height: int, width: int, strengths: Ints, directions: Bytes) -> None:
    bands = (height + _BAND - 1) // _BAND
    image, top, plane = task // bands, int32(task % bands) * _BAND, int64(height) * width
    for y in down(top, min(top + _BAND, height)):
        row, first = lab + (3 * image * plane + y * width), image * plane + y * width
        strength, direction = strengths + first, directions + first
        above, below = -width if y > 0 else 0, width if y < height - 1 else 0
        for x in across(1, width - 1, at_once=16, overlap=True):
            strength[x], direction[x] = _gradient(row + x, plane, -1, 1, above, below)
        for side in across(min(width, 2)):
            x = side * (width - 1)
            strength[x], direction[x] = _gradient(row + x, plane, -side, int32(x < width - 1), above, below)


@kernel(rows=2)
def _sum(task: int, strengths: Ints, directions: Bytes, tops: Ints, lefts: Ints, bins: int, result: Longs) -> None:
    row, column, width = task // CUTS % CUTS, task % CUTS, lefts[CUTS]
    sums = shared(int64, _MOST_DIRECTIONS)
    for b in each(bins):
        sums[b] = 0
    barrier()
    for y in down(tops[row], tops[row + 1]):
        first = (task // CUTS**2 * tops[CUTS] + y) * width
        for x in across(lefts[column], lefts[column + 1]):
            atomic_add(sums, directions[first + x], strengths[first + x])
    barrier()
    for b in each(bins):
        result[task * bins + b] = sums[b]
