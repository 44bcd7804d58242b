"""The cost that each metric's record states, against its CPU time on one core."""

import time

import pytest
import torch  # noqa: F401  (now, so that it too is held to one thread)

import pixmetrics as pm
from bench.conftest import TABLES
from pixmetrics.metrics.builtin import KNOWN

FACTOR = 3


def seconds_each(images, name, options=None):
    """The least of several runs, so that neither compiling nor other programs count."""
    times = []
    for _ in range(5):
        start = time.process_time()
        pm.measure(images, name, options=options, device="cpu", workers=1)
        times.append(time.process_time() - start)
    return min(times) / len(images)


@pytest.mark.parametrize("name", [name for name, metric in KNOWN.items() if metric.cost])
def test_cost(name, batch, request):
    stated = KNOWN[name].cost
    options = {"fc6": {"weights": request.getfixturevalue("alexnet_file")}} if name == "fc6" else None
    images = batch[:: 1 if stated < 20 else 4 if stated <= 100 else 16].copy()
    found = seconds_each(images, name, options) / seconds_each(batch, "luminance")
    TABLES.setdefault("cost, as a multiple of luminance's", []).append(f"{name:24}{found:8.1f}, stated as {stated:g}")
    assert stated / FACTOR <= found <= stated * FACTOR
