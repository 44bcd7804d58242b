"""Whatever a user passes, as named images that can be taken in batches."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import Image

from pixmetrics.arrays import as_batch, is_array
from pixmetrics.errors import PixmetricsError, require
from pixmetrics.folders import IMAGE_SUFFIXES, find_images
from pixmetrics.kernels.team import Array
from pixmetrics.settings import ImageOptions

MEMORY = "memory"  # the source of images that came from no file


@dataclass
class Source:
    """Images that are not yet read. ``images`` is one (N, H, W, channels) array, or has an item for each row."""

    sources: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    images: Array | list[Any] = field(default_factory=list)
    passed_over: int = 0

    def add(self, source: str, names: Sequence[str], images: Iterable[Any]) -> None:
        self.sources += [_text(source)] * len(names)
        self.ids += map(_text, names)
        self.images.extend(images)


def _text(name: str) -> str:
    """A name that Arrow can store: bytes that are not UTF-8 become escapes."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def gather(images: Any, options: ImageOptions) -> Source:
    """List the rows of a path, a PIL image, an array, or an iterable of those."""
    if is_array(images):
        batch = as_batch(images, options)
        return Source([MEMORY] * len(batch), list(map(str, range(len(batch)))), batch)
    alone = isinstance(images, str | bytes | os.PathLike | Image.Image) or not isinstance(images, Iterable)
    items, found = [images] if alone else list(images), Source()
    for index, item in enumerate(items):
        if isinstance(item, str | os.PathLike):
            _add_path(found, os.fspath(item), alone=len(items) == 1)
        elif is_array(item):
            found.add(MEMORY, [str(index)], [as_batch(item, options, single=True)])
        elif isinstance(item, bytes | Image.Image):
            found.add(MEMORY, [str(index)], [item])
        else:
            raise PixmetricsError(f"cannot score a {type(item).__name__}: pass paths, PIL images or arrays")
    require(found.ids or not items, f"no images in {', '.join(map(str, items))} ({found.passed_over} other files)")
    return found


def _add_path(found: Source, given: str, *, alone: bool) -> None:
    path = Path(given)
    if given and path.is_dir():
        names, passed_over = find_images(path)
        found.add(given, names, (f"{given}/{name}" for name in names))
        found.passed_over += passed_over
        return
    # One missing image among many is that row's error; anything else missing is taken for a typing mistake.
    may_fail = not alone and given.lower().endswith(IMAGE_SUFFIXES)
    require(may_fail or (given and path.exists()), f"no such file or folder: {given!r}")
    found.add(str(path.parent), [path.name], [given])
