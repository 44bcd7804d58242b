"""Which columns of a table hold the images and their names, and how they become rows."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import require
from pixmetrics.images.arrays import as_batch
from pixmetrics.images.options import ImageOptions
from pixmetrics.results.provenance import completed, differences
from pixmetrics.results.tables import FEATURE_KEY
from pixmetrics.sources.base import Reading, Source
from pixmetrics.sources.folders import IMAGE_SUFFIXES
from pixmetrics.sources.rows import Encoded, Failure, Piece, Pixels, Rows
from pixmetrics.sources.storage import is_url

PACKED_KEY = b"pixmetrics"  # in the metadata of a packed shard's image field
PACKED_FORMAT = 1


def _holds_images(field: Any) -> bool:
    kind = field.type
    if pa.types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    is_binary = pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind)
    return is_binary or len(_shape(field)) in (2, 3)


def _shape(field: Any) -> tuple[int, ...]:
    if isinstance(field.type, pa.FixedShapeTensorType):
        return tuple(field.type.shape)
    return (
        tuple(json.loads((field.metadata or {}).get(b"shape", "[]"))) if pa.types.is_fixed_size_list(field.type) else ()
    )


@dataclass(frozen=True)
class Layout:
    source: Source
    reading: Reading
    image: str
    shape: tuple[int, ...]  # of raw pixels; empty for encoded images
    packed: bool
    has_ids: bool
    carried: Any

    @classmethod
    def of(cls, schema: Any, source: Source, reading: Reading) -> "Layout | None":
        """None if the table holds no images."""
        found = {field.name: field for field in schema if _holds_images(field)}
        if not found:
            require(
                reading.column not in schema.names, f"the column {reading.column!r} of {source.name} is not of images"
            )
            return None
        name, choices = reading.column, ", ".join(found)
        require(name or len(found) == 1, f"{source.name} has several image columns ({choices}): name one with --column")
        require(not name or name in found, f"{source.name} has no image column {name!r}, only {choices}")
        field = found[name or choices]
        for column in reading.keep:
            require(column in schema.names, f"{source.name} has no column {column!r}, only {', '.join(schema.names)}")

        packed = json.loads((field.metadata or {}).get(PACKED_KEY, "{}"))
        require(packed.get("format", 0) <= PACKED_FORMAT, f"{source.name} needs a newer pixmetrics")
        if "prepared" in packed:
            wanted = reading.preparation() | ({"size": packed["prepared"]["size"]} if reading.size == "native" else {})
            changed = differences(completed(packed["prepared"]), wanted)
            require(not changed, f"{source.name} holds pixels prepared with {changed}: use its settings, or pack again")

        kinds = {column: schema.field(column).type for column in reading.keep}
        carried = pa.schema({c: k.value_type if pa.types.is_dictionary(k) else k for c, k in kinds.items()})
        features = json.loads((schema.metadata or {}).get(FEATURE_KEY, "{}")).get("info", {}).get("features", {})
        classes = {c: {FEATURE_KEY: json.dumps(f)} for c, f in features.items() if "ClassLabel" in json.dumps(f)}
        carried = pa.schema(
            kept.with_metadata(classes[kept.name]) if kept.name in classes else kept for kept in carried
        )
        has_ids = "id" in schema.names and schema.field("id").type in (pa.string(), pa.large_string())
        return cls(source, reading, field.name, _shape(field), bool(packed), has_ids, carried)

    @property
    def values(self) -> int:
        return math.prod(self.shape)

    @property
    def needed(self) -> list[str]:
        own = ["id"] * self.has_ids + ["error"] * self.packed + ["height", "width"] * bool(self.packed and self.shape)
        return list(dict.fromkeys([self.image, *own, *self.reading.keep]))

    def rows(self, batch: Any, first: int) -> Rows:
        column, count = batch[self.image], len(batch)
        nothing = [None] * count
        paths: list[Any] = nothing
        errors = batch["error"].to_pylist() if self.packed and batch["error"].null_count < count else nothing
        images: list[Piece]
        if self.shape:
            images = [pixels := Pixels(self._pixels(column), self._sizes(batch))]
        elif pa.types.is_struct(column.type):
            parts = dict(zip([field.name for field in column.type], column.flatten(), strict=True))
            paths = parts["path"].to_pylist() if "path" in parts else nothing
            images = [
                self._file(path) if data is None else Encoded(data)
                for data, path in zip(parts["bytes"].to_pylist(), paths, strict=True)
            ]
        else:
            images = list(map(Encoded, column.to_pylist()))
        if column.null_count or errors is not nothing:
            images = [pixels[row : row + 1] for row in range(count)] if self.shape else images
            for row, (valid, error) in enumerate(zip(column.is_valid().to_pylist(), errors, strict=True)):
                if error or not valid:
                    images[row] = Failure(error or "the row holds no image")

        file = self.source.name.rpartition("/")[2]
        given = batch["id"].to_pylist() if self.has_ids else nothing
        ids = [
            path or name or f"{file}#{row}" for row, (path, name) in enumerate(zip(paths, given, strict=True), first)
        ]
        carried = pa.table(batch.select(self.reading.keep)).cast(self.carried) if self.reading.keep else None
        return Rows([self.source.name] * count, ids, images, carried)

    def _pixels(self, column: Any) -> Any:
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
            ImageOptions() if self.packed else self.reading.image,
        )

    def _sizes(self, batch: Any) -> Any:
        if not self.packed:
            return None
        sizes = np.column_stack([batch[side].fill_null(0) for side in ("height", "width")])
        intact = self.reading.size != "native" or np.isin(sizes, (0, self.shape[0])).all()
        require(intact, f"{self.source.name} holds resized pixels, so it cannot be scored at native size")
        return sizes

    def _file(self, path: str | None) -> Encoded | Failure:
        """The image that a row names instead of holding. A table cannot send us to the network or to other files."""
        if not path:
            return Failure("the row holds no image")
        if is_url(path) or is_url(self.source.location) or not path.lower().endswith(IMAGE_SUFFIXES):
            return Failure("the row holds only a path, which is not that of a local image: embed its bytes")
        return Encoded(str(Path(self.source.location).parent / path))
