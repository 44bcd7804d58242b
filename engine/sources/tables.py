"""Arrow and Parquet shards. columns.py finds the images in their record batches."""

import contextlib
import os
from abc import abstractmethod
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa

from pixmetrics.sources.base import READ_ROWS, Bookmark, Reading, RowCount
from pixmetrics.sources.columns import Layout
from pixmetrics.sources.rows import Rows
from pixmetrics.sources.shards import READ_BYTES, NamedShard, distinct, has_repeats
from pixmetrics.sources.storage import is_url, open_file

_MOST_ROWS = 8192  # in a batch of names, or of pixels that are only viewed


class Table(NamedShard):
    @abstractmethod
    def _schema(self) -> pa.Schema: ...

    @abstractmethod
    def _batches(self, position: int, layout: Layout, *, names_only: bool) -> Iterator[tuple[int, pa.RecordBatch]]:
        """The record batches from a position on. Each comes with its own, or with 0 if reading cannot start there."""

    def count_rows(self, reading: Reading) -> RowCount:
        if not (layout := Layout.of(self._schema(), self, reading)):
            return RowCount(0, passed_over=1)
        ids: list[str] = []
        rows, marks, empty, has_names = 0, [Bookmark()], 0, bool(layout.naming)
        for position, batch in self._batches(0, layout, names_only=True):
            if position and rows >= marks[-1].row + READ_ROWS:
                marks.append(Bookmark(rows, position))
            empty += layout.empty_lists(batch)
            batch = layout.flat(batch)
            if has_names:
                ids += layout.ids(batch, rows)
            rows += len(batch)
        if has_repeats(ids):
            marks = [mark._replace(has_repeats=True) for mark in marks]
        return RowCount(rows, marks, layout.carried, empty)

    def all_ids(self, reading: Reading) -> list[str]:
        """Where paths repeat, as the base names that ``datasets`` keeps do, the ``id`` column may do better."""
        layout = self.layout(reading)
        by_path: list[str] = []
        by_id: list[str] = []
        for _, batch in self._batches(0, layout, names_only=True):
            batch = layout.flat(batch)
            by_path += layout.ids(batch, len(by_path))
            by_id += layout.ids(batch, len(by_id), id_first=True)
        return distinct(max(by_path, by_id, key=lambda names: len(set(names))))

    def named_rows(self, start: int, stop: int, mark: Bookmark, reading: Reading) -> Iterator[Rows]:
        layout, row = self.layout(reading), mark.row
        for _, batch in self._batches(mark.position, layout, names_only=False):
            batch = layout.flat(batch)
            # Pixels are only viewed, but bytes are copied.
            step = _MOST_ROWS if layout.shape else _fitting(len(batch), batch.get_total_buffer_size(), READ_ROWS)
            for first in range(max(start, row), min(stop, row + len(batch)), step):
                yield layout.rows(batch.slice(first - row, min(step, stop - first)), first)
            row += len(batch)
            if row >= stop:
                break

    def layout(self, reading: Reading) -> Layout:
        if not (layout := Layout.of(self._schema(), self, reading)):
            raise EOFError("it no longer holds images")
        return layout


