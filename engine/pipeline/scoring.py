"""The one scoring path: images → 8-bit RGB → prepared batches → columns."""

import errno
import functools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pixmetrics.core.errors import PixmetricsError, UnreadableError, one_line, require
from pixmetrics.core.threads import in_order
from pixmetrics.images.arrays import check_size, is_array, is_tensor, to_rgb, unwrap
from pixmetrics.images.decode import decode
from pixmetrics.kernels import resize
from pixmetrics.kernels.team import Array, namespace, on_gpu
from pixmetrics.metrics.record import Planes
from pixmetrics.nets.weights import require_torch
from pixmetrics.pipeline.batching import joined
from pixmetrics.pipeline.devices import CPU, Device
from pixmetrics.pipeline.settings import Settings
from pixmetrics.sources.base import Rows
from pixmetrics.sources.storage import fetch

# Images of the default size in a GPU's batch. It wants more teams of threads than it has multiprocessors.
_UPLOADED_BATCH, _RESIDENT_BATCH = 256, 2048
_BYTES_FOR_A_PIXEL = 64  # of planes and workspaces, with the default set
_LONGEST_SIDE = 65_535  # at native size; the resize's tables grow with it


def prepare(pixels: Array, settings: Settings) -> Array:
    """(N, H, W, channels) of any type as the uint8 (N, h, w, 3) that metrics see."""
    _, height, width, _ = pixels.shape
    check_size(width, height, settings.image)
    rgb = to_rgb(pixels, settings.image)
    if settings.size != "native":
        return resize.prepare(rgb, settings.size)
    require(max(width, height) <= _LONGEST_SIDE, f"a side is over {_LONGEST_SIDE:,} pixels, the limit at native size")
    return rgb


def evaluate(prepared: Array, settings: Settings) -> dict[str, Array]:
    """Every column of the chosen metrics."""
    planes, scores = Planes(prepared, settings.seed), {}
    for metric in settings.metrics:
        values = metric.function(planes, *([settings.options[metric.name]] if metric.options else []))
        values = [values] if len(metric.columns) == 1 else values
        is_complete = isinstance(values, list | tuple) and len(values) == len(metric.columns)
        require(is_complete, f"{metric.name} must return a tuple, with an array for each of its columns")
        for column, value in zip(metric.columns, values, strict=True):
            array = scores[column.name] = namespace(prepared).asarray(unwrap(value) if is_tensor(value) else value)
            if array.shape[:1] != (len(prepared),) or (array.ndim > 1) != column.vector:
                wanted = f"({len(prepared)}, length)" if column.vector else f"({len(prepared)},)"
                raise PixmetricsError(f"{metric.name} gave {column.name} the shape {array.shape}, not {wanted}")
    return scores


class Scored(NamedTuple):
    """Consecutive rows. The scores of those that did not fail are in ``groups``, in order."""

    rows: Rows
    errors: list[str | None]
    sizes: Array  # (N, 2) heights and widths, or zeros if unknown
    groups: list[dict[str, Array]]

    def whole(self) -> list[dict[str, Array]]:
        """``groups``, for a caller with no place for errors: a failed row raises."""
        for source, name, error in zip(self.rows.sources, self.rows.ids, self.errors, strict=True):
            if error:
                raise PixmetricsError(f"{source}/{name}: {error}")
        return self.groups


