"""MATLAB's bicubic ``imresize``, with weights rounded so that every device gives the same pixels."""

import functools
from typing import Any

import numpy as np

from pixmetrics.kernels.team import (
    Array, Kernel, Pointer, across, barrier, each, empty, float32, float64, int32, int64, kernel, namespace, shared,
    skew, transpose_block, uint8,
)  # fmt: skip

# The rows and columns that one task makes, of pixels and of planes. A band becomes whole cache lines when transposed.
_TASKS = {True: (64, 384), False: (16, 256)}


def prepare(pixels: Array, side: int) -> Array:
    """Crop uint8 (N, H, W, 3) to its central square, and resize that to (N, side, side, 3)."""
    square = min(pixels.shape[1:3])
    top, left = ((length - square + 1) // 2 for length in pixels.shape[1:3])
    return resize_pixels(pixels[:, top : top + square, left : left + square], side)


def resize_pixels(pixels: Array, side: int) -> Array:
    """Resize uint8 (N, H, W, 3) to (N, side, side, 3), rounding after each axis."""
    count, height, width, _ = pixels.shape
    if height == width == side:
        return pixels
    if pixels.strides[2] == 1:  # a plane for each channel
        planes = _resize(pixels.transpose(0, 3, 1, 2), side, 1)
    else:
        if pixels.strides[2:] != (3, 1):
            pixels = namespace(pixels).ascontiguousarray(pixels)
        planes = _resize(pixels.reshape(count, 1, height, width * 3), side, 3)
    return planes.reshape(count, 3, side, side).transpose(0, 2, 3, 1)


def resize_plane(planes: Array, side: int) -> Array:
    """Resize contiguous float32 (N, H, W) to float64 (N, side, side)."""
    return _resize(planes[:, None], side, 1)[:, 0]


def _resize(matrices: Array, side: int, channels: int) -> Array:
    """(N, P, H, W·channels) → (N, P, channels·side, side).

    Each pass resamples the rows of a matrix and transposes it, so two passes also separate the channels.
    """
    count, planes, height, length = matrices.shape
    width = length // channels
    if width > height and matrices.dtype == np.uint8:  # rounding makes the order matter
        turned = _resample(matrices, height).reshape(count, planes, width, channels * height)
        narrow = _resample(turned, side).reshape(count, planes * channels, height, side)
        return _resample(_resample(narrow, side), side)
    return _resample(_resample(matrices, side).reshape(count, planes, width, channels * side), side)


def _resample(matrices: Array, outputs: int) -> Array:
    """(N, P, rows, length) → (N, P, length, outputs). Only the last axis need be dense."""
    count, planes, rows, length = matrices.shape
    exact = matrices.dtype == np.uint8
    rows_of, weights = _taps(rows, outputs, np.float32 if exact else np.float64)
    result = empty(matrices, (count, planes, length, outputs), np.uint8 if exact else np.float64)
    (band, chunk), taps = _TASKS[exact], weights.shape[1]
    bands, chunks = -(-outputs // band), -(-length // chunk)
    strides = [int64(stride // matrices.itemsize) for stride in matrices.strides[:3]]
    _resampler(exact, 4 if taps % 6 else 6)[count * planes * bands * chunks](
        matrices, *strides, planes, length, rows_of, weights, taps, outputs, result
    )
    return result


@functools.lru_cache(512)
def _taps(inputs: int, outputs: int, dtype: Any) -> tuple[Array, Array]:
    """The input rows that make each output row, and their weights: both (outputs, a multiple of 4 or of 6)."""
    scale = outputs / inputs
    stretch = min(scale, 1.0)
    centres = ((np.arange(outputs) + 0.5) / scale - 0.5)[:, None]
    needed = -(-4 * max(inputs, outputs) // outputs)
    taps = min(-(-needed // group) * group for group in (4, 6))
    rows = np.floor(centres - 2 / stretch).astype(np.int32) + np.arange(1, taps + 1, dtype=np.int32)
    t = stretch * np.abs(centres - rows)
    # Term by term, as defined: Horner's form would round some weights that are exact ties the other way.
    cubic = np.where(t <= 1, 1.5 * t**3 - 2.5 * t**2 + 1, (-0.5 * t**3 + 2.5 * t**2 - 4 * t + 2) * (t < 2))
    running = cubic.cumsum(axis=1)
    weights = np.diff(np.floor(running / running[:, -1:] * 2**15 + 0.5), prepend=0) / 2**15
    rows %= 2 * inputs
    return np.minimum(rows, 2 * inputs - 1 - rows), weights.astype(dtype)


@functools.cache
def _resampler(exact: bool, group: int) -> Kernel[...]:
    """The kernel that weighs ``group`` rows, 4 or 6, in each sweep along a chunk."""
    real, element = (float32, uint8) if exact else (float64, float64)
    band, chunk = _TASKS[exact]

    @kernel(rows=1, columns=128)
    def resample(
        task: int,
        source: Pointer,  # (N, planes, rows, length), with these strides
        image_stride: int,
        plane_stride: int,
        row_stride: int,
        planes: int,
        length: int,
        rows: Pointer,  # (outputs, taps)
        weights: Pointer,  # (outputs, taps)
        taps: int,
        outputs: int,
        target: Pointer,  # (N, planes, length, outputs)
    ) -> None:
        chunks = (length + chunk - 1) // chunk
        bands = (outputs + band - 1) // band
        matrix = task // chunks // bands
        top = int32(task // chunks % bands) * band
        right = min(int32(task % chunks + 1) * chunk, length)
        width = min((right - int32(task % chunks) * chunk + 15) & -16, right)  # the last overlaps, to fill vectors
        left = right - width
        height = min(band, outputs - top)
        origin = source + (matrix // planes * image_stride + matrix % planes * plane_stride + left)
        sums = shared(real, chunk)
        tile = shared(element, band * (chunk + 4))
        pitch = chunk + 4 * skew()

        for y in range(height):
            first = (top + y) * taps
            for tap in range(first, first + taps, group):
                a = origin + rows[tap] * row_stride
                b = origin + rows[tap + 1] * row_stride
                c = origin + rows[tap + 2] * row_stride
                d = origin + rows[tap + 3] * row_stride
                e = origin + rows[tap + group - 2] * row_stride
                f = origin + rows[tap + group - 1] * row_stride
                wa = weights[tap]
                wb = weights[tap + 1]
                wc = weights[tap + 2]
                wd = weights[tap + 3]
                we = weights[tap + group - 2]
                wf = weights[tap + group - 1]
                for x in across(width):
                    total = sums[x] if tap > first else real(0.5 * exact)
                    total = total + wa * a[x] + wb * b[x] + wc * c[x] + wd * d[x]
                    if group == 6:
                        total = total + we * e[x] + wf * f[x]
                    if tap + group < first + taps:
                        sums[x] = total
                    elif exact:
                        tile[y * pitch + x] = uint8(min(max(int32(total), 0), 255))
                    else:
                        tile[y * pitch + x] = total
        barrier()

        corner = target + ((matrix * length + left) * outputs + top)
        for x in range(0, width & -16, 16):
            for y in range(0, height & -16, 16):
                transpose_block(tile + (y * pitch + x), pitch, corner + (x * outputs + y), outputs)
        for y in range(height):
            for x in each(width & -16 if y < height & -16 else 0, width):
                corner[x * outputs + y] = tile[y * pitch + x]

    return resample
