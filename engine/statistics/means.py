"""A permutation test of two means, whose rows come in units. A sample is each unit's sum and its number of rows."""

# mypy: disable-error-code="untyped-decorator, misc"

import numba
import numpy as np
from scipy import special

from pixmetrics.kernels.team import Array
from pixmetrics.statistics.placements import at_least
from pixmetrics.statistics.samples import welch, without_skew

Sample = tuple[Array, Array]

_without_skew = numba.njit(without_skew, error_model="numpy")


def tails(a: Sample, b: Sample, permutations: int, seed: int, *, classic: bool = False) -> tuple[float, float]:
    """The one-sided p for A's mean being greater, and for its being less, by reassigning whole units at random.

    The difference is taken over its standard error, which keeps the test true where the spreads differ (Janssen 1997).
    Neither p is less than Welch's. If ``classic``, the difference is taken as it is.
    """
    if len(b[0]) < len(a[0]):  # only the smaller sample need be drawn
        return tails(b, a, permutations, seed, classic=classic)[::-1]
    sums, counts = np.append(a[0], b[0]), np.append(a[1], b[1]).astype(float)
    sums = sums - counts * (sums.sum() / counts.sum())
    if (len(a[0]) < 2 and not classic) or abs(sums / counts).max() <= 1e-12:
        return 1.0, 1.0
    found = _statistics(sums, counts, len(a[0]), permutations, np.random.default_rng(seed), classic)
    least = 0 if classic else welch_tail(a, b)
    return max(float(at_least(found, found[0]).mean()), least), max(float(at_least(-found, -found[0]).mean()), least)


def welch_tail(a: Sample, b: Sample) -> float:
    """The smaller tail of Welch's test. A few large units among small ones count as no more than those few."""
    means, terms = [], []
    for sums, counts in a, b:
        rows = counts.sum()
        means.append(sums.sum() / rows)
        variance = _moments(sums, counts.astype(float))[1]
        terms.append((variance, max(rows**2 / np.square(counts, dtype=float).sum(), 2)))
    variance, freedom = welch(terms)
    difference = abs(means[0] - means[1])
    return float(special.stdtr(freedom, -difference / np.sqrt(variance))) if variance else 0.5 * (not difference)


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _statistics(
    sums: Array, counts: Array, m: int, permutations: int, random: np.random.Generator, classic: bool
) -> Array:
    """Of the first ``m`` units against the rest: as they come, and then after each shuffle."""
    found = np.empty(permutations + 1)
    for draw in range(len(found)):
        mean_a, variance_a, third_a = _moments(sums[:m], counts[:m])
        mean_b, variance_b, third_b = _moments(sums[m:], counts[m:])
        found[draw] = mean_a - mean_b
        if not classic:
            error = np.sqrt(variance_a + variance_b) + 1e-12
            found[draw] = _without_skew(found[draw] / error, (third_a - third_b) / error**3)
        for k in range(m):
            pick = k + int(random.random() * (len(sums) - k))
            sums[k], sums[pick], counts[k], counts[pick] = sums[pick], sums[k], counts[pick], counts[k]
    return found


@numba.njit(cache=True, error_model="numpy", fastmath={"reassoc"})
def _moments(sums: Array, counts: Array) -> tuple[float, float, float]:
    """The rows' mean, and that mean's variance (by the jackknife) and third moment."""
    rows = counts.sum()
    mean, second, third = sums.sum() / rows, 0.0, 0.0
    for k in range(len(sums)):
        residual = sums[k] - counts[k] * mean
        second += (residual / (rows - counts[k])) ** 2
        third += residual * residual * residual
    return mean, second * (1 - 1 / len(sums)), third / rows**3
