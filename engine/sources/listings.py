"""Many paths under one name: a file that lists them, or a pattern such as ``photos/**/*.jpg``."""

import glob
import os
import posixpath
import re
from pathlib import Path

from pixmetrics.core.errors import require
from pixmetrics.sources.folders import is_hidden, is_wanted, lies_in_output
from pixmetrics.sources.frames import path_column
from pixmetrics.sources.storage import is_url
from pixmetrics.tables.cells import trimmed
from pixmetrics.tables.reading import read_table
from pixmetrics.tables.sheets import WORKBOOK_SUFFIXES, read_text

_LINES = (".txt", ".lst", ".list")
LIST_SUFFIXES = (*_LINES, ".csv", ".tsv", *WORKBOOK_SUFFIXES)


def listed_in(given: str, column: str | None) -> list[str]:
    """The paths in a file with one on each line, or in a table's column.

    They start from the file's folder, unless more of the first ones are found from the present folder.
    """
    file = Path(given)
    lines = [] if file.suffix.lower() in WORKBOOK_SUFFIXES else read_text(file).splitlines()
    paths = [path for line in lines if (path := line.strip().strip('"')) and not path.startswith("#")]
    is_bare = paths and all(is_wanted(path) and not re.search(r"[,;\t|]", path) for path in paths[:20])
    if not (is_bare or file.suffix.lower() in _LINES):
        table = read_table(given)
        paths = trimmed(table[path_column(table, column, given)]).drop_null().to_pylist()
    require(paths, f"{given} lists no images")

    def from_folder(folder: Path, names: list[str]) -> list[str]:
        return [name if is_url(name) else str(folder / name) for name in names]

    start = max(file.parent, Path(), key=lambda folder: sum(map(os.path.exists, from_folder(folder, paths[:20]))))
    return from_folder(start, paths)


def matching(pattern: str, avoid: Path | None = None) -> tuple[str, list[str], int]:
    """A pattern's fixed folder, the images and shards that it fits from there, and how many other files it fits."""
    parts = Path(pattern).expanduser().parts
    fixed = next(k for k in range(len(parts) - 1, -1, -1) if Path(*parts[:k]).is_dir())
    folder, names = Path(*parts[:fixed]), set[str]()
    for name in glob.glob("/".join(parts[fixed:]), root_dir=folder, recursive=True):  # noqa: PTH207 (it follows links)
        is_folder = (folder / name).is_dir()
        inside = glob.glob(f"{glob.escape(name)}/**", root_dir=folder, recursive=True) if is_folder else [name]  # noqa: PTH207
        names |= {Path(found).as_posix() for found in inside if not (is_folder and (folder / found).is_dir())}
    outputs = {sub for sub in set(map(posixpath.dirname, names)) if lies_in_output(folder, sub, avoid)}
    wanted = sorted(n for n in names if is_wanted(n) and not is_hidden(n) and posixpath.dirname(n) not in outputs)
    require(wanted, f"no image or shard fits {pattern!r}")
    return str(folder), wanted, len(names) - len(wanted)
