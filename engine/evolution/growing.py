"""Growing prototypes: a generator's images are scored, and the scores steer its codes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import require
from pixmetrics.core.options import convert
from pixmetrics.core.outcome import Outcome
from pixmetrics.core.progress import track
from pixmetrics.evolution.history import History
from pixmetrics.evolution.strategy import Evolution
from pixmetrics.evolution.success import success
from pixmetrics.evolution.targets import Target
from pixmetrics.kernels.team import Array
from pixmetrics.pipeline.choice import choose
from pixmetrics.pipeline.scoring import Columns
from pixmetrics.pipeline.settings import MetricNames, Options
from pixmetrics.pipeline.stages import Pipeline
from pixmetrics.results.provenance import Provenance
from pixmetrics.sources.code_files import load_codes
from pixmetrics.sources.generated import Generated
from pixmetrics.sources.rows import CodeBlock, Rows
from pixmetrics.tables.notebook import fields_html

_OWN_COLUMNS = ("generation", "run", "candidate", "score", "norm")


class Prototypes(NamedTuple):
    codes: Array
    """The best of each run's last generation: float32 (runs, *shape)."""
    images: Array
    """Those codes' prepared images: uint8 (runs, H, W, 3)."""
    scores: pa.Table
    """``generation``, ``run``, ``candidate``, ``score`` and ``norm`` of every code, and any further metrics."""
    success: pa.Table
    """What :func:`success` finds in those scores."""

    def _repr_html_(self) -> str:
        return fields_html(self)


def evolve(
    target: Any,
    generations: int = 100,
    runs: int = 1,
    *,
    metrics: MetricNames = None,
    output: str | Path | None = None,
    all_images: bool = True,
    last: int = 0,
    minimize: bool = False,
    start: Any = None,
    sigma: float | None = None,
    generator: Any = None,
    options: Options = None,
    size: int | str = 256,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    device: str = "auto",
    progress: bool = False,
    on_finish: Callable[[Outcome], object] | None = None,
) -> Prototypes:
    """Evolve generator codes whose images score highly.

    Args:
        target: A unit's number in the ``fc6`` options' layer; an :class:`Ensemble` or its file; a column's name or a
            metric; or a function from uint8 NumPy images (N, H, W, 3) to N scores.
        generations: How many there are to be in all.
        runs: How many independent evolutions.
        metrics: Further metrics to take of every image. The target may be one of their columns.
        output: A folder for each generation's codes, scores and images. The same call again goes on where it stopped,
            and so does one with more generations.
        all_images: Otherwise the folder keeps only the best image of each run and generation.
        last: Keep only those, but gather all the images of this many last generations in the folder's ``last/``.
        minimize: Seek low scores.
        start: Codes, or their file, to be the first generation.
        sigma: The first step, as an SD of each value. It is 3, or 0.2 for an autoencoder.
        generator: As for :class:`Codes`.
        options, size, seed, value_range, device, progress, on_finish: As for :func:`score`.

    Returns:
        Each run's best code and image, the score of every code, and whether each run succeeded.

    Example:
        >>> options = {"codes": {"shape": (3, 4, 4), "range": (-1, 1)}}
        >>> grown = pm.evolve("luminance", 12, generator=lambda z: z.tanh(), sigma=0.2, options=options, size=4)
        >>> grown.codes.shape, grown.success["succeeded"].to_pylist()
        ((1, 3, 4, 4), [True])
    """
    generations, runs = convert("generations", int, generations), convert("runs", int, runs)
    last = convert("last", int, last)
    require(generations >= 1, "there must be at least one generation")
    require(0 <= last <= generations, f"last must be from 0 to the number of generations, {generations}")
    require(output is not None or not last, "keeping the last generations' images needs an output folder")
    if sigma is not None:
        options = {**(options or {}), "codes": {**(options or {}).get("codes", {}), "sigma": sigma}}
    aim = Target(target, metrics, options=options, size=size, seed=seed, value_range=value_range)
    start = None if start is None else load_codes(start, aim.settings.codes)
    source = Generated.of("random:0" if start is None else start, generator, aim.settings)
    settings, maker = aim.settings.for_sources([source]), source.generator
    further = [c.name for m in (*aim.further, *source.own_metrics()) for c in m.columns if not c.vector]
    for name in set(further) & set(_OWN_COLUMNS):
        require(name == aim.column == "score", f"the name {name!r} is needed for a column about the evolution")

    pipeline = Pipeline(settings, choose(device, metrics=settings.metrics))
    evolution = Evolution(runs, length=maker.length, sigma=maker.sigma, start=start, seed=settings.seed)
    facts = aim.record() | {"minimize": minimize, "runs": runs, "sigma": maker.sigma}
    record = Provenance(pipeline.provenance(), **source.provenance(), evolution=facts)
    history = None if output is None else History(Path(output), record, generations, last)
    growth = _Growth(aim, -1 if minimize else 1, source, pipeline, record, further, history, all_images and not last)

    def advance(numbers: range) -> Iterator[pa.Table]:
        for number in numbers:
            table = growth.generation(number, evolution.ask(), is_final=number == generations)
            evolution.tell(growth.sign * table["score"].to_numpy())
            yield table

    stored = history.count if history else 0
    tables, steps = list(advance(range(1, stored + 1))), advance(range(stored + 1, generations + 1))
    total = (generations - stored) * runs * evolution.population
    tables += track(steps, total, len, from_first=True) if progress else steps
    scores = record.mark(pa.concat_tables(tables))
    codes, images = map(np.array, zip(*growth.winners.values(), strict=True))
    grown = Prototypes(codes.reshape(runs, *maker.sides), images, scores, success(scores, seed=settings.seed))
    if history:
        history.finish(*grown)
    if on_finish:
        on_finish(Outcome(len(scores), 0, sum(map(len, tables[stored:])), 0))
    return grown


