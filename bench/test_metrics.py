"""Each metric beside its baselines, from prepared pixels that are already on the device."""

import numpy as np
import pytest
import torch

import pixmetrics as pm
from bench import cpu_baselines, torch_baselines
from pixmetrics.metrics import METRICS
from tests import reference
from tests.checks import assert_close

every_metric = pytest.mark.parametrize("metric", METRICS)


@every_metric
@pytest.mark.parametrize("contender", ["pixmetrics", "baseline"])
def test_cpu(race, photographs, metric, contender):
    def ours():
        return pm.measure(photographs, metric, device="cpu", workers=1)

    work = f"{metric} on one core"
    if contender == "pixmetrics":
        race(work, contender, ours, len(photographs), rounds=50)
        return
    baseline = cpu_baselines.WITH_LIBRARIES.get(metric) or getattr(reference, metric)
    name = "OpenCV, SciPy, NumPy" if metric in cpu_baselines.WITH_LIBRARIES else "NumPy reference"
    rows = race(work, name, lambda: [baseline(image) for image in photographs], len(photographs))
    for column in rows[0]:  # the same quantity, though OpenCV's Lab is interpolated from a coarse table
        assert np.median([row[column] for row in rows]) == pytest.approx(
            np.median(ours()[column]), rel=0.05, abs=0.1 * (metric == "color")
        )


@pytest.mark.slow
def test_scikit_learn(race, photographs):
    some = photographs[::4]
    race("parts on one core", "scikit-learn MeanShift", lambda: list(map(cpu_baselines.scikit_learn_modes, some)), 4, 1)


@every_metric
def test_the_torch_baseline_computes_the_same(photographs, metric, device):
    some = photographs[:2]
    found = getattr(torch_baselines, metric)(torch.from_numpy(some).permute(0, 3, 1, 2).to(device))
    expected = pm.measure(some, metric, device="cpu")
    for column, values in found.items():
        for row, image in enumerate(some):
            assert_close(column, values[row].item(), expected[column][row], image)


@pytest.mark.cuda
@pytest.mark.parametrize("metric", [*METRICS, "default"])
@pytest.mark.parametrize("contender", ["pixmetrics", "torch, kornia"])
def test_cuda(race, photographs, metric, contender):
    count = 2048 if contender == "pixmetrics" else 256  # the baselines hold far more memory for each image
    batch = torch.from_numpy(photographs).cuda().permute(0, 3, 1, 2).repeat(count // len(photographs), 1, 1, 1)
    names = [chosen.name for chosen in pm.settings.Settings.of(metric).metrics]

    def run():
        if contender == "pixmetrics":
            pm.measure(batch, names, device="cuda")
        else:
            for name in names:
                getattr(torch_baselines, name)(batch)
        torch.cuda.synchronize()

    race(f"{metric} on {torch.cuda.get_device_name()}", contender, run, len(batch), rounds=3)
