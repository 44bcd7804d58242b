"""Whatever a user passes as ``mask``, and finding each image's own."""

import contextlib
import functools
import os
import posixpath
import uuid
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pixmetrics.core.errors import PixmetricsError, UnreadableError, one_line, require
from pixmetrics.images.arrays import is_array, to_host, unwrap
from pixmetrics.images.decode import is_image
from pixmetrics.images.masks import Shape, as_mask, drawn, read_mask
from pixmetrics.images.options import ImageOptions
from pixmetrics.kernels.team import Array
from pixmetrics.results.manifest import digest
from pixmetrics.results.parts import checksum_of
from pixmetrics.sources.base import Reading, Source
from pixmetrics.sources.files import Files, load
from pixmetrics.sources.folders import IMAGE_SUFFIXES
from pixmetrics.sources.rows import Encoded, Rows, failure
from pixmetrics.sources.shapes import plain_path, read_shapes
from pixmetrics.sources.shards import NamedShard
from pixmetrics.sources.storage import public

ALPHA = "alpha"
NO_MASK, EMPTY = "has no mask", "its mask is empty"  # how those errors begin


class ImageName(NamedTuple):
    source: str
    id: str
    file: str | None = None
    """Its location, if it is a file of its own."""

    def __str__(self) -> str:
        return f"{self.source.rstrip('/')}/{self.id}"


def names_of(rows: Rows) -> list[ImageName]:
    pieces: Sequence[object] = rows.images if len(rows.images) == len(rows) else [None] * len(rows)
    files = (p.content if isinstance(p, Encoded) and isinstance(p.content, str) else None for p in pieces)
    return list(map(ImageName, rows.sources, rows.ids, files))


class Request(NamedTuple):
    """For one image's mask."""

    name: ImageName
    place: int | None
    """The image's number among all of the job's."""
    size: tuple[int, int]
    load: Callable[[str], bytes | Path]


@dataclass(frozen=True)
class Masks(ABC):
    name: str
    """What results record. It changes when the masks do, unless they are files that are each watched."""

    @abstractmethod
    def of(self, image: Request) -> Array:
        """bool (H, W). If the image has none, the error says so."""


@dataclass(frozen=True)
class Alpha(Masks):
    def of(self, image: Request) -> Array:
        raise PixmetricsError(f"{NO_MASK}: it has no transparency")  # or the pipeline would not have asked


@dataclass(frozen=True)
class Common(Masks):
    mask: Array

    def of(self, image: Request) -> Array:
        return self.mask


@dataclass(frozen=True)
class Stack(Masks):
    """A mask for each image in turn: (N, H, W), or a .npy file of that, which is read as it is needed."""

    held: Array | str

    @property
    def array(self) -> Array:
        return _planes(np.load(self.held, mmap_mode="r")) if isinstance(self.held, str) else self.held

    def of(self, image: Request) -> Array:
        if image.place is None:
            raise PixmetricsError(f"{NO_MASK}: here an array of masks cannot be used, but a folder of them can")
        require(image.place < len(masks := self.array), f"{NO_MASK}: there are only {len(masks):,}")
        return as_mask(np.asarray(masks[image.place]))

    def require_count(self, images: int | None) -> None:
        count = len(self.array)
        require(images in (None, count), f"there are {count:,} masks for {images or 0:,} images: give one for each")


@dataclass(frozen=True)
class Named(Masks):
    """Masks that are found by their images' names."""

    @abstractmethod
    def candidates(self, image: ImageName) -> Sequence[Hashable]:
        """What would serve this image. Two images have an equal candidate only if they would share it."""


@dataclass(frozen=True)
class Folder(Named):
    """Its ``name`` is its absolute path."""

    options: ImageOptions
    job: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Listings are remembered under this, so that the next job takes them again."""

    def candidates(self, image: ImageName) -> list[str]:
        """If a subfolder is named as the image's source, the search ends there: what lies above is for other images."""
        for source in _source_ends(image):
            for name in _spellings(source, image):
                folder, stem = posixpath.split(f"{self.name}/{name}")
                files = (_listing(folder, self.job) or {}).get(stem, ())
                paths = (os.path.normpath(f"{folder}/{file}") for file in files)
                if others := [path for path in paths if not _is_the_image(path, image)]:
                    return others
            if _listing(f"{self.name}/{source}".rstrip("/"), self.job) is not None:
                break
        return []

    def of(self, image: Request) -> Array:
        found = self.candidates(image.name)
        require(found, f"{NO_MASK}: there is no {posixpath.splitext(image.name.id)[0]}.png for it in {self.name}")
        require(len(found) == 1, f"{NO_MASK}: it could be {' or '.join(found)}")
        try:
            return read_mask(image.load(found[0]), self.options)
        except Exception as cause:
            raise PixmetricsError(f"{NO_MASK} that can be used, in {found[0]}: {failure(cause).error}") from cause


@dataclass(frozen=True)
class Shapes(Named):
    by_image: dict[str, tuple[int, list[Shape]]]
    """As :func:`read_shapes` gives them."""

    def _find(self, image: ImageName) -> tuple[int, list[Shape]] | None:
        names = (name for source in _source_ends(image) for name in _spellings(source, image))
        return next((self.by_image[name] for name in names if name in self.by_image), None)

    def candidates(self, image: ImageName) -> list[int]:
        return [found[0]] if (found := self._find(image)) else []

    def of(self, image: Request) -> Array:
        if not (found := self._find(image.name)):
            raise PixmetricsError(f"{NO_MASK}: no row of the table gives it a shape")
        return drawn(found[1], *image.size)


