"""Each metric and the resize beside their baselines, on one core, from pixels in memory."""

import functools

import cv2
import numpy as np
import pytest
from scipy import sparse

import pixmetrics as pm
from bench import cpu_baselines as cpu
from bench.targets import LAB, OURS, REFERENCE, RESIZE, SAME_PIXELS, on_one_core
from pixmetrics.kernels import reference, resize
from pixmetrics.metrics.builtin import METRICS
from tests.checks import assert_close

LIBRARIES = "OpenCV, SciPy, NumPy"
CONTENDERS = {
    metric: {LIBRARIES: getattr(cpu, metric)} if hasattr(cpu, metric) else {REFERENCE: getattr(reference, metric)}
    for metric in METRICS
}
CONTENDERS["complexity"][LAB] = functools.partial(cpu.complexity, lightness=cpu.by_opencv)
CONTENDERS["color"]["scikit-image"] = cpu.scikit_image_color
SLOW = {"stationarity", "stationarity_five_way", "tamura", "parts"}  # their baselines take 16 images


@pytest.mark.parametrize("metric, contender", [(m, name) for m in METRICS for name in [OURS, *CONTENDERS[m]]])
def test_metric(race, batch, metric, contender):
    def ours(images):
        return pm.measure(images, metric, device="cpu", workers=1)

    # The cost of parts depends on the image, so both sides take the same ones.
    images = batch[::4].copy() if metric == "parts" or (metric in SLOW and contender != OURS) else batch
    if contender == OURS:
        race(on_one_core(metric), OURS, lambda: ours(images), len(images), rounds=30)
        return
    baseline, expected = CONTENDERS[metric][contender], ours(images)
    rows = race(on_one_core(metric), contender, lambda: [baseline(image) for image in images], len(images), rounds=5)
    for column in rows[0]:
        if contender == LAB:  # its L* is approximate
            assert np.median([row[column] for row in rows]) == pytest.approx(np.median(expected[column]), rel=0.05)
        else:
            for row, value, image in zip(rows, expected[column], images, strict=True):
                assert_close(column, row[column], value, image)


@pytest.mark.slow
def test_scikit_learn(race, batch):
    some = batch[::16]
    race(on_one_core("parts"), "scikit-learn MeanShift", lambda: list(map(cpu.scikit_learn_modes, some)), len(some), 1)


RESIZES = {
    OURS: lambda square: resize.prepare(square[None], 256)[0],
    SAME_PIXELS[0]: functools.partial(cpu.resize_by_matrix, kind=np.asarray),
    SAME_PIXELS[1]: functools.partial(cpu.resize_by_matrix, kind=sparse.csr_array),
    "torch, with other pixels": cpu.resize_by_torch,
    "Pillow, with other pixels": cpu.resize_by_pillow,
}


def central_square(file):
    image = cv2.imread(file, cv2.IMREAD_COLOR_RGB)
    side = min(image.shape[:2])
    top, left = ((length - side + 1) // 2 for length in image.shape[:2])
    return image[top : top + side, left : left + side]


@pytest.mark.parametrize("contender", RESIZES)
def test_resize(race, sixty_four, batch, contender):
    squares, function = list(map(central_square, sixty_four)), RESIZES[contender]
    race(RESIZE, contender, lambda: [function(square).shape for square in squares], len(squares), rounds=15)
    difference = np.abs(np.array(list(map(function, squares)), int) - batch).mean()
    assert difference < 0.5 if "other pixels" in contender else difference == 0
