"""Timing a job and each of its stages, on a sample of the user's images.

The job is timed as it runs. Each stage is then timed alone, on all workers, with the last stage's output in memory.
"""

import contextlib
import functools
import math
import statistics
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice, repeat
from operator import is_not
from pathlib import Path
from time import perf_counter
from typing import Any, cast

import psutil
from PIL import Image

from pixmetrics.core.errors import require
from pixmetrics.core.files import check_file
from pixmetrics.core.options import convert
from pixmetrics.core.threads import in_order
from pixmetrics.kernels.team import Array, on_gpu
from pixmetrics.metrics.record import Metric
from pixmetrics.pipeline.job import Job
from pixmetrics.pipeline.settings import MetricNames, Options, Settings
from pixmetrics.pipeline.stages import Pipeline
from pixmetrics.pipeline.tabulating import tabulate
from pixmetrics.sources.base import rows_of
from pixmetrics.sources.rows import Piece, Pixels, Rows
from pixmetrics.synthetic import dead_leaves
from pixmetrics.timing.rates import ENDINGS, Rates

_ROUND_SECONDS = 0.15  # a round goes through the sample as often as it takes to last this long
_PASS_SECONDS, _HELD_BYTES = 2.0, 512 << 20  # the sample is cut to about this much work, and this many decoded bytes


def bench(
    images: Any = None,
    metrics: MetricNames = None,
    *,
    output: str | Path | Iterable[str | Path] = (),
    sample: int = 256,
    options: Options = None,
    size: int | str = 256,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    column: str | None = None,
    root: str | Path | None = None,
    device: str = "auto",
    workers: int | None = None,
) -> Rates:
    """Measure how many images a second this machine scores, and which stage holds it back. Print the result to read it.

    Args:
        images: Anything that :func:`pixmetrics.score` takes. Without any, JPEG files are generated.
        metrics: As for :func:`pixmetrics.score`.
        output: Files to write: JSON, or a plot as PNG, PDF or SVG.
        sample: The most images to time, from the start. Fewer are taken if they are slow or large.

    Returns:
        Images a second for the ``whole`` job, and in dicts for its ``stages`` and ``metrics``. ``limit`` names the
        slowest stage, and ``peak_memory`` is in bytes.

    Example:
        >>> rates = pm.bench(np.zeros((8, 256, 256, 3), np.uint8), "luminance")
        >>> rates.images, list(rates.metrics)
        (8, ['luminance'])
    """
    settings = Settings.of(metrics, options, size, seed, value_range, column, (), root)
    sample = convert("sample", int, sample)
    require(sample >= 1, "the sample must be at least 1 image")
    outputs = [output] if isinstance(output, str | Path) else list(output)
    with _generated_files(sample) if images is None else contextlib.nullcontext(images) as given:
        job = Job(given, settings, device, workers, repeats=True, lazily=False)
        require(job.total, "there are no images to time")
        for path in outputs:
            check_file(path, job.inputs.files(), ENDINGS)
        with job.home.active():
            rates = _Trial(job, sample).rates("generated JPEG files of 500×375" if images is None else _name(job))
    for path in outputs:
        rates.save(path)
    return rates


@contextlib.contextmanager
def _generated_files(count: int) -> Iterator[list[Path]]:
    with tempfile.TemporaryDirectory(prefix="pixmetrics-") as folder:
        paths = [Path(folder, f"{number}.jpg") for number in range(min(count, 32))]
        for seed, path in enumerate(paths):
            Image.fromarray(dead_leaves((375, 500), 200, seed=seed)).save(path, quality=95, subsampling=0)
        yield [paths[number % len(paths)] for number in range(count)]


def _name(job: Job) -> str:
    first, *others = job.inputs.named or [source.name for source in job.inputs.sources]
    return f"{first} and {len(others):,} more" if others else first


