"""Mean-shift segmentation in colour and position (Rose et al. 2021), exact on an integer grid."""

import functools

import numpy as np

from pixmetrics.kernels.resize import resize_pixels
from pixmetrics.kernels.team import (
    Array, Pointer, Workspace, across, barrier, down, each, empty, int32, int64, kernel, lane, lanes, namespace, own,
    private, routine, shared, team_min, team_sum,
)  # fmt: skip

SIDE = 100
PIXELS = SIDE * SIDE
_LEVEL, _PIXEL, _BANDWIDTH = 80, 204, 4080  # in grid steps
_REACH = _BANDWIDTH // _PIXEL  # no point further away in x or y can be in range
_WINDOW = 48  # columns that cover the reach on both sides, from a multiple of 8
_PITCH = 112  # a row, padded to whole cache lines with points that are never in range
_PLANE = SIDE * _PITCH
_TALLIES = 32  # modes whose votes are kept at once

# The planes of the workspace. Points are packed so that a column's sums need only two additions.
_RED_GREEN = 0 * _PLANE  # R + (G << 16)
_BLUE_ROW = 1 * _PLANE  # B + (1 << 14) + (y << 20): the middle field counts, and y is taken from the middle row
_NORM = 2 * _PLANE  # half the squared length of the point, without its y
_VOTES = 3 * _PLANE  # of the present climb
_MOST = 4 * _PLANE  # the most votes from one mode so far
_STATE = 5 * _PLANE  # _FRESH, _VOTED, or for a start its mode
_OWNER = 6 * _PLANE  # the mode that gave the most
_MODES = 7 * _PLANE  # (5, _PLANE)
_TALLY = 12 * _PLANE  # (_TALLIES, _PLANE)
_FRESH, _VOTED = -2, -1


def mean_shift(pixels: Array, seed: int) -> tuple[Array, Array]:
    """Segment uint8 (N, H, W, 3). Returns each pixel's mode, int32 (N, 100, 100), and their number, (N,)."""
    planes = namespace(pixels).ascontiguousarray(resize_pixels(pixels, SIDE).transpose(0, 3, 1, 2))
    labels, modes = (empty(pixels, (len(pixels), SIDE, SIDE), np.int32), empty(pixels, (len(pixels),), np.int32))
    _segment[len(pixels)](planes, _order(seed), Workspace(np.int32, _TALLY + _TALLIES * _PLANE), labels, modes)
    return labels, modes


@functools.lru_cache(64)
def _order(seed: int) -> Array:
    y, x = np.divmod(np.random.RandomState(seed).permutation(PIXELS), SIDE)
    return (y * _PITCH + x).astype(np.int32)


