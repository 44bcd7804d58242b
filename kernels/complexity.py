"""How many DCT coefficients hold a given share of an image's power (Rose et al. 2021).

Nothing is sorted. Non-negative floats are ordered like their bits, so a histogram of the leading bits finds
the bin in which each level falls, and a second histogram looks inside those nine bins. A bin is one integer
that holds both a count and a sum of trailing bits, so the order of the additions cannot change the result.
"""

import numpy as np

from pixmetrics.kernels.team import (
    Array, Pointer, atomic_add, barrier, bits, each, empty, float32, float64, from_bits, int32, int64, kernel, lane,
    routine, shared, team_sum, uint8,
)  # fmt: skip

LEVELS = 9
_FLOOR = 40 << 23  # the bits of 2^−87. The 128 octaves above it hold every power that matters.
_COARSE, _COARSE_SHIFT = 2048, 19
_FINE, _FINE_SHIFT = 256, 11
_CHUNK = 512
_MARKS = 31  # chunks that share an int32 of marks


def complexity_levels(power: Array) -> Array:
    """From float32 (N, H, W), the share of coefficients needed for 1 − 2^−9 … 1 − 2^−1 of the power: (N, 9).

    Powers must be below 2^41, as those of L* always are.
    """
    count, height, width = power.shape
    levels = empty(power, (count, LEVELS), np.float64)
    count_bits = (height * width).bit_length()
    dropped = max(0, 2 * count_bits + _COARSE_SHIFT - 63)  # trailing bits that do not fit, above 4 megapixels
    _levels[count](power, height * width, count_bits, dropped, levels)
    return levels


@routine
def _mass(entry: int, key: int, count_bits: int, dropped: int) -> float:
    """The power in a bin whose lower edge is ``key`` above the floor."""
    count = entry & ((int64(1) << count_bits) - 1)
    edge = float64(from_bits(_FLOOR + key))
    unit = from_bits((_FLOOR + key) & -(1 << 23)) * float64(2.0**-23)
    return count * edge + unit * (((entry >> count_bits) << dropped) + count * float64((1 << dropped) - 1) / 2)


@routine
def _key(power: float) -> int:
    return max(bits(power) - _FLOOR, 0)


@routine
def _addition(key: int, shift: int, count_bits: int, dropped: int) -> int:
    """What a coefficient adds to its bin."""
    return (int64((key & ((1 << shift) - 1)) >> dropped) << count_bits) + 1


@routine
def _is_among(value: int, found: Pointer) -> int:
    among = 0
    for level in range(LEVELS):
        among |= int32(value == found[level])
    return among


@kernel()
def _levels(image: int, planes: Pointer, size: int, count_bits: int, dropped: int, result: Pointer) -> None:
    power = planes + image * size
    coarse = shared(int64, _COARSE)
    fine = shared(int64, LEVELS * _FINE)
    slots = shared(uint8, _COARSE)  # which fine histogram looks inside a coarse bin
    found = shared(int32, LEVELS)  # the coarse bin of each level
    spared = shared(int64, LEVELS)  # how many coefficients lie below that bin
    allowance = shared(float64, LEVELS)  # how much more power the level can do without
    keys = shared(int32, _CHUNK)
    additions = shared(int64, _CHUNK)
    counts = (int64(1) << count_bits) - 1
    for b in each(_COARSE):
        coarse[b] = int64(0)
    for b in each(LEVELS * _FINE):
        fine[b] = int64(0)
    barrier()
    for first in range(0, size, _CHUNK):
        count = min(_CHUNK, size - first)
        for p in each(count):  # apart from the adding, so that the CPU vectorises it
            keys[p] = _key(power[first + p]) >> _COARSE_SHIFT
            additions[p] = _addition(_key(power[first + p]), _COARSE_SHIFT, count_bits, dropped)
        for p in each(count):
            atomic_add(coarse, keys[p], additions[p])
    barrier()

    # Count up from the weakest coefficient: a level needs all but those that fit in its share of the power.
    total = float64(0)
    for b in each(1, _COARSE):
        total += _mass(coarse[b], b << _COARSE_SHIFT, count_bits, dropped)
    total = team_sum(total)
    if lane() == 0 and total > 0:
        level = 0
        limit = total / (1 << LEVELS)
        below = float64(0)
        passed = coarse[0] & counts
        for b in range(1, _COARSE):
            if coarse[b] != 0:
                mass = _mass(coarse[b], b << _COARSE_SHIFT, count_bits, dropped)
                while level < LEVELS and below + mass > limit:
                    slots[b] = uint8(level)
                    found[level] = b
                    spared[level] = passed
                    allowance[level] = limit - below
                    limit *= 2
                    level += 1
                below += mass
                passed += coarse[b] & counts
    barrier()

    # Few coefficients lie in those bins. Mark them, with a bit for each of several chunks, and visit only the marks.
    marks = keys
    for first in range(0, size if total > 0 else 0, _MARKS * _CHUNK):
        for p in each(_CHUNK):
            marks[p] = 0
        for chunk in range(_MARKS):
            for p in each(min(_CHUNK, size - first - chunk * _CHUNK)):
                marks[p] |= _is_among(_key(power[first + chunk * _CHUNK + p]) >> _COARSE_SHIFT, found) << chunk
        for p in each(_CHUNK):
            left_over = marks[p]
            while left_over:
                lowest = left_over & -left_over
                left_over ^= lowest
                marked = (bits(float32(lowest)) >> 23) - 127  # the bit's number is its exponent
                key = _key(power[first + marked * _CHUNK + p])
                entry = int32(slots[key >> _COARSE_SHIFT]) * _FINE + ((key >> _FINE_SHIFT) & (_FINE - 1))
                atomic_add(fine, entry, _addition(key, _FINE_SHIFT, count_bits, dropped))
    barrier()

    for level in each(LEVELS):
        needed = int64(0)
        if total > 0:
            needed = size - spared[level]
            left = allowance[level]
            entries = fine + int32(slots[found[level]]) * _FINE
            for b in range(_FINE):
                key = (found[level] << _COARSE_SHIFT) | (b << _FINE_SHIFT)
                mass = _mass(entries[b], key, count_bits, dropped)
                if mass > left:  # these differ by under 1 part in 4,096, so their mean stands for each
                    needed -= int64(left / mass * (entries[b] & counts))
                    break
                needed -= entries[b] & counts
                left -= mass
        result[image * LEVELS + level] = float64(needed) / size
