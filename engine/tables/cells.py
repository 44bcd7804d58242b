"""A column as names or as numbers, whichever its use calls for."""

import contextlib
import json
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pixmetrics.core.errors import PixmetricsError

SAMPLE = 200  # rows that show how a file or a column is written

# Keys of a field's metadata: the file's decimal mark, unless it is certainly a point, and whether that is only likely.
_MARK, _LIKELY = b"decimal", b"likely"
_NO_NAME = (".", "-", "–", "—", "?", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null")  # EyeLink writes a dot
_NO_NUMBER = (*_NO_NAME, "none", *(sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")))
_SPACES = " '\u2019\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"  # these only ever divide thousands
_EITHER = r"^[+\-−]?[1-9]\d{0,2}[.,]\d{3}%?$"  # three decimals, or thousands
_CODE = r"^(0\d+|\d{16,})$"  # as a number, it would lose digits
_SPOILT = r"^(#[A-Z/0]+[!?]|\W{0,2}\d+[.,]\d+(\)|-|\s?[°€]|\s\S{1,8})?)$"  # such as #DIV/0!, (1.5) or 1.5 ms


def _pattern(mark: str) -> str:
    """A number with this decimal mark, whose thousands may be divided by the other."""
    whole = rf"(\d+|[1-9]\d{{0,2}}([{_other(mark)}{_SPACES}]\d{{3}})+)"
    return rf"^[+\-−]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+|[{_SPACES}]?%)?$"


def _other(mark: str) -> str:
    return "," if mark == "." else "."


NUMBER = f"{_pattern('.')}|{_pattern(',')}"


def notation(cells: Iterable[str], usual: str | None) -> dict[bytes, str]:
    """The metadata that tells ``read_numbers`` how a file writes decimals, from some of its cells.

    ``usual`` is the mark that goes with the file's delimiter, if one does.
    """
    clear = {cell for cell in cells if not re.match(_EITHER, cell)}
    shown = [m for m in ".," if any(re.match(_pattern(m), c) and not re.match(_pattern(_other(m)), c) for c in clear)]
    mark = shown[0] if len(shown) == 1 else usual or "."
    if mark != usual:
        return {_MARK: mark, _LIKELY: ""}
    return {} if mark == "." else {_MARK: mark}


def as_text(column: Any) -> Any:
    """Trimmed strings, null where empty. 7.0 becomes 7, as MATLAB and pandas often have no other way to store it."""
    text = trimmed(column.cast(pa.string()))
    if pa.types.is_floating(column.type):
        is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), 2.0**53))
        text = pc.if_else(is_whole, column.cast(pa.int64(), safe=False).cast(pa.string()), text)
        return pc.if_else(pc.is_nan(column), None, text)
    if may_hold(text, ".") and _any(pc.ends_with(text, ".0")):
        whole = pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")
        text = whole if pc.count_distinct(whole) == pc.count_distinct(text) else text
    filled = without_missing(text, _NO_NAME)  # among numbers, NA is a gap, but among words it may be initials
    return filled if filled.null_count > text.null_count and _share_of_numbers(filled) == 1 else text


def spelled_out(column: Any) -> Any:
    """Any column as strings, for a file that has no type for it. Lists and records become JSON."""
    if column.type == pa.string():
        return column
    values = column.to_pylist()
    texts = (json.dumps(v, default=str, ensure_ascii=False) if isinstance(v, list | dict) else str(v) for v in values)
    return pa.array([None if value is None else text for value, text in zip(values, texts, strict=True)], pa.string())


def trimmed(text: Any) -> Any:
    """Strings without the white space around them, and null where that is all they have."""
    text = pc.utf8_trim_whitespace(text) if may_hold(text, "\0", " ") or may_hold(text, "\x80", "\xff") else text
    return _without(text, pc.equal(pc.binary_length(text), 0))


def may_hold(text: Any, first: str, last: str | None = None) -> bool:
    """False if no string has this byte, or one from ``first`` to ``last``. It is far quicker than Arrow's searches."""
    low, span = np.uint8(ord(first)), ord(last or first) - ord(first)
    buffers = (chunk.buffers()[2] for chunk in getattr(text, "chunks", [text]))
    return any(((np.frombuffer(buffer, np.uint8) - low) <= span).any() for buffer in buffers if buffer)


def without_missing(text: Any, words: Iterable[str] = _NO_NUMBER) -> Any:
    """Strings that are null where they have NA, NaN, a dash or the like."""
    spellings = {case(word) for word in words for case in (str.lower, str.upper, str.title)} | {"NaN"}
    return _without(text, pc.is_in(text, pa.array(spellings)))


def as_numbers(table: pa.Table, column: str, what: str) -> NDArray[np.float64]:
    """A column with NaN for all that is missing or infinite. Any other cell that is not a number is an error."""
    values, faults = read_numbers(table, column, what, most_faults=1)
    if faults:
        raise PixmetricsError(f"in {what}, {faults.popitem()[1]}: mend that cell or empty it")
    return values


def read_numbers(
    table: pa.Table, column: str, what: str, most_faults: int | None = None
) -> tuple[NDArray[np.float64], dict[int, str]]:
    """A column with NaN wherever it has no finite number, and by row what is wrong with each cell that is no number.

    ``what`` names the table in errors.
    """
    cells, faults = table[column], {}
    if cells.type == pa.string():
        text = without_missing(trimmed(cells))
        cells = _parsed(text, table.field(column).metadata or {}, f"in {what}, {column}")
        for row in np.flatnonzero(pc.and_(text.is_valid(), cells.is_null()))[:most_faults].tolist():
            faults[row] = f"{column} is {str(text[row])[:60]!r} in row {row + 1}, which is not a plain number"
    elif not is_number(cells.type, or_flag=True) and cells.type != pa.null():
        raise PixmetricsError(f"in {what}, {column} holds {cells.type} values: convert them to plain numbers")
    values = cells.cast(pa.float64(), safe=False).to_numpy()
    return np.where(np.isfinite(values), values, np.nan), faults


