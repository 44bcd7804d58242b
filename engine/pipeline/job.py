"""A job whose result is held in memory, as a table or as arrays."""

import functools
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pixmetrics.core.errors import UnreadableError, require
from pixmetrics.core.threads import cores, in_order
from pixmetrics.images.arrays import like
from pixmetrics.kernels.team import namespace
from pixmetrics.pipeline import devices
from pixmetrics.pipeline.scoring import Scored, Scorer
from pixmetrics.pipeline.settings import Settings
from pixmetrics.sources import Inputs
from pixmetrics.sources.base import Mark, Rows, Survey, rows_of, surveyed
from pixmetrics.sources.loose import Loose

if TYPE_CHECKING:
    import pyarrow as pa


class Job:
    """An unreadable source raises, unless ``persevere``: then it is listed in ``unreadable``."""

    def __init__(
        self, images: Any, settings: Settings, device: str, workers: int | None, *, persevere: bool = False
    ) -> None:
        self.settings, self.persevere = settings, persevere
        self.inputs = Inputs(images, settings)
        self.home = self.inputs.home
        # Work on a caller's GPU arrays stays on the calling thread, which owns their stream.
        self.workers = 1 if self.home.is_gpu else cores(workers)
        self.unreadable: list[str] = []
        self.surveys: list[Survey] = []
        threads = self.workers if len(self.inputs.sources) > 1 else 1
        for survey in in_order(functools.partial(surveyed, settings=settings), self.inputs.sources, threads):
            if isinstance(survey, UnreadableError):
                self._note(survey)
            elif not survey.rows:
                self.inputs.passed_over += 1
            self.surveys.append(survey if isinstance(survey, Survey) else Survey(0))
        self.total = sum(survey.rows for survey in self.surveys)
        self.inputs.require_rows(self.total or len(self.unreadable))
        self.device = devices.choose(device, self.home)

    def _note(self, error: UnreadableError) -> None:
        if not self.persevere:
            raise error
        self.unreadable.append(str(error))

    def stream(self) -> Iterator[Rows]:
        for source, survey in zip(self.inputs.sources, self.surveys, strict=True):
            try:
                yield from rows_of(source, 0, survey.rows, Mark(), self.settings) if survey.rows else ()
            except UnreadableError as error:
                self._note(error)

    def results(self, progress: bool) -> Iterator[Scored]:
        results = Scorer(self.settings, self.device, self.workers).run(self.stream(), self.total)
        if progress:
            from pixmetrics.core.progress import track

            results = track(results, self.total, lambda scored: len(scored.rows), from_first=True)
        return results

    def table(self, *, progress: bool = False) -> "pa.Table":
        from pixmetrics.results.tables import METADATA_KEY, common_columns, tabulate

        carried = common_columns(self.surveys)
        with self.home.active():
            table = tabulate(self.results(progress), self.settings, self.device, carried, self.inputs.sources)
        if self.unreadable:
            record = json.loads(table.schema.metadata[METADATA_KEY]) | {"unreadable": self.unreadable}
            table = table.replace_schema_metadata({METADATA_KEY: json.dumps(record)})
        return table

    def arrays(self) -> dict[str, Any]:
        scorer = Scorer(self.settings, self.device, self.workers, self.home)
        with self.home.active():
            groups = [group for scored in scorer.run(self.stream(), self.total) for group in scored.whole()]
            if not groups:  # an empty batch still has columns, with the right shapes
                batches = [source.rows.images for source in self.inputs.sources if isinstance(source, Loose)]
                groups = scorer.score(Rows([], [], batches[0] if batches else np.empty((0, 1, 1, 3), np.uint8))).groups

            columns = {}
            for name, first in groups[0].items():
                alike = all(group[name].shape[1:] == first.shape[1:] for group in groups)
                require(alike, f"{name} differs in shape between these images: choose a size, or take them one by one")
                columns[name] = like(namespace(first).concatenate([group[name] for group in groups]), self.inputs.model)
            return columns
