"""Finding the images of chosen rows again.

A result may come from anyone. So its names lead only to images within their source, and to no URL that the user has
not named too.
"""

import contextlib
import itertools
import json
import os
import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.text import counted, listed, warn
from pixmetrics.corpus.contents import file_digest
from pixmetrics.curation.chosen import Chosen
from pixmetrics.images.decode import is_image
from pixmetrics.kernels.team import Array
from pixmetrics.pipeline.settings import Settings
from pixmetrics.results.manifest import NAME, Manifest, digest
from pixmetrics.results.parts import file_digests
from pixmetrics.results.reading import Result
from pixmetrics.results.tables import FEATURE_KEY
from pixmetrics.sources.base import Bookmark, Reading, RowCount, Shard, Source, rows_of
from pixmetrics.sources.columns import FILE
from pixmetrics.sources.files import Files
from pixmetrics.sources.folders import IMAGE_SUFFIXES, SHARD_SUFFIXES
from pixmetrics.sources.frames import HELD
from pixmetrics.sources.inputs import Inputs, local_path
from pixmetrics.sources.memory import MEMORY, ArrayFile
from pixmetrics.sources.shards import NamedShard
from pixmetrics.sources.storage import Stamp, is_url, public
from pixmetrics.sources.tables import Table

_BESIDE = ("cls", "json", "txt")  # the members of an archive that are copied as columns


class Origins:
    """The sources of a result. ``images`` is what the user has said of them: paths and URLs, or the images."""

    def __init__(self, result: Result, images: Any, settings: Settings) -> None:
        self.result, self.settings = result, settings
        items = [] if images is None else images if isinstance(images, list | tuple) else [images]
        are_places = all(isinstance(item, str | os.PathLike) for item in items)
        self.places = [local_path(os.fspath(item)) for item in items] if are_places else []
        self.held = {} if are_places else {source.name: source for source in Inputs(images, settings).sources}
        folder = Path(result.name)
        plan = Manifest.read(folder) if result.files and (folder / NAME).exists() else None
        self.entries = {entry.name: entry for entry in plan.sources.values()} if plan else {}
        self.is_checked = bool(plan and plan.kind == "scores" and plan.format > 1)
        self.digests = file_digests(folder) if self.is_checked else {}

    def chosen(self, name: str, ids: list[str], numbers: Array, *, is_only: bool) -> Chosen:
        whole = self._open(name, ids, is_only)
        reading: Reading = self.settings
        image, features = "image", dict[str, Any]()
        with whole.reporting_errors():
            found = whole.count_rows(reading)
            if isinstance(whole, Table):
                layout = whole.layout(reading)
                keep = [n for n in layout.schema.names if n != layout.image or not (layout.shape or layout.is_list)]
                reading, image = replace(reading, keep=tuple(keep)), layout.image
                features = json.loads((layout.schema.metadata or {}).get(FEATURE_KEY, "{}")).get("info", {})
                found = found._replace(carried=whole.layout(reading).carried)
            elif found.endings:
                reading, found = _with_partners(whole, reading, found)
            known = {one: place for place, one in enumerate(_ids_of(whole, found, reading))}
        _require_all(name, [one for one in ids if one not in known])
        places = np.array([known[one] for one in ids])
        columns = found.carried or pa.schema([])
        columns = columns if image in columns.names else columns.insert(0, pa.field(image, FILE))
        order, state = places.argsort(), _state(whole, len(ids) / found.rows)
        own = features.get("features") or {}
        return Chosen(
            name, whole.location, whole, reading, found, places[order], numbers[order], image, columns, own, state
        )

    def _open(self, name: str, ids: list[str], is_only: bool) -> Source:
        if name in self.held:
            return self.held[name]
        if (held := HELD.get(self.result.settings.get(f"held as {name}", ""))) is not None and not self.places:
            return replace(Inputs(held, self.settings).sources[0], name=name)
        is_held = name.partition(" (")[0] == MEMORY and not (self.places or Path(name).exists())
        require(not is_held, "these images were scored from memory: pass them to pixmetrics.select as images")
        location = self._location(name, is_only)
        if Path(location).is_file() or (is_url(location) and public(location).lower().endswith(SHARD_SUFFIXES)):
            is_shard = public(location).lower().endswith(SHARD_SUFFIXES)  # and no list, which could lead anywhere
            shard = Inputs(location, self.settings).sources[0] if is_shard else ArrayFile.of(location, self.settings)
            if not isinstance(shard, Shard):
                raise PixmetricsError(f"{location} is not a folder or a shard of images")
            is_same = not self.is_checked or shard.stamp[0] == self.entries[name].bytes
            require(is_same, f"{location} has changed since it was scored: score it again")
            return replace(shard, name=name)  # ids such as FILE#ROW come from the name
        return self._files(name, location, ids)

    def _location(self, name: str, is_only: bool) -> str:
        if not self.places:
            named = [self.entries[name].location] if name in self.entries else []
            guesses = [*named, name, str(Path(self.result.name).parent / name)]
            is_remote = any(is_url(guess) or guess.replace("\\", "/").startswith("//") for guess in guesses[:-1])
            require(
                not is_remote, f"{name} is on another machine, which is contacted only if you name it with --images"
            )
        else:
            parts = [part for part in name.rpartition("://")[2].replace("\\", "/").split("/") if part not in ("", ".")]
            guesses = [place for place in self.places if public(place).rstrip("/") == name.rstrip("/")]
            guesses += [name for place in self.places if is_url(place) and name.startswith(f"{place.rstrip('/')}/")]
            for tail in ("/".join(parts[k:]) for k in range(len(parts))):
                guesses += [place for place in self.places if f"/{public(place).rstrip('/')}".endswith(f"/{tail}")]
                guesses += [f"{place}/{tail}" for place in self.places if not is_url(place)]
            guesses += self.places if is_only else []
        for guess in guesses:
            if is_url(guess) or os.path.exists(guess):  # noqa: PTH110 (Path.exists can raise)
                return guess if is_url(guess) else os.path.abspath(guess)  # noqa: PTH100
        raise PixmetricsError(f"{name} has moved or gone: say where it is with --images")

    def _files(self, name: str, location: str, ids: list[str]) -> Files:
        if outside := list(filter(leads_outside, ids)):
            raise PixmetricsError(f"the id {outside[0]!r} leads outside {name}, so it is not copied")
        if is_url(location):
            found = next(
                (s for s in Inputs(f"{location.rstrip('/')}/", self.settings).sources if isinstance(s, Files)), None
            )
            _require_all(name, [one for one in ids if not found or one not in found.remote])
            assert found
            return replace(found.only(ids), name=name)
        # An id spells out the bytes of a name that are not UTF-8.
        raw = (re.sub(r"\\x([89a-f][0-9a-f])", lambda byte: chr(0xDC00 + int(byte[1], 16)), one) for one in ids)
        files = Files(name, location, list(raw), is_list=True)
        _require_all(name, [one for one in files.names if not _is_image_file(Path(files.locate(one)))])
        for one in files.names:
            stored = self.digests.get(f"{name.rstrip('/')}/{one}")
            is_same = not stored or stored == file_digest(files.locate(one))
            require(is_same, f"{files.locate(one)} has changed since it was scored: score it again")
        return files


