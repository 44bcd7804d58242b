"""Working within a region, so that the pixels outside it have no effect. A mask is bool (N, H, W), and true inside.

The references are in ``reference.masks``.
"""

import functools
import math

import numpy as np

from pixmetrics.kernels.resize import ONE, resize_pixels, taps_of
from pixmetrics.kernels.sums import means, tile_sums
from pixmetrics.kernels.team import (
    Array, Bytes, Doubles, Ints, Strided, Table, Workspace, across, barrier, down, each, float64, int32, int64, kernel,
    lane, namespace, routine, uint8, unrolled,
)  # fmt: skip

_FAR = 1 << 20  # stands for the row or the column of a pixel that there is not


def resize_within(pixels: Array, masks: Array, side: int) -> tuple[Array, Array]:
    """Resize uint8 (N, H, W, 3) and their masks to ``side``.

    A new pixel is inside if at least half of its weight is. It is then the weighted mean of the inside pixels alone.
    """
    count, height, width, _ = pixels.shape
    if height == width == side:
        return pixels, masks
    resized, inside = resize_pixels(pixels, side), namespace(pixels).empty((count, side, side), bool)
    (rows, row_weights), (columns, column_weights) = taps_of(height, side, False), taps_of(width, side, False)
    _mend_edge[count * side](
        Strided(pixels), *_strides(pixels), _dense(masks), height, width,
        rows, row_weights, rows.array.shape[1], columns, column_weights, columns.array.shape[1], _spans(width, side),
        Workspace(np.int32, 3 * width + 1), side, Strided(resized), *_strides(resized), inside,
    )  # fmt: skip
    return resized, inside


def extend(pixels: Array, masks: Array) -> Array:
    """uint8 (N, H, W, 3) in which each region is mirrored outwards, as a whole image is beyond its border.

    A pixel is mirrored in the nearest edge along its row or its column. If that leads through the region and out again,
    it takes the edge's colour. Rows that miss the region are then mirrored whole. No mask may be empty.
    """
    count, height, width, _ = pixels.shape
    result = pixels.copy("K")
    work = Workspace(np.int32, 2 * height * width + height)
    _extend[count](Strided(result), *_strides(result), _dense(masks), height, width, work)
    return result


def origins(mask: Array) -> Array:
    """For each pixel of one (H, W) mask, the one that :func:`extend` gives it, by its number among those inside."""
    numbers = (mask.cumsum(dtype=np.int32) - 1).view(np.uint8).reshape(1, *mask.shape, 4)
    for channels in slice(0, 3), slice(1, 4):  # a number's bytes pass for colours
        numbers[..., channels] = extend(numbers[..., channels], mask[None])
    return numbers.view(np.int32).reshape(mask.shape)


def taper(masks: Array) -> Array:
    """The float32 window with which each region fades out: the square of its blurred mask.

    The blur's SD is a tenth of the region's thickness, 2·area/perimeter, to the nearest half octave.
    """
    from pixmetrics.kernels.filters import blurred  # SciPy's sparse matrices are slow to import

    xp, area = namespace(masks), tile_sums(masks)[:, 0, 0]
    steps = tile_sums(masks[:, 1:] != masks[:, :-1]) + tile_sums(masks[:, :, 1:] != masks[:, :, :-1])
    thickness = 2 * area / xp.maximum(steps[:, 0, 0] * (math.pi / 4), 1)
    sds = 2 ** (xp.rint(2 * xp.log2(xp.minimum(thickness, min(masks.shape[1:]) / 2).clip(10) / 10)) / 2)
    window: Array = xp.empty(masks.shape, np.float32)
    for sd in set(sds.tolist()):
        window[sds == sd] = blurred(masks[sds == sd].view(np.uint8), sd)
    window *= window
    return window


