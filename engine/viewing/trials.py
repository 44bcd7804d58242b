"""The two tables of an experiment, as trials in seconds and degrees."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow.compute as pc

from pixmetrics.core.errors import require
from pixmetrics.kernels.team import Array
from pixmetrics.viewing.roles import Roles

EYE_ROLES = ("trial", "time", "x", "y", "start", "end", "duration")
TRIAL_ROLES = ("trial", "image", "onset", "offset_x", "offset_y", "size", "width", "height", "duration")

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6}
_FARTHEST = 90  # degrees from the centre. Beyond lie only the codes with which trackers mark a loss.


@dataclass(frozen=True)
class Units:
    y: Literal["up", "down"]
    time_unit: Literal["s", "ms", "us"]
    per_degree: tuple[float, float]
    centre: tuple[float, float]
    lost: float | None

    def __post_init__(self) -> None:
        require(min(self.per_degree) > 0, "per_degree must be above 0")

    @property
    def down(self) -> int:
        return 1 if self.y == "down" else -1

    def degrees(self, positions: Array) -> Array:
        """(N, 2) from the screen's centre, with NaN for lost samples."""
        degrees = (positions - self.centre) / self.per_degree
        is_lost = ~np.asarray((abs(degrees) <= _FARTHEST).all(1))
        if self.lost is not None or any(self.centre):
            is_lost |= (positions == (self.lost or 0)).all(1)
        return np.where(is_lost[:, None], np.nan, degrees)


@dataclass(eq=False)
class Trial:
    """Times are seconds from the onset. Positions are degrees from the screen's centre, in the user's directions."""

    name: str
    row: int | None = None  # in the table of trials
    image: str | None = None
    path: Path | None = None
    offset: Array = field(default_factory=lambda: np.zeros(2))
    sides: tuple[float, float, float] = (math.nan,) * 3  # the width, the height and the longer, where they were given
    onset: float = 0  # on the tracker's clock
    duration: float = math.inf
    time: Array = field(default_factory=lambda: np.empty(0))
    trace: Array = field(default_factory=lambda: np.empty((0, 2)))
    fixations: Array = field(default_factory=lambda: np.empty((0, 4)))  # start, end, x, y
    viewed: int | None = None  # the fixation that follows the first saccade
    reason: str | None = None  # for leaving it out: a cause that can be counted, a colon, and the details

    def leave_out(self, reason: str) -> None:
        self.reason = self.reason or reason

    def extent(self, shape: tuple[int, ...]) -> Array:
        """The width and height in degrees of a photograph of this (H, W)."""
        pixels, (*given, longer) = np.array(shape[1::-1], float), self.sides
        scales = np.append(given / pixels, longer / pixels.max())
        return np.where(np.isnan(given), pixels * scales[~np.isnan(scales)][0], given)


def read_trials(eye: Roles, listed: Roles, units: Units, images: Path) -> list[Trial]:
    """The listed trials in order, and then any that only the eye's table has."""
    from_first = listed.given.get("onset") == "first" and not listed.find("first")
    trials = _listed(listed, units, images, from_first)
    is_samples = "time" in eye.given or ("start" not in eye.given and ("time" in eye or "start" not in eye))
    clocks = ["time"] if is_samples else ["start", "duration" if "duration" in eye and "end" not in eye else "end"]
    keys = eye.text("trial").dictionary_encode()
    columns, faults = zip(*map(eye.numbers, [*clocks, "x", "y"]), strict=True)
    times, positions = np.column_stack(columns[:-2]), units.degrees(np.column_stack(columns[-2:]))
    if clocks[-1] == "duration":
        times = times.cumsum(1)

    numbers = keys.indices.fill_null(len(keys.dictionary)).to_numpy()  # rows between trials have none
    groups = np.split(numbers.argsort(kind="stable"), np.bincount(numbers).cumsum())
    rows_of = dict(zip(keys.dictionary.to_pylist(), groups, strict=False))
    names = {trial.name for trial in trials}
    unlisted = [
        Trial(name, reason=f"not listed: {listed.name} has no row for it") for name in rows_of if name not in names
    ]
    require(
        len(unlisted) < len(rows_of),
        f"{eye.name} and {listed.name} have no trial in common: the first has {', '.join(list(rows_of)[:3]) or 'none'}"
        f", and the second {', '.join(trial.name for trial in trials[:3]) or 'none'}",
    )
    wrong = {row: fault for column in faults for row, fault in column.items()}
    for trial in trials:
        rows = rows_of.get(trial.name, np.empty(0, int))
        for row in wrong.keys() & rows.tolist() if wrong else ():
            trial.leave_out(f"bad value: in {eye.name}, {wrong[row]}")
        rows = rows[~np.isnan(times[rows]).all(1)]
        if is_samples:
            rows = rows[_samples(times[rows, 0], ~np.isnan(positions[rows, 0]))]
        if not len(rows):
            trial.leave_out(f"no usable sample: {eye.name} has no row with a time for it")
        elif not trial.reason:
            trial.onset = times[rows[0], 0] if from_first else trial.onset
            _record(trial, rows, (times[rows] - trial.onset) / _PER_SECOND[units.time_unit], positions[rows])
    return trials + unlisted


