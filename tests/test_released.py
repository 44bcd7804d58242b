"""What 0.2.0 stored opens whole, and goes on without being scored again. released/write.py made the files."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from PIL import Image

import pixmetrics as pm
from pixmetrics.results.reading import Result
from tests.released.write import SMALL, total

SOURCES, METRICS, ROWS = ["photos", "shard.parquet"], ["tamura", total], 266
BLACK, MIRROR = ({"tamura": {"border": border}} for border in ("black", "mirror"))


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("released") / "0.2.0.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def contents(folder, pattern="part-*"):
    return {
        path: path.read_bytes() for path in Path(folder).rglob(pattern) if path.is_file() and "_rec" not in str(path)
    }


def assert_as_fresh(folder, sources, metrics, **keywords):
    expected = pm.score(sources, metrics, **SMALL, **keywords).to_pandas()
    found = Result(folder).read(list(expected)).to_pandas()
    found, expected = (table.sort_values(["source", "id"], ignore_index=True) for table in (found, expected))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-4, atol=1e-4)
    assert len(pd.read_parquet(folder)) == len(expected)


def test_everything_opens():
    assert_as_fresh("scores", SOURCES, METRICS, options=BLACK)
    expected = pm.score("few", "luminance", **SMALL)["luminance"]
    assert [pm.score(pack, "luminance", **SMALL)["luminance"] for pack in ("bytes", "pixels")] == [expected] * 2
    assert pm.Ensemble.load("ensemble.json").units == [3, 5]
    for kind in "pixels", "phase":
        assert len(Result(f"null-{kind}/surrogates").read()) == 35
        assert "coarseness" in pm.report(f"null-{kind}", thumbnails=1).read_text("utf-8")


def test_a_folder_of_the_first_format_is_checked_too():
    first, second, third = sorted(Path("scores").glob("part-*"))
    first.rename(first.with_stem(f"{first.stem} (1)"))
    third.write_bytes(second.read_bytes())
    with pytest.raises(pm.PixmetricsError, match=rf"missing: {first.name}; stray: .*\(1\).*; damaged: {third.name}"):
        pm.compare("scores", "scores")
    assert pm.score_corpus(SOURCES, "scores", METRICS, **SMALL).written == 129 + 7
    assert_as_fresh("scores", SOURCES, METRICS, options=BLACK)


def test_everything_resumes_without_scoring_again():
    before = contents(".")
    outcomes = [
        pm.score_corpus(SOURCES, "scores", METRICS, **SMALL),
        pm.score_corpus(["few/3.png", "photos/001.png", "few/1.png"], "listed", "luminance", **SMALL),
        pm.pack("shard.parquet", "bytes", keep="label"),
        pm.pack("few", "pixels", pixels=True, size=16),
        pm.null("few", "pixels", 5, "tamura", output="null-pixels", **SMALL).outcome,
    ]
    assert [(o.rows, o.written, o.finished) for o in outcomes] == [(rows, 0, True) for rows in (ROWS, 3, 7, 7, 35)]
    assert contents(".") == before
    assert pm.score_corpus("photos", "half", "luminance", **SMALL).written == 130
    assert_as_fresh("half", "photos", "luminance")
    assert pm.score_corpus(["few", "photos/001.png"], "listed", "luminance", **SMALL).written == 5
    assert_as_fresh("listed", ["few", "photos/001.png"], "luminance")


def test_it_then_grows_and_keeps_its_border():
    pm.score_corpus(SOURCES, "scores", METRICS, **SMALL)
    os.utime("photos/000.png")
    os.utime("shard.parquet")
    Image.open("few/0.png").save("photos/new.png")
    assert pm.score_corpus(SOURCES, "scores", METRICS, **SMALL).written == 1
    pm.score_corpus(SOURCES, "scores", [*METRICS, "luminance"], **SMALL)
    assert_as_fresh("scores", SOURCES, [*METRICS, "luminance"], options=BLACK)
    with pytest.raises(pm.PixmetricsError, match=r'tamura.border "black" \(not "mirror"\)'):
        pm.score_corpus(SOURCES, "scores", [*METRICS, "luminance"], options=MIRROR, **SMALL)
    pm.score_corpus(SOURCES, "scores", METRICS, options=MIRROR, redo=True, **SMALL)
    assert pm.score_corpus(SOURCES, "scores", METRICS, **SMALL).written == 0
    assert_as_fresh("scores", SOURCES, METRICS)


@pytest.mark.parametrize("old", ["scores", "table.parquet", "null-pixels/observed"])
def test_the_old_border_is_not_compared_with_the_new(old):
    with pytest.raises(pm.PixmetricsError, match=r"tamura\.border"):
        pm.compare(old, pm.score("few", "tamura", **SMALL))
    assert len(pm.compare(old, pm.score("few", "tamura", options=BLACK, **SMALL))) == 5


def test_a_null_run_that_lacks_its_observed_scores_keeps_its_border():
    Path("null-pixels/observed").rename("old")
    observed = pm.null("few", "pixels", 5, "tamura", output="null-pixels", **SMALL).observed
    assert observed["coarseness"].to_pylist() == pytest.approx(pq.read_table("old")["coarseness"].to_pylist())


def test_phase_surrogates_of_the_old_method_are_not_mixed_with_the_new():
    before = contents("null-phase", "*")
    with pytest.raises(pm.PixmetricsError, match=r"method 1 \(not 2\)"):
        pm.null("few", "phase", 5, "tamura", output="null-phase", **SMALL)
    assert contents("null-phase", "*") == before
    again = pm.null("few", "phase", 5, "tamura", output="null-phase", redo=True, **SMALL)
    assert again.surrogates.equals(pm.null("few", "phase", 5, "tamura", options=BLACK, **SMALL).surrogates)


def test_a_folder_whose_files_have_changed_is_redone_whole():
    before = contents("scores", "*")
    Path("photos/007.png").unlink()
    with pytest.raises(pm.PixmetricsError, match=r"photos has changed.*--redo"):
        pm.score_corpus(SOURCES, "scores", METRICS, **SMALL)
    assert contents("scores", "*") == before and not Path("scores/_receipts").exists()
    assert pm.score_corpus(SOURCES, "scores", METRICS, redo=True, **SMALL).written == 258
    assert_as_fresh("scores", SOURCES, METRICS, options=BLACK)


KILLED = """
import itertools, os, sys
import pixmetrics as pm
from tests.released.write import SMALL, total

renames, replace = itertools.count(), os.replace
os.replace = lambda *paths: os._exit(9) if next(renames) == int(sys.argv[1]) else replace(*paths)
pm.score_corpus(["photos", "shard.parquet"], "scores", ["tamura", total], **SMALL)
"""


def test_a_migration_that_is_killed_leaves_a_whole_folder():
    before = contents("scores")
    for step, status, format_ in (1, 9, 1), (3, 9, 1), (4, 0, 2):  # three receipts, and then the manifest
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
        assert subprocess.run([sys.executable, "-c", KILLED, str(step)], env=environment).returncode == status
        assert json.loads(Path("scores/_manifest.json").read_text())["format"] == format_
        assert len(Result("scores").read()) == ROWS and contents("scores") == before
