"""An image's faults, and its perceptual hash."""

import numpy as np
from scipy import ndimage

from pixmetrics.kernels.reference.channels import grey
from pixmetrics.kernels.reference.pixels import Scores
from pixmetrics.kernels.team import Array


def _blur(plane: Array, axis: int) -> float:
    sharp = abs(ndimage.sobel(plane, axis))[2:-1, 2:-1]
    blurred = abs(ndimage.sobel(ndimage.uniform_filter1d(plane, 11, axis), axis))[2:-1, 2:-1]
    return float(np.minimum(sharp, blurred).sum() / sharp.sum()) if sharp.any() else 1.0


def blockiness(rgb: Array) -> float:
    """Of the image before it is prepared."""
    if min(rgb.shape[:2]) < 17:
        return np.nan
    rows, columns = ((side - 1) // 8 * 8 for side in rgb.shape[:2])
    excesses = []
    for axis in range(2):
        steps = np.minimum(abs(np.diff(rgb.astype(float), axis=axis)), 15)[:rows, :columns].swapaxes(0, axis)
        means = [steps[place::8].mean() for place in range(8)]
        excesses.append(max(means) - np.median(means))
    return float(min(excesses))


def quality(rgb: Array) -> Scores:
    plane, side = grey(rgb).astype(float), min(rgb.shape[:2])
    ripples = np.diff(np.diff(plane, 2, axis=0), 2, axis=1)
    return {
        "blur": max(_blur(plane, 0), _blur(plane, 1)) if side >= 4 else np.nan,
        "blockiness": blockiness(rgb),
        "noise": np.sqrt(np.pi / 2) / 6 * abs(ripples).mean() if side >= 3 else np.nan,
        "clipped_dark": np.mean(plane <= 2),
        "clipped_light": np.mean(plane >= 253),
        "flat_share": np.mean(ndimage.maximum_filter(plane, 3) - ndimage.minimum_filter(plane, 3) <= 2),
        "is_grey": float(np.ptp(rgb, axis=2).max() <= 2),
    }


def perceptual_hash(rgb: Array) -> Array:
    plane = grey(rgb).astype(np.int64)
    down, across = (
        np.rint(1024 * np.cos(np.pi * np.outer(range(16), np.arange(side) + 0.5) / side)).astype(np.int64)
        for side in plane.shape
    )
    waves = (down @ (plane - plane[0, 0]) @ across.T).ravel()
    waves[0] = 0
    return np.packbits(waves > np.median(waves))


def miniature(rgb: Array) -> Array:
    plane = grey(rgb)
    plane = np.kron(plane, np.ones([16 if side < 16 else 1 for side in plane.shape]))
    rows, columns = (np.arange(1, 16) * side // 16 for side in plane.shape)
    means = [tile.mean() for band in np.split(plane, rows) for tile in np.split(band, columns, axis=1)]
    return np.rint(means).astype(np.uint8)
