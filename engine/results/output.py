"""Writing a table to one file: Parquet, CSV or MAT."""

import os
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.core.files import atomically, check_file
from pixmetrics.tables.cells import is_number, spelled_out
from pixmetrics.tables.matlab import write_mat
from pixmetrics.tables.reading import plain_schema
from pixmetrics.tables.sheets import FORMULA


def is_folder(output: str) -> bool:
    """Whether an output is a folder: it ends with a slash, is one already, or has no ending."""
    return output.endswith(("/", os.sep)) or Path(output).is_dir() or not Path(output).suffix


def check_output(output: str | Path | None, inputs: Iterable[Any] = (), endings: Collection[str] = ()) -> None:
    """Refuse, before any work, a file that could not be written or would replace an input. By default it is a table."""
    check_file(output, inputs, endings or _WRITERS)


def write(table: pa.Table, path: Path) -> None:
    with atomically(path) as file:
        _WRITERS[path.suffix.lower()](table, file)


def new_folder(folder: Path) -> None:
    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    require(is_free, f"{folder} already holds files: choose a new folder")
    folder.mkdir(parents=True, exist_ok=True)


def plain(name: str) -> str:
    """The end of a name, as part of a file's name."""
    return re.sub(r"[^\w.-]", "_", name)[-50:]


def write_png(pixels: Any, path: Path) -> None:
    """Runs alone are sought, which for photographs is both faster and smaller than a quick search for repeats."""
    settings = {"level": 1, "strategy": imagecodecs.PNG.STRATEGY.RLE, "filter": imagecodecs.PNG.FILTER.PAETH}
    with atomically(path) as file:
        file.write(imagecodecs.png_encode(np.ascontiguousarray(pixels), **settings))


def write_array(array: Any, path: Path) -> None:
    with atomically(path) as file:
        np.save(file, array)


def write_parquet(table: pa.Table | pa.RecordBatchReader, file: IO[bytes]) -> None:
    import pyarrow.parquet

    try:
        options = {"use_dictionary": ["source", "error"], "write_page_checksum": True}
        with pyarrow.parquet.ParquetWriter(file, table.schema, **options) as writer:
            for rows in [table] if isinstance(table, pa.Table) else table:
                writer.write(rows, row_group_size=1 << 16)
    except pa.ArrowNotImplementedError as error:
        raise PixmetricsError(f"Parquet cannot hold a kept column ({one_line(error)}): leave it out") from error


def write_csv(table: pa.Table, file: IO[bytes], *, mark: bool = True) -> None:
    """Lists become ``[1,2,3]``. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    import pyarrow.csv

    columns, is_ascii = [], all(map(str.isascii, table.column_names))
    for column in table.cast(plain_schema(table.schema)).columns:
        if pa.types.is_list(column.type) and is_number(column.type.value_type) and not _has_gaps(column):
            items = pc.binary_join(column.cast(pa.list_(pa.string())), ",")
            column = pc.binary_join_element_wise("[", items, "]", "")
        elif not is_number(column.type, or_flag=True):
            column = _guarded(spelled_out(column))
            is_ascii &= pc.all(pc.string_is_ascii(column), min_count=0).as_py()
        columns.append(column)
    if mark and not is_ascii:
        file.write("\N{BYTE ORDER MARK}".encode())  # Excel reads UTF-8 only after this
    pyarrow.csv.write_csv(pa.table(columns, _guarded(pa.array(table.column_names, pa.string())).to_pylist()), file)


def _has_gaps(lists: Any) -> bool:
    """Arrow would join such a list to nothing at all."""
    return bool(pc.list_flatten(lists).null_count)


def _guarded(text: Any) -> Any:
    return pc.replace_substring_regex(text, f"^{FORMULA}", r"'\1")


def _write_mat(table: pa.Table, file: IO[bytes]) -> None:
    write_mat(table.cast(plain_schema(table.schema)), file)


_WRITERS: dict[str, Callable[[pa.Table, IO[bytes]], None]] = {
    ".parquet": write_parquet,
    ".csv": write_csv,
    ".mat": _write_mat,
}
