"""An output folder's plan: what it is to hold. docs/formats.md describes the file."""

import base64
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import xxhash

from pixmetrics import __version__
from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.files import atomically

FORMAT = 2
NAME, FINISHED = "_manifest.json", "_SUCCESS"


class Segment(NamedTuple):
    """Consecutive rows of a part, from the source with this number: a range of a shard, or separate files."""

    source: int
    start: int
    stop: int
    mark: Sequence[Any] = ()
    """Where reading a shard begins."""
    names: list[str] | None = None
    """Of the files."""

    @property
    def rows(self) -> int:
        return self.stop - self.start

    def cut(self, first: int, last: int) -> "Segment":
        return self._replace(
            start=self.start + first, stop=self.start + last, names=self.names and self.names[first:last]
        )

    def keys(self) -> list[str]:
        """Of its items, which are what can change: each file, or the whole range."""
        if self.names is None:
            return [f"{self.source} {self.start}:{self.stop}"]
        return [f"{self.source}/{name}" for name in self.names]


@dataclass
class Entry:
    """A source. Only a shard has ``bytes`` and a ``version``, which are those that it had when it was counted."""

    name: str
    location: str
    bytes: int = 0
    version: str = ""
    rows: int | None = None
    """A shard's, once they are counted. For separate files, how many have ever been planned."""
    passed_over: int = 0


@dataclass
class Manifest:
    folder: Path
    kind: str
    settings: dict[str, Any] = field(default_factory=dict)
    recipes: dict[str, str] = field(default_factory=dict)
    """For the rows as such, and for each metric: a hash of the settings that decide it."""
    defaults: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Options whose default was another when the folder was begun."""
    sources: dict[int, Entry] = field(default_factory=dict)
    parts: dict[str, list[Segment]] = field(default_factory=dict)
    """By file name."""
    carried: pa.Schema | None = None
    format: int = FORMAT
    _as_read: str | None = None  # a hash of the file

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        try:
            stored = json.loads(content := (folder / NAME).read_bytes())
            require(stored["format"] <= FORMAT, f"{folder} was written by a newer pixmetrics ({stored['pixmetrics']})")
            require(all(Path(name).name == name for name in stored["parts"]), f"{folder / NAME} names files elsewhere")
            manifest = cls(
                folder, stored["kind"], stored["settings"], format=stored["format"], _as_read=digest(content)
            )
            manifest.sources = {int(number): Entry(**entry) for number, entry in stored["sources"].items()}
            if stored["carried"]:
                manifest.carried = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored["carried"])))
            if manifest.format == 1:  # its marks are not used, since readers now count otherwise
                manifest.parts = {name: [Segment(*s[:3]) for s in part] for name, part in stored["parts"].items()}
            else:
                manifest.parts = {name: [Segment(*s) for s in part] for name, part in stored["parts"].items()}
                manifest.recipes, manifest.defaults = stored["recipes"], stored["defaults"]
            return manifest
        except PixmetricsError:
            raise
        except (ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
            raise PixmetricsError(f"{folder / NAME} is damaged or is not ours: choose another folder") from error

    @classmethod
    def open(cls, folder: Path, kind: str) -> "Manifest":
        """The folder's manifest if it is for this kind of work, or a new one if the folder is free."""
        require(not folder.is_file(), f"the output {str(folder)!r} is a file, not a folder")
        # Listed first: a job beside this one writes its manifest before any part.
        is_free = not folder.exists() or all(path.name.startswith((".", "_")) for path in folder.iterdir())
        if not (folder / NAME).exists():
            is_free &= not (folder / FINISHED).exists()
            require(is_free, f"{folder} already holds other files: choose a new or empty folder")
            return cls(folder, kind)
        manifest = cls.read(folder)
        require(manifest.kind == kind, f"{folder} holds {manifest.kind}, not {kind}: choose another folder")
        return manifest

    @property
    def suffix(self) -> str:
        return ".arrow" if self.kind.startswith("packed") else ".parquet"

    def is_current(self) -> bool:
        """Whether no other run has rewritten the file since this one read or saved it."""
        return self._as_read == (digest((self.folder / NAME).read_bytes()) if (self.folder / NAME).exists() else None)

    def save(self) -> None:
        record = {
            "format": FORMAT,
            "pixmetrics": __version__,
            **{name: getattr(self, name) for name in ("kind", "settings", "recipes", "defaults")},
            "carried": None if self.carried is None else base64.b64encode(self.carried.serialize()).decode(),
            "sources": {number: vars(entry) for number, entry in self.sources.items()},
            "parts": self.parts,
        }
        if digest(content := json.dumps(record, default=str).encode()) != self._as_read:
            with atomically(self.folder / NAME) as file:
                file.write(content)
            self._as_read = digest(content)

    def plan_hashes(self) -> dict[str, str]:
        """For each part, a hash of what it is to be: the settings, and the names of its rows."""
        settings, plan_hashes = json.dumps(self.settings, default=str), {}
        for name, part in self.parts.items():
            entries = [self.sources[segment.source] for segment in part]
            if self.format == 1:
                rows = [(e.name, e.bytes, e.version, s.start, s.stop) for e, s in zip(entries, part, strict=True)]
                plan_hashes[name] = hashlib.sha256(f"[{settings}, {json.dumps(rows)}]".encode()).hexdigest()[:32]
            else:
                names = (
                    f"{e.name}\0{'//'.join(s.names) if s.names else s[:3]}" for e, s in zip(entries, part, strict=True)
                )
                plan_hashes[name] = digest("\0".join([settings, *names]).encode(errors="surrogatepass"))
        return plan_hashes


def digest(content: bytes) -> str:
    return xxhash.xxh3_64_hexdigest(content)
