"""A corpus as Arrow shards of even size, holding the original bytes or the prepared pixels."""

import functools
import json
import math
import shutil
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from rich.filesize import decimal

from pixmetrics.core.errors import require
from pixmetrics.core.text import warn
from pixmetrics.corpus.part import Part, Task
from pixmetrics.corpus.writer import PartWriter, cut
from pixmetrics.kernels.team import Array
from pixmetrics.pipeline.choice import choose
from pixmetrics.pipeline.tabulating import carried_arrays, merged, size_arrays
from pixmetrics.results.manifest import Entry, Manifest, Segment
from pixmetrics.results.tables import FEATURE_KEY, IDENTITY_FIELDS, carried_fields
from pixmetrics.sources.base import READ_ROWS, Source
from pixmetrics.sources.columns import FILE, PACKED_FORMAT, PACKED_KEY
from pixmetrics.sources.files import Files
from pixmetrics.sources.rows import Encoded, Failure, Piece, Rows


@dataclass(frozen=True)
class _Pack(PartWriter):
    shard_bytes: float

    @abstractmethod
    def _row_bytes(self, source: Source, segment: Segment, entry: Entry) -> Sequence[float]:
        """Roughly."""

    @abstractmethod
    def _fields(self) -> list[pa.Field]:
        """The fields after ``source``, ``id`` and ``error``. The image is the last."""

    @abstractmethod
    def _batches(self, part: Part) -> Iterator[tuple[Rows, list[str | None], Any]]:
        """Rows, their errors, and what ``_arrays`` takes."""

    @abstractmethod
    def _arrays(self, content: Any, ids: list[str]) -> list[pa.Array]: ...

    def record(self) -> dict[str, Any]:
        return {"column": self.settings.column, "keep": self.settings.keep}

    def _weights(self, reads: Iterable[tuple[Source, Segment]], manifest: Manifest) -> Array:
        each = (self._row_bytes(source, segment, manifest.sources[segment.source]) for source, segment in reads)
        return np.fromiter((size + 100 for sizes in each for size in sizes), float)  # with the names

    def divide(
        self, segments: list[Segment], sources: dict[int, Source], manifest: Manifest
    ) -> Iterator[list[Segment]]:
        weights = self._weights(((sources[segment.source], segment) for segment in segments), manifest)
        size = weights.sum() / max(np.ceil(weights.sum() / self.shard_bytes), 1)
        counts = np.unique((weights.cumsum() - weights / 2) // size, return_counts=True)[1]
        return cut(segments, counts.cumsum().tolist())

    def check(self, tasks: list[Task], manifest: Manifest) -> None:
        if tasks:
            needed = int(self._weights((read for task in tasks for read in task.reads), manifest).sum())
            free = shutil.disk_usage(next(p for p in (manifest.folder, *manifest.folder.parents) if p.exists())).free
            space = f"about {decimal(needed)} of disk space; {decimal(free)} is free"
            require(needed < free, f"the images need {space}")
            warn(f"The images need {space}.")

    def write(self, part: Part, file: IO[bytes]) -> tuple[pa.Schema, pa.ChunkedArray]:
        own, carried = [*IDENTITY_FIELDS[:3], *self._fields()], part.task.carried
        kept = carried_fields(carried, [field.name for field in own])
        features = {f.name: json.loads(f.metadata[FEATURE_KEY]) for f in kept if FEATURE_KEY in (f.metadata or {})}
        features |= {"image": {"_type": "Image"}} if pa.types.is_struct(own[-1].type) else {}
        schema = pa.schema(
            own + kept, {FEATURE_KEY: json.dumps({"info": {"features": features}})} if features else None
        )
        taken, failures = set[str](), list[str]()
        with pa.ipc.new_file(file, schema) as writer:
            for rows, errors, content in self._batches(part):
                ids = []
                for source, name in zip(rows.sources, rows.ids, strict=True):
                    # The shard will be the source of all these rows, so names from different sources must not clash.
                    ids.append(f"{source}/{name}" if name in taken else name)
                    taken.add(ids[-1])
                arrays = [rows.sources, ids, errors, *self._arrays(content, ids), *carried_arrays(rows, carried)]
                writer.write_batch(pa.record_batch(arrays, schema=schema))
                failures += filter(None, errors)
        return schema, pa.chunked_array([failures], pa.string())


class PackedBytes(_Pack):
    kind, decodes = "packed bytes", False

    def _row_bytes(self, source: Source, segment: Segment, entry: Entry) -> Sequence[float]:
        if isinstance(source, Files):
            return [source.stamp(name)[0] for name in segment.names or ()]
        return [entry.bytes / (entry.rows or 1)] * segment.rows

    def _fields(self) -> list[pa.Field]:
        return [pa.field("image", FILE, metadata={PACKED_KEY: json.dumps({"format": PACKED_FORMAT})})]

    def _batches(self, part: Part) -> Iterator[tuple[Rows, list[str | None], Any]]:
        pipeline = part.pipeline(self.settings)
        for rows in part.through(lambda stream, _: stream):
            is_raw = not all(isinstance(piece, Encoded | Failure) for piece in rows.images)
            require(not is_raw, f"{rows.sources[0]} holds pixels, not image files: pack it with --pixels")
            files: list[Any] = []
            held = 0
            for stop, piece in enumerate(rows.images, 1):
                piece = pipeline.attempt(piece, pipeline.read, _whole)
                files.append(piece.content if isinstance(piece, Encoded) else piece)
                held += len(files[-1])
                if stop == len(rows) or len(files) == READ_ROWS or held > 16 << 20:
                    errors = [file.error if isinstance(file, Failure) else None for file in files]
                    yield rows[stop - len(files) : stop], errors, [f if isinstance(f, bytes) else None for f in files]
                    files, held = [], 0

    def _arrays(self, content: Any, ids: list[str]) -> list[pa.Array]:
        return [pa.StructArray.from_arrays([pa.array(content, pa.binary()), pa.array(ids)], ["bytes", "path"])]


def _whole(piece: Piece) -> Piece:
    if isinstance(piece, Encoded) and isinstance(piece.content, Path):
        require(piece.content.stat().st_size < 2000 << 20, "a file of over 2 GB can only be packed with --pixels")
        return Encoded(piece.content.read_bytes())
    return piece


class PackedPixels(_Pack):
    kind = "packed pixels"

    @property
    def _shape(self) -> tuple[int, int, int]:
        require(self.settings.size != "native", "packed pixels all have one size, so it cannot be native")
        return int(self.settings.size), int(self.settings.size), 3

    def record(self) -> dict[str, Any]:
        return super().record() | self.settings.preparation()

    def _row_bytes(self, source: Source, segment: Segment, entry: Entry) -> Sequence[float]:
        return [float(math.prod(self._shape))] * segment.rows

    def _fields(self) -> list[pa.Field]:
        packed = {"format": PACKED_FORMAT, "prepared": self.settings.preparation()}
        metadata = {b"shape": json.dumps(self._shape), PACKED_KEY: json.dumps(packed)}
        return [
            *IDENTITY_FIELDS[3:],
            pa.field("image", pa.list_(pa.uint8(), math.prod(self._shape)), metadata=metadata),
        ]

    def _batches(self, part: Part) -> Iterator[tuple[Rows, list[str | None], Any]]:
        pipeline = part.pipeline(self.settings, choose(self.device))
        results = part.through(functools.partial(pipeline.run, pipeline.pixels))
        for done in merged(results, (12 << 20) // math.prod(self._shape)):
            pixels = np.zeros((len(done.rows), *self._shape), np.uint8)  # failed rows stay black
            for place, image in enumerate(done.each("pixels")):
                if image is not None:
                    for channel in range(3):  # several times faster than copying planes to pixels at once
                        pixels[place, ..., channel] = image[..., channel]
            yield done.rows, done.errors, (done.sizes, pixels)

    def _arrays(self, content: Any, ids: list[str]) -> list[pa.Array]:
        sizes, pixels = content
        return [*size_arrays(sizes), pa.FixedSizeListArray.from_arrays(pixels.ravel(), pixels[0].size)]
