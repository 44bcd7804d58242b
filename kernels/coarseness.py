"""The window size at which each pixel differs most from its neighbours (Tamura, Mori & Yamawaki 1978).

For s = 1, 2, 4 … 32, A is the mean of L* over a pixel's s×s window, which starts (s − 1)//2 above it and to its left.
E is the greatest |A − B|, over the B of the four pixels that lie s away. The pixel's size is the largest s whose E is
within 10⁻⁴ of its greatest E. Beyond its border the image is mirrored, or else both L* and B are 0 there. The
reference is ``reference.window_sizes``.

Each size's means are made from those of the size before, in fixed point. Unlike a summed-area table, that keeps 32 bits
precise enough to tell ties.
"""

import functools

import numpy as np

from pixmetrics.kernels.team import (
    Array, Bytes, Floats, Ints, Kernel, Workspace, across, barrier, down, each, empty, int32, kernel, namespace, on_gpu,
    routine, uint8,
)  # fmt: skip

_UNIT = 2**22  # the sum of four values of L* then fits an int32
_TIE = round(1e-4 * _UNIT)
_WINDOW = 16  # how far a window reaches
_MARGIN = 32 + _WINDOW  # how far a neighbour's window does
_STEP = 4096  # means that are widened at a time

Span = tuple[int, int, int]  # along one axis: where a tile starts, its length, and the image's


