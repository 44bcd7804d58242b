"""Tests and effect sizes for two matched groups, in which the values at one index belong together."""

import numpy as np
import scipy
from scipy import special

from pixmetrics.kernels.team import Array
from pixmetrics.statistics.samples import LEVEL, Effects, share_interval, signs_tail, symmetric_tail

_EXACT, _EXACT_UNTIED = 32, 50  # pairs that differ, up to which the signed-rank test is exact


def effects(a: Array, b: Array, *, classic: bool = False, least_p: float = 0) -> Effects:
    """From the pairs ``a[i]``, ``b[i]``, with the two-sided signed-rank test. If ``classic``, it is always SciPy's."""
    if not (n := len(a)):
        return Effects()
    differences = np.sort(a - b)
    signs, usable = np.sign(differences), b != 0
    share, outside = float(signs.mean()), int(scipy.stats.binom.ppf(LEVEL / 2, n, 0.5)) - 1
    return Effects(
        share,
        *share_interval(share, signs.var() / max(n - 1, 1), n),
        float(np.median(differences)),
        differences[outside] if outside >= 0 else np.nan,
        differences[-1 - outside] if outside >= 0 else np.nan,
        float(np.median(abs(a - b)[usable] / abs(b[usable]))) if usable.any() else np.nan,
        n - int(usable.sum()),
        max(_signed_rank(differences, classic), least_p),
    )


def _signed_rank(differences: Array, classic: bool) -> float:
    differing = differences[differences != 0]
    count = len(differing)
    if not count or len(differences) < 2:
        return 1.0
    if classic or count > _EXACT_UNTIED or (count > _EXACT and len(np.unique(abs(differing))) < count):
        return float(scipy.stats.wilcoxon(differences).pvalue)
    weights = 2 * scipy.stats.rankdata(abs(differing)) * np.sign(differing)
    return min(2 * signs_tail(weights if weights.sum() > 0 else -weights), 1)


def rows_p(a: tuple[Array, Array], b: tuple[Array, Array]) -> float:
    """p for the mean ranks of matched units, given each group's values and their units. It is Student's."""
    ranks, count = np.split(scipy.stats.rankdata(np.append(a[0], b[0])), [len(a[0])]), max(a[1].max(), b[1].max()) + 1
    sizes = [np.bincount(units, minlength=count) for _, units in (a, b)]
    both = (sizes[0] > 0) & (sizes[1] > 0)
    means = [np.bincount(x[1], r, count)[both] / n[both] for x, r, n in zip((a, b), ranks, sizes, strict=True)]
    differences, n = means[0] - means[1], int(both.sum())
    if n < 2:
        return 1.0
    return float(2 * special.stdtr(n - 1, -abs(differences.mean()) / np.sqrt(differences.var() / (n - 1) + 1e-18)))


def standings(excess: Array) -> tuple[Array, Array]:
    """Where each input stands among its own surrogates, and the variance of that if it is like them.

    Args:
        excess: The surrogates less their input, along the last axis. NaN is missing.

    Returns:
        The share of the surrogates that are below the input less the share above, and its variance. NaN if none.
    """
    pooled = np.concatenate([np.zeros((*excess.shape[:-1], 1)), excess], axis=-1)
    count = (~np.isnan(excess)).sum(axis=-1, keepdims=True)
    ranks = scipy.stats.rankdata(np.where(np.isnan(pooled), np.inf, pooled), axis=-1)
    shares = np.where(np.isnan(pooled), 0, 2 * ranks - count - 2) / np.where(count, count, np.nan)
    return shares[..., 0], (shares**2).sum(axis=-1) / (count[..., 0] + 1)


def standing_tails(standing: Array, variance: Array, units: Array | None = None) -> tuple[float, float]:
    """The one-sided p for inputs tending to stand above their surrogates, and that for below (van Elteren 1960).

    Unlike an input's distance from their median, its standing averages 0 however skewed or tied a null is.
    ``units`` numbers the inputs that are not independent, and each unit counts once, as its mean.
    """
    known = ~np.isnan(standing)
    if not known.any():
        return np.nan, np.nan
    unit = np.unique((np.arange(len(known)) if units is None else units)[known], return_inverse=True)[1]
    sizes = np.bincount(unit)
    means, least = np.bincount(unit, standing[known]) / sizes, (np.bincount(unit, variance[known]) / sizes**2).sum()
    if not least:
        return 1.0, 1.0
    # Flipping signs allows for units, and the variance of the ranks for nulls in which nearly all values tie.
    above, below = (max(symmetric_tail(x), float(special.ndtr(-x.sum() / least**0.5))) for x in (means, -means))
    return above, below
