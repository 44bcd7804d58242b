"""The transform between preparing and measuring that turns each input into its surrogates."""

import functools
import hashlib
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import require
from pixmetrics.core.threads import in_order
from pixmetrics.evolution.drift import Start
from pixmetrics.images.arrays import to_host
from pixmetrics.kernels import draws
from pixmetrics.kernels.masks import extend, geometry
from pixmetrics.kernels.team import Array, namespace
from pixmetrics.metrics.record import Column, Note
from pixmetrics.nets.codes import BLOCK
from pixmetrics.pipeline.regions import cut_out, with_masks
from pixmetrics.pipeline.scoring import Columns, prepare_noting
from pixmetrics.pipeline.stages import Done, Pipeline
from pixmetrics.pipeline.tabulating import tabulate
from pixmetrics.results.output import plain, write_array, write_png
from pixmetrics.sources.base import Source
from pixmetrics.sources.generated import Generated
from pixmetrics.sources.rows import CodeBlock, Pixels, Rows
from pixmetrics.surrogates.kinds import KINDS, Made

K = TypeVar("K")

_GPU_CODE_BATCHES = 32  # of codes in a block, which drift together


class _Input(NamedTuple):
    row: Rows
    content: Array  # prepared pixels, or a code; empty if there is an error
    error: str | None
    size: Array
    codes: CodeBlock | None
    digest: bytes
    mask: Array | None  # of the prepared pixels
    geometry: Array | None  # of the mask as it was given


class _Share(NamedTuple):
    """Some of one input's surrogates. A block is a list of these, which one thread makes and measures."""

    input: _Input
    numbers: range