def coarseness_map(lightness: Array, border: str = "mirror") -> Array:
    """Each pixel's best window size, 1, 2, 4 … 32, for float32 (N, H, W), as uint8 (N, H, W).

    Its mean is the image's coarseness.
    """
    count, height, width = lightness.shape
    if border == "mirror" and min(height, width) < _MARGIN:  # the kernel mirrors only once
        padded = namespace(lightness).pad(lightness, [(0, 0), (0, height), (0, width)], "symmetric")
        longer = padded[:, : height * (1 + (height < _MARGIN)), : width * (1 + (width < _MARGIN))].copy()
        return coarseness_map(longer)[:, :height, :width].copy()
    side = 128 if on_gpu(lightness) else 256  # of a tile: the workspaces of all teams at work should fit in the cache
    tiles = -(-height // side) * -(-width // side)
    greatest = Workspace(np.int32, side * side)
    means = Workspace(np.int32, _slide(side) + (side + 2 * _MARGIN + 1) * (side + 2 * _MARGIN))
    sizes = empty(lightness, lightness.shape, np.uint8)
    _sizer(border == "mirror")[count * tiles](
        lightness, height, width, side, tiles, _slide(side), means, greatest, sizes
    )
    return sizes


def _slide(side: int) -> int:
    """Room for the means to slide back through, as each size's are written just before the last's."""
    return 5 * (_STEP + 16) + _WINDOW * (side + 2 * _MARGIN)


@routine
def _load_row(row: Ints, source: Floats, columns: Span, stop: int, is_inside: int, is_mirrored: bool) -> None:
    """Fill a row of a tile from −_MARGIN to ``stop``. ``source`` is the image's row."""
    left, _, width = columns
    start, end = max(-left, -_MARGIN), min(width - left, stop)
    for x in across(start, end, at_once=16, overlap=True):
        row[x] = int32(source[left + x] * (_UNIT if is_mirrored or is_inside else 0))
    for x in across(-_MARGIN, start):
        row[x] = int32(source[-1 - left - x] * _UNIT) if is_mirrored else 0
    for x in across(end, min(end + _MARGIN, stop)):
        row[x] = int32(source[2 * width - 1 - left - x] * _UNIT) if is_mirrored else 0
    for x in across(end + _MARGIN, stop):
        row[x] = 0


@routine
def _mirrored(y: int, height: int, shift: int) -> int:
    """The row that mirrors row ``y``. A window of even size is centred half a pixel on, so its ``shift`` is 1."""
    return -1 - shift - y if y < 0 else 2 * height - 1 - shift - y if y >= height else y


@routine
def _compare(
    means: Ints, pitch: int, s: int, rows: Span, columns: Span, greatest: Ints, sizes: Bytes, is_mirrored: bool
) -> None:
    """Give size ``s`` to the pixels whose E is within the tie of their greatest so far."""
    (top, count, height), (left, length, width) = rows, columns
    for y in down(count):
        up, low = top + y - s, top + y + s
        row, above, below = means + y * pitch, means + (y - s) * pitch, means + (y + s) * pitch
        above = (
            means + (_mirrored(up, height, int32(s > 1)) - top) * pitch if is_mirrored else above if up >= 0 else row
        )
        below = (
            means + (_mirrored(low, height, int32(s > 1)) - top) * pitch
            if is_mirrored
            else below
            if low < height
            else row
        )
        record, size = greatest + y * length, sizes + y * width
        for x in across(length, at_once=16, overlap=True):
            mean, a, b, c, d = row[x], row[x - s], row[x + s], above[x], below[x]
            if not is_mirrored:
                a, b = a if left + x >= s else 0, b if left + x + s < width else 0
                c, d = c if up >= 0 else 0, d if low < height else 0
            difference = max(mean - min(a, b, c, d), max(a, b, c, d) - mean)
            before, chosen = record[x] if s > 1 else 0, size[x]
            record[x] = max(before, difference)
            size[x] = uint8(s) if difference + _TIE >= before else chosen
    barrier()


@routine
def _widen(means: Ints, pitch: int, s: int, start: int, stop: int) -> tuple[Ints, int, int]:
    """The means of size 2s, from those of size s that are known from ``start`` to ``stop``; and their own range."""
    upper = means - (s >> 1) * (pitch + 1)
    lower = upper + s * pitch
    wider = means - (_STEP + (s >> 1) * pitch + 16)
    start, stop = (start + (s >> 1) * (pitch + 1) + 15) & -16, stop - (s - (s >> 1)) * (pitch + 1)
    for first in range(start, stop, _STEP):
        for p in each(first, min(first + _STEP, stop), at_once=16):
            wider[p] = (upper[p] + upper[p + s] + lower[p] + lower[p + s]) >> 2
        barrier()
    return wider, start, stop


@functools.cache
def _sizer(is_mirrored: bool) -> Kernel[...]:
    @kernel(rows=32)
    def sizes(
        task: int, planes: Floats, height: int, width: int, side: int, tiles: int, slide: int, work: Ints,
        greatest: Ints, result: Bytes,
    ) -> None:  # fmt: skip
        tiles_across = (width + side - 1) // side
        top, left = int32(task % tiles) // tiles_across * side, int32(task % tiles) % tiles_across * side
        rows, columns = (top, min(side, height - top), height), (left, min(side, width - left), width)
        image = task // tiles * height * width

        # means[y * pitch + x] is for pixel (y, x) of the tile. Above and below the image, only windows need rows.
        first = -min(_MARGIN, top + _WINDOW) - 1  # a row to spare, so that the start can be rounded up
        last = min(rows[1] + _MARGIN, height - top + _WINDOW)
        pitch = (columns[1] + 2 * _MARGIN + 15) & -16
        start, stop = first * pitch - _MARGIN, last * pitch - _MARGIN
        means = work + (slide - start)
        for y in down(first, last):
            source = _mirrored(top + y, height, 0) if is_mirrored else min(max(top + y, 0), height - 1)
            is_inside = source == top + y
            _load_row(
                means + y * pitch, planes + (image + source * width), columns, pitch - _MARGIN, is_inside, is_mirrored
            )
        barrier()

        corner = result + (image + top * width + left)
        _compare(means, pitch, 1, rows, columns, greatest, corner, is_mirrored)
        for scale in range(5):
            means, start, stop = _widen(means, pitch, 1 << scale, start, stop)
            _compare(means, pitch, max(2 << scale, 2), rows, columns, greatest, corner, is_mirrored)

    return sizes
