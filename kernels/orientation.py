"""How strongly one orientation dominates an image's most oriented cells (Rose et al. 2021).

Each pixel's gradient strength is split between the two nearest of nine orientations, and summed in cells of 9×9. A
histogram's index is (max − min)/(max + min). The quarter of the cells with the highest index are scaled to unit length
and added, and the result is the index of that. The reference is ``reference.orientation_dominance``.
"""

import math

import numpy as np

from pixmetrics.kernels.sums import tile_sums
from pixmetrics.kernels.team import (
    Array, Doubles, Floats, Ints, across, barrier, each, empty, float32, float64, from_bits, int32, kernel, lane,
    namespace, routine, shared, sqrt, team_sum, unrolled,
)  # fmt: skip

_CELL = _BINS = 9
_RUN = 32  # cells in a task, side by side
_COLUMNS = _RUN * _CELL
# atan(t)/t in bins, as a polynomial in t². It is fitted from 0 to 1, to 1 part in 10⁷.
_NODES = np.sin((np.arange(64) + 0.5) * math.pi / 128)
_ARCTANGENT = tuple(np.polyfit(_NODES**2, np.arctan(_NODES) / _NODES * _BINS / math.pi, 7)[::-1].tolist())


def orientation_dominance(lightness: Array, masks: Array | None = None) -> Array:
    """The index, from 0 to 1, of float32 (N, H, W), as (N,). A region has only the cells that are wholly inside it.

    Fewer cells would favour some direction by chance. So the variance between the directions of their sum is lessened
    by the part of its sampling variance that all of the image's cells would not have.
    """
    count, height, width = lightness.shape
    cells = (height // _CELL) * (width // _CELL)
    histograms = empty(lightness, (count, _BINS + 1, cells), np.float32)
    runs = -(-(width // _CELL) // _RUN)
    _histograms[count * (height // _CELL) * runs](lightness, height, width, runs, histograms)
    result = empty(lightness, (count,), np.float64)
    is_inside = namespace(lightness).zeros((count, cells), bool)
    if masks is not None and cells:
        bounds = (range(0, side + 1, _CELL) for side in (height, width))
        is_inside = tile_sums(masks, *bounds).reshape(count, cells) == _CELL**2
        histograms[:, _BINS] = namespace(masks).where(is_inside, histograms[:, _BINS], -1)
    shares = is_inside.mean(axis=1) if cells and masks is not None else namespace(lightness).ones(count)
    _dominance[count](histograms, cells, shares, result)
    return result if masks is None else namespace(masks).where(is_inside.any(axis=1), result, np.nan)


@routine
def _orientation(gx: float, gy: float) -> float:
    """atan2(gy, gx) modulo a half turn, in bins from 0 to 9. Unlike the library's, it vectorises."""
    small = min(abs(gx), abs(gy))
    large = max(max(abs(gx), abs(gy)), 1e-30)
    t = small / large
    a, u = _ARCTANGENT, t * t  # in pairs, which need not wait for each other
    angle: float = t * (
        (a[0] + a[1] * u + u**2 * (a[2] + a[3] * u)) + (u**2) ** 2 * (a[4] + a[5] * u + u**2 * (a[6] + a[7] * u))
    )
    angle = _BINS / 2 - angle if abs(gy) > abs(gx) else angle
    return _BINS - angle if gx * gy < 0 else angle


@routine
def _gradient(place: Floats, before: float, after: float, up: int, down: int) -> tuple[float, float]:
    """A pixel's orientation and strength."""
    gx, gy = after - before, place[down] - place[up]
    return _orientation(gx, gy), sqrt(gx * gx + gy * gy)


@kernel(rows=1, columns=_COLUMNS // 3)
def _histograms(task: int, planes: Floats, height: int, width: int, runs: int, result: Floats) -> None:
    """Write each cell's nine sums, then its index, which is −1 if it has no gradient."""
    rows = height // _CELL
    cells = rows * (width // _CELL)
    image = task // runs // rows
    cell_row = int32(task // runs % rows)
    first = int32(task % runs) * _RUN
    count = min(_RUN, width // _CELL - first)
    left, columns = first * _CELL, count * _CELL

    bins = shared(int32, _CELL * _COLUMNS)
    evens, odds = shared(float32, _CELL * _COLUMNS), shared(float32, _CELL * _COLUMNS)
    start, stop = int32(left == 0), min(columns, width - 1 - left)  # the columns that have both neighbours
    for k in range(_CELL):
        y = cell_row * _CELL + k
        row = planes + ((image * height + y) * width + left)
        up, down = -width if y > 0 else 0, width if y < height - 1 else 0
        for x in across(start, stop, at_once=16, overlap=True):
            p = k * columns + x
            evens[p], odds[p] = _gradient(row + x, row[x - 1], row[x + 1], up, down)
        for side in across(1 - start, 1 + columns - stop):
            x = side * (columns - 1)
            p = k * columns + x
            evens[p], odds[p] = _gradient(row + x, row[x - side], row[x + 1 - side], up, down)
    barrier()
    for p in each(_CELL * columns, at_once=16):  # each strength is split between an even bin and an odd one
        angle, strength = evens[p], odds[p]
        odd = strength * abs(angle - float32((int32(angle) + 1) & -2))
        bins[p], evens[p], odds[p] = int32(angle), strength - odd, odd
    barrier()
    sums = shared(float32, _BINS * _COLUMNS)
    for x in across(columns, at_once=16, overlap=True):
        s0, s2, s4, s6, s8 = _column_sums(bins + x, 1, evens + x, columns)
        s1, s3, s5, s7, s9 = _column_sums(bins + x, 0, odds + x, columns)
        column = s0 + s9, s1, s2, s3, s4, s5, s6, s7, s8
        for b in unrolled(_BINS):
            sums[b * _COLUMNS + x] = column[b]
    barrier()
    thirds = evens  # of a cell's width: adding them as vectors leaves less to add singly
    for b in range(_BINS):
        for p in across(b * _COLUMNS, b * _COLUMNS + columns - 2, at_once=16, overlap=True):
            thirds[p] = sums[p] + sums[p + 1] + sums[p + 2]
    barrier()

    histograms = result + (image * (_BINS + 1) * cells + cell_row * (width // _CELL) + first)
    for cell in each(count):
        low = 1e30
        high = 0.0
        for b in range(_BINS):
            third = thirds + (b * _COLUMNS + cell * _CELL)
            total = third[0] + third[3] + third[6]
            histograms[b * cells + cell] = total
            low = min(low, total)
            high = max(high, total)
        histograms[_BINS * cells + cell] = (high - low) / (high + low) if high > 0 else -1.0


@routine
def _column_sums(bins: Ints, shift: int, weights: Floats, pitch: int) -> tuple[float, float, float, float, float]:
    """What one column of a cell adds to the five even bins, or with no shift to the five odd ones."""
    a, b, c, d, e = 0.0, 0.0, 0.0, 0.0, 0.0
    for k in range(_CELL):
        which, weight = (bins[k * pitch] + shift) >> 1, weights[k * pitch]
        a += weight if which == 0 else 0.0
        b += weight if which == 1 else 0.0
        c += weight if which == 2 else 0.0
        d += weight if which == 3 else 0.0
        e += weight if which == 4 else 0.0
    return a, b, c, d, e


@routine
def _count_below(indices: Floats, cells: int, limit: float) -> int:
    count = 0
    for cell in each(cells, at_once=16):
        count += int32(indices[cell] < limit)
    return int32(team_sum(count))


@kernel(rows=2)
def _dominance(image: int, histograms: Floats, cells: int, shares: Doubles, result: Doubles) -> None:
    sums = histograms + image * (_BINS + 1) * cells
    indices = sums + _BINS * cells
    blank = _count_below(indices, cells, 0.0)
    rank = blank + 3 * (cells - blank) // 4
    quartile = 0  # its bits, found from the highest down
    for k in range(30):
        trial = quartile | (1 << (29 - k))
        if _count_below(indices, cells, from_bits(trial)) <= rank:
            quartile = trial

    threshold = from_bits(quartile) - 1e-5
    kept = cells - _count_below(indices, cells, threshold)
    for cell in each(cells):  # each index gives way to the cell's weight
        squares = 0.0
        for b in range(_BINS):
            squares += sums[b * cells + cell] * sums[b * cells + cell]
        indices[cell] = 1 / sqrt(squares) if indices[cell] >= threshold else 0.0
    low = float64(1e30)
    high, mean, power = float64(0), float64(0), float64(0)
    for b in range(_BINS):
        total = float64(0)
        for cell in each(cells):
            total += sums[b * cells + cell] * indices[cell]
        total = team_sum(total)
        low = min(low, total)
        high, mean, power = max(high, total), mean + total / _BINS, power + total * total
    if shares[image] < 1 and kept > 1 and high > low:
        chance = (float64(kept) * kept - power) / (kept - 1)  # since each histogram has a length of 1
        factor = sqrt(max(1 - (1 - shares[image]) * chance / (power - _BINS * mean * mean), shares[image]))
        low, high = mean + factor * (low - mean), mean + factor * (high - mean)
    if lane() == 0:
        result[image] = (high - low) / (high + low) if high > 0 else float64(0)
