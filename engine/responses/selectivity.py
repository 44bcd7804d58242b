"""Whether each site tells images apart, which orientation it prefers, and which of two sets drives it more."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import special

from pixmetrics.core.errors import require
from pixmetrics.core.figures import check_figure, save_figure
from pixmetrics.core.text import listed, warn
from pixmetrics.kernels.team import Array
from pixmetrics.responses import drawing
from pixmetrics.responses.anova import anova, check_test
from pixmetrics.responses.gaussians import half_arc
from pixmetrics.responses.permuting import generator, orders, permutation_p, precisions
from pixmetrics.responses.trials import Cells, Trials, files_in
from pixmetrics.results.provenance import Provenance
from pixmetrics.results.reading import numbered
from pixmetrics.statistics.samples import LEVEL

_DRAWS = 100


def selectivity(
    table: Any,
    *,
    orientation: str | None = None,
    by: str | None = None,
    where: str | None = None,
    test: str = "auto",
    permutations: int = 999,
    seed: int = 0,
    figure: str | Path | None = None,
) -> pa.Table:
    """Whether each site's response depends on the image, by a one-way analysis of variance.

    Args:
        table: The responses, with a row for each trial: ``site``, ``id`` and ``response``. In a list, the other tables
            add columns to it, by id.
        orientation: A column of angles in degrees. The test is then over those, and each site's preference is given.
        by: A column that divides the images into two sets, whose greatest responses are contrasted.
        where: A condition that trials must pass.
        test: ``"auto"`` allows for skewed responses where they would mislead. ``"anova"`` is always the plain F test.
        permutations, seed: For the contrast.
        figure: A .png, .pdf or .svg file to draw in.

    Returns:
        A row for each site: ``f``, ``p``, ``p_adjusted`` over the sites, and the share of a trial's variance that is
        ``explained``, with its interval. docs/responses.md lists the rest.

    Example:
        >>> trials = {"site": ["a"] * 6, "id": ["cat"] * 3 + ["dog"] * 3, "response": [1, 2, 3, 7, 8, 9]}
        >>> (row,) = selectivity(trials).to_pylist()
        >>> row["f"], round(row["p"], 4)
        (54.0, 0.0018)
    """
    check_figure(figure, files_in(table))
    check_test(test)
    require(not (orientation and by), "choose either an orientation or two sets to contrast")
    trials, angles, sets = Trials(table, where), None, list[str]()
    if orientation:
        stimuli, angles = trials.values(orientation, period=180)
        angles = angles[:, 0]
        is_usable = len(angles) > 2 and np.ptp(angles) > 2 * np.pi
        require(is_usable, f"{orientation} must hold three or more orientations, in degrees")
        cells = trials.cells(stimuli, len(angles))
    else:
        stimuli, images = trials.images()
        require(len(images) > 1, f"{trials.name} has only one image, so there are none to tell apart")
        cells = trials.cells(stimuli, len(images))
    found = anova(cells, test)
    trials.note_sites(np.isnan(found["p"]), "There is no test of {}: it needs repeats, and responses that vary.")
    with np.errstate(divide="ignore", invalid="ignore"):
        found |= _explained(cells, found["f"]) | {"stimuli": cells.stimuli, "trials": cells.trials}
        if angles is not None:
            found |= _tuning(cells, angles)
        elif by:
            members, sets = _sets(trials, stimuli, cells, by)
            found |= _contrast(cells, members, permutations, generator(seed))
    summary = trials.table(found)
    if figure:
        save_figure(drawing.selectivity(summary, cells, angles, sets), figure)
    record = {"test": test, "orientation": orientation, "sets": sets, "permutations": permutations, "seed": seed}
    return Provenance.new(selectivity=record).mark(summary)


def _explained(cells: Cells, f: Array) -> dict[str, Array]:
    """The intraclass correlation and its interval, for stimuli that are a sample of their kind."""
    freedom = cells.stimuli - 1, cells.trials - cells.stimuli
    ratios = {
        "": f,
        "_low": f / special.fdtri(*freedom, 1 - LEVEL / 2),
        "_high": f / special.fdtri(*freedom, LEVEL / 2),
    }
    return {f"explained{end}": (1 - cells.repeats / (own + cells.repeats - 1)).clip(0) for end, own in ratios.items()}


def _tuning(cells: Cells, angles: Array) -> dict[str, Array]:
    """From a cosine of twice the angle, fitted to each site's means. The angles need not be evenly spaced."""
    design = np.column_stack([np.ones(len(angles)), np.cos(np.radians(2 * angles)), np.sin(np.radians(2 * angles))])
    influence = np.linalg.pinv((cells.counts > 0)[..., None] * design)
    influence[cells.stimuli < 3] = np.nan
    level, cosine, sine = (influence @ cells.means[..., None])[..., 0].T
    height, level = np.hypot(cosine, sine), level + cells.deviations[0]
    preferred = np.where(height > 0, np.degrees(np.arctan2(sine, cosine)).round(9) / 2 % 180, np.nan)
    sideways = (cosine[:, None] * influence[:, 2] - sine[:, None] * influence[:, 1]) / height[:, None]
    error = np.sqrt(cells.noise * (sideways**2 / cells.counts.clip(1)).sum(axis=1))
    half = half_arc(special.stdtrit(cells.trials - cells.stimuli, 1 - LEVEL / 2) * error, height)
    is_rate = (cells.means.min(axis=1) + cells.deviations[0] >= -1e-9 * height) & (level > 0)
    tuning = np.where(is_rate, (height / (2 * level)).clip(max=1), np.nan)
    return {
        "preferred": preferred,
        "preferred_low": preferred - half,
        "preferred_high": preferred + half,
        "tuning": tuning,
    }


def _sets(trials: Trials, stimuli: Array, cells: Cells, by: str) -> tuple[Array, list[str]]:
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


def _contrast(cells: Cells, members: Array, permutations: int, random: np.random.Generator) -> dict[str, Array]:
    """Between the sets' greatest means, and between all their means."""
    sets, is_seen = [np.flatnonzero(members == number) for number in (0, 1)], (cells.counts > 0) & (members >= 0)
    scores = _z(np.where(is_seen, cells.means, np.nan), cells)
    difference = _mean(scores[:, sets[0]]) - _mean(scores[:, sets[1]])
    contrast = _mean(np.column_stack(list(_equal_contrasts(cells, sets, random))))
    sites = np.flatnonzero(~np.isnan(difference) & (is_seen.sum(axis=1) > 2))
    weights, shuffles = precisions(cells) * is_seen, orders(len(members), permutations, random)
    p, corrected = permutation_p(2.0 * members[:, None], cells.means, weights, sites, shuffles)
    return {"contrast": contrast, "difference": difference, "p_difference": p, "p_difference_adjusted": corrected}


def _equal_contrasts(cells: Cells, sets: list[Array], random: np.random.Generator) -> Iterator[Array]:
    """A greatest mean grows with its set's size and with its noise.

    So each draw pairs images of the two sets at random, and takes as many trials of one as of the other.
    """
    order = np.lexsort((cells.responses, cells.places))  # so that the order of the table's rows does not matter
    order = order[np.argsort(cells.places[order] + random.random(len(order)))]
    totals, size = np.append(0, cells.deviations[1][order].cumsum()), min(map(len, sets))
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
