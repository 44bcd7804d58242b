"""Exact and near copies, in groups."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.curation.duplicates_search import Directions, Evidence, Hashes, Identical
from pixmetrics.embeddings.stored import Embeddings
from pixmetrics.kernels.team import Array
from pixmetrics.pipeline.choice import choose
from pixmetrics.results.provenance import Provenance
from pixmetrics.results.reading import Result, text_of
from pixmetrics.statistics.comparable import require_alike
from pixmetrics.statistics.observations import repeats

HASH_COLUMNS = ("content_hash", "perceptual_hash", "miniature")
METHODS = ("auto", "exact", "hash", "embedding")


def duplicates(
    result: Any,
    against: Any = None,
    *,
    method: str = "auto",
    embedding: str | None = None,
    where: str | None = None,
    table: Any = None,
    device: str = "auto",
    progress: bool = False,
) -> pa.Table:
    """Group the copies of each image, and mark the best one to keep.

    Args:
        result: A result with the ``hash`` metric, or embeddings as :func:`pixmetrics.similar` takes them, or both.
        against: Another result. Then only copies of its images are sought, and none of those is kept.
        method: ``exact`` finds equal pixels. ``hash`` adds copies that were compressed, resized, brightened or made
            grey. ``embedding`` finds crops too. ``auto`` uses what the results have. Beside hashes, it uses
            only ``fc6`` or the named embedding, and only for images of different sizes.
        embedding: The column or the layer to use, if there are several.
        where, table: A condition on the rows of ``result``, and a table that it may use.
        device: Where embeddings are compared: ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.

    Returns:
        A row for each of ``result``'s, with ``source`` and ``id``. Copies share a ``group``, and any other image has
        one to itself. ``copies`` is how many other images the group has. ``keep`` is false for a copy of a better
        image, and ``original_source`` and ``original_id`` then name that. The best has the most pixels and then, if
        ``quality`` was scored, has colour and the fewest faults.

    Example:
        >>> vectors = np.random.default_rng(0).normal(size=(3, 64))
        >>> pm.duplicates(vectors[[0, 1, 0, 2]])["keep"].to_pylist()
        [True, True, False, True]
    """
    require(method in METHODS, f"method must be {', '.join(METHODS[:-1])} or {METHODS[-1]}, not {method!r}")
    results = [Embeddings(result, where=where, table=table)]
    results += [] if against is None else [Embeddings(against, "against")]
    parts = [each.names() for each in results]
    names, own = pa.concat_tables(parts), len(parts[0])
    originals = originals_of([*results], method, embedding, device, progress)

    _, firsts, groups, sizes = np.unique(originals, return_index=True, return_inverse=True, return_counts=True)
    keep = originals == np.arange(own)
    kept = names.take(pa.array(originals, mask=keep))
    columns = {
        "group": firsts.argsort().argsort()[groups],
        "keep": keep,
        "copies": sizes[groups] - (originals < own),
        "original_source": kept["source"],
        "original_id": kept["id"],
    }
    record = {"method": method, "against": None if against is None else results[1].name, "where": where}
    found = pa.table({"source": parts[0]["source"], "id": parts[0]["id"], **columns})
    return Provenance(results[0].settings or Provenance.new(), keep=[]).mark(found, duplicates=record)


def originals_of(
    results: list[Result], method: str, embedding: str | None = None, device: str = "cpu", progress: bool = False
) -> Array:
    """For each row of the first result, the number of the row that is kept for it. A second result's rows count on."""
    for result in results:
        whole = f"{result.name} has a row for each of its {repeats(result)}, and copies are sought among whole images"
        require(not repeats(result), whole)
    masked = {"mask" in result.settings for result in results if "size" in result.settings}
    require(
        len(masked) < 2, "only one of the results was scored with masks, so no copy would be found: score them alike"
    )
    own, *others = orders = [_best_first(result) for result in results]
    evidence = _evidence(results, [len(order) for order in orders], method, embedding, device, progress)
    order = np.concatenate([*(len(own) + other for other in others), own])
    return _originals(evidence, order, len(own) if others else None)[: len(own)]


