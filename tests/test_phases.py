"""Surrogates with an image's spectrum: what they keep, and that noise is not told from them."""

import numpy as np
import pytest
from scipy import fft, stats

import pixmetrics as pm
from pixmetrics.images.arrays import to_host
from pixmetrics.kernels import dct, draws, imposing, phases
from pixmetrics.pipeline.choice import choose
from pixmetrics.surrogates.noise import Phase, PhaseHistogram
from pixmetrics.synthetic import dead_leaves, gabor, grating, noise
from tests.fields import fields

KEYS = draws.keys(b"test", range(200))
QUICK = "luminance,complexity,entropy,stationarity,tamura"


def power(images):
    """Of each channel, in rings of frequency."""
    squares = fft.dctn(np.moveaxis(images, -1, -3).astype(float), axes=(-2, -1), norm="ortho") ** 2
    radius = np.hypot(*np.indices(squares.shape[-2:]))
    return np.stack([squares[..., (radius >= r) & (radius < 2 * r)].sum(-1) for r in (8, 16, 32, 64)], axis=-1)


@pytest.mark.parametrize("shape", [(256, 256), (33, 40), (1, 7)])
def test_the_dct_and_its_inverse_are_scipys(shape, device):
    planes = noise(shape).transpose(2, 0, 1).astype(np.float32, "C")
    centred = planes - planes.mean((1, 2), keepdims=True, dtype=float)
    with (where := choose(device)).active():
        coefficients = dct.forward(where.put(planes))
        np.testing.assert_allclose(to_host(coefficients), fft.dctn(centred, axes=(1, 2), norm="ortho"), atol=2e-3)
        np.testing.assert_allclose(to_host(dct.inverse(coefficients)), centred, atol=2e-3)


def test_signs_are_fair_and_shared_by_the_channels_and_keep_the_borders_as_varied():
    image = fields(1, 1.5, "periodic", side=70)[0, ..., 0].astype(np.float32)
    coefficients = dct.forward(np.stack([image, -image, 2 * image]))
    flipped = phases.flip(coefficients, phases.steer(phases.borders(coefficients[0].astype(float)), KEYS), KEYS)
    np.testing.assert_array_equal(abs(flipped), np.broadcast_to(abs(coefficients), flipped.shape))
    np.testing.assert_array_equal(flipped[:, 0], -flipped[:, 1])
    heads = (flipped[:, 0] > 0).sum(axis=0).ravel()[1:]
    assert abs(heads - 100).max() < 33 and heads.std() == pytest.approx(50**0.5, rel=0.05)

    def on_borders(planes):
        return np.mean(planes[..., [0, -1], :] ** 2) + np.mean(planes[..., [0, -1]] ** 2)

    free = flipped[:, 0] * np.random.default_rng(0).choice(np.float32([-1, 1]), flipped[:, 0].shape)
    own, steered, free = (on_borders(dct.inverse(c.copy())) for c in (coefficients[0], flipped[:, 0], free))
    assert steered == pytest.approx(own, rel=0.15) and free > 1.4 * own


def test_imposing_a_histogram_is_a_stable_sort():
    random = np.random.default_rng(0)
    planes = random.normal(0, 30, (2, 3, 40, 50)).round(1).astype(np.float32)
    ordered = np.sort(random.integers(0, 256, (3, 2000), np.uint8))
    ranks = stats.rankdata(planes.reshape(2, 3, -1), "ordinal", axis=2) - 1
    expected = np.take_along_axis(ordered[None], ranks.astype(int), 2).reshape(planes.shape)
    np.testing.assert_array_equal(imposing.impose_histogram(planes, ordered), expected)
    assert abs(imposing.approach_histogram(planes, ordered) - expected).max() <= 2


def test_imposing_a_spectrum_scales_each_band_of_each_colour_axis():
    random = np.random.default_rng(0)
    coefficients = random.normal(0, 30, (2, 3, 20, 300)).astype(np.float32)
    axes = np.linalg.qr(random.normal(size=(3, 3)))[0].astype(np.float32, "C")
    found = imposing.band_power(coefficients, axes)
    along = np.einsum("ac,nchw->nahw", axes, coefficients)
    np.testing.assert_allclose(found[..., 1, -1], (along[..., 4:8, 225:] ** 2).sum((2, 3)), rtol=1e-5)
    wanted = found * random.uniform(0.1, 4, found.shape).astype(np.float32)
    np.testing.assert_allclose(
        imposing.band_power(imposing.impose_spectrum(coefficients, axes, wanted), axes), wanted, 1e-4
    )


