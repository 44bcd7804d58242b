"""Stationarity (Rose et al. 2021): how likely the image's mean is, among running sums along a walk.

A walk is a sequence of steps, each a ring or a line of pixels. One kernel follows any set of walks from
tables, so it serves both the demo's statistic and the five-way one.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pixmetrics.kernels.resize import resize_plane
from pixmetrics.kernels.team import (
    Array, Kernel, Pointer, Workspace, across, barrier, down, each, empty, float32, float64, from_bits, int32, kernel,
    lane, log, routine, shared, team_sum,
)  # fmt: skip

_CELLS = 4096  # samples that a team sorts at once
_LONGEST = 1024  # no step has more pixels
_FAR = np.float64(1e18)  # pads short steps: it sorts last, and adds nothing to a density


def nine_origins(lightness: Array) -> Array:
    """The demo's negative log-likelihood of float32 (N, H, W), as (N,). Higher is less stationary."""
    return _follow(resize_plane(lightness, 65), _from_nine_origins())


def five_way(lightness: Array) -> Array:
    """The paper's log-likelihood of float32 (N, H, W), as (N,). Higher is more stationary."""
    planes = resize_plane(lightness, 256)
    return _follow(planes, _along_axes()) + _follow(planes, _outwards())


class _Walk(NamedTuple):
    """Per pixel, (H, W): its step from 0 (or −1), the pixel that it continues from, and its sample's factor."""

    step: Array
    inner: Array
    scale: Array
    origin: int = -1  # a pixel whose value is subtracted from all
    weight: float = 1.0


class _Tables(NamedTuple):
    first_steps: Array  # (walks + 1,)
    origins: Array  # (walks,)
    weights: Array  # (walks,)
    first_samples: Array  # (steps + 1,)
    factors: Array  # (steps,) the bandwidth over sigma
    pixels: Array  # (samples,)
    inners: Array  # (samples,) positions within the step before
    scales: Array  # (samples,)


def _tabulate(walks: Sequence[_Walk]) -> _Tables:
    counts, pixels, inners, scales = [], [], [], []
    for walk in walks:
        step = walk.step.ravel()
        order = step.argsort(kind="stable")[np.count_nonzero(step < 0) :]
        counts.append(np.bincount(step[order]))
        position = np.zeros(step.size, np.int32)
        position[order] = np.arange(order.size) - _starts(counts[-1])[step[order]]
        pixels.append(order.astype(np.int32))
        inners.append(position[walk.inner.ravel()[order]] * (step[order] > 0))
        scales.append(walk.scale.ravel()[order])
    sizes = np.concatenate(counts)
    return _Tables(
        _starts(map(len, counts)),
        np.array([walk.origin for walk in walks], np.int32),
        np.array([walk.weight for walk in walks]),
        _starts(sizes),
        (4 / (3 * sizes)) ** 0.2,
        *(np.concatenate(column) for column in (pixels, inners, scales)),
    )


def _starts(sizes: Iterable[int]) -> Array:
    return np.cumsum([0, *sizes], dtype=np.int32)


@functools.cache
def _from_nine_origins() -> _Tables:
    y, x = np.indices((65, 65))
    walks = []
    for top, left in 32 * np.indices((3, 3)).reshape(2, -1).T:
        ring = np.maximum(abs(y - top), abs(x - left))
        reach = np.maximum(ring - 1, 0)
        inner = 65 * y.clip(top - reach, top + reach) + x.clip(left - reach, left + reach)
        scale = ring / np.maximum(np.hypot(y - top, x - left), 1)
        walks.append(_Walk(ring - 1, inner, scale, 65 * top + left, -1 / ring.max()))
    return _tabulate(walks)


@functools.cache
def _along_axes() -> _Tables:
    y, x = np.indices((256, 256))
    steps = {-256: y, 256: 255 - y, -1: x, 1: 255 - x}
    return _tabulate([_Walk(step, (256 * y + x + back) % 65536, np.ones(y.shape)) for back, step in steps.items()])


@functools.cache
def _outwards() -> _Tables:
    y, x = np.indices((256, 256))
    step = np.maximum(abs(2 * y - 255), abs(2 * x - 255)) // 2
    inner = 256 * y.clip(128 - step, 127 + step) + x.clip(128 - step, 127 + step)
    return _tabulate([_Walk(step, inner, np.ones(y.shape))])


def _follow(planes: Array, tables: _Tables) -> Array:
    count, height, width = planes.shape
    walks = len(tables.origins)
    totals = empty(planes, (count, walks), np.float64)
    group = 16 if np.diff(tables.first_samples).max() <= _CELLS // 16 else _CELLS // _LONGEST
    running = Workspace(np.float64, 2 * _LONGEST)
    _walker(group)[count * walks](planes, height * width, walks, *tables, running, totals)
    return totals.sum(axis=1)


