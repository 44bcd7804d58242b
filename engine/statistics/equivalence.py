"""Whether two groups' means lie within a margin of each other: two one-sided tests (Schuirmann 1987)."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from pixmetrics.core.errors import require
from pixmetrics.kernels.team import Array
from pixmetrics.statistics.samples import welch, without_skew

_FAR = 3  # SDs, at which a part of a population may lie that its sample has missed


class Sample(NamedTuple):
    """A group's observations. If they are units, these are their rows' means, and ``within`` their variances."""

    values: Array
    within: Array | float = 0.0

    def squares(self) -> Array:
        """Their mean is the variance of single rows."""
        count = len(self.values)
        return np.asarray((self.values - self.values.mean()) ** 2 * (count / max(count - 1, 1)) + self.within)


def check_margin(margin: float, name: str = "margin") -> None:
    require(isinstance(margin, int | float | np.number) and 0 < margin < math.inf, f"the {name} is in SDs, above 0")


def standardized_difference(a: Sample, b: Sample) -> float:
    """A's mean less B's, over the root of their mean variance. Groups that do not vary are 0 or infinitely apart."""
    if min(len(a.values), len(b.values)) < 2:
        return np.nan
    if not (np.ptp(a.values) or np.ptp(b.values) or np.any(a.within) or np.any(b.within)):
        return math.copysign(math.inf, a.values[0] - b.values[0]) if a.values[0] != b.values[0] else 0.0
    return float((a.values.mean() - b.values.mean()) / math.sqrt((a.squares().mean() + b.squares().mean()) / 2))


def equivalence_p(a: Sample, b: Sample, margin: float, *, paired: bool = False) -> float:
    """p against the means being ``margin`` SDs or more apart, in either direction."""
    if (fewest := min(len(a.values), len(b.values))) < 2:
        return np.nan
    if abs(difference := standardized_difference(a, b)) == math.inf:
        return 1.0
    a, b = (sample._replace(values=sample.values - a.values[0]) for sample in (a, b))  # or rounding passes for spread
    missed = math.exp(-fewest * margin / _FAR)  # the chance of missing a far part that is large enough to matter
    return max(missed, _tail(a, b, difference, margin, paired), _tail(b, a, -difference, margin, paired))


def _tail(a: Sample, b: Sample, difference: float, margin: float, paired: bool) -> float:
    """Against A being at least the margin above B.

    Welch's test alone finds skewed groups equivalent up to four times too often. So p is the greatest of several: with
    the SD taken as known and as estimated, and each with and without a correction for skew.
    """
    squares = a.squares(), b.squares()
    sd = math.sqrt((squares[0].mean() + squares[1].mean()) / 2) or 1
    excess = difference - margin
    room = (1 / len(a.values) + 1 / len(b.values)) * (1 if paired else 0.5)  # for one more observation, far out
    known = [a.values / sd, -b.values / sd]  # each observation's influence on the excess
    estimated = [x - margin * square / (4 * sd**2) for x, square in zip(known, squares, strict=True)]
    p = 0.0
    for sides in known, estimated:
        residuals = [x - x.mean() for x in ([sides[0] + sides[1]] if paired else sides)]
        variance, freedom = welch([(x @ x / (len(x) * (len(x) - 1)), len(x)) for x in residuals])
        error = math.sqrt(variance) + 1e-12
        skew = sum((x * x) @ x / len(x) ** 3 for x in residuals) / error**3
        p = max(p, float(special.stdtr(freedom, max((excess + room) / error, without_skew(excess / error, skew)))))
    return p
