"""Coarseness, contrast, directionality, line-likeness and regularity (Tamura, Mori & Yamawaki 1978)."""

import math

import numpy as np

from pixmetrics.kernels.coarseness import coarseness_map
from pixmetrics.kernels.moments import COUNT, FIELDS, M2, M4, REGIONS, WHOLE, tile_bound
from pixmetrics.kernels.team import (
    Array, Pointer, across, atomic_add, barrier, down, each, empty, float64, int32, int64, kernel, lane, routine,
    shared, sqrt, team_sum, uint8,
)  # fmt: skip

NO_EDGE = 16
_REACH = 4  # how far a pair's pixels lie apart
_NAN = float64(math.nan)

# What is counted in a tile: edges by direction, then pairs by the difference of their directions, then sizes.
_PAIRS, _SIZES, _TALLIES = 16, 32, 33

_ANGLES = np.arange(16) * np.pi / 16
_STEPS = np.rint(_REACH * np.array([np.sin(_ANGLES), np.cos(_ANGLES)])).astype(np.int32)
_COSINES = np.cos(2 * _ANGLES)
_SQUARED = ((np.arange(16) - np.arange(16)[:, None] + 8) % 16 - 8) ** 2  # circular distances between directions
# For each choice of one peak or of two, each direction's squared distance to it, over a uniform histogram's mean.
_SPREADS = np.vstack([_SQUARED / 21.5, np.minimum(*_SQUARED[np.array(np.triu_indices(16, 1))]) / 5.5])
_PEAKS = len(_SPREADS)
_TAN_1, _TAN_3, _TAN_5, _TAN_7 = (math.tan(k * math.pi / 32) for k in (1, 3, 5, 7))


def tamura_features(lightness: Array, summary: Array, *, regularity_scale: float) -> Array:
    """The five features, (5, N), of float32 (N, H, W). ``summary`` is its ``moments``."""
    count, height, width = lightness.shape
    tallies = empty(lightness, (count, WHOLE, _TALLIES), np.int64)
    offsets = np.append(_STEPS[0] * (width + 2 * _REACH) + _STEPS[1], np.int32(0))
    _tally[count * WHOLE](coarseness_map(lightness), _padded_edges(lightness), height, width, offsets, tallies)
    result = empty(lightness, (5, count), np.float64)
    _features[count](tallies, summary, _SPREADS, _COSINES, float(regularity_scale), count, result)
    return result


def edge_map(lightness: Array) -> Array:
    """Each pixel's direction, for float32 (N, H, W), as uint8 (N, H, W).

    An edge in bin b, 0 … 15, runs b·π/16 clockwise from the horizontal. Every other pixel is NO_EDGE.
    """
    return _padded_edges(lightness)[:, _REACH:-_REACH, _REACH:-_REACH]


def _padded_edges(lightness: Array) -> Array:
    """``edge_map``, with a border of NO_EDGE that pairs can land on."""
    count, height, width = lightness.shape
    edges = empty(lightness, (count, height + 2 * _REACH, width + 2 * _REACH), np.uint8)
    edges.fill(NO_EDGE)
    bands = (height + 29) // 32
    _edges[count * bands](lightness, height, width, bands, edges)
    return edges


@kernel()
def _edges(task: int, planes: Pointer, height: int, width: int, bands: int, edges: Pointer) -> None:
    image = task // bands
    top = int32(task % bands) * 32 + 1
    for y in down(top, min(top + 32, height - 1)):
        row = planes + (image * height + y) * width
        above = row + -width
        below = row + width
        target = edges + ((image * (height + 2 * _REACH) + y + _REACH) * (width + 2 * _REACH) + _REACH)
        for x in across(1, width - 1):
            falling = below[x + 1] - above[x - 1]
            rising = above[x + 1] - below[x - 1]
            gx = falling + rising + (row[x + 1] - row[x - 1])
            gy = falling - rising + (below[x] - above[x])
            # The gradient's angle in sixteenths of a half turn: first within an octant, then unfolded.
            small = min(abs(gx), abs(gy))
            large = max(abs(gx), abs(gy))
            angle = int32(small > large * _TAN_1) + int32(small > large * _TAN_3)
            angle += int32(small > large * _TAN_5) + int32(small > large * _TAN_7)
            angle = 8 - angle if abs(gy) > abs(gx) else angle
            direction = (8 + angle if gx * gy > 0 else 8 - angle) & 15
            target[x] = uint8(direction if small + large >= 2 * 12 * 100 / 255 else NO_EDGE)


