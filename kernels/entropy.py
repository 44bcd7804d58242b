"""Entropy and energy of the histogram of L*."""

import numpy as np

from pixmetrics.kernels.moments import FIELDS, HIGH, LOW, REGIONS, WHOLE
from pixmetrics.kernels.team import (
    Array, Pointer, atomic_add, barrier, each, empty, float64, int32, kernel, lane, log, shared, team_sum,
)  # fmt: skip

MOST_BINS = 8192
_CHUNK = 1024


def entropy_and_energy(lightness: Array, summary: Array, *, bins: int, limits: tuple[float, float] | None) -> Array:
    """Entropy in nats and energy, (2, N), of float32 (N, H, W). ``summary`` is its ``moments``."""
    count, height, width = lightness.shape
    result = empty(lightness, (2, count), np.float64)
    low, high = map(float, limits or (0, 0))
    _histogram[count](lightness, height * width, summary, bins, low, high, result[0], result[1])
    return result


@kernel()
def _histogram(
    image: int,
    planes: Pointer,  # (N, size)
    size: int,
    summary: Pointer,
    bins: int,
    low: float,
    high: float,  # equal to low for the image's own range
    entropies: Pointer,
    energies: Pointer,
) -> None:
    plane = planes + image * size
    if low == high:
        low = summary[(image * REGIONS + WHOLE) * FIELDS + LOW]
        high = summary[(image * REGIONS + WHOLE) * FIELDS + HIGH]
    # The nudge keeps a value that lies on a bin's edge, such as white, from being rounded below it.
    scale = bins / (high - low) * float64(1 + 2**-50) if high > low else float64(0)
    counts = shared(int32, MOST_BINS)
    found = shared(int32, _CHUNK)
    for b in each(bins):
        counts[b] = 0
    barrier()
    for first in range(0, size, _CHUNK):
        for p in each(min(_CHUNK, size - first)):  # apart from the counting, so that the CPU vectorises it
            found[p] = int32(min(max((plane[first + p] - low) * scale, 0), bins - 1))
        for p in each(min(_CHUNK, size - first)):
            atomic_add(counts, found[p], 1)
    barrier()

    information = float64(0)
    energy = float64(0)
    for b in each(bins):
        if counts[b] > 0:
            share = float64(counts[b]) / size
            information += share * log(1 / share)
            energy += share * share
    information = team_sum(information)
    energy = team_sum(energy)
    if lane() == 0:
        entropies[image] = information
        energies[image] = energy
