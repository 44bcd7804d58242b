"""Each metric against its float64 reference."""

import csv

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pixmetrics as pm
from pixmetrics.images.arrays import to_host
from pixmetrics.kernels import lab, reference, resize
from pixmetrics.kernels.coarseness import coarseness_map
from pixmetrics.kernels.complexity import complexity_levels
from pixmetrics.kernels.levels import to_levels
from pixmetrics.kernels.tamura import NO_EDGE, edge_map
from pixmetrics.metrics.builtin import METRICS
from pixmetrics.pipeline.choice import choose
from pixmetrics.synthetic import dead_leaves, noise
from tests.checks import COLUMNS, KINDS, assert_close, assert_like_reference

BLACK = {"tamura": {"border": "black"}}
every_metric = pytest.mark.parametrize("metric", METRICS)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)


@every_metric
def test_default_size(metric, device):
    assert_like_reference([make((290, 333)) for make in KINDS.values()], metric, device=device)


@every_metric
@pytest.mark.parametrize("size", [1, 33, 300])
def test_other_sizes(metric, size, device):
    assert_like_reference([dead_leaves((200, 150), 400)], metric, size=size, device=device)


@every_metric
@pytest.mark.parametrize("shape", [(1, 1), (7, 7), (1, 500), (500, 1), (4, 5), (10, 19), (257, 601), (530, 270)])
def test_native_sizes(metric, shape, device):
    kinds = ["leaves", "white", "lit pixel"]
    assert_like_reference([KINDS[kind](shape) for kind in kinds], metric, size="native", device=device)


def test_options(device):
    images = [dead_leaves((256, 256), 400), KINDS["patches"]((256, 256))]
    for options in [{"bins": 101, "limits": (0, 101)}, {"bins": 7, "limits": (30, 60)}, {"bins": 1}, {"bins": 8192}]:
        assert_like_reference(images, "entropy", device=device, **options)
    assert_like_reference(images, "tamura", device=device, regularity_scale=1000)


def test_repeats_average_consecutive_seeds(device):
    image = dead_leaves((256, 256), 400)
    found = pm.measure(image, "parts", seed=5, options={"parts": {"repeats": 3}}, device=device)
    runs = [reference.parts(image, seed) for seed in (5, 6, 7)]
    assert len({run["parts"] for run in runs}) > 1
    assert {name: value[0] for name, value in found.items()} == {n: np.mean([r[n] for r in runs]) for n in runs[0]}


def test_hundreds_of_modes(device):
    image = noise((100, 100))
    labels, modes = reference.segment(image)
    assert modes > 500
    np.testing.assert_array_equal(pm.segment(image, size="native", device=device)[0], labels)


@pytest.mark.parametrize("size", [256, 60])
def test_power_spectrum(size, device):
    image = dead_leaves((256, 256), 400)
    expected = reference.power(reference.prepare(image, size))
    np.testing.assert_allclose(pm.power_spectrum(image, size=size, device=device)[0] ** 0.5, expected**0.5, atol=1e-3)


@pytest.mark.parametrize("border", ["mirror", "black"])
@pytest.mark.parametrize("shape", [(256, 256), (301, 530), (257, 270), (48, 49), (47, 300), (2, 3)])
def test_maps_of_coarseness_and_edges(shape, border):
    images = np.stack([dead_leaves(shape, 400), KINDS["grating"](shape)])
    planes = lab.lightness(images)
    for image, sizes, edges in zip(images, coarseness_map(planes, border), edge_map(planes), strict=True):
        plane = reference.lightness(image)
        assert sizes.shape == edges.shape == shape
        assert (
            np.mean(sizes != reference.window_sizes(plane, border)) < 1e-3
        )  # float32 may break a near tie the other way
        assert np.mean(edges != reference.edge_bins(plane) % (NO_EDGE + 1)) < 1e-3


