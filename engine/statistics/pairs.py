"""Order statistics of all pairs from two sorted samples, found exactly without forming the pairs.

Each value of B gives a row of ``(a - b) / scale``, which rises along A. A sample of the pairs brackets the wanted
ranks, one walk through the rows finds the pairs within the bracket, and this repeats until few are left.
"""

# mypy: disable-error-code="untyped-decorator, misc"

from typing import NamedTuple

import numba
import numpy as np

from pixmetrics.kernels.team import Array

_SAMPLE = 1 << 17
_MARGIN = 544  # of a bracket, in places of the sample: three SDs of a median's place


class _Rows(NamedTuple):
    """Row i is ``(a[start[i]:stop[i]] - b[i]) / scale[i]``."""

    a: Array
    b: Array
    scale: Array
    start: Array
    stop: Array


def differences(a: Array, b: Array, ranks: list[int]) -> list[float]:
    """The values of a − b at these ranks, from 0."""
    found = _select(_whole(a, b), sorted(set(ranks)), 0, len(a) * len(b))
    return [found[rank] for rank in ranks]


def median_fraction(a: Array, b: Array) -> float:
    """The median of |a − b| / |b|, without the pairs in which b is 0."""
    b = b[b != 0]
    if not len(b):
        return np.nan
    # The pairs with a below b are those of −a above −b, so each b has two rising rows.
    split, count = _split(*_whole(a, b), 0.0, 0.0)[0], len(a) * len(b)
    start, stop = np.append(split, 2 * len(a) - split), np.array([len(a), 2 * len(a)], np.int32).repeat(len(b))
    rows = _Rows(np.append(a, -a[::-1]), np.append(b, -b), np.tile(abs(b), 2), start, stop)
    return float(np.mean(list(_select(rows, sorted({(count - 1) // 2, count // 2}), 0, count).values())))


def _whole(a: Array, b: Array) -> _Rows:
    return _Rows(a, b, np.ones(len(b)), np.zeros(len(b), np.int32), np.full(len(b), len(a), np.int32))


def _select(rows: _Rows, ranks: list[int], before: int, total: int, *, stuck: bool = False) -> dict[int, float]:
    """The values at ``ranks``, given that ``before`` pairs rank below the ``total`` in these rows."""
    if total <= 16 * _SAMPLE:
        values = np.sort(_gather(*rows, np.arange(total)))
        return {rank: float(values[rank - before]) for rank in ranks}

    jitter = np.random.default_rng(0).random(_SAMPLE)  # it affects the time alone
    sample = np.sort(_gather(*rows, ((np.arange(_SAMPLE) + jitter) * ((total - 1) / _SAMPLE)).astype(np.int64)))
    places = [(rank - before) * _SAMPLE // total for rank in ranks]
    last = max(place for place in places if place <= places[0] + 4 * _MARGIN)
    low, high = sample.take([places[0]] * 2 if stuck else [places[0] - _MARGIN, last + _MARGIN], mode="clip")
    lower, upper, below, within = _split(*rows, np.nextafter(low, -np.inf), high)

    found: dict[int, float] = {}
    sides = (rows.start, lower, below), (lower, upper, within), (upper, rows.stop, total - below - within)
    for start, stop, count in sides:
        if here := [rank for rank in ranks if before <= rank < before + count]:
            if start is lower and low == high:
                found |= dict.fromkeys(here, float(low))
            else:  # ties can fill a bracket, and then it is narrowed to one value
                found |= _select(rows._replace(start=start, stop=stop), here, before, count, stuck=2 * count > total)
        before += count
    return found


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _gather(a: Array, b: Array, scale: Array, start: Array, stop: Array, places: Array) -> Array:
    """The values at these ascending places, counting through the rows one after another."""
    values = np.empty(len(places))
    row, passed = 0, 0
    for k, place in enumerate(places):
        while place >= passed + stop[row] - start[row]:
            passed += stop[row] - start[row]
            row += 1
        values[k] = (a[start[row] + place - passed] - b[row]) / scale[row]
    return values


@numba.njit(cache=True, nogil=True, error_model="numpy")
def _split(
    a: Array, b: Array, scale: Array, start: Array, stop: Array, low: float, high: float
) -> tuple[Array, Array, int, int]:
    """Where each row first exceeds ``low`` and ``high``, and how many pairs come before and between those places."""
    lower, upper = np.empty_like(start), np.empty_like(start)
    first = second = below = within = 0
    for row in range(len(b)):
        first = lower[row] = _first_above(a, b[row], scale[row], start[row], stop[row], low, first)
        second = upper[row] = _first_above(a, b[row], scale[row], start[row], stop[row], high, second)
        below += first - start[row]
        within += second - first
    return lower, upper, below, within


@numba.njit(cache=True, error_model="numpy", forceinline=True, _nrt=False)
def _first_above(a: Array, b: float, scale: float, start: int, stop: int, limit: float, at: int) -> int:
    """The search sets out from ``at``, the answer for the row before, which is close."""
    if 8 <= at <= len(a) - 8:  # a guess with no branches, which the exact steps below seldom have to mend
        guess, window = b + limit * scale, np.uint64(at - 8)
        at -= 8
        for k in range(16):
            at += a[window + np.uint64(k)] <= guess
    at = min(max(at, start), stop)
    while at < stop and (a[at] - b) / scale <= limit:
        at += 1
    while at > start and (a[at - 1] - b) / scale > limit:
        at -= 1
    return at
