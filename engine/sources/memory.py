"""Images that are already in memory, or that a NumPy file puts there."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pixmetrics.core.errors import require
from pixmetrics.images.arrays import as_batch, is_array
from pixmetrics.kernels.team import Array
from pixmetrics.sources.base import Bookmark, Reading, RowCount, Shard, Source
from pixmetrics.sources.rows import Pixels, Rows
from pixmetrics.sources.storage import Stamp, public, stamp

MEMORY = "memory"  # the source of images that came from no file


@dataclass(frozen=True)
class Memory(Source):
    rows: Rows

    def count_rows(self, reading: Reading) -> RowCount:
        require(not reading.keep, "images in memory have no columns to keep")
        return RowCount(len(self.rows))

    def read(self, start: int, stop: int, mark: Bookmark, reading: Reading) -> Iterator[Rows]:
        yield self.rows if stop - start == len(self.rows) else self.rows[start:stop]


def images_in(sample: Any, column: str | None) -> list[Any]:
    """The images among what a data set or a loader yields together, such as ``(images, labels)`` or a dict."""
    members = dict(sample) if hasattr(sample, "keys") else {str(k): member for k, member in enumerate(sample)}
    if column is not None and str(column) in members:
        return [members[str(column)]]
    ranks = {name: _rank(member) for name, member in members.items()}
    best = max(ranks.values(), default=1)
    found = [name for name in members if ranks[name] == best]
    require(best, f"cannot score a {type(sample).__name__} that holds no images: pass paths, PIL images or arrays")
    is_batch = not hasattr(sample, "keys") and len(found) == len(members) and best < 4
    cure = f'name the one to score, as in column="{found[0] if found else 0}"'
    require(
        is_batch or len(found) == 1, f"several members of a sample could be its images ({', '.join(found)}): {cure}"
    )
    return [members[name] for name in found]


def _rank(member: Any) -> int:
    """How surely this is images: 4 for a batch, 3 for one, 2 for a grey one or labels, 1 for a name, and 0 if not."""
    if isinstance(member, list | tuple):
        return 4 if member and _rank(member[0]) >= 3 else int(bool(member) and _rank(member[0]) > 0)
    if is_array(member):
        return min(member.ndim, 4) if member.ndim > 1 else 0
    return 3 if isinstance(member, Image.Image | bytes) else int(isinstance(member, str | PathLike))


class ArrayFile(Shard):
    """A batch of images in a .npy or .npz file."""

    @classmethod
    def of(cls, given: str, reading: Reading) -> "ArrayFile | None":
        """None if the file holds no images: it may be one of codes."""
        are_codes = reading.codes.variable or reading.codes.generator or reading.codes.shape
        if are_codes or not given.lower().endswith((".npy", ".npz")) or not Path(given).is_file():
            return None
        source = cls(public(given), str(Path(given).resolve()), stamp(given))
        with source.reporting_errors():
            return source if _image_arrays(source.location, source.stamp, reading.codes.length) else None

    def _batch(self, reading: Reading) -> Array:
        arrays = _image_arrays(self.location, self.stamp, reading.codes.length)
        name = reading.column if len(arrays) > 1 else next(iter(arrays))
        require(name in arrays, f"{self.name} has several arrays ({', '.join(arrays)}): name one with --column")
        return as_batch(arrays[str(name)], reading.image)

    def count_rows(self, reading: Reading) -> RowCount:
        require(not reading.keep, f"{self.name} has no columns to keep")
        return RowCount(len(self._batch(reading)))

    def read(self, start: int, stop: int, mark: Bookmark, reading: Reading) -> Iterator[Rows]:
        batch, file = self._batch(reading)[start:stop], Path(self.name).name
        if len(batch):
            yield Rows([self.name] * len(batch), [f"{file}#{start + k}" for k in range(len(batch))], [Pixels(batch)])


@functools.lru_cache(1)
def _image_arrays(path: str, version: Stamp, length: int) -> dict[str, Array]:
    """Empty if the file has an array of codes of that length."""
    if isinstance(loaded := np.load(path, mmap_mode="r"), np.ndarray):
        arrays = {"": loaded}
    else:
        with loaded:
            arrays = {}
            for name in loaded:
                try:
                    arrays[name] = loaded[name]
                except ValueError:  # pickled objects are never opened
                    continue
    if any(
        array.squeeze().ndim <= 2 and length in array.shape and array.dtype.kind == "f" for array in arrays.values()
    ):
        return {}
    return {name: array for name, array in arrays.items() if sum(side > 1 for side in array.shape[1:]) >= 2}
