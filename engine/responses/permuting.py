"""A permutation test of whether some columns explain each site's responses, corrected by the greatest statistic."""

from collections.abc import Iterator

import numpy as np
from threadpoolctl import ThreadpoolController

from pixmetrics.core.errors import require
from pixmetrics.core.options import convert
from pixmetrics.core.threads import cores, in_order
from pixmetrics.kernels.team import Array
from pixmetrics.responses.trials import Cells

_BLOCK = 1 << 17  # values that are permuted at once, which fit a core's cache
_CHUNK = 1 << 18  # values in the designs of the sites that one thread takes
_MOST_PLACES = 500_000_000
_TIE = 1e-3  # of a statistic whose SD is 1
_LIBRARIES = ThreadpoolController()


def generator(seed: int) -> np.random.Generator:
    require(convert("seed", int, seed) >= 0, "the seed must be 0 or more")
    return np.random.default_rng(int(seed))


def orders(count: int, permutations: int, random: np.random.Generator, strata: Array | None = None) -> Array:
    """The true order of that many things, and then random ones, each within its stratum: (1 + permutations, count)."""
    require(convert("permutations", int, permutations) >= 1, "there must be at least one permutation")
    size = f"{permutations:,} permutations of {count:,} images is over the limit of {_MOST_PLACES:,}"
    require(permutations * count <= _MOST_PLACES, f"{size}: use fewer")
    found = np.tile(np.arange(count, dtype=np.int32), (1 + permutations, 1))
    for members in [slice(None)] if strata is None else np.unique(strata)[:, None] == strata:
        found[1:, members] = random.permuted(found[1:, members], axis=1)
    return found


def precisions(cells: Cells) -> Array:
    """How far each mean can be trusted, up to a factor for each site: 0 with no trial, and more with more."""
    with np.errstate(divide="ignore", invalid="ignore"):
        signal = ((cells.between - cells.noise) / cells.repeats).clip(0)
        share = np.nan_to_num(signal / (signal + cells.noise), nan=1)[:, None]
    return np.asarray((cells.counts > 0) / (share + (1 - share) / cells.counts.clip(1)))


def centred(values: Array, weights: Array) -> Array:
    """(sites, images, columns) less their weighted means, times the roots of the weights."""
    means = weights[:, None] @ values / weights.sum(axis=1)[:, None, None]
    return np.asarray((values - means) * np.sqrt(weights)[..., None])


def chunks(sites: Array, columns: Array) -> list[Array]:
    return np.array_split(sites, min(len(sites), 1 + len(sites) * columns.size // _CHUNK)) if len(sites) else []


def permutation_p(
    columns: Array, means: Array, weights: Array, sites: Array, shuffles: Array, workers: int | None = None
) -> tuple[Array, Array]:
    """Each site's p, and that corrected over the sites. Both are NaN except at ``sites``.

    Args:
        columns: (images, columns), with SDs near 1.
        means, weights: (all sites, images).
        shuffles: From :func:`orders`. All sites share them, so that sites that respond alike are not counted twice.
    """

    def test(own: Array) -> Array:
        return _statistics(columns, means[own], _tempered(means[own], weights[own]), shuffles)

    p = np.full((2, len(means)), np.nan)
    if parts := chunks(sites, columns):
        with _LIBRARIES.limit(limits=1):
            found = np.concatenate(list(in_order(test, parts, min(cores(workers), len(parts)))))
        bar = found[:, :1] - _TIE
        p[:, sites] = (found >= bar).mean(axis=1), (found.max(axis=0) >= bar).mean(axis=1)
    return p[0], p[1]


def _tempered(means: Array, weights: Array) -> Array:
    """Less weight for the images of any number of repeats that still scatter more than the site's others.

    Single trials have outliers that means of many lack, which shuffling would move to where they could not arise.
    """
    squares, is_seen = centred(means[..., None], weights)[..., 0] ** 2, weights > 0
    kinds = np.unique(weights + 1j * np.arange(len(weights))[:, None], return_inverse=True)[1].ravel()
    own = (np.bincount(kinds, squares.ravel()) / np.bincount(kinds))[kinds].reshape(weights.shape)
    return np.asarray(weights / (own / squares.mean(axis=1, where=is_seen, keepdims=True)).clip(1))


def _statistics(columns: Array, means: Array, weights: Array, shuffles: Array) -> Array:
    """The F of each site's regression in each order, as a normal deviate, so that sites with fewer images compare.

    Weighting gives all of a site's means one variance, however often their images were shown.
    """
    design, responses = centred(columns, weights), centred(means[..., None], weights)[..., 0]
    counts = np.count_nonzero(weights, axis=1)[:, None]
    variances, axes = np.linalg.eigh(design.mT @ design)
    is_used = variances > 1e-10 * weights.sum(axis=1, keepdims=True)
    is_used &= np.arange(columns.shape[1], 0, -1) <= counts // 2  # as many columns as images would explain anything
    axes *= (is_used / np.sqrt(np.where(is_used, variances, 1)))[:, None]
    constant = np.sqrt(weights / weights.sum(axis=1, keepdims=True))
    bases = np.concatenate([constant[..., None], design @ axes], axis=2, dtype=np.float32)
    responses = (responses / np.linalg.norm(responses, axis=1, keepdims=True)).astype(np.float32)

    squares = np.empty((2, len(means), len(shuffles)))
    for site, (basis, own, is_seen) in enumerate(zip(bases, responses, weights > 0, strict=True)):
        basis = basis[is_seen]
        parts = np.concatenate([block @ basis for block in _shuffled(own, is_seen, shuffles)]) ** 2
        squares[:, site] = parts[:, 0], parts[:, 1:].sum(axis=1)
    used = is_used.sum(axis=1, keepdims=True).clip(1)
    spare = counts - 1 - used
    root = np.cbrt(squares[1] / (1 - squares.sum(axis=0)).clip(1e-5) * spare / used)
    top, bottom = 2 / (9 * used), 2 / (9 * spare)
    return np.asarray(((1 - bottom) * root - (1 - top)) / np.sqrt(bottom * root**2 + top))  # Paulson 1942


def _shuffled(values: Array, is_seen: Array, shuffles: Array) -> Iterator[Array]:
    """The values that are seen, in each order, some orders at a time.

    Where an order leads to an image that the site lacks, it is followed again from there. That gives a uniform
    permutation of the site's own images, which differs as little as it can from that of the other sites.
    """
    seen, step = np.flatnonzero(is_seen), max(_BLOCK // len(values), 1)
    values = np.where(is_seen, values, np.nan)
    for start in range(0, len(shuffles), step):
        block = shuffles[start : start + step]
        if len(seen) == len(values):
            yield values.take(block)
            continue
        sources = block.take(seen, axis=1)
        found = values.take(sources)
        gaps = np.flatnonzero(np.isnan(found))
        sources = sources.take(gaps)
        while len(gaps):
            sources = block.take(gaps // len(seen) * len(values) + sources)
            found.put(gaps, further := values.take(sources))
            gaps, sources = gaps[is_open := np.isnan(further)], sources[is_open]
        yield found
