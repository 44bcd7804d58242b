"""The planes of an image that several measures share."""

import numpy as np

from pixmetrics.kernels.team import Array

_TO_XYZ = np.array([[0.412456, 0.357576, 0.180438], [0.212673, 0.715152, 0.072175], [0.019334, 0.119192, 0.950304]])


def grey(rgb: Array) -> Array:
    return np.asarray(np.floor(rgb @ np.array([19595, 38470, 7471]) / 65536 + 0.5), np.uint8)


def cielab(rgb: Array, white: float = 1) -> Array:
    """(3, H, W)."""
    c = rgb / 255
    t = np.where(c <= 0.04045, c / 12.92, ((c + 0.055) / 1.055) ** 2.4) @ _TO_XYZ.T / _TO_XYZ.sum(axis=1) / white
    x, y, z = np.moveaxis(np.where(t > 216 / 24389, 116 * np.cbrt(t) - 16, t * 24389 / 27), -1, 0)
    is_coloured = np.ptp(rgb, axis=-1) > 0  # so that rounding gives no grey a tint
    return np.stack([y, is_coloured * (x - y) * 500 / 116, is_coloured * (y - z) * 200 / 116])
