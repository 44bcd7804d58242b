"""Exact tests of how many images have each of many labels."""

import numpy as np
from scipy import special, stats

from pixmetrics.kernels.team import Array


def enrichment(with_chosen: Array, n_chosen: int, with_all: Array, n_all: int) -> Array:
    """The chance that images chosen at random would hold each label at least this often."""
    # Rare labels share their counts, and SciPy sums each tail separately.
    cases, case = np.unique([with_chosen, with_all], axis=1, return_inverse=True)
    return np.asarray(stats.hypergeom.sf(cases[0] - 1, n_all, cases[1], n_chosen))[case.ravel()]


def fisher(with_a: Array, n_a: int, with_b: Array, n_b: int) -> Array:
    """Fisher's two-sided p for each label: the chance of any division of its images that is no likelier than this."""
    totals, p = with_a + with_b, np.empty(len(with_a))
    factorials = special.gammaln(np.arange(max(n_a, n_b) + 1) + 1)  # their logarithms
    for total in np.unique(totals):
        in_a = np.arange(max(total - n_b, 0), min(total, n_a) + 1)
        logs = -(factorials[in_a] + factorials[n_a - in_a] + factorials[total - in_a] + factorials[n_b - total + in_a])
        ordered, labels = np.sort(logs), totals == total
        sums = np.exp(ordered - ordered[-1]).cumsum()
        p[labels] = sums[np.searchsorted(ordered, logs[with_a[labels] - in_a[0]] + 1e-7) - 1] / sums[-1]
    return p
