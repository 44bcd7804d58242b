"""Images that are each a file of their own, or are already in memory."""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pixmetrics.core.errors import UnreadableError, require
from pixmetrics.pipeline.settings import Settings
from pixmetrics.sources.base import Mark, Rows, Source, Survey
from pixmetrics.sources.storage import is_url, stamp


@dataclass(frozen=True)
class Loose(Source):
    rows: Rows
    stamps: dict[str, tuple[int, str]]  # of remote files, from their listing
    first: int = 0  # the number of the first of ``rows``

    @functools.cached_property
    def _files(self) -> tuple[list[int], str]:
        sizes, digest = [], hashlib.sha256()
        is_stored = isinstance(self.rows.images, list) and all(isinstance(image, str) for image in self.rows.images)
        require(is_stored, "a resumable job needs files or shards: use pixmetrics.score for images in memory")
        for name, location in zip(self.rows.ids, self.rows.images, strict=True):
            size, version = self.stamps.get(location) or stamp(location)
            sizes.append(size)
            digest.update(f"{name}\0{size}\0{version}\0".encode())
        return sizes, digest.hexdigest()[:32]

    def identity(self) -> tuple[int, str]:
        return sum(self._files[0]), self._files[1]

    def row_bytes(self, start: int, stop: int, rows: int) -> Sequence[float]:
        return self._files[0][start:stop]

    def survey(self, settings: Settings) -> Survey:
        require(not settings.keep, f"{self.name} holds separate images, which have no columns to keep")
        return Survey(len(self.rows))

    def excerpt(self, start: int, stop: int, name: str) -> "Loose":
        rows = self.rows[start:stop]
        rows = replace(rows, sources=[name] * len(rows)) if self.location else rows
        return replace(self, rows=rows, stamps={}, first=start)

    def read(self, start: int, stop: int, mark: Mark, settings: Settings) -> Iterator[Rows]:
        yield self.rows[start - self.first : stop - self.first]
        # Checked afterwards, so that the rows of a folder that went away meanwhile are not kept as failures.
        if self.location and not is_url(self.location) and not Path(self.location).is_dir():
            raise UnreadableError(f"{self.name} cannot be read: it is gone, or this machine does not see it")