@dataclass(frozen=True)
class Plan:
    """``n`` surrogates for each input. Each depends only on the seed, its input and its number."""

    kind: str
    n: int
    start: Array | None  # of drift
    save: Path | None

    def record(self) -> dict[str, Any]:
        start = None if self.start is None else hashlib.sha256(self.start.data).hexdigest()
        return {"kind": self.kind, "n": self.n, "start": start, "method": KINDS[self.kind].method}

    def check(self, sources: Iterable[Source]) -> None:
        for source in sources if KINDS[self.kind].takes_codes else ():
            cure = f"give codes, or use one of the kinds {', '.join(k for k in KINDS if not KINDS[k].takes_codes)}"
            require(isinstance(source, Generated), f"{self.kind} needs codes, but {source.name} holds images: {cure}")

    def score(self, pipeline: Pipeline, stream: Iterable[Rows], total: int | None) -> Iterator[Done]:
        """``n`` rows for each of ``total`` inputs, in order."""
        batches, readers = pipeline.batcher.batches(stream, total), -(-pipeline.workers // self.n)
        inputs = itertools.chain.from_iterable(in_order(functools.partial(self._read, pipeline), batches, readers))
        return in_order(functools.partial(self._score, pipeline), self._blocks(pipeline, inputs), pipeline.workers)

    def remake(self, pipeline: Pipeline, row: Rows, number: int) -> Done:
        """One input's surrogate of that number, with its ``pixels`` among its columns."""
        return self._score(pipeline, [_Share(self._read(pipeline, row)[0], range(number, number + 1))], show=True)

    def tabulate(self, results: Iterable[Done], columns: list[Column], kept: pa.Schema) -> pa.Table:
        carried = pa.schema([pa.field("surrogate", pa.int32()), *kept])
        return tabulate(results, [*columns, *KINDS[self.kind].columns], carried)

    def _read(self, pipeline: Pipeline, rows: Rows) -> list[_Input]:
        block = rows.images[0] if isinstance(rows.images[0], CodeBlock) else None
        codes = block.codes if block and KINDS[self.kind].takes_codes else None
        if codes is None or pipeline.settings.mask:  # a code's mask is checked against its image
            done = pipeline.pixels(rows)
        else:
            done = Done(rows.holding(()), [None] * len(rows), np.zeros((len(rows), 2), int), [{"pixels": codes}])
        inputs, nothing = [], [None] * len(rows)
        masks, shapes = (done.each(name) if pipeline.settings.mask else nothing for name in ("mask", "geometry"))
        for k, (row, found, mask, shape) in enumerate(
            zip(done.rows.each(), done.each("pixels"), masks, shapes, strict=True)
        ):
            content = np.empty(0) if found is None else np.ascontiguousarray(found if codes is None else codes[k])
            outline, error = b"", done.errors[k]
            if codes is None and mask is not None and not mask.all():  # so that what lies outside decides no draw
                content, outline = extend(content[None], mask[None])[0], mask.tobytes()
                if error := KINDS[self.kind].refusal(mask):
                    content = np.empty(0)
            # A generated image is known by its code, since its pixels may differ by a level between devices.
            digest = hashlib.sha256((block.codes[k] if block else content).tobytes() + outline).digest()
            inputs.append(_Input(row, content, error, done.sizes[k], block, digest, mask, shape))
        return inputs

    def _batch(self, pipeline: Pipeline, one: _Input) -> int:
        """It is fixed while memory lasts, since an FFT's or a network's rounding can depend on its batch."""
        if KINDS[self.kind].takes_codes or one.error:
            return one.codes.generator.block if one.codes else BLOCK
        area = one.content.size // 3
        fixed = (128 if pipeline.device.is_gpu else 8) * 256 * 256 // max(area, 128 * 128)
        return max(1, min(fixed, pipeline.batcher.count(area)))

    def _blocks(self, pipeline: Pipeline, inputs: Iterable[_Input]) -> Iterator[list[_Share]]:
        """An input with many surrogates has several blocks. Those with few share one, so that they fill a batch."""
        kind = KINDS[self.kind]
        batches = (_GPU_CODE_BATCHES if pipeline.device.is_gpu else 1) if kind.takes_codes else kind.batches
        for _, alike in itertools.groupby(inputs, lambda one: (one.content.shape, one.codes and one.codes.generator)):
            block: list[_Share] = []
            for one in alike:
                step = (batch := self._batch(pipeline, one)) * batches
                for first in range(0, self.n, step):
                    block.append(_Share(one, range(first, min(first + step, self.n))))
                    if (len(block) + 1) * self.n > batch:
                        yield block
                        block = []
            if block:
                yield block

    def _score(self, pipeline: Pipeline, block: list[_Share], *, show: bool = False) -> Done:
        rows = Rows.join([_repeated(one.row, numbers) for one, numbers in block])
        errors = [one.error for one, numbers in block for _ in numbers]
        done = Done(rows, errors, np.array([one.size for one, numbers in block for _ in numbers]), [])
        if not (first := block[0].input).error:
            with pipeline.device.active():
                work = functools.partial(self._measure, pipeline, block, done, show)
                done.groups.append(pipeline.in_halves(work, slice(0, len(rows)), first.content.size // 3))
        return done

    def _measure(self, pipeline: Pipeline, block: list[_Share], done: Done, show: bool, rows: slice) -> Columns:
        """The columns of those of a block's rows that have a surrogate."""
        made, groups = self._make(pipeline, block, done, rows), []
        for batch in [list(made)] if len(block) > 1 else ([each] for each in made):
            columns, notes = _joined([each[0] for each in batch]), _joined([each[1] for each in batch])
            masks = columns.pop("mask", None)
            scores = pipeline.measure(columns["pixels"] if show else columns.pop("pixels"), notes, masks)
            groups.append(pipeline.device.fetch(columns) | scores)
        succeeded = np.array([error is None for error in done.errors[rows]])
        return {name: values[succeeded] for name, values in _joined(groups).items()}

    def _make(
        self, pipeline: Pipeline, block: list[_Share], done: Done, rows: slice
    ) -> Iterator[tuple[Columns, dict[Note, Array]]]:
        """Those rows' ``pixels``, any ``mask``, their kind's columns and notes, by batch. Errors go into ``done``."""
        kind, offset = KINDS[self.kind], 0
        for one, share in block:
            numbers, row = share[max(rows.start - offset, 0) : max(rows.stop - offset, 0)], max(rows.start, offset)
            offset += len(share)
            if not numbers:
                continue
            keys = draws.keys(b"%d %b" % (pipeline.settings.seed, one.digest), numbers)
            step = self._batch(pipeline, one)
            batches = np.split(keys, range(step, len(keys), step))
            waiting = iter(numbers)
            start = Start(self.start, one.codes.generator.sigma) if one.codes else Start()
            mask = None if one.mask is None or one.mask.all() else pipeline.device.put(one.mask)
            for made in kind.make(pipeline.device.put(one.content), batches, start, mask):
                images, place = self._images(pipeline, one, made), slice(row, row + len(made.errors))
                pixels, row = images.array, place.stop
                if kind.takes_codes:
                    done.sizes[place] = images.sizes
                done.errors[place] = made.errors
                for k, (error, number) in enumerate(zip(made.errors, waiting, strict=False)):
                    if self.save and not error:
                        path = self.save / f"{plain(one.row.ids[0])}-{one.digest.hex()[:8]}-{number}"
                        write_png(to_host(pixels[k]), Path(f"{path}.png"))
                        if kind.takes_codes and one.codes:
                            code = to_host(made.surrogates[k]).reshape(one.codes.generator.sides)
                            write_array(code if code.ndim == 1 else code[None], Path(f"{path}.npy"))
                masks = {} if images.masks is None else {"mask": images.masks}
                yield {"pixels": pixels, **masks, **made.columns}, dict(images.notes)

    def _images(self, pipeline: Pipeline, one: _Input, made: Made) -> Pixels:
        """The surrogates as prepared images, each with its input's mask. Regions are put on the plain ground."""
        count, settings = len(made.errors), pipeline.settings
        if KINDS[self.kind].takes_codes and one.codes:
            images = one.codes.generate(made.surrogates, settings.image)
            if settings.mask:
                images = with_masks(images, Rows.join([one.row] * count), settings, pipeline.load)
            return prepare_noting(images, settings)
        if one.mask is None or one.geometry is None:
            return Pixels(made.surrogates)
        masks, notes = pipeline.device.put(one.mask)[None].repeat(count, axis=0), np.tile(one.geometry, (count, 1))
        return Pixels(cut_out(made.surrogates, masks, settings), None, True, {geometry: notes}, masks)


def _repeated(row: Rows, numbers: range) -> Rows:
    count, kept = len(numbers), row.carried
    repeated = dict(zip(kept.column_names, kept.take([0] * count).columns, strict=True)) if kept else {}
    return Rows(
        row.sources * count, row.ids * count, (), pa.table({"surrogate": np.array(numbers, np.int32), **repeated})
    )


def _joined(groups: list[dict[K, Array]]) -> dict[K, Array]:
    if len(groups) == 1:
        return groups[0]
    return {name: namespace(first).concatenate([group[name] for group in groups]) for name, first in groups[0].items()}