@dataclass(frozen=True)
class CommonShapes(Masks):
    shapes: list[Shape]

    def of(self, image: Request) -> Array:
        return drawn(self.shapes, *image.size)


def require_one_each(masks: Masks | None, sources: Iterable[Source], reading: Reading) -> None:
    """Refuse, before any work, a mask whose name fits two images, or that would be scored as an image too."""
    if not isinstance(masks, Named):
        return
    by_stem = defaultdict(list)  # only names that begin alike can lead to one mask, or to each other
    for image in dict.fromkeys(image for source in sources for image in _names_in(source, reading)):
        by_stem[posixpath.basename(image.id).partition(".")[0].removesuffix("_mask")].append(image)
    for alike in (images for images in by_stem.values() if len(images) > 1):
        owners, files = dict[Hashable, ImageName](), {image.file for image in alike}
        for image in alike:
            for mask in masks.candidates(image):
                cure = 'name only the images, with a pattern such as "photos/*.jpg"'
                require(mask not in files, f"{mask} is both an image and the mask of {image}: {cure}")
                owner = owners.setdefault(mask, image)
                cure = "add their folders or their endings to the masks' names, or score them one after the other"
                require(owner == image, f"one mask could be that of {owner} or of {image}: {cure}")


def _names_in(source: Source, reading: Reading) -> list[ImageName]:
    if isinstance(source, Files):
        return [ImageName(source.name, public(name), source.locate(name)) for name in source.names]
    with contextlib.suppress(UnreadableError), source.reporting_errors():  # reading its images will report that
        if isinstance(source, NamedShard):
            return [ImageName(source.name, name) for name in source.all_ids(reading)]
    return []


def masks_of(given: Any, options: ImageOptions) -> Masks:
    """``"alpha"``; a folder of mask images, or one such image; an array or its .npy file; or a table of shapes."""
    if isinstance(given, Masks):
        return given
    if isinstance(given, str) and given == ALPHA:
        return Alpha(ALPHA)
    if isinstance(given, list | tuple) and given and all(map(is_array, given)):
        require(len({mask.shape for mask in given}) == 1, "masks of different sizes must be files in a folder")
        given = np.stack([to_host(unwrap(mask)) for mask in given])
    if is_array(given):
        return _held(_planes(to_host(unwrap(given))))
    if isinstance(given, str | os.PathLike):
        path = Path(given)
        require(path.exists() or "#" in path.name, f"there is no folder or file {str(given)!r} to take masks from")
        if path.is_dir():
            return Folder(os.path.realpath(path), options)
        try:
            if path.suffix.lower() == ".npy":
                masks = _planes(np.load(path, mmap_mode="r"))
                return _held(masks) if masks.ndim == 2 else Stack(f"array {checksum_of(path)}", str(path.resolve()))
            if is_image(path):
                return _held(read_mask(load(str(path)), options))
        except Exception as error:
            raise PixmetricsError(f"{given} cannot be read as a mask: {one_line(error)}") from error
    shapes = read_shapes(given)
    name = f"shapes {digest(ascii(shapes).encode())}"
    return CommonShapes(name, shapes) if isinstance(shapes, list) else Shapes(name, shapes)


def _held(masks: Array) -> Masks:
    name = f"array {digest(repr(masks.shape).encode() + masks.tobytes())}"
    if masks.ndim == 3:
        return Stack(name, masks)
    require((mask := as_mask(np.array(masks))).any(), "the mask is empty: it must be true, or white, inside the region")
    return Common(name, mask)


def _planes(masks: Array) -> Array:
    """(H, W) or (N, H, W), without an axis for one channel."""
    require(masks.dtype.kind in "buif", f"masks must be true and false, or numbers, not {masks.dtype}")
    masks = masks[:, 0] if masks.ndim == 4 and masks.shape[1] == 1 else masks
    masks = masks[..., 0] if masks.ndim > 2 and masks.shape[-1] == 1 else masks
    require(masks.ndim in (2, 3), f"masks must have the shape (H, W) or (N, H, W), not {masks.shape}")
    return masks


def _is_the_image(path: str, image: ImageName) -> bool:
    with contextlib.suppress(OSError):
        return image.file is not None and os.path.samefile(path, image.file)  # noqa: PTH121
    return False


def _source_ends(image: ImageName) -> Iterator[str]:
    """For the source ``data/cats``, these are ``data/cats``, ``cats`` and the empty name."""
    folders = plain_path(image.source).split("/")
    return ("/".join(folders[start:]) for start in range(len(folders) + 1))


def _spellings(source: str, image: ImageName) -> Iterator[str]:
    """The image's path from there, with its ending and without."""
    yield (name := plain_path(f"{source}/{image.id}"))
    if name.lower().endswith(IMAGE_SUFFIXES):
        yield posixpath.splitext(name)[0]


@functools.lru_cache(4096)
def _listing(folder: str, job: str) -> dict[str, list[str]] | None:
    """The images in a folder, by their names without the ending or a ``_mask`` before it. None if it is no folder."""
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir can raise)
        return None
    found = defaultdict(list)
    for name in sorted(os.listdir(folder)):  # noqa: PTH208
        if name.lower().endswith(IMAGE_SUFFIXES):
            stem = name.rpartition(".")[0]
            for key in {stem, stem.removesuffix("_mask")}:
                found[key].append(name)
    return dict(found)
