"""The columns that every result has, and those that it carries along."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.tables.matlab import METADATA_KEY as METADATA_KEY

IDENTITY = ("source", "id", "error", "width", "height")
IDENTITY_FIELDS = [pa.field(name, pa.int32() if name in ("width", "height") else pa.string()) for name in IDENTITY]
TILE = ("tile_row", "tile_column")  # follow those, in a result that has a row for each tile
JOINED = "_joined.parquet"  # in a result folder: the columns that were joined when it was scored, row for row
FEATURE_KEY = b"huggingface"  # in a kept field's metadata: its feature in `datasets`, such as a ClassLabel's names


def common_columns(schemas: Iterable[pa.Schema | None]) -> pa.Schema:
    """Types that hold the kept columns of every source."""
    given = list(filter(None, schemas))
    try:
        common = pa.unify_schemas([pa.schema([]), *given], promote_options="permissive")
    except pa.ArrowException as error:
        raise PixmetricsError(f"the columns to keep differ between shards: {one_line(error)}") from error
    for name in common.names:
        features = {(schema.field(name).metadata or {}).get(FEATURE_KEY) for schema in given} - {None}
        require(len(features) < 2, f"the numbers in {name} stand for other classes in some shards: take those apart")
    return common


def carried_fields(carried: pa.Schema, taken: Collection[str]) -> list[pa.Field]:
    return [field.with_name(f"input_{field.name}") if field.name in taken else field for field in carried]


def from_rows(rows: list[dict[str, Any]]) -> pa.Table:
    """A small table, in which NaN is null."""
    names = rows[0] if rows else ()
    return pa.table({name: pa.array(np.array([row[name] for row in rows]), from_pandas=True) for name in names})
