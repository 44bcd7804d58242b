"""Fixations against real time, and patches against decoding."""

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import pixmetrics as pm
from bench.conftest import TIMES
from conftest import DATA
from pixmetrics.core.threads import cores
from tests import eyes

CENTRED = {"onset": 0, "size": 30, "offset_x": 0, "offset_y": 0}


@pytest.fixture(scope="module")
def recordings():
    """Rates and traces of 10 s: the Lund recordings, or generated ones if they are absent."""
    if real := [eyes.lund(path)[:2] for path in sorted((DATA / "gaze").glob("*_MN.mat"))]:
        return real
    TIMES["(on generated eye traces)"] = {}
    random = np.random.default_rng(0)
    return [(500, eyes.scanpath(random.uniform(-9, 9, (33, 2)), seed=seed)[1]) for seed in range(7)]


def seconds(recordings):
    return sum(len(trace) / rate for rate, trace in recordings)


def test_fixations(race, recordings):
    work = "fixations, for each second of recording"
    TIMES.setdefault(work, {})["real time"] = 1
    race(work, "pm.fixations, one core", lambda: [pm.fixations(*t.T, r) for r, t in recordings], seconds(recordings), 3)


@pytest.mark.parametrize("workers", sorted({1, cores()}))
def test_trials(race, recordings, files, workers):
    chosen = recordings * 2 * cores()
    eye = pa.concat_tables(
        pa.table([[trial] * len(trace), np.arange(len(trace)) / rate, *trace.T], ["trial", "time", "x", "y"])
        for trial, (rate, trace) in enumerate(chosen)
    )
    trials = pa.table({"trial": range(len(chosen)), "image": np.resize(files, len(chosen))})
    TIMES.setdefault(work := "pm.gaze, for each second of recording", {})["real time"] = 1
    keywords = {"y": "down", "trial_columns": CENTRED, "draw": [], "workers": workers}
    race(work, f"{workers} of {cores()} cores", lambda: pm.gaze(eye, trials, **keywords), seconds(chosen), 2)


def test_patches(race, files):
    count = 16 * len(files)
    eye = {"trial": np.arange(count).repeat(2), "start": [-0.1, 0.2] * count, "end": [0.15, 0.5] * count}
    eye = pa.table(eye | {"x": [0, 2] * count, "y": np.random.default_rng(0).uniform(-2, 2, 2 * count)})
    trials = pa.table({"trial": range(count), "image": np.resize(files, count)})
    keywords = {"y": "down", "trial_columns": CENTRED, "draw": [], "workers": 1}
    race(
        "patches, 32 from each photograph", "pm.gaze, one core", lambda: pm.gaze(eye, trials, **keywords), 2 * count, 3
    )


def test_a_decode_for_each_patch(race, files):
    def crop_all():
        return [Image.open(file).crop((99, 99, 149, 149)) for file in files]

    race("patches, 32 from each photograph", "Pillow, decoding for each", crop_all, len(files), 3)
