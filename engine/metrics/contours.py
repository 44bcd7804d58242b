"""Which ways an image's gradients and edges point, and how that differs from place to place."""

# mypy: disable-error-code="no-any-return"

import math
from collections.abc import Sequence

import numpy as np

from pixmetrics.kernels import gabor, gradients
from pixmetrics.kernels.edge_pairs import pair_sums
from pixmetrics.kernels.masks import sampled
from pixmetrics.kernels.sums import means, shannon
from pixmetrics.kernels.team import Array, namespace, on_gpu
from pixmetrics.metrics.record import Column, Planes, Values, metric

_BINS = gradients.DIRECTIONS
_STRONGEST = 10_000  # the edges that the entropies are taken from
_WHOLE_GRID = "its cells divide the whole frame"
_NO_CELLS = "a side is under 8 pixels, or there is no gradient"


@metric(
    Column(
        "self_similarity",
        range=(0, 1),
        null_in_region=_WHOLE_GRID,
        null_if=_NO_CELLS,
        tolerance=2e-3,
        meaning="How much the parts of the image resemble the whole, in the directions and the strength of their "
        "gradients. An even texture nears 1, and an object on a plain ground nears 0.",
    ),
    Column(
        "gradient_strength",
        range=(0, None),
        tolerance=2e-3,
        meaning="How quickly lightness or colour changes from pixel to pixel, on average, in 8-bit levels. Studies of "
        "aesthetics call this complexity.",
    ),
    Column(
        "anisotropy",
        range=(0, None),
        null_in_region=_WHOLE_GRID,
        null_if=_NO_CELLS,
        relative=0.01,
        meaning="How unevenly the gradients in each part of the image are spread over directions. It is near 0 for "
        "noise, and about 0.002 for stripes.",
    ),
    source="Braun et al. 2013",
    cost=3,
    version=1,
    uses_seed=False,
    mask="region",
)
def phog(planes: Planes) -> Values:
    """Self-similarity, strength and anisotropy, from a pyramid of histograms of gradients."""
    xp, (count, height, width, _) = namespace(planes.pixels), planes.pixels.shape
    strengths, directions = gradients.gradients(planes.lab)
    finest = gradients.cell_sums(strengths, directions, _BINS)
    strength = finest.sum(axis=(1, 2, 3)) / (height * width) if planes.mask is None else planes.mean(strengths)

    def level(cuts: int) -> tuple[Array, Array]:
        """Each cell's histogram, scaled to add up to 1, and its sum before that."""
        cells = finest.reshape(count, cuts, 8 // cuts, cuts, 8 // cuts, _BINS).sum(axis=(2, 4))
        sums = cells.sum(axis=3).reshape(count, cuts**2)
        return cells.reshape(count, cuts**2, _BINS) / xp.maximum(sums, 1)[..., None], sums

    whole, total = level(1)
    similarity, occupied = 0, 1
    for cuts in (2, 4, 8):
        shares, sums = level(cuts)
        balance = xp.minimum(cuts**2 * sums, total) / xp.maximum(xp.maximum(cuts**2 * sums, total), 1)
        ordered = xp.sort(xp.minimum(shares, whole).sum(axis=2) * balance, axis=1)
        similarity = similarity + (ordered[:, cuts**2 // 2 - 1] + ordered[:, cuts**2 // 2]) / 2  # the median
        occupied = occupied + (sums > 0).sum(axis=1)
    is_defined = (total[:, 0] > 0) & (min(height, width) >= 8)
    return (
        xp.where(is_defined, similarity / 3, np.nan),
        strength / gradients.UNIT,
        xp.where(is_defined, shares.reshape(count, 64 * _BINS).std(axis=1) / occupied, np.nan),
    )


def edges_in(planes: Planes, rows: slice) -> tuple[Array, Array, list[float]]:
    """``gabor_edges`` with no strength outside a mask, and the share of each image that is inside."""
    strengths, directions = gabor.gabor_edges(planes.grey[rows])
    if planes.mask is None:
        return strengths, directions, [1.0] * len(strengths)
    inside = sampled(planes.mask[rows], *strengths.shape[1:])
    return strengths * inside, directions, [max(share, 1 / _STRONGEST) for share in means(inside).tolist()]


def strongest(strengths: Array, shares: Sequence[float] = (1,)) -> Array:
    """(N, H, W) with zeros for all but the strongest edges, and those that tie with the last of them.

    A region that has a share of its image has that share of the edges.
    """
    rows = strengths.reshape(len(strengths), -1)
    xp, places = namespace(rows), [-round(share * _STRONGEST) for share in shares]
    least = xp.partition(rows, sorted({*places}), axis=1)[xp.arange(len(rows)), xp.asarray(places)]
    return strengths * (strengths >= least[:, None, None])


@metric(
    Column(
        "edge_density",
        range=(0, None),
        tolerance=1e-6,
        meaning="How much edge there is, by both length and contrast. It is 0 for a plain image, and about 100 for a "
        "typical photograph.",
    ),
    Column(
        "edge_entropy",
        range=(0, 4.585),
        null_if="there is no edge",
        tolerance=1e-6,
        meaning="How evenly the strongest edges are spread over all directions, in bits: 1 for stripes, and 4.58 if "
        "no direction is favoured.",
    ),
    source="Redies et al. 2017",
    cost=20,
    version=1,
    uses_seed=False,
    mask="region",
    in_region="filters see the region mirrored",
)
def edges(planes: Planes) -> Values:
    """Density of Gabor edges, and the entropy of their directions."""
    xp = namespace(planes.grey)
    density, bits = xp.empty((2, len(planes.grey)))
    step = 256 if on_gpu(planes.grey) else 4  # however small the images are, their edges take 2 MB each
    for start in range(0, len(density), step):
        some = slice(start, start + step)
        strengths, directions, shares = edges_in(planes, some)
        density[some] = means(strengths) / gabor.UNIT / xp.asarray(shares)
        cells = gradients.cell_sums(strongest(strengths, shares), directions, gabor.FILTERS)
        bits[some] = shannon(cells.sum(axis=(1, 2))) / math.log(2)
    return density, xp.where(density > 0, bits, np.nan)


@metric(
    Column(
        "edge_pair_entropy",
        range=(0, 4.585),
        null_if="no two edges lie 20 to 239 pixels apart",
        tolerance=1e-3,
        meaning="How little one edge's direction tells of another's, further off, in bits. It is low where edges are "
        "parallel or in line, and 4.58 if they are unrelated.",
    ),
    source="Redies et al. 2017",
    cost=700,
    version=1,
    uses_seed=False,
    batch=2,
    mask="region",
    in_region="filters see the region mirrored",
)
def edge_pairs(planes: Planes) -> Values:
    """Entropy of the relative directions of pairs of Gabor edges."""
    xp = namespace(planes.pixels)
    result: Array = xp.empty(len(planes.pixels))
    for row in range(len(result)):  # one image's pairs fill a GPU
        strengths, directions, (share,) = edges_in(planes, slice(row, row + 1))
        result[row] = pair_entropy(strengths[0], directions[0], round(share * _STRONGEST))
    return result


def pair_entropy(strengths: Array, directions: Array, most: int = _STRONGEST) -> Array:
    """One image's entropies of differences, averaged over the bearings and then the distances that have any pairs."""
    sums = pair_sums(strengths, directions, most)
    is_used = sums.sum(axis=2) > 1
    used = is_used.sum(axis=1)
    rings = (shannon(sums) * is_used).sum(axis=1) / namespace(sums).maximum(used, 1)
    with np.errstate(invalid="ignore"):
        return rings.sum() / (used > 0).sum() / math.log(2)
