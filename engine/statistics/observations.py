"""From rows to the observations that a test may treat as independent: matched across groups, and one for each unit."""

import functools
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.kernels.team import Array
from pixmetrics.results.reading import Result, numbered, text_of
from pixmetrics.results.tables import TILE
from pixmetrics.statistics import independent, matched
from pixmetrics.statistics.equivalence import Sample

Reduction = Callable[[Array, Array], tuple[Array, Array]]

_UNEVEN = 2  # times as many rows in one group's units as in another's


class Observations:
    def __init__(self, results: list[Result], unit: str | None, pair_by: str | None) -> None:
        self.results, self.are_matched = results, pair_by is not None
        self.notes: list[str] = []
        with_units = [result for result in results if unit and result.find(unit)] or list(filter(repeats, results))
        self.leader = results.index(with_units[0]) if with_units else 0  # the group whose units serve for pairs
        self.units = self._units(unit) if unit is not None or with_units else None
        self.rows: list[Array] | None = None  # of each group, in matching order
        self.matched_units: list[Array] | None = None  # the same, if it is whole units that match
        if pair_by is None:
            return
        keys = codes_of(results, pair_by)
        common = functools.reduce(np.intersect1d, keys)
        for result, key in zip(results, keys, strict=True):
            if count := int(((key >= 0) & ~np.isin(key, common)).sum()):
                self.notes.append(f"Rows of {result.name} left out for want of a partner: {count:,}.")
        if self.units is not None and any(_repeated(key) is not None for key in keys):
            self.matched_units = self._match_units(keys, self.units, pair_by)
            return
        for result, key in zip(results, keys, strict=True):
            if (row := _repeated(key)) is not None:
                value = result.read([pair_by])[pair_by][row].as_py()
                cure = f"pair by another column, or add --unit {pair_by} to take the median of such rows"
                raise PixmetricsError(f"{result.name} has several rows with {pair_by} {value!r}: {cure}")
        self.rows = _match(keys, pair_by)

    def _units(self, unit: str | None) -> list[Array]:
        """Each row's unit. Those of one group may be its single rows, as a corpus's are beside some experiments."""
        with_column = [] if unit is None else [result for result in self.results if result.find(unit)] or self.results
        codes = dict(zip(with_column, codes_of(with_column, unit), strict=True)) if unit is not None else {}
        units = []
        for result in self.results:
            if result in codes:
                units.append(codes[result])
            elif repeats(result):
                units.append(images_of(result))
                if (note := by_image_note(result)) not in self.notes:
                    self.notes.append(note)
            else:
                units.append(np.arange(result.count()))
                if unit is not None:
                    how = "takes its partner's" if self.are_matched else "is a unit of its own"
                    self.notes.append(f"{result.name} has no column {unit}, so each of its rows {how}.")
        return units

    def _match_units(self, keys: list[Array], units: list[Array], pair_by: str) -> list[Array]:
        keys_of_units = []
        for result, key, unit in zip(self.results, keys, units, strict=True):
            of_unit = np.full(unit.max(initial=0) + 1, -1)
            of_unit[unit[unit >= 0]] = key[unit >= 0]
            is_one_to_one = (of_unit[unit] == key)[unit >= 0].all() and _repeated(of_unit) is None
            require(is_one_to_one, f"in {result.name}, {pair_by} must name either one row or one whole unit")
            keys_of_units.append(of_unit)
        return _match(keys_of_units, pair_by)

    def of(self, column: str, reduction: Reduction | None = None) -> tuple[list[Array], list[int]]:
        """Each group's observations, and how many of its rows are not behind any. By default a unit is its median."""
        values = [scores_of(result, column) for result in self.results]
        sizes, units = list(map(len, values)), self.units
        if self.rows:
            complete = functools.reduce(
                np.logical_and, (~np.isnan(v[r]) for v, r in zip(values, self.rows, strict=True))
            )
            values = [v[rows[complete]] for v, rows in zip(values, self.rows, strict=True)]
            if units:
                units = [units[self.leader][self.rows[self.leader][complete]]] * len(values)
        counts = [(~np.isnan(v)).sum() for v in values]
        if units:
            values, members = map(list, zip(*map(reduction or unit_medians, values, units), strict=True))
            if self.matched_units:
                picked = [v[chosen] for v, chosen in zip(values, self.matched_units, strict=True)]
                complete = np.asarray(~np.isnan(picked).any(0))
                values = [v[complete] for v in picked]
                counts = [m[chosen[complete]].sum() for m, chosen in zip(members, self.matched_units, strict=True)]
        return [v[~np.isnan(v)] for v in values], [size - int(c) for size, c in zip(sizes, counts, strict=True)]

    def samples(self, column: str) -> list[Sample]:
        """The observations for a test of means."""
        means = self.of(column, _unit_means)[0]
        return list(map(Sample, means, self.of(column, _unit_variances)[0]) if self.units else map(Sample, means))

    @functools.cached_property
    def are_uneven(self) -> bool:
        """Whether one group's units are much larger than another's."""
        if self.units is None or self.rows:
            return False
        counts = [np.bincount(units[units >= 0]) for units in self.units]
        sizes = [1 / np.mean(1 / own[own > 0]) for own in counts if own.any()]
        return bool(sizes) and max(sizes) >= _UNEVEN * min(sizes)

    def least_p(self, column: str, groups: list[int], baseline: int) -> list[float]:
        """For each of these groups against the baseline, the p that their single rows bear out, or 0 if none need.

        Where values are skewed or tied, the median of many rows and that of a few differ even if all rows are alike.
        """
        if self.units is None or not self.are_uneven:
            return [0.0] * len(groups)
        sides = []
        for number, (result, units) in enumerate(zip(self.results, self.units, strict=True)):
            if self.matched_units:  # number each unit as its partners are numbered
                places = np.full(units.max(initial=0) + 2, -1)
                places[self.matched_units[number]] = np.arange(len(self.matched_units[number]))
                units = places[units]
            values = scores_of(result, column)
            usable = ~np.isnan(values) & (units >= 0)
            sides.append((values[usable], units[usable]))
        test = matched.rows_p if self.are_matched else independent.rows_p
        return [test(sides[k], sides[baseline]) if len(sides[k][0]) * len(sides[baseline][0]) else 1.0 for k in groups]


