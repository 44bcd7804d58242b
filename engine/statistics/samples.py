"""Estimates that independent and matched samples share. Intervals cover 95%, and are NaN if a sample is too small."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from pixmetrics.kernels.team import Array

LEVEL = 0.05
Z = float(special.ndtri(1 - LEVEL / 2))
FEW = 10
"""No test of a smaller group can allow for unequal spreads."""
MANY = 50
"""From this many values, a limiting distribution serves in place of permutations."""


class Effects(NamedTuple):
    """Of A against the baseline B. ``zero_baselines`` counts the pairs that the fractional difference leaves out."""

    simple_difference: float = np.nan
    simple_difference_low: float = np.nan
    simple_difference_high: float = np.nan
    median_difference: float = np.nan
    median_difference_low: float = np.nan
    median_difference_high: float = np.nan
    fractional_difference: float = np.nan
    zero_baselines: int = 0
    p: float = np.nan


def median_and_error(ordered: Array) -> tuple[float, float]:
    """The median of sorted values, and its standard error from two order statistics (Price & Bonett 2001)."""
    n = len(ordered)
    if n < 2:
        return (float(ordered[0]) if n else np.nan), np.nan
    outside = max(round((n + 1) / 2 - math.sqrt(n)) - 1, 0)
    z = -special.ndtri(special.bdtr(outside, n, 0.5))
    return float(ordered[(n - 1) // 2] + ordered[n // 2]) / 2, float(ordered[-1 - outside] - ordered[outside]) / (2 * z)


def wilson(share: float, trials: float, z: float = Z) -> tuple[float, float]:
    """Wilson's interval for the mean of that many signs. It stays within ±1, and never has no width."""
    half = z * math.sqrt(trials * (1 - share**2) + z**2)
    return max((trials * share - half) / (trials + z**2), -1), min((trials * share + half) / (trials + z**2), 1)


def share_interval(share: float, variance: float, fewest: int, z: float = Z) -> tuple[float, float]:
    """Of a simple difference: Wilson's, for as many trials as would give this variance.

    A sample can miss a part of its population altogether, and then the variance knows nothing of that part. So the
    interval always leaves room for as large a part as ``fewest`` values may have missed, lying at either extreme.
    """
    missed = Z**2 / (fewest + Z**2)
    low, high = wilson(share, (1 - share**2) / variance, z) if variance > 0 else (share, share)
    return min(low, share - missed * (1 + share)), max(high, share + missed * (1 - share))


def welch(terms: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """The sum of variances, each estimated from that many values, and its degrees of freedom (Satterthwaite)."""
    variance = sum(term for term, _ in terms)
    spread = sum((term / variance) ** 2 / (count - 1) for term, count in terms if term > 0)
    return variance, 1 / spread if spread else np.inf


def without_skew(t: float, skew: float) -> float:
    """Student's statistic, for an estimate of this skewness, as it would be with none (Hall 1992)."""
    return t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6


def signs_tail(weights: Array) -> float:
    """The exact chance of at least this sum, if each of these whole numbers were given a random sign."""
    against = int(-weights[weights < 0].sum())
    chances = np.zeros(against + 1)  # of each total of the negative ones, up to the one observed
    chances[0] = 1
    for weight in abs(weights[weights != 0]).astype(int).tolist():
        chances[weight:] = chances[weight:] + chances[:-weight]
        chances /= 2
    return float(chances.sum())


def symmetric_tail(scores: Array) -> float:
    """The chance of at least this sum, if each score were as likely to have had the other sign."""
    scores = scores[scores != 0]
    if len(scores) > 200:
        return float(special.ndtr(-scores.sum() / np.linalg.norm(scores)))
    return signs_tail(np.round(scores * (256 / abs(scores).max()))) if len(scores) else 1.0
