"""Separable filters and pyramids, for NumPy's and CuPy's arrays alike.

Filtering, shrinking and enlarging all turn a plane P into D·P·Aᵀ, where the sparse matrices D and A act down and across
it. One kernel does that. The references are SciPy's ``ndimage.correlate1d`` and the matrix product itself.

    >>> separable(np.array([[0, 0, 8, 0]], np.uint8), [1], [0.25, 0.5, 0.25]).tolist()
    [[0.0, 2.0, 4.0, 2.0]]
"""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import sparse

from pixmetrics.kernels.team import (
    Array, Ints, Kernel, Pointer, Table, across, barrier, down, empty, float32, float64, int32, kernel, namespace,
    on_gpu, shared, skew, unrolled,
)  # fmt: skip
from pixmetrics.kernels.team.patterns import transpose

Border: TypeAlias = Literal["mirror", "reflect", "edge", "zero", "inside"]
"""What lies before ``a b c``: ``b a`` for mirror, ``c b`` for reflect, ``a a`` for edge, or zeros. With inside, only
the weights that fall on the image count, and they are scaled up to the sum of all."""

BINOMIAL = (1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16)
_GROUP = 4  # outputs that share each input that is read
_BAND = _CHUNK = 32  # the rows and columns that one task makes
_GPU_VALUES = 1 << 25  # that are taken through a program at once


def gaussian(sigma: float, radius: int | None = None, centre: float = 0) -> Array:
    """A Gaussian's weights at −radius … radius, which add up to 1. The default radius is three SDs, rounded up."""
    radius = math.ceil(3 * sigma) if radius is None else radius
    weights: Array = np.exp(-0.5 * ((np.arange(-radius, radius + 1) - centre) / sigma) ** 2)
    return weights / float(weights.sum())


def separable(
    planes: Array,
    vertical: Iterable[float],
    horizontal: Iterable[float] | None = None,
    *,
    border: Border = "mirror",
    step: int = 1,
) -> Array:
    """Weigh each pixel's neighbours, down and then across.

    Args:
        planes: Finite numbers, (…, H, W).
        vertical: The weights from top to bottom. Of n, the one at n // 2 lies on the pixel.
        horizontal: Those from left to right, if they differ.
        border: See :data:`Border`.
        step: Keep only every so many rows and columns, starting with the first.

    Returns:
        (…, ⌈H / step⌉, ⌈W / step⌉), in float32 unless ``planes`` is float64.
    """
    vertical = tuple(map(float, vertical))
    horizontal = vertical if horizontal is None else tuple(map(float, horizontal))
    height, width = planes.shape[-2:]
    return transform(planes, _filter(height, vertical, border, step), _filter(width, horizontal, border, step))


def blurred(planes: Array, sd: float) -> Array:
    """(…, H, W) through a Gaussian, in a time that does not grow with its SD: half of the blur shrinks the planes, and
    the other half enlarges them again."""
    (shrink_down, enlarge_down), (shrink, enlarge) = (_blur_halves(length, sd) for length in planes.shape[-2:])
    return transform(transform(planes, shrink_down, shrink), enlarge_down, enlarge)


@functools.lru_cache(64)
def _blur_halves(length: int, sd: float) -> "tuple[Banded, Banded]":
    step, weights = max(int(sd / 1.4), 1), gaussian(sd / math.sqrt(2), math.ceil(2.5 * sd))
    first = (length - 1) % step // 2
    spread = filter_matrix(length, weights, "zero")[:, first::step]
    return Banded(filter_matrix(length, weights)[first::step]), Banded(
        sparse.diags_array(1 / spread.sum(axis=1)) @ spread
    )


def pyramid(
    planes: Array, levels: int, weights: Iterable[float] = BINOMIAL, *, border: Border = "reflect"
) -> list[Array]:
    """A Gaussian pyramid: ``planes``, then ``levels − 1`` more, each the last one filtered and halved."""
    result, weights = [planes], tuple(weights)
    while len(result) < levels:
        result.append(separable(result[-1], weights, border=border, step=2))
    return result


def filter_matrix(length: int, weights: Iterable[float], border: Border = "mirror") -> Any:
    """The sparse (length, length) matrix of a filter along one axis. Products of these do several filters in one."""
    taps = np.array(list(weights), float)
    places = np.arange(length)[:, None] + np.arange(len(taps)) - len(taps) // 2
    values = np.broadcast_to(taps, places.shape)
    if border in ("zero", "inside"):
        values = values * ((places >= 0) & (places < length))
        values = values * taps.sum() / values.sum(axis=1, keepdims=True) if border == "inside" else values
    elif border in ("mirror", "reflect"):
        period = 2 * length if border == "mirror" else max(2 * length - 2, 1)
        places = np.minimum(places % period, (-places - (border == "mirror")) % period)
    elif border != "edge":
        raise ValueError(f"the border must be mirror, reflect, edge, zero or inside, not {border!r}")
    rows = np.arange(length).repeat(len(taps))
    return sparse.csr_array((values.ravel(), (rows, places.clip(0, length - 1).ravel())), (length, length))


