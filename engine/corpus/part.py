"""One part, as a worker makes it: which of its rows are still good, reading the others, and its receipt."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from pixmetrics import __version__
from pixmetrics.core.errors import UnreadableError
from pixmetrics.corpus import contents
from pixmetrics.corpus.watching import Heartbeat
from pixmetrics.kernels.team import Array
from pixmetrics.pipeline.devices import CPU, Device
from pixmetrics.pipeline.settings import Settings
from pixmetrics.pipeline.stages import Pipeline
from pixmetrics.results.manifest import Segment, digest
from pixmetrics.results.parts import RECEIPTS, Receipt, checksum_of
from pixmetrics.sources.base import Bookmark, Source, rows_of
from pixmetrics.sources.files import Files, load
from pixmetrics.sources.masks import NO_MASK, Folder, ImageName, names_of
from pixmetrics.sources.rows import Failure, Rows, numbered
from pixmetrics.sources.storage import is_url, stamp

T = TypeVar("T")

ROWS = "rows"  # the recipe of the rows as such, beside those of the metrics and of the kept columns
KEPT = "kept columns"
CRASHED = "stopped its worker"
# Errors that another run may not meet.
RETRYABLE = re.compile(f"^cannot be read|needs a decoder|^not enough memory|^{NO_MASK}")


@dataclass(frozen=True)
class Task:
    path: Path
    plan_hash: str
    recipes: dict[str, str]
    reads: list[tuple[Source, Segment]]
    carried: pa.Schema
    before: str | None
    """The name of the receipt of what the part holds so far."""
    redo: bool
    types: pa.Schema | None = None
    """What its columns must be cast to."""
    threads: int = 1
    is_row_by_row: bool = False
    """Take one row at a time, and say which, since one of them has stopped a worker."""
    blamed: dict[int, str] = field(default_factory=dict)
    """The rows that have, with their errors."""
    version: str = field(default_factory=lambda: __version__)

    @property
    def rows(self) -> int:
        """How many it reads."""
        return sum(segment.rows for _, segment in self.reads)


class Part:
    def __init__(self, task: Task, settings: Settings, heartbeat: Heartbeat) -> None:
        self.task, self.settings, self.heartbeat = task, settings, heartbeat
        self.blamed = dict(task.blamed)
        self.remarks: Counter[str] = Counter()
        self.rows_read = 0
        self.before = None
        if task.before and task.path.exists() and f".{checksum_of(task.path)}." in task.before:
            self.before = Receipt.read(task.path.parent / RECEIPTS / task.before)
        if self.before and self.before.recipes.get(ROWS) != task.recipes[ROWS]:
            self.before = None
        self._keys = [key for _, segment in task.reads for key in segment.keys()]  # noqa: SIM118
        self._counts = [n for _, s in task.reads for n in ([s.rows] if s.names is None else [1] * s.rows)]
        self._files: dict[str, tuple[str, str | None]] = {}  # the stamp and digest of each file read, by location
        self._ranges: dict[str, str] = {}  # the digest of each range read, by key
        self._masked: list[ImageName] = []  # the images that were read, if their masks are files

    def places(self) -> Array:
        """For each row, its place in the part as it was, or −1 if it is new or has changed."""
        starts = {}
        if old := self.before:
            firsts = np.cumsum([0, *old.counts]).tolist()
            starts = {key: first for key, first, state in zip(old.keys, firsts, old.stamps, strict=False) if state}
        found = np.repeat([starts.get(key, -1) for key in self._keys], self._counts)
        within = np.arange(len(found)) - np.repeat(np.cumsum([0, *self._counts[:-1]]), self._counts)
        return np.where(found < 0, -1, found + within)

    def pipeline(self, settings: Settings, device: Device = CPU) -> Pipeline:
        threads = 1 if self.task.is_row_by_row else self.task.threads
        return Pipeline(settings, device, threads, resumable=True, load=self._load, remarks=self.remarks)

    def through(
        self, process: Callable[[Iterable[Rows], int], Iterable[T]], chosen: Array | None = None
    ) -> Iterator[T]:
        """What ``process`` makes of the chosen rows, or of all, given as a stream and its length."""
        chosen = np.ones(self.task.rows, bool) if chosen is None else chosen
        numbers, stream = (
            np.flatnonzero(chosen).tolist(),
            self.heartbeat.not_timing(map(self._noted, self._read(chosen))),
        )
        self.rows_read += len(numbers)
        if self.task.is_row_by_row or self.blamed:
            ones = zip(numbers, (one for rows in stream for one in rows.each()), strict=True)
            stream = (one.holding([Failure(self.blamed[k])]) if k in self.blamed else one for k, one in ones)
        if not self.task.is_row_by_row:
            yield from self.heartbeat.timing(process(stream, len(numbers)))
            return
        for number, one in zip(numbers, stream, strict=True):
            self.heartbeat.announce(None if number in self.blamed else number)
            yield from self.heartbeat.timing(process([one], 1))
            self.heartbeat.announce(None)

    def _read(self, chosen: Array) -> Iterator[Rows]:
        start = 0
        for source, segment in self.task.reads:
            wanted = chosen[start : start + segment.rows]
            start += segment.rows
            if isinstance(source, Files) and wanted.any():
                some = source.only([name for name, is_wanted in zip(source.names, wanted, strict=True) if is_wanted])
                yield from rows_of(some, 0, len(some.names), Bookmark(), self.settings)
            elif wanted.any():
                hasher, row = contents.RowHasher(), 0
                stream = rows_of(source, segment.start, segment.stop, Bookmark(*segment.mark), self.settings)
                for rows in numbered(hasher.hashing(stream), segment.start):
                    are_wanted = wanted[row : row + len(rows)]
                    row += len(rows)
                    yield from [rows] if are_wanted.all() else rows.where(are_wanted)
                self._ranges[segment.keys()[0]] = hasher.digest()

    def _noted(self, rows: Rows) -> Rows:
        if isinstance(self.settings.mask, Folder):
            self._masked += names_of(rows)
        return rows

    def _load(self, location: str) -> bytes | Path:
        state = "" if is_url(location) else contents.as_text(stamp(location))  # first, so that a later change shows
        self._files[location] = state, None
        content = load(location)
        self._files[location] = state, contents.digest_of(content)
        return content

    def receipt(self, schema: pa.Schema, errors: pa.ChunkedArray) -> Receipt:
        old = self.before or Receipt([], [], [], [], {}, {}, "", 0, 0, 0)
        kept = {key: item for key, *item in zip(old.keys, old.stamps, old.digests, strict=True) if item[0]}
        items: list[Sequence[str | None]] = []  # a stamp and a digest for each
        for source, segment in self.task.reads:
            if not isinstance(source, Files):
                (key,), (state,) = segment.keys(), contents.stamps_of(source, segment)
                items.append((state, self._ranges[key]) if key in self._ranges else kept[key])
                continue
            for key, name in zip(segment.keys(), source.names, strict=True):
                location = source.locate(name)
                if not (seen := self._files.pop(location, None)) and key in kept:
                    items.append(kept[key])
                    continue
                state, content = seen or ("", contents.file_digest(location))  # a blamed row has not been read
                # Scores that are kept must be of the same image as those that are added to them.
                if content and key in kept and kept[key][1] not in (None, content):
                    raise UnreadableError(f"{source.name}/{name} changed while the job was running")
                items.append((state or contents.as_text(source.stamp(name)), content))
        stamps, digests = map(list, zip(*items, strict=True))
        linked = old.linked if kept else {}
        for file, (_, content) in self._files.items():  # such as masks
            if content and file in linked and linked[file][1] not in (None, content):
                raise UnreadableError(f"{file} changed while the job was running")
        masks = old.masks if kept else {}
        if isinstance(folder := self.settings.mask, Folder):
            masks = masks | {
                file: one for one in self._masked for file in folder.candidates(one) if file in self._files
            }
        recipes, counts = self.task.recipes, summary(schema, errors)
        return Receipt(self._keys, self._counts, stamps, digests, linked | self._files, recipes, *counts, masks)


def summary(schema: pa.Schema, errors: pa.ChunkedArray) -> tuple[str, int, int, int]:
    """For a receipt: a hash of the columns' types, and the counts of failed rows."""
    texts = errors.drop_null().to_pylist()
    types = digest(repr([(column.name, str(column.type).replace("element:", "item:")) for column in schema]).encode())
    return types, len(texts), sum(bool(RETRYABLE.search(t)) for t in texts), sum(t.startswith(CRASHED) for t in texts)
