"""The cheap measures from which ``clutter`` is predicted. The reference is ``reference.cues``, which reads more easily.

At three sizes, they describe the image's edges, corners, spots and colours, and how those are spread over 8 × 8 tiles.
None changes when the image is mirrored, and the finest detail, which JPEG alters, is left out.
"""

from collections.abc import Iterator

import numpy as np

from pixmetrics.kernels.channels import cielab
from pixmetrics.kernels.filters import BINOMIAL, gaussian, separable
from pixmetrics.kernels.resize import resize_pixels
from pixmetrics.kernels.sums import histogram, means, shannon, tile_sums
from pixmetrics.kernels.team import (
    Array, Doubles, Floats, across, down, each, empty, float64, int64, kernel, lane, namespace, routine, sqrt, team_sum,
    unrolled,
)  # fmt: skip

_SIDES = 128, 64, 32
_SURROUND = gaussian(4, 8)
# The planes that are made of an image. The first four are then smoothed, and the last two are set against a surround.
_YY, _XY, _XX, _LIGHTNESS, _EDGES, _TINTS, _CORNERS, _CHANGE = range(8)
_COUNTS, _TERMS = 13, 28


def cues(pixels: Array) -> Array:
    """uint8 (N, H, W, 3) as float64 (N, 118)."""
    found: list[Array] = []
    for side in _SIDES:
        pixels = resize_pixels(pixels, side)
        lab = cielab(pixels)
        found += [*_structure(lab), *_palette(pixels)]
    return namespace(pixels).stack([*found, *_tone(lab)], axis=1)  # type: ignore[no-any-return]


def _structure(lab: Array) -> Iterator[Array]:
    xp, (count, _, side, _) = namespace(lab), lab.shape
    planes, terms = empty(lab, (8, count, side, side), np.float32), empty(lab, (_TERMS, count), np.float64)
    gap = int64(count * side * side)
    _gradients[count](lab, side, gap, planes)
    smooth = separable(planes[:4], BINOMIAL)
    _corners[count](smooth, side * side, gap, planes[_CORNERS])
    _terms[count](planes, smooth, separable(planes[_CORNERS:], _SURROUND), side, gap, count, terms)

    yield from xp.sqrt(terms[:_COUNTS] + 1e-4)
    cornered, aligned, upright, slanted, cardinal, directed, vertical, total = terms[_COUNTS : _COUNTS + 8]
    squares, cubes, relief, relief_squares, turned, mirrored, contrast = terms[_COUNTS + 8 :]
    yield from (cornered, aligned, xp.hypot(upright, slanted), cardinal / (directed + 0.1), vertical / (total + 0.1))
    yield from (cubes / (squares + 0.1) ** 1.5, xp.sqrt(abs(relief_squares - relief**2) + 1e-3))
    yield from (turned / xp.sqrt(contrast + 1), mirrored / xp.sqrt(contrast + 1))

    tiles = tile_sums(planes[_EDGES:_CHANGE], 8, 8) * (8 / side) ** 2
    ordered = xp.sort(tiles.reshape(3, count, 64), axis=2)
    yield from xp.sqrt(ordered[..., :16].mean(axis=2))
    yield from xp.sqrt(ordered[..., -8:].mean(axis=2))
    yield from xp.sqrt(ordered).mean(axis=2)
    yield from (xp.sqrt(means(part)) for part in (tiles[0, :, 2:6, 2:6], tiles[0, :, :2], tiles[0, :, 6:]))
    yield tiles[2].sum(axis=(1, 2)) / (tiles[0] + tiles[1]).sum(axis=(1, 2))


def _palette(pixels: Array) -> Iterator[Array]:
    xp, levels = namespace(pixels), pixels >> 4
    colours = levels[..., 0].astype(np.int32) << 8 | levels[..., 1] << 4 | levels[..., 2]
    counts = histogram(colours.reshape(len(pixels), pixels.shape[1] ** 2), 4096, (0, 4096))
    yield shannon(counts)
    yield xp.log(xp.sqrt(counts.astype(np.float64)).sum(axis=1))


def _tone(lab: Array) -> Iterator[Array]:
    xp, exact = namespace(lab), lab.astype(np.float64)
    centres = means(exact)
    yield from centres.T
    yield from (means(exact * exact) - centres**2 + 0.1).T ** 0.25
    yield xp.sqrt(means(xp.hypot(exact[:, 1], exact[:, 2])) + 0.1)


@routine
def _differences(lightness: Floats, area: int, before: int, after: int) -> tuple[float, float, float]:
    a, b = lightness + area, lightness + 2 * area
    return lightness[after] - lightness[before], a[after] - a[before], b[after] - b[before]


