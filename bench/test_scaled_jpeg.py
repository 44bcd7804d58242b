"""``image.jpeg=scaled``: how much sooner it scores large photographs, and how far the scores move."""

import io

import numpy as np
import pytest
from PIL import Image, ImageFilter

import pixmetrics as pm
from bench.conftest import TABLES
from pixmetrics.images import decode
from pixmetrics.images.options import ImageOptions

SCALED = {"image": {"jpeg": "scaled"}}


def as_jpeg(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=90)
    return file.getvalue()


@pytest.fixture(scope="module")
def large(data):
    """The photographs of 4 megapixels and more. They are all progressive, as most on the web are."""
    files = [path.read_bytes() for path in sorted((data / "photos").iterdir())]
    return [file for file in files if np.prod(Image.open(io.BytesIO(file)).size) >= 4e6]


@pytest.mark.parametrize("choice", ["cpu", "scaled"])
@pytest.mark.parametrize("kind", ["progressive", "baseline"])
def test_speed(race, large, kind, choice):
    files = large if kind == "progressive" else [as_jpeg(Image.open(io.BytesIO(file))) for file in large]
    options = {"image": {"jpeg": choice}}
    work = f"the default set from {kind} JPEGs of 4 megapixels and more"
    race(work, f"jpeg={choice}", lambda: pm.score(files, options=options, device="cpu", workers=1), len(files), 3)


def scores(images, **keywords):
    table = pm.score(images, device="cpu", **keywords).drop_columns(["source", "id", "error", "width", "height"])
    return {name: table[name].to_numpy() for name in table.column_names if name != "complexity_levels"}


def samples(data):
    """Each photograph, and nine squares of it at random places, with sides from 512 pixels up."""
    random = np.random.default_rng(1)
    for path in sorted((data / "photos").iterdir()):
        yield path.read_bytes()
        with Image.open(path) as image:
            for side in np.exp(random.uniform(np.log(512), np.log(min(image.size)), 9)).astype(int):
                left, top = (random.integers(length - side + 1) for length in image.size)
                yield as_jpeg(image.crop(np.array([left, top, left + side, top + side]).tolist()))


def test_errors(data, files, monkeypatch):
    jpegs = list(samples(data))
    exact, spread = scores(jpegs), {name: values.std() for name, values in scores(files).items()}
    found = {
        "scaled": scores(jpegs, options=SCALED),
        "4 pixels trimmed": scores([decode.decode(file, ImageOptions()).pixels[4:, 4:].copy() for file in jpegs]),
    }
    monkeypatch.setattr(decode, "_UNBLUR", ImageFilter.Kernel((3, 3), [0, 0, 0, 0, 1, 0, 0, 0, 0]))
    found["scaled, with no filter"] = scores(jpegs, options=SCALED)
    twice = [decode.decode(file, ImageOptions(jpeg="scaled"), 512).pixels for file in jpegs]
    found["to twice the size, with no filter"] = scores(twice)

    for way, columns in found.items():
        lines = TABLES[f"{way}: mean, median absolute and largest error of {len(jpegs)} JPEGs, in SDs of --photos"] = []
        for name, values in columns.items():
            errors = (values - exact[name]) / spread[name]
            lines.append(f"{name:24}{errors.mean():+8.3f}{np.median(abs(errors)):8.3f}{abs(errors).max():8.2f}")
    assert abs((found["scaled"]["complexity"] - exact["complexity"]).mean()) < 0.02 * spread["complexity"]
