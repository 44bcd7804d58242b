"""Scoring within a region: what the scores mean."""

import numpy as np
import pytest
from scipy import ndimage

import pixmetrics as pm
from pixmetrics.images.arrays import to_host
from pixmetrics.kernels import masks, reference
from pixmetrics.kernels.reference import masks as twin
from pixmetrics.metrics.builtin import KNOWN
from pixmetrics.pipeline.choice import choose
from pixmetrics.synthetic import dead_leaves, noise

EVERYTHING = "all, standard, hash, clutter"


def disc(height=256, width=256, share=0.5):
    y, x = np.mgrid[:height, :width]
    return np.hypot(y - (height - 1) / 2, x - (width - 1) / 2) < min(height, width) * np.sqrt(share / np.pi)


def blobs(shape, seed=0, sd=9):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sd) > 0


def textures(sd, channels, count=20):
    field = np.random.default_rng(7).normal(size=(count, 256, 256, channels)).astype(np.float32)
    field = ndimage.gaussian_filter(field, (0, sd, sd, 0))
    return np.clip(128 + 40 * field / field.std(), 0, 255).round().astype(np.uint8)


@pytest.mark.parametrize(
    "shape, keywords",
    [
        ((256, 256), {}),
        ((300, 411), {}),
        ((90, 70), {"frame": "object"}),
        ((90, 70), {"size": "native"}),
        ((130, 150), {"tiles": 2, "size": 96}),
    ],
)
def test_pixels_outside_change_no_score(shape, keywords, device):
    mask, image = blobs(shape), dead_leaves(shape, 300)
    images = np.stack([np.where(mask[..., None], image, ground) for ground in (0, noise(shape))]).astype(np.uint8)
    metrics = EVERYTHING + ", edge_pairs" * (shape == (256, 256))
    for name, (first, second) in pm.measure(images, metrics, mask=mask, device=device, **keywords).items():
        np.testing.assert_array_equal(first, second, name)


def test_a_full_mask_gives_the_plain_scores_even_beside_others(device):
    images = np.stack([dead_leaves((270, 300), 200, seed=seed) for seed in range(3)])
    given = np.stack([disc(270, 300), np.ones((270, 300), bool), blobs((270, 300))])
    plain = pm.measure(images[1], EVERYTHING, device=device)
    masked = pm.measure(images, EVERYTHING, mask=given, device=device, workers=1)
    for name, values in plain.items():
        np.testing.assert_array_equal(masked[name][1], values[0], name)
    alone = pm.measure(images[2], mask=given[2], device=device)
    for name, values in alone.items():
        np.testing.assert_array_equal(masked[name][2], values[0], name)


def test_a_mask_that_lacks_one_pixel_gives_nearly_the_plain_scores():
    image, mask = dead_leaves((256, 256), 2000), np.ones((256, 256), bool)
    mask[100, 100] = False
    plain, masked = pm.measure(image, "all, standard"), pm.measure(image, "all, standard", mask=mask)
    for name in plain.keys() - {"spectrum", "parts", "clusters", "modes"}:
        if not np.isnan(masked[name]).any():
            np.testing.assert_allclose(masked[name], plain[name], rtol=0.01, atol=2e-3, err_msg=name)


@pytest.mark.parametrize("sd, channels", [(1.5, 1), (5, 3)])
def test_half_of_a_texture_scores_as_the_whole(sd, channels):
    images = textures(sd, channels)
    names = [name for name, metric in KNOWN.items() if metric.mask == "region" and name not in ("parts", "edge_pairs")]
    whole, half = pm.measure(images, names), pm.measure(images, names, mask=disc())
    checked = [name for name in whole if whole[name].ndim == 1 and not np.isnan(half[name]).all()]
    assert len(checked) >= 30
    for name in checked:
        allowed = max(0.1 * abs(whole[name].mean()), 2 * whole[name].std(ddof=1))
        assert abs(half[name].mean() - whole[name].mean()) <= allowed, name


def test_the_ground_no_longer_decides_complexity():
    mask, image = disc(share=0.3), dead_leaves((256, 256), 3000)
    grounds = np.stack([np.where(mask[..., None], image, level) for level in (128, 255)]).astype(np.uint8)
    grey, white = pm.measure(grounds, "complexity")["complexity"]
    assert abs(grey - white) > 0.03
    whole = pm.measure(image, "complexity")["complexity"][0]
    np.testing.assert_allclose(pm.measure(grounds, "complexity", mask=mask)["complexity"], whole, rtol=0.05)


def test_measures_of_pixels_are_those_of_the_regions_pixels(device):
    image, mask = dead_leaves((70, 90), 300), blobs((70, 90), sd=3)
    names = "luminance, entropy, color, colorfulness, linear_contrast"
    found = pm.measure(image, f"{names}, tamura, quality", mask=mask, size="native", device=device)
    strip = image[mask][None]
    expected = {k: v for name in names.split(", ") for k, v in getattr(reference, name)(strip).items()}
    expected["contrast"] = reference.tamura(strip)["contrast"]
    expected["clipped_dark"] = np.mean(reference.grey(strip) <= 2)
    for name, value in expected.items():
        assert found[name][0] == pytest.approx(value, abs=1e-3), name


