"""Cross-validated ridge regression of many sites' mean responses on the same columns."""

import numpy as np

from pixmetrics.kernels.team import Array
from pixmetrics.responses.permuting import centred

FOLDS = 10
_PENALTIES = np.logspace(-6, 2, 17)  # as shares of a column's sum of squares


def folds_of(count: int, random: np.random.Generator) -> Array:
    """Each image's fold. Repeats are averaged first, so that they are all in one."""
    return np.asarray(random.permutation(count) % FOLDS)


def cross_validate(columns: Array, means: Array, weights: Array, folds: Array) -> tuple[Array, Array, Array]:
    """Each site's R², how much of it is lost without each column, and each column's slope.

    Args:
        columns: (images, columns), with SDs of 1.
        means, weights: (sites, images).
        folds: Each image's fold.

    Each fold's penalty is chosen by generalised cross-validation, on the other folds alone.
    """
    parts = np.sqrt(weights)[..., None], centred(columns, weights), centred(means[..., None], weights)
    rows = np.concatenate(parts, axis=2)
    members = [folds == fold for fold in np.unique(folds)]
    tested = np.stack([(own := rows[:, member]).mT @ own for member in members], axis=1)
    counts = np.stack([np.count_nonzero(weights[:, ~member], axis=1) for member in members], axis=1)[..., None]

    trained = tested.sum(axis=1, keepdims=True) - tested
    sizes = trained[..., 0, :1].clip(1e-12)
    centres = trained[..., 0, 1:] / sizes
    products = trained[..., 1:, 1:] - sizes[..., None] * centres[..., None] * centres[..., None, :]
    variances, axes = np.linalg.eigh(products[..., :-1, :-1])
    variances, along = variances.clip(0)[..., None, :], products[..., -1:, :-1] @ axes
    inverses = 1 / (variances + _PENALTIES[:, None] * sizes[..., None])
    errors = products[..., -1, -1:] - (along**2 * inverses * (2 - variances * inverses)).sum(axis=-1)
    spare = counts - 1 - (variances * inverses).sum(axis=-1)
    best = np.where(spare > counts / 4, errors / spare.clip(1e-12) ** 2, np.inf)[..., ::-1].argmin(axis=-1)
    inverse = axes * np.take_along_axis(inverses[..., ::-1, :], best[..., None, None], axis=-2) @ axes.mT

    slopes = products[..., -1:, :-1] @ inverse
    without = slopes - inverse * (slopes / inverse.diagonal(axis1=-2, axis2=-1)[..., None, :]).mT
    models = np.concatenate([slopes, without], axis=-2)
    levels = centres[..., -1:, None] - models @ centres[..., :-1, None]
    residuals = np.concatenate([levels, models, -np.ones_like(levels)], axis=-1)
    r2 = 1 - (residuals @ tested * residuals).sum(axis=(1, 3)) / tested[..., -1, -1:].sum(axis=1)
    return r2[:, 0], r2[:, :1] - r2[:, 1:], slopes[:, :, 0].mean(axis=1)
