"""Random bits by number. Any lane can make any draw, so none depends on the batch or the device."""

import hashlib
from collections.abc import Iterable

import numpy as np

from pixmetrics.kernels.team import Array, int64, routine, wrapping_product


def keys(origin: bytes, numbers: Iterable[int]) -> Array:
    """An int64 key for each number, whose streams are unrelated. Keys are below 2⁶², so counting on cannot overflow."""
    digests = (hashlib.blake2b(b"%d %b" % (number, origin), digest_size=8).digest() for number in numbers)
    words: Array = np.frombuffer(b"".join(digests), "<i8") & (2**62 - 1)
    return words


@routine
def draw(place: int) -> int:
    """The 64 bits at a place in SplitMix64's sequence (Steele, Lea & Flood 2014). A stream counts on from its key."""
    word = wrapping_product(place, int64(0x9E3779B97F4A7C15 - 2**64))
    word = wrapping_product(word ^ ((word >> 30) & int64(2**34 - 1)), int64(0xBF58476D1CE4E5B9 - 2**64))
    word = wrapping_product(word ^ ((word >> 27) & int64(2**37 - 1)), int64(0x94D049BB133111EB - 2**64))
    return word ^ ((word >> 31) & int64(2**33 - 1))
