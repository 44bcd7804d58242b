"""The regions into which an image breaks."""

from dataclasses import dataclass
from typing import Any

from pixmetrics.core.errors import require
from pixmetrics.core.options import option
from pixmetrics.kernels import mean_shift
from pixmetrics.kernels.parts import count_parts
from pixmetrics.metrics.record import Column, Planes, Values, metric


@dataclass(frozen=True)
class PartsOptions:
    repeats: int = option(1, "average over this many consecutive seeds")

    def __post_init__(self) -> None:
        require(self.repeats >= 1, "parts.repeats must be at least 1")


@metric(
    Column(
        "parts",
        meaning="How many connected regions of like colour the image breaks into. Large areas are split too, so a "
        "blank image has about 14.",
    ),
    Column(
        "clusters",
        meaning="How many sizeable groups the pixels form by colour and position, whether or not a group is in one "
        "piece.",
    ),
    Column("modes", meaning="How many groups the pixels form by colour and position, counting even the smallest."),
    options=PartsOptions,
    version=1,
)
def parts(planes: Planes, options: PartsOptions) -> Values:
    """Regions found by mean shift on colour and position."""
    totals: Any = [0, 0, 0]
    for repeat in range(options.repeats):
        labels, modes = mean_shift.mean_shift(planes.pixels, (planes.seed + repeat) % 2**32)
        totals = [total + count for total, count in zip(totals, (*count_parts(labels), modes), strict=True)]
    return [total / options.repeats for total in totals]


@metric(Column("labels", vector=True), version=1)
def mode_map(planes: Planes) -> Values:
    """The mean-shift mode of each pixel."""
    return mean_shift.mean_shift(planes.pixels, planes.seed)[0]
