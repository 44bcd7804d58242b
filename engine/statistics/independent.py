"""Tests and effect sizes for two independent groups, each a sorted array of finite numbers."""

import math

import numpy as np
from scipy import special

from pixmetrics.kernels.team import Array
from pixmetrics.statistics import pairs, placements, rank_sum
from pixmetrics.statistics.placements import Merged
from pixmetrics.statistics.samples import FEW, LEVEL, MANY, Effects, Z, share_interval, symmetric_tail, welch, wilson


def effects(a: Array, b: Array, *, classic: bool = False, least_p: float = 0) -> Effects:
    """From all pairs of an A and a B. The p is Brunner and Munzel's, or if ``classic`` the rank-sum test's."""
    m, n = len(a), len(b)
    if not m or not n:
        return Effects()
    merged = placements.merge(a, b)
    share, variance, freedom = _simple_difference(merged, m, n)
    p = max(min(2 * _tail(a, b, merged), 1), least_p)
    interval = _agreeing(share_interval(share, variance, min(m, n), _critical(freedom)), share, p)
    if classic:
        tails = (rank_sum.upper_tail(x, y, k * merged.balance, merged.ties) for x, y, k in ((a, b, 1), (b, a, -1)))
        p = min(2 * min(tails), 1)
    zero_baselines = m * int((b == 0).sum())
    return Effects(share, *interval, *_median_difference(a, b), pairs.median_fraction(a, b), zero_baselines, p)


def greater_p(a: Array, b: Array, *, classic: bool = False) -> float:
    """The one-sided p for A being larger."""
    merged = placements.merge(a, b)
    if classic:
        return rank_sum.upper_tail(a, b, merged.balance, merged.ties)
    tail = min(_tail(a, b, merged), 0.5)
    return tail if merged.balance > 0 else 1 - tail


def rows_p(a: tuple[Array, Array], b: tuple[Array, Array]) -> float:
    """p for the simple difference of single rows, given each group's values and their units. Units weigh alike."""
    sides = []
    for values, units in a, b:
        order = values.argsort()
        unit = np.unique(units[order], return_inverse=True)[1]
        sides.append((values[order], unit, 1 / np.bincount(unit)[unit]))
    means = []
    for (values, unit, weights), (others, _, other_weights) in sides, sides[::-1]:
        below = np.append(0, other_weights.cumsum()) / other_weights.sum()
        places = below[np.searchsorted(others, values)] + below[np.searchsorted(others, values, "right")] - 1
        means.append(np.bincount(unit, places * weights))
    variance, freedom = welch([(own.var() / (len(own) - 1), len(own)) for own in means if len(own) > 1])
    return float(2 * special.stdtr(freedom, -abs(means[0].mean()) / math.sqrt(variance + 1e-18)))


def _simple_difference(merged: Merged, m: int, n: int) -> tuple[float, float, float]:
    """Its value, its variance and that variance's degrees of freedom."""
    share = merged.balance / (m * n)
    spreads = (merged.squares_a / m - share**2, m), (merged.squares_b / n - share**2, n)
    return share, *welch([(spread / (count - 1), count) for spread, count in spreads if count > 1 and spread > 1e-14])


def _critical(freedom: float) -> float:
    """Below ``FEW`` values the permutations decide, and the t distribution would be far too wide."""
    return float(special.stdtrit(max(freedom, FEW - 1), 1 - LEVEL / 2))


def _tail(a: Array, b: Array, merged: Merged) -> float:
    """The one-sided p of the simple difference, on the side of 0 where it lies."""
    fewest, total = min(len(a), len(b)), len(a) + len(b)
    share, variance, freedom = _simple_difference(merged, len(a), len(b))
    if fewest < 2 or not share:  # one value says nothing of its group's spread
        return 0.5
    # A widely spread group can lie wholly on one side of the other by chance, so nothing is rarer than that.
    by_t = max(float(special.stdtr(freedom, -abs(share) / math.sqrt(variance))) if variance else 0, 0.5**fewest)
    tied = math.cbrt(merged.ties) / total  # about the share of the commonest value
    if fewest * (1 - tied) >= MANY:
        return by_t

    sign, (lengths, members) = np.sign(share), placements.runs_of([a, b])
    smaller = int(len(b) < len(a) or (len(b) == len(a) and sign < 0))
    tail = placements.permutation_tail(members[smaller], lengths, -sign if smaller else sign)
    if tail <= placements.LEAST_SAMPLED:  # beyond every draw. Hoeffding's bound (1963) holds for any groups.
        entropy = special.entr([(1 + share) / 2, (1 - share) / 2]).sum()
        tail = min(tail, math.exp(fewest * (entropy - math.log(2))))
    if fewest < FEW:
        return tail
    # Pooling hides a group's own spread where it has few distinct placements, so their signs are flipped as well.
    own = sign * placements.in_other(a, b), -sign * placements.in_other(b, a)
    return max(tail, by_t, *(symmetric_tail(scores) for scores in own))


def _agreeing(interval: tuple[float, float], share: float, p: float) -> tuple[float, float]:
    """Where the interval and p disagree about 0, the end on that side becomes Wilson's for the trials that give p."""
    low, high = interval
    if (low > 0 or high < 0) == (p < LEVEL):
        return interval
    least, greatest = wilson(share, float(special.ndtri(max(p, 1e-300) / 2) / share) ** 2)
    if share > 0:
        return max(least, 1e-12) if p < LEVEL else min(least, 0), high
    return low, min(greatest, -1e-12) if p < LEVEL else max(greatest, 0)


def _median_difference(a: Array, b: Array) -> tuple[float, float, float]:
    """The median of a − b, and the shifts of A between which the simple difference could be 0."""
    m, n = len(a), len(b)
    reach = Z * math.sqrt((m + n + 1) / (3 * m * n))  # of the simple difference, if the spreads are equal
    if min(m, n) >= FEW:  # its variance once A is shifted, for which evenly spaced values are enough
        x, y = _thinned(a, 4096), _thinned(b, 4096)
        merged = placements.merge(x - np.median(_thinned(x, 64)[:, None] - _thinned(y, 64)), y)
        variance, freedom = welch([(merged.squares_a / len(x) / (m - 1), m), (merged.squares_b / len(y) / (n - 1), n)])
        reach = _critical(freedom) * math.sqrt(variance)
    outside = math.floor((m * n * (1 - reach) - 1) / 2)
    ranks = [(m * n - 1) // 2, m * n // 2] + ([outside, m * n - 1 - outside] if outside >= 0 else [])
    lower, upper, least, greatest = [*pairs.differences(a, b, ranks), np.nan, np.nan][:4]
    return (lower + upper) / 2, least, greatest


def _thinned(ordered: Array, most: int) -> Array:
    return ordered if len(ordered) <= most else ordered[(2 * np.arange(most) + 1) * len(ordered) // (2 * most)]
