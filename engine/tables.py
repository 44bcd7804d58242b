"""Scores as an Arrow table."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.devices import Device
from pixmetrics.kernels.team import Array
from pixmetrics.record import Column
from pixmetrics.scoring import Scored
from pixmetrics.settings import Settings
from pixmetrics.sources import Source

METADATA_KEY = b"pixmetrics"
_ROWS = 8192  # in a record batch


def schema(settings: Settings, device: Device) -> pa.Schema:
    from pixmetrics import __version__

    fields = [pa.field(name, pa.string()) for name in ("source", "id", "error")]
    fields += [pa.field(name, pa.int32()) for name in ("width", "height")]
    for column in settings.columns:
        kind = pa.list_(pa.float64()) if column.vector else pa.float64()
        fields.append(pa.field(column.name, kind, metadata={"null_if": column.null_if} if column.null_if else None))
    record = {"version": __version__, "device": device.kind, "hardware": device.hardware, **settings.record()}
    return pa.schema(fields, {METADATA_KEY: json.dumps(record, default=str)})


def tabulate(source: Source, results: Iterable[Scored], settings: Settings, device: Device) -> pa.Table:
    layout, batches, start = schema(settings, device), [], 0
    for scored in _merged(results):
        rows = slice(start, start := start + len(scored.errors))
        height, width = np.array(scored.sizes, np.int32).T
        scored_rows = np.array([error is None for error in scored.errors])
        arrays = [source.sources[rows], source.ids[rows], scored.errors]
        arrays += [pa.array(side, mask=side == 0) for side in (width, height)]
        arrays += [_column(c, [group[c.name] for group in scored.groups], scored_rows) for c in settings.columns]
        batches.append(pa.record_batch(arrays, schema=layout))
    return pa.Table.from_batches(batches, layout)


def _merged(results: Iterable[Scored]) -> Iterator[Scored]:
    merged = Scored([], [], [])
    for scored in results:
        for whole, part in zip(merged, scored, strict=True):
            whole += part  # type: ignore[operator]
        if len(merged.errors) >= _ROWS:
            yield merged
            merged = Scored([], [], [])
    if merged.errors:
        yield merged


def _column(column: Column, groups: list[Array], scored_rows: Array) -> Any:
    values = np.concatenate([np.empty(0), *(group.ravel() for group in groups)])
    if not column.vector:
        spread = np.full(len(scored_rows), np.nan)
        spread[scored_rows] = values
        return pa.array(spread, mask=np.isnan(spread))
    lengths = np.zeros(len(scored_rows) + 1, np.int32)
    lengths[1:][scored_rows] = [group[0].size for group in groups for _ in group]
    return pa.ListArray.from_arrays(lengths.cumsum(dtype=np.int32), values, mask=pa.array(~scored_rows))
