"""The window size at which each pixel differs most from its neighbours (Tamura, Mori & Yamawaki 1978).

Means over 2s×2s windows are made from those over s×s windows. Unlike a summed-area table, that keeps float32
precise enough to tell ties.
"""

import numpy as np

from .team import (
    Array, Pointer, Workspace, across, barrier, down, empty, int32, kernel, uint8,
)  # fmt: skip

_TILE = 256  # the side of a task
_MARGIN = 48  # a pixel's furthest neighbour is 32 away, and its window reaches 16 further
_SPAN = _TILE + 2 * _MARGIN
_PLANE = _SPAN * _SPAN


def window_sizes(lightness: Array) -> Array:
    """Each pixel's size, 1, 2, 4 … 32, for float32 (N, H, W), as uint8 (N, H, W)."""
    count, height, width = lightness.shape
    sizes = empty(lightness, lightness.shape, np.uint8)
    tiles = -(-height // _TILE) * -(-width // _TILE)
    _sizes[count * tiles](lightness, height, width, tiles, Workspace(np.float32, 2 * _PLANE + _TILE * _TILE), sizes)
    return sizes


@kernel(rows=16)
def _sizes(task: int, planes: Pointer, height: int, width: int, tiles: int, work: Pointer, sizes: Pointer) -> None:
    tiles_across = (width + _TILE - 1) // _TILE
    top = int32(task % tiles) // tiles_across * _TILE
    left = int32(task % tiles) % tiles_across * _TILE
    corner = (task // tiles * height + top) * width + left
    rows = min(_TILE, height - top)
    columns = min(_TILE, width - left)

    # Coordinates are the tile's. means[y, x] is for the window whose top left pixel is (y, x).
    # Windows are needed from 16 pixels before the image, or from the margin where the image goes on.
    y0 = -min(_MARGIN, top + 16)
    x0 = -min(_MARGIN, left + 16)
    y1 = min(rows + _MARGIN, height - top + 16)
    x1 = min(columns + _MARGIN, width - left + 16)
    means = work + (_MARGIN * _SPAN + _MARGIN)
    wider = means + _PLANE
    greatest = work + 2 * _PLANE
    for y in down(y0, y1):
        inside = y >= -top and y < height - top
        for x in across(x0, x1):
            means[y * _SPAN + x] = planes[corner + y * width + x] if inside and x >= -left and x < width - left else 0.0
    barrier()

    for scale in range(6):
        s = 1 << scale
        centred = means + -(s - 1 >> 1) * (_SPAN + 1)
        for y in down(rows):
            row = centred + y * _SPAN
            up = 1.0 if top + y >= s else 0.0
            under = 1.0 if top + y + s < height else 0.0
            above = row + int32(up) * -s * _SPAN
            below = row + int32(under) * s * _SPAN
            best = greatest + y * _TILE
            size = sizes + (corner + y * width)
            for x in across(columns):
                here = row[x]
                before = row[x - s] if x >= s - left else 0.0
                after = row[x + s] if x < width - left - s else 0.0
                vertical = max(abs(here - up * above[x]), abs(here - under * below[x]))
                difference = max(vertical, max(abs(here - before), abs(here - after)))
                record = max(best[x], difference) if scale else difference
                best[x] = record
                if difference >= record - 1e-4:
                    size[x] = uint8(s)
        if scale < 5:
            y1 -= s
            x1 -= s
            for y in down(y0, y1):
                for p in across(y * _SPAN + x0, y * _SPAN + x1):
                    wider[p] = 0.25 * ((means[p] + means[p + s]) + (means[p + s * _SPAN] + means[p + s * _SPAN + s]))
            spare = means
            means = wider
            wider = spare
        barrier()