@dataclass
class Scorer:
    settings: Settings
    device: Device
    workers: int
    home: Device = CPU  # where the columns are left
    resumable: bool = False
    budget: int = field(init=False)  # pixels in a batch

    def __post_init__(self) -> None:
        if self.device.is_gpu:
            count = _RESIDENT_BATCH if self.device.stream else _UPLOADED_BATCH
            self.budget = min(256 * 256 * count, self.device.room() // _BYTES_FOR_A_PIXEL)
        else:
            self.budget = 256 * 256 * max(metric.batch for metric in self.settings.metrics)

    def run(self, stream: Iterable[Rows], total: int) -> Iterator[Scored]:
        """Score ``total`` rows, in order, on all workers."""
        return in_order(self.score, self.batches(stream, total), self.workers if total > 1 else 1)

    def batches(self, stream: Iterable[Rows], total: int) -> Iterator[Rows]:
        pieces = self.cut(stream, total)
        return joined(pieces, functools.partial(self._step, total=total)) if self.device.is_gpu else pieces

    def cut(self, stream: Iterable[Rows], total: int) -> Iterator[Rows]:
        """The rows, no more than a batch at a time. A generator's block stays whole."""
        for rows in stream:
            start = 0
            while start < len(rows):
                step = len(rows) if callable(rows.images) else self._step(rows, total)
                yield rows if step >= len(rows) and not start else rows[start : start + step]
                start += step

    def _step(self, rows: Rows, total: int) -> int:
        is_held_whole = self.settings.size == "native" and self.settings.image.jpeg == "cuda"
        pixels = math.prod(rows.images.shape[1:3]) if is_array(rows.images) else (1024 if is_held_whole else 256) ** 2
        return min(self.batch_of(pixels), -(-total // self.workers)) or 1

    def batch_of(self, pixels: int) -> int:
        """How many images of this many pixels make a batch."""
        least = 256 if self.device.is_gpu else 64  # some planes have a fixed size, however small the images
        side = least if self.settings.size == "native" else max(self.settings.size, least)
        return max(1, self.budget // max(side * side, pixels))

    def score(self, rows: Rows) -> Scored:
        """Score one batch on this thread. An image that cannot be read is its row's error."""
        errors: list[str | None] = []
        if isinstance(rows.images, list):
            sizes: list[Any] = []
            groups = [self._evaluate(batch) for batch in self._prepared(rows.images, errors, sizes)]
        else:
            parts = rows.images if isinstance(rows.images, tuple) else [rows.images]
            staged = None if callable(rows.images) else self.device.stage(parts)  # before taking a turn on a stream
            with self.device.active():
                pixels = rows.images(self.device) if staged is None else staged
                groups = [self.columns(pixels, is_prepared=False)]
            errors, sizes = [None] * len(rows), [pixels.shape[1:3]] * len(rows)
        return Scored(rows.without_images(), errors, np.array(sizes) if rows.sizes is None else rows.sizes, groups)

    def columns(self, pixels: Array, *, is_prepared: bool = True) -> dict[str, Array]:
        """The scores of a batch, while the device is active. If memory runs out, it and later batches are halved."""
        try:
            batch = self.device.put(pixels)
            scores = evaluate(batch if is_prepared else prepare(batch, self.settings), self.settings)
            return {k: self.home.put(a) for k, a in scores.items()} if self.home.is_gpu else self.device.fetch(scores)
        except (MemoryError, RuntimeError) as error:
            if len(pixels) < 2 or not (isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"):
                raise
        batch = scores = {}  # outside the handler, since its traceback holds the failed attempt's arrays
        self.device.release()
        half = len(pixels) // 2
        self.budget = min(self.budget, self.budget * half // self.batch_of(math.prod(pixels.shape[1:3])))
        first, second = (self.columns(part, is_prepared=is_prepared) for part in (pixels[:half], pixels[half:]))
        return {name: namespace(array).concatenate([array, second[name]]) for name, array in first.items()}

    def _prepared(self, images: list[Any], errors: list[str | None], sizes: list[Any]) -> Iterator[list[Array]]:
        """Prepare each image, note its error and size, and yield runs of those that can be scored together."""
        waiting: list[Array] = []
        ready = self._decode_on_gpu(images) if self.settings.image.jpeg == "cuda" else {}
        for number, image in enumerate(images):
            size, error = (0, 0), None
            try:
                if number in ready:
                    size, prepared = ready[number]
                else:
                    pixels, size = self._read(image)
                    prepared = prepare(pixels, self.settings)
            except Exception as cause:
                is_ours = size != (0, 0) and not isinstance(cause, PixmetricsError)
                if is_ours or isinstance(cause, UnreadableError):
                    raise
                if self.resumable:
                    defer_if_passing(cause)
                error = row_error(cause)
            errors.append(error)
            sizes.append(size)
            if not error:
                if waiting and not self._fits(prepared, waiting):
                    yield waiting
                    waiting = []
                waiting.append(prepared)
        if waiting:
            yield waiting

    def _read(self, image: Any) -> tuple[Array, tuple[int, int]]:
        if isinstance(image, Exception):
            raise image
        if is_array(image):
            return image, image.shape[1:3]
        side = None if self.settings.size == "native" else self.settings.size
        decoded = decode(fetch(image) if isinstance(image, str) else image, self.settings.image, side)
        return decoded.pixels[None], decoded.size

    def _decode_on_gpu(self, images: list[Any]) -> dict[int, tuple[Any, Array]]:
        """The size and the prepared pixels of each plain JPEG, by number. All else is left for the CPU."""
        if not any(isinstance(image, str | bytes) for image in images):
            return {}
        require(self.device.is_gpu, "image.jpeg=cuda needs a GPU: drop it, or use the cuda device")
        require_torch()
        from pixmetrics.nets.jpeg import decode_jpegs

        with self.device.active():
            decoded = decode_jpegs(images, self.settings.image, self.device)
            return {k: (p.shape[1:3], prepare(p, self.settings).copy("K")) for k, p in decoded}

    def _fits(self, image: Array, batch: list[Array]) -> bool:
        alike = image.shape == batch[0].shape and on_gpu(image) == on_gpu(batch[0])
        return alike and (len(batch) + 1) * image.size <= 3 * self.budget

    def _evaluate(self, prepared: list[Array]) -> dict[str, Array]:
        staged = None if on_gpu(prepared[0]) else self.device.stage(prepared)
        with self.device.active():
            return self.columns(self.device.stage(prepared) if staged is None else staged)


def defer_if_passing(cause: Exception) -> None:
    """A fault of the machine must not be stored as the image's, for good: it leaves the part for the next run."""
    passing = errno.EIO, errno.ESTALE, errno.ENOTCONN, errno.ETIMEDOUT, errno.EHOSTDOWN, errno.EMFILE, errno.ENFILE
    if isinstance(cause, MemoryError) or getattr(cause, "errno", None) in passing:
        raise UnreadableError(f"an image could not be read just now: {one_line(cause)}") from cause


def row_error(cause: Exception) -> str:
    """A row's error."""
    if isinstance(cause, PixmetricsError):
        return str(cause)
    if isinstance(cause, OSError) and cause.strerror:
        return f"cannot be read: {cause.strerror}"
    if isinstance(cause, MemoryError):
        return "not enough memory to decode it"
    return f"truncated or damaged: {one_line(cause)}"
