"""The one-sided rank-sum test for thousands of units at once."""

# mypy: disable-error-code="untyped-decorator, misc"

import numba
import numpy as np

from pixmetrics.kernels.team import Array
from pixmetrics.statistics.samples import normal_tail

_UNITS = 32  # sorted at a time, so that they stay in cache


def greater_p(a: Array, b: Array) -> Array:
    """For each column of float32 (rows, units), p for A being larger, as SciPy's ``mannwhitneyu``. 1 if all tie."""
    m, n = len(a), len(b)
    if min(m, n) <= 8:  # the normal approximation is poor, and SciPy has the exact distribution
        from scipy.stats import mannwhitneyu

        p = [mannwhitneyu(x, y, alternative="greater").pvalue for x, y in zip(a.T, b.T, strict=True)]
        return np.nan_to_num(p, nan=1)
    rank_sums, ties = np.empty((2, a.shape[1]))
    keys = np.empty((_UNITS, m + n), np.int64)
    for first in range(0, a.shape[1], _UNITS):
        some = keys[: a.shape[1] - first]
        _fill(some[:, :m], a.view(np.int32), first, 1)
        _fill(some[:, m:], b.view(np.int32), first, 0)
        some.sort()
        _rank(some, rank_sums[first:], ties[first:])
    return normal_tail(rank_sums - m * (m + 1) / 2, m, n, ties)


@numba.njit(cache=True, nogil=True)
def _fill(keys: Array, bits: Array, first: int, label: int) -> None:
    """Integers that sort as the floats do, with the set in the lowest bit."""
    for row in range(keys.shape[1]):
        for unit in range(keys.shape[0]):
            value = np.int64(bits[row, first + unit])
            keys[unit, row] = 2 * (-(value & 0x7FFFFFFF) if value < 0 else value) + label


@numba.njit(cache=True, nogil=True)
def _rank(keys: Array, rank_sums: Array, ties: Array) -> None:
    """From sorted keys, the sum of A's mid-ranks, and of t³ − t over runs of t equal values."""
    for unit in range(len(keys)):
        row = keys[unit]
        twice, cubes, start, members = 0, 0.0, 0, 0
        for stop in range(1, len(row) + 1):
            members += row[stop - 1] & 1
            if stop == len(row) or row[stop] >> 1 != row[stop - 1] >> 1:
                twice += members * (start + stop + 1)
                t = float(stop - start)
                cubes += t * t * t - t
                start, members = stop, 0
        rank_sums[unit], ties[unit] = twice / 2, cubes
