"""A fitted receptive field as a mask for scoring."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import require
from pixmetrics.core.options import convert
from pixmetrics.core.text import listed, warn
from pixmetrics.results.output import new_folder, write
from pixmetrics.results.provenance import Provenance
from pixmetrics.results.reading import Result

_COLUMNS = ("x", "y", "sd_major", "sd_minor", "angle")


def field_mask(
    fields: Any,
    site: str | int | None = None,
    *,
    extent: float | str | tuple[float, float],
    centre: str | tuple[float, float] = (0, 0),
    sds: float = 2,
) -> pa.Table:
    """The part of each image that lay in a site's receptive field, as an ellipse that ``mask=`` takes.

    Args:
        fields: What :func:`receptive_field` gave: the table, or its file.
        site: Which site, if there are several.
        extent: How large the whole images were shown, in the field's units: their side, or their width and height.
        centre: Where their middle was shown. y points up.
        sds: How many SDs of the field the ellipse reaches.

    Returns:
        One row, in shares of an image's sides, so that it fits images of any number of pixels.

    Example:
        >>> field = {"x": [3.0], "y": [-1.0], "sd_major": [0.5], "sd_minor": [0.25], "angle": [30.0]}
        >>> pm.field_mask(field, extent=4, centre=(2, -2)).to_pylist()
        [{'x': 0.75, 'y': 0.25, 'radius_x': 0.25, 'radius_y': 0.125, 'angle': 30.0, 'unit': 'fraction'}]
    """
    screen, table = Screen(extent, centre, sds), Result.of(fields, "the fields")
    if site is not None:
        is_chosen = np.asarray(pc.equal(names := table.text("site"), str(site)).fill_null(False))
        known = listed([*map(str, names.to_pylist())] or ["none"])
        require(is_chosen.any(), f"{table.name} has no site {site}, only {known}")
        table = table.only(is_chosen)
    require(table.count() == 1, f"{table.name} has {table.count():,} fields: choose a site")
    x, y, *_ = numbers = [float(table.numbers(name)[0]) for name in _COLUMNS]
    caution = table.text("caution")[0].as_py() if table.find("caution") else None
    require(not np.isnan(numbers).any(), f"no field was fitted to that site{f': {caution}' if caution else ''}")
    if caution:
        warn(f"That field is poorly known, as it is {caution}.")
    mask = screen.mask(*numbers)
    require(mask, f"the field, at {x:.3g}, {y:.3g}, lies outside the images: check their centre and extent")
    return mask


class Screen:
    """Where the images were shown, in the units of the fields."""

    def __init__(self, extent: Any, centre: Any, sds: float = 2) -> None:
        sides = [extent] * 2 if np.ndim(extent) == 0 and "," not in str(extent) else extent
        self.sides = np.array(convert("the extent", tuple[float, float], sides))
        self.centre, self.sds = convert("the centre", tuple[float, float], centre), convert("sds", float, sds)
        require(min(*self.sides, self.sds) > 0, "the extent and sds must be above 0")

    def mask(self, x: float, y: float, major: float, minor: float, angle: float) -> pa.Table | None:
        """None if the field is clear of the images."""
        offset, cosine, sine = np.subtract([x, y], self.centre), np.cos(np.radians(angle)), np.sin(np.radians(angle))
        reach = self.sds * np.hypot([major * cosine, major * sine], [minor * sine, minor * cosine])
        if (abs(offset) >= reach + self.sides / 2).any():
            return None
        (right, up), scale = offset / self.sides, self.sds / self.sides.min()
        ellipse = {"x": 0.5 + right, "y": 0.5 - up, "radius_x": scale * major, "radius_y": scale * minor}
        return Provenance.new().mark(pa.Table.from_pylist([{**ellipse, "angle": angle, "unit": "fraction"}]))

    def save(self, fields: pa.Table, folder: Path) -> list[bool]:
        """Write each fitted site's mask, and say of each site whether its field is clear of the images."""
        new_folder(folder)
        are_outside = []
        for row in fields.to_pylist():
            numbers = [row[name] for name in _COLUMNS]
            if mask := None not in numbers and self.mask(*numbers):
                write(mask, folder / f"site-{quote(str(row['site']), safe=' ')}.csv")
            are_outside.append(mask is None)
        return are_outside
