"""How far one set of images is from another."""

from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import require
from pixmetrics.core.text import counted, warn
from pixmetrics.curation.distance_frechet import Moments, frechet
from pixmetrics.curation.distance_pairs import MOST_NEIGHBOURS, measure
from pixmetrics.curation.neighbours import run_through
from pixmetrics.embeddings.stored import Embeddings
from pixmetrics.kernels.team import Array
from pixmetrics.pipeline.choice import choose
from pixmetrics.pipeline.devices import CPU, Device, home_of
from pixmetrics.results.provenance import Provenance
from pixmetrics.statistics.comparable import require_alike, shared_columns, unlike_images
from pixmetrics.statistics.observations import images_of, repeats

MEASURES = ("frechet", "kid", "precision", "recall", "density", "coverage")
_COLUMNS = 5
_MOST_DIMENSIONS = 16_384  # a covariance then takes 2 GB
_LARGEST = 1e5  # KID's sixth powers must fit in float32


def distance(
    a: Any,
    b: Any,
    *,
    k: int = 5,
    embedding: str | None = None,
    seed: int = 0,
    where: str | None = None,
    table: Any = None,
    device: str = "auto",
    progress: bool = False,
) -> pa.Table:
    """Measure how far the set ``a``, such as a generator's samples, is from the reference set ``b``.

    Args:
        a, b: Embeddings, as :func:`pixmetrics.similar` takes them.
        k: A point's neighbourhood reaches to its k-th nearest neighbour.
        embedding: The column or the layer to use, if there are several.
        seed: Decides how ``b`` is halved. The tiles or the surrogates of one image stay together.
        where, table: A condition on the rows of both results, and a table that it may use.

    Returns:
        One row. ``frechet`` and ``kid`` are near 0 for sets that are alike, and ``precision``, ``recall``, ``density``
        and ``coverage`` are near 0 for sets that are not. ``frechet_halves`` and so on are what one random half of
        ``b`` reaches against the other, and ``n_a`` and ``n_b`` count the embeddings.

        If the results share scores, ``columns`` names up to five that differ most. ``columns_ks`` has their
        Kolmogorov–Smirnov distances, and ``columns_ks_halves`` those of the halves. If neither result has embeddings,
        the rest is null.

    Example:
        >>> points = np.random.default_rng(0).normal(size=(200, 8))
        >>> pm.distance(points[[0] * 200], points)["recall"].to_pylist()
        [0.0]
    """
    is_valid = isinstance(k, int | np.integer) and 1 <= k <= MOST_NEIGHBOURS
    require(is_valid, f"k must be a whole number from 1 to {MOST_NEIGHBOURS}")
    require(isinstance(seed, int | np.integer) and seed >= 0, "seed must be a whole number from 0")
    home = max(map(home_of, (a, b)), key=lambda each: each.is_gpu)
    results = [Embeddings(x, name, embedding=embedding, where=where, table=table) for x, name in ((a, "a"), (b, "b"))]
    names, columns = [result.name for result in results], [result.column for result in results]
    scores = _shared_scores(results)
    require_alike(results, scores)

    row: dict[str, Any] = dict.fromkeys([*MEASURES, *(f"{name}_halves" for name in MEASURES), "n_a", "n_b"])
    chosen = CPU
    if scores and not any(columns):
        warn(f"{names[0]} and {names[1]} have no embeddings, so only their scores are compared. -m fc6 adds them.")
    else:
        results[0].require_like(results[1])
        chosen = choose(device, home=home)
        with chosen.active():
            (_, ours), (rows, theirs) = (_points(result, k, chosen) for result in results)
            row |= _distances(ours, theirs, _halves(_images(results[1])[rows], seed), int(k), progress)
    found = pa.table({name: pa.array([v], pa.int64() if name[:2] == "n_" else pa.float64()) for name, v in row.items()})
    for name, values in _most_different(results, scores, seed).items():
        found = found.append_column(
            name, pa.array([values], pa.list_(pa.string() if name == "columns" else pa.float64()))
        )
    for note in unlike_images(results):
        warn(note)
    record = {"a": names[0], "b": names[1], "k": int(k), "seed": int(seed), "where": where}
    record |= {"embedding": columns[0], "scored_with": [result.settings for result in results]}
    return Provenance.new(distance=record, device=chosen.kind).mark(found)


