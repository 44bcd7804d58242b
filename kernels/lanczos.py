"""Pillow's Lanczos resize of 8-bit planes, to the last bit. The reference is Pillow itself.

From n samples to m, output i sits at u = (i + ½)·n/m − ½, and input j weighs sinc(t)·sinc(t/3) for t = k·|u − j| < 3,
with k = min(m/n, 1). The weights are scaled to add up to 1, and rounded to multiples of 2⁻²². The width goes first.
"""

import functools

import numpy as np

from pixmetrics.kernels.team import Array, Bytes, Ints, Table, each, empty, kernel, namespace, uint8

_BITS = 22


def lanczos(planes: Array, height: int, width: int) -> Array:
    """Resize uint8 (N, H, W) to (N, height, width)."""
    for outputs in (width, height):
        turned = namespace(planes).ascontiguousarray(planes.transpose(0, 2, 1))
        count, inputs, length = turned.shape
        rows, weights = _taps(inputs, outputs)
        planes = empty(turned, (count, outputs, length), np.uint8)
        _resample[count * outputs](turned, inputs, length, rows, weights, rows.array.shape[1], outputs, planes)
    return planes


@functools.lru_cache(256)
def _taps(inputs: int, outputs: int) -> tuple[Table, Table]:
    """The input rows that make each output row, and their weights."""
    stretch = max(inputs / outputs, 1)
    centres = (np.arange(outputs)[:, None] + 0.5) * (inputs / outputs)
    rows = np.maximum(centres - 3 * stretch + 0.5, 0).astype(int) + np.arange(min(int(6 * stretch) + 1, inputs))
    t = (rows + 0.5 - centres) / stretch
    weights = np.sinc(t) * np.sinc(t / 3) * (abs(t) < 3) * (rows < inputs)
    weights *= (1 << _BITS) / weights.sum(axis=1, keepdims=True)
    return Table(np.minimum(rows, inputs - 1), np.int32), Table(weights + np.copysign(0.5, weights), np.int32)


@kernel(rows=4)
def _resample(
    task: int, planes: Bytes, inputs: int, length: int, rows: Ints, weights: Ints, taps: int, outputs: int, out: Bytes
) -> None:
    plane, first, target = planes + task // outputs * inputs * length, task % outputs * taps, out + task * length
    for x in each(length, at_once=32, overlap=True):
        total = 1 << _BITS - 1
        for k in range(taps):
            total += weights[first + k] * (plane + rows[first + k] * length)[x]
        target[x] = uint8(min(max(total >> _BITS, 0), 255))
