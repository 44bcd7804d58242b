"""Stationarity (Rose et al. 2021): how likely the image's mean is, among running sums along a walk.

A walk is a sequence of steps, each a ring or a line of pixels. A pixel's sum S is its value plus the sum of the pixel
that it continues from, and its sample x is S times a scale. Step t adds ln(density + 2⁻⁵²), where the density is that
of the step's n samples at t times the image's mean. It is a Gaussian kernel estimate, with the bandwidth
sigma·(4/3n)^⅕ and sigma = median|x − median x| / 0.6745.

One kernel follows any set of walks from tables, so it serves both statistics. The references are
``reference.stationarity`` and ``reference.stationarity_five_way``.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pixmetrics.kernels.resize import resize_plane
from pixmetrics.kernels.team import (
    Array, Doubles, Floats, Ints, Kernel, Pointer, Table, Workspace, across, barrier, down, each, empty, float32,
    float64, from_bits, int32, kernel, lane, lanes, log, routine, shared, skew, team_sum,
)  # fmt: skip
from pixmetrics.kernels.team.patterns import sort_columns, sorting_networks

_FAR = 1e12  # pads short steps: it sorts last, and adds nothing to a density
_LN_2, _HALF_LOG2_E, _ROOT_TAU = math.log(2), 0.5 / math.log(2), math.sqrt(2 * math.pi)


def nine_origins(lightness: Array) -> Array:
    """The demo's negative log-likelihood of float32 (N, H, W), as (N,). Higher is less stationary."""
    return _follow(resize_plane(lightness, 65), _from_nine_origins(), float32)


def five_way(lightness: Array) -> Array:
    """The paper's log-likelihood of float32 (N, H, W), as (N,). Higher is more stationary."""
    planes = resize_plane(lightness, 256)
    return _follow(planes, _along_axes(), float64) + _follow(planes, _outwards(), float64)


class _Walk(NamedTuple):
    """Per pixel, (H, W): its step from 0 (or −1), the pixel that it continues from, and its sample's factor."""

    step: Array
    inner: Array
    scale: Array
    origin: int = -1  # a pixel whose value is subtracted from all
    weight: float = 1.0


class _Tables(NamedTuple):
    first_steps: Table  # (walks + 1,)
    origins: Table  # (walks,)
    weights: Table  # (walks,)
    first_samples: Table  # (steps + 1,)
    factors: Table  # (steps,) the bandwidth over sigma
    links: Table  # (samples, 2) its pixel, and where in the step before it continues from
    scales: Table  # (samples,)
    network_starts: Table  # this and the next two: see sorting_networks
    stage_starts: Table
    exchanges: Table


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
        Table(_starts(map(len, counts))),
        Table([walk.origin for walk in walks], np.int32),
        Table([walk.weight for walk in walks]),
        Table(_starts(sizes)),
        Table((4 / (3 * sizes)) ** 0.2),
        Table(np.stack([np.concatenate(pixels), np.concatenate(inners)], 1), np.uint16),
        Table(np.concatenate(scales), np.float32),
        *sorting_networks(sizes.reshape(-1, _group(sizes.max())).max(axis=1)),
    )


def _group(longest: int) -> int:
    """How many steps are taken at a time, as the columns of a matrix."""
    return 16 if longest <= 256 else 4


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


def _follow(planes: Array, tables: _Tables, real: Any) -> Array:
    """Sums are float64, so flat regions stay flat. The samples are then rounded to ``real``."""
    count, height, width = planes.shape
    walks = len(tables.origins.array)
    totals = empty(planes, (count, walks), np.float64)
    longest = int(np.diff(tables.first_samples.array).max())
    _walker(longest, real)[count * walks](
        planes, height * width, walks, *tables, Workspace(np.float64, 2 * longest), totals
    )
    return totals.sum(axis=1)  # type: ignore[no-any-return]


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
    return max(median - column[low * stride], column[(low + k - 1) * stride] - median)  # type: ignore[no-any-return]


