"""Counts, medians and their intervals, for each group of a result."""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy import special

from pixmetrics.core.errors import require
from pixmetrics.core.text import warn
from pixmetrics.curation.groups import By, Groups, grouped, names_in
from pixmetrics.kernels.team import Array
from pixmetrics.results.provenance import Provenance
from pixmetrics.results.reading import Result
from pixmetrics.statistics.comparable import Names, shared_columns
from pixmetrics.statistics.observations import by_image_note, codes_of, images_of, repeats, scores_of
from pixmetrics.statistics.samples import LEVEL, Z


def summary(
    result: Any,
    by: By = None,
    *,
    metrics: Names = None,
    unit: str | None = None,
    where: str | None = None,
    table: Any = None,
) -> pa.Table:
    """Each group's size, and the median of each score with a 95% interval that assumes no distribution.

    Args:
        result: A result of scoring: a table, a file or a folder.
        by: The column, or columns, whose values make the groups. Without one, all the rows are one group.
        metrics: Which metrics or columns. The default is every score.
        unit: A column whose rows are not independent. Within a group, each of its values counts once, by its median.
            For tiles or surrogates, the default is their image.

    Returns:
        A row for each group, in rising order: the columns of ``by``, its ``n`` rows, how many of them ``failed``, and
        for each score ``NAME_median``, ``NAME_low``, ``NAME_high`` and ``NAME_n``, the number of values behind those.
        With fewer than six values there is no interval.

    Example:
        >>> result = {"kind": list("abab"), "x": [1, 5, 2, 7]}
        >>> pm.summary(result, "kind").select(["kind", "n", "x_median"]).to_pydict()
        {'kind': ['a', 'b'], 'n': [2, 2], 'x_median': [1.5, 6.0]}
    """
    result, names = Result.of(result, where=where, table=table), names_in(by)
    codes, keys = grouped(result, names)
    count = len(keys[names[0]]) if names else 1
    columns = shared_columns([result], metrics, exclude=(*names, unit))
    found = {"n": np.bincount(codes, minlength=count), "failed": np.bincount(codes[result.failed()], minlength=count)}

    units = None
    if unit is not None or repeats(result):
        if unit is None:
            warn(by_image_note(result))
        own = images_of(result) if unit is None else codes_of([result], unit)[0]  # −1 is a failed row, with no scores
        width = int(own.max(initial=0)) + 2
        pairs, numbers = np.unique(codes.astype(np.int64) * width + own + 1, return_inverse=True)
        units, codes = Groups(numbers, len(pairs)), pairs // width
    groups = Groups(codes, count)
    for column in columns:
        values = scores_of(result, column)
        estimates = _medians(groups, values if units is None else _medians(units, values)["median"])
        found |= {f"{column}_{name}": cells for name, cells in estimates.items()}

    for name in names:
        require(name not in found, f"a summary has its own column {name}, so it cannot be by yours: rename that")
    fields = [result.schema.field(result.find(name)).with_name(name).with_type(keys[name].type) for name in names]
    arrays = [pa.array(cells, from_pandas=True) for cells in found.values()]
    fields += [pa.field(name, cells.type) for name, cells in zip(found, arrays, strict=True)]
    record = Provenance.new(summary={"of": result.name, "by": names, "unit": unit, "where": where})
    return pa.table([*keys.values(), *arrays], schema=pa.schema(fields, record.metadata()))


def _medians(groups: Groups, values: Array) -> dict[str, Array]:
    ordered, counts = groups.ordered(values)
    sizes, places = np.unique(counts, return_inverse=True)
    outside = _outside(sizes)[places]

    def at(ranks: Array, exists: Array) -> Array:
        return ordered[np.where(exists, groups.starts + ranks, -1)]

    median = (at((counts - 1) // 2, counts > 0) + at(counts // 2, counts > 0)) / 2
    return {
        "median": median,
        "low": at(outside, outside >= 0),
        "high": at(counts - 1 - outside, outside >= 0),
        "n": counts,
    }


def _outside(counts: Array) -> Array:
    """The most values that may lie beyond each end of the interval, by the binomial. It is −1 if none will do."""
    near = np.floor((counts - Z * np.sqrt(counts)) / 2).astype(int)[:, None] + np.arange(-3, 3)
    is_allowed = (near >= 0) & (special.bdtr(near.clip(0, counts[:, None]), counts[:, None], 0.5) <= LEVEL / 2)
    return np.asarray(np.where(is_allowed, near, -1).max(axis=1))