@kernel()
def _tally(
    task: int, sizes: Pointer, edges: Pointer, height: int, width: int, offsets: Pointer, tallies: Pointer
) -> None:
    image = task >> 4
    left = tile_bound(task & 3, width)
    right = tile_bound((task & 3) + 1, width)
    # counts[side, direction, other direction], for the pixels ahead and behind
    counts = shared(int32, 2 * 17 * 32)
    for k in each(2 * 17 * 32):
        counts[k] = 0
    barrier()
    total = int64(0)
    for y in down(tile_bound((task >> 2) & 3, height), tile_bound(((task >> 2) & 3) + 1, height)):
        row = edges + ((image * (height + 2 * _REACH) + y + _REACH) * (width + 2 * _REACH) + _REACH)
        for x in across(left, right):
            total += sizes[(image * height + y) * width + x]
        for x in across(left, right):
            direction = int32(row[x])
            step = offsets[direction]
            atomic_add(counts, direction * 32 + row[x + step], 1)
            atomic_add(counts, (17 + direction) * 32 + row[x - step], 1)
    total = team_sum(total)

    tile = tallies + task * _TALLIES
    for b in each(16):
        in_direction = counts[b * 32 + NO_EDGE]
        at_difference = 0
        for other in range(16):
            in_direction += counts[b * 32 + other]
            at_difference += counts[other * 32 + ((other + b) & 15)] + counts[(17 + other) * 32 + ((other + b) & 15)]
        tile[b] = in_direction
        tile[_PAIRS + b] = at_difference
    if lane() == 0:
        tile[_SIZES] = total


@routine
def _contrast(region: Pointer) -> float:
    if region[M2] <= 0:
        return float64(0)
    return sqrt(region[M2] / (region[COUNT] - 1) * region[M2] / sqrt(region[M4] * region[COUNT]))


@routine
def _directionality(edges: Pointer, spreads: Pointer) -> float:
    count = float64(0)
    for b in range(16):
        count += edges[b]
    if count == 0:
        return float64(0)
    least = count
    for peaks in range(_PEAKS):
        spread = float64(0)
        for b in range(16):
            spread += edges[b] * spreads[peaks * 16 + b]
        least = min(least, spread)
    return 1 - least / count


@routine
def _line_likeness(pairs: Pointer, cosines: Pointer) -> float:
    count = float64(0)
    total = float64(0)
    for b in range(16):
        count += pairs[b]
        total += pairs[b] * cosines[b]
    return total / max(count, 1)


@kernel(rows=1)
def _features(
    image: int,
    tallies: Pointer,
    summary: Pointer,
    spreads: Pointer,
    cosines: Pointer,
    scale: float,
    images: int,
    result: Pointer,
) -> None:
    regions = shared(float64, REGIONS * _TALLIES)
    for k in each(_TALLIES):
        whole = float64(0)
        for t in range(WHOLE):
            regions[t * _TALLIES + k] = float64(tallies[(image * WHOLE + t) * _TALLIES + k])
            whole += regions[t * _TALLIES + k]
        regions[WHOLE * _TALLIES + k] = whole
    barrier()

    features = shared(float64, 4 * REGIONS)
    for t in each(REGIONS):
        counted = regions + t * _TALLIES
        region = summary + (image * REGIONS + t) * FIELDS
        features[t] = counted[_SIZES] / region[COUNT] if region[COUNT] > 0 else _NAN
        features[REGIONS + t] = _contrast(region)
        features[2 * REGIONS + t] = _directionality(counted, spreads)
        features[3 * REGIONS + t] = _line_likeness(counted + _PAIRS, cosines)
    barrier()

    deviations = float64(0)
    for f in each(4):
        feature = features + f * REGIONS
        result[f * images + image] = feature[WHOLE]
        mean = float64(0)
        for t in range(WHOLE):
            mean += feature[t] / WHOLE
        squares = float64(0)
        for t in range(WHOLE):
            squares += (feature[t] - mean) * (feature[t] - mean)
        deviations += sqrt(squares / (WHOLE - 1))
    deviations = team_sum(deviations)
    if lane() == 0:
        result[4 * images + image] = 1 - deviations / scale
