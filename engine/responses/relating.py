"""From images' scores to the responses that they drew."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import require
from pixmetrics.core.figures import check_figure, check_not_scored, save_figure
from pixmetrics.core.threads import cores, in_order
from pixmetrics.curation.select import sources_of
from pixmetrics.embeddings.stored import Embeddings
from pixmetrics.kernels.team import Array
from pixmetrics.responses import drawing, geometry
from pixmetrics.responses.permuting import centred, chunks, generator, orders, permutation_p
from pixmetrics.responses.regression import cross_validate, folds_of
from pixmetrics.responses.shown import Shown
from pixmetrics.responses.trends import trends
from pixmetrics.responses.trials import Trials, files_in, tables_in
from pixmetrics.results.provenance import Provenance
from pixmetrics.results.reading import Result
from pixmetrics.results.tables import from_rows
from pixmetrics.statistics.comparable import Names, shared_columns


def relate(
    result: Any,
    table: Any = None,
    *,
    metrics: Names = None,
    embedding: str | None = None,
    trend: str | None = None,
    unit: str | None = None,
    where: str | None = None,
    wide: str | None = None,
    permutations: int = 999,
    seed: int = 0,
    figure: str | Path | None = None,
    workers: int | None = None,
) -> pa.Table:
    """How well images' scores explain each site's responses, or how the scores change over generations.

    Args:
        result: A result of scoring: a table, a file or a folder.
        table: The responses, with a row for each trial: ``site``, ``id`` and ``response``. In a list, the other tables
            add columns to the result, by id. With ``trend``, they all do.
        metrics: Which metrics or columns. The default is every score.
        embedding: A column of vectors, such as ``"fc6"``. Its representational similarity to the responses is given.
        trend: A column, such as ``"generation"``. Each score's trend over it is tested, and no responses are needed.
        unit: A column whose images are not independent, such as an experiment's. Each of its values is one observation.
        where: A condition that the result's rows must pass.
        wide: The columns of responses, if there are several, as for :func:`selectivity`.
        permutations: How many a test makes.
        seed: Decides the folds and the permutations.
        figure: A .png, .pdf or .svg file to draw in.
        workers: How many cores to use. The default is all.

    Returns:
        A row for each site: the cross-validated ``r2``, the noise ``ceiling``, ``p``, ``p_adjusted`` over the sites,
        and each column's own ``share_NAME`` of ``r2`` and its ``slope_NAME``. With ``embedding`` there is one row, and
        with ``trend`` one for each score. docs/responses.md lists their columns.

    Example:
        >>> scores = {"id": range(40), "contrast": [k % 7 for k in range(40)]}
        >>> responses = {"site": ["a"] * 40, "id": range(40), "response": [k % 7 + k % 2 for k in range(40)]}
        >>> (row,) = pm.relate(scores, responses).to_pylist()
        >>> round(row["r2"], 1), row["p_adjusted"]
        (0.9, 0.001)
    """
    check_figure(figure, files_in(result, table))
    tables = tables_in(table)
    if trend:
        require(not embedding, "choose either a trend or an embedding")
        require(unit, "a trend needs --unit: the column that names each experiment, whose images are not independent")
        scores = Result.of(result, "the result", where=where, table=tables or None)
        _protect(scores, figure)
        found, courses = trends(scores, shared_columns([scores], metrics, exclude=(trend, unit)), trend, str(unit))
        if figure:
            save_figure(drawing.trends(found, courses, trend), figure)
        return Provenance.new(relate={"trend": trend, "unit": unit}).mark(found)

    require(tables, "relate needs a table of responses, or else --trend, such as --trend generation --unit experiment")
    random, trials = generator(seed), Trials(tables[0], wide=wide)
    facts = tables[1:] or None
    if embedding:
        require(metrics is None, "choose either metrics or an embedding")
        vectors = Embeddings(result, "the result", embedding=embedding, where=where, table=facts)
        _protect(vectors, figure)
        found, pairs = _similarity(Shown(trials, vectors, unit), embedding, permutations, random)
    else:
        scores = Result.of(result, "the result", where=where, table=facts)
        _protect(scores, figure)
        cure = "for those, give --embedding"
        require(scores.measures or not scores.find("fc6"), f"{scores.name} has no scores but embeddings: {cure}")
        shown = Shown(trials, scores, unit, shared_columns([scores], metrics, exclude=(unit,)))
        found = _regression(shown, permutations, random, workers)
    if figure:
        save_figure(drawing.similarity(found, *pairs) if embedding else drawing.relations(found), figure)
    return Provenance.new(relate={"unit": unit, "permutations": permutations, "seed": seed}).mark(found)


def _protect(result: Result, figure: str | Path | None) -> None:
    if figure and result.find("id"):
        check_not_scored(figure, sources_of(result), result.text("id").to_pylist())


def _regression(shown: Shown, permutations: int, random: np.random.Generator, workers: int | None) -> pa.Table:
    spreads = shown.values.std(axis=0)
    columns = (shown.values - shown.values.mean(axis=0)) / np.where(spreads > 0, spreads, 1)
    folds, shuffles = folds_of(len(columns), random), orders(len(columns), permutations, random)
    r2, ceiling = np.full((2, len(shown.means)), np.nan)
    shares, slopes = np.full((2, len(shown.means), len(shown.names)), np.nan)

    def fit(sites: Array) -> None:
        means, weights = shown.means[sites], shown.weights[sites]
        r2[sites], shares[sites], slopes[sites] = cross_validate(columns, means, weights, folds)
        noise = (shown.errors[sites] * weights * (1 - weights / weights.sum(axis=1, keepdims=True))).sum(axis=1)
        ceiling[sites] = (1 - noise / (centred(means[..., None], weights) ** 2).sum(axis=(1, 2))).clip(0)

    parts = chunks(shown.sites, columns)
    list(in_order(fit, parts, min(cores(workers), len(parts) or 1)))
    p, corrected = permutation_p(columns, shown.means, shown.weights, shown.sites, shuffles, workers)
    found = {"r2": r2, "ceiling": ceiling, "p": p, "p_adjusted": corrected, "n": shown.counts}
    for kind, matrix in ("share", shares), ("slope", slopes):
        found |= {f"{kind}_{name}": column for name, column in zip(shown.names, matrix.T, strict=True)}
    return shown.trials.table(found)


def _similarity(
    shown: Shown, embedding: str, permutations: int, random: np.random.Generator
) -> tuple[pa.Table, tuple[Array, Array]]:
    count, most = len(shown.values), geometry.MOST_IMAGES
    require(count <= most, f"similarity compares every pair, so it takes {most:,} images, not {count:,}: use --where")
    patterns = geometry.patterns(shown.means[shown.sites], shown.weights[shown.sites])
    pairs = geometry.distances(shown.values), geometry.distances(patterns)
    # Patterns from few trials are alike in their noise, so images change places only with those shown about as often.
    strata = np.log2(shown.repeats.clip(1) / max(np.median(shown.repeats), 1)).round()
    rho, p = geometry.similarity(*pairs, orders(count, permutations, random, strata))
    return from_rows([{"embedding": embedding, "rho": rho, "p": p, "n": count, "sites": len(shown.sites)}]), pairs
