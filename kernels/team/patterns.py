"""Small jobs that a CPU and a GPU do best in different ways. Kernels call these, and so stay written once."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pixmetrics.kernels.team.arguments import Table
from pixmetrics.kernels.team.language import (
    Bytes, Ints, Longs, Pointer, across, atomic_add, barrier, down, each, int32, int64, lanes, routine, row_barrier,
    shared, transpose_block, uint8, unrolled,
)  # fmt: skip


@routine
def transpose(
    source: Pointer, source_stride: int, target: Pointer, target_stride: int, rows: int, columns: int
) -> None:
    """A CPU shuffles squares, of which the last overlap. A GPU's lanes write side by side."""
    if lanes() == 1 and min(rows, columns) >= 16:
        for left in range(0, columns, 16):
            for top in range(0, rows, 16):
                x, y = min(left, columns - 16), min(top, rows - 16)
                transpose_block(
                    source + (y * source_stride + x), source_stride, target + (x * target_stride + y), target_stride
                )
    else:
        for x in down(columns):
            for y in across(rows):
                target[x * target_stride + y] = source[y * source_stride + x]


@routine
def neighbour(place: Bytes, pitch: int, steps: tuple[tuple[int, int], ...], side: int, which: int) -> int:
    """What lies ``side`` times ``steps[which % 16]`` away. The steps are 16 constant (rows, columns), from −8 to 7.

    A GPU looks the step up among the bits of a constant. A CPU, which has a whole vector of places, does better to
    read all 16 candidates and let each bit of ``which`` halve them.
    """
    if lanes() > 1:
        rows, columns, shift = int64(0), int64(0), 4 * (which & 15)
        for k in unrolled(16):
            rows, columns = rows | int64(steps[k][0] + 8) << 4 * k, columns | int64(steps[k][1] + 8) << 4 * k
        return uint8(place[side * ((int32(rows >> shift & 15) - 8) * pitch + int32(columns >> shift & 15) - 8)])
    candidates: tuple[int, ...] = ()
    for k in unrolled(16):
        candidates += ((place + side * steps[k][0] * pitch)[side * steps[k][1]],)
    for k in unrolled(15):  # each pair's survivor goes on the end
        bit = uint8(1 << (k >= 8) + (k >= 12) + (k >= 14))
        candidates += (candidates[2 * k + 1] if which & bit else candidates[2 * k],)
    return candidates[-1]


STRIP = 64  # the most columns that ``count_values`` takes


@routine
def count_values(corner: Bytes, pitch: int, rows: int, columns: int, bins: int, totals: Longs) -> None:
    """Add to ``totals`` how often each value below the small constant ``bins`` occurs in up to 255 rows of a strip.

    A GPU adds to one counter for each bin. A CPU compares a whole row, of STRIP columns, with a few bins at a time,
    and keeps a byte for each bin and column.
    """
    counts = shared(uint8, bins * STRIP) if lanes() == 1 else shared(int32, bins)
    for k in each(bins * STRIP if lanes() == 1 else bins, at_once=STRIP):
        counts[k] = 0
    barrier()
    if lanes() == 1:
        for first in unrolled(0, bins, 5):
            for y in range(rows):
                for x in across(STRIP, at_once=STRIP):
                    for b in unrolled(first, min(first + 5, bins)):
                        counts[b * STRIP + x] += uint8(corner[y * pitch + x] == b)
    else:
        for y in down(rows):
            for x in across(columns):
                if corner[y * pitch + x] < bins:
                    atomic_add(counts, corner[y * pitch + x], 1)
    barrier()
    for b in each(bins):
        first, length, count = b * STRIP if lanes() == 1 else b, columns if lanes() == 1 else 1, 0
        for k in range(length):
            count += counts[first + k]
        totals[b] += count


def sorting_networks(lengths: Iterable[int]) -> tuple[Table, Table, Table]:
    """Tables for ``sort_columns``: each length's first and last stage, each stage's first exchange, and their rows."""
    stages: list[Any] = []
    spans: dict[int, tuple[int, int]] = {}
    for length in (lengths := list(lengths)):
        if length not in spans:
            first = len(stages)
            stages += _merge_exchange(int(length))
            spans[length] = first, len(stages)
    starts = np.cumsum([0, *map(len, stages)])
    return (
        Table([spans[n] for n in lengths], np.int32),
        Table(starts, np.int32),
        Table(np.concatenate(stages), np.uint16),
    )


def _merge_exchange(length: int) -> Iterator[Any]:
    """The stages of Batcher's network (Knuth, Algorithm 5.2.2M). No row is in two exchanges of one stage."""
    powers = [1 << k for k in reversed(range((length - 1).bit_length()))]
    for p in powers:
        for distance, bit in [(p, 0), *((q - p, p) for q in powers if q > p)]:
            upper = np.flatnonzero(np.arange(length - distance) & p == bit)
            yield np.stack([upper, upper + distance], 1)


@routine
def _exchange(column: Pointer, pitch: int, rows: Pointer) -> None:
    upper, lower = column + rows[0] * pitch, column + rows[1] * pitch
    a, b = upper[0], lower[0]
    upper[0], lower[0] = min(a, b), max(a, b)


@routine
def sort_columns(cells: Pointer, pitch: int, columns: int, network: Ints, stages: Ints, exchanges: Pointer) -> None:
    """Sort each of 4, 8 or 16 columns by one of ``sorting_networks``, which never branch.

    A CPU takes all columns as one vector. On a GPU, a row of lanes takes a quarter of them, and waits only for itself.
    """
    if lanes() == 1:
        for k in range(stages[network[0]], stages[network[1]]):
            for j in across(columns, at_once=columns):
                _exchange(cells + j, pitch, exchanges + 2 * k)
    else:
        share = columns // 4
        for quarter in down(4):
            for stage in range(network[0], network[1]):
                for k in across(stages[stage] * share, stages[stage + 1] * share):
                    _exchange(cells + (quarter * share + k % share), pitch, exchanges + 2 * (k // share))
                row_barrier()
        barrier()
