"""A resumable job: plan, compare the folder with the plan, and do what is missing."""

import contextlib
import copy
import functools
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from pixmetrics import __version__
from pixmetrics.core.errors import IncompleteError, PixmetricsError, UnreadableError, require
from pixmetrics.core.files import DRAFTS, atomically
from pixmetrics.core.outcome import Outcome
from pixmetrics.core.progress import track
from pixmetrics.core.text import listed, warn
from pixmetrics.corpus import migration
from pixmetrics.corpus.auditing import Audit, State, states_of
from pixmetrics.corpus.part import Part, Task
from pixmetrics.corpus.planning import Planner
from pixmetrics.corpus.pool import Pool
from pixmetrics.corpus.scores import common_types
from pixmetrics.corpus.watching import Heartbeat
from pixmetrics.corpus.writer import PartWriter
from pixmetrics.results.manifest import FINISHED, NAME, Manifest
from pixmetrics.results.parts import RECEIPTS, Inventory, Receipt, checksum_of, errors_in, receipt_name
from pixmetrics.sources.files import Files
from pixmetrics.sources.inputs import Inputs
from pixmetrics.sources.masks import Stack, require_one_each
from pixmetrics.sources.storage import is_url


class Report(NamedTuple):
    """Of one task. It has a ``state``, or else says in ``unreadable`` what stopped it."""

    part: str
    rows: int
    state: State | None = None
    unreadable: str | None = None
    scored: int = 0
    remarks: Counter[str] = Counter()  # noqa: RUF012 (it is only read)


def run(
    writer: PartWriter,
    images: Any,
    output: str | Path,
    pool: Pool,
    *,
    share: str | tuple[int, int] | None,
    redo: bool,
    progress: bool,
) -> Outcome:
    """``images`` may be :class:`Inputs` that have already been listed."""
    index, count = _share(share)
    require(not is_url(str(output)), "the output must be a folder on a file system that every worker shares")
    folder = Path(output).resolve()
    with pool:
        if writer.decodes and not (folder / FINISHED).exists():
            pool.warm()
        manifest = Manifest.open(folder, writer.kind)
        inputs = images if isinstance(images, Inputs) else Inputs(images, writer.settings, avoid=folder)
        while not (job := _Job(writer, manifest, inputs, pool, redo)).manifest.is_current():
            manifest = Manifest.open(folder, writer.kind)  # a run beside this one has planned first
        job.refuse_losses()
        tasks = [job.task(part) for part in sorted(manifest.parts)[index::count] if job.is_due(part)]
        job.writer.check(tasks, manifest)
        job.commit(is_changing=bool(tasks))
        job.do(tasks, progress)
        return job.finish()