def test_coarseness_does_not_depend_on_brightness():
    dark = np.repeat(noise((256, 256))[..., :1] // 8 + 20, 3, 2)
    plane = lab.lightness(dark[None])
    plain, lighter, negative = (coarseness_map(p).mean() for p in (plane, plane + np.float32(50), 100 - plane))
    assert max(abs(plain - lighter), abs(plain - negative)) < 0.02
    assert coarseness_map(plane + np.float32(50), "black").mean() > coarseness_map(plane, "black").mean() + 1


@pytest.mark.parametrize(
    "dtype, black, white", [("f2", 0, 1), ("f4", -1, 1), ("f8", 0, 255), ("u2", 0, 65535), (">i2", -500, 3000)]
)
def test_levels_of_any_type_and_layout(device, dtype, black, white):
    values = np.random.default_rng(0).uniform(black, white, (3, 3, 70, 90)).astype(dtype)
    where = choose(device)
    with where.active():
        placed = where.put(values.astype(values.dtype.newbyteorder("=")) if where.is_gpu else values)
        for view in (lambda a: a, lambda a: a.transpose(0, 2, 3, 1), lambda a: a[:, ::-1, 3:, ::2], lambda a: a[:0]):
            levels, outside = map(to_host, to_levels(view(placed), black, white))
            exact = (view(values).astype(float) - black) * 255 / (white - black)
            assert levels.shape == exact.shape and (abs(levels - exact) <= 0.5001).all() and not outside.any()
        assert to_levels(placed.transpose(0, 2, 3, 1), black, white)[0].transpose(0, 3, 1, 2).flags.c_contiguous
        assert to_levels(placed, black, white / 2)[1].any()


@seeded
@given(st.integers(1, 400), st.integers(1, 400), st.integers(1, 300), st.booleans())
def test_resize_is_exact(height, width, side, planar):
    image = noise((height, width)) // 128 * 255  # extremes, so that the clamping matters
    batch = np.ascontiguousarray(image.transpose(2, 0, 1)).transpose(1, 2, 0)[None] if planar else image[None]
    np.testing.assert_array_equal(resize.resize_pixels(batch, side)[0], reference.resize(image, side))
    np.testing.assert_array_equal(resize.prepare(batch, side)[0], reference.prepare(image, side))


def test_lightness_of_every_colour():
    colours = np.indices((256, 256, 256), np.uint8).transpose(1, 2, 3, 0)
    found = lab.lightness(colours)
    assert max(np.abs(f - reference.lightness(c)).max() for f, c in zip(found, colours, strict=True)) < 2e-5
    assert (found[0, 0, 0], found[255, 255, 255]) == (0, 100)


@seeded
@given(st.integers(0, 1000), st.sampled_from([1e-5, 1e-3, 0.1, 5]), st.sampled_from([2, 50, 65536]))
def test_complexity_of_crowded_and_tied_powers(seed, spread, distinct):
    random = np.random.default_rng(seed)
    power = random.choice(np.exp(random.normal(0, spread, distinct)), (1, 256, 256)).astype(np.float32)
    running = np.sort(power, axis=None)[::-1].cumsum(dtype=float)
    expected = (np.searchsorted(running, (1 - 2.0 ** np.arange(-9, 0)) * running[-1]) + 1) / 65536
    np.testing.assert_allclose(complexity_levels(power)[0], expected, rtol=0, atol=1e-4)


def test_complexity_above_four_megapixels(device):
    assert_like_reference([dead_leaves((2100, 2200), 500)], "complexity", size="native", device=device)


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_independent_scores_of_real_files(data, device):
    expected = rows(data / "expected.csv")
    found = pm.score([data / row["file"] for row in expected], "all", options=BLACK, device=device).to_pylist()
    assert len(found) == 39
    for scores, row in zip(found, expected, strict=True):
        for name in row.keys() & COLUMNS:
            assert_close(name, scores[name], float(row[name]), np.empty((256, 256, 3)))


def test_what_the_authors_matlab_printed(data, device):
    for row in rows(data / "matlab_values.csv"):
        image = pm.measure(data / row["file"], pm.metric(pm.Column("pixels", vector=True))(lambda p: p.pixels))[
            "pixels"
        ]
        found = pm.measure(image, options={"entropy": {"bins": 101, "limits": (0, 101)}, **BLACK}, device=device)
        for name, limit in {"luminance": 1e-3, "contrast": 1e-3, "stationarity": 5e-3}.items():
            assert found[name][0] == pytest.approx(float(row[name]), abs=limit)
        for name in ("entropy", "energy"):
            assert found[name][0] == pytest.approx(float(row[f"{name}_unit_bins"]), abs=1e-3)
        # On a pure black ground, ties decide the window size.
        coarseness = 25.29 if "eclipse" in row["file"] else float(row["coarseness"])
        assert found["coarseness"][0] == pytest.approx(coarseness, abs=5e-3)
        modes = [pm.measure(image, "parts", seed=seed, device=device)["modes"][0] for seed in range(10)]
        assert min(modes) <= int(row["modes"]) <= max(modes)


def test_power_of_rows_that_are_padded_for_the_cache(device):
    images = np.stack([noise((70, 512), seed=seed) for seed in range(3)])
    found = pm.power_spectrum(images, size="native", device=device, workers=1)
    np.testing.assert_allclose(found**0.5, [reference.power(image) ** 0.5 for image in images], atol=1e-3)
