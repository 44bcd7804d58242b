"""Tables in memory: a Hugging Face ``Dataset``, an Arrow table or a data frame, of images or of their paths."""

import contextlib
import os
import sys
import uuid
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import pyarrow as pa

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.sources.base import Source
from pixmetrics.sources.columns import FILE, Layout, holds_images
from pixmetrics.sources.folders import IMAGE_SUFFIXES
from pixmetrics.sources.memory import MEMORY, images_in
from pixmetrics.sources.storage import Stamp
from pixmetrics.sources.tables import Table
from pixmetrics.tables.reading import plain_schema

HELD: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
"""The tables that were scored and that the user still has, by a token in their results, so that ``select`` finds them.
Only those that cannot be changed in place are here."""

_ROWS = 256  # that are taken from a table at once


def _is_dataset(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("datasets"), "Dataset", ()))


def is_frame(value: Any, column: str | None) -> bool:
    """A ``Dataset`` with a transform, or of arrays, is not one: it is read sample by sample, like any other."""
    if isinstance(value, getattr(sys.modules.get("datasets"), "DatasetDict", ())):
        raise PixmetricsError(
            f"this data set has splits ({', '.join(cast(Any, value))}): choose one, as in data['train']"
        )
    if _is_dataset(value):
        first = value.with_format("arrow", [column] if column in value.column_names else None)[:_ROWS]
        is_readable = any(map(holds_images, first.schema)) or _path_columns(first)
        return bool(is_readable) and value.format["type"] != "custom"
    return hasattr(value, "__arrow_c_stream__") and hasattr(value, "columns")


def objects_in(frame: Any, column: str | None) -> list[Any] | None:
    """The cells of a data frame's column of PIL images or arrays, which Arrow cannot hold. None if it has none."""
    if _is_dataset(frame) or isinstance(frame, pa.Table | pa.RecordBatch) or not len(frame):
        return None
    firsts = {name: next(iter(frame[name])) for name in frame.columns if column in (None, name)}
    found = {name: cell for name, cell in firsts.items() if hasattr(cell, "getbands") or getattr(cell, "ndim", 0) > 1}
    return images_in({name: list(frame[name]) for name in found}, column)[0] if found else None


def _path_columns(table: pa.Table) -> list[str]:
    """Those in which most of the first rows name images. An ``id`` is taken only if there is no other."""
    found = []
    for name, kind in zip(table.column_names, plain_schema(table.schema).types, strict=True):
        cells = list(filter(None, table[name][:_ROWS].to_pylist())) if kind == pa.string() else []
        if sum(cell.lower().endswith(IMAGE_SUFFIXES) for cell in cells) > len(cells) / 2:
            found.append(name)
    return [name for name in found if name != "id"] or found


def path_column(table: pa.Table, column: str | None, name: str) -> str:
    """Which column names the images."""
    found = [column] if column and column in table.column_names else _path_columns(table)
    require(found, f"{name} has no column of images or of their paths, only {', '.join(table.column_names)}")
    require(len(found) == 1, f"{name} has several columns of paths ({', '.join(found)}): name one with --column")
    return found[0]


@dataclass(frozen=True)
class Frame(Table):
    """A position is a row's number. Its paths are the user's own, so they may lead anywhere on this machine."""

    token: str
    rows: Any = field(compare=False)
    """Slices of it are Arrow tables."""
    paths: str | None
    """The column of paths, if the images are not in the table."""

    @classmethod
    def of(cls, given: Any, column: str | None) -> "Frame":
        if _is_dataset(given):
            rows, size = given.with_format("arrow"), given.data.nbytes * len(given) // max(len(given.data), 1)
        else:
            rows = _as_arrow(given)
            size = rows.get_total_buffer_size()
        first = rows[:_ROWS]
        is_held = any(holds_images(field) for field in first.schema if column in (None, field.name))
        paths = None if is_held or not len(rows) else path_column(first, column, "the table")
        token = next((token for token, held in HELD.items() if held is given), uuid.uuid4().hex)
        if _is_dataset(given) or isinstance(given, pa.Table):
            HELD[token] = given
        return cls(MEMORY, "", (size, ""), token, rows, paths)

    def identity(self) -> Stamp:
        return Source.identity(self)

    def provenance(self) -> dict[str, Any]:
        return {f"held as {self.name}": self.token}

    def _slice(self, start: int, stop: int) -> pa.Table:
        table = self.rows[start:stop]
        if not self.paths:
            return table
        paths = table[self.paths].cast(pa.string()).combine_chunks()
        files = pa.StructArray.from_arrays([pa.nulls(len(paths), pa.binary()), paths], fields=list(FILE))
        return table.set_column(table.column_names.index(self.paths), self.paths, files)

    def _schema(self) -> pa.Schema:
        schema = self._slice(0, 1).schema
        return schema.with_metadata(self.rows.features.arrow_schema.metadata) if _is_dataset(self.rows) else schema

    def _batches(self, position: int, layout: Layout, *, names_only: bool) -> Iterator[tuple[int, pa.RecordBatch]]:
        for start in range(position, len(self.rows), _ROWS):
            for index, batch in enumerate(self._slice(start, start + _ROWS).to_batches()):
                yield 0 if index else start, batch


def _as_arrow(frame: Any) -> pa.Table:
    if hasattr(frame, "select_dtypes"):  # pandas, whose cells may be Path objects
        frame = frame.copy(deep=False)
        for name in frame.select_dtypes(object, exclude="string"):
            with contextlib.suppress(StopIteration):
                if isinstance(next(iter(frame[name].dropna())), os.PathLike):
                    frame[name] = frame[name].map(os.fspath, na_action="ignore")
    try:
        return pa.table(frame)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise PixmetricsError(f"the table of images cannot be read: {one_line(error)}") from error
