"""From images' scores to the responses that they drew."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import require
from pixmetrics.core.figures import check_figure, save_figure
from pixmetrics.core.text import counted, listed, warn
from pixmetrics.core.threads import cores, in_order
from pixmetrics.embeddings.stored import Embeddings
from pixmetrics.kernels.team import Array
from pixmetrics.responses import drawing, geometry
from pixmetrics.responses.permuting import centred, chunks, generator, orders, permutation_p, precisions
from pixmetrics.responses.regression import cross_validate, folds_of
from pixmetrics.responses.trends import trends
from pixmetrics.responses.trials import Trials, files_in, tables_in
from pixmetrics.results.facts import Facts
from pixmetrics.results.reading import Result
from pixmetrics.results.tables import from_rows
from pixmetrics.statistics.comparable import Names, shared_columns
from pixmetrics.statistics.observations import codes_of

_FEWEST = 6  # images


def relate(
    result: Any,
    table: Any = None,
    *,
    metrics: Names = None,
    embedding: str | None = None,
    trend: str | None = None,
    unit: str | None = None,
    where: str | None = None,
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
        >>> (row,) = relate(scores, responses).to_pylist()
        >>> round(row["r2"], 1), row["p_adjusted"]
        (0.9, 0.001)
    """
    check_figure(figure, files_in(result, table))
    tables = tables_in(table)
    if trend:
        require(not embedding, "choose either a trend or an embedding")
        require(unit, "a trend needs --unit: the column that names each experiment, whose images are not independent")
        scores = Result.of(result, "the result", where=where, table=tables or None)
        found, courses = trends(scores, shared_columns([scores], metrics, exclude=(trend, unit)), trend, str(unit))
        if figure:
            save_figure(drawing.trends(found, courses, trend), figure)
        return found

    require(tables, "relate needs a table of responses, or else --trend, such as --trend generation --unit experiment")
    random, trials = generator(seed), Trials(tables[0])
    if embedding:
        require(metrics is None, "choose either metrics or an embedding")
        vectors = Embeddings(result, "the result", embedding=embedding, where=where, table=tables[1:] or None)
        rows, matrices = zip(*vectors.blocks(), strict=True)
        values = np.full((vectors.count(), matrices[0].shape[1]), np.nan, np.float32)
        values[np.concatenate(rows)] = np.concatenate(matrices)
        shown = _Shown(trials, vectors, values, unit)
        found, pairs = _similarity(shown, embedding, permutations, random)
    else:
        scores = Result.of(result, "the result", where=where, table=tables[1:] or None)
        names = shared_columns([scores], metrics, exclude=(unit,))
        shown = _Shown(trials, scores, np.column_stack([scores.numbers(name) for name in names]), unit, names)
        found = _regression(shown, permutations, random, workers)
    if figure:
        save_figure(drawing.similarity(found, *pairs) if embedding else drawing.relations(found), figure)
    return found


