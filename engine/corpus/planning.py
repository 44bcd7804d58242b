"""Bringing a folder's plan up to date with the settings and the sources of this run."""

import functools
import itertools
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from pixmetrics.core.errors import UnreadableError, require
from pixmetrics.core.text import listed
from pixmetrics.corpus.part import KEPT, ROWS
from pixmetrics.corpus.pool import Pool
from pixmetrics.corpus.writer import PartWriter
from pixmetrics.results.facts import partitions
from pixmetrics.results.manifest import Entry, Manifest, Segment, digest
from pixmetrics.results.provenance import differences
from pixmetrics.results.tables import common_columns
from pixmetrics.sources.base import Reading, RowCount, Shard, Source, count_or_error
from pixmetrics.sources.files import Files
from pixmetrics.sources.storage import public


class Planner:
    """It changes the manifest only in memory, and notes each change that would cost something that was planned."""

    def __init__(self, writer: PartWriter, manifest: Manifest, given: list[Source]) -> None:
        self.writer, self.manifest = writer, manifest
        self.losses: list[str] = []
        self.unreadable: dict[int, str] = {}  # why, by source
        self.sources = self._numbered(_merged(given))
        self._must_recount = False

    def _numbered(self, given: list[Source]) -> dict[int, Source]:
        """The sources by their numbers in the manifest, and under the names that they have there."""
        entries, numbers = self.manifest.sources, self._known_numbers(given)
        gone = sorted(entries.keys() - numbers.values()) if self.manifest.format > 1 else []
        planned = self._by_source() if gone else {}
        moved = {}
        for number in gone:
            entry, names = entries[number], (name for s in planned.get(number, []) for name in s.names or ())
            moved[_likeness(entry.name, entry.location, entry.bytes, names)] = number
        unused, sources = itertools.count(max(entries, default=-1) + 1), {}
        for place, source in enumerate(given):
            if place not in numbers:
                size, files = (0, source.names) if isinstance(source, Files) else (source.identity()[0], [])
                known = moved.pop(_likeness(source.name, source.location, size, files), None) if moved else None
                numbers[place] = next(unused) if known is None else known
                entries.setdefault(numbers[place], Entry("", "")).name = source.name
            entry = entries[numbers[place]]
            entry.location = _location(source)
            sources[numbers[place]] = source if source.name == entry.name else replace(source, name=entry.name)
        for name, other in itertools.pairwise(sorted(source.name for source in sources.values())):
            require(name != other, f"two different sources would both be called {name}")
        return sources

    def _known_numbers(self, given: list[Source]) -> dict[int, int]:
        """By their places among the given, the numbers of the sources that have a known location, or else name."""
        entries, numbers = self.manifest.sources, dict[int, int]()
        for attribute in ("location", "name") if entries else ():
            free = {getattr(entries[number], attribute): number for number in entries.keys() - numbers.values()}
            for place, source in enumerate(given):
                key = _location(source) if attribute == "location" else source.name
                if place not in numbers and key in free:
                    numbers[place] = free.pop(key)
        return numbers

    def _by_source(self) -> dict[int, list[Segment]]:
        planned = defaultdict(list)
        for segment in itertools.chain.from_iterable(self.manifest.parts.values()):
            planned[segment.source].append(segment)
        return dict(planned)

    def revise_settings(self) -> None:
        manifest = self.manifest
        old, new = manifest.settings, json.loads(json.dumps(self.writer.record(), default=str))
        for name, what in ("metrics", "the metric"), ("keep", "the kept column"):
            self.losses += [f"{what} {lost} is no longer named" for lost in old.get(name, []) if lost not in new[name]]
        if changed := old and differences({name: old[name] for name in old if name not in ("metrics", "keep")}, new):
            self.losses.append(f"it was begun with {changed}")
        if old and not differences(old, new):
            new = old  # with which the parts were made, even if this release records more
        self._must_recount = any(old.get(name) != new[name] for name in ("column", "keep"))
        before, recipes = dict(bases(self.writer, old)) if manifest.recipes else {}, {}
        for name, basis in bases(self.writer, new):
            is_same = name in before and not differences(before[name], basis)
            recipes[name] = manifest.recipes[name] if is_same else recipe(basis)
        manifest.settings, manifest.recipes = new, recipes

    def revise_rows(self, pool: Pool) -> None:
        manifest, by_source, new = self.manifest, self._by_source(), list[Segment]()
        dropped: set[int] = manifest.sources.keys() - self.sources
        for number in sorted(dropped):
            name = manifest.sources.pop(number).name
            if number in by_source:
                self.losses.append(f"{name} is not among the sources")
        row_counts = self._count_shards(pool)
        removed: dict[int, set[str]] = {}
        for number, source in sorted(self.sources.items()):
            entry, planned = manifest.sources[number], by_source.get(number, [])
            if isinstance(source, Files):
                added, removed[number] = self._changed_files(source, planned)
                first = entry.rows or 0
                entry.rows = first + len(added)
                new.append(Segment(number, first, entry.rows, (), added))
            elif row_count := row_counts.get(number):
                if sum(segment.rows for segment in planned) != row_count.rows:
                    if planned and self._has_parts(number):
                        self.losses.append(f"{entry.name} has changed")
                    dropped.add(number)
                    new.append(Segment(number, 0, row_count.rows))
                entry.bytes, entry.version = source.identity()
                entry.rows, entry.passed_over = row_count.rows, row_count.passed_over or int(not row_count.rows)

        def revised(segment: Segment) -> Segment:
            if segment.source in row_counts:
                return segment._replace(mark=tuple(row_counts[segment.source].bookmark_before(segment.start)))
            if segment.names and (gone := removed.get(segment.source)):
                names = [name for name in segment.names if name not in gone]
                return segment._replace(stop=segment.start + len(names), names=names)
            return segment

        parts = {name: [revised(s) for s in part if s.source not in dropped] for name, part in manifest.parts.items()}
        manifest.parts = {name: kept for name, part in parts.items() if (kept := [s for s in part if s.rows])}
        for part in list(self.writer.divide([segment for segment in new if segment.rows], self.sources, manifest)):
            row = part[0].start
            while (name := f"part-{part[0].source:06}-{row:010}{manifest.suffix}") in manifest.parts:
                row += 1
            manifest.parts[name] = list(map(revised, part))

    def _changed_files(self, source: Files, planned: list[Segment]) -> tuple[list[str], set[str]]:
        """The names of those that are new, and of those that have gone."""
        source.count_rows(self.writer.settings)  # which refuses columns to keep
        known = {name for segment in planned for name in segment.names or ()}
        removed = known.difference(source.names)
        # A name that ends in a slash stood for a folder that could not be listed.
        if gone := sorted(f"{source.name.rstrip('/')}/{name}" for name in removed if not name.endswith("/")):
            self.losses.append(f"{listed(gone)} {'is' if len(gone) == 1 else 'are'} not among the sources")
        return [name for name in source.names if name not in known], removed

    def _has_parts(self, number: int) -> bool:
        parts = (name for name, part in self.manifest.parts.items() if any(s.source == number for s in part))
        return any((self.manifest.folder / name).exists() for name in parts)

    def _count_shards(self, pool: Pool) -> dict[int, RowCount]:
        """Count the rows of the shards that are new or may have changed, and settle the types of the kept columns."""
        manifest, settings, wanted = self.manifest, self.writer.settings, []
        for number, source in self.sources.items():
            if not isinstance(source, Files):
                entry = manifest.sources[number]
                is_same = entry.version and source.identity() == (entry.bytes, entry.version)
                if entry.rows is None or not is_same or self._must_recount:
                    wanted.append((number, source))
        # Workers open the shards, since even their headers can take a download to reach.
        shards = [item for item in wanted if isinstance(item[1], Shard)]
        found = _count_rows([item for item in wanted if not isinstance(item[1], Shard)], settings)
        step = len(shards) // 256 + 1
        groups = [shards[start : start + step] for start in range(0, len(shards), step)]
        sources = [source for _, source in shards]
        for some in pool.map(functools.partial(_count_rows, reading=settings), groups, _lost, sources):
            found |= some

        self.unreadable = {number: str(error) for number, error in found.items() if isinstance(error, UnreadableError)}
        for number in self.unreadable:
            manifest.sources[number].version = ""  # so that it is counted again
        row_counts = {
            number: row_count for number, row_count in sorted(found.items()) if isinstance(row_count, RowCount)
        }
        stays = manifest.carried if manifest.parts and not self._must_recount else None
        manifest.carried = common_columns([stays, *(row_count.carried for row_count in row_counts.values())])
        cure = "use a new folder"
        is_same = not stays or stays == manifest.carried
        require(is_same, f"the new shards' columns to keep have other types than those in {manifest.folder}: {cure}")
        return row_counts


