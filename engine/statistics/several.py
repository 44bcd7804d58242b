"""Whether any of three or more groups tends to lie above or below the rest."""

import functools

import numpy as np
import scipy
from scipy import special

from pixmetrics.kernels.team import Array
from pixmetrics.statistics import placements
from pixmetrics.statistics.placements import LEAST_SAMPLED, sampled_tail
from pixmetrics.statistics.samples import FEW, MANY

_MOST_PERMUTED = 500  # values in all
_BINS = 64


def independent_p(groups: list[Array], *, classic: bool = False) -> float:
    """Of sorted groups, of which empty ones are passed over. If ``classic``, it is Kruskal and Wallis's."""
    groups = [group for group in groups if len(group)]
    if len(groups) < 2:
        return np.nan
    lengths, members = placements.runs_of(groups)
    if len(lengths) == 1:
        return 1.0
    if classic:
        return float(scipy.stats.kruskal(*groups).pvalue)
    observed, freedom = float(_statistic([runs[None] for runs in members], lengths)[0]), len(groups) - 1
    p, sizes = float(special.chdtrc(freedom, observed)), tuple(sorted(map(len, groups)))
    # χ² is too cautious for small groups. But with heavy ties, pooling would hide a group's own spread.
    if sum(sizes) <= _MOST_PERMUTED and sizes[0] < (FEW if 4 * lengths.max() > sum(sizes) else MANY):
        sampled = sampled_tail(functools.partial(_random_statistics, sizes, lengths.tobytes()), observed)
        p = sampled if sampled > LEAST_SAMPLED else min(sampled, p)
        observed = float(special.chdtri(freedom, p))
    return p if sizes[-1] < FEW else max(p, _box(observed / freedom, _freedom(members, lengths)))


def matched_p(groups: list[Array], *, classic: bool = False) -> float:
    """Of groups in which the values at one index belong together. If ``classic``, it is Friedman's."""
    k, n = len(groups), len(groups[0])
    ranks = scipy.stats.rankdata(np.column_stack(groups), axis=1) - (k + 1) / 2
    ranks = ranks[ranks.any(axis=1)]  # matches that all tie say nothing
    if len(ranks) < (1 if classic else 2):
        return 1.0 if n else np.nan
    observed, squares = float((ranks.sum(axis=0) ** 2).sum()), _squared_lengths(ranks)
    p, random = float(special.chdtrc(k - 1, (k - 1) * observed / squares.sum())), np.random.default_rng(0)

    def shuffled(draws: int) -> Array:
        return _squared_lengths(np.sum([random.permuted(np.tile(row, (draws, 1)), axis=1) for row in ranks], axis=0))

    def sign_flipped(draws: int) -> Array:
        return _squared_lengths(random.choice([-1.0, 1.0], (draws, len(ranks))) @ ranks)

    if len(ranks) < FEW and not classic:
        p = sampled_tail(shuffled, observed)
    if n < FEW or classic:
        return p
    # So far, all groups were taken to be equally spread and equally alike. These two use the ranks' own variance.
    if len(ranks) < MANY and (sampled := sampled_tail(sign_flipped, observed)) > LEAST_SAMPLED:
        return max(p, sampled)
    product = ranks.T @ ranks if k < len(ranks) else ranks @ ranks.T
    variance = max(((product**2).sum() - (squares**2).sum()) / squares.sum() ** 2, 1 / (k - 1))
    return max(p, _box(observed / squares.sum(), 1 / variance))


def _squared_lengths(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))


def _box(ratio: float, freedom: float) -> float:
    """The tail of a sum of squares that is ``ratio`` times its mean, by a χ² of the same variance (Box 1954)."""
    return float(special.chdtrc(freedom, freedom * ratio))


def _freedom(members: list[Array], lengths: Array) -> float:
    """How many independent terms :func:`_statistic` is worth.

    Narrow groups all move together when a wide one falls high or low by chance. The covariances of the groups' mean
    placements come from their histograms, in two factors, so that nothing grows as the square of their number.
    """
    total, sizes = lengths.sum(), np.array([len(runs) for runs in members])
    bins = (lengths.cumsum() - lengths) * _BINS // total
    shares = np.array([np.bincount(bins[runs], minlength=_BINS) / len(runs) for runs in members])
    places = 2 * shares.cumsum(axis=1) - shares - 1  # of each bin, in each group
    pooled, weights = sizes @ places / total, sizes / total
    left = (places * (weights @ shares) / 2 - shares * pooled) / total
    diagonal = 2 * (left * places).sum(axis=1)  # the covariances are left @ places.T, plus its transpose
    variances = shares @ pooled**2 / sizes + diagonal
    scales = (1 - weights) / np.where(variances > 1e-12 / total, variances, np.inf)
    u, v = (np.hstack(parts) * np.sqrt(scales)[:, None] for parts in ((left, places), (places, left)))
    squares = ((u.T @ u) * (v.T @ v)).sum() - ((scales * diagonal) ** 2).sum() + ((1 - weights) ** 2).sum()
    return float(np.clip((len(members) - 1) ** 2 / squares, 1, len(members) - 1))


def _statistic(groups: list[Array], lengths: Array) -> Array:
    """Kruskal and Wallis's sum over the groups, but with each group's own variance. A group has a row for each trial.

    A group may by chance hold nothing but the commonest value. So its variance is never taken to be less than the
    pooled one times that value's share.
    """
    total, most = lengths.sum(), max(members.shape[1] for members in groups)
    pooled = (1 - ((lengths / total) ** 3).sum()) / 3
    least, statistic = pooled * lengths.max() / total, np.zeros(len(groups[0]))
    for members in groups:
        m, n = members.shape[1], total - members.shape[1]
        share, own, rest = placements.sums(members, lengths, m)
        if most < FEW and total <= _MOST_PERMUTED:  # no group can tell its own, and the permutations are exact anyway
            own = rest = np.full_like(own, pooled)
        statistic += n / total * share**2 / (np.maximum(own, least) / m + np.maximum(rest, least) / n)
    return statistic


@functools.lru_cache(4)
def _random_statistics(sizes: tuple[int, ...], key: bytes, draws: int) -> Array:
    lengths = np.frombuffer(key, np.intp)
    runs = np.arange(len(lengths), dtype=np.int32).repeat(lengths)
    return _statistic([runs[places] for places in _random_places(sizes, draws)], lengths)


@functools.lru_cache(2)
def _random_places(sizes: tuple[int, ...], draws: int) -> list[Array]:
    """For each group, a row of its members' places among the pooled values, for each draw."""
    places = np.random.default_rng(0).permuted(np.tile(np.arange(sum(sizes), dtype=np.int16), (draws, 1)), axis=1)
    return [np.sort(part) for part in np.split(places, np.cumsum(sizes)[:-1], axis=1)]