@routine
def _describe(place: Floats, area: int, up: int, below: int, left: int, right: int, target: Floats, gap: int) -> None:
    dy, dx = _differences(place, area, up, below), _differences(place, area, left, right)
    edges, tints = dy[0] ** 2 + dx[0] ** 2, dy[1] ** 2 + dx[1] ** 2 + dy[2] ** 2 + dx[2] ** 2
    target[_YY * gap] = dy[0] ** 2 + dy[1] ** 2 + dy[2] ** 2
    target[_XY * gap] = dy[0] * dx[0] + dy[1] * dx[1] + dy[2] * dx[2]
    target[_XX * gap] = dx[0] ** 2 + dx[1] ** 2 + dx[2] ** 2
    target[_LIGHTNESS * gap], target[_CHANGE * gap] = place[0], sqrt(edges + tints)
    target[_EDGES * gap], target[_TINTS * gap] = sqrt(edges + 0.01), sqrt(tints + 0.01)


@kernel()
def _gradients(image: int, lab: Floats, side: int, gap: int, planes: Floats) -> None:
    area = side * side
    for y in down(side):
        row, target = lab + (image * 3 * area + y * side), planes + (image * area + y * side)
        up, below = -side if y > 0 else 0, side if y < side - 1 else 0
        for x in across(1, side - 1, at_once=16, overlap=True):
            _describe(row + x, area, up, below, -1, 1, target + x, gap)
        for end in across(2):
            _describe(row + end * (side - 1), area, up, below, -end, 1 - end, target + end * (side - 1), gap)


@routine
def _tensor(smooth: Floats, gap: int) -> tuple[float, float, float, float]:
    """The sum of the structure tensor's eigenvalues, their difference, and its upright and slanted parts."""
    upright, slanted = smooth[_XX * gap] - smooth[_YY * gap], 2 * smooth[_XY * gap]
    return smooth[_XX * gap] + smooth[_YY * gap], sqrt(upright**2 + slanted**2), upright, slanted


@kernel()
def _corners(image: int, smooth: Floats, area: int, gap: int, result: Floats) -> None:
    for p in each(area, at_once=16):
        total, directed, _, _ = _tensor(smooth + image * area + p, gap)
        (result + image * area)[p] = sqrt(max(total - directed, 0) / 2 + 0.01)


@routine
def _soft(strength: float, halfway: float) -> float:
    return strength / (strength + halfway)


@routine
def _pixel_terms(own: Floats, smooth: Floats, surround: Floats, gap: int) -> tuple[float, ...]:
    """All terms but the last three."""
    total, directed, upright, slanted = _tensor(smooth, gap)
    edges, tints, corners = own[_EDGES * gap] ** 2, own[_TINTS * gap] ** 2, own[_CORNERS * gap] ** 2
    detail, weight = own[_LIGHTNESS * gap] - smooth[_LIGHTNESS * gap], 1 / (total + 20)
    excess, relief = max(own[_CHANGE * gap] - 1.5 * surround[gap], 0), own[_CHANGE * gap] / (surround[gap] + 2)
    return (
        _soft(edges, 4), _soft(edges, 50), _soft(edges, 600), _soft(tints, 10), _soft(tints, 200), _soft(corners, 3),
        _soft(corners, 30), _soft(corners, 300), _soft(detail**2, 1), _soft(detail**2, 30), _soft(excess, 2),
        _soft(excess, 20), _soft(max(own[_CORNERS * gap] - 1.5 * surround[0], 0), 3),
        corners * weight, directed * weight, upright * weight, slanted * weight, abs(upright), directed, upright, total,
        detail**2, detail**3, relief, relief**2,
    )  # fmt: skip


@kernel()
def _terms(
    image: int, planes: Floats, smooth: Floats, surrounds: Floats, side: int, gap: int, count: int, result: Doubles
) -> None:
    area = side * side
    first = image * area
    for group in unrolled(0, _TERMS - 3, 5):  # a few at a time, which stay in registers
        a, b, c, d, e = 0.0, 0.0, 0.0, 0.0, 0.0
        for p in each(area, at_once=16):
            terms = _pixel_terms(planes + first + p, smooth + first + p, surrounds + first + p, gap)
            a += terms[group]
            b += terms[group + 1]
            c += terms[group + 2]
            d += terms[group + 3]
            e += terms[group + 4]
        _store(team_sum(a, b, c, d, e), 5, area, result + (group * count + image), count)

    lightness = planes + (_LIGHTNESS * gap + first)
    turned, mirrored, offsets, squares = 0.0, 0.0, float64(0), float64(0)
    for y in down(side):
        row, opposite = lightness + y * side, lightness + (side - 1 - y) * side
        for x in across(side):
            turned += abs(row[x] - opposite[x])
            mirrored += abs(row[x] - row[side - 1 - x])
            offsets += row[x]
            squares += float64(row[x]) ** 2
    sums = team_sum(turned, mirrored, offsets, squares)
    _store((sums[0], sums[1], sums[3] - sums[2] ** 2 / area), 3, area, result + ((_TERMS - 3) * count + image), count)


@routine
def _store(sums: tuple[float, ...], length: int, area: int, target: Doubles, step: int) -> None:
    if lane() == 0:
        for k in unrolled(length):
            target[k * step] = float64(sums[k]) / area