class _Job:
    """Making one changes nothing on disk."""

    def __init__(self, writer: PartWriter, manifest: Manifest, inputs: Inputs, pool: Pool, redo: bool) -> None:
        settings = migration.with_defaults(writer.settings, manifest).for_sources(inputs.sources)
        self.writer = writer = replace(writer, settings=settings)
        self.manifest, self.inputs, self.pool, self.redo = manifest, inputs, pool, redo
        self.folder, self.old_parts = manifest.folder, set(manifest.parts)
        self.planner = planner = Planner(writer, manifest, inputs.sources)
        adopted = migration.convert(planner, inputs.sources) if manifest.format == 1 else {}
        converted = copy.deepcopy(manifest) if adopted else manifest
        planner.revise_settings()
        planner.revise_rows(pool)
        inputs.require_rows(len(manifest.parts) + len(planner.unreadable))
        if isinstance(stack := writer.settings.mask, Stack):
            is_fixed = len(inputs.sources) == 1 and not isinstance(inputs.sources[0], Files)
            cure = "save them as images in a folder, under their images' names"
            require(is_fixed, f"a job that can grow takes an array of masks only for a single shard: {cure}")
            stack.require_count(next(iter(manifest.sources.values())).rows)
        require_one_each(settings.mask, planner.sources.values(), settings)
        self.inventory = Inventory(manifest)
        self.unwritten: dict[str, Receipt] = {}
        if adopted and (redo or not planner.losses):
            self.unwritten = migration.receipts(planner, converted, adopted, pool.workers)
        audit = Audit(planner, self.inventory, self.unwritten, pool.workers)
        self.states = audit.states
        if changed := list(dict.fromkeys(audit.changed)):
            planner.losses.append(f"{listed(changed)} {'has' if len(changed) == 1 else 'have'} changed")
        self.unreadable = set(planner.unreadable.values())
        self.scored, self.remarks = 0, Counter[str]()

    def refuse_losses(self) -> None:
        if self.planner.losses and not self.redo:
            cure = "Choose a new folder, put that right, or pass --redo to drop what is out of date and keep the rest"
            raise PixmetricsError(f"{self.folder} cannot go on as it is: {listed(self.planner.losses)}. {cure}")

    def is_due(self, part: str) -> bool:
        if any(segment.source in self.planner.unreadable for segment in self.manifest.parts[part]):
            return False
        state = self.states.get(part)
        return not (state and state.is_current) or state.retryable > 0 or (self.redo and state.crashed > 0)

    def task(self, part: str, types: pa.Schema | None = None) -> Task:
        reads = []
        for segment in self.manifest.parts[part]:
            source = self.planner.sources[segment.source]
            reads.append((source.only(segment.names or []) if isinstance(source, Files) else source, segment))
        before = self.states[part].receipt if part in self.states else None
        recipes, carried = self.manifest.recipes, self.manifest.carried
        return Task(
            self.folder / part, self.inventory.plan_hashes[part], recipes, reads, carried, before, self.redo, types
        )

    def commit(self, *, is_changing: bool) -> None:
        """The order is such that a job which is killed at any point can go on."""
        strays = sorted({*self.inventory.strays, *self.inventory.present} - self.old_parts)
        if is_changing or strays or self.old_parts != self.manifest.parts.keys() or not self._is_whole():
            (self.folder / FINISHED).unlink(missing_ok=True)
            self.writer.clear(self.manifest)
        for name in self.old_parts - self.manifest.parts.keys():
            (self.folder / name).unlink(missing_ok=True)
        for name in strays:
            names = (self.folder / f"_{Path(name).stem}.stray{number or ''}" for number in range(sys.maxsize))
            with contextlib.suppress(FileNotFoundError):  # another share has moved it
                aside = (self.folder / name).rename(next(path for path in names if not path.exists()))
                warn(f"{name} is not part of {self.folder}, and was renamed {aside.name}, which readers pass over.")
        (self.folder / RECEIPTS).mkdir(parents=True, exist_ok=True)
        for name, receipt in self.unwritten.items():
            receipt.write(self.folder / RECEIPTS / name)
        self.manifest.save()

    def do(self, tasks: list[Task], progress: bool = False) -> None:
        metrics, multiple = self.writer.settings.metrics, self.writer.multiple
        names = {str(getattr(metric.function, "__module__", "")) for metric in metrics}
        modules = [sys.modules[n] for n in names & sys.modules.keys() if not n.startswith(("pixmetrics.", "__main__"))]
        work = functools.partial(_make, self.writer)
        reports = self.pool.run(work, tasks, _lost, modules if self.writer.decodes else None, multiple)
        with contextlib.closing(reports):  # type: ignore[type-var]
            total = multiple * sum(task.rows for task in tasks)
            shown = track(reports, total, lambda r: multiple * r.rows, noun=self.writer.noun) if progress else reports
            for report in shown:
                self.states.pop(report.part, None)
                if report.state:
                    self.states[report.part] = report.state
                if report.unreadable:
                    self.unreadable.add(report.unreadable)
                self.scored += multiple * report.scored
                self.remarks += report.remarks

    def finish(self) -> Outcome:
        is_ours = self.manifest.is_current()
        if not is_ours:  # a run beside this one has planned more
            self.manifest, self.states = Manifest.open(self.folder, self.writer.kind), {}
        inventory = Inventory(self.manifest)
        done = {part for part, state in self.states.items() if state.is_current and part in inventory.present}
        self.states = {part: self.states[part] for part in done} | states_of(
            inventory, self.manifest.parts.keys() - done
        )
        if is_ours and self._is_whole():
            self._agree_on_types()
        finished = self._is_whole() and not inventory.strays and len({s.types for s in self.states.values()}) < 2
        if finished:
            self._sweep()
            (self.folder / FINISHED).touch()
        else:
            (self.folder / FINISHED).unlink(missing_ok=True)
        if self.unreadable:
            raise IncompleteError(sorted(self.unreadable))
        current = {part: state for part, state in self.states.items() if state.is_current}
        rows = self.writer.multiple * sum(segment.rows for part in current for segment in self.manifest.parts[part])
        failed = sum(state.failed for state in current.values())
        passed_over = self.inputs.passed_over + sum(entry.passed_over for entry in self.manifest.sources.values())
        return Outcome(rows, failed, self.scored, passed_over, finished, self.inputs.repeated).noting(self.remarks)

    def _is_whole(self) -> bool:
        is_counted = not self.unreadable and all(entry.rows is not None for entry in self.manifest.sources.values())
        return is_counted and all(part in self.states and self.states[part].is_current for part in self.manifest.parts)

    def _agree_on_types(self) -> None:
        """A metric's types are those of its values, so a part in which every row failed could only guess them."""
        if len({state.types for state in self.states.values()}) < 2:
            return
        rows = {part: self.writer.multiple * sum(s.rows for s in self.manifest.parts[part]) for part in self.states}
        telling = {state.types: part for part, state in self.states.items() if state.failed < rows[part]}
        if not telling:  # every row has failed, so any part's guess will do
            first, state = next(iter(self.states.items()))
            telling = {state.types: first}
        schemas = {types: errors_in(self.folder / part)[0] for types, part in telling.items()}
        common = common_types(list(schemas.values()))
        right = {types for types, schema in schemas.items() if schema == common}
        self.do([self.task(part, common) for part, state in self.states.items() if state.types not in right])

    def _sweep(self) -> None:
        """Drafts that killed writers left, and the receipts of what has been replaced."""
        current = {state.receipt for state in self.states.values()}
        old = {
            f"{version}.{plan_hash}"
            for version, plan_hashes in self.inventory.receipts.items()
            for plan_hash in plan_hashes
        } - current
        drafts = [*self.folder.glob(DRAFTS), *(self.folder / RECEIPTS).glob(DRAFTS)]
        for path in [*drafts, *(self.folder / RECEIPTS / name for name in old)]:
            path.unlink(missing_ok=True)


