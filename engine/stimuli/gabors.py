"""Gabor patches: gratings that fade into grey."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import require
from pixmetrics.core.options import convert, unknown
from pixmetrics.kernels.team import Array
from pixmetrics.results.output import new_folder, write, write_png
from pixmetrics.tables.notebook import fields_html

Numbers = float | str | Iterable[float]

KINDS = ("straight", "curved", "radial")
_MOST_PIXELS = 1_000_000_000


class Gabors(NamedTuple):
    images: Array
    """uint8 (N, size, size, 3)."""
    table: pa.Table
    """A row for each image: its ``id`` and its parameters."""

    def _repr_html_(self) -> str:
        return fields_html(self)


def gabors(
    kinds: str | Iterable[str] = "straight",
    output: str | Path | None = None,
    *,
    orientations: Numbers = (0, 30, 60, 90, 120, 150),
    cycles: Numbers = 6,
    phases: Numbers = 0,
    sds: Numbers = 0.15,
    curvatures: Numbers = (-4, 4),
    contrasts: Numbers = 1,
    size: int = 256,
) -> Gabors:
    """Make a Gabor patch for each combination of these values. Each may be one number or several.

    Args:
        kinds: ``"straight"``, ``"curved"``, ``"radial"`` (rings), or several.
        output: A new folder for the images, as PNG, and for their table, as gabors.csv.
        orientations: Of straight and curved stripes, in degrees anticlockwise from horizontal.
        cycles: Across the image's side.
        phases: In degrees. With 0, a light stripe passes through the middle.
        sds: Of the Gaussian window, as shares of the side.
        curvatures: Of curved stripes: the side over their radius. Above 0, horizontal stripes bend up at their ends.
        contrasts: From 0 to 1, of the stored values about grey 128.
        size: The side, in pixels.

    Returns:
        The ``images``, and the ``table`` of their ``id``, ``kind``, ``orientation``, ``cycles``, ``phase``, ``sd``,
        ``curvature`` and ``contrast``. What does not apply to a kind is null.

    Example:
        >>> images, table = pm.gabors("straight,curved", orientations=(0, 90), size=64)
        >>> images.shape, table["curvature"].to_pylist()
        ((6, 64, 64, 3), [None, None, -4.0, 4.0, -4.0, 4.0])
    """
    given = {"orientation": orientations, "cycles": cycles, "phase": phases, "sd": sds}
    values = {
        name: _numbers(name, own) for name, own in (given | {"curvature": curvatures, "contrast": contrasts}).items()
    }
    require((size := convert("size", int, size)) >= 8, "the size must be 8 pixels or more")
    require(all(0 < own <= size / 2 for own in values["cycles"]), f"cycles must be above 0, and at most {size / 2:g}")
    require(min(values["sd"]) > 0, "an sd must be above 0")
    require(all(0 <= own <= 1 for own in values["contrast"]), "a contrast must be from 0 to 1")
    rows: list[dict[str, Any]] = []
    for kind in dict.fromkeys(kinds.replace(",", " ").split() if isinstance(kinds, str) else kinds):
        if kind not in KINDS:
            raise unknown("kind of Gabor", kind, KINDS)
        idle = {"curvature": kind != "curved", "orientation": kind == "radial"}
        axes: list[list[Any]] = [[None] if idle.get(name) else own for name, own in values.items()]
        pixels = (len(rows) + np.prod(list(map(len, axes)), dtype=float)) * size**2
        require(pixels <= _MOST_PIXELS, f"that is over the limit of {_MOST_PIXELS:,} pixels: make fewer at a time")
        rows += ({"kind": kind, **dict(zip(values, own, strict=True))} for own in itertools.product(*axes))
    require(rows, "choose at least one kind of Gabor")
    if output is not None:
        new_folder(Path(output))
    names = [f"{number:0{len(str(len(rows)))}}-{row['kind']}.png" for number, row in enumerate(rows)]
    schema = pa.schema([("kind", pa.string()), *((name, pa.float64()) for name in values)])
    table = pa.Table.from_pylist(rows, schema).add_column(0, "id", [names])
    images = np.empty((len(rows), size, size, 3), np.uint8)
    for image, name, row in zip(images, names, rows, strict=True):
        image[:] = _patch(size, **row)[..., None]
        if output is not None:
            write_png(image, Path(output, name))
    if output is not None:
        write(table, Path(output, "gabors.csv"))
    return Gabors(images, table)


def _numbers(name: str, given: Numbers) -> list[float]:
    items = given.split(",") if isinstance(given, str) else given if isinstance(given, Iterable) else [given]
    numbers = list(dict.fromkeys(convert(name, float, item) for item in items))
    require(numbers, f"give at least one value for {name}")
    return numbers


def _patch(
    size: int, kind: str, orientation: float | None, cycles: float, phase: float, sd: float, curvature: float | None,
    contrast: float,
) -> Array:  # fmt: skip
    """A curved patch is a straight one, window and all, that is bent into parabolas."""
    steps = (np.arange(size) + 0.5) / size - 0.5
    points = (steps - 1j * steps[:, None]) * np.exp(-1j * np.radians(orientation or 0))
    along, across = points.real, points.imag - (curvature or 0) / 2 * points.real**2
    turns = abs(points) if kind == "radial" else across
    wave = np.cos(2 * np.pi * cycles * turns + np.radians(phase)) * np.exp(-(along**2 + across**2) / (2 * sd**2))
    return np.asarray((128 + 127 * contrast * wave).round())
