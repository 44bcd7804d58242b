"""The sets of rows that a report shows side by side."""

import copy
import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from pixmetrics.core.colours import PALETTE
from pixmetrics.core.errors import require
from pixmetrics.core.text import printable
from pixmetrics.kernels.team import Array
from pixmetrics.results.reading import Result, numbered, text_of
from pixmetrics.results.tables import TILE
from pixmetrics.sources.folders import IMAGE_SUFFIXES

COLOURS = (*PALETTE[:6], "#7d62d1", "#97684a", "#6d9a2e", "#b8336a", "#5e7694", "#999999")  # on light or dark paper
MOST_GROUPS = len(COLOURS)
_OF_DUPLICATES = {"group", "keep", "copies"}  # the columns that `duplicates` gives, which are not scores


@dataclass(frozen=True, eq=False)
class Group:
    name: str
    result: Result
    table: pa.Table
    rows: Array
    """Each row's number in the result."""
    places: Array
    """Each row's number among the result's rows of its source: where that source should have it."""
    labels: tuple[str | None, ...] = ()
    """The columns that are used as names, and so are not scores."""

    @classmethod
    def of(cls, name: str, result: Result, labels: Iterable[str | None] = ()) -> "Group":
        table = result.read()
        require(len(table), f"{result.name} has no rows")
        (stored := copy.copy(result)).chosen = None  # rows that a condition left out still have places
        sources = numbered(text_of(table if result.chosen is None else stored.read(), "source"))[0]
        order, counts = sources.argsort(kind="stable"), np.bincount(sources)
        places = np.empty(len(sources), np.int64)
        places[order] = np.arange(len(sources)) - np.repeat(counts.cumsum() - counts, counts)
        places = places if result.chosen is None else places[result.chosen]
        return cls(
            name, result, table, np.arange(len(table)), places, tuple(result.find(label) for label in labels if label)
        )

    @functools.cached_property
    def stored(self) -> Array:
        """Each row's number in the result before any condition."""
        return self.rows if self.result.chosen is None else np.flatnonzero(self.result.chosen)[self.rows]

    def split(self, column: str) -> list["Group"]:
        """A group for each value, in the order in which they first appear."""
        parts = self.result.split(column, MOST_GROUPS).items()
        return [replace(self, name=name, table=t, rows=rows, places=self.places[rows]) for name, (rows, t) in parts]

    @functools.cached_property
    def failed(self) -> int:
        return len(self.table) - int(text_of(self.table, "error").null_count)

    @functools.cached_property
    def numbers(self) -> dict[str, Array]:
        """The numeric columns, scores first. NaN stands for null or infinity."""
        rows = Result(self.table, self.result.name)
        others = {*self.labels, *(_OF_DUPLICATES if _OF_DUPLICATES.issubset(self.table.column_names) else ())}
        names = (name for name in rows.measures if name not in others)
        return {name: rows.numbers(name) for name in sorted(names, key=self.result.kept.__contains__)}

    def scored(self) -> pa.Table:
        return self.table.filter(self.table["error"].is_null()) if self.failed else self.table

    def row(self, index: int) -> dict[str, Any]:
        """One row, whose scores are numbers, and whose ``source`` and ``id`` are text even if the table has none."""
        row: dict[str, Any] = self.table.slice(index, 1).to_pylist()[0]
        for column, values in self.numbers.items():
            if isinstance(row[column], str):
                row[column] = None if np.isnan(values[index]) else float(values[index])
        source, name = row.get("source"), row.get("id")
        return row | {"source": str(source or ""), "id": f"row {self.places[index]}" if name is None else str(name)}


Row: TypeAlias = tuple[Group, int]


def path_of(row: dict[str, Any]) -> str:
    """Which image a row of :meth:`Group.row` is."""
    path = f"{row['source'].rstrip('/')}/{row['id']}" if row["source"] else row["id"]
    return printable(path + "".join(f", {name} {row[name]}" for name in ("surrogate", *TILE) if name in row))


def _are_named(results: Any) -> bool:
    """Whether this is a dict of results, and not one of columns, such as ``measure`` returns."""
    return isinstance(results, Mapping) and not any(
        hasattr(v, "dtype") or isinstance(v, list) for v in results.values()
    )


def results_in(results: Any) -> list[Any]:
    if _are_named(results):
        return list(results.values())
    return list(results) if isinstance(results, list | tuple) else [results]


def groups_of(
    results: Any, by: str | None, *labels: str | None, where: str | None = None, table: Any = None
) -> list[Group]:
    """``labels`` are further columns that are used as names."""
    given = results_in(results)
    names = (r if isinstance(r, str | Path) else f"table {k}" for k, r in enumerate(given, 1))
    named = list(zip(map(str, results if _are_named(results) else names), given, strict=True))
    require(1 <= len(named) <= MOST_GROUPS, f"a report takes from 1 to {MOST_GROUPS} results")
    for name in (str(result) for result in given if isinstance(result, str | Path)):
        require(not name.lower().endswith(IMAGE_SUFFIXES), f"{name} is an image, not a result: try pixmetrics explain")
    groups = [Group.of(name, Result(result, name, where=where, table=table), (by, *labels)) for name, result in named]
    require(by is None or len(groups) == 1, "--by divides a single result: give only one")
    return groups if by is None else groups[0].split(by)