def has_tiles(result: Result) -> bool:
    return all(map(result.find, (*TILE, "id")))


def repeats(result: Result) -> str | None:
    """What the rows are, if each image has several: its ``tiles`` or its ``surrogates``."""
    if has_tiles(result):
        return "tiles"
    return "surrogates" if result.find("surrogate") and result.find("id") else None


def by_image_note(result: Result) -> str:
    return f"The {repeats(result)} of one image are not independent, so each image counts once."


def scores_of(result: Result, column: str) -> Array:
    """A column's numbers, with NaN in the rows that failed. Those can still have values that came with the input."""
    values = result.numbers(column)
    is_our_score = result.settings and result.find(column) not in result.kept
    return values if is_our_score else np.where(result.failed(), np.nan, values)


def images_of(result: Result) -> Array:
    """For each row, a number for its image."""
    names = result.read(["source", "id"] if result.find("source") else ["id"])
    sources, ids = (numbered(text_of(names, name).fill_null(""))[0].astype(np.int64) for name in ("source", "id"))
    return np.unique(sources * len(ids) + ids, return_inverse=True)[1]


def unit_medians(values: Array, units: Array) -> tuple[Array, Array]:
    """For each unit number up to the greatest, the median of its values that are not NaN, and how many those are."""
    usable = ~np.isnan(values) & (units >= 0)
    counts = np.bincount(units[usable], minlength=units.max(initial=0) + 1)
    ordered = np.append(values[usable][np.lexsort((values[usable], units[usable]))], np.nan)
    starts = np.where(counts > 0, counts.cumsum() - counts, -1)
    return (ordered[starts + np.maximum(counts - 1, 0) // 2] + ordered[starts + counts // 2]) / 2, counts


def _unit_means(values: Array, units: Array) -> tuple[Array, Array]:
    usable, count = ~np.isnan(values) & (units >= 0), units.max(initial=0) + 1
    counts, least = np.bincount(units[usable], minlength=count), values.min(where=usable, initial=np.inf)
    sums = np.bincount(units[usable], values[usable] - least, count)  # so that equal values have equal means
    return least + sums / np.where(counts, counts, np.nan), counts


def _unit_variances(values: Array, units: Array) -> tuple[Array, Array]:
    return _unit_means((values - _unit_means(values, units)[0][units]) ** 2, units)


def codes_of(results: list[Result], column: str) -> list[Array]:
    """A number for each distinct value, shared among the results. Failed rows may lack a value, and get −1."""
    texts = []
    for result in results:
        labels = result.text(column).cast(pa.large_string())
        if labels.null_count:
            require(result.failed()[np.asarray(labels.is_null())].all(), f"some rows of {result.name} have no {column}")
        texts.append(labels)
    joined = pa.chunked_array([chunk for text in texts for chunk in text.chunks], pa.large_string()).combine_chunks()
    codes = joined.dictionary_encode().indices.fill_null(-1).to_numpy()
    return np.split(codes, np.cumsum(list(map(len, texts)))[:-1])


def _repeated(key: Array) -> int | None:
    """A row whose key another has too."""
    rows = np.flatnonzero((key >= 0) & (np.bincount(key + 1)[key + 1] > 1))
    return int(rows[0]) if len(rows) else None


def _match(keys: list[Array], column: str) -> list[Array]:
    places = np.full((len(keys), max(key.max(initial=0) for key in keys) + 2), -1)  # the last takes the rows with none
    for place, key in zip(places, keys, strict=True):
        place[key] = np.arange(len(key))
    common = places[:, :-1][:, (places[:, :-1] >= 0).all(0)]
    require(common.size, f"no value of {column} is in every group, so nothing can be paired")
    return list(common)
