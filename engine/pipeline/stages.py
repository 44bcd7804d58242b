"""The one path from an image to its scores, in stages: read → decode or generate → prepare → measure."""

import contextlib
import functools
import math
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from pixmetrics.core.errors import PixmetricsError, UnreadableError, is_fault_of_machine, one_line, require
from pixmetrics.core.threads import in_order
from pixmetrics.images.arrays import to_host
from pixmetrics.images.decode import decode, deep_peak
from pixmetrics.kernels.masks import geometry
from pixmetrics.kernels.team import Array, namespace, on_gpu
from pixmetrics.metrics.record import Notes
from pixmetrics.nets.weights import require_torch
from pixmetrics.pipeline.batching import Batcher
from pixmetrics.pipeline.devices import CPU, Device
from pixmetrics.pipeline.regions import extent, tiled, with_masks
from pixmetrics.pipeline.scoring import Columns, evaluate, prepare_noting
from pixmetrics.pipeline.settings import Settings
from pixmetrics.results.provenance import Provenance
from pixmetrics.sources.files import load
from pixmetrics.sources.masks import Alpha
from pixmetrics.sources.rows import CodeBlock, Encoded, Failure, Piece, Pixels, Rows, failure

T = TypeVar("T")
_Last: TypeAlias = Callable[[Pixels], Columns]

_counting = threading.Lock()


class Done(NamedTuple):
    """Rows that have been through the pipeline. What it made of those that did not fail is in ``groups``, in order."""

    rows: Rows
    errors: list[str | None]
    sizes: Array  # (N, 2) the original heights and widths, or zeros if unknown
    groups: list[Columns]

    def whole(self, allowed: str | tuple[()] = ()) -> list[Columns]:
        """``groups``, for a caller with no place for errors: a failed row raises, unless its error begins so."""
        for row, error in enumerate(self.errors) if any(self.errors) else ():
            require(not error or error.startswith(allowed), f"{self.rows.sources[row]}/{self.rows.ids[row]}: {error}")
        return self.groups

    def each(self, column: str) -> Iterator[Array | None]:
        """A column's value for each row, or None where it failed."""
        values = (value for group in self.groups for value in group[column])
        return (None if error else next(values) for error in self.errors)


def _on_host(images: Pixels) -> Columns:
    columns = {"pixels": to_host(images.array)}
    if images.masks is not None:
        columns["mask"] = to_host(images.masks)
        columns |= {"geometry": images.notes[geometry]} if geometry in images.notes else {}
    return columns


class _BadPixels(PixmetricsError):
    """Some image of an array cannot be prepared."""


