"""Free viewing: from eye traces and trials to fixations, viewed patches and their controls."""

import dataclasses
import itertools
import math
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics import __version__
from pixmetrics.core.errors import require
from pixmetrics.core.figures import ENDINGS
from pixmetrics.core.options import convert, unknown
from pixmetrics.core.progress import track
from pixmetrics.core.threads import cores
from pixmetrics.results.tables import carried_fields
from pixmetrics.viewing import patches
from pixmetrics.viewing.folder import Viewing, check_folder, save
from pixmetrics.viewing.picture import picture
from pixmetrics.viewing.roles import Names, Roles
from pixmetrics.viewing.trials import EYE_ROLES, TRIAL_ROLES, Trial, Units, read_trials

_LONGEST_SACCADE = 0.2  # seconds between two fixations. A longer gap may hide a third.
_LATEST_START = 0.04  # seconds after the onset, of a tracker's fixation that is taken to have been under way
_SECONDS_FOR_A_PROCESS = 100  # of recording. A process takes about as long to start as to search that much.


def gaze(
    eye: Any,
    trials: Any,
    output: str | Path | None = None,
    *,
    y: str,
    time_unit: str = "s",
    per_degree: float | tuple[float, float] | str = 1,
    centre: tuple[float, float] | str = (0, 0),
    lost: float | None = None,
    eye_columns: Names = None,
    trial_columns: Names = None,
    images: str | Path | None = None,
    patch: float = 3,
    least_saccade: float = 0.5,
    draw: Iterable[object] | str | None = None,
    figure_format: str = "png",
    seed: int = 0,
    workers: int | None = None,
    progress: bool = False,
) -> Viewing:
    """Cut out what the first saccade of each trial landed on, and a control, as Rose et al. 2021 did.

    Args:
        eye: A table or its path: samples (``trial``, ``time``, ``x``, ``y``), or fixations (``trial``, ``start``,
            ``end`` or ``duration``, ``x``, ``y``).
        trials: A table or its path: ``trial``, ``image``, ``onset``, and in degrees ``offset_x``, ``offset_y`` and
            ``size`` (the longer side) or ``width`` and ``height``. ``duration`` is optional.
        output: A folder in which to save the result.
        y: Whether y and ``offset_y`` grow ``"up"`` or ``"down"`` the screen.
        time_unit: ``"s"``, ``"ms"`` or ``"us"``, in both tables.
        per_degree: How many of the eye's units, such as pixels, make a degree. A pair is for x and y.
        centre: The screen's centre, in the eye's units.
        lost: What x and y both read when the eye is lost. The default is 0 if ``centre`` is elsewhere.
        eye_columns, trial_columns: Your names for the columns, such as ``{"x": "GazeX"}``, or a number for all rows.
        images: The folder in which the images' paths start. The default is that of ``trials``.
        patch: The side of a patch, in degrees.
        least_saccade: In degrees. Smaller moves do not count as the first saccade.
        draw: The trials to make pictures of. The default is the first three that have eye data.
        figure_format: ``"png"``, ``"pdf"`` or ``"svg"``, in which those pictures are saved.
        seed: Seeds ClusterFix and the choice of controls.

    Returns:
        The tables ``trials``, ``fixations``, ``viewed`` and ``control``, and the ``pictures``. A trial that cannot
        be used is left out, with its ``reason`` in ``trials``.

    Example:
        >>> from PIL import Image
        >>> for name in ("red", "blue"):
        ...     Image.new("RGB", (300, 300), name).save(f"{name}.png")
        >>> eye = {"trial": [1, 1, 2, 2], "start": [0, 0.3] * 2, "end": [0.2, 0.6] * 2, "x": [0, 4] * 2, "y": [0] * 4}
        >>> trials = {"trial": [1, 2], "image": ["red.png", "blue.png"], "onset": [0, 0], "size": [15, 15]}
        >>> viewing = pm.gaze(eye, trials | {"offset_x": [0, 0], "offset_y": [0, 0]}, y="up", images=".", draw=[])
        >>> len(viewing.viewed), len(viewing.control)
        (2, 2)
    """
    pair = (per_degree,) * 2 if np.ndim(per_degree) == 0 and "," not in str(per_degree) else per_degree
    given = {"y": y, "time_unit": time_unit, "per_degree": pair, "centre": centre, "lost": lost}
    units = Units(**{f.name: convert(f.name, f.type, given[f.name]) for f in dataclasses.fields(Units)})
    patch, seed, workers = convert("patch", float, patch), convert("seed", int, seed), cores(workers)
    least_saccade = convert("least_saccade", float, least_saccade)
    require(patch > 0 and least_saccade >= 0 and seed >= 0, "patch must be above 0, and least_saccade and seed from 0")
    if figure_format not in (formats := [ending.removeprefix(".") for ending in ENDINGS]):
        raise unknown("figure format", figure_format, formats)
    inputs = [Path(table) for table in (eye, trials) if isinstance(table, str | os.PathLike)]
    folder = Path(images or (Path(trials).parent if isinstance(trials, str | os.PathLike) else "."))
    require(not images or folder.is_dir(), f"no such folder: {str(folder)!r}")
    if output:
        check_folder(output, inputs)

    listed = Roles(trials, "the table of trials", TRIAL_ROLES, trial_columns, "--trial-columns")
    recorded = Roles(eye, "the eye's table", EYE_ROLES, eye_columns, "--eye-columns")
    every = read_trials(recorded, listed, units, folder)
    drawn = _to_draw(every, draw)
    _find_fixations([trial for trial in every if len(trial.time)], seed, workers, progress)
    for trial in every:
        _choose_viewed(trial, least_saccade)
    cut = patches.cut(every, drawn, patch, units.down, seed, workers)

    pictures = {}
    for trial in drawn:
        files = [cut.files[trial, origin] for origin in (trial, cut.donors[trial])] if trial in cut.donors else []
        pictures[trial.name] = picture(trial, cut.photographs.get(trial), files, patch, units)
    settings = {"version": __version__, **vars(units), "patch": patch, "least_saccade": least_saccade, "seed": seed}
    settings |= {"eye_columns": recorded.names, "trial_columns": listed.names}
    viewed, control = _shard(cut, {t: t for t in cut.donors}, listed), _shard(cut, cut.donors, listed)
    viewing = Viewing(_trial_table(every, cut), _fixation_table(every), viewed, control, pictures, settings)
    if output:
        save(viewing, output, [*inputs, *{trial.path for trial in every if trial.path}], figure_format)
    return viewing


