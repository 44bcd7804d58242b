"""Comparing results, column by column."""

import string
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import scipy
import xxhash

from pixmetrics.core.errors import require
from pixmetrics.core.options import unknown
from pixmetrics.core.text import listed, warn
from pixmetrics.kernels.team import Array
from pixmetrics.results.provenance import Provenance
from pixmetrics.results.reading import Result
from pixmetrics.results.tables import TILE, from_rows
from pixmetrics.statistics import independent, matched, several
from pixmetrics.statistics.comparable import Names, require_alike, shared_columns, unchecked, unlike_images
from pixmetrics.statistics.equivalence import check_margin, equivalence_p, standardized_difference
from pixmetrics.statistics.observations import Observations, scores_of
from pixmetrics.statistics.samples import FEW, median_and_error

_ADJUSTMENTS = ("benjamini-hochberg", "bonferroni")
_TESTS = ("brunner-munzel", "rank-sum")
_TITLES = {  # of the test of two groups and of more, by whether they are matched and whether it is the paper's
    (False, False): ("Brunner-Munzel", "studentized Kruskal-Wallis"),
    (False, True): ("rank-sum", "Kruskal-Wallis"),
    (True, False): ("signed-rank", "Box-corrected Friedman"),
    (True, True): ("signed-rank", "Friedman"),
}


def compare(
    a: Any,
    b: Any = None,
    *more: Any,
    by: str | None = None,
    unit: str | None = None,
    pair_by: str | None = None,
    metrics: Names = None,
    where: str | None = None,
    table: Any = None,
    test: str = "brunner-munzel",
    adjust: str = "benjamini-hochberg",
    margin: float | None = None,
) -> pa.Table:
    """Effect sizes and rank tests for each score column. Positive means that ``a`` is larger than the baseline ``b``.

    Args:
        a, b, more: Results of scoring: tables, files or folders. Their settings must agree.
        by: A column that divides ``a`` alone into the groups, in the order of their first rows.
        unit: A column whose rows are not independent. Each of its values becomes one observation, their median.
            In a result that lacks the column, each row is a unit. The default for tiles or surrogates is their image.
        pair_by: A column that matches each row, or each unit, with one in every other group.
        metrics: Which metrics or columns. The default is every score that the results share.
        test: ``"brunner-munzel"`` allows for unequal spreads and heavy ties. ``"rank-sum"`` does not, and gives the
            tests of Rose et al. 2021: rank-sum, signed-rank, Kruskal-Wallis or Friedman.
        adjust: ``"benjamini-hochberg"`` or ``"bonferroni"``, over the columns compared.
        margin: Also test for equivalence: a small ``p_equivalent`` shows that the means are under this many SDs apart.

    Returns:
        A row for each column and each group but the baseline, as docs/statistics.md lists. With three or more groups,
        ``p`` tests them all at once, and ``p_pair`` the row's two. Failed rows are left out and counted.

    Example:
        >>> (row,) = pm.compare({"x": [5, 6, 7, 8, 9]}, {"x": [0, 1, 2, 3, 4]}).to_pylist()
        >>> row["simple_difference"], row["median_difference"], round(row["p"], 4)
        (1.0, 5.0, 0.0079)
    """
    for what, given, known in ("adjustment", adjust, _ADJUSTMENTS), ("test", test, _TESTS):
        if given not in known:
            raise unknown(what, given, known)
    if margin is not None:
        check_margin(margin)
    require((b is None) == (by is not None), "compare needs at least two results, or else one and --by")
    given_results = [_result(group, k, where, table) for k, group in enumerate((a, b, *more) if by is None else (a,))]
    results = given_results if by is None else _split(given_results[0], by)
    names = [result.name.removeprefix(f"{by} = ") for result in results]
    columns = shared_columns(given_results, metrics, exclude=(by, unit, pair_by))
    require_alike(given_results, columns)
    observations, classic = Observations(results, unit, pair_by), test == "rank-sum"

    rows: list[dict[str, Any]] = []
    counts = []
    for column in columns:
        groups, left_out = observations.of(column)
        rows += _rows(column, names, groups, left_out, observations, classic, margin)
        counts.append(list(map(len, groups)))
    for result, most in zip(results, np.max(counts, axis=0), strict=True):
        require(pair_by or most, f"{result.name} has no row with a score")
    notes = unchecked(given_results) + unlike_images(results) + observations.notes
    if pair_by is None:
        fewest = np.where(counts, counts, FEW).min(axis=0).tolist()
        notes += assumptions([result.name for result in results], fewest, classic=classic)
    for note in notes:
        warn(note)

    per_column = len(results) - 1  # rows
    columns_p = adjusted([row["p"] for row in rows[::per_column]], adjust)
    for row, p in zip(rows, columns_p.repeat(per_column), strict=True):
        row["p_adjusted"] = p
    for name in {"p_pair", "p_equivalent"} & rows[0].keys():
        for row, p in zip(rows, adjusted([row[name] for row in rows], adjust), strict=True):
            row[f"{name}_adjusted"] = p
    pair_test, test_of_all = _TITLES[pair_by is not None, classic]
    record = {
        "groups": [result.name for result in results], "test": pair_test if per_column == 1 else test_of_all,
        "pair_test": pair_test, "unit": unit, "pair_by": pair_by, "notes": notes, "adjust": adjust, "margin": margin,
    }  # fmt: skip
    return from_rows(rows).replace_schema_metadata(Provenance.new(comparison=record).metadata())


