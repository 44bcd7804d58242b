"""Where an image's weight lies, after Hübner & Fillinger 2016.

A pixel's mass is its grey level if most of the image is dark, and otherwise 255 less that. Every sum of masses is a
whole number, so devices agree on each threshold and each rounding.
"""

# mypy: disable-error-code="no-any-return"

import math

import numpy as np

from pixmetrics.kernels import moments
from pixmetrics.kernels.sums import histogram, shannon, tile_sums
from pixmetrics.kernels.team import Array, namespace
from pixmetrics.metrics.record import Column, Planes, Values, metric

_BANDS = 10
_NO_MASS = "the image is pure black or pure white"


@metric(
    Column(
        "mirror_symmetry",
        range=(-1, 1),
        null_if="the image is flat",
        tolerance=1e-3,
        meaning="How well the left half mirrors the right: 1 if exactly, near 0 if they are unrelated, and −1 if one "
        "is the other's negative.",
    ),
    Column(
        "balance",
        range=(0, 100),
        source="Hübner & Fillinger 2016",
        null_if=_NO_MASS,
        tolerance=1e-6,
        meaning="How unevenly the image's weight falls between opposite halves, and between its middle and its rim. "
        "Despite the name, 0 is balanced and 100 is lopsided.",
    ),
    Column(
        "mass_offset",
        range=(0, 142),
        source="Hübner & Fillinger 2016",
        null_if=_NO_MASS,
        tolerance=1e-6,
        meaning="How far the image's centre of weight lies from its middle: about 1 if it is centred, and 100 at the "
        "middle of a side.",
    ),
    Column(
        "homogeneity",
        range=(0, 100),
        source="Hübner & Fillinger 2016",
        null_if="a side is under 10 pixels, or the image is flat",
        tolerance=1e-6,
        meaning="How evenly what stands out from the ground is scattered: 100 if it is everywhere, and 0 if it is in "
        "one spot.",
    ),
    cost=4,
    version=1,
    uses_seed=False,
    in_region="it says where things lie in the whole frame",
)
def layout(planes: Planes) -> Values:
    """Mirror symmetry, balance, centre of mass and homogeneity."""
    counts, mass = planes.shared(_level_counts), masses(planes)
    rows, columns = mass.sum(axis=2, dtype=np.int32), mass.sum(axis=1, dtype=np.int32)
    is_dark = _is_dark(counts)
    with np.errstate(invalid="ignore", divide="ignore"):
        return (
            _mirror_symmetry(planes),
            _balance(mass, rows, columns),
            _mass_offset(rows, columns, is_dark != _is_dark(counts, light=128)),
            _homogeneity(mass, namespace(mass).where(is_dark[:, None], counts, counts[:, ::-1])),
        )


def masses(planes: Planes) -> Array:
    """Each pixel's mass, as uint8 (N, H, W)."""
    return planes.grey ^ (255 * ~_is_dark(planes.shared(_level_counts))).astype(np.uint8)[:, None, None]


def _level_counts(planes: Planes) -> Array:
    count, height, width = planes.grey.shape
    return histogram(planes.grey.reshape(count, height * width), 256, (0, 256))


def _is_dark(counts: Array, light: int = 127) -> Array:
    """The Aesthetics Toolbox counts level 127 as both dark and light, except for the centre of mass."""
    return counts[:, :128].sum(axis=1) > counts[:, light:].sum(axis=1)


def _mirror_symmetry(planes: Planes) -> Array:
    """Pearson's r of L* with its mirror image, which has the same mean and variance."""
    half, whole = -(-planes.lightness.shape[2] // 2), planes.moments[:, moments.WHOLE]
    gaps = planes.lightness[:, :, :half] - planes.lightness[:, :, ::-1][:, :, :half]
    gaps *= gaps
    r = 1 - tile_sums(gaps)[:, 0, 0] / whole[:, moments.M2]
    return namespace(r).where(whole[:, moments.HIGH] > whole[:, moments.LOW], r, np.nan)


def _diagonals(mass: Array) -> Array:
    """The sums along the lines x + y = 0, 1 … H + W − 2. Read in rows that are one short, those stand upright."""
    mass = mass.transpose(0, 2, 1) if mass.shape[1] > mass.shape[2] else mass  # which needs less padding
    count, height, width = mass.shape
    padded = namespace(mass).zeros((count, height, width + height), np.uint8)
    padded[:, :, :width] = mass
    sheared = padded.reshape(count, height * (width + height))[:, :-height].reshape(count, height, width + height - 1)
    return sheared.sum(axis=1, dtype=np.int32)


def _balance(mass: Array, rows: Array, columns: Array) -> Array:
    """The mean, over four axes, of the imbalance between the two sides and of that between the ends and the middle."""
    _, height, width = mass.shape
    down, across = int(height / math.sqrt(2)), int(width / math.sqrt(2))
    axes = (  # the sums along each, and how many of them make its two sides and its two ends
        (rows, (height // 2, height // 2), (height // 4, height // 4)),
        (columns, (width // 2, width // 2), (width // 4, width // 4)),
        (_diagonals(mass[:, ::-1]), (height - 1, width - 1), (down, across)),
        (_diagonals(mass), (width - 1, height - 1), (across, down)),
    )
    total, imbalance = rows.sum(axis=1, dtype=np.int64), 0
    for sums, *spans in axes:
        (one, other), (first, last) = (
            (sums[:, :start].sum(axis=1, dtype=np.int64), sums[:, sums.shape[1] - end :].sum(axis=1, dtype=np.int64))
            for start, end in spans
        )
        imbalance = imbalance + abs(one - other) + abs(total - 2 * (first + last))
    return 100 * imbalance / (8 * total)


def _mass_offset(rows: Array, columns: Array, is_reversed: Array) -> Array:
    """The centre is rounded to a pixel, and counted from 1. Its distance is a percentage of half a side."""
    xp, offsets = namespace(rows), []
    for sums, others in ((rows, columns), (columns, rows)):
        sums = xp.where(is_reversed[:, None], 255 * others.shape[1] - sums, sums).astype(np.int64)
        centre = (sums * xp.arange(sums.shape[1])).sum(axis=1) / sums.sum(axis=1)
        offsets.append((xp.rint(centre) + 1) / sums.shape[1] - 0.5)
    return 200 * xp.hypot(*offsets)


def _homogeneity(mass: Array, counts: Array) -> Array:
    """The entropy of the heavy pixels over ten rows and ten columns. The last of each takes what is left over."""
    xp = namespace(mass)
    if min(mass.shape[1:]) < _BANDS:
        return xp.full(len(mass), np.nan)
    bounds = ([*range(0, side // _BANDS * _BANDS, side // _BANDS), side] for side in mass.shape[1:])
    heavy = tile_sums(mass > _otsu(counts)[:, None, None], *bounds)
    evenness = (shannon(heavy.sum(axis=1)) + shannon(heavy.sum(axis=2))) * (50 / math.log(_BANDS))
    return xp.where((counts > 0).sum(axis=1) > 1, evenness, np.nan)


def _otsu(counts: Array) -> Array:
    """The first level that parts each histogram into two classes with the greatest variance between them."""
    xp = namespace(counts)
    below, moment = counts.cumsum(axis=1, dtype=np.float64), (counts * xp.arange(256.0)).cumsum(axis=1)
    between = (moment * below[:, -1:] - moment[:, -1:] * below) ** 2 / xp.maximum(below * (below[:, -1:] - below), 1)
    is_best = between >= between.max(axis=1, keepdims=True) * (1 - 1e-12)  # so that rounding breaks no tie
    return is_best.argmax(axis=1).astype(np.uint8)
