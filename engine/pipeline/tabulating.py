"""Finished rows as an Arrow table."""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import UnreadableError, one_line
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.record import Column
from pixmetrics.pipeline.stages import Done
from pixmetrics.results.tables import IDENTITY, IDENTITY_FIELDS, TILE, carried_fields
from pixmetrics.sources.rows import Rows

_ROWS = 8192  # in a record batch


def tabulate(
    results: Iterable[Done], columns: list[Column], carried: pa.Schema, tiles: tuple[int, int] | None = None
) -> pa.Table:
    """``carried`` gives the types of the kept columns. With ``tiles``, each image has a row for each."""
    head = [
        *IDENTITY_FIELDS,
        *carried_fields(carried, [*IDENTITY, *(TILE if tiles else ()), *(column.name for column in columns)]),
    ]
    chunks = []
    for rows, errors, sizes, groups in merged(results, _ROWS):
        succeeded = np.array([error is None for error in errors])
        arrays = [rows.sources, rows.ids, errors, *size_arrays(sizes), *carried_arrays(rows, carried)]
        chunk = pa.table(arrays, schema=pa.schema(head))
        for column in columns if groups else ():
            chunk = chunk.append_column(column.name, [_column(column, [g[column.name] for g in groups], succeeded)])
        chunks.append(chunk)
    table = pa.concat_tables(chunks or [pa.schema(head).empty_table()], promote_options="permissive")
    for column in columns if table.num_columns == len(head) else ():  # no row has scores, from which to take the types
        is_text = column.dtype == "hex" or (column.names and not column.dtype)
        kind = pa.string() if is_text else pa.type_for_alias(column.dtype or "float64")
        kind = pa.list_(kind) if column.vector and column.dtype != "hex" else kind
        table = table.append_column(column.name, [pa.nulls(len(table), kind)])
    notes = ({name: text for name in ("null_if", "meaning") if (text := getattr(c, name))} for c in columns)
    scores = [
        pa.field(c.name, table[c.name].type, metadata=note or None) for c, note in zip(columns, notes, strict=True)
    ]
    table = pa.table(table.columns, schema=pa.schema(head + scores))
    if tiles:
        places = np.unravel_index(np.arange(len(table)) % (tiles[0] * tiles[1]), tiles)
        for at, (name, place) in enumerate(zip(TILE, places, strict=True), len(IDENTITY)):
            table = table.add_column(at, name, [pa.array(place, pa.int32())])
    return table


def merged(results: Iterable[Done], least: int) -> Iterator[Done]:
    """Join results until each has at least that many rows."""
    run: list[Done] = []
    count = 0
    for done in chain(results, [None]):
        if done:
            run.append(done)
            count += len(done.rows)
        if run and (count >= least or not done):
            rows, errors, sizes, groups = zip(*run, strict=True)
            yield Done(Rows.join(rows), list(chain(*errors)), np.concatenate(sizes), list(chain(*groups)))
            run, count = [], 0


def carried_arrays(rows: Rows, carried: pa.Schema) -> list[pa.Array]:
    try:
        return [] if rows.carried is None else [column.combine_chunks() for column in rows.carried.cast(carried)]
    except pa.ArrowException as error:
        raise UnreadableError(f"{rows.sources[0]} has a column to keep of another type: {one_line(error)}") from error


def size_arrays(sizes: Array) -> list[pa.Array]:
    """The ``width`` and ``height`` columns."""
    return [pa.array(side, pa.int32(), mask=side == 0) for side in sizes.T[::-1]]


def _column(column: Column, groups: list[Array], succeeded: Array) -> pa.Array:
    """Numbers, or lists that are nested as deeply as the arrays are."""
    if column.dtype == "hex":
        texts = (row.tobytes().hex() for group in groups for row in group)
        return pa.array([next(texts) if is_there else None for is_there in succeeded], pa.string())
    if column.names:
        return _named(column, np.concatenate(groups), succeeded)
    values = np.concatenate([group.ravel() for group in groups])
    is_wide = values.dtype.kind in "iu" and values.itemsize == 8  # which float64 cannot hold
    values = values.astype(column.dtype or (values.dtype if is_wide else np.float64), copy=False)
    if not column.vector:
        spread = np.zeros(len(succeeded), values.dtype)
        spread[succeeded] = values
        return pa.array(spread, mask=~succeeded | np.isnan(spread))
    nested = pa.array(values)
    for axis in range(groups[0].ndim - 1, 0, -1):
        counts = [np.prod(group.shape[:axis]) for group in groups]
        lengths = np.repeat([group.shape[axis] for group in groups], counts)
        if axis == 1:
            lengths, found = np.zeros(len(succeeded), int), lengths
            lengths[succeeded] = found
        offsets = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
        nested = pa.ListArray.from_arrays(offsets, nested, mask=pa.array(~succeeded) if axis == 1 else None)
    return nested


def _named(column: Column, values: Array, succeeded: Array) -> pa.Array:
    """The name with each number. Of vectors of scores, the names that are above 0, or with a ``dtype`` the scores."""
    names, places = pa.array(column.names, pa.string()), pa.array(succeeded.cumsum() - 1, mask=~succeeded)
    if not column.vector:
        return names.take(np.nan_to_num(values).astype(int)).take(places)
    rows, numbers = np.nonzero(values > 0)
    numbers = numbers[np.lexsort((-values[rows, numbers], rows))]
    items = pa.array(values[rows, numbers].astype(column.dtype)) if column.dtype else names.take(numbers)
    return pa.ListArray.from_arrays(rows.searchsorted(np.arange(len(values) + 1)).astype(np.int32), items).take(places)