@dataclass
class _Growth:
    target: Target
    sign: int
    source: Generated
    pipeline: Pipeline
    record: Provenance
    further: list[str]
    """The columns that are stored beside the score."""
    history: History | None
    all_images: bool
    winners: dict[int, tuple[Array, Array]] = field(default_factory=dict)
    """Each run's latest best code, and its image."""

    def generation(self, number: int, codes: Array, *, is_final: bool) -> pa.Table:
        """The scores of (runs, population, length) codes: those that are stored, or else new ones."""
        if self.history and number <= self.history.count:
            return self._from_history(self.history, number, codes, is_final)
        if self.history:
            self.history.begin(number)
        runs = [self._scored(number, run, population) for run, population in enumerate(codes)]
        values = {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
        undefined = f"{self.target.name} is undefined for every image of generation {number}"
        require(not np.isnan(values["score"]).all(), undefined)
        run, candidate = np.indices(codes.shape[:2]).reshape(2, -1)
        columns = {"generation": np.full(run.size, number), "run": run, "candidate": candidate} | values
        table = self.record.mark(pa.table({name: pa.array(a, from_pandas=True) for name, a in columns.items()}))
        if self.history:
            self.history.end(number, codes.reshape(-1, *self.source.generator.sides), table)
        return table

    def _from_history(self, history: History, number: int, codes: Array, is_final: bool) -> pa.Table:
        table = history.read(number, codes)
        scores = table["score"].to_numpy().reshape(codes.shape[:2])
        for run, population in enumerate(codes):
            if number == 1 and self.target.is_relative:
                self.target(self._columns(population), run)
            if is_final or number in history.gathered:
                self._choose(number, run, population, self._columns(population, measuring=False)["pixels"], scores[run])
        return table

    def _choose(self, number: int, run: int, population: Array, images: Array, scores: Array) -> int:
        """Note the best candidate, and return its number. NaN ranks last."""
        best = int(np.argsort(-self.sign * scores, kind="stable")[0])
        self.winners[run] = population[best].copy(), images[best].copy()
        if self.history and number in self.history.gathered:
            self.history.gather(number, run, images)
        return best

    def _scored(self, number: int, run: int, population: Array) -> Columns:
        columns = self._columns(population)
        scores = self.target(columns, run).astype(np.float64)
        best = self._choose(number, run, population, columns["pixels"], scores)
        if self.history:
            for k in range(len(population)) if self.all_images else [best]:
                self.history.keep(number, run, k, columns["pixels"][k])
        further = {name: columns[name].astype(np.float64) for name in self.further}
        return {"score": scores, "norm": np.linalg.norm(population, axis=1)} | further

    def _columns(self, population: Array, *, measuring: bool = True) -> Columns:
        """Of one run's codes alone, since a network's rounding can depend on its batch. ``pixels`` is among them."""
        names = [""] * len(population)
        rows = Rows(names, names, [CodeBlock(population, range(len(population)), self.source.generator)])
        return (self.pipeline.pixels_and_scores if measuring else self.pipeline.pixels)(rows).whole()[0]
