"""A batch: rows with their names, and their images in one of a few forms."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pyarrow as pa
from PIL import Image

from pixmetrics.core.errors import PixmetricsError, one_line
from pixmetrics.images.options import ImageOptions
from pixmetrics.kernels.team import Array, namespace, on_gpu
from pixmetrics.metrics.clipping import clipped_share
from pixmetrics.metrics.record import Notes

if TYPE_CHECKING:
    from pixmetrics.nets.generating import Generator


@dataclass(slots=True)
class Encoded:
    """One image that is still to be decoded. Text is a path or a URL that is still to be read."""

    content: str | bytes | Path | Image.Image

    def __len__(self) -> int:
        return 1


@dataclass(slots=True)
class Pixels:
    """Images of one shape and type: (N, H, W, channels), on any device."""

    array: Array
    originals: Array | tuple[int, ...] | None = None
    """The heights and widths that the images first had, if those are not the array's: (N, 2), or one for all."""
    is_prepared: bool = False
    notes: Notes = field(default_factory=dict)
    """What metrics took from the images before they were prepared, on the host."""
    masks: Array | None = None
    """bool (N, H, W), true inside each image's region. They are on the host until the images are prepared."""

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, rows: slice) -> "Pixels":
        is_shared = self.originals is None or isinstance(self.originals, tuple)
        notes = {note: values[rows] for note, values in self.notes.items()}
        sizes = self.originals if is_shared else self.sizes[rows]
        masks = None if self.masks is None else self.masks[rows]
        return Pixels(self.array[rows], sizes, self.is_prepared, notes, masks)

    @staticmethod
    def join(pieces: Sequence["Pixels"], array: Array) -> "Pixels":
        """Pieces of one form, whose arrays have been joined as ``array``."""
        first = pieces[0]
        sizes = np.concatenate([np.broadcast_to(piece.sizes, (len(piece), 2)) for piece in pieces])
        notes = {note: np.concatenate([piece.notes[note] for piece in pieces]) for note in first.notes}
        masks = None if first.masks is None else namespace(first.masks).concatenate([piece.masks for piece in pieces])
        return Pixels(array, sizes, first.is_prepared, notes, masks)

    @property
    def form(self) -> object:
        """Equal for pieces that can be made one array."""
        return self.array.shape[1:], self.array.dtype, on_gpu(self.array), self.is_prepared

    @property
    def sizes(self) -> Array | tuple[int, ...]:
        return self.array.shape[1:3] if self.originals is None else self.originals


@dataclass(slots=True)
class CodeBlock:
    """Codes that go through a generator together, since a network's rounding can depend on its batch."""

    block: Array
    wanted: range
    """Which of them are rows."""
    generator: "Generator"

    def __len__(self) -> int:
        return len(self.wanted)

    def __getitem__(self, rows: slice) -> "CodeBlock":
        return replace(self, wanted=self.wanted[rows])

    @property
    def codes(self) -> Array:
        return self.block[self.wanted.start : self.wanted.stop]

    def generate(self, codes: Array, options: ImageOptions) -> Pixels:
        """Of the block, or of other codes for the same generator, on their device."""
        images, clipped = self.generator(codes, options)
        return Pixels(images, notes={} if clipped is None else {clipped_share: clipped})


@dataclass(slots=True)
class Failure:
    """One row that has no image, and why."""

    error: str

    def __len__(self) -> int:
        return 1


def failure(cause: Exception) -> Failure:
    if isinstance(cause, PixmetricsError):
        return Failure(str(cause))
    if isinstance(cause, OSError) and cause.strerror:
        return Failure(f"cannot be read: {cause.strerror}")
    if isinstance(cause, MemoryError):
        return Failure("not enough memory to decode it")
    return Failure(f"truncated or damaged: {one_line(cause)}")


Piece: TypeAlias = Encoded | Pixels | CodeBlock | Failure


@dataclass(frozen=True)
class Rows:
    """Consecutive rows. A row's key is its source and its id."""

    sources: list[str]
    ids: list[str]
    images: Sequence[Piece] = ()
    """Each piece stands for one or more of the rows, in order. There are none once the rows have been scored."""
    carried: pa.Table | None = None
    """The columns to keep."""
    places: Sequence[int] = ()
    """Each row's number among all of the job's, where its mask is found by that."""

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice) -> "Rows":
        start, stop, _ = rows.indices(len(self))
        images = self.images[rows] if len(self.images) == len(self) else list(_between(self.images, start, stop))
        carried = None if self.carried is None else self.carried[rows]
        return Rows(self.sources[rows], self.ids[rows], images, carried, self.places[rows])

    @staticmethod
    def join(batches: Sequence["Rows"]) -> "Rows":
        """No pixels are copied."""
        if len(batches) == 1:
            return batches[0]
        kept = [rows.carried for rows in batches if rows.carried is not None]
        return Rows(
            list(itertools.chain.from_iterable(rows.sources for rows in batches)),
            list(itertools.chain.from_iterable(rows.ids for rows in batches)),
            list(itertools.chain.from_iterable(rows.images for rows in batches)),
            pa.concat_tables(kept, promote_options="permissive") if kept else None,
            list(itertools.chain.from_iterable(rows.places for rows in batches)),
        )

    def where(self, chosen: Iterable[bool]) -> Iterator["Rows"]:
        """The runs of chosen rows."""
        start = 0
        for is_chosen, run in itertools.groupby(chosen):
            stop = start + len(list(run))
            if is_chosen:
                yield self[start:stop]
            start = stop

    def each(self) -> Iterator["Rows"]:
        return (self[row : row + 1] for row in range(len(self)))

    def by_piece(self) -> Iterator["Rows"]:
        names, start = self.holding(()), 0
        for piece in self.images:
            yield names[start : start + len(piece)].holding([piece])
            start += len(piece)

    def holding(self, images: Sequence[Piece]) -> "Rows":
        return Rows(self.sources, self.ids, images, self.carried, self.places)

    def repeated(self, times: int) -> "Rows":
        """Each row's names and kept columns that many times, with no images."""
        rows = [row for row in range(len(self)) for _ in range(times)]
        carried = None if self.carried is None else self.carried.take(pa.array(rows, pa.int64()))
        return Rows([self.sources[row] for row in rows], [self.ids[row] for row in rows], (), carried)


def numbered(stream: Iterable[Rows], first: int = 0) -> Iterator[Rows]:
    """With their ``places``."""
    for rows in stream:
        yield replace(rows, places=range(first, first + len(rows)))
        first += len(rows)


def _between(pieces: Iterable[Piece], start: int, stop: int) -> Iterator[Piece]:
    for piece in pieces:
        count = len(piece)
        if max(start, 0) < min(stop, count):
            yield piece[max(start, 0) : stop] if isinstance(piece, Pixels | CodeBlock) else piece
        start, stop = start - count, stop - count
