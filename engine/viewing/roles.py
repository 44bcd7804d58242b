"""Users name their columns as they like. This finds the column that plays each role."""

import re
from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.options import unknown
from pixmetrics.kernels.team import Array
from pixmetrics.results.reading import Result, as_text

Names: TypeAlias = Mapping[str, str | float] | None

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_NO_VALUE = r"(?i)^([.\-?]?|na|n/a|#n/a|null|none|[+-]?(nan|inf))$"  # EyeLink writes a dot


class Roles:
    """A table's columns by role. ``names`` are what the user gave with ``flag``; other roles go by their own names.

    A name can also be ``NAME.2`` for the second column of a matrix, a number for all rows, or empty for no column.
    """

    def __init__(self, table: Any, what: str, roles: Collection[str], names: Names, flag: str) -> None:
        self.result, self.flag = Result(table, what), flag
        self.name = self.result.name
        for role in set(names or {}) - set(roles):
            raise unknown(f"role in {flag}", role, roles)
        self.given = {role: str(name) for role, name in (names or {}).items()}
        self.names = {role: role for role in roles if self.find(role)} | self.given

    def __contains__(self, role: str) -> bool:
        return bool(self.names.get(role))

    def find(self, name: str) -> str | None:
        """The column of this name, or the only one that differs from it just in case and punctuation."""
        known: list[str] = self.result.schema.names
        alike = [column for column in known if _plain(column) == _plain(name)]
        return name if name in known else alike[0] if len(alike) == 1 else None

    def __getitem__(self, role: str) -> Any:
        return self._column(role, self.names.get(role) or role)

    def _column(self, role: str, name: str) -> Any:
        matrix, _, place = name.rpartition(".")
        if name not in self.result.schema.names and re.match(_NUMBER, name):
            return pa.repeat(float(name), len(self._read(self.result.schema.names[0])))
        if found := self.find(name):
            return self._read(found)
        if place.isdecimal() and (found := self.find(matrix)) and is_list(self._read(found)):
            width = pc.min(pc.list_value_length(self._read(found))).as_py() or 0
            require(1 <= int(place) <= width, f"{self.name} has {found}.1 to {found}.{width}, but no {name}")
            return pc.list_element(self._read(found), int(place) - 1)
        known = ", ".join(f"{f.name}.1 …" if is_list(f) else f.name for f in self.result.schema)
        raise PixmetricsError(f"{self.name} has no column {name!r}, only {known}: use {self.flag} {role}=NAME")

    def _read(self, name: str) -> Any:
        column = self.result.read([name])[name].combine_chunks()
        return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column

    def _single(self, role: str, name: str) -> Any:
        column = self._column(role, name)
        require(not pa.types.is_nested(column.type), f"{self.name}: {name!r} has many values a row: name {name}.1, say")
        return column

    def text(self, role: str) -> Any:
        """A column as text. The values of columns named as ``A+B`` are joined by a slash."""
        name = self.names.get(role) or role
        parts = [name] if self.find(name) else name.split("+")
        return pc.binary_join_element_wise(*(as_text(self._single(role, part)) for part in parts), "/")

    def numbers(self, role: str) -> tuple[Array, dict[int, str]]:
        """A column with NaN where it is empty, and by row what is wrong with any cell that is not a number."""
        name = self.names.get(role) or role
        column, faults = self._single(role, name), {}
        if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
            is_clock = pa.types.is_temporal(column.type)
            require(not is_clock, f"{self.name}: {name!r} holds {column.type} values: convert them to numbers")
            text = as_text(column)
            is_number = pc.match_substring_regex(text, _NUMBER)
            rows = pc.indices_nonzero(pc.invert(pc.or_(is_number, pc.match_substring_regex(text, _NO_VALUE))))
            cells = zip(rows.to_pylist(), text.take(rows).to_pylist(), strict=True)
            faults = {row: f"{name} is {cell!r} in row {row + 1}, which is not a plain number" for row, cell in cells}
            column = pc.if_else(is_number, text, None)
        values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return np.where(np.isfinite(values), values, np.nan), faults


def is_list(column: Any) -> bool:
    return isinstance(column.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()
