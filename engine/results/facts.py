"""Facts about images, as further columns of a result: from a user's table, or from the images' paths."""

import os
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.text import counted, listed, warn
from pixmetrics.kernels.team import Array
from pixmetrics.tables.cells import as_text, may_hold, trimmed, typed
from pixmetrics.tables.headers import KEYS
from pixmetrics.tables.names import as_groups
from pixmetrics.tables.reading import alike, file_of, find, read_table

HIVE = "hive"
_FIELD = r"\{(\w+)\}"


class Facts:
    """What was given as ``table``: a table, a pattern, ``"hive"``, or a list of those. Tables are read at once."""

    def __init__(self, given: Any) -> None:
        items = [] if given is None else given if isinstance(given, list | tuple) else [given]
        self.providers = [_Pattern(item) if _is_pattern(item) else _Table(item) for item in items]
        self.files = [file_of(item) for item in items if isinstance(item, str | os.PathLike)]

    def about(self, rows: pa.Table, name: str, taken: Collection[str] = (), *, quietly: bool = False) -> pa.Table:
        """The new columns for rows that have an ``id``, and perhaps a ``source``, under names that are not taken."""
        ids = as_groups(as_text(rows["id"]), name, are_ids=True)
        sources = rows["source"].cast(pa.string()) if "source" in rows.column_names else pa.nulls(len(ids), pa.string())
        fields, columns, notes = list[pa.Field](), [], list[str]()
        for provider in self.providers:
            found, counts = provider.about(sources, ids, name)
            notes += [f"{what}: {count:,}." for what, count in counts.items() if count]
            for field, column in zip(found.schema, found.columns, strict=True):
                free = field.name
                while alike([*taken, *(other.name for other in fields)], free):
                    free = f"input_{free}"
                if free != field.name:
                    notes.append(f"{name} has its own {field.name}, so the new one is {free}.")
                fields.append(field.with_name(free))
                columns.append(column)
        for note in () if quietly else notes:
            warn(note)
        return pa.table(columns, schema=pa.schema(fields))


def id_column(names: Collection[str]) -> str | None:
    """Which of a table's columns names the images."""
    return next(filter(None, (find(names, usual) for usual in KEYS)), None)


def partitions(path: str) -> dict[str, str | None]:
    """The columns that Hive and Spark keep in folders' names, as in ``label=cat/part-0.parquet``."""
    folders = (name.partition("=") for name in path.replace(os.sep, "/").split("/")[:-1])
    return {unquote(k): None if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v) for k, sign, v in folders if sign}


def _is_pattern(item: Any) -> bool:
    return isinstance(item, str) and bool(item == HIVE or re.search(_FIELD, item)) and not file_of(item).is_file()


class _Pattern:
    """It fits the end of a path. ``{name}`` and ``*`` stay within one folder's or file's name, and ``**`` does not."""

    def __init__(self, text: str) -> None:
        self.text, self.names = text, re.findall(_FIELD, text)
        require(len(set(self.names)) == len(self.names), f"the pattern {text!r} has one name twice")
        wild = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}
        parts = re.split(r"(\{\w+\}|\*\*/?|\*)", text)
        pieces = (
            f"(?P<c{k}>[^/]+?)"
            if re.fullmatch(_FIELD, part)
            else wild.get(part) or re.sub(r"([!-/:-@[-^`{-~])", r"\\\1", part)
            for k, part in enumerate(parts)
        )
        self.expression = rf"(?s)(?:^|/){''.join(pieces)}(?:\.[[:alpha:]][[:alnum:]]*)?$"

    def about(self, sources: Any, ids: Any, name: str) -> tuple[pa.Table, dict[str, int]]:
        paths = _pairs(sources, ids)
        if self.text == HIVE:
            folders = pc.replace_substring_regex(paths, "[^/]*$", "", max_replacements=1)
            distinct = pc.unique(folders)
            each = [partitions(folder or "") for folder in distinct.to_pylist()]
            names = dict.fromkeys(key for found in each for key in found)
            columns = {key: pa.array([found.get(key) for found in each], pa.string()) for key in names}
            places = pc.index_in(folders, distinct)
            table = typed(pa.table(columns)).take(places)
            misses = int(np.array([not found for found in each], bool)[places.to_numpy()].sum())
        else:
            found = pc.extract_regex(paths, self.expression)
            table, misses = typed(pa.table(found.flatten(), self.names)), found.null_count
        if len(ids) and misses == len(ids):
            raise PixmetricsError(f"no path in {name} fits {self.text!r}: the first is {str(paths[0])!r}")
        return table, {f"Rows of {name} whose paths do not fit {self.text}": misses}


