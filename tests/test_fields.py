"""Receptive fields, their masks, Gabors, and probes for networks."""

import os

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from PIL import Image
from scipy import optimize

import pixmetrics as pm
from tests.commands import call
from tests.responses import GRID, bumps, coverage, planted_fields, trials

PLACES = {"x": GRID[0], "y": GRID[1]}
FIELD = {"x": 2.3, "y": -0.7, "sd_major": 2.0, "sd_minor": 1.1, "angle": 30}
RESNET = {"model": "timm/resnet18.a1_in1k", "layer": "layer2"}


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize("height, scale", [(20, 1), (-4, 1), (1e-6, 40)])
def test_one_trial_at_each_place_gives_the_field_but_no_intervals(height, scale, caplog):
    table = trials(height * (0.25 + bumps(**FIELD))[..., None], x=scale * GRID[0], y=scale * GRID[1])
    found = pm.receptive_field(table)
    assert found.column_names[:7] == ["site", "x", "y", "sd_major", "sd_minor", "angle", "p"]
    (row,) = found.to_pylist()
    expected = {name: value * (1 if name == "angle" else scale) for name, value in FIELD.items()}
    expected |= {"height": height, "baseline": height / 4, "r2": 1}
    assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-6)
    assert row["p"] < 1e-6 and row["x_low"] is row["caution"] is None and "no intervals" in caplog.text


def test_a_field_fitted_to_single_trials_of_noise_is_marked(random):
    found = pm.receptive_field(trials(random.poisson(3, (20, 153, 1)), **PLACES))
    assert set(found["caution"].to_pylist()) == {"perhaps only noise"}


def test_the_fit_is_scipys_on_the_single_trials(random):
    table = trials(
        3 + 10 * bumps(**FIELD)[..., None] + random.normal(0, 3, (1, 153, 6)), random.integers(0, 7, 153), **PLACES
    )
    places, names = np.array([table["x"], table["y"]]), [*FIELD, "height", "baseline"]
    best, _ = optimize.curve_fit(
        lambda at, *own: own[6] + own[5] * bumps(*own[:5], at)[0], places, table["response"], [*FIELD.values(), 10, 3]
    )
    (row,) = pm.receptive_field(table).to_pylist()
    assert [row[name] for name in names] == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("longest, are_counts", [(1, False), (2, False), (2, True)])
def test_intervals_cover_planted_fields(random, longest, are_counts):
    found, truth = planted_fields(random, 1500, longest, are_counts)
    assert found["x"].null_count == 0 and abs(found["x"].to_numpy() - truth["x"]).mean() < 0.06
    for name, true in truth.items():
        assert coverage(found, name, true) == pytest.approx(0.95, abs=0.02), name


def test_doubtful_fields_are_marked_and_noise_has_none(random, tmp_path):
    rates = 30 * bumps([0, 9.5, 1, 0, 0, 0], 0, [2, 2, 0.2, 12, 2, 2], [2, 2, 0.2, 3, 2, 2], 0)
    rates[4], repeats = 0, np.full((6, 153), 4)
    repeats[5, GRID[1] != 0] = 0
    table = trials(rates[..., None] + random.normal(0, 0.5, (6, 153, 4)), repeats, **PLACES)
    found = pm.receptive_field(table, figure=tmp_path / "f.svg")
    assert found["caution"].to_pylist() == [
        None, "centred outside the map", "narrower than the map's steps", "wider than the map", "no response to place",
        "too few places",
    ]  # fmt: skip
    assert found["x"].null_count == 2 and "4 of 6 sites" in (drawn := (tmp_path / "f.svg").read_text())
    assert drawn.count(">\N{MINUS SIGN}5<") >= 5  # each panel's axis spans the map
    assert pm.receptive_field(table, alpha=1)["x"].null_count == 1
    assert pm.receptive_field(table, where="site = 4")["x"].to_pylist() == [None]
    with pytest.raises(pm.PixmetricsError, match="three or more values of x and of y"):
        pm.receptive_field(table, where="y = 0 or y = 1")


@pytest.mark.parametrize("width, height", [(8, 8), (12, 8), (8, 10)])
def test_a_fitted_field_masks_the_pixels_that_it_covers(width, height):
    fields = pm.receptive_field(trials(bumps(**FIELD)[..., None], **PLACES))
    mask = pm.field_mask(fields, 0, extent=(width, height), centre=(2, -1), sds=1.5)
    rows, columns = (np.indices((32 * height, 32 * width)) + 0.5) / 32
    degrees = np.array([2 - width / 2 + columns.ravel(), height / 2 - 1 - rows.ravel()])
    inside = bumps(**FIELD, places=degrees).reshape(rows.shape) > np.exp(-(1.5**2) / 2)
    image = np.uint8(255 * inside)[None, ..., None].repeat(3, axis=3)
    found, expected = (pm.measure(image, "luminance", mask=own, size="native") for own in (mask, inside))
    assert found["luminance"][0] > 99.5
    assert found["region_area"] == pytest.approx(expected["region_area"], rel=0.005)


