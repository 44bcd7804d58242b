"""The numbers in a report. None of them takes more room for more rows."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from matplotlib.ticker import MaxNLocator
from scipy.stats import rankdata

from pixmetrics.core.text import number
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.meanings import KEPT, MEANINGS, UNKNOWN
from pixmetrics.pictures.groups import Group
from pixmetrics.results.reading import text_of

CORRELATED_ROWS = 100_000  # a sample of this size is within about 0.01 of all the rows
FENCE = 3  # Tukey's "far out", in interquartile ranges beyond a quartile
FEWEST_JUDGED = 10  # smaller groups have no outliers
_OUTLIERS, _CAUSES, _EXAMPLES = 12, 20, 5


class Example(NamedTuple):
    """A row that stands for a value of a column."""

    row: int
    value: float
    label: str


class Distribution:
    """One column of one group. It must have a value."""

    def __init__(self, values: Array, places: Array, examples: int) -> None:
        rows = np.flatnonzero(~np.isnan(values))
        rows = rows[values[rows].argsort()]
        self.sorted = values[rows]
        self.count, self.low, self.high = len(rows), self.sorted[0], self.sorted[-1]
        self.q1, self.median, self.q3 = np.quantile(self.sorted, [0.25, 0.5, 0.75])
        tail = min(math.ceil(self.count / 100), (self.count - 1) // 2)  # so that even one stray row does not move them
        self.p1, self.p99 = self.sorted[[tail, -1 - tail]]

        self.extremes = int(rows[0]), int(rows[-1])
        self.examples = []
        for share in np.linspace(0, 1, min(examples, self.count)):
            # Any row within 0.05% of the ranks is at that percentile, so take the one that is quickest to reach.
            rank, reach = round(share * (self.count - 1)), self.count // 2000 if 0 < share < 1 else 0
            near = rows[max(rank - reach, 0) : rank + reach + 1]
            row = int(near[places[near].argmin()])
            label = "lowest" if share == 0 else "highest" if share == 1 else f"{rank / (self.count - 1):.0%}"
            self.examples.append(Example(row, values[row], label))

        # Where most rows are equal there is no interquartile range, so take a normal distribution's of that SD.
        spread = self.q3 - self.q1 or 1.349 * self.sorted.std()
        beyond = np.maximum(self.q1 - self.sorted, self.sorted - self.q3) / (spread or 1)
        far = np.flatnonzero(beyond > FENCE) if self.count >= FEWEST_JUDGED and self.low < self.high else rows[:0]
        far = far[np.argsort(-beyond[far], kind="stable")]
        self.outliers: Array = rows[far]
        """The rows beyond the fences, furthest first."""
        self.distances: Array = beyond[far]


@dataclass(frozen=True)
class Axis:
    """The bins that a column's groups share. They leave out values so remote that the rest would fall in one."""

    edges: Array

    @classmethod
    def of(cls, groups: Sequence[Distribution]) -> "Axis":
        margins = [(d.p99 - d.p1) * max(0.5, 100 / d.count) or np.inf for d in groups]
        low = min(max(d.low, d.p1 - margin) for d, margin in zip(groups, margins, strict=True))
        high = max(min(d.high, d.p99 + margin) for d, margin in zip(groups, margins, strict=True))
        bins = int(np.clip(3 * min(d.count for d in groups) ** 0.5, 24, 96))
        if high - low <= 1e-9 * abs(high):
            return cls(low + np.linspace(-1, 1, 26) * (abs(low) / 10 or 1))
        if abs(high) < 2**40 and not any((d.sorted % 1).any() for d in groups):  # counts need bins of whole numbers
            low, high = np.floor(low), np.ceil(high)
            step = np.ceil((high - low + 1) / bins)
            return cls(low - 0.5 + step * np.arange((high - low) // step + 2))
        return cls(np.linspace(low, high, bins + 1))

    def position(self, value: float) -> float:
        """From 0 to 100."""
        return round(float(np.interp(value, self.edges[[0, -1]], (0, 100))), 2)

    def ticks(self) -> list[float]:
        ticks = np.array(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(self.edges[0], self.edges[-1]))
        ticks[abs(ticks) < 1e-9 * np.ptp(ticks)] = 0
        return [float(tick) for tick in ticks if self.edges[0] <= tick <= self.edges[-1]]

    def beyond(self, distribution: Distribution) -> int:
        return int(((distribution.sorted < self.edges[0]) | (distribution.sorted > self.edges[-1])).sum())

    def counts(self, distribution: Distribution) -> Array:
        return np.histogram(distribution.sorted, self.edges)[0]

    def heights(self, distribution: Distribution) -> list[float]:
        """Of the bars, up to 100. Any bin that holds a row can be seen."""
        counts = self.counts(distribution)
        return list(np.where(counts, np.maximum(100 * counts / counts.max(), 2), 0).round(1))


@dataclass(frozen=True)
class Score:
    """A numeric column, in the groups that have values of it."""

    name: str
    meaning: str
    null_if: str
    of_group: dict[Group, Distribution]
    axis: Axis | None

    @classmethod
    def of(cls, name: str, groups: list[Group], examples: int) -> "Score":
        having = [group for group in groups if name in group.numbers]
        filled = (group for group in having if not np.isnan(group.numbers[name]).all())
        of_group = {group: Distribution(group.numbers[name], group.places, examples) for group in filled}
        notes = having[0].table.field(name).metadata or {}
        own, null_if = (notes.get(key, b"").decode(errors="replace") for key in (b"meaning", b"null_if"))
        meaning = KEPT if name in having[0].result.kept else own or MEANINGS.get(name, UNKNOWN)
        return cls(name, meaning, null_if, of_group, Axis.of(list(of_group.values())) if of_group else None)

    def ticks(self) -> list[tuple[float, str]]:
        """Their positions and their labels."""
        return [(self.axis.position(tick), self.text(tick)) for tick in self.axis.ticks()] if self.axis else []

    def text(self, value: float | None) -> str:
        """With digits enough to tell a fiftieth of the axis."""
        low, high = (0, 1) if self.axis is None else self.axis.edges[[0, -1]]
        return number(value, max(3, math.ceil(math.log10(50 * max(-low, high) / (high - low))) + 1))


def correlations(columns: dict[str, Array], names: Sequence[str]) -> dict[tuple[str, str], float]:
    """Spearman's, for each pair in order, over the rows that have both. A pair is left out if either is constant."""
    count = max(map(len, columns.values()), default=0)
    rows = np.random.default_rng(0).choice(count, min(count, CORRELATED_ROWS), replace=False)
    sample = {name: columns[name][rows] for name in names}

    @functools.lru_cache(2 * len(columns))
    def ranks(name: str, usable: bytes) -> Array:
        values = sample[name][np.frombuffer(usable, bool)]
        centred = rankdata(values) - (len(values) + 1) / 2
        return centred / np.linalg.norm(centred) if len(values) > 2 and centred.any() else np.full(1, np.nan)

    found = {}
    for a, b in itertools.combinations(sample, 2):
        usable = (~np.isnan(sample[a]) & ~np.isnan(sample[b])).tobytes()
        found[a, b] = float((ranks(a, usable) * ranks(b, usable)).sum())
    return {pair: value for pair, value in found.items() if not math.isnan(value)}


def outliers(group: Group, scores: list[Score]) -> tuple[int, list[tuple[Score, int]]]:
    """How many rows are outliers, and the furthest. Every score has its turn before any has a second."""
    judged = [(s, s.of_group[group]) for s in scores if group in s.of_group and s.name not in group.result.kept]
    turns = [
        (turn, -d.distances[turn], k, int(row))
        for k, (_, d) in enumerate(judged)
        for turn, row in enumerate(d.outliers[:_OUTLIERS])
    ]
    chosen: dict[int, Score] = {}
    for *_, k, row in sorted(turns):
        chosen.setdefault(row, judged[k][0])
    count = len(np.unique(np.concatenate([[], *(d.outliers for _, d in judged)])))
    return count, [(score, row) for row, score in chosen.items()][:_OUTLIERS]


class Cause(NamedTuple):
    text: str
    rows: int
    examples: list[int]


def causes(group: Group) -> list[Cause]:
    """Why rows failed, commonest first. Errors that differ only in numbers, quotations or brackets have one cause."""
    errors = text_of(group.table, "error")
    failed = np.flatnonzero(errors.is_valid())
    texts = pc.replace_substring_regex(errors.drop_null(), r"""\B'[^']*'|"[^"]*"|\([^)]*\)|-?\d+([.,]\d+)*""", "…")
    counted = pc.value_counts(texts)
    commonest = counted.take(pc.array_sort_indices(counted.field("counts"), "descending")[:_CAUSES]).to_pylist()
    found = []
    for text, count in (entry.values() for entry in commonest):
        rows = failed[np.asarray(pc.equal(texts, text))]
        wordings = pc.unique(errors.take(rows))
        found.append(Cause(wordings[0].as_py() if len(wordings) == 1 else text, count, rows[:_EXAMPLES].tolist()))
    return found
