"""The measures of clutter."""

import csv
import os

import numpy as np
import pytest
from PIL import Image
from scipy import stats

import pixmetrics as pm
from bench import fit_complexity
from pixmetrics.kernels import reference
from pixmetrics.metrics.builtin import KNOWN
from pixmetrics.metrics.ratings import Model, fitted
from pixmetrics.synthetic import dead_leaves, noise
from tests.checks import KINDS, flat
from tests.test_quality import as_jpeg


@pytest.mark.parametrize("metric", ["congestion", "subband_entropy"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 40), (7, 5), (32, 32), (45, 71), (128, 128)])
def test_against_the_reference(device, metric, shape):
    images = np.stack([make(shape) for make in KINDS.values()])
    found = pm.measure(images, metric, size="native", device=device)
    for column in KNOWN[metric].columns:
        expected = [getattr(reference, metric)(image)[column.name] for image in images]
        np.testing.assert_allclose(found[column.name], expected, column.relative, column.tolerance)


def test_the_peers_values(data):
    with (data / "peer_values.csv").open() as file:
        rows = list(csv.DictReader(file))
    found = pm.measure([data / row["file"] for row in rows], "congestion, subband_entropy, quality", device="cpu")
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


@pytest.mark.parametrize("metric", ["congestion", "subband_entropy", "compression", "quality", "hash", "clutter"])
def test_a_batch_changes_nothing_and_may_be_empty(device, metric):
    images = np.stack([dead_leaves((40, 50), 50, seed=seed) for seed in range(3)])
    together, alone, none = (
        pm.measure(some, metric, size=48, device=device, workers=1) for some in (images, images[2:], images[:0])
    )
    for name, values in together.items():
        np.testing.assert_allclose(values[2:], alone[name], rtol=1e-6 * (device == "cuda"))
        assert none[name].shape == (0, *values.shape[1:])


@pytest.fixture(params=["clutter", "perceived_complexity"])
def rating(request):
    try:
        pm.measure(flat((1, 1), 0), request.param, device="cpu")
    except pm.PixmetricsError as error:
        (pytest.fail if os.environ.get("CI") or "cannot fetch" not in str(error) else pytest.skip)(str(error))
    return request.param


def test_clutter_is_the_model_of_the_references_cues(device):
    images = np.stack([make((150, 170)) for make in KINDS.values()])
    model, found = fitted("clutter"), pm.measure(images, "clutter", size="native", device=device)["clutter"]
    for value, image in zip(found, images, strict=True):
        z = (reference.cues(image) - model.centre) * model.scale
        bumps = np.exp(-((z - model.anchors) ** 2).sum(axis=1))
        expected = max(model.offset + z @ model.slopes + bumps @ model.heights, model.floor)
        assert value == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("rating", ["perceived_complexity"], indirect=True)
def test_perceived_complexity_is_the_model_of_timms_responses(rating, device):
    import timm
    import torch

    network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    found, image = [], dead_leaves((224, 224), 90)
    for name, module in network.named_modules():
        if name.startswith(("layer3", "layer4")) and "act" in name:
            module.register_forward_hook(lambda module, inputs, output: found.append(output.mean((2, 3)) ** 0.5))
    levels = (image / 255 - network.pretrained_cfg["mean"]) / network.pretrained_cfg["std"]
    with torch.no_grad():
        network(torch.from_numpy(levels).float().permute(2, 0, 1)[None])
    expected = fitted(rating).rate(torch.cat(found[:-1], 1).numpy())
    assert pm.measure(image, rating, size="native", device=device)[rating] == pytest.approx(expected, abs=0.05)
    assert pm.measure(image[None][:0], rating, device=device)[rating].shape == (0,)


def test_other_weights_are_refused(tmp_path):
    (tmp_path / "other.safetensors").write_bytes(b"other")
    options = {"perceived_complexity": {"weights": str(tmp_path / "other.safetensors")}}
    with pytest.raises(pm.PixmetricsError, match=r"is not the model\.safetensors of timm/resnet18"):
        pm.measure(flat((9, 9), 0), "perceived_complexity", options=options)


def test_ratings_rise_from_a_blank_to_a_crowd(rating):
    blanks = pm.measure([flat((1, 1), 255), flat((300, 200), 0), flat((9, 9), 100)], rating)[rating]
    found = pm.measure([dead_leaves((256, 256), count) for count in (10, 30, 100)], rating)[rating]
    assert (blanks == fitted(rating).floor).all() and (np.diff([blanks[0], *found]) > 0).all()


def test_ratings_withstand_mirrors_and_jpeg(data, rating):
    """On photographs that had no part in the fit."""
    files = sorted((data / "imagenet").iterdir())[::5]
    images = np.stack([reference.prepare(np.asarray(Image.open(file).convert("RGB"))) for file in files])
    plain = pm.measure(images, rating)[rating]
    for changed in images[:, :, ::-1], [as_jpeg(image, 85) for image in images]:
        assert np.median(abs(pm.measure(changed, rating)[rating] - plain)) < 0.1 * plain.std()


def test_the_shipped_coefficients_suit_todays_features(data, rating):
    with (data / "savoias/ratings.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["category"] == "interior_design"][::2]
    found = pm.measure([data / "savoias" / row["id"] for row in rows], rating)[rating]
    assert stats.spearmanr(found, [float(row["rating"]) for row in rows]).statistic > 0.9


def test_the_script_learns_a_rule_and_counts_a_picture_once(tmp_path, capsys):
    rows = [(f"{k}.png", "abc"[k % 3], k + 40 * (k % 3)) for k in range(24)]  # each kind has a scale of its own
    for k, (name, _, _) in enumerate(rows):
        Image.fromarray(dead_leaves((64, 64), round(2 * 1.25**k), seed=k)).save(tmp_path / name)
    lines = ["id,category,rating", *(",".join(map(str, row)) for row in [*rows, ("5.png", "a", 0)])]
    (tmp_path / "ratings.csv").write_text("\n".join(lines))
    fit_complexity.main([str(tmp_path), "--metrics", "clutter", "--output", str(tmp_path / "out")])
    printed = capsys.readouterr().out
    assert "on 24 images" in printed and float(printed.split("mean ")[1][:5]) > 0.7
    assert set(np.load(tmp_path / "out/clutter.npz")) == set(Model._fields)


def test_the_nested_figure_finds_nothing_in_noise():
    random = np.random.default_rng(0)
    features, kinds = random.normal(size=(1, 240, 300)), np.arange(240) % 4
    found, _ = fit_complexity.nested("clutter", features, kinds, random.normal(size=240) + kinds)
    assert abs(np.mean(list(found.values()))) < 2.5 / 240**0.5
