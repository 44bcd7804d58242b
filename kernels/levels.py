"""Numbers of any type as 8-bit levels: round((value − black) · 255 / (white − black)), half up, within 0 … 255."""

from typing import Any

import numpy as np

from pixmetrics.kernels.team import (
    Array, Bytes, Ints, Pointer, each, empty, int32, int64, kernel, lane, team_max, uint8,
)  # fmt: skip

_CHUNK = 16384  # values in a task


def to_levels(values: Array, black: float, white: float) -> tuple[Array, Array]:
    """The uint8 levels, laid out in memory as ``values`` is, and some flags.

    A flag is set if any value is NaN, or lies more than one level beyond black or white.
    """
    real: Any = np.float32 if values.itemsize <= 2 or values.dtype == np.float32 else np.float64
    order = sorted(range(values.ndim), key=lambda axis: -abs(values.strides[axis]))
    dense = values.transpose(order).astype(np.uint16 if values.dtype == np.uint16 else real, "C", copy=False)
    levels, flags = empty(values, dense.shape, np.uint8), empty(values, (-(-values.size // _CHUNK),), np.int32)
    _convert[len(flags)](dense, int64(values.size), real(black), real(255 / (white - black)), levels, flags)
    return levels.transpose(np.argsort(order).tolist()), flags


@kernel()
def _convert(task: int, values: Pointer, size: int, black: float, scale: float, levels: Bytes, flags: Ints) -> None:
    source, target, is_outside = values + task * _CHUNK, levels + task * _CHUNK, 0
    for p in each(int32(min(_CHUNK, size - task * _CHUNK)), at_once=32):
        level = (source[p] - black) * scale
        is_outside = max(is_outside, int32(not -1 <= level <= 256))
        target[p] = uint8(min(level if level > 0 else 0, 255) + 0.5)  # clipped first, so no device fuses the two steps
    is_outside = team_max(is_outside)
    if lane() == 0:
        flags[task] = is_outside
