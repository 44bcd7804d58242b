"""How much of a generator's output was lost on the way to 8 bits."""

import numpy as np

from pixmetrics.kernels.team import Array
from pixmetrics.metrics.record import Column, Planes, Values, metric


def clipped_share(pixels: Array) -> Array:
    """A generator with a range supplies this note itself. No other image has one."""
    return np.full(len(pixels), np.nan)


@metric(
    Column(
        "generator_clipped",
        range=(0, 1),
        null_if="it did not come straight from a generator with a range",
        tolerance=1e-3,
        meaning="The share of the generator's values that lay beyond black or white, and were cut off there.",
    ),
    version=1,
    uses_seed=False,
    batch=1,
    note=clipped_share,
    mask="cutout",
    in_region="it is of the whole image",
)
def generator_clipped(planes: Planes) -> Values:
    """What a generator's range cut off."""
    return planes.noted(clipped_share)
