"""Where equalised images come from when a result names them, and what their files are called."""

import contextlib
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.curation.chosen import Chosen
from pixmetrics.curation.copying import chosen_sources
from pixmetrics.curation.origins import Origins, leads_outside
from pixmetrics.kernels.team import Array
from pixmetrics.pipeline.settings import Settings
from pixmetrics.results.output import plain, write_png
from pixmetrics.results.reading import Result, is_stored
from pixmetrics.results.tables import IDENTITY
from pixmetrics.sources.folders import IMAGE_SUFFIXES
from pixmetrics.tables.reading import alike, read_table

_ODD = re.compile(r'[\\:*?"<>|\0-\x1f]|(^|/)(\.|/|$)|\.png/', re.IGNORECASE)
_LONGEST = 240  # bytes in a file's name, without its ending


def is_result(given: object) -> bool:
    """Whether this holds rows of a result, which name images that lie elsewhere."""
    if isinstance(given, str | os.PathLike):
        path = Path(given)
        if path.suffix.lower() not in (".csv", ".tsv", ".xlsx") or not path.is_file():
            return is_stored(path)
        with contextlib.suppress(PixmetricsError):  # as for a bare list of paths
            given = read_table(path)
    names = list(map(str, getattr(given, "column_names" if isinstance(given, pa.Table) else "columns", ())))
    return all(alike(names, name) for name in IDENTITY)


def named_by(result: Result, images: Any, settings: Settings) -> tuple[list[Chosen], Array]:
    """The sources of a result's images, and the result's row for each image as those give them."""
    require(not ({"null", "codes"} & result.settings.keys()), f"{result.name} is of generated images: give the codes")
    rows = result.read([name for name in ("source", "id") if result.find(name)])
    require(len(rows), f"{result.name} has no rows")
    sources = chosen_sources(result, rows, Origins(result, images, settings))
    return sources, np.concatenate([source.numbers for source in sources])


def save(
    folder: Path, names: Mapping[tuple[str, str], str], is_cut_out: bool, key: tuple[str, str], pixels: Array,
    mask: Array | None,
) -> None:  # fmt: skip
    """As RGB, or as grey if that loses nothing. A cut-out is transparent outside its mask."""
    if all(np.array_equal(pixels[..., 0], pixels[..., channel]) for channel in (1, 2)):
        pixels = pixels[..., 0]
    if is_cut_out and mask is not None:
        pixels = np.dstack([pixels, mask * np.uint8(255)])
    (path := folder / names[key]).parent.mkdir(parents=True, exist_ok=True)
    write_png(pixels, path)


def file_names(sources: Sequence[str], ids: Sequence[str]) -> list[str]:
    """Relative paths that differ even where case is ignored: each id as a PNG, below what tells its source apart."""
    folders = _folders(list(dict.fromkeys(sources)))
    whole = [f"{folders[source]}{name}" for source, name in zip(sources, ids, strict=True)]
    stems = [name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name for name in whole]
    counts, taken, names = Counter(map(str.casefold, stems)), set[str](), []
    for row, (name, stem) in enumerate(zip(whole, stems, strict=True)):
        if counts[stem.casefold()] > 1 and not name.lower().endswith(".png"):
            stem = name  # cat.jpg becomes cat.jpg.png, beside cat.png
        is_long = any(len(part.encode(errors="replace")) > _LONGEST for part in stem.split("/"))
        if is_long or leads_outside(stem) or _ODD.search(stem):
            stem = f"{row}-{plain(stem)}"
        while stem.casefold() in taken:
            stem += f"-{row}"
        taken.add(stem.casefold())
        names.append(f"{stem}.png")
    return names


def _folders(sources: list[str]) -> dict[str, str]:
    """Each source's path, without the start that all share."""
    paths = [[part for part in re.split(r"[/\\]", source) if part.strip(".")] for source in sources]
    shared = len(os.path.commonprefix(paths))  # noqa: RUF071 (these are lists of parts)
    kept = ("".join(f"{_ODD.sub('_', part)}/" for part in path[shared:]) for path in paths)
    return dict(zip(sources, kept, strict=True))
