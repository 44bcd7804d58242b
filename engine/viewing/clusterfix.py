"""Fixations by ClusterFix (König & Buffalo 2014, J Neurosci Methods 227:121)."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import sklearn
from scipy import interpolate, ndimage, signal
from sklearn.cluster import KMeans
from threadpoolctl import ThreadpoolController

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.options import convert
from pixmetrics.kernels.team import Array

COLUMNS = ("start", "end", "x", "y")

# The trace is resampled to 1000 Hz, so these counts of samples are also milliseconds.
_MIRRORED = 100
_AROUND_LOSS = 20
_AROUND_FIXATION = 50
_SHORTEST_SACCADE, _LONGEST_SACCADE = 10, 100
_SHORTEST_FIXATION = 25
_LOW_PASS = signal.firwin(61, 30, fs=1000)
_ABOVE_NOISE = 4.5  # times the median speed, which Gaussian noise passes in one sample of a million
_LEAST_STEP = 1  # degrees
_MOTION = slice(1, 3)  # velocity and acceleration, among the features


def fixations(x: Any, y: Any, rate: float = 500, *, seed: int = 0) -> pa.Table:
    """Find the fixations in an eye trace, by ClusterFix (König & Buffalo 2014).

    Args:
        x, y: (N,) evenly spaced positions in degrees, NaN where the eye was lost.
        rate: Samples a second.
        seed: Seeds k-means.

    Returns:
        A row for each fixation: ``start`` and ``end`` in seconds from the first sample, and its mean ``x`` and ``y``.

    Example:
        >>> jump = np.interp(np.arange(400), [190, 210], [0, 8])  # a saccade of 8° after 0.4 s
        >>> x, y = np.random.default_rng(0).normal(0, 0.02, (2, 400))
        >>> np.rint(pm.fixations(x + jump, y, 500)["x"]).astype(int).tolist()
        [0, 8]
    """
    try:
        trace: Array = np.ma.stack([np.ma.asarray(x, float), np.ma.asarray(y, float)], -1).filled(np.nan)
    except (TypeError, ValueError):
        raise PixmetricsError("x and y must be numbers, and as many of one as of the other") from None
    require(trace.ndim == 2, "x and y must each be one row of samples: pass one trial at a time")
    rate, seed = convert("rate", float, rate), convert("seed", int, seed)
    require(rate >= 1 and seed >= 0, "the rate, in samples a second, must be at least 1, and the seed at least 0")
    return pa.table(list(find(np.arange(len(trace)) / rate, trace, seed).T), COLUMNS)


def find(time: Array, trace: Array, seed: int) -> Array:
    """The ``COLUMNS`` of each fixation, from rising times (N,) in seconds and positions (N, 2)."""
    if np.isfinite(trace).all(1).sum() < 2:
        return np.empty((0, 4))
    clock, trace, seen = _resample(time, trace)
    if seen.sum() < _SHORTEST_FIXATION:
        return np.empty((0, 4))
    features = _features(trace)
    is_eventful = ~seen | (features[:, 1] > _ABOVE_NOISE * np.median(features[seen, 1]))
    features, random = _scaled(features, seen), np.random.RandomState(np.random.PCG64(seed))
    is_still = np.zeros(len(trace), bool)
    # Threads only slow such small problems, and would make the order of sums vary.
    with _thread_pools().limit(limits=1), sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        is_still[seen] = _slow_overall(features[seen], random)
        for start, stop in _runs(is_still, _SHORTEST_FIXATION):
            first = max(start - _AROUND_FIXATION, 0)
            near = first + np.flatnonzero(seen[first : stop + _AROUND_FIXATION])
            is_still[near] &= _slow_locally(features[near], random)
    _mend(is_still, is_eventful, seen)
    runs = (part for run in _runs(is_still, _SHORTEST_FIXATION) for part in _divided(trace, *run))
    rows = [(clock[a], clock[b - 1], *trace[a:b].mean(0)) for a, b in runs]
    return np.reshape(rows, (-1, 4))


def _mend(is_still: Array, is_eventful: Array, seen: Array) -> None:
    """Clustering divides noise as readily as motion. Give back the samples that are no faster than noise."""
    is_quiet = ~ndimage.maximum_filter1d(is_eventful, 2 * _AROUND_LOSS + 1)
    for start, stop in _runs(~ndimage.binary_opening(is_still, np.ones(_SHORTEST_FIXATION)), _LONGEST_SACCADE):
        is_still[start:stop] |= is_quiet[start:stop]
    for start, stop in _runs(~is_still, 1):
        if stop - start < _SHORTEST_SACCADE or not is_eventful[start:stop].any():
            is_still[start:stop] = seen[start:stop]


def _divided(trace: Array, start: int, stop: int) -> list[tuple[int, int]]:
    """A fixation, cut wherever its mean position steps: in a noisy trace, a small saccade is no faster than noise."""
    length = stop - start
    if length < 4 * _SHORTEST_FIXATION:
        return [(start, stop)]
    before = np.arange(2 * _SHORTEST_FIXATION, length - 2 * _SHORTEST_FIXATION + 1)
    excess = np.hypot(*(trace[start:stop] - trace[start:stop].mean(0)).cumsum(0)[before - 1].T)
    steps = excess * length / (before * (length - before))  # between the means before and after
    best = (steps * excess).argmax()  # where two means fit best
    if steps[best] < _LEAST_STEP:
        return [(start, stop)]
    cut = start + int(before[best])
    return _divided(trace, start, cut - _SHORTEST_SACCADE) + _divided(trace, cut + _SHORTEST_SACCADE, stop)


_thread_pools = functools.cache(ThreadpoolController)


def _resample(time: Array, trace: Array) -> tuple[Array, Array, Array]:
    """The times and positions at 1000 Hz, with lines across the widened losses, and which samples are not in those."""
    steps = np.diff(time) * 1000
    usual = np.median(steps)
    # A pause in the recording is cut short, so that a stray timestamp costs no memory.
    ticks = np.append(0, np.minimum(steps, 1000 + 3 * usual).cumsum()).round(6)
    grid = np.arange(int(ticks[-1]) + 1)
    is_valid = np.asarray(np.isfinite(trace).all(1))
    is_broken = ~(is_valid[:-1] & is_valid[1:]) | (steps > 2.5 * usual)
    is_lost = is_broken[(np.searchsorted(ticks, grid, "right") - 1).clip(max=len(steps) - 1)]
    seen = ~ndimage.maximum_filter1d(is_lost, 2 * _AROUND_LOSS + 1)
    even = interpolate.CubicSpline(ticks[is_valid], trace[is_valid])(grid)
    if seen.any():
        even = np.column_stack([np.interp(grid, grid[seen], axis[seen]) for axis in even.T])
    return np.interp(grid, ticks, time).round(9), even, seen


def _features(trace: Array) -> Array:
    """(N, 4) distance, velocity, acceleration and rotation."""
    mirrored = np.pad(trace, ((_MIRRORED, _MIRRORED), (0, 0)), "symmetric")
    smooth = signal.filtfilt(_LOW_PASS, 1, mirrored, axis=0, padlen=0)[_MIRRORED : 2 - _MIRRORED]
    steps = np.diff(smooth @ [1, 1j]).round(12)  # rounding errors have no direction
    velocity = abs(steps)
    turn = abs(np.angle(steps[1:] * steps[:-1].conj() + 0, deg=True))
    return np.column_stack([abs(steps[1:] + steps[:-1]), velocity[:-1], abs(np.diff(velocity)), 360 - turn])


def _scaled(features: Array, seen: Array) -> Array:
    """Capped at 3 SD above the mean, and from 0 to 1."""
    features = np.minimum(features, features[seen].mean(0) + 3 * features[seen].std(0))
    features -= features[seen].min(0)
    return np.asarray(features / features[seen].max(0).clip(1e-9))


def _slow_overall(features: Array, random: np.random.RandomState) -> Array:
    """Which samples are in the slowest cluster, or in one that is within 3 SD of its velocity."""
    cluster = functools.partial(_cluster, random=random, init="k-means++")  # a poor optimum would cost a whole trial
    labels = cluster(features, max(_good_counts(features[::10, 1:], cluster)))
    clusters = [features[labels == k, _MOTION] for k in range(labels.max() + 1)]
    means = np.array([members.mean(0) for members in clusters])
    slowest = means.sum(1).argmin()
    is_slow: Array = means[:, 0] <= means[slowest, 0] + 3 * clusters[slowest][:, 0].std()
    return is_slow[labels]


def _slow_locally(features: Array, random: np.random.RandomState) -> Array:
    """Which samples are in the slowest cluster, or in one whose ranges hold its median velocity and acceleration."""
    cluster = functools.partial(_cluster, random=random, init="random")
    labels = cluster(features, math.ceil(np.median(_good_counts(features[::5], cluster))))
    clusters = [features[labels == k, _MOTION] for k in range(labels.max() + 1)]
    slowest = min((np.median(members, 0) for members in clusters), key=sum)
    return np.array([((c.min(0) <= slowest) & (slowest <= c.max(0))).all() for c in clusters])[labels]


def _good_counts(points: Array, cluster: Callable[[Array, int], Array]) -> list[int]:
    """The numbers of clusters, from 2 to 5, whose silhouette is near the best."""
    scores = {count: silhouette(points, cluster(points, count)) for count in range(2, 6)}
    return [count for count, score in scores.items() if score > 0.9 * max(scores.values())] or [2]


def _cluster(points: Array, count: int, random: np.random.RandomState, init: str) -> Array:
    """Each point's cluster, by the best of five runs of k-means. There are fewer if too few points differ."""
    count = min(count, len(np.unique(points.sum(1).round(6))))
    labels = KMeans(count, init=init, n_init=5, random_state=random).fit(points).labels_
    return np.unique(labels, return_inverse=True)[1]


def silhouette(points: Array, labels: Array) -> float:
    """scikit-learn's mean silhouette on squared distances, in linear time.

    A point's mean squared distance to a cluster is that to its centre, plus the cluster's variance.
    """
    sizes = np.bincount(labels)
    if len(sizes) < 2:
        return 0.0
    is_member = labels[:, None] == np.arange(len(sizes))
    squares = ((points[:, None] - is_member.T @ points / sizes[:, None]) ** 2).sum(2)
    means = squares + (squares * is_member).sum(0) / sizes
    within = means[is_member] * (sizes / (sizes - 1).clip(1))[labels]
    between = np.where(is_member, np.inf, means).min(1)
    return float(np.mean((sizes[labels] > 1) * (between - within) / np.maximum(between, within)))


def _runs(mask: Array, shortest: int) -> Array:
    """(M, 2) the start and stop of each run of true values that is long enough."""
    runs = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return runs[runs[:, 1] - runs[:, 0] >= shortest]