@routine
def _bandwidth(column: Pointer, stride: int, n: int, factor: float) -> float:
    median = (float64(column[((n - 1) >> 1) * stride]) + column[(n >> 1) * stride]) / 2
    middle = _deviation(column, stride, n, median, (n + 1) >> 1)
    if n % 2 == 0:
        middle = (middle + _deviation(column, stride, n, median, (n >> 1) + 1)) / 2
    sigma = middle / 0.6745
    if sigma <= 1e-9:
        sigma = column[(n - 1) * stride] - column[0]
    return max(sigma * factor, 0.01) if sigma > 1e-9 else 1


@routine
def _gaussian(z: float) -> float:
    """exp(−z²/2) in float32, to 1 part in 10^5, and never below 2^−120. Unlike the library's, it vectorises."""
    power = min(z * z * _HALF_LOG2_E, 120.0)
    whole = int32(power + 0.5)
    t = (float32(whole) - power) * _LN_2
    series = 1 + t * (1 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120)))))
    return series * from_bits((127 - whole) << 23)


@functools.cache
def _walker(longest: int, real: Any) -> Kernel[...]:
    """The kernel for walks whose steps have at most this many pixels."""
    group = _group(longest)

    @kernel(rows=4)
    def walk(
        task: int,
        planes: Doubles,  # (N, size)
        size: int,
        walks: int,
        first_steps: Ints,  # this and the next nine: see _Tables
        origins: Ints,
        weights: Doubles,
        first_samples: Ints,
        factors: Doubles,
        links: Pointer,
        scales: Floats,
        network_starts: Ints,
        stage_starts: Ints,
        exchanges: Pointer,
        running: Doubles,  # (2, longest) the sums of this step and of the last
        totals: Doubles,  # (N, walks)
    ) -> None:
        plane, number = planes + task // walks * size, task % walks
        base = plane[origins[number]] if origins[number] >= 0 else 0
        mean = float64(0)
        for p in each(size, at_once=32):
            mean += plane[p] - base
        if lane() == 0:
            running[0] = 0
        mean = team_sum(mean) / size

        pitch, parts = group + group // 4 * skew(), max(lanes() // 32, 1)
        samples = shared(real, longest * pitch)
        expected, sharpness = shared(real, group), shared(real, group)
        densities = shared(float32, parts * group)
        total = float64(0)
        for first in range(first_steps[number], first_steps[number + 1], group):
            starts = first_samples + first
            rows = 0
            for j in range(group):
                rows = max(rows, starts[j + 1] - starts[j])
            for j in range(group):
                before, after = running + (j & 1) * longest, running + (~j & 1) * longest
                n, link, scale = starts[j + 1] - starts[j], links + 2 * starts[j], scales + starts[j]
                for k in each(n):
                    after[k] = value = plane[link[2 * k]] - base + before[link[2 * k + 1]]
                    samples[k * pitch + j] = real(value) * scale[k]
                for k in each(n, rows):
                    samples[k * pitch + j] = _FAR
                barrier()
            sort_columns(samples, pitch, group, network_starts + 2 * (first // group), stage_starts, exchanges)

            for j in each(group):
                sharpness[j] = 1 / _bandwidth(samples + j, pitch, starts[j + 1] - starts[j], factors[first + j])
                expected[j] = mean * (first + j + 1 - first_steps[number])
            barrier()
            for part in down(parts):
                for j in across(group, at_once=group):
                    density = 0.0
                    for k in range(part, rows, parts):
                        density += _gaussian(float32((samples[k * pitch + j] - expected[j]) * sharpness[j]))
                    densities[part * group + j] = density
            barrier()
            for j in each(group):
                heights = float64(0)
                for part in range(parts):
                    heights += densities[part * group + j]
                total += log(heights * sharpness[j] / (float64(starts[j + 1] - starts[j]) * _ROOT_TAU) + 2.0**-52)
            barrier()
        total = team_sum(total)
        if lane() == 0:
            totals[task] = total * weights[number]

    return walk
