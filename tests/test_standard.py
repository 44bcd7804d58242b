"""The field's standard measures: against their references, the Aesthetics Toolbox, and known answers."""

import colorsys
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import spearmanr

import pixmetrics as pm
from pixmetrics.evolution.targets import Target
from pixmetrics.images.arrays import to_host
from pixmetrics.kernels import gabor, reference
from pixmetrics.kernels.lanczos import lanczos
from pixmetrics.metrics.builtin import FURTHER, SETS
from pixmetrics.metrics.contours import pair_entropy
from pixmetrics.metrics.record import Planes
from pixmetrics.pipeline.choice import choose
from pixmetrics.synthetic import dead_leaves, grating, noise
from tests.checks import KINDS, assert_like_reference, flat
from tests.test_metrics import rows, seeded

QUICK = ["colorfulness", "linear_contrast", "layout", "fractal", "phog"]
SHAPE = (256, 256)
Y, X = np.indices(SHAPE)


def scores(image, metrics):
    """Of an RGB image, of a grey one, or of a mask that is white where it holds."""
    image = image.astype(np.uint8) * (255 if image.dtype == bool else 1)
    return {name: value[0] for name, value in pm.measure(image, metrics, size="native", device="cpu").items()}


@pytest.mark.parametrize("metric", QUICK)
def test_default_size(metric, device):
    assert_like_reference([make((290, 333)) for make in KINDS.values()], metric, device=device)


@pytest.mark.parametrize("metric", QUICK)
@pytest.mark.parametrize("shape", [(1, 1), (1, 50), (50, 1), (7, 9), (10, 19), (28, 31), (45, 33), (131, 301)])
def test_native_sizes(metric, shape, device):
    images = [KINDS[kind](shape) for kind in ("leaves", "noise", "lit pixel")]
    assert_like_reference([*images, flat(shape, 127), flat(shape, 90)], metric, size="native", device=device)


@pytest.mark.parametrize("kind, shape", [("leaves", SHAPE), ("patches", (700, 401)), ("noise", (1, 500))])
def test_every_gabor_edge_is_exact(kind, shape, device):
    image = KINDS[kind](shape)
    with (where := choose(device)).active():
        strengths, directions = map(to_host, gabor.gabor_edges(Planes(where.put(image[None])).grey))
    expected = reference.gabor_edges(image)
    np.testing.assert_array_equal(strengths[0], np.round(expected[0] * gabor.UNIT))
    np.testing.assert_array_equal(directions[0], expected[1])


def test_edges_with_ties_and_with_none(device):
    images = [KINDS[kind](SHAPE) for kind in ("leaves", "patches", "lit pixel", "white")]
    assert_like_reference([*images, grating(SHAPE, 16)], "edges", device=device)


@pytest.mark.parametrize("kind", ["leaves", "patches", "lit pixel"])
def test_pairs_of_fewer_edges(kind, device):
    image = KINDS[kind]((60, 300))
    with (where := choose(device)).active():
        strengths, directions = gabor.gabor_edges(Planes(where.put(image[None])).grey, 18_000)
        found = to_host(pair_entropy(strengths[0], directions[0], 700))
    np.testing.assert_allclose(found, reference.edge_pairs(image, 18_000, 700)["edge_pair_entropy"], atol=1e-3)


@seeded
@given(*[st.integers(1, 200)] * 4)
def test_lanczos_is_pillows(height, width, new_height, new_width):
    plane = noise((height, width))[..., 0] // 128 * 255  # extremes, so that the clamping matters
    wide = Image.fromarray(plane).resize((new_width, height), Image.Resampling.LANCZOS)
    expected = wide.resize((new_width, new_height), Image.Resampling.LANCZOS)
    np.testing.assert_array_equal(lanczos(plane[None], new_height, new_width)[0], expected)


def test_what_the_aesthetics_toolbox_gave(data):
    expected = rows(data / "peer_values.csv")
    found = pm.measure([data / row["file"] for row in expected], [*QUICK, "edges", "edge_pairs"], device="cpu")
    shared = found.keys() & expected[0].keys()
    assert len(shared) == 12
    for name in shared:
        theirs = [float(row[name]) for row in expected]
        is_rounded_otherwise = name in ("self_similarity", "gradient_strength", "anisotropy")
        np.testing.assert_allclose(found[name], theirs, rtol=1e-2 if is_rounded_otherwise else 1e-4, err_msg=name)
        assert spearmanr(found[name], theirs).statistic > 0.999


def test_known_colours():
    assert scores(X, "colorfulness") == {"colorfulness": 0, "saturation": 0, "hue_entropy": 0}
    red_and_green = np.stack([X < 128, X >= 128, X < 0], axis=-1)
    assert scores(red_and_green, "colorfulness") == pytest.approx(
        {"colorfulness": 255 + 0.3 * 127.5, "saturation": 1, "hue_entropy": 1}
    )
    rainbow = np.round([[colorsys.hsv_to_rgb(k / 1530, 1, 255) for k in range(1530)]])
    assert scores(rainbow, "colorfulness")["hue_entropy"] == pytest.approx(8, abs=0.01)


