"""Folders as users have them."""

import os
import sys

import pytest
from PIL import Image

import pixmetrics as pm
from pixmetrics.sources.folders import find_files
from tests.checks import flat

posix = pytest.mark.skipif(sys.platform != "linux", reason="needs links, pipes and names in any bytes")


def make(folder, *names):
    for level, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(flat((8, 8), level * 9)).save(folder / name, "PNG")


def names(images):
    table = pm.score(images, "luminance")
    assert table["error"].null_count == len(table)
    return list(zip(table["source"].to_pylist(), table["id"].to_pylist(), strict=True))


def test_each_image_gets_a_row(tmp_path):
    ids = ["a.JPEG", "b.jpg", "c.Png", "no ending", "sub/b.jpg", "with space.jpg", "猫/кот.png"]
    make(tmp_path, *ids)
    assert names(str(tmp_path)) == [(str(tmp_path), name) for name in ids]


def test_the_same_name_in_two_folders(tmp_path):
    make(tmp_path, "a/x.png", "b/x.png")
    expected = [(str(tmp_path / "b"), "x.png"), (str(tmp_path / "a"), "x.png")]
    assert names([tmp_path / "b", tmp_path / "a"]) == names([tmp_path / "b/x.png", tmp_path / "a/x.png"]) == expected


def test_litter_is_passed_over_and_counted(tmp_path):
    make(tmp_path, "a.jpg", "__MACOSX/b.jpg", ".ipynb_checkpoints/a.jpg")
    for name in ("._a.jpg", ".DS_Store", "Thumbs.db", "README", "scores.csv"):
        (tmp_path / name).write_text("P1 is the first photograph")
    assert find_files(tmp_path) == (["a.jpg"], 7)


def test_images_without_a_decoder_are_not_passed_over(tmp_path):
    (tmp_path / "a.jxl").write_bytes(b"\xff\x0a" + bytes(50))
    assert "converting to PNG" in pm.score(tmp_path)["error"][0].as_py()


@posix
def test_links(tmp_path):
    make(tmp_path, "in/real/a.png", "outside/b.png")
    folder = tmp_path / "in"
    for name, target in {
        "alias": "real",
        "real/loop": "..",
        "out": "../outside",
        "out2": "../outside",
        "self": "self",
    }.items():
        (folder / name).symlink_to(target)
    assert [name for _, name in names(folder)] == ["out/b.png", "real/a.png"]


@posix
def test_odd_entries(tmp_path):
    make(tmp_path, os.fsdecode(b"caf\xe9.png"), "folder.jpg/a.png")
    os.mkfifo(tmp_path / "pipe.png")
    (tmp_path / "gone.png").symlink_to("nowhere")
    assert pm.score(tmp_path, "luminance").select(["id", "error"]).to_pydict() == {
        "id": ["caf\\xe9.png", "folder.jpg/a.png", "gone.png"],
        "error": [None, None, "cannot be read: No such file or directory"],
    }


def test_missing_paths(tmp_path):
    with pytest.raises(pm.PixmetricsError, match="no images in"):
        pm.score(tmp_path)
    make(tmp_path, "a.png")
    for missing in (tmp_path / "b.png", [tmp_path, tmp_path / "typo"], ""):
        with pytest.raises(pm.PixmetricsError, match="no such file or folder"):
            pm.score(missing)
    assert pm.score([tmp_path / "a.png", tmp_path / "b.png"])["error"].is_null().to_pylist() == [True, False]
