"""The images that a curator may want to drop, with the commands that drop them."""

import shlex
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pixmetrics.core.errors import PixmetricsError
from pixmetrics.core.text import warn
from pixmetrics.curation.duplicates import HASH_COLUMNS, originals_of
from pixmetrics.kernels.team import Array
from pixmetrics.pictures.groups import Group
from pixmetrics.results.reading import Result

_SHOWN = 6


class Fault(NamedTuple):
    title: str
    meaning: str
    limits: dict[str, float]
    """An image has the fault if any of these columns is above its limit."""


BLANK = Fault("Blank", "Nearly all of the image has no detail.", {"flat_share": 0.98})
FAULTS = (
    BLANK,
    Fault("Blurred", "Little of the image is sharp.", {"blur": 0.5}),
    Fault(
        "Clipped",
        "Much of the image is pure white or black. A plain backdrop counts too.",
        {"clipped_light": 0.25, "clipped_dark": 0.25},
    ),
    Fault("Blocky", "The blocks of a harsh JPEG show.", {"blockiness": 1.5}),
)


class Exhibit(NamedTuple):
    group: Group
    row: int
    label: str
    value: float | None = None


class Gallery(NamedTuple):
    title: str
    meaning: str
    counts: dict[Group, int]
    exhibits: dict[Group, list[Exhibit]]
    commands: list[str]


def galleries(groups: list[Group]) -> list[Gallery]:
    """Those for which some group has the columns. Surrogates and tiles are not there to be dropped."""
    groups = [group for group in groups if not {"surrogate", "tile_row"} & {*group.table.column_names}]
    found = [*(_faulty(fault, groups) for fault in FAULTS), _copies(groups)]
    return [gallery for gallery in found if gallery.counts]


def _faulty(fault: Fault, groups: list[Group]) -> Gallery:
    """From the worst image to the mildest, so that the limit can be judged. A blank image is shown only as blank."""
    gallery, names = Gallery(fault.title, fault.meaning, {}, {}, []), list(fault.limits)
    has_gaps = False
    for group in (group for group in groups if all(name in group.numbers for name in names)):
        excess = _excess(fault, group)
        has_gaps |= bool(np.isnan(excess).any(axis=0).sum() > group.failed)
        worst = np.nan_to_num(excess).max(axis=0)
        rows = np.flatnonzero(worst > 0)
        gallery.counts[group] = len(rows)
        if fault is not BLANK and all(name in group.numbers for name in BLANK.limits):
            rows = rows[~(_excess(BLANK, group)[0, rows] > 0)]
        shown = _spread(rows[np.argsort(-worst[rows], kind="stable")], _SHOWN)
        causes = {row: names[np.nanargmax(excess[:, row])] for row in shown}
        gallery.exhibits[group] = [Exhibit(group, row, name, group.numbers[name][row]) for row, name in causes.items()]
    # A row whose condition is null would be dropped too, though nothing is known against it.
    terms = (f"{f'coalesce({name}, 0)' if has_gaps else name} <= {limit}" for name, limit in fault.limits.items())
    condition = " AND ".join(terms)
    gallery.commands.extend(f'pixmetrics select {name} --where "{condition}" -o kept/' for name in _names(gallery))
    return gallery


def _excess(fault: Fault, group: Group) -> Array:
    return np.array([group.numbers[name] - limit for name, limit in fault.limits.items()])


def _copies(groups: list[Group]) -> Gallery:
    gallery = Gallery("Duplicates", "Each copy is shown after the image that is kept in its place.", {}, {}, [])
    for result in dict.fromkeys(group.result for group in groups):
        parts = [group for group in groups if group.result is result]
        if not all(map(result.find, HASH_COLUMNS)):
            continue
        try:
            originals = originals_of([result], "hash")
        except PixmetricsError as error:  # as when a spreadsheet has rounded a hash
            warn(f"Copies are not shown, as {error}.")
            continue
        for group in parts:
            rows = np.flatnonzero(originals[group.rows] != group.rows)
            gallery.counts[group], gallery.exhibits[group] = len(rows), []
            kept, firsts = np.unique(originals[group.rows[rows]], return_index=True)
            for k in _spread(np.arange(len(kept)), _SHOWN // 2):
                home = next(part for part in parts if kept[k] in part.rows)
                gallery.exhibits[group].append(Exhibit(home, int(home.rows.searchsorted(kept[k])), "kept"))
                gallery.exhibits[group].append(Exhibit(group, int(rows[firsts[k]]), "copy"))
    for name in _names(gallery):
        gallery.commands.append(f"pixmetrics duplicates {name} --method hash -o copies.parquet")
        gallery.commands.append(f"pixmetrics select {name} --table copies.parquet --where keep -o kept/")
    return gallery


def _spread(rows: Array, most: int) -> list[int]:
    return [int(row) for row in rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(int)]]


def _names(gallery: Gallery) -> list[str]:
    """The results that have something to drop, as a shell needs them."""
    return list(dict.fromkeys(_argument(group.result) for group, count in gallery.counts.items() if count))


def _argument(result: Result) -> str:
    is_file = result.name.isprintable() and (result.files or Path(result.name).suffix)
    return shlex.quote(f"./{result.name}" if result.name.startswith("-") else result.name) if is_file else "SCORES"
