"""Tables that users type or export: CSV, Parquet and MAT."""

import codecs
import contextlib
import csv
import functools
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.core.threads import cores, in_order
from pixmetrics.results.tables import METADATA_KEY

_MISSING = r"(?i)^(na|n/a|nan|#n/a)$"
_INTEGER = r"^[+-]?(0|[1-9]\d{0,17})$"
_REAL = r"^[+-]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][+-]?\d+)?$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_SAMPLE = 200  # rows that decide the delimiter and the header


def read_table(path: Path) -> pa.Table:
    """A Parquet or MAT file, or CSV in UTF-8 with commas, semicolons or tabs.

    Blank rows and columns of CSV are left out, and so are titles above its header.
    """
    require(path.is_file(), f"no such table: {str(path)!r}")
    if path.suffix.lower() == ".parquet":
        import pyarrow.parquet

        return pyarrow.parquet.read_table(path)
    if path.suffix.lower() == ".mat":
        return _read_mat(path)
    try:
        return _read_csv(path)
    except UnicodeDecodeError:
        raise PixmetricsError(f"{path} is not in UTF-8: save it as CSV UTF-8") from None
    except csv.Error as error:
        raise PixmetricsError(f"{path} cannot be read as CSV ({error}): look for a quote that is not closed") from None


def _read_csv(path: Path) -> pa.Table:
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    require(data.strip(b",; \t\r\n"), f"{path} is empty")
    _, mark, lines, header = max((_layout(data, mark) for mark in "\t;,"), key=lambda layout: layout[0])
    require(len(set(header) - {""}) == len(header) - header.count(""), f"{path} has two columns of one name")

    columns = [pc.utf8_trim_whitespace(column) for column in _cells(data, mark, lines)]
    is_filled = [pc.not_equal(pc.utf8_trim(column, ",;"), "") for column in columns]
    kept = functools.reduce(pc.or_, is_filled, pa.scalar(False))
    for extra in is_filled[len(header) :]:
        number = pc.index(extra.filter(kept), True).as_py() + 1
        require(not number, f"{path}: row {number} has more cells than the header, which must come first")
    cells = [column.filter(kept) for column in columns]
    cells += [pa.chunked_array([[""] * len(cells[0]) if cells else []], pa.string())] * (len(header) - len(cells))
    named = {name: column for name, column in zip(header, cells, strict=False) if name}
    return pa.table(list(in_order(lambda column: _typed(column, mark), named.values(), cores())), list(named))


def _layout(data: bytes, delimiter: str) -> tuple[float, str, int, list[str]]:
    """How well a delimiter divides the first rows; itself; the lines up to the header's end; and the header."""
    rows = list(itertools.islice(_filled_rows(data, delimiter), _SAMPLE)) or [(0, [])]
    wide = [(line, cells) for line, cells in rows if len(cells) > 1]
    has_names = len(wide) > 1 and not any(re.match(_REAL, cell) for cell in wide[0][1])
    lines, header = wide[0] if has_names else rows[0]
    return len(wide) if len(header) > 1 else 0.5 * (delimiter == ","), delimiter, lines, header


def _filled_rows(data: bytes, delimiter: str, skipped: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each row's cells up to its last filled one, after the number of the line on which it ends."""
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8")
    reader = csv.reader(itertools.islice(text, skipped, None), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1].strip(",;"):
            cells.pop()
        if cells:
            yield reader.line_num, cells


def _cells(data: bytes, delimiter: str, skipped: int) -> list[Any]:
    """The columns of text below the header. Arrow is far faster, but takes no ragged rows or spaces before quotes."""
    import pyarrow.csv

    if b' "' not in data:
        with contextlib.suppress(pa.ArrowInvalid):
            reading = pyarrow.csv.ReadOptions(skip_rows=skipped, autogenerate_column_names=True)
            parsing = pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=b'"' in data)
            names = pyarrow.csv.open_csv(pa.BufferReader(data), reading, parsing).schema.names
            as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
            return list(pyarrow.csv.read_csv(pa.BufferReader(data), reading, parsing, as_text).columns)
    rows = (cells for _, cells in _filled_rows(data, delimiter, skipped))
    return [pa.chunked_array([column], pa.string()) for column in itertools.zip_longest(*rows, fillvalue="")]


