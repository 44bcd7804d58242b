"""Whole jobs, through the interfaces that users call."""

import os
import subprocess
import sys

import cv2
import pytest

import pixmetrics as pm
from bench.conftest import TIMES
from pixmetrics.devices import cores

FILES = "the default set from JPEG files"


def command(*args):
    """Run pixmetrics, and return its peak memory in MB."""
    process = subprocess.Popen([sys.executable, "-m", "pixmetrics", *map(str, args)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def test_imread_alone(race, files):
    race(FILES, "cv2.imread alone, one core", lambda: [cv2.imread(file).shape for file in files], len(files))


@pytest.mark.parametrize("workers", sorted({1, cores()}))
def test_files(race, files, workers):
    race(
        FILES,
        f"pixmetrics, {workers} of {cores()} cores",
        lambda: pm.score(files * 4, device="cpu", workers=workers),
        4 * len(files),
    )


@pytest.mark.cuda
def test_files_on_cuda(race, files):
    race(FILES, "pixmetrics, CUDA", lambda: pm.score(files * 40, device="cuda"), 40 * len(files), rounds=3)


def test_help(race):
    race("pixmetrics --help", "whole command", lambda: command("--help"))


def test_one_image(race, files):
    race("pixmetrics score, one image", "whole command", lambda: command("score", files[0]))


@pytest.mark.slow
def test_a_hundred_thousand_files(race, files, tmp_path):
    for index in range(100_000):
        (tmp_path / f"{index}.jpg").symlink_to(files[index % len(files)])
    work = "pixmetrics score, 100,000 files"
    peak = race(work, "whole command", lambda: command("score", tmp_path, "-o", tmp_path / "s.parquet"), 100_000, 1)
    TIMES[f"  peak memory: {peak:.0f} MB"] = {}
