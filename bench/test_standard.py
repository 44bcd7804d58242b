"""The standard measures from pixels in memory, beside the time that it takes to decode a JPEG, on one core."""

import cv2
import numpy as np
import pytest

import pixmetrics as pm
from bench.targets import DECODING, OVER_DECODING, STANDARD


def test_decoding(race, sixty_four):
    race(STANDARD, DECODING, lambda: [cv2.imread(file).shape for file in sixty_four], len(sixty_four), rounds=9)


@pytest.mark.parametrize("metric", ["colorfulness", "linear_contrast", *OVER_DECODING])
def test_measure(race, batch, metric):
    images, rounds = (batch[::8].copy(), 3) if metric == "edge_pairs" else (batch, 9)
    found = race(STANDARD, metric, lambda: pm.measure(images, metric, device="cpu", workers=1), len(images), rounds)
    assert all(np.isfinite(values).all() for values in found.values())
