"""A corpus as Arrow shards of even size, holding the original bytes or the prepared pixels."""

import json
import math
import shutil
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
from rich.filesize import decimal

from pixmetrics.core.errors import require
from pixmetrics.core.text import warn
from pixmetrics.corpus.run import Product, Span, Task
from pixmetrics.pipeline import devices
from pixmetrics.pipeline.stages import Pipeline
from pixmetrics.pipeline.tabulating import carried_arrays, merged, size_arrays
from pixmetrics.results.manifest import SEAL, Manifest
from pixmetrics.results.tables import IDENTITY_FIELDS, carried_fields
from pixmetrics.sources.base import READ_ROWS, Source
from pixmetrics.sources.columns import PACKED_FORMAT, PACKED_KEY
from pixmetrics.sources.rows import Encoded, Failure, Piece, Rows


@dataclass(frozen=True)
class _Pack(Product):
    shard_bytes: float
    device: str  # for a generator
    suffix, wants_cluster = ".arrow", False

    @abstractmethod
    def _row_bytes(self, source: Source, span: Span, manifest: Manifest) -> Sequence[float]: ...

    @abstractmethod
    def _fields(self) -> list[Any]:
        """The fields after ``source``, ``id`` and ``error``. The image is the last."""

    @abstractmethod
    def _batches(self, stream: Iterator[Rows], task: Task) -> Iterator[tuple[Rows, list[str | None], Any]]:
        """Rows, their errors, and what ``_arrays`` takes."""

    @abstractmethod
    def _arrays(self, content: Any, ids: list[str]) -> list[Any]: ...

    def record(self) -> dict[str, Any]:
        return {"column": self.settings.column, "keep": self.settings.keep}

    def _weights(self, span: Span, sources: dict[int, Source], manifest: Manifest) -> Any:
        return np.add(self._row_bytes(sources[span.number], span, manifest), 100.0)  # with the names

    def divide(self, spans: list[Span], sources: dict[int, Source], manifest: Manifest) -> Iterator[list[Span]]:
        total = sum(self._weights(span, sources, manifest).sum() for span in spans)
        size = total / max(np.ceil(total / self.shard_bytes), 1)
        shards: dict[int, list[Span]] = {}
        before = 0.0
        for span in spans:
            weights = self._weights(span, sources, manifest)
            middles = before + weights.cumsum() - weights / 2
            numbers, firsts, counts = np.unique(middles // size, return_index=True, return_counts=True)
            for number, first, count in zip(numbers, (span.start + firsts).tolist(), counts.tolist(), strict=True):
                shards.setdefault(number, []).append(Span(span.number, first, first + count))
            before += weights.sum()
        return iter(shards.values())

    def announce(self, tasks: list[Task], sources: dict[int, Source], manifest: Manifest) -> None:
        if tasks:
            spans = [Span(*segment[:3]) for task in tasks for _, segment in task.reads]
            needed = int(sum(self._weights(span, sources, manifest).sum() for span in spans))
            free = shutil.disk_usage(next(p for p in (manifest.folder, *manifest.folder.parents) if p.exists())).free
            space = f"about {decimal(needed)} of disk space; {decimal(free)} is free"
            require(needed < free, f"packing needs {space}")
            warn(f"Packing needs {space}.")

    def write(self, stream: Iterator[Rows], task: Task, file: IO[bytes]) -> None:
        own = [*IDENTITY_FIELDS[:3], *self._fields()]
        is_encoded = pa.types.is_struct(own[-1].type)
        features = {b"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}}}})}
        schema = pa.schema(
            own + carried_fields(task.carried, [f.name for f in own]),
            {SEAL: task.seal, **(features if is_encoded else {})},
        )
        owners: dict[str, str] = {}
        with pa.ipc.new_file(file, schema) as writer:
            for rows, errors, content in self._batches(stream, task):
                # The shard will be the source of all these rows, so names from different sources must not clash.
                pairs = zip(rows.sources, rows.ids, strict=True)
                ids = [
                    name if owners.setdefault(name, source) == source else f"{source}/{name}" for source, name in pairs
                ]
                arrays = [rows.sources, ids, errors, *self._arrays(content, ids), *carried_arrays(rows, task.carried)]
                writer.write_batch(pa.record_batch(arrays, schema=schema))

    def inspect(self, part: Path) -> tuple[bytes, int]:
        with pa.memory_map(str(part)) as file:
            table = pa.ipc.open_file(file).read_all()
            return table.schema.metadata[SEAL], len(table) - table["error"].null_count


class PackedBytes(_Pack):
    kind = "packed bytes"

    def _row_bytes(self, source: Source, span: Span, manifest: Manifest) -> Sequence[float]:
        return source.row_bytes(span.start, span.stop, manifest.sources[span.number].rows or 1)

    def _fields(self) -> list[Any]:
        kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
        return [pa.field("image", kind, metadata={PACKED_KEY: json.dumps({"format": PACKED_FORMAT})})]

    def _batches(self, stream: Iterator[Rows], task: Task) -> Iterator[tuple[Rows, list[str | None], Any]]:
        pipeline = Pipeline(self.settings, resumable=True)
        for rows in stream:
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

    def _arrays(self, content: Any, ids: list[str]) -> list[Any]:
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

    def _row_bytes(self, source: Source, span: Span, manifest: Manifest) -> Sequence[float]:
        return [float(math.prod(self._shape))] * (span.stop - span.start)

    def _fields(self) -> list[Any]:
        packed = {"format": PACKED_FORMAT, "prepared": self.settings.preparation()}
        metadata = {b"shape": json.dumps(self._shape), PACKED_KEY: json.dumps(packed)}
        return [
            *IDENTITY_FIELDS[3:],
            pa.field("image", pa.list_(pa.uint8(), math.prod(self._shape)), metadata=metadata),
        ]

    def _batches(self, stream: Iterator[Rows], task: Task) -> Iterator[tuple[Rows, list[str | None], Any]]:
        pipeline = Pipeline(self.settings, devices.choose(self.device), task.threads, resumable=True)
        for done in merged(pipeline.run(pipeline.pixels, stream, task.rows), (12 << 20) // math.prod(self._shape)):
            pixels = np.zeros((len(done.rows), *self._shape), np.uint8)  # failed rows stay black
            for place, image in enumerate(done.each("pixels")):
                if image is not None:
                    for channel in range(3):  # several times faster than copying planes to pixels at once
                        pixels[place, ..., channel] = image[..., channel]
            yield done.rows, done.errors, (done.sizes, pixels)

    def _arrays(self, content: Any, ids: list[str]) -> list[Any]:
        sizes, pixels = content
        return [*size_arrays(sizes), pa.FixedSizeListArray.from_arrays(pixels.ravel(), pixels[0].size)]
