"""Coarseness, contrast, directionality, line-likeness and regularity (Tamura, Mori & Yamawaki 1978)."""

import math

import numpy as np

from pixmetrics.kernels.coarseness import coarseness_map
from pixmetrics.kernels.moments import COUNT, FIELDS, M2, M4, REGIONS, WHOLE, tile_bound
from pixmetrics.kernels.team import (
    Array, Pointer, across, barrier, bits, down, each, empty, float64, int32, int64, kernel, lane, own, private,
    routine, shared, sqrt, team_sum, uint8,
)  # fmt: skip

NO_EDGE = 16
_REACH = 4  # how far a pair's pixels lie apart
_BAND = 33  # rows of edges in a task
_NAN = float64(math.nan)

# What is counted in a tile: edges by direction, then pairs by the turn between their directions, then sizes.
_PAIRS, _TURNS, _SIZES, _TALLIES = 16, 9, 25, 26
_STRIP, _RUN = 64, 127  # the columns that are counted side by side, and the rows whose pairs a byte can count
_PADDING = 2 * _REACH + _STRIP  # of a row of edges: pairs may land there, and a strip may overhang

_ANGLES = np.arange(16) * np.pi / 16
_STEPS = np.rint(_REACH * np.array([np.sin(_ANGLES), np.cos(_ANGLES)])).astype(np.int32)
_COSINES = np.cos(2 * _ANGLES[:_TURNS])
_SQUARED = ((np.arange(16) - np.arange(16)[:, None] + 8) % 16 - 8) ** 2  # circular distances between directions
# For each choice of one peak or of two, each direction's squared distance to it, over a uniform histogram's mean.
_SPREADS = np.vstack([_SQUARED / 21.5, np.minimum(*_SQUARED[np.array(np.triu_indices(16, 1))]) / 5.5]).T.copy()
_PEAKS = _SPREADS.shape[1]
_TAN_1, _TAN_3, _TAN_5, _TAN_7 = (math.tan(k * math.pi / 32) for k in (1, 3, 5, 7))


def tamura_features(lightness: Array, summary: Array, *, border: str, regularity_scale: float) -> Array:
    """The five features, (5, N), of float32 (N, H, W). ``summary`` is its ``moments``."""
    count, height, width = lightness.shape
    tallies = empty(lightness, (count, WHOLE, _TALLIES), np.int64)
    offsets = _STEPS[0] * (width + _PADDING) + _STEPS[1]
    _tally[count * WHOLE](coarseness_map(lightness, border), _padded_edges(lightness), height, width, offsets, tallies)
    result = empty(lightness, (5, count), np.float64)
    _features[count](tallies, summary, _SPREADS, _COSINES, float(regularity_scale), count, result)
    return result


def edge_map(lightness: Array) -> Array:
    """Each pixel's direction, for float32 (N, H, W), as uint8 (N, H, W).

    An edge in bin b, 0 … 15, runs b·π/16 clockwise from the horizontal. Every other pixel is NO_EDGE.
    """
    return _padded_edges(lightness)[:, _REACH:-_REACH, _REACH : _REACH - _PADDING]


