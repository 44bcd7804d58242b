"""Equalising, as it is measured on the 8-bit images that come out."""

import shutil

import numpy as np
import pyarrow.csv
import pytest
from PIL import Image
from skimage import color

import pixmetrics as pm
from pixmetrics.kernels import channels
from pixmetrics.kernels.relighting import relight
from pixmetrics.stimuli import equalizing_passes
from pixmetrics.stimuli.equalizing_files import file_names
from pixmetrics.synthetic import dead_leaves, noise
from tests.commands import call
from tests.fields import fields, outline

SIDE = 64
COLOUR = np.stack([
    *(dead_leaves((SIDE, SIDE), 40 * seed, seed=seed) // seed for seed in (1, 2, 3)),
    *fields(1, 1, colour="colour", tone="high", side=SIDE),
    *fields(1, 1.5, colour="colour", tone="low", side=SIDE),
    *fields(1, 2, colour="colour", tone="skewed", side=SIDE),
])  # fmt: skip
GREY = COLOUR[..., 1:2].repeat(3, axis=3)
MASKS = np.array([outline(shape, SIDE) for shape in ("disc", "starfish", "wedge") * 2])
METHODS = ["luminance", "histogram", "radial", "spectrum", "radial,luminance", "histogram,spectrum"]


def measured(images, **keywords):
    return pm.measure(images, "luminance,spectrum", size="native", **keywords)


def scatter(spectra):
    """The SD of ln power between images, averaged over frequencies."""
    return np.log(spectra).std(axis=0).mean()


def counts(images):
    return np.array([np.bincount(image[..., 0].ravel(), minlength=256) for image in images])


@pytest.fixture
def folder(tmp_path):
    for k, image in enumerate(COLOUR):
        (path := tmp_path / "in" / ("cats", "dogs")[k % 2] / f"{k}.bmp").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    return tmp_path / "in"


def test_a_colour_whose_lightness_stays_comes_back_whole():
    levels = np.r_[0:6, 6:250:7, 250:256].astype(np.uint8)
    pixels = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(len(levels), -1, 3)
    for image in pixels, np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 256, 3):
        planes = channels.cielab(image[None])[0]
        again, faded = relight(planes[0], planes[1:])
        np.testing.assert_array_equal(again, image)
        assert faded == 0


def test_a_colour_that_cannot_be_shown_keeps_its_lightness_and_hue():
    image, wanted = noise((90, 90)), np.linspace(0, 100, 8100, dtype=np.float32).reshape(90, 90)
    changed, faded = relight(wanted, channels.cielab(image[None])[0, 1:])
    before, after = color.rgb2lab(image), color.rgb2lab(changed)
    old, new = (lab[..., 1] + 1j * lab[..., 2] for lab in (before, after))
    assert abs(after[..., 0] - wanted).max() < 0.3
    assert abs((new * old.conj() / abs(old)).imag).max() < 1  # the distance from the old hue's line
    assert (abs(new) < abs(old) + 1).all()
    is_faded = abs(new) < abs(old) - 1
    assert is_faded.sum() <= faded < is_faded.sum() + 300
    assert np.minimum(changed, 255 - changed).min(axis=2)[is_faded].max() <= 10  # no more was lost than need be


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("images", [GREY, COLOUR], ids=["grey", "colour"])
def test_what_each_method_makes_equal(images, method, device):
    changed = pm.equalize(images, method, device=device)
    assert (changed.shape, changed.dtype) == (images.shape, np.uint8)
    before, after = measured(images), measured(changed)
    assert max(np.ptp(after["luminance"]), np.ptp(after["luminance_sd"])) < 0.2
    assert after["luminance"].mean() == pytest.approx(before["luminance"].mean(), abs=0.1)
    if "luminance" in method:
        assert after["luminance_sd"].mean() == pytest.approx(before["luminance_sd"].mean(), abs=0.1)
    if "radial" in method or "spectrum" in method:
        assert scatter(after["spectrum"]) < (0.02 if "radial" in method else 0.15) < 1 < scatter(before["spectrum"])
    if "spectrum" in method:
        amplitudes = abs(np.fft.rfft2(color.rgb2lab(changed)[..., 0]))
        assert (amplitudes.std(axis=0) / amplitudes.mean(axis=0)).mean() < 0.06
    if images is GREY:
        assert (changed == changed[..., :1]).all()
        assert "histogram" not in method or (counts(changed) == counts(changed)[0]).all()


