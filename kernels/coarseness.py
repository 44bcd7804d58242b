"""The window size at which each pixel differs most from its neighbours (Tamura, Mori & Yamawaki 1978).

Means over 2s×2s windows are made from those over s×s windows, in fixed point. Unlike a summed-area table, that
keeps 32 bits precise enough to tell ties.
"""

import numpy as np

from pixmetrics.kernels.team import (
    Array, Pointer, Workspace, across, barrier, down, each, empty, float32, int32, kernel, namespace, uint8,
)  # fmt: skip

_UNIT = 2**22  # the sum of four values of L* then fits an int32
_TIE = round(1e-4 * _UNIT)
_TILE = 256  # the side of a task
_MARGIN = 48  # a pixel's furthest neighbour is 32 away, and its window reaches 16 further
_SPAN = _TILE + 2 * _MARGIN
_STEP = 2048  # means are widened this many at a time, over those that are done with: the plane slides, in cache

# The workspace has a row of zeros, each pixel's greatest difference, room for the means to slide, and the means.
_GREATEST = _TILE
_MEANS = _GREATEST + _TILE * _TILE + 5 * (_STEP + 16) + 16 * _SPAN


def coarseness_map(lightness: Array, border: str = "mirror") -> Array:
    """Each pixel's best window size, 1, 2, 4 … 32, for float32 (N, H, W), as uint8 (N, H, W).

    Its mean is the image's coarseness.
    """
    if border == "mirror":
        padded = namespace(lightness).pad(lightness, ((0, 0), (48, 48), (48, 48)), "symmetric")
        return coarseness_map(padded, "black")[:, 48:-48, 48:-48].copy()
    count, height, width = lightness.shape
    sizes = empty(lightness, lightness.shape, np.uint8)
    tiles = -(-height // _TILE) * -(-width // _TILE)
    _sizes[count * tiles](lightness, height, width, tiles, Workspace(np.int32, _MEANS + (_SPAN + 1) * _SPAN), sizes)
    return sizes


@kernel()
def _sizes(task: int, planes: Pointer, height: int, width: int, tiles: int, work: Pointer, sizes: Pointer) -> None:
    tiles_across = (width + _TILE - 1) // _TILE
    top = int32(task % tiles) // tiles_across * _TILE
    left = int32(task % tiles) % tiles_across * _TILE
    corner = (task // tiles * height + top) * width + left
    rows = min(_TILE, height - top)
    columns = min(_TILE, width - left)

    # Coordinates are the tile's: work[origin + y * pitch + x] is for the window of pixel (y, x).
    # Windows reach 16 pixels beyond the image, or into the margin where the image goes on.
    y0 = -min(_MARGIN, top + 16) - 1  # a row to spare, so that start can be rounded up
    y1 = min(rows + _MARGIN, height - top + 16)
    x0 = -min(_MARGIN, left + 16) if tiles_across > 1 else 0  # else the zeros after one row precede the next
    pitch = (min(columns + _MARGIN, width - left + 16) - x0 + 15) & -16
    start = y0 * pitch + x0  # the means from here to stop are known
    stop = y1 * pitch + x0
    origin = _MEANS - start
    for x in each(_TILE):
        work[x] = 0
    for p in each(start, stop):
        work[origin + p] = 0
    barrier()
    for y in down(max(y0, -top), min(y1, height - top)):
        row = work + (origin + y * pitch)
        source = planes + (corner + y * width)
        for x in across(max(x0, -left), min(x0 + pitch, width - left)):
            row[x] = int32(source[x] * _UNIT)
    barrier()

    for scale in range(6):
        s = 1 << scale
        for y in down(rows):
            row = work + (origin + y * pitch)
            above = work + (origin + (y - s) * pitch if top + y >= s else 0)
            below = work + (origin + (y + s) * pitch if top + y + s < height else 0)
            greatest = work + (_GREATEST + y * _TILE)
            size = sizes + (corner + y * width)
            for x in across(columns):
                before = row[x - s]
                after = row[x + s]
                before = before if float32(x) >= s - left else 0  # a CPU would compare integer indices in 64 bits
                after = after if float32(x) < width - left - s else 0
                low = min(min(before, after), min(above[x], below[x]))
                high = max(max(before, after), max(above[x], below[x]))
                difference = max(row[x] - low, high - row[x])
                record = max(greatest[x], difference) if scale else difference
                greatest[x] = record
                size[x] = uint8(s) if difference >= record - _TIE else size[x]
        barrier()
        if scale < 5:
            upper = work + (origin - (s >> 1) * (pitch + 1))
            lower = upper + s * pitch
            start = (start + (s >> 1) * (pitch + 1) + 15) & -16
            stop -= (s - (s >> 1)) * (pitch + 1)
            origin -= _STEP + (s >> 1) * pitch + 16
            for first in range(start, stop, _STEP):
                for p in each(first, min(first + _STEP, stop)):
                    work[origin + p] = (upper[p] + upper[p + s] + lower[p] + lower[p + s]) >> 2
                barrier()
