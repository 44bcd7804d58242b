"""Which columns of a table hold the images and their names, and how they become rows."""

import json
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import require
from pixmetrics.images.arrays import as_batch
from pixmetrics.images.options import ImageOptions
from pixmetrics.kernels.team import Array
from pixmetrics.results.facts import partitions
from pixmetrics.results.provenance import completed, differences
from pixmetrics.results.tables import FEATURE_KEY
from pixmetrics.sources.base import Reading, Source
from pixmetrics.sources.folders import IMAGE_SUFFIXES
from pixmetrics.sources.rows import Encoded, Failure, Piece, Pixels, Rows
from pixmetrics.sources.storage import is_url, public

PACKED_KEY = b"pixmetrics"  # in the metadata of a packed shard's image field
PACKED_FORMAT = 1
FILE = pa.struct({"bytes": pa.binary(), "path": pa.string()})  # as `datasets` stores an image

_NO_COLUMNS = pa.schema([])
_LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType


def _plain(kind: pa.DataType) -> pa.DataType:
    """Categories as their values, and views as what they show."""
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.large_binary()}.get(kind, kind)


def _is_text(kind: pa.DataType) -> bool:
    return _plain(kind) in (pa.string(), pa.large_string())


def _is_file(kind: pa.DataType) -> bool:
    """Whether each value is an image's file."""
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return _plain(kind) in (pa.binary(), pa.large_binary())


def holds_images(field: pa.Field) -> bool:
    """At any depth, so that none go unnoticed."""
    if len(_shape(field)) in (2, 3) or _is_file(field.type):
        return True
    return any(holds_images(field.type.field(child)) for child in range(field.type.num_fields))


def _shape(field: pa.Field) -> tuple[int, ...]:
    if isinstance(field.type, pa.FixedShapeTensorType):
        return tuple(field.type.shape)
    if pa.types.is_fixed_size_list(field.type):
        return tuple(json.loads((field.metadata or {}).get(b"shape", "[]")))
    return ()


def _carried(schema: pa.Schema, source: Source, reading: Reading) -> pa.Schema:
    if not reading.keep:
        return _NO_COLUMNS
    kinds = dict.fromkeys(partitions(public(source.location)), pa.string()) | {f.name: _plain(f.type) for f in schema}
    for column in reading.keep:
        require(column in kinds, f"{source.name} has no column {column!r}, only {', '.join(kinds)}")
    features = json.loads((schema.metadata or {}).get(FEATURE_KEY, "{}")).get("info", {}).get("features", {})
    classes = {c: {FEATURE_KEY: json.dumps(f)} for c, f in features.items() if "ClassLabel" in json.dumps(f)}
    return pa.schema(pa.field(column, kinds[column], metadata=classes.get(column)) for column in reading.keep)


