"""The one scoring path: images → 8-bit RGB → prepared batches → columns."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pixmetrics.arrays import check_size, is_array, to_rgb
from pixmetrics.decode import decode
from pixmetrics.devices import CPU, Device, cores
from pixmetrics.errors import PixmetricsError, require
from pixmetrics.kernels import resize
from pixmetrics.kernels.team import Array, namespace, on_gpu
from pixmetrics.record import Planes
from pixmetrics.settings import Settings

T = TypeVar("T")
R = TypeVar("R")

# Pixels in a batch. A core wants a batch's planes in its cache; a GPU wants a team of threads for each image,
# and more of them than it has multiprocessors.
_CPU_BATCH, _UPLOADED_BATCH, _RESIDENT_BATCH = (count * 256 * 256 for count in (8, 128, 2048))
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
        require(len(values) == len(metric.columns), f"{metric.name} must return an array for each of its columns")
        for column, value in zip(metric.columns, values, strict=True):
            array = scores[column.name] = namespace(prepared).asarray(value)
            if array.shape[:1] != (len(prepared),) or (array.ndim > 1) != column.vector:
                wanted = f"({len(prepared)}, length)" if column.vector else f"({len(prepared)},)"
                raise PixmetricsError(f"{metric.name} gave {column.name} the shape {array.shape}, not {wanted}")
    return scores


class Scored(NamedTuple):
    """Consecutive rows. Rows that did not fail are in ``groups``, in order."""

    errors: list[str | None]
    sizes: list[tuple[int, int]]  # (height, width), or zeros if unknown
    groups: list[dict[str, Array]]


@dataclass(frozen=True)
class Scorer:
    settings: Settings
    device: Device
    home: Device = CPU  # where the columns are left
    workers: int | None = None

    def run(self, images: Any) -> Iterator[Scored]:
        """Score an (N, H, W, channels) array or a list of images, in order, on all workers."""
        require(self.workers is None or self.workers >= 1, "workers must be at least 1")
        # Work on a caller's GPU arrays stays on the calling thread, which owns their stream.
        resident = on_gpu(images if is_array(images) else images[0] if images else None)
        workers = 1 if resident else self.workers or cores()
        side = 64 if self.settings.size == "native" else max(self.settings.size, 64)
        pixels = max(side * side, math.prod(images.shape[1:3]) if is_array(images) else 256 * 256)
        step = max(1, min(self._budget // pixels, -(-len(images) // workers)))
        batches = (images[start : start + step] for start in range(0, len(images), step))
        return _in_order(self.score, batches, workers if len(images) > step else 1)

    @property
    def _budget(self) -> int:
        return _RESIDENT_BATCH if self.device.stream else _UPLOADED_BATCH if self.device.is_gpu else _CPU_BATCH

    def score(self, images: Any) -> Scored:
        """Score one batch on this thread. A file that cannot be read is its row's error."""
        with self.device.active():
            if is_array(images):
                scores = self._evaluate([prepare(self.device.put(images), self.settings)])
                return Scored([None] * len(images), [images.shape[1:3]] * len(images), [scores])

            scored = Scored([], [], [])
            waiting: list[Array] = []
            for image in images:
                size, error = (0, 0), None
                try:
                    pixels = image if is_array(image) else self._read(image)
                    size = pixels.shape[1:3]
                    prepared = prepare(pixels, self.settings)
                except Exception as cause:
                    if size != (0, 0) and not isinstance(cause, PixmetricsError):
                        raise
                    error = _explain(cause)
                scored.errors.append(error)
                scored.sizes.append(size)
                if error:
                    continue
                if waiting and not self._fits(prepared, waiting):
                    scored.groups.append(self._evaluate(waiting))
                    waiting = []
                waiting.append(prepared)
            if waiting:
                scored.groups.append(self._evaluate(waiting))
            return scored

    def _read(self, image: Any) -> Array:
        return decode(Path(image) if isinstance(image, str) else image, self.settings.image)[None]

    def _fits(self, image: Array, batch: list[Array]) -> bool:
        alike = image.shape == batch[0].shape and on_gpu(image) == on_gpu(batch[0])
        return alike and (len(batch) + 1) * image.size <= 3 * self._budget

    def _evaluate(self, prepared: list[Array]) -> dict[str, Array]:
        batch = namespace(prepared[0]).concatenate(prepared) if len(prepared) > 1 else prepared[0]
        return {name: self.home.put(array) for name, array in evaluate(self.device.put(batch), self.settings).items()}


def _explain(cause: Exception) -> str:
    if isinstance(cause, PixmetricsError):
        return str(cause)
    if isinstance(cause, OSError) and cause.strerror:
        return f"cannot be read: {cause.strerror}"
    if isinstance(cause, MemoryError):
        return "not enough memory to decode it"
    return f"truncated or damaged: {' '.join(str(cause).split()) or type(cause).__name__}"


def _in_order(function: Callable[[T], R], items: Iterable[T], workers: int) -> Iterator[R]:
    """``map`` on threads, a bounded distance ahead. Decoders and kernels release the GIL."""
    if workers == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers, "pixmetrics")
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 8 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
