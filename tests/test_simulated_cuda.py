"""What can be shown of the CUDA path without a GPU."""

import importlib
import os
import pkgutil
import shutil

import numpy as np
import pytest

import pixmetrics as pm
from pixmetrics import kernels
from pixmetrics.kernels import coarseness, dct, reference, team
from pixmetrics.kernels.cues import cues
from pixmetrics.kernels.levels import to_levels
from pixmetrics.kernels.team import Pointer, barrier, cuda, each, float32, kernel, launch, shared
from pixmetrics.metrics.builtin import METRICS
from pixmetrics.synthetic import dead_leaves, noise
from tests.checks import KINDS, assert_like_reference, patches
from tests.simulators import threads
from tests.test_filters import general_work
from tests.workloads import contour_work, every_kernel, mask_work, random_work


def need(tool):
    if not (shutil.which(tool) or importlib.util.find_spec(tool)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool} is not installed")


def compile_for(architecture, launched, signature):
    """NVRTC's report, and the machine code."""
    need("cupy")
    from cupy_backends.cuda.libs import nvrtc

    program = nvrtc.createProgram(cuda.translate(launched, signature), f"{launched.name}.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*cuda.OPTIONS, "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v"])
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    return nvrtc.getProgramLog(program), nvrtc.getCUBIN(program)


@pytest.fixture
def on_threads(monkeypatch):
    monkeypatch.setattr(launch, "compiler_for", lambda args: threads.compile_kernel)


@pytest.fixture
def on_host(monkeypatch, capfd):
    need("g++")
    from tests.simulators import host

    monkeypatch.setattr(launch, "compiler_for", lambda args: host.compile_kernel)
    monkeypatch.setattr(cuda, "_MOST_TEAMS", 2)  # so that a team takes several tasks
    yield
    assert "runtime error" not in capfd.readouterr().err


# The five-way statistic runs the kernel of stationarity, over a hundred times as long.
@pytest.mark.parametrize("metric", [name for name in METRICS if name != "stationarity_five_way"])
def test_many_lanes_on_threads(on_threads, metric):
    image = patches((100, 100)) if metric == "parts" else dead_leaves((37, 45), 50)
    assert_like_reference([image], metric, size="native")


def test_resize_and_dct_on_threads(on_threads):
    assert_like_reference([dead_leaves((37, 45), 50)], "luminance", size=20)
    image = noise((256, 256))
    found = dct.power(reference.lightness(image).astype(np.float32)[None])[0]
    np.testing.assert_allclose(found**0.5, reference.power(image) ** 0.5, atol=1e-3)


@pytest.mark.parametrize("metric", METRICS)
def test_generated_cpp_on_the_host(on_host, metric):
    images = [KINDS[kind]((270, 300)) for kind in ("leaves", "white", "patches")]
    assert_like_reference(images[1:] if metric in ("stationarity_five_way", "parts") else images, metric)
    if metric not in ("stationarity_five_way", "parts"):
        assert_like_reference([dead_leaves((263, 301), 3000)], metric, size="native")
        assert_like_reference([noise((3, 2))], metric, size="native")


def test_the_black_border_and_float_pixels_on_the_host(on_host):
    image = dead_leaves((150, 140), 300)
    assert_like_reference([image], "tamura", size="native", border="black")
    np.testing.assert_array_equal(to_levels(image / np.float32(127.5) - 1, -1, 1)[0], image)


@pytest.mark.parametrize("border", ["mirror", "black"])
def test_a_gpus_tiles_of_coarseness_on_the_host(on_host, monkeypatch, border):
    monkeypatch.setattr(coarseness, "on_gpu", lambda array: True)
    plane = reference.lightness(dead_leaves((257, 140), 300))
    sizes = coarseness.coarseness_map(plane.astype(np.float32)[None], border)[0]
    assert np.mean(sizes != reference.window_sizes(plane, border)) < 1e-3


def test_more_modes_than_tallies_on_the_host(on_host):
    image = dead_leaves((100, 100), 300, seed=3)
    labels, modes = reference.segment(image)
    assert modes > 32
    np.testing.assert_array_equal(pm.segment(image, size="native", device="cpu")[0], labels)


@pytest.mark.parametrize("simulator, sizes", [("on_threads", ()), ("on_host", ((70, 131), 2500))])
def test_random_draws_are_the_cpus(request, simulator, sizes):
    expected = random_work(*sizes)
    request.getfixturevalue(simulator)
    for ours, theirs in zip(random_work(*sizes), expected, strict=True):
        assert np.isclose(ours, theirs, rtol=1e-6, atol=1e-3).mean() > (0.999 if ours.dtype == np.uint8 else 0.99999)
    np.testing.assert_array_equal(random_work(*sizes)[0], expected[0])


@pytest.mark.parametrize("simulator, shape", [("on_threads", (9, 14)), ("on_host", (21, 1100))])
def test_filters_and_sums_are_the_cpus(request, simulator, shape):
    expected = general_work(shape)
    request.getfixturevalue(simulator)
    for ours, theirs in zip(general_work(shape), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-3)


@pytest.mark.parametrize("simulator, sizes", [("on_threads", ((2, 9), 120, 40)), ("on_host", ((21, 300), 5000, 600))])
def test_gradients_and_edges_are_the_cpus(request, simulator, sizes):
    expected = contour_work(*sizes)
    request.getfixturevalue(simulator)
    for ours, theirs in zip(contour_work(*sizes), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, equal_nan=False)


@pytest.mark.parametrize("simulator, shape", [("on_threads", (18, 25)), ("on_host", (35, 530))])
def test_the_counts_of_faults_are_the_cpus(request, simulator, shape):
    images = np.stack([dead_leaves(shape, 30), noise(shape)[..., [0, 0, 0]]])
    expected = pm.measure(images, "quality", size="native", device="cpu", workers=1)
    request.getfixturevalue(simulator)
    np.testing.assert_equal(pm.measure(images, "quality", size="native", device="cpu", workers=1), expected)


@pytest.mark.parametrize(
    "simulator, sizes", [("on_threads", ((23, 30), 19, "luminance, entropy, color, colorfulness")), ("on_host", ())]
)
def test_regions_are_the_cpus(request, simulator, sizes):
    expected = mask_work(*sizes)
    request.getfixturevalue(simulator)
    for name, values in mask_work(*sizes).items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-4, atol=1e-3, err_msg=name)


