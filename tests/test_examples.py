"""Each example, run as a user would: with nothing, and with a folder of images."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import pixmetrics as pm
from pixmetrics.synthetic import dead_leaves

EXAMPLES = Path(__file__).parents[1] / "examples"
# What each prints when it has no arguments, and a file that it leaves.
EXPECTED = {
    "ensemble": (r"json.\n\+\S+  discs", "curvature.json"),
    "figure3": (r"complexity: median 0.00\d+ for Gabors", "figure3.png"),
    "gaze_to_similarity": (r"12 of 12 trials(?s:.*)p = 0.004", "viewing/viewed.arrow"),
    "null_distribution": (r"over 8 images, p = 0.0078", "null_distribution.png"),
    "own_metric": (r"^complexity 0.000  asymmetry  0.00", ""),
    "score_and_plot": (r"Wrote", "report.html"),
    "torch_loop": (r"step  0: complexity 0.5(?s:.*)step 60: complexity 0.2", ""),
}


def run(name, folder, *arguments):
    command = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", timeout=300)
    if "cannot fetch the weights" in done.stderr and not os.environ.get("CI"):
        pytest.skip("the example's weights cannot be downloaded")
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_on_generated_images(name, tmp_path):
    printed, written = EXPECTED[name]
    assert re.search(printed, run(name, tmp_path))
    assert (tmp_path / written).exists()


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - {"gaze_to_similarity"}))
def test_on_a_folder(name, tmp_path):
    pm.save_images([dead_leaves((90, 120), 20, seed=k) for k in range(3)], tmp_path / "photos", size="native")
    (tmp_path / "photos/notes.txt").write_text("not an image")
    assert run(name, tmp_path, "photos")
