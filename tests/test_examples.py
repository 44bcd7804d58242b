"""Each example, run as a user would: with nothing, and with a folder of images."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import pixmetrics as pm
from pixmetrics.synthetic import dead_leaves

EXAMPLES = Path(__file__).parents[1] / "examples"
# What each prints when it has no arguments, and a file that it leaves.
EXPECTED = {
    "ensemble": (r"json.\n\+\S+  discs", "curvature.json"),
    "gaze_to_similarity": (r"12 of 12 trials(?s:.*)p = 0.004", "viewing/viewed.arrow"),
    "null_distribution": (r"over 8 images, p = 0.0078", "null_distribution.png"),
    "own_metric": (r"^complexity 0.000  asymmetry  0.00", ""),
    "practice_images": (r"Wrote 151 crops", "practice/corpus/scenes/coffee-9.jpg"),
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


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - {"gaze_to_similarity", "practice_images"}))
def test_on_a_folder(name, tmp_path):
    pm.save_images([dead_leaves((90, 120), 20, seed=k) for k in range(3)], tmp_path / "photos", size="native")
    (tmp_path / "photos/notes.txt").write_text("not an image")
    assert run(name, tmp_path, "photos")


@pytest.mark.skipif(not shutil.which("sh"), reason="there is no shell")
def test_figure3(data, tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(["sh", EXAMPLES / "figure3.sh", data], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    trend = pd.read_csv(tmp_path / "figure3/generations.csv").set_index("metric").loc["complexity"]
    assert trend.units == 24 and trend.rho > 0 and trend.p_adjusted < 1e-4
    assert trend["last"] == pytest.approx(0.168, abs=0.001)
    groups = pd.read_csv(tmp_path / "figure3/groups.csv").set_index("group_a")  # each against the prototypes
    assert groups.simple_difference["Gabors.parquet"] == -1
    assert groups.median_a["photographs.parquet"] == pytest.approx(0.153, abs=0.001)
    assert len(list(tmp_path.glob("figure3/*.png"))) == 2
