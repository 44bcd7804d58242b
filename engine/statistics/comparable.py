"""Which columns of some results can be compared, and what could mislead if they are."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.options import unknown
from pixmetrics.core.text import listed
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.builtin import KNOWN, SETS
from pixmetrics.results.provenance import differences
from pixmetrics.results.reading import Result

Names = str | Iterable[str] | None

_SCALE_RATIO = 1.5  # of the groups' median sides or areas, from which they are said to differ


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
            raise _not_shared(name, results, shared)
        chosen += members or [name]
    require(chosen, "choose at least one metric")
    return list(dict.fromkeys(chosen))


def _not_shared(name: str, results: list[Result], shared: list[str]) -> PixmetricsError:
    for metric in KNOWN.values():
        columns = [column.name for column in metric.columns if name in (metric.name, column.name)]
        lacking = [result.name for result in results if not any(map(result.find, columns))]
        if columns and lacking:
            return PixmetricsError(f"{lacking[0]} has no column {columns[0]}: score with -m {metric.name}")
    return unknown("shared column" if len(results) > 1 else "column of numbers", name, shared)


def require_alike(results: Sequence[Result], columns: list[str], *, any_size: bool = False) -> None:
    """Refuse results that differ in a setting on which these columns depend."""
    recorded = [result for result in results if result.settings]
    scales = {result.settings.get("ensemble", {}).get("scale", result.name) for result in recorded}
    cure = "score both sets in one run, and compare them with --by"
    require("ensemble" not in columns or len(scales) < 2, f"ensemble scores are relative to their own run: {cure}")
    distinct: list[Result] = []
    for result in recorded:
        if all(result.settings != other.settings for other in distinct):
            for other in distinct:
                changed = differences(*(_deciding(each.settings, columns, any_size) for each in (other, result)))
                require(not changed, f"{other.name} was scored with {changed}, unlike {result.name}: score them alike")
            distinct.append(result)


def _deciding(settings: dict[str, Any], columns: list[str], any_size: bool) -> dict[str, Any]:
    """Those settings on which the values of ``columns`` depend."""
    idle = {name for name, metric in KNOWN.items() if not any(column.name in columns for column in metric.columns)}
    if "similarity" in columns or "ensemble" in columns:
        idle.discard("fc6")
    harmless = ("max_pixels", "value_range", "weights")  # these say how to read the input, or where a file is
    options = {
        group: {name: value for name, value in values.items() if name not in harmless}
        for group, values in settings.get("options", {}).items()
        if group not in idle
    }
    if "similarity" in columns:  # the targets are known by their hash, since their name may be anything
        options["similar"] = {k: value for k, value in settings.get("similar", {}).items() if k != "targets"}
    hashes = settings.get("reference_hashes", {})  # of percentiles, since two references may have one name
    options["reference"] = {column: hashes[column] for column in columns if column in hashes}
    matters = {"size": not any_size, "tiles": True, "frame": True, "seed": "parts" not in idle}
    record = {key: value for key, value in settings.items() if matters.get(key)}
    record["versions"] = {name: text for name, text in settings.get("versions", {}).items() if name not in idle}
    return record | {"options": options, "percentiles_of": settings.get("percentiles_of")}


def unchecked(results: Sequence[Result]) -> list[str]:
    """Notes on the results that have no settings, or failed rows."""
    notes = []
    for result in results:
        if not result.settings:
            notes.append(f"{result.name} does not record its settings, so they were not checked.")
        if failed := result.failed().sum():
            notes.append(f"Failed rows left out of {result.name}: {failed:,}.")
    return notes


def unlike_images(results: Sequence[Result]) -> list[str]:
    """Notes on differences in size and in masks, which are allowed but change the scores."""
    return _unlike_sizes(results) + _unlike_masks(results)


def _unlike_sizes(results: Sequence[Result]) -> list[str]:
    medians = _unlike_medians(
        {each.name: _sides(each) for each in results if each.find("width") and each.find("height")}
    )
    if not medians:
        return []
    size = next((result.settings.get("size", "native") for result in results if result.settings), "native")
    how = "differ much in size" if size == "native" else f"were scaled very differently to reach {size} pixels"
    side = "side of the frame" if any(map(_frames_objects, results)) else "shorter side"
    sides = " and ".join(f"{median:,.0f} in {name}" for median, name in medians)
    return [f"The images {how}: the median {side} is {sides}. That alone changes most scores."]


def _unlike_masks(results: Sequence[Result]) -> list[str]:
    recorded = [result for result in results if "size" in result.settings]
    masked = [result for result in recorded if "mask" in result.settings]
    if 0 < len(masked) < len(recorded):
        return [f"Masks were used only for {listed([each.name for each in masked])}. That alone changes many scores."]
    areas = {r.name: r.numbers("region_area") for r in masked if r.find("region_area") and not _frames_objects(r)}
    if medians := _unlike_medians(areas):
        shares = " and ".join(f"{median:.1%} in {name}" for median, name in medians)
        return [f"The masks differ much in size: the median area is {shares}. That alone changes some scores."]
    return []


def _frames_objects(result: Result) -> bool:
    return result.settings.get("frame") == "object"


def _sides(result: Result) -> Array:
    """Of the squares that were scored, before their resizing. That around an object is estimated from its area."""
    width, height = result.numbers("width"), result.numbers("height")
    if _frames_objects(result) and result.find("region_area"):
        return np.asarray(np.sqrt(result.numbers("region_area") * width * height))
    return np.asarray(np.minimum(width, height))


def _unlike_medians(by_name: dict[str, Array]) -> list[tuple[float, str]]:
    """The least and the greatest median, each with its name, if they are far apart."""
    medians = [(float(np.nanmedian(values)), name) for name, values in by_name.items() if not np.isnan(values).all()]
    are_apart = medians and max(medians)[0] > 0 and max(medians)[0] >= _SCALE_RATIO * min(medians)[0]
    return [min(medians), max(medians)] if are_apart else []
