"""How far each kernel is from what one core can do.

The core's rates are measured. The work is counted from each kernel's main loops, for one image of 256×256:

- Operations are those on float32 or int32, and a fused multiply-add is two. One on 64 bits counts twice, and one on a
  byte a quarter. Comparisons, selections and conversions count as one, but a core may do fewer of them.
- Planes are the bytes of the arrays that a kernel reads and writes. A batch of them lies in the last cache.
- Workspace is the bytes that it moves to and from the core's second cache.
- Accesses are the loads and stores of single elements, in look-ups and histograms, which vectors do not help.
"""

import statistics
import timeit
from collections import Counter
from time import perf_counter
from typing import NamedTuple

import numpy as np
import pytest

import pixmetrics as pm
from bench.conftest import TABLES
from pixmetrics.kernels import reference
from pixmetrics.kernels.team import Kernel, Pointer, across, each, empty, kernel

PIXELS = 256 * 256
RINGS = 9 * (65 * 65 - 1)  # samples of stationarity


class Work(NamedTuple):
    metric: str
    kernel: str
    operations: float
    planes: float
    workspace: float = 0
    accesses: float = 0


def works(steps):
    """``steps`` are those of the mean shift, each of which tests about 44 columns of 34 rows."""
    for metric, name, *counts in [
        ("luminance", "lab_lightness", 25, 7, 0, 7),
        ("luminance", "moments_tiles", 20, 4),
        ("complexity", "dct_forward", 46, 16),
        ("complexity", "complexity_levels", 14, 8, 0, 4),
        ("entropy", "entropy_histogram", 12, 4, 0, 3),
        ("tamura", "coarseness_sizes", 118, 5, 140),
        ("tamura", "tamura_edges", 38, 5),
        ("tamura", "tamura_tally", 26, 2),
        ("orientation_dominance", "orientation_histograms", 80, 4, 0, 0.5),
        ("spectrum", "spectrum_rings", 7, 8, 3, 1.6),
        ("color", "lab_color", 95, 3, 0, 9),
        ("stationarity_five_way", "stationarity_walk", 5 * 100, 5 * 24, 5 * 8, 5 * 7),
    ]:
        yield Work(metric, name, *(count * PIXELS for count in counts))
    yield Work("stationarity", "resize_resample", 16 * 4 * 65 * (256 + 65), 4 * PIXELS + 8 * 65 * (2 * 256 + 65))
    yield Work("stationarity", "stationarity_walk", 55 * RINGS, 8 * 65 * 65, 8 * RINGS, 7 * RINGS)
    yield Work("parts", "resize_resample", 12 * 3 * 300 * (256 + 100), 3 * PIXELS + 300 * (2 * 256 + 100))
    yield Work("parts", "mean_shift_segment", 14 * 44 * 34 * steps, 7 * 10_000)
    yield Work("parts", "parts_count", 4 * 10_000, 4 * 10_000, 8 * 10_000, 5 * 10_000)


def arithmetic_rate(width):
    """Operations a second on ``width`` independent sums. The peak needs as many as fill the vector registers."""
    third = width // 3

    @kernel(rows=1)
    def multiply_add(task: int, values: Pointer, steps: int) -> None:
        for x in across(third, at_once=third):
            factor, a, b, c = values[0], values[x], values[third + x], values[2 * third + x]
            for _ in range(steps):
                a, b, c = a * factor + factor, b * factor + factor, c * factor + factor
            values[width + x] = a + b + c

    return rate(2 * width * 10**6, lambda: multiply_add[1](np.full(2 * width, 0.5, np.float32), 10**6), 2)


@kernel()
def look_up(task: int, indices: Pointer, stride: int, table: Pointer, size: int, result: Pointer) -> None:
    for p in each(size):
        index = indices + p * stride
        result[p] = table[index[0]] + table[256 + index[1]] + table[512 + index[2]] + table[768 + index[3]]


def rate(amount, function, number):
    return amount * number / min(timeit.repeat(function, number=number, repeat=7))


def bandwidth(size):
    """Bytes a second that are read and written, by negating an array of this size in place."""
    values = empty(None, (size // 4,), np.float32)
    values.fill(1)
    return rate(2 * size, lambda: np.negative(values, out=values), max(1, (64 << 20) // size))


def steps_of(images, monkeypatch):
    """The reference calls ``einsum`` once in each step of the mean shift."""
    calls, einsum = [], np.einsum
    with monkeypatch.context() as patch:
        patch.setattr(np, "einsum", lambda *args: calls.append(0) or einsum(*args))
        for image in images:
            reference.segment(image)
    return len(calls) / len(images)


def kernel_seconds(images, metric, monkeypatch):
    """For each kernel that ``metric`` launches, its median time for an image."""
    rounds, launch = [], Kernel._launch

    def timed(self, *args):
        start = perf_counter()
        launch(self, *args)
        rounds[-1][self.name] += perf_counter() - start

    with monkeypatch.context() as patch:
        patch.setattr(Kernel, "_launch", timed)
        for _ in range(21):
            rounds.append(Counter())
            pm.measure(images, metric, device="cpu", workers=1)
    return {name: statistics.median(times[name] for times in rounds) / len(images) for name in rounds[0]}


@pytest.mark.slow
def test_distance_from_the_limit(batch, monkeypatch):
    indices, table, result = batch[0].ravel(), np.ones(1024, np.int32), np.empty(2048, np.int32)
    arithmetic = max(map(arithmetic_rate, (48, 96, 192)))
    accesses = rate(9 * 2048 * 1000, lambda: look_up[1000](indices, 4, table, 2048, result), 2)
    second, last, memory = map(bandwidth, (256 << 10, 4 << 20, 512 << 20))
    lines = TABLES["each kernel's distance from its limit, on one core"] = [
        f"Arithmetic: {arithmetic / 1e9:.0f} G float32 operations a second, in fused multiply-adds",
        f"Single elements: {accesses / 1e9:.1f} G loads and stores a second, in table look-ups",
        f"Traffic: {second / 1e9:.0f} GB/s for 256 kB (workspace), {last / 1e9:.0f} for 4 MB (planes), "
        f"{memory / 1e9:.0f} for 512 MB",
        "Work is for an image, counted as bench/test_limits.py says. The share is the limit's time over the kernel's.",
        f"{'kernel':24}{'in':23}{'µs':>7}{'M ops':>8}{'planes kB':>11}{'workspace kB':>14}{'k accesses':>12}"
        f"  {'limit':11}{'share':>5}",
    ]
    images = batch[::4].copy()
    for work in works(steps_of(images, monkeypatch)):
        seconds = kernel_seconds(images, work.metric, monkeypatch)[work.kernel]
        bounds = {
            "arithmetic": work.operations / arithmetic,
            "traffic": work.planes / last + work.workspace / second,
            "accesses": work.accesses / accesses,
        }
        limit = max(bounds, key=bounds.get)
        lines.append(
            f"{work.kernel:24}{work.metric:23}{seconds * 1e6:7.1f}{work.operations / 1e6:8.2f}"
            f"{work.planes / 1e3:11,.0f}{work.workspace / 1e3:14,.0f}{work.accesses / 1e3:12,.0f}"
            f"  {limit:11}{bounds[limit] / seconds:5.0%}"
        )
