"""The rank-sum test, which Rose et al. 2021 use. It assumes that the groups have one distribution."""

import functools
import itertools
import math

import numpy as np
from scipy import special

from pixmetrics.kernels.team import Array

EXACT = 8  # up to this many values, the normal approximation is poor


def upper_tail(a: Array, b: Array, balance: int, ties: float) -> float:
    """The chance of at least this balance. It is exact if both samples are small, or if one is and nothing ties."""
    m, n = len(a), len(b)
    if ties and max(m, n) <= EXACT:
        pooled = np.append(a, b)
        balances = np.sign(pooled[:, None] - pooled).sum(axis=1)  # pairs within a group cancel
        return float(np.mean(balances[choices(m + n, m)].sum(axis=1) >= balance))
    u = (m * n + balance) / 2
    return float(normal_tail(u, m, n, ties)) if ties or min(m, n) > EXACT else _untied_tail(int(u), m, n)


def normal_tail(u: Array | float, m: int, n: int, ties: Array | float) -> Array:
    """P(U ≥ u), corrected for continuity and for ``ties``, the sum of t³ − t over runs of t equal values."""
    variance = m * n / 12 * (m + n + 1 - ties / ((m + n) * (m + n - 1)))
    return np.where(variance > 0, special.ndtr((m * n / 2 + 0.5 - u) / np.sqrt(np.maximum(variance, 1e-300))), 1)


@functools.lru_cache(16)
def choices(total: int, chosen: int) -> Array:
    """A row for each way to choose that many of ``range(total)``, in rising order."""
    return np.array(list(itertools.combinations(range(total), chosen)), np.int32)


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
