"""A null run, in memory or as a resumable folder."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pixmetrics.core.errors import IncompleteError, require
from pixmetrics.core.files import atomically
from pixmetrics.core.options import convert, unknown
from pixmetrics.core.outcome import Outcome
from pixmetrics.core.progress import track
from pixmetrics.core.text import listed, warn
from pixmetrics.corpus import joining
from pixmetrics.corpus.migration import inherited
from pixmetrics.corpus.pool import TIMEOUT, Pool
from pixmetrics.corpus.run import run
from pixmetrics.corpus.scores import Scores
from pixmetrics.pipeline.job import Job
from pixmetrics.pipeline.settings import MetricNames, Options, Settings
from pixmetrics.results.facts import Facts
from pixmetrics.results.manifest import FINISHED
from pixmetrics.results.output import write
from pixmetrics.results.parts import file_digests
from pixmetrics.results.reading import Result
from pixmetrics.results.tables import IDENTITY
from pixmetrics.sources.code_files import load_codes
from pixmetrics.sources.inputs import Inputs
from pixmetrics.surrogates.kinds import KINDS
from pixmetrics.surrogates.plan import Plan
from pixmetrics.surrogates.storing import ANSWERS, IMAGES, Surrogates
from pixmetrics.surrogates.summary import Summary
from pixmetrics.tables.notebook import fields_html

_FOLDERS = ("observed", "surrogates")
_FEWEST_SURROGATES, _FEWEST_INPUTS = 39, 6  # with which a two-sided p can be 0.05
_MOST_SURROGATES = 1_000_000


@dataclass(frozen=True)
class Null:
    """The four tables of a null run. Those in a folder are read when first used."""

    outcome: Outcome
    """It counts surrogates."""
    _tables: dict[str, Any]

    def _read(self, name: str) -> pa.Table:
        require(self.outcome.finished, "other shares of this job remain")
        result = Result(self._tables[name])
        return result.read(result.schema.names)

    observed = functools.cached_property(lambda self: self._read("observed"))
    surrogates = functools.cached_property(lambda self: self._read("surrogates"))
    summary = functools.cached_property(lambda self: self._read("summary"))
    overall = functools.cached_property(lambda self: self._read("overall"))

    def _repr_html_(self) -> str:
        return fields_html(self, *(("overall", "summary", "observed", "surrogates") if self.outcome.finished else ()))


def null(
    images: Any,
    kind: str,
    n: int = 99,
    metrics: MetricNames = None,
    *,
    mask: Any = None,
    frame: str = "centre",
    unit: str | None = None,
    table: Any = None,
    start: Any = None,
    output: str | Path | None = None,
    save: bool = False,
    client: Any = None,
    dashboard: bool = False,
    part: str | tuple[int, int] | None = None,
    redo: bool = False,
    timeout: float = TIMEOUT,
    options: Options = None,
    size: int | str = 256,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    column: str | None = None,
    keep: str | Iterable[str] = (),
    root: str | Path | None = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> Null:
    """Score ``n`` surrogates of each input, and test the inputs against them, one by one and as a set.

    Args:
        images: As for :func:`score`, or codes.
        kind: ``"phase"``, ``"phase-histogram"`` or ``"pixels"`` for images; ``"shuffle"`` or ``"drift"`` for codes.
        n: How many surrogates each input gets.
        metrics: As for :func:`score`.
        mask, frame: As for :func:`score`. An image's surrogates are made from its region alone. A code's are generated
            whole, and scored within its mask.
        unit: A column, such as an experiment, whose inputs count as one in the test of the set. It comes from
            ``table`` if that is given, and otherwise from the input's own columns.
        start: Codes, or their file, from which drift sets out. Otherwise it starts from zero.
        output: A folder, which makes the job resumable. ``client``, ``dashboard``, ``part``, ``redo`` and ``timeout``
            are then as for :func:`score_corpus`.
        save: Keep the surrogates themselves in that folder.
        seed: Decides the surrogates too. It and the other keywords are as for :func:`score`.

    Returns:
        The tables ``observed``, ``surrogates``, ``summary`` (for each input) and ``overall`` (for the set).

    Example:
        >>> ramp = np.arange(256, dtype=np.uint8).reshape(16, 16)
        >>> pm.null(ramp, "pixels", 39, "complexity", size="native").summary["p"].to_pylist()
        [0.05]
    """
    if kind not in KINDS:
        raise unknown("kind of surrogate", kind, KINDS)
    n = convert("n", int, n)
    require(1 <= n <= _MOST_SURROGATES, f"n must be from 1 to {_MOST_SURROGATES:,}")
    require(start is None or kind == "drift", "start codes only apply to drift")
    settings = Settings.of(metrics, options, size, seed, value_range, column, keep, root, mask=mask, frame=frame)
    facts = Facts(table)
    if unit and not facts.providers and unit not in (*IDENTITY, *settings.keep):
        settings = replace(settings, keep=(*settings.keep, unit))
    for name in [*settings.keep, *(column.name for column in settings.columns)]:
        is_free = name != "surrogate" and all(name != column.name for column in KINDS[kind].columns)
        require(is_free, f"the name {name!r} is needed for a column about the surrogates")
    start = None if start is None else load_codes(start, settings.codes)
    plan = Plan(kind, n, start, Path(output).resolve() / IMAGES if output and save else None)
    if KINDS[kind].is_exact and n < _FEWEST_SURROGATES:
        warn(f"With n = {n}, no single input's p can be under {2 / (n + 1):.2g}: 0.05 needs n = {_FEWEST_SURROGATES}.")

    if output is None:
        is_plain = not (save or client or dashboard or part or redo)
        require(is_plain, "saving, a cluster, a part and redo all need an output folder")
        result = _in_memory(Job(images, settings, device, workers, lazily=False), plan, facts, unit, progress)
    else:
        folder = Path(output)
        require("://" not in str(output) and not folder.is_file(), f"the output {str(output)!r} must be a local folder")
        is_ours = (folder / "surrogates").is_dir() or not any(folder.glob("[!._]*"))
        require(is_ours, f"{folder} already holds other files: choose a new or empty folder")
        settings = inherited(settings, folder / "surrogates")
        inputs = Inputs(images, settings, avoid=folder.resolve())  # listed once, for both folders
        plan.check(inputs.sources)
        joining.check_early(facts, inputs)
        products = {"surrogates": Surrogates(settings, device, plan), "observed": Scores(settings, device)}

        def do(name: str) -> Outcome:
            pool = Pool(client, workers, device, timeout, dashboard)
            return run(products[name], inputs, folder / name, pool, share=part, redo=redo, progress=progress)

        result = _in_folder(folder, do, facts, unit)
    if result.outcome.finished and len(result.overall):
        count = max(result.overall["n_a"].to_pylist())
        if count < _FEWEST_INPUTS:
            noun = "units" if unit else "inputs"
            warn(f"The test of the whole set needs {_FEWEST_INPUTS} {noun} for p to reach 0.05, and has {count}.")
    return result


def _in_memory(job: Job, plan: Plan, facts: Facts, unit: str | None, progress: bool) -> Null:
    plan.check(job.inputs.sources)
    joining.check_early(facts, job.inputs)
    observed, total = joining.joined(job.table(progress=progress), facts), job.total and job.total * plan.n
    _require_unit(unit, Result(observed))
    outcome, results = job.outcome(0), plan.score(job.pipeline, job.stream(), job.total)
    if progress:
        results = track(results, total, lambda done: len(done.rows), from_first=True, noun="surrogates")
    with job.home.active():
        surrogates = job.marked(plan.tabulate(results, job.settings.columns, job.carried), null=plan.record())
    summary = Summary(Result(observed), Result(surrogates))
    each = pa.concat_tables([summary.schema.empty_table(), *summary.tables()])
    failed = len(surrogates) - surrogates["error"].null_count
    tables = {"observed": observed, "surrogates": surrogates, "summary": each, "overall": summary.overall(unit)}
    return Null(replace(outcome, rows=len(surrogates), failed=failed, written=len(surrogates)), tables)


def _in_folder(folder: Path, do: Callable[[str], Outcome], facts: Facts, unit: str | None) -> Null:
    outcomes, reasons = [], set()
    for name in ("surrogates", "observed"):
        try:
            outcomes.append(do(name))
        except IncompleteError as error:
            reasons.update(error.reasons)
    if reasons:
        raise IncompleteError(sorted(reasons))
    paths = {name.partition(".")[0]: folder / name for name in (*_FOLDERS, *ANSWERS)}
    # Looked up afresh, since a share that ran beside this one may have finished the surrogates meanwhile.
    finished = all((paths[name] / FINISHED).exists() for name in ("surrogates", "observed"))
    if finished:
        _require_same_files(paths["observed"], paths["surrogates"])
        joining.store(paths["observed"], facts)
        _require_unit(unit, observed := Result(paths["observed"]))
        summary = Summary(observed, Result(paths["surrogates"]))
        with atomically(paths["summary"]) as file, pq.ParquetWriter(file, summary.schema) as writer:
            for table in summary.tables():
                writer.write_table(table)
        write(summary.overall(unit), paths["overall"])
    return Null(replace(outcomes[0], finished=finished), paths)


def _require_unit(unit: str | None, observed: Result) -> None:
    cure = "name a column that --table adds, or --keep one of the input's own"
    require(not unit or unit in observed.schema.names, f"there is no column {unit!r} to be the unit: {cure}")


def _require_same_files(observed: Path, surrogates: Path) -> None:
    """The two folders read their inputs at different times. A shard is checked as it is read, and a file here."""
    first, second = file_digests(observed), file_digests(surrogates)
    if changed := [name for name, content in first.items() if second.get(name, content) != content]:
        raise IncompleteError([f"{listed(changed)} changed while the job was running: run it again with --redo"])