@dataclass(frozen=True)
class Layout:
    source: Source
    reading: Reading
    schema: pa.Schema
    image: str
    shape: tuple[int, ...]  # of raw pixels; empty for encoded images
    is_packed: bool
    carried: pa.Schema

    @classmethod
    def of(cls, schema: pa.Schema, source: Source, reading: Reading) -> "Layout | None":
        """None if the table holds no images."""
        found = {field.name: field for field in schema if holds_images(field)}
        name, choices = reading.column, ", ".join(found)
        if not found:
            require(name not in schema.names, f"the column {name!r} of {source.name} is not of images")
            return None
        require(name or len(found) == 1, f"{source.name} has several image columns ({choices}): name one with --column")
        require(not name or name in found, f"{source.name} has no image column {name!r}, only {choices}")
        field = found[name or choices]
        is_usual = _shape(field) or _is_file(field.type.value_type if isinstance(field.type, _LISTS) else field.type)
        require(
            is_usual, f"the images of {source.name} lie deep within {field.name!r}: give them a column of their own"
        )

        packed = json.loads(field.metadata.get(PACKED_KEY, "{}")) if field.metadata else {}
        require(packed.get("format", 0) <= PACKED_FORMAT, f"{source.name} needs a newer pixmetrics")
        if "prepared" in packed:
            wanted = reading.preparation() | ({"size": packed["prepared"]["size"]} if reading.size == "native" else {})
            changed = differences(completed(packed["prepared"]), wanted)
            require(not changed, f"{source.name} holds pixels prepared with {changed}: use its settings, or pack again")
        return cls(source, reading, schema, field.name, _shape(field), bool(packed), _carried(schema, source, reading))

    @property
    def values(self) -> int:
        return math.prod(self.shape)

    @property
    def is_list(self) -> bool:
        return not self.shape and isinstance(self.schema.field(self.image).type, _LISTS)

    @property
    def _has_ids(self) -> bool:
        return "id" in self.schema.names and _is_text(self.schema.field("id").type)

    @property
    def naming(self) -> list[str]:
        """The columns that it takes to count the rows and to name them. A pack's paths are its ids."""
        has_paths = pa.types.is_struct(self.schema.field(self.image).type) and not self.is_packed
        names = [self.image] if has_paths or self.is_list else []
        return [*names, "id"] if self._has_ids else names

    @property
    def needed(self) -> list[str]:
        own = (["error", "height", "width"] if self.shape else ["error"]) if self.is_packed else []
        kept = [column for column in self.reading.keep if column in self.schema.names]
        return list(dict.fromkeys([self.image, *self.naming, *own, *kept]))

    def empty_lists(self, batch: pa.RecordBatch) -> int:
        return int((self._lengths(batch) == 0).sum()) if self.is_list else 0

    def flat(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """With a row for each image, where a row has a list of them."""
        if not self.is_list:
            return batch
        owners = np.repeat(np.arange(len(batch)), self._lengths(batch))
        others = {name: _as_plain(batch[name]).take(owners) for name in batch.schema.names if name != self.image}
        return pa.record_batch({self.image: batch[self.image].flatten(), **others})

    def _lengths(self, batch: pa.RecordBatch) -> Array:
        import pyarrow.compute

        return np.asarray(pyarrow.compute.list_value_length(batch[self.image]).fill_null(0))

    def ids(self, batch: pa.RecordBatch, first: int, *, id_first: bool = False) -> list[str]:
        """The image's path, else the row's id, else its number."""
        nothing = [None] * len(batch)
        paths = _part(batch[self.image], "path") if self.image in self.naming else nothing
        given = batch["id"].to_pylist() if self._has_ids else nothing
        file = self.source.name.rpartition("/")[2]
        choices = zip(given, paths, strict=True) if id_first else zip(paths, given, strict=True)
        return [one or other or f"{file}#{row}" for row, (one, other) in enumerate(choices, first)]

    def rows(self, batch: pa.RecordBatch, first: int) -> Rows:
        column, count = batch[self.image], len(batch)
        has_errors = self.is_packed and batch["error"].null_count < count
        images: list[Piece]
        if self.shape:
            images = [pixels := Pixels(self._pixels(column), self._sizes(batch))]
        else:
            files = _part(column, "bytes") if pa.types.is_struct(column.type) else column.to_pylist()
            pairs = zip(files, _part(column, "path"), strict=True)
            images = [self._file(path) if data is None else Encoded(data) for data, path in pairs]
        if column.null_count or has_errors:
            images = [pixels[row : row + 1] for row in range(count)] if self.shape else images
            errors = batch["error"].to_pylist() if has_errors else [None] * count
            for row, (is_valid, error) in enumerate(zip(column.is_valid().to_pylist(), errors, strict=True)):
                if error or not is_valid:
                    images[row] = Failure(error or "the row holds no image")
        return Rows([self.source.name] * count, self.ids(batch, first), images, self._kept(batch))

    def _kept(self, batch: pa.RecordBatch) -> pa.Table | None:
        columns = [
            _as_plain(batch[name])
            if name in self.schema.names
            else pa.repeat(pa.scalar(partitions(public(self.source.location))[name], pa.string()), len(batch))
            for name in self.reading.keep
        ]
        return pa.table(columns, schema=self.carried) if columns else None

    def _pixels(self, column: pa.Array) -> Array:
        """A view of the shard's own memory, unless there are nulls among the values."""
        lists = getattr(column, "storage", column)
        values = lists.values.slice(lists.offset * self.values, len(lists) * self.values)
        values = values.fill_null(0) if values.null_count else values
        pixels = values.to_numpy(zero_copy_only=False).reshape(len(lists), *self.shape)
        # Only a swap of two axes is applied. A cycle just moves the channels to the other end, where they are found
        # anyway, and writers disagree on its direction.
        order = getattr(column.type, "permutation", None)
        if order and order not in ([1, 2, 0], [2, 0, 1]):
            pixels = pixels.transpose(0, *(axis + 1 for axis in order))
        return as_batch(
            pixels if len(self.shape) == 3 else pixels[..., None],
            ImageOptions() if self.is_packed else self.reading.image,
        )

    def _sizes(self, batch: pa.RecordBatch) -> Array | None:
        if not self.is_packed:
            return None
        sizes = np.column_stack([batch[side].fill_null(0) for side in ("height", "width")])
        is_intact = self.reading.size != "native" or np.isin(sizes, (0, self.shape[0])).all()
        require(is_intact, f"{self.source.name} holds resized pixels, so it cannot be scored at native size")
        return sizes

    def _file(self, path: str | None) -> Encoded | Failure:
        """The image that a row names instead of holding.

        A shard may come from anyone. So it can send us only to images, and only within its folder or the user's root.
        """
        if not path:
            return Failure("the row holds no image")
        is_local = not (is_url(path) or is_url(self.source.location) or path.replace("\\", "/").startswith("//"))
        if not is_local or "\0" in path or not path.lower().endswith(IMAGE_SUFFIXES):
            return Failure("the row holds only a path, which is not that of a local image: embed its bytes")
        if not self.source.location:  # a table in memory is the user's own
            return Encoded(str(Path(self.reading.root or "", path).absolute()))
        folder = Path(self.source.location).parent
        target = Path(os.path.realpath(folder / path))  # a link can lead outside too
        if not any(target.is_relative_to(os.path.realpath(place)) for place in (folder, self.reading.root or folder)):
            return Failure(
                "cannot be read: it lies outside the shard's folder. To allow that, name a folder with --root"
            )
        return Encoded(str(target))


def _part(column: pa.Array, name: str) -> list[Any]:
    """A field of each struct, or None where there is none."""
    index = column.type.get_field_index(name) if pa.types.is_struct(column.type) else -1
    return list(column.flatten()[index].to_pylist()) if index >= 0 else [None] * len(column)


def _as_plain(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):  # pyarrow cannot take from views, as decoding the categories would
        return _as_plain(column.dictionary).take(column.indices)
    return column.cast(_plain(column.type))
