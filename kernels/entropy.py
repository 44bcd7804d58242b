"""Entropy and energy of the histogram of L*.

With p the share of pixels in each of a number of equal bins, entropy is −Σ p ln p and energy is Σ p². The reference is
``reference.entropy``.
"""

import numpy as np

from pixmetrics.kernels.moments import COUNT, FIELDS, HIGH, LOW, REGIONS, WHOLE
from pixmetrics.kernels.sums import or_unused
from pixmetrics.kernels.team import (
    Array, Bytes, Doubles, Floats, atomic_add, barrier, each, empty, float64, int32, kernel, lane, log, shared,
    team_sum,
)  # fmt: skip

MOST_BINS = 8192
_CHUNK = 1024


def entropy_and_energy(
    lightness: Array, summary: Array, masks: Array | None = None, *, bins: int, limits: tuple[float, float] | None
) -> Array:
    """Entropy in nats and energy, (2, N), of float32 (N, H, W). ``summary`` is its ``moments``, with the same masks."""
    count, height, width = lightness.shape
    result = empty(lightness, (2, count), np.float64)
    low, high = map(float, limits or (0, 0))
    _histogram[count](lightness, height * width, or_unused(masks), summary, bins, low, high, result[0], result[1])
    return result


@kernel()
def _histogram(
    image: int,
    planes: Floats,  # (N, size)
    size: int,
    masks: Bytes,  # read only if the summary counts fewer pixels than that
    summary: Doubles,
    bins: int,
    low: float,
    high: float,  # equal to low for the image's own range
    entropies: Doubles,
    energies: Doubles,
) -> None:
    plane, inside = planes + image * size, summary[(image * REGIONS + WHOLE) * FIELDS + COUNT]
    if low == high:
        low = summary[(image * REGIONS + WHOLE) * FIELDS + LOW]
        high = summary[(image * REGIONS + WHOLE) * FIELDS + HIGH]
    # The nudge keeps a value that lies on a bin's edge, such as white, from being rounded below it.
    scale = bins / (high - low) * float64(1 + 2**-50) if high > low else float64(0)
    counts = shared(int32, MOST_BINS)
    found = shared(int32, _CHUNK)
    # Neighbours often share a bin, and would have to wait for each other. So where there is room they count apart.
    copies = 4 if 4 * bins <= MOST_BINS else 1
    for b in each(copies * bins):
        counts[b] = 0
    barrier()
    for first in range(0, size, _CHUNK):
        for p in each(min(_CHUNK, size - first), at_once=16):
            found[p] = int32(min(max((plane[first + p] - low) * scale, 0), bins - 1)) * copies + (p & copies - 1)
        if inside < size:
            for p in each(min(_CHUNK, size - first)):
                atomic_add(counts, found[p], int32(masks[image * size + first + p]))
        else:
            for p in each(min(_CHUNK, size - first)):
                atomic_add(counts, found[p], 1)
    barrier()

    information = float64(0)
    energy = float64(0)
    for b in each(bins):
        share = float64(0)
        for copy in range(b * copies, (b + 1) * copies):
            share += counts[copy]
        if share > 0:
            share /= inside
            information += share * log(1 / share)
            energy += share * share
    information, energy = team_sum(information, energy)
    if lane() == 0:
        entropies[image] = information
        energies[image] = energy
