"""From rows to the observations that a test may treat as independent: matched across groups, and one for each unit."""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.kernels.team import Array
from pixmetrics.results.reading import Result
from pixmetrics.tables.cells import as_text


class Observations:
    def __init__(self, results: list[Result], unit: str | None, pair_by: str | None) -> None:
        self.results, self.are_matched = results, pair_by is not None
        self.units = None if unit is None else _codes(results, unit)
        self.rows: list[Array] | None = None  # of each group, in matching order
        self.matched_units: list[Array] | None = None  # the same, if it is whole units that match
        self.unmatched: list[int] = []  # rows of each group
        if pair_by is None:
            return
        keys = _codes(results, pair_by)
        common = functools.reduce(np.intersect1d, keys)
        self.unmatched = [int(((key >= 0) & ~np.isin(key, common)).sum()) for key in keys]
        if self.units is not None and any(_repeated(key) is not None for key in keys):
            self.matched_units = self._match_units(keys, self.units, pair_by)
            return
        for result, key in zip(results, keys, strict=True):
            if (row := _repeated(key)) is not None:
                value = result.read([pair_by])[pair_by][row].as_py()
                cure = f"pair by another column, or add --unit {pair_by} to take the median of such rows"
                raise PixmetricsError(f"{result.name} has several rows with {pair_by} {value!r}: {cure}")
        self.rows = _match(keys, pair_by)

    def _match_units(self, keys: list[Array], units: list[Array], pair_by: str) -> list[Array]:
        keys_of_units = []
        for result, key, unit in zip(self.results, keys, units, strict=True):
            of_unit = np.full(unit.max(initial=0) + 1, -1)
            of_unit[unit[unit >= 0]] = key[unit >= 0]
            is_one_to_one = (of_unit[unit] == key)[unit >= 0].all() and _repeated(of_unit) is None
            require(is_one_to_one, f"in {result.name}, {pair_by} must name either one row or one whole unit")
            keys_of_units.append(of_unit)
        return _match(keys_of_units, pair_by)

    def of(self, column: str) -> tuple[list[Array], list[int]]:
        """Each group's observations, and how many of its rows are not behind any."""
        values = [result.numbers(column) for result in self.results]
        sizes, units = list(map(len, values)), self.units
        if self.rows:
            complete = functools.reduce(
                np.logical_and, (~np.isnan(v[r]) for v, r in zip(values, self.rows, strict=True))
            )
            values = [v[rows[complete]] for v, rows in zip(values, self.rows, strict=True)]
            units = units and [units[0][self.rows[0][complete]]] * len(values)
        counts = [(~np.isnan(v)).sum() for v in values]
        if units:
            values, members = map(list, zip(*map(unit_medians, values, units), strict=True))
            if self.matched_units:
                picked = [v[chosen] for v, chosen in zip(values, self.matched_units, strict=True)]
                complete = ~np.isnan(picked).any(0)
                values = [v[complete] for v in picked]
                counts = [m[chosen[complete]].sum() for m, chosen in zip(members, self.matched_units, strict=True)]
        return [v[~np.isnan(v)] for v in values], [size - int(c) for size, c in zip(sizes, counts, strict=True)]


def unit_medians(values: Array, units: Array) -> tuple[Array, Array]:
    """For each unit number up to the greatest, the median of its values that are not NaN, and how many those are."""
    usable = ~np.isnan(values) & (units >= 0)
    counts = np.bincount(units[usable], minlength=units.max(initial=0) + 1)
    ordered = np.append(values[usable][np.lexsort((values[usable], units[usable]))], np.nan)
    starts = np.where(counts > 0, counts.cumsum() - counts, -1)
    return (ordered[starts + np.maximum(counts - 1, 0) // 2] + ordered[starts + counts // 2]) / 2, counts


def _codes(results: list[Result], column: str) -> list[Array]:
    """A number for each distinct value, shared among the results. Failed rows may lack a value, and get −1."""
    texts = []
    for result in results:
        labels = result.read([column])[column]
        try:
            labels = as_text(labels).cast(pa.large_string())
        except pa.ArrowException:
            raise PixmetricsError(f"{column} cannot group rows, since it holds {labels.type}") from None
        if labels.null_count:
            failed = result.read(["error"])["error"].is_valid() if "error" in result.schema.names else False
            require(pc.all(pc.or_(labels.is_valid(), failed)).as_py(), f"some rows of {result.name} have no {column}")
        texts.append(labels)
    joined = pa.chunked_array([chunk for text in texts for chunk in text.chunks], pa.large_string()).combine_chunks()
    codes = joined.dictionary_encode().indices.fill_null(-1).to_numpy()
    return np.split(codes, np.cumsum(list(map(len, texts)))[:-1])


def _repeated(key: Array) -> int | None:
    """A row whose key another has too."""
    rows = np.flatnonzero(np.bincount(key + 1)[key + 1] * (key >= 0) > 1)
    return int(rows[0]) if len(rows) else None


def _match(keys: list[Array], column: str) -> list[Array]:
    places = np.full((len(keys), max(key.max(initial=0) for key in keys) + 2), -1)  # the last takes the rows with none
    for place, key in zip(places, keys, strict=True):
        place[key] = np.arange(len(key))
    common = places[:, :-1][:, (places[:, :-1] >= 0).all(0)]
    require(common.size, f"no value of {column} is in every group, so nothing can be paired")
    return list(common)
