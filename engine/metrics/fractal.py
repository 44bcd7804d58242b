"""How an image's detail grows as it is measured with smaller boxes."""

# mypy: disable-error-code="no-any-return"

import itertools
import math
from collections.abc import Sequence

import numpy as np

from pixmetrics.kernels.sums import means, tile_sums
from pixmetrics.kernels.team import Array, namespace
from pixmetrics.metrics.record import Column, Planes, Values, metric


@metric(
    Column(
        "fractal_dimension",
        null_if="a side is under 28 pixels, or boxes of some size find no boundary",
        tolerance=1e-6,
        meaning="How tangled the boundary between the dark and the light regions is: 1 for a smooth outline, and near "
        "2 for one that fills the image.",
    ),
    Column(
        "fractal_dimension_3d",
        null_if="a side is under 32 pixels, or a region holds no whole box",
        tolerance=1e-6,
        meaning="How rough the image is as a landscape whose height is its grey level: near 2 for smooth slopes, and "
        "near 3 for noise.",
    ),
    source="Redies et al. 2025",
    cost=3,
    version=1,
    uses_seed=False,
    mask="region",
    in_region="only the boxes that are wholly inside count",
)
def fractal(planes: Planes) -> Values:
    """Box-counting dimensions of the boundaries, and of the grey levels."""
    return _boundary_dimension(planes.grey, planes.mask), _relief_dimension(planes.grey, planes.mask)


def dark_regions(grey: Array, masks: Array | None = None) -> Array:
    """1 where uint8 (N, H, W) is below its mean, and 0 elsewhere."""
    return (grey < namespace(grey).ceil(means(grey, masks)).astype(np.uint8)[:, None, None]).view(np.uint8)


def mixed_boxes(marks: Array) -> Array:
    """1 for each 2×2 box that holds both a 1 and a 0."""
    height, width = (side // 2 * 2 for side in marks.shape[1:])
    pairs = marks[:, 0:height:2] + marks[:, 1:height:2]
    return ((pairs[:, :, 0:width:2] + pairs[:, :, 1:width:2]) & 3 != 0).view(np.uint8)


def _boundary_dimension(grey: Array, masks: Array | None) -> Array:
    marks, sides, counts = dark_regions(grey, masks), [], []
    while min(marks.shape[1:]) >= 14:
        marks = mixed_boxes(marks)
        sides.append(min(marks.shape[1:]))
        masks = None if masks is None else tile_sums(masks, *(range(0, 2 * n + 1, 2) for n in marks.shape[1:])) == 4
        counts.append(means(marks, masks) * math.prod(marks.shape[1:]))
    return _slope(sides, counts, grey)


def _relief_dimension(grey: Array, masks: Array | None) -> Array:
    """Of the largest central square whose side is a power of 2. A box s pixels wide is s / side grey levels high."""
    xp, doublings = namespace(grey), min(grey.shape[1:]).bit_length() - 1
    side, least = 1 << doublings, 1 << -(-doublings // 3)
    top, left = (round((length - side) / 2) for length in grey.shape[1:])
    crop, sizes, counts = np.s_[:, top : top + side, left : left + side], range(0), []
    if side >= 32:  # the sizes end where a larger box first takes no fewer to span the side
        most = next(size for size in itertools.count(least) if -side // size == -side // (size - 1))
        sizes = range(least, most + 1, 2)
    for size in sizes:
        relief = (_extremes(grey[crop], size, "max") - _extremes(grey[crop], size, "min")).astype(np.int32)
        boxes = xp.maximum((relief * side + size - 1) // size, 1).swapaxes(0, 1)
        inside = None if masks is None else _extremes(masks[crop], size, "min").swapaxes(0, 1)
        counts.append(means(boxes, inside) * math.prod(boxes.shape[1:]))
    return -_slope(sizes, counts, grey)


def _extremes(square: Array, size: int, which: str) -> Array:
    """The "max" or "min" of each box, as (columns, N, rows). A box shares its last column with the next."""
    xp, (count, side, _) = namespace(square), square.shape
    rows, columns = len(range(1, side - size, size)), len(range(0, side - size, size - 1))
    strips = getattr(xp, which)(square[:, : rows * size].reshape(count, rows, size, side), axis=2)
    strips, stop = xp.ascontiguousarray(strips.transpose(2, 0, 1)), columns * (size - 1)
    own = getattr(xp, which)(strips[:stop].reshape(columns, size - 1, count, rows), axis=1)
    return getattr(xp, f"{which}imum")(own, strips[size - 1 : stop + 1 : size - 1])


def _slope(scales: Sequence[int], counts: list[Array], grey: Array) -> Array:
    """The least-squares slope of ln count on ln scale, for each image."""
    xp = namespace(grey)
    if len(scales) < 2:
        return xp.full(len(grey), np.nan)
    logs, slope = np.log(scales), xp.zeros(len(grey))
    for weight, count in zip((logs - logs.mean()) / (logs.var() * len(logs)), counts, strict=True):
        slope += float(weight) * xp.log(xp.where(count > 0, count, np.nan))
    return slope
