"""A user's table of boxes, discs and ellipses."""

import os
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.images.masks import Shape
from pixmetrics.results.facts import id_column
from pixmetrics.tables.cells import as_numbers, as_text
from pixmetrics.tables.names import as_groups
from pixmetrics.tables.reading import find, read_table

# Each kind's columns, and from them whether it is round, its centre, and half of its width and height.
_KINDS: dict[tuple[str, ...], Any] = {
    ("x", "y", "radius_x", "radius_y"): lambda x, y, a, b: (True, x, y, a, b),
    ("x", "y", "radius"): lambda x, y, r: (True, x, y, r, r),
    **dict.fromkeys(
        [("left", "top", "right", "bottom"), ("x_min", "y_min", "x_max", "y_max")],
        lambda x, y, r, b: (False, (x + r) / 2, (y + b) / 2, (r - x) / 2, (b - y) / 2),
    ),
    # This comes last, since beside a box's corners the width and the height may be the image's.
    ("left", "top", "width", "height"): lambda x, y, w, h: (False, x + w / 2, y + h / 2, w / 2, h / 2),
}
_UNITS = {None: False, "pixel": False, "pixels": False, "px": False, "fraction": True}


def plain_path(path: str) -> str:
    """With forward slashes, and with no slash, dot or pair of dots that stands for a folder."""
    return "/".join(name for name in path.replace("\\", "/").split("/") if name not in ("", ".", ".."))


def read_shapes(given: Any) -> list[Shape] | dict[str, tuple[int, list[Shape]]]:
    """By each name of an image, the first row for that image and its shapes. With no ids, a list for every image."""
    what = os.fspath(given) if isinstance(given, str | os.PathLike) else "the table of shapes"
    if isinstance(given, Mapping) and all(np.isscalar(value) for value in given.values()):
        given = {name: [value] for name, value in given.items()}
    table = read_table(given, what)
    shapes, incomplete = _shapes_by_row(table, what)
    if not (key := id_column(table.column_names)):
        require(len(table) == 1, f"{what} has several shapes, so it needs a column id that names each one's image")
        return list(shapes.values())

    ids = as_groups(as_text(table[key]), what, are_ids=True).to_pylist()
    column = find(table.column_names, "source")
    sources = as_text(table[column]).fill_null("").to_pylist() if column else [""] * len(table)
    images = [(plain_path(source), plain_path(name or "")) for source, name in zip(sources, ids, strict=True)]
    found: dict[tuple[str, str], tuple[int, list[Shape]]] = {}
    for row, shape in sorted(shapes.items()):
        if ids[row]:
            found.setdefault(images[row], (row, []))[1].append(shape)
    for row in incomplete:  # an image with no other shape gets an error of its own
        require(images[row] not in found, f"row {row + 1} of {what} lacks one of its shape's numbers")
    # An id will do by itself unless it is in several sources.
    counts = Counter(name for _, name in found)
    by_id = {name: own for (_, name), own in found.items() if counts[name] == 1}
    return by_id | {plain_path(f"{source}/{name}"): own for (source, name), own in found.items()}


def _shapes_by_row(table: pa.Table, what: str) -> tuple[dict[int, Shape], list[int]]:
    """And the rows that have only some of a shape's numbers."""
    names = table.column_names
    kinds = {kind: make for kind, make in _KINDS.items() if all(find(names, column) for column in kind)}
    cure = "a box needs left, top, width and height; a disc x, y and radius; and an ellipse x, y, radius_x and radius_y"
    require(kinds, f"{what} has no shapes, only the columns {', '.join(names)}: {cure}")

    def numbers(column: str) -> Any:
        return as_numbers(table, found, what) if (found := find(names, column)) else np.zeros(len(table))

    unit = find(names, "unit")
    units = [text and text.lower() for text in as_text(table[unit]).to_pylist()] if unit else [None] * len(table)
    angles, shapes = np.nan_to_num(numbers("angle")).tolist(), {}
    waiting, begun = np.ones(len(table), bool), np.zeros(len(table), bool)
    for kind, make in kinds.items():
        values = np.column_stack([numbers(column) for column in kind])
        rows = np.flatnonzero(waiting & ~np.isnan(values).any(axis=1))
        waiting[rows] = False
        begun |= ~np.isnan(values).all(axis=1)
        for row, own in zip(rows.tolist(), values[rows].tolist(), strict=True):
            shapes[row] = shape = Shape._make((*make(*own), angles[row], _UNITS.get(units[row])))
            if fault := _fault(shape, units[row]):
                raise PixmetricsError(f"row {row + 1} of {what} {fault}")
    require(shapes, f"no row of {what} has all the numbers of a shape: {cure}")
    are_tiny = all(max(s.x, s.y, s.reach_x, s.reach_y) <= 1 for s in shapes.values())
    require(unit or not are_tiny, f"the shapes in {what} are about a pixel wide: add a column unit that says fraction")
    return shapes, np.flatnonzero(waiting & begun).tolist()


def _fault(shape: Shape, unit: str | None) -> str | None:
    if unit not in _UNITS:
        return f"has the unit {unit!r}, which must be pixel or fraction"
    if min(shape.reach_x, shape.reach_y) < 0:
        return "has a negative size"
    return "turns a box, but only ellipses can turn" if shape.angle and not shape.is_round else None
