"""How many DCT coefficients hold a given share of an image's power (Rose et al. 2021).

Level k = 0 … 8 can do without 2^(k − 9) of the total power. It spares the weakest coefficients that together fit in
that allowance, and is the share of the others. The reference is ``reference.complexity``, which sorts.

Here nothing is sorted. Non-negative floats are ordered like their bits, so a histogram of the leading bits has 64 bins
to an octave. Whole octaves are spared, then whole bins, and then part of a bin, whose members are taken to be evenly
spread. If that could be off by more than one coefficient in 65,536, a second histogram looks inside the bin.
"""

import numpy as np

from pixmetrics.kernels.team import (
    Array, Doubles, Floats, Ints, Longs, atomic_add, barrier, bits, each, empty, float64, from_bits, int32, int64,
    kernel, routine, shared, team_max,
)  # fmt: skip

LEVELS = 9
_OCTAVES = 48  # below the strongest coefficient: all the power beneath those is too little to matter
_SPLIT = 64  # bins in an octave, and parts in a bin
_OCTAVE_BITS, _BIN_BITS, _PART_BITS = 23, 17, 11  # the trailing bits, in which members differ
_CROWD = 8 * _SPLIT  # n members that differ by a 64th can put the count off by n/64/8
_CHUNK = 512

# An entry of a histogram has its count in the low bits, and above them the sum of its members' trailing bits. It is an
# integer, so the order of the additions cannot change it.
Layout = tuple[int, int]  # the bits of the count, and the trailing bits that are dropped for lack of room


def complexity_levels(power: Array) -> Array:
    """From float32 (N, H, W), the share of coefficients needed for 1 − 2^−9 … 1 − 2^−1 of the power: (N, 9)."""
    count, height, width = power.shape
    levels = empty(power, (count, LEVELS), np.float64)
    count_bits = (height * width).bit_length()
    _levels[count](power, height * width, count_bits, max(0, 2 * count_bits + _BIN_BITS - 63), levels)
    return levels


@routine
def _entry(key: int, trailing: int, layout: Layout) -> int:
    """What a coefficient with these bits adds to a histogram."""
    return (int64((key & ((1 << trailing) - 1)) >> layout[1]) << layout[0]) + 1


@routine
def _contents(entry: int, edge: int, layout: Layout) -> tuple[int, float]:
    """The count and the power of an entry whose lower edge has these bits."""
    count_bits, dropped = layout
    count = int32(entry & ((int64(1) << count_bits) - 1))
    unit = float64(from_bits(edge & -(1 << _OCTAVE_BITS))) / 2**_OCTAVE_BITS
    above_edge = float64((entry >> count_bits) << dropped) + float64(count) * ((1 << dropped) - 1) / 2
    return count, float64(count) * from_bits(edge) + unit * above_edge


@routine
def _spare(entries: Longs, edge: int, trailing: int, allowance: float, layout: Layout) -> tuple[int, int, float]:
    """Spare whole entries from the first. Returns the one that does not fit, their count, and the allowance left."""
    spared = 0
    for k in range(_SPLIT - 1):
        count, power = _contents(entries[k], edge + (k << trailing), layout)
        if power > allowance:
            return k, spared, allowance
        spared += count
        allowance -= power
    return _SPLIT - 1, spared, allowance


@routine
def _spare_some(entry: int, edge: int, trailing: int, allowance: float, layout: Layout) -> int:
    """How many of an entry's members fit. The weakest go first, so it is a little more than their mean would allow."""
    count, power = _contents(entry, edge, layout)
    share = min(allowance / power, 1) if count else 0
    width = float64(from_bits(edge + (1 << trailing))) / from_bits(edge) - 1
    return min(int32(count * share * (1 + width * (1 - share) / 2)), max(count - 1, 0))


