"""Tests and effect sizes for matched groups, in which the values at one index belong together."""

import numpy as np
from scipy import special, stats

from pixmetrics.kernels.team import Array
from pixmetrics.statistics.placements import sampled_tail
from pixmetrics.statistics.samples import FEW, LEVEL, Effects, share_interval, signs_tail, symmetric_tail

_EXACT, _EXACT_UNTIED = 32, 50  # pairs that differ, up to which the signed-rank test is exact


def effects(a: Array, b: Array, *, classic: bool = False) -> Effects:
    """From the pairs ``a[i]``, ``b[i]``, with the two-sided signed-rank test. If ``classic``, it is always SciPy's."""
    if not (n := len(a)):
        return Effects()
    differences = np.sort(a - b)
    signs, usable = np.sign(differences), b != 0
    share, outside = float(signs.mean()), int(stats.binom.ppf(LEVEL / 2, n, 0.5)) - 1
    return Effects(
        share,
        *share_interval(share, signs.var() / max(n - 1, 1), n),
        float(np.median(differences)),
        differences[outside] if outside >= 0 else np.nan,
        differences[-1 - outside] if outside >= 0 else np.nan,
        float(np.median(abs(a - b)[usable] / abs(b[usable]))) if usable.any() else np.nan,
        n - int(usable.sum()),
        _signed_rank(differences, classic),
    )


def _signed_rank(differences: Array, classic: bool) -> float:
    differing = differences[differences != 0]
    count = len(differing)
    if count < 2:
        return 1.0
    if classic or count > _EXACT_UNTIED or (count > _EXACT and len(np.unique(abs(differing))) < count):
        return float(stats.wilcoxon(differences).pvalue)
    weights = 2 * stats.rankdata(abs(differing)) * np.sign(differing)
    return min(2 * signs_tail(weights if weights.sum() > 0 else -weights), 1)


def several(groups: list[Array], *, classic: bool = False) -> float:
    """p for any group tending to rank above or below its matches. If ``classic``, it is Friedman's, as SciPy has it."""
    if not len(groups[0]):
        return np.nan
    k = len(groups)
    ranks = stats.rankdata(np.column_stack(groups), axis=1) - (k + 1) / 2
    ranks = ranks[ranks.any(axis=1)]  # a set of matches that all tie says nothing
    if len(ranks) < (1 if classic else 2):
        return 1.0
    observed, squares = float((ranks.sum(axis=0) ** 2).sum()), (ranks**2).sum(axis=1)
    friedman = float(special.chdtrc(k - 1, (k - 1) * observed / squares.sum()))
    if classic:
        return friedman

    if len(ranks) < FEW:
        random = np.random.default_rng(0)

        def shuffled(draws: int) -> Array:
            totals = np.sum([random.permuted(np.tile(row, (draws, 1)), axis=1) for row in ranks[1:]], axis=0)
            return np.square(totals + ranks[0]).sum(axis=1)

        return sampled_tail(shuffled, observed)
    # Friedman's χ² takes all groups to be equally spread and equally alike. Box's has the variance of these ranks.
    product = ranks.T @ ranks if k < len(ranks) else ranks @ ranks.T
    freedom = squares.sum() ** 2 / max((product**2).sum() - (squares**2).sum(), squares.sum() ** 2 / (k - 1))
    return max(friedman, float(special.chdtrc(freedom, freedom * observed / squares.sum())))


def standings(excess: Array) -> tuple[Array, Array]:
    """Where each input stands among its own surrogates, and the variance of that if it is like them.

    Args:
        excess: The surrogates less their input, along the last axis. NaN is missing.

    Returns:
        The share of the surrogates that are below the input less the share above, and its variance. NaN if none.
    """
    pooled = np.concatenate([np.zeros((*excess.shape[:-1], 1)), excess], axis=-1)
    count = (~np.isnan(excess)).sum(axis=-1, keepdims=True)
    ranks = stats.rankdata(np.where(np.isnan(pooled), np.inf, pooled), axis=-1)
    shares = np.where(np.isnan(pooled), 0, 2 * ranks - count - 2) / np.where(count, count, np.nan)
    return shares[..., 0], (shares**2).sum(axis=-1) / (count[..., 0] + 1)


def standing_p(standing: Array, variance: Array, units: Array | None = None) -> float:
    """The two-sided p for a set of inputs tending to stand above or below their surrogates (van Elteren 1960).

    Unlike the input's distance from their median, its standing averages 0 however skewed or tied a null is.
    ``units`` numbers the inputs that are not independent, and each unit counts once, as its mean.
    """
    known = ~np.isnan(standing)
    if not known.any():
        return np.nan
    unit = np.unique((np.arange(len(known)) if units is None else units)[known], return_inverse=True)[1]
    sizes = np.bincount(unit)
    means, least = np.bincount(unit, standing[known]) / sizes, (np.bincount(unit, variance[known]) / sizes**2).sum()
    if not least:
        return 1.0
    # Turning signs allows for units, and the variance of the ranks for nulls in which nearly all values tie.
    tails = symmetric_tail(means if means.sum() > 0 else -means), float(special.ndtr(-abs(means.sum()) / least**0.5))
    return min(2 * max(tails), 1)