def leads_outside(name: str) -> bool:
    path = PureWindowsPath(name)  # which takes both kinds of slash
    return bool(path.anchor) or ".." in path.parts or "\0" in name


def _is_image_file(path: Path) -> bool:
    return path.is_file() and (path.name.lower().endswith(IMAGE_SUFFIXES) or is_image(path))


def _require_all(source: str, missing: list[str]) -> None:
    if missing:
        cure = "score it again, or say where the originals are with --images"
        raise PixmetricsError(f"{source} lacks {counted(len(missing), 'chosen image')}, such as {missing[0]!r}: {cure}")


def _with_partners(archive: Source, reading: Reading, found: RowCount) -> tuple[Reading, RowCount]:
    """To read an archive with as many of the members beside its images as can be columns."""
    endings, offered = found.endings, [ending for ending in _BESIDE if ending in found.endings]
    for keep in (some for count in range(len(offered), 0, -1) for some in itertools.combinations(offered, count)):
        with contextlib.suppress(PixmetricsError):  # as for a README.txt, which is beside no image
            found, reading = archive.count_rows(replace(reading, keep=keep)), replace(reading, keep=keep)
            break
    if others := [f".{ending}" for ending in endings if ending not in reading.keep]:
        warn(f"Not copied from {archive.name}: its members that end in {listed(others)}.")
    return reading, found


def _ids_of(source: Source, found: RowCount, reading: Reading) -> list[str]:
    if isinstance(source, NamedShard):
        return source.all_ids(reading)
    return [one for rows in rows_of(source, 0, found.rows, Bookmark(), reading) for one in rows.ids]


def _state(source: Source, share: float) -> Stamp:
    """About how many bytes are chosen, and the source's version."""
    if isinstance(source, Files):
        stamps = [source.stamp(name) for name in source.names]
        return sum(size for size, _ in stamps), digest(repr(stamps).encode())
    size, version = source.stamp if isinstance(source, Shard) else (0, "")
    return int(size * share), version
