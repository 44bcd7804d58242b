"""The forms in which users give masks, through each kind of run."""

import shutil

import dask.array
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image

import pixmetrics as pm
from pixmetrics.corpus.scores import Scores
from pixmetrics.images.masks import Shape, drawn
from pixmetrics.kernels import reference
from pixmetrics.results.reading import Result
from pixmetrics.synthetic import dead_leaves
from tests.commands import call
from tests.test_masks import disc

SHAPE = 60, 80
IMAGES = np.stack([dead_leaves(SHAPE, 60, seed=seed) for seed in range(3)])
MASKS = np.stack([disc(*SHAPE, share) for share in (0.2, 0.4, 0.6)])
EXPECTED = [reference.lightness(image)[mask].mean() for image, mask in zip(IMAGES, MASKS, strict=True)]
NAMES = ["a", "cats/b", "cats/c"]


def save(array, path, **keywords):
    path.parent.mkdir(parents=True, exist_ok=True)
    (array if isinstance(array, Image.Image) else Image.fromarray(array)).save(path, **keywords)


def scored(images, mask, **keywords):
    return pm.score(images, "luminance", mask=mask, size="native", **keywords)


def assert_expected(table, tolerance=1e-3):
    assert table["error"].to_pylist() == [None] * 3
    np.testing.assert_allclose(table["luminance"], EXPECTED, atol=tolerance)


@pytest.fixture
def folder(tmp_path):
    for name, image, mask in zip(NAMES, IMAGES, MASKS, strict=True):
        save(image, tmp_path / f"photos/{name}.png")
        save(mask, tmp_path / f"masks/{name}.png")
    return tmp_path


@pytest.mark.parametrize(
    "ending, form",
    [
        (".png", lambda mask: mask * np.uint8(255)),
        ("_mask.png", lambda mask: mask.astype(np.uint8)),
        (".png.png", lambda mask: mask * np.uint16(300)),
        (".TIF", lambda mask: mask.astype(np.float32)),
        (".png", lambda mask: Image.fromarray(mask[..., None] * np.uint8([64, 0, 0])).quantize(2)),
        (".png", lambda mask: mask[..., None] * np.uint8([0, 0, 0, 255])),
        (".png", lambda mask: np.dstack([mask * np.uint8(255), 255 - np.eye(*SHAPE, dtype=np.uint8)])),
        (".png", lambda mask: mask * (1 + np.arange(80, dtype=np.uint8) % 5)),
        (".jpg", lambda mask: mask * np.uint8(255)),
    ],
)
def test_mask_files_as_programs_save_them(folder, ending, form):
    for name, mask in zip(NAMES, MASKS, strict=True):
        save(form(mask), folder / f"photos/own/{name}{ending}")
    assert_expected(scored(folder / "photos", folder / "photos/own"))


def test_masks_are_found_for_files_that_are_named_singly(folder):
    assert_expected(scored([folder / f"photos/{name}.png" for name in NAMES], folder / "masks"))


def test_a_bad_mask_is_its_rows_error(folder):
    faults = {
        "missing": (None, "has no mask: there is no missing.png for it"),
        "empty": (MASKS[0] & False, "its mask is empty"),
        "small": (MASKS[0][:30], "the mask has 80×30 pixels, and the image 80×60"),
        "labels": (np.where(MASKS[0], 255, MASKS[2]).astype(np.uint8), "labels or shades as well as white"),
        "twice": (MASKS[0], "could be"),
        "cut": (MASKS[0], "cut.png: truncated or damaged"),
    }
    for name, (mask, _) in faults.items():
        save(IMAGES[0], folder / f"photos/{name}.png")
        if mask is not None:
            save(mask, folder / f"masks/{name}.png")
    save(MASKS[0], folder / "masks/twice.tif")
    (cut := folder / "masks/cut.png").write_bytes(cut.read_bytes()[:70])
    errors = {row["id"][:-4]: row["error"] for row in scored(folder / "photos", folder / "masks").to_pylist()}
    assert [errors[name] for name in NAMES] == [None] * 3
    for name, (_, words) in faults.items():
        assert words in errors[name]


def test_an_image_is_never_its_own_mask(folder):
    assert all("has no mask" in error for error in scored(folder / "photos", folder / "photos")["error"].to_pylist())


