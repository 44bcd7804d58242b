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

_LOCK_DOWN = """
    SET temp_directory = ''; SET python_enable_replacements = false;
    SET autoinstall_known_extensions = false; SET autoload_known_extensions = false;
    SET enable_external_access = false; SET lock_configuration = true
"""
_OUTSIDE = ("current_", "pg_", "getenv", "getvariable", "random", "json_serialize")  # functions that are not of a row
_ROW = "\N{NUMERO SIGN} of the row"


class Condition:
    """``columns`` are the names that it uses, and ``numeric`` those of them that it compares with a number."""

    def __init__(self, text: str) -> None:
        require(isinstance(text, str) and text.strip(), 'a condition is text, such as "blur < 0.5"')
        self.text = text
        with self._database() as database:  # only an expression parses both with and without brackets
            ways = [f"SELECT {text}", f"SELECT ({text}\n)"]
            (trees,) = database.execute("SELECT json_serialize_sql(?), json_serialize_sql(?)", ways).fetchall()
        parsed = list(map(json.loads, trees))
        if fault := parsed[0].get("error_message") or parsed[1].get("error_message"):
            raise PixmetricsError(f'the condition {text!r} is not one expression, such as "blur < 0.5": {fault}')
        nodes = list(_nodes(parsed[1]))
        self.columns = list(dict.fromkeys(filter(None, map(_column, nodes))))
        self.numeric = {_column(part) for node in nodes for part in _compared_with_numbers(node)}
        for node in nodes:
            is_outside = node["class"] in ("SUBQUERY", "STAR") or node.get("function_name", "").startswith(_OUTSIDE)
            require(not is_outside, f"the condition {text!r} can only use the result's columns, by their names")
        require(self.columns, f"the condition {text!r} names no column. A name with spaces goes in double quotes")

    def passing(self, table: pa.Table) -> Array:
        """For each row of a table with its ``columns``, whether it is true. NaN is missing, and missing is not true."""
        columns = {name.lower(): _without_nan(table[name]) for name in self.columns}
        passes = np.zeros(len(table), bool)
        with self._database() as database:
            database.register("result", pa.table(columns | {_ROW: np.arange(len(table))}))
            query = f'SELECT ({self.text}\n) AS passes, "{_ROW}" AS number FROM result'
            kind = database.execute(f"DESCRIBE {query}").fetchall()[0][1]
            is_flag = kind in ("BOOLEAN", "VARCHAR")  # as CSV holds true and false; any other text is an error
            require(is_flag, f"the condition {self.text!r} must be true or false: add a comparison")
            found = database.execute(f"SELECT number FROM ({query}) WHERE passes::BOOLEAN").fetchnumpy()
            passes[found["number"]] = True
        return passes

    @contextlib.contextmanager
    def _database(self) -> Iterator[Any]:
        import duckdb

        try:
            with duckdb.connect(config={"threads": cores()}) as database:
                with contextlib.suppress(duckdb.InvalidInputException):  # a notebook without ipywidgets has no bar
                    database.execute("SET enable_progress_bar = false")
                database.execute(_LOCK_DOWN)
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
    constants = (part for part in parts if part["class"] == "CONSTANT")
    kinds = {c["literal"]["kind"] if "literal" in c else c["value"]["type"]["id"] for c in constants}  # DuckDB 2, or 1
    return parts if kinds & {"INTEGER", "NUMERIC", "BIGINT", "DECIMAL", "DOUBLE"} else []


def _without_nan(column: Any) -> Any:
    """DuckDB takes NaN to be greater than every number."""
    has_nan = pa.types.is_floating(column.type) and pc.any(pc.is_nan(column)).as_py()
    return pc.if_else(pc.is_nan(column), None, column) if has_nan else column
