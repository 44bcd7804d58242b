"""Comparing results, column by column."""

import json
import string
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics import __version__
from pixmetrics.core.errors import require
from pixmetrics.core.options import unknown
from pixmetrics.core.text import warn
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.builtin import DEFAULT, KNOWN
from pixmetrics.pipeline.settings import IDENTITY, differences
from pixmetrics.results.reading import Result
from pixmetrics.results.tables import METADATA_KEY, from_rows
from pixmetrics.statistics import samples
from pixmetrics.statistics.observations import Observations

Names = str | Iterable[str] | None

_ADJUSTMENTS = ("benjamini-hochberg", "bonferroni")
_MOST_GROUPS = len(string.ascii_lowercase)
_SCALE_RATIO = 1.5  # of the groups' median sides, from which they are said to differ


def compare(
    a: Any,
    b: Any = None,
    *more: Any,
    by: str | None = None,
    unit: str | None = None,
    pair_by: str | None = None,
    metrics: Names = None,
    adjust: str = "benjamini-hochberg",
) -> pa.Table:
    """Effect sizes and rank tests for each score column. Positive means that ``a`` is larger than the baseline ``b``.

    Args:
        a, b, more: Results of scoring: tables, files or folders. Their settings must agree.
        by: A column that divides ``a`` alone into the groups, in the order of their first rows.
        unit: A column whose rows are not independent. Each of its values becomes one observation, their median.
        pair_by: A column that matches each row, or each unit, with one in every other group.
        metrics: Which metrics or columns. The default is every score that the results share.
        adjust: ``"benjamini-hochberg"`` or ``"bonferroni"``, over the columns compared.

    Returns:
        A row for each column, as docs/statistics.md lists. Failed rows are left out and counted.
    """
    if adjust not in _ADJUSTMENTS:
        raise unknown("adjustment", adjust, _ADJUSTMENTS)
    require((b is None) == (by is not None), "compare needs at least two results, or else one and --by")
    if by is None:
        results = [g if isinstance(g, Result) else Result(g, chr(ord("A") + k)) for k, g in enumerate((a, b, *more))]
    else:
        results = [Result(rows, name) for name, (_, rows) in Result(a).split(by, _MOST_GROUPS).items()]
    require(2 <= len(results) <= _MOST_GROUPS, f"there must be from 2 to {_MOST_GROUPS} groups, not {len(results)}")
    columns = _columns(results, metrics, exclude=(by, unit, pair_by))
    notes = _notes(results, columns)
    observations = Observations(results, unit, pair_by)
    rows = [row_of(column, *observations.of(column), are_matched=pair_by is not None) for column in columns]
    for result, letter in zip(results, string.ascii_lowercase, strict=False):
        require(pair_by or any(row[f"n_{letter}"] for row in rows), f"{result.name} has no row with a score")
    for result, count in zip(results, observations.unmatched, strict=False):
        notes += [f"Rows of {result.name} left out for want of a partner: {count:,}."] * bool(count)
    for note in notes:
        warn(note)
    test = (("rank-sum", "Kruskal-Wallis"), ("signed-rank", "Friedman"))[pair_by is not None][len(results) > 2]
    record = {"groups": [r.name for r in results], "test": test, "unit": unit, "pair_by": pair_by, "notes": notes}
    return table_of(rows, record, adjust)


def percentiles(images: Any, reference: Any, *, metrics: Names = None) -> pa.Table:
    """Each image's scores as percentiles of a reference corpus: the share below it, with ties counted as half."""
    results = [Result(images, "the images"), Result(reference, "the reference")]
    columns = _columns(results, metrics)
    for note in _notes(results, columns):
        warn(note)
    table = results[0].read([name for name in IDENTITY[:3] if name in results[0].schema.names])
    found = dict(zip(table.column_names, table.columns, strict=True))
    for column in columns:
        values, corpus = (result.numbers(column) for result in results)
        corpus = np.sort(corpus[~np.isnan(corpus)])
        twice = np.searchsorted(corpus, values) + np.searchsorted(corpus, values, "right")
        found[column] = pa.array(50 * twice / max(len(corpus), 1), mask=np.isnan(values) | (not len(corpus)))
    return pa.table(found, metadata=results[0].metadata(percentiles_of=results[1].name))