def _points(given: Embeddings, k: int, device: Device) -> tuple[Array, Array]:
    """The rows that have an embedding, and those as floats on the device, with no copy if they are that already."""
    name, array = given.name, given.array
    is_ready = array is not None and given.chosen is None and array.size and np.isfinite(float(array.min()))
    rows, points = (np.arange(len(array)), array) if array is not None and is_ready else given.numbered_matrix()
    require(len(points) > k, f"{name} has {counted(len(points), 'embedding')}, and needs more than k, which is {k}")
    limit = f"from 1 to {_MOST_DIMENSIONS:,} are allowed: choose a later layer"
    require(0 < points.shape[1] <= _MOST_DIMENSIONS, f"{name} has {points.shape[1]:,} dimensions, and {limit}")
    points = device.put(points.astype(np.promote_types(points.dtype, np.float32), copy=False))
    low, high = float(points.min()), float(points.max())
    require(np.isfinite([low, high]).all(), f"{name} has values that are missing or infinite: leave out those rows")
    require(max(-low, high) <= _LARGEST, f"{name} has values beyond ±{_LARGEST:,.0f}: scale both sets down")
    return rows, points


def _images(result: Embeddings) -> Array:
    """For each row, a number for its image."""
    return images_of(result) if repeats(result) else np.arange(result.count())


def _halves(images: Array, seed: int) -> list[Array]:
    """The places of a random half of the images, and those of the rest. One image in both would make them too alike."""
    shuffled = np.random.default_rng(seed).permutation(np.unique(images))
    return [np.flatnonzero(np.isin(images, half)) for half in np.array_split(shuffled, 2)]


def _distances(a: Array, b: Array, halves: list[Array], k: int, progress: bool) -> dict[str, float]:
    found: dict[str, float] = {"n_a": len(a), "n_b": len(b)}
    halves = halves if min(map(len, halves)) > k else [np.arange(len(b))]
    run_through(measure(a, b, halves, k, found), len(a) + len(b), progress=progress)

    parts = [Moments.of(b, half) for half in halves]
    if len(parts) == 2:
        found["frechet_halves"] = frechet(parts[0].gaussian(), parts[1].gaussian())
        parts = [parts[0].joined(parts[1])]
    reference = parts.pop().gaussian()
    return found | {"frechet": frechet(Moments.of(a, np.arange(len(a))).gaussian(), reference)}


def _shared_scores(results: list[Embeddings]) -> list[str]:
    """Numbered columns that hold an embedding are not scores."""
    kept = {name for result in results for name in (*result.kept, *result.holding)}
    has_any = any(results[1].find(name) for name in results[0].measures if name not in kept)
    return shared_columns([*results], None, results[0].holding) if has_any else []


def _most_different(results: list[Embeddings], scores: list[str], seed: int) -> dict[str, list[Any]]:
    ranked, images = [], _images(results[1])
    for name in scores:
        a, b = (result.numbers(name) for result in results)
        a, b, images_of_b = a[~np.isnan(a)], b[~np.isnan(b)], images[~np.isnan(b)]
        if len(a) and len(b) > 1:
            first, second = (b[half] for half in _halves(images_of_b, seed))
            ranked.append((name, _largest_gap(a, b), _largest_gap(first, second) if len(second) else None))
    ranked = sorted(ranked, key=lambda entry: -entry[1])[:_COLUMNS]
    names = "columns", "columns_ks", "columns_ks_halves"
    return {name: [entry[k] for entry in ranked] for k, name in enumerate(names)} if ranked else {}


def _largest_gap(a: Array, b: Array) -> float:
    """Between the two cumulative distributions. Unlike a difference of medians, it also sees a loss of variety."""
    a, b = np.sort(a), np.sort(b)
    both = np.concatenate([a, b])
    return float(abs(a.searchsorted(both, "right") / len(a) - b.searchsorted(both, "right") / len(b)).max())
