"""A corpus's scores, as a folder of Parquet files."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow.parquet as pq

from pixmetrics.corpus.run import Product, Span, Task
from pixmetrics.pipeline import devices
from pixmetrics.pipeline.stages import Pipeline
from pixmetrics.pipeline.tabulating import tabulate
from pixmetrics.results.manifest import SEAL, Manifest
from pixmetrics.results.output import write_parquet
from pixmetrics.results.tables import IDENTITY
from pixmetrics.sources.base import Source
from pixmetrics.sources.rows import Rows

# A source is cut into this many parts, so that it can occupy many workers, within these limits on their rows.
_PARTS, _FEWEST_ROWS, _MOST_ROWS = 64, 256, 8192


@dataclass(frozen=True)
class Scores(Product):
    device: str
    kind, suffix, wants_cluster = "scores", ".parquet", True

    def record(self) -> dict[str, Any]:
        return self.settings.record()

    def divide(self, spans: list[Span], sources: dict[int, Source], manifest: Manifest) -> Iterator[list[Span]]:
        for number, start, stop in spans:
            rows = stop - start
            written = rows * self.multiple
            count = min(-(-written // min(max(-(-written // _PARTS), _FEWEST_ROWS), _MOST_ROWS)), rows)
            for bounds in itertools.pairwise(start + rows * k // count for k in range(count + 1)):
                yield [Span(number, *bounds)]

    def write(self, stream: Iterator[Rows], task: Task, file: IO[bytes]) -> None:
        pipeline = Pipeline(self.settings, devices.choose(self.device), task.threads, resumable=True)
        facts = {name: fact for source in task.sources for name, fact in source.provenance().items()}
        table = self._table(pipeline, stream, task)
        metadata = pipeline.provenance().metadata(**facts, **self._facts())
        write_parquet(table.replace_schema_metadata(metadata | {SEAL: task.seal}), file)

    def _facts(self) -> dict[str, Any]:
        return {}

    def _table(self, pipeline: Pipeline, stream: Iterator[Rows], task: Task) -> Any:
        return tabulate(pipeline.run(pipeline.score, stream, task.rows), self.settings.columns, task.carried)

    def inspect(self, part: Path) -> tuple[bytes, int]:
        footer = pq.read_metadata(part)
        errors = (footer.row_group(g).column(IDENTITY.index("error")) for g in range(footer.num_row_groups))
        return footer.metadata[SEAL], footer.num_rows - sum(column.statistics.null_count for column in errors)