class Banded:
    """A dense or sparse (outputs, inputs) matrix, laid out for :func:`transform`. Make it once, and keep it.

    An output costs as much as the span from its first input to its last.
    """

    def __init__(self, matrix: Any) -> None:
        entries = sparse.coo_array(matrix)
        self.outputs, self.inputs = entries.shape
        group, groups = entries.row // _GROUP, -(-self.outputs // _GROUP)
        first, last = np.full(groups, self.inputs), np.zeros(groups, int)
        np.minimum.at(first, group, entries.col)
        np.maximum.at(last, group, entries.col)
        starts = np.cumsum([0, *np.maximum(last - first + 1, 0)])
        weights = np.zeros((starts[-1] + 1, _GROUP))
        np.add.at(weights, (starts[group] + entries.col - first[group], entries.row % _GROUP), entries.data)
        self.first, self.starts = Table(first, np.int32), Table(starts, np.int32)
        self.weights = {False: Table(weights, np.float32), True: Table(weights)}


def transform(planes: Array, vertical: Banded, horizontal: Banded) -> Array:
    """``vertical @ plane @ horizontal.T`` for each plane of (…, H, W), in float32 unless they are float64."""
    if planes.shape[-2:] != (vertical.inputs, horizontal.inputs):
        raise ValueError(f"planes of {planes.shape[-2:]} do not fit matrices for {vertical.inputs, horizontal.inputs}")
    is_read = planes.dtype in (np.uint8, np.float32, np.float64)
    return _turn(_turn(planes.astype(planes.dtype if is_read else np.float32, "C", copy=False), vertical), horizontal)


def piecemeal(program: Callable[[Array], Array], images: Array, values: int = 1 << 16) -> Array:
    """``program(images)``, for one that treats each image of (N, …) by itself.

    It is given a few at a time, and never none, so that its planes fit a CPU's cache or a GPU's memory. On a CPU that
    is as many as hold this number of ``values``.
    """
    xp = namespace(images)
    if not len(images):
        return program(xp.zeros((1, *images.shape[1:]), images.dtype))[:0]
    step = max((_GPU_VALUES if on_gpu(images) else values) // math.prod(images.shape[1:]), 1)
    return xp.concatenate([program(images[k : k + step]) for k in range(0, len(images), step)])  # type: ignore[no-any-return]


@functools.lru_cache(256)
def _filter(length: int, weights: tuple[float, ...], border: Border, step: int) -> Banded:
    return Banded(filter_matrix(length, weights, border)[::step])


def _turn(planes: Array, matrix: Banded) -> Array:
    """(matrix @ plane).T, so that doing it twice treats both axes, and only ever adds whole rows."""
    *others, rows, length = planes.shape
    is_double = planes.dtype == np.float64
    result = empty(planes, (*others, length, matrix.outputs), np.float64 if is_double else np.float32)
    tasks = math.prod(others) * -(-matrix.outputs // _BAND) * -(-length // _CHUNK)
    tables = matrix.first, matrix.starts, matrix.weights[is_double]
    _turner(is_double)[tasks](planes, rows, length, *tables, matrix.outputs, result)
    return result


@functools.cache
def _turner(is_double: bool) -> Kernel[...]:
    real, vector = (float64, 8) if is_double else (float32, 16)

    @kernel(rows=_BAND // _GROUP)
    def turn(
        task: int,
        source: Pointer,  # (N, rows, length)
        rows: int,
        length: int,
        first: Ints,  # each group's first input
        starts: Ints,  # where each group's weights start
        weights: Pointer,  # (any, _GROUP)
        outputs: int,
        target: Pointer,  # (N, length, outputs)
    ) -> None:
        chunks = (length + _CHUNK - 1) // _CHUNK
        bands = (outputs + _BAND - 1) // _BAND
        plane = task // chunks // bands
        top = int32(task // chunks % bands) * _BAND
        left = int32(task % chunks) * _CHUNK
        height, width = min(_BAND, outputs - top), min(_CHUNK, length - left)
        pitch = _CHUNK + skew()
        tile = shared(real, _BAND * pitch)
        for y in down((height + _GROUP - 1) // _GROUP):
            group = top // _GROUP + y
            corner = source + ((plane * rows + first[group]) * length + left)
            weight, taps = weights + starts[group] * _GROUP, starts[group + 1] - starts[group]
            for x in across(width, at_once=vector, overlap=True):
                a, b, c, d = real(0), real(0), real(0), real(0)
                for k in range(taps):
                    value, four = real((corner + k * length)[x]), weight + k * _GROUP
                    a, b, c, d = a + four[0] * value, b + four[1] * value, c + four[2] * value, d + four[3] * value
                for j in unrolled(_GROUP):
                    tile[(y * _GROUP + j) * pitch + x] = (a, b, c, d)[j]
        barrier()
        transpose(tile, pitch, target + ((plane * length + left) * outputs + top), outputs, height, width)

    return turn
