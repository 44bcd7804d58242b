"""Whole jobs, through the interfaces that users call."""

import json
import os
import subprocess
import sys

import pytest

import pixmetrics as pm
from bench.commands import link_copies, peak_memory, pixmetrics
from bench.conftest import TABLES, TIMES
from bench.targets import FILES, FILES_ON_AVX2, has_avx512
from pixmetrics.core.threads import cores
from tests.commands import run


@pytest.mark.parametrize("work", [FILES, FILES_ON_AVX2])
def test_one_core(sixty_four, work, request):
    """In a process of its own, since Numba chooses its instructions once."""
    if work == FILES_ON_AVX2 and not has_avx512():
        pytest.skip("this CPU has no AVX-512 to switch off")
    chosen = {"NUMBA_CPU_NAME": "znver3", "NUMBA_CPU_FEATURES": ""} if work == FILES_ON_AVX2 else {}
    rounds = 1 if request.config.getoption("--benchmark-disable") else 25
    command = [sys.executable, "-m", "bench.one_core", str(rounds), *sixty_four]
    TIMES[work] = json.loads(subprocess.check_output(command, env=os.environ | chosen, cwd=request.config.rootpath))
    assert min(TIMES[work].values()) > 0


def test_all_cores(race, sixty_four, tmp_path):
    folder = link_copies(sixty_four, tmp_path / "in", count := 128 * cores())
    race(FILES, f"pixmetrics, {cores()} cores", lambda: pm.score(folder, device="cpu"), count)


@pytest.mark.slow
def test_stages(sixty_four):
    TABLES["pixmetrics bench, on the 64 photographs"] = run(
        "bench", *sixty_four, "--device", "cpu"
    ).stdout.splitlines()[2:]


@pytest.mark.cuda
def test_files_on_cuda(race, files, tmp_path):
    folder = link_copies(files, tmp_path / "in", 4096)
    race(FILES, "pixmetrics, CUDA", lambda: pm.score(folder, device="cuda"), 4096, rounds=3)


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