def test_a_box_scores_as_its_crop_does():
    image, mask = dead_leaves((200, 220), 900), np.zeros((200, 220), bool)
    mask[50:150, 60:170] = True
    found = pm.measure(image, "tamura, quality", mask=mask, size="native")
    cropped = pm.measure(image[50:150, 60:170], "tamura, quality", size="native")
    for name in "coarseness", "contrast", "directionality", "line_likeness", "noise", "flat_share":
        np.testing.assert_allclose(found[name], cropped[name], atol=1e-4, err_msg=name)


def test_parts_are_counted_only_inside():
    image, mask = np.zeros((100, 100, 3), np.uint8), np.zeros((100, 100), bool)
    for k, colour in enumerate([(255, 0, 0), (0, 255, 0), (0, 0, 255)]):
        image[10:18, 30 * k : 30 * k + 8], mask[10:18, 30 * k : 30 * k + 8] = colour, True
    found = pm.measure(image, "parts", mask=mask, size="native")
    assert [found[name][0] for name in ("parts", "clusters", "modes")] == [3, 3, 3]
    np.testing.assert_array_equal(pm.segment(image, mask=mask, size="native")[0] >= 0, mask)


def test_a_flat_region_is_exactly_flat():
    mask = blobs((300, 300))
    found = pm.measure(np.where(mask[..., None], np.uint8(90), noise((300, 300))), "default, quality", mask=mask)
    for name in "luminance_sd", "complexity", "entropy", "contrast", "directionality", "noise":
        assert found[name][0] == 0, name
    assert found["regularity"][0] == pytest.approx(1)


def test_a_region_of_one_pixel_is_scored():
    mask = np.zeros((40, 40), bool)
    mask[7, 9] = True
    found = pm.measure(image := noise((40, 40)), EVERYTHING + ", edge_pairs", mask=mask, size="native")
    assert found["luminance"][0] == pytest.approx(reference.lightness(image)[7, 9], abs=1e-3)
    assert np.isnan([found[name][0] for name in ("luminance_sd", "orientation_dominance", "regularity", "blur")]).all()


def test_what_has_no_meaning_in_a_region_is_null_and_says_why():
    @pm.metric()
    def undeclared(planes):
        return planes.lightness.mean(axis=(1, 2))

    @pm.metric(mask="region")
    def redness(planes):
        return planes.mean(planes.pixels[..., 0])

    @pm.metric(mask="cutout")
    def corner(planes):
        return planes.pixels[:, 0, 0, 0]

    image = noise((256, 256))
    table = pm.score(image, ["stationarity", "phog", undeclared, redness, corner], mask=disc())
    for name, reason in ("stationarity", b"whole square"), ("anisotropy", b"whole frame"), ("undeclared", b"mask="):
        assert table[name].null_count == 1 and reason in table.field(name).metadata[b"null_if"]
    assert table["redness"].to_pylist() == [pytest.approx(image[disc(), 0].mean())]
    assert table["corner"].to_pylist() == [128]
    assert all(metric.mask != "null" or metric.in_region for metric in KNOWN.values())


def test_the_regions_own_columns():
    square = np.zeros((200, 400), bool)
    square[20:70, 150:200] = True
    found = pm.measure(np.zeros((2, 200, 400, 3), np.uint8), "luminance", mask=np.stack([square, disc(200, 400)]))
    np.testing.assert_allclose(found["region_area"], [2500 / 80000, 0.25], atol=1e-3)
    np.testing.assert_allclose([found["region_x"], found["region_y"]], [[175 / 400, 0.5], [45 / 200, 0.5]])
    np.testing.assert_allclose(found["region_compactness"], [3 / np.pi, 1], atol=1e-3)


def test_framing_the_object_ignores_where_it_lies():
    thing, shape = dead_leaves((60, 100), 100), disc(60, 100) | blobs((60, 100), sd=5)
    images, given = np.zeros((2, 300, 500, 3), np.uint8), np.zeros((2, 300, 500), bool)
    for image, mask, (y, x) in zip(images, given, [(0, 0), (150, 220)], strict=True):
        image[y : y + 60, x : x + 100], mask[y : y + 60, x : x + 100] = thing, shape
    with pytest.warns(pm.PixmetricsWarning, match="Enlarged to be scored: 2 images"):
        found = pm.measure(images, mask=given, frame="object")
    for name in "luminance", "complexity", "parts", "coarseness":
        assert found[name][0] == found[name][1]
    assert "empty in the central square" in pm.score(images, mask=given)["error"][0].as_py()


@pytest.mark.parametrize("shape, side", [((61, 61), 24), ((19, 19), 47), ((1, 1), 5)])
def test_the_kernels_against_their_references(shape, side, device):
    image, mask = noise(shape) // 2 + np.uint8(64), blobs(shape, 3, 2) | (shape == (1, 1))
    mask[len(mask) // 2 + 1 : -4] = False
    with (where := choose(device)).active():
        pixels, inside = (
            to_host(a)[0] for a in masks.resize_within(where.put(image[None]), where.put(mask[None]), side)
        )
        extended = to_host(masks.extend(where.put(image[None]), where.put(mask[None])))[0]
    expected, expected_inside = twin.resize_within(image, mask, side)
    np.testing.assert_array_equal(inside, expected_inside)
    np.testing.assert_allclose(pixels.astype(int), expected, atol=1)
    np.testing.assert_array_equal(extended, twin.extend(image, mask))
