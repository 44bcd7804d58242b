"""A fitted receptive field as a mask for scoring."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import require
from pixmetrics.core.options import convert
from pixmetrics.core.text import listed, warn
from pixmetrics.results.provenance import Provenance
from pixmetrics.results.reading import Result

_COLUMNS = ("x", "y", "sd_major", "sd_minor", "angle")


def field_mask(
    fields: Any,
    site: str | int | None = None,
    *,
    extent: float | str | tuple[float, float],
    center: str | tuple[float, float] = (0, 0),
    sds: float = 2,
) -> pa.Table:
    """The part of each image that lay in a site's receptive field, as an ellipse that ``mask=`` takes.

    Args:
        fields: What :func:`receptive_field` gave: the table, or its file.
        site: Which site, if there are several.
        extent: How large the whole images were shown, in the field's units: their side, or their width and height.
        center: Where their middle was shown. y points up.
        sds: How many SDs of the field the ellipse reaches.

    Returns:
        One row, in shares of an image's sides, so that it fits images of any number of pixels.

    Example:
        >>> field = {"x": [3.0], "y": [-1.0], "sd_major": [0.5], "sd_minor": [0.25], "angle": [30.0]}
        >>> field_mask(field, extent=4, center=(2, -2)).to_pylist()
        [{'x': 0.75, 'y': 0.25, 'radius_x': 0.25, 'radius_y': 0.125, 'angle': 30.0, 'unit': 'fraction'}]
    """
    sides = [extent] * 2 if np.ndim(extent) == 0 and "," not in str(extent) else extent
    width, height = sides = convert("the extent", tuple[float, float], sides)
    (across, up), sds = convert("the center", tuple[float, float], center), convert("sds", float, sds)
    require(min(width, height, sds) > 0, "the extent and sds must be above 0")
    table = Result.of(fields, "the fields")
    if site is not None:
        is_chosen = np.asarray(pc.equal(names := table.text("site"), str(site)).fill_null(False))
        require(
            is_chosen.any(),
            f"{table.name} has no site {site}, only {listed([*map(str, names.to_pylist())] or ['none'])}",
        )
        table = table.only(is_chosen)
    require(table.count() == 1, f"{table.name} has {table.count():,} fields: choose one with --site")
    x, y, major, minor, angle = numbers = [float(table.numbers(name)[0]) for name in _COLUMNS]
    caution = table.text("caution")[0].as_py() if table.find("caution") else None
    require(not np.isnan(numbers).any(), f"no field was fitted to that site{f': {caution}' if caution else ''}")
    if caution:
        warn(f"That field is poorly known, as it is {caution}.")
    cosine, sine = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    reach = sds * np.hypot([major * cosine, major * sine], [minor * sine, minor * cosine])
    does_overlap = (abs(np.array([x - across, y - up])) < reach + np.array([width, height]) / 2).all()
    require(does_overlap, f"the field, at {x:.3g}, {y:.3g}, lies outside the images: check --center and --extent")
    ellipse = {"x": 0.5 + (x - across) / width, "y": 0.5 - (y - up) / height}
    ellipse |= {"radius_x": sds * major / min(sides), "radius_y": sds * minor / min(sides), "angle": angle}
    return Provenance.new().mark(pa.Table.from_pylist([{**ellipse, "unit": "fraction"}]))
