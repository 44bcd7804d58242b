"""Cutting and joining rows into batches that suit a device."""

import math
from collections.abc import Iterable, Iterator

from PIL import Image

from pixmetrics.pipeline.devices import Device
from pixmetrics.pipeline.settings import Settings
from pixmetrics.sources.rows import CodeBlock, Encoded, Piece, Pixels, Rows

_USUAL = 256 * 256  # pixels of an image of the default size
# Such images in a GPU's batch. It wants more teams of threads than it has multiprocessors.
_UPLOADED_BATCH, _RESIDENT_BATCH = 256, 2048
_BYTES_FOR_A_PIXEL = 64  # of planes and workspaces, with the default set
_HELD_BYTES_FOR_A_PIXEL = 16  # a separate image that holds more than this weighs more than its pixels


class Batcher:
    """A batch has a ``budget`` of pixels."""

    def __init__(self, settings: Settings, device: Device, workers: int) -> None:
        self.device, self.workers = device, workers
        if device.is_gpu:
            count = _RESIDENT_BATCH if device.stream else _UPLOADED_BATCH
            self.budget = min(_USUAL * count, device.room() // _BYTES_FOR_A_PIXEL)
        else:
            self.budget = _USUAL * max((metric.batch for metric in settings.metrics), default=8)
        side = 256 if device.is_gpu else 64  # some planes have a fixed size, however small the images
        self._least = (side if settings.size == "native" else max(settings.size, side)) ** 2
        is_held_whole = settings.size == "native" and settings.image.jpeg == "cuda"
        self._unknown = max(self._least, 1024**2 if is_held_whole else _USUAL)  # the guess for a file

    def count(self, area: int) -> int:
        """How many images of this many pixels make a batch."""
        return max(1, self.budget // max(self._least, area))

    def limit(self, count: int, area: int) -> None:
        """From now on, a batch has at most ``count`` images of this many pixels."""
        self.budget = min(self.budget, count * max(self._least, area))

    def share(self, rows: Rows) -> float:
        """How many budgets a batch takes: more than one if it is a single large image."""
        return max(1, self._cost(rows.images[0]) / self.budget)

    def batches(self, stream: Iterable[Rows], total: int | None) -> Iterator[Rows]:
        """A stream of ``total`` rows, if that is known. A short one is divided so that every worker has something."""
        fair = math.ceil(total / self.workers) if total else math.inf
        held: list[Rows] = []
        count = spent = 0
        for rows in stream:
            start = stop = 0
            for piece in rows.images:
                left, cost = len(piece), self._cost(piece)
                is_array, is_whole = isinstance(piece, Pixels) and left > 1, isinstance(piece, CodeBlock)
                most = math.inf if is_array and self.device.is_gpu else fair  # threads add nothing to a GPU
                while left:
                    room = int(min((self.budget - spent) // cost, most - count))
                    if count and (room < 1 or is_whole or (is_array and not self.device.is_gpu)):
                        yield Rows.join([*held, rows[start:stop]] if stop > start else held)
                        held, start, count, spent = [], stop, 0, 0
                        continue
                    taken = left if is_whole else min(left, max(room, 1))
                    stop, left, count, spent = stop + taken, left - taken, count + taken, spent + taken * cost
            if stop > start:
                held.append(rows[start:stop] if start else rows)
        if held:
            yield Rows.join(held)

    def runs(self, pieces: Iterable[tuple[int, Pixels | CodeBlock]]) -> Iterator[tuple[int, list[Pixels | CodeBlock]]]:
        """Decoded pieces, each with its first row, as runs that can go to the device together. Codes go alone."""
        run: list[Pixels | CodeBlock] = []
        first, held, form = 0, 0, None
        for row, piece in pieces:
            new_form, size = (piece.form, math.prod(piece.array.shape[:3])) if isinstance(piece, Pixels) else (None, 0)
            if run and (new_form is None or new_form != form or held + size > self.budget):
                yield first, run
                run = []
            if not run:
                first, held, form = row, 0, new_form
            run.append(piece)
            held += size
        if run:
            yield first, run

    def _cost(self, piece: Piece) -> int:
        """Of each of its rows."""
        if isinstance(piece, Encoded):
            content = piece.content
            if isinstance(content, Image.Image):
                return max(self._unknown, 4 * content.width * content.height // _HELD_BYTES_FOR_A_PIXEL)
            return max(self._unknown, len(content) // _HELD_BYTES_FOR_A_PIXEL if isinstance(content, bytes) else 0)
        if isinstance(piece, Pixels):
            if len(piece) == 1:
                return max(self._unknown, piece.array.nbytes // _HELD_BYTES_FOR_A_PIXEL)
            return max(self._least, piece.array.shape[1] * piece.array.shape[2])
        return self.budget if isinstance(piece, CodeBlock) else 1
