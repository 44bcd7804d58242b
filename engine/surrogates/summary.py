"""What surrogates say of each input, and of the whole set."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import require
from pixmetrics.core.text import listed, warn
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.regions import region
from pixmetrics.results.reading import Result
from pixmetrics.results.tables import from_rows
from pixmetrics.statistics.comparison import adjusted, compare
from pixmetrics.statistics.matched import standing_tails, standings
from pixmetrics.statistics.observations import codes_of
from pixmetrics.statistics.samples import share_interval
from pixmetrics.surrogates.kinds import KINDS, Margin

# A surrogate this close to the observed value ties with it: the order of a float32 sum can move a score so far.
_RELATIVE, _ABSOLUTE = 1e-6, 1e-12
_NUMBERS = ("observed", "null_mean", "null_sd", "z", "p")
_PAIR = "input number"
_TESTED = ("simple_difference", "simple_difference_low", "simple_difference_high", "p")
_UNKNOWN = Margin(least=np.inf)
TEST = "stratified rank"


class Summary:
    """Read :meth:`tables` to their end, and then :meth:`overall`."""

    def __init__(self, observed: Result, surrogates: Result) -> None:
        self.surrogates, self.plan = surrogates, surrogates.settings["null"]
        self.observed = _in_order_of(observed.read(), surrogates)
        untested = [*observed.kept, *(column.name for column in region.columns if "mask" in observed.settings)]
        self.columns = [name for name in observed.measures if name not in untested]
        self.kind = KINDS[self.plan["kind"]]
        in_regions = "mask" in observed.settings and pc.any(pc.less(self.observed["region_area"], 1)).as_py()
        margins = {column: self.kind.margin_for(column, in_regions=in_regions) for column in self.columns}
        self.margins = [margin or _UNKNOWN for margin in margins.values()]
        unknown = [name for name, margin in margins.items() if not margin and pc.count(self.observed[name]).as_py()]
        if unknown:
            cause = f"the bias of {self.plan['kind']} surrogates there is not known to be small"
            warn(f"Within a mask there is no z or p for {listed(unknown, 8)}, since {cause}.")
        self.medians = np.empty((len(self.columns), len(self.observed)))
        # Each input's standing among its surrogates, and its variance, when lowered and when raised by its margin.
        self.standings = np.empty((len(self.columns), 2, 2, len(self.observed)))
        texts = [pa.field(name, pa.string()) for name in ("source", "id", "metric")]
        numbers = [pa.field(name, pa.float64()) for name in _NUMBERS]
        self.schema = pa.schema([*texts, *numbers], surrogates.metadata())

    def tables(self) -> Iterator[pa.Table]:
        """A row for each input and column."""
        n, width, done = self.plan["n"], len(self.columns), 0
        for held in _whole_inputs(self.surrogates, self.columns, n) if width else ():
            inputs = self.observed.slice(done, len(held) // n)
            rows = slice(done, done + len(inputs))
            observed, null = _finite(inputs, self.columns), _finite(held, self.columns).reshape(width, -1, n)
            mean, sd, z, p, self.medians[:, rows] = against(observed, null)
            margins = np.array([margin.of(values) for margin, values in zip(self.margins, observed, strict=True)])
            excess = _excess(observed, null)
            for side, shift in enumerate((margins, -margins)):
                self.standings[:, side, :, rows] = np.stack(standings(excess + shift[..., None]), axis=1)
            z[~(abs(excess) > margins[..., None]).any(axis=-1)] = np.nan
            numbers = observed, mean, sd, z, p if self.kind.is_exact else p * np.nan
            names = inputs.select(["source", "id"]).take(np.repeat(np.arange(len(inputs)), width)).columns
            arrays = [pa.array(values.T.ravel(), from_pandas=True) for values in numbers]
            yield pa.table([*names, self.columns * len(inputs), *arrays], schema=self.schema)
            done += len(inputs)

    def overall(self, unit: str | None) -> pa.Table:
        """The inputs against their own surrogates: effects from their medians, and tests from the inputs' standings."""
        if not self.columns:
            return pa.table({"metric": pa.array([], pa.string())}, metadata=self.schema.metadata)
        inputs = self.observed.append_column(_PAIR, [np.arange(len(self.observed))])
        scored = inputs["error"].is_null()
        labels = {name: inputs[name] for name in (_PAIR, unit) if name}
        sides = ([inputs[column] for column in self.columns], self.medians)
        require(pc.any(scored).as_py(), f"no input could be read. The first: {inputs['error'][0]}")
        tables = (labels | dict(zip(self.columns, side, strict=True)) for side in sides)
        a, b = (
            Result(pa.table(table, metadata=self.schema.metadata).filter(scored), name)
            for table, name in zip(tables, ("inputs", "surrogates"), strict=True)
        )
        rows = compare(a, b, unit=unit, pair_by=_PAIR, metrics=self.columns).to_pylist()
        units = codes_of([a], unit or _PAIR)[0]
        for row, (lowered, raised), margin in zip(rows, self.standings, self.margins, strict=True):
            row |= {name: row[name] + len(inputs) - len(units) for name in ("left_out_a", "left_out_b")}
            if margin is _UNKNOWN:
                row |= dict.fromkeys(_TESTED, np.nan) | {"margin": np.nan}
                continue
            row |= _tested(lowered[:, np.asarray(scored)], raised[:, np.asarray(scored)], units)
            row["margin"] = margin.of(np.array(row["median_a"], float)).item()
        for row, p in zip(rows, adjusted([row["p"] for row in rows]), strict=True):
            row["p_adjusted"] = p
        return from_rows(rows).replace_schema_metadata(self.surrogates.metadata(unit=unit))