@dataclass
class Pipeline:
    """The first stages each take a piece of a batch, and return it as it is if they have nothing to do with it.

    :meth:`score` and :meth:`pixels` take a batch through them, and :meth:`run` does that for a stream, on threads.
    """

    settings: Settings
    device: Device = CPU
    workers: int = 1
    home: Device = CPU  # where the results are left
    resumable: bool = False
    load: Callable[[str], bytes | Path] = load
    remarks: Counter[str] = field(default_factory=Counter)
    batcher: Batcher = field(init=False)

    def __post_init__(self) -> None:
        self.batcher = Batcher(self.settings, self.device, self.workers)

    def provenance(self) -> Provenance:
        return Provenance.new(device=self.device.kind, hardware=self.device.hardware, **self.settings.record())

    def read(self, piece: Piece) -> Piece:
        if isinstance(piece, Encoded) and isinstance(piece.content, str):
            return Encoded(self.load(piece.content))
        return piece

    def decode(self, piece: Piece) -> Piece:
        if not isinstance(piece, Encoded) or isinstance(piece.content, str):
            return piece
        size = self.settings.size
        with_alpha = isinstance(self.settings.mask, Alpha)
        decoded = decode(piece.content, self.settings.image, None if size == "native" else size, with_alpha=with_alpha)
        if decoded.has_more:
            self._remark("first_frames", 1)
        self._remark_depth(decoded.peak, 1)
        return Pixels(decoded.pixels[None], decoded.size)

    def generate(self, piece: Piece) -> Piece:
        """Call it while the device is active."""
        if not isinstance(piece, CodeBlock):
            return piece
        images = piece.generate(self.device.put(piece.block), self.settings.image)
        return images[piece.wanted.start : piece.wanted.stop]

    def mask(self, piece: Piece, rows: Rows) -> Piece:
        """``rows`` are the piece's own."""
        if not isinstance(piece, Pixels):
            return piece
        piece = with_masks(piece, rows, self.settings, self.load)
        if self.settings.frame == "object" and self.settings.size != "native" and not self.settings.tiles:
            sides = (max(map(len, extent(mask))) for mask in piece.masks)  # type: ignore[union-attr]
            self._remark("enlarged", sum(side < self.settings.size for side in sides))
        return piece

    def prepare(self, piece: Piece) -> Piece:
        """Where the pixels are."""
        if not isinstance(piece, Pixels) or piece.is_prepared:
            return piece
        try:
            return prepare_noting(piece, self.settings)
        except PixmetricsError as error:
            raise _BadPixels(str(error)) from error

    def measure(self, prepared: Array, notes: Notes | None = None, masks: Array | None = None) -> Columns:
        """Call it while the device is active."""
        scores = evaluate(prepared, self.settings, notes, masks)
        return {k: self.home.put(a) for k, a in scores.items()} if self.home.is_gpu else self.device.fetch(scores)

    def score(self, rows: Rows) -> Done:
        """Every stage, for one batch, on this thread. An image that cannot be read is its row's error."""
        if not self.settings.tiles:
            return self._through(rows, self._measured)
        done, times = self._through(rows, self._measured_in_tiles), self.settings.multiple
        errors = [error for error in done.errors for _ in range(times)]
        return Done(done.rows.repeated(times), errors, done.sizes.repeat(times, axis=0), done.groups)

    def pixels(self, rows: Rows) -> Done:
        """The stages before measuring. They give ``pixels``, and any ``mask`` and its ``geometry``, on the host."""
        return self._through(rows, _on_host)

    def pixels_and_scores(self, rows: Rows) -> Done:
        """The columns of both :meth:`pixels` and :meth:`score`."""
        return self._through(rows, lambda images: _on_host(images) | self._measured(images))

    def _measured(self, images: Pixels) -> Columns:
        return self.measure(images.array, images.notes, images.masks)

    def _measured_in_tiles(self, images: Pixels) -> Columns:
        """A batch of tiles at a time, since some planes have a fixed size however small the tiles are."""
        tiles = tiled(images, self.settings)
        step = max(self.batcher.budget // max(math.prod(tiles.array.shape[1:3]), 128**2), 1)
        groups = [self._measured(tiles[start : start + step]) for start in range(0, len(tiles) or 1, step)]
        return {name: namespace(first).concatenate([g[name] for g in groups]) for name, first in groups[0].items()}

    def run(self, stages: Callable[[Rows], T], stream: Iterable[Rows], total: int | None) -> Iterator[T]:
        """``stages`` of each batch of a stream that has ``total`` rows, in order, on all workers."""
        batches = self.batcher.batches(stream, total)
        return in_order(stages, batches, 1 if total == 1 else self.workers, self.batcher.share)

    def in_halves(self, work: Callable[[slice], Columns], rows: slice, area: int) -> Columns:
        """``work`` on rows of ``area`` pixels. If memory runs out, it is done in halves, and so are later batches."""
        try:
            return work(rows)
        except (MemoryError, RuntimeError) as error:
            is_memory = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
            if rows.stop - rows.start < 2 or not is_memory:
                raise
        self.device.release()  # outside the handler, since its traceback holds the failed attempt's arrays
        middle = (rows.start + rows.stop) // 2
        self.batcher.limit(middle - rows.start, area)
        first, second = (self.in_halves(work, slice(*s), area) for s in ((rows.start, middle), (middle, rows.stop)))
        return {name: namespace(array).concatenate([array, second[name]]) for name, array in first.items()}

    def attempt(self, piece: Piece, *stages: Callable[[Piece], Piece]) -> Piece:
        """One row through these stages, or its failure."""
        try:
            for stage in stages:
                piece = stage(piece)
        except Exception as cause:
            is_bug = isinstance(piece, Pixels) and not isinstance(cause, PixmetricsError)
            if is_bug or isinstance(cause, UnreadableError):
                raise
            if self.resumable and is_fault_of_machine(cause):  # it would strike the next rows too
                raise UnreadableError(f"an image could not be read just now: {one_line(cause)}") from cause
            return failure(cause)
        return piece

    def _through(self, rows: Rows, last: _Last) -> Done:
        done = Done(rows.holding(()), [None] * len(rows), np.zeros((len(rows), 2), int), [])
        try:
            pieces = self._decoded(self._masked(rows) if self.settings.mask else rows.images, done)
            for start, run in self.batcher.runs(pieces):
                if isinstance(block := run[0], CodeBlock):
                    with self.device.active():
                        images = self.generate(block)
                        assert isinstance(images, Pixels)
                        done.groups.append(self._finish(images, last))
                    done.sizes[start : start + len(block)] = images.sizes
                else:
                    done.groups.append(self._upload(run, last))  # type: ignore[arg-type]
        except _BadPixels:
            if not any(isinstance(piece, Pixels) and len(piece) > 1 for piece in rows.images):
                raise
            return self._through(rows.holding([one.images[0] for one in rows.each()]), last)  # to find which
        self._remark_on(rows, done.sizes)
        return done

    def _remark_on(self, rows: Rows, sizes: Array) -> None:
        if self.settings.size != "native" and self.settings.frame == "centre" and not self.settings.tiles:
            shorter = sizes.min(axis=1)
            self._remark("enlarged", int(np.count_nonzero((shorter > 0) & (shorter < self.settings.size))))
        for piece in rows.images:
            if isinstance(piece, Pixels) and not on_gpu(piece.array):
                self._remark_depth(deep_peak(piece.array, self.settings.image), len(piece))

    def _masked(self, rows: Rows) -> Iterator[Piece]:
        """The pieces as pixels with their masks, each made when it is asked for. Those of an array stay together."""
        for own in rows.by_piece():
            if isinstance(piece := own.images[0], CodeBlock):
                with self.device.active():
                    own = own.holding([piece := self.generate(piece)])
                    self.device.wait()  # since another stream may take it on
            if len(piece) != 1 and self.settings.frame != "object":
                with contextlib.suppress(PixmetricsError):  # the rows are then taken one by one, to find which fail
                    yield self.mask(piece, own)
                    continue
            for one in own.each():
                yield self.attempt(one.images[0], self.read, self.decode, functools.partial(self.mask, rows=one))

    def _remark(self, name: str, count: int) -> None:
        with _counting:
            self.remarks[name] += count

    def _remark_depth(self, peak: int | None, count: int) -> None:
        if peak is not None:
            self._remark("dim" if peak < 2**12 else "bright", count)

    def _decoded(self, pieces: Iterable[Piece], done: Done) -> Iterator[tuple[int, Pixels | CodeBlock]]:
        """The pieces that do not fail, each with its first row. Errors and sizes are noted in ``done``.

        A single image is prepared at once, on this thread, so that a batch never holds many at their full size.
        """
        row = 0
        for piece in self.decode_on_gpu(pieces) if self.settings.image.jpeg == "cuda" else pieces:
            if len(piece) == 1:
                piece = self.attempt(piece, self.read, self.decode, self.prepare)
            if isinstance(piece, Failure):
                done.errors[row] = piece.error
            if isinstance(piece, Pixels):
                done.sizes[row : row + len(piece)] = piece.sizes
            if isinstance(piece, Pixels | CodeBlock):
                yield row, piece
            row += len(piece)

    def _upload(self, run: list[Pixels], last: _Last) -> Columns:
        arrays = [piece.array for piece in run]
        staged = None if on_gpu(arrays[0]) else self.device.stage(arrays)  # before taking a turn on a stream
        with self.device.active():
            return self._finish(Pixels.join(run, self.device.stage(arrays) if staged is None else staged), last)

    def _finish(self, images: Pixels, last: _Last) -> Columns:
        def work(rows: slice) -> Columns:
            prepared = self.prepare(replace(some := images[rows], array=self.device.put(some.array)))
            assert isinstance(prepared, Pixels)
            return last(replace(prepared, masks=None if prepared.masks is None else self.device.put(prepared.masks)))

        return self.in_halves(work, slice(0, len(images)), math.prod(images.array.shape[1:3]))

    def decode_on_gpu(self, pieces: Iterable[Piece]) -> Sequence[Piece]:
        """Read the files, and decode and prepare those that are plain JPEG. All else is left for the CPU."""
        pieces = [self.attempt(piece, self.read) for piece in pieces]
        files = [piece.content if isinstance(piece, Encoded) else None for piece in pieces]
        if not any(isinstance(file, bytes | Path) for file in files):
            return pieces
        require(self.device.is_gpu, "image.jpeg=cuda needs a GPU: drop it, or use the cuda device")
        require_torch()
        from pixmetrics.pipeline.jpeg import prepared_jpegs

        found = prepared_jpegs(files, self.settings, self.device)
        return [found.get(number, piece) for number, piece in enumerate(pieces)]
