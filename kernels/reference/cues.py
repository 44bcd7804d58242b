"""The cheap measures from which ``clutter`` is predicted."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from pixmetrics.kernels.reference.channels import cielab
from pixmetrics.kernels.reference.pixels import resize
from pixmetrics.kernels.team import Array


def cues(rgb: Array) -> Array:
    found: list[float] = []
    for side in (128, 64, 32):
        rgb = resize(rgb, side)
        lab = cielab(rgb)
        counts = np.unique(rgb.reshape(-1, 3) // 16, axis=0, return_counts=True)[1]
        found += [*_structure(lab), -np.sum(counts / side**2 * np.log(counts / side**2)), np.log(np.sqrt(counts).sum())]
    chroma = np.hypot(lab[1], lab[2]).mean()
    return np.array([*found, *lab.mean(axis=(1, 2)), *(lab.var(axis=(1, 2)) + 0.1) ** 0.25, np.sqrt(chroma + 0.1)])


def _smooth(plane: Array) -> Array:
    return np.asarray(ndimage.correlate(plane, np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256))


def _structure(lab: Array) -> Iterator[float]:
    dy, dx = (ndimage.correlate1d(lab, [-1, 0, 1], axis) for axis in (1, 2))
    energy, lightness = dy**2 + dx**2, lab[0]
    yy, xy, xx = (_smooth(product.sum(axis=0)) for product in (dy * dy, dx * dy, dx * dx))  # the structure tensor
    total, directed = xx + yy, np.hypot(xx - yy, 2 * xy)
    edges, tints, corners = energy[0] + 0.01, energy[1] + energy[2] + 0.01, (total - directed) / 2 + 0.01
    detail, change = lightness - _smooth(lightness), np.sqrt(energy.sum(axis=0))
    surround, corners_around = (ndimage.gaussian_filter(plane, 4, radius=8) for plane in (change, corners**0.5))

    # Soft counts of the pixels that have an edge, a change of tint, a corner or a spot, and of those that stand out.
    for strength, halfways in [
        (edges, (4, 50, 600)), (tints, (10, 200)), (corners, (3, 30, 300)), (detail**2, (1, 30)),
        (np.maximum(change - 1.5 * surround, 0), (2, 20)), (np.maximum(corners**0.5 - 1.5 * corners_around, 0), (3,)),
    ]:  # fmt: skip
        yield from (np.sqrt(np.mean(strength / (strength + halfway)) + 1e-4) for halfway in halfways)

    # Whether the edges have directions, whether they share one, and how far that is level or upright.
    yield from (np.mean(part / (total + 20)) for part in (corners, directed))
    yield abs(np.mean((xx - yy + 2j * xy) / (total + 20)))
    yield from (abs(xx - yy).mean() / (directed.mean() + 0.1), (xx - yy).mean() / (total.mean() + 0.1))

    # Whether spots are light or dark, how uneven the edges are, and how far the image is from symmetric.
    yield np.mean(detail**3) / (np.mean(detail**2) + 0.1) ** 1.5
    yield np.sqrt(np.var(change / (surround + 2)) + 1e-3)
    yield from (abs(lightness - np.flip(lightness, axis)).mean() / np.sqrt(lightness.var() + 1) for axis in (0, 1))

    # The plainest tiles, the busiest, and all; the edges in the middle, top and bottom; and the share of corners.
    tiles = np.sqrt([edges, tints, corners]).reshape(3, 8, len(edges) // 8, 8, -1).mean(axis=(2, 4))
    ordered = np.sort(tiles.reshape(3, 64))
    yield from (*ordered[:, :16].mean(axis=1) ** 0.5, *ordered[:, -8:].mean(axis=1) ** 0.5, *np.mean(ordered**0.5, 1))
    yield from (part.mean() ** 0.5 for part in (tiles[0, 2:6, 2:6], tiles[0, :2], tiles[0, 6:]))
    yield tiles[2].sum() / tiles[:2].sum()