def is_number(kind: pa.DataType, *, or_flag: bool = False) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or (or_flag and kind == pa.bool_()))


def holds_numbers(column: Any) -> bool:
    """Whether a column whose use nobody has named is one of numbers. A few stray cells do not make it text."""
    if column.type != pa.string():
        return is_number(column.type)
    filled = without_missing(trimmed(_spread(column.drop_null(), 50 * SAMPLE))).drop_null()
    filled = pc.if_else(pc.match_substring_regex(filled, _SPOILT), "0", filled)
    codes = pc.mean(pc.match_substring_regex(filled, _CODE)).as_py() or 0
    are_padded = codes > 0 and len(pc.binary_length(filled).unique()) == 1  # as from 001 to 999
    return _share_of_numbers(filled) >= 0.5 and not (are_padded or codes >= 0.5)


def typed(table: pa.Table) -> pa.Table:
    """For columns that are only carried along: text becomes numbers wherever that is certain, and changes no name."""
    for place, field in enumerate(table.schema):
        with contextlib.suppress(PixmetricsError):  # it stays text, so that only a use as numbers is refused
            if field.type == pa.string() and (numbers := _lossless(table, field.name)) is not None:
                table = table.set_column(place, field.name, numbers)
    return table


def _lossless(table: pa.Table, column: str) -> Any:
    text = without_missing(trimmed(table[column]), _NO_NAME)
    if _share_of_numbers(text) < 1 or _any(pc.match_substring_regex(text, rf"{_CODE}|^0\d")):
        return None
    numbers = pa.array(as_numbers(table, column, ""), from_pandas=True)
    # No program writes 1.10 beside 1.2, but people number things so.
    decimals = pc.struct_field(pc.extract_regex(text, r"^\d+[.,](?P<decimals>\d+)$"), 0).drop_null()
    is_uneven = len(pc.binary_length(decimals).unique()) > 1 and _any(pc.match_substring_regex(decimals, ".0$"))
    if is_uneven or pc.count_distinct(numbers) != pc.count_distinct(text):
        return None
    return numbers if _any(pc.match_substring_regex(text, r"[^\d+-]")) else numbers.cast(pa.int64())


def _parsed(text: Any, metadata: dict[bytes, bytes], where: str) -> Any:
    """Doubles, null where a cell is not a number. One decimal mark holds for the whole column."""
    mark, is_likely = metadata.get(_MARK, b".").decode(), _LIKELY in metadata
    if may_hold(text, _other(mark)) or (is_likely and may_hold(text, mark)):
        mark = _decimal_mark(text, mark, is_likely, where)
    with contextlib.suppress(pa.ArrowInvalid):  # the usual case, in which no cell needs a closer look
        if mark == ".":
            return text.cast(pa.float64())
        if not (may_hold(text, ".") and _any(pc.match_substring(text, "."))):
            return pc.replace_substring(text, ",", ".").cast(pa.float64())
    text = pc.if_else(pc.match_substring_regex(text, _pattern(mark)), text, None)
    text = pc.replace_substring_regex(text, f"[{_other(mark)}{_SPACES}]", "")
    for written, meant in ((mark, "."), ("−", "-"), ("%", "e-2")):
        text = pc.replace_substring(text, written, meant)
    return text.cast(pa.float64())


def _decimal_mark(text: Any, mark: str, is_likely: bool, where: str) -> str:
    """The mark that a column's own cells show, or else the file's. It must leave no doubt about any cell."""
    shown = _shown_mark(text[:SAMPLE], mark) or _shown_mark(text, mark)
    mark = shown or mark
    if not shown and is_likely and _any(pc.match_substring_regex(text, r"^[1-9]\d{0,2}$")):
        suspects = text  # beside 980, 1.020 is more likely the next number up than a fraction
    elif may_hold(text, _other(mark)):
        suspects = pc.if_else(pc.match_substring(text, _other(mark)), text, None)
        if _shown_mark(suspects, mark) == mark:  # the other mark does divide thousands here
            return mark
    else:
        return mark
    doubtful = pc.match_substring_regex(suspects, _EITHER)
    if (row := pc.index(doubtful, True).as_py()) >= 0:
        cure = "save the table as a workbook, or with no thousands marks and with more or fewer than three decimals"
        raise PixmetricsError(f"{where} is {text[row]} in row {row + 1}, which could be decimals or thousands: {cure}")
    return mark


def _shown_mark(text: Any, usual: str) -> str | None:
    """The decimal mark of most of the cells that can be read in only one way, if there are any."""
    ours, other = (pc.match_substring_regex(text, _pattern(mark)) for mark in (usual, _other(usual)))
    pro, contra = (pc.sum(pc.and_not(*pair), min_count=0).as_py() for pair in ((ours, other), (other, ours)))
    return _other(usual) if contra > pro else usual if pro else None


def _share_of_numbers(text: Any) -> float:
    """Among the filled cells, or an even sample of them."""
    return pc.mean(pc.match_substring_regex(_spread(text.drop_null(), 50 * SAMPLE), NUMBER)).as_py() or 0.0


def _spread(column: Any, most: int) -> Any:
    return column if len(column) <= most else column.take(np.linspace(0, len(column) - 1, most, dtype=int))


def _without(text: Any, unwanted: Any) -> Any:
    return pc.if_else(unwanted, None, text) if _any(unwanted) else text


def _any(flags: Any) -> bool:
    return bool(pc.any(flags).as_py())
