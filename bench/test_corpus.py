"""Resumable jobs, through the command line: start-up, planning and writing are all in the times."""

import os
import shutil
import subprocess

import numpy as np
import pyarrow as pa
import pytest

import pixmetrics as pm
from bench.commands import link_copies, peak_memory, pixmetrics
from bench.conftest import TIMES
from pixmetrics.results import manifest

pytestmark = pytest.mark.slow


def write_pixels(path, rows, side=32):
    pixels = np.random.default_rng(0).integers(0, 256, (min(rows, 1000), side, side, 3), np.uint8)
    batch = pa.record_batch({"image": pa.FixedShapeTensorArray.from_numpy_ndarray(pixels)})
    with pa.ipc.new_stream(str(path), batch.schema) as writer:
        for _ in range(rows // len(batch)):
            writer.write_batch(batch)


WAYS = {"in one process": ["--timeout", 0], "on worker processes": [], "on a local Dask cluster": ["--dashboard"]}


@pytest.mark.parametrize("contender", WAYS)
def test_overhead_of_workers(race, files, tmp_path, fresh, contender):
    count = 45_000  # about a minute
    command = ["score", link_copies(files, tmp_path / "in", count), *WAYS[contender], "-o"]
    race(f"{count:,} JPEGs to a folder", contender, lambda: pixmetrics(*command, next(fresh)), count, 1)


@pytest.mark.parametrize("count", [100_000, 1_000_000])
def test_many_small_images(race, tmp_path, fresh, count):
    write_pixels(tmp_path / "a.arrow", count)
    work, flags = "luminance of 32×32 images in one shard", ["-m", "luminance", "--size", "native"]
    peak = race(
        work, f"{count:,}", lambda: peak_memory("score", tmp_path / "a.arrow", *flags, "-o", next(fresh)), count, 1
    )
    TIMES[f"  peak memory of a process, for {count:,}: {peak:.0f} MB"] = {}


@pytest.mark.parametrize("step", ["plan, and do one part", "rerun when finished"])
def test_ten_thousand_shards(race, tmp_path, fresh, step):
    (tmp_path / "in").mkdir()
    write_pixels(tmp_path / "in" / "0.arrow", 4)
    for number in range(1, 10_000):
        shutil.copy(tmp_path / "in" / "0.arrow", tmp_path / "in" / f"{number}.arrow")
    command = ["score", tmp_path / "in", "-m", "luminance", "--size", "native", "-o"]
    if step == "rerun when finished":
        pixmetrics(*command, out := next(fresh))
        assert (out / manifest.FINISHED).exists()
        race("10,000 shards", step, lambda: pixmetrics(*command, out), rounds=3)
    else:
        race("10,000 shards", step, lambda: pixmetrics(*command, next(fresh), "--part", "0/10000"), rounds=3)


@pytest.mark.parametrize("contender", ["tar", "pixmetrics pack", "pixmetrics pack --pixels"])
def test_pack(race, files, tmp_path, fresh, contender):
    count, out = 10_000, next(fresh)
    (tmp_path / "in").mkdir()
    for number in range(count):
        shutil.copy(files[number % len(files)], tmp_path / "in" / f"{number}.jpg")

    def clear():  # so that no round waits for the disk to take the last one's output
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        os.sync()

    def run():
        if contender == "tar":
            subprocess.run(["tar", "-cf", out / "a.tar", "-C", tmp_path, "in"], check=True)
        else:
            pixmetrics(*contender.split()[1:], tmp_path / "in", "-o", out)

    race(f"packing {count:,} JPEGs", contender, run, count, 1 if "pixels" in contender else 3, clear)


@pytest.mark.parametrize("form", ["files", "packed bytes", "packed pixels"])
def test_reading(race, files, tmp_path, fresh, form):
    source = link_copies(files, tmp_path / "in", 1000)
    if form != "files":
        pm.pack(source, source := next(fresh), pixels=form == "packed pixels")
    race("the default set on all cores, by source", form, lambda: pm.score(source, device="cpu"), 1000, rounds=3)