def test_transparency(tmp_path):
    alpha = np.where(MASKS, 200, 100).astype(np.uint8)
    assert_expected(scored(images := np.concatenate([IMAGES, alpha[..., None]], axis=3), "alpha"))
    assert_expected(scored(images / 255, "alpha", value_range=(0, 1)))
    for number, image in enumerate([*images, IMAGES[0], images[0] * 0]):
        save(image, tmp_path / f"{number}.png")
    assert_expected((table := scored(tmp_path, "alpha"))[:3])
    assert table["error"].to_pylist()[3:] == ["has no mask: it has no transparency", "its mask is empty"]


def test_arrays(folder):
    np.save(folder / "masks.npy", MASKS)
    for given in MASKS, list(MASKS), torch.from_numpy(MASKS)[:, None].float(), folder / "masks.npy":
        assert_expected(scored(IMAGES, given))
    assert_expected(scored(folder / "photos", MASKS))
    assert_expected(scored(iter(IMAGES), MASKS))
    assert_expected(scored(dask.array.from_array(IMAGES, (2, *SHAPE, 3)), MASKS))
    for given in MASKS[1], folder / "masks/cats/b.png":
        assert scored(IMAGES, given)["luminance"][1].as_py() == pytest.approx(EXPECTED[1], abs=1e-3)
    emptied = scored(IMAGES, MASKS & np.array([True, False, True])[:, None, None])
    assert emptied["error"].to_pylist() == [None, "its mask is empty", None]
    assert emptied["luminance"][2].as_py() == pytest.approx(EXPECTED[2], abs=1e-3)


@pytest.mark.parametrize(
    "mask, keywords, words",
    [
        (MASKS[:2], {}, "2 masks for 3 images"),
        (MASKS[0, :50], {}, "the mask has 80×50"),
        (MASKS[0] & False, {}, "the mask is empty"),
        ("nowhere", {}, "no folder or file 'nowhere'"),
        (None, {"frame": "object"}, "needs a mask"),
        ("alpha", {"options": {"image": {"jpeg": "scaled"}}}, "resizes as it decodes"),
        ({"x": 1, "y": 2, "width": 3, "height": 4}, {}, "a box needs left, top"),
        ({"x": 0.5, "y": 0.5, "radius": 0.2}, {}, "add a column unit"),
        ({"x": 5, "y": 5, "radius": -2}, {}, "row 1 .* negative size"),
        ({"x": 5, "y": 5, "radius": 2, "unit": "degree"}, {}, "pixel or fraction"),
        ({"x": [5, 6], "y": [5, 6], "radius": [2, 2]}, {}, "needs a column id"),
        ({"id": ["0", "0"], "x": [5, 6], "y": [5, None], "radius": [2, 2]}, {}, "row 2 .* lacks one"),
    ],
)
def test_refusals(mask, keywords, words):
    with pytest.raises(pm.PixmetricsError, match=words):
        pm.score(IMAGES, "luminance", mask=mask, **keywords)


def test_a_table_of_shapes(folder):
    (folder / "shapes.csv").write_text(
        "File;Left;Top;Width;Height;X;Y;Radius;Unit\n"
        "a.png;10;5;20;30;;;;\na.png;20;5;20;30;;;;\ncats\\b;;;;;0,5;0,5;0,25;fraction\ncats/c.png;;;;;;;;\n"
    )
    table = scored(folder / "photos", folder / "shapes.csv")
    assert table["luminance"][0].as_py() == pytest.approx(reference.lightness(IMAGES[0])[5:35, 10:40].mean(), abs=1e-3)
    assert table["region_area"][1].as_py() == pytest.approx(np.pi * 15**2 / 4800, rel=0.02)
    assert "no row of the table" in table["error"][2].as_py()


def test_an_ellipse_turns_anticlockwise():
    y, x = np.mgrid[:100, :120] + 0.5
    right, up, turn = x - 60, 45 - y, np.radians(30)
    along, over = right * np.cos(turn) + up * np.sin(turn), up * np.cos(turn) - right * np.sin(turn)
    expected = np.hypot(along / 40, over / 11) <= 1
    np.testing.assert_array_equal(drawn([Shape(True, 60, 45, 40, 11, 30, False)], 100, 120), expected)


