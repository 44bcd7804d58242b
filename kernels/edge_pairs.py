"""How the directions of an image's strongest edges relate, two by two (Redies et al. 2017).

Each ordered pair adds the product of its strengths to a cell, which is chosen by their rounded distance, by the second
edge's bearing as the first one sees it, and by the difference of their directions. The reference is
``reference.edge_pairs``.
"""

import functools

import numpy as np

from pixmetrics.kernels.gabor import FILTERS, UNIT
from pixmetrics.kernels.team import (
    Array, Bytes, Ints, Longs, Table, atomic_add, each, int32, int64, kernel, namespace, shared,
)  # fmt: skip

_NEAREST, _FARTHEST = 20, 240  # the distances that count, from the first to just below the second
_BEARINGS = 2 * FILTERS
_CHUNK = 512
_SHIFT = 8  # bits dropped from each product, so that no sum can overflow


def pair_sums(strengths: Array, directions: Array, most: int) -> Array:
    """The float64 (distances, bearings, differences) sums of the ``most`` strongest of one image's ``gabor_edges``."""
    xp = namespace(strengths)
    lots = xp.arange(strengths.size, dtype=np.int64) * 2654435761 % 2**32  # so that ties are broken evenly
    chosen = xp.sort(xp.argsort((strengths.ravel().astype(np.int64) << 32) + lots)[-most:])
    y, x = (chosen // strengths.shape[1]).astype(np.int32), (chosen % strengths.shape[1]).astype(np.int32)
    sums = xp.zeros((_FARTHEST - _NEAREST, _BEARINGS, FILTERS), np.int64)
    _add_pairs[most](y, x, strengths.ravel()[chosen], directions.ravel()[chosen], most, _polar(), sums)
    # The kernel took each pair one way round. Seen from its other edge, the difference and the bearing turn.
    bearing, difference = xp.arange(_BEARINGS)[:, None], xp.arange(FILTERS)
    turned = sums[:, (bearing + FILTERS + 2 * difference) % _BEARINGS, -difference % FILTERS]
    return (sums + turned) * (2**_SHIFT / UNIT**2)  # type: ignore[no-any-return]


@functools.cache
def _polar() -> Table:
    """For each step down and to either side, 64 times its ring plus its bearing. One that does not count is −64."""
    y, x = np.mgrid[: _FARTHEST + 1, -_FARTHEST : _FARTHEST + 1]
    distance, bearing = np.round(np.hypot(y, x)), np.round(np.arctan2(y, x) * _BEARINGS / (2 * np.pi))
    counts = (distance >= _NEAREST) & (distance < _FARTHEST)
    return Table(np.where(counts, 64 * (distance - _NEAREST) + bearing, -64), np.int32)


@kernel()
def _add_pairs(
    first: int, ys: Ints, xs: Ints, strengths: Ints, directions: Bytes, count: int, polar: Ints, sums: Longs
) -> None:
    y, x, strength, direction = ys[first], xs[first], int64(strengths[first]), int32(directions[first])
    cells = shared(int32, _CHUNK)  # each lane reads only those that it wrote
    for start in range(int32(first) + 1, count if strength else 0, _CHUNK):
        if ys[start] - y >= _FARTHEST:
            break
        for k in each(min(_CHUNK, count - start), at_once=16):
            below, aside = min(ys[start + k] - y, _FARTHEST), min(max(xs[start + k] - x, -_FARTHEST), _FARTHEST)
            place = polar[below * (2 * _FARTHEST + 1) + _FARTHEST + aside]
            bearing, difference = (place & 63) + 2 * direction, directions[start + k] - direction
            bearing -= _BEARINGS if bearing >= _BEARINGS else 0
            difference += FILTERS if difference < 0 else 0
            cells[k] = ((place >> 6) * _BEARINGS + bearing) * FILTERS + difference
        for k in each(min(_CHUNK, count - start)):
            if cells[k] >= 0:
                atomic_add(sums, cells[k], strength * strengths[start + k] >> _SHIFT)
