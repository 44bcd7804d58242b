"""How alike the groups were in each column, and how alike they are."""

import itertools
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.kernels.team import Array
from pixmetrics.results.reading import Result
from pixmetrics.results.tables import from_rows
from pixmetrics.statistics import independent, matched, several
from pixmetrics.statistics.comparison import adjusted
from pixmetrics.statistics.equivalence import Sample, equivalence_p, standardized_difference
from pixmetrics.statistics.samples import LEVEL

MATCHED, VARIED, UNMATCHED = "matched", "varied", "unmatched"


def difference_of(groups: list[Sample]) -> float:
    """In SDs, between the two means that are furthest apart."""
    return float(np.max([abs(standardized_difference(a, b)) for a, b in itertools.combinations(groups, 2)]))


def gap_of(groups: list[Array]) -> float:
    """The most that two groups differ in the share of their values up to any one: Kolmogorov and Smirnov's D."""
    if not all(map(len, groups)):
        return np.nan
    pooled = np.sort(np.concatenate(groups))
    shares = [np.searchsorted(np.sort(group), pooled, "right") / len(group) for group in groups]
    return round(float(np.ptp(shares, axis=0).max()), 12)


def balance_of(
    result: Result, roles: dict[str, str], pools: dict[str, Array], chosen: Array, margin: float, *, paired: bool
) -> pa.Table:
    """A row for each column of ``roles``. ``pools`` and ``chosen`` hold each group's rows of the result."""
    rows = []
    for column, role in roles.items():
        values = result.numbers(column)
        before, after = ([v[~np.isnan(v)] for v in map(values.take, groups)] for groups in (pools.values(), chosen))
        tested = list(values[chosen][:, ~np.isnan(values[chosen]).any(axis=0)]) if paired else after
        pairs = itertools.combinations(map(Sample, tested), 2)
        row: dict[str, Any] = {
            "metric": column, "role": role,
            "before": difference_of(list(map(Sample, before))), "after": difference_of(list(map(Sample, after))),
            "gap": gap_of(after),
            "p_equivalent": np.max([equivalence_p(a, b, margin, paired=paired) for a, b in pairs]),
            "p_adjusted": _different_p(tested, paired) if role == UNMATCHED else np.nan, "differs": False,
        }  # fmt: skip
        if paired:
            row["within_pairs"] = np.ptp(tested, axis=0).mean() if len(tested[0]) else np.nan
        for name, own in zip(pools, after, strict=True):
            row[f"mean_{name}"] = own.mean() if len(own) else np.nan
            row[f"sd_{name}"] = own.std(ddof=1) if len(own) > 1 else np.nan
        rows.append(row)
    for row, p in zip(rows, adjusted([row["p_adjusted"] for row in rows]), strict=True):
        row |= {"p_adjusted": p, "differs": row["role"] == VARIED or p < LEVEL or row["after"] >= margin}
    rows.sort(key=lambda row: (1, -np.nan_to_num(row["after"], nan=-1)) if row["role"] == UNMATCHED else (0, 0))
    return from_rows(rows)


def _different_p(groups: list[Array], paired: bool) -> float:
    """By the tests of ``compare``."""
    if paired:
        return matched.effects(*groups).p if len(groups) == 2 else several.matched_p(groups)
    groups = list(map(np.sort, groups))
    return independent.effects(*groups).p if len(groups) == 2 else several.independent_p(groups)
