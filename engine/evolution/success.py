"""Whether an evolution raised its responses, and how soon (Rose et al. 2021)."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import special

from pixmetrics.core.errors import require
from pixmetrics.core.text import warn
from pixmetrics.kernels.team import Array
from pixmetrics.results.reading import Result
from pixmetrics.statistics.independent import greater_p
from pixmetrics.statistics.samples import FEW
from pixmetrics.tables.cells import typed

_RESAMPLES, _SMOOTHING, _LAST, _FEWEST = 500, 5, 10, 5
_TYPES = {
    "generations": pa.int64(),
    "rise": pa.float64(),
    "rise_low": pa.float64(),
    "rise_high": pa.float64(),
    "succeeded": pa.bool_(),
    "convergence": pa.float64(),
}


def success(
    responses: Any,
    *,
    response: str = "score",
    generation: str = "generation",
    run: str | None = None,
    reference: Any = None,
    where: str | None = None,
    table: Any = None,
    test: str = "blocks",
    seed: int = 0,
) -> pa.Table:
    """Test each run in a table with a row for each single response.

    Args:
        responses: A table or its file. Rows with no response are left out.
        response, generation, run: Its columns. The runs are told apart by ``run`` if there is such a column.
        reference: A table of responses to reference images, for the stricter test. Without the run's column, it
            serves every run.
        where, table: A condition that rows must pass, and further columns for them, as docs/curation.md describes.
        test: ``"blocks"`` allows for generations that vary as a whole. ``"bootstrap"`` does not: it resamples single
            responses, and tests the reference by rank-sum, as the paper does.
        seed: Seeds the bootstrap.

    Returns:
        A row for each run: its ``rise`` with a 95% interval, whether it ``succeeded``, and its ``convergence``, as
        docs/statistics.md defines them. With a reference, also ``p_reference`` and ``beat_reference``.

    Example:
        >>> generation = np.arange(200) // 10
        >>> responses = {"generation": generation, "score": generation + np.arange(200) % 3}
        >>> pm.success(responses).select(["succeeded", "convergence"]).to_pylist()
        [{'succeeded': True, 'convergence': 10.0}]
    """
    require(test in ("blocks", "bootstrap"), f"the test must be blocks or bootstrap, not {test!r}")
    require(seed >= 0, "the seed must be at least 0")
    result = Result(responses, where=where, table=table)
    run = run or ("run" if result.find("run") else None)
    sign = -1 if result.settings.get("evolution", {}).get("minimize") else 1
    values, generations = sign * result.numbers(response), result.numbers(generation)
    require(not np.isnan(values).all(), f"{result.name} has no {response}")
    require(not np.isnan(generations[~np.isnan(values)]).any(), f"some responses of {result.name} have no {generation}")
    baselines = {}
    if reference is not None:
        reference = Result(reference, "the reference")
        baseline = sign * reference.numbers(response)
        baselines = _runs(reference, run if run and reference.find(run) else None, baseline)

    rows, small = [], 0
    for name, chosen in _runs(result, run, values).items():
        chosen = chosen[np.lexsort((values[chosen], generations[chosen]))]  # so that the rows' order changes nothing
        labels, starts = np.unique(generations[chosen], return_index=True)
        groups = np.split(values[chosen], starts[1:])
        others = baselines.get(name, baselines.get(None))
        responses_to_others = None if others is None else np.sort(baseline[others])
        small += others is not None and min(len(others), len(groups[-1])) < FEW
        rows.append(_test(groups, labels, responses_to_others, seed if test == "bootstrap" else None) | {"run": name})
    if untested := sum("succeeded" not in row for row in rows):
        warn(f"Success takes {_LAST + 1} generations of {_FEWEST} responses to test. Runs with fewer: {untested:,}.")
    if small:
        few = f"A last generation or its reference has fewer than {FEW} responses."
        warn(f"{few} Runs in which the test assumes equal spreads: {small:,}.")
    fields = ({"run": pa.string()} if run else {}) | _TYPES
    fields |= {} if reference is None else {"p_reference": pa.float64(), "beat_reference": pa.bool_()}
    return typed(pa.Table.from_pylist(rows, pa.schema(fields, result.metadata())))


def _runs(result: Result, run: str | None, values: Array) -> dict[Any, Array]:
    """The rows of each run that have a response."""
    rows = np.flatnonzero(~np.isnan(values))
    if run is None:
        return {None: rows} if len(rows) else {}
    labels = result.text(run).take(rows)
    require(not labels.null_count, f"some responses of {result.name} have no {run}")
    grouped = pa.table({"run": labels, "row": rows}).group_by("run", use_threads=False).aggregate([("row", "list")])
    return {name.as_py(): own.values.to_numpy() for name, own in zip(grouped["run"], grouped["row_list"], strict=True)}


def _smoothed(values: Array) -> Array:
    """The sum of each value and its neighbours."""
    return np.convolve(values, np.ones(_SMOOTHING))[_SMOOTHING // 2 :][: len(values)]


def _test(groups: list[Array], labels: Array, others: Array | None, seed: int | None) -> dict[str, Any]:
    """``groups`` are each generation's sorted responses, and ``others`` those to the reference images.

    With a ``seed``, the tests are the paper's.
    """
    centred = [group - groups[0][0] for group in groups]  # equal responses then give exact zeros
    means, widths = np.array([group.mean() for group in centred]), _smoothed(np.ones(len(groups)))
    gain = _smoothed(means) / widths
    gain -= gain[0]
    row: dict[str, Any] = {
        "generations": len(groups),
        "convergence": labels[np.argmax(gain >= gain.max() / 2)] if gain.max() > 0 else None,
    }
    noise = _Noise.of(centred, means)
    if others is not None:
        p = greater_p(groups[-1], others, classic=seed is not None)
        row["p_reference"] = p if seed is not None else noise.widen(p, groups[-1], others)
        row["beat_reference"] = row["p_reference"] < 0.01
    if len(groups) <= _LAST:
        return row

    shares = np.zeros(len(groups))
    shares[0], shares[-_LAST:] = -1, 1 / _LAST
    weights = _smoothed(shares / widths)  # of each generation's mean in the rise
    row["rise"] = rise = weights @ means
    if np.median([len(groups[k]) for k in np.flatnonzero(weights)]) < _FEWEST:
        return row  # so few responses say too little of their noise
    if seed is None:
        reach = special.stdtrit(noise.freedom, 0.975) * math.sqrt(weights**2 @ (noise.within + noise.between))
        low, high = rise - reach, rise + reach
    else:
        random = np.random.default_rng(seed)
        draws = (
            weights[k] * random.choice(centred[k], (_RESAMPLES, len(centred[k]))).mean(axis=1)
            for k in np.flatnonzero(weights)
        )
        low, high = np.percentile(sum(draws), [2.5, 97.5])
    return row | {"rise_low": low, "rise_high": high, "succeeded": low > 0}


class _Noise(NamedTuple):
    """The variance of each generation's mean."""

    within: Array
    """From its single responses."""
    between: float
    """From the block as a whole, such as the animal's state while it was shown."""
    freedom: float

    @classmethod
    def of(cls, groups: list[Array], means: Array) -> "_Noise":
        """A smooth trend hardly bends from one generation to the next, so the bends are noise (Gasser et al. 1986)."""
        within = np.array([group.var() / max(len(group) - 1, 1) for group in groups])
        if len(groups) < 3:
            return cls(within, 0, np.inf)
        excess = np.diff(means, 2) ** 2 - np.convolve(within, [1, 4, 1], "valid")
        return cls(within, max(excess.mean() / 6, 0), max(len(excess) * 18 / 35, 1))  # neighbouring bends overlap

    def widen(self, p: float, last: Array, others: Array) -> float:
        """The last generation is one block, so its test against other responses must allow for a block's variance."""
        if not self.between or p >= 0.5:
            return p
        known = self.within[-1] + others.var() / max(len(others) - 1, 1)
        total = known + self.between
        freedom = self.freedom * (total / (self.within[-1] + self.between)) ** 2
        z = max(-special.ndtri(p) * math.sqrt(known), last.mean() - others.mean()) / math.sqrt(total)
        return max(p, float(special.stdtr(freedom, -z)))
