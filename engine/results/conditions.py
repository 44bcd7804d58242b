"""A condition on a result's rows: one SQL expression, which can read that result's columns and nothing else."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.core.threads import cores
from pixmetrics.kernels.team import Array

_SEALED: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_OUTSIDE = ("current_", "pg_", "getenv", "getvariable", "random", "json_serialize")  # functions that are not of a row
_ROW = "\N{NUMERO SIGN} of the row"


class Condition:
    """``columns`` are the names that it uses, and ``numeric`` those of them that it compares with a number."""

    def __init__(self, text: str) -> None:
        require(isinstance(text, str) and text.strip(), 'a condition is text, such as "blur < 0.5"')
        self.text = text
        with self._database() as database:
            (tree,) = database.execute("SELECT json_serialize_sql(?)", [f"SELECT ({text}\n)"]).fetchone()
            (plain,) = database.execute("SELECT json_serialize_sql(?)", [f"SELECT {text}"]).fetchone()
        parsed = json.loads(tree)
        for fault in filter(None, (parsed.get("error_message"), json.loads(plain).get("error_message"))):
            raise PixmetricsError(f'the condition {text!r} is not one expression, such as "blur < 0.5": {fault}')
        nodes = list(_nodes(parsed))
        self.columns = list(dict.fromkeys(filter(None, map(_column, nodes))))
        self.numeric = {_column(part) for node in nodes for part in _compared_with_numbers(node)}
        for node in nodes:
            is_outside = node["class"] in ("SUBQUERY", "STAR") or node.get("function_name", "").startswith(_OUTSIDE)
            require(not is_outside, f"the condition {text!r} can only use the result's columns, by their names")
        require(self.columns, f"the condition {text!r} names no column. A name with spaces goes in double quotes")

    def passing(self, table: pa.Table) -> Array:
        """For each row of a table with its ``columns``, whether it is true. NaN is missing, and missing is not true."""
        import duckdb

        require(
            len({name.lower() for name in self.columns}) == len(self.columns),
            f"the condition {self.text!r} has names that differ only in case: spell them alike, or rename a column",
        )
        columns = {name: _without_nan(table[name]) for name in self.columns}
        passes = np.zeros(len(table), bool)
        with self._database() as database:
            rows = database.from_arrow(pa.table(columns | {_ROW: np.arange(len(table))}))
            found = rows.select(duckdb.SQLExpression(self.text).alias("passes"), duckdb.SQLExpression(f'"{_ROW}"'))
            require(found.types[0] == "BOOLEAN", f"the condition {self.text!r} must be true or false: add a comparison")
            passes[found.filter("passes").select(f'"{_ROW}"').fetchnumpy()[_ROW]] = True
        return passes

    @contextlib.contextmanager
    def _database(self) -> Iterator[Any]:
        import duckdb

        try:
            with duckdb.connect(config={"temp_directory": "", "threads": cores()} | _SEALED) as database:
                database.execute("SET python_enable_replacements = false; SET enable_progress_bar = false")
                database.execute("SET lock_configuration = true")
                yield database
        except duckdb.Error as error:
            cause = one_line(error).partition(" LINE ")[0].partition(" Candidate ")[0]
            raise PixmetricsError(f"the condition {self.text!r} cannot be used: {cause}") from error


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    """Every expression within a parsed statement."""
    if isinstance(tree, dict) and "class" in tree:
        yield tree
    for branch in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(branch)


def _column(node: dict[str, Any]) -> str | None:
    return node["column_names"][0] if node["class"] == "COLUMN_REF" else None


def _compared_with_numbers(node: dict[str, Any]) -> list[dict[str, Any]]:
    if node["class"] != "BETWEEN" and not node["type"].startswith("COMPARE"):
        return []
    parts = [node[side] for side in ("left", "right", "input", "lower", "upper") if side in node]
    parts += node.get("children", [])
    kinds = {part["value"]["type"]["id"] for part in parts if part["class"] == "CONSTANT"}
    return parts if kinds & {"INTEGER", "BIGINT", "DECIMAL", "DOUBLE"} else []


def _without_nan(column: Any) -> Any:
    """DuckDB takes NaN to be greater than every number."""
    has_nan = pa.types.is_floating(column.type) and pc.any(pc.is_nan(column)).as_py()
    return pc.if_else(pc.is_nan(column), None, column) if has_nan else column
