"""The one scoring path: images → 8-bit RGB → prepared batches → columns."""

import errno
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pixmetrics.arrays import check_size, is_array, to_rgb
from pixmetrics.decode import decode
from pixmetrics.devices import CPU, Device
from pixmetrics.errors import PixmetricsError, UnreadableError, one_line, require
from pixmetrics.kernels import resize
from pixmetrics.kernels.team import Array, namespace, on_gpu
from pixmetrics.record import Planes
from pixmetrics.settings import Settings
from pixmetrics.sources.base import Rows
from pixmetrics.sources.storage import fetch
from pixmetrics.threads import in_order

# Images of the default size in a GPU's batch. It wants more teams of threads than it has multiprocessors.
_UPLOADED_BATCH, _RESIDENT_BATCH = 128, 2048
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
            array = scores[column.name] = namespace(prepared).asarray(value)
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


@dataclass(frozen=True)
class Scorer:
    settings: Settings
    device: Device
    workers: int
    home: Device = CPU  # where the columns are left
    resumable: bool = False

    def run(self, stream: Iterable[Rows], total: int) -> Iterator[Scored]:
        """Score ``total`` rows, in order, on all workers."""
        return in_order(self.score, self.cut(stream, total), self.workers if total > 1 else 1)

    def cut(self, stream: Iterable[Rows], total: int) -> Iterator[Rows]:
        """The rows in batches."""
        for rows in stream:
            if callable(rows.images):  # a generator's block stays whole
                yield rows
                continue
            pixels = math.prod(rows.images.shape[1:3]) if is_array(rows.images) else 256 * 256
            step = min(self.batch_of(pixels), -(-total // self.workers)) or 1
            yield from (rows[start : start + step] for start in range(0, len(rows), step))

    def batch_of(self, pixels: int) -> int:
        """How many images of this many pixels make a batch."""
        least = 256 if self.device.is_gpu else 64  # some planes have a fixed size, however small the images
        side = least if self.settings.size == "native" else max(self.settings.size, least)
        return max(1, self._budget // max(side * side, pixels))

    @property
    def _budget(self) -> int:
        """Pixels in a batch."""
        count = _RESIDENT_BATCH if self.device.stream else _UPLOADED_BATCH
        return 256 * 256 * (count if self.device.is_gpu else max(metric.batch for metric in self.settings.metrics))

    def score(self, rows: Rows) -> Scored:
        """Score one batch on this thread. An image that cannot be read is its row's error."""
        if is_array(rows.images) or callable(rows.images):
            errors: list[str | None] = [None] * len(rows)
            with self.device.active():
                pixels = rows.images(self.device) if callable(rows.images) else self.device.put(rows.images)
                sizes, groups = [pixels.shape[1:3]] * len(rows), [self.columns(prepare(pixels, self.settings))]
        else:
            errors, sizes = [], []
            groups = [self._evaluate(batch) for batch in self._batches(rows.images, errors, sizes)]
        return Scored(rows.without_images(), errors, np.array(sizes) if rows.sizes is None else rows.sizes, groups)

    def _batches(self, images: list[Any], errors: list[str | None], sizes: list[Any]) -> Iterator[list[Array]]:
        """Prepare each image, note its error and size, and yield runs of those that can be scored together."""
        waiting: list[Array] = []
        for image in images:
            size, error = (0, 0), None
            try:
                pixels = self._read(image)
                size = pixels.shape[1:3]
                prepared = prepare(pixels, self.settings)
            except Exception as cause:
                is_ours = size != (0, 0) and not isinstance(cause, PixmetricsError)
                if is_ours or isinstance(cause, UnreadableError):
                    raise
                if self.resumable:
                    defer_if_passing(cause)
                error = explain(cause)
            errors.append(error)
            sizes.append(size)
            if not error:
                if waiting and not self._fits(prepared, waiting):
                    yield waiting
                    waiting = []
                waiting.append(prepared)
        if waiting:
            yield waiting

    def _read(self, image: Any) -> Array:
        if isinstance(image, Exception):
            raise image
        if is_array(image):
            return image
        return decode(fetch(image) if isinstance(image, str) else image, self.settings.image)[None]

    def _fits(self, image: Array, batch: list[Array]) -> bool:
        alike = image.shape == batch[0].shape and on_gpu(image) == on_gpu(batch[0])
        return alike and (len(batch) + 1) * image.size <= 3 * self._budget

    def _evaluate(self, prepared: list[Array]) -> dict[str, Array]:
        batch = namespace(prepared[0]).concatenate(prepared) if len(prepared) > 1 else prepared[0]
        with self.device.active():
            return self.columns(self.device.put(batch))

    def columns(self, prepared: Array) -> dict[str, Array]:
        """Call this while the device is active."""
        return {name: self.home.put(array) for name, array in evaluate(prepared, self.settings).items()}


def defer_if_passing(cause: Exception) -> None:
    """A fault of the machine must not be stored as the image's, for good: it leaves the part for the next run."""
    passing = errno.EIO, errno.ESTALE, errno.ENOTCONN, errno.ETIMEDOUT, errno.EHOSTDOWN, errno.EMFILE, errno.ENFILE
    if isinstance(cause, MemoryError) or getattr(cause, "errno", None) in passing:
        raise UnreadableError(f"an image could not be read just now: {one_line(cause)}") from cause


def explain(cause: Exception) -> str:
    """A row's error."""
    if isinstance(cause, PixmetricsError):
        return str(cause)
    if isinstance(cause, OSError) and cause.strerror:
        return f"cannot be read: {cause.strerror}"
    if isinstance(cause, MemoryError):
        return "not enough memory to decode it"
    return f"truncated or damaged: {one_line(cause)}"