def _padded_edges(lightness: Array) -> Array:
    """``edge_map``, padded with NO_EDGE."""
    count, height, width = lightness.shape
    edges = empty(lightness, (count, height + 2 * _REACH, width + _PADDING), np.uint8)
    bands = -(-(height + 2 * _REACH) // _BAND)
    _edges[count * bands](lightness, height, width, bands, edges)
    return edges


@routine
def _direction(pixel: Pointer, width: int) -> int:
    falling = pixel[width + 1] - pixel[-width - 1]
    rising = pixel[1 - width] - pixel[width - 1]
    gx = falling + rising + (pixel[1] - pixel[-1])
    gy = falling - rising + (pixel[width] - pixel[-width])
    # The gradient's angle in sixteenths of a half turn: first within an octant, then unfolded.
    steep = abs(gy) > abs(gx)
    small = abs(gx) if steep else abs(gy)
    large = abs(gy) if steep else abs(gx)
    angle = _negative(large * _TAN_1 - small) + _negative(large * _TAN_3 - small)
    angle += _negative(large * _TAN_5 - small) + _negative(large * _TAN_7 - small)
    angle = 8 - angle if steep else angle
    direction = (8 + angle if gx * gy > 0 else 8 - angle) & 15
    return uint8(direction if small + large >= 2 * 12 * 100 / 255 else NO_EDGE)


@routine
def _negative(value: float) -> int:
    """1 or 0. The sign bit is cheaper than a comparison."""
    return (bits(value) >> 31) & 1


@kernel()
def _edges(task: int, planes: Pointer, height: int, width: int, bands: int, edges: Pointer) -> None:
    image = task // bands
    top = int32(task % bands) * _BAND - _REACH
    bottom = min(top + _BAND, height + _REACH)
    pitch = width + _PADDING
    band = edges + (image * (height + 2 * _REACH) + _REACH + top) * pitch
    for p in each((bottom - top) * pitch):
        band[p] = uint8(NO_EDGE)
    barrier()
    for y in down(max(top, 1), min(bottom, height - 1)):
        row = planes + (image * height + y) * width
        target = band + ((y - top) * pitch + _REACH)
        # Both loops fill a CPU's vectors. Doing some pixels twice is quicker than doing the last few singly.
        for x in across(1, 1 + ((width - 2) & -16)):
            target[x] = _direction(row + x, width)
        for x in across(max(width - 17, 1), width - 1):
            target[x] = _direction(row + x, width)


@routine
def _turn(pixel: Pointer, offsets: Pointer, side: int) -> int:
    """How many bins the direction turns, 0 … 8, from an edge to the one ahead or behind. With no pair it is more.

    Trying every direction's step takes a CPU far less time than looking one up, since it does 64 pixels at once.
    """
    other = uint8(NO_EDGE)
    for b in range(16):
        candidate = pixel[side * offsets[b]]
        other = candidate if pixel[0] == b else other
    gap = uint8(max(pixel[0], other) - min(pixel[0], other))
    return uint8(NO_EDGE) if other == NO_EDGE else min(gap, uint8(16 - gap))


@routine
def _count(corner: Pointer, pitch: int, rows: int, offsets: Pointer, counts: Pointer) -> None:
    """Tally each column of a strip by itself. A sweep adds to so few counts that a CPU keeps them in registers."""
    for k in range(_SIZES):
        for x in each(_STRIP):
            counts[k * _STRIP + x] = uint8(0)
    for first in range(0, 16, 8):
        for y in range(rows):
            for x in each(_STRIP):
                direction = uint8(corner[y * pitch + x] ^ first)
                for b in range(8):
                    counts[(first + b) * _STRIP + x] += uint8(direction == b)
    for side in range(-1, 2, 2):
        for y in range(rows):
            for x in each(_STRIP):
                turn = _turn(corner + (y * pitch + x), offsets, side)
                for k in range(_TURNS):
                    counts[(_PAIRS + k) * _STRIP + x] += uint8(turn == k)


@kernel(rows=1, columns=_STRIP)
def _tally(
    task: int, sizes: Pointer, edges: Pointer, height: int, width: int, offsets: Pointer, tallies: Pointer
) -> None:
    image = task >> 4
    bottom = tile_bound(((task >> 2) & 3) + 1, height)
    right = tile_bound((task & 3) + 1, width)
    pitch = width + _PADDING
    origin = edges + ((image * (height + 2 * _REACH) + _REACH) * pitch + _REACH)
    tile = tallies + task * _TALLIES
    counts = shared(uint8, _SIZES * _STRIP)
    sums = private(int32, _STRIP)
    for k in each(_SIZES):
        tile[k] = int64(0)
    for x in across(_STRIP):
        sums[own(x)] = 0
    for top in range(tile_bound((task >> 2) & 3, height), bottom, _RUN):
        for left in range(tile_bound(task & 3, width), right, _STRIP):
            rows = min(_RUN, bottom - top)
            columns = min(_STRIP, right - left)
            for y in down(top, top + rows):
                for x in across(columns):
                    sums[own(x)] += sizes[(image * height + y) * width + left + x]
            _count(origin + (int64(top) * pitch + left), pitch, rows, offsets, counts)
            barrier()
            for k in each(_SIZES):
                count = 0
                for x in range(columns):
                    count += counts[k * _STRIP + x]
                tile[k] += count
            barrier()
    total = int64(0)
    for x in across(_STRIP):
        total += sums[own(x)]
    total = team_sum(total)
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
            spread += edges[b] * spreads[b * _PEAKS + peaks]
        least = min(least, spread)
    return 1 - least / count


@routine
def _line_likeness(pairs: Pointer, cosines: Pointer) -> float:
    count = float64(0)
    total = float64(0)
    for turn in range(_TURNS):
        count += pairs[turn]
        total += pairs[turn] * cosines[turn]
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
