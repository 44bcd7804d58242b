"""What surrogates say of each input, and of the whole set."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import require
from pixmetrics.kernels.team import Array
from pixmetrics.results.reading import Result
from pixmetrics.results.tables import IDENTITY
from pixmetrics.statistics.comparison import compare
from pixmetrics.surrogates.kinds import KINDS

# A surrogate this close to the observed value ties with it: the order of a float32 sum can move a score so far.
_RELATIVE, _ABSOLUTE = 1e-6, 1e-12
_NUMBERS = ("observed", "null_mean", "null_sd", "z", "p")
_PAIR = "input number"


class Summary:
    """Read :meth:`tables` to their end, and then :meth:`overall`."""

    def __init__(self, observed: Result, surrogates: Result) -> None:
        self.surrogates, self.plan = surrogates, surrogates.settings["null"]
        self.observed = _in_order_of(observed.read(), surrogates)
        self.columns = [f.name for f in self.observed.schema if f.name not in {*IDENTITY, *observed.kept}]
        self.medians = np.empty((len(self.columns), len(self.observed)))
        texts = [pa.field(name, pa.string()) for name in ("source", "id", "metric")]
        numbers = [pa.field(name, pa.float64()) for name in _NUMBERS]
        self.schema = pa.schema([*texts, *numbers], surrogates.metadata())

    def tables(self) -> Iterator[pa.Table]:
        """A row for each input and column."""
        n, width, done = self.plan["n"], len(self.columns), 0
        for held in _whole_inputs(self.surrogates, self.columns, n) if width else ():
            inputs = self.observed.slice(done, len(held) // n)
            observed = np.array([inputs[column].to_numpy() for column in self.columns])
            null = np.array([held[column].to_numpy() for column in self.columns]).reshape(width, -1, n)
            mean, sd, z, p, self.medians[:, done : done + len(inputs)] = against(observed, null)
            numbers = observed, mean, sd, z, p if KINDS[self.plan["kind"]].is_exact else p * np.nan
            names = inputs.select(["source", "id"]).take(np.repeat(np.arange(len(inputs)), width)).columns
            arrays = [pa.array(values.T.ravel(), from_pandas=True) for values in numbers]
            yield pa.table([*names, self.columns * len(inputs), *arrays], schema=self.schema)
            done += len(inputs)

    def overall(self, unit: str | None) -> pa.Table:
        """The inputs against their surrogates' medians, in pairs."""
        if not self.columns:
            return pa.table({"metric": pa.array([], pa.string())}, metadata=self.schema.metadata)
        inputs = self.observed.append_column(_PAIR, [np.arange(len(self.observed))])
        scored = inputs["error"].is_null()
        labels = {name: inputs[name] for name in (_PAIR, unit) if name}
        sides = ([inputs[column] for column in self.columns], self.medians)
        a, b = (
            pa.table(labels | dict(zip(self.columns, side, strict=True)), metadata=self.schema.metadata)
            for side in sides
        )
        require(pc.any(scored).as_py(), f"no input could be read. The first: {inputs['error'][0]}")
        table = compare(a.filter(scored), b.filter(scored), unit=unit, pair_by=_PAIR, metrics=self.columns)
        for name in ("left_out_a", "left_out_b"):
            counts = pc.add(table[name], len(inputs) - inputs["error"].null_count)
            table = table.set_column(table.column_names.index(name), name, counts)
        return table.replace_schema_metadata(self.surrogates.metadata(unit=unit))


def against(observed: Array, null: Array) -> tuple[Array, ...]:
    """The mean and SD along the last axis of ``null``, the observed z and p, and the median. NaN is missing."""
    is_known = ~np.isnan(null)
    count, centre = is_known.sum(axis=-1), np.nan_to_num(observed)[..., None]
    excess = null - centre
    excess[abs(excess) <= _RELATIVE * abs(centre) + _ABSOLUTE] = 0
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


def _whole_inputs(surrogates: Result, columns: list[str], n: int) -> Iterator[pa.Table]:
    held = None
    for batch in surrogates.batches(columns):
        held = pa.concat_tables([pa.table(batch)] if held is None else [held, pa.table(batch)])
        if whole := len(held) // n * n:
            yield held.slice(0, whole)
            held = held.slice(whole)


def _in_order_of(observed: pa.Table, surrogates: Result) -> pa.Table:
    """Two folders may have met their sources in different orders, if a job was stopped and given more."""
    firsts = (batch.filter(pc.equal(batch["surrogate"], 0)) for batch in surrogates.batches(["source", "surrogate"]))
    sources = pa.chunked_array([batch["source"] for batch in firsts], pa.string())
    require(len(sources) == len(observed), "the surrogates and the observed scores are of different inputs")
    return observed.take(pc.sort_indices(observed["source"]).take(np.argsort(pc.sort_indices(sources))))
