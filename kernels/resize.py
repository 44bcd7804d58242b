"""MATLAB's bicubic ``imresize``, with weights rounded so that every device gives the same pixels."""

import functools
from typing import Any

import numpy as np

from pixmetrics.kernels.team import (
    Array, Kernel, Pointer, across, barrier, each, empty, float32, float64, int32, int64, kernel, namespace, own,
    private, shared, skew, transpose_block, uint8,
)  # fmt: skip

_BAND, _CHUNK = 16, 256  # the rows and columns of output that one task makes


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
    bands, chunks = -(-outputs // _BAND), -(-length // _CHUNK)
    strides = [int64(stride // matrices.itemsize) for stride in matrices.strides[:3]]
    _resampler(exact)[count * planes * bands * chunks](
        matrices, *strides, planes, length, rows_of, weights, weights.shape[1], outputs, result
    )
    return result


@functools.lru_cache(512)
def _taps(inputs: int, outputs: int, dtype: Any) -> tuple[Array, Array]:
    """The input rows that make each output row, and their weights: both (outputs, a multiple of 4)."""
    scale = outputs / inputs
    stretch = min(scale, 1.0)
    centres = ((np.arange(outputs) + 0.5) / scale - 0.5)[:, None]
    taps = 4 * -(-inputs // outputs)
    rows = np.floor(centres - 2 / stretch).astype(np.int32) + np.arange(1, taps + 1, dtype=np.int32)
    t = stretch * np.abs(centres - rows)
    # Term by term, as defined: Horner's form would round some weights that are exact ties the other way.
    cubic = np.where(t <= 1, 1.5 * t**3 - 2.5 * t**2 + 1, (-0.5 * t**3 + 2.5 * t**2 - 4 * t + 2) * (t < 2))
    running = cubic.cumsum(axis=1)
    weights = np.diff(np.floor(running / running[:, -1:] * 2**15 + 0.5), prepend=0) / 2**15
    rows %= 2 * inputs
    return np.minimum(rows, 2 * inputs - 1 - rows), weights.astype(dtype)


@functools.cache
def _resampler(exact: bool) -> Kernel[...]:
    real, element = (float32, uint8) if exact else (float64, float64)

    @kernel(rows=1, columns=_CHUNK)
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
        chunks = (length + _CHUNK - 1) // _CHUNK
        bands = (outputs + _BAND - 1) // _BAND
        matrix = task // chunks // bands
        top = int32(task // chunks % bands) * _BAND
        left = int32(task % chunks) * _CHUNK
        height = min(_BAND, outputs - top)
        width = min(_CHUNK, length - left)
        origin = source + (matrix // planes * image_stride + matrix % planes * plane_stride + left)
        sums = private(real, _CHUNK)
        tile = shared(element, _BAND * (_CHUNK + 4))
        pitch = _CHUNK + 4 * skew()

        for y in range(height):
            for x in across(width):
                sums[own(x)] = real(0.5 * exact)
            for tap in range((top + y) * taps, (top + y + 1) * taps, 4):
                a = origin + rows[tap] * row_stride
                b = origin + rows[tap + 1] * row_stride
                c = origin + rows[tap + 2] * row_stride
                d = origin + rows[tap + 3] * row_stride
                wa = weights[tap]
                wb = weights[tap + 1]
                wc = weights[tap + 2]
                wd = weights[tap + 3]
                for x in across(width):
                    sums[own(x)] = sums[own(x)] + wa * a[x] + wb * b[x] + wc * c[x] + wd * d[x]
            for x in across(width):
                if exact:
                    tile[y * pitch + x] = uint8(min(max(int32(sums[own(x)]), 0), 255))
                else:
                    tile[y * pitch + x] = sums[own(x)]
        barrier()

        corner = target + ((matrix * length + left) * outputs + top)
        done = width & -16 if height == _BAND else 0
        for x in range(0, done, 16):
            transpose_block(tile + x, pitch, corner + x * outputs, outputs)
        for y in range(height):
            for x in each(done, width):
                corner[x * outputs + y] = tile[y * pitch + x]

    return resample
