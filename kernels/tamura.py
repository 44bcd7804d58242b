"""Coarseness, contrast, directionality, line-likeness and regularity (Tamura, Mori & Yamawaki 1978).

- Coarseness is the mean of ``coarseness_map``, and contrast is SD / kurtosis^¼.
- A pixel is an edge if its 3×3 gradient has (|gx| + |gy|)/2 ≥ 12·100/255. Its direction is one of 16 bins.
- Directionality is 1 − min(M₁/21.5, M₂/5.5). M₁ is the edges' least mean squared distance in bins to one direction, and
  M₂ that to the nearer of two.
- Line-likeness is the mean of cos(π/8 · the turn in bins) over pairs of edges, one 4 pixels along the other.
- Regularity is 1 − (the sum of those four features' SDs over 4×4 tiles) / scale.

The reference is ``reference.tamura``.
"""

import math

import numpy as np

from pixmetrics.kernels.coarseness import coarseness_map
from pixmetrics.kernels.masks import eroded
from pixmetrics.kernels.moments import COUNT, FIELDS, M2, M4, REGIONS, WHOLE, tile_bound
from pixmetrics.kernels.team import (
    Array, Bytes, Doubles, Floats, Longs, Table, across, barrier, down, each, empty, float64, int32, int64, kernel,
    lane, namespace, routine, shared, sqrt, team_min, team_sum, uint8, unrolled,
)  # fmt: skip
from pixmetrics.kernels.team.patterns import STRIP, count_values, neighbour

NO_EDGE = 16
_REACH = 4  # how far a pair's pixels lie apart
_BAND = 33  # rows of edges in a task
_NAN = float64(math.nan)

# What is counted in a tile: edges by direction, then pairs by the turn between their directions, then sizes.
_PAIRS, _TURNS, _SIZES, _TALLIES = 16, 9, 25, 26
_RUN = 64  # rows that are counted at a time
_PADDING = 2 * _REACH + STRIP  # of a row of edges: pairs may land there, and a strip may overhang

_ANGLES = np.arange(16) * np.pi / 16
_STEPS = tuple((round(_REACH * math.sin(angle)), round(_REACH * math.cos(angle))) for angle in _ANGLES)
_COSINES = Table(np.cos(2 * _ANGLES[:_TURNS]))
_SQUARED = ((np.arange(16) - np.arange(16)[:, None] + 8) % 16 - 8) ** 2  # circular distances between directions
# For each choice of one peak or of two, each direction's squared distance to it, over a uniform histogram's mean.
_SPREADS = Table(np.vstack([_SQUARED / 21.5, np.minimum(*_SQUARED[np.array(np.triu_indices(16, 1))]) / 5.5]).T)
_PEAKS = _SPREADS.array.shape[1]
_TANGENTS = tuple(math.tan(k * math.pi / 32) for k in (1, 3, 5, 7))  # of the bins' bounds within an octant


