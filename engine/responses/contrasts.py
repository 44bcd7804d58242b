"""Which of two sets of images drives each site more."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from pixmetrics.core.errors import require
from pixmetrics.core.text import listed, warn
from pixmetrics.kernels.team import Array
from pixmetrics.responses.permuting import orders, permutation_p, precisions
from pixmetrics.responses.trials import Cells, Trials
from pixmetrics.results.reading import numbered
from pixmetrics.statistics.comparison import adjusted
from pixmetrics.statistics.samples import LEVEL

_DRAWS = 100


def two_sets(trials: Trials, stimuli: Array, cells: Cells, by: str) -> tuple[Array, list[str]]:
    """Each image's set, 0 or 1, or −1 if it is in none, and the sets' names."""
    numbers, values = numbered(trials.rows.text(by))
    names = sorted(values.drop_null().to_pylist())
    require(len(names) == 2, f"{by} must have two values, not {listed(names or ['none'])}: choose two with --where")
    is_known, members = stimuli >= 0, np.full(cells.shape[1], -1)
    sets = np.array([-1 if value is None else names.index(value) for value in values.to_pylist()])[numbers[is_known]]
    members[stimuli[is_known]] = sets
    require((members[stimuli[is_known]] == sets).all(), f"the trials of one image differ in {by}")
    warn(f"A contrast above 0 means that the best of {names[0]} drew more than the best of {names[1]}.")
    return members, names


def contrast(cells: Cells, members: Array, permutations: int, random: np.random.Generator) -> dict[str, Array]:
    """Between the sets' greatest means, and between all their means.

    Shuffling the images is safe for skewed responses, and Welch's test for sets of unequal spread. Both must agree.
    """
    sets, is_seen = [np.flatnonzero(members == number) for number in (0, 1)], (cells.counts > 0) & (members >= 0)
    scores = _z(np.where(is_seen, cells.means, np.nan), cells)
    difference, half, welch = _welch(scores[:, sets[0]], scores[:, sets[1]])
    best = _mean(np.column_stack(list(_equal_contrasts(cells, sets, random))))
    sites = np.flatnonzero(~np.isnan(welch))
    weights, shuffles = precisions(cells) * is_seen, orders(len(members), permutations, random)
    p, corrected = permutation_p(2.0 * members[:, None], cells.means, weights, sites, shuffles)
    return {
        "contrast": best,
        "difference": difference,
        "difference_low": difference - half,
        "difference_high": difference + half,
        "p_difference": np.maximum(p, welch),
        "p_difference_adjusted": np.maximum(corrected, adjusted(welch)),
    }


def _welch(*sets: Array) -> tuple[Array, Array, Array]:
    """The difference of each site's two means, its interval's half-width, and p. NaN is passed over."""
    counts, means = np.array([(~np.isnan(own)).sum(axis=1) for own in sets]), [_mean(own) for own in sets]
    spreads = [_mean((own - mean[:, None]) ** 2).clip(1e-20) for own, mean in zip(sets, means, strict=True)]
    variances = spreads / np.where(counts > 1, counts - 1, np.nan)
    difference, error = means[0] - means[1], np.sqrt(variances.sum(axis=0))
    freedom = error**4 / (variances**2 / (counts - 1)).sum(axis=0)
    p = 2 * special.stdtr(freedom, -abs(difference) / error)
    return difference, special.stdtrit(freedom, 1 - LEVEL / 2) * error, p


def _equal_contrasts(cells: Cells, sets: list[Array], random: np.random.Generator) -> Iterator[Array]:
    """A greatest mean grows with its set's size and with its noise.

    So each draw pairs images of the two sets at random, and takes as many trials of one as of the other.
    """
    order = np.lexsort((cells.responses, cells.places))  # so that the order of the table's rows does not matter
    order = order[np.argsort(cells.places[order] + random.random(len(order)))]
    totals, size = np.append(0, cells.deviations[order].cumsum()), min(map(len, sets))
    starts = cells.counts.cumsum().reshape(cells.shape) - cells.counts
    for _ in range(_DRAWS):
        pairs = np.array([random.permutation(images)[:size] for images in sets])
        repeats = (counts := cells.counts[:, pairs]).min(axis=1, keepdims=True)
        start = starts[:, pairs] + (random.random(pairs.shape) * (counts - repeats + 1)).astype(int)
        means = (totals[start + repeats] - totals[start]) / repeats
        best = np.fmax.reduce(_z(means.reshape(len(means), -1), cells).reshape(means.shape), axis=2)
        yield best[:, 0] - best[:, 1]


def _mean(values: Array) -> Array:
    return np.asarray(np.nansum(values, axis=1) / (~np.isnan(values)).sum(axis=1))


def _z(means: Array, cells: Cells) -> Array:
    """Of each site's means that are not NaN. If they differ only by rounding, all are NaN."""
    deviations = means - _mean(means)[:, None]
    variance = np.nansum(deviations**2, axis=1) / ((~np.isnan(means)).sum(axis=1) - 1)
    return np.asarray(
        deviations
        / np.sqrt(np.where(variance > 1e-16 * np.fmax(cells.between, cells.noise), variance, np.nan))[:, None]
    )
