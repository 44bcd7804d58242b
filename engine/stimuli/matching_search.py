"""Finding n rows of each group that match, or else the greatest n that does."""

import functools
import itertools
import math
from dataclasses import dataclass

import numpy as np
from scipy import spatial

from pixmetrics.kernels.team import Array
from pixmetrics.statistics.equivalence import Sample
from pixmetrics.stimuli.matching_balance import difference_of, gap_of
from pixmetrics.stimuli.matching_pool import SHORTLIST, binned, by_overlap
from pixmetrics.stimuli.matching_swaps import BINS, swap_rows, swap_tuples

FEWEST = 2
_HEATS = 2, 0.5, 0.12, 0.03, 0.005  # between the stages of cooling
_RETRIES = 3  # of the last stage, with more weight on what is not yet matched
_TUPLES = 400_000  # to choose among
_NEIGHBOURS = 16


@dataclass(frozen=True)
class Attempt:
    rows: Array
    """(groups, n). In pairs, each column is a tuple, and there may be too few."""
    differences: Array
    gaps: Array
    """For each matched column, between the two groups that are furthest apart in it."""
    is_match: bool


class Search:
    """Each attempt depends only on its n and the seed, so an n that was said to match does so when it is asked for."""

    def __init__(self, values: Array, groups: list[Array], tolerance: float, caliper: float | None, seed: int) -> None:
        self.tolerance, self.caliper, self.seed = tolerance, caliper, seed
        self.values, self.most = values, min(map(len, groups))
        self.spread = _spread([values[rows] for rows in groups])
        self.orders = by_overlap(values, groups, np.random.default_rng(seed))
        self._tuples = functools.lru_cache(1)(self._close_tuples)

    def widest_gap(self, n: int) -> float:
        """The widest that a match may have. Two random samples of one population are usually a little further apart."""
        return math.inf if self.caliper else max(1 / math.sqrt(n), self.tolerance / 2)

    def attempt(self, n: int) -> Attempt:
        random, listed = np.random.default_rng([self.seed, n]), max(10 * n, SHORTLIST)
        return self._in_tuples(n, listed, random) if self.caliper else self._in_sets(n, listed, random)

    def largest(self, failed: int) -> Attempt | None:
        """The match with the greatest n below one that has ``failed``, to within 2%."""
        is_slow = SHORTLIST < failed <= self.most  # and one row fewer would hardly help
        n, found = failed * 2 // 3 if is_slow else failed - 1, None
        while n >= FEWEST:
            if (attempt := self.attempt(n)).is_match:
                found = attempt
            else:
                failed = n
            if found is None:  # very small sets are hard to match too, so the way down skips few of those
                n = min(n * 2 // 3 if n > 12 else n - 1, attempt.rows.shape[1])
            elif failed - (matched := found.rows.shape[1]) > max(matched // 50, 1):
                n = (matched + failed) // 2
            else:
                break
        return found

    def _judged(self, rows: Array, n: int) -> Attempt:
        if rows.shape[1] < n:
            return Attempt(rows, np.empty(0), np.empty(0), is_match=False)
        columns = self.values[rows].transpose(2, 0, 1)
        differences = np.array([difference_of(list(map(Sample, column))) for column in columns])
        gaps = np.array([gap_of(list(column)) for column in columns])
        return Attempt(
            rows, differences, gaps, differences.max() <= self.tolerance and gaps.max() <= self.widest_gap(n)
        )

    def _in_sets(self, n: int, listed: int, random: np.random.Generator) -> Attempt:
        rows = np.concatenate([order[:listed] for order in self.orders])
        starts = np.cumsum([0, *(min(len(order), listed) for order in self.orders)])
        values, order, places = self.values[rows], np.arange(len(rows)), starts[:-1, None] + np.arange(n)
        steps = len(self.orders) * int(np.clip(1000 * n, 200_000, 1_000_000))
        of_means, of_gaps = np.ones((2, values.shape[1]))
        for stage, heat in enumerate(_stages()):
            chosen = values[order[places]]  # differences count in the SDs of the chosen rows, so these set the scale
            scores = (values - chosen.mean(axis=(0, 1))) / _spread(list(chosen), self.spread)
            features = np.hstack([scores * np.sqrt(of_means) * 1.5, np.minimum(scores**2, 25) * 0.2])
            bins = binned(values, np.concatenate(chosen), BINS)
            swap_rows(order, starts, n, features, bins, of_gaps, heat, steps, random)
            if stage >= len(_HEATS) - 2:
                if (found := self._judged(np.sort(rows[order[places]]), n)).is_match or self._is_hopeless(found, n):
                    break
                of_means *= _extra_weight(found.differences / self.tolerance)
                of_gaps *= _extra_weight(found.gaps / self.widest_gap(n))
        return found

    def _in_tuples(self, n: int, listed: int, random: np.random.Generator) -> Attempt:
        rows, scores, tuples, costs = self._tuples(listed)
        if not len(tuples):
            return self._judged(tuples.T, n)
        chosen, weights = np.full(n, -1), np.full(scores.shape[1], 20 / n)
        steps, unit = int(np.clip(max(2000 * n, 3 * len(tuples)), 400_000, 2_000_000)), costs.mean() / 4 + 1e-6
        for stage, (hot, cold) in enumerate(_stages()):
            swap_tuples(chosen, tuples, scores, costs, weights, (hot * unit, cold * unit), steps, random)
            if stage >= len(_HEATS) - 2:
                members = rows[tuples[chosen[chosen >= 0]]]
                found = self._judged(members[members[:, 0].argsort()].T, n)
                if found.is_match or len(members) < n:
                    break
                weights *= _extra_weight(found.differences / self.tolerance)
        return found

    def _is_hopeless(self, attempt: Attempt, n: int) -> bool:
        return bool(attempt.differences.max() > 3 * self.tolerance and attempt.gaps.max() > 1.5 * self.widest_gap(n))

    def _close_tuples(self, listed: int) -> tuple[Array, Array, Array, Array]:
        """The listed rows, their values in SDs, many tuples of them that are within the caliper, and their costs."""
        random, groups = np.random.default_rng(self.seed), [order[:listed] for order in self.orders]
        rows, starts = np.concatenate(groups), np.cumsum([0, *map(len, groups)])
        scores = (self.values[rows] - self.values[rows].mean(axis=0)) / self.spread
        shaken = scores + random.normal(0, 1e-3, scores.shape)  # or rows that tie would all want the same partner
        trees = [spatial.KDTree(shaken[start:stop]) for start, stop in itertools.pairwise(starts)]
        found = []
        for first, tree in enumerate(trees):  # each row in turn is given partners from among its nearest
            anchors = tree.data[: max(_TUPLES // (4 * len(trees)), listed // 4)]
            each = int(np.clip(_TUPLES // (len(trees) * len(anchors)), 4, 16 ** min(len(trees) - 1, 2)))
            members = np.empty((len(anchors), each, len(trees)), int)
            for group, other in enumerate(trees):
                reach = 1 if group == first else min(_NEIGHBOURS, other.n)
                nearest = other.query(anchors, range(1, reach + 1), eps=0.5 * (tree.m > 6), p=np.inf)[1]
                places = np.arange(each) if len(trees) == 2 else random.geometric(0.4, members.shape[:2]) - 1
                nearest = np.arange(len(anchors))[:, None] if group == first else nearest
                members[..., group] = starts[group] + nearest[np.arange(len(anchors))[:, None], places % reach]
            close = members.reshape(-1, len(trees))
            for column in scores.T:
                close = close[np.ptp(column[close], axis=1) <= self.caliper]
            found.append(close)
        tuples = np.unique(np.concatenate(found), axis=0)
        ranks = binned(scores, scores, 256) * (12**0.5 / 256)  # of SD 1. They tell apart what a long tail squeezes
        costs = np.sum([column[tuples].var(axis=1) for column in (*scores.T, *ranks.T)], axis=0) * len(trees) / 2
        return rows, scores, tuples, costs


def _stages() -> list[tuple[float, float]]:
    return [*itertools.pairwise(_HEATS), *[(_HEATS[2], _HEATS[-1])] * _RETRIES]


def _extra_weight(excess: Array) -> Array:
    """How much more weight to give to what is this many times its limit."""
    return np.asarray(np.where(excess > 1, 4 * np.minimum(excess, 4), 1))


def _spread(groups: list[Array], otherwise: Array | float = 1) -> Array:
    """Each column's SD within the groups."""
    varies = np.any([np.ptp(values, axis=0) > 0 for values in groups], axis=0)
    return np.where(varies, np.sqrt(np.mean([values.var(axis=0, ddof=1) for values in groups], axis=0)), otherwise)
