"""Whole jobs, through the interfaces that users call."""

import cv2
import pytest

import pixmetrics as pm
from bench.commands import link_copies, peak_memory, pixmetrics
from bench.conftest import TABLES, TIMES
from bench.targets import FILES
from pixmetrics.core.threads import cores
from tests.commands import run


def test_imread_alone(race, sixty_four):
    race(FILES, "cv2.imread alone, one core", lambda: [cv2.imread(file).shape for file in sixty_four], 64, 15)


@pytest.mark.parametrize("workers", sorted({1, cores()}))
def test_files(race, sixty_four, workers):
    files, contender = (
        sixty_four * 2 * workers,
        "pixmetrics, one core" if workers == 1 else f"pixmetrics, {workers} cores",
    )
    race(FILES, contender, lambda: pm.score(files, device="cpu", workers=workers), len(files))


@pytest.mark.slow
def test_stages(sixty_four):
    TABLES["pixmetrics bench, on the 64 photographs"] = run(
        "bench", *sixty_four, "--device", "cpu"
    ).stdout.splitlines()[2:]


@pytest.mark.cuda
def test_files_on_cuda(race, files):
    race(FILES, "pixmetrics, CUDA", lambda: pm.score(files * 40, device="cuda"), 40 * len(files), rounds=3)


def test_help(race):
    race("pixmetrics --help", "whole command", lambda: pixmetrics("--help"))


def test_one_image(race, files):
    race("pixmetrics score, one image", "whole command", lambda: pixmetrics("score", files[0]))


@pytest.mark.slow
def test_a_hundred_thousand_files(race, files, tmp_path):
    folder = link_copies(files, tmp_path / "in", 100_000)
    work = "pixmetrics score, 100,000 files"
    peak = race(work, "whole command", lambda: peak_memory("score", folder, "-o", tmp_path / "s.parquet"), 100_000, 1)
    TIMES[f"  peak memory: {peak:.0f} MB"] = {}