def tamura_features(
    lightness: Array, summary: Array, masks: Array | None = None, *, border: str, regularity_scale: float
) -> Array:
    """The five features, (5, N), of float32 (N, H, W). ``summary`` is its ``moments``, with the same masks.

    In a region, an edge must have all its neighbours inside, and regularity takes the tiles that are half inside.
    """
    count, height, width = lightness.shape
    tallies = empty(lightness, (count, WHOLE, _TALLIES), np.int64)
    sizes, edges = coarseness_map(lightness, border), _padded_edges(lightness)
    if masks is not None:
        sizes *= masks
        inner = edges[:, _REACH:-_REACH, _REACH : _REACH - _PADDING]
        namespace(edges).maximum(inner, ~eroded(masks) * np.uint8(NO_EDGE), out=inner)
    _tally[count * WHOLE](sizes, edges, height, width, tallies)
    least = 0 if masks is None else max((height // 4) * (width // 4) // 2, 1)
    result = empty(lightness, (5, count), np.float64)
    _features[count](tallies, summary, _SPREADS, _COSINES, float(regularity_scale), least, count, result)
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
def _direction(pixel: Floats, width: int) -> int:
    falling = pixel[width + 1] - pixel[-width - 1]
    rising = pixel[1 - width] - pixel[width - 1]
    gx = falling + rising + (pixel[1] - pixel[-1])
    gy = falling - rising + (pixel[width] - pixel[-width])
    # The gradient's angle in sixteenths of a half turn: first within an octant, then unfolded.
    small, large = min(abs(gx), abs(gy)), max(abs(gx), abs(gy))
    angle = 0
    for k in unrolled(4):
        angle += small > large * _TANGENTS[k]
    angle = 8 - angle if abs(gy) > abs(gx) else angle
    direction = (8 + angle if gx * gy > 0 else 8 - angle) & 15
    return uint8(direction if small + large >= 2 * 12 * 100 / 255 else NO_EDGE)


@kernel()
def _edges(task: int, planes: Floats, height: int, width: int, bands: int, edges: Bytes) -> None:
    image = task // bands
    top = int32(task % bands) * _BAND - _REACH
    bottom = min(top + _BAND, height + _REACH)
    pitch = width + _PADDING
    band = edges + (image * (height + 2 * _REACH) + _REACH + top) * pitch
    for p in each((bottom - top) * pitch, at_once=64, overlap=True):
        band[p] = uint8(NO_EDGE)
    barrier()
    for y in down(max(top, 1), min(bottom, height - 1)):
        row = planes + (image * height + y) * width
        target = band + ((y - top) * pitch + _REACH)
        for x in across(1, width - 1, at_once=32, overlap=True):
            target[x] = _direction(row + x, width)


@routine
def _turn(pixel: Bytes, pitch: int, side: int) -> int:
    """How many bins the direction turns, 0 … 8, from an edge to the one ahead or behind. With no pair it is more."""
    other = neighbour(pixel, pitch, _STEPS, side, pixel[0])
    gap = max(pixel[0], other) - min(pixel[0], other)
    return uint8(NO_EDGE) if max(pixel[0], other) == NO_EDGE else min(gap, uint8(16) - gap)


@kernel(rows=2, columns=STRIP)
def _tally(task: int, sizes: Bytes, edges: Bytes, height: int, width: int, tallies: Longs) -> None:
    """Count a tile's edges by direction and its pairs by turn, and add up its sizes."""
    image = task >> 4
    bottom, right = tile_bound(((task >> 2) & 3) + 1, height), tile_bound((task & 3) + 1, width)
    pitch = width + _PADDING
    origin = edges + ((image * (height + 2 * _REACH) + _REACH) * pitch + _REACH)
    tile = tallies + task * _TALLIES
    turns, total = shared(uint8, 2 * _RUN * STRIP), int64(0)
    for k in each(_SIZES):
        tile[k] = 0
    for top in range(tile_bound((task >> 2) & 3, height), bottom, _RUN):
        for left in range(tile_bound(task & 3, width), right, STRIP):
            rows, columns = min(_RUN, bottom - top), min(STRIP, right - left)
            corner = origin + (int64(top) * pitch + left)
            for y in down(rows):
                for x in across(STRIP, at_once=STRIP):
                    turns[2 * y * STRIP + x] = _turn(corner + (y * pitch + x), pitch, 1)
                    turns[(2 * y + 1) * STRIP + x] = _turn(corner + (y * pitch + x), pitch, -1)
            count_values(corner, pitch, rows, columns, NO_EDGE, tile)
            count_values(turns, STRIP, 2 * rows, columns, _TURNS, tile + _PAIRS)
            subtotal = 0
            for y in down(top, top + rows):
                for x in across(left, left + columns, at_once=16):
                    subtotal += sizes[(image * height + y) * width + x]
            total += subtotal
    total = team_sum(total)
    if lane() == 0:
        tile[_SIZES] = total


@routine
def _contrast(region: Doubles) -> float:
    if region[M2] <= 0:
        return float64(0)
    return sqrt(region[M2] / (region[COUNT] - 1) * region[M2] / sqrt(region[M4] * region[COUNT]))


@routine
def _directionality(edges: Doubles, spreads: Doubles) -> float:
    count = float64(0)
    for b in range(16):
        count += edges[b]
    least = count
    for peaks in each(_PEAKS, at_once=8):
        spread = float64(0)
        for b in range(16):
            spread += edges[b] * spreads[b * _PEAKS + peaks]
        least = min(least, spread)
    least = team_min(least)
    return 1 - least / count if count > 0 else 0


@routine
def _line_likeness(pairs: Doubles, cosines: Doubles) -> float:
    count = float64(0)
    total = float64(0)
    for turn in range(_TURNS):
        count += pairs[turn]
        total += pairs[turn] * cosines[turn]
    return total / max(count, 1)


@kernel(rows=1)
def _features(
    image: int,
    tallies: Longs,
    summary: Doubles,
    spreads: Doubles,
    cosines: Doubles,
    scale: float,
    least: int,  # the pixels that a tile needs, to count towards regularity
    images: int,
    result: Doubles,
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
        features[3 * REGIONS + t] = _line_likeness(counted + _PAIRS, cosines)
    for t in range(REGIONS):
        directionality = _directionality(regions + t * _TALLIES, spreads)
        if lane() == 0:
            features[2 * REGIONS + t] = directionality
    barrier()

    deviations = float64(0)
    for f in each(4):
        feature = features + f * REGIONS
        result[f * images + image] = feature[WHOLE]
        areas, used, total, squares = summary + (image * REGIONS * FIELDS + COUNT), 0, float64(0), float64(0)
        for t in range(WHOLE):
            used += int32(areas[t * FIELDS] >= least)
            total += feature[t] if areas[t * FIELDS] >= least else 0
        for t in range(WHOLE):
            squares += (feature[t] - total / max(used, 1)) ** 2 if areas[t * FIELDS] >= least else 0
        deviations += sqrt(squares / (used - 1)) if used >= 4 else _NAN
    deviations = team_sum(deviations)
    if lane() == 0:
        result[4 * images + image] = 1 - deviations / scale
