"""Mean-shift segmentation in colour and position (Rose et al. 2021), exact on an integer grid.

Pixel (y, x) of the image at 100×100 is the point (80R, 80G, 80B, 204(y + 1), 204(x + 1)), and the bandwidth b is 4080.
The pixels are taken in a seeded order. From each one that has no vote yet:

1. Climb. Give a vote to every point closer than b, and move to their mean. Repeat until the move is at most 4.
2. Join. The first mode closer than b/2 takes the climb's votes, and moves halfway to its end. If there is none, the
   end is a new mode.

At last each pixel joins the mode that gave it most votes. The reference is ``reference.segment``.
"""

import functools

import numpy as np

from pixmetrics.kernels.masks import sampled
from pixmetrics.kernels.resize import resize_pixels
from pixmetrics.kernels.sums import or_unused
from pixmetrics.kernels.team import (
    Array, Bytes, Ints, Table, Workspace, across, barrier, down, each, empty, int32, kernel, lane, lanes, namespace,
    pair, pair_difference, pair_dot, routine, team_min, team_sum, unrolled,
)  # fmt: skip

SIDE = 100
PIXELS = SIDE * SIDE
_LEVEL, _PIXEL, _BANDWIDTH = 80, 204, 4080  # in grid steps
_TALLIES = 32  # modes whose votes are kept at once