class _Trial:
    """The first ``count`` rows of a job."""

    def __init__(self, job: Job, count: int) -> None:
        self.job, self.count = job, min(count, job.total or 0)
        self.pipeline, self.device, self.workers = job.pipeline, job.pipeline.device, job.pipeline.workers

    def rates(self, source: str) -> Rates:
        job, stages = self.job, {}
        if job.inputs.named:
            stages["reading"] = self.count / self._reading()
        self._shorten()
        with _peak_memory() as peak:
            errors = self._whole(1)["error"].to_pylist()
            require(None in errors, f"no image of the sample can be scored. The first: {errors[0]}")
            whole = self._steady(self._whole, sum(1 for _ in self._batches()))
        gpu_memory = sys.modules["cupy"].get_default_memory_pool().total_bytes() if self.device.is_gpu else None

        scored = errors.count(None)
        seconds, prepared = self._before_metrics(iter(errors))
        seconds["scoring"] = self._scoring(job.settings.metrics, prepared)
        alone = len(job.settings.metrics) == 1
        metrics = {m.name: seconds["scoring"] if alone else self._scoring([m], prepared) for m in job.settings.metrics}
        return Rates(
            source=source,
            images=scored,
            failed=len(errors) - scored,
            device=self.device.kind,
            hardware=self.device.hardware,
            workers=self.workers,
            settings=job.settings.record(),
            stages=stages | {name: scored / spent for name, spent in seconds.items()},
            metrics={name: scored / spent for name, spent in metrics.items()},
            whole=scored / whole,
            peak_memory=peak[0],
            gpu_memory=gpu_memory,
        )

    def _stream(self) -> Iterator[Rows]:
        left = self.count
        for source, row_count in zip(self.job.inputs.sources, self.job.row_counts, strict=True):
            if taken := min(left, row_count.rows):
                yield from rows_of(source, 0, taken, row_count.bookmark_before(0), self.job.settings)
                left -= taken

    def _batches(self) -> Iterator[Rows]:
        """As a long job would have them."""
        return self.pipeline.batcher.batches(self._stream(), None)

    def _reading(self) -> float:
        """Timed first and only once, since afterwards the system has the files in its cache."""
        sources = zip(self.job.inputs.sources, self.job.row_counts, strict=True)
        for source, row_count in {
            type(source): (source, row_count) for source, row_count in sources if row_count.rows
        }.values():
            self._map(
                self._read, rows_of(source, 0, 1, row_count.bookmark_before(0), self.job.settings)
            )  # for its imports
        return _seconds(lambda: self._map(self._read, self._batches()))

    def _shorten(self) -> None:
        """Score one batch to compile the kernels, and again to see how many more there is time and room for."""
        first = next(self._batches())
        sizes = self.pipeline.score(first).sizes
        batches = int(_PASS_SECONDS * self.workers / _seconds(lambda: self.pipeline.score(first)))
        side = 1 if self.job.settings.size == "native" else self.job.settings.size
        pixels = max(sizes.prod(axis=1).mean(), side * side)
        self.count = max(1, min(self.count, max(batches, 1) * len(first), int(_HELD_BYTES / (3 * pixels))))

    def _whole(self, passes: int) -> Any:
        stream = chain.from_iterable(self._stream() for _ in range(passes))
        results = self.pipeline.run(self.pipeline.score, stream, None)
        return tabulate(results, self.job.settings.columns, self.job.carried)

    def _read(self, rows: Rows) -> list[Piece]:
        """The images, in memory. One that cannot be read is left for the job to report."""
        for piece in rows.images:
            if isinstance(piece, Pixels):
                piece.array.max()  # a shard's pixels are mapped, and only read when touched
        return [self.pipeline.attempt(piece, self.pipeline.read) for piece in rows.images]

    def _before_metrics(self, errors: Iterator[str | None]) -> tuple[dict[str, float], list[Array]]:
        """The seconds that each stage takes to bring the sample to the device, and the batches as metrics see them."""
        pipeline = self.pipeline
        seconds: dict[str, float] = {}
        batches = [[p for p in self._read(rows) if not any([*islice(errors, len(p))])] for rows in self._batches()]

        def stage(name: str, step: Callable[[list[Piece]], list[Piece]], on_device: bool) -> None:
            step = self._on_device(step) if on_device else step
            after = list(in_order(step, batches, self.workers))
            if busy := [old for old, new in zip(batches, after, strict=True) if any(map(is_not, old, new))]:
                seconds[name] = seconds.get(name, 0) + self._time(step, busy)
            batches[:] = after

        def decode(batch: list[Piece]) -> list[Piece]:
            return list(map(pipeline.decode, pipeline.decode_on_gpu(batch) if is_nvjpeg else batch))

        def copy(batch: list[Piece]) -> list[Piece]:
            runs = (list(run) for _, run in groupby(cast(list[Pixels], batch), lambda piece: piece.form))
            arrays = ((self.device.put(self.device.stage([p.array for p in run])), run[0]) for run in runs)
            return [Pixels(array, None, first.is_prepared) for array, first in arrays]

        # As in the job, separate images are prepared before they are copied, and arrays afterwards.
        is_nvjpeg = self.job.settings.image.jpeg == "cuda"
        stage("decoding", decode, is_nvjpeg)
        stage("generating", lambda batch: list(map(pipeline.generate, batch)), True)
        stage(
            "preparing", lambda batch: [pipeline.prepare(p) if len(p) == 1 else p for p in batch], self.job.home.is_gpu
        )
        if self.device.is_gpu and not all(on_gpu(piece.array) for piece in chain(*cast(list[list[Pixels]], batches))):
            stage("copying", copy, True)
        else:
            batches[:] = map(self._on_device(copy), batches)
        stage("preparing", lambda batch: list(map(pipeline.prepare, batch)), True)
        arrays = [piece.array for piece in chain(*cast(list[list[Pixels]], batches))]
        steps = (pipeline.batcher.count(array.shape[1] * array.shape[2]) for array in arrays)
        return seconds, [a[k : k + step] for a, step in zip(arrays, steps, strict=True) for k in range(0, len(a), step)]

    def _scoring(self, metrics: Sequence[Metric], prepared: list[Array]) -> float:
        pipeline = Pipeline(replace(self.job.settings, metrics=tuple(metrics)), self.device, self.workers)
        return self._time(self._on_device(pipeline.measure), prepared)

    def _on_device(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """``function``, run on the job's device to its end."""

        def finished(item: Any) -> Any:
            with self.device.active():
                result = function(item)
                if self.device.is_gpu:
                    self.device.wait()
                return result

        return finished

    def _time(self, function: Callable[[Any], Any], items: list[Any]) -> float:
        return self._steady(lambda passes: self._map(function, chain(*repeat(items, passes))), len(items))

    def _steady(self, run: Callable[[int], object], batches: int) -> float:
        """The seconds for a pass through ``batches``: the median of three rounds, after some to warm and size them."""
        passes = -(-self.workers // batches)  # every worker needs a batch
        run(passes)
        while (spent := _seconds(functools.partial(run, passes))) < _ROUND_SECONDS / 2:
            passes *= math.ceil(_ROUND_SECONDS / spent)
        others = (_seconds(functools.partial(run, passes)) for _ in range(2))
        return statistics.median([spent, *others]) / passes

    def _map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> None:
        deque(in_order(function, items, self.workers), maxlen=0)


def _seconds(run: Callable[[], object]) -> float:
    start = perf_counter()
    run()
    return perf_counter() - start


@contextlib.contextmanager
def _peak_memory() -> Iterator[list[int]]:
    """A list whose one item is the most bytes that the process has been seen to hold."""
    process, finished = psutil.Process(), threading.Event()
    peak = [process.memory_info().rss]

    def watch() -> None:
        while not finished.wait(0.01):
            peak[0] = max(peak[0], process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peak
    finally:
        finished.set()
