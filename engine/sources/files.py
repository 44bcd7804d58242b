"""Images that are each a file of their own."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pixmetrics.core.errors import UnreadableError, require
from pixmetrics.sources.base import Bookmark, Reading, RowCount, Source
from pixmetrics.sources.rows import Encoded, Rows
from pixmetrics.sources.storage import Stamp, fetch, is_url, public, stamp

_LARGEST_READ = 32 << 20  # bytes; of a larger file, the decoder reads only what it needs
_ROWS = 1024  # that are named at once


@dataclass(frozen=True)
class Files(Source):
    """Some or all of the images below a folder."""

    names: list[str]
    """Their paths within it."""
    remote: dict[str, tuple[str, Stamp]] = field(default_factory=dict)
    """By name, the URL and the stamp from a store's listing."""
    is_list: bool = False
    """Whether they were named one by one."""

    @staticmethod
    def join(sources: Sequence["Files"]) -> "Files":
        remote = {name: entry for source in sources for name, entry in source.remote.items()}
        return replace(sources[0], names=[name for source in sources for name in source.names], remote=remote)

    def locate(self, name: str) -> str:
        return self.remote[name][0] if self.remote else f"{self.location}/{name}"

    def stamp(self, name: str) -> Stamp:
        return self.remote[name][1] if self.remote else stamp(f"{self.location}/{name}")

    def only(self, names: list[str]) -> "Files":
        return replace(self, names=names, remote={name: self.remote[name] for name in names if self.remote})

    def count_rows(self, reading: Reading) -> RowCount:
        require(not reading.keep, f"{self.name} holds separate images, which have no columns to keep")
        return RowCount(len(self.names))

    def read(self, start: int, stop: int, mark: Bookmark, reading: Reading) -> Iterator[Rows]:
        for first in range(start, min(stop, len(self.names)), _ROWS):
            names = self.names[first : min(first + _ROWS, stop)]
            yield Rows([self.name] * len(names), list(map(public, names)), [Encoded(self.locate(n)) for n in names])
        # Checked afterwards, so that the rows of a folder that went away meanwhile are not kept as failures.
        if not (self.is_list or self.remote or Path(self.location).is_dir()):
            raise UnreadableError(f"{self.name} cannot be read: it is gone, or this machine does not see it")


def load(location: str) -> bytes | Path:
    """A file's content, or its path if it is large."""
    if is_url(location):
        return fetch(location)
    with open(location, "rb", buffering=0) as file:  # noqa: PTH123 (this runs for millions of files)
        return file.readall() if os.fstat(file.fileno()).st_size <= _LARGEST_READ else Path(location)
