"""The CMA-ES of Rose et al. 2021, for many runs at once."""

import math
from typing import Any

import numpy as np

from pixmetrics.core.errors import require
from pixmetrics.images.arrays import to_host
from pixmetrics.kernels import draws, strategy
from pixmetrics.kernels.team import Array, namespace
from pixmetrics.nets.codes import CodeOptions
from pixmetrics.sources.code_files import load_codes


class Evolution:
    """Ask for a generation of codes, show their images, and tell the responses. Higher responses win.

    The covariance stays the identity: the paper's learning rate for it, 1.2e-7, changes nothing within an experiment.
    An instance can be pickled between generations.

    Args:
        runs: How many independent runs advance together. Each depends only on ``seed`` and its number.
        length: How many values a code has. Codes of any shape are flat here.
        sigma: The first step, as an SD of each value. The default suits DeePSiM, and 0.2 an autoencoder.
        start: Codes, or their file, to be the first generation. Otherwise that is drawn about zero.
        seed: Decides every step.

    Example:
        >>> evolution = pm.Evolution(length=8, sigma=1)
        >>> for generation in range(40):
        ...     evolution.tell(-abs(evolution.ask() - 3).sum(axis=2))
        >>> evolution.means.round().tolist()
        [[3.0, 3.0, 3.0, 3.0, 3.0, 3.0, 3.0, 3.0]]
    """

    def __init__(
        self, runs: int = 1, *, length: int = 4096, sigma: float = 3, start: Any = None, seed: int = 0
    ) -> None:
        require(runs >= 1 and length >= 2 and sigma > 0, "there must be a run, a length from 2 and a sigma above 0")
        self.population = 4 + int(3 * math.log2(length))
        self.generation = 0
        """How many generations have been told."""
        self.keys = draws.keys(b"evolution %d" % seed, range(runs))
        self.means, self.sigmas = np.zeros((runs, length)), np.full(runs, float(sigma))
        self._paths = np.zeros((runs, length))
        self._codes, self._is_given = None, start is not None
        if start is not None:
            codes = load_codes(start, CodeOptions(length=length))
            require(codes[0].size == length, f"the start codes have {codes[0].size} values each, not {length}")
            self._codes = np.tile(codes.reshape(-1, length), (runs, 1, 1))

    def ask(self) -> Array:
        """This generation's codes: float32 (runs, population, length). They stay the same until :meth:`tell`."""
        if self._codes is None:
            self._codes = strategy.sample(self.means, self.sigmas, self.keys, self.population, self.generation)
        return self._codes

    def tell(self, scores: Any) -> None:
        """Advance, given a score for each code: (runs, population), or flat. NaN, as for a lost trial, ranks last.

        A run with no score at all stays where it is.
        """
        require(self._codes is not None, "call ask() before each tell()")
        codes, xp = self.ask(), namespace(self.means)
        runs, count, length = codes.shape
        scores = xp.asarray(to_host(scores) if xp is np else scores, np.float64)
        fits = scores.shape in ((runs, count), (runs * count,))
        require(fits, f"tell needs scores of shape ({runs}, {count}), not {scores.shape}")
        parents = min(self.population // 2, count)
        weights = math.log(parents + 0.5) - np.log(np.arange(1, parents + 1))
        weights /= weights.sum()
        best = xp.ascontiguousarray(xp.argsort(-scores.reshape(runs, count), axis=1, kind="stable")[:, :parents])
        means = strategy.recombine(codes, best, weights)
        is_blank = xp.isnan(scores).reshape(runs, count).all(axis=1)
        means = xp.where(is_blank[:, None], self.means, means)

        if not self._is_given:  # start codes were not steps from a mean
            effective = 1 / (weights @ weights)
            rate = math.sqrt(effective) / (math.sqrt(effective) + math.sqrt(length))
            expected = math.sqrt(length) * (1 - 1 / (4 * length) + 1 / (21 * length**2))
            self._paths *= 1 - rate
            self._paths += (means - self.means) * (math.sqrt(rate * (2 - rate) * effective) / self.sigmas)[:, None]
            travelled = xp.sqrt((self._paths * self._paths).sum(axis=1))
            self.sigmas = self.sigmas * xp.exp(rate / (1 + rate) * (travelled / expected - 1))
        self.means, self._codes, self._is_given = means, None, False
        self.generation += 1

    def keep(self, runs: Array) -> None:
        """Go on with only these runs, by number, on the device that holds ``runs``."""
        for name in ("keys", "means", "sigmas", "_paths", "_codes"):
            if (array := getattr(self, name)) is not None:
                setattr(self, name, namespace(runs).asarray(array)[runs])
