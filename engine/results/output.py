"""Writing a table to one file: Parquet, CSV or MAT."""

import contextlib
import json
import os
import re
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import Image

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.pipeline.scoring import Scored
from pixmetrics.results.tables import METADATA_KEY
from pixmetrics.tables.cells import is_number
from pixmetrics.tables.sheets import FORMULA

DRAFTS = ".pixmetrics-*.tmp"  # readers of data sets pass over names that start with a dot


def is_folder(output: str) -> bool:
    """Whether an output is a folder: it ends with a slash, is one already, or has no ending."""
    return output.endswith(("/", os.sep)) or Path(output).is_dir() or not Path(output).suffix


def check_output(output: str | Path | None, inputs: Iterable[Any] = (), endings: Collection[str] = ()) -> None:
    """Refuse, before any work, a file that could not be written or would replace an input. By default it is a table."""
    if output is None:
        return
    path, endings = Path(output), endings or _WRITERS
    require("://" not in str(output), "the output must be a local file")
    require(not path.is_dir(), f"the output {str(path)!r} is a folder: name a file")
    require(path.suffix.lower() in endings, f"the output {str(path)!r} must end in {', '.join(endings)}")
    taken = (Path(given).resolve() for given in inputs if isinstance(given, str | Path))
    require(not path.exists() or path.resolve() not in taken, "the output would replace an input")
    is_inside = (path.parent / "_manifest.json").exists() and not path.name.startswith(("_", "."))
    require(not is_inside, f"{path.parent} is a data set, whose readers another file would break: write beside it")
    path.parent.mkdir(parents=True, exist_ok=True)
    require(os.access(path.parent, os.W_OK), f"cannot write in the folder {str(path.parent)!r}")


def write(table: pa.Table, path: Path) -> None:
    with atomically(path) as file:
        _WRITERS[path.suffix.lower()](table, file)


@contextlib.contextmanager
def atomically(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of ``path`` only once it is whole."""
    path = path.resolve()
    draft = path.with_name(DRAFTS.replace("*", uuid.uuid4().hex))
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_images(results: Iterable[Scored], folder: Path) -> int:
    """Save each row's ``pixels`` as NUMBER-ID.png, which keeps their order and cannot clash."""
    new_folder(folder)
    count = 0
    for scored in results:
        for name, pixels in zip(scored.rows.ids, (p for group in scored.whole() for p in group["pixels"]), strict=True):
            write_png(pixels, folder / f"{count:07}-{plain(name)}.png")
            count += 1
    return count


def new_folder(folder: Path) -> None:
    is_free = not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))
    require(is_free, f"{folder} already holds files: choose a new folder")
    folder.mkdir(parents=True, exist_ok=True)


def plain(name: str) -> str:
    """The end of a name, as part of a file's name."""
    return re.sub(r"[^\w.-]", "_", name)[-50:]


def write_png(pixels: Any, path: Path) -> None:
    with atomically(path) as file:
        Image.fromarray(pixels).save(file, "PNG", compress_level=1)


def write_array(array: Any, path: Path) -> None:
    with atomically(path) as file:
        np.save(file, array)


def write_parquet(table: pa.Table, file: IO[bytes]) -> None:
    import pyarrow.parquet

    try:
        pyarrow.parquet.write_table(table, file, row_group_size=1 << 16, use_dictionary=["source", "error"])
    except pa.ArrowNotImplementedError as error:
        raise PixmetricsError(f"Parquet cannot hold a kept column ({one_line(error)}): leave it out") from error


def write_csv(table: pa.Table, file: IO[bytes], *, mark: bool = True) -> None:
    """Lists become ``[1,2,3]``. Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    import pyarrow.csv

    columns, is_ascii = [], True
    for column in table.columns:
        if pa.types.is_list(column.type) and pa.types.is_floating(column.type.value_type):
            items = pc.binary_join(column.cast(pa.list_(pa.string())), ",")
            column = pc.binary_join_element_wise("[", items, "]", "")
        elif not _is_number(column.type):
            column = _as_text(column)
            column = pc.replace_substring_regex(column, f"^{FORMULA}", r"'\1")
            is_ascii &= pc.all(pc.string_is_ascii(column), min_count=0).as_py()
        columns.append(column)
    if mark and not is_ascii:
        file.write("\N{BYTE ORDER MARK}".encode())  # Excel reads UTF-8 only after this
    pyarrow.csv.write_csv(pa.table(columns, table.column_names), file)


def _is_number(kind: pa.DataType) -> bool:
    return is_number(kind) or kind == pa.bool_()


def _as_text(column: Any) -> Any:
    """Any column as strings. Lists and records become JSON."""
    if pa.types.is_string(column.type):
        return column
    values = column.to_pylist()
    texts = (json.dumps(v, default=str, ensure_ascii=False) if isinstance(v, list | dict) else str(v) for v in values)
    return pa.array([None if value is None else text for value, text in zip(values, texts, strict=True)], pa.string())


def _write_mat(table: pa.Table, file: IO[bytes]) -> None:
    """A variable for each column: a vector, a matrix padded with NaN, or a cell array of text."""
    import scipy.io

    variables = {"settings": (table.schema.metadata or {}).get(METADATA_KEY, b"{}").decode()}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_list(column.type) and _is_number(column.type.value_type):
            lengths = pc.list_value_length(column).fill_null(0).to_numpy()
            values = np.full((len(lengths), lengths.max(initial=0)), np.nan)
            values[np.arange(values.shape[1]) < lengths[:, None]] = pc.list_flatten(column).to_numpy()
        elif _is_number(column.type):
            values = column.cast(pa.float64(), safe=False).to_numpy()
        else:
            values = _as_text(column).fill_null("").to_numpy(zero_copy_only=False)
        variables[re.sub(r"^[^A-Za-z]", r"x\g<0>", re.sub(r"\W", "_", name, flags=re.ASCII))] = values
    scipy.io.savemat(file, variables, oned_as="column", long_field_names=True)


_WRITERS: dict[str, Callable[[pa.Table, IO[bytes]], None]] = {
    ".parquet": write_parquet,
    ".csv": write_csv,
    ".mat": _write_mat,
}
