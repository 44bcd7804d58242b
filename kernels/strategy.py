"""The steps of an evolution strategy, for many runs at once. Sums are in float64, so devices rank codes alike.

The reference is ``reference.evolution_step``.
"""

import functools

import numpy as np

from pixmetrics.kernels.draws import draw
from pixmetrics.kernels.team import (
    Array, Pointer, Table, barrier, each, empty, float32, float64, int32, int64, kernel, lane, shared, sqrt, team_sum,
)  # fmt: skip

_WORDS = 256  # drawn at a time. Each gives four normal values.
_CHUNK = 4 * _WORDS


def sample(means: Array, sigmas: Array, keys: Array, population: int, generation: int) -> Array:
    """float32 (runs, population, length) normal codes about float64 (runs, length) means."""
    runs, length = means.shape
    codes = empty(means, (runs, population, length), np.float32)
    _sample[runs * population](means, sigmas, keys, population, length, generation, _normals(), codes)
    return codes


def recombine(codes: Array, parents: Array, weights: Array) -> Array:
    """float64 (runs, length): each run's weighted sum of the codes that int64 (runs, weights) ``parents`` names."""
    runs, population, length = codes.shape
    means = empty(codes, (runs, length), np.float64)
    _recombine[runs * -(-length // _CHUNK)](codes, population, length, parents, weights, len(weights), means)
    return means


def distances(codes: Array, targets: Array) -> tuple[Array, Array]:
    """How far each code is from its run's float32 target, and from zero. Both are float64 (runs, population)."""
    runs, population, length = codes.shape
    result = empty(codes, (runs, population, 2), np.float64)
    _distances[runs * population](codes, population, length, targets, result)
    return result[..., 0], result[..., 1]


@functools.cache
def _normals() -> Table:
    """65,536 equally likely values with a standard normal's quantiles and variance."""
    from scipy.special import ndtri

    quantiles = ndtri((np.arange(1 << 16) + 0.5) / (1 << 16))
    return Table(quantiles / quantiles.std(), np.float32)


@kernel()
def _sample(
    task: int, means: Pointer, sigmas: Pointer, keys: Pointer, population: int, length: int, generation: int,
    normals: Pointer, codes: Pointer,
) -> None:  # fmt: skip
    run = task // population
    place = keys[run] + (int64(generation) * population + task % population) * (length + _CHUNK)
    sigma = sigmas[run]
    words = shared(int64, _WORDS)
    values = shared(float32, _CHUNK)
    for first in range(0, length, _CHUNK):
        for w in each(_WORDS):
            words[w] = draw(place + first + w)
        for w in each(_WORDS):
            word = words[w]
            values[w] = normals[word & 65535]
            values[w + _WORDS] = normals[(word >> 16) & 65535]
            values[w + 2 * _WORDS] = normals[(word >> 32) & 65535]
            values[w + 3 * _WORDS] = normals[(word >> 48) & 65535]
        barrier()
        for i in each(min(_CHUNK, length - first)):
            codes[task * length + first + i] = float32(means[run * length + first + i] + sigma * values[i])
        barrier()


@kernel()
def _recombine(
    task: int, codes: Pointer, population: int, length: int, parents: Pointer, weights: Pointer, count: int,
    means: Pointer,
) -> None:  # fmt: skip
    chunks = (length + _CHUNK - 1) // _CHUNK
    run = task // chunks
    first = int32(task % chunks) * _CHUNK
    size = min(_CHUNK, length - first)
    mean = means + (run * length + first)
    for i in each(size):
        mean[i] = 0
    for rank in range(count):
        parent = codes + ((run * population + parents[run * count + rank]) * length + first)
        weight = weights[rank]
        for i in each(size):
            mean[i] += weight * parent[i]


@kernel()
def _distances(task: int, codes: Pointer, population: int, length: int, targets: Pointer, result: Pointer) -> None:
    code = codes + task * length
    target = targets + task // population * length
    apart = float64(0)
    norm = float64(0)
    for i in each(length):
        value = float64(code[i])
        apart += (value - target[i]) * (value - target[i])
        norm += value * value
    apart = team_sum(apart)
    norm = team_sum(norm)
    if lane() == 0:
        result[2 * task] = sqrt(apart)
        result[2 * task + 1] = sqrt(norm)
