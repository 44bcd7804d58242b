"""The Python functions, on each kind of input."""

import json
import pickle
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

import pixmetrics as pm
from pixmetrics.synthetic import dead_leaves, noise
from tests.checks import flat

BATCH = np.stack([dead_leaves((256, 256), 30 * k, seed=k) for k in range(1, 6)])
SOME = ["luminance", "parts", "color"]


def scores(images, metrics=SOME, **keywords):
    return pm.score(images, metrics, **keywords).drop_columns(["source", "id"]).to_pylist()


def assert_same(found, expected, device):
    """To the bit on the CPU. CuPy's sums and FFTs may choose their order by the size of the batch."""
    for row, other in zip(found, expected, strict=True):
        for name, value in other.items():
            assert row[name] == (value if device == "cpu" else pytest.approx(value, rel=1e-4, abs=1e-6))


def test_scores_do_not_depend_on_batch_neighbours_order_or_threads(device):
    images = [*BATCH, noise((256, 256)), flat((256, 256), 3), dead_leaves((300, 411), 99), noise((30, 20))] * 2
    for size in (256, "native"):
        alone = [scores(image, "all", size=size, device=device)[0] for image in images]
        order = np.random.default_rng(0).permutation(len(images))
        for workers in (1, 2, 7):
            found = scores([images[k] for k in order], "all", size=size, device=device, workers=workers)
            assert_same(found, [alone[k] for k in order], device)
        assert_same(scores(BATCH, "all", size=size, device=device), alone[:5], device)


def test_a_column_does_not_depend_on_the_other_metrics():
    together = pm.measure(BATCH, "all")
    for name in ("complexity", "stationarity", "parts", "entropy"):
        np.testing.assert_array_equal(pm.measure(BATCH, name)[name], together[name])


def memory_map(batch, path):
    np.save(path / "batch.npy", batch)
    return np.load(path / "batch.npy", mmap_mode="r")


def channels_first(batch):
    return np.ascontiguousarray(batch.transpose(0, 3, 1, 2))