def _evidence(
    results: list[Result], counts: list[int], method: str, embedding: str | None, device: str, progress: bool
) -> list[Evidence]:
    """About the rows of all the results, one after another."""
    wanted = HASH_COLUMNS[:1] if method == "exact" else HASH_COLUMNS
    lacking = [(result.name, name) for result in results for name in wanted if not result.find(name)]
    sets = [Embeddings(result, embedding=embedding) for result in results]
    # Any other list, such as a histogram, would group different images that the hashes tell apart.
    is_trusted = embedding or all(any(name.startswith("fc6") for name in each.schema.names) for each in sets)
    is_wanted = method == "embedding" or (method == "auto" and (lacking or is_trusted))
    column = sets[0].column if is_wanted and all(each.column for each in sets) else None
    whose = " and ".join(result.name for result in results)
    require(column or method != "embedding", f"no embedding is stored throughout {whose}: score with -m fc6")
    if lacking and not column:
        name, absent = lacking[0]
        raise PixmetricsError(f"{name} has no column {absent}: make it with pixmetrics score -m hash -o FILE.parquet")

    evidence: list[Evidence] = []
    if not lacking and method != "embedding":
        require_alike(results, list(HASH_COLUMNS), any_size=method == "exact")
        contents = _digits(results, "content_hash", 32)
        numbers = pc.dictionary_encode(contents).indices.fill_null(-1)
        evidence.append(same := Identical(np.asarray(numbers)))
        if method != "exact":
            digits = _digits(results, "perceptual_hash", 64).fill_null("0" * 64)
            pieces = ("".join(digits[k : k + (1 << 16)].to_pylist()) for k in range(0, len(digits), 1 << 16))
            words = np.frombuffer(b"".join(map(bytes.fromhex, pieces)), np.uint64).reshape(-1, 4).T.copy()
            miniatures = _matrix([Embeddings(result, embedding="miniature") for result in results], counts, np.uint8)
            require(miniatures.shape[1] == 256, f"a miniature has 256 values, unlike those of {whose}: score again")
            evidence.append(Hashes(words, miniatures, same.distinct, progress))
    if column:
        for other in sets[1:]:
            sets[0].require_like(other)
        vectors = _matrix(sets, counts, np.float32)
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        require(np.isfinite(lengths).all(), f"the embeddings of {whose} are too large: scale them down")
        vectors /= np.where(lengths, lengths, 1)[:, None]
        digests = np.fromiter((xxhash.xxh3_64_intdigest(vector) >> 1 for vector in vectors), np.int64)
        # Hashes tell stimuli apart far better than a network, and a crop seldom has its original's size.
        sizes = np.full(len(vectors), np.nan)
        if evidence and all(result.find("width") and result.find("height") for result in results):
            sizes = np.concatenate([result.numbers("width") + 1j * result.numbers("height") for result in results])
        evidence.append(same := Identical(np.where(lengths, digests, -1)))
        evidence.append(Directions(vectors, same, sizes, choose(device), progress))
    return evidence


def _digits(results: list[Result], column: str, count: int) -> Any:
    """A column of hashes."""
    parts = [text_of(result.read([column]), column) for result in results]
    for result, part in zip(results, parts, strict=True):
        is_valid = pc.all(pc.match_substring_regex(part, f"^[0-9a-f]{{{count}}}$"), min_count=0).as_py()
        require(is_valid, f"in {result.name}, {column} must be {count} hexadecimal digits: score it again")
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], pa.string()).combine_chunks()


def _matrix(sets: list[Embeddings], counts: list[int], dtype: type) -> Array:
    """With zeros for the rows that have no vector."""
    parts = [each.numbered_matrix(dtype) for each in sets]
    require(len({matrix.shape[1] for _, matrix in parts}) == 1, f"{sets[0].column} differs in length between the two")
    if len(parts[0][0]) == sum(counts):
        return parts[0][1]
    whole: Array = np.zeros((sum(counts), parts[0][1].shape[1]), dtype)
    for start, (rows, matrix) in zip([0, counts[0]], parts, strict=False):
        whole[start + rows] = matrix
    return whole


def _best_first(result: Result) -> Array:
    """The rows, by the most pixels, colour, the fewest faults, and then their order."""
    count = result.count()

    def values(name: str) -> Array:
        return np.nan_to_num(result.numbers(name)) if name in result.schema.names else np.zeros(count)

    faults = values("blur") + values("blockiness") / 8 + values("clipped_dark") + values("clipped_light")
    return np.lexsort((faults, values("is_grey"), -values("width") * values("height")))


def _confirmed(evidence: list[Evidence], first: Array, second: Array) -> Array:
    is_copy = np.zeros(len(first), bool)
    for each in evidence:
        is_copy[~is_copy] = each.confirms(first[~is_copy], second[~is_copy])
    return is_copy


def _components(evidence: list[Evidence], count: int) -> Array:
    """A number for each row, which it shares with all that a chain of copies leads to."""
    labels = np.arange(count)
    for each in evidence:
        for first, second in each.candidates():
            is_new = labels[first] != labels[second]
            first, second = first[is_new], second[is_new]
            if (is_copy := each.confirms(first, second)).any():
                links = coo_array((is_copy[is_copy], (labels[first[is_copy]], labels[second[is_copy]])), (count, count))
                labels = connected_components(links, directed=False)[1][labels]
    return labels


def _originals(evidence: list[Evidence], order: Array, own: int | None) -> Array:
    """For each row, the first row in ``order`` that is kept and that it is a copy of, or else itself.

    A chain is not enough, or the steps of a morph would all be one image. If ``own`` is given, only rows below it can
    be copies, and only the others can be originals.
    """
    labels, originals = _components(evidence, len(order)), np.arange(len(order))
    left = order[labels[order].argsort(kind="stable")]
    while len(left):
        is_leader = np.diff(labels[left], prepend=-1) != 0
        leaders = left[is_leader][is_leader.cumsum() - 1]
        is_open = ~is_leader if own is None else ~is_leader & (leaders >= own)
        left, leaders = left[is_open], leaders[is_open]
        is_copy = np.ones(len(left), bool) if own is None else left < own
        is_wanted = np.isin(leaders, leaders[is_copy], kind="table")
        is_copy[is_copy] = _confirmed(evidence, left[is_copy], leaders[is_copy])
        originals[left[is_copy]] = leaders[is_copy]
        left = left[is_wanted & ~is_copy]
    return originals
