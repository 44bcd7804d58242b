"""The distances that need every pair of points: KID, precision, recall, density and coverage.

Each pair of blocks is multiplied once, in float32, and that one product serves the kernel's sum, the search for
neighbours and the counts. Whatever it leaves in doubt is settled in float64. The points may be on either device.
"""

import itertools
import math
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from pixmetrics.images.arrays import to_host
from pixmetrics.kernels.team import Array, namespace

BLOCK = 2048
MOST_NEIGHBOURS = 100
_DOUBT = 1e-5  # of a squared length: well above the rounding of a float32 product


class Block(NamedTuple):
    """Some points, moved to the centre and scaled."""

    rows: Array
    """Their numbers, on the host."""
    points: Array
    squares: Array
    """Half of each one's squared length. Every "gap" here is likewise half a squared distance."""
    shifts: Array
    """Each one's product with the centre."""


class Cloud:
    """A set of points, and the ``k`` nearest neighbours that have been found for each."""

    def __init__(self, points: Array, centre: Array, k: int) -> None:
        self.points, self.centre, self.k = points, centre, k
        self.level = float(centre @ centre) / len(centre) + 1
        """KID's x·y/D + 1, at the centre."""
        self.scale = (self.level * len(centre)) ** -0.5
        self.gaps = np.full((len(points), k), np.inf, np.float32)
        self.neighbours = np.zeros((len(points), k), np.int64)
        self.squares = np.zeros(len(points))

    def blocks(self, rows: Array) -> list[Array]:
        return np.array_split(rows, math.ceil(len(rows) / max(BLOCK, 2 * self.k + 2)))

    def block(self, rows: Array) -> Block:
        xp = namespace(self.points)
        points = self.points[xp.asarray(rows)]
        points -= self.centre.astype(points.dtype)
        points = points.astype(np.float32, copy=False)
        points *= self.scale
        shifts = points @ (self.centre * self.scale).astype(np.float32)
        return Block(rows, points, xp.einsum("ij,ij->i", points, points) / 2, shifts)

    def explore(self, rows: Array) -> Generator[int, None, float]:
        """Find neighbours among these rows. Yields counts of pairs done, and returns the kernel's sum over all."""
        xp, total = namespace(self.points), 0.0
        done: list[Array] = []
        for block in map(self.block, self.blocks(rows)):
            gaps, kernel = _compare(block, block)
            nearest = xp.argpartition(gaps, self.k - 1, axis=1)[:, : self.k]
            self.neighbours[block.rows] = block.rows[to_host(nearest)]
            self.gaps[block.rows] = to_host(xp.take_along_axis(gaps, nearest, axis=1))
            self.squares[block.rows] = to_host(block.squares)
            total += kernel
            for other in map(self.block, done):
                gaps, kernel = _compare(block, other)
                self.meet(gaps, block.rows, other.rows)
                total += 2 * kernel
            done.append(block.rows)
            yield len(block.rows) * (2 * sum(map(len, done)) - len(block.rows) - 1) // 2
        return total

    def meet(self, gaps: Array, down: Array, across: Array) -> None:
        """Take in the gaps between two blocks of this cloud."""
        for axis, (own, other) in enumerate([(down, across), (across, down)]):
            owners, found, values = _below(gaps, self.gaps[own].max(1), axis)
            owners = np.concatenate([np.arange(len(own)).repeat(self.k), owners])
            found = np.concatenate([self.neighbours[own].ravel(), other[found]])
            values = np.concatenate([self.gaps[own].ravel(), values])
            order = np.lexsort((values, owners))
            best = order[np.searchsorted(owners[order], np.arange(len(own)))[:, None] + np.arange(self.k)]
            self.gaps[own], self.neighbours[own] = values[best], found[best]

    def exact(self, rows: Array, other: "Cloud", partners: Array) -> Array:
        """The gap from each of these rows to its partner, in float64."""
        xp, gaps = namespace(self.points), np.empty(len(rows))
        for part in (slice(start, start + 256) for start in range(0, len(rows), 256)):
            steps = self.points[xp.asarray(rows[part])].astype(np.float64)
            steps -= other.points[xp.asarray(partners[part])]
            gaps[part] = to_host(xp.einsum("ij,ij->i", steps, steps))
        gaps *= self.scale**2 / 2
        return gaps