FORMS = {
    "channels first": lambda b, _: channels_first(b),
    "strided": lambda b, _: b.repeat(2, 0).repeat(2, 1).repeat(2, 2)[::2, ::2, ::2],
    "reversed": lambda b, _: np.flip(np.flip(b).copy()),
    "Fortran order": lambda b, _: np.asfortranarray(b),
    "memory map": memory_map,
    "opaque RGBA": lambda b, _: np.concatenate([b, np.full_like(b[..., :1], 255)], axis=3),
    "uint16": lambda b, _: b * np.uint16(257),
    "torch": lambda b, _: torch.from_numpy(channels_first(b)),
    "torch, channels last": lambda b, _: torch.from_numpy(b),
    "arrays": lambda b, _: list(b),
    "tensors": lambda b, _: list(torch.from_numpy(channels_first(b))),
    "PIL images from a generator": lambda b, _: (Image.fromarray(image) for image in b),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("size", [256, 77, "native"])
def test_every_form_of_a_batch_scores_alike(form, size, tmp_path, device):
    batch = BATCH[:, :, :200].copy() if size == "native" else BATCH.copy()
    before = batch.copy()
    assert scores(FORMS[form](batch, tmp_path), size=size, device=device) == scores(before, size=size, device=device)
    np.testing.assert_array_equal(batch, before)


def test_iterators_may_reuse_what_they_yield(tmp_path):
    def refilled():
        buffer = np.empty_like(BATCH[0])
        for buffer[:] in BATCH:
            yield buffer

    def closed_afterwards():
        for image in BATCH:
            Image.fromarray(image).save(tmp_path / "a.png")
            with Image.open(tmp_path / "a.png") as opened:
                yield opened

    first, *rest = map(Image.fromarray, BATCH)
    first.save(tmp_path / "pages.tif", save_all=True, append_images=rest)
    with Image.open(tmp_path / "pages.tif") as pages:
        assert (
            scores(ImageSequence.Iterator(pages)) == scores(refilled()) == scores(closed_afterwards()) == scores(BATCH)
        )
    with (tmp_path / "a.png").open("rb") as file:
        assert scores(file) == scores(np.array([str(tmp_path / "a.png")])) == scores(BATCH[-1])


def test_single_and_grey_images():
    assert scores(BATCH[0]) == scores(torch.from_numpy(channels_first(BATCH)[0])) == scores(BATCH)[:1]
    grey = BATCH[..., 0]
    expected = scores(np.stack([grey] * 3, axis=3))
    assert scores(grey) == scores(grey[:, None]) == scores(grey[..., None]) == scores(list(grey)) == expected
    assert scores(grey[0]) == expected[:1]
    assert [(row["height"], row["width"]) for row in scores(grey[0, :3, :9]) + scores(grey[0, :3, :1])] == [
        (3, 9),
        (3, 1),
    ]
    with pytest.raises(pm.PixmetricsError, match="one colour image or 3 grey ones"):
        pm.score(grey[:3])


@pytest.mark.parametrize(("black", "white"), [(0, 1), (-1, 1), (0, 255)])
def test_floats_need_their_range(black, white):
    floats = black + BATCH / 255 * (white - black)
    for batch in (floats, floats.astype(np.float16), torch.tensor(floats, dtype=torch.float32, requires_grad=True)):
        assert scores(batch, value_range=(black, white)) == scores(BATCH)
        with pytest.raises(pm.PixmetricsError, match=r"value_range=\(0, 1\)"):
            pm.score(batch)
    with pytest.raises(pm.PixmetricsError, match="outside value_range"):
        pm.score(floats * 2, value_range=(black, white))
    floats[1, 2, 3] = np.nan
    with pytest.raises(pm.PixmetricsError, match="NaN"):
        pm.score(floats, value_range=(black, white))


@pytest.mark.parametrize("nothing", [[], BATCH[:0], torch.zeros((0, 3, 40, 50), dtype=torch.uint8)])
def test_empty_batch(nothing, device):
    table = pm.score(nothing, "all", device=device)
    assert (len(table), table.schema) == (0, pm.score(BATCH, "all", device=device).schema)
    arrays = pm.measure(nothing, "all", device=device)
    assert (arrays["parts"].shape, arrays["complexity_levels"].shape) == ((0,), (0, 9))
    assert pm.segment(nothing, device=device).shape == (0, 100, 100)
    assert pm.power_spectrum(nothing, size=30, device=device).shape == (0, 30, 30)


def test_results_take_after_their_input():
    tensor = torch.from_numpy(BATCH)
    for function in (pm.segment, pm.power_spectrum, lambda images: pm.measure(images)["energy"]):
        assert isinstance(function(BATCH), np.ndarray)
        assert torch.equal(function(tensor), torch.from_numpy(function(BATCH)))


def test_table():
    table = pm.score(BATCH[:2, :99], "entropy", options={"entropy": {"bins": 101}}, device="cpu", seed=4)
    assert table.to_pylist()[1] | {"entropy": 0, "energy": 0} == {
        "source": "memory", "id": "1", "error": None, "width": 256, "height": 99, "entropy": 0, "energy": 0,
    }  # fmt: skip
    record = json.loads(table.schema.metadata[b"pixmetrics"])
    assert (record["version"], record["device"], record["seed"], record["size"]) == (pm.__version__, "cpu", 4, 256)
    assert record["options"]["entropy"] == {"bins": 101, "limits": None}


def test_many_rows_keep_their_order():
    levels = np.arange(20_000) % 251
    table = pm.score(levels.astype(np.uint8).reshape(-1, 1, 1, 1), red, size="native")
    assert table["red"].to_pylist() == levels.tolist()
    assert table["id"].to_pylist() == list(map(str, range(20_000)))


def test_native_spectra_differ_in_length():
    images = [noise((20, 30)), b"", noise((12, 12))]
    assert [s and len(s) for s in pm.score(images, "spectrum", size="native")["spectrum"].to_pylist()] == [19, None, 11]
    with pytest.raises(pm.PixmetricsError, match="memory/1: the file is empty"):
        pm.measure(images)
    with pytest.raises(pm.PixmetricsError, match="spectrum differs in shape"):
        pm.measure(images[::2], "spectrum", size="native")


@pm.metric()
def red(planes):
    return planes.pixels[..., 0].mean(axis=(1, 2))


@dataclass(frozen=True)
class Threshold:
    level: float = 50


@pm.metric("dark", pm.Column("row_means", vector=True), options=Threshold)
def shade(planes, options):
    return (planes.lightness < options.level).mean(axis=(1, 2)), planes.lightness.mean(axis=2)


def test_metrics_of_ones_own(device):
    row = scores(flat((9, 9), 255), [red, "luminance", shade], options={"shade": {"level": 101}}, device=device)[0]
    assert (row["red"], row["luminance"], row["dark"], row["row_means"]) == (255, 100, 1, [100] * 256)
    assert pickle.loads(pickle.dumps(red)) is red
    assert scores(BATCH, "tests.test_api:red") == scores(BATCH, red)


def test_a_column_stands_for_its_metric():
    assert scores(BATCH, "contrast, coarseness") == scores(BATCH, "tamura")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"metrics": ["complexty"]}, "did you mean complexity"),
        ({"metrics": []}, "at least one"),
        ({"metrics": [len]}, "not a metric"),
        ({"metrics": "nowhere:x"}, "cannot import"),
        ({"metrics": pm.metric("id")(len)}, "used twice"),
        ({"metrics": pm.metric("x")(lambda planes: planes.pixels.mean())}, r"shape \(\), not \(1,\)"),
        ({"options": {"entropy": {"bin": 3}}}, "did you mean bins"),
        ({"options": {"entropy": {"bins": 2.5}}}, "whole number"),
        ({"options": {"entropy": {"bins": 10**6}}}, "from 1 to 8192"),
        ({"options": {"entropy": {"limits": (5, 5)}}}, "LOW below HIGH"),
        ({"options": {"entropy": {"limits": "0,nan"}}}, "2 numbers"),
        ({"options": {"image": {"icc": "yes"}}}, "stored or srgb"),
        ({"options": {"entropy": {}}, "metrics": "parts"}, "not among the chosen"),
        ({"metrics": pm.metric("x", "y")(lambda planes: np.ones((2, 1)))}, "must return a tuple"),
        ({"value_range": (0, 1)}, "uint8 pixels always"),
        ({"size": 0}, "size must be"),
        ({"size": 10**6}, "limit of 8192"),
        ({"seed": -1}, "seed must be"),
        ({"device": "tpu"}, "device must be"),
        ({"workers": 0}, "workers must be"),
        ({"images": np.zeros((2, 9, 9, 7), np.uint8)}, "1, 3 or 4 channels"),
        ({"images": np.zeros((2, 0, 9, 3), np.uint8)}, "no pixels"),
        ({"images": np.zeros((2, 9, 9, 3), int)}, "value_range"),
        ({"images": np.zeros((1, 70_000), np.uint8), "size": "native"}, "65,535"),
        ({"images": [BATCH[None]]}, "not that of an image"),
        ({"images": 3}, "cannot score"),
    ],
)
def test_mistakes_are_named(keywords, message):
    with pytest.raises(pm.PixmetricsError, match=message):
        pm.score(**{"images": BATCH[0]} | keywords)


def test_importing_is_light():
    code = "import sys, pixmetrics.cli; print({'cupy', 'torch', 'numba', 'scipy', 'pyarrow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_scores_never_replace_the_table_of_shapes(tmp_path):
    (shapes := tmp_path / "discs.csv").write_text("x,y,radius\n128,128,50\n")
    with pytest.raises(pm.PixmetricsError, match="replace an input"):
        pm.score(BATCH, "luminance", mask=shapes, output=shapes)
    assert shapes.read_text().startswith("x,y,radius")
