"""Similarity to a target set, nearest neighbours, and the permutation test of Rose et al. 2021."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import require
from pixmetrics.core.progress import track
from pixmetrics.embeddings.stored import Embeddings, digest
from pixmetrics.kernels.team import Array

_QUERY_BLOCKS = 16  # searched together, for each reading of the targets
_MOST_NEIGHBOURS = 1000


def _unit_blocks(embeddings: Embeddings, measure: str) -> Iterator[tuple[Array, Array]]:
    """Blocks of unit vectors, whose products are the similarities. A vector of length 0 has none, and is left out."""
    for rows, block in embeddings.blocks():
        if measure == "correlation":
            block = block - block.mean(axis=1, keepdims=True, dtype=np.float64).astype(np.float32)
        lengths = np.sqrt(np.einsum("ij,ij->i", block, block))
        usable = slice(None) if (lengths > 0).all() else lengths > 0
        yield rows[usable], block[usable] / lengths[usable, None]


def similar(images: Any, targets: Any, *, measure: str = "cosine", k: int = 0, progress: bool = False) -> pa.Table:
    """Each image's mean ``similarity`` to the targets, beside its other columns.

    Args:
        images, targets: Results with an ``fc6`` column: tables, Parquet files or result folders.
        measure: ``"cosine"`` or ``"correlation"``.
        k: Also list this many nearest targets, in ``nearest_source``, ``nearest_id`` and ``nearest_similarity``.
    """
    require(measure in ("cosine", "correlation"), f"the measure must be cosine or correlation, not {measure!r}")
    require(0 <= k <= _MOST_NEIGHBOURS, f"k must be from 0 to {_MOST_NEIGHBOURS}")
    images, targets = Embeddings(images), Embeddings(targets)
    images.require_network(targets.options, targets.name)
    total, count = np.zeros(1), 0
    for _, block in _unit_blocks(targets, measure):
        total, count = total + block.sum(axis=0, dtype=np.float64), count + len(block)
    require(count, f"{targets.name} has no row with an embedding")

    table, k = images.read(), min(k, count)
    means = np.full(len(table), np.nan)
    nearest, closeness = np.zeros((len(table), k), np.int64), np.zeros((len(table), k), np.float32)
    blocks = _unit_blocks(images, measure)
    blocks = track(blocks, len(table), lambda block: len(block[0])) if progress else blocks
    while group := list(itertools.islice(blocks, _QUERY_BLOCKS if k else 1)):
        rows, vectors = (np.concatenate(arrays) for arrays in zip(*group, strict=True))
        group.clear()
        means[rows] = np.einsum("ij,j->i", vectors, total / count)
        if k:
            nearest[rows], closeness[rows] = _search(vectors, _unit_blocks(targets, measure), k)

    missing = np.isnan(means)
    table = table.append_column("similarity", pa.array(means, mask=missing))
    if k:
        names = targets.read().select(["source", "id"]).take(nearest[~missing].ravel())
        found = {
            "source": names["source"],
            "id": names["id"],
            "similarity": pa.chunked_array([closeness[~missing].ravel()]),
        }
        offsets = np.append(0, np.cumsum(k * ~missing)).astype(np.int32)
        for name, values in found.items():
            lists = pa.ListArray.from_arrays(offsets, values.combine_chunks(), mask=pa.array(missing))
            table = table.append_column(f"nearest_{name}", lists)
    record = {"targets": targets.name, "measure": measure, "targets_hash": digest(total / count)}
    return table.replace_schema_metadata(images.metadata(similar=record))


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
    a: pa.Table, b: pa.Table, *, unit: str | None = None, permutations: int = 499, seed: int = 0
) -> PermutationTest:
    """Whether two results of :func:`similar` differ in mean similarity, by reassigning their rows at random.

    Rows that share a value of the column ``unit``, within one set, are not independent and are reassigned together.
    """
    require(permutations >= 1 and seed >= 0, "permutations must be at least 1, and the seed at least 0")
    (sums_a, counts_a), (sums_b, counts_b) = _units(a, unit), _units(b, unit)
    sums, counts = np.append(sums_a, sums_b), np.append(counts_a, counts_b)
    total, size = sums.sum(), counts.sum()

    def difference(chosen: Array) -> float:
        part, rows = sums[chosen].sum(), counts[chosen].sum()
        return float(part / rows - (total - part) / (size - rows))

    random, observed = np.random.default_rng(seed), difference(np.arange(len(sums_a)))
    null = np.array(
        [difference(random.choice(len(sums), len(sums_a), False, shuffle=False)) for _ in range(permutations)]
    )
    # A difference within rounding error is a tie, and counts in both tails.
    greater, less = (float(1 + (sign * (null - observed) >= -1e-12).sum()) / (permutations + 1) for sign in (1, -1))
    means = float(sums_a.sum() / counts_a.sum()), float(sums_b.sum() / counts_b.sum())
    return PermutationTest(*means, observed, len(sums_a), len(sums_b), greater, min(1.0, 2 * min(greater, less)))


def _units(table: pa.Table, unit: str | None) -> tuple[Array, Array]:
    """The sum of the similarities in each unit, and their number."""
    require(unit is None or unit in table.column_names, f"no column {unit!r}: carry it along with --keep when scoring")
    table = table.filter(table["similarity"].is_valid())
    require(len(table), "a set has no row with a similarity")
    values = table["similarity"].to_numpy()
    if unit is None:
        return values, np.ones(len(values))
    require(not table[unit].null_count, f"some rows have no {unit}, so their unit is unknown")
    numbers = table[unit].combine_chunks().dictionary_encode().indices.to_numpy()
    return np.bincount(numbers, values), np.bincount(numbers)
