"""Reading a few known rows of a source, and as little else as its format allows."""

import itertools
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from pixmetrics.sources.base import Bookmark, Reading, RowCount, Source
from pixmetrics.sources.generated import Generated
from pixmetrics.sources.rows import Rows
from pixmetrics.sources.tables import Parquet
from pixmetrics.sources.tars import Tar

_NEAR = 256  # rows that are quicker to pass over than a count is to make


def look_up(
    source: Source, ids: Mapping[int, str], reading: Reading, row_count: RowCount | None = None
) -> Iterator[tuple[int, Rows]]:
    """Each of these rows that the source has, alone, with its key in ``ids``.

    A key is where the row is expected. Rows that are not there are sought by their ids, in one pass.
    ``row_count`` saves making one, which for a tar means reading every header.
    """
    with source.reporting_errors():
        if isinstance(source, Generated):
            for place, name in ids.items():
                one = replace(source, options=replace(source.options, rows=name.rpartition("#")[2]))
                yield place, next(one.read(0, 1, Bookmark(), reading))
            return

        missing = dict(ids)
        if max(ids) < _NEAR or (isinstance(source, Tar) and source.location.lower().endswith("gz")):
            row_count = RowCount(0)  # from the start, where a compressed archive must begin anyway
        for start, stop, mark in _runs(source, sorted(ids), row_count or source.count_rows(reading)):
            for place, (rows, k) in enumerate(_each(source.read(start, stop, mark, reading)), start):
                if missing.get(place) == rows.ids[k]:
                    del missing[place]
                    yield place, rows[k : k + 1]

        places = {name: place for place, name in missing.items()}
        if not places:
            return
        first = source.count_rows(reading).bookmark_before(0)  # it knows whether names that repeat were told apart
        for rows, k in _each(source.read(0, sys.maxsize, first, reading)):
            if rows.ids[k] in places:
                yield places.pop(rows.ids[k]), rows[k : k + 1]
                if not places:
                    return


def _each(batches: Iterator[Rows]) -> Iterator[tuple[Rows, int]]:
    return ((rows, k) for rows in batches for k in range(len(rows)))


def _runs(source: Source, places: list[int], row_count: RowCount) -> Iterator[tuple[int, int, Bookmark]]:
    """Ranges that cover the places. Tar and Parquet are read on from a mark, so places that share one share a range."""
    streams = isinstance(source, Tar | Parquet)
    for _, sharing in itertools.groupby(places, lambda place: row_count.bookmark_before(place) if streams else place):
        run = list(sharing)
        yield run[0], run[-1] + 1, row_count.bookmark_before(run[0])


def mask_files(mask: object) -> Iterator[object]:
    """What a figure must not replace."""
    return Path(mask).rglob("*") if isinstance(mask, str | Path) and Path(mask).is_dir() else iter([mask])
