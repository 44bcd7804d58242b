"""Scores that an earlier job made: a table, a file or a result folder."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pixmetrics.corpus import manifest
from pixmetrics.errors import PixmetricsError, one_line, require
from pixmetrics.spreadsheet import read_table
from pixmetrics.tables import METADATA_KEY


def is_stored(result: Any) -> bool:
    """Whether this is a result of scoring, rather than images."""
    if not isinstance(result, str | Path):
        return isinstance(result, pa.Table)
    path = Path(result)
    if path.is_dir():
        return (path / manifest.NAME).exists() and not any(path.glob("part-*.arrow"))
    return path.suffix.lower() == ".parquet" and path.exists() and METADATA_KEY in (pq.read_schema(path).metadata or {})


class Result:
    """``result`` is a path, or anything that ``pyarrow.table`` takes. Parquet is read only as it is needed.

    ``settings`` is empty if the result has none, as CSV does not.
    """

    def __init__(self, result: Any, name: str = "the table") -> None:
        self.name = str(result) if isinstance(result, str | Path) else name
        self.files: list[Path] = []
        self.table = None
        try:
            if not isinstance(result, str | Path):
                self.table = result if isinstance(result, pa.Table) else pa.table(result)
            elif (path := Path(result)).is_dir():
                require(is_stored(path), f"{path} is not a result: make one with pixmetrics score {path} -o OUT")
                require((path / manifest.FINISHED).exists(), f"{path} is unfinished: run its job again")
                self.files = sorted(path.glob("part-*.parquet"))
                require(self.files, f"{path} has lost its parts: run its job again")
            elif path.suffix.lower() == ".parquet" and path.exists():
                self.files = [path]
            else:
                self.table = read_table(path)
            self.schema = pq.read_schema(self.files[0]) if self.table is None else self.table.schema
        except PixmetricsError:
            raise
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise PixmetricsError(f"{self.name} cannot be read as a table: {one_line(error)}") from error
        self.settings: dict[str, Any] = json.loads((self.schema.metadata or {}).get(METADATA_KEY, "{}"))

    @property
    def kept(self) -> list[str]:
        """The columns that were carried along from the input."""
        names = self.schema.names
        return [f"input_{name}" if f"input_{name}" in names else name for name in self.settings.get("keep", [])]

    def batches(self, columns: list[str], rows: int = 1 << 16) -> Iterator[Any]:
        if self.table is not None:
            yield from self.table.select(columns).to_batches(rows)
        for path in self.files:
            try:
                with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
                    for group in range(file.num_row_groups):
                        yield from file.iter_batches(rows, [group], columns, use_threads=False)
            except pa.ArrowException as error:
                raise PixmetricsError(f"{path} is damaged: {one_line(error)}") from error

    def read(self, columns: list[str] | None = None) -> pa.Table:
        """These columns, or else every column but the lists."""
        names = [f.name for f in self.schema if not pa.types.is_list(f.type)] if columns is None else columns
        for name in names:
            require(name in self.schema.names, f"{self.name} has no column {name!r}: carry it along with --keep")
        schema = pa.schema(map(self.schema.field, names), self.schema.metadata)
        return pa.Table.from_batches([batch.cast(schema) for batch in self.batches(names)], schema)

    def metadata(self, **additions: Any) -> dict[bytes, str]:
        """For the schema of a result that is derived from this one."""
        return {METADATA_KEY: json.dumps(self.settings | additions)}
