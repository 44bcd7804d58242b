"""Embeddings that an earlier job stored, read a block at a time."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pixmetrics.corpus import manifest
from pixmetrics.errors import require
from pixmetrics.kernels.team import Array
from pixmetrics.tables import METADATA_KEY

_BLOCK = 1024
NETWORK = ("model", "layer", "sha256")  # the options that decide what a unit means


def is_stored(result: Any) -> bool:
    """Whether this is a result of scoring, rather than images."""
    if not isinstance(result, str | Path):
        return isinstance(result, pa.Table)
    path = Path(result)
    if path.is_dir():
        return (path / manifest.NAME).exists() and not any(path.glob("part-*.arrow"))
    return path.suffix.lower() == ".parquet" and path.exists() and METADATA_KEY in (pq.read_schema(path).metadata or {})


class Embeddings:
    """A table, a Parquet file or a result folder with an ``fc6`` column."""

    def __init__(self, result: Any) -> None:
        self.table = result if isinstance(result, pa.Table) else None
        self.name = "the table" if self.table is not None else str(result)
        cure = "make one with pixmetrics score -m fc6 -o FILE.parquet"
        require(is_stored(result), f"{self.name} is not a result with embeddings: {cure}")
        self.files = []
        if self.table is None:
            path = Path(result)
            require(path.is_file() or (path / manifest.FINISHED).exists(), f"{path} is unfinished: run its job again")
            self.files = sorted(path.glob("part-*.parquet")) if path.is_dir() else [path]
        self.schema = pq.read_schema(self.files[0]) if self.files else result.schema
        self.settings = json.loads((self.schema.metadata or {}).get(METADATA_KEY, "{}"))
        require(
            "fc6" in self.schema.names and self.settings, f"{self.name} has no fc6 column with its settings: {cure}"
        )
        self.options = self.settings["options"]["fc6"]

    def require_network(self, options: dict[str, Any], name: str) -> None:
        for key in NETWORK:
            ours, theirs = self.options[key], options[key]
            what = "weights" if key == "sha256" else key
            require(ours == theirs, f"{self.name} and {name} come from different networks: {what} {ours} and {theirs}")

    def _batches(self, columns: list[str]) -> Iterator[Any]:
        if self.table is not None:
            yield from self.table.select(columns).to_batches(_BLOCK)
        for path in self.files:
            with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
                for group in range(file.num_row_groups):
                    yield from file.iter_batches(_BLOCK, [group], columns, use_threads=False)

    def labels(self) -> pa.Table:
        """Every column but the lists."""
        schema = pa.schema(field for field in self.schema if not pa.types.is_list(field.type))
        return pa.Table.from_batches([batch.cast(schema) for batch in self._batches(schema.names)], schema)

    def blocks(self) -> Iterator[tuple[Array, Array]]:
        """The numbers of some rows that have an embedding, and those embeddings as float32 (rows, units)."""
        start = 0
        for batch in self._batches(["fc6"]):
            rows = np.flatnonzero(batch["fc6"].is_valid())
            if len(rows):
                yield start + rows, batch["fc6"].flatten().to_numpy().reshape(len(rows), -1)
            start += len(batch)

    def matrix(self) -> Array:
        blocks = [block for _, block in self.blocks()]
        require(blocks, f"{self.name} has no row with an embedding")
        return np.concatenate(blocks)

    def metadata(self, **additions: Any) -> dict[bytes, str]:
        """For the schema of a result that is derived from these embeddings."""
        return {METADATA_KEY: json.dumps(self.settings | additions)}
