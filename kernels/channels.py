"""The grey and CIELAB planes of 8-bit RGB. The references are ``reference.grey`` and ``reference.cielab``.

Grey is Pillow's: (19595·R + 38470·G + 7471·B) / 65536, rounded half up. ``lab.py`` states CIELAB's formula.
"""

import numpy as np

from pixmetrics.kernels.lab import CHUNK, COLOR_TABLES, curve, pixel_layout
from pixmetrics.kernels.team import (
    Array, Bytes, Floats, each, empty, float32, int32, kernel, routine, shared, uint8,
)  # fmt: skip


def grey(pixels: Array) -> Array:
    """uint8 (N, H, W, 3) as uint8 (N, H, W)."""
    result = empty(pixels, pixels.shape[:3], np.uint8)
    chunks, layout = pixel_layout(pixels)
    _grey[len(pixels) * chunks](*layout, result)
    return result


def cielab(pixels: Array, white: float = 1) -> Array:
    """uint8 (N, H, W, 3) as float32 (N, 3, H, W): L*, a* and b*, seen beside a white that is ``white`` times sRGB's.

    A grey pixel's a* and b* are exactly 0.
    """
    result = empty(pixels, (len(pixels), 3, *pixels.shape[1:3]), np.float32)
    chunks, layout = pixel_layout(pixels)
    _cielab[len(pixels) * chunks](*layout, *COLOR_TABLES, 1 / white, result)
    return result


@routine
def _luma(pixel: Bytes, channel: int) -> int:
    return uint8((19595 * pixel[0] + 38470 * pixel[channel] + 7471 * pixel[2 * channel] + 32768) >> 16)


@kernel()
def _grey(task: int, pixels: Bytes, count: int, image: int, step: int, channel: int, result: Bytes) -> None:
    chunks = (count + CHUNK - 1) // CHUNK
    first = int32(task % chunks) * CHUNK
    size = min(CHUNK, count - first)
    source, target = pixels + (task // chunks * image + first * step), result + (task // chunks * count + first)
    if step == 3 and channel == 1:  # with constant strides, a CPU sorts the channels by shuffling
        for p in each(size):
            target[p] = _luma(source + 3 * p, 1)
    else:
        for p in each(size):
            target[p] = _luma(source + p * step, channel)


@kernel()
def _cielab(
    task: int,
    pixels: Bytes,
    count: int,
    image: int,
    step: int,
    channel: int,
    linear: Floats,
    to_xyz: Floats,
    gain: float,
    result: Floats,
) -> None:
    chunks = (count + CHUNK - 1) // CHUNK
    first = int32(task % chunks) * CHUNK
    size = min(CHUNK, count - first)
    source, target = pixels + (task // chunks * image + first * step), result + (task // chunks * 3 * count + first)
    light = shared(float32, 3 * CHUNK)
    for p in each(size):
        for c in range(3):
            light[c * CHUNK + p] = linear[source[p * step + c * channel]]
    for p in each(size, at_once=16):
        green = light[CHUNK + p]
        red, blue = light[p] - green, light[2 * CHUNK + p] - green  # each axis's three weights add up to 1
        x = curve(float32(gain) * (green + to_xyz[0] * red + to_xyz[2] * blue))
        y = curve(float32(gain) * (green + to_xyz[3] * red + to_xyz[5] * blue))
        z = curve(float32(gain) * (green + to_xyz[6] * red + to_xyz[8] * blue))
        target[p], (target + count)[p], (target + count + count)[p] = y, (x - y) * (500 / 116), (y - z) * (200 / 116)
