"""A corpus's scores, as a folder of Parquet files that grow by rows and by columns."""

import contextlib
import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pixmetrics.core.errors import PixmetricsError, UnreadableError, one_line
from pixmetrics.core.text import warn
from pixmetrics.corpus.part import CRASHED, RETRYABLE, Part
from pixmetrics.corpus.writer import PartWriter, cut
from pixmetrics.kernels.team import Array
from pixmetrics.pipeline.choice import choose
from pixmetrics.pipeline.stages import Pipeline
from pixmetrics.pipeline.tabulating import tabulate
from pixmetrics.results.manifest import Manifest, Segment
from pixmetrics.results.output import write_parquet
from pixmetrics.results.tables import IDENTITY, JOINED
from pixmetrics.sources.base import Source

# Rows are cut into this many parts, so that they can occupy many workers, within these limits on a part's rows.
_PARTS, _FEWEST_ROWS, _MOST_ROWS = 64, 256, 8192


@dataclass(frozen=True)
class Scores(PartWriter):
    kind = "scores"

    @property
    def multiple(self) -> int:
        return self.settings.multiple

    def record(self) -> dict[str, Any]:
        return self.settings.record()

    def divide(
        self, segments: list[Segment], sources: dict[int, Source], manifest: Manifest
    ) -> Iterator[list[Segment]]:
        """Each shard by itself, but separate files together."""
        for _, alike in itertools.groupby(segments, lambda segment: -1 if segment.names else segment.source):
            run = list(alike)
            rows = sum(segment.rows for segment in run)
            written = rows * self.multiple
            rows_in_a_part = min(max(math.ceil(written / _PARTS), _FEWEST_ROWS), _MOST_ROWS)
            count = min(math.ceil(written / rows_in_a_part), rows)
            yield from [run] if count == 1 else cut(run, (rows * k // count for k in range(1, count + 1)))

    def score(self, part: Part, pipeline: Pipeline, chosen: Array) -> pa.Table:
        """The chosen rows of a part, with the pipeline's metrics."""
        results = part.through(functools.partial(pipeline.run, pipeline.score), chosen)
        return tabulate(results, pipeline.settings.columns, part.task.carried, self.settings.tiles)

    def clear(self, manifest: Manifest) -> None:
        if (joined := manifest.folder / JOINED).exists():
            warn(f"{manifest.folder} is changing, so it keeps its joined columns only if --table is given again.")
            joined.unlink(missing_ok=True)

    def facts(self) -> dict[str, Any]:
        """For a part's metadata."""
        return {}

    def write(self, part: Part, file: IO[bytes]) -> tuple[pa.Schema, pa.ChunkedArray]:
        pipeline = part.pipeline(self.settings, choose(self.device, metrics=self.settings.metrics))
        places = part.places()
        if places.max() >= 0 and not self._has_contested_name(part):
            table = self._grown(part, pipeline, places)
        else:
            table = self.score(part, pipeline, np.ones(len(places), bool))
        if types := part.task.types:
            table = _cast(table, types)
        facts = {name: fact for source, _ in part.task.reads for name, fact in source.provenance().items()}
        write_parquet(pipeline.provenance().mark(table, **facts, **self.facts()), file)
        return table.schema, table["error"]

    def _has_contested_name(self, part: Part) -> bool:
        """Whether columns come or go while a score and a kept column want one name. Old and new are joined by name."""
        assert part.before
        if part.before.recipes == part.task.recipes:
            return False
        now, before = {column.name for column in self.settings.columns}, pq.read_schema(part.task.path).names
        kept = set(part.task.carried.names) - {*IDENTITY}
        return any(name in now or f"input_{name}" in before for name in kept)

    def _grown(self, part: Part, pipeline: Pipeline, places: Array) -> pa.Table:
        """The part as it is to be, from what is still good of it. ``places`` says where it has each row, or −1."""
        assert part.before
        with pq.ParquetFile(part.task.path) as file:
            old, n = file.read(use_threads=False), self.multiple
        outdated = {name for name, recipe in part.task.recipes.items() if part.before.recipes.get(name) != recipe}
        is_new = places < 0
        failed = np.flatnonzero(old["error"].is_valid())
        errors = dict(zip((failed // n).tolist(), old["error"].take(failed).to_pylist(), strict=True))
        for row in np.flatnonzero(np.isin(places, list(errors))).tolist():
            error = errors[places[row]]
            if error.startswith(CRASHED) and not part.task.redo:
                part.blamed[row] = error
            is_new[row] = bool(outdated or RETRYABLE.search(error)) or (error.startswith(CRASHED) and part.task.redo)

        def spread(rows: Array) -> Array:
            return np.ravel(rows[:, None] * n + np.arange(n))

        fresh = self.score(part, pipeline, is_new)  # if it has no rows, it still has the columns in their order
        kept = old.take(spread(places[~is_new]))
        if outdated:
            settings = replace(self.settings, metrics=tuple(m for m in self.settings.metrics if m.name in outdated))
            kept = _widened(
                kept, self.score(part, part.pipeline(settings, pipeline.device), ~is_new), fresh.column_names
            )
        names = np.repeat(
            np.array([source.name for source, _ in part.task.reads], object),
            [segment.rows for _, segment in part.task.reads],
        )
        sources = pa.array(names[~is_new].repeat(n), pa.string())  # a source that has moved has a new name
        kept = kept.select(fresh.column_names).set_column(0, "source", sources)
        types = common_types([table.schema for table in (kept, fresh) if table["error"].null_count] or [kept.schema])
        order = np.argsort(np.concatenate([spread(np.flatnonzero(~is_new)), spread(np.flatnonzero(is_new))]))
        return pa.concat_tables([_cast(kept, types), _cast(fresh, types)]).take(order)


def _widened(old: pa.Table, added: pa.Table, names: list[str]) -> pa.Table:
    """``added``, with those of the named columns that only ``old`` has. A row that fails now loses its old scores."""
    for row in added.filter(added["error"].is_valid()).select(["source", "id", "error"]).to_pylist():
        if RETRYABLE.search(row["error"]):
            raise UnreadableError(f"{row['source']}/{row['id']} {row['error']}")
    sound = pa.array(np.arange(len(added)), mask=np.asarray(added["error"].is_valid()))
    for name in (name for name in names if name not in added.column_names):
        added = added.append_column(old.field(name), old[name].take(sound))
    return added


def common_types(schemas: list[pa.Schema]) -> pa.Schema:
    with _agreeing():
        return pa.unify_schemas(schemas, promote_options="permissive")


def _cast(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """A column with no values takes any type."""
    with _agreeing():
        columns = zip(table.columns, schema.types, strict=True)
        return pa.table(
            [pa.nulls(len(c), t) if c.null_count == len(c) else c.cast(t) for c, t in columns], schema=schema
        )


@contextlib.contextmanager
def _agreeing() -> Iterator[None]:
    try:
        yield
    except pa.ArrowException as error:
        cure = "give the metric a new version, and pass --redo"
        raise PixmetricsError(f"new scores do not fit the type of those stored ({one_line(error)}): {cure}") from error
