"""The window size at which each pixel differs most from its neighbours (Tamura, Mori & Yamawaki 1978).

Means over 2s×2s windows are made from those over s×s windows. Unlike a summed-area table, that keeps float32
precise enough to tell ties.
"""

import numpy as np

from pixmetrics.kernels.team import Array, Pointer, Workspace, across, barrier, down, each, empty, int32, kernel, uint8

_TILE = 256  # the side of a task
_MARGIN = 48  # a pixel's furthest neighbour is 32 away, and its window reaches 16 further
_SPAN = _TILE + 2 * _MARGIN
_PLANE = _SPAN * _SPAN


def coarseness_map(lightness: Array) -> Array:
    """Each pixel's best window size, 1, 2, 4 … 32, for float32 (N, H, W), as uint8 (N, H, W).

    Its mean is the image's coarseness.
    """
    count, height, width = lightness.shape
    sizes = empty(lightness, lightness.shape, np.uint8)
    tiles = -(-height // _TILE) * -(-width // _TILE)
    _sizes[count * tiles](
        lightness, height, width, tiles, Workspace(np.float32, 32 * _SPAN + 2 * _PLANE + _TILE * _TILE), sizes
    )
    return sizes


@kernel()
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
    pitch = (min(columns + _MARGIN, width - left + 16) - x0 + 15) & -16
    origin = -y0 * pitch - x0
    valid = (y1 - y0) * pitch
    means = work + 32 * _SPAN  # neighbours outside the image are read, and then ignored
    wider = means + _PLANE
    greatest = wider + _PLANE
    for p in each(valid):
        means[p] = 0.0
    barrier()
    for y in down(max(y0, -top), min(y1, height - top)):
        source = planes + (corner + y * width)
        for x in across(max(x0, -left), min(x0 + pitch, width - left)):
            means[origin + y * pitch + x] = source[x]
    barrier()

    for scale in range(6):
        s = 1 << scale
        centred = means + (origin - ((s - 1) >> 1) * (pitch + 1))
        for y in down(rows):
            row = centred + y * pitch
            has_above = top + y >= s
            has_below = top + y + s < height
            best = greatest + y * _TILE
            size = sizes + (corner + y * width)
            for x in across(columns):
                here = row[x]
                above = row[x - s * pitch]
                below = row[x + s * pitch]
                before = row[x - s]
                after = row[x + s]
                vertical = max(abs(here - (above if has_above else 0.0)), abs(here - (below if has_below else 0.0)))
                before = before if x >= s - left else 0.0
                after = after if x < width - left - s else 0.0
                difference = max(vertical, max(abs(here - before), abs(here - after)))
                record = max(best[x], difference) if scale else difference
                best[x] = record
                size[x] = uint8(s) if difference >= record - 1e-4 else size[x]
        if scale < 5:
            valid -= s * pitch + s
            for p in each(valid):  # sums that wrap around a row's end are never used
                wider[p] = 0.25 * ((means[p] + means[p + s]) + (means[p + s * pitch] + means[p + s * pitch + s]))
            spare = means
            means = wider
            wider = spare
        barrier()
