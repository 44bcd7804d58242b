"""A job whose result is held in memory, as a table or as arrays."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import UnreadableError, require
from pixmetrics.core.outcome import Outcome
from pixmetrics.core.progress import track
from pixmetrics.core.threads import cores, in_order
from pixmetrics.images.arrays import is_array, like
from pixmetrics.kernels.team import namespace
from pixmetrics.pipeline import devices
from pixmetrics.pipeline.choice import choose
from pixmetrics.pipeline.settings import Settings
from pixmetrics.pipeline.stages import Done, Pipeline
from pixmetrics.pipeline.tabulating import tabulate
from pixmetrics.results.tables import common_columns
from pixmetrics.sources.base import RowCount, Source, count_or_error, rows_of
from pixmetrics.sources.inputs import Inputs
from pixmetrics.sources.masks import EMPTY, Stack, require_one_each
from pixmetrics.sources.memory import Memory
from pixmetrics.sources.rows import Pixels, Rows, numbered


class Job:
    """An unreadable source raises, unless ``skip_unreadable``: then it is listed in ``unreadable``.

    ``repeats`` and ``lazily`` are as for :class:`Inputs`. The ``total`` of a stream is None.
    """

    def __init__(
        self,
        images: Any,
        settings: Settings,
        device: str,
        workers: int | None,
        *,
        skip_unreadable: bool = False,
        repeats: bool = False,
        lazily: bool = True,
    ) -> None:
        self.settings, self._skip_unreadable, self._is_one_array = settings, skip_unreadable, is_array(images)
        self.unreadable: dict[str, str] = {}  # why, by the source's name
        self.home, self._model = devices.CPU, None  # where the arrays are, and one whose library results take after
        self._is_settled = False
        self.inputs = Inputs(images, settings, repeats=repeats, lazily=lazily, place=self._place)
        self._is_settled = True
        # Work on a caller's GPU arrays stays on the calling thread, which owns their stream.
        workers = 1 if self.home.is_gpu else cores(workers)
        sources = self.inputs.sources
        found = in_order(
            functools.partial(count_or_error, reading=settings), sources, workers if len(sources) > 1 else 1
        )
        self.row_counts = list(map(self._counted, sources, found))
        self.carried = common_columns(row_count.carried for row_count in self.row_counts)
        self.total = None if self.inputs.is_stream else sum(row_count.rows for row_count in self.row_counts)
        self.inputs.require_rows(self.total != 0 or len(self.unreadable))
        if isinstance(settings.mask, Stack):  # a shard that is skipped would leave each later image with another's
            require(not self.unreadable, next(iter(self.unreadable.values()), ""))
            settings.mask.require_count(self.total)
            self._skip_unreadable = False
        require_one_each(settings.mask, sources, settings)
        self._facts = {name: fact for source in sources for name, fact in source.provenance().items()}
        self.pipeline = Pipeline(settings, choose(device, self.home, settings.metrics), workers)

    def _place(self, array: Any) -> contextlib.AbstractContextManager[None]:
        home = devices.home_of(array)
        if not self._is_settled and (self._model is None or (home.is_gpu and not self.home.is_gpu)):
            self.home, self._model = home, array
        require(home.index in (None, self.home.index), "the images are on different devices: score each one's in turn")
        return self.home.active()

    def _counted(self, source: Source, row_count: RowCount | UnreadableError) -> RowCount:
        if isinstance(row_count, UnreadableError):
            self._note(source, row_count)
            return RowCount(0)
        is_empty = not row_count.rows and not isinstance(source, Memory)
        self.inputs.passed_over += row_count.passed_over or int(is_empty)
        return row_count

    def _note(self, source: Source, error: UnreadableError) -> None:
        if not self._skip_unreadable:
            raise error
        self.unreadable[source.name] = str(error)

    def stream(self) -> Iterator[Rows]:
        if not isinstance(stack := self.settings.mask, Stack):
            yield from self._unnumbered()
            return
        count = 0
        for rows in numbered(self._unnumbered()):
            count += len(rows)
            yield rows
        if count < len(stack.array):  # a loader that skips an image gives each later one another's mask
            stack.require_count(count)

    def _unnumbered(self) -> Iterator[Rows]:
        def read(source: Source, row_count: RowCount) -> Iterator[Rows]:
            try:
                yield from (
                    rows_of(source, 0, row_count.rows, row_count.bookmark_before(0), self.settings)
                    if row_count.rows
                    else ()
                )
            except UnreadableError as error:
                self._note(source, error)

        for source, row_count in zip(self.inputs.sources, self.row_counts, strict=True):
            yield from read(source, row_count)
        for source in self.inputs.remaining():
            self._facts |= source.provenance()
            yield from read(source, self._counted(source, count_or_error(source, self.settings)))

    def run(self, stages: Callable[[Rows], Done], *, progress: bool = False) -> Iterator[Done]:
        """Every row through these stages of the pipeline."""
        results = self.pipeline.run(stages, self.stream(), self.total)
        total = self.total and self.total * self.settings.multiple
        with self.home.active():
            for done in track(results, total, lambda d: len(d.rows), from_first=True) if progress else results:
                if self._is_one_array:  # its faults, such as a wrong range, are the caller's
                    done.whole(allowed=EMPTY)
                yield done

    def marked(self, table: pa.Table, **facts: Any) -> pa.Table:
        """A table of this job's rows, with how it was made."""
        unreadable = {"unreadable": list(self.unreadable.values())} if self.unreadable else {}
        return self.pipeline.provenance().mark(table, **self._facts, **facts, **unreadable)

    def table(self, *, progress: bool = False) -> pa.Table:
        self.settings = self.pipeline.settings = self.settings.for_sources(self.inputs.sources)
        results = self.run(self.pipeline.score, progress=progress)
        table = tabulate(results, self.settings.columns, self.carried, self.settings.tiles)
        if self.unreadable:  # a shard's damage may only show after some of its rows have been scored
            table = table.filter(pc.invert(pc.is_in(table["source"], pa.array(list(self.unreadable), pa.string()))))
        return self.marked(table)

    def outcome(self, rows: int, failed: int = 0) -> Outcome:
        outcome = Outcome(rows, failed, rows, self.inputs.passed_over, repeated=self.inputs.repeated)
        return outcome.noting(self.pipeline.remarks)

    def arrays(self) -> dict[str, Any]:
        self.pipeline.home = self.home
        with self.home.active():
            groups = [group for done in self.run(self.pipeline.score) for group in done.whole()]
            if not groups:  # an empty batch still has columns, with the right shapes
                empty = [source.rows.images for source in self.inputs.sources if isinstance(source, Memory)]
                pieces = empty[0] if empty else [Pixels(np.empty((0, 1, 1, 3), np.uint8))]
                groups = self.pipeline.score(Rows([], [], pieces)).groups

            columns = {}
            for name, first in groups[0].items():
                alike = all(group[name].shape[1:] == first.shape[1:] for group in groups)
                require(alike, f"{name} differs in shape between these images: choose a size, or take them one by one")
                joined = namespace(first).concatenate([group[name] for group in groups])
                grid = (len(joined) // self.settings.multiple, *(self.settings.tiles or ()))
                columns[name] = like(joined.reshape(*grid, *joined.shape[1:]), self._model)
            return columns
