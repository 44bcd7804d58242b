"""Any table that a user has, as Arrow, and its columns by name."""

import os
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.tables import sheets
from pixmetrics.tables.headers import alike as alike
from pixmetrics.tables.matlab import METADATA_KEY, as_column, read_mat
from pixmetrics.tables.strays import without_strays

_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType


def read_table(source: Any, what: str = "the table") -> pa.Table:
    """A table in plain types, as docs/tables.md describes.

    Args:
        source: The path of a CSV, workbook, Parquet, Arrow or MAT file; a data frame; or a dict of columns.
        what: Names it in errors, unless it is a path.

    Returns:
        Its columns. Those of CSV and workbooks are all text, for ``cells`` to make names or numbers of.
    """
    is_path = isinstance(source, str | os.PathLike)
    what = os.fspath(source) if is_path else what
    try:
        table = _read_file(Path(source)) if is_path else _from_memory(source)
        for name, count in Counter(table.column_names).items():
            require(count == 1, f"{what} has two columns named {name!r}: rename one")
        table = table if (schema := plain_schema(table.schema)) == table.schema else table.cast(schema)
        is_tidy = isinstance(source, pa.Table) or METADATA_KEY in (table.schema.metadata or {})
        return table if is_tidy else without_strays(table, what)
    except PixmetricsError:
        raise
    except (pa.ArrowException, OSError, TypeError, ValueError) as error:
        raise PixmetricsError(f"{what} cannot be read as a table: {one_line(error)}") from error


def file_of(path: str | os.PathLike[str]) -> Path:
    """The file that holds a table: ``book.xlsx`` for ``book.xlsx#Trials``."""
    book = os.fspath(path).rpartition("#")[0]
    return Path(book if book.lower().endswith(sheets.WORKBOOK_SUFFIXES) and not Path(path).exists() else path)


def find(names: Collection[str], name: str) -> str | None:
    """The column of this name, or else the one that differs from it only in case, spaces, dashes and underscores."""
    found = [name] if name in names else alike(names, name)
    require(len(found) < 2, f"the column {name!r} could be {' or '.join(map(repr, found))}: spell it as the table does")
    return found[0] if found else None


def select(table: pa.Table, names: Collection[str], what: str = "the table") -> pa.Table:
    """These columns, however the table spells them, under the names that were asked for."""
    fields, known = [], table.column_names
    for name in names:
        require(found := find(known, name), f"{what} has no column {name!r}, only {', '.join(known)}")
        fields.append(table.field(found))
    schema = pa.schema((f.with_name(name) for f, name in zip(fields, names, strict=True)), table.schema.metadata)
    return pa.table([table[field.name] for field in fields], schema=schema)


def plain_schema(schema: pa.Schema) -> pa.Schema:
    """One type each for text and for lists, categories as their values, and decimals as doubles."""
    return pa.schema((field.with_type(_plain_type(field.type)) for field in schema), schema.metadata)


def _plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if isinstance(kind, _LISTS):
        return pa.list_(kind.value_field.with_type(_plain_type(kind.value_type)))
    if pa.types.is_decimal(kind) or kind == pa.float16():
        return pa.float64() if pa.types.is_decimal(kind) else pa.float32()
    return pa.string() if kind in (pa.large_string(), pa.string_view()) else kind


def _read_file(path: Path) -> pa.Table:
    file = file_of(path)
    require(file.is_file(), f"no such table: {str(file)!r}")
    match file.suffix.lower():
        case ".parquet" | ".pq":
            import pyarrow.parquet

            return pyarrow.parquet.read_table(file, partitioning=None, page_checksum_verification=True)
        case ".arrow" | ".arrows" | ".feather" | ".ipc":
            return _read_arrow(pa.memory_map(str(file)))
        case ".mat":
            return read_mat(file)
    return sheets.read_sheet(file, str(path)[len(str(file)) + 1 :])


def _read_arrow(file: pa.NativeFile) -> pa.Table:
    if file.read_at(6, 0) == b"ARROW1":
        return pa.ipc.open_file(file).read_all()
    streams = [pa.ipc.open_stream(file).read_all()]
    while file.tell() < file.size():  # some programs append one to another
        streams.append(pa.ipc.open_stream(file).read_all())
    return pa.concat_tables(streams)


def _from_memory(source: Any) -> pa.Table:
    if isinstance(source, Mapping):
        return pa.table({str(name): _column(values) for name, values in source.items()})
    return source if isinstance(source, pa.Table) else pa.table(source)


def _column(values: Any) -> Any:
    """Arrays of NumPy, torch and CuPy, with a list in each row if they have several axes."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = (values.double() if values.is_floating_point() else values).numpy()
    elif hasattr(values, "__cuda_array_interface__"):
        values = values.get()
    is_matrix = isinstance(values, np.ndarray) and values.ndim > 1
    return as_column(values.reshape(len(values), np.prod(values.shape[1:]))) if is_matrix else values
