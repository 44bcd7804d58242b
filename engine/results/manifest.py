"""An output folder, and its record of what it is to hold. docs/formats.md describes both."""

import base64
import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from pixmetrics import __version__
from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.text import warn
from pixmetrics.results.output import DRAFTS, atomically
from pixmetrics.results.provenance import completed, differences
from pixmetrics.sources.base import Source
from pixmetrics.sources.storage import public

FORMAT = 1
NAME, FINISHED = "_manifest.json", "_SUCCESS"
SEAL = b"pixmetrics.part"  # in a part's metadata


class Segment(NamedTuple):
    """Rows of one source, and the mark from which to read them."""

    source: int
    start: int
    stop: int
    mark_row: int
    mark_position: int
    has_repeats: bool = False


@dataclass
class Entry:
    """A source, as it was when its parts were planned."""

    name: str
    location: str
    bytes: int
    version: str
    rows: int | None = None  # until it has been counted


@dataclass
class Manifest:
    folder: Path
    kind: str
    settings: dict[str, Any]
    sources: dict[int, Entry] = field(default_factory=dict)
    parts: dict[str, list[Segment]] = field(default_factory=dict)  # by file name
    carried: pa.Schema | None = None
    as_read: bytes | None = None  # the file, when this was made from it

    @classmethod
    def open(cls, folder: Path, kind: str, settings: dict[str, Any]) -> "Manifest":
        """The folder's manifest if it is for the same work, or a new one if the folder is free."""
        require(not folder.is_file(), f"the output {str(folder)!r} is a file, not a folder")
        # Listed first: a job beside this one writes its manifest before any part.
        is_free = not folder.exists() or all(path.name.startswith((".", "_")) for path in folder.iterdir())
        if not (folder / NAME).exists():
            is_free &= not (folder / FINISHED).exists()
            require(is_free, f"{folder} already holds other files: choose a new or empty folder")
            return cls(folder, kind, settings)
        try:
            stored = json.loads(as_read := (folder / NAME).read_bytes())
            require(stored["format"] <= FORMAT, f"{folder} was written by a newer pixmetrics ({stored['pixmetrics']})")
            require(stored["kind"] == kind, f"{folder} holds {stored['kind']}, not {kind}: choose another folder")
            changed = differences(completed(stored["settings"]), settings)
            require(not changed, f"{folder} was begun with {changed}: use those settings, or another folder")
            sources = {int(number): Entry(**entry) for number, entry in stored["sources"].items()}
            parts = {name: [Segment(*segment) for segment in segments] for name, segments in stored["parts"].items()}
            require(all(Path(name).name == name for name in parts), f"{folder / NAME} names files outside its folder")
            carried = stored["carried"] and pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored["carried"])))
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
            raise PixmetricsError(f"{folder / NAME} is damaged or is not ours: choose another folder") from error
        return cls(folder, kind, stored["settings"], sources, parts, carried, as_read)

    def is_current(self) -> bool:
        """Whether no other run has rewritten the file since this one read or saved it."""
        return self.as_read == ((self.folder / NAME).read_bytes() if (self.folder / NAME).exists() else None)

    def seal(self, name: str) -> bytes:
        """A hash of all that decides a part's rows."""
        entries = ((self.sources[segment.source], segment) for segment in self.parts[name])
        rows = [(entry.name, entry.bytes, entry.version, segment.start, segment.stop) for entry, segment in entries]
        return hashlib.sha256(json.dumps([self.settings, rows], default=str).encode()).hexdigest()[:32].encode()

    def save(self) -> None:
        record = {
            "format": FORMAT,
            "pixmetrics": __version__,
            "kind": self.kind,
            "settings": self.settings,
            "carried": None if self.carried is None else base64.b64encode(self.carried.serialize()).decode(),
            "sources": {number: vars(entry) for number, entry in self.sources.items()},
            "parts": self.parts,
        }
        if (content := json.dumps(record, default=str).encode()) != self.as_read:
            self.folder.mkdir(parents=True, exist_ok=True)
            with atomically(self.folder / NAME) as file:
                file.write(content)
            self.as_read = content

    def present(self) -> set[str]:
        """The files that are named as parts are."""
        return {path.name for path in self.folder.glob("part-*")}

    def match(self, sources: list[Source], *, redo: bool) -> tuple[dict[int, Source], set[str]]:
        """Number the sources, and take those that have changed or gone out of the plan.

        Returns the sources by number, and the parts that must now be deleted. That a changed source's finished
        parts may go, or any of a missing one's, takes ``redo``.
        """
        by_location = {entry.location: number for number, entry in self.sources.items()}
        by_name = {entry.name: number for number, entry in self.sources.items()}
        present, parts_of = self.present(), self.parts_by_source()
        numbered: dict[int, Source] = {}
        stale: set[str] = set()
        seen: dict[str, tuple[str, str]] = {}
        free = max(self.sources, default=-1) + 1
        for source in sources:
            entry = Entry(source.name, public(source.location) or source.name, *source.identity())
            if entry.location in seen:
                is_same = seen[entry.location] == (source.location, entry.version)
                require(is_same, f"two different sources would both be called {source.name}")
                continue
            seen[entry.location] = source.location, entry.version
            number = by_location.get(entry.location, by_name.get(entry.name, free))
            number = free if number in numbered else number
            free = max(free, number + 1)
            old, parts = self.sources.setdefault(number, entry), parts_of.get(number, set())
            if (old.bytes, old.version) != (entry.bytes, entry.version):
                is_finished = parts and parts <= present
                require(
                    redo or not is_finished, f"{source.name} has changed since it was read: pass --redo to do it again"
                )
                warn(f"{source.name} has changed, and is done again.")
                stale |= parts
                self.sources[number] = entry
            self.sources[number].location = entry.location
            numbered[number] = source
        for number in self.sources.keys() - numbered:
            name, parts = self.sources.pop(number).name, parts_of.get(number, set())
            cure = "name it again, or pass --redo to drop its rows"
            require(
                redo or not parts,
                f"{self.folder} is to hold the rows of {name}, which is not among the sources: {cure}",
            )
            stale |= parts
        for name in stale:
            del self.parts[name]
        return numbered, stale

    def parts_by_source(self) -> dict[int, set[str]]:
        names: dict[int, set[str]] = {}
        for name, segments in self.parts.items():
            for segment in segments:
                names.setdefault(segment.source, set()).add(name)
        return names

    def gaps(self) -> dict[int, list[tuple[int, int | None]]]:
        """The ranges of rows that no part covers, by source. An end of None is not yet known."""
        reached = dict.fromkeys(self.sources, 0)
        gaps: dict[int, list[tuple[int, int | None]]] = {}
        for number, start, stop, *_ in sorted(segment for segments in self.parts.values() for segment in segments):
            if start > reached[number]:
                gaps.setdefault(number, []).append((reached[number], start))
            reached[number] = stop
        for number, entry in self.sources.items():
            if reached[number] != entry.rows:
                gaps.setdefault(number, []).append((reached[number], entry.rows))
        return dict(sorted(gaps.items()))

    def mark_if_finished(self, whole: Collection[str]) -> bool:
        finished = not self.gaps() and self.parts.keys() == set(whole) == self.present()
        if finished:
            for draft in self.folder.glob(DRAFTS):  # left by writers that were killed
                draft.unlink(missing_ok=True)
            (self.folder / FINISHED).touch()
        else:
            (self.folder / FINISHED).unlink(missing_ok=True)
        return finished
