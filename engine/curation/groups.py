"""Rows in any number of groups, and the sorted values of each group."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import require
from pixmetrics.kernels.team import Array
from pixmetrics.results.reading import Result

By = str | Iterable[str] | None


def names_in(by: By) -> list[str]:
    names = by.split(",") if isinstance(by, str) else by or ()
    return list(dict.fromkeys(filter(None, map(str.strip, names))))


def grouped(result: Result, by: list[str]) -> tuple[Array, dict[str, pa.Array]]:
    """Each row's group, and the groups' values of those columns, in rising order. No value is a value too."""
    codes, keys = np.zeros(0 if by else result.count(), np.int32), dict[str, pa.Array]()
    for name in by:
        column = result.read([name])[name]
        require(not pa.types.is_nested(column.type), f"the column {name!r} must hold names or numbers")
        if column.type == pa.string():
            column = result.text(name)
        elif pa.types.is_floating(column.type):
            column = pc.if_else(pc.is_nan(column), None, pc.add(column, 0.0))  # and −0 is 0
        own, values = _ranked(column)
        if keys:
            codes, pairs = _ranked(pa.array(codes.astype(np.int64) * len(values) + own))
            earlier, latest = np.divmod(pairs.to_numpy(), len(values))
            keys = {key: cells.take(earlier) for key, cells in keys.items()} | {name: values.take(latest)}
        else:
            codes, keys = own, {name: values}
    return codes, keys


def _ranked(column: pa.Array) -> tuple[Array, pa.Array]:
    values = pc.unique(column)
    values = values.take(pc.sort_indices(values))
    return np.asarray(pc.index_in(column, values)), values


class Groups:
    """Groups of one size lie side by side, as a matrix. So even millions are sorted in a few thousand calls."""

    def __init__(self, codes: Array, count: int) -> None:
        self.sizes = np.bincount(codes, minlength=count)
        by_size = self.sizes.argsort(kind="stable")
        places = np.empty(count, np.min_scalar_type(count))  # short integers are sorted by radix
        places[by_size] = np.arange(count)
        self._rows = places[codes].argsort(kind="stable") if count > 1 else np.arange(len(codes))
        self.starts = (self.sizes[by_size].cumsum() - self.sizes[by_size])[places]
        """Where each group's values begin in what :meth:`ordered` returns."""

    def ordered(self, values: Array) -> tuple[Array, Array]:
        """Each group's values in rising order, with NaN last, and how many of them are not NaN."""
        ordered, start = np.append(values[self._rows], np.nan), 0
        for size, count in zip(*np.unique(self.sizes, return_counts=True), strict=True):
            ordered[start : start + size * count].reshape(count, size).sort(axis=1)
            start += size * count
        gaps = np.flatnonzero(np.isnan(ordered))
        return ordered, self.sizes - (gaps.searchsorted(self.starts + self.sizes) - gaps.searchsorted(self.starts))
