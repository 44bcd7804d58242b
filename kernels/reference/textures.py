"""Tamura's features, and orientation."""

# mypy: disable-error-code="assignment, no-any-return, attr-defined, union-attr"

from typing import Any

import numpy as np

from pixmetrics.kernels.team import Array
from pixmetrics.kernels.reference.pixels import Scores, lightness


def window_sizes(plane: Array, border: str = "mirror") -> Array:
    if border == "mirror":
        return window_sizes(np.pad(plane, 48, "symmetric"), "black")[48:-48, 48:-48]
    height, width = plane.shape
    table = np.pad(plane, 33).cumsum(0).cumsum(1)
    differences = []
    for s in 2 ** np.arange(6):
        corner = table[32 - (s - 1) // 2 :, 32 - (s - 1) // 2 :]
        mean = (corner[s:, s:] - corner[:-s, s:] - corner[s:, :-s] + corner[:-s, :-s])[:height, :width] / s**2
        padded = np.pad(mean, s)
        starts = [(0, s), (2 * s, s), (s, 0), (s, 2 * s)]
        differences.append(np.max([abs(mean - padded[y : y + height, x : x + width]) for y, x in starts], 0))
    differences = np.array(differences)
    return 32 >> np.argmax((differences >= differences.max(0) - 1e-4)[::-1], 0)


def edge_bins(plane: Array) -> Array:
    """Each pixel's direction bin, or -1."""
    columns, rows = plane[:-2] + plane[1:-1] + plane[2:], plane[:, :-2] + plane[:, 1:-1] + plane[:, 2:]
    gx, gy = columns[:, 2:] - columns[:, :-2], rows[2:] - rows[:-2]
    direction = np.floor((np.arctan2(gy, gx) + np.pi / 2) * 16 / np.pi + 0.5).astype(int) % 16
    bins = np.full(plane.shape, -1)
    bins[1:-1, 1:-1] = np.where((abs(gx) + abs(gy)) / 2 >= 12 * 100 / 255, direction, -1)
    return bins


def _contrast(values: Array) -> Any:
    if not np.ptp(values):
        return 0
    squares = (values - values.mean()) ** 2
    return values.std(ddof=1) / ((squares**2).mean() / squares.mean() ** 2) ** 0.25


def _directionality(bins: Array) -> Any:
    if not bins.size:
        return 0
    h = np.bincount(bins, minlength=16) / bins.size
    gap = abs(np.arange(16) - np.arange(16)[:, None])
    squared = np.minimum(gap, 16 - gap) ** 2
    return 1 - min((squared @ h).min() / 21.5, (np.minimum(squared, squared[:, None]) @ h).min() / 5.5)


def tamura(rgb: Array, border: str = "mirror", regularity_scale: float = 3000) -> Scores:
    plane = lightness(rgb)
    height, width = plane.shape
    sizes, bins = window_sizes(plane, border), edge_bins(plane)
    y, x = np.nonzero(bins >= 0)
    own, padded = bins[y, x], np.pad(bins, 4, constant_values=-1)
    dy, dx = (np.rint(4 * f(own * np.pi / 16)).astype(int) for f in (np.sin, np.cos))
    pairs, cosines = np.zeros((2, height, width))
    for sign in (1, -1):
        other = padded[y + 4 + sign * dy, x + 4 + sign * dx]
        pairs[y, x] += other >= 0
        cosines[y, x] += (other >= 0) * np.cos((own - other) * np.pi / 8)

    def features(part: tuple[slice, slice]) -> tuple[Any, ...]:
        likeness = cosines[part].sum() / max(pairs[part].sum(), 1)
        return (sizes[part].mean(), _contrast(plane[part]), _directionality(bins[part][bins[part] >= 0]), likeness)

    regularity = np.nan
    if min(height, width) >= 4:
        tiles = [
            features(np.s_[i * height // 4 : (i + 1) * height // 4, j * width // 4 : (j + 1) * width // 4])
            for i, j in np.ndindex(4, 4)
        ]
        regularity = 1 - np.std(tiles, axis=0, ddof=1).sum() / regularity_scale
    names = "coarseness", "contrast", "directionality", "line_likeness", "regularity"
    return dict(zip(names, (*features(np.s_[:, :]), regularity), strict=True))


def orientation_dominance(rgb: Array) -> Scores:
    padded = np.pad(lightness(rgb), 1, mode="edge")
    rows, columns = rgb.shape[0] // 9, rgb.shape[1] // 9
    gx = (padded[1:-1, 2:] - padded[1:-1, :-2])[: 9 * rows, : 9 * columns]
    gy = (padded[2:, 1:-1] - padded[:-2, 1:-1])[: 9 * rows, : 9 * columns]
    lower, share = np.divmod(np.arctan2(gy, gx) % np.pi * 9 / np.pi, 1)
    y, x = np.indices(gx.shape)
    first, magnitude = 9 * (y // 9 * columns + x // 9), np.hypot(gx, gy)
    cells = sum(
        np.bincount((first + (lower.astype(int) + k) % 9).ravel(), (weight * magnitude).ravel(), 9 * rows * columns)
        for k, weight in enumerate((1 - share, share))
    ).reshape(-1, 9)
    cells = cells[cells.any(axis=1)]
    if not len(cells):
        return {"orientation_dominance": 0}

    def index(h: Array) -> Any:
        return np.ptp(h, axis=-1) / (h.max(-1) + h.min(-1))

    kept = cells[index(cells) >= np.sort(index(cells))[3 * len(cells) // 4] - 1e-5]
    return {"orientation_dominance": index((kept / np.linalg.norm(kept, axis=1, keepdims=True)).mean(0))}
