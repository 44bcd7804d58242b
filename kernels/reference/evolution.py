"""The evolution strategy."""

# mypy: disable-error-code="assignment, no-any-return, var-annotated"

import numpy as np

from pixmetrics.kernels.team import Array


def evolution_step(mean: Array, path: Array, sigma: float, steps: Array, scores: Array) -> tuple[Array, Array, float]:
    """One generation of the CMA-ES with no covariance, from the standard normal steps that were scored."""
    n, parents = len(mean), len(steps) // 2
    weights = np.log(parents + 0.5) - np.log(np.arange(1, parents + 1))
    weights = (weights / weights.sum()).astype(steps.dtype)
    effective = 1 / (weights**2).sum()
    c = effective**0.5 / (effective**0.5 + n**0.5)
    step = weights @ steps[np.argsort(-scores)[:parents]]
    path = (1 - c) * path + (c * (2 - c) * effective) ** 0.5 * step
    chi = n**0.5 * (1 - 1 / (4 * n) + 1 / (21 * n**2))
    return mean + sigma * step, path, sigma * np.exp(c / (1 + c) * (np.linalg.norm(path) / chi - 1))