def bases(writer: PartWriter, record: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The settings that decide the rows as such, the kept columns, and each metric's columns."""
    options, unseeded = record.get("options", {}), {m.name for m in writer.settings.metrics if not m.uses_seed}
    own = {"metrics", "versions", "options", "keep"} | (set() if writer.uses_seed else {"seed"})
    yield ROWS, {name: record[name] for name in record.keys() - own} | {"options": {"image": options.get("image", {})}}
    yield KEPT, {"keep": record["keep"]}
    for name in record.get("metrics", ()):
        basis = {"versions": {name: record["versions"].get(name)}, "options": {name: options.get(name, {})}}
        yield name, basis if name in unseeded else basis | {"seed": record["seed"]}


def recipe(basis: dict[str, Any]) -> str:
    return digest(json.dumps(basis, sort_keys=True).encode())


def _merged(sources: list[Source]) -> list[Source]:
    """With all the files of one folder as one source."""
    groups = defaultdict(list)
    for place, source in enumerate(sources):
        groups[source.location if isinstance(source, Files) else place].append(source)
    return [Files.join(group) if len(group) > 1 else group[0] for group in groups.values()]  # type: ignore[arg-type]


def _location(source: Source) -> str:
    return public(source.location) or source.name


def _likeness(name: str, location: str, size: int, files: Iterable[str]) -> object:
    """What a source keeps when it is moved. Whether its images are the same is seen later."""
    return frozenset(files) or (PurePath(name).name, size, *partitions(public(location)).items())


def _count_rows(sources: list[tuple[int, Source]], reading: Reading) -> dict[int, RowCount | UnreadableError]:
    return {number: count_or_error(source, reading) for number, source in sources}


def _lost(sources: list[tuple[int, Source]]) -> dict[int, RowCount | UnreadableError]:
    return {number: UnreadableError(f"workers died while opening {source.name}") for number, source in sources}