def _fitting(rows: int, size: int, most: int) -> int:
    """How many make a batch, of rows that together have this size."""
    return max(1, min(most, READ_BYTES * rows // max(size, 1)))


class Parquet(Table):
    """A position is a row group's number."""

    def _schema(self) -> pa.Schema:
        import pyarrow.parquet

        with open_file(self.location) as file:
            return pyarrow.parquet.ParquetFile(file).schema_arrow

    def _batches(self, position: int, layout: Layout, *, names_only: bool) -> Iterator[tuple[int, pa.RecordBatch]]:
        import pyarrow.parquet

        with open_file(self.location) as file:
            # A page at a time: otherwise a whole row group is read first, however large.
            table = pyarrow.parquet.ParquetFile(
                file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
            )
            if names_only and _is_joined(file, table.metadata):
                raise EOFError("it is several files joined end to end, which Parquet does not allow")
            columns, has_images = layout.needed, True
            if names_only:  # of an image's struct, the path can be read without the bytes
                leaves = [table.schema.column(leaf).path for leaf in range(len(table.schema))]
                paths = [leaf for leaf in leaves if leaf.startswith(f"{layout.image}.") and leaf.endswith(".path")]
                columns = [paths[0] if name == layout.image and paths else name for name in layout.naming]
                has_images = layout.image in columns
            for number in range(position, table.num_row_groups):
                group, count = table.metadata.row_group(number), _MOST_ROWS
                if has_images and layout.shape:
                    count = _fitting(1, layout.values, _MOST_ROWS)
                elif has_images:
                    count = _fitting(group.num_rows, group.total_byte_size, READ_ROWS)
                for index, batch in enumerate(table.iter_batches(count, [number], columns, use_threads=False)):
                    yield 0 if index else number, batch


def _is_joined(file: IO[bytes], metadata: Any) -> bool:
    """The last file's footer would be applied to the first one's pages, and the other rows would be lost."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(number) for group in groups for number in range(group.num_columns))
    unexplained = file.seek(0, os.SEEK_END) - metadata.serialized_size - sum(c.total_compressed_size for c in chunks)
    file.seek(start := max(0, unexplained - (1 << 20)))  # it is the earlier files, and the last one's small indexes
    return b"PAR1PAR1" in file.read(max(0, unexplained - start))


class Arrow(Table):
    """In the IPC file format a position is a batch's number, and in the stream format it is a byte's."""

    def _open(self) -> pa.NativeFile:
        return pa.PythonFile(open_file(self.location), "r") if is_url(self.location) else pa.memory_map(self.location)

    def _schema(self) -> pa.Schema:
        with self._open() as file:
            return (pa.ipc.open_file if _is_indexed(file) else pa.ipc.open_stream)(file).schema

    def _batches(self, position: int, layout: Layout, *, names_only: bool) -> Iterator[tuple[int, pa.RecordBatch]]:
        schema = layout.schema
        # To count rows some column must be read, and any other is likely to be smaller than the images.
        names = layout.naming or [min(schema.names, key=lambda name: name == layout.image)]
        # Chosen columns are copied, so images are read with all the others, as views of the file.
        fields = sorted(map(schema.get_field_index, names)) if names_only and layout.image not in names else []
        options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
        with self._open() as file:
            if not _is_indexed(file):
                yield from _streams(file, position, schema, options)
                return
            reader = pa.ipc.open_file(file, options=options)
            for number in range(position, reader.num_record_batches):
                yield number, reader.get_batch(number)


def _is_indexed(file: pa.NativeFile) -> bool:
    is_indexed = file.read(6) == b"ARROW1"
    file.seek(0)
    return bool(is_indexed)


def _streams(
    file: pa.NativeFile, position: int, schema: pa.Schema, options: pa.ipc.IpcReadOptions
) -> Iterator[tuple[int, pa.RecordBatch]]:
    """The batches of a stream, and of any that were appended to it."""
    end, is_enterable = file.size(), True
    stream = pa.ipc.open_stream(file, options=options)
    file.seek(position := position or file.tell())
    while True:
        for batch in stream:
            is_enterable &= not stream.stats.num_dictionary_batches  # a batch needs every dictionary before it
            yield position if is_enterable else 0, batch
            position = file.tell()
        if (start := file.tell()) == end:
            return
        following = None
        with contextlib.suppress(pa.ArrowException, OSError):
            following = pa.ipc.open_stream(file).schema
        if following is None or not following.equals(schema):
            raise EOFError(f"what follows byte {start:,} is damaged, or is a table with other columns")
        file.seek(start)
        stream = pa.ipc.open_stream(file, options=options)
        position = file.tell()
