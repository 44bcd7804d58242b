"""CSV files and workbooks: grids of text, in which a table lies among titles and blank rows."""

import contextlib
import csv
import functools
import io
import itertools
import re
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.tables.cells import NUMBER, SAMPLE, may_hold, notation, trimmed
from pixmetrics.tables.headers import KEYS, alike

FORMULA = r"('*(?:\s*[=+\-@]|[\t\r]))"  # how text starts that we guard with an apostrophe, lest a spreadsheet run it
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_ENCODINGS = ["utf_8", "cp1252", "utf_16", "utf_16_le"]  # by preference
_DELIMITERS = {"\t": None, ";": ",", ",": ".", "|": None}  # by preference, each with its usual decimal mark
_SAMPLE_CHARACTERS = 1 << 20
_END = "the end"  # a last row, since DuckDB drops in silence all that follows a quote that is not closed

Rows = Sequence[Sequence[str]]


def read_text(path: Path) -> str:
    """A text file, which may be compressed, with its line ends made alike."""
    import charset_normalizer

    with pa.input_stream(path) as stream:
        readings = charset_normalizer.from_bytes(stream.read(), cp_isolation=_ENCODINGS, threshold=10)
    fitting = [reading for reading in readings if "\0" not in str(reading)[:8]]
    require(fitting, f"{path} is not text in UTF-8, UTF-16 or Windows-1252: save it as CSV UTF-8")
    text = str(min(fitting, key=lambda reading: min(map(_ENCODINGS.index, reading.could_be_from_charset))))
    require("\0" * 256 not in text, f"{path} is damaged: part of it is all zeros")
    text = io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)
    return text.replace("\0", "").replace("\ufeff", "")


def read_sheet(path: Path, sheet: str | None) -> pa.Table:
    """A workbook is known by its first bytes, since eye trackers save text as .xls."""
    with path.open("rb") as file:
        is_workbook = file.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
    return _read_workbook(path, sheet) if is_workbook else _read_csv(path)


def _read_csv(path: Path) -> pa.Table:
    text = read_text(path)
    require(re.search(r"[^,;\s]", text), f"{path} is empty")
    lines = list(itertools.islice(io.StringIO(text[:_SAMPLE_CHARACTERS]), SAMPLE))
    delimiter = max(_DELIMITERS, key=lambda delimiter: _fit(_split(lines, delimiter)[0]))
    rows, ends = _split(lines, delimiter)
    place = _header(rows)
    require(any(rows[place]), f"{path} has no header with the names of its columns")
    body = text[sum(map(len, lines[: ends[place]])) :]
    columns = _parse(body, delimiter, len(rows[place]), path, ends[place])
    for column in columns[max(k for k, name in enumerate(rows[place]) if name) + 1 :]:
        is_split = pc.any(pc.utf8_is_decimal(column)).as_py()  # as a decimal comma splits a cell
        require(not is_split, f"{path} has numbers in more cells than the header has names")
    some = (cell for row in rows[place + 1 :] for cell in row[:SAMPLE])
    usual = _DELIMITERS[delimiter] if len(rows[place]) > 1 else None
    return _table(rows[place], columns, str(path), notation(some, usual))


def _read_workbook(path: Path, sheet: str | None) -> pa.Table:
    import python_calamine as calamine

    try:
        with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            shown = [s.name for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
            require(not sheet or sheet in book.sheet_names, f"{path} has no sheet {sheet!r}, only {', '.join(shown)}")
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False) for name in ([sheet] if sheet else shown)
            }
            filled = [name for name, cells in sheets.items() if cells.height > 1]
            filled = [name for name in filled if sheets[name].width > 1] or filled  # not a sheet of notes
            require(filled, f"{path} is empty")
            cure = f"name one, as in {path}#{filled[0]}"
            require(len(filled) == 1, f"{path} has the sheets {', '.join(filled)}: {cure}")
            rows = [list(map(_cell_text, row)) for row in sheets[filled[0]].to_python()]
    except calamine.CalamineError as error:
        raise PixmetricsError(f"{path} cannot be read as a workbook: {one_line(error)}") from error
    place = _header(rows[:SAMPLE])
    columns = [pa.chunked_array([column[1:]], pa.string()) for column in zip(*rows[place:], strict=True)]
    return _table(rows[place], columns, str(path), {})


def _cell_text(cell: object) -> str:
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()


def _split(lines: list[str], delimiter: str) -> tuple[Rows, list[int]]:
    """The first rows, and the line on which each ends."""
    reader, rows, ends = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [], []
    with contextlib.suppress(csv.Error):  # a very long cell ends the sample
        for row in reader:
            rows.append([cell.strip() for cell in row])
            ends.append(reader.line_num)
    return rows or [[]], ends or [0]


