"""CIELAB under D65, from 8-bit sRGB.

Each level c = v/255 becomes linear light, c/12.92 up to 0.04045 and ((c + 0.055)/1.055)^2.4 above. X, Y and Z are
weighted sums of those. With f(t) = 116·∛t − 16 above 216/24389, and t·24389/27 below, L* = f(Y),
a* = 500·(f(X) − f(Y))/116 and b* = 200·(f(Y) − f(Z))/116. The references are ``reference.lightness`` and
``reference.color``.
"""

import numpy as np

from pixmetrics.kernels.sums import means, or_unused
from pixmetrics.kernels.team import (
    Array, Bytes, Doubles, Floats, Strided, Table, bits, each, empty, float32, from_bits, int32, int64, kernel, lane,
    namespace, routine, shared, sqrt, team_sum, unrolled,
)  # fmt: skip

CHUNK = 2048  # pixels in a task

_LEVELS = np.arange(256) / 255
_LINEAR = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)
_TO_XYZ = np.array([[0.412456, 0.357576, 0.180438], [0.212673, 0.715152, 0.072175], [0.019334, 0.119192, 0.950304]])
_TO_XYZ /= _TO_XYZ.sum(axis=1, keepdims=True)  # relative to white
_SHARES = Table(_TO_XYZ[1, :, None] * _LINEAR, np.float32)  # what each level of each channel adds to Y
COLOR_TABLES = Table(_LINEAR, np.float32), Table(_TO_XYZ, np.float32)


def lightness(pixels: Array) -> Array:
    """L* of uint8 (N, H, W, 3), as float32 (N, H, W)."""
    result = empty(pixels, pixels.shape[:3], np.float32)
    chunks, layout = pixel_layout(pixels)
    _lightness[len(pixels) * chunks](*layout, _SHARES, result)
    return result


def color(pixels: Array, masks: Array | None = None) -> Array:
    """The means of a*, b* and chroma of uint8 (N, H, W, 3), or of what is inside its masks, as (N, 3)."""
    chunks, layout = pixel_layout(pixels)
    shares = empty(pixels, (len(pixels), 3, chunks), np.float64)
    inside = namespace(pixels).ones(pixels.shape[:3], bool) if masks is None else masks
    _color[len(pixels) * chunks](*layout, or_unused(inside), *COLOR_TABLES, shares)
    return shares.sum(axis=2) / (1 if masks is None else means(masks)[:, None])  # type: ignore[no-any-return]


def pixel_layout(pixels: Array) -> tuple[int, tuple[Strided, int, int, int, int]]:
    """The tasks in an image, and the pixels with their count and their image, pixel and channel strides."""
    count, height, width, _ = pixels.shape
    pixels = pixels.reshape(count, height * width, 3)  # a copy only if rows have gaps between them
    image, pixel, channel = map(int64, pixels.strides)
    return -(-height * width // CHUNK), (Strided(pixels), height * width, image, pixel, channel)


@routine
def curve(y: float) -> float:
    """116·∛y − 16, with its linear toe. The root is a guess from the bits, then a Halley and a Newton step."""
    root = from_bits(int32(float32(bits(y)) * (1 / 3)) + 709921077)
    cube = root * root * root
    root = root * (cube + 2 * y) / (2 * cube + y)
    square = root * root
    correction = (y - square * root) / square
    return 116 * root - 16 + (116 / 3) * correction if y > 216 / 24389 else y * (24389 / 27)


@kernel()
def _lightness(
    task: int, pixels: Bytes, count: int, image: int, step: int, channel: int, shares: Floats, result: Floats
) -> None:
    chunks = (count + CHUNK - 1) // CHUNK
    first = int32(task % chunks) * CHUNK
    last = min(first + CHUNK, count)
    source = pixels + task // chunks * image
    target = result + task // chunks * count
    for p in each(first, last):
        pixel = source + p * step
        target[p] = shares[pixel[0]] + shares[256 + pixel[channel]] + shares[512 + pixel[2 * channel]]
    for p in each(first, last, at_once=32):
        target[p] = curve(target[p])


@routine
def _axis(weights: Floats, light: Floats) -> float:
    """The curve of X, Y or Z, from its weights for a pixel's linear light."""
    return curve(weights[0] * light[0] + weights[1] * light[CHUNK] + weights[2] * light[2 * CHUNK])


@kernel()
def _color(
    task: int,
    pixels: Bytes,
    count: int,
    image: int,
    step: int,
    channel: int,
    masks: Bytes,
    linear: Floats,
    to_xyz: Floats,
    result: Doubles,
) -> None:
    chunks = (count + CHUNK - 1) // CHUNK
    first = int32(task % chunks) * CHUNK
    size = min(CHUNK, count - first)
    source = pixels + (task // chunks * image + first * step)
    light = shared(float32, 3 * CHUNK)
    for p in each(size):
        for c in unrolled(3):
            light[c * CHUNK + p] = linear[source[p * step + c * channel]]
    sum_a = 0.0  # float32 is enough for one chunk
    sum_b = 0.0
    sum_chroma = 0.0
    for p in each(size, at_once=32):
        y, weight = _axis(to_xyz + 3, light + p), float32(masks[task // chunks * count + first + p])
        a = (_axis(to_xyz, light + p) - y) * (500 / 116 * weight)
        b = (y - _axis(to_xyz + 6, light + p)) * (200 / 116 * weight)
        sum_a += a
        sum_b += b
        sum_chroma += sqrt(a * a + b * b)
    sum_a, sum_b, sum_chroma = team_sum(sum_a, sum_b, sum_chroma)
    if lane() == 0:
        target = result + (task // chunks * 3 * chunks + task % chunks)
        target[0] = sum_a / count
        target[chunks] = sum_b / count
        target[2 * chunks] = sum_chroma / count