def _to_draw(trials: list[Trial], draw: Iterable[object] | str | None) -> list[Trial]:
    if draw is None:
        return [trial for trial in trials if len(trial.time) or len(trial.fixations)][:3]
    by_name = {trial.name: trial for trial in trials}
    names = [str(name) for name in (draw if isinstance(draw, Iterable) and not isinstance(draw, str) else [draw])]
    for name in set(names) - set(by_name):
        raise unknown("trial", name, list(by_name)[:20])
    return [by_name[name] for name in dict.fromkeys(names)]


def _find_fixations(trials: list[Trial], seed: int, workers: int, progress: bool) -> None:
    """On processes, since k-means on so few points mostly holds the GIL."""
    if not trials:
        return
    from sklearn.utils.parallel import Parallel, delayed

    from pixmetrics.viewing.clusterfix import find

    seconds = sum(len(trial.time) * np.median(np.diff(trial.time)) for trial in trials)
    processes = min(workers, len(trials), 1 + int(seconds / _SECONDS_FOR_A_PROCESS))
    calls = (delayed(find)(trial.time, trial.trace, seed) for trial in trials)
    results = Parallel(processes, return_as="generator", max_nbytes=None)(calls)
    if progress:
        results = track(results, len(trials), lambda _: 1, noun="trials")
    for trial, found in zip(trials, results, strict=True):
        trial.fixations = found


