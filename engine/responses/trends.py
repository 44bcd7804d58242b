"""Whether scores rise or fall over generations, with the experiment as the observation."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import special, stats

from pixmetrics.core.errors import require
from pixmetrics.core.text import warn
from pixmetrics.kernels.team import Array
from pixmetrics.results.reading import Result
from pixmetrics.results.tables import from_rows
from pixmetrics.statistics.comparable import unchecked
from pixmetrics.statistics.comparison import adjusted
from pixmetrics.statistics.observations import codes_of, unit_medians
from pixmetrics.statistics.samples import LEVEL, symmetric_tail

_FEWEST = 6  # units, since five that all agree have p = 0.0625


class Course(NamedTuple):
    """Of one column in one unit."""

    steps: Array
    medians: Array
    rho: float
    variance: float
    """Of rho, if the unit's images were shuffled."""


def trends(result: Result, columns: list[str], over: str, unit: str) -> tuple[pa.Table, dict[str, list[Course]]]:
    """A row for each column, and the courses behind it."""
    steps, (units,) = result.numbers(over), codes_of([result], unit)
    order = np.flatnonzero(~np.isnan(steps) & (units >= 0))
    order = order[units[order].argsort(kind="stable")]
    members = np.split(order, np.flatnonzero(np.diff(units[order])) + 1)
    courses = {column: list(_courses(result.numbers(column), steps, members)) for column in columns}
    most = max(map(len, courses.values()))
    require(most, f"no {unit} of {result.name} has scores at two values of {over}, so there is no trend to test")
    notes = unchecked([result]) if result.settings else []
    if unknown := int((np.isnan(steps) & ~result.failed()).sum()):
        notes.append(f"Rows of {result.name} left out for want of {over}: {unknown:,}.")
    if most < _FEWEST:
        notes.append(f"With fewer than {_FEWEST} values of {unit}, no trend can reach p = {LEVEL}.")
    for note in notes:
        warn(note)
    rows = [_row(column, own) for column, own in courses.items()]
    for row, p in zip(rows, adjusted([row["p"] for row in rows]), strict=True):
        row["p_adjusted"] = p
    return from_rows(rows), courses


def _courses(values: Array, steps: Array, members: list[Array]) -> Iterator[Course]:
    for rows in members:
        rows = rows[~np.isnan(values[rows])]
        levels, numbers = np.unique(steps[rows], return_inverse=True)
        if len(levels) > 1:
            ranks = stats.rankdata([numbers, values[rows]], axis=1) - (len(rows) + 1) / 2
            rho = ranks[0] @ ranks[1] / (np.linalg.norm(ranks, axis=1).prod() or 1)
            yield Course(levels, unit_medians(values[rows], numbers)[0], float(rho), ranks[1].any() / (len(rows) - 1))


def _row(column: str, courses: list[Course]) -> dict[str, Any]:
    """The units must agree in sign, and their mean must lie beyond what shuffling their images would give.

    Signs alone mislead if generations differ in size and scores are mostly 0: a small one then usually looks lower.
    """
    count, rhos = len(courses), np.array([course.rho for course in courses] or [np.nan])
    first, last = np.array([course.medians[[0, -1]] for course in courses] or [np.full(2, np.nan)]).T
    half = special.stdtrit(count - 1, 1 - LEVEL / 2) * rhos.std(ddof=1) / count**0.5 if count > 1 else np.nan
    error = np.sqrt(sum(course.variance for course in courses)) / max(count, 1)
    half = np.maximum(half, special.ndtri(1 - LEVEL / 2) * error)
    p = 1.0 if count else np.nan
    if error:
        tails = symmetric_tail(rhos if rhos.sum() > 0 else -rhos), special.ndtr(-abs(rhos.mean()) / error)
        p = min(2 * max(tails), 1.0)
    low, high = np.clip([rhos.mean() - half, rhos.mean() + half], -1, 1)
    return {
        "metric": column, "rho": rhos.mean(), "rho_low": low, "rho_high": high, "p": p, "p_adjusted": np.nan,
        "units": count, "rising": int((rhos > 0).sum()),
        "first": np.median(first), "last": np.median(last), "change": np.median(last - first),
    }  # fmt: skip
