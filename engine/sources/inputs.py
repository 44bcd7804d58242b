"""Whatever a user passes, as sources."""

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.request import url2pathname

from PIL import Image

from pixmetrics.core.errors import PixmetricsError, UnreadableError, require
from pixmetrics.images.arrays import as_batch, is_array
from pixmetrics.images.decode import hold
from pixmetrics.nets.codes import Codes
from pixmetrics.sources.base import Reading, Shard, Source
from pixmetrics.sources.chunked import chunks_of, is_chunked
from pixmetrics.sources.code_files import CODE_SUFFIXES
from pixmetrics.sources.files import Files
from pixmetrics.sources.folders import IMAGE_SUFFIXES, SHARD_SUFFIXES, TABLE_SUFFIXES, find_files, is_hidden, is_wanted
from pixmetrics.sources.frames import Frame, is_frame, objects_in
from pixmetrics.sources.generated import RANDOM, Generated
from pixmetrics.sources.listings import LIST_SUFFIXES, listed_in, matching
from pixmetrics.sources.memory import MEMORY, ArrayFile, Memory, images_in
from pixmetrics.sources.packs import Pack
from pixmetrics.sources.rows import Encoded, Piece, Pixels, Rows, failure
from pixmetrics.sources.storage import Stamp, is_url, list_url, public, split_url, stamp
from pixmetrics.sources.tables import Arrow, Parquet
from pixmetrics.sources.tars import Tar
from pixmetrics.sources.zips import Zip

S = TypeVar("S", bound=Source)

_SHARDS: dict[str, type[Shard]] = {"parquet": Parquet, "pq": Parquet, "tar": Tar, "gz": Tar, "tgz": Tar, "zip": Zip}


def names_codes(given: str, reading: Reading) -> bool:
    """A table is taken for one of codes only if their column is named."""
    suffixes = CODE_SUFFIXES + TABLE_SUFFIXES if reading.codes.variable else CODE_SUFFIXES
    return given.startswith(RANDOM) or given.lower().endswith(suffixes)


def local_path(given: str) -> str:
    """A ``file://`` URL as a path. Anything else is left as it is."""
    path = given.removeprefix("file://")
    return path if path == given or os.path.lexists(path) else url2pathname(path.removeprefix("localhost"))


