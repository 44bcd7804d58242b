"""The nearest neighbours within a set of points, found by multiplying blocks of them on either device."""

import math
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from pixmetrics.core.progress import track
from pixmetrics.images.arrays import to_host
from pixmetrics.kernels.team import Array, namespace

BLOCK = 2048


class Block(NamedTuple):
    """Some points, moved to the centre and scaled."""

    rows: Array
    """Their numbers, on the host."""
    points: Array
    squares: Array
    """Half of each one's squared length. Every "gap" here is likewise half a squared distance."""
    shifts: Array
    """Each one's product with the centre."""


class PointSet:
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

    def find_neighbours(self, rows: Array) -> Generator[int, None, float]:
        """Find neighbours among these rows. Yields counts of pairs done, and returns the kernel's sum over all."""
        xp, total = namespace(self.points), 0.0
        done: list[Array] = []
        for block in map(self.block, self.blocks(rows)):
            gaps, kernel = compare_blocks(block, block)
            nearest = xp.argpartition(gaps, self.k - 1, axis=1)[:, : self.k]
            self.neighbours[block.rows] = block.rows[to_host(nearest)]
            self.gaps[block.rows] = to_host(xp.take_along_axis(gaps, nearest, axis=1))
            self.squares[block.rows] = to_host(block.squares)
            total += kernel
            for other in map(self.block, done):
                gaps, kernel = compare_blocks(block, other)
                self.update_neighbours(gaps, block.rows, other.rows)
                total += 2 * kernel
            done.append(block.rows)
            yield len(block.rows) * (2 * sum(map(len, done)) - len(block.rows) - 1) // 2
        return total

    def update_neighbours(self, gaps: Array, down: Array, across: Array) -> None:
        """Take in the gaps between two blocks of this set."""
        for axis, (own, other) in enumerate([(down, across), (across, down)]):
            owners, found, values = gaps_below(gaps, self.gaps[own].max(1), axis)
            owners = np.concatenate([np.arange(len(own)).repeat(self.k), owners])
            found = np.concatenate([self.neighbours[own].ravel(), other[found]])
            values = np.concatenate([self.gaps[own].ravel(), values])
            order = np.lexsort((values, owners))
            best = order[np.searchsorted(owners[order], np.arange(len(own)))[:, None] + np.arange(self.k)]
            self.gaps[own], self.neighbours[own] = values[best], found[best]

    def exact_gaps(self, rows: Array, other: "PointSet", partners: Array) -> Array:
        """The gap from each of these rows to its partner, in float64."""
        xp, gaps = namespace(self.points), np.empty(len(rows))
        for part in (slice(start, start + 256) for start in range(0, len(rows), 256)):
            steps = self.points[xp.asarray(rows[part])].astype(np.float64)
            steps -= other.points[xp.asarray(partners[part])]
            gaps[part] = to_host(xp.einsum("ij,ij->i", steps, steps))
        gaps *= self.scale**2 / 2
        return gaps


def run_through(steps: Iterator[int], points: int, *, progress: bool) -> None:
    """Do the work of a generator that yields counts of the pairs that it has compared, among this many points."""
    for _ in track(steps, points * (points - 1) // 2, int, noun="pairs") if progress else steps:
        pass


def compare_blocks(down: Block, across: Block) -> tuple[Array, float]:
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


def gaps_below(gaps: Array, bounds: Array, axis: int) -> tuple[Array, Array, Array]:
    """On the host: the places along ``axis``, the places along the other, and the values of gaps under their bounds."""
    xp = namespace(gaps)
    found = xp.flatnonzero(gaps < xp.expand_dims(xp.asarray(bounds.astype(np.float32)), 1 - axis))
    places = np.divmod(to_host(found), gaps.shape[1])
    return places[axis], places[1 - axis], to_host(gaps.ravel()[found])
