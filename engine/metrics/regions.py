"""The regions into which an image breaks, and the one that a mask gives."""

from dataclasses import dataclass
from typing import Any

from pixmetrics.core.errors import require
from pixmetrics.core.options import option
from pixmetrics.kernels import mean_shift
from pixmetrics.kernels.masks import geometry
from pixmetrics.kernels.parts import count_parts
from pixmetrics.metrics.record import ROSE, Column, Planes, Values, metric

_NO_REGION = "the tile has none of the region"


@dataclass(frozen=True)
class PartsOptions:
    repeats: int = option(1, "average over this many consecutive seeds")

    def __post_init__(self) -> None:
        require(self.repeats >= 1, "parts.repeats must be at least 1")


@metric(
    Column(
        "parts",
        range=(0, None),
        meaning="How many connected regions of like colour the image breaks into. Large areas are split too, so a "
        "blank image has about 14.",
    ),
    Column(
        "clusters",
        range=(0, None),
        meaning="How many sizeable groups the pixels form by colour and position, whether or not a group is in one "
        "piece.",
    ),
    Column(
        "modes",
        range=(0, None),
        meaning="How many groups the pixels form by colour and position, counting even the smallest.",
    ),
    options=PartsOptions,
    source=ROSE,
    cost=5,
    version=1,
    mask="region",
    in_region="only its pixels are clustered, so a smaller region has fewer",
)
def parts(planes: Planes, options: PartsOptions) -> Values:
    """Regions found by mean shift on colour and position."""
    totals: Any = [0, 0, 0]
    for repeat in range(options.repeats):
        labels, modes = mean_shift.mean_shift(planes.pixels, (planes.seed + repeat) % 2**32, planes.mask)
        totals = [total + count for total, count in zip(totals, (*count_parts(labels), modes), strict=True)]
    return [total / options.repeats for total in totals]


@metric(
    Column("labels", vector=True),
    version=1,
    mask="region",
)
def mode_map(planes: Planes) -> Values:
    """The mean-shift mode of each pixel."""
    return mean_shift.mean_shift(planes.pixels, planes.seed, planes.mask)[0]


@metric(
    Column(
        "region_area",
        range=(0, 1),
        tolerance=1e-9,
        meaning="The share of the whole image, before any crop, that is inside the mask.",
    ),
    Column(
        "region_x",
        range=(0, 1),
        null_if=_NO_REGION,
        tolerance=1e-9,
        meaning="Where the region's centre lies, from 0 at the image's left to 1 at its right.",
    ),
    Column(
        "region_y",
        range=(0, 1),
        null_if=_NO_REGION,
        tolerance=1e-9,
        meaning="Where the region's centre lies, from 0 at the image's top to 1 at its bottom.",
    ),
    Column(
        "region_compactness",
        range=(0, 1),
        null_if=_NO_REGION,
        tolerance=1e-9,
        meaning="How closely the region gathers about its centre: 1 for a disc, 0.95 for a square, and near 0 if it "
        "is thin or scattered.",
    ),
    version=1,
    uses_seed=False,
    mask="region",
)
def region(planes: Planes) -> Values:
    """Area, centre and compactness of the mask."""
    return tuple(planes.noted(geometry).T[:4])
