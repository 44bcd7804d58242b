"""Making surrogates and evolving codes, beside loops in NumPy and SciPy."""

import numpy as np
import pytest
from scipy import fft

import pixmetrics as pm
from pixmetrics.evolution.drift import drift
from pixmetrics.kernels import draws, reference
from pixmetrics.surrogates.kinds import KINDS

COUNT = 32  # surrogates of each image


def numpy_pixels(image, random):
    pixels = image.reshape(-1, 3)
    for _ in range(COUNT):
        yield pixels.take(random.permutation(len(pixels)), axis=0).reshape(image.shape)


def scipy_phase(image, random):
    spectrum = fft.rfft2(image.transpose(2, 0, 1).astype(np.float32, "C"))
    field, half = np.empty(spectrum.shape[1:], np.complex64), len(image) // 2
    for _ in range(COUNT):
        angles = random.random(field.shape, np.float32) * np.float32(2 * np.pi)
        edges = angles[:, ::half]
        edges[:half:-1], edges[::half] = -edges[1:half], 0
        np.cos(angles, out=field.real)
        np.sin(angles, out=field.imag)
        levels = fft.irfft2(spectrum * field, overwrite_x=True)
        clipped = np.rint(levels, out=levels).clip(0, 255)
        np.count_nonzero(clipped != levels)
        yield clipped.astype(np.uint8).transpose(1, 2, 0)


@pytest.mark.parametrize("kind, baseline", [("pixels", numpy_pixels), ("phase", scipy_phase)])
def test_surrogates(race, photographs, kind, baseline, contender):
    images, random = photographs[:4], np.random.default_rng(0)

    def ours(image):
        batches = np.split(draws.keys(b"", range(COUNT)), COUNT // 8)
        return (surrogate for made in KINDS[kind].make(image, batches, None) for surrogate in made.surrogates)

    def theirs(image):
        return baseline(image, random)

    make, name = (ours, contender) if contender == "pixmetrics" else (theirs, "a NumPy or SciPy loop")
    race(f"{kind} surrogates on one core", name, lambda: [1 for i in images for _ in make(i)], 4 * COUNT, rounds=15)
    ours, theirs = (pm.measure(list(f(images[0])), "complexity")["complexity"].mean() for f in (ours, theirs))
    assert ours == pytest.approx(theirs, rel=0.05)


def numpy_drift(target, random):
    mean, path, sigma, generation = np.zeros_like(target), np.zeros_like(target), np.float32(3), 0
    while True:
        steps, generation = random.standard_normal((40, len(target)), np.float32), generation + 1
        codes = steps * sigma
        codes += mean
        squares = np.einsum("ij,ij->i", codes, codes)
        if np.sqrt(squares).mean() >= np.linalg.norm(target):
            return generation
        mean, path, sigma = reference.evolution_step(mean, path, sigma, steps, 2 * (codes @ target) - squares)


@pytest.mark.slow
def test_drift(race, contender):
    random = np.random.default_rng(0)
    targets = random.normal(0, 5, (256, 4096)).astype(np.float32)
    keys, work = draws.keys(b"", range(256)), "256 drift runs on one core, for each run"
    drift(targets[:1], keys[:1])
    if contender == "pixmetrics":
        generations = race(work, contender, lambda: drift(targets, keys)[1], 256, rounds=1)
    else:
        generations = race(work, "NumPy, one at a time", lambda: [numpy_drift(t, random) for t in targets], 256, 1)
    assert 60 < np.mean(generations) < 66


@pytest.fixture(params=["pixmetrics", "baseline"])
def contender(request):
    return request.param


@pytest.mark.parametrize("kind", ["pixels", "phase"])
def test_a_null_run(race, files, kind, device):
    def job():
        return pm.null(files[:4], kind, 99, "complexity", device=device)

    race(f"pm.null with complexity on {device}, for each surrogate", kind, job, 4 * 99, rounds=3)
