"""Scores that an earlier job made: a table, a file or a result folder."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.kernels.team import Array
from pixmetrics.results import manifest
from pixmetrics.results.conditions import Condition
from pixmetrics.results.facts import Facts
from pixmetrics.results.parts import Inventory
from pixmetrics.results.provenance import Provenance
from pixmetrics.results.tables import IDENTITY, JOINED, METADATA_KEY, TILE
from pixmetrics.results.usual import of_numbers, with_usual_names
from pixmetrics.tables.cells import as_numbers, as_text, holds_numbers, typed
from pixmetrics.tables.names import as_groups
from pixmetrics.tables.reading import find, plain_schema, read_table


def is_stored(result: Any) -> bool:
    """Whether this is a result of scoring, rather than images."""
    if not isinstance(result, str | Path):
        return isinstance(result, pa.Table)
    path = Path(result)
    if path.is_dir():
        return (path / manifest.NAME).exists() and not any(path.glob("part-*.arrow"))
    return path.suffix.lower() == ".parquet" and path.exists() and METADATA_KEY in (pq.read_schema(path).metadata or {})


def _numerically(path: Path) -> tuple[int, str]:
    return len(path.parent.name), path.parent.name


def text_of(table: pa.Table, column: str) -> Any:
    """A column as strings. One that the table lacks is all null."""
    try:
        return as_text(table[column]) if column in table.column_names else pa.nulls(len(table), pa.string())
    except pa.ArrowException:
        raise PixmetricsError(f"the column {column!r} must hold names or numbers") from None


def numbered(texts: Any) -> tuple[Array, Any]:
    """Each text's number among the distinct ones, and those."""
    values = pc.unique(texts)
    return np.asarray(pc.index_in(texts, values)), values


