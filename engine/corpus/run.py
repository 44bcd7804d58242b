"""Planning a resumable job, and doing what is missing from it."""

import contextlib
import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, ClassVar, NamedTuple

import pyarrow as pa

from pixmetrics import __version__
from pixmetrics.core.errors import IncompleteError, PixmetricsError, UnreadableError, require
from pixmetrics.core.outcome import Outcome
from pixmetrics.core.progress import track
from pixmetrics.corpus.cluster import Pool
from pixmetrics.pipeline.settings import Settings
from pixmetrics.results.manifest import FINISHED, NAME, Manifest, Segment
from pixmetrics.results.output import atomically
from pixmetrics.results.tables import common_columns
from pixmetrics.sources.base import Mark, Shard, Source, Survey, rows_of, surveyed
from pixmetrics.sources.inputs import Inputs
from pixmetrics.sources.rows import Rows
from pixmetrics.sources.storage import is_url

# With less than this to do, starting a cluster takes longer than it saves.
_CLUSTER_ROWS, _CLUSTER_BYTES = 10_000, 2 << 30


class Span(NamedTuple):
    """Rows of the source with this number."""

    number: int
    start: int
    stop: int


@dataclass(frozen=True)
class Product(ABC):
    """What a job makes of its rows."""

    settings: Settings
    kind: ClassVar[str]
    suffix: ClassVar[str]
    wants_cluster: ClassVar[bool]
    noun: ClassVar[str] = "images"

    @property
    def multiple(self) -> int:
        """Rows written for each row read."""
        return 1

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """What must be the same for a run to continue another."""

    @abstractmethod
    def divide(self, spans: list[Span], sources: dict[int, Source], manifest: Manifest) -> Iterator[list[Span]]:
        """Cut rows into parts, in a way that does not depend on who will do them."""

    @abstractmethod
    def write(self, stream: Iterator[Rows], task: "Task", file: IO[bytes]) -> None:
        """Make one part."""

    @abstractmethod
    def inspect(self, part: Path) -> tuple[bytes, int]:
        """A part's seal, and how many of its rows have an error."""

    def announce(self, tasks: list["Task"], sources: dict[int, Source], manifest: Manifest) -> None:  # noqa: B027
        """Say or check what the user should know before the work starts."""


@dataclass(frozen=True)
class Task:
    product: Product
    path: Path
    seal: bytes
    reads: list[tuple[Source, Segment]]
    carried: pa.Schema
    threads: int
    version: str = field(default_factory=lambda: __version__)

    @property
    def sources(self) -> list[Source]:
        return [source for source, _ in self.reads]

    @property
    def rows(self) -> int:
        """How many it writes."""
        return self.product.multiple * sum(segment.stop - segment.start for _, segment in self.reads)


class Receipt(NamedTuple):
    rows: int
    unreadable: str | None = None


