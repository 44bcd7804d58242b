"""The one reader of responses: a row for each trial → each site's count and mean for each stimulus."""

import os
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import require
from pixmetrics.core.text import counted, listed, warn
from pixmetrics.kernels.team import Array
from pixmetrics.results.reading import Result, numbered
from pixmetrics.tables.cells import typed
from pixmetrics.tables.headers import KEYS

_MOST_CELLS = 50_000_000
_SITE = re.compile(
    r"(?i)(site|unit|neuron|cell|cluster|channel|chan|electrode|voxel|roi)s?[\W_]*(id|name|number|no|index)?"
)


def tables_in(given: Any) -> list[Any]:
    """What was given as ``table``, as a list."""
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def files_in(*given: Any) -> list[Any]:
    """The paths among these, which no output may replace."""
    return [item for own in given for item in tables_in(own) if isinstance(item, str | os.PathLike)]


@dataclass(frozen=True)
class Cells:
    """Trials by site and stimulus. Its matrices are (sites, stimuli), and 0 where there was no trial."""

    places: Array
    """Each trial's place in a flattened matrix."""
    responses: Array
    shape: tuple[int, int]

    def sums(self, values: Array | None) -> Array:
        return np.bincount(self.places, values, self.shape[0] * self.shape[1]).reshape(self.shape)

    @cached_property
    def counts(self) -> Array:
        return self.sums(None)

    @cached_property
    def stimuli(self) -> Array:
        """How many each site was shown."""
        return np.asarray(np.count_nonzero(self.counts, axis=1))

    @cached_property
    def trials(self) -> Array:
        return np.asarray(self.counts.sum(axis=1))

    @cached_property
    def greatest(self) -> Array:
        """Each site's greatest response. Less that, the responses of a site that never changes are exactly 0."""
        greatest = np.full(self.shape[0], -np.inf)
        np.maximum.at(greatest, self.places // self.shape[1], self.responses)
        return greatest

    @cached_property
    def _centred(self) -> tuple[Array, Array]:
        sites = self.places // self.shape[1]
        lowered = self.responses - self.greatest[sites]
        means = np.bincount(sites, lowered, self.shape[0]) / self.trials.clip(1)
        return means + self.greatest, lowered - means[sites]

    @property
    def site_means(self) -> Array:
        """Each site's mean over all its trials."""
        return self._centred[0]

    @property
    def deviations(self) -> Array:
        """Each trial's response less its site's mean."""
        return self._centred[1]

    @cached_property
    def means(self) -> Array:
        """Less the site's mean."""
        return np.asarray(self.sums(self.deviations) / self.counts.clip(1))

    @cached_property
    def scatter(self) -> Array:
        """The sum of squares of a cell's trials about their mean."""
        return self.sums((self.deviations - self.means.ravel()[self.places]) ** 2)

    @cached_property
    def noise(self) -> Array:
        """Each site's variance from trial to trial. It is NaN if nothing was repeated."""
        freedom = self.trials - self.stimuli
        return np.asarray(self.scatter.sum(axis=1) / np.where(freedom, freedom, np.nan))

    @cached_property
    def between(self) -> Array:
        """Each site's mean square between stimuli."""
        return np.asarray(
            (self.counts * self.means**2).sum(axis=1) / np.where(self.stimuli > 1, self.stimuli - 1, np.nan)
        )

    @cached_property
    def repeats(self) -> Array:
        """The number by which the variance of the stimuli's true means counts in ``between``."""
        return np.asarray(
            (self.trials - (self.counts**2).sum(axis=1) / self.trials.clip(1)) / (self.stimuli - 1).clip(1)
        )


def _key(rows: Result) -> str | None:
    return next(filter(None, map(rows.find, (*KEYS, "stimulus"))), None)


def _require_one_site(rows: Result) -> None:
    """Of a table with no column ``site``, in which a column of another name may tell sites apart."""
    for name in rows.schema.names:
        if _SITE.fullmatch(name):
            require(len(rows.text(name).unique()) < 2, f"{rows.name} has {name} but no site: rename it to site")


def _lengthened(rows: Result, wide: str) -> Result:
    """A row for each cell of these columns. Their names become the sites, or else the ids, if the table lacks those."""
    require(not rows.find("response"), f"{rows.name} has a column response, so it is not wide")
    labels = {_key(rows), *map(rows.find, ("site", "source", "x", "y"))}
    free, chosen = [name for name in rows.schema.names if name not in labels], dict[str, None]()
    for pattern in map(str.strip, wide.split(",")):
        fitting = [name for name in free if name == pattern or fnmatchcase(name.lower(), pattern.lower())]
        require(fitting, f"no column of responses in {rows.name} fits {pattern!r}: it has {listed(rows.schema.names)}")
        chosen |= dict.fromkeys(fitting)
    if not rows.find("site"):
        _require_one_site(rows)
    kind = "site" if not rows.find("site") else None if _key(rows) or rows.find("x") else "id"
    noun = {"site": "sites", "id": "images", None: "repeats"}[kind]
    warn(f"Read as {noun}: {counted(len(chosen), 'column')} of {rows.name} ({listed([*chosen], 3)}).")
    others = rows.read([name for name in rows.schema.names if name not in chosen])
    columns = dict(zip(others.column_names, pa.concat_tables([others] * len(chosen)).columns, strict=True))
    columns |= {kind: pa.array([*chosen]).take(np.arange(len(chosen)).repeat(rows.count()))} if kind else {}
    return Result(pa.table(columns | {"response": np.concatenate([*map(rows.numbers, chosen)])}), rows.name)


class Trials:
    """A table with ``response``, ``site`` unless there is only one, and whatever says what was shown.

    ``table`` may be a list, whose other items add columns by id. Trials with no response are left out.
    """

    def __init__(self, table: Any, where: str | None = None, wide: str | None = None) -> None:
        require(given := tables_in(table), "give a table of responses")
        rows = Result.of(given[0], "the responses")
        rows = _lengthened(rows, wide) if wide else rows
        self.name, names = rows.name, ", ".join(rows.schema.names)
        cure = "it needs a row for each trial, with site, response and what was shown"
        cure += ". If several columns hold responses, name them, as in --wide 'unit*'"
        if rows.find("generation"):
            cure += ". For the scores' trend, use relate --trend generation"
        require(rows.find("response"), f"{self.name} has no column response, only {names}: {cure}")
        self._key, self.has_noise = _key(rows), "probe" not in rows.settings  # a network's responses have none
        if given[1:] and not rows.find("id"):  # tables are joined by that name
            rows = Result(rows.read().append_column("id", rows.text(self._id_column(rows))), self.name)
        self.rows = Result.of(rows, where=where, table=given[1:] or None)
        responses = self.rows.numbers("response")
        self._is_kept = ~np.isnan(responses)
        require(self._is_kept.any(), f"{self.name} has no trial with a response")
        self.note_left_out(~self._is_kept, "no response")
        self.responses = responses
        self.site_of, self.sites = self._sites(is_file=isinstance(given[0], str | os.PathLike))

    def _sites(self, *, is_file: bool) -> tuple[Array, Any]:
        if not self.rows.find("site"):
            _require_one_site(self.rows)
            return np.zeros(len(self.responses), np.int64), pa.array([1])
        if pa.types.is_integer((sites := self.rows.read(["site"])[0]).type) and not sites.null_count:
            return numbered(sites)
        is_text = sites.type == pa.string() and not is_file  # in CSV, numbers are text too
        sites = self.rows.text("site")
        require(not (np.asarray(sites.is_null()) & self._is_kept).any(), f"some trials of {self.name} have no site")
        names = pc.unique(sites.drop_null())
        numbers = pc.index_in(sites, names).fill_null(0).to_numpy()
        return numbers, names if is_text else typed(pa.table({"site": names}))[0]

    def _id_column(self, rows: Result) -> str:
        names = ", ".join(rows.schema.names)
        require(self._key, f"{self.name} has no column id, only {names}: call the one that names the images id")
        return str(self._key)

    def images(self) -> tuple[Array, pa.Table]:
        """Each trial's image, or −1, and those images' ``id`` and any ``source``, in alphabetical order."""
        column = self._id_column(self.rows)
        ids = self.rows.read([column])[0]
        ids = ids if pa.types.is_integer(ids.type) else self.rows.text(column)
        numbers, distinct = numbered(ids)
        names = {"id": distinct.cast(pa.string())}
        if self.rows.find("source"):  # two folders may have a file of one name
            folders, sources = numbered(self.rows.text("source"))
            pairs, numbers = np.unique(numbers.astype(np.int64) * len(sources) + folders, return_inverse=True)
            names = {"id": names["id"].take(pairs // len(sources)), "source": sources.take(pairs % len(sources))}
        table = pa.table(names)
        order = np.asarray(pc.sort_indices(table, [(name, "ascending") for name in names]))
        ranks = np.where(table["id"].is_valid(), order.argsort(), -1)[numbers]
        self.note_left_out(ranks < 0, "no id")
        return ranks, table.take(order[: len(table) - table["id"].null_count])

    def values(self, *columns: str, period: float | None = None) -> tuple[Array, Array]:
        """Each trial's number among the distinct rows of these columns of numbers, or −1, and those rows."""
        values = np.column_stack([self.rows.numbers(column) for column in columns])
        is_known = ~np.isnan(values).any(axis=1)
        self.note_left_out(~is_known, f"no {' or '.join(columns)}")
        values = values[is_known].round(6)  # 0.1 + 0.2 is the same place as 0.3
        axes = [numbered(pa.array((own if period is None else (own % period).round(6)) + 0.0)) for own in values.T]
        shape = [max(len(levels), 1) for _, levels in axes]
        codes, used = numbered(pa.array(np.ravel_multi_index([own for own, _ in axes], shape)))
        numbers = np.full(len(is_known), -1)
        numbers[is_known] = codes
        places = np.unravel_index(used.to_numpy(), shape)
        return numbers, np.column_stack([levels.to_numpy()[own] for (_, levels), own in zip(axes, places, strict=True)])

    def cells(self, stimuli: Array, count: int) -> Cells:
        """From each trial's stimulus. One with −1 is left out."""
        kept = self._is_kept & (stimuli >= 0)
        require(kept.any(), f"no trial of {self.name} has both a response and a stimulus")
        size = f"{len(self.sites):,} sites by {count:,} stimuli is over the limit of {_MOST_CELLS:,}"
        require(len(self.sites) * count <= _MOST_CELLS, f"{size}: take some sites at a time, with --where")
        places = self.site_of.astype(np.int64) * count + stimuli
        rows: Any = slice(None) if kept.all() else kept
        return Cells(places[rows], self.responses[rows], (len(self.sites), count))

    def note_left_out(self, trials: Array, reason: str) -> None:
        if count := int(trials.sum()):
            warn(f"Left out of {self.name}: {counted(count, 'trial')} with {reason}.")

    def note_sites(self, sites: Array, remark: str) -> None:
        """``remark`` has a ``{}`` for the sites of which this is true."""
        if sites.any():
            names = [str(name) for name in self.sites.filter(sites).to_pylist()]
            warn(remark.replace("{}", f"{'sites' if len(names) > 1 else 'site'} {listed(names)}"))

    def table(self, columns: dict[str, Any]) -> pa.Table:
        """A row for each site, in which NaN is null."""
        return pa.table(
            {"site": self.sites, **{name: pa.array(own, from_pandas=True) for name, own in columns.items()}}
        )
