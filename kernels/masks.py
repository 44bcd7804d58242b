"""Working within a region, so that the pixels outside it have no effect. A mask is bool (N, H, W), and true inside.

The references are in ``reference.masks``.
"""

import functools
import math

import numpy as np

from pixmetrics.kernels.resize import ONE, resize_pixels, taps_of
from pixmetrics.kernels.team import (
    Array, Bytes, Doubles, Floats, Ints, Strided, Table, Workspace, across, barrier, down, each, empty, float32,
    float64, int32, int64, kernel, lane, namespace, routine, sqrt, team_sum, uint8, unrolled,
)  # fmt: skip

THICKNESS = 4  # its place in ``geometry``
_OUT, _IN = 1, 2  # bits, for the kinds of pixel that a new one draws on
_BLOCK, _RUN = 16, 1024  # new pixels that are looked at together; pixels whose sums fit 32 bits
_NAN = float64(math.nan)

Strides = tuple[int, int, int]  # between rows, pixels and channels
Taps = tuple[Ints, Ints, int]  # along one axis: the inputs of a new pixel, their weights, and their number
_FAR = 1 << 20  # stands for the row or the column of a pixel that there is not


def resize_within(pixels: Array, masks: Array, side: int) -> tuple[Array, Array]:
    """Resize uint8 (N, H, W, 3) and their masks to ``side``.

    A new pixel is inside if at least half of its weight is. It is then the weighted mean of the inside pixels alone.
    """
    count, height, width, _ = pixels.shape
    if height == width == side:
        return pixels, masks
    resized, inside = resize_pixels(pixels, side), namespace(pixels).empty((count, side, side), bool)
    down_taps, across_taps = _integer_taps(height, side), _integer_taps(width, side)
    work = Workspace(np.uint8, 2 * width + across_taps[4]), Workspace(np.int32, width)
    source, target = (Strided(pixels), *_strides(pixels)), (Strided(resized), *_strides(resized))
    arguments = *source, _dense(masks), height, width, *down_taps[:3], *across_taps, *work, side, *target, inside
    _mend_edge[count * side](*arguments)
    return resized, inside


def extend(pixels: Array, masks: Array) -> Array:
    """uint8 (N, H, W, 3) in which each region is mirrored outwards, as a whole image is beyond its border.

    A pixel is mirrored in the nearest edge along its row or its column. If that leads through the region and out again,
    it takes the edge's colour. Rows that miss the region are then mirrored whole. No mask may be empty.
    """
    count, height, width, _ = pixels.shape
    result = pixels.copy("K")
    work = Workspace(np.int32, 2 * (height + 1) * width + height)
    _extend[count](Strided(result), *_strides(result), _dense(masks), height, width, work)
    return result


def origins(mask: Array) -> Array:
    """For each pixel of one (H, W) mask, the one that :func:`extend` gives it, by its number among those inside."""
    numbers: Array = (mask.cumsum(dtype=np.int32) - 1).view(np.uint8).reshape(1, *mask.shape, 4)
    for channels in slice(0, 3), slice(1, 4):  # a number's bytes pass for colours
        numbers[..., channels] = extend(numbers[..., channels], mask[None])
    return numbers.view(np.int32).reshape(mask.shape)


def taper(masks: Array) -> Array:
    """The blurred masks with which regions fade out, as float32.

    The blur's SD is a tenth of the region's thickness, 2·area/perimeter, to the nearest half octave.
    """
    from pixmetrics.kernels.filters import blurred  # SciPy's sparse matrices are slow to import

    xp, thickness = namespace(masks), geometry(masks)[:, THICKNESS]
    sds = 2 ** (xp.rint(2 * xp.log2(xp.minimum(thickness, min(masks.shape[1:]) / 2).clip(10) / 10)) / 2)
    blurs: Array = xp.empty(masks.shape, np.float32)
    for sd in set(sds.tolist()):
        blurs[sds == sd] = blurred(masks[sds == sd].view(np.uint8), sd)
    return blurs


