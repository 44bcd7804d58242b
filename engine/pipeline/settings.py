"""Everything that decides a score, checked once and recorded with the result."""

import dataclasses
import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.options import build, convert, imported, unknown
from pixmetrics.images.options import ImageOptions
from pixmetrics.metrics.builtin import DEFAULT, KNOWN, SETS
from pixmetrics.metrics.record import Column, Metric
from pixmetrics.metrics.regions import region
from pixmetrics.nets.codes import CodeOptions
from pixmetrics.results.tables import IDENTITY, TILE
from pixmetrics.sources.base import Reading, Source
from pixmetrics.sources.masks import Folder, Masks, masks_of

Size: TypeAlias = int | Literal["native"]
MetricNames: TypeAlias = str | Metric | Iterable[str | Metric] | None
Options: TypeAlias = Mapping[str, Mapping[str, Any]] | None
Tiles: TypeAlias = int | str | tuple[int, int] | None

_LARGEST_SIZE, _MOST_TILES = 8192, 64
GROUPS = {"image": ImageOptions, "codes": CodeOptions}  # of options that belong to no metric


@dataclass(frozen=True)
class Settings(Reading):
    metrics: tuple[Metric, ...]
    options: Mapping[str, Any]  # by metric, for those that have any
    named: frozenset[tuple[str, str]]  # the groups and names of the options that the user gave
    mask: Masks | None
    frame: Literal["centre", "object"]
    tiles: tuple[int, int] | None

    @classmethod
    def of(
        cls,
        metrics: MetricNames = None,
        options: Options = None,
        size: int | str = 256,
        seed: int = 0,
        value_range: tuple[float, float] | None = None,
        column: str | None = None,
        keep: str | Iterable[str] = (),
        root: str | os.PathLike[str] | None = None,
        *,
        measuring: bool = True,
        mask: Any = None,
        frame: str = "centre",
        tiles: Tiles = None,
    ) -> "Settings":
        """Check what a user asked for, and fill in the defaults. A job that only prepares is not ``measuring``."""
        chosen = choose_metrics(metrics, [] if mask is None else [region]) if measuring else ()
        classes: dict[str, type[Any]] = {m.name: m.options for m in chosen if m.options} | GROUPS
        require(isinstance(options or {}, Mapping), "options must be a dict, with a dict for each metric")
        given = dict(options or {})
        for group, values in given.items():
            if group not in classes:
                idle = group in KNOWN and KNOWN[group].options
                require(not idle, f"options were given for {group}, which is not among the chosen metrics")
                raise unknown("group of options", group, classes)
            require(isinstance(values, Mapping), f"options for {group} must be a dict of names and values")
        if value_range is not None:
            given["image"] = {**given.get("image", {}), "value_range": value_range}
        built: dict[str, Any] = {group: build(group, kind, given.get(group, {})) for group, kind in classes.items()}
        image, codes = built.pop("image"), built.pop("codes")
        chosen = tuple(replace(m, columns=m.columns_for(built[m.name])) if m.columns_for else m for m in chosen)

        side: Size = "native"
        if size != "native":
            require(str(size).isdecimal() and int(size), f"size must be a number of pixels or native, not {size!r}")
            side = int(size)
            require(side <= _LARGEST_SIZE, f"size {side} is over the limit of {_LARGEST_SIZE}")
        cure = "so it cannot be used at native size: drop one of the two"
        require(image.jpeg != "scaled" or side != "native", f"image.jpeg=scaled decodes fewer pixels, {cure}")
        require(root is None or os.path.isdir(root), f"the root {str(root)!r} is not a folder")  # noqa: PTH112
        reach = None if root is None else os.path.realpath(root)
        seed = convert("seed", int, seed)
        require(0 <= seed < 2**32, "seed must be from 0 to 4294967295")
        kept = dict.fromkeys(filter(None, keep.split(",")) if isinstance(keep, str) else keep)
        named = frozenset((group, name) for group, values in given.items() for name in values)
        require(frame in ("centre", "center", "object"), f"frame must be centre or object, not {frame!r}")
        require(frame != "object" or mask is not None, "framing the object needs a mask, which says where it is")
        cure = "so outside pixels would reach a region: drop it"
        require(mask is None or image.jpeg == "cpu", f"image.jpeg={image.jpeg} resizes as it decodes, {cure}")
        masks = None if mask is None else masks_of(mask, image)
        reading = image, codes, side, seed, column, tuple(kept), reach
        mask_folder = masks.name if isinstance(masks, Folder) else None
        return cls(
            *reading,
            mask_folder,
            chosen,
            built,
            named,
            masks,
            "object" if frame == "object" else "centre",
            _grid(tiles, side),
        )

    def for_sources(self, sources: Iterable[Source]) -> "Settings":
        """With the sources' own metrics too, if anything is measured."""
        own = dict.fromkeys(m for source in sources for m in source.own_metrics() if m not in self.metrics)
        return dataclasses.replace(self, metrics=(*self.metrics, *own)) if self.metrics else self

    @property
    def columns(self) -> list[Column]:
        """With a mask, those that it makes null say why."""
        pairs = (
            (column, self.mask and metric.why_null(column)) for metric in self.metrics for column in metric.columns
        )
        return [replace(column, null_if=f"there is a mask, and {why}") if why else column for column, why in pairs]

    @property
    def multiple(self) -> int:
        """Rows of scores for each image."""
        return math.prod(self.tiles or ())

    def side_for(self, shorter: int) -> int:
        """The side to which a square is resized. One that will be cut into tiles is never enlarged."""
        return min(int(self.size), shorter) if self.tiles else int(self.size)

    def record(self) -> dict[str, Any]:
        """Plain data."""
        groups = {**self.options, "image": self.image}
        regions = {"mask": self.mask.name, "frame": self.frame} if self.mask else {}
        return {
            "metrics": [metric.name for metric in self.metrics],
            "versions": {metric.name: metric.edition for metric in self.metrics},
            "options": {group: dataclasses.asdict(values) for group, values in groups.items()},
            "size": self.size,
            "seed": self.seed,
            "column": self.column,
            "keep": self.keep,
            **regions,
            **({"tiles": self.tiles} if self.tiles else {}),
        }


