"""A user's table of boxes, discs and ellipses."""

import os
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.images.masks import Shape
from pixmetrics.results.facts import KEYS
from pixmetrics.tables.cells import as_numbers, as_text
from pixmetrics.tables.names import as_groups
from pixmetrics.tables.reading import find, read_table

# Each kind's columns, and from them whether it is round, its centre, and half of its width and height.
_KINDS: dict[tuple[str, ...], Any] = {
    ("x", "y", "radius_x", "radius_y"): lambda x, y, a, b: (True, x, y, a, b),
    ("x", "y", "radius"): lambda x, y, r: (True, x, y, r, r),
    ("left", "top", "width", "height"): lambda x, y, w, h: (False, x + w / 2, y + h / 2, w / 2, h / 2),
    **dict.fromkeys(
        [("left", "top", "right", "bottom"), ("x_min", "y_min", "x_max", "y_max")],
        lambda x, y, r, b: (False, (x + r) / 2, (y + b) / 2, (r - x) / 2, (b - y) / 2),
    ),
}
_UNITS = {None: False, "pixel": False, "pixels": False, "px": False, "fraction": True}


def read_shapes(given: Any) -> dict[str | None, list[Shape]]:
    """Each image's shapes, by its id. With no column of ids, they are every image's, under None."""
    what = os.fspath(given) if isinstance(given, str | os.PathLike) else "the table of shapes"
    if isinstance(given, Mapping) and all(np.isscalar(value) for value in given.values()):
        given = {name: [value] for name, value in given.items()}
    table = read_table(given, what)
    names = table.column_names
    kinds = {kind: make for kind, make in _KINDS.items() if all(find(names, column) for column in kind)}
    cure = "a box needs left, top, width and height; a disc x, y and radius; and an ellipse x, y, radius_x and radius_y"
    require(kinds, f"{what} has no shapes, only the columns {', '.join(names)}: {cure}")

    def numbers(column: str) -> Any:
        return as_numbers(table, found, what) if (found := find(names, column)) else np.zeros(len(table))

    key, unit = next(filter(None, (find(names, usual) for usual in KEYS)), None), find(names, "unit")
    require(key or len(table) == 1, f"{what} has several shapes, so it needs a column id that names each one's image")
    ids = as_groups(as_text(table[key]), what, are_ids=True).to_pylist() if key else [None]
    ids = [name and name.replace("\\", "/").removeprefix("./") for name in ids]
    units = [text and text.lower() for text in as_text(table[unit]).to_pylist()] if unit else [None] * len(table)
    angles, shapes = np.nan_to_num(numbers("angle")).tolist(), defaultdict(list)
    waiting, begun = np.array([name is not None or not key for name in ids], bool), np.zeros(len(table), bool)
    for kind, make in kinds.items():
        values = np.column_stack([numbers(column) for column in kind])
        rows = np.flatnonzero(waiting & ~np.isnan(values).any(axis=1))
        waiting[rows] = False
        begun |= ~np.isnan(values).all(axis=1)
        for row, own in zip(rows.tolist(), values[rows].tolist(), strict=True):
            shape = Shape._make((*make(*own), angles[row], _UNITS.get(units[row])))
            if (
                units[row] not in _UNITS
                or min(shape.reach_x, shape.reach_y) < 0
                or (shape.angle and not shape.is_round)
            ):
                raise PixmetricsError(f"row {row + 1} of {what} {_fault(shape, units[row])}")
            shapes[ids[row]].append(shape)
    for row in np.flatnonzero(waiting & begun).tolist():  # an image with no other shape gets an error of its own
        require(ids[row] not in shapes, f"row {row + 1} of {what} lacks one of its shape's numbers")
    require(shapes, f"no row of {what} has all the numbers of a shape: {cure}")
    are_shares = all(not s.is_relative and max(s[1:5]) <= 1 for some in shapes.values() for s in some)
    require(
        unit or not are_shares, f"the shapes in {what} are about a pixel wide: add a column unit that says fraction"
    )
    return dict(shapes)


def _fault(shape: Shape, unit: str | None) -> str:
    if unit not in _UNITS:
        return f"has the unit {unit!r}, which must be pixel or fraction"
    return "has a negative size" if min(shape.reach_x, shape.reach_y) < 0 else "turns a box, but only ellipses can turn"
