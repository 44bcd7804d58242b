"""Placements, and what chance makes of them.

A value's placement is the share of the other group that lies below it, less the share above. The mean of a group's
placements is its simple difference, and their spread gives that difference's variance (DeLong et al. 1988).

Only order matters, so the pooled values are reduced to runs of equal ones, and a group to the runs of its members.
"""

# mypy: disable-error-code="untyped-decorator, misc"

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numba
import numpy as np

from pixmetrics.kernels.team import Array
from pixmetrics.statistics.rank_sum import choices

_DRAWS = 1_999, 19_999
LEAST_SAMPLED = 1 / (_DRAWS[-1] + 1)
_ENOUGH = 150  # draws as extreme as the data, after which p is known to be large
_MOST_ENUMERATED = 25_000


class Merged(NamedTuple):
    balance: int
    """Pairs in which A is larger, less those in which it is smaller."""
    squares_a: float
    """The sum of the squares of A's placements."""
    squares_b: float
    ties: float
    """The sum of t³ − t over runs of t equal values."""


def merge(a: Array, b: Array) -> Merged:
    """Of two sorted samples."""
    return Merged(*_merge(a, b))


def in_other(values: Array, other: Array) -> Array:
    """The placement of each value in the sorted sample ``other``."""
    return (np.searchsorted(other, values) + np.searchsorted(other, values, "right") - len(other)) / len(other)


def runs_of(groups: list[Array]) -> tuple[Array, list[Array]]:
    """The length of each run of the pooled values, and for each sorted group, the runs that its members are in."""
    values, lengths = np.unique(np.concatenate(groups), return_counts=True)
    return lengths, [np.searchsorted(values, group) for group in groups]


def sums(members: Array, lengths: Array, size: int) -> tuple[Array, Array, Array]:
    """For each row's group against the rest: the simple difference, and the mean squared placement of each side.

    A row lists the runs of a group's members, in order. If it is shorter than ``size``, the other members are in the
    longest run, which it must list at least once.
    """
    edges = np.append(0, lengths.cumsum())
    share, own, rest = _sums(members, edges, lengths.argmax(), size)
    return share, own, rest


def studentized(members: Array, lengths: Array, size: int) -> Array:
    """Brunner and Munzel's statistic for each row, as :func:`sums` takes them. It is infinite with no overlap."""
    share, own, rest = sums(members, lengths, size)
    variance = (own - share**2) / (size - 1) + (rest - share**2) / (lengths.sum() - size - 1)
    return np.asarray(share / np.sqrt(np.maximum(variance, 1e-300)))


def permutation_tail(members: Array, lengths: Array, sign: float) -> float:
    """The chance that a random group of this size has a statistic as far out as this one's, on the side of ``sign``."""
    size, total, key = len(members), int(lengths.sum()), lengths.tobytes()
    observed = sign * studentized(members[None], lengths, size)[0]
    if size < 20 and math.comb(total, size) <= _MOST_ENUMERATED:
        return float(np.mean(at_least(sign * _every_group(size, key), observed)))
    # With equal sizes either group may be drawn, and p must not depend on which.
    return sampled_tail(lambda draws: (1 if 2 * size == total else sign) * _random_groups(size, key, draws), observed)


def sampled_tail(null: Callable[[int], Array], observed: float) -> float:
    """The chance of at least ``observed``, where ``null(n)`` gives n random statistics. A small chance gets more."""
    for draws in _DRAWS:
        if (count := int(at_least(null(draws), observed).sum())) >= _ENOUGH:
            break
    return (count + 1) / (draws + 1)


def at_least(null: Array, observed: float) -> Array:
    """A statistic within rounding error of the observed one ties with it."""
    return null >= observed - 1e-9 * abs(observed) - 1e-12


# Columns with no ties have the same null distribution, so it is kept. ``key`` holds the lengths of the runs.
@functools.lru_cache(4)
def _every_group(size: int, key: bytes) -> Array:
    lengths = np.frombuffer(key, np.intp)
    runs = np.arange(len(lengths)).repeat(lengths)
    return studentized(runs[choices(len(runs), size)], lengths, size)


@functools.lru_cache(4)
def _random_groups(size: int, key: bytes, draws: int) -> Array:
    """Only the members outside the longest run are drawn one by one, so huge groups that nearly all tie are cheap."""
    lengths, random = np.frombuffer(key, np.intp), np.random.default_rng(0)
    longest, runs = lengths.argmax(), np.arange(len(lengths), dtype=np.int32).repeat(lengths)
    others = runs[runs != longest]
    counts = random.hypergeometric(len(others), lengths[longest], size, draws)
    members = np.full((draws, min(counts.max() + 1, size)), longest, np.int32)
    _draw(members, others, counts, random.random(counts.sum()))
    members.sort()
    return studentized(members, lengths, size)


@numba.njit(cache=True, nogil=True)
def _draw(rows: Array, pool: Array, counts: Array, uniform: Array) -> None:
    """Start each row with that many of the pool, chosen without replacement."""
    used = 0
    for row, count in enumerate(counts):
        for k in range(count):
            pick = k + int(uniform[used + k] * (len(pool) - k))
            pool[k], pool[pick] = pool[pick], pool[k]
            rows[row, k] = pool[k]
        used += count


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _sums(members: Array, edges: Array, longest: int, m: int) -> Array:
    found, width, n = np.empty((3, len(members))), members.shape[1], edges[-1] - m
    for row, runs in enumerate(members):
        k = own_below = rest_passed = balance = 0
        own = rest = 0.0
        while k < width:
            run, first = runs[k], k
            while k < width and runs[k] == run:
                k += 1
            count = k - first + (m - width) * (run == longest)
            rest_below, rest_to_here = edges[run] - own_below, edges[run + 1] - own_below - count
            balance += count * (rest_below + rest_to_here - n)
            own += count * float(rest_below + rest_to_here - n) ** 2
            rest += (rest_below - rest_passed) * float(2 * own_below - m) ** 2
            rest += (rest_to_here - rest_below) * float(2 * own_below + count - m) ** 2
            own_below, rest_passed = own_below + count, rest_to_here
        rest += (n - rest_passed) * float(m) ** 2
        pairs = float(m * n)
        found[0, row], found[1, row], found[2, row] = balance / pairs, own / (pairs * n), rest / (pairs * m)
    return found


@numba.njit(cache=True, nogil=True)
def _merge(a: Array, b: Array) -> tuple[int, float, float, float]:
    m, n = len(a), len(b)
    i = j = balance = 0
    squares_a = squares_b = ties = 0.0
    while i < m or j < n:
        value = a[i] if j == n or (i < m and a[i] < b[j]) else b[j]
        below_a, below_b = i, j
        while i < m and a[i] == value:
            i += 1
        while j < n and b[j] == value:
            j += 1
        balance += (i - below_a) * (below_b + j - n)
        squares_a += (i - below_a) * float(below_b + j - n) ** 2
        squares_b += (j - below_b) * float(below_a + i - m) ** 2
        t = float(i - below_a + j - below_b)
        ties += t * t * t - t
    return balance, squares_a / n**2, squares_b / m**2, ties
