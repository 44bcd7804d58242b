"""Whatever a user passes as ``mask``, and finding each image's own."""

import contextlib
import functools
import os
import posixpath
import uuid
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.images.arrays import is_array, to_host, unwrap
from pixmetrics.images.decode import is_image
from pixmetrics.images.masks import Shape, as_mask, drawn, read_mask
from pixmetrics.images.options import ImageOptions
from pixmetrics.kernels.team import Array
from pixmetrics.results.manifest import digest
from pixmetrics.results.parts import checksum_of
from pixmetrics.sources.files import load
from pixmetrics.sources.folders import IMAGE_SUFFIXES
from pixmetrics.sources.rows import failure
from pixmetrics.sources.shapes import read_shapes

ALPHA = "alpha"
NO_MASK, EMPTY = "has no mask", "its mask is empty"  # how those errors begin


class Wanted(NamedTuple):
    """The image whose mask is sought."""

    source: str
    id: str
    place: int | None
    """Among all the job's images."""
    size: tuple[int, int]
    load: Callable[[str], bytes | Path]


@dataclass(frozen=True)
class Masks(ABC):
    name: str
    """What results record. It changes when the masks do, unless they are files that are each watched."""

    @abstractmethod
    def of(self, image: Wanted) -> Array:
        """bool (H, W). If the image has none, the error says so."""


@dataclass(frozen=True)
class Alpha(Masks):
    def of(self, image: Wanted) -> Array:
        raise PixmetricsError(f"{NO_MASK}: it has no transparency")  # or the pipeline would not have asked


@dataclass(frozen=True)
class Common(Masks):
    mask: Array

    def of(self, image: Wanted) -> Array:
        return self.mask


@dataclass(frozen=True)
class Stack(Masks):
    """A mask for each image in turn: (N, H, W), or a .npy file of that, which is read as it is needed."""

    held: Array | str

    @property
    def array(self) -> Array:
        return _planes(np.load(self.held, mmap_mode="r")) if isinstance(self.held, str) else self.held

    def of(self, image: Wanted) -> Array:
        require(image.place is not None, f"{NO_MASK}: here an array of masks cannot be used, but a folder of them can")
        require(int(image.place or 0) < len(masks := self.array), f"{NO_MASK}: there are only {len(masks):,}")
        return as_mask(np.asarray(masks[image.place]))

    def require_count(self, images: int | None) -> None:
        count = len(self.array)
        require(images in (None, count), f"there are {count:,} masks for {images or 0:,} images: give one for each")


@dataclass(frozen=True)
class Folder(Masks):
    """Its ``name`` is its absolute path."""

    options: ImageOptions
    visit: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Listings are remembered under this, so that the next job takes them again."""

    def of(self, image: Wanted) -> Array:
        for name in _names(image):
            folder, stem = posixpath.split(name)
            found = [
                f"{self.name}/{folder}/{file}" for file in _listing(f"{self.name}/{folder}", self.visit).get(stem, ())
            ]
            if found := [os.path.normpath(path) for path in found if not _is_the_image(path, image)]:
                require(len(found) == 1, f"{NO_MASK}: it could be {' or '.join(found)}")
                try:
                    return read_mask(image.load(found[0]), self.options)
                except Exception as cause:
                    raise PixmetricsError(
                        f"{NO_MASK} that can be used, in {found[0]}: {failure(cause).error}"
                    ) from cause
        raise PixmetricsError(f"{NO_MASK}: there is no {posixpath.splitext(image.id)[0]}.png in {self.name}")


@dataclass(frozen=True)
class Shapes(Masks):
    by_image: dict[str | None, list[Shape]]
    """By id, or under None for every image."""

    def of(self, image: Wanted) -> Array:
        shapes = self.by_image.get(None) or next(filter(None, map(self.by_image.get, _names(image))), None)
        require(shapes, f"{NO_MASK}: no row of the table gives it a shape")
        return drawn(shapes or (), *image.size)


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
    return Shapes(f"shapes {digest(ascii(shapes).encode())}", shapes)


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


def _is_the_image(path: str, image: Wanted) -> bool:
    with contextlib.suppress(OSError):
        return os.path.samefile(path, f"{image.source}/{image.id}")  # noqa: PTH121
    return False


def _names(image: Wanted) -> Iterator[str]:
    """The ends of an image's path that hold its whole id, from the longest. Each comes with its ending, and without."""
    folders = [name for name in image.source.replace("\\", "/").split("/") if name not in ("", ".", "..")]
    own = "/".join(name for name in image.id.split("/") if name not in ("", ".", ".."))
    for start in range(len(folders) + 1):
        yield (name := "/".join([*folders[start:], own]))
        if name.lower().endswith(IMAGE_SUFFIXES):
            yield posixpath.splitext(name)[0]


@functools.lru_cache(4096)
def _listing(folder: str, visit: str) -> dict[str, list[str]]:
    """The images in a folder, by their names without the ending or a ``_mask`` before it."""
    found = defaultdict(list)
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():  # noqa: PTH112, PTH208
        if name.lower().endswith(IMAGE_SUFFIXES):
            stem = name.rpartition(".")[0]
            for key in {stem, stem.removesuffix("_mask")}:
                found[key].append(name)
    return dict(found)
