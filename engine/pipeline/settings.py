"""Everything that decides a score, checked once and recorded with the result."""

import dataclasses
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.options import build, convert, imported, unknown
from pixmetrics.images.options import ImageOptions
from pixmetrics.metrics.builtin import DEFAULT, KNOWN, METRICS
from pixmetrics.metrics.record import Column, Metric
from pixmetrics.nets.options import CodeOptions

Size: TypeAlias = int | Literal["native"]
MetricNames: TypeAlias = str | Metric | Iterable[str | Metric] | None
Options: TypeAlias = Mapping[str, Mapping[str, Any]] | None

IDENTITY = ("source", "id", "error", "width", "height")
_LARGEST_SIZE = 8192
GROUPS = {"image": ImageOptions, "codes": CodeOptions}  # of options that belong to no metric


@dataclass(frozen=True)
class Settings:
    metrics: tuple[Metric, ...]
    options: Mapping[str, Any]  # by metric, for those that have any
    image: ImageOptions
    codes: CodeOptions  # recorded by the sources that use them
    size: Size
    seed: int
    column: str | None  # which of a table's columns holds the images
    keep: tuple[str, ...]  # columns to carry into the result

    @classmethod
    def of(
        cls,
        metrics: MetricNames = None,
        *,
        options: Options = None,
        size: int | str = 256,
        seed: int = 0,
        value_range: tuple[float, float] | None = None,
        column: str | None = None,
        keep: str | Iterable[str] = (),
    ) -> "Settings":
        """Check what a user asked for, and fill in the defaults."""
        chosen = _choose(metrics)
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

        side: Size = "native"
        if size != "native":
            require(str(size).isdecimal() and int(size), f"size must be a number of pixels or native, not {size!r}")
            side = int(size)
            require(side <= _LARGEST_SIZE, f"size {side} is over the limit of {_LARGEST_SIZE}")
        seed = convert("seed", int, seed)
        require(0 <= seed < 2**32, "seed must be from 0 to 4294967295")
        kept = dict.fromkeys(filter(None, keep.split(",")) if isinstance(keep, str) else keep)
        return cls(chosen, built, image, codes, side, seed, column, tuple(kept))

    @property
    def columns(self) -> list[Column]:
        return [column for metric in self.metrics for column in metric.columns]

    def record(self) -> dict[str, Any]:
        """Plain data, which :meth:`of` takes back as keywords."""
        groups = {**self.options, "image": self.image}
        return {
            "metrics": [metric.name for metric in self.metrics],
            "options": {group: dataclasses.asdict(values) for group, values in groups.items()},
            "size": self.size,
            "seed": self.seed,
            "column": self.column,
            "keep": self.keep,
        }

    def preparation(self) -> dict[str, Any]:
        """The part of the record that decides the prepared pixels."""
        image = {name: value for name, value in dataclasses.asdict(self.image).items() if name != "max_pixels"}
        return {"size": self.size, "options": {"image": image}}


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    """How two records of settings differ, in words; empty if they agree."""

    def flat(record: Mapping[str, Any]) -> dict[str, str]:
        groups = dict(record.get("options", {}))
        groups["image"] = {"jpeg": "cpu", **groups.get("image", {})}  # what a record that does not say was made with
        options = {f"{group}.{name}": value for group, values in groups.items() for name, value in values.items()}
        return {key: json.dumps(value, default=str) for key, value in {**record, **options}.items() if key != "options"}

    old, new = flat(stored), flat(wanted)
    return ", ".join(f"{key} {old[key]} (not {new[key]})" for key in old if key in new and old[key] != new[key])


def _choose(metrics: MetricNames) -> tuple[Metric, ...]:
    if isinstance(metrics, str):
        metrics = metrics.replace(",", " ").split()
    names = DEFAULT if metrics is None else metrics if isinstance(metrics, Iterable) else [metrics]
    groups = {"default": DEFAULT, "all": tuple(METRICS.values())}
    chosen = tuple(dict.fromkeys(m for name in names for m in groups.get(str(name)) or [_find(name)]))
    require(chosen, "choose at least one metric")
    for taken in ([*IDENTITY, *(c.name for m in chosen for c in m.columns)], [*GROUPS, *(m.name for m in chosen)]):
        for name in taken:
            require(taken.count(name) == 1, f"the name {name!r} is used twice: rename your metric or its column")
    return chosen


def _find(name: Any) -> Metric:
    if isinstance(name, str) and ":" not in name:
        for owner in KNOWN.values():
            is_column = name != owner.name and any(column.name == name for column in owner.columns)
            require(not is_column, f"{name} is a column, not a metric: ask for {owner.name}")
        if name not in KNOWN:
            raise unknown("metric", name, KNOWN)
        return KNOWN[name]
    found = imported("metric", name)
    if not isinstance(found, Metric):
        raise PixmetricsError(f"{name!r} is not a metric: decorate it with @pixmetrics.metric()")
    return found
