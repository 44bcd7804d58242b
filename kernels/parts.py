"""Counting the large clusters and the large connected pieces of a label image.

``clusters`` is the number of labels that have more than 10 pixels. ``parts`` is the number of 8-connected pieces of one
label that have more than 10. The reference is ``reference.parts``.

Pixels whose label is −1 belong to nothing. Each row is cut into runs of one label. Runs that touch are then
united, as trees.
"""

import numpy as np

from pixmetrics.kernels.mean_shift import PIXELS, SIDE
from pixmetrics.kernels.team import (
    Array, Ints, Workspace, atomic_add, atomic_min, barrier, each, empty, int32, kernel, lane, routine, team_max,
    team_sum,
)  # fmt: skip

NO_PART = -1
_SMALL = 10  # a cluster or a piece counts if it has more pixels
_PITCH = SIDE + 1  # run k of row y has the number y·_PITCH + k, and the row's end follows its last run
_RUNS = SIDE * _PITCH


def count_parts(labels: Array) -> Array:
    """The 8-connected pieces and the labels of int32 (N, 100, 100) that have over 10 pixels, as int32 (2, N)."""
    return _pieces(labels, mapped=0)[0]


def part_map(labels: Array) -> Array:
    """The pieces that :func:`count_parts` counts. Each pixel gets the index of its piece's first, or else NO_PART."""
    return _pieces(labels, mapped=len(labels))[1]


def _pieces(labels: Array, mapped: int) -> tuple[Array, Array]:
    counts, maps = empty(labels, (2, len(labels)), np.int32), empty(labels, (max(mapped, 1), SIDE, SIDE), np.int32)
    _count[len(labels)](labels, Workspace(np.int32, 5 * _RUNS + SIDE), counts[0], counts[1], mapped, maps)
    return counts, maps[:mapped]


@routine
def _root(parents: Ints, run: int) -> int:
    while parents[run] != run:
        run = parents[run]
    return run


@routine
def _unite(parents: Ints, a: int, b: int) -> None:
    """Join two trees under the lower root, starting again if another lane has moved the higher one."""
    while True:
        a, b = _root(parents, a), _root(parents, b)
        if a == b:
            break
        a, b = min(a, b), atomic_min(parents, max(a, b), min(a, b))


@kernel(rows=4)
def _count(image: int, planes: Ints, work: Ints, parts: Ints, clusters: Ints, mapped: int, maps: Ints) -> None:
    labels = planes + image * PIXELS
    starts, run_of, parents = work, work + _RUNS, work + 2 * _RUNS  # by run, by pixel and by run
    piece_sizes, cluster_sizes, ends = work + 3 * _RUNS, work + 4 * _RUNS, work + 5 * _RUNS  # by run, label and row
    last_label = 0
    for p in each(PIXELS, at_once=16):
        last_label = max(last_label, labels[p])
    last_label = team_max(last_label)
    for label in each(last_label + 1):
        cluster_sizes[label] = 0
    for y in each(SIDE):
        end, before = y * _PITCH, -2
        for p in range(y * SIDE, (y + 1) * SIDE):  # with no branch, since none could be predicted
            starts[end] = p
            end += int32(labels[p] != before)
            before = labels[p]
            run_of[p] = end - 1
        starts[end], ends[y] = (y + 1) * SIDE, end
        for run in range(y * _PITCH, end):
            parents[run], piece_sizes[run] = run, 0
    barrier()

    for y in each(1, SIDE):
        for run in range(y * _PITCH, ends[y]):
            first, last = max(starts[run] - 1, y * SIDE), min(starts[run + 1], (y + 1) * SIDE - 1)
            for above in range(run_of[first - SIDE], run_of[last - SIDE] + 1):
                if labels[starts[above]] == labels[starts[run]]:
                    _unite(parents, run, above)
    barrier()
    for y in each(SIDE):
        for run in range(y * _PITCH, ends[y]):
            if labels[starts[run]] >= 0:
                atomic_add(piece_sizes, _root(parents, run), starts[run + 1] - starts[run])
                atomic_add(cluster_sizes, labels[starts[run]], starts[run + 1] - starts[run])
    barrier()

    pieces, large = 0, 0
    for y in each(SIDE):
        for run in range(y * _PITCH, ends[y]):
            pieces += int32(piece_sizes[run] > _SMALL)
    for label in each(last_label + 1):
        large += int32(cluster_sizes[label] > _SMALL)
    pieces, large = team_sum(pieces, large)
    if lane() == 0:
        parts[image], clusters[image] = pieces, large
    if image < mapped:
        for p in each(PIXELS):
            root = _root(parents, run_of[p])
            maps[image * PIXELS + p] = starts[root] if piece_sizes[root] > _SMALL else NO_PART
