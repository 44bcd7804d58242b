"""Masks as users hold them, in files, arrays or shapes, as bool (H, W) that is true inside the region."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pixmetrics.core.errors import require
from pixmetrics.images.decode import read_stored, upright
from pixmetrics.images.options import ImageOptions
from pixmetrics.kernels.team import Array


class Shape(NamedTuple):
    """A box or an ellipse. Pixel (0, 0) reaches from 0 to 1, y runs down, and a pixel is inside if its centre is."""

    is_round: bool
    x: float
    y: float
    """Of its centre."""
    reach_x: float
    reach_y: float
    """Half of its width and height, before it is turned."""
    angle: float
    """In degrees, anticlockwise as it is seen."""
    is_relative: bool
    """Whether the numbers are shares of the image's width and height, and radii of its shorter side."""


def drawn(shapes: Iterable[Shape], height: int, width: int) -> Array:
    """All that lies in any of the shapes."""
    mask = np.zeros((height, width), bool)
    for is_round, x, y, a, b, angle, is_relative in shapes:
        if is_relative:
            x, y = x * width, y * height
            a, b = (a * min(height, width), b * min(height, width)) if is_round else (a * width, b * height)
        down = np.arange(height) + 0.5 - y
        middle, half = np.zeros(height), np.where((-b <= down) & (down < b), a, 0)  # of each row's stretch
        if is_round and a and b:
            cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
            squared_height = (a * sin) ** 2 + (b * cos) ** 2
            middle = down * cos * sin * (b * b - a * a) / squared_height
            half = a * b * np.sqrt(np.maximum(squared_height - down**2, 0)) / squared_height
        starts, stops = (np.ceil(x + middle + side * half - 0.5).clip(0, width).astype(int) for side in (-1, 1))
        lengths = np.column_stack([starts, stops - starts, width - stops])
        mask |= np.tile([False, True, False], height).repeat(lengths.ravel()).reshape(height, width)
    return mask


def read_mask(content: bytes | Path, options: ImageOptions) -> Array:
    """What a file shows as opaque, if some of it is transparent; and otherwise what :func:`as_mask` says."""
    stored = read_stored(content, options)
    pixels = stored.pixels
    alpha = pixels[..., -1]
    if pixels.shape[-1] in (2, 4) and alpha.min() < alpha.max() / 2:
        values = alpha
    else:
        values = pixels[..., 0] if pixels.shape[-1] < 3 else np.maximum(pixels[..., 0], pixels[..., 1:3].max(axis=2))
    return upright(as_mask(values), stored.orientation)


def as_mask(values: Array) -> Array:
    """The pixels of (H, W) that are nearer to white than to black. If none is white, all but those of 0."""
    if values.dtype == bool:
        return values
    top = values.max()
    require(values.dtype.kind == "u" or values.min() >= 0, "its mask has values that are negative or NaN")
    if values.dtype.kind == "f" and top <= 1:
        return values >= 0.5
    white, cure = 65535 if top > 255 else 255, "make the region white, and the rest black"
    if top < 0.95 * white:
        require(values.min() in (0, top), f"its mask has labels, but no pixel of 0 to show which is outside: {cure}")
        return values > 0
    mask: Array = values > white // 2
    require(not _has_labels(values, mask), f"its mask has labels or shades as well as white: {cure}")
    return mask


def _has_labels(values: Array, mask: Array) -> bool:
    """Whether the levels between black and the region are more than its soft edge: they are plentiful, or flat."""
    inside = np.count_nonzero(mask)
    if not (between := np.count_nonzero(values) - inside):
        return False
    corner = values[1:, 1:]
    is_flat = (corner > 0) & ~mask[1:, 1:] & (corner == values[:-1, 1:]) & (corner == values[1:, :-1])
    return bool(between >= inside or 2 * np.count_nonzero(is_flat) > between) and not _is_faint(values)


def _is_faint(values: Array) -> bool:
    """Whether the levels just above black are the ripples of compression, which fade away, and not labels."""
    counts = np.bincount(np.minimum(values, 4).astype(np.uint8).ravel(), minlength=5)
    return bool(counts[0] > counts[1] > counts[2] > counts[3] > 0)