def test_the_histogram_is_the_sets_mean_and_no_two_greys_change_places():
    changed = pm.equalize(GREY, "histogram")
    assert abs(counts(changed)[0] - counts(GREY).mean(axis=0)).max() <= 1
    for old, new in zip(GREY[..., 0], changed[..., 0], strict=True):
        assert (np.diff(new.ravel()[np.lexsort((new.ravel(), old.ravel()))].astype(int)) >= 0).all()


def test_the_spectrum_is_the_sets_mean():
    def amplitudes(images):
        return abs(np.fft.rfft2(color.rgb2lab(images)[..., 0])).reshape(len(images), -1)[:, 1:]

    wanted = amplitudes(GREY).mean(axis=0)
    assert np.median(abs(amplitudes(pm.equalize(GREY, "spectrum")) / wanted - 1)) < 0.03


def test_ties_leave_no_gradient_and_follow_the_seed():
    images = [np.full((SIDE, SIDE, 3), 90, np.uint8), GREY[3]]
    flat = pm.equalize(images, "histogram")[0, ..., 0]
    assert abs(flat[: SIDE // 2].mean() - flat[SIDE // 2 :].mean()) < 0.1 * flat.std()
    assert (pm.equalize(images, "histogram", workers=1)[0, ..., 0] == flat).all()
    assert (pm.equalize(images, "histogram", seed=1)[0, ..., 0] != flat).any()


@pytest.mark.parametrize("method", ["luminance", "histogram", "radial", "spectrum"])
def test_an_image_that_is_its_own_target_stays(method):
    for image in GREY[:1], GREY[4:5, :40, :55], GREY[:1, :1, :1]:
        np.testing.assert_array_equal(pm.equalize(image, method), image)


def test_given_targets():
    assert (counts(pm.equalize(GREY[1:], "histogram", target=GREY[0])) == counts(GREY[:1])).all()
    assert (
        counts(pm.equalize(GREY[1:], "histogram", target=GREY[0, ::2, ::2])) == 4 * counts([GREY[0, ::2, ::2]])
    ).all()
    wanted = measured(GREY[2])["spectrum"]
    np.testing.assert_allclose(measured(pm.equalize(COLOUR[3], "radial", target=GREY[2]))["spectrum"], wanted, rtol=0.1)
    for method in "luminance", "radial":
        changed = pm.equalize(COLOUR, method, mean=70, sd=25, grey=True)
        assert (changed == changed[..., :1]).all()
        found = measured(changed)
        np.testing.assert_allclose([found["luminance"] - 70, found["luminance_sd"] - 25], 0, atol=0.2)


def test_an_image_that_cannot_reach_the_target_is_named(caplog):
    pm.equalize(GREY, "luminance")
    assert not caplog.text
    pm.equalize([GREY[0], np.full_like(GREY[0], 9)], "luminance", sd=20)
    assert "1 image (1)" in caplog.text


def test_the_sd_is_lowered_to_what_a_nearly_blank_image_can_have(caplog):
    drawing = np.full_like(GREY[0], 255)
    drawing[:3] = 0
    found = measured(pm.equalize([GREY[0], GREY[3], drawing], "luminance"))
    assert max(np.ptp(found["luminance"]), np.ptp(found["luminance_sd"])) < 0.5
    share = 3 / SIDE
    highest = found["luminance"][0] * (share / (1 - share)) ** 0.5  # with the line black, and the rest one grey
    assert highest - 1 < found["luminance_sd"][0] < highest + 0.1
    assert "some cannot reach" in caplog.text
    assert "Too much" not in caplog.text


@pytest.mark.parametrize("method", METHODS)
def test_within_masks(method, device):
    changed = pm.equalize(COLOUR, method, mask=MASKS, device=device)
    np.testing.assert_array_equal(changed[~MASKS], COLOUR[~MASKS])
    elsewhere = np.where(MASKS[..., None], COLOUR, noise((SIDE, SIDE)))
    np.testing.assert_array_equal(pm.equalize(elsewhere, method, mask=MASKS, device=device)[MASKS], changed[MASKS])
    both = pm.equalize(COLOUR, method, mask=MASKS, background=True, device=device)
    np.testing.assert_array_equal(both[MASKS], changed[MASKS])
    for masks in MASKS, ~MASKS:
        before, after = measured(COLOUR, mask=masks), measured(both, mask=masks)
        assert max(np.ptp(after["luminance"]), np.ptp(after["luminance_sd"])) < 0.2
        assert after["luminance"].mean() == pytest.approx(before["luminance"].mean(), abs=0.1)
        if "radial" in method or "spectrum" in method:
            assert scatter(after["spectrum"]) < 0.2 < 1 < scatter(before["spectrum"])
    whole = pm.equalize(COLOUR, method, mask=np.ones((SIDE, SIDE), bool), background=True, device=device)
    np.testing.assert_array_equal(whole, pm.equalize(COLOUR, method, device=device))


def test_cut_outs_stay_cut_out(tmp_path):
    images = np.concatenate([GREY, 255 * MASKS[..., None].astype(np.uint8)], axis=3)
    images[5, ..., 3] = 0
    report = pm.equalize(images, mask="alpha", output=tmp_path)
    assert report["error"].to_pylist() == [None] * 5 + ["its mask is empty"]
    saved = np.array([Image.open(tmp_path / f"{k}.png") for k in range(5)])
    np.testing.assert_array_equal(saved[..., 1], images[:5, ..., 3])
    np.testing.assert_array_equal(*(np.sort(saved[k, ..., 0][MASKS[k]]) for k in (0, 3)))
    assert len(np.unique(pm.equalize(images[:5], mask="alpha")[~MASKS[:5]])) == 1
    assert pm.equalize(images[:5], mask="alpha", frame="object", size=32).shape == (5, 32, 32, 3)


def test_files_keep_their_names_and_the_report_is_what_score_finds(folder, tmp_path):
    (folder / "cats/broken.png").write_bytes(b"\x89PNG")
    report = pm.equalize(folder, "histogram,radial", output=(output := tmp_path / "out"))
    assert pyarrow.csv.read_csv(output / "_report.csv").column_names == report.column_names
    (failed,) = report.filter(report["error"].is_valid()).to_pylist()
    assert (failed["id"], failed["file"], failed["change"]) == ("cats/broken.png", None, None)
    report, saved = report.drop_columns("error").drop_null(), pm.score(output, "luminance", size="native")
    assert saved["id"].to_pylist() == report["file"].to_pylist()
    assert saved["id"].to_pylist() == [f"{'dogs' if k % 2 else 'cats'}/{k}.png" for k in (0, 2, 4, 1, 3, 5)]
    originals = COLOUR[[0, 2, 4, 1, 3, 5]]
    for when, scores in ("", saved), ("_before", measured(originals)):
        for column in "luminance", "luminance_sd":
            np.testing.assert_allclose(report[column + when], scores[column], rtol=2e-4)
    pixels = np.array([Image.open(output / name) for name in saved["id"].to_pylist()])
    np.testing.assert_array_equal(pixels, pm.equalize(originals, ["radial", "histogram"]))
    old, new = (color.rgb2lab(images)[..., 0].reshape(6, -1) for images in (originals, pixels))
    np.testing.assert_allclose(report["change"], ((new - old) ** 2).mean(axis=1) ** 0.5, rtol=1e-3)
    np.testing.assert_allclose(report["correlation"], np.corrcoef(old, new).diagonal(6), atol=1e-3)
    for column in "histogram_error", "radial_error":
        assert np.max(report[column]) < 0.05 < np.min(report[f"{column}_before"])


def test_a_set_that_is_too_large_to_hold_comes_out_the_same(monkeypatch):
    held = pm.equalize(COLOUR, "radial")
    monkeypatch.setattr(equalizing_passes, "_MOST_HELD", 1.5 * held[0].nbytes)
    np.testing.assert_array_equal(pm.equalize(COLOUR, "radial"), held)


def test_sizes(caplog, tmp_path):
    mixed = [GREY[0], GREY[1, :40]]
    assert pm.equalize(iter(mixed)).shape == (2, 256, 256, 3)
    assert "64×40 and 64×64" in caplog.text
    assert pm.equalize(mixed, "spectrum", size=20).shape == (2, 20, 20, 3)
    pm.equalize(mixed, size="native", output=tmp_path)
    first, second = (np.array(Image.open(tmp_path / f"{k}.png")) for k in (0, 1))
    assert (first.shape, second.shape) == ((64, 64), (40, 64))
    assert abs(first.mean() - second.mean()) < 0.1


def test_names_never_clash_or_leave_the_folder():
    ids = ["a.jpg", "a.png", "A.PNG", "b.v2.tif", "../up.png", "/root.png", "c:d", "a.png/e.gif", ".f.png", "g" * 300]
    names = file_names(["in"] * len(ids), ids)
    assert names[:4] == ["a.jpg.png", "a.png", "A-2.png", "b.v2.png"]
    assert len({name.casefold() for name in names}) == len(ids)
    assert not any("/" in name or name.startswith(".") or len(name) > 255 for name in names)
    assert file_names(["x/faces/", "x/houses", "x/a.tar"], ["1.jpg"] * 3) == [
        "faces/1.png",
        "houses/1.png",
        "a.tar/1.png",
    ]


@pytest.mark.parametrize("form", ["table", "rows.csv", "rows.parquet"])
def test_chosen_rows_come_in_their_order(folder, tmp_path, form):
    scores = pm.score([folder / "cats", folder / "dogs"], "luminance", size="native")
    rows = pm.select(scores, top=4, of="luminance", output=None if form == "table" else tmp_path / form)
    given = rows if form == "table" else tmp_path / form
    expected = pm.equalize(COLOUR[[int(name[0]) for name in rows["id"].to_pylist()]])
    np.testing.assert_array_equal(pm.equalize(given), expected)
    masked = pm.equalize(COLOUR[[int(name[0]) for name in rows["id"].to_pylist()]], mask=MASKS[:4])
    np.testing.assert_array_equal(pm.equalize(given, mask=MASKS[:4]), masked)
    shutil.move(folder, moved := tmp_path / "moved")
    report = pm.equalize(moved, rows=given, output=tmp_path / "out")
    np.testing.assert_array_equal(
        [Image.open(tmp_path / "out" / name) for name in report["file"].to_pylist()], expected
    )


@pytest.mark.parametrize(
    "images, keywords, message",
    [
        (GREY, {"method": "histogramm"}, "did you mean histogram"),
        (GREY, {"method": []}, "at least one method"),
        (GREY, {"mean": 50}, "fixes the mean"),
        (GREY, {"method": "luminance", "mean": 128}, "from 0 to 100"),
        (GREY, {"method": "luminance", "mean": 90, "sd": 31}, "from 0 to 30"),
        (GREY, {"background": True}, "where there is a mask"),
        (GREY, {"method": "radial", "target": GREY[0, :9]}, "of the images' size"),
        ([GREY[0], GREY[0, :9]], {"size": "native"}, "an array needs one size"),
        ([GREY[0], b"no image"], {}, "/1: "),
        ([], {}, "no images"),
    ],
)
def test_refusals(images, keywords, message):
    with pytest.raises(pm.PixmetricsError, match=message):
        pm.equalize(images, **keywords)


def test_the_command(folder, tmp_path):
    done = call("equalize", folder, "--method", "luminance", "--mean", 50, "--sd", 12, "-o", tmp_path / "out")
    assert "Equalised 6 images" in done.stderr
    assert "luminance_sd" in done.stdout
    np.testing.assert_allclose(measured(tmp_path / "out")["luminance_sd"], 12, atol=0.1)
    with pytest.raises(pm.PixmetricsError, match="already holds files"):
        pm.equalize(folder, output=folder)


def test_masks_are_neither_forgotten_nor_replaced(folder, tmp_path, caplog):
    (boxes := tmp_path / "boxes.csv").write_text("id,left,top,width,height\n0.png,2,2,8,8\n")
    with pytest.raises(pm.PixmetricsError, match="would replace an input"):
        pm.equalize(folder, mask=boxes, report=boxes, output=tmp_path / "out")
    images = np.random.default_rng(0).integers(256, size=(2, 16, 16, 3), dtype=np.uint8)
    pm.equalize(images, rows=pm.score(images, "luminance", mask=np.tri(16, dtype=bool), size=16))
    assert "whole images are equalised" in caplog.text