def tapered(lightness: Array, window: Array) -> Array:
    """float32 (N, H, W) less its mean, under a :func:`taper`, so that a region's edge adds nothing to its spectrum.

    The result keeps the region's power for each pixel.
    """
    plane = lightness - lightness[:, :1, :1]  # a flat region is then exactly 0
    plane -= (means(plane * window) / means(window)).astype(np.float32)[:, None, None]
    plane *= window
    plane *= (means(window * window) ** -0.5).astype(np.float32)[:, None, None]
    return plane


def sampled(masks: Array, height: int, width: int) -> Array:
    """The masks at another size, by the pixel at the centre of each new one."""
    xp = namespace(masks)
    for axis, count in (1, height), (2, width):
        masks = masks.take((2 * xp.arange(count) + 1) * masks.shape[axis] // (2 * count), axis)
    return masks


def eroded(masks: Array) -> Array:
    """The pixels whose eight neighbours are inside too. Those on the image's border have none beyond it."""
    inner: Array = namespace(masks).zeros_like(masks)
    rows = masks[:, :-2] & masks[:, 1:-1] & masks[:, 2:]
    inner[:, 1:-1, 1:-1] = rows[:, :, :-2] & rows[:, :, 1:-1] & rows[:, :, 2:]
    return inner


def geometry(masks: Array) -> Array:
    """Each region's area and centre (x, y) as shares of the image's, and its compactness, as float64 (N, 4).

    Compactness is the moment of inertia of a disc with the same area, over the region's own.
    """
    xp, (_, height, width) = namespace(masks), masks.shape
    columns, rows = (masks.view(np.uint8).sum(axis=axis, dtype=np.int32) for axis in (1, 2))
    area = rows.sum(axis=1, dtype=np.float64)
    centres, variance = [], 1 / 6  # which is a square pixel's own
    with np.errstate(invalid="ignore"):
        for counts in columns, rows:
            places = xp.arange(counts.shape[1]) + 0.5
            centres.append((counts * places).sum(axis=1) / area)
            variance = variance + (counts * (places - centres[-1][:, None]) ** 2).sum(axis=1) / area
        values = area / (height * width), centres[0] / width, centres[1] / height, area / (2 * math.pi * variance)
    return xp.stack(values, axis=1)  # type: ignore[no-any-return]


def _strides(pixels: Array) -> tuple[int, int, int, int]:
    image, row, step, channel = map(int64, pixels.strides)
    return image, row, step, channel


def _dense(masks: Array) -> Array:
    return namespace(masks).ascontiguousarray(masks)  # type: ignore[no-any-return]


@functools.lru_cache(512)
def _spans(inputs: int, outputs: int) -> Table:
    """For each output, its first input and the one after its last."""
    places = taps_of(inputs, outputs, False)[0].array
    return Table(np.column_stack([places.min(axis=1), places.max(axis=1) + 1]), np.int32)


@kernel(rows=4)
def _mend_edge(
    task: int, pixels: Bytes, image: int, row: int, step: int, channel: int, masks: Bytes, height: int, width: int,
    rows: Ints, row_weights: Doubles, row_taps: int, columns: Ints, column_weights: Doubles, column_taps: int,
    spans: Ints, work: Ints, side: int, resized: Bytes, new_image: int, new_row: int, new_step: int, new_channel: int,
    inside: Bytes,
) -> None:  # fmt: skip
    """One row of the new mask. Its pixels that draw on both sides of the edge are made again. The sums are exact."""
    y, mask, source = int32(task % side), masks + task // side * height * width, pixels + task // side * image
    counts, shares, running = work, work + width, work + 2 * width  # of the inside pixels that each column gives
    for x in each(width, at_once=32, overlap=True):
        count, weights = 0, 0
        for k in range(y * row_taps, (y + 1) * row_taps):
            count += mask[rows[k] * width + x]
            weights += mask[rows[k] * width + x] * int32(row_weights[k] * ONE)
        counts[x], shares[x] = count, weights
    barrier()
    if lane() == 0:
        total = 0
        running[0] = 0
        for x in range(width):
            total += counts[x]
            running[x + 1] = total
    barrier()
    for x in each(side):
        found = running[spans[2 * x + 1]] - running[spans[2 * x]]
        is_inside = found > 0
        if is_inside and found < row_taps * (spans[2 * x + 1] - spans[2 * x]):
            share, red, green, blue = float64(0), float64(0), float64(0), float64(0)
            for j in range(x * column_taps, (x + 1) * column_taps):
                share += column_weights[j] * shares[columns[j]] / ONE
            is_inside = share >= 0.5
            if is_inside:
                for k in range(y * row_taps, (y + 1) * row_taps):
                    line, start, r, g, b = mask + rows[k] * width, source + rows[k] * row, 0, 0, 0
                    for j in range(x * column_taps, (x + 1) * column_taps):
                        weight, pixel = int32(column_weights[j] * ONE) * line[columns[j]], start + columns[j] * step
                        r, g, b = r + weight * pixel[0], g + weight * pixel[channel], b + weight * pixel[2 * channel]
                    red += row_weights[k] / ONE * r
                    green += row_weights[k] / ONE * g
                    blue += row_weights[k] / ONE * b
                target, sums = resized + (task // side * new_image + y * new_row + x * new_step), (red, green, blue)
                for c in unrolled(3):
                    target[c * new_channel] = uint8(int32(min(max(sums[c] / share + 0.5, 0), 255)))
        inside[task * side + x] = uint8(is_inside)
    barrier()


@routine
def _mirrored(place: int, edge: int, size: int, line: Bytes, step: int) -> int:
    """The mirror image of a place in the last inside pixel towards it, along a line of the mask."""
    other = min(max(2 * edge - place + (1 if edge < place else -1), 0), size - 1)
    return other if line[other * step] else edge


@kernel(rows=8)
def _extend(
    task: int, images: Bytes, image: int, row: int, step: int, channel: int, masks: Bytes, height: int, width: int,
    work: Ints,
) -> None:  # fmt: skip
    pixels, mask = images + task * image, masks + task * height * width
    above, below, filled = work, work + height * width, work + 2 * height * width
    for x in each(width, at_once=16):  # the nearest inside pixel up and down each column
        last = -_FAR
        for y in range(height):
            last = y if mask[y * width + x] else last
            above[y * width + x] = last
        last = _FAR
        for k in range(height):
            last = height - 1 - k if mask[(height - 1 - k) * width + x] else last
            below[(height - 1 - k) * width + x] = last
    barrier()
    for y in each(height):
        line, start = mask + y * width, 0
        filled[y] = 1
        while start < width:  # each gap between the runs of this row
            while start < width and line[min(start, width - 1)]:
                start += 1
            stop = start
            while stop < width and not line[min(stop, width - 1)]:
                stop += 1
            left, right = start - 1 if start else -_FAR, stop if stop < width else _FAR
            filled[y] = int32(stop - start < width)
            for x in range(start, stop if stop - start < width else 0):
                up, low = above[y * width + x], below[y * width + x]
                beside, over = left if x - left <= right - x else right, up if y - up <= low - y else low
                source = pixels
                if abs(beside - x) <= abs(over - y):
                    source = pixels + (y * row + _mirrored(x, beside, width, line, 1) * step)
                else:
                    source = pixels + (_mirrored(y, over, height, mask + x, width) * row + x * step)
                for c in unrolled(3):
                    pixels[y * row + x * step + c * channel] = source[c * channel]
            start = stop
    barrier()
    for y in down(height):
        if not filled[y]:
            edge = -_FAR
            for k in range(height):
                edge = k if filled[k] and abs(k - y) < abs(edge - y) else edge
            other = min(max(2 * edge - y + (1 if edge < y else -1), 0), height - 1)
            origin = pixels + (other if filled[other] else max(edge, 0)) * row
            for c in unrolled(3):
                for x in across(width):
                    pixels[y * row + x * step + c * channel] = origin[x * step + c * channel]
    barrier()
