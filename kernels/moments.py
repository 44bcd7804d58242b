"""Moments and extremes of an image and of its 4×4 tiles, which several metrics share.

A region's Mk is Σ (L* − mean)^k. ``luminance`` is the mean, and ``luminance_sd`` is √(M2 / (n − 1)). The reference is
``reference.luminance``.
"""

import functools

import numpy as np

from pixmetrics.kernels.sums import or_unused
from pixmetrics.kernels.team import (
    Array, Bytes, Doubles, Floats, Kernel, across, down, empty, float64, int32, kernel, lane, routine, team_max,
    team_min, team_sum,
)  # fmt: skip

# The fields of a region.
COUNT, MEAN, M2, M3, M4, LOW, HIGH = range(7)
FIELDS = 7
WHOLE = 16  # the region after the tiles
REGIONS = 17


def moments(lightness: Array, masks: Array | None = None) -> Array:
    """Summarise float32 (N, H, W), or what is inside its masks, as float64 (N, REGIONS, FIELDS)."""
    count, height, width = lightness.shape
    result = empty(lightness, (count, REGIONS, FIELDS), np.float64)
    _summariser(masks is not None)[count * WHOLE](lightness, or_unused(masks), height, width, result)
    _merge[count](result)
    return result


def luminance(summary: Array) -> tuple[Array, Array]:
    """The mean and the sample SD, each (N,), from ``moments``. One pixel has no SD."""
    whole = summary[:, WHOLE]
    with np.errstate(invalid="ignore"):
        return whole[:, MEAN].copy(), (whole[:, M2] / (whole[:, COUNT] - 1)) ** 0.5


@routine
def tile_bound(index: int, size: int) -> int:
    """Where tile ``index`` of four starts along an axis."""
    return (int32(index) * size) >> 2


@functools.cache
def _summariser(is_masked: bool) -> Kernel[...]:
    @kernel(rows=2)
    def tiles(task: int, planes: Floats, masks: Bytes, height: int, width: int, result: Doubles) -> None:
        plane, mask = planes + (task >> 4) * height * width, masks + (task >> 4) * height * width * int32(is_masked)
        top = tile_bound((task >> 2) & 3, height)
        bottom = tile_bound(((task >> 2) & 3) + 1, height)
        left = tile_bound(task & 3, width)
        right = tile_bound((task & 3) + 1, width)
        # Powers are taken about one of the tile's own values, so a flat tile gives exact zeros.
        pivot = plane[top * width + left]
        count = (bottom - top) * (right - left)
        if is_masked:
            count, highest = 0, -1e30
            for y in down(top, bottom):
                for x in across(left, right, at_once=16):
                    value = plane[y * width + x]
                    count += mask[y * width + x]
                    highest = max(highest, value if mask[y * width + x] else -1e30)
            count, highest = team_sum(count), team_max(highest)
            pivot = highest if count else pivot
        low, high = pivot, pivot
        s1, s2, s3, s4 = float64(0), float64(0), float64(0), float64(0)
        for y in down(top, bottom):
            for x in across(left, right, at_once=8):
                value = plane[y * width + x]
                if is_masked:
                    value = value if mask[y * width + x] else pivot
                low = min(low, value)
                high = max(high, value)
                offset = float64(value) - pivot
                s1 += offset
                s2 += offset**2
                s3 += offset**3
                s4 += offset**2 * offset**2
        low, high = team_min(low), team_max(high)
        s1, s2, s3, s4 = team_sum(s1, s2, s3, s4)
        if lane() == 0:
            tile = result + ((task >> 4) * REGIONS + (task & 15)) * FIELDS
            shift = s1 / max(count, 1)
            tile[COUNT] = float64(count)
            tile[MEAN] = pivot + shift
            tile[M2] = s2 - shift * s1
            tile[M3] = s3 - shift * (3 * s2 - 2 * shift * s1)
            tile[M4] = s4 - shift * (4 * s3 - shift * (6 * s2 - 3 * shift * s1))
            tile[LOW] = low
            tile[HIGH] = high

    return tiles


@kernel(rows=1)
def _merge(image: int, result: Doubles) -> None:
    if lane() == 0:
        tiles = result + image * REGIONS * FIELDS
        whole = tiles + WHOLE * FIELDS
        for field in range(FIELDS):
            whole[field] = float64(0)
        whole[LOW] = tiles[LOW]
        for t in range(WHOLE):
            tile = tiles + t * FIELDS
            whole[COUNT] += tile[COUNT]
            whole[MEAN] += tile[COUNT] * tile[MEAN]
            whole[LOW] = min(whole[LOW], tile[LOW])
            whole[HIGH] = max(whole[HIGH], tile[HIGH])
        whole[MEAN] /= whole[COUNT]
        for t in range(WHOLE):
            tile = tiles + t * FIELDS
            d = tile[MEAN] - whole[MEAN]
            whole[M2] += tile[M2] + d * d * tile[COUNT]
            whole[M3] += tile[M3] + d * (3 * tile[M2] + d * d * tile[COUNT])
            whole[M4] += tile[M4] + d * (4 * tile[M3] + d * (6 * tile[M2] + d * d * tile[COUNT]))