def _listed(listed: Roles, units: Units, images: Path, from_first: bool) -> list[Trial]:
    names, files = listed.text("trial"), listed.text("image").to_pylist()
    repeated = {entry["values"] for entry in pc.value_counts(names).to_pylist() if entry["counts"] > 1}
    sides = [role for role in ("width", "height", "size") if role in listed]
    sides = [role for role in sides if role in listed.given] or sides or ["size"]
    is_clear = "size" not in sides or len(sides) == 1
    require(is_clear, f"{listed.name} has {' and '.join(sides)}: name the one in degrees, as {listed.flag} size=size")
    roles = ["offset_x", "offset_y", *sides] if from_first else ["onset", "offset_x", "offset_y", *sides]
    if "duration" in listed:
        roles.append("duration")
    columns = {role: listed.numbers(role) for role in roles}
    trials = []
    for row, (name, file) in enumerate(zip(names.to_pylist(), files, strict=True)):
        trials.append(trial := Trial(name or f"in row {row + 1}", row, file))
        values = {role: float(numbers[row]) for role, (numbers, _) in columns.items()}
        for role, value in {"trial": name, "image": file, **values}.items():
            if role in columns and row in columns[role][1]:
                trial.leave_out(f"bad value: in {listed.name}, {columns[role][1][row]}")
            elif value is None or value != value:
                trial.leave_out(f"missing value: {listed.name} gives it no {listed.names[role]}")
            elif role in sides and not 0 < values[role] < 2 * _FARTHEST:
                trial.leave_out(f"bad value: its {listed.names[role]}, {value:g}, is not a size in degrees")
        if name in repeated:
            trial.leave_out("listed twice: if two columns together name a trial, give them as trial=subject+trial")
        if file and not trial.reason:
            trial.path = images / (file if (images / file).exists() else file.replace("\\", "/"))
            trial.offset = np.array([values["offset_x"], values["offset_y"]])
            trial.sides = values.get("width", math.nan), values.get("height", math.nan), values.get("size", math.nan)
            trial.onset = values.get("onset", 0)
            trial.duration = values.get("duration", math.inf) / _PER_SECOND[units.time_unit]
    return trials


def _samples(times: Array, is_seen: Array) -> Array:
    """The places of the samples, in order. A row with no position is a lost one if it fills a gap among the others.

    Otherwise it is a message, which trackers log between samples and often a little out of turn.
    """
    seen = times[is_seen]
    steps = np.diff(seen)
    if is_seen.all() or (steps < 0).any() or not steps.any():
        return np.arange(len(times))
    gaps = np.concatenate([[np.inf], steps, [np.inf]])[np.searchsorted(seen, times)]
    places = np.flatnonzero(is_seen | ((gaps > 1.5 * np.median(steps[steps > 0])) & ~np.isin(times, seen)))
    return places[times[places].argsort(kind="stable")]


def _record(trial: Trial, rows: Array, times: Array, positions: Array) -> None:
    """Give a trial its samples, whose times are (N, 1), or its fixations, (N, 2), unless they cannot be right."""
    steps, is_samples = np.diff(times.ravel()), times.shape[1] == 1
    backwards = np.flatnonzero((np.diff(times[:, 0], prepend=-np.inf) < 0) | (times[:, -1] < times[:, 0]))
    lengths = steps if is_samples else steps[::2]
    usual = np.median(lengths[lengths > 0]) if (lengths > 0).any() else math.nan
    least, most = (1 / 20_000, 1 / 10) if is_samples else (0.01, 10)
    is_valid = ~np.isnan(positions[:, 0])
    if len(backwards):
        trial.leave_out(f"time runs backwards: in row {rows[backwards[0]] + 1} of the eye's table")
    elif not is_valid.any() or math.isnan(usual):
        trial.leave_out(f"no usable sample: all are lost, at one time, or beyond {_FARTHEST}° (see --per-degree)")
    elif not is_samples and not (is_whole := is_valid & ~np.isnan(times).any(1)).all():
        trial.leave_out(f"missing value: the fixation in row {rows[is_whole.argmin()] + 1} lacks a time or a position")
    elif not least <= round(usual, 9) <= most:
        what = f"{1 / usual:,.3g} samples a second" if is_samples else f"fixations of {usual:.3g} s"
        trial.leave_out(f"unlikely times: they mean {what}, so check --time-unit")
    elif times[0, 0] > (0.1 if is_samples else 1) or times[-1, -1] <= 0:
        span = f"{times[0, 0]:+,.3f} to {times[-1, -1]:+,.3f} s"
        trial.leave_out(
            f"onset not recorded: the eye's times run from {span} after it, so check that they share a clock"
        )
    elif is_samples:
        is_new = np.append(True, steps > 0)  # fast trackers repeat a timestamp of whole milliseconds
        trial.time, trial.trace = times[is_new, 0], positions[is_new]
    else:
        trial.fixations = np.column_stack([times.round(9), positions])
