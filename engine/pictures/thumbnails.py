"""Finding the images of a result's rows again.

A result may come from anyone. So what it names is only ever opened as a local file: URLs are read, and generators
imported, only if the user names them too.
"""

import functools
import itertools
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.core.options import build
from pixmetrics.core.threads import cores, in_order
from pixmetrics.images.options import ImageOptions
from pixmetrics.metrics.builtin import FURTHER, METRICS
from pixmetrics.nets import weights
from pixmetrics.pictures.lookup import look_up
from pixmetrics.pictures.recognition import UNMASKED, Thumbnail, Wanted, thumbnails_of
from pixmetrics.pipeline.settings import GROUPS, Options, Settings
from pixmetrics.pipeline.stages import Pipeline
from pixmetrics.results.manifest import FORMAT, Manifest
from pixmetrics.results.reading import Result
from pixmetrics.sources.base import Bookmark, RowCount, Shard, Source
from pixmetrics.sources.folders import SHARD_SUFFIXES
from pixmetrics.sources.generated import RANDOM
from pixmetrics.sources.inputs import Inputs, local_path, names_codes
from pixmetrics.sources.masks import ALPHA, Masks, masks_of
from pixmetrics.sources.memory import MEMORY
from pixmetrics.sources.rows import Encoded, Rows
from pixmetrics.sources.storage import is_url, public

MOVED = "They have moved or gone: say where they are with --images."
REMOTE = "They are on another machine, which is contacted only if you give its URL with --images."
UNNAMED = "The result has no source for them: say where they are with --images."
UNSTORED = "They were scored from memory: pass them to pixmetrics.report as images."


class ImageLocations(NamedTuple):
    """What the user has said of the images: paths and URLs, images in memory, masks, and options for codes."""

    places: list[str]
    held: Any
    codes: Mapping[str, Any]
    mask: Masks | None

    @classmethod
    def of(cls, images: Any, mask: Any, options: Options) -> "ImageLocations":
        require(set(options or {}) <= {"codes"}, "only the options of codes can be set: the rest are the result's own")
        codes = (options or {}).get("codes", {})
        build("codes", GROUPS["codes"], codes)
        masks = None if mask is None else masks_of(mask, ImageOptions())
        items = [] if images is None else images if isinstance(images, list | tuple) else [images]
        if not all(isinstance(item, str | os.PathLike) for item in items):
            return cls([], images, codes, masks)
        places = [local_path(os.fspath(item)) for item in items]
        for place in places:
            require(is_url(place) or Path(place).exists(), f"no such file or folder: {place!r}")
        return cls(places, None, codes, masks)


