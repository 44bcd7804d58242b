"""Taking over a folder of format 1, which 0.2.0 wrote.

Its parts are left as they are. They are given receipts, which format 1 ignores, and then the manifest is replaced. So
the folder is wholly of one format or of the other, whenever this is stopped.
"""

import hashlib
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pixmetrics.core.text import warn
from pixmetrics.core.threads import in_order
from pixmetrics.corpus import contents
from pixmetrics.corpus.part import summary
from pixmetrics.corpus.planning import Planner, bases, recipe
from pixmetrics.pipeline.settings import Settings
from pixmetrics.results.manifest import FORMAT, NAME, Manifest, Segment
from pixmetrics.results.parts import Inventory, Receipt, checksum_of, errors_in, receipt_name
from pixmetrics.results.provenance import completed
from pixmetrics.sources.base import RowCount, Source
from pixmetrics.sources.files import Files
from pixmetrics.sources.storage import public

_FIRST_DEFAULTS = {"tamura": {"border": "black"}}


def inherited(settings: Settings, folder: Path) -> Settings:
    """``settings``, with the defaults that a folder was begun under for the options that the user has not named."""
    return with_defaults(settings, Manifest.read(folder)) if (folder / NAME).is_file() else settings


def with_defaults(settings: Settings, manifest: Manifest) -> Settings:
    """The manifest forgets those that the user has now overruled."""
    if manifest.format == 1:
        chosen = manifest.settings.get("metrics", ())
        manifest.defaults = {name: own for name, own in _FIRST_DEFAULTS.items() if name in chosen}
    options, kept = dict(settings.options), {}
    for group, own in manifest.defaults.items():
        if group in options:
            unnamed = {name: value for name, value in own.items() if (group, name) not in settings.named}
            options[group] = replace(options[group], **unnamed)
            kept[group] = {name: value for name, value in own.items() if getattr(options[group], name) == value}
    manifest.defaults = kept
    return replace(settings, options=options)


def convert(planner: Planner, given: list[Source]) -> dict[str, list[Segment]]:
    """Make the plan one of the present format, in memory. Returns the parts whose rows can be kept, as they are."""
    manifest, inventory = planner.manifest, Inventory(planner.manifest)
    sound = {part for part in inventory.present if inventory.is_sound(part)}
    used = {segment.source for part in sound for segment in manifest.parts[part]}
    files, row_counts = _files_as_planned(planner, given), _unchanged_shards(planner)
    same = row_counts.keys() | {n for n in files if _folder_version(files[n]) == manifest.sources[n].version}
    changed = (files.keys() | planner.sources.keys()) - same
    for number in sorted(changed & used):
        planner.losses.append(f"{manifest.sources[number].name} has changed, and 0.2.0 did not record in which rows")

    for number in files.keys() - planner.sources.keys():  # lists, whose files now belong to their folders
        del manifest.sources[number]
    for number, source in planner.sources.items():
        entry = manifest.sources[number]
        entry.bytes, entry.version = source.identity() if number in row_counts else (0, "")
        if number in row_counts:
            entry.passed_over = row_counts[number].passed_over or int(not entry.rows)
    folders = {source.location: number for number, source in planner.sources.items()}

    def converted(old: Segment) -> Iterator[Segment]:
        if old.source in row_counts:
            yield old._replace(mark=row_counts[old.source].bookmark_before(old.start))
        elif old.source in same:
            for location, run in itertools.groupby(files[old.source][old.start : old.stop], lambda f: f[0].location):
                names = [name for _, name in run]
                yield Segment(folders[location], old.start, old.start + len(names), (), names)
        elif old.source not in changed:  # it is no longer named, which the planner will find
            yield old

    kept = sorted(name for name in sound if all(segment.source in same for segment in manifest.parts[name]))
    parts = {name: [new for old in part for new in converted(old)] for name, part in manifest.parts.items()}
    manifest.parts = {name: part for name, part in parts.items() if part}
    # A user's metric had no version, so it is taken to be what it is now.
    manifest.format, settings = FORMAT, completed(manifest.settings)
    if "versions" in settings:
        now = planner.writer.record()["versions"]
        settings["versions"] = {name: settings["versions"].get(name, now.get(name)) for name in settings["metrics"]}
    manifest.settings = settings
    manifest.recipes = {name: recipe(basis) for name, basis in bases(planner.writer, settings)}
    return {name: manifest.parts[name] for name in kept}


def receipts(planner: Planner, old: Manifest, parts: dict[str, list[Segment]], workers: int) -> dict[str, Receipt]:
    """For those parts of the converted manifest, by name. Each of their images is read once, for its digest."""
    reading, plan_hashes = replace(planner.writer.settings, keep=tuple(old.settings["keep"])), old.plan_hashes()
    if sum(segment.rows for part in parts.values() for segment in part) > 10_000:
        warn(f"{old.folder} was written by 0.2.0. Its images are read once, so that later changes can be found.")

    def make(part: str) -> tuple[str, Receipt]:
        receipt = Receipt([], [], [], [], {}, old.recipes, *summary(*errors_in(old.folder / part)))
        for segment in parts[part]:
            source, keys = planner.sources[segment.source], segment.keys()
            receipt.keys += keys
            receipt.counts += [segment.rows // len(keys)] * len(keys)
            receipt.stamps += contents.stamps_of(source, segment)
            receipt.digests += [contents.item_digest(source, segment, item, reading) for item in range(len(keys))]
        return receipt_name(part, checksum_of(old.folder / part), plan_hashes[part]), receipt

    return dict(in_order(make, parts, workers))


def _unchanged_shards(planner: Planner) -> dict[int, RowCount]:
    """They are counted again, for marks as this release sets them. One that cannot be read stops the migration."""
    planned: Counter[int] = Counter()
    for segment in itertools.chain.from_iterable(planner.manifest.parts.values()):
        planned[segment.source] += segment.rows
    row_counts = {}
    for number, source in planner.sources.items():
        entry = planner.manifest.sources[number]
        if not isinstance(source, Files) and entry.rows == planned[number]:
            size, version = source.identity()
            if (size, _first_version(version)) == (entry.bytes, entry.version):
                with source.reporting_errors():
                    row_counts[number] = source.count_rows(planner.writer.settings)
    return {number: row_count for number, row_count in row_counts.items() if row_count.rows == planned[number]}


def _files_as_planned(planner: Planner, given: list[Source]) -> dict[int, list[tuple[Files, str]]]:
    """By source, the files that 0.2.0 would now find: those of a folder, or a run of files named one by one."""
    found = {}
    lists = {entry.name: number for number, entry in planner.manifest.sources.items() if number not in planner.sources}
    for number, source in planner.sources.items():
        if isinstance(source, Files) and planner.manifest.sources[number].version:
            found[number] = [(source, name) for name in source.names]
    for is_list, run in itertools.groupby(given, lambda source: isinstance(source, Files) and source.is_list):
        files = [(source, name) for source in run if is_list and isinstance(source, Files) for name in source.names]
        if files and (label := f"the list from {files[0][0].name}/{public(files[0][1])}") in lists:
            found[lists[label]] = files
    return found


def _folder_version(files: list[tuple[Files, str]]) -> str:
    stamps = ((public(name), *source.stamp(name)) for source, name in files)
    text = "".join(f"{name}\0{size}\0{_first_version(version)}\0" for name, size, version in stamps)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _first_version(version: str) -> str:
    """A local file's was only its modification time, and a user's generator had no fingerprint."""
    version = re.sub(r', "fingerprint": "\w+"', "", version)
    return re.sub(r'(^|")(-?\d+) \d+(?="|$)', r"\1\2", version)
