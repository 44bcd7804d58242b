"""Representational similarity: whether images that are alike in an embedding draw alike responses."""

import numpy as np
from scipy import stats
from scipy.spatial.distance import squareform

from pixmetrics.core.errors import require
from pixmetrics.kernels.team import Array

MOST_IMAGES = 5000
_FEWEST_SITES = 3
_ROWS = 64  # of a matrix, which are permuted at once


def distances(vectors: Array) -> Array:
    """1 less the correlation of each pair of rows, as SciPy lists pairs. A flat row is 1 from all others."""
    vectors = vectors - vectors.mean(axis=1, keepdims=True, dtype=float)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors /= np.where(lengths > 0, lengths, 1)
    return np.asarray(1 - squareform(vectors @ vectors.T, checks=False)).round(10)  # so that ties stay ties


def patterns(means: Array, weights: Array) -> Array:
    """(images, sites): each site's z-scores, with 0 for the images that it lacks."""
    require(len(means) >= _FEWEST_SITES, f"a pattern of responses needs {_FEWEST_SITES} or more sites that vary")
    deviations = means - np.average(means, axis=1, weights=weights, keepdims=True)
    spreads = np.sqrt(np.average(deviations**2, axis=1, weights=weights, keepdims=True))
    return np.asarray(np.where(weights > 0, deviations / spreads, 0).T)


def similarity(first: Array, second: Array, shuffles: Array) -> tuple[float, float]:
    """Spearman's correlation of two lists of distances, and its one-sided p when the images of one are permuted."""
    ranks = stats.rankdata([first, second], axis=1) - (len(first) + 1) / 2
    lengths = np.linalg.norm(ranks, axis=1, keepdims=True)
    require(lengths.all(), "all the images are equally far apart, so there is no similarity to find")
    ranks /= lengths
    moved, fixed = (squareform(own.astype(np.float32)) for own in ranks)
    fixed, found = np.tril(fixed), np.zeros(len(shuffles))
    for start in range(0, len(fixed), _ROWS):
        end = start + _ROWS
        block = fixed[start:end, :end].ravel()
        found += [moved[order[start:end]].take(order[:end], axis=1).ravel() @ block for order in shuffles]
    return float(ranks[0] @ ranks[1]), float((found >= found[0] - 1e-6).mean())
