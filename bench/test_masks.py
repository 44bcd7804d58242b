"""What a mask adds to the default set."""

import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pixmetrics as pm
from bench.conftest import TABLES
from pixmetrics.images.masks import Shape, drawn
from pixmetrics.synthetic import dead_leaves


def ellipse(share):
    radius = (share / np.pi) ** 0.5
    return {"x": 0.5, "y": 0.5, "radius_x": 1.1 * radius, "radius_y": radius / 1.1, "angle": 30, "unit": "fraction"}


def outline(height, width, seed):
    """A few overlapping discs, which is about as ragged as an object's outline."""
    rng = np.random.default_rng(seed)
    discs = (Shape(True, *rng.uniform(0.25, 0.75, 2), *rng.uniform(0.05, 0.25, 2), 0, True) for _ in range(8))
    return drawn(discs, height, width)


@pytest.mark.slow
def test_what_a_mask_adds(sixty_four, batch, tmp_path, request):
    """Runs with and without the mask take turns, so that both meet the same machine."""
    files = list(dict.fromkeys(sixty_four))
    for seed, file in enumerate(map(Path, files)):
        Image.fromarray(outline(*Image.open(file).size[::-1], seed)).save(tmp_path / f"{file.stem}.png")
    cases = {
        "JPEG files, a folder of PNG outlines": (files, tmp_path),
        "JPEG files, an ellipse of half the square": (files, ellipse(0.5)),
        "JPEG files, an ellipse of nine tenths": (files, ellipse(1)),
        "prepared pixels, an array of outlines": (batch, np.stack([outline(256, 256, k) for k in range(len(batch))])),
        "prepared pixels, an ellipse of nine tenths": (batch, ellipse(1)),
        "prepared pixels, 3,000 scattered spots": (batch, dead_leaves((256, 256), 3000)[..., 0] > 127),
    }
    lines = TABLES["the default set on one core with a mask, over its time without; the target is at most 1.3"] = []
    for name, (images, mask) in cases.items():
        seconds = np.zeros((2 if request.config.getoption("--benchmark-disable") else 8, 2))
        for turn, side in np.ndindex(seconds.shape):
            start = time.process_time()
            table = pm.score(images, mask=mask if side else None, device="cpu", workers=1)
            seconds[turn, side] = time.process_time() - start
            assert table["error"].null_count == len(images)
        plain, masked = np.median(seconds[1:], axis=0) / len(images) * 1e3
        lines.append(f"  {name:48}{plain:7.2f} ms{masked:7.2f} ms{masked / plain:7.2f}×")