@routine
def _sort(cells: Pointer, rows: int, columns: int) -> None:
    """Sort every column at once by Batcher's merge exchange (Knuth, Algorithm 5.2.2M), which never branches."""
    top = 1
    while 2 * top < rows:
        top *= 2
    p = top
    while p > 0:
        q = 2 * top
        while q > p:
            distance = p if q == 2 * top else q - p
            offset = 0 if q == 2 * top else p
            for pair in down(rows >> 1):
                row = pair + (pair & -p) + offset
                if row + distance >= rows:
                    break
                upper = cells + row * columns
                lower = upper + distance * columns
                for j in across(columns):
                    a = upper[j]
                    b = lower[j]
                    upper[j] = min(a, b)
                    lower[j] = max(a, b)
            barrier()
            q >>= 1
        p >>= 1


@routine
def _deviation(column: Pointer, stride: int, n: int, median: float, k: int) -> float:
    """The k-th least distance from the median, found by bisecting for the k sorted samples nearest to it."""
    low = 0
    span = n - k
    while span > 0:
        middle = low + (span >> 1)
        further = int32(median - column[middle * stride] > column[(middle + k) * stride] - median)
        low += further * ((span + 1) >> 1)
        span >>= 1
    return float64(max(median - column[low * stride], column[(low + k - 1) * stride] - median))


@routine
def _bandwidth(column: Pointer, stride: int, n: int, factor: float) -> float:
    median = (column[((n - 1) >> 1) * stride] + column[(n >> 1) * stride]) / 2
    middle = _deviation(column, stride, n, median, (n + 1) >> 1) + _deviation(column, stride, n, median, (n >> 1) + 1)
    sigma = middle / float64(2 * 0.6745)
    if sigma <= float64(1e-9):
        sigma = column[(n - 1) * stride] - column[0]
    return max(sigma * factor, float64(0.01)) if sigma > float64(1e-9) else float64(1)


@routine
def _gaussian(z: float) -> float:
    """exp(−z²/2) in float32, to 1 part in 10^5, and never below 2^−120. Unlike the library's, it vectorises."""
    power = min(z * z * _HALF_LOG2_E, 120.0)
    whole = int32(power + 0.5)
    t = (float32(whole) - power) * _LN_2
    series = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120)))))
    return series * from_bits((127 - whole) << 23)


_LN_2, _HALF_LOG2_E, _ROOT_TAU = math.log(2), 0.5 / math.log(2), np.sqrt(2 * np.pi)


@functools.cache
def _walker(group: int) -> Kernel[...]:
    """The kernel that takes ``group`` steps at a time, as the columns of a matrix."""

    @kernel(rows=256 // group, columns=group)
    def walk(
        task: int,
        planes: Pointer,  # (N, size)
        size: int,
        walks: int,
        first_steps: Pointer,  # this and the next seven: see _Tables
        origins: Pointer,
        weights: Pointer,
        first_samples: Pointer,
        factors: Pointer,
        pixels: Pointer,
        inners: Pointer,
        scales: Pointer,
        running: Pointer,  # (2, _LONGEST) the sums of this step and of the last
        totals: Pointer,  # (N, walks)
    ) -> None:
        plane = planes + task // walks * size
        number = task % walks
        base = plane[origins[number]] if origins[number] >= 0 else float64(0)
        mean = float64(0)
        for p in each(size):
            mean += plane[p] - base
        if lane() == 0:
            running[0] = float64(0)
        mean = team_sum(mean) / size

        cells = shared(float64, _CELLS)
        expected = shared(float64, group)
        sharpness = shared(float64, group)
        total = float64(0)
        for first in range(first_steps[number], first_steps[number + 1], group):
            starts = first_samples + first
            rows = 0
            for j in range(group):
                rows = max(rows, starts[j + 1] - starts[j])
            for j in range(group):
                before = running + (j & 1) * _LONGEST
                after = running + ((j + 1) & 1) * _LONGEST
                start = starts[j]
                n = starts[j + 1] - start
                for k in each(n):
                    value = plane[pixels[start + k]] - base + before[inners[start + k]]
                    after[k] = value
                    cells[k * group + j] = value * scales[start + k]
                for k in each(n, rows):
                    cells[k * group + j] = _FAR
                barrier()
            _sort(cells, rows, group)

            for j in each(group):
                sharpness[j] = 1 / _bandwidth(cells + j, group, starts[j + 1] - starts[j], factors[first + j])
                expected[j] = mean * (first + j + 1 - first_steps[number])
            barrier()
            for k in down(rows):
                for j in across(group):
                    cells[k * group + j] = _gaussian(float32((cells[k * group + j] - expected[j]) * sharpness[j]))
            barrier()
            while rows > 1:  # add up each column by folding the matrix in half
                kept = (rows + 1) >> 1
                for k in each((rows - kept) * group):
                    cells[k] += cells[k + kept * group]
                barrier()
                rows = kept
            for j in each(group):
                density = cells[j] * sharpness[j] / ((starts[j + 1] - starts[j]) * _ROOT_TAU)
                total += log(density + float64(2.0**-52))
            barrier()
        total = team_sum(total)
        if lane() == 0:
            totals[task] = total * weights[number]

    return walk
