"""Rows that are not data: totals, remarks, and the header again where files were joined."""

import contextlib
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pixmetrics.core.errors import PixmetricsError
from pixmetrics.core.text import warn
from pixmetrics.tables.cells import NUMBER, as_numbers, may_hold

_TOTAL = r"((.* )?(sub)?tota(l|ls|le|al)|gesamt\w*|итого|合計|合计|总计|합계):?$"
_STATISTIC = r"(sum|summe|mean|average|avg|median|s\.?d\.?|std|std?ev|sem|min|max|count|mittelwert|moyenne|平均):?$"
_REMARK = r"# |```|\w+: "
_FOOT = 8  # rows


def without_strays(table: pa.Table, what: str) -> pa.Table:
    """The table's rows of data. A warning names any others."""
    if len(table) < 3 or table.num_columns < 2 or not (strays := _labelled(table) or _bare_total(table)):
        return table
    warn(f"Left out of {what}, as totals, remarks or headers: the rows {', '.join(list(strays.values())[:5])}.")
    return table.filter(~np.isin(np.arange(len(table)), list(strays)))


def _labelled(table: pa.Table) -> dict[int, str]:
    """A name that several rows have is a group's. So is "mean" anywhere but at the foot, as it could be an image's."""
    table = table.select([field.name for field in table.schema if not pa.types.is_nested(field.type)])
    places = {0, *range(max(len(table) - _FOOT, 0), len(table))} if table.num_columns else set()
    if places and table[0].type == pa.string() and (may_hold(table[0], "A", "\xff") or may_hold(table[0], "#")):
        is_suspect = pc.match_substring_regex(table[0], f"(?i)^({_REMARK}|{_TOTAL}|{_STATISTIC})")
        places.update(pc.indices_nonzero(pc.or_(is_suspect, pc.equal(table[0], table.column_names[0]))).to_pylist())
    order = sorted(places, reverse=True)
    cells = (row.values() for row in table.take(pa.array(order, pa.int64())).to_pylist())
    rows = [[str(cell) for cell in row if cell is not None] or [""] for row in cells]
    uses, is_foot = Counter(row[0] for row in rows), True
    strays: dict[int, str] = {}
    for place, (label, *rest) in zip(order, rows, strict=True):
        is_foot &= place == len(table) - 1 - len(strays)
        are_numbers = bool(rest) and all(re.match(f"{NUMBER}|-$", cell) for cell in rest)
        is_total = re.match(_TOTAL, label, re.I) and (is_foot or are_numbers)
        is_statistic = re.match(_STATISTIC, label, re.I) and is_foot and are_numbers
        is_header = [label, *rest] == table.column_names or (place == 0 and {label, *rest} == {"-"})
        if is_header or (re.match(_REMARK, label) and not rest) or ((is_total or is_statistic) and uses[label] == 1):
            strays[place] = repr(label[:30])
    return dict(reversed(strays.items()))


def _bare_total(table: pa.Table) -> dict[int, str]:
    """A last row that alone has no first cell, and that holds nothing but the sums or means of those above."""
    filled = [name for name in table.column_names if table[name][-1].is_valid]
    if table[0].null_count != 1 or table[0][-1].is_valid or not filled:
        return {}
    with contextlib.suppress(PixmetricsError):
        columns = (as_numbers(table, name, "") for name in filled)
        if all(_sums_up(values[-1], values[:-1][~np.isnan(values[:-1])]) for values in columns):
            return {len(table) - 1: "at the foot"}
    return {}


def _sums_up(last: float, above: NDArray[np.float64]) -> bool:
    return len(above) > 1 and bool(np.isclose(last, [above.sum(), above.mean()], rtol=1e-3).any())
