"""Whatever a user passes, as a list of sources."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from PIL import Image

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.images.arrays import as_batch, is_array
from pixmetrics.images.decode import hold
from pixmetrics.images.options import ImageOptions
from pixmetrics.nets.options import Codes
from pixmetrics.pipeline import devices
from pixmetrics.pipeline.settings import Settings
from pixmetrics.sources.base import Rows, Shard, Source
from pixmetrics.sources.code_files import CODE_SUFFIXES
from pixmetrics.sources.folders import IMAGE_SUFFIXES, SHARD_SUFFIXES, TABLE_SUFFIXES, find_files, is_hidden, is_wanted
from pixmetrics.sources.generated import RANDOM, Generated
from pixmetrics.sources.loose import Loose
from pixmetrics.sources.storage import filesystem, is_url, public, stamp

MEMORY = "memory"  # the source of images that came from no file


def names_codes(given: str, settings: Settings) -> bool:
    """A table is taken for one of codes only if their column is named."""
    return given.startswith(RANDOM) or given.lower().endswith(
        CODE_SUFFIXES + TABLE_SUFFIXES * bool(settings.codes.variable)
    )


class Inputs:
    """The sources in a path, a URL, a PIL image, an array, or an iterable of those. ``avoid`` is an output folder."""

    def __init__(self, images: Any, settings: Settings, avoid: Path | None = None) -> None:
        options = settings.image
        self.sources: list[Source] = []
        self.passed_over = 0
        self.named: list[str] = []  # the paths and URLs that were given
        self._singles: Loose | None = None  # the run of single images that is being collected
        self.home, self.model = devices.CPU, None  # where the arrays are, and one whose library results take after
        if is_array(images):
            batch = self._batch(images, options, single=False)
            rows = Rows([MEMORY] * len(batch), list(map(str, range(len(batch)))), batch)
            self.sources.append(Loose(MEMORY, "", rows, {}))
            return
        alone = (
            isinstance(images, str | bytes | os.PathLike) or hasattr(images, "read") or not isinstance(images, Iterable)
        )
        items = [images] if alone else images
        fleeting = not isinstance(items, Collection)  # an iterator may reuse or close what it has yielded
        for index, item in enumerate(items):
            if isinstance(item, Codes) or (
                isinstance(item, str | os.PathLike) and names_codes(os.fspath(item), settings)
            ):
                codes, module = vars(item).values() if isinstance(item, Codes) else (item, None)
                codes = os.fspath(codes) if isinstance(codes, os.PathLike) else codes
                self.sources.append(Generated.of(codes, module, settings))
                self._singles = None
            elif isinstance(item, str | os.PathLike):
                given = os.fspath(item).removeprefix("file://")
                self.named.append(public(given))
                self._add_url(given) if is_url(given) else self._add_path(
                    given, not fleeting and len(items) == 1, avoid
                )
            elif is_array(item):
                self._add_single(MEMORY, str(index), self._batch(item, options, single=True, copy=fleeting))
            elif isinstance(item, Image.Image):
                self._add_single(MEMORY, str(index), hold(item, options, copy=fleeting))
            elif isinstance(content := item.read() if hasattr(item, "read") else item, bytes):
                self._add_single(MEMORY, str(index), content)
            else:
                raise PixmetricsError(f"cannot score a {type(item).__name__}: pass paths, PIL images or arrays")

    def _batch(self, array: Any, options: ImageOptions, *, single: bool, copy: bool = False) -> Any:
        home = devices.home_of(array)
        if self.model is None or (home.is_gpu and not self.home.is_gpu):
            self.home, self.model = home, array
        require(home.index in (None, self.home.index), "the images are on different GPUs: score each GPU's in turn")
        with self.home.active():
            batch = as_batch(array, options, single=single)
            return batch.copy("K") if copy else batch

    def files(self) -> Iterator[str]:
        """The paths of the separate images."""
        lists = (source.rows.images for source in self.sources if isinstance(source, Loose))
        return (image for images in lists if isinstance(images, list) for image in images if isinstance(image, str))

    def require_rows(self, rows: int) -> None:
        require(rows or not self.named, f"no images in {', '.join(self.named)}")

    def _add_path(self, given: str, alone: bool, avoid: Path | None) -> None:
        path = Path(given)
        if given and path.is_dir():
            names, passed_over = find_files(path, avoid)
            self.passed_over += passed_over
            self._add_folder(given, str(path.resolve()), names, {})
            return
        # One missing image among many is that row's error; anything else missing is taken for a typing mistake.
        may_fail = not alone and given.lower().endswith(IMAGE_SUFFIXES)
        require(may_fail or (given and path.exists()), f"no such file or folder: {given!r}")
        if given.lower().endswith(SHARD_SUFFIXES):
            self._add_shard(given, str(path.parent.resolve() / path.name), None)
        else:
            self._add_single(str(path.parent), path.name, str(path.absolute()))

    def _add_url(self, given: str) -> None:
        store, path = filesystem(given)
        try:
            details = {"type": "directory"} if given.endswith("/") else store.info(path)
            listing = store.find(path, detail=True) if details["type"] == "directory" else None
        except FileNotFoundError:
            raise PixmetricsError(f"no such file or folder: {public(given)!r}") from None
        except Exception as error:
            raise PixmetricsError(public(f"cannot open {given}: {one_line(error)}")) from error
        if listing is not None:
            found = {name.removeprefix(path.rstrip("/")).lstrip("/"): entry for name, entry in listing.items()}
            names = sorted(name for name in found if is_wanted(name) and not is_hidden(name))
            self.passed_over += len(found) - len(names)
            self._add_folder(given, given.rstrip("/"), names, found)
        elif public(given).lower().endswith(SHARD_SUFFIXES):
            self._add_shard(given, given, details)
        else:
            folder, _, name = public(given).rpartition("/")
            self._add_single(folder, name, given).stamps[given] = stamp(given, details)

    def _add_folder(self, given: str, location: str, names: list[str], details: dict[str, Any]) -> None:
        """A folder's separate images come first, and then its shards."""
        self._singles = None
        if images := [name for name in names if not name.lower().endswith(SHARD_SUFFIXES)]:
            rows = Rows([public(given)] * len(images), list(map(public, images)), [f"{location}/{n}" for n in images])
            stamps = {f"{location}/{name}": stamp(name, details[name]) for name in images} if details else {}
            self.sources.append(Loose(public(given), location, rows, stamps))
        for name in names:
            if name.lower().endswith(SHARD_SUFFIXES):
                self._add_shard(f"{given.rstrip('/')}/{name}", f"{location}/{name}", details.get(name))

    def _add_shard(self, given: str, location: str, details: dict[str, Any] | None) -> None:
        from pixmetrics.sources.archives import Tar, Zip
        from pixmetrics.sources.tables import Arrow, Parquet

        kinds: dict[str, type[Shard]] = {
            "parquet": Parquet,
            "pq": Parquet,
            "tar": Tar,
            "gz": Tar,
            "tgz": Tar,
            "zip": Zip,
        }
        kind = kinds.get(public(given).rpartition(".")[2].lower(), Arrow)
        self.sources.append(kind(public(given), location, stamp(location, details)))
        self._singles = None

    def _add_single(self, source: str, name: str, image: Any) -> Loose:
        if self._singles is None:
            self._singles = Loose(f"the list from {public(source)}/{public(name)}", "", Rows([], [], []), {})
            self.sources.append(self._singles)
        rows = self._singles.rows
        rows.sources.append(public(source))
        rows.ids.append(public(name))
        rows.images.append(image)
        return self._singles
