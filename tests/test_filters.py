"""The general kernels and the shared planes, against SciPy, NumPy and Pillow."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import pixmetrics as pm
from pixmetrics.images.arrays import to_host
from pixmetrics.kernels import channels, filters, reference, sums
from pixmetrics.pipeline.choice import choose
from pixmetrics.synthetic import noise

MODES = {"mirror": "reflect", "reflect": "mirror", "edge": "nearest", "zero": "constant", "inside": "constant"}


def general_work(shape=(9, 14), put=np.asarray):
    """Every general kernel, for the simulators."""
    pixels = put(np.stack([noise(shape), noise(shape, seed=1)]))
    grey, lab = channels.grey(pixels), channels.cielab(pixels)
    filtered = [filters.separable(p, [1, -2, 3], filters.gaussian(2)) for p in (grey, lab[0, 0], grey[0] / 255)]
    counts = [sums.histogram(grey.reshape(2, -1) / np.float32(3), bins) for bins in (3, 9000)]
    return grey, lab, *filtered, *counts, sums.tile_sums(grey, 2, 3), sums.means(lab)


@pytest.fixture
def run(device):
    def call(function, array, *args, **keywords):
        with (where := choose(device)).active():
            return to_host(function(where.put(array), *args, **keywords))

    return call


@pytest.mark.parametrize("border", MODES)
@pytest.mark.parametrize("dtype", ["u1", "f4", "f8", "i2"])
def test_separable_filters(run, border, dtype):
    random = np.random.default_rng(0)
    for shape, step in [((1, 1), 1), ((2, 3), 1), ((2, 37, 300), 1), ((3, 1, 270, 17), 2), ((40, 41), 3)]:
        planes, taps = random.uniform(0, 255, shape).astype(dtype), [random.uniform(0, 0.3, n) for n in (9, 4)]
        expected = planes.astype(float)
        for axis, weights in zip((-2, -1), taps, strict=True):
            ones = ndimage.correlate1d(np.ones(shape), weights, axis, mode=MODES[border]) / weights.sum()
            expected = ndimage.correlate1d(expected, weights, axis, mode=MODES[border])
            expected /= ones if border == "inside" else 1
        found = run(filters.separable, planes, *taps, border=border, step=step)
        assert found.dtype == ("f8" if dtype == "f8" else "f4")
        np.testing.assert_allclose(found, expected[..., ::step, ::step], rtol=1e-12 if dtype == "f8" else 1e-5)


def test_any_matrices_and_views(run):
    random = np.random.default_rng(0)
    planes, down, across = random.normal(size=(2, 30, 40)), random.normal(size=(19, 40)), np.eye(45, 15, -20)
    matrices = filters.Banded(down), filters.Banded(across)
    found = run(lambda p: filters.transform(p[:, ::2].swapaxes(1, 2), *matrices), planes)
    np.testing.assert_allclose(found, down @ planes[:, ::2].swapaxes(1, 2) @ across.T, atol=1e-12)
    with pytest.raises(ValueError, match="do not fit"):
        filters.transform(planes, *matrices)
    with pytest.raises(ValueError, match="the border must be"):
        filters.separable(planes, [1], border="wrap")


def test_a_pyramid_halves_and_keeps_a_flat_level():
    levels = filters.pyramid(np.full((2, 9, 20), 7, np.uint8), 3)
    assert [level.shape for level in levels] == [(2, 9, 20), (2, 5, 10), (2, 3, 5)]
    assert all((level == 7).all() for level in levels)


@pytest.mark.parametrize("dtype", ["u1", "f4", "f8", "i4"])
@pytest.mark.parametrize("bins, limits", [(1, None), (7, None), (256, (0, 256)), (10, (50, 90)), (9000, (0, 9000))])
def test_histograms(run, dtype, bins, limits):
    values = np.random.default_rng(0).uniform(0, 256, (2, 2, 9001)).astype(dtype)
    rows = (values.clip(*limits).astype(float) if limits and limits[0] else values.astype(float)).reshape(4, -1)
    expected = [np.histogram(row, bins, limits)[0] for row in rows]
    np.testing.assert_array_equal(run(sums.histogram, values, bins, limits).reshape(4, -1), expected)


def test_entropy_of_even_constant_and_empty_rows(run):
    values = np.array([[0, 1, 2, 3], [5, 5, 5, 5]], np.float32)
    np.testing.assert_allclose(run(lambda v: sums.shannon(sums.histogram(v, 4)), values), [np.log(4), 0])
    assert run(lambda v: sums.shannon(sums.histogram(v, 4)), values[:, :0]).tolist() == [0, 0]


@pytest.mark.parametrize("dtype", ["?", "u1", "f4", "i8"])
def test_sums_by_tile(run, dtype):
    planes = np.random.default_rng(0).integers(0, 3, (2, 11, 2500)).astype(dtype)
    tops, lefts = [0, 3, 7, 11], [5, 5, 6, 1400, 2490]
    expected = [[planes[:, a:b, c:d].sum((1, 2)) for c, d in zip(lefts, lefts[1:])] for a, b in zip(tops, tops[1:])]  # noqa: B905, RUF007
    np.testing.assert_array_equal(run(sums.tile_sums, planes, 3, lefts), np.transpose(expected, (2, 0, 1)))
    np.testing.assert_allclose(run(sums.means, planes), planes.mean((1, 2), dtype=float))
    with pytest.raises(ValueError, match="bounds"):
        sums.tile_sums(planes, [0, 12])


@pytest.mark.parametrize("size", [50, "native"])  # resized pixels lie in planes, and these others do not
def test_the_grey_and_lab_planes(device, size):
    image = noise((70, 61))
    image[:30] = image[:30, :, :1]
    both = pm.metric(pm.Column("grey", vector=True), pm.Column("lab", vector=True))(lambda p: (p.grey, p.lab))
    found, prepared = pm.measure(image, both, size=size, device=device), reference.prepare(image, size)
    np.testing.assert_array_equal(found["grey"][0], Image.fromarray(prepared).convert("L"))
    np.testing.assert_array_equal(found["grey"][0], reference.grey(prepared))
    np.testing.assert_allclose(found["lab"][0], reference.cielab(prepared), atol=1e-3)
    assert not found["lab"][0, 1:, :10].any()
