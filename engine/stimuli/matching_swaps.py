"""Simulated annealing, which swaps chosen rows for others until the groups are alike.

A swap that adds ``rise`` to the imbalance is made with the chance exp(−rise / heat), and each call cools from
``heat[0]`` to ``heat[1]``. The imbalance is a sum of squares, so a rise is found without adding it all up again.
"""

# mypy: disable-error-code="untyped-decorator, misc"

import numba
import numpy as np

from pixmetrics.kernels.team import Array

BINS = 64


@numba.njit(cache=True, nogil=True)
def swap_rows(
    order: Array,
    starts: Array,
    n: int,
    features: Array,
    bins: Array,
    weights: Array,
    heat: tuple[float, float],
    steps: int,
    random: np.random.Generator,
) -> None:
    """Rearrange ``order``, in which each group's rows begin at its start, and the first ``n`` of them are chosen.

    The imbalance is how much the groups vary in their sums of ``features``, and in how many of their rows lie below
    each of the ``bins`` of each column, which has one of the ``weights``.
    """
    groups, columns = len(starts) - 1, bins.shape[1]
    sums, counts = np.zeros((groups + 1, features.shape[1])), np.zeros((groups + 1, columns, BINS))
    distances = np.zeros((groups + 1, columns, BINS))  # from a bin to all the chosen rows. The last is the groups' mean
    for group in range(groups):
        for row in order[starts[group] : starts[group] + n]:
            for k in range(features.shape[1]):
                sums[group, k] += features[row, k]
                sums[groups, k] += features[row, k] / groups
            for k in range(columns):
                counts[group, k, bins[row, k]] += 1
        for k in range(columns):
            for place, other in np.ndindex(BINS, BINS):
                distances[group, k, place] += counts[group, k, other] * abs(place - other)
                distances[groups, k, place] += counts[group, k, other] * abs(place - other) / groups

    own, temperature, cooling = 1 - 1 / groups, heat[0], (heat[1] / heat[0]) ** (1 / steps)
    for step in range(steps):
        group, temperature = step % groups, temperature * cooling
        spare = starts[group + 1] - starts[group] - n
        if not spare:
            continue
        inside, outside = starts[group] + int(random.random() * n), starts[group] + n + int(random.random() * spare)
        old, new, rise = order[inside], order[outside], 0.0
        for k in range(features.shape[1]):
            change = features[new, k] - features[old, k]
            rise += change * (2 * (sums[group, k] - sums[groups, k]) + own * change)
        for k in range(columns):
            a, b = np.int64(bins[old, k]), np.int64(bins[new, k])
            pull = distances[group, k, a] - distances[groups, k, a] - distances[group, k, b] + distances[groups, k, b]
            rise += weights[k] * (pull + own * abs(a - b)) / BINS
        if not _is_taken(rise, temperature, random.random()):
            continue
        order[inside], order[outside] = new, old
        for k in range(features.shape[1]):
            sums[group, k] += features[new, k] - features[old, k]
            sums[groups, k] += (features[new, k] - features[old, k]) / groups
        for k in range(columns):
            a, b = np.int64(bins[old, k]), np.int64(bins[new, k])
            for place in range(BINS):
                change = abs(place - b) - abs(place - a)
                distances[group, k, place] += change
                distances[groups, k, place] += change / groups


@numba.njit(cache=True, nogil=True)
def swap_tuples(
    chosen: Array,
    tuples: Array,
    values: Array,
    costs: Array,
    weights: Array,
    heat: tuple[float, float],
    steps: int,
    random: np.random.Generator,
) -> None:
    """Fill ``chosen`` with the numbers of ``tuples`` that share no row. Places that stay empty hold −1, and come last.

    A tuple has a row of ``values`` from each group. The imbalance is the sum of the tuples' ``costs``, and of how much
    the groups vary in the sum of each column, which has one of the ``weights``.
    """
    groups, filled = tuples.shape[1], (chosen >= 0).sum()
    places, sums = np.full(len(values), -1), np.zeros((groups, values.shape[1]))
    for place in range(filled):
        for group, row in enumerate(tuples[chosen[place]]):
            places[row] = place
            for k in range(values.shape[1]):
                sums[group, k] += values[row, k]

    changed, temperature, cooling = np.empty_like(sums), heat[0], (heat[1] / heat[0]) ** (1 / steps)
    imbalance = _variation(sums, weights)
    for _ in range(steps):
        new, place, temperature = int(random.random() * len(tuples)), -1, temperature * cooling
        is_blocked = False  # by two chosen tuples. If one has any of its rows, that is the one to go
        for group in range(groups):
            holder = places[tuples[new, group]]
            if holder >= 0:
                is_blocked |= place >= 0 and place != holder
                place = holder
        if is_blocked:
            continue
        if place < 0:
            place = filled if filled < len(chosen) else int(random.random() * filled)
        old = chosen[place]
        for group in range(groups):
            for k in range(values.shape[1]):
                lost = values[tuples[old, group], k] if old >= 0 else 0
                changed[group, k] = sums[group, k] + values[tuples[new, group], k] - lost
        after = _variation(changed, weights)
        if old >= 0 and not _is_taken(after - imbalance + costs[new] - costs[old], temperature, random.random()):
            continue
        for group in range(groups if old >= 0 else 0):
            places[tuples[old, group]] = -1
        for group in range(groups):
            places[tuples[new, group]] = place
        chosen[place], imbalance, filled = new, after, filled + (old < 0)
        sums, changed = changed, sums


@numba.njit(cache=True, inline="always")
def _variation(sums: Array, weights: Array) -> float:
    total = 0.0
    for k in range(sums.shape[1]):
        first = second = 0.0
        for group in range(len(sums)):
            first += sums[group, k] - sums[0, k]
            second += (sums[group, k] - sums[0, k]) ** 2
        total += weights[k] * (second - first**2 / len(sums))
    return total


@numba.njit(cache=True)
def _is_taken(rise: float, temperature: float, chance: float) -> bool:
    return rise <= 0 or (rise < 20 * temperature and chance < np.exp(-rise / temperature))
