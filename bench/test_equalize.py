"""Equalising against SHINIER, from PNG files to PNG files on one core, and the memory that a large set takes."""

import time

import numpy as np
import pytest
from PIL import Image

import pixmetrics as pm
from bench.commands import link_copies, peak_memory
from bench.conftest import TABLES, TIMES
from bench.targets import EQUALIZING, OURS, equalizing

pytestmark = pytest.mark.slow

COUNT = 24


def spreads(folder):
    """The spans of mean L* and of its SD, and the SD of ln power between images, averaged over the radii."""
    scores = pm.measure(folder, "luminance,spectrum", workers=1)
    return np.ptp(scores["luminance"]), np.ptp(scores["luminance_sd"]), np.log(scores["spectrum"]).std(axis=0).mean()


@pytest.mark.parametrize("form", ["colour", "grey"])
@pytest.mark.parametrize("method", EQUALIZING)
def test_against_shinier(batch, fresh, method, form):
    """SHINIER keeps its defaults, but holds the images in memory, which spares it temporary files."""
    from shinier import ImageDataset, ImageProcessor, Options

    (inputs := next(fresh)).mkdir()
    for number, pixels in enumerate(batch[:COUNT]):
        Image.fromarray(pixels).convert("L" if form == "grey" else "RGB").save(inputs / f"{number}.png")

    def ours():
        pm.equalize(inputs, method, output=(output := next(fresh)), device="cpu", workers=1)
        return output

    def theirs(**more):
        (output := next(fresh)).mkdir()
        options = Options(
            input_folder=inputs, output_folder=output, mode=EQUALIZING[method], as_gray=form == "grey",
            conserve_memory=False, seed=0, verbose=-1, **more,
        )  # fmt: skip
        ImageProcessor(dataset=ImageDataset(options=options), options=options, verbose=-1)
        return output

    def timed(contender, function):
        seconds = []
        for _ in range(3):
            start = time.perf_counter()
            output = function()
            seconds.append(time.perf_counter() - start)
        TIMES.setdefault(equalizing(method, form), {})[contender] = min(seconds) / COUNT
        return spreads(output)

    found = {OURS: timed(OURS, ours), "SHINIER": timed("SHINIER", theirs)}
    if form == "grey":  # as the first SHINE did, with no conversion to light and back
        found["SHINIER on levels"] = timed("SHINIER on levels", lambda: theirs(linear_luminance=True))
    lines = TABLES.setdefault("after equalising: spans of mean L* and of its SD, and the scatter of ln power", [])
    lines += [f"{method:20}{form:8}{name:20}{a:8.2f}{b:8.2f}{c:8.3f}" for name, (a, b, c) in found.items()]
    assert max(found[OURS][:2]) < 0.5
    if method not in ("luminance", "histogram"):
        assert found[OURS][2] == min(scatter for *_, scatter in found.values())


def test_memory_is_flat(batch, fresh):
    """The images are 64 pixels on a side, so 100,000 of them would take 1,200 MB."""
    (originals := next(fresh)).mkdir()
    for number, pixels in enumerate(batch):
        Image.fromarray(pixels[::4, ::4]).save(originals / f"{number}.png")
    peaks = {}
    for count in 10_000, 100_000:
        inputs = link_copies(sorted(originals.iterdir()), next(fresh), count)
        peaks[count] = peak_memory("equalize", inputs, "--method", "radial", "-o", next(fresh))
        TIMES[f"peak memory to equalise {count:,} images: {peaks[count]:.0f} MB"] = {}
    assert peaks[100_000] - peaks[10_000] < 100  # the names and the report
