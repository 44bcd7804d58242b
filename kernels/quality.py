"""Faults of an image, from exact counts and sums of its levels. The reference is ``reference.quality``.

Blur (Crété-Roffet et al. 2007, doi:10.1117/12.702790) is the share of the Sobel gradient along an axis that survives
a mean over 11 pixels, for the axis where that is more. Noise (Immerkær 1996, doi:10.1006/cviu.1996.0060) is √(π/2) / 6
times the mean size of the second difference, taken down and then across. Blockiness compares the steps between
neighbours at the eight places within a JPEG block.
"""

import math

import numpy as np

from pixmetrics.kernels.masks import eroded
from pixmetrics.kernels.sums import or_unused, tile_sums
from pixmetrics.kernels.team import (
    Array, Bytes, Longs, Strided, across, atomic_add, barrier, down, each, int32, int64, kernel, lane, namespace,
    routine, shared, team_sum, uint8, unrolled,
)  # fmt: skip

_SLACK = 2  # levels, which saving an image can add or take
_MARGIN = 6  # that the mean over 11 pixels and the gradient reach together
_BAND = 16  # rows in a task
_STEEPEST = 15  # a greater step counts as this, so that a few true edges cannot pass for a grid
_CHUNK = 1536  # bytes of a row: whole blocks, and whole vectors
_SUMS = 9


