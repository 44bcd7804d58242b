"""The one reader of embeddings: those that an earlier job stored, and vectors that were made elsewhere."""

import copy
import functools
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.text import warn
from pixmetrics.embeddings.array_files import matrix_of, read_vectors
from pixmetrics.images.arrays import is_array, to_host, unwrap
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.builtin import KNOWN
from pixmetrics.nets.options import column_name, module_name
from pixmetrics.results.provenance import Provenance
from pixmetrics.results.reading import Result, text_of
from pixmetrics.statistics.comparable import require_alike
from pixmetrics.tables.cells import as_numbers, is_number, trimmed
from pixmetrics.tables.headers import KEYS

_BLOCK = 1024
_OURS = {column.name for metric in KNOWN.values() for column in metric.columns} - {"fc6"}
_NETWORK = {"model": "", "layer": "", "sha256": "", "position": "mean"}  # what decides a unit's meaning, if unsaid


def digest(summary: Array) -> str:
    """Tells a summary of one set of embeddings from that of another."""
    return hashlib.sha256(summary.astype(np.float32).tobytes()).hexdigest()[:16]


class Embeddings(Result):
    """A vector for each row, from a result, any table, an (N, D) array, or a .npy, .npz or .mat file.

    A table holds them as a column of lists, or as numbered columns such as ``v1``, ``v2`` and so on. ``embedding``
    names the column, that stem or a layer, where there is a choice. Rows that have no names are numbered from 0.
    """

    def __init__(
        self,
        given: Any,
        name: str = "the table",
        *,
        embedding: str | None = None,
        where: str | None = None,
        table: Any = None,
    ) -> None:
        self.array: Array | None = None  # if one was given, where it is
        if isinstance(given, Result):
            vars(self).update({key: value for key, value in vars(given).items() if not hasattr(Embeddings, key)})
        else:
            if isinstance(given, str | Path):
                name, given = str(given), read_vectors(Path(given), embedding)
            if is_array(given):
                self.array = matrix_of(unwrap(given), name)
                given = pa.table({"id": _as_names(range(len(self.array)))})
            super().__init__(given, name)
            self.name = name
            if not self.find("id"):
                self._add(pa.table({"id": self._other_names()}))
        self._named: str | None = embedding
        self._narrow(where, table)

    def _other_names(self) -> Any:
        """For rows that have no ``id``: a column such as ``file_name``, or a data frame's index, or their numbers."""
        index = (self.schema.pandas_metadata or {}).get("index_columns", [])
        for name in filter(None, map(self.find, [*KEYS, *(each for each in index if isinstance(each, str))])):
            if not pa.types.is_nested(kind := self.schema.field(name).type) and kind != pa.binary():
                return text_of(self.read([name]), name)
        steps = next((each for each in index if isinstance(each, dict)), {})  # of a slice of a data frame
        numbers = range(steps.get("start", 0), steps.get("stop", 0), steps.get("step", 1))
        return _as_names(numbers if len(numbers) == self.count() else range(self.count()))

    def prefer(self, layer: str | None) -> None:
        """Read this layer, if it is among those stored and nothing else was named."""
        self._named = self._named or (layer if layer in self._layers.values() else None)

    @functools.cached_property
    def column(self) -> str | None:
        """The one that was named, or else ``fc6``, or else the only one that there is. None if there is none."""
        if self.array is not None:
            return "the array"
        if named := self._named:
            layer = module_name(self._stored_network.get("model", ""), named)
            of_layer = [column for column, own in self._layers.items() if own == layer]
            found = next(iter(of_layer), None) or self.find(named) or (named if named in self._stems else None)
            others = f", only {self._choices}" if self._choices else ""
            require(found, f"{self.name} has no column {named!r}{others}")
            return found
        if fc6 := self.find("fc6"):
            return fc6
        choices = self._candidates
        require(len(choices) < 2, f"{self.name} has several embeddings: choose one of {self._choices} with --embedding")
        if choices and not self.find(choices[0]):
            first, *_, last = self._stems[choices[0]]
            warn(f"The columns {first} to {last} of {self.name} are taken as its embedding.")
        return choices[0] if choices else None

    @property
    def _choices(self) -> str:
        return ", ".join(self._candidates)

    @property
    def _candidates(self) -> list[str]:
        """Lists of floats, or in a table with no scores also numbered columns.

        Beside scores, a list that came with the input is used only if it is named: it may as well be a bounding box.
        """
        has_scores = self.settings or _OURS & {*self.schema.names}
        others = {*_OURS, "nearest_similarity", *(self.kept if has_scores else ())}
        lists = [field.name for field in self.schema if field.name not in others and self._holds_floats(field)]
        return lists if lists or has_scores else list(self._stems)

    def _holds_floats(self, field: pa.Field) -> bool:
        if field.type == pa.string() and self.table is not None:  # CSV holds a list as text
            first = self.table[field.name].drop_null()[:1].to_pylist()
            return any(re.match(r"\s*\[[-+\d\s,]*\.", text) for text in first)
        return bool(pa.types.is_list(field.type) and pa.types.is_floating(field.type.value_type))

    @functools.cached_property
    def _stems(self) -> dict[str, list[str]]:
        """Runs of columns that are numbered from 0 or 1, by what comes before the number."""
        runs: dict[str, dict[int, str]] = defaultdict(dict)
        for name in self.schema.names:
            if found := re.fullmatch(r"(.*?)[\s_.-]*([0-9]+)", name):
                runs[found[1] or "numbered"][int(found[2])] = name
        whole = {stem: run for stem, run in runs.items() if min(run) <= 1 and max(run) - min(run) == len(run) - 1 > 0}
        return {stem: [run[number] for number in sorted(run)] for stem, run in whole.items()}

    @property
    def _stored_network(self) -> dict[str, Any]:
        return dict(self.settings.get("options", {}).get("fc6", {}))

    @property
    def _layers(self) -> dict[str, str]:
        """By column."""
        layers = self._stored_network["layer"].split(",") if self._stored_network else []
        named = {column_name(layer) if len(layers) > 1 else "fc6": layer for layer in layers}
        return {column: layer for column, layer in named.items() if column in self.schema.names}

    @property
    def network(self) -> dict[str, Any]:
        """The options of ``fc6`` that give these vectors. They are empty if the vectors were made elsewhere."""
        layer = self._layers.get(self.column or "")
        return {"position": "mean"} | self._stored_network | {"layer": layer} if layer else {}

    def as_scored(self) -> Result:
        """For checks of settings: as if this layer alone had been scored."""
        result = copy.copy(self)
        if network := self.network:
            result.settings = Provenance(self.settings, options=self.settings["options"] | {"fc6": network})
        return result

    def require_network(self, network: dict[str, Any], name: str) -> None:
        if bool(network) != bool(self.network):
            warn(f"The network behind {name if self.network else self.name} is not recorded, so it was not checked.")
        for key, usual in _NETWORK.items() if network and self.network else ():
            ours, theirs = self.network.get(key, usual), network.get(key, usual)
            what = "weights" if key == "sha256" else key
            require(ours == theirs, f"{self.name} and {name} come from different networks: {what} {ours} and {theirs}")

    def require_like(self, other: "Embeddings", *, prepared_alike: bool = True) -> None:
        """Refuse vectors that are known to mean something else than the other's, or that differ in length."""
        widths = self.width, other.width
        self.require_network(other.network, other.name)
        if self.settings and other.settings and not (self.network and other.network):
            names = f"{self.column} and {other.column}"
            require(self.column == other.column, f"{self.name} and {other.name} have different embeddings, {names}")
        if prepared_alike or not (self.network or other.network):
            require_alike([self.as_scored(), other.as_scored()], ["fc6" if self.network else str(self.column)])
        lengths = f"{widths[0]:,} dimensions in {self.name} and {widths[1]:,} in {other.name}"
        require(widths[0] == widths[1], f"the embeddings have {lengths}")

    @property
    def width(self) -> int:
        """How many values a vector has."""
        for _, block in self.blocks(rows=16):
            return int(block.shape[1])
        raise PixmetricsError(f"{self.name} has no row with an embedding: all its values are missing")

    @property
    def holding(self) -> list[str]:
        """The columns that hold the embedding."""
        return [self.column] if self.column and self.find(self.column) else self._stems.get(self.column or "", [])

    def others(self, new: str | None = None) -> pa.Table:
        """Every column but the lists and the embedding. One that has the name of a ``new`` column makes way for it."""
        own = set(self.holding)
        table = self.read([f.name for f in self.schema if not pa.types.is_list(f.type) and f.name not in own])
        if new not in table.column_names:
            return table
        return table.rename_columns({new: f"input_{new}"}).replace_schema_metadata(table.schema.metadata)

    def names(self) -> pa.Table:
        """``source`` and ``id``, as text."""
        table = self.read(["id", "source"] if self.find("source") else ["id"])
        return pa.table({name: text_of(table, name) for name in ("source", "id")})

    def blocks(self, dtype: type = np.float32, rows: int = _BLOCK) -> Iterator[tuple[Array, Array]]:
        """The numbers of some rows that have an embedding, and those as (rows, units). A row of NaN has none."""
        widths = set()
        for numbers, values in self._raw_blocks(rows):
            widths.add(values.shape[1])
            require(len(widths) == 1, f"in {self.name}, {self.column}'s lists are empty or differ in length")
            with np.errstate(all="ignore"):
                block: Array = values.astype(dtype if values.dtype.kind != "f" else np.float32, copy=False)
                is_whole = np.isfinite(np.einsum("ij->i", block))
            if not is_whole.all():
                if len(broken := numbers[~is_whole & ~np.isnan(block).all(axis=1)]):
                    which = f"{self.name} has values that are missing or infinite, first in row {broken[0] + 1:,}"
                    raise PixmetricsError(f"{which}: leave out those rows")
                numbers, block = numbers[is_whole], block[is_whole]
            if len(numbers):
                yield numbers, block.astype(dtype, copy=False)

    def numbered_matrix(self, dtype: type = np.float32) -> tuple[Array, Array]:
        """All the blocks as one."""
        matrix: Array = np.empty((self.count(), self.width), dtype)  # joining blocks would need it twice
        rows, filled = [np.empty(0, np.int64)], 0
        for numbers, block in self.blocks(dtype):
            matrix[filled : filled + len(block)] = block
            filled += len(block)
            rows.append(numbers)
        return np.concatenate(rows), matrix[:filled]

    def matrix(self) -> Array:
        """float32 (rows that have an embedding, units)."""
        return self.numbered_matrix()[1]

    def _raw_blocks(self, rows: int) -> Iterator[tuple[Array, Array]]:
        own = "name a column of lists with --embedding" if self.settings else "give lists or columns named v1, v2, …"
        cure = f"make them with pixmetrics score -m fc6 -o FILE.parquet, or {own}"
        require(self.column, f"{self.name} has no embeddings: {cure}")
        if self.array is not None or not self.find(column := str(self.column)):
            matrix = self.array if self.array is not None else self._side_by_side
            chosen = np.arange(len(matrix)) if self.chosen is None else np.flatnonzero(self.chosen)
            for start in range(0, len(chosen), rows):
                yield np.arange(start, len(chosen))[:rows], to_host(matrix[chosen[start : start + rows]])
            return
        start = 0
        for batch in self.batches([column], rows):
            cells = _as_lists(batch[column], f"in {self.name}, {column}")
            if lists := cells.drop_null():
                lengths = pc.unique(pc.list_value_length(lists)).to_pylist()
                is_even = len(lengths) == 1 and lengths[0]
                require(is_even, f"in {self.name}, {column}'s lists are empty or differ in length")
                values = lists.flatten().to_numpy(zero_copy_only=False)
                yield start + np.flatnonzero(cells.is_valid()), values.reshape(len(lists), -1)
            start += len(batch)

    @functools.cached_property
    def _side_by_side(self) -> Array:
        """The numbered columns of all the stored rows."""
        whole = copy.copy(self)
        whole.chosen = None
        table = whole.read(self._stems[str(self.column)])
        columns = (table.select([place]) for place in range(table.num_columns))
        return np.stack([as_numbers(one, one.column_names[0], self.name).astype(np.float32) for one in columns], 1)


def _as_names(numbers: range) -> Any:
    return pa.array(np.arange(numbers.start, numbers.stop, numbers.step)).cast(pa.string())


def _as_lists(cells: Any, where: str) -> Any:
    """CSV holds a list as text, such as ``[1, 2]``, or ``[1 2]`` from NumPy."""
    if cells.type == pa.string():
        bare = pc.replace_substring_regex(trimmed(cells), r"^\[\s*|\s*\]$", "")
        try:
            cells = pc.split_pattern_regex(bare, r"\s*,\s*|\s+").cast(pa.list_(pa.float32()))
        except pa.ArrowInvalid:
            raise PixmetricsError(f"{where} must hold lists of numbers, none of them cut short with ...") from None
    is_flat = pa.types.is_list(cells.type) and is_number(cells.type.value_type)
    require(is_flat, f"{where} must hold flat lists of numbers")
    return cells
