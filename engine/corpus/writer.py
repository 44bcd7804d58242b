"""What a resumable job makes of its rows."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any, ClassVar

import pyarrow as pa

from pixmetrics.corpus.part import Part, Task
from pixmetrics.pipeline.settings import Settings
from pixmetrics.results.manifest import Manifest, Segment
from pixmetrics.sources.base import Source


@dataclass(frozen=True)
class PartWriter(ABC):
    settings: Settings
    device: str
    kind: ClassVar[str]
    noun: ClassVar[str] = "images"
    decodes: ClassVar[bool] = True
    """If not, no image can crash it, and threads are enough."""
    uses_seed: ClassVar[bool] = False
    """Apart from its metrics."""

    @property
    def multiple(self) -> int:
        """Rows written for each row read."""
        return 1

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """All that decides its rows and columns."""

    @abstractmethod
    def divide(
        self, segments: list[Segment], sources: dict[int, Source], manifest: Manifest
    ) -> Iterator[list[Segment]]:
        """Cut new rows into parts, in a way that does not depend on who will do them."""

    @abstractmethod
    def write(self, part: Part, file: IO[bytes]) -> tuple[pa.Schema, pa.ChunkedArray]:
        """Make one part. Returns its schema and its ``error`` column."""

    def check(self, tasks: list[Task], manifest: Manifest) -> None:  # noqa: B027
        """Say or refuse what the user should know of, before anything is changed."""

    def clear(self, manifest: Manifest) -> None:  # noqa: B027
        """The folder is about to change: remove what was derived from it."""


def cut(segments: Iterable[Segment], stops: Iterable[int]) -> Iterator[list[Segment]]:
    """The rows of ``segments``, in parts that end at these rising counts. The last is the count of them all."""
    waiting, segment, used = iter(segments), Segment(0, 0, 0), 0
    for start, stop in itertools.pairwise([0, *stops]):
        part = []
        while start < stop:
            if used == segment.rows:
                segment, used = next(waiting), 0
            count = min(stop - start, segment.rows - used)
            part.append(segment.cut(used, used + count))
            start, used = start + count, used + count
        yield part
