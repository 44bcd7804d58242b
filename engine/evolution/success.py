"""Whether an evolution raised its responses, and how soon (Rose et al. 2021)."""

from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import require
from pixmetrics.core.text import warn
from pixmetrics.kernels.team import Array
from pixmetrics.results.reading import Result
from pixmetrics.statistics.samples import rank_sum_greater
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
    seed: int = 0,
) -> pa.Table:
    """Test each run in a table with a row for each single response. docs/nulls.md defines the result's columns.

    Args:
        responses: A table or its file. Rows with no response are left out.
        response, generation, run: Its columns. The runs are told apart by ``run`` if there is such a column.
        reference: A table of responses to reference images, for the stricter test. Without the run's column, it
            serves every run.
    """
    require(seed >= 0, "the seed must be at least 0")
    result = Result(responses)
    run = run or ("run" if result.find("run") else None)
    sign = -1 if result.settings.get("evolution", {}).get("minimize") else 1
    values, generations = sign * result.numbers(response), result.numbers(generation)
    require(not np.isnan(values).all(), f"{result.name} has no {response}")
    require(not np.isnan(generations[~np.isnan(values)]).any(), f"some responses of {result.name} have no {generation}")
    if reference is not None:
        reference = Result(reference, "the reference")
        baseline = sign * reference.numbers(response)
        baselines = _runs(reference, run if run and reference.find(run) else None, baseline)

    rows = []
    for name, chosen in _runs(result, run, values).items():
        chosen = chosen[np.lexsort((values[chosen], generations[chosen]))]  # so that the rows' order changes nothing
        labels, starts = np.unique(generations[chosen], return_index=True)
        groups = np.split(values[chosen], starts[1:])
        rows.append(_test(groups, labels, np.random.default_rng(seed)) | {"run": name})
        if reference is not None and (others := baselines.get(name, baselines.get(None))) is not None:
            p = rank_sum_greater(groups[-1], baseline[others])
            rows[-1] |= {"p_reference": p, "beat_reference": p < 0.01}
    if untested := sum("succeeded" not in row for row in rows):
        warn(f"Success takes {_LAST + 1} generations of {_FEWEST} responses to test. Runs with fewer: {untested:,}.")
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


def _test(groups: list[Array], labels: Array, random: np.random.Generator) -> dict[str, Any]:
    """``groups`` are the responses of each generation."""
    places = np.arange(len(groups))
    smooth = (abs(places[:, None] - places) <= _SMOOTHING // 2).astype(float)
    smooth /= smooth.sum(axis=1, keepdims=True)
    groups = [group - groups[0][0] for group in groups]  # equal responses then give exact zeros
    means = np.array([group.mean() for group in groups])
    gain = smooth @ means - smooth[0] @ means
    row = {
        "generations": len(groups),
        "convergence": labels[np.argmax(gain >= gain.max() / 2)] if gain.max() > 0 else None,
    }
    if len(groups) <= _LAST:
        return row
    weights = smooth[-_LAST:].mean(axis=0) - smooth[0]
    row["rise"] = weights @ means
    if np.median([len(groups[k]) for k in np.flatnonzero(weights)]) < _FEWEST:
        return row  # resampling so few responses would miss most of their noise
    rises = sum(
        weight * random.choice(group, (_RESAMPLES, len(group))).mean(axis=1)
        for weight, group in zip(weights, groups, strict=True)
        if weight
    )
    low, high = np.percentile(rises, [2.5, 97.5])
    return row | {"rise_low": low, "rise_high": high, "succeeded": low > 0}