class _Shown:
    """The images that have both responses and ``values``, or with a unit their means.

    ``values`` is (images, columns). ``means``, their ``weights`` and their ``errors``, which are variances, are
    (sites, images). ``sites`` numbers those that can be analysed.
    """

    def __init__(
        self, trials: Trials, result: Result, values: Array, unit: str | None, names: list[str] | None = None
    ) -> None:
        self.trials, self.names = trials, names or []
        images, rows = _joined(trials, result)
        is_usable = (rows >= 0) & ~result.failed()[rows]
        gaps = np.isnan(values[rows])
        if names:
            values, gaps = self._informative(values, gaps, rows, is_usable)
        is_usable &= ~gaps.any(axis=1)
        if lost := int(((rows >= 0) & ~is_usable).sum()):
            lacking = listed(
                [n for n, gap in zip(self.names, gaps[rows >= 0].T, strict=False) if gap.any()] or ["scores"]
            )
            warn(f"Left out: {counted(lost, 'image')} that failed or had no {lacking}.")
        numbers = np.append(np.where(is_usable, is_usable.cumsum() - 1, -1), -1)
        rows, cells = rows[is_usable], trials.cells(numbers[images], int(is_usable.sum()))
        self.values, self.means, self.weights = values[rows], cells.means, precisions(cells)
        self.errors = cells.noise[:, None] / cells.counts.clip(1)
        if unit:
            self._pool(np.unique(codes_of([result], unit)[0][rows], return_inverse=True)[1], cells.counts > 0)
        noun, count = f"values of {unit}" if unit else "images", len(self.values)
        require(count >= _FEWEST, f"{_FEWEST} or more {noun} with scores and responses are needed, not {count}")

        is_seen = self.weights > 0
        self.counts = is_seen.sum(axis=1)
        span = self.means.max(axis=1, where=is_seen, initial=-np.inf) - self.means.min(
            axis=1, where=is_seen, initial=np.inf
        )
        is_usable = (self.counts >= _FEWEST) & (span > 1e-12 * abs(cells.levels))
        trials.note_sites(~is_usable, f"There is no result for {{}}, with equal means or fewer than {_FEWEST} {noun}.")
        self.sites = np.flatnonzero(is_usable)

    def _informative(self, values: Array, gaps: Array, rows: Array, is_usable: Array) -> tuple[Array, Array]:
        """Without the columns that never vary, or that most images lack."""
        is_kept = 2 * gaps[is_usable].sum(axis=0) <= is_usable.sum()
        own = values[rows[is_usable & ~gaps[:, is_kept].any(axis=1)]]
        is_kept &= (own != own[:1]).any(axis=0)
        require(is_kept.any(), f"no score varies among the images of {self.trials.name}")
        if dropped := [name for name, kept in zip(self.names, is_kept, strict=True) if not kept]:
            warn(f"Left out, as they never vary or most images lack them: {listed(dropped)}.")
        self.names = [name for name in self.names if name not in dropped]
        return values[:, is_kept], gaps[:, is_kept]

    def _pool(self, units: Array, is_seen: Array) -> None:
        order = units.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(units[order], prepend=-1))
        counts, means, errors = (
            np.add.reduceat((own * is_seen)[:, order], starts, axis=1) for own in (1.0, self.means, self.errors)
        )
        self.values = np.add.reduceat(self.values[order], starts) / np.bincount(units)[:, None]
        self.means, self.errors = means / counts.clip(1), errors / counts.clip(1) ** 2
        self.weights = (counts > 0) * 1.0


def _joined(trials: Trials, result: Result) -> tuple[Array, Array]:
    """Each trial's image, and each image's row of the result. Either may be −1."""
    images, names = trials.images()
    ids = result.read(["id", "source"] if result.find("source") else ["id"])
    numbered = Facts(names.append_column("number", pa.array(np.arange(len(names)))))
    partners = numbered.about(ids, result.name, quietly=True)["number"].fill_null(-1).to_numpy()
    counts = np.bincount(partners + 1, minlength=len(names) + 1)[1:]
    twice = names["id"][int(counts.argmax())].as_py() if len(names) else None
    require(counts.max(initial=0) < 2, f"{result.name} has several rows for {twice!r}: choose one each with --where")
    if absent := names["id"].filter(counts == 0).to_pylist():
        warn(f"Left out: {counted(len(absent), 'image')} of {trials.name} not in {result.name} ({listed(absent, 3)}).")
    rows = np.full(len(names), -1)
    rows[partners[partners >= 0]] = np.flatnonzero(partners >= 0)
    return images, rows


def _regression(shown: _Shown, permutations: int, random: np.random.Generator, workers: int | None) -> pa.Table:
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
    shown: _Shown, embedding: str, permutations: int, random: np.random.Generator
) -> tuple[pa.Table, tuple[Array, Array]]:
    count, most = len(shown.values), geometry.MOST_IMAGES
    require(count <= most, f"similarity compares every pair, so it takes {most:,} images, not {count:,}: use --where")
    patterns = geometry.patterns(shown.means[shown.sites], shown.weights[shown.sites])
    pairs = geometry.distances(shown.values), geometry.distances(patterns)
    rho, p = geometry.similarity(*pairs, orders(count, permutations, random))
    return from_rows([{"embedding": embedding, "rho": rho, "p": p, "n": count, "sites": len(shown.sites)}]), pairs
