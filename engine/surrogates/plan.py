"""Scoring the surrogates of a stream of inputs, a block at a time."""

import functools
import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import require
from pixmetrics.core.threads import in_order
from pixmetrics.corpus.pack import prepared_pixels
from pixmetrics.images.arrays import to_host
from pixmetrics.kernels import draws
from pixmetrics.kernels.team import Array
from pixmetrics.pipeline.scoring import Scored, Scorer, prepare
from pixmetrics.results.output import plain, write_array, write_png
from pixmetrics.results.tables import METADATA_KEY, tabulate
from pixmetrics.sources.base import Rows, Source
from pixmetrics.sources.generated import BLOCK, Generated, Rendering
from pixmetrics.surrogates.kinds import KINDS

_BATCHES = 4  # of images in a block, which share one upload and one transform of their input
_GPU_CODE_BATCHES = 32  # of codes in a block, which drift together


class _Input(NamedTuple):
    row: Rows
    content: Array  # prepared pixels, or a code
    error: str | None
    size: Array
    rendering: Rendering | None
    digest: bytes


@dataclass(frozen=True)
class Plan:
    """``n`` surrogates for each input. Blocks are fixed by their numbers, so no result depends on who makes it."""

    kind: str
    n: int
    start: Array | None  # of drift
    save: Path | None

    def record(self) -> dict[str, Any]:
        start = None if self.start is None else hashlib.sha256(self.start).hexdigest()
        return {"kind": self.kind, "n": self.n, "start": start}

    def check(self, sources: Iterable[Source]) -> None:
        for source in sources if KINDS[self.kind].takes_codes else ():
            cure = "give codes, or use the kind phase or pixels"
            require(isinstance(source, Generated), f"{self.kind} needs codes, but {source.name} holds images: {cure}")

    def score(self, scorer: Scorer, stream: Iterable[Rows], total: int) -> Iterator[Scored]:
        """``n`` rows for each of ``total`` inputs, in order."""
        preparer = replace(scorer, settings=replace(scorer.settings, metrics=(prepared_pixels,)))
        inputs = in_order(
            functools.partial(self._read, preparer), preparer.cut(stream, total), -(-scorer.workers // self.n)
        )
        batches = (_GPU_CODE_BATCHES if scorer.device.is_gpu else 1) if KINDS[self.kind].takes_codes else _BATCHES
        blocks = (
            (one, range(first, min(first + step, self.n)))
            for one in itertools.chain.from_iterable(inputs)
            for step in [self._batch(scorer, one) * batches]
            for first in range(0, self.n, step)
        )
        return in_order(lambda block: self._score(scorer, *block), blocks, scorer.workers)

    def remake(self, scorer: Scorer, row: Rows, number: int) -> Scored:
        """One input's surrogate of that number."""
        return self._score(scorer, self._read(scorer, row)[0], range(number, number + 1))

    def tabulate(self, scorer: Scorer, results: Iterable[Scored], kept: pa.Schema, sources: list[Source]) -> pa.Table:
        carried = pa.schema([pa.field("surrogate", pa.int32()), *(kept or ())])
        table = tabulate(results, scorer.settings, scorer.device, carried, sources, KINDS[self.kind].columns)
        record = json.loads(table.schema.metadata[METADATA_KEY]) | {"null": self.record()}
        return table.replace_schema_metadata({METADATA_KEY: json.dumps(record)})

    def _batch(self, scorer: Scorer, one: _Input) -> int:
        """It is fixed, since an FFT's or a network's rounding can depend on its batch."""
        if KINDS[self.kind].takes_codes or one.error:
            return BLOCK
        return max(1, (128 if scorer.device.is_gpu else 8) * 256 * 256 // max(one.content.size // 3, 128 * 128))

    def _read(self, preparer: Scorer, rows: Rows) -> list[_Input]:
        rendering = rows.images if isinstance(rows.images, Rendering) else None
        if rendering and KINDS[self.kind].takes_codes:
            scored = Scored(rows.without_images(), [None] * len(rows), np.zeros((len(rows), 2), int), [])
            contents = iter(rendering.codes)
        else:
            scored = preparer.score(rows)
            contents = (np.ascontiguousarray(image) for group in scored.groups for image in group["pixels"])
        inputs = []
        for k, error in enumerate(scored.errors):
            content: Any = b"" if error else next(contents)
            # A generated image is known by its code, since its pixels may differ by a level between devices.
            digest = hashlib.sha256(rendering.codes[k] if rendering else content).digest()
            inputs.append(_Input(scored.rows[k : k + 1], content, error, scored.sizes[k], rendering, digest))
        return inputs

    def _score(self, scorer: Scorer, one: _Input, numbers: range) -> Scored:
        count, kind, kept = len(numbers), KINDS[self.kind], one.row.carried
        repeated = dict(zip(kept.column_names, kept.take([0] * count).columns, strict=True)) if kept else {}
        carried = pa.table({"surrogate": np.array(numbers, np.int32), **repeated})
        rows, size = Rows(one.row.sources * count, one.row.ids * count, None, None, carried), one.size
        if one.error:
            return Scored(rows, [one.error] * count, np.tile(size, (count, 1)), [])

        keys = draws.keys(b"%d %b" % (scorer.settings.seed, one.digest), numbers)
        batches = np.split(keys, range(step := self._batch(scorer, one), count, step))
        errors: list[str | None] = []
        groups = []
        with scorer.device.active():
            for made in kind.make(scorer.device.put(one.content), batches, self.start):
                pixels, succeeded = made.surrogates, np.flatnonzero([error is None for error in made.errors])
                if kind.takes_codes and one.rendering:
                    images = one.rendering.generate(made.surrogates)
                    pixels, size = prepare(images, scorer.settings), images.shape[1:3]
                columns = scorer.columns(pixels) | scorer.device.fetch(made.columns)
                groups.append({name: values[succeeded] for name, values in columns.items()})
                for k in succeeded if self.save else ():
                    path = self.save / f"{plain(rows.ids[0])}-{one.digest.hex()[:8]}-{numbers[len(errors) + k]}"  # type: ignore[operator]
                    write_png(to_host(pixels[k]), Path(f"{path}.png"))
                    if kind.takes_codes:
                        write_array(to_host(made.surrogates[k]), Path(f"{path}.npy"))
                errors += made.errors
        return Scored(rows, errors, np.tile(size, (count, 1)), groups)
