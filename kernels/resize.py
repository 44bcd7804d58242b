"""MATLAB's bicubic ``imresize``, with weights rounded so that every device gives the same pixels.

From n samples to m, output i sits at u = (i + ½)·n/m − ½, and input j weighs cubic(k·|u − j|), with k = min(m/n, 1).
The weights are rounded to multiples of 2⁻¹⁵ that add up to 1. The reference is ``reference.resize``.
"""

import functools

import numpy as np

from pixmetrics.kernels.team import (
    Array, Bytes, Doubles, Ints, Kernel, Pointer, Strided, Table, across, barrier, down, empty, float64, int32, int64,
    kernel, namespace, pair, pair_dot, routine, shared, skew, uint8,
)  # fmt: skip
from pixmetrics.kernels.team.patterns import transpose

ONE = 2**15
# The rows and columns that one task makes, of pixels and of planes. Long rows let a CPU fetch ahead.
_TASKS = {True: (32, 1152), False: (16, 256)}


def prepare(pixels: Array, side: int) -> Array:
    """Crop uint8 (N, H, W, 3) to its central square, and resize that to (N, side, side, 3)."""
    return resize_pixels(central_square(pixels), side)


def central_square(images: Array) -> Array:
    """A view of (N, H, W, …)."""
    square = min(images.shape[1:3])
    top, left = ((length - square + 1) // 2 for length in images.shape[1:3])
    return images[:, top : top + square, left : left + square]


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
    rows_of, weights = taps_of(rows, outputs, exact)
    result = empty(matrices, (count, planes, length, outputs), np.uint8 if exact else np.float64)
    band, chunk = _TASKS[exact]
    strides = [int64(stride // matrices.itemsize) for stride in matrices.strides[:3]]
    _resampler(exact)[count * planes * -(-outputs // band) * -(-length // chunk)](
        Strided(matrices), *strides, planes, length, rows_of, weights, rows_of.array.shape[1], outputs, result
    )
    return result


@functools.lru_cache(512)
def taps_of(inputs: int, outputs: int, exact: bool) -> tuple[Table, Table]:
    """The input rows that make each output row, (outputs, an even number), and their weights.

    Exact weights are pairs of integers. They are negated, since −2¹⁵ fits in 16 bits and 2¹⁵ does not.
    """
    scale = outputs / inputs
    stretch = min(scale, 1.0)
    centres = ((np.arange(outputs) + 0.5) / scale - 0.5)[:, None]
    taps = 2 * -(-2 * max(inputs, outputs) // outputs)
    rows = np.floor(centres - 2 / stretch).astype(np.int32) + np.arange(1, taps + 1, dtype=np.int32)
    t = stretch * np.abs(centres - rows)
    # Term by term, as defined: Horner's form would round some weights that are exact ties the other way.
    cubic = np.where(t <= 1, 1.5 * t**3 - 2.5 * t**2 + 1, (-0.5 * t**3 + 2.5 * t**2 - 4 * t + 2) * (t < 2))
    running = cubic.cumsum(axis=1)
    weights = np.diff(np.floor(running / running[:, -1:] * ONE + 0.5), prepend=0)
    rows %= 2 * inputs
    mirrored = np.minimum(rows, 2 * inputs - 1 - rows)
    return Table(mirrored), Table((-weights).astype("<i2").view("<i4") if exact else weights / ONE)


@routine
def _weigh_bytes(column: Bytes, stride: int, rows: Ints, weights: Ints, first: int, taps: int) -> int:
    total = -ONE // 2
    for k in range(first >> 1, (first + taps) >> 1):
        total += pair_dot(pair(column[rows[2 * k] * stride], column[rows[2 * k + 1] * stride]), weights[k])
    return uint8(min(max(-total // ONE, 0), 255))


@routine
def _weigh_reals(column: Pointer, stride: int, rows: Ints, weights: Doubles, first: int, taps: int) -> float:
    total = float64(0)
    for k in range(first, first + taps):
        total = total + weights[k] * column[rows[k] * stride]
    return total


@functools.cache
def _resampler(exact: bool) -> Kernel[...]:
    weigh, element, vector = (_weigh_bytes, uint8, 64) if exact else (_weigh_reals, float64, 32)
    band, chunk = _TASKS[exact]

    @kernel(rows=4)
    def resample(
        task: int,
        source: Pointer,  # (N, planes, rows, length), with these strides
        image_stride: int,
        plane_stride: int,
        row_stride: int,
        planes: int,
        length: int,
        rows: Ints,  # this and the next: see taps_of
        weights: Pointer,
        taps: int,
        outputs: int,
        target: Pointer,  # (N, planes, length, outputs)
    ) -> None:
        chunks = (length + chunk - 1) // chunk
        bands = (outputs + band - 1) // band
        matrix = task // chunks // bands
        top = int32(task // chunks % bands) * band
        right = min(int32(task % chunks + 1) * chunk, length)
        left = min(int32(task % chunks) * chunk, max(right - vector, 0))  # the last may overlap, to fill a vector
        height, width = min(band, outputs - top), right - left
        origin = source + (matrix // planes * image_stride + matrix % planes * plane_stride + left)
        pitch = chunk + 4 * skew()
        tile = shared(element, band * pitch)
        for y in down(height):
            for x in across(width, at_once=vector, overlap=True):
                tile[y * pitch + x] = weigh(origin + x, row_stride, rows, weights, (top + y) * taps, taps)
        barrier()
        transpose(tile, pitch, target + ((matrix * length + left) * outputs + top), outputs, height, width)

    return resample
