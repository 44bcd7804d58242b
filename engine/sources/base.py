"""What every source of images provides."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pixmetrics.core.errors import PixmetricsError, UnreadableError, one_line
from pixmetrics.pipeline.settings import Settings
from pixmetrics.sources.storage import public

READ_ROWS = 64  # encoded images that a reader holds at once


@dataclass(frozen=True)
class Rows:
    """Consecutive rows of a source."""

    sources: list[str]
    ids: list[str]
    images: Any
    """An (N, H, W, channels) array; a tuple of them; a function from a device to one; or a list with, for each
    row, a location, bytes, a PIL image, a batch of one or its error."""
    sizes: Any = None  # (N, 2) the original heights and widths, if the pixels are already prepared
    carried: Any = None  # a pyarrow.Table of the columns to keep

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice) -> "Rows":
        columns: list[Any] = [column if column is None else column[rows] for column in vars(self).values()]
        return Rows(*columns)

    def without_images(self) -> "Rows":
        return replace(self, images=None)


class Mark(NamedTuple):
    """A place from which a source can be read: a row, and where it lies in the format's own terms."""

    row: int = 0
    position: int = 0


class Survey(NamedTuple):
    rows: int
    marks: Sequence[Mark] = (Mark(),)
    carried: Any = None  # the pyarrow.Schema of the columns to keep


@dataclass(frozen=True)
class Source(ABC):
    name: str  # as the user gave it, and as results show it
    location: str  # an absolute path or a URL, which workers can open

    @abstractmethod
    def identity(self) -> tuple[int, str]:
        """The size in bytes, and text that changes when the source does."""

    @abstractmethod
    def survey(self, settings: Settings) -> Survey:
        """Count the rows without reading the images."""

    @abstractmethod
    def read(self, start: int, stop: int, mark: Mark, settings: Settings) -> Iterator[Rows]:
        """Rows ``start`` to ``stop``, which lie at or after ``mark``."""

    def provenance(self) -> dict[str, Any]:
        """What results should record about how these images were made."""
        return {}

    def excerpt(self, start: int, stop: int, name: str) -> "Source":
        """As little as a worker must be sent to read those rows, under the name that earlier runs used."""
        return replace(self, name=name)

    def row_bytes(self, start: int, stop: int, rows: int) -> Sequence[float]:
        """Roughly the stored size of each of those rows."""
        return [self.identity()[0] / rows] * (stop - start)

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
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

    stamp: tuple[int, str]

    def identity(self) -> tuple[int, str]:
        return self.stamp


def surveyed(source: Source, settings: Settings) -> Survey | UnreadableError:
    try:
        with source.blamed():
            return source.survey(settings)
    except UnreadableError as error:
        return error


def rows_of(source: Source, start: int, stop: int, mark: Mark, settings: Settings) -> Iterator[Rows]:
    """``source.read``, which must give just the rows that its survey promised."""
    count = 0
    with source.blamed():
        for rows in source.read(start, stop, mark, settings):
            count += len(rows)
            yield rows
    if count != stop - start:
        raise UnreadableError(f"{source.name} has changed since its rows were counted")
