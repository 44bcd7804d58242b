"""Fitted models of people's ratings of complexity. bench/fit_complexity.py fits them, and they ship in ``fitted/``.

The ratings are those of SAVOIAS (Saraee, Jalal & Betke 2020, doi:10.1016/j.cviu.2020.102949).
"""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from pixmetrics.kernels.team import Array, namespace

FITTED = Path(__file__).with_name("fitted")


class Model(NamedTuple):
    """With z = (features − centre)·scale, a rating is offset + z·slopes + Σ height·exp(−|z − anchor|²).

    None is less than ``floor``, which is that of a blank image.
    """

    centre: Array
    scale: Array
    offset: Array
    slopes: Array
    anchors: Array
    heights: Array
    floor: Array

    def rate(self, features: Array) -> Array:
        """(N, features) as (N,)."""
        xp = namespace(features)
        centre, scale, offset, slopes, anchors, heights, floor = map(xp.asarray, self)
        z = (features - centre) * scale
        # A product for each image, since one for the batch would round differently from one batch to another.
        products = (z[:, None] @ anchors.T)[:, 0] if len(anchors) else z[:, :0]
        distances = (z * z).sum(axis=1)[:, None] - 2 * products + (anchors * anchors).sum(axis=1)
        ratings = offset + (z * slopes).sum(axis=1) + (xp.exp(-distances) * heights).sum(axis=1)
        return xp.maximum(ratings, floor)  # type: ignore[no-any-return]


@functools.cache
def fitted(name: str) -> Model:
    with np.load(FITTED / f"{name}.npz") as arrays:
        return Model(**{field: arrays[field].astype(np.float64) for field in Model._fields})


def fit_of(name: str) -> str:
    """A short hash for a metric's version, so that scores from two fits are never mixed."""
    return xxhash.xxh32_hexdigest((FITTED / f"{name}.npz").read_bytes())
