"""The default set on one core. From 64 photographs of 256 pixels in a NumPy array, one thing varies at a time."""

import itertools
import statistics
import timeit
import tracemalloc

import cv2
import numpy as np
import pytest
import torch
from distributed import Client
from PIL import Image

import pixmetrics as pm
from bench.commands import pixmetrics
from bench.conftest import TABLES
from bench.targets import CONTENT, NATIVE, PHOTOGRAPHS, SIDES
from pixmetrics.corpus.cluster import local_cluster
from pixmetrics.metrics.builtin import METRICS
from pixmetrics.synthetic import grating, noise
from tests.checks import flat

INTERFACE = "the default set on one core, by interface"
SHAPE = 256, 256


def score(images, metrics=None, **keywords):
    return pm.score(images, metrics, device="cpu", workers=1, **keywords)


@pytest.fixture(scope="module")
def complexities(batch):
    return score(batch)["complexity"]


FORMS = {
    "a NumPy batch": lambda batch: batch,
    "a NumPy batch of float32": lambda batch: batch.astype(np.float32),
    "a torch batch, channels first": lambda batch: torch.from_numpy(batch).permute(0, 3, 1, 2).contiguous(),
    "a list of arrays": list,
    "a list of PIL images": lambda batch: list(map(Image.fromarray, batch)),
}


@pytest.mark.parametrize("form", FORMS)
def test_python(race, batch, complexities, form):
    images = FORMS[form](batch)
    assert race(INTERFACE, form, lambda: score(images, value_range=(0, 255)), 64)["complexity"] == complexities


@pytest.mark.cuda
@pytest.mark.parametrize("library", ["NumPy", "CuPy", "torch"])
def test_python_on_cuda(race, batch, library):
    import cupy

    images = {"NumPy": np.asarray, "CuPy": cupy.asarray, "torch": lambda b: torch.from_numpy(b).cuda()}[library](batch)
    race("the default set on CUDA, 64 images", f"a {library} batch", lambda: pm.score(images, device="cuda"), 64)


@pytest.fixture(scope="module")
def shard(sixty_four, tmp_path_factory):
    pm.pack(sixty_four, folder := tmp_path_factory.mktemp("packed") / "pixels", pixels=True, workers=1)
    return folder


def test_shard(race, shard, complexities):
    assert race(INTERFACE, "a shard of pixels", lambda: score(shard), 64)["complexity"] == complexities


def test_command(race, shard, tmp_path):
    flags = "--device", "cpu", "--workers", 1, "-o", tmp_path / "scores.parquet"
    race(INTERFACE, "that by the command, with start-up", lambda: pixmetrics("score", shard, *flags), 64, 3)


@pytest.mark.slow
def test_dask(race, shard, fresh):
    with local_cluster(1, []) as cluster, Client(cluster, set_as_default=False) as client:

        def run():
            return pm.score_corpus(shard, next(fresh), client=client, device="cpu")

        assert race(INTERFACE, "that on a running Dask cluster", run, 64).written == 64


@pytest.mark.parametrize("count", [64, 1, pytest.param(10_000, marks=pytest.mark.slow)])
def test_count(race, batch, count):
    images = np.resize(batch, (max(count, 64), *batch.shape[1:]))
    calls = np.split(images, len(images) // count)  # so that every count sees the same photographs
    work = "the default set on one core, by the images in a call"
    race(work, f"{count:,}", lambda: list(map(score, calls)), len(images), 1 if count > 64 else 7)


def enlarged(batch, side):
    """As many images as have about the pixels of the whole batch."""
    count = min(max(64 * 256**2 // side**2, 2), 64)
    method = cv2.INTER_AREA if side < 256 else cv2.INTER_CUBIC
    return np.array([cv2.resize(image, (side, side), interpolation=method) for image in batch[:count]])


@pytest.mark.parametrize("side", [256, 64, 2048])
def test_size(race, batch, side):
    images = enlarged(batch, side)
    race("the default set on one core, resized from", f"{side}²", lambda: score(images), len(images))


@pytest.mark.parametrize("side", sorted([*SIDES, 64, 2048], key=lambda side: (side != 256, side)))
def test_native_size(race, batch, side):
    images = enlarged(batch, side)
    race(NATIVE, f"{side}²", lambda: score(images, size="native"), len(images))


def cost(image, metrics):
    """The median seconds, and the most bytes allocated beside the image."""
    seconds = statistics.median(timeit.repeat(lambda: score(image, metrics, size="native"), number=1, repeat=7))
    tracemalloc.start()
    score(image, metrics, size="native")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


@pytest.mark.slow
def test_ten_times_the_pixels(batch):
    images = [enlarged(batch, side)[0] for side in SIDES]
    steps = "".join(f"{f'{small}² to {large}²':>30}" for small, large in itertools.pairwise(SIDES))
    lines = TABLES["ten times the pixels in one image at native size: at most 13× the time and 10× the memory"] = [
        f"{'':24}{steps}"
    ]
    for metrics in ["default", *METRICS]:
        costs = np.array([cost(image, metrics) for image in images])
        ratios = (f"{time:12.1f}× time{memory:5.1f}× memory" for time, memory in costs[1:] / costs[:-1])
        lines.append(f"{metrics:24}{''.join(ratios)}")


CONTENTS = {
    "noise": lambda seed: noise(SHAPE, seed=seed),
    "flat": lambda seed: flat(SHAPE, 16 * seed),
    "gratings": lambda seed: grating(SHAPE, 4 + 3 * seed, 25 * seed),
    "gradients": lambda seed: np.dstack([*np.indices(SHAPE), np.full(SHAPE, 16 * seed)]).astype(np.uint8),
    "4-pixel blocks, with hundreds of modes": lambda seed: (
        noise((64, 64), seed=seed).repeat(4, axis=0).repeat(4, axis=1)
    ),
}


@pytest.mark.parametrize("content", [PHOTOGRAPHS, *CONTENTS])
def test_content(race, batch, content):
    images = batch if content == PHOTOGRAPHS else np.array(list(map(CONTENTS[content], range(16))))
    race(CONTENT, content, lambda: score(images), len(images))
