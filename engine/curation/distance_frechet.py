"""The Fréchet distance between the Gaussians that have two sets' means and covariances (Dowson & Landau 1982).

It is |μa − μb|² + tr Ca + tr Cb − 2 tr √(Ca Cb). With C = FᵀF, the last trace is the sum of the singular values of
Fa Fbᵀ. F has a row for each dimension that the points span, so sets of few points need no special care.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpstrf

from pixmetrics.images.arrays import to_host
from pixmetrics.kernels.team import Array, namespace

_BLOCK = 2048


class Gaussian(NamedTuple):
    mean: Array
    factor: Array


class Moments(NamedTuple):
    """On the host, in float64. ``scatter`` is the sum of the outer products of the points less their mean."""

    size: int
    mean: Array
    scatter: Array

    @classmethod
    def of(cls, points: Array, rows: Array) -> "Moments":
        xp = namespace(points)
        blocks = [xp.asarray(rows[start : start + _BLOCK]) for start in range(0, len(rows), _BLOCK)]
        mean = xp.stack([points[block].sum(axis=0, dtype=np.float64) for block in blocks]).sum(axis=0) / len(rows)
        scatter = xp.zeros((points.shape[1], points.shape[1]))
        for block in blocks:
            centred = points[block] - mean
            scatter += centred.T @ centred
        return cls(len(rows), to_host(mean), to_host(scatter))

    def joined(self, other: "Moments") -> "Moments":
        size, step = self.size + other.size, other.mean - self.mean
        scatter = np.outer(step, step * (self.size * other.size / size))
        scatter += self.scatter
        scatter += other.scatter
        return Moments(size, self.mean + step * (other.size / size), scatter)

    def gaussian(self) -> Gaussian:
        """By Cholesky's method with pivoting, which stops at the covariance's rank."""
        triangle, pivots, rank, _ = dpstrf(self.scatter.T / (self.size - 1), lower=True, overwrite_a=True)
        return Gaussian(self.mean, np.triu(triangle.T[:rank]).take(pivots.argsort(), axis=1))


def frechet(a: Gaussian, b: Gaussian) -> float:
    fewer, more = sorted([a.factor, b.factor], key=len)
    product = fewer @ more.T
    shared = np.sqrt(np.linalg.eigvalsh(product @ product.T).clip(0)).sum()
    return max(float(np.square(a.mean - b.mean).sum() + np.vdot(fewer, fewer) + np.vdot(more, more) - 2 * shared), 0.0)
