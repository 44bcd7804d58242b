"""Reading a few known rows of a source, and as little else as its format allows."""

import itertools
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace

from pixmetrics.corpus.run import _mark_before
from pixmetrics.settings import Settings
from pixmetrics.sources.archives import Tar
from pixmetrics.sources.base import READ_ROWS, Mark, Rows, Source, Survey
from pixmetrics.sources.generated import Generated
from pixmetrics.sources.tables import Parquet


def look_up(source: Source, ids: Mapping[int, str], settings: Settings) -> Iterator[tuple[int, Rows]]:
    """Each of these rows that the source has, alone, with its key in ``ids``.

    A key is where the row is expected. Rows that are not there are sought by their ids, in one pass.
    """
    with source.blamed():
        if isinstance(source, Generated):
            for place, name in ids.items():
                one = replace(source, options=replace(source.options, rows=name.rpartition("#")[2]))
                yield place, next(one.read(0, 1, Mark(), settings))
            return

        missing = dict(ids)
        for start, stop, mark in _runs(source, sorted(ids), settings):
            for place, (rows, k) in enumerate(_each(source.read(start, stop, mark, settings)), start):
                if missing.get(place) == rows.ids[k]:
                    del missing[place]
                    yield place, rows[k : k + 1]

        places = {name: place for place, name in missing.items()}
        for rows, k in _each(source.read(0, sys.maxsize, Mark(), settings)) if places else ():
            if rows.ids[k] in places:
                yield places.pop(rows.ids[k]), rows[k : k + 1]
                if not places:
                    return


def _each(batches: Iterator[Rows]) -> Iterator[tuple[Rows, int]]:
    return ((rows, k) for rows in batches for k in range(len(rows)))


def _runs(source: Source, places: list[int], settings: Settings) -> Iterator[tuple[int, int, Mark]]:
    """Ranges that cover the places. Tar and Parquet are read on from a mark, so places that share one share a range."""
    is_compressed = isinstance(source, Tar) and source.location.lower().endswith("gz")  # it has to start at the start
    survey = Survey(0) if is_compressed or places[-1] < READ_ROWS else source.survey(settings)
    streams = isinstance(source, Tar | Parquet)
    for _, sharing in itertools.groupby(places, lambda place: _mark_before(survey, place) if streams else place):
        run = list(sharing)
        yield run[0], run[-1] + 1, _mark_before(survey, run[0])
