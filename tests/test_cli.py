"""The command line, run as a user runs it."""

import csv
import io
import json
import os
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
from PIL import Image

import pixmetrics as pm
from pixmetrics.cli import curation, display, responses
from pixmetrics.core import progress
from pixmetrics.metrics.builtin import METRICS
from pixmetrics.results import output
from pixmetrics.synthetic import dead_leaves, examples
from tests.commands import run

NAMES = ["=1+1.png", "a, [red]b.png", "broken.jpg", "猫.png"]


@pytest.fixture
def folder(tmp_path):
    for seed, name in enumerate(NAMES):
        Image.fromarray(dead_leaves((60, 80), 50, seed=seed)).save(tmp_path / name)
    (tmp_path / "broken.jpg").write_bytes(b"")
    (tmp_path / "README").write_text("hello")
    return tmp_path


def test_parquet_equals_the_api_even_inside_the_input_folder(folder):
    for passed_over in ("1 other file", "2 other files"):
        done = run("score", folder, "-o", folder / "scores.parquet")
        assert pq.read_table(folder / "scores.parquet").equals(pm.score(str(folder)))
        assert done.stdout == ""
        assert "broken.jpg: the file is empty" in done.stderr
        assert done.stderr.splitlines()[-1].endswith(f"; 1 failed; {passed_over} passed over.")
    assert pq.read_schema(folder / "scores.parquet").metadata == pm.score(str(folder)).schema.metadata
    assert pd.read_parquet(folder / "scores.parquet")["id"].tolist() == NAMES


def test_csv_in_a_file_and_in_a_pipe(folder):
    run("score", folder, "-o", folder / "new" / "scores.CSV", "--strict", status=1)
    text = (folder / "new" / "scores.CSV").read_text("utf-8-sig")
    assert run("score", folder).stdout == text
    rows, expected = list(csv.DictReader(io.StringIO(text))), pm.score(folder).to_pylist()
    assert [row["id"] for row in rows] == ["'=1+1.png", *NAMES[1:]]
    assert float(rows[0]["stationarity"]) == expected[0]["stationarity"]
    assert json.loads(rows[0]["complexity_levels"]) == expected[0]["complexity_levels"]
    assert rows[2]["complexity_levels"] == rows[2]["parts"] == ""


def test_mat(folder):
    run("score", folder, "-o", folder / "scores.mat")
    variables, table = scipy.io.loadmat(folder / "scores.mat"), pm.score(folder)
    assert [cell.item() for cell in variables["id"][:, 0]] == NAMES
    np.testing.assert_array_equal(variables["parts"][:, 0], table["parts"].to_numpy())
    levels = [row or [np.nan] * 9 for row in table["complexity_levels"].to_pylist()]
    np.testing.assert_array_equal(variables["complexity_levels"], levels)
    assert json.loads(variables["settings"].item())["size"] == 256


def test_flags_reach_the_scores(folder):
    flags = "-m entropy,parts --set entropy.bins=101 --set entropy.limits=0,101 --size native --seed 3 --workers 1"
    run("score", folder, *flags.split(), "--device", "cpu", "-o", folder / "s.parquet")
    options = {"entropy": {"bins": 101, "limits": (0, 101)}}
    expected = pm.score(folder, ["entropy", "parts"], options=options, size="native", seed=3, device="cpu")
    assert pq.read_table(folder / "s.parquet").equals(expected)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("nowhere", "no such file or folder"),
        ("-m complexty", "did you mean complexity"),
        ("--set bins=3", "GROUP.NAME=VALUE"),
        ("--set entropy.bins=many", "whole number"),
        ("--size big", "number of pixels or native"),
        ("--seed x", "--seed"),
        ("--sed 3", "--seed"),
        ("--part 0/2", "-o FOLDER/"),
        ("-o scores.xlsx", ".parquet, .csv, .mat"),
        ("-o {}/README/scores.csv", "README"),
    ],
)
def test_a_mistake_gets_one_line(folder, flags, message):
    done = run("score", folder, *(flag.format(folder) for flag in flags.split()), status=2)
    (line,) = done.stderr.splitlines()
    assert message in line


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    (tmp_path / "scores.csv").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        output.write(pm.score([]), tmp_path / "scores.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_terminal_gets_every_number_within_its_width(folder, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    table = pm.score(folder)
    lines = list(display.table_lines(table))
    assert max(map(len, lines)) <= 60
    assert f"{table['parts'][1].as_py():g}" in [line for line in lines if line.startswith(NAMES[1])][-1].split()
    assert display.printable("a\x1b[2J\n猫") == "a\\x1b[2J\\n猫"


def test_progress_has_a_rate_and_the_time_left(monkeypatch, capsys):
    clock = iter(range(0, 100, 2))
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock))
    assert list(progress.track([100] * 3, 3000, int)) == [100] * 3
    assert capsys.readouterr().err == "100 of 3,000 images, 50 a second, 0:00:58 left\n"


def test_demo_and_info():
    demo, info = run("demo").stdout, run("info").stdout
    assert all(word in demo for word in [*examples(), "complexity", "parts"])
    assert all(word in info for word in [*METRICS, "entropy.bins=256", "image.background=128", "cpu", "cuda"])


def test_info_describes_a_metric_or_a_column():
    assert [line for line in run("info", "entropy").stdout.splitlines() if line[:1].strip()] == ["entropy", "energy"]
    assert "tamura" in run("info", "coarseness").stdout
    assert "did you mean coarseness" in run("info", "coarsness", status=2).stderr


def test_a_terminal_is_told_which_scores_a_site_needs(monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    up, down, idle, noise = np.random.default_rng(0).normal(size=(4, 60))
    ids = [f"{k}.png" for k in range(60)]
    trials = {"site": ["driven"] * 60 + ["deaf"] * 60, "id": ids * 2, "response": [*(2 * up - down), *noise]}
    found = pm.relate({"id": ids, "up": up, "down": down, "idle": idle}, trials)
    rows = {line.split()[0]: line for line in responses._fit_lines(found)}
    assert re.search(r"  up ↑ [\d.]+, down ↓ [\d.]+$", rows["driven"]) and rows["deaf"].endswith("  -")


def test_a_summary_on_a_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    rows = {"kind": list("aaaaaabc"), "set": [1] * 8, "n_median": [1, 2, 3, 4, 5, 6, 7.5, None]}
    lines = list(curation._summary_lines(pm.summary(rows, "kind,set"), None))
    assert [" ".join(line.split()) for line in lines[1:]] == [
        "kind, set n failed median n_median",
        "a, 1 6 0 3.5 [1, 6] (6)",
        "b, 1 1 0 7.5 (1)",
        "c, 1 1 0 -",
    ]


def test_only_the_first_run_compiles_and_it_says_so(folder, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(folder / ".cache"))
    said = ["Compiling" in run("score", folder, "-m", "luminance", "--device", "cpu").stderr for _ in range(2)]
    assert said == [True, False]


def test_scores_never_replace_a_shard(tmp_path):
    pq.write_table(pa.table({"image": [b"not an image"]}), shard := tmp_path / "a.parquet")
    for source in shard, tmp_path:
        assert "would replace an input" in run("score", source, "-o", shard, status=2).stderr
    for _ in range(2):  # an earlier result among the shards is no input
        run("score", tmp_path, "-o", tmp_path / "scores.parquet")