@pytest.mark.parametrize("stretch", [0.05, 0.5, 3])
def test_what_is_kept_after_rounding_and_clipping(stretch, device):
    image = np.rint(128 + stretch * (dead_leaves((150, 200), 3000) - 128.0)).clip(0, 255).astype(np.uint8)
    with (where := choose(device)).active():
        plain, clipped = map(to_host, Phase(where.put(image)).make(KEYS[:9]))
        matched = to_host(PhaseHistogram(where.put(image)).make(KEYS[:3]))
    np.testing.assert_allclose(plain.mean((1, 2)), [image.mean((0, 1))] * 9, atol=0.05)
    np.testing.assert_allclose(plain.std((1, 2)), [image.std((0, 1))] * 9, rtol=0.003)
    np.testing.assert_allclose(clipped, np.isin(plain, (0, 255)).mean((1, 2, 3)), atol=0.01)
    np.testing.assert_array_equal(np.sort(matched.reshape(3, -1, 3), 1), [np.sort(image.reshape(-1, 3), 0)] * 3)
    for surrogates in plain, matched:
        np.testing.assert_allclose(power(surrogates).mean(0), power(image), rtol=0.1)
    assert np.mean(plain == Phase(image).make(KEYS[:9])[0]) > 0.99  # as on the CPU


AWKWARD = {
    "one pixel": noise((1, 1)),
    "one row": noise((1, 70)),
    "one column": noise((70, 1)),
    "two by two": noise((2, 2)),
    "two rows": np.repeat(np.uint8([0, 255]), 300).reshape(2, 100, 3),
    "white": np.full((40, 40, 3), 255, np.uint8),
    "flat colour": np.full((40, 40, 3), (0, 90, 255), np.uint8),
    "red alone": noise((40, 40)) * np.uint8([1, 0, 0]),
    "one dot": np.pad(np.full((1, 1, 3), 255, np.uint8), [(20, 20), (20, 20), (0, 0)]),
    "bars": 255 * (grating((64, 64), 11) > 128).astype(np.uint8),
    "drawing": 255 * (dead_leaves((64, 64), 200)[..., [0, 0, 0]] % 32 > 2).astype(np.uint8),
    "Gabor": gabor((64, 64), 9, 30),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_images(name):
    image = AWKWARD[name]
    plain, matched = Phase(image).make(KEYS[:20])[0], PhaseHistogram(image).make(KEYS[:20])
    np.testing.assert_allclose(plain.mean((1, 2)), [image.mean((0, 1))] * 20, atol=1)
    np.testing.assert_array_equal(np.sort(matched.reshape(20, -1, 3), 1), [np.sort(image.reshape(-1, 3), 0)] * 20)
    for surrogates in plain, matched:
        assert (np.ptp(surrogates, axis=3).max() == 0) == (np.ptp(image, axis=2).max() == 0)  # grey stays grey
        if image.std((0, 1)).max() == 0:
            assert (surrogates == image).all()
        elif image.size > 12 and name != "two rows":
            assert len(np.unique(surrogates, axis=0)) > 15


@pytest.mark.parametrize(
    "kind, field",
    [
        ("phase", (1.5, "cropped", "grey", "middle")),
        ("phase", (1.5, "periodic", "colour", "low")),
        ("phase", (1, "cropped", "grey", "high")),
        ("phase-histogram", (1.5, "periodic", "grey", "skewed")),
    ],
)
def test_noise_is_not_told_from_its_surrogates(kind, field):
    images = fields(40, *field, side=128)
    result = pm.null(images, kind, 3, QUICK, size="native")
    assert result.observed.equals(pm.score(images, QUICK, size="native"))
    assert min(result.overall["p"].to_pylist()) > 0.05
    rows = {row["metric"]: row for row in result.overall.to_pylist()}
    for column in "luminance", "luminance_sd", "complexity", "entropy", "contrast":  # 40 fields can settle these
        assert abs(rows[column]["median_difference"]) < 0.02 * rows[column]["median_a"], column


def test_an_effect_within_the_margin_is_no_finding():
    images = fields(12, 1, side=16)
    known = {image.tobytes() for image in images}

    @pm.metric("within", "beyond")
    def marked(planes):
        is_input = np.array([image.tobytes() in known for image in planes.pixels])
        wobble = planes.lightness[:, 0, 0] / 1000
        return 100 + 1.5 * is_input + wobble, 100 + 2.5 * is_input + wobble

    result = pm.null(images, "phase", 5, marked, size="native", device="cpu")
    within, beyond = result.overall.to_pylist()
    assert (within["p"], within["simple_difference"]) == (1, 0) and within["simple_difference_low"] < 0
    assert within["median_difference"] == pytest.approx(1.5, abs=0.05)
    assert beyond["p"] < 0.001 and beyond["simple_difference"] == 1 and beyond["simple_difference_low"] > 0
    assert result.summary["z"].is_null().to_pylist() == [True, False] * 12


@pytest.mark.parametrize("kind", ["phase", "phase-histogram"])
def test_photographs_have_more_structure(data, kind):
    result = pm.null(sorted((data / "imagenet").iterdir())[::3], kind, 3, "luminance,tamura,orientation_dominance")
    rows = {row["metric"]: row for row in result.overall.to_pylist()}
    for column in "line_likeness", "orientation_dominance":
        assert rows[column]["simple_difference"] > 0.5 and rows[column]["p_adjusted"] < 0.01
    assert rows["luminance"]["p"] > 0.5 and rows["luminance_sd"]["p"] > 0.05
