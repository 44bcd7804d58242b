"""Inputs for the benchmarks, and the closing table of ratios."""

import cv2
import numpy as np
import pytest
from PIL import Image
from threadpoolctl import threadpool_limits

from pixmetrics.synthetic import dead_leaves
from tests import reference

TIMES = {}  # work → contender → seconds for each image


@pytest.fixture(scope="session")
def files(request, tmp_path_factory):
    """The JPEGs of --photos, or generated ones if that folder is absent."""
    folder = request.config.getoption("--photos").resolve()
    if not folder.is_dir():
        folder = tmp_path_factory.mktemp("generated")
        TIMES["(on generated images: pass --photos FOLDER for real ones)"] = {}
        for seed in range(64):
            Image.fromarray(dead_leaves((375, 500), 1000, seed=seed)).save(folder / f"{seed}.jpg", quality=92)
    return sorted(str(path) for path in folder.iterdir() if path.suffix.lower() in (".jpg", ".jpeg"))


@pytest.fixture(scope="session")
def photographs(files):
    """Sixteen prepared images, spread over the folder."""
    chosen = files[:: len(files) // 16 or 1][:16]
    return np.array([reference.prepare(cv2.imread(file, cv2.IMREAD_COLOR_RGB)) for file in chosen], order="C")


@pytest.fixture(autouse=True)
def one_core():
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        yield


@pytest.fixture
def race(benchmark):
    """Time a function, after one call that compiles and warms it. The first contender of a work sets its 1×."""

    def run(work, contender, function, images=1, rounds=7, setup=None):
        benchmark.group = work
        result = benchmark.pedantic(function, setup=setup, rounds=rounds, warmup_rounds=int(rounds > 1))
        if benchmark.stats:
            TIMES.setdefault(work, {})[contender] = benchmark.stats["median"] / images
        return result

    return run


def pytest_terminal_summary(terminalreporter):
    if TIMES:
        terminalreporter.section("median time for each image, and its ratio to the first of its group")
    for work, times in TIMES.items():
        terminalreporter.line(work)
        for contender, seconds in times.items():
            terminalreporter.line(
                f"  {contender:28}{seconds * 1e3:12.4f} ms{seconds / next(iter(times.values())):10.2f}×"
            )