def row_of(column: str, groups: list[Array], left_out: list[int], *, are_matched: bool) -> dict[str, Any]:
    """The comparison of one column's observations. The second group is the baseline."""
    ordered = [np.sort(group) for group in groups]
    measure, given = (samples.matched, groups) if are_matched else (samples.independent, ordered)
    row: dict[str, Any] = {"metric": column, **measure(given[0], given[1])._asdict()}
    if len(groups) > 2:
        row["p"] = samples.several(groups, are_matched=are_matched)
    row["p_adjusted"] = np.nan
    for number, letter in enumerate(string.ascii_lowercase[: len(groups)]):
        median, error = samples.median_and_error(ordered[number])
        own = {"median": median, "se": error, "n": len(groups[number]), "left_out": left_out[number]}
        if number > 1:
            own |= {name: value for name, value in measure(given[number], given[1])._asdict().items() if name != "p"}
        row |= {f"{name}_{letter}": value for name, value in own.items()}
    return row


def table_of(rows: list[dict[str, Any]], record: dict[str, Any], adjust: str = _ADJUSTMENTS[0]) -> pa.Table:
    tested = [row for row in rows if not np.isnan(row["p"])]
    p = np.array([row["p"] for row in tested])
    if adjust == "bonferroni" or len(p) < 2:
        adjusted = np.minimum(p * len(p), 1)
    else:
        from scipy.stats import false_discovery_control

        adjusted = false_discovery_control(p)
    for row, value in zip(tested, adjusted, strict=True):
        row["p_adjusted"] = value
    metadata = {"version": __version__, "comparison": record | {"adjust": adjust}}
    return from_rows(rows).replace_schema_metadata({METADATA_KEY: json.dumps(metadata)})


def _columns(results: list[Result], metrics: Names, exclude: Iterable[str | None] = ()) -> list[str]:
    # A column that is text in one result, as a stray cell makes it, is not passed over: reading it names the cell.
    named = dict.fromkeys(results[0].find(name) for result in results for name in result.measures)
    shared = [name for name in named if name and all(result.find(name) for result in results)]
    exclude = [results[0].find(name) for name in exclude if name]
    if metrics is None:
        kept = {name for result in results for name in result.kept}
        chosen = [name for name in shared if name not in {*kept, *exclude}]
        require(chosen, f"{' and '.join(result.name for result in results)} have no column of scores in common")
        return chosen
    chosen = []
    for name in metrics.replace(",", " ").split() if isinstance(metrics, str) else metrics:
        name = name if name in KNOWN else results[0].find(name) or name
        members = [c.name for c in KNOWN[name].columns if c.name in shared] if name in KNOWN else []
        if name in ("all", "default") and name not in shared:
            usual = {column.name for metric in DEFAULT for column in metric.columns}
            members = [c for c in _columns(results, None, exclude) if name == "all" or c in usual]
        if not members and name not in shared:
            raise unknown("shared column", name, shared)
        chosen += members or [name]
    require(chosen, "choose at least one metric")
    return list(dict.fromkeys(chosen))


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
    keys = ["size"] + ["seed"] * ("parts" not in idle)
    record = {key: settings[key] for key in keys if key in settings}
    return record | {"options": options, "percentiles_of": settings.get("percentiles_of")}


def _notes(results: list[Result], columns: list[str]) -> list[str]:
    """Refuse results whose settings differ, and say what else could mislead."""
    notes: list[str] = []
    sides: dict[str, float] = {}
    recorded = [result for result in results if result.settings]
    scales = {result.settings.get("ensemble", {}).get("scale", result.name) for result in recorded}
    cure = "score both sets in one run, and compare them with --by"
    require("ensemble" not in columns or len(scales) < 2, f"ensemble scores are relative to their own run: {cure}")
    for number, result in enumerate(recorded):
        for other in recorded[:number]:
            changed = differences(_deciding(other.settings, columns), _deciding(result.settings, columns))
            require(not changed, f"{other.name} was scored with {changed}, unlike {result.name}: score them alike")
    for result in results:
        names = result.schema.names
        if not result.settings:
            notes.append(f"{result.name} does not record its settings, so they were not checked.")
        if "error" in names and (failed := sum(len(b) - b["error"].null_count for b in result.batches(["error"]))):
            notes.append(f"Failed rows left out of {result.name}: {failed:,}.")
        if "width" in names and "height" in names:
            shorter = np.minimum(result.numbers("width"), result.numbers("height"))
            sides |= {} if np.isnan(shorter).all() else {result.name: np.nanmedian(shorter)}
    if sides and max(sides.values()) >= _SCALE_RATIO * min(sides.values()):
        size = recorded[0].settings.get("size", "native") if recorded else "native"
        how = "differ much in size" if size == "native" else f"were scaled very differently to reach {size} pixels"
        medians = " and ".join(f"{side:,.0f} in {name}" for name, side in sides.items())
        notes.append(f"The images {how}: the median shorter side is {medians}. That alone changes most scores.")
    return notes