def tapered(lightness: Array, blurs: Array) -> Array:
    """float32 (N, H, W) less its mean, and faded out, so that a region's edge adds nothing to its spectrum.

    The window is the square of a :func:`taper`, which one plane or all may have. The result keeps the region's power
    for each pixel.
    """
    result, size = empty(lightness, lightness.shape, np.float32), math.prod(lightness.shape[1:])
    _fade[len(result)](_dense(lightness), size, blurs, size if len(blurs) > 1 else 0, result)
    return result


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
    """Each region's area and centre (x, y) as shares of the image's, its compactness and thickness, as (N, 5).

    Compactness is the moment of inertia of a disc with the same area, over the region's own. Thickness is
    2·area/perimeter in pixels, where the image's border is no part of the perimeter.
    """
    result = empty(masks, (len(masks), 5), np.float64)
    _describe[len(masks)](_dense(masks), masks.shape[1], masks.shape[2], result)
    return result


def _strides(pixels: Array) -> tuple[int, int, int, int]:
    image, row, step, channel = map(int64, pixels.strides)
    return image, row, step, channel


def _dense(masks: Array) -> Array:
    return namespace(masks).ascontiguousarray(masks)  # type: ignore[no-any-return]


@kernel()
def _describe(image: int, masks: Bytes, height: int, width: int, result: Doubles) -> None:
    area, xs, ys, squares, steps = float64(0), float64(0), float64(0), float64(0), float64(0)
    for y in down(height):
        row = masks + (image * height + y) * width
        above = row - (width if y else 0)
        for left in range(0, width, _RUN):
            count, first, second, changes = 0, 0, 0, 0
            for k in across(min(_RUN, width - left), at_once=16):
                inside = int32(row[left + k])
                count += inside
                first += inside * k
                second += inside * k * k
                changes += inside ^ above[left + k]
            for x in across(max(left, 1), min(left + _RUN, width), at_once=16):
                changes += row[x] ^ row[x - 1]
            area, steps = area + count, steps + changes
            xs, ys = xs + first + float64(count) * left, ys + float64(count) * y
            squares += second + left * (float64(first) * 2 + float64(count) * left) + float64(count) * y * y
    area, xs, ys, squares, steps = team_sum(area, xs, ys, squares, steps)
    if lane() == 0:
        values, count_or_nan = result + image * 5, area if area > 0 else _NAN
        mean_x, mean_y = xs / count_or_nan, ys / count_or_nan
        variance = squares / count_or_nan - mean_x**2 - mean_y**2 + float64(1) / 6  # with a square pixel's own
        values[0], values[1], values[2] = area / height / width, (mean_x + 0.5) / width, (mean_y + 0.5) / height
        values[3], values[THICKNESS] = area / (variance * (2 * math.pi)), area * (8 / math.pi) / max(steps, 1)


@kernel()
def _fade(image: int, planes: Floats, size: int, blurs: Floats, step: int, result: Floats) -> None:
    plane, blur, faded = planes + image * size, blurs + image * step, result + image * size
    pivot, weight, total, power = plane[0], float64(0), float64(0), float64(0)  # a flat region then gives exactly 0
    for p in each(size, at_once=16):
        window = blur[p] * blur[p]
        weight += window
        total += window * (plane[p] - pivot)
        power += window * window
    weight, total, power = team_sum(weight, total, power)
    mean, scale = float32(total / weight), float32(sqrt(size / power))
    for p in each(size, at_once=16):
        faded[p] = (plane[p] - pivot - mean) * blur[p] * blur[p] * scale


@functools.lru_cache(512)
def _integer_taps(inputs: int, outputs: int) -> tuple[Table, Table, int, Table, int]:
    """Each output's inputs and their weights, and how many those are; then each block's first input, and its reach."""
    places, weights = (table.array for table in taps_of(inputs, outputs, False))
    blocks = [places[first : first + _BLOCK] for first in range(0, outputs, _BLOCK)]
    starts, reach = [block.min() for block in blocks], max(int(np.ptp(block)) for block in blocks) + 1
    return Table(places), Table(weights * ONE, np.int32), places.shape[1], Table(starts), reach


