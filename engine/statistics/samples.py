"""Tests and effect sizes for samples of finite numbers. Intervals cover 95%, and are NaN if a sample is too small."""

# mypy: disable-error-code="untyped-decorator, misc"

import functools
import itertools
import math
from typing import NamedTuple

import numba
import numpy as np
from scipy import special

from pixmetrics.kernels.team import Array
from pixmetrics.statistics import pairs

_Z = float(special.ndtri(0.975))
_FEW = 8  # up to this many values, the normal approximation of the rank-sum test is poor


class Effects(NamedTuple):
    """Of A against the baseline B. ``zero_baselines`` counts the pairs that the fractional difference leaves out."""

    simple_difference: float = np.nan
    simple_difference_low: float = np.nan
    simple_difference_high: float = np.nan
    median_difference: float = np.nan
    median_difference_low: float = np.nan
    median_difference_high: float = np.nan
    fractional_difference: float = np.nan
    zero_baselines: int = 0
    p: float = np.nan


def median_and_error(ordered: Array) -> tuple[float, float]:
    """The median of sorted values, and its standard error from two order statistics (Price & Bonett 2001)."""
    n = len(ordered)
    if n < 2:
        return (float(ordered[0]) if n else np.nan), np.nan
    outside = max(round((n + 1) / 2 - math.sqrt(n)) - 1, 0)
    z = -special.ndtri(special.bdtr(outside, n, 0.5))
    return float(ordered[(n - 1) // 2] + ordered[n // 2]) / 2, float(ordered[-1 - outside] - ordered[outside]) / (2 * z)


def independent(a: Array, b: Array) -> Effects:
    """From all pairs of sorted ``a`` and ``b``, with the two-sided rank-sum test."""
    m, n = len(a), len(b)
    if not m or not n:
        return Effects()
    balance, spread_a, spread_b, ties = _merge(a, b)
    share = balance / (m * n)
    variance = sum(max(s / k - share**2, 0) / (k - 1) for s, k in ((spread_a, m), (spread_b, n)) if k > 1)  # DeLong's
    outside = math.floor((m * n - 1) / 2 - _Z * math.sqrt(m * n * (m + n + 1) / 12))
    ranks = [(m * n - 1) // 2, m * n // 2] + [outside, m * n - 1 - outside] * (outside >= 0)
    lower, upper, least, greatest = [*pairs.differences(a, b, ranks), np.nan, np.nan][:4]
    return Effects(
        *_with_interval(share, variance, min(m, n)),
        (lower + upper) / 2,
        least,
        greatest,
        pairs.median_fraction(a, b),
        m * int((b == 0).sum()),
        min(1.0, 2 * _upper_tail(a, b, balance, ties), 2 * _upper_tail(b, a, -balance, ties)),
    )


def matched(a: Array, b: Array) -> Effects:
    """From the pairs ``a[i]``, ``b[i]``, with the two-sided signed-rank test."""
    from scipy import stats

    if not (n := len(a)):
        return Effects()
    differences = np.sort(a - b)
    signs, usable = np.sign(differences), b != 0
    outside = int(stats.binom.ppf(0.025, n, 0.5)) - 1
    return Effects(
        *_with_interval(float(signs.mean()), signs.var() / max(n - 1, 1), n),
        float(np.median(differences)),
        differences[outside] if outside >= 0 else np.nan,
        differences[-1 - outside] if outside >= 0 else np.nan,
        float(np.median(abs(a - b)[usable] / abs(b[usable]))) if usable.any() else np.nan,
        n - int(usable.sum()),
        float(stats.wilcoxon(differences).pvalue) if signs.any() and n > 1 else 1.0,
    )


def several(groups: list[Array], *, are_matched: bool) -> float:
    """p for any difference among three or more groups: Kruskal and Wallis's, or Friedman's if they are matched."""
    from scipy import stats

    if not all(map(len, groups)):
        return np.nan
    if all((group == (groups[0] if are_matched else groups[0][0])).all() for group in groups):
        return 1.0
    return float((stats.friedmanchisquare if are_matched else stats.kruskal)(*groups).pvalue)


def rank_sum_greater(a: Array, b: Array) -> float:
    """The one-sided rank-sum p for A being larger."""
    balance, _, _, ties = _merge(np.sort(a), np.sort(b))
    return _upper_tail(a, b, balance, ties)


def normal_tail(u: Array, m: int, n: int, ties: Array) -> Array:
    """P(U ≥ u), corrected for continuity and for ``ties``, the sum of t³ − t over runs of t equal values."""
    variance = m * n / 12 * (m + n + 1 - ties / ((m + n) * (m + n - 1)))
    return np.where(variance > 0, special.ndtr((m * n / 2 + 0.5 - u) / np.sqrt(np.maximum(variance, 1e-300))), 1)


def _upper_tail(a: Array, b: Array, balance: int, ties: float) -> float:
    """The chance of at least this balance. It is exact if both samples are small, or if one is and nothing ties."""
    m, n = len(a), len(b)
    if ties and max(m, n) <= _FEW:
        pooled = np.append(a, b)
        balances = np.sign(pooled[:, None] - pooled).sum(axis=1)  # pairs within a group cancel
        return float(np.mean(balances[_choices(m + n, m)].sum(axis=1) >= balance))
    u = (m * n + balance) / 2
    return float(normal_tail(u, m, n, ties)) if ties or min(m, n) > _FEW else _untied_tail(int(u), m, n)


@functools.cache
def _choices(total: int, chosen: int) -> Array:
    return np.array(list(itertools.combinations(range(total), chosen)), np.uint8)


def _untied_tail(u: int, m: int, n: int) -> float:
    """P(U ≥ u). Unlike SciPy's, this stays quick when one sample is huge."""
    if 2 * u < m * n:
        return 1 - _untied_tail(m * n - u + 1, m, n)
    # The orderings with each U are the coefficients of the product of (1 − q^(n + i)) / (1 − q^i), for i to m.
    counts = np.zeros(m * n - u + 1)
    counts[:1] = 1
    for i in range(1, min(m, n) + 1):
        counts[max(m, n) + i :] -= counts[: -max(m, n) - i].copy()
        for first in range(i):
            counts[first::i] = counts[first::i].cumsum()
    return float(counts.sum()) / math.comb(m + n, min(m, n))


def _with_interval(share: float, variance: float, fewest: int) -> tuple[float, float, float]:
    """Wilson's interval, for as many trials as would give this variance. It stays within ±1, and never has no width."""
    trials = (1 - share**2) / variance if variance > 1e-12 / fewest**2 and abs(share) < 1 and fewest > 1 else fewest
    half = _Z * math.sqrt(trials * (1 - share**2) + _Z**2)
    return (
        share,
        max((trials * share - half) / (trials + _Z**2), -1),
        min((trials * share + half) / (trials + _Z**2), 1),
    )


@numba.njit(cache=True, nogil=True)
def _merge(a: Array, b: Array) -> tuple[int, float, float, float]:
    """Positive less negative pairs; the sums, over A and over B, of each value's squared share of that; and ties."""
    m, n = len(a), len(b)
    i = j = balance = 0
    spread_a = spread_b = ties = 0.0
    while i < m or j < n:
        value = a[i] if j == n or (i < m and a[i] < b[j]) else b[j]
        below_a, below_b = i, j
        while i < m and a[i] == value:
            i += 1
        while j < n and b[j] == value:
            j += 1
        balance += (i - below_a) * (below_b + j - n)
        spread_a += (i - below_a) * ((below_b + j - n) / n) ** 2
        spread_b += (j - below_b) * ((below_a + i - m) / m) ** 2
        t = float(i - below_a + j - below_b)
        ties += t * t * t - t
    return balance, spread_a, spread_b, ties
