"""The GPU beside batched torch, kornia and CuPy, and whole jobs beside the rates that bound them."""

import functools
import importlib
from collections import Counter
from time import perf_counter

import numpy as np
import pytest
import torch

import pixmetrics as pm
from bench import cupy_baselines, torch_baselines
from bench.commands import link_copies
from bench.conftest import TABLES, TIMES
from bench.targets import FORMS, OURS, PIXELS, SHARDS, on_cuda
from pixmetrics.kernels.team import Kernel
from pixmetrics.metrics.builtin import METRICS
from pixmetrics.pipeline.settings import Settings
from tests.checks import assert_close

EAGER, COMPILED, CUPY = "torch, kornia", "torch, kornia, under torch.compile", "CuPy"
IN_CUPY = ["luminance", "complexity"]


@functools.cache
def baseline(contender, metric):
    """A function of a tensor of pixels, (N, 3, 256, 256) with the channels last in memory."""
    if contender != CUPY:
        function = getattr(torch_baselines, metric)
        return torch_baselines.compiled(function) if contender == COMPILED else function

    def in_cupy(tensor):
        pixels = tensor.permute(0, 2, 3, 1)
        array = importlib.import_module("cupy").from_dlpack(pixels) if tensor.is_cuda else pixels.numpy()
        return getattr(cupy_baselines, metric)(array)

    return in_cupy


def assert_same(found, images, metric):
    expected = pm.measure(images, metric, device="cpu")
    for column, values in found.items():
        for row, image in enumerate(images if values.ndim == 1 else []):
            assert_close(column, values[row].item(), expected[column][row], image)


def as_tensor(images, device):
    return torch.from_numpy(images).to(device).permute(0, 3, 1, 2)


@pytest.mark.parametrize("contender, metric", [(EAGER, m) for m in METRICS] + [(CUPY, m) for m in IN_CUPY])
def test_baselines_compute_the_same_on_a_cpu(batch, contender, metric):
    assert_same(baseline(contender, metric)(as_tensor(batch[:2], "cpu")), batch[:2], metric)


on_gpu = pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.cuda)], indirect=True)
HEADLINES = ["default", "complexity", "parts"]


def finish(device):
    if device == "cuda":
        torch.cuda.synchronize()
        TIMES.setdefault(f"(the GPU is {torch.cuda.get_device_name()})", {})


def repeated(batch, copies, device):
    """A rehearsal takes only a few images."""
    return np.tile(batch, (copies, 1, 1, 1)) if device == "cuda" else batch[:2]


@on_gpu
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("metric", dict.fromkeys([*HEADLINES, *METRICS]))
def test_ours(race, batch, device, metric, form):
    tensor = as_tensor(repeated(batch, 32, device), device)
    tensor, value_range = (tensor, None) if form == OURS else (tensor.contiguous() / 255, (0, 1))

    def run():
        found = pm.measure(tensor, metric, device=device, value_range=value_range)
        finish(device)
        return found

    assert_same(race(on_cuda(metric), form, run, len(tensor), rounds=5), batch[:2], metric)


@on_gpu
@pytest.mark.parametrize(
    "metric, contender",
    [
        pytest.param(m, c, id=f"{m}-{name}")
        for m in dict.fromkeys([*HEADLINES, *METRICS])
        for name, c in {"eager": EAGER, "cupy": CUPY, "compiled": COMPILED}.items()
        if c != CUPY or m in IN_CUPY
    ],
)
def test_baseline(race, batch, device, metric, contender):
    tensor = as_tensor(repeated(batch, 4, device), device)  # the baselines hold far more memory for each image
    names = [chosen.name for chosen in Settings.of(metric).metrics]

    def run():
        found = {column: v for name in names for column, v in baseline(contender, name)(tensor).items()}
        finish(device)
        return found

    assert_same(race(on_cuda(metric), contender, run, len(tensor), rounds=2), batch[:2], metric)


@on_gpu
def test_each_kernel(batch, device, monkeypatch):
    tensor, seconds, launch = (
        as_tensor(repeated(batch, 32, device), device).contiguous() / 255,
        Counter(),
        Kernel._launch,
    )

    def timed(self, *args):
        finish(device)
        start = perf_counter()
        launch(self, *args)
        finish(device)
        seconds[self.name] += perf_counter() - start

    monkeypatch.setattr(Kernel, "_launch", timed)
    for _ in range(2):
        seconds.clear()
        pm.measure(tensor, device=device, value_range=(0, 1))
    TABLES[f"each kernel of the default set on {device}, in µs an image"] = [
        f"{name:28}{time / len(tensor) * 1e6:10.2f}" for name, time in seconds.most_common()
    ]
    assert "mean_shift_segment" in seconds


@pytest.fixture
def count(device):
    return 8192 if device == "cuda" else 16


@on_gpu
def test_packed_pixels(race, sixty_four, fresh, device, count):
    pm.pack(link_copies(sixty_four, next(fresh), count), shards := next(fresh), pixels=True)
    race(PIXELS, OURS, lambda: pm.score(shards, device=device), count, rounds=3)


@on_gpu
@pytest.mark.parametrize("contender", ["copying pinned memory alone", "the kernels alone"])
def test_what_bounds_packed_pixels(race, batch, device, contender):
    host = torch.from_numpy(repeated(batch, 32, device))
    host, resident = host.pin_memory() if device == "cuda" else host, host.to(device, copy=True)

    def run():
        pm.measure(resident, device=device) if "kernels" in contender else resident.copy_(host, non_blocking=True)
        finish(device)

    race(PIXELS, contender, run, len(host))


@on_gpu
@pytest.mark.parametrize("jpeg", ["cpu", "cuda"])
def test_jpeg_shards(race, sixty_four, fresh, device, count, jpeg):
    options = {"image": {"jpeg": jpeg if device == "cuda" else "cpu"}}
    work = SHARDS if jpeg == "cpu" else f"{SHARDS}, with image.jpeg=cuda"
    pm.pack(link_copies(sixty_four, next(fresh), count), shards := next(fresh))
    race(work, OURS, lambda: pm.score(shards, device=device, options=options), count, rounds=3)
    if work in TIMES:
        stages = pm.bench(shards, "luminance", device=device, options=options).stages
        TIMES[work]["decoding alone"] = 1 / stages["decoding"]