class Finder:
    """Thumbnails for the rows of one result."""

    def __init__(self, result: Result, given: ImageLocations) -> None:
        self.result, self.given = result, given
        self.null = result.settings.get("null")
        self.multiple = self.null["n"] if self.null else math.prod(result.settings.get("tiles", ()))
        """Rows for each image."""
        mask = result.settings.get("mask")
        is_folder = mask and not _is_remote(mask) and os.path.isdir(mask)  # noqa: PTH112
        self.mask = mask if mask in (None, ALPHA) else given.mask or (mask if is_folder else None)
        self.locations: dict[str, str] = {}  # by source, as a result folder's manifest has them
        self.row_counts: dict[tuple[str, int], RowCount] = {}  # the same, by source and its size in bytes
        if result.files and (folder := Path(result.name)).is_dir():
            plan = Manifest.read(folder)
            marks = defaultdict(set)
            for segment in itertools.chain(*plan.parts.values()) if plan.format == FORMAT else ():
                marks[segment.source].add(Bookmark(*segment.mark))
            for number, entry in plan.sources.items():
                self.locations[entry.name] = entry.location
                if marks[number]:
                    self.row_counts[entry.name, entry.bytes] = RowCount(entry.rows or 0, sorted(marks[number]))

    def find(self, rows: Mapping[tuple[str, int], Wanted]) -> dict[tuple[str, int], Thumbnail]:
        """``rows`` are the result's, by their source and their place in it."""
        if self.result.settings.get("mask") and not self.mask:
            return dict.fromkeys(rows, Thumbnail(obstacle=UNMASKED))
        by_source: dict[str, dict[int, Wanted]] = defaultdict(dict)
        for (source, place), row in rows.items():
            by_source[source][place] = row
        workers = max(cores() // len(by_source), 1)  # for each source
        found = in_order(lambda name: self._from_source(name, by_source[name], workers), by_source, cores())
        return {(s, place): t for s, each in zip(by_source, found, strict=True) for place, t in each.items()}

    def _settings(self) -> Settings:
        """The result's own preparation, and the first of its built-in metrics, by which an image is recognised."""
        record = self.result.settings
        image = record.get("options", {}).get("image", {})
        # A GPU decodes otherwise, but surrogates must agree regardless.
        can_agree = image.get("jpeg") != "cuda" or self.null
        checks = [name for name in METRICS | FURTHER if name in record.get("metrics", ()) and can_agree][:1]
        options = {group: values for group, values in record.get("options", {}).items() if group in checks}
        harmless = ("variable", "length", "sd", "shape", "range", "sigma")
        codes = {name: value for name, value in record.get("codes", {}).items() if name in harmless}
        options |= {"image": image | {"jpeg": "cpu"}, "codes": codes | {**self.given.codes}}
        keywords = {name: record[name] for name in ("size", "seed", "column", "frame", "tiles") if name in record}
        return Settings.of(checks, options, **keywords, mask=self.mask, measuring=bool(checks))

    def _from_source(self, name: str, wanted: dict[int, Wanted], workers: int) -> dict[int, Thumbnail]:
        rows = {place: each.row for place, each in wanted.items()}
        obstacle = UNSTORED if name == MEMORY else REMOTE if _is_remote(name) else MOVED if name else UNNAMED
        found = dict.fromkeys(rows, Thumbnail(obstacle=obstacle))
        for location in self._locations(name):
            if not (inputs := self._inputs({place: row for place, row in rows.items() if not found[place].url})):
                break
            try:
                pipeline = Pipeline(self._settings())
                ids = {expected: rows[places[0]]["id"] for expected, places in inputs.items()}
                read = self._read(name, location, ids, pipeline.settings)
                tasks = ((one, inputs[expected]) for expected, one in read)
                for made in in_order(functools.partial(self._made, pipeline, wanted), tasks, workers):
                    found |= made
            except (PixmetricsError, OSError) as error:
                failure = Thumbnail(obstacle=f"They could not be read: {one_line(error)}.")
                found = {place: failure if t.obstacle == obstacle else t for place, t in found.items()}
        return found

    def _inputs(self, rows: dict[int, dict[str, Any]]) -> dict[int, list[int]]:
        """The places of the rows, by where their source should have their image. Surrogates and tiles share one."""
        inputs: dict[int, list[int]] = defaultdict(list)
        for place, row in rows.items():
            expected = itertools.count(place // self.multiple)
            inputs[next(k for k in expected if k not in inputs or rows[inputs[k][0]]["id"] == row["id"])].append(place)
        return inputs

    def _locations(self, source: str) -> Iterator[str | None]:
        """Where a source may be, likeliest first. None stands for the images that the user holds in memory."""
        if self.given.held is not None:
            yield None
        parts = [part for part in Path(source.rpartition("://")[2]).parts if part != Path(source).anchor]
        tails = ["/".join(parts[k:]) for k in range(len(parts))]
        guesses = [place for place in self.given.places if [Path(place).name] == parts[-1:]]
        guesses += [f"{place.rstrip('/')}/{tail}" for tail in tails for place in self.given.places]
        guesses += self.given.places
        if source and source != MEMORY:
            named = [self.locations.get(source, source), source, str(Path(self.result.name).parent / source)]
            guesses += [location for location in named if not _is_remote(location) and not _is_remote(source)]
        yield from (g for g in dict.fromkeys(guesses) if is_url(g) or g.startswith(RANDOM) or os.path.exists(g))  # noqa: PTH110 (Path.exists can raise)

    def _read(
        self, name: str, location: str | None, ids: dict[int, str], settings: Settings
    ) -> Iterator[tuple[int, Rows]]:
        sources: list[Source] = []
        if location is None:
            sources = Inputs(self.given.held, settings).sources
        elif not Path(location).is_dir() and names_codes(location, settings):
            sources = Inputs(location, self._with_generator(settings)).sources
        elif not Path(location).is_dir() and public(location).lower().endswith(SHARD_SUFFIXES):
            sources = Inputs(location, settings).sources
        else:
            for place, file in ids.items():
                path = f"{location.rstrip('/')}/{file}" if is_url(location) else str(Path(location, file).absolute())
                # An id spells out the bytes of a name that are not UTF-8.
                raw = re.sub(r"\\x([89a-f][0-9a-f])", lambda byte: chr(0xDC00 + int(byte[1], 16)), path)
                for found in [path] if is_url(location) else filter(os.path.isfile, {path, raw}):
                    yield place, Rows([name], [file], [Encoded(found)])
        for source in sources:
            row_count = self.row_counts.get((name, source.stamp[0])) if isinstance(source, Shard) else None
            yield from look_up(replace(source, name=name), ids, settings, row_count)  # FILE#ROW ids come from the name

    def _with_generator(self, settings: Settings) -> Settings:
        """The user's generator, or else DeePSiM if its weights are on this machine."""
        if settings.codes.generator or settings.codes.weights:
            return settings
        stored = self.result.settings.get("codes", {})
        cure = f"if you trust it, pass --set codes.generator={stored.get('generator')}"
        require(not stored.get("generator"), f"they came from a generator of your own; {cure}")
        weights.require_torch()
        from huggingface_hub import try_to_load_from_cache

        repository, file, revision = weights.DEEPSIM_FILE
        path = stored.get("weights") or try_to_load_from_cache(repository, file, revision=revision)
        cure = "run pixmetrics fetch deepsim, or pass --set codes.weights=FILE"
        require(
            isinstance(path, str) and not _is_remote(path) and Path(path).is_file(),
            f"their generator is not here; {cure}",
        )
        return replace(settings, codes=replace(settings.codes, weights=path))

    def _made(
        self, pipeline: Pipeline, wanted: dict[int, Wanted], task: tuple[Rows, list[int]]
    ) -> dict[int, Thumbnail]:
        """``task`` is an image, and the places of the rows that came of it."""
        one, places = task
        own, is_indexed = [wanted[place] for place in places], one.sources == [MEMORY] and one.ids[0].isdecimal()
        one = replace(one, places=[int(one.ids[0]) if is_indexed else own[0].number // self.multiple])  # for its mask
        made = thumbnails_of(pipeline, one, own, self.null)
        return {place: thumbnail for place, thumbnail in zip(places, made, strict=True) if thumbnail}


def _is_remote(location: str) -> bool:
    """Windows takes a path that starts with two slashes for a host's."""
    return is_url(location) or location.replace("\\", "/").startswith("//")
