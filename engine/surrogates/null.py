"""A null run, in memory or as a resumable folder."""

import functools
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from pixmetrics.core.errors import IncompleteError, require
from pixmetrics.core.options import convert, unknown
from pixmetrics.core.outcome import Outcome
from pixmetrics.core.progress import track
from pixmetrics.core.text import warn
from pixmetrics.corpus.cluster import Pool
from pixmetrics.corpus.run import Task, run
from pixmetrics.corpus.scores import Scores
from pixmetrics.pipeline.job import Job
from pixmetrics.pipeline.settings import MetricNames, Settings
from pixmetrics.pipeline.stages import Pipeline
from pixmetrics.results.manifest import FINISHED, Manifest
from pixmetrics.results.output import atomically, write
from pixmetrics.results.reading import Result
from pixmetrics.results.tables import IDENTITY
from pixmetrics.sources.base import Source
from pixmetrics.sources.code_files import load_codes
from pixmetrics.sources.rows import Rows
from pixmetrics.surrogates.kinds import KINDS
from pixmetrics.surrogates.plan import Plan
from pixmetrics.surrogates.summary import Summary

_FOLDERS, _ANSWERS = ("observed", "surrogates"), ("summary.parquet", "overall.parquet")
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


def null(
    images: Any,
    kind: str,
    n: int = 99,
    metrics: MetricNames = None,
    *,
    unit: str | None = None,
    start: Any = None,
    output: str | Path | None = None,
    save: bool = False,
    client: Any = None,
    part: str | tuple[int, int] | None = None,
    redo: bool = False,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
    **keywords: Any,
) -> Null:
    """Score ``n`` surrogates of each input, and test the inputs against them, one by one and as a set.

    Args:
        kind: ``"phase"`` or ``"pixels"`` for any images; ``"shuffle"`` or ``"drift"`` for generator codes.
        unit: A column, such as an experiment, whose inputs count as one in the test of the set.
        start: Codes, or their file, from which drift sets out. Otherwise it starts from zero.
        output: A folder, which makes the job resumable. ``client``, ``part`` and ``redo`` are then as for
            :func:`score_corpus`, and ``save`` also keeps the surrogates themselves there.
        keywords: As for :func:`score`. ``seed`` also decides the surrogates.
    """
    if kind not in KINDS:
        raise unknown("kind of surrogate", kind, KINDS)
    n = convert("n", int, n)
    require(1 <= n <= _MOST_SURROGATES, f"n must be from 1 to {_MOST_SURROGATES:,}")
    require(start is None or kind == "drift", "start codes only apply to drift")
    settings = Settings.of(metrics, **keywords)
    if unit and unit not in (*IDENTITY, *settings.keep):
        settings = replace(settings, keep=(*settings.keep, unit))
    for name in [*settings.keep, *(column.name for column in settings.columns)]:
        is_free = name != "surrogate" and all(name != column.name for column in KINDS[kind].columns)
        require(is_free, f"the name {name!r} is needed for a column about the surrogates")
    start = None if start is None else load_codes(start, settings.codes.length)
    plan = Plan(kind, n, start, Path(output).resolve() / "images" if output and save else None)
    if KINDS[kind].is_exact and n < _FEWEST_SURROGATES:
        warn(f"With n = {n}, no single input's p can be under {2 / (n + 1):.2g}: 0.05 needs n = {_FEWEST_SURROGATES}.")

    if output is None:
        require(not (save or client or part or redo), "saving, a cluster, a part and redo all need an output folder")
        result = _in_memory(Job(images, settings, device, workers, lazily=False), plan, unit, progress)
    else:
        products = {"surrogates": _Surrogates(settings, device, plan), "observed": Scores(settings, device)}
        images = list(images) if isinstance(images, Iterator) else images  # they are read twice
        do = functools.partial(
            run, images=images, avoid=Path(output).resolve(), share=part, redo=redo, progress=progress
        )
        pool = functools.partial(Pool, client, workers, device)
        result = _in_folder(output, lambda name: do(products[name], output=Path(output, name), pool=pool()), unit)
    if result.outcome.finished and len(result.overall):
        count = max(result.overall["n_a"].to_pylist())
        if count < _FEWEST_INPUTS:
            noun = "units" if unit else "inputs"
            warn(f"The test of the whole set needs {_FEWEST_INPUTS} {noun} for p to reach 0.05, and has {count}.")
    return result


def _in_memory(job: Job, plan: Plan, unit: str | None, progress: bool) -> Null:
    plan.check(job.inputs.sources)
    observed, total = job.table(progress=progress), job.total and job.total * plan.n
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


def _in_folder(output: str | Path, do: Callable[[str], Outcome], unit: str | None) -> Null:
    folder = Path(output)
    require("://" not in str(output) and not folder.is_file(), f"the output {str(output)!r} must be a local folder")
    is_ours = (folder / "surrogates").is_dir() or not any(folder.glob("[!._]*"))
    require(is_ours, f"{folder} already holds other files: choose a new or empty folder")
    outcomes, reasons = [], set()
    for name in ("surrogates", "observed"):
        try:
            outcomes.append(do(name))
        except IncompleteError as error:
            reasons.update(error.reasons)
    if reasons:
        raise IncompleteError(sorted(reasons))
    paths = {name.partition(".")[0]: folder / name for name in (*_FOLDERS, *_ANSWERS)}
    # Looked up afresh, since a share that ran beside this one may have finished the surrogates meanwhile.
    finished = all((paths[name] / FINISHED).exists() for name in ("surrogates", "observed"))
    if finished:
        summary = Summary(Result(paths["observed"]), Result(paths["surrogates"]))
        with atomically(paths["summary"]) as file, pq.ParquetWriter(file, summary.schema) as writer:
            for table in summary.tables():
                writer.write_table(table)
        write(summary.overall(unit), paths["overall"])
    return Null(replace(outcomes[0], finished=finished), paths)


@dataclass(frozen=True)
class _Surrogates(Scores):
    plan: Plan
    kind = noun = "surrogates"

    @property
    def multiple(self) -> int:
        return self.plan.n

    def record(self) -> dict[str, Any]:
        return super().record() | self.plan.record() | {"save": bool(self.plan.save)}

    def announce(self, tasks: list[Task], sources: dict[int, Source], manifest: Manifest) -> None:
        self.plan.check(sources.values())
        for name in _ANSWERS if tasks or manifest.gaps() else ():  # they are about to be out of date
            (manifest.folder.parent / name).unlink(missing_ok=True)
        current = {Path(name).stem for name in manifest.parts} - {task.path.stem for task in tasks}
        for saved in self.plan.save.glob("part-*") if self.plan.save else ():
            if saved.name not in current:
                shutil.rmtree(saved, ignore_errors=True)

    def _facts(self) -> dict[str, Any]:
        return {"null": self.plan.record()}

    def _table(self, pipeline: Pipeline, stream: Iterator[Rows], task: Task) -> Any:
        plan = replace(self.plan, save=self.plan.save and self.plan.save / task.path.stem)
        if plan.save:
            plan.save.mkdir(parents=True, exist_ok=True)
        return plan.tabulate(plan.score(pipeline, stream, task.rows // plan.n), pipeline.settings.columns, task.carried)