@pytest.mark.parametrize("level", [5, 100, 255])
def test_linear_contrast_does_not_depend_on_the_light(level):
    assert scores(level * (X < 64), "linear_contrast")["linear_contrast"] == pytest.approx(3**0.5, rel=1e-4)


def test_known_layouts():
    disc = np.hypot(Y - 127.5, X - 127.5) < 50
    for image in (disc, ~disc):  # the ground may be either
        found = scores(image, "layout")
        assert (found["mirror_symmetry"], found["balance"]) == (1, 50)  # its sides match, and its rim is empty
        assert found["mass_offset"] == pytest.approx(200 * math.hypot(1, 1) / 256)
    assert scores(X < 128, "layout")["mirror_symmetry"] == pytest.approx(-1)
    spot = scores((X == 255) & (Y == 127), "layout")
    assert (spot["mass_offset"], spot["homogeneity"]) == (100, 0)
    assert scores(((X + Y) % 2 == 0)[:100, :100], "layout")["homogeneity"] == pytest.approx(100)
    assert abs(scores(noise(SHAPE), "layout")["mirror_symmetry"]) < 0.02


def test_known_dimensions():
    assert scores(X < 85, "fractal")["fractal_dimension"] == pytest.approx(1)
    assert scores((X & Y) == 0, "fractal")["fractal_dimension"] == pytest.approx(math.log2(3))  # Sierpiński's triangle
    assert scores(X, "fractal")["fractal_dimension_3d"] == pytest.approx(2, abs=0.1)
    assert scores(noise(SHAPE), "fractal")["fractal_dimension_3d"] == pytest.approx(3, abs=0.1)


def test_known_gradients():
    stripes = scores(X % 4 < 2, "phog")
    assert stripes["gradient_strength"] == pytest.approx(127.5 * 254 / 256)
    assert stripes["self_similarity"] > 0.98
    assert stripes["anisotropy"] == pytest.approx(np.std([0.5, 0.5, *[0] * 14]) / 85, rel=1e-3)
    assert scores((X < 20) & (Y < 20), "phog")["self_similarity"] == 0


def test_known_edges():
    stripes = scores(grating(SHAPE, 16, 90), "edges, edge_pairs")
    assert stripes["edge_entropy"] == pytest.approx(1, abs=0.01) and stripes["edge_pair_entropy"] < 1
    rings = 127.5 + 127 * np.sin(np.hypot(Y - 127.5, X - 127.5) / 2)
    assert scores(rings, "edges")["edge_entropy"] == pytest.approx(math.log2(24), abs=0.03)
    assert scores(noise(SHAPE), "edge_pairs")["edge_pair_entropy"] == pytest.approx(math.log2(24), abs=0.1)
    faint, strong = (scores(100 + step * (X[:1] % 32 < 16).repeat(256, 0), "edges") for step in (40, 80))
    assert strong["edge_density"] == pytest.approx(2 * faint["edge_density"], rel=0.02)


@pytest.mark.parametrize("shape, level", [(SHAPE, 0), (SHAPE, 90), (SHAPE, 255), ((1, 1), 90)])
def test_flat_images_have_a_value_or_a_reason(shape, level):
    names = [*QUICK, "edges", "edge_pairs"]
    found = scores(flat(shape, level), names)
    for column in (column for name in names for column in FURTHER[name].columns):
        assert column.meaning and (np.isfinite(found[column.name]) or (np.isnan(found[column.name]) and column.null_if))
    assert found["gradient_strength"] == found["edge_density"] == found["colorfulness"] == 0
    assert np.isnan([found[name] for name in ("mirror_symmetry", "edge_entropy", "edge_pair_entropy")]).all()


def test_scores_do_not_depend_on_the_batch_or_its_layout():
    images, names = np.stack([dead_leaves((64, 64), 50, seed=seed) for seed in range(6)]), [*QUICK, "edges"]
    planar = np.ascontiguousarray(images.transpose(0, 3, 1, 2))
    together = pm.measure(planar, names, size=64, device="cpu", workers=1)
    assert {name: values[5] for name, values in together.items()} == scores(images[5], names)
    assert all(values.shape == (0,) for values in pm.measure(images[:0], [*names, "edge_pairs"]).values())


def test_the_standard_set_is_compared_and_reported(tmp_path):
    assert len(SETS["all"]) == 10 and len(SETS["default"]) == 7
    images = [[dead_leaves((64, 64), count, seed=seed) for seed in range(4)] for count in (10, 1000)]
    results = [pm.score(each, "standard, entropy", size=64) for each in images]
    compared = set(pm.compare(*results, metrics="standard")["metric"].to_pylist())
    assert {"luminance", "balance", "edge_entropy"} <= compared and not {"entropy", "edge_pair_entropy"} & compared
    pm.report(pm.score(images[0], "layout", size=64), tmp_path / "report.html", images=images[0])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Despite the name, 0 is balanced" in page and "data:image/jpeg" in page


def test_a_standard_column_can_be_evolved():
    assert [metric.name for metric in Target("mirror_symmetry").settings.metrics] == ["layout"]
