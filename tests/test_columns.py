"""What the metrics' records promise. A new built-in metric is covered without being named here."""

import os
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest

import pixmetrics as pm
from pixmetrics.metrics.builtin import FURTHER, METRICS, SETS
from pixmetrics.metrics.meanings import DESCRIBED, described
from tests.checks import KINDS, flat

NEW_FILE = '''
from pixmetrics.metrics.record import Column, metric

@metric(Column("dark_share", range=(0, 1), meaning="The share that is dark."), cost=1, version=1, mask="region")
def {}(planes):
    """How much is dark."""
    return planes.mean(planes.lightness < 20)
'''
# Stands for putting the file in the package's own folder.
WITH_FOLDER = """
import sys, pixmetrics.metrics
pixmetrics.metrics.__path__.append(sys.argv.pop(1))
from pixmetrics.cli import main
main()
"""


def extremes(shape):
    """The corners of the colour cube, a checkerboard, and a lone pixel in a corner."""
    corners = [flat(shape, 255) * np.uint8(corner) for corner in np.ndindex(2, 2, 2)]
    checks, lone = flat(shape, 255) * np.uint8(np.indices(shape).sum(axis=0) % 2)[..., None], flat(shape, 0)
    lone[-1, -1] = 255
    return np.stack([*corners, checks, lone, *(make(shape) for make in KINDS.values())])


def assert_in_range(found):
    columns = {column.name: column for metric in DESCRIBED for column in metric.columns}
    for name, values in found.items():
        (low, high), slack = columns[name].range, columns[name].tolerance
        assert low is None or not (values < low - slack).any(), f"{name} falls to {np.nanmin(values)}"
        assert high is None or not (values > high + slack).any(), f"{name} reaches {np.nanmax(values)}"


QUICK = [name for name, metric in (METRICS | FURTHER).items() if (metric.cost or 0) <= 100]


@pytest.mark.parametrize("shape", [(1, 2), (64, 64)])
def test_extreme_images_keep_to_the_ranges(shape):
    assert_in_range(pm.measure(extremes(shape), QUICK, size="native", device="cpu"))


def test_regions_keep_to_the_ranges():
    images, (y, x) = extremes((64, 64))[-9:], np.indices((64, 64))
    masks = np.stack([np.hypot(y - 30, x - 36) < radius for radius in np.geomspace(1, 40, len(images))])
    assert_in_range(pm.measure(images, QUICK, mask=masks, size=64, device="cpu"))


@pytest.mark.filterwarnings("ignore::pixmetrics.PixmetricsWarning")
def test_photographs_keep_to_the_ranges(data):
    assert_in_range(pm.measure(sorted((data / "imagenet").iterdir())[::25], [*METRICS, *FURTHER], device="cpu"))


def test_every_record_is_complete():
    names = [column.name for metric in DESCRIBED for column in metric.columns]
    assert len(set(names)) == len(names)
    assert all(metric.cost for metric in (METRICS | FURTHER).values())
    assert all(m.description and m.version and all(column.meaning for column in m.columns) for m in DESCRIBED)


def test_released_sets_keep_their_order():
    default = ["luminance", "complexity", "entropy", "stationarity", "tamura", "orientation_dominance", "parts"]
    assert [metric.name for metric in SETS["default"]] == default
    assert [metric.name for metric in SETS["all"]] == [*default, "spectrum", "stationarity_five_way", "color"]


def test_a_record_in_words():
    assert [name for name, _ in described("phog")] == ["self_similarity", "gradient_strength", "anisotropy"]
    ((_, facts),) = described("line_likeness")
    assert (facts["Metric"], facts["Range"], facts["Tolerance"]) == ("tamura", "−1 to 1", "0.001")
    assert dict(described("quality"))["blockiness"]["With a mask"].startswith("null: ")
    with pytest.raises(pm.PixmetricsError, match="did you mean blur"):
        described("blurr")


@pytest.mark.parametrize("name, said", [("darkness", "dark_share\n"), ("tamura", "two built-in metrics")])
def test_one_new_file_adds_a_metric(name, said, tmp_path):
    (tmp_path / "shade.py").write_text(NEW_FILE.format(name))
    command = [sys.executable, "-c", WITH_FOLDER, tmp_path, "info"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=os.environ | {"PYTHONUTF8": "1"})
    assert said in done.stdout + done.stderr


def test_a_mistyped_keyword_names_the_function_and_the_nearest():
    with pytest.raises(TypeError, match=r"^score\(\) got an unknown keyword 'worker': did you mean workers\?"):
        pm.score("photos/", worker=2)
    with pytest.raises(TypeError, match=r"^compare\(\) .* 'more': choose from a, b, by"):
        pm.compare("a", more="b")
    assert pickle.loads(pickle.dumps(pm.score)) is pm.score


@pytest.mark.parametrize("function", [pm.score, pm.measure])
def test_a_warning_names_the_callers_line(function):
    with warnings.catch_warnings(record=True, action="always") as caught:
        function(flat((8, 8), 0), "luminance")
    assert [warning.filename for warning in caught] == [__file__]
