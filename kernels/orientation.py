"""How strongly one orientation dominates an image's most oriented cells (Rose et al. 2021)."""

import math

import numpy as np

from pixmetrics.kernels.team import (
    Array, Pointer, across, barrier, each, empty, float32, float64, from_bits, int32, kernel, lane, routine, shared,
    sqrt, team_sum,
)  # fmt: skip

_CELL = _BINS = 9
_RUN = 32  # cells in a task, side by side
_COLUMNS = _RUN * _CELL
_PER_RADIAN = _BINS / math.pi


def orientation_dominance(lightness: Array) -> Array:
    """The index, from 0 to 1, of float32 (N, H, W), as (N,)."""
    count, height, width = lightness.shape
    cells = (height // _CELL) * (width // _CELL)
    histograms = empty(lightness, (count, _BINS + 1, cells), np.float32)
    runs = -(-(width // _CELL) // _RUN)
    _histograms[count * (height // _CELL) * runs](lightness, height, width, runs, histograms)
    result = empty(lightness, (count,), np.float64)
    _dominance[count](histograms, cells, result)
    return result


@routine
def _orientation(gx: float, gy: float) -> float:
    """atan2(gy, gx) modulo a half turn, in bins from 0 to 9. Unlike the library's, it vectorises."""
    small = min(abs(gx), abs(gy))
    large = max(max(abs(gx), abs(gy)), 1e-30)
    far = small > large * 0.41421356  # beyond 22.5°, measure from the diagonal
    t = (small - large if far else small) / (small + large if far else large)
    u = t * t
    series = 1 + u * (-1 / 3 + u * (1 / 5 + u * (-1 / 7 + u * (1 / 9 + u * (-1 / 11 + u * (1 / 13))))))
    angle = series * t * _PER_RADIAN + (_BINS / 4 if far else 0.0)
    angle = _BINS / 2 - angle if abs(gy) > abs(gx) else angle
    return _BINS - angle if gx * gy < 0 else angle


@kernel(rows=1, columns=_COLUMNS)
def _histograms(task: int, planes: Pointer, height: int, width: int, runs: int, result: Pointer) -> None:
    """Write each cell's nine sums, then its index, which is −1 if it has no gradient."""
    rows = height // _CELL
    cells = rows * (width // _CELL)
    image = task // runs // rows
    cell_row = int32(task // runs % rows)
    first = int32(task % runs) * _RUN
    count = min(_RUN, width // _CELL - first)
    left = first * _CELL

    sums = shared(float32, _BINS * _COLUMNS)
    angles = shared(float32, _CELL * _COLUMNS)
    strengths = shared(float32, _CELL * _COLUMNS)
    for k in range(_CELL):
        y = cell_row * _CELL + k
        row = planes + ((image * height + y) * width + left)
        above = row + (-width if y > 0 else 0)
        below = row + (width if y < height - 1 else 0)
        for x in across(count * _CELL):
            here = row[x]  # fetched apart, or a CPU would choose between addresses and then gather
            before = row[x - 1] if float32(x) > -left else here
            after = row[x + 1] if float32(x) < width - 1 - left else here
            gx = after - before
            gy = below[x] - above[x]
            angles[k * _COLUMNS + x] = _orientation(gx, gy)
            strengths[k * _COLUMNS + x] = sqrt(gx * gx + gy * gy)
    for b in range(_BINS):
        for x in across(count * _CELL):
            sums[b * _COLUMNS + x] = _column_sum(angles + x, strengths + x, float32(b))
    barrier()

    histograms = result + (image * (_BINS + 1) * cells + cell_row * (width // _CELL) + first)
    for cell in each(count):
        low = 1e30
        high = 0.0
        for b in range(_BINS):
            total = 0.0
            for x in range(_CELL):
                total += sums[b * _COLUMNS + cell * _CELL + x]
            histograms[b * cells + cell] = total
            low = min(low, total)
            high = max(high, total)
        histograms[_BINS * cells + cell] = (high - low) / (high + low) if high > 0 else -1.0


@routine
def _column_sum(angles: Pointer, strengths: Pointer, centre: float) -> float:
    """What one column of a cell adds to the bin at ``centre``."""
    total = 0.0
    for p in range(0, _CELL * _COLUMNS, _COLUMNS):
        gap = abs(angles[p] - centre) if centre > 0 else min(angles[p], _BINS - angles[p])
        total += strengths[p] * max(1 - gap, 0.0)
    return total


@routine
def _count_below(indices: Pointer, cells: int, limit: float) -> int:
    count = 0
    for cell in each(cells):
        count += int32(indices[cell] < limit)
    return team_sum(count)


@kernel()
def _dominance(image: int, histograms: Pointer, cells: int, result: Pointer) -> None:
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
    for cell in each(cells):  # each index gives way to the cell's weight
        squares = 0.0
        for b in range(_BINS):
            squares += sums[b * cells + cell] * sums[b * cells + cell]
        indices[cell] = 1 / sqrt(squares) if indices[cell] >= threshold else 0.0
    low = float64(1e30)
    high = float64(0)
    for b in range(_BINS):
        total = float64(0)
        for cell in each(cells):
            total += sums[b * cells + cell] * indices[cell]
        total = team_sum(total)
        low = min(low, total)
        high = max(high, total)
    if lane() == 0:
        result[image] = (high - low) / (high + low) if high > 0 else float64(0)
