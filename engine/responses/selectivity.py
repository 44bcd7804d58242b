"""Whether each site tells images apart, which orientation it prefers, and which of two sets drives it more."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import special

from pixmetrics.core.errors import require
from pixmetrics.core.figures import check_figure, save_figure
from pixmetrics.kernels.team import Array
from pixmetrics.responses import drawing
from pixmetrics.responses.anova import anova, check_test
from pixmetrics.responses.contrasts import contrast, two_sets
from pixmetrics.responses.gaussians import half_arc
from pixmetrics.responses.permuting import generator
from pixmetrics.responses.trials import Cells, Trials, files_in
from pixmetrics.results.provenance import Provenance
from pixmetrics.statistics.samples import LEVEL


def selectivity(
    table: Any,
    *,
    orientation: str | None = None,
    by: str | None = None,
    where: str | None = None,
    wide: str | None = None,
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
        wide: The columns of responses, if there are several: names or patterns such as ``"unit*"``, with commas
            between. They are taken as sites; if there is a column ``site``, as images; and with ``id`` too, as repeats.
        test: ``"auto"`` allows for skewed responses where they would mislead. ``"anova"`` is always the plain F test.
        permutations, seed: For the contrast.
        figure: A .png, .pdf or .svg file to draw in.

    Returns:
        A row for each site: ``f``, ``p``, ``p_adjusted`` over the sites, and the share of a trial's variance that is
        ``explained``, with its interval. docs/responses.md lists the rest.

    Example:
        >>> trials = {"site": ["a"] * 6, "id": ["cat"] * 3 + ["dog"] * 3, "response": [1, 2, 3, 7, 8, 9]}
        >>> (row,) = pm.selectivity(trials).to_pylist()
        >>> row["f"], round(row["p"], 4)
        (54.0, 0.0018)
    """
    check_figure(figure, files_in(table))
    check_test(test)
    require(not (orientation and by), "choose either an orientation or two sets to contrast")
    trials, angles, sets = Trials(table, where, wide), None, list[str]()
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
    is_untested = np.isnan(found["p"]) & trials.has_noise
    trials.note_sites(is_untested, "There is no test of {}: it needs repeats, and responses that vary.")
    with np.errstate(divide="ignore", invalid="ignore"):
        found |= _explained(cells, found["f"]) | {"stimuli": cells.stimuli, "trials": cells.trials}
        if angles is not None:
            found |= _tuning(cells, angles)
        elif by:
            members, sets = two_sets(trials, stimuli, cells, by)
            found |= contrast(cells, members, permutations, generator(seed))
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
    height, level = np.hypot(cosine, sine), level + cells.site_means
    preferred = np.where(height > 0, np.degrees(np.arctan2(sine, cosine)).round(9) / 2 % 180, np.nan)
    sideways = (cosine[:, None] * influence[:, 2] - sine[:, None] * influence[:, 1]) / height[:, None]
    error = np.sqrt(cells.noise * (sideways**2 / cells.counts.clip(1)).sum(axis=1))
    half = half_arc(special.stdtrit(cells.trials - cells.stimuli, 1 - LEVEL / 2) * error, height)
    is_rate = (cells.means.min(axis=1) + cells.site_means >= -1e-9 * height) & (level > 0)
    tuning = np.where(is_rate, (height / (2 * level)).clip(max=1), np.nan)
    return {
        "preferred": preferred,
        "preferred_low": preferred - half,
        "preferred_high": preferred + half,
        "tuning": tuning,
    }
