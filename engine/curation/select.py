"""Choosing rows of a result."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import require
from pixmetrics.core.text import counted, warn
from pixmetrics.curation.groups import By, Groups, grouped, names_in
from pixmetrics.kernels.team import Array
from pixmetrics.results.conditions import Condition
from pixmetrics.results.facts import Facts
from pixmetrics.results.manifest import NAME, Manifest
from pixmetrics.results.output import check_output, is_folder, write
from pixmetrics.results.reading import Result
from pixmetrics.tables.cells import typed


def select(
    result: Any,
    where: str | None = None,
    output: str | Path | None = None,
    *,
    top: int | None = None,
    bottom: int | None = None,
    of: str | None = None,
    sample: int | None = None,
    by: By = None,
    seed: int = 0,
    table: Any = None,
    returning: Iterable[str] | None = None,
    layout: str = "auto",
    shard_size: float = 256,
    images: Any = None,
    root: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    progress: bool = False,
) -> pa.Table:
    """The rows that pass a condition, or the top or a sample of those, and perhaps a copy of their images.

    Args:
        result: A result of scoring: a table, a file or a folder.
        where: A condition that rows must pass, such as ``"blur < 0.5 AND label = 'cat'"``. Failed rows pass only one
            that names ``error``. docs/curation.md#conditions has the rules.
        output: A .parquet, .csv or .mat file for the rows, or a folder for the rows and their images. The same call
            again finishes a folder that was interrupted. No source is ever changed.
        top, bottom, of: Take this many rows with the highest, or the lowest, values of the column ``of``.
        sample, seed: Take this many at random.
        by: A column, or several. ``top``, ``bottom`` or ``sample`` then counts within each group.
        returning: Return only these columns. The output has them all, but a Parquet file is then not held whole.
        layout: ``"files"`` or ``"shards"``. With ``"auto"``, separate files stay files, and all else becomes shards.
        shard_size: About the most MB that a shard holds.
        images: Where the images are, if they have moved or are at a URL. Or what was scored, if it is in memory.

    Returns:
        The chosen rows, with all their columns. They are in the result's order, or for ``top`` and ``bottom`` by group
        and then from the most extreme. Of rows that tie, the earlier is taken.

    Example:
        >>> result = {"id": list("abc"), "blur": [0.2, 0.9, 0.4]}
        >>> pm.select(result, "blur < 0.5", top=1, of="blur")["id"].to_pylist()
        ['c']
    """
    counts, names = [count for count in (top, bottom, sample) if count is not None], names_in(by)
    require(len(counts) < 2, "choose one of --top, --bottom and --sample")
    require(all(isinstance(n, int | np.integer) and n > 0 for n in counts), "choose a whole number of rows, above 0")
    require((of is None) == (top is None and bottom is None), "--top or --bottom goes with --of, the column to rank by")
    require(counts or not names, "--by needs --top, --bottom or --sample")
    require(seed >= 0, "the seed must be at least 0")
    require(layout in ("auto", "files", "shards"), f"the layout must be auto, files or shards, not {layout!r}")
    facts, wants_images = Facts(table), output is not None and is_folder(str(output))
    require(wants_images or (layout == "auto" and images is None), "--layout and --images need a folder: -o FOLDER/")

    given = Result.of(result, table=None if table is None else facts)
    check_output(None if wants_images else output, chain([result], facts.files, sources_of(given)))
    chosen = _passing(given, None if where is None else Condition(where))
    order = None
    if counts:
        sign = 1 if top is None else -1
        keys = np.random.default_rng(seed).random(chosen.count()) if of is None else sign * chosen.numbers(of)
        numbers = _least(keys, counts[0], grouped(chosen, names)[0])
        chosen, order = chosen.only(np.bincount(numbers, minlength=len(keys)) > 0), numbers.argsort().argsort()
    record = {"where": where, "top": top, "bottom": bottom, "of": of, "sample": sample, "by": names, "seed": seed}
    metadata = given.metadata(selection=[*given.settings.get("selection", []), record]) if given.settings else None

    def rows(columns: list[str]) -> pa.Table:
        if not columns:  # a table that has only a length
            return pa.table([pa.nulls(chosen.count())], [""]).select([])
        found = rows_of(chosen, columns)
        return (found if of is None else found.take(order)).replace_schema_metadata(metadata)

    every = chosen.schema.names
    wanted = rows(every if returning is None else list(returning))
    if output is None:
        return wanted
    is_parquet = not wants_images and Path(output).suffix.lower() == ".parquet"
    if is_parquet and returning is not None and metadata and of is None:
        schema = chosen.schema.with_metadata(metadata)
        batches = (batch.cast(schema) for batch in chosen.batches(every) if len(batch))
        write(pa.RecordBatchReader.from_batches(schema, batches), Path(output))
    elif wants_images:
        from pixmetrics.curation.copying import copy_images

        require(len(wanted), f"no row of {given.name} was chosen, so there is nothing to write")
        whole = wanted if returning is None else rows(every)
        copy_images(given, whole, output, layout, shard_size, images, root, workers, progress)
    else:
        write(wanted if returning is None else rows(every), Path(output))
    return wanted


def _passing(result: Result, condition: Condition | None) -> Result:
    """Rows that failed are left out, unless the condition asks about them."""
    wanted = np.ones(result.count(), bool) if condition is None else result.passing(condition)
    if condition is None or "error" not in map(result.find, condition.columns):
        if (has_failed := wanted & result.failed()).any():
            warn(f"Failed rows left out of {result.name}: {has_failed.sum():,}.")
        wanted &= ~has_failed
    return result.only(wanted)


def rows_of(result: Result, columns: list[str]) -> pa.Table:
    """With numbers as numbers, even from a table such as CSV, where all is text."""
    found = result.read(columns)
    for place, name in enumerate(columns):
        if not result.settings and name not in ("source", "id"):
            found = found.set_column(place, name, typed(found.select([name]))[0])
    return found


def sources_of(result: Result) -> Iterator[Path]:
    """The files and folders that it was scored from, wherever they may be."""
    if (plan := Path(result.name, NAME)).is_file():
        yield from (Path(entry.location) for entry in Manifest.read(plan.parent).sources.values())
    for name in result.text("source").unique().drop_null().to_pylist() if result.find("source") else ():
        yield from (Path(name), Path(result.name).parent / name)


def _least(keys: Array, count: int, codes: Array) -> Array:
    """The rows with the least keys in each group, by group and then by key. NaN is never among them."""
    groups = Groups(codes, int(codes.max(initial=0)) + 1)
    ordered, sizes = groups.ordered(keys)
    count = min(count, np.iinfo(np.int64).max)
    if short := int((sizes < count).sum()):
        which = f"in {counted(short, 'group')} of {len(sizes):,}" if len(sizes) > 1 else f"only {sizes[0]:,}"
        warn(f"There were fewer than {count:,} rows to choose from: {which}.")
    limits = ordered[np.where(sizes > 0, groups.starts + np.minimum(sizes, count) - 1, -1)]
    rows = np.flatnonzero(keys <= limits[codes])
    rows = rows[np.lexsort((keys[rows], codes[rows]))]
    return rows[np.arange(len(rows)) - codes[rows].searchsorted(codes[rows]) < count]
