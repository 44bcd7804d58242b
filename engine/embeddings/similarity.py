"""Similarity to a target set, nearest neighbours, and the permutation test of Rose et al. 2021."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import require
from pixmetrics.core.options import unknown
from pixmetrics.core.progress import track
from pixmetrics.core.text import warn
from pixmetrics.embeddings.stored import Embeddings, digest
from pixmetrics.kernels.team import Array
from pixmetrics.results.reading import Result
from pixmetrics.results.tables import TILE
from pixmetrics.statistics import means
from pixmetrics.statistics.comparable import require_alike, unlike_images
from pixmetrics.statistics.comparison import assumptions
from pixmetrics.statistics.observations import Observations, has_tiles

_QUERY_BLOCKS = 16  # searched together, for each reading of the targets
_MOST_NEIGHBOURS = 1000
_TESTS = ("studentized", "difference")


def _unit_blocks(embeddings: Embeddings, measure: str) -> Iterator[tuple[Array, Array]]:
    """Blocks of unit vectors, whose products are the similarities. A vector of length 0 has none, and is left out."""
    for rows, block in embeddings.blocks():
        if measure == "correlation":
            block = block - block.mean(axis=1, keepdims=True, dtype=np.float64).astype(np.float32)
        lengths = np.sqrt(np.einsum("ij,ij->i", block, block))
        usable = slice(None) if (lengths > 0).all() else lengths > 0
        yield rows[usable], block[usable] / lengths[usable, None]


def similar(
    images: Any,
    targets: Any,
    *,
    measure: str = "cosine",
    k: int = 0,
    embedding: str | None = None,
    where: str | None = None,
    table: Any = None,
    progress: bool = False,
) -> pa.Table:
    """Each image's mean ``similarity`` to the targets, beside its other columns.

    Args:
        images, targets: Results of the metric ``fc6``, or vectors made elsewhere: (N, D) arrays, tables, or .npy, .npz
            and .mat files.
        measure: ``"cosine"`` or ``"correlation"``.
        k: Also list this many nearest targets, in ``nearest_source``, ``nearest_id`` and ``nearest_similarity``.
            If the targets are tiles, ``nearest_tile_row`` and ``nearest_tile_column`` say which.
        embedding: The column or the layer to use, if there are several.
        where, table: A condition that the images must pass, and further columns for them. All the targets count.
        progress: Show a progress bar.

    Returns:
        A row for each image, without its embedding. A failed row's similarity is null.

    Example:
        >>> pm.similar(np.array([[1.0, 0], [0, 2]]), np.array([[3.0, 0]]))["similarity"].to_pylist()
        [1.0, 0.0]
    """
    require(measure in ("cosine", "correlation"), f"the measure must be cosine or correlation, not {measure!r}")
    require(0 <= k <= _MOST_NEIGHBOURS, f"k must be from 0 to {_MOST_NEIGHBOURS}")
    images = Embeddings(images, "the set of images", embedding=embedding, where=where, table=table)
    targets = Embeddings(targets, "the set of targets", embedding=embedding)
    images.require_like(targets, prepared_alike=False)
    total, count = np.zeros(1), 0
    for _, block in _unit_blocks(targets, measure):
        total, count = total + block.sum(axis=0, dtype=np.float64), count + len(block)
    require(count, f"{targets.name} has no row with an embedding")

    table, k = images.others("similarity"), min(k, count)
    similarities = np.full(len(table), np.nan)
    nearest, closeness = np.zeros((len(table), k), np.int64), np.zeros((len(table), k), np.float32)
    blocks = _unit_blocks(images, measure)
    blocks = track(blocks, len(table), lambda block: len(block[0])) if progress else blocks
    while group := list(itertools.islice(blocks, _QUERY_BLOCKS if k else 1)):
        rows, vectors = (np.concatenate(arrays) for arrays in zip(*group, strict=True))
        group.clear()
        similarities[rows] = np.einsum("ij,j->i", vectors, total / count)
        if k:
            nearest[rows], closeness[rows] = _search(vectors, _unit_blocks(targets, measure), k)

    missing = np.isnan(similarities)
    for values in similarities, closeness:
        values.clip(-1, 1, out=values)  # rounding can pass them, where an angle would be NaN
    table = table.append_column("similarity", pa.array(similarities, mask=missing))
    if k:
        names = targets.names()
        for name in TILE if has_tiles(targets) else ():
            names = names.append_column(name, targets.read([name])[name])
        found = dict(zip(names.column_names, names.take(nearest[~missing].ravel()).columns, strict=True))
        found["similarity"] = pa.chunked_array([closeness[~missing].ravel()])
        offsets = np.append(0, np.cumsum(k * ~missing)).astype(np.int32)
        for name, values in found.items():
            lists = pa.ListArray.from_arrays(offsets, values.combine_chunks(), mask=pa.array(missing))
            table = table.append_column(f"nearest_{name}", lists)
    record = {"targets": targets.name, "measure": measure, "targets_hash": digest(total / count)}
    return table.replace_schema_metadata(images.as_scored().metadata(similar=record))


def _search(vectors: Array, targets: Iterator[tuple[Array, Array]], k: int) -> tuple[Array, Array]:
    """The rows of each vector's k nearest targets, nearest first, and their similarities."""
    best, where = np.full((len(vectors), k), -np.inf, np.float32), np.zeros((len(vectors), k), np.int64)
    for rows, block in targets:
        products = np.hstack([best, vectors @ block.T])
        top = np.argpartition(products, -k, axis=1)[:, -k:]
        places = np.append(np.zeros(k, np.int64), rows)[top]
        where = np.where(top < k, np.take_along_axis(where, top.clip(max=k - 1), 1), places)
        best = np.take_along_axis(products, top, 1)
    order = np.lexsort((where, -best))
    return np.take_along_axis(where, order, 1), np.take_along_axis(best, order, 1)