def test_generated_images():
    generator = torch.nn.Sequential(torch.nn.Unflatten(1, (3, 8, 8)), torch.nn.Sigmoid())
    codes, mask = np.random.default_rng(0).normal(size=(3, 192)).astype(np.float32), disc(8, 8)
    keywords = {"options": {"codes": {"length": 192}}, "value_range": (0, 1)}
    found = scored(pm.Codes(codes, generator), mask, **keywords)["luminance"]
    expected = scored(generator(torch.from_numpy(codes)), mask, value_range=(0, 1))["luminance"]
    np.testing.assert_allclose(found, expected, atol=0.1)


def test_a_resumable_job_follows_its_masks(folder):
    def job(**keywords):
        keywords = {"mask": folder / "masks", "size": "native"} | keywords
        return pm.score_corpus(folder / "photos", folder / "out", "luminance", **keywords)

    (folder / "masks/a.png").unlink()
    assert job().failed == 1
    save(MASKS[2], folder / "masks/a.png")
    assert (job().written, job().written) == (1, 0)
    save(MASKS[0] * np.uint8(255), folder / "masks/a.png")
    with pytest.raises(pm.PixmetricsError, match=r"a\.png has changed"):
        job()
    job(redo=True)
    assert_expected(Result(folder / "out").read())
    for other in None, "alpha", MASKS[0]:
        with pytest.raises(pm.PixmetricsError, match="it was begun with mask"):
            job(mask=other)
    pm.score_corpus(folder / "photos", folder / "plain", "luminance")
    with pytest.raises(pm.PixmetricsError, match="begun with mask null"):
        pm.score_corpus(folder / "photos", folder / "plain", "luminance", mask=MASKS[0])


def test_an_array_of_masks_in_a_resumable_job(folder):
    np.save(folder / "images.npy", np.tile(IMAGES, (100, 1, 1, 1)))
    pm.score_corpus(folder / "images.npy", folder / "out", "luminance", mask=np.tile(MASKS, (100, 1, 1)), size="native")
    np.testing.assert_allclose(Result(folder / "out").numbers("luminance"), EXPECTED * 100, atol=1e-3)
    with pytest.raises(pm.PixmetricsError, match="only for a single shard"):
        pm.score_corpus(folder / "photos", folder / "other", "luminance", mask=MASKS)


def test_pixels_that_were_packed_take_no_mask(folder):
    pm.pack(folder / "photos", folder / "pixels", pixels=True, size=32)
    table = pm.score(folder / "pixels", "luminance", mask=np.ones((32, 32), bool), size=32)
    assert "resized before it was read" in table["error"][0].as_py()


def test_the_command_on_dask(folder):
    from distributed import Client

    with Client(n_workers=1, processes=False, dashboard_address=None, protocol="tcp://", host="127.0.0.1") as client:
        flags = "--mask", "masks", "--size", "native", "-m", "luminance", "--scheduler", client.scheduler.address
        call("score", "photos", "-o", "out/", *flags, cwd=folder)
    assert_expected(pq.read_table(folder / "out"))


@pytest.mark.parametrize("mask", ["masks", {"id": ["a"], "x": [30], "y": [30], "radius": [9]}])
@pytest.mark.parametrize("sources", [["photos", "others"], ["photos/a.png", "others/a.png"], ["photos", "others.zip"]])
def test_a_mask_that_could_be_of_two_images_is_refused(folder, monkeypatch, sources, mask):
    monkeypatch.chdir(folder)
    save(IMAGES[1], folder / "others/a.png")
    shutil.make_archive("others", "zip", "others")
    with pytest.raises(pm.PixmetricsError, match=r"photos/a.png or of others(.zip)?/a.png"):
        scored(sources, mask)
    with pytest.raises(pm.PixmetricsError, match=r"photos/a.png or of others(.zip)?/a.png"):
        pm.score_corpus(sources, "out", "luminance", mask=mask, timeout=0)


