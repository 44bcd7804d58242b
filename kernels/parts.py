"""Counting the large clusters and the large connected pieces of a label image."""

import numpy as np

from pixmetrics.kernels.mean_shift import PIXELS, SIDE
from pixmetrics.kernels.team import (
    Array, Pointer, Workspace, atomic_add, atomic_min, barrier, each, empty, int32, kernel, lane, routine, team_sum,
)  # fmt: skip

NO_PART = -1
_SMALL = 10  # a cluster or a piece counts if it has more pixels


def count_parts(labels: Array) -> Array:
    """The 8-connected pieces and the labels of int32 (N, 100, 100) that have over 10 pixels, as int32 (2, N)."""
    return _pieces(labels, mapped=0)[0]


def part_map(labels: Array) -> Array:
    """The pieces that :func:`count_parts` counts. Each pixel gets the index of its piece's first, or else NO_PART."""
    return _pieces(labels, mapped=len(labels))[1]


def _pieces(labels: Array, mapped: int) -> tuple[Array, Array]:
    counts, maps = empty(labels, (2, len(labels)), np.int32), empty(labels, (max(mapped, 1), SIDE, SIDE), np.int32)
    _count[len(labels)](labels, Workspace(np.int32, 3 * PIXELS), counts[0], counts[1], mapped, maps)
    return counts, maps[:mapped]


@routine
def _root(parents: Pointer, pixel: int) -> int:
    while parents[pixel] != pixel:
        pixel = parents[pixel]
    return pixel


@routine
def _unite(parents: Pointer, a: int, b: int) -> None:
    """Join two trees under the lower root, starting again if another lane has moved the higher one."""
    while True:
        a = _root(parents, a)
        b = _root(parents, b)
        if a == b:
            break
        higher = max(a, b)
        a = min(a, b)
        b = atomic_min(parents, higher, a)


@kernel(rows=4)
def _count(
    image: int, planes: Pointer, work: Pointer, parts: Pointer, clusters: Pointer, mapped: int, maps: Pointer
) -> None:
    labels = planes + image * PIXELS
    parents = work
    piece_sizes = work + PIXELS
    cluster_sizes = work + 2 * PIXELS
    for p in each(2 * PIXELS):
        piece_sizes[p] = 0
    barrier()
    for y in each(SIDE):  # a run of one label along a row is a tree, whose root has its length
        run = y * SIDE
        for p in range(y * SIDE, (y + 1) * SIDE):
            run = run if labels[p] == labels[run] else p
            parents[p] = run
            piece_sizes[run] = p + 1 - run
    barrier()

    for p in each(SIDE, PIXELS):
        if piece_sizes[p] > 0:
            x = p % SIDE
            first = p - SIDE - int32(x > 0)
            for above in range(first, p - SIDE + min(piece_sizes[p] + 1, SIDE - x)):
                if labels[above] == labels[p] and (above == first or piece_sizes[above] > 0):
                    _unite(parents, p, above)
    barrier()
    for p in each(PIXELS):
        if parents[p] != p and piece_sizes[p] > 0:
            atomic_add(piece_sizes, _root(parents, p), piece_sizes[p])
    barrier()
    if image < mapped:
        for p in each(PIXELS):
            root = _root(parents, p)
            maps[image * PIXELS + p] = root if piece_sizes[root] > _SMALL else NO_PART

    pieces = 0
    for p in each(PIXELS):
        if parents[p] == p:
            pieces += int32(piece_sizes[p] > _SMALL)
            atomic_add(cluster_sizes, labels[p], piece_sizes[p])
    pieces = team_sum(pieces)
    large = 0
    for label in each(PIXELS):
        large += int32(cluster_sizes[label] > _SMALL)
    large = team_sum(large)
    if lane() == 0:
        parts[image] = pieces
        clusters[image] = large