def _fit(rows: Rows) -> tuple[bool, float, int]:
    """How well a delimiter has divided the rows: into a header of names, and then into cells all the way down.

    DuckDB's own guess is not used, as it takes decimal commas for delimiters, and drops the rows above a longer one.
    """
    header, *below = rows[_header(rows) :]
    divided = [len(row) > 1 for row in below if any(row)]
    if len(header) < 2:
        return True, 0, -sum(divided)
    numbers = [name for name in header if _has_number([name])]
    is_counted = len(numbers) > 2 and numbers == list(map(str, range(len(numbers))))  # as pandas names a matrix's
    has_names = is_counted or not _has_number(header[:1] if any(divided) else header)
    return has_names, statistics.fmean([True, *divided]), sum(divided)


def _header(rows: Rows) -> int:
    """The first row that names as many columns as most rows fill. A first column may have no name, as an index."""
    filled = {place: sum(map(bool, row)) for place, row in enumerate(rows) if any(row)}
    wide = [place for place, count in filled.items() if count > 1]
    if len(wide) < 2:
        return min(filled, default=0)
    usual = statistics.median_high(filled[place] for place in wide[len(wide) // 2 :])
    first = next(place for place in wide if filled[place] + int(not rows[place][0]) >= usual)
    return wide[0] if _has_number(rows[first]) else first


def _has_number(row: Sequence[str]) -> bool:
    return any(re.match(NUMBER, cell) for cell in row)


def _parse(body: str, delimiter: str, width: int, path: Path, lines_above: int) -> list[Any]:
    """Columns of text. DuckDB may read nothing but a copy in UTF-8."""
    import duckdb

    failures = (duckdb.Error, pa.ArrowException, OSError)  # those far down the file come by way of Arrow
    with (
        tempfile.TemporaryDirectory() as folder,
        duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}) as database,
    ):
        copy = Path(folder).resolve() / "table.csv"
        with copy.open("wb") as file:
            file.writelines([body.encode(), f"\n{_END}\n".encode()])
        database.execute("SET allowed_paths = ?", [[str(copy)]]).execute("SET enable_external_access = false")
        read = functools.partial(
            database.read_csv, str(copy), auto_detect=False, header=False, sep=delimiter, quotechar='"', escapechar='"',
            columns=dict.fromkeys(map(str, range(width)), "VARCHAR"), null_padding=True,
        )  # fmt: skip
        try:
            try:
                table = pa.table(read())
            except failures:  # only a single thread takes line breaks in cells
                table = pa.table(read(parallel=False))
        except failures as error:
            line = re.search(r"Line: (\d+)", str(error))
            where = f"{path}: line {lines_above + int(line[1])}" if line else str(path)
            require("Expected Number of Columns" not in str(error), f"{where} has more cells than the header")
            require("unterminated quote" not in str(error), f"{where} has a quote that is not closed")
            raise PixmetricsError(f"{where} cannot be read as CSV: {one_line(error)[:200]}") from error
    require(table[0][-1:].to_pylist() == [_END], f"{path} has a quote that is not closed")
    return list(table[:-1].columns)


def _table(header: Sequence[str], columns: list[Any], what: str, metadata: dict[bytes, str]) -> pa.Table:
    """The columns that have a name, in the rows that are not blank. The rows' own names serve if none gives ids."""
    names = _unguarded(pa.array(header, pa.string())).to_pylist()
    has_ids = any(alike(names, key) for key in (*KEYS, "stimulus"))
    if any(names) and not names[0] and not has_ids and _are_row_names(columns[0]):
        names[0] = "id"
    cells = [_unguarded(trimmed(column)) for name, column in zip(names, columns, strict=True) if name]
    require(cells, f"{what} is empty")
    table = pa.table(cells, schema=pa.schema(pa.field(name, pa.string(), metadata=metadata) for name in names if name))
    is_kept = functools.reduce(pc.or_, (column.is_valid() for column in cells))
    return table if pc.all(is_kept).as_py() else table.filter(is_kept)


def _are_row_names(column: Any) -> bool:
    """As pandas and R write them. Numbers are taken for the rows' old places, which say nothing of an image."""
    cells = trimmed(column)
    is_distinct = pc.count_distinct(cells).as_py() == len(cells)
    return bool(is_distinct and not pc.all(pc.match_substring_regex(cells, NUMBER), min_count=0).as_py())


def _unguarded(text: Any) -> Any:
    return pc.replace_substring_regex(text, f"^'{FORMULA}", r"\1") if may_hold(text, "'") else text
