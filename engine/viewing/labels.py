"""Which labels mark a set of images. The image is the unit of both tests, since its labels are not independent."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import stats

from pixmetrics.core.errors import require
from pixmetrics.core.text import counted, warn
from pixmetrics.kernels.team import Array
from pixmetrics.results.provenance import Provenance
from pixmetrics.results.reading import Result
from pixmetrics.statistics.counts import enrichment, fisher
from pixmetrics.viewing.image_sets import known_names, read_names
from pixmetrics.viewing.label_files import read_hierarchy, read_labels
from pixmetrics.viewing.roles import Names


def label_enrichment(
    labels: Any,
    chosen: Any,
    *,
    among: Any = None,
    hierarchy: Any = None,
    least_score: float | None = None,
    alpha: float = 0.05,
    columns: Names = None,
    id_column: str | None = None,
    where: str | None = None,
    table: Any = None,
) -> pa.Table:
    """Which labels are more common among the chosen images than among all, by the hypergeometric test.

    Args:
        labels: A result of the metric ``labels``; a JSON file or dict from each image to its labels or (label, score)
            pairs; or a table or its path, with ``image``, ``label`` and perhaps ``score``.
        chosen: Names of images, a folder of images, a text file of names, or a table or result with ``id``.
        among: Likewise, the images that could have been chosen. The default is all in ``labels``.
        hierarchy: A YAML or JSON file or a dict of categories and their labels, or a table with ``category`` and
            ``label``. The categories are then tested instead.
        least_score: Ignore labels that score below this.
        alpha: The false discovery rate.
        columns: Your names for the columns of ``labels``, such as ``{"image": "file"}``.
        id_column: The column that names the images, in the sets that have it. Lists, as in ``nearest_id``, will do.
        where, table: A condition that the rows of ``chosen`` must pass, and further columns for it to use.

    Returns:
        A row for each label, by rising ``p``: ``with_chosen`` of ``n_chosen`` images have it, and ``with_all`` of
        ``n_all``; ``fold`` is the ratio of those shares; ``p_adjusted`` is by Benjamini-Hochberg; and ``significant``.

    Example:
        >>> labels = {"a": ["cat"], "b": ["cat"], "c": ["dog"], "d": ["dog"]}
        >>> pm.label_enrichment(labels, ["a", "b"])["fold"].to_pylist()
        [2.0, 0.0]
    """
    held, names = _prepare(labels, hierarchy, least_score, alpha, columns)
    chosen = _passing(chosen, where, table)
    picked, *rest = _sets([chosen] if among is None else [chosen, among], held, id_column)
    everything = rest[0] if rest else set(held)
    strays = sorted(picked - everything)
    require(not strays, f"{_some(strays)} of the chosen set must also be in the set that it was chosen --among")
    totals = _counts(held, everything, names)
    names, totals = [name for name, total in zip(names, totals, strict=True) if total], totals[totals > 0]
    require(names, "none of these images has a label")
    counts = _counts(held, picked, names)
    p = enrichment(counts, len(picked), totals, len(everything))
    table = {
        "label" if hierarchy is None else "category": names,
        "with_chosen": counts,
        "n_chosen": [len(picked)] * len(names),
        "with_all": totals,
        "n_all": [len(everything)] * len(names),
        "fold": counts / len(picked) / (totals / len(everything)),
    }
    return _result(table, p, stats.false_discovery_control(p), "hypergeometric", alpha, least_score)


def category_contrast(
    labels: Any,
    a: Any,
    b: Any,
    *,
    hierarchy: Any = None,
    least_score: float | None = None,
    alpha: float = 0.05,
    columns: Names = None,
    id_column: str | None = None,
    where: str | None = None,
    table: Any = None,
    test: str = "fisher",
) -> pa.Table:
    """Which categories are present in different shares of two sets, by Fisher's exact test.

    Args:
        labels, least_score, columns, id_column: As for :func:`label_enrichment`.
        a, b: The two sets of images, each given as ``chosen`` is there.
        hierarchy: The categories and their labels, as there. Without it, each label in the sets is a category.
        alpha: The chance that any category is wrongly called significant.
        test: ``"chi2"`` gives the 2×2 χ² of Rose et al. 2021, without Yates's correction. It is wrong for rare labels.
        where, table: A condition that the rows of both sets must pass, and further columns for it to use.

    Returns:
        A row for each category, by rising ``p``: ``with_a`` of ``n_a`` images have it, and ``with_b`` of ``n_b``;
        ``difference`` is A's share less B's; ``least_expected``, the smallest expected count, which χ² needs
        to be 5 or more; ``chi2``; ``p_adjusted`` is by Bonferroni; and ``significant``. A category in all images or
        none has no test.

    Example:
        >>> labels = {"a": ["cat"], "b": ["cat"], "c": [], "d": ["cat"]}
        >>> pm.category_contrast(labels, ["a", "b"], ["c", "d"])["difference"].to_pylist()
        [0.5]
    """
    require(test in ("fisher", "chi2"), f"the test must be fisher or chi2, not {test!r}")
    held, names = _prepare(labels, hierarchy, least_score, alpha, columns)
    first, second = _sets([_passing(a, where, table), _passing(b, where, table)], held, id_column)
    shared = sorted(first & second)
    require(not shared, f"both sets hold {_some(shared)}: they must be separate, so take them out or test enrichment")
    if hierarchy is None:
        names = sorted({label for image in first | second for label in held[image]})
    require(names, "none of these images has a label")
    with_a, with_b, n_a, n_b = _counts(held, first, names), _counts(held, second, names), len(first), len(second)
    share, difference = (with_a + with_b) / (n_a + n_b), with_a / n_a - with_b / n_b
    with np.errstate(invalid="ignore"):
        chi2 = difference**2 / (share * (1 - share) * (1 / n_a + 1 / n_b))
    p = stats.chi2.sf(chi2, 1) if test == "chi2" else np.where(np.isnan(chi2), np.nan, fisher(with_a, n_a, with_b, n_b))
    table = {
        "label" if hierarchy is None else "category": names,
        "with_a": with_a,
        "n_a": [n_a] * len(names),
        "with_b": with_b,
        "n_b": [n_b] * len(names),
        "difference": difference,
        "least_expected": np.minimum(share, 1 - share) * min(n_a, n_b),
        "chi2": chi2,
    }
    return _result(table, p, np.minimum(p * len(names), 1), test, alpha, least_score)


def _prepare(
    labels: Any, hierarchy: Any, least_score: float | None, alpha: float, columns: Names
) -> tuple[dict[str, set[str]], list[str]]:
    """Each image's labels, or its categories if there is a hierarchy, and all their names."""
    require(0 < alpha < 1, "alpha must be between 0 and 1")
    held = read_labels(labels, columns, least_score)
    uses = Counter(label for image in held.values() for label in image)
    if hierarchy is None:
        return held, sorted(uses)
    categories, parents = read_hierarchy(hierarchy), defaultdict(set)
    for category, members in categories.items():
        for label in members:
            parents[label.casefold()].add(category)
    others = sorted((label for label in uses if label.casefold() not in parents), key=lambda x: (-uses[x], x))
    require(len(others) < len(uses), "the hierarchy has none of these labels")
    if others:
        warn(f"{len(others):,} of {len(uses):,} labels are in no category. The commonest: {', '.join(others[:5])}.")
    grouped = {image: {c for label in own for c in parents[label.casefold()]} for image, own in held.items()}
    return grouped, sorted(categories)


