"""Making surrogates and evolving codes, beside loops in NumPy and SciPy."""

import numpy as np
import pytest
from scipy import fft

import pixmetrics as pm
from pixmetrics.evolution.drift import Start, drift
from pixmetrics.kernels import draws, reference
from pixmetrics.surrogates.kinds import KINDS

COUNT, FEW = 99, 8  # surrogates of each image: the default, and those of the slow kind


def numpy_pixels(image, random):
    pixels = image.reshape(-1, 3)
    for _ in range(COUNT):
        yield pixels.take(random.permutation(len(pixels)), axis=0).reshape(image.shape)


def random_signs(coefficients, random):
    bits = np.unpackbits(np.frombuffer(random.bytes(coefficients[0].size // 8), np.uint8)).view(np.int8)
    signs = (1 - 2 * bits).astype(np.float32).reshape(coefficients.shape[1:])
    signs[0, 0] = 1
    return coefficients * signs


def scipy_phase(image, random):
    """Random signs alone, with no care for borders, rounding or clipping."""
    coefficients = fft.dctn(image.transpose(2, 0, 1).astype(np.float32, "C"), axes=(1, 2))
    for _ in range(COUNT):
        levels = fft.idctn(random_signs(coefficients, random), axes=(1, 2), overwrite_x=True)
        yield np.rint(levels, out=levels).clip(0, 255, out=levels).astype(np.uint8).transpose(1, 2, 0)


def scipy_fourier_phase(image, random):
    """The textbook's method, which is biased."""
    spectrum = fft.rfft2(image.transpose(2, 0, 1).astype(np.float32, "C"))
    field, half = np.empty(spectrum.shape[1:], np.complex64), len(image) // 2
    for _ in range(COUNT):
        angles = random.random(field.shape, np.float32) * np.float32(2 * np.pi)
        edges = angles[:, ::half]
        edges[:half:-1], edges[::half] = -edges[1:half], 0
        np.cos(angles, out=field.real)
        np.sin(angles, out=field.imag)
        levels = fft.irfft2(spectrum * field, overwrite_x=True)
        yield np.rint(levels, out=levels).clip(0, 255, out=levels).astype(np.uint8).transpose(1, 2, 0)


def scipy_phase_histogram(image, random):
    """Schreiber and Schmitz's loop, for as many rounds as ours takes."""
    planes = image.transpose(2, 0, 1).astype(np.float32, "C")
    amplitudes, ordered = abs(fft.rfft2(planes)), np.sort(planes.reshape(3, -1))
    for _ in range(FEW):
        levels = planes.reshape(3, -1)[:, random.permutation(planes[0].size)]
        for _ in range(8):
            spectrum = fft.rfft2(levels.reshape(planes.shape))
            spectrum *= amplitudes / (abs(spectrum) + np.float32(1e-9))
            for target, values, own in zip(levels, fft.irfft2(spectrum, overwrite_x=True), ordered, strict=True):
                target[values.ravel().argsort()] = own
        yield levels.reshape(planes.shape).astype(np.uint8).transpose(1, 2, 0)


BASELINES = {
    "pixels": {"a NumPy or SciPy loop": numpy_pixels},
    "phase": {"a NumPy or SciPy loop": scipy_fourier_phase, "a SciPy loop with DCT signs": scipy_phase},
    "phase-histogram": {"a NumPy or SciPy loop": scipy_phase_histogram},
}


@pytest.mark.parametrize(
    "kind, name", [(kind, name) for kind in BASELINES for name in ("pixmetrics", *BASELINES[kind])]
)
def test_surrogates(race, photographs, kind, name):
    images, random, count = photographs[:4], np.random.default_rng(0), FEW if kind == "phase-histogram" else COUNT

    def ours(image, _):
        batches = np.split(draws.keys(b"", range(count)), range(8, count, 8))
        return (surrogate for made in KINDS[kind].make(image, batches, None, None) for surrogate in made.surrogates)

    make = BASELINES[kind].get(name, ours)
    race(f"{kind} surrogates on one core", name, lambda: [1 for i in images for _ in make(i, random)], 4 * count, 7)
    scores = pm.measure([images[0], *make(images[0], random)], "luminance")["luminance_sd"]
    assert scores[1:].mean() == pytest.approx(scores[0], rel=0.1)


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
    drift(targets[:1], keys[:1], Start())
    if contender == "pixmetrics":
        generations = race(work, contender, lambda: drift(targets, keys, Start())[1], 256, rounds=1)
    else:
        generations = race(work, "NumPy, one at a time", lambda: [numpy_drift(t, random) for t in targets], 256, 1)
    assert 60 < np.mean(generations) < 66


@pytest.fixture(params=["pixmetrics", "baseline"])
def contender(request):
    return request.param


@pytest.mark.parametrize("kind", BASELINES)
def test_a_null_run(race, files, kind, device):
    def job():
        return pm.null(files[:4], kind, 99, "complexity", device=device)

    race(f"pm.null with complexity on {device}, for each surrogate", kind, job, 4 * 99, rounds=3)
