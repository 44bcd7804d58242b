"""Inputs for the benchmarks, and the closing table of ratios."""

import itertools
import json
import platform
import re
import shutil
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image
from threadpoolctl import threadpool_limits

from bench import targets
from pixmetrics.core.threads import cores
from pixmetrics.kernels import reference
from pixmetrics.synthetic import dead_leaves

TIMES = {}  # work → contender → seconds for each image
TABLES = {}  # title → lines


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


@pytest.fixture(scope="session")
def sixty_four(files):
    """The files that most benchmarks start from. The kernels were tuned on the even-numbered ones, which come last."""
    return np.resize(files[1::2] + files[::2], 64).tolist()


@pytest.fixture(scope="session")
def batch(sixty_four):
    """Those, prepared. Slow baselines take every fourth."""
    return np.array([reference.prepare(cv2.imread(file, cv2.IMREAD_COLOR_RGB)) for file in sixty_four], order="C")


@pytest.fixture(scope="session", autouse=True)
def warm_allocator():
    """Once a large array has been freed, glibc keeps memory for reuse. pixmetrics frees one; so do the baselines."""
    np.empty(30 << 20, np.uint8)


@pytest.fixture(autouse=True)
def one_core():
    cv2.setNumThreads(1)
    with threadpool_limits(1):
        yield


@pytest.fixture
def fresh(tmp_path):
    """A new output folder for each call. All are deleted afterwards, since they are large."""
    yield (tmp_path / f"out{number}" for number in itertools.count())
    shutil.rmtree(tmp_path)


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


def pytest_configure(config):
    if (file := config.getoption("--results")) and file.exists():
        for kept, stored in zip((TIMES, TABLES), json.loads(file.read_text()), strict=True):
            kept.update(stored)


@pytest.fixture(autouse=True)
def saved_as_they_come(request):
    yield
    if file := request.config.getoption("--results"):
        file.with_suffix(".new").write_text(json.dumps([TIMES, TABLES], indent=1))
        file.with_suffix(".new").replace(file)


def machine():
    details = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    name = next(iter(re.findall(r"model name\s*: (.*)", details)), platform.processor())
    vectors = next((flag for flag in ("avx512f", "avx2") if flag in details), platform.machine())
    yield f"{name} ({vectors}), {cores()} cores, {platform.system()}, Python {platform.python_version()}"
    names = "numba", "numpy", "scipy", "scikit-learn", "scikit-image", "pillow", "torch"
    yield ", ".join([*(f"{name} {version(name)}" for name in names), f"OpenCV {cv2.__version__}"])


def times():
    for work, contenders in TIMES.items():
        yield work
        for contender, seconds in contenders.items():
            ratio = seconds / next(iter(contenders.values()))
            yield f"  {contender:44}{seconds * 1e3:12.4f} ms{1 / seconds:12,.1f} a second{ratio:10.2f}×"


def sections():
    found = {
        "machine": machine() if TIMES else [],
        "median time for each image, and its ratio to the first of its group": times(),
        **TABLES,
        "targets": targets.lines(TIMES),
    }
    return {title: text for title, lines in found.items() if (text := "\n".join(lines))}


def pytest_terminal_summary(terminalreporter):
    for title, text in sections().items():
        terminalreporter.section(title)
        terminalreporter.line(text)
