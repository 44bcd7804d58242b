"""Images whose scores follow from the definitions, with no reference implementation."""

import numpy as np
import pytest
from pytest import approx
from skimage.color import rgb2lab

import pixmetrics as pm
from pixmetrics.kernels import dct
from pixmetrics.kernels.complexity import complexity_levels
from pixmetrics.kernels.parts import count_parts
from pixmetrics.kernels.spectrum import radial_spectrum
from pixmetrics.synthetic import dead_leaves, grating, noise
from tests.checks import flat, lit_pixel, patches

SHAPE = (256, 256)


@pytest.fixture
def scores(device):
    return lambda image, **keywords: pm.score(image, "all", device=device, **keywords).to_pylist()[0]


@pytest.mark.parametrize(("level", "lightness"), [(0, 0), (119, 50.034), (255, 100)])
def test_constant_image(scores, level, lightness):
    row = scores(flat((300, 400), level))
    assert row["luminance"] == approx(lightness, abs=1e-3)
    zeros = "luminance_sd complexity entropy contrast directionality line_likeness orientation_dominance"
    assert [row[name] for name in zeros.split()] == [0] * 7
    assert (row["energy"], row["spectral_slope"], row["parts"], row["error"]) == (1, None, 14, None)
    assert row["chroma"] == approx(0, abs=1e-3)
    # Every ring has bandwidth 1 and lies at the mean, so each of nine origins adds ln √2π.
    assert row["stationarity"] == approx(9 * np.log(2 * np.pi) / 2, abs=1e-4)


@pytest.mark.parametrize("side", [256, 90])
def test_single_cosine_is_one_coefficient(side):
    y, x = (np.indices((side, side)) + 0.5) * np.pi / side
    power = dct.power((50 + 20 * np.cos(3 * y) * np.cos(4 * x)).astype(np.float32)[None])
    assert power[0, 3, 4] == approx(100 * side**2, rel=1e-5)
    assert power.sum() == approx(power[0, 3, 4], rel=1e-6)
    assert complexity_levels(power).tolist() == [[1 / side**2] * 9]
    assert radial_spectrum(power)[0].argmax() + 1 == 5


def test_power_law_has_its_slope():
    radius = np.floor(np.hypot(*np.indices(SHAPE)) + 0.5).clip(1)
    assert radial_spectrum((radius**-2).astype(np.float32)[None])[1][0] == approx(-2, abs=1e-6)


@pytest.mark.parametrize("degrees", [0, 45, 90, 135])
def test_grating(scores, degrees):
    row = scores(grating(SHAPE, 16, degrees))
    assert (row["directionality"], row["line_likeness"], row["orientation_dominance"]) == approx((1, 1, 1), abs=1e-3)
    assert row["complexity"] < 0.01


def test_two_halves(scores):
    image = flat(SHAPE, 0)
    image[:, 128:] = 255
    row = scores(image)
    sd = 50 * np.sqrt(65536 / 65535)
    assert (row["luminance"], row["luminance_sd"], row["contrast"]) == approx((50, sd, sd))
    assert (row["entropy"], row["energy"]) == approx((np.log(2), 0.5))


def test_flat_patches_are_never_in_one_segment(scores, device):
    image = patches((100, 100))
    labels = pm.segment(image, size="native", device=device)[0]
    quarters = [set(q.ravel()) for half in np.vsplit(labels, 2) for q in np.hsplit(half, 2)]
    assert sum(map(len, quarters)) == len(set.union(*quarters))
    assert scores(image, size="native")["entropy"] == approx(np.log(4))


def test_parts_are_8_connected_and_over_10_pixels():
    labels = np.zeros((1, 100, 100), np.int32)
    labels[0, range(11), range(11)] = labels[0, range(20, 31), range(99, 88, -1)] = 1  # two diagonals
    labels[0, 50, :10] = 2  # too small
    labels[0, 60, 94:] = labels[0, 61, :6] = 3  # a large cluster, whose two pieces only seem adjacent in memory
    assert count_parts(labels).tolist() == [[3], [3]]


def test_one_lit_pixel(scores):
    row = scores(lit_pixel(SHAPE))
    assert (row["luminance"], row["orientation_dominance"]) == approx((100 / 65536, 1))


def test_white_noise_is_flat_and_has_no_direction(scores):
    row = scores(noise(SHAPE))
    assert (row["spectral_slope"], row["directionality"], row["line_likeness"]) == approx((0, 0, 0), abs=0.08)


def test_mirroring_keeps_directionality(scores):
    image = dead_leaves(SHAPE, 100)
    assert scores(image[:, ::-1])["directionality"] == approx(scores(image)["directionality"], abs=1e-3)


def test_color_agrees_with_scikit_image(scores):
    for image in (dead_leaves(SHAPE, 100), patches(SHAPE)):
        row, (_, a, b) = scores(image), rgb2lab(image).T
        assert (row["mean_a"], row["mean_b"], row["chroma"]) == approx(
            (a.mean(), b.mean(), np.hypot(a, b).mean()), abs=0.01
        )