def test_the_command_saves_a_mask_for_each_field_on_the_images(tmp_path):
    table = trials(bumps([2, -7, 2], 0, 1, 0.8, 0)[..., None] * [[[1]], [[1]], [[0]]], **PLACES)
    pq.write_table(table.set_column(0, "site", [np.repeat(["V1/a", "b", "c"], 153)]), tmp_path / "r.parquet")
    given = "--save-masks", tmp_path / "m", "--extent", 8, "--centre", "1,0"
    assert "no mask for site b" in call("receptive-field", tmp_path / "r.parquet", *given).stderr
    (mask,) = (tmp_path / "m").iterdir()
    area = pm.measure(np.zeros((1, 256, 256, 3), np.uint8), "luminance", mask=mask)["region_area"]
    assert mask.name == "site-V1%2Fa.csv" and area == pytest.approx(np.pi * 2 * 1.6 / 64, rel=0.01)


def test_a_mask_needs_one_fitted_field_on_the_images():
    fields = {"site": ["a", "b"], **{name: [value, None] for name, value in FIELD.items()}}
    for site, centre, message in [
        (None, "0,0", "choose a site"), ("c", "0,0", "only a and b"), ("b", "0,0", "no field was fitted"),
        ("a", "-9,0", "outside the images"), ("a", "3", "2 numbers"),
    ]:  # fmt: skip
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.field_mask(fields, site, extent=4, centre=centre)


def test_a_straight_gabor_has_its_orientation_frequency_and_contrast():
    images, table = pm.gabors(orientations=(0, 45, 120), cycles=16, contrasts=0.5, size=129)
    for image, row in zip(images[..., 0] - 128.0, table.to_pylist(), strict=True):
        down, right = np.array(np.unravel_index(abs(np.fft.fftshift(np.fft.fft2(image))).argmax(), image.shape)) - 64
        assert np.hypot(down, right) == pytest.approx(16, abs=0.7)
        assert np.degrees(np.arctan2(right, down)) % 180 == pytest.approx(row["orientation"], abs=2)
        assert image[64, 64] == image.max() == 64 and image[0, 0] == 0


def test_curved_and_radial_gabors_and_their_files(tmp_path):
    images, table = pm.gabors("curved,radial", tmp_path / "g", orientations=0, curvatures=4, sds=0.3, size=101)
    curved, radial = images[..., 0]
    assert curved[35:57, 70].argmax() + 35 == 50 - round(4 / 2 * 20**2 / 101)
    assert (radial == radial.T).all() and radial[50, 62:72].argmax() + 62 == 50 + round(101 / 6)
    assert table["orientation"].to_pylist() == [0, None]
    assert (np.array([Image.open(tmp_path / "g" / name) for name in table["id"].to_pylist()]) == images).all()
    scored = pm.score(tmp_path / "g", "luminance", table=tmp_path / "g/gabors.csv")
    assert scored["kind"].to_pylist() == ["curved", "radial"]


@pytest.mark.parametrize(
    "keywords", [{"kinds": "bent"}, {"cycles": 200}, {"sds": 0}, {"contrasts": 2}, {"phases": "a"}, {"size": 10**5}]
)
def test_bad_gabors_are_refused_before_any_is_written(keywords, tmp_path):
    with pytest.raises(pm.PixmetricsError):
        pm.gabors(output=tmp_path / "g", **keywords)
    assert not (tmp_path / "g").exists()


@pytest.fixture
def resnet():
    try:
        pm.embed(np.zeros((1, 8, 8, 3), np.uint8), **RESNET, device="cpu")
    except pm.PixmetricsError as error:
        (pytest.fail if os.environ.get("CI") or "cannot fetch" not in str(error) else pytest.skip)(str(error))
    return RESNET


def test_units_of_resnet_18s_second_stage_have_fields_inside_their_theoretical_one(resnet):
    """Its 7×7 stem, pooling and eight 3×3 layers see 99 pixels, around the pixel at 8 times a unit's row and column."""
    table = pm.probe(**resnet, position=(12, 17), patch=16, step=16)
    x, y = 8 * 17 + 0.5 - 112, 112 - 8 * 12 - 0.5
    distance = np.maximum(abs(table["x"].to_numpy() - x), abs(table["y"].to_numpy() - y))
    assert not table["response"].to_numpy()[distance >= (99 + 16) / 2].any()
    fields = pm.receptive_field(table)
    assert "perhaps only noise" not in fields["caution"].to_pylist()
    fields = fields.filter(pc.field("r2") > 0.8)
    offsets = np.hypot(fields["x"].to_numpy() - x, fields["y"].to_numpy() - y)
    assert len(fields) > 64 and np.median(offsets) < 8
    assert (offsets + fields["sd_major"].to_numpy() < 99 / 2).all()
