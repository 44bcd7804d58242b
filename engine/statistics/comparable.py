"""Which columns of some results can be compared, and what could mislead if they are."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pixmetrics.core.errors import require
from pixmetrics.core.options import unknown
from pixmetrics.core.text import listed
from pixmetrics.metrics.builtin import KNOWN, SETS
from pixmetrics.results.provenance import differences
from pixmetrics.results.reading import Result

Names = str | Iterable[str] | None

_SCALE_RATIO = 1.5  # of the groups' median sides, from which they are said to differ


def shared_columns(results: list[Result], metrics: Names, exclude: Iterable[str | None] = ()) -> list[str]:
    """The columns that ``metrics`` names, or else every score that all the results have."""
    # A column that is text in one result, as a stray cell makes it, is not passed over: reading it names the cell.
    named = dict.fromkeys(results[0].find(name) for result in results for name in result.measures)
    shared = [name for name in named if name and all(result.find(name) for result in results)]
    exclude = [results[0].find(name) for name in exclude if name]
    if metrics is None:
        kept = {name for result in results for name in result.kept}
        chosen = [name for name in shared if name not in {*kept, *exclude}]
        require(chosen, f"{listed([result.name for result in results])} have no column of scores in common")
        return chosen
    chosen = []
    for name in metrics.replace(",", " ").split() if isinstance(metrics, str) else metrics:
        name = name if name in KNOWN else results[0].find(name) or name
        members = [c.name for c in KNOWN[name].columns if c.name in shared] if name in KNOWN else []
        if name in SETS and name not in shared:
            usual = {column.name for metric in SETS[name] for column in metric.columns}
            members = [c for c in shared_columns(results, None, exclude) if name == "all" or c in usual]
        if not members and name not in shared:
            raise unknown("shared column", name, shared)
        chosen += members or [name]
    require(chosen, "choose at least one metric")
    return list(dict.fromkeys(chosen))


def require_alike(results: Sequence[Result], columns: list[str]) -> None:
    """Refuse results that differ in a setting on which these columns depend."""
    recorded = [result for result in results if result.settings]
    scales = {result.settings.get("ensemble", {}).get("scale", result.name) for result in recorded}
    cure = "score both sets in one run, and compare them with --by"
    require("ensemble" not in columns or len(scales) < 2, f"ensemble scores are relative to their own run: {cure}")
    distinct: list[Result] = []
    for result in recorded:
        if all(result.settings != other.settings for other in distinct):
            for other in distinct:
                changed = differences(_deciding(other.settings, columns), _deciding(result.settings, columns))
                require(not changed, f"{other.name} was scored with {changed}, unlike {result.name}: score them alike")
            distinct.append(result)


def _deciding(settings: dict[str, Any], columns: list[str]) -> dict[str, Any]:
    """Those settings on which the values of ``columns`` depend."""
    idle = {name for name, metric in KNOWN.items() if not any(column.name in columns for column in metric.columns)}
    idle -= {"fc6"} if {"similarity", "ensemble"} & set(columns) else set()
    harmless = ("max_pixels", "value_range", "weights")  # these say how to read the input, or where a file is
    options = {
        group: {name: value for name, value in values.items() if name not in harmless}
        for group, values in settings.get("options", {}).items()
        if group not in idle
    }
    if "similarity" in columns:  # the targets are known by their hash, since their name may be anything
        options["similar"] = {k: value for k, value in settings.get("similar", {}).items() if k != "targets"}
    keys = ["size", "tiles"] + ["seed"] * ("parts" not in idle)
    record = {key: settings[key] for key in keys if key in settings}
    record["versions"] = {name: text for name, text in settings.get("versions", {}).items() if name not in idle}
    return record | {"options": options, "percentiles_of": settings.get("percentiles_of")}


def unchecked(results: Sequence[Result]) -> list[str]:
    """Notes on the results that have no settings, or failed rows."""
    notes = []
    for result in results:
        if not result.settings:
            notes.append(f"{result.name} does not record its settings, so they were not checked.")
        if result.find("error") and (failed := len(errors := result.text("error")) - errors.null_count):
            notes.append(f"Failed rows left out of {result.name}: {failed:,}.")
    return notes


def unlike_sizes(results: Sequence[Result]) -> list[str]:
    """A note, if the images of one result were much larger than those of another."""
    sides = []
    for result in results:
        if result.find("width") and result.find("height"):
            shorter = np.minimum(result.numbers("width"), result.numbers("height"))
            if not np.isnan(shorter).all():
                sides.append((np.nanmedian(shorter), result.name))
    if not sides or max(sides)[0] < _SCALE_RATIO * min(sides)[0]:
        return []
    size = next((result.settings.get("size", "native") for result in results if result.settings), "native")
    how = "differ much in size" if size == "native" else f"were scaled very differently to reach {size} pixels"
    medians = " and ".join(f"{side:,.0f} in {name}" for side, name in (min(sides), max(sides)))
    return [f"The images {how}: the median shorter side is {medians}. That alone changes most scores."]
