"""Edges, as the strongest response to 24 odd Gabor filters (Redies et al. 2017).

The grey image is resized to an area of 120,000 pixels, and mirrored beyond its border. Filter k, at θ = k·15°, weighs
the pixel (x, y) away by exp(−(x² + y²)/2s²)·sin(π/4·(x sin θ + y cos θ)), with s = 1.699. The weights are rounded to
four decimals, so every response is a whole number of ``1 / UNIT``, and the same on every device. The reference is
``reference.gabor_edges``.
"""

import math

import numpy as np

from pixmetrics.kernels.lanczos import lanczos
from pixmetrics.kernels.team import (
    Array, Bytes, Ints, Table, each, empty, int32, kernel, namespace, pair, pair_dot, routine, shared, uint8, unrolled,
)  # fmt: skip

FILTERS, UNIT = 24, 10_000
_REACH = 7  # beyond it every weight rounds to 0
_COLUMNS = 128  # in a task


def _bank() -> tuple[Table, Table]:
    """Offsets (y, x), and the first twelve filters' weights there. Opposite offsets and filters only differ in sign."""
    y, x = np.mgrid[-_REACH : _REACH + 1, -_REACH : _REACH + 1].reshape(2, -1)
    sd = 8 / math.pi * math.sqrt(math.log(2) / 2) * 17 / 15  # for a bandwidth of four octaves
    envelope = np.round(UNIT * np.exp(-(x * x + y * y) / (2 * sd * sd)))
    angles = np.arange(FILTERS // 2)[:, None] * 2 * math.pi / FILTERS
    weights = np.round(envelope * np.sin(math.pi / 4 * (x * np.sin(angles) + y * np.cos(angles))))
    is_used = (envelope > 0) & (np.arange(len(x)) > len(x) // 2)
    pairs = weights[:, is_used].astype("<i2", order="C").view("<i4")
    return Table(np.column_stack([y, x])[is_used], np.int32), Table(pairs)


_OFFSETS, _WEIGHTS = _bank()
_PAIRS = len(_OFFSETS.array) // 2


def gabor_edges(grey: Array, area: int = 120_000) -> tuple[Array, Array]:
    """Of uint8 (N, H, W), each resized pixel's greatest response as int32, and the first filter that gives it."""
    scale = math.sqrt(area / (grey.shape[1] * grey.shape[2]))
    count, height, width = len(grey), int(grey.shape[1] * scale) or 1, int(grey.shape[2] * scale) or 1
    margins = (0, 0), (_REACH, _REACH), (_REACH, _REACH)
    padded = namespace(grey).pad(lanczos(grey, height, width), margins, "symmetric")
    strengths, directions = (empty(grey, (count, height, width), dtype) for dtype in (np.int32, np.uint8))
    _respond[count * height * -(-width // _COLUMNS)](
        padded.astype(np.uint8, "C", copy=False), height, width, _OFFSETS, _WEIGHTS, strengths, directions
    )
    return strengths, directions


@routine
def _difference(centre: Bytes, pitch: int, offset: Ints) -> int:
    step = offset[0] * pitch + offset[1]
    return int32(centre[step]) - int32(centre[-step])


@kernel(rows=_COLUMNS // 32)
def _respond(
    task: int, padded: Bytes, height: int, width: int, offsets: Ints, weights: Ints, strengths: Ints, directions: Bytes
) -> None:
    runs, pitch = (width + _COLUMNS - 1) // _COLUMNS, width + 2 * _REACH
    row, left = task // runs, int32(task % runs) * _COLUMNS
    centres = padded + ((row + (2 * (row // height) + 1) * _REACH) * pitch + _REACH + left)
    strength, direction = strengths + (row * width + left), directions + (row * width + left)
    differences = shared(int32, _PAIRS * _COLUMNS)  # each lane reads only the column that it wrote
    for x in each(min(_COLUMNS, width - left), at_once=32, overlap=True):
        for k in range(_PAIRS):
            near, far = offsets + 4 * k, offsets + 4 * k + 2
            both = pair(_difference(centres + x, pitch, near), _difference(centres + x, pitch, far))
            differences[k * _COLUMNS + x] = both
        best = 0  # a response, with five bits below it that favour the first filter on a tie
        for f in range(FILTERS // 2):
            total = 0
            for k in unrolled(_PAIRS):
                total += pair_dot(differences[k * _COLUMNS + x], weights[f * _PAIRS + k])
            best = max(best, 32 * total + 31 - f, -32 * total + 31 - FILTERS // 2 - f)
        strength[x], direction[x] = best >> 5, uint8(31 - (best & 31))
