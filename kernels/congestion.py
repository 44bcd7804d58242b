"""Feature congestion (Rosenholtz, Li & Nakano 2007, doi:10.1167/7.2.17): how much of feature space each place fills.

At three scales, take the local covariance of colour, of contrast and of orientation. Its determinant, to the power
1 / (2 × features), is the radius of the cloud that those features form. Each kind keeps its greatest radius over the
scales, and the map is the sum of the three kinds, each in its own unit. The reference is ``reference.congestion``.
"""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from pixmetrics.kernels.channels import cielab
from pixmetrics.kernels.filters import BINOMIAL, Banded, filter_matrix, gaussian, pyramid, separable, transform
from pixmetrics.kernels.team import Array, namespace

WHITE = 100
"""The authors' program divides XYZ, which runs to 1, by a white that runs to 100. All its constants suit that scale."""

_UNITS = 0.2088, 0.066, 0.0269  # of colour, contrast and orientation
_HALVING = tuple(math.sqrt(2) * weight for weight in BINOMIAL)
_DOUBLING = 0.05, 0.25, 0.4, 0.25, 0.05
_NEAR, _FAR = gaussian(3, 6), gaussian(14, 28)


def congestion_map(pixels: Array) -> Array:
    """The congestion at each pixel of uint8 (N, H, W, 3), as float32 (N, H, W)."""
    xp, lab = namespace(pixels), cielab(pixels, WHITE)
    scales = pyramid(lab - lab[:, :, :1, :1], 3, _HALVING)  # less a pixel of its own, a flat image is exactly 0
    total = xp.zeros(pixels.shape[:3], np.float32)
    for radius, unit in zip((_colour, _contrast, _orientation), _UNITS, strict=True):
        greatest = radius(scales[0])
        for level in (1, 2):
            enlarged = transform(radius(scales[level]), *(_enlarging(side, level) for side in pixels.shape[1:3]))
            greatest = xp.maximum(greatest, enlarged)
        total += greatest / unit
    return total  # type: ignore[no-any-return]


def _colour(lab: Array) -> Array:
    # An edge between two colours has a nearly singular covariance, of which float32 would leave only rounding.
    noise = 0.0007**2, 0.1**2, 0.05**2
    ll, la, lb, aa, ab, bb = _covariance([lab[:, k].astype(np.float64) for k in range(3)], _NEAR, noise)
    determinant = ll * (aa * bb - ab * ab) - la * (la * bb - 2 * ab * lb) - lb * lb * aa
    return determinant.astype(np.float32) ** (1 / 6)  # type: ignore[no-any-return]


def _contrast(lab: Array) -> Array:
    centre, surround = (separable(lab[:, 0], gaussian(sigma, 3), border="reflect") for sigma in (0.71, 1.14))
    (variance,) = _covariance([abs(centre - surround)], _NEAR, [0])
    return abs(variance) ** 0.5


def _orientation(lab: Array) -> Array:
    """The features are level less upright energy, and one diagonal's less the other's, as shares of all energy."""

    def filtered(vertical: Array, horizontal: Array) -> Array:
        return separable(lab[:, 0], vertical, horizontal, border="reflect")

    # A bar is twice a Gaussian less one on either side. Their even and odd parts make a diagonal bar separable.
    middle, side, corner = (gaussian(2, 6, centre) for centre in (0, 2, math.sqrt(2)))
    bar, even, odd = 2 * middle - side - side[::-1], corner + corner[::-1], corner - corner[::-1]
    level, upright = filtered(bar, middle) ** 2, filtered(middle, bar) ** 2
    ring, saddle = filtered(2 * middle, middle) - filtered(even / 2, even), filtered(odd / 2, odd)
    rising, falling = (ring + saddle) ** 2, (ring - saddle) ** 2

    pooling = [_pooling(length) for length in lab.shape[2:]]
    energy = transform(level + upright + rising + falling, *pooling) + 1
    shares = [transform(difference, *pooling) / energy for difference in (level - upright, rising - falling)]
    cc, cs, ss = _covariance(shares, _FAR, (0.001, 0.001))
    return ((cc * ss - cs * cs) ** 0.5) ** 0.5  # type: ignore[no-any-return]


def _covariance(features: Sequence[Array], window: Array, noise: Sequence[float]) -> list[Array]:
    """The upper triangle of the covariance about each pixel, row by row, with ``noise`` added to the variances."""
    means = [separable(feature, window, border="inside") for feature in features]
    entries = []
    for i, j in itertools.combinations_with_replacement(range(len(features)), 2):
        entry = separable(features[i] * features[j], window, border="inside")
        entry -= means[i] * means[j]
        if i == j:
            entry += noise[i]
        entries.append(entry)
    return entries


@functools.lru_cache(64)
def _pooling(length: int) -> Banded:
    """Double the length, and halve it again, each through a Gaussian."""
    weights = gaussian(1.75, 4)
    doubling = filter_matrix(2 * length, 2 * weights, "inside")[:, ::2]
    return Banded(filter_matrix(2 * length, weights, "reflect")[::2] @ doubling)


@functools.lru_cache(64)
def _enlarging(length: int, level: int) -> Banded:
    """From a level of the pyramid back to ``length``. As in the authors' program, each step also halves the values."""
    matrix = sparse.eye_array(-(-length // 2**level), format="csr")
    for _ in range(level):
        matrix = filter_matrix(2 * matrix.shape[0], _DOUBLING, "reflect")[:, ::2] @ matrix
    return Banded(matrix[:length])