class _Table:
    def __init__(self, given: Any) -> None:
        self.name = os.fspath(given) if isinstance(given, str | os.PathLike) else "the table"
        table = read_table(given, self.name)
        key = id_column(table.column_names)
        cure = "call the one that names the images id"
        require(key, f"{self.name} has no column id, only {', '.join(table.column_names)}: {cure}")
        require(table.num_columns > 1, f"{self.name} has no column but {key}, so it adds nothing")
        require(not pa.types.is_nested(table[key].type), f"in {self.name}, {key} must hold the images' names")
        self.keys = _slashed(as_groups(as_text(table[key]), self.name, are_ids=True))
        table = table.drop_columns([key]).replace_schema_metadata()
        for place, field in enumerate(table.schema):
            table = table.set_column(place, field, trimmed(table[place])) if field.type == pa.string() else table
        self.source = find(table.column_names, "source")
        self.sources = table[self.source].cast(pa.string()) if self.source else None
        self.columns = typed(table)
        self._require_distinct(self.keys if self.sources is None else _pairs(self.sources, self.keys))

    def _require_distinct(self, keys: Any) -> None:
        if pc.count_distinct(keys).as_py() < len(keys) - keys.null_count:
            firsts = _places(keys, keys)
            row = int(np.argmax((firsts >= 0) & (firsts != np.arange(len(keys)))))
            rows = f"in rows {firsts[row] + 1} and {row + 1}"
            raise PixmetricsError(f"{self.name} has {str(self.keys[row])!r} twice, {rows}: keep one row for each image")

    def about(self, sources: Any, ids: Any, name: str) -> tuple[pa.Table, dict[str, int]]:
        columns, ids = self.columns, _slashed(ids)
        if self._names_any_of(sources):
            columns = columns.drop_columns([self.source])
            places = _places(_pairs(sources, ids), _pairs(self.sources, self.keys))
        else:  # a column of that name says something else, such as who took the pictures
            if self.sources is not None:
                self._require_distinct(self.keys)
            places = self._partners(sources, ids)
            self._require_one_each(places, sources, ids)
        alone = int((places < 0).sum())
        if len(ids) and alone == len(ids):
            known = listed([repr(key) for key in self.keys[:2].to_pylist()] or ["none"])
            raise PixmetricsError(f"{self.name} names no image of {name}: it has {known}, and not {str(ids[0])!r}")
        unused = len(self.keys) - np.count_nonzero(np.bincount(places[places >= 0]))
        counts = {f"Rows of {name} with no partner in {self.name}": alone}
        counts[f"Rows of {self.name} with no partner in {name}"] = int(unused)
        return columns.take(pa.array(places, mask=places < 0)), counts

    def _names_any_of(self, sources: Any) -> bool:
        if self.sources is None:
            return False
        return bool((_places(_folders(pc.unique(self.sources)), _folders(pc.unique(sources))) >= 0).any())

    def _partners(self, sources: Any, ids: Any) -> Array:
        """Each row's key: its id, or else the longest end of its path that is one, with or without the ending."""
        places = _places(ids, self.keys)
        if not (places < 0).any():
            return places
        is_used = np.zeros(len(self.keys), bool)
        is_used[places[places >= 0]] = True
        spare, rows = np.flatnonzero(~is_used), np.flatnonzero(places < 0)
        if not len(spare):
            return places
        keys = pc.replace_substring_regex(self.keys.take(spare), r"^(\.*/)+", "")
        paths = _paths(sources.take(rows), ids.take(rows))
        for depth in sorted(pc.unique(pc.count_substring(keys, "/")).drop_null().to_pylist(), reverse=True):
            ends = pc.struct_field(pc.extract_regex(paths, f"(?:^|/)(?P<end>(?:[^/]*/){{{min(depth, 99)}}}[^/]*)$"), 0)
            for names in ends, pc.replace_substring_regex(ends, r"\.[[:alpha:]][[:alnum:]]*$", ""):
                found = _places(names, keys)
                is_new = (found >= 0) & (places[rows] < 0)
                places[rows[is_new]] = spare[found[is_new]]
        return places

    def _require_one_each(self, places: Array, sources: Any, ids: Any) -> None:
        """Several rows may share a key only if they are of one image, as its tiles and surrogates are."""
        rows = np.flatnonzero((places >= 0) & (np.bincount(places + 1)[places + 1] > 1))
        images = _pairs(sources.take(rows), ids.take(rows))
        firsts = _places(pa.array(places[rows]), pa.array(places[rows]))
        if len(clashes := np.flatnonzero(_places(images, images) != firsts)):
            both = " or ".join(str(images[k]) for k in (firsts[clashes[0]], clashes[0]))
            key, count = str(self.keys[places[rows[clashes[0]]]]), counted(len(clashes), "such row")
            raise PixmetricsError(f"{key!r} in {self.name} could be {both} ({count}): give their folders there too")


def _places(names: Any, among: Any) -> Array:
    """Where each name first is among the others, or −1."""
    return np.array(pc.index_in(names, among, skip_nulls=True).fill_null(-1), np.int64)


def _slashed(names: Any) -> Any:
    return pc.replace_substring(names, "\\", "/") if may_hold(names, "\\") else names


def _folders(sources: Any) -> Any:
    return pc.utf8_rtrim(_slashed(sources), "/")


def _pairs(sources: Any, ids: Any) -> Any:
    return pc.binary_join_element_wise(_folders(sources.fill_null("")), ids, "/")


def _paths(sources: Any, ids: Any) -> Any:
    """The images' whole paths, if their sources were named from the present folder."""
    distinct = pc.unique(sources)
    whole = [name and (name if "://" in name else os.path.abspath(name)) for name in distinct.to_pylist()]  # noqa: PTH100
    return _pairs(pa.array(whole, pa.string()).take(pc.index_in(sources, distinct)), ids)
