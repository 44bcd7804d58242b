"""Arrow and Parquet shards. columns.py finds the images in their record batches."""

import struct
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from pixmetrics.sources.base import READ_ROWS, Mark, Reading, Shard, Survey
from pixmetrics.sources.columns import Layout
from pixmetrics.sources.rows import Rows
from pixmetrics.sources.storage import is_url, open_file


class _Table(Shard):
    @abstractmethod
    def _batches(self, mark: Mark, reading: Reading) -> Iterator[tuple[Layout, Any]]:
        """The record batches from ``mark`` on."""

    def read(self, start: int, stop: int, mark: Mark, reading: Reading) -> Iterator[Rows]:
        row = mark.row
        for layout, batch in self._batches(mark, reading):
            step = 8192 if layout.shape else READ_ROWS  # pixels are only viewed, but bytes are copied
            for first in range(max(start, row), min(stop, row + len(batch)), step):
                yield layout.rows(batch.slice(first - row, min(step, stop - first)), first)
            row += len(batch)
            if row >= stop:
                break


class Parquet(_Table):
    def survey(self, reading: Reading) -> Survey:
        import pyarrow.parquet

        with open_file(self.location) as file:
            table, rows, marks = pyarrow.parquet.ParquetFile(file), 0, []
        if not (layout := Layout.of(table.schema_arrow, self, reading)):
            return Survey(0)
        for group in range(table.num_row_groups):
            marks.append(Mark(rows, group))
            rows += table.metadata.row_group(group).num_rows
        return Survey(rows, marks, layout.carried)

    def _batches(self, mark: Mark, reading: Reading) -> Iterator[tuple[Layout, Any]]:
        import pyarrow.parquet

        with open_file(self.location) as file:
            # A page at a time: otherwise a whole row group is read first, however large.
            table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
            layout = Layout.of(table.schema_arrow, self, reading)
            assert layout
            count = max(READ_ROWS, (8 << 20) // layout.values) if layout.shape else READ_ROWS
            for group in range(mark.position, table.num_row_groups):
                for batch in table.iter_batches(count, [group], layout.needed, use_threads=False):
                    yield layout, batch


class Arrow(_Table):
    """The IPC stream format, or the file format, which is a stream between a magic word and an index."""

    def _open(self) -> tuple[Any, Any]:
        file = pa.PythonFile(open_file(self.location), "r") if is_url(self.location) else pa.memory_map(self.location)
        head = file.read(64)
        is_indexed = head.startswith(b"ARROW1")
        if is_indexed and file.read_at(6, file.size() - 6) != b"ARROW1":
            raise EOFError("it is cut short")
        file.seek((len(head) - len(head[6:].lstrip(b"\0"))) if is_indexed else 0)
        return file, pa.ipc.open_stream(file)

    def survey(self, reading: Reading) -> Survey:
        file, stream = self._open()
        with file:
            if not (layout := Layout.of(stream.schema, self, reading)):
                return Survey(0)
            rows, marks, skippable = 0, [Mark()], True
            for position, count in _messages(file):
                skippable &= count is not None  # later batches need every dictionary before them
                if skippable:
                    marks.append(Mark(rows, position))
                rows += count or 0
        return Survey(rows, marks, layout.carried)

    def _batches(self, mark: Mark, reading: Reading) -> Iterator[tuple[Layout, Any]]:
        file, stream = self._open()
        with file:
            layout = Layout.of(stream.schema, self, reading)
            assert layout
            file.seek(mark.position or file.tell())
            for batch in stream:
                yield layout, batch


def _messages(file: Any) -> Iterator[tuple[int, int | None]]:
    """Each message's position and its rows, or None for a dictionary.

    pyarrow gives the row count only once it has fetched and decompressed the batch, so this reads the two fields
    from the header: Message.header_type (1), .header (2) and .bodyLength (3), and RecordBatch.length (0).
    """

    def field(header: bytes, table: int, number: int, code: str) -> tuple[int, int]:
        slots = table - struct.unpack_from("<i", header, table)[0]
        (size,) = struct.unpack_from("<H", header, slots)
        offset = struct.unpack_from("<H", header, slots + 4 + 2 * number)[0] if 4 + 2 * number < size else 0
        return (struct.unpack_from(code, header, table + offset)[0] if offset else 0), table + offset

    position, end = file.tell(), file.size()
    while True:  # a stream that was closed ends with a header of length 0
        if position + 8 > end or (length := struct.unpack("<4xi", file.read_at(8, position))[0]) + position + 8 > end:
            raise EOFError("it is cut short")
        if not length:
            return
        header = file.read_at(length, position + 8)
        message = struct.unpack_from("<I", header)[0]
        is_batch = field(header, message, 1, "<B")[0] == 3
        yield position, field(header, sum(field(header, message, 2, "<I")), 0, "<q")[0] if is_batch else None
        position += 8 + length + abs(field(header, message, 3, "<q")[0])
