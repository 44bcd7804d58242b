"""Growing prototypes: a generator's images are scored, and the scores steer its codes."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import require
from pixmetrics.core.progress import track
from pixmetrics.evolution.strategy import Evolution
from pixmetrics.evolution.success import success
from pixmetrics.evolution.targets import Target
from pixmetrics.images.arrays import to_host
from pixmetrics.kernels.team import Array, namespace
from pixmetrics.nets.weights import require_torch
from pixmetrics.pipeline.choice import choose
from pixmetrics.pipeline.scoring import prepare
from pixmetrics.pipeline.settings import Options
from pixmetrics.pipeline.stages import Pipeline
from pixmetrics.results.output import new_folder, write, write_array, write_png


class Prototypes(NamedTuple):
    codes: Array
    """The best of each run's last generation: float32 (runs, length)."""
    images: Array
    """Those codes' prepared images: uint8 (runs, H, W, 3)."""
    scores: pa.Table
    """``generation``, ``run``, ``candidate``, ``score`` and ``norm`` of every code."""
    success: pa.Table
    """What :func:`success` finds in those scores."""


def evolve(
    target: Any,
    generations: int = 100,
    runs: int = 1,
    *,
    output: str | Path | None = None,
    all_images: bool = True,
    minimize: bool = False,
    start: Any = None,
    generator: Any = None,
    options: Options = None,
    size: int | str = 256,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Prototypes:
    """Evolve generator codes whose images score highly.

    Args:
        target: A unit's number in the ``fc6`` options' layer; an :class:`Ensemble` or its file; a column's name or a
            metric; or a function from uint8 NumPy images (N, H, W, 3) to N scores.
        output: A new folder for each generation's codes, scores and images. Without ``all_images``, it keeps only
            the best image of each run and generation.
        start: Codes, or their file, to be the first generation.
        generator: A torch module to use in place of DeePSiM.
        options, size, seed, value_range, device, progress: As for :func:`score`.

    Returns:
        Each run's best code and image, the score of every code, and whether each run succeeded.
    """
    require_torch()
    from pixmetrics.nets.generating import Generator

    require(generations >= 1, "there must be at least one generation")
    score = Target(target, options=options, size=size, seed=seed, value_range=value_range)
    settings, where, sign = score.settings, choose(device, metrics=score.settings.metrics), -1 if minimize else 1
    generate = Generator.of(settings.codes.generator if generator is None else generator, settings.codes.weights)
    pipeline = Pipeline(settings, where, home=where)
    evolution = Evolution(runs, length=settings.codes.length, start=start, seed=settings.seed)
    made_by = dataclasses.asdict(settings.codes) | {"sha256": generate.sha256}
    metadata = pipeline.provenance().metadata(codes=made_by, evolution={"target": score.name, "minimize": minimize})
    if output is not None:
        new_folder(Path(output))

    def advance() -> Iterator[Prototypes]:
        for number in range(1, generations + 1):
            folder = None if output is None else Path(output, f"generation-{number:04}")
            codes, scores, best = evolution.ask(), [], []
            for run, population in enumerate(codes):  # a run at a time, since a network's rounding depends on its batch
                pixels = prepare(generate(population, settings.image), settings)
                scores.append(to_host(score(pipeline.measure(pixels), run)).astype(np.float64))
                winner = int(np.argsort(-sign * scores[-1], kind="stable")[0])
                best.append((to_host(population[winner]), to_host(pixels[winner]).copy()))
                if folder:
                    folder.mkdir(exist_ok=True)
                    for k in range(len(pixels)) if all_images else [winner]:
                        write_png(to_host(pixels[k]), folder / f"{run:04}-{k:02}.png")
            require(not np.isnan(scores).all(), f"{score.name} is undefined for every image of generation {number}")
            table = _table(number, np.array(scores), to_host(namespace(codes).linalg.norm(codes, axis=2)), metadata)
            if folder:
                write_array(to_host(codes).reshape(len(table), -1), folder / "codes.npy")
                write(table, folder / "_scores.parquet")
            evolution.tell(sign * np.array(scores))
            yield Prototypes(*map(np.array, zip(*best, strict=True)), table, None)  # type: ignore[call-arg]

    tables = []
    with where.active():
        evolution.keep(where.put(np.arange(runs)))
        steps, total = advance(), generations * runs * evolution.population
        for last in track(steps, total, lambda step: len(step.scores), from_first=True) if progress else steps:
            tables.append(last.scores)
    scores = pa.concat_tables(tables)
    grown = last._replace(scores=scores, success=success(scores, seed=settings.seed))
    if output is not None:
        write_array(grown.codes, Path(output, "prototypes.npy"))
        for run, image in enumerate(grown.images):
            write_png(image, Path(output, f"prototype-{run:04}.png"))
        write(grown.scores, Path(output, "scores.parquet"))
        write(grown.success, Path(output, "success.parquet"))
    return grown


def _table(generation: int, scores: Array, norms: Array, metadata: dict[bytes, str]) -> pa.Table:
    run, candidate = np.indices(scores.shape).reshape(2, -1)
    columns = {"generation": np.full(scores.size, generation), "run": run, "candidate": candidate}
    return pa.table(
        columns | {"score": pa.array(scores.ravel(), from_pandas=True), "norm": norms.ravel()}, metadata=metadata
    )
