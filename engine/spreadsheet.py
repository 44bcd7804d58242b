"""Small tables that users type or export."""

import csv
import io
import re
from pathlib import Path
from typing import Any

import pyarrow as pa

from pixmetrics.errors import PixmetricsError, require

_MISSING = ("na", "n/a", "nan", "#n/a")
_INTEGER = re.compile(r"[+-]?(0|[1-9]\d{0,17})")
_REAL = re.compile(r"[+-]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][+-]?\d+)?")


def read_table(path: Path) -> pa.Table:
    """A Parquet file, or CSV in UTF-8 with commas, semicolons or tabs. Blank rows and columns are left out."""
    require(path.is_file(), f"no such table: {str(path)!r}")
    if path.suffix.lower() == ".parquet":
        import pyarrow.parquet

        return pyarrow.parquet.read_table(path)
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise PixmetricsError(f"{path} is not in UTF-8: save it as CSV UTF-8") from None
    readings = {mark: _filled_rows(text, mark) for mark in ",;\t"}
    mark = max(readings, key=lambda mark: len(readings[mark][0]) if readings[mark] else 0)
    require(readings[mark], f"{path} is empty")
    header, *rows = readings[mark]
    for number, row in enumerate(rows, 1):
        require(len(row) <= len(header), f"{path}: row {number} has more cells than the header, which must come first")
    require(len(set(header) - {""}) == len(header) - header.count(""), f"{path} has two columns of one name")
    columns = {name: [row[k] if k < len(row) else "" for row in rows] for k, name in enumerate(header) if name}
    return pa.table({name: _typed(cells, decimal_comma=mark == ";") for name, cells in columns.items()})


def _filled_rows(text: str, delimiter: str) -> list[list[str]]:
    rows = []
    for row in csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True):
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1].strip(",;"):
            cells.pop()
        if cells:
            rows.append(cells)
    return rows


def _typed(cells: list[str], *, decimal_comma: bool) -> Any:
    """Numbers only if every cell is plainly one, so that 007 stays text."""
    numbers = ["" if cell.lower() in _MISSING else cell for cell in cells]
    if decimal_comma and not any("." in number for number in numbers):
        numbers = [number.replace(",", ".") for number in numbers]
    for pattern, kind in ((_INTEGER, int), (_REAL, float)):
        if any(numbers) and all(pattern.fullmatch(number) for number in numbers if number):
            return pa.array([kind(number) if number else None for number in numbers])
    return pa.array([cell or None for cell in cells], pa.string())