class Balls:
    """Around each of some points, the open ball that reaches its k-th neighbour; and what has fallen into them."""

    def __init__(self, cloud: Cloud, rows: Array, guests: Cloud) -> None:
        self.cloud, self.rows, self.guests = cloud, rows, guests
        self.radii = np.zeros(len(cloud.points))
        self.radii[rows] = cloud.exact(rows, cloud, cloud.neighbours[rows, cloud.gaps[rows].argmax(1)])
        self.is_visited = np.zeros(len(cloud.points), bool)
        self.visits = np.zeros(len(guests.points), np.int64)
        """How many balls each guest is in."""

    def admit(self, gaps: Array, own: Array, other: Array, axis: int) -> None:
        radii = self.radii[own]
        doubt = _DOUBT * (self.cloud.squares[own] + radii)
        hosts, guests, values = _below(gaps, np.where(radii > 0, radii + doubt, -np.inf), axis)
        is_inside = values < (radii - doubt)[hosts]
        hosts, guests, close = own[hosts], other[guests], np.flatnonzero(~is_inside)
        exact = self.cloud.exact(hosts[close], self.guests, guests[close])
        is_inside[close] = exact < self.radii[hosts[close]] * (1 - 1e-12)  # a copy of the k-th neighbour is outside
        self.is_visited[hosts[is_inside]] = True
        self.visits += np.bincount(guests[is_inside], minlength=len(self.visits))


def between(
    a: Balls, b: Balls, within_a: float, within_b: float
) -> Generator[int, None, tuple[dict[str, float], float]]:
    """The five measures of ``a`` against ``b``, given their own sums of the kernel; and its sum between them.

    If both are parts of one cloud, that cloud learns of the neighbours that each has in the other.
    """
    total = 0.0
    for down, across in _pairs(a, b):
        gaps, kernel = _compare(down, across)
        a.admit(gaps, down.rows, across.rows, 0)
        b.admit(gaps, across.rows, down.rows, 1)
        if a.cloud is b.cloud:
            a.cloud.meet(gaps, down.rows, across.rows)
        total += kernel
        yield gaps.size
    m, n = len(a.rows), len(b.rows)
    return {
        "kid": a.cloud.level**3 * (within_a / (m * (m - 1)) + within_b / (n * (n - 1)) - 2 * total / (m * n)),
        "precision": np.count_nonzero(b.visits) / m,
        "recall": np.count_nonzero(a.visits) / n,
        "density": int(b.visits.sum()) / (a.cloud.k * m),
        "coverage": np.count_nonzero(b.is_visited) / n,
    }, total


def measure(a: Array, b: Array, halves: list[Array], k: int, found: dict[str, float]) -> Iterator[int]:
    """Put the measures of ``a`` against ``b`` in ``found``, and yield counts of pairs as they are done.

    ``halves`` divides the rows of ``b``. If it has two parts, they are measured against each other, which takes no
    further products.
    """
    centre = b.mean(axis=0, dtype=np.float64)
    ours, theirs = Cloud(a, centre, k), Cloud(b, centre, k)
    sums = []
    for half in halves:
        sums.append((yield from theirs.explore(half)))
    if len(halves) == 2:
        first, second = (Balls(theirs, half, theirs) for half in halves)
        values, total = yield from between(first, second, *sums)
        found |= {f"{name}_halves": value for name, value in values.items()}
        sums.append(2 * total)
    rows = np.arange(len(a))
    within = yield from ours.explore(rows)
    values, _ = yield from between(Balls(ours, rows, theirs), Balls(theirs, np.arange(len(b)), ours), within, sum(sums))
    found |= values


def _pairs(a: Balls, b: Balls) -> Iterator[tuple[Block, Block]]:
    for down in map(a.cloud.block, a.cloud.blocks(a.rows)):
        yield from zip(itertools.repeat(down), map(b.cloud.block, b.cloud.blocks(b.rows)))


def _compare(down: Block, across: Block) -> tuple[Array, float]:
    """The gaps between two blocks, and the sum of KID's kernel. A point is not paired with itself.

    The kernel is taken as (1 + e)³ − 1, relative to its value at the centre. The constant would cost digits.
    """
    xp = namespace(down.points)
    gaps, total = down.points @ across.points.T, xp.zeros((), np.float64)
    step = 64 if xp is np else len(gaps)  # rows that stay in a processor's cache
    for start in range(0, len(gaps), step):
        part = slice(start, start + step)
        products = gaps[part]
        e = products + across.shifts
        e += down.shifts[part, None]
        xp.subtract(across.squares, products, out=products)
        products += down.squares[part, None]
        if down is across:
            diagonal = xp.arange(len(e))
            e[diagonal, diagonal + start], products[diagonal, diagonal + start] = 0, np.inf
        cubic = e + 3
        cubic *= e
        cubic += 3
        cubic *= e
        total += cubic.sum(axis=1).sum(dtype=np.float64)
    return gaps, float(total)


def _below(gaps: Array, bounds: Array, axis: int) -> tuple[Array, Array, Array]:
    """On the host: the places along ``axis``, the places along the other, and the values of gaps under their bounds."""
    xp = namespace(gaps)
    found = xp.flatnonzero(gaps < xp.expand_dims(xp.asarray(bounds.astype(np.float32)), 1 - axis))
    places = np.divmod(to_host(found), gaps.shape[1])
    return places[axis], places[1 - axis], to_host(gaps.ravel()[found])
