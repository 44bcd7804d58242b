"""Reading sets of images, and finding their names among those that have labels."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

from pixmetrics.core.errors import require
from pixmetrics.results.reading import is_stored
from pixmetrics.sources.folders import SHARD_SUFFIXES, find_files
from pixmetrics.tables.cells import as_text
from pixmetrics.viewing.label_files import parsed, plain_name, suffix_of
from pixmetrics.viewing.roles import Roles, is_list


def read_names(sets: list[Any], column: str | None) -> list[list[str]]:
    """The distinct names in each set: a folder of images, a text file, a table or result, or an iterable of names.

    ``column`` holds them in the tables that have it, which at least one must.
    """
    opened = [_open_set(images) for images in sets]
    is_found = not column or any(isinstance(table, Roles) and table.find(column) for table in opened)
    require(is_found, f"no set of images is a table with the column {column!r}")
    lists = [_names_in(names, column) if isinstance(names, Roles) else names for names in opened]
    return [list(dict.fromkeys(filter(None, map(plain_name, names)))) for names in lists]


def _open_set(images: Any) -> list[str] | Roles:
    is_path = isinstance(images, str | os.PathLike)
    if is_path and Path(images).is_dir() and not is_stored(Path(images)):
        return [name for name in find_files(Path(images))[0] if not name.lower().endswith(SHARD_SUFFIXES)]
    if suffix_of(images) == ".txt":
        return list(parsed(images, str.splitlines))
    if not is_path and isinstance(images, Iterable) and not hasattr(images, "columns"):
        return [str(name.as_py() if isinstance(name, pa.Scalar) else name) for name in images]
    return Roles(images, "the set of images", (), None, "--id-column")


def _names_in(table: Roles, column: str | None) -> list[str]:
    found = [name for name in (column, "id", "image") if name and table.find(name)]
    known = ", ".join(table.result.schema.names)
    require(found, f"{table.name} has no column 'id' or 'image', only {known}: name one with --id-column")
    cells = table[found[0]]
    return list(as_text(cells.flatten() if is_list(cells) else cells).drop_null().to_pylist())


def known_names(names: list[str], known: Collection[str]) -> dict[str, str]:
    """The known name that each of these stands for, if any: the same, or the same but for leading folders."""
    by_file = defaultdict(list)
    for name in known if any(name not in known for name in names) else ():
        by_file[name.rpartition("/")[2]].append(name)
    owners: dict[str, str] = {}
    for name in names:
        near = [name] if name in known else by_file[name.rpartition("/")[2]]
        found = [other for other in near if f"/{name}".endswith(f"/{other}") or other.endswith(f"/{name}")]
        require(len(found) < 2, f"{name} could be {' or '.join(found[:2])} in the labels: give their folders too")
        for other in found:
            first = owners.setdefault(other, name)
            require(first == name, f"{first} and {name} are both {other} in the labels: give their folders there too")
    return {name: other for other, name in owners.items()}
