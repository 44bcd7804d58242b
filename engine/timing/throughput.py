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
from itertools import chain, compress, groupby, islice, repeat
from pathlib import Path
from time import perf_counter
from typing import Any

import psutil
from PIL import Image

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.options import convert
from pixmetrics.core.threads import in_order
from pixmetrics.images.arrays import is_array
from pixmetrics.images.decode import decode
from pixmetrics.kernels.team import Array, on_gpu
from pixmetrics.metrics.record import Metric
from pixmetrics.pipeline.job import Job
from pixmetrics.pipeline.scoring import Scorer, prepare
from pixmetrics.pipeline.settings import MetricNames, Settings
from pixmetrics.results.output import check_output
from pixmetrics.results.tables import common_columns, tabulate
from pixmetrics.sources.base import Mark, Rows, rows_of
from pixmetrics.sources.storage import fetch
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
    device: str = "auto",
    workers: int | None = None,
    **keywords: Any,
) -> Rates:
    """Measure how many images a second this machine scores, and which stage holds it back. Print the result to read it.

    Args:
        images: Anything that :func:`pixmetrics.score` takes. Without any, JPEG files are generated.
        output: Files to write: JSON, or a plot as PNG, PDF or SVG.
        sample: The most images to time, from the start. Fewer are taken if they are slow or large.
        keywords: :func:`pixmetrics.score`'s ``options``, ``size``, ``seed``, ``value_range`` and ``column``.
    """
    settings, sample = Settings.of(metrics, **keywords), convert("sample", int, sample)
    require(sample >= 1, "the sample must be at least 1 image")
    outputs = [output] if isinstance(output, str | Path) else list(output)
    with _generated_files(sample) if images is None else contextlib.nullcontext(images) as given:
        job = Job(given, settings, device, workers)
        require(job.total, "there are no images to time")
        for path in outputs:
            check_output(path, job.inputs.files(), ENDINGS)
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
        self.job, self.count = job, min(count, job.total)
        self.scorer = Scorer(job.settings, job.device, job.workers)

    def rates(self, source: str) -> Rates:
        job, stages = self.job, {}
        if job.inputs.named:
            stages["reading"] = self.count / self._reading()
        self._shorten()
        with _peak_memory() as peak:
            errors = self._whole(1)["error"].to_pylist()
            require(None in errors, f"no image of the sample can be scored. The first: {errors[0]}")
            whole = self._steady(self._whole, sum(1 for _ in self._batches()))
        gpu_memory = sys.modules["cupy"].get_default_memory_pool().total_bytes() if job.device.is_gpu else None

        scored = errors.count(None)
        seconds, prepared = self._before_metrics(iter(errors))
        seconds["scoring"] = self._scoring(job.settings.metrics, prepared)
        alone = len(job.settings.metrics) == 1
        metrics = {m.name: seconds["scoring"] if alone else self._scoring([m], prepared) for m in job.settings.metrics}
        return Rates(
            source=source,
            images=scored,
            failed=len(errors) - scored,
            device=job.device.kind,
            hardware=job.device.hardware,
            workers=job.workers,
            settings=job.settings.record(),
            stages=stages | {name: scored / spent for name, spent in seconds.items()},
            metrics={name: scored / spent for name, spent in metrics.items()},
            whole=scored / whole,
            peak_memory=peak[0],
            gpu_memory=gpu_memory,
        )

    def _stream(self) -> Iterator[Rows]:
        left = self.count
        for source, survey in zip(self.job.inputs.sources, self.job.surveys, strict=True):
            if taken := min(left, survey.rows):
                yield from rows_of(source, 0, taken, Mark(), self.job.settings)
                left -= taken

    def _batches(self) -> Iterator[Rows]:
        """As a long job would have them."""
        return self.scorer.batches(self._stream(), sys.maxsize)

    def _reading(self) -> float:
        """Timed first and only once, since afterwards the system has the files in its cache."""
        sources = zip(self.job.inputs.sources, self.job.surveys, strict=True)
        for source in {type(source): source for source, survey in sources if survey.rows}.values():
            self._map(_read, rows_of(source, 0, 1, Mark(), self.job.settings))  # each kind imports what it needs
        return _seconds(lambda: self._map(_read, self._batches()))

    def _shorten(self) -> None:
        """Score one batch to compile the kernels, and again to see how many more there is time and room for."""
        first = next(self._batches())
        sizes = self.scorer.score(first).sizes
        batches = int(_PASS_SECONDS * self.job.workers / _seconds(lambda: self.scorer.score(first)))
        side = 1 if self.job.settings.size == "native" else self.job.settings.size
        pixels = max(sizes.prod(axis=1).mean(), side * side)
        self.count = max(1, min(self.count, max(batches, 1) * len(first), int(_HELD_BYTES / (3 * pixels))))

    def _whole(self, passes: int) -> Any:
        job, stream = self.job, chain.from_iterable(self._stream() for _ in range(passes))
        results = self.scorer.run(stream, sys.maxsize)
        return tabulate(results, job.settings, job.device, common_columns(job.surveys), job.inputs.sources)

    def _before_metrics(self, errors: Iterator[str | None]) -> tuple[dict[str, float], list[Array]]:
        """The seconds that each stage takes to bring the sample to the device, and the batches as metrics see them."""
        settings, device = self.job.settings, self.job.device
        seconds: dict[str, float] = {}
        lists: list[list[Any]] = []  # of separate images
        blocks: list[Sequence[Array]] = []  # arrays that make a batch together
        codes: list[Any] = []
        for rows in map(_read, self._batches()):
            is_sound = [next(errors) is None for _ in rows.ids]
            if callable(rows.images):
                codes.append(rows.images)
            elif not isinstance(rows.images, list):
                blocks.append(rows.images if isinstance(rows.images, tuple) else [rows.images])
            elif any(is_sound):
                lists.append(list(compress(rows.images, is_sound)))

        def stage(name: str, function: Callable[[Any], Any], items: list[Any], on_device: bool = True) -> list[Any]:
            function = self._on_device(function) if on_device else function
            if items:
                seconds[name] = seconds.get(name, 0) + self._time(function, items)
            return list(in_order(function, items, self.job.workers))

        def sent(batches: list[Sequence[Array]]) -> list[Array]:
            def send(parts: Sequence[Array]) -> Array:
                return device.put(device.stage(parts))

            is_copied = device.is_gpu and not all(map(on_gpu, chain(*batches)))
            return stage("copying", send, batches) if is_copied else list(map(self._on_device(send), batches))

        # Separate images are prepared before they are copied, and arrays afterwards.
        are_on_gpu = self.job.home.is_gpu or settings.image.jpeg == "cuda"
        if not all(map(is_array, chain(*lists))):
            lists = stage("decoding", self._decoded, lists, are_on_gpu)
        generated = stage("generating", lambda render: render(device), codes)
        lists = stage("preparing", lambda images: [prepare(image, settings) for image in images], lists, are_on_gpu)
        prepared, arrays = sent([run for images in lists for run in self._runs(images)]), sent(blocks)
        return seconds, prepared + stage("preparing", lambda batch: prepare(batch, settings), arrays + generated)

    def _decoded(self, images: list[Any]) -> list[Array]:
        options = self.job.settings.image
        ready = dict(enumerate(images))
        if options.jpeg == "cuda":
            from pixmetrics.nets.jpeg import decode_jpegs

            ready.update(decode_jpegs(images, options, self.job.device))
        side = None if self.job.settings.size == "native" else self.job.settings.size
        return [image if is_array(image) else decode(image, options, side).pixels[None] for image in ready.values()]

    def _runs(self, images: list[Array]) -> Iterator[list[Array]]:
        """Prepared images in batches of one shape."""
        for (shape, _), alike in groupby(images, lambda image: (image.shape, on_gpu(image))):
            while run := list(islice(alike, self.scorer.batch_of(shape[1] * shape[2]))):
                yield run

    def _scoring(self, metrics: Sequence[Metric], prepared: list[Array]) -> float:
        scorer = Scorer(replace(self.job.settings, metrics=tuple(metrics)), self.job.device, self.job.workers)
        return self._time(self._on_device(scorer.columns), prepared)

    def _on_device(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """``function``, run on the job's device to its end."""

        def finished(item: Any) -> Any:
            with self.job.device.active():
                result = function(item)
                if self.job.device.is_gpu:
                    self.job.device.wait()
                return result

        return finished

    def _time(self, function: Callable[[Any], Any], items: list[Any]) -> float:
        return self._steady(lambda passes: self._map(function, chain(*repeat(items, passes))), len(items))

    def _steady(self, run: Callable[[int], object], batches: int) -> float:
        """The seconds for a pass through ``batches``: the median of three rounds, after some to warm and size them."""
        passes = -(-self.job.workers // batches)  # every worker needs a batch
        run(passes)
        while (spent := _seconds(functools.partial(run, passes))) < _ROUND_SECONDS / 2:
            passes *= math.ceil(_ROUND_SECONDS / spent)
        others = (_seconds(functools.partial(run, passes)) for _ in range(2))
        return statistics.median([spent, *others]) / passes

    def _map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> None:
        deque(in_order(function, items, self.job.workers), maxlen=0)


def _read(rows: Rows) -> Rows:
    """The rows, with their files' bytes in memory. One that cannot be read is left for the job to report."""

    def loaded(image: Any) -> Any:
        with contextlib.suppress(OSError, PixmetricsError):
            image = fetch(image) if isinstance(image, str) else image
            return image.read_bytes() if isinstance(image, Path) else image

    if isinstance(rows.images, list):
        return replace(rows, images=list(map(loaded, rows.images)))
    for part in filter(is_array, rows.images if isinstance(rows.images, tuple) else [rows.images]):
        part.max()  # a shard's pixels are mapped, and only read when touched
    return rows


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
