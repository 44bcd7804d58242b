"""Shards that ``pack`` wrote, whose folder says what they should be."""

import functools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from pixmetrics.core.errors import UnreadableError
from pixmetrics.results.manifest import NAME, Manifest
from pixmetrics.results.parts import Inventory, checksum_of
from pixmetrics.sources.base import Bookmark, Reading
from pixmetrics.sources.files import Files
from pixmetrics.sources.rows import Rows
from pixmetrics.sources.storage import Stamp
from pixmetrics.sources.tables import Arrow


@dataclass(frozen=True)
class Packed(Arrow):
    checksums: frozenset[str]
    """Those for which it has a receipt."""

    def read(self, start: int, stop: int, mark: Bookmark, reading: Reading) -> Iterator[Rows]:
        """Whoever reads the first row checks the whole shard meanwhile, so that a job does so once."""
        if start:
            yield from super().read(start, stop, mark, reading)
            return
        with ThreadPoolExecutor(1) as beside:
            checksum = beside.submit(_checksum, self.location, self.stamp)
            yield from super().read(start, stop, mark, reading)
            if checksum.result() not in self.checksums:
                raise UnreadableError(f"{self.name} is damaged: run its pack again, which mends it")


@functools.lru_cache(64)
def _checksum(location: str, version: Stamp) -> str:
    return checksum_of(location)


class Pack:
    """A local folder that ``pack`` wrote."""

    def __init__(self, manifest: Manifest) -> None:
        self.inventory = Inventory(manifest)
        self._checksums: dict[str, frozenset[str]] = {}
        for version in self.inventory.receipts:
            part, _, checksum = version.rpartition(".")
            self._checksums[part] = self._checksums.get(part, frozenset()) | {checksum}

    @classmethod
    def at(cls, folder: str) -> "Pack | None":
        is_ours = Path(folder, NAME).is_file() and b'"kind": "packed' in Path(folder, NAME).read_bytes()[:200]
        return cls(Manifest.read(Path(folder))) if is_ours else None

    def is_copy_of(self, found: Files) -> bool:
        """Whether all that it was made from is among what was found in a folder, and would be counted twice."""
        paths = [f"{found.locate(name)}/" for name in found.names]
        origins = (f"{entry.location}/" for entry in self.inventory.manifest.sources.values() if entry.rows)
        own = f"{self.inventory.manifest.folder}/"
        return all(any(p.startswith(origin) and not p.startswith(own) for p in paths) for origin in origins)

    def shard(self, name: str, location: str, version: Stamp) -> Arrow:
        part = Path(location).name
        if self.inventory.manifest.format == 1 or part not in self.inventory.present:
            return Arrow(name, location, version)
        return Packed(name, location, version, self._checksums.get(Path(part).stem, frozenset()))
