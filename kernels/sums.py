"""Histograms and sums by tile, for NumPy's and CuPy's arrays alike. The references are NumPy's own.

>>> histogram(np.array([[0, 1, 1, 3]], np.uint8), 4, (0, 4)).tolist()
[[1, 2, 0, 1]]
>>> tile_sums(np.ones((4, 6), np.uint8), 1, [0, 1, 6]).tolist()
[[4.0, 20.0]]
"""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from pixmetrics.kernels.team import (
    Array, Bytes, Doubles, Ints, Pointer, Table, atomic_add, barrier, each, empty, float64, int32, kernel, lane,
    namespace, shared, team_max, team_min, team_sum,
)  # fmt: skip

_COUNTERS = 8192  # that fit in a team's fast memory
_CHUNK = 1024
_UNUSED = Table([True])


def histogram(values: Array, bins: int, limits: tuple[float, float] | None = None, masks: Array | None = None) -> Array:
    """Count each row of finite (…, length) values in equal bins, as int32 (…, bins).

    The bins span ``limits``, or else the row's own least and greatest values. The last is closed, and values outside
    count in the end bins. A constant row with no limits fills the first. Whole numbers from 0 take ``(0, bins)``.
    With bool ``masks`` of (N, …), only those places count, in the rows of each of the N images.
    """
    if bins < 1 or (limits and not limits[0] < limits[1]):
        raise ValueError("a histogram needs at least one bin, and a low limit that is below the high one")
    counts: Array = namespace(values).zeros((*values.shape[:-1], bins), np.int32)
    low, high = map(float, limits or (0, 0))
    rows = math.prod(values.shape[:-1]) if values.size else 0
    sharing = 0 if masks is None else rows // max(len(masks), 1)
    _count[rows](_dense(values), values.shape[-1], bins, low, high, or_unused(masks), sharing, counts)
    return counts


def shannon(counts: Array) -> Array:
    """−Σ p ln p along the last axis, where p is each count's share of its row. An empty row gives 0."""
    xp = namespace(counts)
    shares = counts / xp.maximum(counts.sum(axis=-1, keepdims=True, dtype=np.float64), 1e-300)
    return 0 - (shares * xp.log(xp.maximum(shares, 1e-300))).sum(axis=-1)  # type: ignore[no-any-return]


def tile_sums(planes: Array, rows: int | Sequence[int] = 1, columns: int | Sequence[int] = 1) -> Array:
    """Sum (…, H, W) in tiles, as float64 (…, rows, columns). An image's sums do not depend on its batch.

    Along each axis give the number of tiles, which then start at i·H // rows, or else all their bounds in order.
    """
    *others, height, width = planes.shape
    tops, lefts = (
        _bounds(size, tiles if isinstance(tiles, int) else tuple(tiles))
        for size, tiles in ((height, rows), (width, columns))
    )
    down, across = len(tops.array) - 1, len(lefts.array) - 1
    sums = empty(planes, (*others, down, across), np.float64)
    _sum[math.prod(others) * down](_dense(planes), height, width, tops, down, lefts, across, sums)
    return sums


def means(planes: Array, masks: Array | None = None) -> Array:
    """The mean of each plane of (…, H, W), in float64; or of each of (N, H, W) where its mask is true."""
    if masks is not None:
        with np.errstate(invalid="ignore"):
            return means(planes * masks) / means(masks)
    return tile_sums(planes)[..., 0, 0] / math.prod(planes.shape[-2:])


def or_unused(masks: Array | None) -> Array | Table:
    """For a kernel that is also told whether there are masks."""
    return _UNUSED if masks is None else _dense(masks)


def _dense(values: Array) -> Array:
    is_read = values.dtype in (np.bool_, np.uint8, np.int32, np.float32)
    return values.astype(values.dtype if is_read else np.float64, "C", copy=False)


@functools.lru_cache(256)
def _bounds(size: int, tiles: int | tuple[int, ...]) -> Table:
    bounds = [k * size // max(tiles, 1) for k in range(tiles + 1)] if isinstance(tiles, int) else tiles
    if len(bounds) < 2 or any(a > b for a, b in itertools.pairwise([0, *bounds, size])):
        raise ValueError(f"tiles need at least two bounds that rise from 0 to at most {size}, not {tiles}")
    return Table(bounds, np.int32)


@kernel()
def _count(
    row: int, values: Pointer, length: int, bins: int, low: float, high: float, masks: Bytes, sharing: int, result: Ints
) -> None:
    """``sharing`` rows have each mask. With 0 there are none."""
    source, target = values + row * length, result + row * bins
    if low == high:
        least, most = source[0] * 1, source[0] * 1
        for p in each(length, at_once=32):
            least = min(least, source[p])
            most = max(most, source[p])
        low, high = float64(team_min(least)), float64(team_max(most))
    # The nudge keeps a value that lies on a bin's edge from being rounded below it.
    scale = bins / (high - low) * float64(1 + 2**-50) if high > low else float64(0)
    counts, found = shared(int32, _COUNTERS), shared(int32, _CHUNK)
    # Neighbours often share a bin, and would have to wait for each other. So where there is room they count apart.
    copies = 8 if 8 * bins <= min(_COUNTERS, length // 4) else 1
    is_near = bins <= _COUNTERS
    for b in each(copies * bins if is_near else 0):
        counts[b] = 0
    barrier()
    for first in range(0, length, _CHUNK):
        size, part = min(_CHUNK, length - first), source + first
        for p in each(size, at_once=16):
            found[p] = int32(min(max((part[p] - low) * scale, 0), bins - 1)) * copies + (p & copies - 1)
        mask = masks + (row // sharing * length + first if sharing else 0)
        if is_near and not sharing:
            for p in each(size):
                atomic_add(counts, found[p], 1)
        elif is_near:
            for p in each(size):
                atomic_add(counts, found[p], int32(mask[p]))
        else:
            for p in each(size):
                atomic_add(target, found[p], int32(mask[p if sharing else 0]))
    barrier()
    for b in each(bins if is_near else 0):
        for copy in range(b * copies, (b + 1) * copies):
            target[b] += counts[copy]


@kernel()
def _sum(
    task: int, planes: Pointer, height: int, width: int, tops: Ints, rows: int, lefts: Ints, columns: int, sums: Doubles
) -> None:
    top, bottom = tops[task % rows], tops[task % rows + 1]
    corner, target = planes + (task // rows * height + top) * width, sums + task * columns
    if columns == 1 and lefts[1] - lefts[0] == width:  # one run of memory
        total = float64(0)
        for p in each((bottom - top) * width, at_once=32):
            total += corner[p]
        total = team_sum(total)
        if lane() == 0:
            target[0] = total
    else:
        for tile in each(columns):
            target[tile] = float64(0)
        strips = shared(float64, _CHUNK)
        for left in range(lefts[0], lefts[columns], _CHUNK):
            right = min(left + _CHUNK, lefts[columns])
            for x in each(right - left, at_once=16, overlap=True):
                strip = float64(0)
                for y in range(bottom - top):
                    strip = strip + (corner + (y * width + left))[x]
                strips[x] = strip
            barrier()
            for tile in each(columns):
                part = target[tile]
                for x in range(max(lefts[tile], left), min(lefts[tile + 1], right)):
                    part = part + strips[x - left]
                target[tile] = part
            barrier()
