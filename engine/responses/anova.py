"""A one-way analysis of variance for each site."""

import numpy as np
from scipy import special

from pixmetrics.core.options import unknown
from pixmetrics.core.text import warn
from pixmetrics.kernels.team import Array
from pixmetrics.responses.trials import Cells
from pixmetrics.statistics.comparison import adjusted
from pixmetrics.statistics.samples import LEVEL

TESTS = ("auto", "anova")
_TOLERATED = {LEVEL: 0.06, 0.001: 0.003}  # at each level, the chance of a false finding up to which F is trusted


def check_test(test: str) -> None:
    if test not in TESTS:
        raise unknown("test", test, TESTS)


def anova(cells: Cells, test: str) -> dict[str, Array]:
    """``f``, ``p`` and ``p_adjusted``. They are NaN for a site with no repeats, one stimulus or one value."""
    with np.errstate(divide="ignore", invalid="ignore"):
        f = cells.between / cells.noise
        p = special.fdtrc(cells.stimuli - 1, cells.trials - cells.stimuli, f)
        if test == "auto" and not np.isnan(p).all():
            p = _allowing_for_skew(cells, p)
    return {"f": f, "p": p, "p_adjusted": adjusted(p)}


def _allowing_for_skew(cells: Cells, p: Array) -> Array:
    """F's p, unless shuffling the trials would make it report a site too often.

    With sparse counts or outliers, and above all with unequal repeats, one high trial can pass for selectivity. The
    sum of squares between stimuli is then referred to a gamma distribution with the moments that shuffling gives it.
    """
    sites, deviations = cells.places // cells.shape[1], cells.deviations
    squares = deviations * deviations
    cubes = squares * deviations
    second, third, fourth, sixth = (
        np.bincount(sites, power, len(p)) / cells.trials for power in (squares, cubes, squares * squares, cubes * cubes)
    )
    own = _gamma(cells, third**2 / second**3, fourth / second**2, sixth / second**3)
    shape, scale = _gamma(cells, 0, 3, 15)  # of normal responses
    excess = (cells.stimuli - 1) * (cells.between * (cells.trials - 1) / (second * cells.trials) - 1)
    allowing = np.where(np.isnan(p), np.nan, np.fmax(p, _tail(excess, *own)))
    for stated, tolerated in _TOLERATED.items():
        level = stated / np.count_nonzero(~np.isnan(p))
        rates = _tail(scale * (special.gammainccinv(shape, level) - shape), *own)
        if np.nansum(rates[allowing > level]) > tolerated:  # the other sites are selective by either test
            warn("The responses are too skewed for the F test, so p allows for that. --test anova gives the plain p.")
            return np.asarray(np.maximum(allowing, _by_one_trial(cells, sites, squares)))
    return p


def _by_one_trial(cells: Cells, sites: Array, squares: Array) -> Array:
    """The chance of so great a sum of squares, over the stimuli to which a site's most extreme trial might have fallen.

    One artefact, at an image that was shown once, makes a lump in the tail that no gamma distribution has.
    """
    greatest = np.zeros(cells.shape[0])
    np.maximum.at(greatest, sites, squares)
    trials, freedom, shares = cells.trials[:, None], cells.stimuli[:, None] - 1, 1 / cells.counts.clip(1)
    extreme = greatest[:, None] * trials / (trials - 1)
    rest = ((np.bincount(sites, squares, len(greatest))[:, None] - extreme) / (trials - 2)).clip(1e-6 * extreme)
    expected = freedom * rest + extreme * (shares * trials - 1) / (trials - 1)
    spread = np.sqrt(2 * freedom * rest**2 + 4 * extreme * rest * shares * (1 - shares))
    chances = special.ndtr((expected - freedom * cells.between[:, None]) / spread)
    return np.asarray(np.nansum(cells.counts * chances, axis=1) / cells.trials)


def _gamma(
    cells: Cells, skew_squared: Array | float, fourth: Array | float, sixth: Array | float
) -> tuple[Array, Array]:
    """The shape and scale for the sum of squares between stimuli, given the standardised moments of a site's trials.

    That sum has a part in each trial's square, which varies only if repeats are unequal, and one in pairs of trials.
    """
    counts = cells.counts
    shares = 1 / counts.clip(1)
    pairs = (counts > 0) * (1 - shares)
    offsets = shares - (cells.stimuli / cells.trials)[:, None]
    weighted = counts * offsets * offsets
    variance = weighted.sum(axis=1) * (fourth - 1) + 2 * pairs.sum(axis=1)
    third = (weighted * offsets).sum(axis=1) * (sixth - 3 * fourth + 2)
    third += 12 * (offsets * pairs).sum(axis=1) * (fourth - 1)
    third += (pairs * (6 * weighted + 4 * shares)).sum(axis=1) * skew_squared
    third += 8 * (pairs * (1 - 2 * shares)).sum(axis=1)
    scale = (third / (2 * variance)).clip(1e-3)
    return variance * (1 - 1 / cells.stimuli) / scale**2, scale


def _tail(excess: Array, shape: Array, scale: Array) -> Array:
    """The chance of lying this far above the mean."""
    return np.asarray(special.gammaincc(shape, (shape + excess / scale).clip(0)))
