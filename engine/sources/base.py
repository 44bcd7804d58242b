"""What every source of images provides."""

import bisect
import contextlib
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import pyarrow as pa

from pixmetrics.core.errors import PixmetricsError, UnreadableError, one_line
from pixmetrics.images.options import ImageOptions
from pixmetrics.metrics.record import Metric
from pixmetrics.nets.codes import CodeOptions
from pixmetrics.sources.rows import Rows
from pixmetrics.sources.storage import Stamp, public, stamp

READ_ROWS = 64  # encoded images that a reader holds at once


@dataclass(frozen=True)
class Reading:
    """The settings that sources need."""

    image: ImageOptions
    codes: CodeOptions
    size: int | Literal["native"]
    seed: int
    column: str | None
    """Which of a table's columns holds the images."""
    keep: tuple[str, ...]
    """Columns to carry into the result."""
    root: str | None
    """The absolute folder that paths in a shard may reach, if that is not the shard's own."""
    mask_folder: str | None
    """The absolute folder of the masks, which are not to be taken for images."""

    def preparation(self) -> dict[str, Any]:
        """What decides the prepared pixels, as plain data."""
        image = {name: value for name, value in dataclasses.asdict(self.image).items() if name != "max_pixels"}
        return {"size": self.size, "options": {"image": image}}


class Bookmark(NamedTuple):
    """A place from which a source can be read: a row, and where it lies in the format's own terms."""

    row: int = 0
    position: int = 0
    has_repeats: bool = False
    """Whether some of the source's names repeat, so that a reader must tell them apart."""


class RowCount(NamedTuple):
    rows: int
    marks: Sequence[Bookmark] = (Bookmark(),)
    carried: pa.Schema | None = None
    """The types of the columns to keep."""
    passed_over: int = 0
    """Members that give no row."""
    endings: Sequence[str] = ()
    """Of an archive's members that are not images."""

    def bookmark_before(self, row: int) -> Bookmark:
        return self.marks[bisect.bisect_right(self.marks, row, key=lambda mark: mark.row) - 1]


@dataclass(frozen=True)
class Source(ABC):
    """Numbered rows, whose ids differ from each other."""

    name: str  # as the user gave it, and as results show it
    location: str  # an absolute path or a URL, which workers can open

    def identity(self) -> Stamp:
        """Of a source that is read by ranges of rows. Separate files each have their own."""
        raise PixmetricsError("a resumable job needs files or shards: use pixmetrics.score for images in memory")

    @abstractmethod
    def count_rows(self, reading: Reading) -> RowCount:
        """Count the rows without reading the images."""

    @abstractmethod
    def read(self, start: int, stop: int, mark: Bookmark, reading: Reading) -> Iterator[Rows]:
        """Rows ``start`` to ``stop``, which lie at or after ``mark``, in batches of any length."""

    def has_changed(self) -> bool:
        """Since it was listed."""
        return False

    def provenance(self) -> dict[str, Any]:
        """What results should record about how these images were made."""
        return {}

    def own_metrics(self) -> tuple[Metric, ...]:
        """Those that every table of its scores should have."""
        return ()

    @contextlib.contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Report whatever a library raises as a fault of this source."""
        try:
            yield
        except PixmetricsError:
            raise
        except Exception as error:
            raise UnreadableError(public(f"{self.name} cannot be read: {one_line(error)}")) from error


@dataclass(frozen=True)
class Shard(Source):
    """One file of many images."""

    stamp: Stamp

    def identity(self) -> Stamp:
        return self.stamp

    def has_changed(self) -> bool:
        return bool(self.stamp[1]) and stamp(self.location) != self.stamp


def count_or_error(source: Source, reading: Reading) -> RowCount | UnreadableError:
    try:
        with source.reporting_errors():
            return source.count_rows(reading)
    except UnreadableError as error:
        return error


def rows_of(source: Source, start: int, stop: int, mark: Bookmark, reading: Reading) -> Iterator[Rows]:
    """``source.read``, which must give just the rows that its count promised, and all from one version of it."""
    count = 0
    with source.reporting_errors():
        for rows in source.read(start, stop, mark, reading):
            count += len(rows)
            yield rows
        if count != stop - start or source.has_changed():
            raise UnreadableError(f"{source.name} changed while it was being read")
