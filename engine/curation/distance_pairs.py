"""The distances that need every pair of points: KID, precision, recall, density and coverage.

Each pair of blocks is multiplied once, in float32, and that one product serves the kernel's sum, the search for
neighbours and the counts. Whatever it leaves in doubt is settled in float64. The points may be on either device.
"""

import itertools
from collections.abc import Generator, Iterator

import numpy as np

from pixmetrics.curation.neighbours import Block, PointSet, compare_blocks, gaps_below
from pixmetrics.kernels.team import Array

MOST_NEIGHBOURS = 100
_DOUBT = 1e-5  # of a squared length: well above the rounding of a float32 product


class Balls:
    """Around each of some points, the open ball that reaches its k-th neighbour; and what has fallen into them."""

    def __init__(self, centres: PointSet, rows: Array, others: PointSet) -> None:
        self.centres, self.rows, self.others = centres, rows, others
        self.radii = np.zeros(len(centres.points))
        self.radii[rows] = centres.exact_gaps(rows, centres, centres.neighbours[rows, centres.gaps[rows].argmax(1)])
        self.is_occupied = np.zeros(len(centres.points), bool)
        self.memberships = np.zeros(len(others.points), np.int64)
        """How many balls each of the other points is in."""

    def count_inside(self, gaps: Array, own: Array, other: Array, axis: int) -> None:
        radii = self.radii[own]
        doubt = _DOUBT * (self.centres.squares[own] + radii)
        balls, points, values = gaps_below(gaps, np.where(radii > 0, radii + doubt, -np.inf), axis)
        is_inside = values < (radii - doubt)[balls]
        balls, points, close = own[balls], other[points], np.flatnonzero(~is_inside)
        exact = self.centres.exact_gaps(balls[close], self.others, points[close])
        is_inside[close] = exact < self.radii[balls[close]] * (1 - 1e-12)  # a copy of the k-th neighbour is outside
        self.is_occupied[balls[is_inside]] = True
        self.memberships += np.bincount(points[is_inside], minlength=len(self.memberships))


def between(
    a: Balls, b: Balls, within_a: float, within_b: float
) -> Generator[int, None, tuple[dict[str, float], float]]:
    """The five measures of ``a`` against ``b``, given their own sums of the kernel; and its sum between them.

    If both are parts of one set, that set learns of the neighbours that each has in the other.
    """
    total = 0.0
    for down, across in _pairs(a, b):
        gaps, kernel = compare_blocks(down, across)
        a.count_inside(gaps, down.rows, across.rows, 0)
        b.count_inside(gaps, across.rows, down.rows, 1)
        if a.centres is b.centres:
            a.centres.update_neighbours(gaps, down.rows, across.rows)
        total += kernel
        yield gaps.size
    m, n = len(a.rows), len(b.rows)
    return {
        "kid": a.centres.level**3 * (within_a / (m * (m - 1)) + within_b / (n * (n - 1)) - 2 * total / (m * n)),
        "precision": np.count_nonzero(b.memberships) / m,
        "recall": np.count_nonzero(a.memberships) / n,
        "density": int(b.memberships.sum()) / (a.centres.k * m),
        "coverage": np.count_nonzero(b.is_occupied) / n,
    }, total


def measure(a: Array, b: Array, halves: list[Array], k: int, found: dict[str, float]) -> Iterator[int]:
    """Put the measures of ``a`` against ``b`` in ``found``, and yield counts of pairs as they are done.

    ``halves`` divides the rows of ``b``. If it has two parts, they are measured against each other, which takes no
    further products.
    """
    centre = b.mean(axis=0, dtype=np.float64)
    ours, theirs = PointSet(a, centre, k), PointSet(b, centre, k)
    sums = []
    for half in halves:
        sums.append((yield from theirs.find_neighbours(half)))
    if len(halves) == 2:
        first, second = (Balls(theirs, half, theirs) for half in halves)
        values, total = yield from between(first, second, *sums)
        found |= {f"{name}_halves": value for name, value in values.items()}
        sums.append(2 * total)
    rows = np.arange(len(a))
    within = yield from ours.find_neighbours(rows)
    values, _ = yield from between(Balls(ours, rows, theirs), Balls(theirs, np.arange(len(b)), ours), within, sum(sums))
    found |= values


def _pairs(a: Balls, b: Balls) -> Iterator[tuple[Block, Block]]:
    for down in map(a.centres.block, a.centres.blocks(a.rows)):
        yield from zip(itertools.repeat(down), map(b.centres.block, b.centres.blocks(b.rows)))
