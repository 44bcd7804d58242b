"""Embeddings that an earlier job stored, read a block at a time."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from pixmetrics.core.errors import require
from pixmetrics.kernels.team import Array
from pixmetrics.results.reading import Result

_BLOCK = 1024
NETWORK = {"model": "", "layer": "", "sha256": "", "position": "mean"}  # the options that decide what a unit means


def digest(summary: Array) -> str:
    """Tells a summary of one set of embeddings from that of another."""
    return hashlib.sha256(summary.astype(np.float32).tobytes()).hexdigest()[:16]


class Embeddings(Result):
    """A table, a Parquet file or a result folder with an ``fc6`` column."""

    def __init__(self, result: Any, name: str = "the table", *, where: str | None = None, table: Any = None) -> None:
        super().__init__(result, name, where=where, table=table)
        cure = "make one with pixmetrics score -m fc6 -o FILE.parquet"
        require(
            "fc6" in self.schema.names and self.settings, f"{self.name} has no fc6 column with its settings: {cure}"
        )
        self.options = self.settings["options"]["fc6"]

    def require_network(self, options: dict[str, Any], name: str) -> None:
        for key, usual in NETWORK.items():
            ours, theirs = self.options.get(key, usual), options.get(key, usual)
            what = "weights" if key == "sha256" else key
            require(ours == theirs, f"{self.name} and {name} come from different networks: {what} {ours} and {theirs}")

    def blocks(self) -> Iterator[tuple[Array, Array]]:
        """The numbers of some rows that have an embedding, and those embeddings as float32 (rows, units)."""
        start = 0
        for batch in self.batches(["fc6"], _BLOCK):
            rows = np.flatnonzero(batch["fc6"].is_valid())
            if len(rows):
                yield start + rows, batch["fc6"].flatten().to_numpy().reshape(len(rows), -1)
            start += len(batch)

    def matrix(self) -> Array:
        blocks = [block for _, block in self.blocks()]
        require(blocks, f"{self.name} has no row with an embedding")
        return np.concatenate(blocks)