@routine
def _climb(work: Pointer, start: int, end: Pointer) -> None:
    """Shift from a pixel until still, adding votes. ``end`` gets the position, then the span that has votes."""
    red = _LEVEL * (work[_RED_GREEN + start] & 255)
    green = _LEVEL * (work[_RED_GREEN + start] >> 16)
    blue = _LEVEL * (work[_BLUE_ROW + start] & 255)
    row = _PIXEL * (start // _PITCH + 1)
    column = _PIXEL * (start % _PITCH + 1)
    highest = SIDE
    lowest = 0
    first_sums = private(int32, _WINDOW)
    second_sums = private(int32, _WINDOW)
    for _ in range(1000):
        top = max(row // _PIXEL - _REACH, 0)
        bottom = min(row // _PIXEL + _REACH, SIDE)
        left = max(column // _PIXEL - _REACH, 0)
        left = min(left & -8, _PITCH - _WINDOW)
        highest = min(highest, top)
        lowest = max(lowest, bottom)

        # |point − position|² < b², expanded so that a point costs three products
        room = _BANDWIDTH * _BANDWIDTH - red * red - green * green - blue * blue - column * column
        for x in across(_WINDOW):
            first_sums[own(x)] = 0
            second_sums[own(x)] = 0
        for y in down(top, bottom):
            dy = _PIXEL * (y + 1) - row
            limit = (room - dy * dy + 1) >> 1
            points = work + (y * _PITCH + left)
            for x in across(_WINDOW):
                first = points[_RED_GREEN + x]
                second = points[_BLUE_ROW + x]
                dot = (
                    (first & 255) * (_LEVEL * red) + (first >> 16) * (_LEVEL * green) + (second & 255) * (_LEVEL * blue)
                )
                near = points[_NORM + x] - (left + x + 1) * (_PIXEL * column) - dot < limit
                first_sums[own(x)] += first if near else 0
                second_sums[own(x)] += second if near else 0
                points[_VOTES + x] += int32(near)

        colours = int64(0)
        places = int64(0)
        for x in across(_WINDOW):
            first = first_sums[own(x)]
            second = second_sums[own(x)]
            n = (second >> 14) & 63
            colours += int64(first & 65535) + (int64(first >> 16) << 20) + (int64(second & 16383) << 40)
            places += int64(n) + (int64((second >> 20) + n * (SIDE // 2 + 1)) << 20) + (int64(n * (left + x + 1)) << 40)
        colours = team_sum(colours)
        places = team_sum(places)
        count = int32(places & 0xFFFFF)
        if count == 0:
            break
        d_red = _mean(colours, _LEVEL, count) - red
        d_green = _mean(colours >> 20, _LEVEL, count) - green
        d_blue = _mean(colours >> 40, _LEVEL, count) - blue
        d_row = _mean(places >> 20, _PIXEL, count) - row
        d_column = _mean(places >> 40, _PIXEL, count) - column
        red += d_red
        green += d_green
        blue += d_blue
        row += d_row
        column += d_column
        if d_red * d_red + d_green * d_green + d_blue * d_blue + d_row * d_row + d_column * d_column <= 16:
            break
    if lane() == 0:
        end[0] = red
        end[1] = green
        end[2] = blue
        end[3] = row
        end[4] = column
        end[5] = highest * _PITCH
        end[6] = lowest * _PITCH
    barrier()


@routine
def _mean(packed: int, unit: int, count: int) -> int:
    """The mean, in grid steps and rounded half up, of the sum in the low 20 bits."""
    return (2 * unit * int32(packed & 0xFFFFF) + count) // (2 * count)


@routine
def _join(modes: Pointer, count: int, end: Pointer) -> int:
    """Merge a climb's end into the first mode near it, or make it mode ``count``. Returns that mode."""
    mode = count
    for m in each(count):
        distance = 0
        for axis in range(5):
            distance += (modes[axis * _PLANE + m] - end[axis]) * (modes[axis * _PLANE + m] - end[axis])
        mode = min(mode, m if distance < _BANDWIDTH * _BANDWIDTH // 4 else count)
    mode = team_min(mode)
    for axis in each(5):
        at = axis * _PLANE + mode
        modes[at] = (modes[at] + end[axis] + 1) >> 1 if mode < count else end[axis]
    return mode


@kernel(rows=4, columns=_WINDOW)
def _segment(image: int, planes: Pointer, order: Pointer, work: Pointer, labels: Pointer, counts: Pointer) -> None:
    """The first round finds all starts and modes, and tallies the votes of the first modes. Later rounds climb
    again from the starts of the next modes. So memory is fixed, and no climb is made more than twice."""
    for y in down(SIDE):
        colours = planes + (image * 3 * PIXELS + y * SIDE)
        points = work + y * _PITCH
        for x in across(_PITCH):
            red = int32(colours[x]) if x < SIDE else 0
            green = int32(colours[PIXELS + x]) if x < SIDE else 0
            blue = int32(colours[2 * PIXELS + x]) if x < SIDE else 0
            norm = _LEVEL * _LEVEL // 2 * (red * red + green * green + blue * blue) + _PIXEL * _PIXEL // 2 * (x + 1) * (
                x + 1
            )
            points[_RED_GREEN + x] = red + (green << 16)
            points[_BLUE_ROW + x] = blue + (1 << 14) + (y - SIDE // 2) * (1 << 20)
            points[_NORM + x] = norm if x < SIDE else 1 << 30
            points[_VOTES + x] = 0
            points[_MOST + x] = 0
            points[_STATE + x] = _FRESH
    barrier()

    end = shared(int32, 7)
    state = work + _STATE
    count = 0
    base = 0  # this round tallies modes base … base + _TALLIES − 1
    while base < max(count, 1):
        opened = base
        turn = 0
        while turn < PIXELS:
            due = PIXELS
            if turn + lane() < PIXELS:
                mode = state[order[turn + lane()]]
                if mode == _FRESH or (base > 0 and mode >= base and mode < base + _TALLIES):
                    due = turn + lane()
            due = team_min(due)
            if due == PIXELS:
                turn += lanes()
                continue
            turn = due + 1
            start = order[due]
            _climb(work, start, end)
            mode = state[start]
            if base == 0:
                mode = _join(work + _MODES, count, end)
                count = max(count, mode + 1)

            tally = work + (_TALLY + min(mode - base, _TALLIES - 1) * _PLANE)
            kept = int32(mode < base + _TALLIES)
            if kept and mode == opened:  # modes are met in order
                opened += 1
                for p in each(_PLANE):
                    tally[p] = 0
                barrier()
            for p in each(end[5], end[6]):
                votes = work[_VOTES + p]
                work[_VOTES + p] = 0
                tally[p] += votes * kept
                state[p] = max(state[p], _VOTED if votes > 0 else _FRESH)
            barrier()
            if lane() == 0:
                state[start] = mode
            barrier()

        for mode in range(base, opened):
            tally = work + (_TALLY + (mode - base) * _PLANE)
            for p in each(_PLANE):
                better = tally[p] > work[_MOST + p]
                work[_OWNER + p] = mode if better else work[_OWNER + p]
                work[_MOST + p] = max(tally[p], work[_MOST + p])
        barrier()
        base += _TALLIES

    for y in down(SIDE):
        for x in across(SIDE):
            labels[image * PIXELS + y * SIDE + x] = work[_OWNER + y * _PITCH + x]
    if lane() == 0:
        counts[image] = count