def test_images_of_one_name_are_told_apart_by_their_sources(folder, monkeypatch):
    monkeypatch.chdir(folder)
    save(IMAGES[1], folder / "others/a.png")
    save(MASKS[1], folder / "masks/others/a.png")
    sources = ["photos/a.png", "others/a.png"]
    np.testing.assert_allclose(scored(sources, "masks")["luminance"], EXPECTED[:2], atol=1e-3)
    boxes = {"source": ["photos", "others"], "id": ["a.png"] * 2, "left": [0, 40], "top": [0, 0], "right": [20, 80]}
    boxes |= {"bottom": [60, 60], "width": [80, 80], "height": [60, 60]}  # the last two are the images' own
    assert scored(sources, boxes)["region_area"].to_pylist() == [0.25, 0.5]
    del boxes["source"]
    boxes["id"] = [str(folder / name) for name in sources]
    assert scored(boxes["id"], boxes)["region_area"].to_pylist() == [0.25, 0.5]


def test_an_image_does_not_take_the_mask_of_another_folder(folder):
    save(IMAGES[1], folder / "photos/cats/a.png")
    assert "has no mask" in scored(folder / "photos/cats/a.png", folder / "masks")["error"][0].as_py()


def test_masks_beside_their_images_are_not_scored_and_are_watched(folder):
    def job(**keywords):
        photos = folder / "photos"
        pm.score_corpus(photos, folder / "out", "luminance", mask=photos, size="native", timeout=0, **keywords)

    for name in NAMES:
        save(MASKS[0], folder / f"photos/{name}_mask.png")
    job()
    for name, mask in zip(NAMES, MASKS, strict=True):
        save(mask, folder / f"photos/{name}_mask.png")
    job(redo=True)
    assert_expected(Result(folder / "out").read())


def test_a_resumed_job_sees_a_mask_that_fits_the_name_better(folder):
    def job(**keywords):
        keywords |= {"mask": folder / "masks", "size": "native", "timeout": 0}
        return pm.score_corpus(folder / "photos", folder / "out", "luminance", **keywords).written

    save(MASKS[2], folder / "masks/a.png")
    assert (job(), job()) == (3, 0)
    save(MASKS[0], folder / "masks/a.png.png")
    with pytest.raises(pm.PixmetricsError, match=r"the mask of \S+a\.png has changed"):
        job()
    assert (job(redo=True), job()) == (3, 0)
    assert_expected(Result(folder / "out").read())


def test_a_pattern_passes_over_the_folder_of_masks(folder):
    (folder / "masks").rename(folder / "photos/own")
    assert_expected(scored(f"{folder}/photos/**/*.png", folder / "photos/own"))


def test_a_photograph_is_not_taken_for_the_mask_of_its_mask(folder):
    save(IMAGES[0], folder / "masks/a.tif")
    with pytest.raises(pm.PixmetricsError, match="is both an image and the mask of"):
        scored(folder / "masks", folder / "masks")
    assert scored(f"{folder}/masks/*.tif", folder / "masks")["luminance"][0].as_py() == pytest.approx(EXPECTED[0])


def test_an_image_that_a_table_names_is_not_its_own_mask(folder):
    paths = pa.table({"path": ["a.png"]})
    assert "has no mask" in scored(paths, folder / "photos", root=folder / "photos")["error"][0].as_py()


@pytest.mark.parametrize(
    "labels, words",
    [(np.where(MASKS[0], 1, 2), "no pixel of 0"), (np.where(MASKS[1], 255, MASKS[2]), "labels or shades")],
)
def test_labels_that_could_mean_either_region_are_refused(labels, words):
    with pytest.raises(pm.PixmetricsError, match=words):
        scored(IMAGES, labels.astype(np.uint8))


def test_a_stream_must_use_up_its_masks():
    with pytest.raises(pm.PixmetricsError, match="3 masks for 2 images"):
        scored(iter(IMAGES[1:]), MASKS)


def test_a_mask_that_changes_while_a_metric_is_added_is_noticed(folder, monkeypatch):
    def job(metrics, **keywords):
        keywords |= {"mask": folder / "masks", "size": "native", "timeout": 0}
        pm.score_corpus(folder / "photos", folder / "out", metrics, **keywords)

    save(MASKS[2], folder / "masks/a.png")
    job("luminance")
    with monkeypatch.context() as patch, pytest.raises(pm.IncompleteError, match="changed while"):
        patch.setattr(Scores, "check", lambda *_: save(MASKS[0], folder / "masks/a.png"))
        job("luminance, entropy")
    job("luminance, entropy", redo=True)
    assert_expected(Result(folder / "out").read())