def run(
    product: Product,
    images: Any,
    output: str | Path,
    pool: Pool,
    *,
    share: str | tuple[int, int] | None,
    redo: bool,
    progress: bool,
    avoid: Path | None = None,
) -> Outcome:
    """``avoid`` is a folder in which no images are to be sought. The default is the output."""
    index, count = _share(share)
    require(not is_url(str(output)), "the output must be a folder on a file system that every worker shares")
    read_manifest = functools.partial(Manifest.open, Path(output).resolve(), product.kind, product.record())
    manifest = read_manifest()
    inputs = Inputs(images, product.settings, avoid=avoid or manifest.folder)
    may_cluster = product.wants_cluster and share is None
    with pool:
        while True:
            strays = manifest.present() - manifest.parts.keys()
            sources, stale, unreadable = _plan(product, inputs, manifest, pool, redo=redo, may_cluster=may_cluster)
            done = _inspect(product, manifest, skip=stale)
            if manifest.is_current():
                break
            manifest = read_manifest()  # a run beside this one has planned first
        for name in sorted(strays - done.keys()):
            raise PixmetricsError(f"{manifest.folder / name} is not part of this job: move it away")
        names = [name for name in sorted(manifest.parts)[index::count] if name not in done]
        tasks = [_task(product, manifest, sources, name) for name in names]
        product.announce(tasks, sources, manifest)
        for name in [FINISHED, *stale] if stale or unreadable or len(done) < len(manifest.parts) else []:
            (manifest.folder / name).unlink(missing_ok=True)
        manifest.save()

        total = sum(task.rows for task in tasks)
        if may_cluster and total >= _CLUSTER_ROWS and len(tasks) > 1:
            pool.start_cluster()
        if pool.client is None and 0 < len(tasks) < pool.workers:
            tasks = [replace(task, threads=-(-pool.workers // len(tasks))) for task in tasks]
        receipts, written = pool.map(_do, tasks, _lost), 0
        with contextlib.closing(receipts):  # type: ignore[type-var]
            for receipt in (
                track(receipts, total, operator.attrgetter("rows"), noun=product.noun) if progress else receipts
            ):
                unreadable += [receipt.unreadable] if receipt.unreadable else []
                written += 0 if receipt.unreadable else receipt.rows

    if not manifest.is_current():
        manifest, done = read_manifest(), {}
    done |= _inspect(product, manifest, skip=done)
    rows = product.multiple * sum(segment.stop - segment.start for name in done for segment in manifest.parts[name])
    passed_over = inputs.passed_over + sum(entry.rows == 0 for entry in manifest.sources.values())
    finished = manifest.mark_if_finished(done)
    if unreadable:
        raise IncompleteError(sorted(set(unreadable)))
    return Outcome(rows, sum(done.values()), written, passed_over, finished)


def _share(share: str | tuple[int, int] | None) -> tuple[int, int]:
    try:
        index, count = map(int, share.split("/") if isinstance(share, str) else share or (0, 1))
    except ValueError:
        raise PixmetricsError(f"part must be I/N, such as 0/8, not {share!r}") from None
    require(
        0 <= index <= count and count, f"part {index}/{count} does not exist: I runs from 0 to N − 1, or from 1 to N"
    )
    return index % count, count


def _plan(
    product: Product, inputs: Inputs, manifest: Manifest, pool: Pool, *, redo: bool, may_cluster: bool
) -> tuple[dict[int, Source], set[str], list[str]]:
    """Bring the manifest up to date. Returns the sources by number, the parts to delete, and why any are unreadable."""
    sources, stale = manifest.match(inputs.sources, redo=redo)
    gaps = manifest.gaps()
    if may_cluster and sum(manifest.sources[number].bytes for number in gaps) >= _CLUSTER_BYTES:
        pool.start_cluster()
    found = _survey({number: sources[number] for number in gaps}, product.settings, pool)
    surveys = {number: survey for number, survey in found.items() if isinstance(survey, Survey)}
    unreadable = [str(error) for error in found.values() if isinstance(error, UnreadableError)]
    for number, survey in surveys.items():
        manifest.sources[number].rows = survey.rows
    inputs.require_rows(sum(entry.rows or 0 for entry in manifest.sources.values()) or len(unreadable))
    if not manifest.parts:
        manifest.carried = common_columns(survey.carried for survey in surveys.values())
    fits = common_columns([manifest.carried, *(s.carried for s in surveys.values())]) == manifest.carried
    require(fits, f"the new shards' columns to keep have other types than those in {manifest.folder}: use a new folder")

    spans = [Span(n, start, stop or surveys[n].rows) for n in gaps if n in surveys for start, stop in gaps[n]]
    for part in list(product.divide([span for span in spans if span.start < span.stop], sources, manifest)):
        name = f"part-{part[0].number:06}-{part[0].start:010}{product.suffix}"
        manifest.parts[name] = [Segment(*span, *surveys[span.number].mark_before(span.start)) for span in part]
    return sources, stale, unreadable


def _survey(sources: dict[int, Source], settings: Settings, pool: Pool) -> dict[int, Survey | UnreadableError]:
    """Count rows. Workers open the shards, since even their headers can take a download to reach."""
    shards = [item for item in sources.items() if isinstance(item[1], Shard)]
    found = _survey_some([item for item in sources.items() if not isinstance(item[1], Shard)], settings)
    step = len(shards) // 256 + 1
    groups = [shards[start : start + step] for start in range(0, len(shards), step)]

    def lost(group: list[tuple[int, Source]]) -> dict[int, Any]:
        return {number: UnreadableError(f"workers died while opening {source.name}") for number, source in group}

    for some in pool.map(functools.partial(_survey_some, settings=settings), groups, lost):
        found |= some
    return dict(sorted(found.items()))


def _survey_some(sources: list[tuple[int, Source]], settings: Settings) -> dict[int, Survey | UnreadableError]:
    return {number: surveyed(source, settings) for number, source in sources}


def _inspect(product: Product, manifest: Manifest, skip: Collection[str]) -> dict[str, int]:
    """The failed rows of each part that is there. One that does not open, or is of other work, is left out."""
    failures = {}
    for name in manifest.present().intersection(manifest.parts).difference(skip):
        with contextlib.suppress(pa.ArrowException, OSError, KeyError, TypeError):
            seal, failed = product.inspect(manifest.folder / name)
            if seal == manifest.seal(name):
                failures[name] = failed
    return failures


def _task(product: Product, manifest: Manifest, sources: dict[int, Source], name: str) -> Task:
    reads = [
        (sources[s.source].excerpt(s.start, s.stop, manifest.sources[s.source].name), s) for s in manifest.parts[name]
    ]
    return Task(product, manifest.folder / name, manifest.seal(name), reads, manifest.carried, 1)


def _do(task: Task) -> Receipt:
    """Write one part. This runs on a worker."""
    require(task.version == __version__, f"a worker has pixmetrics {__version__}, not {task.version}")
    require(task.path.with_name(NAME).exists(), f"a worker cannot see {task.path.parent}: use a shared file system")
    stream = (
        rows
        for source, (_, start, stop, *mark) in task.reads
        for rows in rows_of(source, start, stop, Mark(*mark), task.product.settings)
    )
    try:
        with atomically(task.path) as file:
            task.product.write(stream, task, file)
    except UnreadableError as error:
        return Receipt(task.rows, str(error))
    except OSError as error:
        if isinstance(error, FileNotFoundError) and task.path.exists():  # another run finished, and swept the draft
            return Receipt(task.rows)
        cure = "finished parts are kept, and the same command does the rest"
        raise PixmetricsError(f"cannot write {task.path}: {error.strerror or error}; {cure}") from error
    return Receipt(task.rows)


def _lost(task: Task) -> Receipt:
    source, segment = task.reads[0]
    return Receipt(task.rows, f"workers keep dying on {source.name}, from row {segment.start}")
