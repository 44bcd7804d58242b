"""Preparing an image as a result's row had it, checking that it scores the same, and making its thumbnail."""

import base64
import io
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pixmetrics.core.errors import require
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.regions import region
from pixmetrics.pipeline.regions import tiled
from pixmetrics.pipeline.scoring import Columns
from pixmetrics.pipeline.settings import Settings
from pixmetrics.pipeline.stages import Done, Pipeline
from pixmetrics.results.tables import TILE
from pixmetrics.sources.masks import EMPTY, NO_MASK
from pixmetrics.sources.rows import Pixels, Rows
from pixmetrics.surrogates.plan import Plan

CHANGED = "They have changed since they were scored: score them again, or give the originals with --images."
UNMASKED = "Their masks are not at hand, or have changed: give the same ones with --mask."
_SMALLEST, _LARGEST = 16, 192  # pixels across
_PIXELS_PER_CHARACTER = 4  # of a photograph's URL


class Thumbnail(NamedTuple):
    url: str = ""
    obstacle: str = ""
    """Why there is no ``url``, and the cure."""


class Wanted(NamedTuple):
    row: dict[str, Any]
    room: int
    """The most characters that its ``url`` should have."""
    number: int
    """Its place among all the stored rows."""


def thumbnails_of(
    pipeline: Pipeline, one: Rows, wanted: Sequence[Wanted], null: dict[str, Any] | None
) -> Iterator[Thumbnail | None]:
    """For the rows that came of one image: itself, its tiles or its surrogates. None if the file cannot be opened."""
    settings = pipeline.settings
    is_named = all(("surrogate" in each.row) == bool(null) for each in wanted)
    require(is_named, "surrogates need both their numbers and their run's settings")
    is_named = all((set(TILE) <= each.row.keys()) == bool(settings.tiles) for each in wanted)
    require(is_named, "tiles need both their places and their run's settings")
    made: Iterator[Done]
    if null:
        require(not null["start"], "they drifted from start codes, which a result does not hold")
        plan = Plan(null["kind"], null["n"], None, None)
        require(null["method"] == plan.record()["method"], "an earlier method made them, which is not kept")
        made = (plan.remake(pipeline, one, each.row["surrogate"]) for each in wanted)
    elif settings.tiles:
        made = _tiles(pipeline, one, wanted)
    else:
        made = (pipeline.pixels_and_scores(one) for _ in wanted)
    return (_recognised(done, each, settings) for done, each in zip(made, wanted, strict=True))


def _tiles(pipeline: Pipeline, one: Rows, wanted: Sequence[Wanted]) -> Iterator[Done]:
    grid = pipeline.settings.tiles
    assert grid
    if (done := pipeline.pixels(one)).errors[0]:
        yield from [done] * len(wanted)
        return
    tiles = tiled(Pixels(done.groups[0]["pixels"], masks=done.groups[0].get("mask")), pipeline.settings)
    for each in wanted:
        number = each.row["tile_row"] * grid[1] + each.row["tile_column"]
        tile = tiles[number : number + 1]
        shown: Columns = {"pixels": tile.array} | ({} if tile.masks is None else {"mask": tile.masks})
        yield done._replace(groups=[shown | pipeline.measure(tile.array, tile.notes, tile.masks)])


def _recognised(done: Done, wanted: Wanted, settings: Settings) -> Thumbnail | None:
    if error := done.errors[0]:
        obstacle = UNMASKED if error.startswith((NO_MASK, EMPTY)) else CHANGED
        return None if error.startswith("cannot be read") else Thumbnail(obstacle=obstacle)
    row, fresh = wanted.row, {name: values[0] for name, values in done.groups[0].items()}
    changed = {
        column.name
        for column in settings.columns
        if isinstance(row.get(column.name), float)
        and not np.isclose(fresh[column.name], row[column.name], column.relative, column.tolerance)
    }
    sizes = zip(("height", "width"), done.sizes[0], strict=True)
    if changed & {column.name for column in region.columns}:
        return Thumbnail(obstacle=UNMASKED)
    if changed or any(row.get(side) not in (None, length) for side, length in sizes):
        return Thumbnail(obstacle=CHANGED)
    return Thumbnail(_url(Image.fromarray(chequered(fresh["pixels"], fresh.get("mask"))), wanted.room))


def chequered(pixels: Array, mask: Array | None) -> Array:
    """With the pattern that stands for transparency outside the region, since those pixels were not scored."""
    if mask is None:
        return pixels
    y, x = (np.arange(length) * 24 // max(mask.shape) for length in mask.shape)
    return np.where(mask[..., None], pixels, np.array([222, 246], np.uint8)[(y[:, None] + x) % 2, None])


def _url(image: Image.Image, room: int) -> str:
    """As large a JPEG as there is room for."""
    side = math.isqrt(room * _PIXELS_PER_CHARACTER)
    quality = 82 if side > 1.3 * _LARGEST else 65
    while True:
        side = int(np.clip(side, _SMALLEST, _LARGEST))
        (small := image.copy()).thumbnail((side, side), Image.Resampling.LANCZOS)
        small.save(file := io.BytesIO(), "JPEG", quality=quality, optimize=True)
        url = f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
        if len(url) <= room or side == _SMALLEST:
            return url
        side = int(0.92 * max(small.size) * math.sqrt(room / len(url)))