def test_the_cues_of_clutter_on_the_host(on_host):
    image = dead_leaves((128, 128), 60)
    np.testing.assert_allclose(cues(image[None])[0], reference.cues(image), atol=1e-4)


def reverser(waits):
    @kernel(rows=1)
    def reverse(task: int, values: Pointer) -> None:
        copy = shared(float32, 32)
        for k in each(32):
            copy[k] = values[k]
        if waits:
            barrier()
        for k in each(32):
            values[k] = copy[31 - k]

    return reverse


@pytest.mark.parametrize("simulator", ["on_threads", "on_host"])
@pytest.mark.parametrize("waits", [True, False])
def test_the_simulators_notice_a_missing_barrier(request, simulator, waits):
    request.getfixturevalue(simulator)
    reverse, outcomes = reverser(waits), []
    for offset in range(10):
        values = np.arange(offset, offset + 32, dtype=np.float32)
        reverse[1](values)
        outcomes.append(np.array_equal(values, offset + np.arange(32)[::-1]))
    assert all(outcomes) == waits


@pytest.fixture
def launches(monkeypatch):
    """Every kernel, with the types that it is launched with."""
    seen = {}

    def record(kernel, signature):
        seen[kernel, signature] = kernel.check(signature)
        return cpu.compile_kernel(kernel, signature)

    from pixmetrics.kernels.team import cpu

    monkeypatch.setattr(launch, "compiler_for", lambda args: record)
    every_kernel()
    modules = [importlib.import_module(m.name) for m in pkgutil.iter_modules(kernels.__path__, "pixmetrics.kernels.")]
    declared = {value for module in modules for value in vars(module).values() if isinstance(value, team.Kernel)}
    assert declared <= {kernel for kernel, _ in seen}
    return seen


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_generated_cpp_compiles_without_spills(launches, architecture):
    for launched, signature in launches:
        report, code = compile_for(architecture, launched, signature)
        assert code and " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in report, report
