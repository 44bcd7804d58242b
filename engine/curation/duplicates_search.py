"""Three kinds of evidence that two rows are copies. Each proposes pairs, and can judge any pair."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from pixmetrics.core.progress import track
from pixmetrics.curation.neighbours import PointSet, run_through
from pixmetrics.kernels.team import Array
from pixmetrics.pipeline.devices import Device

MOST_BITS = 32  # of 256, in which the hashes of copies differ
LEAST_CORRELATION = 0.985  # of their miniatures
MOST_GAIN = 4 / 3  # between their miniatures' means, and between their contrasts
LEAST_COSINE, MARGIN, SURE_COSINE, NEIGHBOURS = 0.85, 0.25, 0.995, 10
_TABLES, _SAMPLED_BITS, _SAMPLED_TILES, _WINDOW = 256, 24, 8, 4
_CHUNK = 1 << 20  # values that are gathered at once


class Evidence(Protocol):
    def candidates(self) -> Iterator[tuple[Array, Array]]:
        """Pairs of rows, enough to connect each image's copies."""

    def confirms(self, first: Array, second: Array) -> Array:
        """Which of these pairs are copies."""


class Identical:
    """Rows that have the same number are copies, unless it is negative."""

    def __init__(self, numbers: Array) -> None:
        self.numbers = numbers
        rows = np.flatnonzero(numbers >= 0)
        _, places, inverse = np.unique(numbers[rows], return_index=True, return_inverse=True)
        self.rows, self.originals = rows, rows[places][inverse]
        self.distinct = np.sort(rows[places])
        """One row for each number. The other searches need look at no more."""

    def candidates(self) -> Iterator[tuple[Array, Array]]:
        yield self.rows, self.originals

    def confirms(self, first: Array, second: Array) -> Array:
        return (self.numbers[first] == self.numbers[second]) & (self.numbers[first] >= 0)  # type: ignore[no-any-return]


class Hashes:
    """``words`` is the perceptual hashes as uint64 (4, N), and ``miniatures`` is uint8 (N, 256), with 0 for none.

    Candidates agree in a random sample of bits (Indyk & Motwani 1998), so finding them is a sort for each sample.
    """

    def __init__(self, words: Array, miniatures: Array, distinct: Array, progress: bool) -> None:
        self.words, self.miniatures, self.progress = words, miniatures, progress
        self.means = miniatures.mean(axis=1)
        squares = np.einsum("ij,ij->i", miniatures, miniatures, dtype=np.int32) / miniatures.shape[1]
        self.contrasts = np.sqrt((squares - self.means**2).clip(0))
        self.rows = distinct[self.contrasts[distinct] >= 1]  # the hash of a blank image is chance

    def candidates(self) -> Iterator[tuple[Array, Array]]:
        random, words, rows = np.random.default_rng(0), self.words.take(self.rows, axis=1), self.rows.astype(np.uint64)
        for _ in track(range(_TABLES), _TABLES, lambda _: 1, noun="passes") if self.progress else range(_TABLES):
            bits = random.permutation(256)
            entries = np.sort(_digest(words, bits[:_SAMPLED_BITS]) << 32 | rows)
            shares = np.flatnonzero(entries[1:] ^ entries[:-1] < 1 << 32)
            is_crowded = np.zeros(len(entries), bool)
            is_crowded[shares] = is_crowded[shares + 1] = True
            keys, members = entries[is_crowded] >> 32, entries[is_crowded].astype(np.uint32)
            # A bucket may hold thousands of similar stimuli, so only neighbours along a random direction are tried.
            tiles, weights = bits[-_SAMPLED_TILES:], random.normal(size=_SAMPLED_TILES)
            levels = np.einsum("ij,j->i", self.miniatures[members[:, None], tiles], weights)
            along = (levels - self.means[members] * weights.sum()) / self.contrasts[members]
            members = members[np.argsort(keys << 32 | (along * 2**20 + 2**31).astype(np.uint64))]
            for step in range(1, _WINDOW + 1):
                places = np.flatnonzero(keys[step:] == keys[:-step])
                yield members[places], members[places + step]

    def confirms(self, first: Array, second: Array) -> Array:
        is_copy: Array = np.bitwise_count(self.words[:, first] ^ self.words[:, second]).sum(axis=0) <= MOST_BITS
        for values in self.means, self.contrasts:
            low, high = np.minimum(values[first], values[second]), np.maximum(values[first], values[second])
            is_copy &= high <= MOST_GAIN * low
        is_copy &= np.minimum(self.contrasts[first], self.contrasts[second]) >= 1
        a, b = first[is_copy], second[is_copy]
        covariances = _products(self.miniatures, a, b, np.int32) / 256 - self.means[a] * self.means[b]
        is_copy[is_copy] = covariances >= LEAST_CORRELATION * self.contrasts[a] * self.contrasts[b]
        return is_copy


class Directions:
    """``vectors`` is embeddings of length 1, with 0 for none.

    A network finds all of a family of stimuli alike. So copies must be far more alike than either is to its tenth
    neighbour, or else all but the same. Rows with equal ``sizes`` are left to other evidence, unless that is NaN.
    """

    def __init__(self, vectors: Array, same: Identical, sizes: Array, device: Device, progress: bool) -> None:
        self.vectors, self.rows, self.sizes = vectors, same.distinct, sizes
        self.needed = np.full(len(vectors), LEAST_COSINE)
        self.neighbours = np.broadcast_to(self.rows, (len(self.rows), len(self.rows)))
        if len(self.rows) > NEIGHBOURS:
            with device.active():
                points = PointSet(device.put(vectors), device.put(np.zeros(vectors.shape[1])), NEIGHBOURS)
                run_through(points.find_neighbours(self.rows), len(self.rows), progress=progress)
            self.neighbours = points.neighbours[self.rows]
            usual = 1 - points.gaps[same.originals].max(axis=1) / points.scale**2
            self.needed[same.rows] = (usual + MARGIN).clip(LEAST_COSINE, SURE_COSINE)

    def candidates(self) -> Iterator[tuple[Array, Array]]:
        return ((self.rows, neighbours) for neighbours in self.neighbours.T)

    def confirms(self, first: Array, second: Array) -> Array:
        needed = np.maximum(self.needed[first], self.needed[second])
        is_copy: Array = self.sizes[first] != self.sizes[second]
        is_copy &= _products(self.vectors, first, second, np.float32) >= needed
        return is_copy


def _digest(words: Array, bits: Array) -> Array:
    """32 bits that stand for these bits of each hash."""
    masks = np.packbits(np.isin(np.arange(256), bits)).view(np.uint64)
    digest = np.zeros(words.shape[1], np.uint64)
    for word, mask in zip(words, masks, strict=True):
        digest ^= word & mask
        digest ^= digest >> 32
        digest *= np.uint64(0x9E3779B97F4A7C15)
    return digest >> 32


def _products(matrix: Array, first: Array, second: Array, dtype: type) -> Array:
    """The dot products of pairs of rows."""
    products: Array = np.empty(len(first), dtype)
    step = _CHUNK // matrix.shape[1] + 1
    for part in (slice(start, start + step) for start in range(0, len(first), step)):
        products[part] = np.einsum("ij,ij->i", matrix[first[part]], matrix[second[part]], dtype=dtype)
    return products