def percentiles(
    images: Any, reference: Any, *, metrics: Names = None, where: str | None = None, table: Any = None
) -> pa.Table:
    """Each image's scores as percentiles of a reference corpus: the share below it, with ties counted as half.

    Args:
        images, reference: Results of scoring, whose settings must agree.
        metrics: Which metrics or columns. The default is every score that they share.
        where, table: A condition, and further columns for it. They apply to the images, and not to the reference.

    Returns:
        A row for each image or tile, with its ``source``, ``id`` and ``error``, and each column from 0 to 100.

    Example:
        >>> corpus = pm.score([np.full((256, 256, 3), level, np.uint8) for level in (0, 50, 100, 200)], "luminance")
        >>> mine = pm.score(np.full((256, 256, 3), 150, np.uint8), "luminance")
        >>> pm.percentiles(mine, corpus)["luminance"].to_pylist()
        [75.0]
    """
    results = [Result(images, "the images", where=where, table=table), Result(reference, "the reference")]
    columns = shared_columns(results, metrics)
    require_alike(results, columns)
    for note in unchecked(results) + unlike_images(results):
        warn(note)
    naming = "source", "id", "error", *TILE, "surrogate"
    names = results[0].read([name for name in naming if name in results[0].schema.names])
    found = dict(zip(names.column_names, names.columns, strict=True))
    hashes = {}
    for column in columns:
        values, corpus = (scores_of(result, column) for result in results)
        corpus = np.sort(corpus[~np.isnan(corpus)])
        hashes[column] = xxhash.xxh3_64_hexdigest(corpus.data)
        twice = np.searchsorted(corpus, values) + np.searchsorted(corpus, values, "right")
        found[column] = pa.array(50 * twice / max(len(corpus), 1), mask=np.isnan(values) | (not len(corpus)))
    return pa.table(found, metadata=results[0].metadata(percentiles_of=results[1].name, reference_hashes=hashes))


def adjusted(p: Sequence[float] | Array, adjust: str = _ADJUSTMENTS[0]) -> Array:
    """These p-values, adjusted for how many they are. NaN is no test."""
    found = np.array(p, float)
    tested = ~np.isnan(found)
    if adjust == "bonferroni" or tested.sum() < 2:
        return np.asarray(np.minimum(found * tested.sum(), 1))
    found[tested] = scipy.stats.false_discovery_control(found[tested])
    return found


def assumptions(names: Sequence[str], counts: Sequence[int], *, classic: bool) -> list[str]:
    """What p rests on, for independent groups with these numbers of observations."""
    lone = [] if classic else [name for name, count in zip(names, counts, strict=True) if count == 1]
    few = [name for name, count in zip(names, counts, strict=True) if count < FEW and name not in lone]
    notes = [f"One observation says nothing of its group, so p is 1 against {listed(lone)}."] if lone else []
    if few:
        assumed = "that the groups have equal spreads" + (" and few ties" if classic else "")
        notes.append(f"With fewer than {FEW} observations in {listed(few)}, the test assumes {assumed}.")
    return notes


def _result(group: Any, number: int, where: str | None, table: Any) -> Result:
    letters = string.ascii_uppercase
    name = letters[number] if number < len(letters) else f"result {number + 1}"
    return Result.of(group, name, where=where, table=table)


def _split(result: Result, by: str) -> list[Result]:
    result = result.only(np.asarray(result.text(by).is_valid()) | ~result.failed())  # the others make no group
    labels = result.text(by)
    count = len(labels.unique())
    require(count > 1, f"{by} has only one value in {result.name}, so there is nothing to compare")
    require(count < max(len(labels), 3), f"each row of {result.name} has its own {by}, so it makes no groups")
    return [Result(rows, name) for name, (_, rows) in result.split(by, sys.maxsize).items()]


def _rows(
    column: str,
    names: list[str],
    groups: list[Array],
    left_out: list[int],
    observations: Observations,
    classic: bool,
    margin: float | None,
) -> Iterator[dict[str, Any]]:
    """Each group of one column against the second, which is the baseline."""
    ordered, others = [np.sort(group) for group in groups], [0, *range(2, len(groups))]
    given = groups if observations.are_matched else ordered
    effects = matched.effects if observations.are_matched else independent.effects
    least = [0.0] * len(others) if classic else observations.least_p(column, others, 1)
    if len(groups) > 2:
        test_of_all = several.matched_p if observations.are_matched else several.independent_p
        p_of_all = max(test_of_all(given, classic=classic), float(adjusted(least).min()))
    samples = observations.samples(column) if margin else []
    for k, least_p in zip(others, least, strict=True):
        effect = effects(given[k], given[1], classic=classic, least_p=least_p)
        row = {"metric": column, "group_a": names[k], "group_b": names[1], **effect._asdict(), "p_adjusted": np.nan}
        if len(groups) > 2:
            row |= {"p": p_of_all, "p_pair": effect.p, "p_pair_adjusted": np.nan}
        if margin:
            row["standardized_difference"] = standardized_difference(samples[k], samples[1])
            row["p_equivalent"] = equivalence_p(samples[k], samples[1], margin, paired=observations.are_matched)
            row["p_equivalent_adjusted"] = np.nan
        for letter, group in ("a", k), ("b", 1):
            median, error = median_and_error(ordered[group])
            own = {"median": median, "se": error, "n": len(groups[group]), "left_out": left_out[group]}
            row |= {f"{name}_{letter}": value for name, value in own.items()}
        yield row