class Result:
    """``result`` is a path, or anything that ``read_table`` takes. Our own Parquet is read only as it is needed.

    ``settings`` is empty if the result has none, as CSV does not. ``table`` adds columns, as :class:`Facts` takes
    them, and then ``where`` leaves out the rows that fail a :class:`Condition`. Every way of reading sees both.
    """

    def __init__(self, result: Any, name: str = "the table", *, where: str | None = None, table: Any = None) -> None:
        self.name = str(result) if isinstance(result, str | Path) else name
        self.files: list[Path] = []
        self.table = None
        self._is_checked = False  # whole, so that its pages need not be
        self.chosen: Array | None = None  # which of the stored rows are read, if not all
        self._joined: dict[str, Any] = {}  # further columns, with all the stored rows
        try:
            if not isinstance(result, str | Path):
                self.table = with_usual_names(read_table(result, name))
            elif generations := sorted((path := Path(result)).glob("generation-*/_scores.parquet"), key=_numerically):
                self.files = generations  # of an evolution, which may have been stopped
                last = generations[-1].parent.name
                require(last.endswith(f"-{len(generations):04}"), f"{path} is not whole: it has lost some generations")
            elif path.is_dir():
                require(not is_stored(path / "observed"), f"{path} is a null run: give its observed/ or surrogates/")
                require(is_stored(path), f"{path} is not a result: make one with pixmetrics score {path} -o OUT")
                Inventory(plan := manifest.Manifest.read(path)).require_whole()
                self.files, self._is_checked = [path / name for name in sorted(plan.parts)], True
                require(self.files, f"{path} has no rows")
            elif is_stored(path):
                self.files = [path]
            else:
                self.table = with_usual_names(read_table(path))
            self.schema = plain_schema(pq.read_schema(self.files[0])) if self.table is None else self.table.schema
        except PixmetricsError:
            raise
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise PixmetricsError(f"{self.name} cannot be read as a table: {one_line(error)}") from error
        self.settings = Provenance.of(self.schema)
        if self.files and (stored := Path(self.name, JOINED)).is_file():
            joined, rows = read_table(stored), self.count()
            cure = "delete it, and give --table again"
            require(len(joined) == rows, f"{stored} has {len(joined):,} rows, and the scores have {rows:,}: {cure}")
            self._add(joined)
        self._narrow(where, table)

    @classmethod
    def of(cls, result: Any, name: str = "the table", *, where: str | None = None, table: Any = None) -> Self:
        """Of something that may be one already."""
        if not isinstance(result, cls):
            return cls(result, name, where=where, table=table)
        narrowed: Self = copy.copy(result) if where is not None or table is not None else result
        narrowed._narrow(where, table)
        return narrowed

    def _narrow(self, where: str | None, table: Any) -> None:
        condition = None if where is None else Condition(where)
        if table is not None:
            chosen, self.chosen = self.chosen, None
            names = self.read(["id", "source"] if self.find("source") else ["id"])
            self._add((table if isinstance(table, Facts) else Facts(table)).about(names, self.name, self.schema.names))
            self.chosen = chosen
        if condition:
            require((passes := self.passing(condition)).any(), f"no row of {self.name} passes {where!r}")
            self.chosen = self.only(passes).chosen

    def _add(self, columns: pa.Table) -> None:
        for field, column in zip(columns.schema, columns.columns, strict=True):
            self._joined = self._joined | {field.name: column}
            self.schema = self.schema.append(field)
            self.table = None if self.table is None else self.table.append_column(field, column)
        if self.settings:
            self.settings = Provenance(self.settings, joined=[*self.settings.get("joined", []), *columns.column_names])
            self.schema = self.schema.with_metadata({**self.schema.metadata, **self.metadata()})

    def passing(self, condition: Condition | str) -> Array:
        """For each row, whether a condition is true of it."""
        condition = condition if isinstance(condition, Condition) else Condition(condition)
        for name in condition.columns:
            known = f"Text goes in single quotes, and --table adds columns. It has {', '.join(self.schema.names)}"
            require(self.find(name), f"{self.name} has no column {name!r}. {known}")
            meant = {self.find(other) for other in condition.columns if other.lower() == name.lower()}
            require(len(meant) == 1, f"a condition cannot tell {name!r} from a column that differs only in case")
        table = self.read(condition.columns)
        for place, name in enumerate(condition.columns):
            if table[name].type == pa.string() and name in condition.numeric:
                table = table.set_column(place, name, [as_numbers(table, name, self._holder(name))])
            elif not self.settings and self.find(name) not in IDENTITY:  # as from CSV, where all is text
                table = table.set_column(place, name, typed(table.select([name]))[name])
        return condition.passing(table)

    def only(self, wanted: Array) -> Self:
        """The same result, with just the rows for which this is true."""
        narrowed = copy.copy(self)
        narrowed.chosen = np.ones(len(wanted), bool) if self.chosen is None else self.chosen.copy()
        narrowed.chosen[np.flatnonzero(narrowed.chosen)] = wanted
        return narrowed

    def count(self) -> int:
        if self.chosen is not None:
            return int(self.chosen.sum())
        return sum(pq.read_metadata(path).num_rows for path in self.files) if self.table is None else len(self.table)

    @property
    def kept(self) -> list[str]:
        """The columns that were carried along from the input, or joined."""
        names, joined = self.schema.names, self.settings.get("joined", list(self._joined))
        renamed = {*names} - {*joined}
        return [*(f"input_{n}" if f"input_{n}" in renamed else n for n in self.settings.get("keep", [])), *joined]

    @property
    def measures(self) -> list[str]:
        """The columns of numbers that say something of an image: its scores, and kept ones."""
        index = (self.schema.pandas_metadata or {}).get("index_columns", [])
        names = (name for name in self.schema.names if name not in (*IDENTITY, *TILE, "surrogate", *index))
        table = self.schema.empty_table() if self.table is None or self.settings else self.table
        return of_numbers(table, names)

    def find(self, column: str) -> str | None:
        """A column's name as this table spells it, if it has one."""
        return column if self.schema.get_field_index(column) >= 0 else find(self.schema.names, column)

    def _holder(self, column: str) -> str:
        """For an error about a cell."""
        return f"the columns that --table adds to {self.name}" if self.find(column) in self._joined else self.name

    def numbers(self, column: str) -> Array:
        """float64, with NaN for all that is missing or infinite."""
        return as_numbers(self.read([column]), column, self._holder(column))

    def text(self, column: str) -> Any:
        """A column as names, null where it is empty. Two spellings of one name are refused, except among ids."""
        text = text_of(self.read([column]), column)
        return as_groups(text, f"in {self._holder(column)}, {column}", are_ids=self.find(column) in IDENTITY)

    def failed(self) -> Array:
        """For each row, whether it has an error. A column of numbers by that name is someone's own measure."""
        if "error" not in self.schema.names or (not self.settings and holds_numbers(self.read(["error"])[0])):
            return np.zeros(self.count(), bool)
        return np.asarray(self.text("error").is_valid())

    def batches(self, columns: list[str], rows: int = 1 << 16) -> Iterator[Any]:
        joined = [name for name in columns if self.table is None and name in self._joined]
        start = 0
        for batch in self._stored([name for name in columns if name not in joined], rows):
            span = slice(start, start + len(batch))
            start = span.stop
            for name in joined:
                batch = batch.append_column(self.schema.field(name), self._joined[name][span].combine_chunks())
            batch = batch.select(columns) if joined else batch
            yield batch if self.chosen is None else batch.filter(self.chosen[span])

    def _stored(self, columns: list[str], rows: int) -> Iterator[Any]:
        if self.table is not None:
            yield from self.table.select(columns).to_batches(rows)
        for path in self.files:
            try:
                with pq.ParquetFile(
                    path, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=not self._is_checked
                ) as file:
                    for group in range(file.num_row_groups):
                        yield from file.iter_batches(rows, [group], columns, use_threads=False)
            except (pa.ArrowException, OSError) as error:
                raise PixmetricsError(f"{path} is damaged: {one_line(error)}") from error

    def read(self, columns: list[str] | None = None) -> pa.Table:
        """These columns, or else every column but the lists."""
        names = [f.name for f in self.schema if not pa.types.is_list(f.type)] if columns is None else columns
        advice, known = ": carry it along with --keep, or join it with --table", ", ".join(self.schema.names)
        cure = advice if self.settings else f", only {known}"
        for name in names:
            require(self.find(name), f"{self.name} has no column {name!r}{cure}")
        schema = pa.schema((self.schema.field(self.find(name)) for name in names), self.schema.metadata)
        table = pa.Table.from_batches([batch.cast(schema) for batch in self.batches(schema.names)], schema)
        return table.rename_columns(names).replace_schema_metadata(schema.metadata)

    def split(self, column: str, most: int) -> dict[str, tuple[Array, pa.Table]]:
        """For each value of a column, in order of appearance: its name, which rows have it, and those rows."""
        (numbers, values), table = numbered(self.text(column)), self.read().combine_chunks()
        require(len(values) <= most, f"{column} has {len(values):,} values, and there may be {most} groups: use fewer")
        labels, missing = values.to_pylist(), "none"
        while missing in labels:
            missing = f"({missing})"
        names = (f"{column} = {missing if label is None else label}" for label in labels)
        rows = np.split(numbers.argsort(kind="stable"), np.bincount(numbers).cumsum()[:-1])
        return {name: (own, table.take(own)) for name, own in zip(names, rows, strict=False)}

    def metadata(self, **additions: Any) -> dict[bytes, str]:
        """For the schema of a result that is derived from this one."""
        return self.settings.metadata(**additions)