def faults(pixels: Array, grey: Array, masks: Array | None = None) -> tuple[Array, ...]:
    """Blur, noise, the shares that are black, white and flat, and whether it is grey, of uint8 (N, H, W, 3)."""
    xp, (count, height, width) = namespace(grey), grey.shape
    sums = xp.zeros((count, _SUMS), np.int64)
    inside = xp.ones(grey.shape, bool) if masks is None else masks
    inner = eroded(inside)
    if count:
        padded = xp.pad(grey, ((0, 0), (_MARGIN, _MARGIN), (_MARGIN, _MARGIN)), "symmetric")
        image, row, step, channel = map(int64, pixels.strides)
        _tally[count * -(-height // _BAND)](
            padded, or_unused(inside), inner, Strided(pixels), image, row, step, channel, height, width, sums
        )
    sharp, kept, (ripple, dark, light, flat, tinted) = sums[:, 0:2], sums[:, 2:4], sums[:, 4:].T
    blur = xp.where(sharp > 0, kept / (11 * xp.maximum(sharp, 1)), 1.0).max(axis=1)
    area, interior = (tile_sums(mask)[:, 0, 0] for mask in (inside, inner))
    shares = (part / area for part in (dark, light, flat))
    interior = xp.where(interior > 0, interior, math.nan)
    blur *= interior / interior if min(height, width) > 3 else math.nan
    return blur, ripple * (math.sqrt(math.pi / 2) / 6 / interior), *shares, (tinted == 0).astype(np.float64)


def block_steps(pixels: Array) -> Array:
    """The mean step to the next pixel at each of the eight places in a block, down and across: (N, 2, 8)."""
    xp, (count, height, width, _) = namespace(pixels), pixels.shape
    if min(height, width) < 17:
        return xp.full((count, 2, 8), np.nan)  # type: ignore[no-any-return]
    rows, columns = (height - 1) // 8 * 8, (width - 1) // 8 * 8
    sums = xp.zeros((count, 2, 8), np.int64)
    _steps[count * -(-rows // _BAND)](xp.ascontiguousarray(pixels), height, 3 * width, rows, 3 * columns, sums)
    return sums / (3 * rows * columns / 8)  # type: ignore[no-any-return]


def blockiness(steps: Array) -> Array:
    """How many levels the greatest mean step lies above the median one, on the axis where that is less."""
    ordered = namespace(steps).sort(steps, axis=2)
    return (ordered[..., 7] - (ordered[..., 3] + ordered[..., 4]) / 2).min(axis=1)  # type: ignore[no-any-return]


@routine
def _smoothed(place: Bytes, side: int) -> int:
    return int32(2 * place[0] + place[-side] + place[side])


@routine
def _gradients(place: Bytes, step: int, side: int) -> tuple[int, int]:
    """The size of the Sobel gradient, and 11 times what is left of it. In a sum over 11 pixels, all but four cancel."""
    sharp = abs(_smoothed(place + step, side) - _smoothed(place - step, side))
    after = _smoothed(place + 5 * step, side) + _smoothed(place + 6 * step, side)
    before = _smoothed(place - 5 * step, side) + _smoothed(place - 6 * step, side)
    return sharp, min(abs(after - before), 11 * sharp)


@routine
def _bend(place: Bytes) -> int:
    return int32(place[-1] - 2 * place[0] + place[1])


@routine
def _tint(pixel: Bytes, channel: int) -> int:
    red, green, blue = pixel[0], pixel[channel], pixel[2 * channel]
    return uint8(max(red, green, blue) - min(red, green, blue))


@kernel()
def _tally(
    task: int,
    padded: Bytes,  # grey, with a margin
    masks: Bytes,
    inner: Bytes,  # the pixels whose neighbours are all inside
    pixels: Bytes,  # with these four strides
    image_stride: int,
    row_stride: int,
    step: int,
    channel: int,
    height: int,
    width: int,
    result: Longs,
) -> None:
    bands, pitch = (height + _BAND - 1) // _BAND, width + 2 * _MARGIN
    image, top = task // bands, int32(task % bands) * _BAND
    sharp_y, sharp_x, kept_y, kept_x, ripple = int64(0), int64(0), int64(0), int64(0), int64(0)
    dark, light, flat, tint = 0, 0, 0, 0
    for y in down(top, min(top + _BAND, height)):
        row = padded + ((image * (height + 2 * _MARGIN) + y + _MARGIN) * pitch + _MARGIN)
        a, b, c, d, e = 0, 0, 0, 0, 0  # a row's sums fit in 32 bits
        for x in across(width, at_once=16):
            place, is_inside = row + x, int32(masks[(image * height + y) * width + x])
            low, high = place[0], place[0]
            for k in unrolled(9):
                near = (place + (k // 3 - 1) * pitch)[k % 3 - 1]
                low, high = min(low, near), max(high, near)
            flat += is_inside & int32(high - low <= _SLACK)
            dark += is_inside & int32(place[0] <= _SLACK)
            light += is_inside & int32(place[0] >= 255 - _SLACK)
            is_inner = int32(inner[(image * height + y) * width + x])
            e += is_inner * abs(_bend(place - pitch) - 2 * _bend(place) + _bend(place + pitch))
            vertical, horizontal = _gradients(place, pitch, 1), _gradients(place, 1, pitch)
            counts = is_inner if (x > 1) & (y > 1) else 0  # as in scikit-image
            a += vertical[0] if counts else 0
            b += horizontal[0] if counts else 0
            c += vertical[1] if counts else 0
            d += horizontal[1] if counts else 0
        sharp_y, sharp_x, kept_y, kept_x, ripple = sharp_y + a, sharp_x + b, kept_y + c, kept_x + d, ripple + e
        for x in across(width if tint <= _SLACK else 0):
            tint = max(tint, _tint(pixels + (image * image_stride + y * row_stride + x * step), channel))
    sums = team_sum(sharp_y, sharp_x, kept_y, kept_x, ripple, dark, light, flat, int32(tint > _SLACK))
    if lane() == 0:
        for k in unrolled(_SUMS):
            atomic_add(result, image * _SUMS + k, sums[k])


@routine
def _step(a: int, b: int) -> int:
    return min(max(a, b) - min(a, b), uint8(_STEEPEST))


@kernel()
def _steps(task: int, pixels: Bytes, height: int, pitch: int, rows: int, length: int, result: Longs) -> None:
    bands = (rows + _BAND - 1) // _BAND
    top, sums = int32(task % bands) * _BAND, result + task // bands * 16
    corner, count = pixels + (task // bands * height + top) * pitch, min(_BAND, rows - top)
    for y in range(count):
        row, total = corner + int64(y) * pitch, 0
        for x in each(length, at_once=32):
            total += _step(row[x], (row + pitch)[x])
        total = team_sum(total)
        if lane() == 0:
            atomic_add(sums, y % 8, total)
    strips = shared(uint8, _CHUNK)
    for left in range(0, length, _CHUNK):
        size = min(_CHUNK, length - left)
        for x in each(size, at_once=64, overlap=True):
            strip = uint8(0)
            for y in range(count):
                place = corner + (int64(y) * pitch + left) + x
                strip = strip + _step(place[0], place[3])
            strips[x] = strip
        barrier()
        for byte in each(24):
            total = 0
            for x in range(byte, size, 24):
                total += strips[x]
            atomic_add(sums, 8 + byte // 3, total)
        barrier()