class Inputs:
    """The sources in a path, a URL, a PIL image, an array, or an iterable of those.

    Args:
        avoid: An output folder, in which no images are sought.
        repeats: Whether a file that is named twice is read twice.
        lazily: Leave an iterable that is not a collection to be read as it is needed, by :meth:`remaining`.
        place: Gives the context in which an array of the user's may be touched.
    """

    def __init__(
        self,
        images: Any,
        reading: Reading,
        *,
        avoid: Path | None = None,
        repeats: bool = False,
        lazily: bool = False,
        place: Callable[[Any], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext,
    ) -> None:
        self.reading, self._avoid, self._place, self._repeats = reading, avoid, place, repeats
        self.named: list[str] = []  # the paths and URLs that were given
        self.passed_over = self.repeated = 0
        if is_chunked(images):
            images = (chunk.compute() for chunk in chunks_of(images, reading.image))
        is_one = (
            is_frame(images, reading.column)
            or isinstance(images, str | bytes | os.PathLike)
            or is_array(images)
            or hasattr(images, "read")
        )
        is_many = not is_one and (isinstance(images, Iterable) or hasattr(images, "__getitem__"))
        items = images if is_many else [images]
        self._is_fleeting = not isinstance(items, Collection)  # an iterator may reuse or close what it has yielded
        self._is_alone, self._is_many = not self._is_fleeting and len(items) == 1, is_many
        self._seen: set[str] | None = None if repeats or self._is_alone else set()  # the files, by their real paths
        self._names: set[str] = set()
        self._real, self._pack = functools.cache(os.path.realpath), functools.cache(Pack.at)
        self._position = itertools.count()
        self.is_stream = lazily and self._is_fleeting and not reading.keep
        self._rest = (source for item in items for source in self._sources_in(item))
        self.sources = _gathered(itertools.islice(self._rest, 1 if self.is_stream else None))

    def remaining(self) -> Iterator[Source]:
        """Those of a stream after the first."""
        return self._rest

    def files(self) -> Iterator[str]:
        """The locations of the separate images."""
        return (source.locate(name) for source in self.sources if isinstance(source, Files) for name in source.names)

    def require_rows(self, rows: int) -> None:
        require(rows or not self.named, f"no images in {', '.join(self.named)}")

    def _sources_in(self, item: Any) -> Iterator[Source]:
        if isinstance(item, Source):
            yield item
        elif is_frame(item, self.reading.column):
            yield from self._frame(item)
        elif self._is_many and (isinstance(item, list | tuple) or hasattr(item, "keys")):
            for image in images_in(item, self.reading.column):
                yield from self._sources_in(image)
        elif isinstance(item, Codes):
            next(self._position)
            codes = os.fspath(item.codes) if isinstance(item.codes, os.PathLike) else item.codes
            yield from self._once(Generated.of(codes, item.generator, self.reading))
        elif isinstance(item, str | os.PathLike):
            next(self._position)
            yield from self._named(local_path(os.fspath(item)))
        elif piece := self._piece(item):
            ids = list(map(str, itertools.islice(self._position, len(piece))))
            yield Memory(MEMORY, "", Rows([MEMORY] * len(piece), ids, [piece]))
        else:
            yield Memory(MEMORY, "", Rows([], [], [piece]))  # an empty batch still has a shape

    def _frame(self, frame: Any) -> Iterator[Source]:
        if (objects := objects_in(frame, self.reading.column)) is None:
            yield from self._once(Frame.of(frame, self.reading.column))
        for image in objects or ():
            yield from self._sources_in(image[None] if getattr(image, "ndim", 0) == 3 else image)

    def _piece(self, item: Any) -> Piece:
        if is_array(item):
            with self._place(item):
                batch = as_batch(item, self.reading.image, single=self._is_many and item.ndim < 4)
                return Pixels(batch.copy("K") if self._is_fleeting else batch)
        if isinstance(item, Image.Image):
            held = hold(item, self.reading.image, copy=self._is_fleeting)
            return failure(held) if isinstance(held, Exception) else Encoded(held)
        content = item.read() if hasattr(item, "read") else item
        require(isinstance(content, bytes), f"cannot score a {type(item).__name__}: pass paths, PIL images or arrays")
        return Encoded(content)

    def _named(self, given: str, *, is_listed: bool = False) -> Iterator[Source]:
        if names_codes(given, self.reading):
            yield from self._once(ArrayFile.of(given, self.reading) or Generated.of(given, None, self.reading))
            return
        if not is_listed:
            self.named.append(public(given))
        # One missing image among many is that row's error; anything else missing is taken for a typing mistake.
        may_fail = not self._is_alone and public(given).lower().endswith(IMAGE_SUFFIXES)
        try:
            yield from self._remote(given, may_fail) if is_url(given) else self._local(given, may_fail, is_listed)
        except FileNotFoundError:
            raise PixmetricsError(f"no such file or folder: {public(given)!r}") from None

    def _local(self, given: str, may_fail: bool, is_listed: bool) -> Iterator[Source]:
        path = Path(given)
        if given and path.is_dir():
            names, passed_over = find_files(path, self._avoid)
            self.passed_over += passed_over
            yield from self._folder(given, Files(public(given), self._real(given), names))
        elif given.lower().endswith(LIST_SUFFIXES) and path.is_file():
            self._is_alone, self._seen = False, self._seen or (None if self._repeats else set())
            for listed in listed_in(given, self.reading.column):
                require(not listed.lower().endswith(LIST_SUFFIXES), f"{given} lists another list: {public(listed)}")
                yield from self._named(local_path(listed), is_listed=True)
        elif not (is_listed or os.path.lexists(given)) and re.search(r"[*?]" if may_fail else r"[*?[]", given):
            folder, names, passed_over = matching(given, self._avoid)
            self.passed_over += passed_over
            yield from self._folder(folder, Files(public(folder), self._real(folder), names))
        elif not (may_fail or (given and path.exists())):
            raise FileNotFoundError
        elif given.lower().endswith(SHARD_SUFFIXES):
            location = os.path.join(self._real(path.parent), path.name)  # noqa: PTH118
            yield from self._shard(given, location, stamp(location))
        else:
            yield from self._files(Files(public(str(path.parent)), self._real(path.parent), [path.name], is_list=True))

    def _remote(self, given: str, may_fail: bool) -> Iterator[Source]:
        try:
            listing = list_url(given)
        except (FileNotFoundError, UnreadableError):
            if not may_fail:
                raise
            listing = 0, "missing"
        if isinstance(listing, list):
            found = {name: (url, state) for name, url, state in listing if is_wanted(name) and not is_hidden(name)}
            self.passed_over += len(listing) - len(found)
            yield from self._folder(given, Files(public(given), given.rstrip("/"), sorted(found), found))
        elif split_url(given)[1].lower().endswith(SHARD_SUFFIXES):
            yield from self._shard(given, given, listing)
        elif self._is_new(given):
            folder, name = split_url(self._free(public(given)))
            yield Files(folder, folder, [name], {name: (given, listing)}, is_list=True)

    def _folder(self, given: str, found: Files) -> Iterator[Source]:
        """A folder's separate images come first, and then its shards."""
        shards = [name for name in found.names if name.lower().endswith(SHARD_SUFFIXES)]
        images = replace(found, names=sorted({*found.names} - {*shards})) if shards else found
        yield from self._files(images)
        copies = set()
        for folder in () if found.remote else dict.fromkeys(name.rpartition("/")[0] for name in shards):
            if pack := self._pack(f"{found.location}/{folder}".rstrip("/")):
                if folder and pack.is_copy_of(found):
                    copies.add(folder)
                else:
                    pack.inventory.require_whole(checked=())  # each shard's content is checked when it is read
        for name in shards:
            if name.rpartition("/")[0] in copies:
                self.passed_over += 1
                continue
            yield from self._shard(f"{given.rstrip('/')}/{name}", found.locate(name), found.stamp(name))

    def _files(self, files: Files) -> Iterator[Source]:
        names = self._without_masks(files) if self.reading.mask_folder and not files.remote else files.names
        if names := [name for name in names if self._seen is None or self._is_new(files.locate(name))]:
            yield replace(files, names=names)

    def _without_masks(self, files: Files) -> list[str]:
        """Masks are all that is in their folder, or if the images are there too, the files that end in ``_mask``."""
        masks = Path(str(self.reading.mask_folder))
        is_within = functools.cache(lambda folder: Path(self._real(folder)).is_relative_to(masks))

        def is_mask(path: Path) -> bool:
            return is_within(path.parent) and (not is_within(files.location) or path.stem.endswith("_mask"))

        return [name for name in files.names if not is_mask(Path(files.locate(name)))]

    def _shard(self, given: str, location: str, state: Stamp) -> Iterator[Source]:
        kind = _SHARDS.get((split_url(location)[1] if is_url(location) else given).rpartition(".")[2].lower(), Arrow)
        pack = None if kind is not Arrow or is_url(location) else self._pack(os.path.dirname(location))  # noqa: PTH120
        return self._once((pack.shard if pack else kind)(public(given), location, state))

    def _once(self, source: S) -> Iterator[S]:
        if (not source.location and source.name == MEMORY) or self._is_new(source.location or source.name):
            name = self._free(source.name)
            yield source if name == source.name else replace(source, name=name)

    def _is_new(self, location: str) -> bool:
        """A link to a file is an image of its own, but a link to a folder leads to the same ones."""
        if self._seen is None:
            return True
        folder, name = os.path.split(location)
        key = location if is_url(location) else f"{self._real(folder)}/{name}"
        is_new = key not in self._seen
        self._seen.add(key)
        self.repeated += not is_new
        return is_new

    def _free(self, name: str) -> str:
        """URLs that differ only in their queries would otherwise be called alike."""
        names = itertools.chain([name], (f"{name} ({number})" for number in itertools.count(2)))
        self._names.add(free := next(name for name in names if name not in self._names))
        return free


def _gathered(sources: Iterable[Source]) -> list[Source]:
    """With each run of images in memory, or of files listed from one folder, as one source."""

    def kind(source: Source) -> object:
        is_single = isinstance(source, Memory) or (isinstance(source, Files) and source.is_list)
        return (type(source), source.name, source.location) if is_single else object()

    gathered: list[Source] = []
    for _, group in itertools.groupby(sources, kind):
        run: list[Any] = list(group)
        if len(run) > 1 and isinstance(run[0], Memory):
            run[0] = replace(run[0], rows=Rows.join([source.rows for source in run if source.rows] or [run[0].rows]))
        elif len(run) > 1:
            run[0] = Files.join(run)
        gathered.append(run[0])
    return gathered