class PermutationTest(NamedTuple):
    mean_a: float
    mean_b: float
    difference: float
    units_a: int
    units_b: int
    p_greater: float
    """For A being more similar to the targets than B is."""
    p: float
    """Two-sided: twice the smaller tail."""


def similarity_test(
    a: Any,
    b: Any,
    *,
    unit: str | None = None,
    where: str | None = None,
    table: Any = None,
    test: str = "studentized",
    permutations: int = 499,
    seed: int = 0,
) -> PermutationTest:
    """Whether two results of :func:`similar` differ in mean similarity, by reassigning their rows at random.

    Args:
        a, b: Tables or their files. They must have the same settings and targets.
        unit: A column. Rows that share its value, within one set, are not independent and are reassigned together.
            In a set that lacks the column, each row is a unit.
        where, table: A condition that rows must pass, and further columns for them, as docs/curation.md describes.
        test: ``"studentized"`` takes the difference over its standard error, and so allows for unequal spreads.
            ``"difference"`` takes it as it is, as Rose et al. 2021 do.
        permutations, seed: How many reassignments are made, and what seeds them.

    Returns:
        The two means, their difference, the numbers of units, and the one-sided and two-sided p.

    Example:
        >>> near, far, targets = np.random.default_rng(0).normal([[[2]], [[0]], [[2]]], size=(3, 30, 8))
        >>> pm.similarity_test(pm.similar(near, targets), pm.similar(far, targets)).p
        0.004
    """
    require(permutations >= 1 and seed >= 0, "permutations must be at least 1, and the seed at least 0")
    if test not in _TESTS:
        raise unknown("test", test, _TESTS)
    results = [Result.of(given, name, where=where, table=table) for given, name in ((a, "A"), (b, "B"))]
    require_alike(results, ["similarity"])
    observations, samples = Observations(results, unit, None), []
    for number, result in enumerate(results):
        values = result.numbers("similarity")
        units = np.arange(len(values)) if observations.units is None else observations.units[number]
        usable = ~np.isnan(values) & (units >= 0)
        require(usable.any(), f"{result.name} has no row with a similarity")
        counts = np.bincount(units[usable])
        samples.append((np.bincount(units[usable], values[usable])[counts > 0], counts[counts > 0]))

    classic, sizes = test == "difference", [len(sums) for sums, _ in samples]
    notes = observations.notes + assumptions([result.name for result in results], sizes, classic=classic)
    for note in unlike_images(results) + notes:
        warn(note)
    greater, less = means.tails(samples[0], samples[1], permutations, seed, classic=classic)
    mean_a, mean_b = (float(sums.sum() / counts.sum()) for sums, counts in samples)
    return PermutationTest(
        mean_a, mean_b, mean_a - mean_b, sizes[0], sizes[1], greater, min(1.0, 2 * min(greater, less))
    )
