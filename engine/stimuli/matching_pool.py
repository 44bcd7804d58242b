"""The rows to choose from: their groups, and which of them lie where the groups overlap."""

import numpy as np
import pyarrow as pa
from scipy import special

from pixmetrics.core.errors import require
from pixmetrics.core.text import warn
from pixmetrics.curation.groups import grouped
from pixmetrics.kernels.team import Array
from pixmetrics.results.reading import Result
from pixmetrics.tables.cells import as_text

MOST_GROUPS = 32
SHORTLIST = 5000  # rows of a group, which are all searched
_LEVELS = {2: ["high", "low"], 3: ["high", "middle", "low"]}
_FITTED = 20_000  # rows of a group, which are enough to learn its shape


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
    found = {", ".join(name): np.flatnonzero((codes == k) & usable) for name, k in zip(names, present, strict=True)}
    require(len(found) == len(present), f"two groups of {title} have the same name: take the commas out of its values")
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
    """Each value's bin, of bins that divide the same column of ``reference`` equally. No bin parts equal values."""
    edges = np.sort(reference, axis=0)[np.arange(1, bins) * len(reference) // bins]
    twice = [np.searchsorted(e, v) + np.searchsorted(e, v, "right") for e, v in zip(edges.T, values.T, strict=True)]
    return np.column_stack(twice) // 2


def by_promise(values: Array, groups: list[Array], random: np.random.Generator) -> list[Array]:
    """Each group's rows in a random order, in which those that resemble the other groups tend to come first.

    Rows are drawn by their overlap weights (Li, Morgan & Zaslavsky 2018), from a normal model of each group's normal
    scores. That is repeated on the first quarter until few are left, which mends what so simple a model misses.
    """
    orders, sizes = [random.permutation(rows) for rows in groups], [len(rows) for rows in groups]
    scores = special.ndtri((np.arange(256) + 0.5) / 256)
    while True:
        kept = [order[:size] for order, size in zip(orders, sizes, strict=True)]
        samples = [values[random.choice(rows, min(len(rows), _FITTED), replace=False)] for rows in kept]
        reference = np.concatenate(samples)
        models = [_normal_model(scores[binned(sample, reference, len(scores))]) for sample in samples]
        for group, rows in enumerate(kept):
            own = scores[binned(values[rows], reference, len(scores))]
            logs = np.array([scale - (((own - mean) @ root) ** 2).sum(axis=1) / 2 for mean, root, scale in models])
            logs += np.log(sizes)[:, None]
            keys = np.logaddexp.reduce(logs[group] - logs) - random.gumbel(size=len(rows))
            rows[:] = rows[keys.argsort()]
        if max(sizes) <= SHORTLIST:
            return orders
        sizes = [max(size // 4, min(size, SHORTLIST)) for size in sizes]


def _normal_model(values: Array) -> tuple[Array, Array, float]:
    """The mean, the matrix that whitens, and the logarithm of its determinant. Few rows give a wider model."""
    columns = values.shape[1]
    covariance = np.cov(values.T) + np.eye(columns) * (0.01 + columns / len(values))
    root = np.linalg.inv(np.linalg.cholesky(covariance)).T
    return values.mean(axis=0), root, float(np.log(root.diagonal()).sum())