def _typed(cells: Any, delimiter: str) -> Any:
    """Numbers only if every cell is plainly one, so that 007 stays text."""
    text = pc.if_else(pc.equal(cells, ""), None, cells)
    numbers = pc.if_else(pc.match_substring_regex(text, _MISSING), None, text)
    if delimiter != "," and not pc.any(pc.match_substring(numbers, ".")).as_py():
        with_commas = numbers.filter(pc.match_substring(numbers, ","))
        if len(with_commas) and (delimiter == ";" or not _all_match(with_commas, _THOUSANDS)):
            numbers = pc.replace_substring(numbers, ",", ".")
    for pattern, kind in ((_INTEGER, pa.int64()), (_REAL, pa.float64())):
        if _all_match(numbers[:_SAMPLE], pattern) is not False and _all_match(numbers, pattern):
            return pc.ascii_ltrim(numbers, "+").cast(kind)
    return text


def _all_match(cells: Any, pattern: str) -> bool | None:
    """None if all are empty."""
    return pc.all(pc.match_substring_regex(cells, pattern)).as_py()  # type: ignore[no-any-return]


def _read_mat(path: Path) -> pa.Table:
    """The longest variables, or fields of structs, are the columns. A matrix gives a list in each row."""
    import scipy.io

    try:
        variables = {name: value for name, value in scipy.io.loadmat(path).items() if not name.startswith("__")}
    except Exception as error:
        raise PixmetricsError(f"{path} cannot be read ({one_line(error)}): save it in MATLAB with -v7") from error
    arrays = [(name, array) for item in variables.items() for name, array in _arrays(*item)]
    settings = [str(a.item()) for name, a in arrays if name == "settings" and a.size == 1 and a.dtype.kind == "U"]
    settings = [text for text in settings if text.startswith("{")]
    arrays = [(name, array) for name, array in arrays if not (settings and name == "settings")]
    require(arrays, f"{path} holds no columns: for a MATLAB table T, save table2struct(T), with its strings as cellstr")
    # Our own files have a row for each image even if there is only one. In others, a single row is a vector.
    rows = max(len(array) if settings or len(array) > 1 else array.size for _, array in arrays)
    fitting = [(name, a if len(a) == rows else a.T) for name, a in arrays if rows in a.shape]
    short = [name.rpartition(".")[2] for name, _ in fitting]
    names = [brief if short.count(brief) == 1 else name for brief, (name, _) in zip(short, fitting, strict=True)]
    columns = [_mat_column(array) for _, array in fitting]
    return pa.table(columns, names, metadata={METADATA_KEY: settings[0]} if settings else None)


def _arrays(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The matrices of numbers, text and cells in a variable, by their dotted names."""
    if type(value) is not np.ndarray:  # an object, a function or a sparse matrix
        return
    for field in value.dtype.names or ():
        yield from _arrays(f"{name}.{field}", value[field].item() if value.size == 1 else value[field])
    if value.dtype.kind == "U":  # the rows of a char matrix are padded with spaces
        yield name, np.char.rstrip(value).reshape(-1, 1)
    elif value.dtype.kind in "fiubO" and value.ndim == 2:
        yield name, value


def _mat_column(array: Any) -> Any:
    if array.dtype.kind == "O":
        cells = [_mat_cell(row[0] if len(row) == 1 else row) for row in array]
        try:
            return pa.array(cells, None if any(cell is not None for cell in cells) else pa.string(), from_pandas=True)
        except (pa.ArrowException, TypeError):  # of mixed kinds
            return pa.array([cell if cell is None else str(cell) for cell in cells])
    values = pa.array(array.astype(array.dtype.newbyteorder("=")).ravel(), from_pandas=True)
    if array.shape[1] == 1:
        return values
    return pa.ListArray.from_arrays(np.arange(len(array) + 1, dtype=np.int32) * array.shape[1], values)


def _mat_cell(cell: Any) -> Any:
    """None, a number, text, or a list of those."""
    items = np.ravel(cell).tolist()
    if getattr(cell, "dtype", None) == np.dtype(object):
        return [_mat_cell(item) for item in items]
    return items[0] if len(items) == 1 else items or None
