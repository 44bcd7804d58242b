"""Images that a generator makes from codes."""

import functools
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.clipping import generator_clipped
from pixmetrics.metrics.record import Metric
from pixmetrics.nets.codes import CodeOptions
from pixmetrics.nets.weights import require_torch
from pixmetrics.sources.base import Bookmark, Reading, RowCount, Source
from pixmetrics.sources.code_files import as_codes, read_codes, shaped_as
from pixmetrics.sources.rows import CodeBlock, Rows
from pixmetrics.sources.storage import stamp
from pixmetrics.tables.cells import typed
from pixmetrics.tables.reading import file_of, read_table, select

if TYPE_CHECKING:
    from pixmetrics.nets.generating import Generator

RANDOM = "random:"


@dataclass(frozen=True)
class Generated(Source):
    codes: Any  # a count to draw, the stamp of the file at ``location``, or an array
    generator: "Generator"
    options: CodeOptions
    seed: int

    @classmethod
    def of(cls, codes: Any, model: Any, reading: Reading) -> "Generated":
        """``codes`` is a path, ``random:N`` or an array."""
        require_torch()
        from pixmetrics.nets.generating import Generator

        options = replace(reading.codes, table=reading.codes.table and str(Path(reading.codes.table).absolute()))
        stored = None
        if not isinstance(codes, str):
            name, location, codes = "memory", "", (stored := as_codes(codes, options, "the array of codes"))
        elif codes.startswith(RANDOM):
            require(codes.removeprefix(RANDOM).isdecimal(), f"write random:N with a number of codes, not {codes!r}")
            name, location, codes = codes, "", int(codes.removeprefix(RANDOM))
        else:
            require(Path(codes).is_file(), f"no such file of codes: {codes!r}")
            name, location, codes = codes, str(Path(codes).resolve()), stamp(codes)
            stored = read_codes(Path(location), codes, replace(options, rows=None))[
                0
            ]  # a wrong file starts no download
        generator = Generator.of(model, options if stored is None else shaped_as(stored, options))
        if stored is not None:
            have = math.prod(stored.shape[1:])
            require(have == generator.length, f"{name} has codes of {have} values: say their codes.shape")
        return cls(name, location, codes, generator, options, reading.seed)

    def provenance(self) -> dict[str, Any]:
        return {"codes": self.generator.record(self.options)}

    def own_metrics(self) -> tuple[Metric, ...]:
        return (generator_clipped,) if self.generator.range else ()

    def identity(self) -> tuple[int, str]:
        require(not isinstance(self.codes, np.ndarray), "a resumable job needs its codes in a file")
        table = self.options.table and stamp(str(file_of(self.options.table)))
        return 0, json.dumps([self.codes, self.seed, table, self.provenance()])

    def _stored(self, keep: Iterable[str]) -> tuple[Array | None, Any]:
        """The codes, unless they are drawn, and those columns of the table beside them, if there is one."""
        codes: Array | None
        if isinstance(self.codes, tuple):
            codes, table = read_codes(Path(self.location), self.codes, replace(self.options, rows=None))
        else:
            codes, table = None if isinstance(self.codes, int) else self.codes, None
        if path := self.options.table:
            return codes, _table(path, stamp(str(file_of(path))), tuple(keep))
        return codes, None if table is None else select(table, list(keep), self.name)

    def _count(self, codes: Array | None) -> int:
        return int(self.codes) if codes is None else len(codes)

    def count_rows(self, reading: Reading) -> RowCount:
        codes, table = self._stored(reading.keep)
        chosen = _selection(self.options.rows, self._count(codes))
        for start in range(0, len(chosen) if codes is not None else 0, 4096):
            rows = chosen[start : start + 4096]
            for row in rows[~np.isfinite(codes[rows]).reshape(len(rows), -1).all(axis=1)]:  # type: ignore[index]
                raise PixmetricsError(
                    f"code {row} of {self.name} has NaN or infinite values: leave it out with codes.rows"
                )
        if not reading.keep:
            return RowCount(len(chosen))
        require(table is not None, f"{self.name} has no columns to keep: give a table as codes.table")
        count = self._count(codes)
        require(len(table) == count, f"the table has {len(table)} rows, but {self.name} has {count} codes")
        return RowCount(len(chosen), carried=table.schema.remove_metadata())

    def read(self, start: int, stop: int, mark: Bookmark, reading: Reading) -> Iterator[Rows]:
        codes, table = self._stored(reading.keep)
        chosen, file = _selection(self.options.rows, self._count(codes)), Path(self.name).name
        step = self.generator.block  # fixed, since a network's rounding can depend on its batch
        for first in range(start - start % step, stop, step):
            block, wanted = chosen[first : first + step], slice(max(start - first, 0), stop - first)
            rows = block[wanted]
            values = (
                draw(self.seed, block, self.generator.length) * self.generator.sd if codes is None else codes[block]
            )
            flat = np.array(values, np.float32, order="C").reshape(len(block), -1)
            piece = CodeBlock(flat, range(len(block))[wanted], self.generator)
            carried = table.take(rows) if reading.keep else None
            names = [f"{'random' if codes is None else file}#{row}" for row in rows]
            yield Rows([self.name] * len(rows), names, [piece], carried)


def draw(seed: int, rows: Iterable[int], length: int) -> Array:
    """Standard normal codes. Each depends only on the seed and its row."""
    streams = (np.random.Generator(np.random.PCG64([seed, row])) for row in rows)
    return np.array([stream.standard_normal(length, np.float32) for stream in streams])


@functools.lru_cache(2)
def _table(path: str, version: object, keep: tuple[str, ...]) -> Any:
    return typed(select(read_table(path), keep, path))


@functools.lru_cache(2)
def _selection(text: str | None, count: int) -> Array:
    everything, pieces = np.arange(count), []
    for piece in (text or ":").split(","):
        try:
            bounds = [int(bound) if bound.strip() else None for bound in piece.split(":")]
            pieces.append(everything[slice(*bounds)] if len(bounds) > 1 else everything[[int(piece)]])
        except (ValueError, TypeError, IndexError):
            raise PixmetricsError(f"codes.rows must be like 0:100,250, and below {count}, not {piece!r}") from None
    chosen = np.concatenate(pieces)
    return chosen[np.sort(np.unique(chosen, return_index=True)[1])]  # each code once
