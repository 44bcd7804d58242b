"""The GPU beside batched torch, kornia and CuPy, and whole jobs beside the rates that bound them."""

import functools
import importlib

import numpy as np
import pytest
import torch

import pixmetrics as pm
from bench import cupy_baselines, torch_baselines
from bench.commands import link_copies
from bench.conftest import TIMES
from bench.targets import OURS, PIXELS, SHARDS, on_cuda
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
        for row, image in enumerate(images):
            assert_close(column, values[row].item(), expected[column][row], image)


def as_tensor(images, device):
    return torch.from_numpy(images).to(device).permute(0, 3, 1, 2)


@pytest.mark.parametrize("contender, metric", [(EAGER, m) for m in METRICS] + [(CUPY, m) for m in IN_CUPY])
def test_baselines_compute_the_same_on_a_cpu(batch, contender, metric):
    assert_same(baseline(contender, metric)(as_tensor(batch[:2], "cpu")), batch[:2], metric)


@pytest.mark.cuda
@pytest.mark.parametrize(
    "metric, contender",
    [(m, c) for m in [*METRICS, "default"] for c in (OURS, EAGER, COMPILED, CUPY) if c != CUPY or m in IN_CUPY],
)
def test_on_the_card(race, batch, metric, contender):
    copies = 32 if contender == OURS else 4  # the baselines hold far more memory for each image
    tensor = as_tensor(np.tile(batch, (copies, 1, 1, 1)), "cuda")
    names = [chosen.name for chosen in Settings.of(metric).metrics]

    def run():
        if contender == OURS:
            found = pm.measure(tensor, names, device="cuda")
        else:
            found = {column: v for name in names for column, v in baseline(contender, name)(tensor).items()}
        torch.cuda.synchronize()
        return {column: values for column, values in found.items() if values.ndim == 1}

    TIMES.setdefault(f"(the GPU is {torch.cuda.get_device_name()})", {})
    assert_same(race(on_cuda(metric), contender, run, len(tensor), rounds=5), batch[:2], metric)


@pytest.mark.cuda
def test_packed_pixels(race, sixty_four, fresh):
    count, shards = 20_480, next(fresh)
    pm.pack(link_copies(sixty_four, next(fresh), count), shards, pixels=True)
    race(PIXELS, OURS, lambda: pm.score(shards, device="cuda"), count, rounds=3)


@pytest.mark.cuda
@pytest.mark.parametrize("contender", ["copying pinned memory alone", "the kernels alone"])
def test_what_bounds_packed_pixels(race, batch, contender):
    pinned = torch.from_numpy(batch).repeat(32, 1, 1, 1).pin_memory()
    resident = pinned.cuda()

    def run():
        pm.measure(resident, device="cuda") if "kernels" in contender else resident.copy_(pinned, non_blocking=True)
        torch.cuda.synchronize()

    race(PIXELS, contender, run, len(pinned))


@pytest.mark.cuda
@pytest.mark.parametrize("jpeg", ["cpu", "cuda"])
def test_jpeg_shards(race, sixty_four, fresh, jpeg):
    count, shards, options = 20_480, next(fresh), {"image": {"jpeg": jpeg}}
    work = SHARDS if jpeg == "cpu" else f"{SHARDS}, with image.jpeg=cuda"
    pm.pack(link_copies(sixty_four, next(fresh), count), shards)
    race(work, OURS, lambda: pm.score(shards, device="cuda", options=options), count, rounds=3)
    if work in TIMES:
        TIMES[work]["decoding alone"] = (
            1 / pm.bench(shards, "luminance", device="cuda", options=options).stages["decoding"]
        )