def _passing(images: Any, where: str | None, table: Any) -> Any:
    if where is None:
        return images
    result = Result(images, "the set of images", where=where, table=table)
    return result.read(result.schema.names)


def _sets(sources: list[Any], known: Collection[str], column: str | None) -> list[set[str]]:
    """Each source's images, by their names in the labels."""
    sets = []
    for source, names in zip(sources, read_names(sources, column), strict=True):
        what = os.fspath(source) if isinstance(source, str | os.PathLike) else "a set"
        require(names, f"no images in {what}")
        found = known_names(names, known)
        require(found, f"no image of {what} is in the labels: it has {names[0]!r}, and they have {next(iter(known))!r}")
        if unlabelled := [name for name in names if name not in found]:
            warn(f"Left out of {what}, as not in the labels: {_some(unlabelled)}.")
        sets.append(set(found.values()))
    return sets


def _counts(held: dict[str, set[str]], images: Iterable[str], names: list[str]) -> Array:
    counter = Counter(label for image in images for label in held[image])
    return np.array([counter[name] for name in names], np.int64)


def _result(
    columns: dict[str, Any], p: Array, adjusted: Array, test: str, alpha: float, least_score: float | None
) -> pa.Table:
    columns = columns | {"p": p, "p_adjusted": adjusted, "significant": adjusted <= alpha}
    settings = Provenance.new(test=test, alpha=alpha, least_score=least_score)
    arrays = [pa.array(values, from_pandas=True) for values in columns.values()]
    return pa.table(arrays, list(columns), metadata=settings.metadata()).sort_by("p")


def _some(names: list[str]) -> str:
    return f"{counted(len(names), 'image')} ({', '.join(names[:3])}{', …' if len(names) > 3 else ''})"
