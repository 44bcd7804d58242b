"""The radial power spectrum, and its slope on log-log axes.

With n the shorter side, coefficient (v, u) has the radius round(hypot(v·n/H, u·n/W)). The spectrum is the mean power at
each radius. The slope is that of ln power on ln radius, by least squares over radii 4 … n/2. The reference is
``reference.spectrum``.
"""

import functools
import math

import numpy as np

from pixmetrics.kernels.team import (
    Array, Doubles, Floats, Ints, Table, each, empty, float32, float64, int32, kernel, lane, log, routine, team_min,
    team_sum,
)  # fmt: skip

_NAN = float64(math.nan)


def radial_spectrum(power: Array) -> tuple[Array, Array]:
    """From float32 (N, H, W), the mean power at radii 1 … min(H, W) − 1, and the slope, which may be NaN."""
    count, height, width = power.shape
    radii = min(height, width) - 1
    spectrum, slope = empty(power, (count, radii), np.float64), empty(power, (count,), np.float64)
    _rings[count](power, height * width, *_rings_of(height, width), radii, spectrum, slope)
    return spectrum, slope


def ring_means(power: Array) -> Array:
    """The mean of one float32 (H, W) plane at every radius, from 0 out to the corner."""
    order, ends = _rings_of(*power.shape)
    means = empty(power, ends.array.shape, np.float32)
    _every_ring[1](power, order, ends, len(means), means)
    return means


def radii_of(height: int, width: int) -> Array:
    """Each coefficient's radius, as uint16 (H, W)."""
    n = min(height, width)
    distance: Array = np.hypot(np.arange(height)[:, None] * n / height, np.arange(width) * n / width)
    return (distance + 0.5).astype(np.uint16)


@functools.lru_cache(2)
def _rings_of(height: int, width: int) -> tuple[Table, Table]:
    """The coefficients in order of radius, and where each radius from 1 starts among them."""
    radius = radii_of(height, width).ravel()
    return Table(radius.argsort(kind="stable"), np.int32), Table(np.bincount(radius).cumsum(), np.int32)


@routine
def _mean(power: Floats, order: Ints, start: int, stop: int) -> float:
    total = float64(0)
    for k in range(start, stop):
        total += power[order[k]]
    return total / (stop - start)


@kernel()
def _every_ring(task: int, power: Floats, order: Ints, ends: Ints, count: int, means: Floats) -> None:
    for r in each(count):
        means[r] = float32(_mean(power, order, ends[max(r - 1, 0)] if r else 0, ends[r]))


@kernel()
def _rings(
    image: int,
    planes: Floats,
    size: int,
    order: Ints,
    starts: Ints,
    radii: int,
    spectra: Doubles,
    slopes: Doubles,
) -> None:
    power = planes + image * size
    spectrum = spectra + image * radii
    total = float64(0)
    for p in each(size, at_once=16):
        total += power[p]
    for r in each(radii):
        spectrum[r] = _mean(power, order, starts[r], starts[r + 1])
    negligible = team_sum(total) / size * float64(1e-6)

    last = (radii + 1) // 2
    centre = float64(0)
    usable = int32(last >= 5)
    for radius in each(4, last + 1):
        centre += log(float64(radius)) / (last - 3)
        if spectrum[radius - 1] <= negligible:
            usable = 0
    centre = team_sum(centre)
    slope = _NAN
    if team_min(usable):
        covariance = float64(0)
        variance = float64(0)
        for radius in each(4, last + 1):
            x = log(float64(radius)) - centre
            covariance += x * log(spectrum[radius - 1])
            variance += x * x
        covariance = team_sum(covariance)
        slope = covariance / team_sum(variance)
    if lane() == 0:
        slopes[image] = slope
