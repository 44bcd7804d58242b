"""Do viewed patches resemble a set of targets more than their controls do?

    python examples/gaze_to_similarity.py [FOLDER]

FOLDER holds eye.csv and trials.csv (in seconds and degrees, with y up), their photographs, and targets/ of images.
Without it, an experiment is made up in which the observer looks at a grating.
It needs the nets extra, and downloads ResNet-18 (47 MB) once.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from PIL import Image

import pixmetrics as pm
from pixmetrics.synthetic import dead_leaves, grating


def make_up(folder):
    """Twelve photographs of 15° at 20 pixels a degree. After 0.2 s, the eye jumps to the grating in each."""
    random, time, samples, trials = np.random.default_rng(0), np.arange(-0.2, 0.6, 0.002), [], []
    (folder / "targets").mkdir()
    for trial in range(12):
        photograph, angle = dead_leaves((300, 300), 300, seed=trial), 2 * np.pi * trial / 12
        place, offset = 5 * np.array([np.cos(angle), np.sin(angle)]), random.choice([-1.4, 1.4], 2)
        left, top = np.rint(120 + place * (20, -20)).astype(int)
        photograph[top : top + 60, left : left + 60] = grating((60, 60), 12, random.uniform(0, 180))
        Image.fromarray(photograph).save(folder / f"{trial}.png")
        Image.fromarray(grating((60, 60), 12, 15 * trial)).save(folder / "targets" / f"{trial}.png")
        x, y = np.outer(place + offset, ((time - 0.2) / 0.04).clip(0, 1)) + random.normal(0, 0.02, (2, len(time)))
        samples.append(pa.table({"trial": [trial] * len(time), "time": time, "x": x, "y": y}))
        trials.append([trial, f"{trial}.png", 0, 15, *offset])
    names = ["trial", "image", "onset", "size", "offset_x", "offset_y"]
    pyarrow.csv.write_csv(pa.concat_tables(samples), folder / "eye.csv")
    pyarrow.csv.write_csv(pa.table(list(zip(*trials, strict=True)), names), folder / "trials.csv")
    return folder


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else make_up(Path(scratch))
    viewing = pm.gaze(folder / "eye.csv", folder / "trials.csv", "viewing", y="up")
    print(f"{len(viewing.viewed)} of {len(viewing.trials)} trials have patches. They and the pictures are in viewing/.")

    viewed, control, targets = (
        pm.score(source, ["fc6"], options={"fc6": {"model": "timm/resnet18.a1_in1k", "layer": "layer4"}})
        for source in ("viewing/viewed.arrow", "viewing/control.arrow", folder / "targets")
    )
    test = pm.similarity_test(pm.similar(viewed, targets), pm.similar(control, targets))
    print(f"Similarity to the targets: viewed {test.mean_a:.3f}, control {test.mean_b:.3f}, p = {test.p:.3f}")