def _choose_viewed(trial: Trial, least_saccade: float) -> None:
    """Find the fixation that ends the first saccade to start after the onset."""
    if not len(trial.fixations):
        return trial.leave_out("no usable sample: too few lie between the losses to make a fixation")
    if not _starts_in_first_fixation(trial):
        return trial.leave_out(f"first saccade not seen: no fixation from 0.00 to {trial.fixations[0, 0]:.2f} s")
    for number, (before, after) in enumerate(itertools.pairwise(trial.fixations), 1):
        left, arrived = max(before[1], 0), after[0]
        is_unseen = arrived - left > _LONGEST_SACCADE
        if math.dist(before[2:], after[2:]) < least_saccade or (before[1] < 0 and not is_unseen):
            continue
        if arrived >= trial.duration:
            return trial.leave_out(f"no saccade: none led to a fixation within its duration, {trial.duration:g} s")
        if is_unseen:
            return trial.leave_out(f"first saccade not seen: no fixation from {left:.2f} to {arrived:.2f} s")
        trial.viewed = number
        return None
    return trial.leave_out(f"no saccade: none of {least_saccade:g}° or more led to a fixation after the onset")


def _starts_in_first_fixation(trial: Trial) -> bool:
    """If the eye was elsewhere at the onset, the saccade out of its first known fixation is not its first."""
    start, _, *place = trial.fixations[0]
    if start <= 0 or not len(trial.time):
        return bool(start <= _LATEST_START)
    opening = trial.trace[abs(trial.time - max(trial.time[0], 0)) <= 0.01 + np.diff(trial.time).min() / 2]
    opening = opening[~np.isnan(opening[:, 0])]
    return start <= _LONGEST_SACCADE and len(opening) > 0 and math.dist(np.median(opening, axis=0), place) < 1


def _trial_table(trials: list[Trial], cut: patches.Patches) -> pa.Table:
    rows = []
    for trial in trials:
        donor = cut.donors.get(trial)
        viewed = [None] * 4 if trial.viewed is None else trial.fixations[trial.viewed].tolist()
        rows.append([trial.name, trial.image, *viewed, donor and donor.name, trial.reason])
    numbers = dict.fromkeys(("start", "end", "x", "y"), pa.float64())
    schema = pa.schema({"trial": "str", "image": "str", **numbers, "control_trial": "str", "reason": "str"})
    return pa.table(list(zip(*rows, strict=True)), schema=schema)


def _fixation_table(trials: list[Trial]) -> pa.Table:
    rows = [(trial, number) for trial in trials for number in range(len(trial.fixations))]
    return pa.table(
        {
            "trial": pa.array([trial.name for trial, _ in rows], pa.string()),
            **dict(zip(("start", "end", "x", "y"), np.vstack([t.fixations for t in trials]).T, strict=True)),
            "viewed": pa.array([number == trial.viewed for trial, number in rows], pa.bool_()),
        }
    )


def _shard(cut: patches.Patches, origins: dict[Trial, Trial], listed: Roles) -> pa.Table:
    """Each trial's patch of the photograph that ``origins`` gives it, with its row of the table of trials."""
    theirs = listed.carried().take(pa.array([t.row for t in origins], pa.int64()))
    own = {
        "id": pa.array([trial.name for trial in origins], pa.string()),
        "cut_from": pa.array([origin.image for origin in origins.values()], pa.string()),
        "patch": pa.array([cut.files[pair] for pair in origins.items()], pa.large_binary()),
    }
    usual = {"trial": own["id"], "image": pa.array([trial.image for trial in origins], pa.string())}
    names = [field.name for field in carried_fields(theirs.schema, own)]
    return pa.table({"id": own["id"]} | usual | dict(zip(names, theirs.columns, strict=True)) | own)
