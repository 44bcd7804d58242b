"""The rows to choose from: their groups, and which of them lie where the groups overlap."""

import numba
import numpy as np
import pyarrow as pa
from scipy import special
from scipy.cluster.vq import vq

from pixmetrics.core.errors import require
from pixmetrics.core.text import warn
from pixmetrics.curation.groups import grouped
from pixmetrics.kernels.team import Array
from pixmetrics.results.reading import Result
from pixmetrics.tables.cells import as_text

MOST_GROUPS = 32
SHORTLIST = 5000  # rows of a group, which are all searched
_LEVELS = {2: ["high", "low"], 3: ["high", "middle", "low"]}
_CELLS = 256
_SAMPLED = 5000  # rows of a group, which are enough to learn its quantiles


def groups_by(result: Result, by: list[str], usable: Array) -> dict[str, Array]:
    """Each group's usable rows. A row with no value in a column of ``by`` is in no group."""
    codes, keys = grouped(result, by)
    counts, title = np.bincount(codes[~result.failed()], minlength=codes.max(initial=0) + 1), " and ".join(by)
    named = np.all([np.asarray(key.is_valid()) for key in keys.values()], axis=0)
    if unnamed := counts[~named].sum():
        warn(f"Rows left out for want of a {title}: {unnamed:,}.")
    present = np.flatnonzero(named)
    require(len(present) > 1, f"{title} must have two or more values in {result.name}, to make groups")
    cure = "choose some with --where, or use --differ for a column of numbers"
    require(
        len(present) <= MOST_GROUPS, f"{title} makes {len(present):,} groups, and {MOST_GROUPS} is the most: {cure}"
    )
    names = zip(*(as_text(pa.chunked_array([key.take(present)])).to_pylist() for key in keys.values()), strict=True)
    found = {"/".join(name): np.flatnonzero((codes == k) & usable) for name, k in zip(names, present, strict=True)}
    require(len(found) == len(present), f"two groups of {title} have the same name: take the slashes out of its values")
    return found


def levels_of(values: Array, levels: int, usable: Array) -> dict[str, Array]:
    """Equal shares of the rows, from the highest values down, with as many left out between each and the next.

    Rows with equal values are never parted.
    """
    rows = np.flatnonzero(usable)
    _, numbers, counts = np.unique(-values[rows], return_inverse=True, return_counts=True)
    ends = counts.cumsum() * (2 * levels - 1)  # in shares, times the number of rows
    starts = ends - counts * (2 * levels - 1)
    nearest = ((starts + ends) / 2 + len(rows) / 2) // (2 * len(rows))
    level = np.where((ends > 2 * nearest * len(rows)) & (starts < (2 * nearest + 1) * len(rows)), nearest, -1)[numbers]
    names = _LEVELS.get(levels) or [f"level {levels - k}" for k in range(levels)]
    return {name: rows[level == k] for k, name in enumerate(names)}


def binned(values: Array, reference: Array, bins: int) -> Array:
    """Each value's bin, of bins that divide the same column of ``reference`` equally. No bin parts equal values.

    There are at most 256 bins. A value that equals several edges takes the middle one of their bins.
    """
    edges = np.sort(reference, axis=0)[np.arange(1, bins) * len(reference) // bins]
    return np.asarray(_bins_of(np.ascontiguousarray(values), np.ascontiguousarray(edges.T)))


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _bins_of(values: Array, edges: Array) -> Array:
    """Counting the edges takes no branches, and so is several times as quick as a binary search."""
    found = np.empty(values.shape, np.uint8)
    for row in range(len(values)):
        for k in range(values.shape[1]):
            value, twice = values[row, k], 0
            for place in range(edges.shape[1]):
                twice += int(edges[k, place] < value) + int(edges[k, place] <= value)
            found[row, k] = twice // 2
    return found


def by_overlap(values: Array, groups: list[Array], random: np.random.Generator) -> list[Array]:
    """Each group's rows in a random order, in which those that resemble the other groups tend to come first.

    The rows are divided into cells, and drawn by their cells' overlap weights (Li, Morgan & Zaslavsky 2018). That is
    repeated on the first quarter until few are left, so the cells grow finer where the groups meet.
    """
    orders, sizes = [random.permutation(rows) for rows in groups], [len(rows) for rows in groups]
    while max(sizes) > SHORTLIST:
        kept = [order[:size] for order, size in zip(orders, sizes, strict=True)]
        cells = _cells(values, kept, random)
        counts = np.array([np.bincount(own, minlength=_CELLS) for own in cells]) + 0.01
        weights = 1 / (counts * (1 / counts).sum(axis=0))
        for rows, own, weight in zip(kept, cells, weights, strict=True):
            rows[:] = rows[(random.exponential(size=len(rows)) / weight[own]).argsort()]
        sizes = [max(size // 4, min(size, SHORTLIST)) for size in sizes]
    return orders


def _cells(values: Array, groups: list[Array], random: np.random.Generator) -> list[Array]:
    """For each row, the nearest of some rows that are drawn evenly from the groups. Skew does not sway it."""
    reference = random.permutation(values[np.concatenate([random.choice(rows, _SAMPLED) for rows in groups])])
    scores = special.ndtri((np.arange(256) + 0.5) / 256)
    centres = scores[binned(reference[: min(_CELLS, max(min(map(len, groups)) // 2, 8))], reference, len(scores))]
    centres += random.normal(0, 1e-3, centres.shape)  # so that no row is equally near to two
    parts = (np.array_split(scores[binned(values[g], reference, len(scores))], len(g) // 4096 + 1) for g in groups)
    return [np.concatenate([vq(part, centres, check_finite=False)[0] for part in own]) for own in parts]
