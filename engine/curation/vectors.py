"""A result's embeddings as one matrix."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.builtin import KNOWN
from pixmetrics.results.reading import Result
from pixmetrics.tables.cells import is_number, trimmed

_BLOCK = 1024


def embedding_of(result: Result) -> str | None:
    """``fc6``, or else the only list of floats that no built-in metric made."""
    if result.find("fc6"):
        return "fc6"
    ours = {column.name for metric in KNOWN.values() for column in metric.columns}
    lists = (field for field in result.schema if _is_list(field.type) and field.name not in ours)
    names = [field.name for field in lists if pa.types.is_floating(field.type.value_type)]
    require(len(names) < 2, f"{result.name} has several embeddings: choose one of {', '.join(names)} with --embedding")
    return names[0] if names else None


def vectors_of(result: Result, column: str, dtype: type = np.float32) -> tuple[Array, Array]:
    """The numbers of the rows that have a list in this column, and those lists as a matrix."""
    name = result.find(column) or ""
    require(name, f"{result.name} has no column {column!r}")
    rows: list[Array] = [np.empty(0, np.int64)]
    matrix: Array = np.empty((0, 0), dtype)
    start, filled, count = 0, 0, sum(map(len, result.batches(result.schema.names[:1])))
    for batch in result.batches([name], _BLOCK):
        cells = _as_lists(batch[name], f"in {result.name}, {name}")
        if lists := cells.drop_null():
            lengths = {*pc.unique(pc.list_value_length(lists)).to_pylist(), *matrix.shape[1 : 1 + len(matrix)]}
            require(
                len(lengths) == 1 and 0 not in lengths,
                f"in {result.name}, {name}'s lists are empty or differ in length",
            )
            matrix = matrix if filled else np.empty((count, lengths.pop()), dtype)  # joining blocks would need it twice
            values = lists.flatten().to_numpy(zero_copy_only=False)
            matrix[filled : filled + len(lists)] = values.reshape(len(lists), matrix.shape[1])
            filled += len(lists)
            rows.append(start + np.flatnonzero(cells.is_valid()))
        start += len(batch)
    return np.concatenate(rows), matrix[:filled]


def _as_lists(cells: Any, where: str) -> Any:
    """CSV holds a list as text, such as ``[1, 2]``."""
    if cells.type == pa.string():
        items = pc.split_pattern(pc.replace_substring_regex(trimmed(cells), r"[\[\] ]", ""), ",")
        try:
            cells = items.cast(pa.list_(pa.float32()))
        except pa.ArrowInvalid:
            raise PixmetricsError(f"{where} must hold lists of numbers") from None
    require(_is_list(cells.type) and is_number(cells.type.value_type), f"{where} must hold flat lists of numbers")
    return cells


def _is_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))