def _grid(tiles: Tiles, side: Size) -> tuple[int, int] | None:
    if tiles is None:
        return None
    found = re.fullmatch(
        r"(\d+)(?:\s*[x×,]\s*(\d+))?", ",".join(map(str, tiles)) if isinstance(tiles, list | tuple) else str(tiles)
    )
    rows, columns = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
    require(rows and columns, f"tiles must be the numbers of rows and columns, as in 4x4, not {tiles!r}")
    most = _MOST_TILES if side == "native" else min(side, _MOST_TILES)
    require(max(rows, columns) <= most, f"there may be {most} tiles along a side, not {max(rows, columns)}")
    return rows, columns


def choose_metrics(metrics: MetricNames, further: Iterable[Metric] = ()) -> tuple[Metric, ...]:
    if isinstance(metrics, str):
        metrics = metrics.replace(",", " ").split()
    names = DEFAULT if metrics is None else metrics if isinstance(metrics, Iterable) else [metrics]
    chosen = tuple(dict.fromkeys(m for name in names for m in SETS.get(str(name)) or [_find(name)]))
    require(chosen, "choose at least one metric")
    chosen += tuple(metric for metric in further if metric not in chosen)
    for taken in (
        [*IDENTITY, *TILE, *(c.name for m in chosen for c in m.columns)],
        [*GROUPS, *(m.name for m in chosen)],
    ):
        for name in taken:
            require(taken.count(name) == 1, f"the name {name!r} is used twice: rename your metric or its column")
    return chosen


def _find(name: Any) -> Metric:
    if isinstance(name, str) and ":" not in name:
        known = {column.name: owner for owner in KNOWN.values() for column in owner.columns} | KNOWN
        if name not in known:
            raise unknown("metric", name, [*KNOWN, *SETS])
        return known[name]
    found = imported("metric", name)
    if not isinstance(found, Metric):
        raise PixmetricsError(f"{name!r} is not a metric: decorate it with @pixmetrics.metric()")
    return found
