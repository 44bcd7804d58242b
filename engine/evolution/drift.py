"""Random drift: evolution towards a meaningless target, until the codes are as long as it is."""

from typing import NamedTuple

import numpy as np

from pixmetrics.evolution.strategy import Evolution
from pixmetrics.kernels.strategy import distances
from pixmetrics.kernels.team import Array, namespace, on_gpu

MOST_GENERATIONS = 1000
_CPU_RUNS = 8  # at a time, so that their codes stay in cache


class Start(NamedTuple):
    """The first generation, unless it is drawn about zero, and the first step."""

    codes: Array | None = None
    sigma: float = 3


def drift(targets: Array, keys: Array, start: Start) -> tuple[Array, Array]:
    """For each float32 target, the best code of the first generation whose mean norm reaches the target's norm.

    Returns those codes, scaled to that norm, and their generations from 1. A run that never gets there has 0.
    """
    xp = namespace(targets)
    found, generations = xp.zeros_like(targets), xp.zeros(len(targets), np.int64)
    norms = distances(targets[:, None], targets)[1][:, 0]
    step = len(targets) if on_gpu(targets) else _CPU_RUNS
    for first in range(0, len(targets), step):
        runs = xp.arange(first, min(first + step, len(targets)))
        evolution = Evolution(len(runs), length=targets.shape[1], sigma=start.sigma, start=start.codes)
        evolution.keys = keys[first : first + step]
        evolution.keep(runs - first)
        while len(runs) and evolution.generation < MOST_GENERATIONS:
            codes = evolution.ask()
            apart, lengths = distances(codes, targets[runs])
            evolution.tell(-apart)
            has_arrived = lengths.mean(axis=1) >= norms[runs]
            if has_arrived.any():
                best = xp.flatnonzero(has_arrived), apart[has_arrived].argmin(axis=1)
                done, runs = runs[has_arrived], runs[~has_arrived]
                found[done] = codes[best] * (norms[done] / lengths[best].clip(1e-30))[:, None]
                generations[done] = evolution.generation
                evolution.keep(xp.flatnonzero(~has_arrived))
    return found, generations
