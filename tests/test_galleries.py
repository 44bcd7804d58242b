"""The report's galleries of faults and copies, and its mean spectra."""

import html
import re
import shlex
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageFilter

import pixmetrics as pm
from pixmetrics.cli import app
from pixmetrics.pictures.groups import groups_of
from pixmetrics.pictures.spectra import Spectra
from pixmetrics.results.reading import Result
from pixmetrics.synthetic import dead_leaves, noise
from tests.test_duplicates import compressed, leaves

RESULT = "it's $x.parquet"


@pytest.fixture
def scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    images = {"blank": Image.new("L", (128, 128), 90), "good": leaves(0), "copy": leaves(0).resize((64, 64))}
    images |= {"blurred": leaves(1).filter(ImageFilter.GaussianBlur(9)), "blocky": compressed(leaves(2), 4)}
    images |= {"clipped": leaves(3).point(lambda level: 6 * level), "tiny": Image.fromarray(noise((16, 16)))}
    for name, image in images.items():
        image.save(f"in/{name}.png")
    Path("in/failed.png").touch()
    with pytest.warns(pm.PixmetricsWarning):
        pq.write_table(table := pm.score("in", "quality, hash, spectrum", size=64), RESULT)
    return table


def galleries(results, **keywords):
    """By title: the names of the images shown, and the commands as a shell would divide them."""
    page = pm.report(results, **keywords).read_text("utf-8").partition('<section id="failures">')[0]
    return {
        re.findall(r"<h3>(\w+)", part)[0]: (
            re.findall(r'<img alt="(\w+)', part),
            [shlex.split(html.unescape(command)) for command in re.findall("<code>(.*?)</code>", part)],
        )
        for part in page.split('class="gallery"')[1:]
    }


def test_each_gallery_shows_its_fault_and_its_condition_drops_only_that(scores):
    found, names = galleries(RESULT), np.array([Path(name).stem for name in scores["id"].to_pylist()])
    assert found.pop("Duplicates")[0] == ["good", "copy"]
    assert list(found) == ["Blank", "Blurred", "Clipped", "Blocky"]
    for title, (shown, (command,)) in found.items():
        assert shown == [title.lower()]
        assert command[:4] == ["pixmetrics", "select", RESULT, "--where"]
        dropped = set(names[~Result(RESULT).passing(command[4])]) - {"failed"}
        assert dropped == {title.lower(), *(["blank"] if title == "Blurred" else [])}


def test_the_commands_for_copies_write_the_other_images(scores):
    for _, *arguments in galleries(RESULT)["Duplicates"][1]:
        app(arguments, standalone_mode=False)
    kept = {path.stem for path in Path("kept").rglob("*.png")}
    assert kept - {"failed"} == {"blank", "blocky", "blurred", "clipped", "good", "tiny"}


def test_an_empty_gallery_says_so(scores):
    with pytest.raises(pm.PixmetricsError, match="no image is in the gallery 'blurred'"):
        pm.report(scores, where="id = 'good.png'", figure="a.png", plot="blurred")


def test_the_columns_of_duplicates_are_not_scores(scores):
    page = pm.report(scores, table=pm.duplicates(scores), thumbnails=0).read_text("utf-8")
    assert "<h2>blur</h2>" in page and "<h2>group</h2>" not in page and "<h2>copies</h2>" not in page


def test_a_copy_is_shown_with_an_original_from_another_group(scores):
    table = scores.append_column("side", [[name < "d" for name in scores["id"].to_pylist()]])
    shown, commands = galleries(table, by="side")["Duplicates"]
    assert shown == ["good", "copy"]
    assert commands[0][:3] == ["pixmetrics", "duplicates", "SCORES"]


def test_damaged_hashes_cost_only_their_gallery(scores, caplog):
    damaged = scores.drop_columns("content_hash").append_column("content_hash", [["1E+31"] * len(scores)])
    assert list(galleries(damaged, thumbnails=0)) == ["Blank", "Blurred", "Clipped", "Blocky"]
    assert "Copies are not shown" in caplog.text


def test_a_report_without_their_columns_has_neither(tmp_path):
    page = pm.report(pm.score(noise((8, 8)), "luminance", size=8), tmp_path / "r.html").read_text("utf-8")
    assert 'id="faults"' not in page
    assert 'id="spectra"' not in page


def test_mean_spectra_are_by_group_over_the_images_that_reach_each_radius():
    images = [dead_leaves((side, side), 30, seed=seed) for seed, side in enumerate([32, 32, 20, 32])]
    table = pm.score([*images, b"junk"], "spectrum", size="native").append_column("kind", [list("ababa")])
    each = [np.array(spectrum) for spectrum in table["spectrum"].to_pylist()]
    spectra = Spectra.of(groups := groups_of(table, "kind"))
    np.testing.assert_allclose(spectra.means[groups[0]], np.r_[(each[0][:19] + each[2]) / 2, each[0][19:]])
    np.testing.assert_allclose(spectra.means[groups[1]], (each[1] + each[3]) / 2)
    x, y = np.array([point.split(",") for point in spectra.points(groups[1]).split()], float).T
    np.testing.assert_allclose(31 ** (x / 100), np.arange(1, 32), rtol=1e-3)
    decades = np.interp(y, (0, 100), (spectra.decades[-1], spectra.decades[0]))
    np.testing.assert_allclose(10**decades, spectra.means[groups[1]], rtol=1e-2)
    assert Spectra.of(groups_of(pm.score(np.zeros((16, 16), np.uint8), "spectrum", size=16), None)) is None


def test_a_report_takes_a_condition_on_joined_columns(scores):
    facts = {"id": scores["id"].to_pylist(), "wanted": [name != "copy.png" for name in scores["id"].to_pylist()]}
    found = galleries(RESULT, where="wanted", table=facts)
    assert (found["Duplicates"], found["Blocky"][0]) == (([], []), ["blocky"])
    assert groups_of(RESULT, None, where="id > 'd'")[0].places.tolist() == [5, 6, 7]
