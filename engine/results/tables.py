"""Scores as an Arrow table."""

import json
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics import __version__
from pixmetrics.core.errors import PixmetricsError, UnreadableError, one_line
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.record import Column
from pixmetrics.pipeline.devices import Device
from pixmetrics.pipeline.scoring import Scored
from pixmetrics.pipeline.settings import IDENTITY, Settings
from pixmetrics.sources.base import Rows, Source, Survey

METADATA_KEY = b"pixmetrics"
IDENTITY_FIELDS = [pa.field(name, pa.int32() if name in ("width", "height") else pa.string()) for name in IDENTITY]
_ROWS = 8192  # in a record batch


def common_columns(surveys: Iterable[Survey]) -> pa.Schema:
    """Types that hold the kept columns of every source."""
    try:
        return pa.unify_schemas(
            [pa.schema([]), *(s.carried for s in surveys if s.carried)], promote_options="permissive"
        )
    except pa.ArrowException as error:
        raise PixmetricsError(f"the columns to keep differ between shards: {one_line(error)}") from error


def carried_fields(carried: pa.Schema, taken: Collection[str]) -> list[Any]:
    return [field.with_name(f"input_{field.name}") if field.name in taken else field for field in carried]


def carried_arrays(rows: Rows, carried: pa.Schema) -> list[Any]:
    try:
        return [column.combine_chunks() for column in rows.carried.cast(carried).columns] if carried else []
    except pa.ArrowException as error:
        raise UnreadableError(f"{rows.sources[0]} has a column to keep of another type: {one_line(error)}") from error


def size_arrays(sizes: Array) -> list[Any]:
    """The ``width`` and ``height`` columns."""
    return [pa.array(side, pa.int32(), mask=side == 0) for side in sizes.T[::-1]]


def tabulate(
    results: Iterable[Scored],
    settings: Settings,
    device: Device,
    carried: pa.Schema,
    sources: Iterable[Source],
    extra: Iterable[Column] = (),
) -> pa.Table:
    """``extra`` are columns that the results hold besides those of the metrics."""
    columns = [*settings.columns, *extra]
    scores = [
        pa.field(
            c.name,
            pa.list_(pa.type_for_alias(c.dtype)) if c.vector else pa.float64(),
            metadata={"null_if": c.null_if} if c.null_if else None,
        )
        for c in columns
    ]
    kept = carried_fields(carried, [*IDENTITY, *(field.name for field in scores)])
    record = {"version": __version__, "device": device.kind, "hardware": device.hardware, **settings.record()}
    for source in sources:
        record |= source.provenance()
    schema = pa.schema([*IDENTITY_FIELDS, *kept, *scores], {METADATA_KEY: json.dumps(record, default=str)})

    batches = []
    for rows, errors, sizes, groups in merged(results, _ROWS, carried):
        succeeded = np.array([error is None for error in errors])
        arrays = [rows.sources, rows.ids, errors, *size_arrays(sizes), *carried_arrays(rows, carried)]
        arrays += [_column(column, [group[column.name] for group in groups], succeeded) for column in columns]
        batches.append(pa.record_batch(arrays, schema=schema))
    return pa.Table.from_batches(batches, schema)


def from_rows(rows: list[dict[str, Any]]) -> pa.Table:
    """A small table, in which NaN is null."""
    names = rows[0] if rows else ()
    return pa.table({name: pa.array(np.array([row[name] for row in rows]), from_pandas=True) for name in names})


def merged(results: Iterable[Scored], least: int, carried: pa.Schema) -> Iterator[Scored]:
    """Join results until each has at least that many rows."""
    run: list[Scored] = []
    count = 0
    for scored in chain(results, [None]):
        if scored:
            run.append(scored)
            count += len(scored.rows)
        if run and (count >= least or not scored):
            rows, errors, sizes, groups = zip(*run, strict=True)
            kept = (
                pa.concat_tables(pa.table(carried_arrays(r, carried), carried.names) for r in rows) if carried else None
            )
            names = Rows([s for r in rows for s in r.sources], [i for r in rows for i in r.ids], None, None, kept)
            yield Scored(names, list(chain(*errors)), np.concatenate(sizes), list(chain(*groups)))
            run, count = [], 0


def _column(column: Column, groups: list[Array], succeeded: Array) -> Any:
    values = np.concatenate([np.empty(0), *(group.ravel() for group in groups)], dtype=column.dtype)
    if not column.vector:
        spread = np.full(len(succeeded), np.nan)
        spread[succeeded] = values
        return pa.array(spread, mask=np.isnan(spread))
    lengths = np.zeros(len(succeeded) + 1, np.int32)
    lengths[1:][succeeded] = [group[0].size for group in groups for _ in group]
    return pa.ListArray.from_arrays(lengths.cumsum(dtype=np.int32), values, mask=pa.array(~succeeded))