# Points are stored in strips of 8 columns, row after row, so the rows of a strip that a climb can reach lie together.
# The last strip is filled up, and followed, by points that are never in range.
_COLUMNS = 8
_STRIP = SIDE * _COLUMNS
_STRIPS = -(-SIDE // _COLUMNS)
_PLANE = _STRIPS * _STRIP + 64

# The planes of the workspace.
_RED_GREEN = 0 * _PLANE  # the pair (80R, 80G)
_BLUE_ROW = 1 * _PLANE  # the pair (80B, 204(y + 1))
_SUMS_1 = 2 * _PLANE  # R + (G << 16), so that one addition adds to two sums
_SUMS_2 = 3 * _PLANE  # B + (1 << 14) + (y << 20): the middle field counts the points
_VOTES = 4 * _PLANE  # of the present climb
_STATE = 5 * _PLANE  # _FRESH, _VOTED, or for a start its mode
_MOST = 6 * _PLANE  # the most votes from one mode so far
_OWNER = 7 * _PLANE  # the mode that gave them
_MODES = 8 * _PLANE  # (5, _PLANE)
_TALLY = 13 * _PLANE  # (_TALLIES, _PLANE)
_FRESH, _VOTED = -2, -1

Point = tuple[int, int, int, int, int]  # red, green, blue, row and column
Box = tuple[int, int, int, int]  # the first strip and the one after the last; the same for rows


def mean_shift(pixels: Array, seed: int, masks: Array | None = None) -> tuple[Array, Array]:
    """Segment uint8 (N, H, W, 3). Returns each pixel's mode, int32 (N, 100, 100), and their number, (N,).

    The pixels outside a mask are not among the points, and their mode is −1.
    """
    planes = namespace(pixels).ascontiguousarray(resize_pixels(pixels, SIDE).transpose(0, 3, 1, 2))
    labels, modes = (empty(pixels, (len(pixels), SIDE, SIDE), np.int32), empty(pixels, (len(pixels),), np.int32))
    inside = or_unused(None if masks is None else sampled(masks, SIDE, SIDE))
    work = Workspace(np.int32, _TALLY + _TALLIES * _PLANE)
    _segment[len(pixels)](planes, inside, masks is not None, _order(seed), work, labels, modes)
    return labels, modes


@functools.lru_cache(64)
def _order(seed: int) -> Table:
    y, x = np.divmod(np.random.RandomState(seed).permutation(PIXELS), SIDE)
    return Table(x // _COLUMNS * _STRIP + y * _COLUMNS + x % _COLUMNS, np.int32)


@routine
def _lay_out(planes: Bytes, work: Ints) -> None:
    for p in each(_PLANE, at_once=16):
        work[_RED_GREEN + p], work[_BLUE_ROW + p] = 0, pair(0, -_BANDWIDTH)
        work[_VOTES + p], work[_MOST + p], work[_STATE + p] = 0, 0, _FRESH
    barrier()
    for strip in range(_STRIPS):
        for y in down(SIDE):
            for k in across(min(_COLUMNS, SIDE - strip * _COLUMNS), at_once=_COLUMNS):
                pixel, point = planes + (y * SIDE + strip * _COLUMNS + k), work + (strip * _STRIP + y * _COLUMNS + k)
                red, green, blue = pixel[0], pixel[PIXELS], pixel[2 * PIXELS]
                point[_RED_GREEN] = pair(_LEVEL * red, _LEVEL * green)
                point[_BLUE_ROW] = pair(_LEVEL * blue, _PIXEL * (y + 1))
                point[_SUMS_1] = pair(red, green)
                point[_SUMS_2] = blue + (1 << 14) + (y << 20)
    barrier()


@routine
def _leave_out(mask: Bytes, work: Ints) -> None:
    for y in down(SIDE):
        for x in across(SIDE):
            point = work + (x // _COLUMNS * _STRIP + y * _COLUMNS + x % _COLUMNS)
            if not mask[y * SIDE + x]:
                point[_BLUE_ROW], point[_STATE], point[_OWNER] = pair(0, -_BANDWIDTH), _VOTED, -1
    barrier()


@routine
def _span(centre: int, reach: int) -> tuple[int, int]:
    """The rows or columns of pixels closer than ``reach`` to ``centre``: the first, and the one after the last."""
    return max(centre - reach, 0) // _PIXEL, min(max(centre + reach - 1, 0) // _PIXEL, SIDE)


@routine
def _shift(work: Ints, position: Point) -> Point:
    """Vote for the points in range of ``position``, and return their mean."""
    red, green, blue, row, column = position
    red_green, blue_row = pair(red, green), pair(blue, row)
    left, right = _span(column, _BANDWIDTH)
    # The range is a ball, so a strip that lies 3/5 of b away has points in range within only 4/5 of b.
    middle_rows, outer_rows = _span(row, _BANDWIDTH), _span(row, _BANDWIDTH * 4 // 5)
    middle_left, middle_right = _span(column, _BANDWIDTH * 3 // 5)
    width = max(lanes(), 16)  # points that are tested side by side: a few rows of a strip
    count, reds, greens, blues, rows, columns = 0, 0, 0, 0, 0, 0
    for k in each(width, at_once=16):
        first = 0
        for strip in range(left // _COLUMNS, (right + _COLUMNS - 1) // _COLUMNS):
            is_outer = (strip + 1) * _COLUMNS <= middle_left or strip * _COLUMNS >= middle_right
            top = outer_rows[0] if is_outer else middle_rows[0]
            bottom = outer_rows[1] if is_outer else middle_rows[1]
            x = strip * _COLUMNS + k % _COLUMNS
            limit = _BANDWIDTH**2 - (_PIXEL * (x + 1) - column) ** 2
            second = 0
            for p in range((top & -2) * _COLUMNS, bottom * _COLUMNS, width):
                point = work + (strip * _STRIP + p + k)
                a = pair_difference(point[_RED_GREEN], red_green)
                b = pair_difference(point[_BLUE_ROW], blue_row)
                is_near = pair_dot(a, a) + pair_dot(b, b) < limit
                sums_1, sums_2 = point[_SUMS_1], point[_SUMS_2]
                first += sums_1 if is_near else 0
                second += sums_2 if is_near else 0
                point[_VOTES] += int32(is_near)
            n = (second >> 14) & 63
            count += n
            blues += second & 16383
            rows += second >> 20
            columns += n * x
        reds += first & 65535
        greens += first >> 16
    count, reds, greens, blues, rows, columns = team_sum(count, reds, greens, blues, rows, columns)
    if count == 0:
        return position
    return (
        _mean(_LEVEL * reds, count), _mean(_LEVEL * greens, count), _mean(_LEVEL * blues, count),
        _mean(_PIXEL * (rows + count), count), _mean(_PIXEL * (columns + count), count),
    )  # fmt: skip


@routine
def _mean(total: int, count: int) -> int:
    """Rounded half up. The bounds tell the compiler that no sign needs care."""
    return max(2 * total + count, 0) // max(2 * count, 1)


@routine
def _squared_distance(a: Point, b: Point) -> int:
    total = 0
    for axis in unrolled(5):
        total += (a[axis] - b[axis]) ** 2
    return total


@routine
def _climb(work: Ints, start: int) -> tuple[Point, Box]:
    """Shift from a pixel until still. Returns where that is, and a box around the points that got votes."""
    red_green, blue_row = work[_RED_GREEN + start], work[_BLUE_ROW + start]
    red, green, blue, row = red_green & 65535, red_green >> 16, blue_row & 65535, blue_row >> 16
    column = _PIXEL * (start // _STRIP * _COLUMNS + start % _COLUMNS + 1)
    highest, lowest, leftmost, rightmost = row, row, column, column
    for _ in range(1000):
        highest, lowest = min(highest, row), max(lowest, row)
        leftmost, rightmost = min(leftmost, column), max(rightmost, column)
        before = red, green, blue, row, column
        red, green, blue, row, column = _shift(work, before)
        if _squared_distance(before, (red, green, blue, row, column)) <= 16:
            break
    left, right = _span(leftmost, _BANDWIDTH)[0], _span(rightmost, _BANDWIDTH)[1]
    top, bottom = _span(highest, _BANDWIDTH)[0], _span(lowest, _BANDWIDTH)[1]
    return (red, green, blue, row, column), (left // _COLUMNS, (right + _COLUMNS - 1) // _COLUMNS, top, bottom)


@routine
def _join(modes: Ints, count: int, end: Point) -> int:
    """Merge a climb's end into the first mode near it, or make it mode ``count``. Returns that mode."""
    mode = count
    for m in each(count):
        other = modes[m], modes[_PLANE + m], modes[2 * _PLANE + m], modes[3 * _PLANE + m], modes[4 * _PLANE + m]
        mode = min(mode, m if _squared_distance(other, end) < (_BANDWIDTH // 2) ** 2 else count)
    mode = team_min(mode)
    if lane() == 0:
        for axis in unrolled(5):
            at = axis * _PLANE + mode
            modes[at] = (modes[at] + end[axis] + 1) // 2 if mode < count else end[axis]
    return mode


@routine
def _next_turn(order: Ints, state: Ints, turn: int, base: int) -> int:
    """The first turn from ``turn`` whose pixel has no vote, or is a start of one of this round's modes."""
    for first in range(turn, PIXELS, lanes()):
        mode = state[order[min(first + lane(), PIXELS - 1)]]
        is_due = mode == _FRESH or (base > 0 and base <= mode < base + _TALLIES)
        due = team_min(first + lane() if is_due else PIXELS)
        if due < PIXELS:
            return due
    return PIXELS


@routine
def _collect(work: Ints, box: Box, tally: Ints, is_kept: int) -> None:
    """Move a climb's votes to its mode's tally, and mark the pixels that got any."""
    left, right, top, bottom = box
    for strip in range(left * _STRIP, right * _STRIP, _STRIP):
        for p in each(strip + (top & -2) * _COLUMNS, strip + (bottom + 1 & -2) * _COLUMNS, at_once=16):
            votes = work[_VOTES + p]
            work[_VOTES + p] = 0
            tally[p] += votes if is_kept else 0
            work[_STATE + p] = max(work[_STATE + p], _VOTED if votes > 0 else _FRESH)
    barrier()


@routine
def _elect(work: Ints, tally: Ints, mode: int) -> None:
    """Give a mode the pixels that have more votes from it than from any before."""
    for p in each(_PLANE, at_once=16):
        votes, most, owner = tally[p], work[_MOST + p], work[_OWNER + p]
        work[_OWNER + p] = mode if votes > most else owner
        work[_MOST + p] = max(votes, most)


@kernel(rows=8, columns=_COLUMNS)
def _segment(
    image: int, planes: Bytes, masks: Bytes, is_masked: int, order: Ints, work: Ints, labels: Ints, counts: Ints
) -> None:
    """The first round finds all starts and modes, and tallies the votes of the first modes. Later rounds climb
    again from the starts of the next modes. So memory is fixed, and no climb is made more than twice."""
    _lay_out(planes + image * 3 * PIXELS, work)
    if is_masked:
        _leave_out(masks + image * PIXELS, work)
    state = work + _STATE
    count = 0
    base = 0  # this round tallies modes base … base + _TALLIES − 1
    while base < max(count, 1):
        opened = base  # modes are met in order, and this is the next
        turn = _next_turn(order, state, 0, base)
        while turn < PIXELS:
            start = order[turn]
            mode = state[start]
            end, box = _climb(work, start)
            if base == 0:
                mode = _join(work + _MODES, count, end)
                count = max(count, mode + 1)
            is_kept = mode < base + _TALLIES
            tally = work + (_TALLY + min(mode - base, _TALLIES - 1) * _PLANE)
            if is_kept and mode == opened:
                opened += 1
                for p in each(_PLANE, at_once=16):
                    tally[p] = 0
                barrier()
            _collect(work, box, tally, is_kept)
            if lane() == 0:
                state[start] = mode
            barrier()
            turn = _next_turn(order, state, turn + 1, base)
        for finished in range(base, opened):
            _elect(work, work + (_TALLY + (finished - base) * _PLANE), finished)
        barrier()
        base += _TALLIES

    for strip in range(_STRIPS):
        for y in down(SIDE):
            for k in across(min(_COLUMNS, SIDE - strip * _COLUMNS), at_once=_COLUMNS):
                owner = work[_OWNER + strip * _STRIP + y * _COLUMNS + k]
                labels[image * PIXELS + y * SIDE + strip * _COLUMNS + k] = owner
    if lane() == 0:
        counts[image] = count
