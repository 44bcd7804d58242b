"""Users name their columns as they like. This finds the column that plays each role."""

import re
from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.options import unknown
from pixmetrics.kernels.team import Array
from pixmetrics.results.reading import Result
from pixmetrics.tables.cells import as_text, read_numbers, typed

Names: TypeAlias = Mapping[str, str | float] | None

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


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
        return self.result.find(name)

    def __getitem__(self, role: str) -> Any:
        return self._column(role, self.names.get(role) or role)[0].combine_chunks()

    def _column(self, role: str, name: str) -> pa.Table:
        """A table of that one column."""
        matrix, _, place = name.rpartition(".")
        if name not in self.result.schema.names and re.match(_NUMBER, name):
            return pa.table({name: pa.repeat(float(name), len(self.result.read(self.result.schema.names[:1])))})
        if self.find(name):
            return self.result.read([name])
        if place.isdecimal() and self.find(matrix) and is_list(lists := self.result.read([matrix])[0]):
            width = pc.min(pc.list_value_length(lists)).as_py() or 0
            require(1 <= int(place) <= width, f"{self.name} has {matrix}.1 to {matrix}.{width}, but no {name}")
            return pa.table({name: pc.list_element(lists, int(place) - 1)})
        known = ", ".join(f"{f.name}.1 …" if is_list(f) else f.name for f in self.result.schema)
        raise PixmetricsError(f"{self.name} has no column {name!r}, only {known}: use {self.flag} {role}=NAME")

    def _single(self, role: str, name: str) -> pa.Table:
        table = self._column(role, name)
        is_single = not pa.types.is_nested(table[0].type)
        require(is_single, f"{self.name}: {name!r} has many values a row: name {name}.1, say")
        return table

    def text(self, role: str) -> Any:
        """A column as text. The values of columns named as ``A+B`` are joined by a slash."""
        name = self.names.get(role) or role
        parts = [name] if self.find(name) else name.split("+")
        texts = (as_text(self._single(role, part)[0].combine_chunks()) for part in parts)
        return pc.binary_join_element_wise(*texts, "/")

    def numbers(self, role: str) -> tuple[Array, dict[int, str]]:
        """A column with NaN where it is empty, and by row what is wrong with any cell that is not a number."""
        name = self.names.get(role) or role
        return read_numbers(self._single(role, name), name, self.name)

    def carried(self) -> pa.Table:
        """Every column, for a shard to hold."""
        return typed(self.result.read(self.result.schema.names))


def is_list(column: Any) -> bool:
    return bool(pa.types.is_list(column.type))