def against(observed: Array, null: Array) -> tuple[Array, ...]:
    """The mean and SD along the last axis of ``null``, the observed z and p, and the median. NaN is missing."""
    is_known = ~np.isnan(null)
    count, centre = is_known.sum(axis=-1), np.nan_to_num(observed)[..., None]
    excess = _excess(centre[..., 0], null)
    with np.errstate(divide="ignore", invalid="ignore"):
        mean = np.nansum(excess, axis=-1) / count
        sd = np.sqrt(np.nansum((excess - mean[..., None]) ** 2, axis=-1) / np.where(count > 1, count - 1, np.nan))
        ordered = np.sort(excess)  # with NaN last
        low, high, *middle = (
            np.take_along_axis(ordered, place[..., None], -1)[..., 0]
            for place in (0 * count, count - 1, (count - 1) // 2, count // 2)
        )
        sd[(low == high) & (count > 1)] = 0
        z = np.where(sd > 0, -mean / sd, np.nan)
    tail = (1 + np.minimum((excess >= 0).sum(axis=-1), (excess <= 0).sum(axis=-1))) / (count + 1)
    missing = np.where(np.isnan(observed) | (count == 0), np.nan, 0)
    return centre[..., 0] + mean, sd, z + missing, np.minimum(2 * tail, 1) + missing, centre[..., 0] + sum(middle) / 2


def _finite(table: pa.Table, columns: list[str]) -> Array:
    """(columns, rows), with NaN for all that is missing or infinite."""
    values = np.array([table[column].to_numpy() for column in columns], float)
    return np.where(np.isfinite(values), values, np.nan)


def _excess(observed: Array, null: Array) -> Array:
    """The surrogates less their input, which is 0 for a tie."""
    excess: Array = null - observed[..., None]
    excess[abs(excess) <= _RELATIVE * abs(observed[..., None]) + _ABSOLUTE] = 0
    return excess


def _tested(lowered: Array, raised: Array, units: Array) -> dict[str, Any]:
    """Inputs are above their surrogates only if they still are when lowered by the margin, and likewise below."""
    known = ~np.isnan(lowered[0])
    if not known.any():
        return {}
    p = 2 * min(standing_tails(lowered[0], lowered[1], units)[0], standing_tails(raised[0], raised[1], units)[1], 0.5)
    unit = np.unique(units[known], return_inverse=True)[1]
    means = [np.bincount(unit, side[0][known]) / np.bincount(unit) for side in (lowered, raised)]
    (low, _), (_, high) = (share_interval(m.mean(), m.var() / max(len(m) - 1, 1), len(m)) for m in means)
    return dict(zip(_TESTED, (np.mean(means), low, high, p), strict=True))


def _whole_inputs(surrogates: Result, columns: list[str], n: int) -> Iterator[pa.Table]:
    held = None
    for batch in surrogates.batches(columns):
        held = pa.concat_tables([pa.table(batch)] if held is None else [held, pa.table(batch)])
        if whole := len(held) // n * n:
            yield held.slice(0, whole)
            held = held.slice(whole)


def _in_order_of(observed: pa.Table, surrogates: Result) -> pa.Table:
    """Two folders may have met their rows in different orders, if a job was stopped and given more."""
    keys = observed.select(["source", "id"])
    batches = surrogates.batches([*keys.column_names, "surrogate"])
    firsts = (pa.table(batch).filter(pc.equal(batch["surrogate"], 0)).select([0, 1]) for batch in batches)
    others = pa.concat_tables([keys.slice(0, 0), *(first.cast(keys.schema) for first in firsts)])
    ours, theirs = (pc.sort_indices(t, [("source", "ascending"), ("id", "ascending")]) for t in (keys, others))
    are_same = keys.take(ours).equals(others.take(theirs))
    require(are_same, "the surrogates and the observed scores are of different inputs: run the job again")
    return observed.take(ours.take(np.argsort(theirs)))
