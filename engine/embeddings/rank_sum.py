"""One-sided rank tests for thousands of units at once."""

# mypy: disable-error-code="untyped-decorator, misc"

import numba
import numpy as np
import scipy
from scipy import special

from pixmetrics.kernels.team import Array
from pixmetrics.statistics.rank_sum import EXACT, normal_tail

_UNITS = 32  # sorted at a time, so that they stay in cache


def greater_p(a: Array, b: Array, *, classic: bool = False) -> Array:
    """For each column of float32 (rows, units), p for A being larger. It is 1 if all tie.

    It is the greater of the rank-sum test's and Brunner and Munzel's. The first fails where the smaller set is the
    more spread, or a unit seldom responds, and the second in its far tail. If ``classic``, it is the first alone.
    """
    m, n = len(a), len(b)
    sums, keys = np.empty((a.shape[1], 4)), np.empty((_UNITS, m + n), np.int64)
    for first in range(0, a.shape[1], _UNITS):
        some = keys[: a.shape[1] - first]
        _fill(some[:, :m], a.view(np.int32), first, 1)
        _fill(some[:, m:], b.view(np.int32), first, 0)
        some.sort()
        _rank(some, m, sums[first:])
    balance, squares_a, squares_b, ties = sums.T
    if min(m, n) > EXACT:
        p = normal_tail((m * n + balance) / 2, m, n, ties)
    else:  # the normal approximation is poor, and SciPy has the exact distribution
        tests = (scipy.stats.mannwhitneyu(x, y, alternative="greater") for x, y in zip(a.T, b.T, strict=True))
        p = np.nan_to_num([test.pvalue for test in tests], nan=1)
    if classic:
        return p
    if min(m, n) < 2:
        return np.ones_like(p)
    share = balance / (m * n)
    of_a, of_b = (np.maximum(own / k - share**2, 1e-30) / (k - 1) for own, k in ((squares_a, m), (squares_b, n)))
    freedom = (of_a + of_b) ** 2 / (of_a**2 / (m - 1) + of_b**2 / (n - 1))
    return np.asarray(np.maximum(p, special.stdtr(freedom, -share / np.sqrt(of_a + of_b))))


@numba.njit(cache=True, nogil=True)
def _fill(keys: Array, bits: Array, first: int, label: int) -> None:
    """Integers that sort as the floats do, with the set in the lowest bit."""
    for row in range(keys.shape[1]):
        for unit in range(keys.shape[0]):
            value = np.int64(bits[row, first + unit])
            keys[unit, row] = 2 * (-(value & 0x7FFFFFFF) if value < 0 else value) + label


@numba.njit(cache=True, nogil=True)
def _rank(keys: Array, m: int, sums: Array) -> None:
    """From sorted keys, of which ``m`` are A's, the four sums of ``placements.Merged``."""
    n = keys.shape[1] - m
    for unit in range(len(keys)):
        row = keys[unit]
        balance = start = below_a = to_here_a = 0
        squares_a = squares_b = ties = 0.0
        for stop in range(1, len(row) + 1):
            to_here_a += row[stop - 1] & 1
            if stop == len(row) or row[stop] >> 1 != row[stop - 1] >> 1:
                of_a, t = to_here_a - below_a, float(stop - start)
                place_a, place_b = start - below_a + stop - to_here_a - n, below_a + to_here_a - m
                balance += of_a * place_a
                squares_a += float(of_a * place_a) * place_a
                squares_b += (t - of_a) * (place_b * place_b)
                ties += t * t * t - t
                start, below_a = stop, to_here_a
        sums[unit] = float(balance), squares_a / n**2, squares_b / m**2, ties
