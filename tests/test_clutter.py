"""The measures of clutter."""

import csv

import numpy as np
import pytest
from scipy import stats

import pixmetrics as pm
from pixmetrics.kernels import reference
from pixmetrics.metrics.builtin import KNOWN
from pixmetrics.synthetic import dead_leaves, noise
from tests.checks import KINDS, flat


@pytest.mark.parametrize("metric", ["congestion", "subband_entropy"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 40), (7, 5), (32, 32), (45, 71), (128, 128)])
def test_against_the_reference(device, metric, shape):
    images = np.stack([make(shape) for make in KINDS.values()])
    found = pm.measure(images, metric, size="native", device=device)
    for column in KNOWN[metric].columns:
        expected = [getattr(reference, metric)(image)[column.name] for image in images]
        np.testing.assert_allclose(found[column.name], expected, column.relative, column.tolerance)


def test_the_peers_values(data, device):
    with (data / "peer_values.csv").open() as file:
        rows = list(csv.DictReader(file))
    found = pm.measure([data / row["file"] for row in rows], "congestion, subband_entropy, quality", device=device)
    for name, limit in {"feature_congestion": 0.01, "subband_entropy": 1e-3, "blur": 1e-5}.items():
        expected = [float(row[name]) for row in rows]
        np.testing.assert_allclose(found[name], expected, limit)
        assert stats.spearmanr(found[name], expected).statistic > 0.995


def test_a_blank_image_has_only_the_models_own_noise():
    found = pm.measure([flat((256, 256), 200), flat((9, 9), (255, 0, 0))], "congestion, subband_entropy")
    floor = (0.0007 * 0.1 * 0.05) ** (1 / 3) / 0.2088 + 0.001**0.5 / 0.0269
    assert found["feature_congestion"] == pytest.approx(floor, rel=1e-5)
    assert found["subband_entropy"].tolist() == [0, 0]


def test_more_things_are_more_clutter():
    scene, images = dead_leaves((256, 256), 2000), []
    for side in (32, 64, 128, 256):
        images.append(flat((256, 256), 128))
        images[-1][:side, :side] = scene[:side, :side]
    for values in pm.measure(images, "congestion, subband_entropy").values():
        assert (np.diff(values) > 0).all()


def test_the_bands_of_noise_are_gaussian():
    """n Gaussian values span about 2·√(2 ln n) − 1 SDs, and each has an entropy of ln √(2πe) beyond ln(SD / bin)."""
    counts = np.array([256**2] * 5 + [128**2] * 4 + [64**2] * 4 + [32**2])
    expected = np.log(np.sqrt(2 * np.pi * np.e * counts) / (2 * np.sqrt(2 * np.log(counts)) - 1)).mean()
    assert pm.measure(noise((256, 256)), "subband_entropy")["subband_entropy"][0] == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("metric", ["congestion", "subband_entropy", "compression", "quality", "hash"])
def test_a_batch_changes_nothing_and_may_be_empty(device, metric):
    images = np.stack([dead_leaves((40, 50), 50, seed=seed) for seed in range(3)])
    together, alone, none = (
        pm.measure(some, metric, size=48, device=device, workers=1) for some in (images, images[2:], images[:0])
    )
    for name, values in together.items():
        np.testing.assert_allclose(values[2:], alone[name], rtol=1e-6 * (device == "cuda"))
        assert none[name].shape == (0, *values.shape[1:])