@routine
def _fill(bins: Longs, powers: Floats, size: int, floor: int, layout: Layout) -> None:
    places, entries = shared(int32, _CHUNK), shared(int64, _CHUNK)
    for b in each(_OCTAVES * _SPLIT):
        bins[b] = 0
    barrier()
    for first in range(0, size, _CHUNK):
        for p in each(min(_CHUNK, size - first), at_once=16):
            key = max(bits(powers[first + p]) - floor, 0)
            places[p], entries[p] = key >> _BIN_BITS, _entry(key, _BIN_BITS, layout)
        for p in each(min(_CHUNK, size - first)):
            atomic_add(bins, places[p], entries[p])
    barrier()


@routine
def _look_inside(parts: Longs, edges: Ints, powers: Floats, size: int, layout: Layout) -> None:
    """Make a histogram of each level's bin."""
    for k in each(LEVELS * _SPLIT):
        parts[k] = 0
    barrier()
    for p in each(size):
        key = bits(powers[p])
        for level in range(LEVELS):
            if key >> _BIN_BITS == edges[level] >> _BIN_BITS:
                atomic_add(parts, level * _SPLIT + (key >> _PART_BITS) % _SPLIT, _entry(key, _PART_BITS, layout))
    barrier()


@kernel()
def _levels(image: int, planes: Floats, size: int, count_bits: int, dropped: int, result: Doubles) -> None:
    powers, layout = planes + image * size, (count_bits, dropped)
    strongest = 0
    for p in each(size, at_once=32):
        strongest = max(strongest, bits(powers[p]))
    strongest = team_max(strongest)
    floor = max((strongest >> _OCTAVE_BITS) + 1 - _OCTAVES, 1) << _OCTAVE_BITS
    bins = shared(int64, _OCTAVES * _SPLIT)
    _fill(bins, powers, size, floor, layout)

    octave_counts, octave_powers = shared(int32, _OCTAVES), shared(float64, _OCTAVES)
    for octave in each(_OCTAVES):
        members, total = 0, float64(0)
        for b in range(octave * _SPLIT, (octave + 1) * _SPLIT):
            count, power = _contents(bins[b], floor + (b << _BIN_BITS), layout)
            members += count
            total += power
        octave_counts[octave], octave_powers[octave] = members, total
    barrier()

    edges, needed, allowances = shared(int32, LEVELS), shared(int32, LEVELS), shared(float64, LEVELS)
    most = 0  # members in any level's bin
    for level in each(LEVELS):
        allowance, kept, last = float64(0), size, 0
        for octave in range(_OCTAVES):
            allowance += octave_powers[octave]
        allowance /= 1 << (LEVELS - level)
        while last < _OCTAVES - 1 and octave_powers[last] <= allowance:
            allowance -= octave_powers[last]
            kept -= octave_counts[last]
            last += 1
        k, spared, allowance = _spare(
            bins + last * _SPLIT, floor + (last << _OCTAVE_BITS), _BIN_BITS, allowance, layout
        )
        edges[level] = floor + ((last * _SPLIT + k) << _BIN_BITS)
        needed[level], allowances[level] = kept - spared, allowance
        most = max(most, _contents(bins[last * _SPLIT + k], floor, layout)[0])
    is_crowded = team_max(most) > max(_CROWD, size // 128) and strongest > 0

    parts = shared(int64, LEVELS * _SPLIT)
    if is_crowded:
        _look_inside(parts, edges, powers, size, layout)
    for level in each(LEVELS):
        edge, allowance, trailing, spared = edges[level], allowances[level], _BIN_BITS, 0
        entry = bins[(edge - floor) >> _BIN_BITS]
        if is_crowded:
            k, spared, allowance = _spare(parts + level * _SPLIT, edge, _PART_BITS, allowance, layout)
            entry, edge, trailing = parts[level * _SPLIT + k], edge + (k << _PART_BITS), _PART_BITS
        spared += _spare_some(entry, edge, trailing, allowance, layout)
        result[image * LEVELS + level] = float64(needed[level] - spared) / size if strongest > 0 else 0