def _share(share: str | tuple[int, int] | None) -> tuple[int, int]:
    try:
        index, count = map(int, share.split("/") if isinstance(share, str) else share or (0, 1))
    except ValueError:
        raise PixmetricsError(f"part must be I/N, such as 0/8, not {share!r}") from None
    cure = "I runs from 0 to N − 1, or from 1 to N"
    require(count > 0 and 0 <= index <= count, f"part {index}/{count} does not exist: {cure}")
    return index % count, count


def _make(writer: PartWriter, task: Task, heartbeat: Heartbeat) -> Report:
    """Write one part. This runs on a worker."""
    path = task.path
    require(task.version == __version__, f"a worker has pixmetrics {__version__}, not {task.version}")
    require(path.with_name(NAME).exists(), f"a worker cannot see {path.parent}: use a shared file system")
    try:
        part = Part(task, writer.settings, heartbeat)
        with atomically(path) as file:
            receipt = part.receipt(*writer.write(part, file))
            file.flush()
            name = receipt_name(path.name, checksum_of(file.name), task.plan_hash)
            receipt.write(path.parent / RECEIPTS / name)
    except UnreadableError as error:
        return Report(path.name, task.rows, unreadable=str(error))
    except OSError as error:
        if isinstance(error, FileNotFoundError) and path.exists():  # another run finished, and swept the draft
            return Report(path.name, task.rows)
        cure = "finished parts are kept, and the same command does the rest"
        raise PixmetricsError(f"cannot write {path}: {error.strerror or error}; {cure}") from error
    return Report(path.name, task.rows, State.of(name, receipt, task.plan_hash), None, part.rows_read, part.remarks)


def _lost(task: Task) -> Report:
    source, segment = task.reads[0]
    return Report(
        task.path.name, task.rows, unreadable=f"workers keep dying on {source.name}, from row {segment.start}"
    )
