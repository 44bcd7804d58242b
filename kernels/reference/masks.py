"""Resizing and mirroring within a region."""

# mypy: disable-error-code="no-any-return, return-value"

import numpy as np

from pixmetrics.kernels.reference.pixels import resize, resize_matrix
from pixmetrics.kernels.team import Array


def resize_within(rgb: Array, mask: Array, side: int) -> tuple[Array, Array]:
    """Where a pixel draws on nothing outside, this rounds once and the kernel twice, so they may differ by a level."""
    down, across = (resize_matrix(length, side) for length in mask.shape)
    share = down @ mask @ across.T
    sums = np.dstack([down @ (mask * rgb[..., channel]) @ across.T for channel in range(3)])
    means = np.floor(sums / np.maximum(share, 0.5)[..., None] + 0.5).clip(0, 255)
    return np.where((share >= 0.5)[..., None], means, resize(rgb, side)).astype(np.uint8), share >= 0.5


def extend(rgb: Array, mask: Array) -> Array:
    result, filled = rgb.copy(), mask.sum(axis=1) > 0
    for y, x in np.argwhere(~mask & filled[:, None]):
        (gap_x, other_x), (gap_y, other_y) = _mirror(mask[y], x), _mirror(mask[:, x], y)
        result[y, x] = rgb[y, other_x] if gap_x <= gap_y else rgb[other_y, x]
    for y in np.flatnonzero(~filled):
        result[y] = result[_mirror(filled, int(y))[1]]
    return result


def _mirror(line: Array, place: int) -> tuple[float, int]:
    """How far the nearest inside place is, and the mirror image in it."""
    if not line.any():
        return np.inf, place
    edge = min(np.flatnonzero(line), key=lambda inside: abs(inside - place))
    other = np.clip(2 * edge - place + np.sign(place - edge), 0, len(line) - 1)
    return abs(edge - place), other if line[other] else edge
