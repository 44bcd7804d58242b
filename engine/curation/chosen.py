"""Reading just the chosen rows of a source, with the columns that they have there."""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from pixmetrics.core.errors import require
from pixmetrics.kernels.team import Array
from pixmetrics.sources.base import Bookmark, Reading, RowCount, Source, rows_of
from pixmetrics.sources.columns import FILE
from pixmetrics.sources.rows import Encoded, Failure, Piece, Pixels, Rows
from pixmetrics.sources.storage import Stamp


@dataclass(frozen=True)
class Chosen(Source):
    """Some rows of a source. Their images are files, and the images' column is carried along without its bytes."""

    whole: Source
    reading: Reading
    found: RowCount
    places: Array = field(compare=False)
    """In ``whole``, rising."""
    numbers: Array = field(compare=False)
    """The same rows, among the chosen ones."""
    image: str
    columns: pa.Schema
    features: dict[str, Any]
    """Of its columns, in ``datasets``."""
    state: Stamp

    def identity(self) -> Stamp:
        return self.state

    def count_rows(self, reading: Reading) -> RowCount:
        return RowCount(len(self.places))

    def read(self, start: int, stop: int, mark: Bookmark, reading: Reading) -> Iterator[Rows]:
        places = self.places[start:stop]
        row, end = int(places[0]), int(places[-1]) + 1
        for rows in rows_of(self.whole, row, end, self.found.bookmark_before(row), self.reading):
            first, last = places.searchsorted([row, row + len(rows)])
            wanted, row = places[first:last] - row, row + len(rows)
            if len(wanted):
                ids = [rows.ids[k] for k in wanted]
                pieces = [_as_file(rows[k : k + 1].images[0], self.name) for k in wanted]
                carried = rows.carried and rows.carried.take(wanted).cast(self.found.carried)
                own = dict(zip(carried.column_names, carried.columns, strict=True)) if carried else {}
                own[self.image] = with_bytes(own.get(self.image), ids, [None] * len(ids))
                yield Rows([self.name] * len(ids), ids, pieces, pa.table({n: own[n] for n in self.columns.names}))


def with_bytes(column: Any, ids: list[str], files: list[bytes | None]) -> pa.Array:
    """A column of images, of the same type, that holds these files. A new one has the ids as its paths."""
    if column is None:
        column = pa.array([{"path": name} for name in ids], FILE)
    if not pa.types.is_struct(column.type):
        return pa.array(files, column.type)
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    fields = list(column.type)
    parts = [pa.array(files, f.type) if f.name == "bytes" else column.field(f.name) for f in fields]
    return pa.StructArray.from_arrays(parts, fields=fields, mask=column.is_null())


def _as_file(piece: Piece, source: str) -> Piece:
    """Pixels have no original bytes, so they become a PNG, which loses nothing."""
    image = piece.content if isinstance(piece, Encoded) else None
    if isinstance(piece, Pixels) and piece.array.dtype == np.uint8 and isinstance(piece.array, np.ndarray):
        image = Image.fromarray(piece.array[0, ..., 0] if piece.array.shape[3] == 1 else piece.array[0])
    if isinstance(image, Image.Image):
        image.save(file := io.BytesIO(), "PNG")
        return Encoded(file.getvalue())
    cure = "write only the rows, with -o FILE.parquet"
    require(isinstance(piece, Encoded | Failure), f"{source} holds neither image files nor 8-bit pixels: {cure}")
    return piece