@routine
def _sums_inside(
    source: Bytes, strides: Strides, mask: Bytes, width: int, rows: Taps, columns: Taps
) -> tuple[int, int, int]:
    """The weighted red, green and blue of the inside pixels that a new one draws on."""
    (row, step, channel), red, green, blue = strides, int64(0), int64(0), int64(0)
    for k in range(rows[2]):
        line, start, r, g, b = mask + rows[0][k] * width, source + rows[0][k] * row, 0, 0, 0
        for j in range(columns[2]):
            weight, pixel = columns[1][j] * line[columns[0][j]], start + columns[0][j] * step
            r, g, b = r + weight * pixel[0], g + weight * pixel[channel], b + weight * pixel[2 * channel]
        factor = int64(rows[1][k])
        red, green, blue = red + factor * r, green + factor * g, blue + factor * b
    return red, green, blue


@kernel(rows=8, columns=_BLOCK)
def _mend_edge(
    task: int, pixels: Bytes, image: int, row: int, step: int, channel: int, masks: Bytes, height: int, width: int,
    rows: Ints, row_weights: Ints, row_taps: int, columns: Ints, column_weights: Ints, column_taps: int, starts: Ints,
    reach: int, work: Bytes, shares: Ints, side: int, resized: Bytes, new_image: int, new_row: int, new_step: int,
    new_channel: int, result: Bytes,
) -> None:  # fmt: skip
    """One row of the new mask. Its pixels that draw on both sides of the edge are made again. The sums are exact."""
    y, mask, source = int32(task % side), masks + task // side * height * width, pixels + task // side * image
    seen, nearby, inside = work, work + (width + reach), result + task * side
    vertical = rows + y * row_taps, row_weights + y * row_taps, row_taps
    for x in each(width, at_once=32, overlap=True):
        kind, share = uint8(0), 0
        for k in range(row_taps):
            is_inside, weight = mask[vertical[0][k] * width + x], vertical[1][k]
            kind = kind | (is_inside + uint8(1))
            share += weight if is_inside else 0
        seen[x], shares[x] = kind, share
    for x in each(reach):
        seen[width + x] = uint8(0)
    barrier()
    for x in each(width, at_once=64, overlap=True):  # what a block that starts here draws on
        kind = uint8(0)
        for j in range(reach):
            kind = kind | seen[x + j]
        nearby[x] = kind
    barrier()
    for block in down((side + _BLOCK - 1) // _BLOCK):
        first, last, kinds = block * _BLOCK, min((block + 1) * _BLOCK, side), nearby[starts[block]]
        for x in across(first, last, at_once=_BLOCK):
            inside[x] = uint8(kinds == _IN)
        for x in across(first, last if kinds == _OUT + _IN else first):
            horizontal, kind, total = (
                (columns + x * column_taps, column_weights + x * column_taps, column_taps),
                uint8(0),
                int64(0),
            )
            for j in range(column_taps):
                kind = kind | seen[horizontal[0][j]]
                total += int64(horizontal[1][j]) * shares[horizontal[0][j]]
            inside[x] = uint8(2 * total >= ONE * ONE)
            if kind != _IN and 2 * total >= ONE * ONE:
                sums = _sums_inside(source, (row, step, channel), mask, width, vertical, horizontal)
                target = resized + (task // side * new_image + y * new_row + x * new_step)
                for c in unrolled(3):
                    target[c * new_channel] = uint8(int32(min(max(float64(sums[c]) / total + 0.5, 0), 255)))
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
    above, below, filled = work + width, work + (height + 1) * width, work + 2 * (height + 1) * width
    for x in each(width, at_once=16):
        above[x - width], below[height * width + x] = -_FAR, _FAR
    for k in range(height):  # the nearest inside pixel up and down each column, which one lane keeps throughout
        high, low = k * width, (height - 1 - k) * width
        for x in each(width, at_once=16):
            up, lower = above[high - width + x], below[low + width + x]
            above[high + x], below[low + x] = k if mask[high + x] else up, height - 1 - k if mask[low + x] else lower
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
                up, lower = above[y * width + x], below[y * width + x]
                beside, over = left if x - left <= right - x else right, up if y - up <= lower - y else lower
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
