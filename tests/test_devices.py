"""Choosing a device, the check before a GPU's first use, and batches that are already on one."""

import contextlib
import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import pixmetrics as pm
from pixmetrics import devices, selfcheck
from pixmetrics.kernels import orientation
from pixmetrics.synthetic import dead_leaves
from tests.checks import assert_close

BATCH = np.stack([dead_leaves((300, 280), 40 * k, seed=k) for k in range(1, 5)])


def test_without_a_gpu(monkeypatch):
    monkeypatch.setattr(devices, "cuda_obstacle", lambda: "no GPU is visible")
    assert devices.choose("auto") == devices.CPU
    with pytest.raises(pm.PixmetricsError, match="CUDA cannot be used: no GPU is visible"):
        pm.score(BATCH, device="cuda")


@dataclasses.dataclass
class PretendGpu:
    """Computes on the CPU, and applies ``fault`` to one metric while it is the current device."""

    fault: object = float
    current: bool = False
    entries: int = 0

    @contextlib.contextmanager
    def enter(self, index):
        self.current, self.entries = True, self.entries + 1
        try:
            yield
        finally:
            self.current = False


@pytest.fixture
def pretend_gpu(monkeypatch, tmp_path):
    gpu, honest = PretendGpu(), orientation.orientation_dominance
    runtime = SimpleNamespace(getDeviceCount=lambda: 1, getDeviceProperties=lambda index: {"name": b"Pretend GPU"})
    stream = contextlib.nullcontext()
    cuda = SimpleNamespace(Device=gpu.enter, Stream=lambda **_: stream, runtime=runtime, get_device_id=lambda: 0)
    monkeypatch.setattr(devices, "_cupy", lambda: SimpleNamespace(cuda=cuda, asarray=np.asarray))
    monkeypatch.setattr(devices, "cuda_obstacle", lambda: None)
    monkeypatch.setattr(orientation, "orientation_dominance", lambda x: honest(x) + (gpu.current and gpu.fault()))
    monkeypatch.setattr(selfcheck.platformdirs, "user_cache_path", lambda name: tmp_path)
    selfcheck.verify.cache_clear()
    yield gpu
    devices._streams.cache_clear()
    selfcheck.verify.cache_clear()


def test_a_gpu_is_checked_once_for_each_version(pretend_gpu, monkeypatch):
    for version, checked in [("1", True), ("1", False), ("2", True)]:
        monkeypatch.setattr(pm, "__version__", version)
        selfcheck.verify.cache_clear()  # as in a new process
        pretend_gpu.entries = 0
        assert devices.choose("auto").kind == "cuda"
        assert bool(pretend_gpu.entries) == checked
    assert b'"hardware": "Pretend GPU"' in pm.score(BATCH).schema.metadata[b"pixmetrics"]
    with pytest.raises(pm.PixmetricsError, match="there is no cuda:1"):
        devices.choose("cuda:1")


def test_a_gpu_that_disagrees_is_an_error_every_time(pretend_gpu):
    pretend_gpu.fault = lambda: 0.02
    for request in ("auto", "cuda"):
        with pytest.raises(pm.PixmetricsError, match="Pretend GPU and the CPU disagree on orientation_dominance:"):
            pm.score(BATCH, device=request)


def test_a_gpu_that_cannot_run_leaves_auto_on_the_cpu(pretend_gpu, caplog):
    pretend_gpu.fault = lambda: 1 / 0
    assert devices.choose("auto") == devices.CPU
    assert "CUDA does not work here (ZeroDivisionError" in caplog.text
    with pytest.raises(pm.PixmetricsError, match="CUDA does not work here"):
        devices.choose("cuda")


@pytest.mark.cuda
def test_the_real_gpu_agrees():
    assert selfcheck.disagreements(devices.Device(0)) == []


@pytest.mark.cuda
@pytest.mark.parametrize("library", ["cupy", "torch"])
@pytest.mark.parametrize("request_", ["auto", "cpu"])
def test_a_batch_on_the_gpu_stays_there_and_on_its_stream(library, request_):
    import cupy

    with cupy.cuda.Stream(non_blocking=True) if library == "cupy" else torch.cuda.stream(torch.cuda.Stream()):
        batch = cupy.asarray(BATCH) if library == "cupy" else torch.from_numpy(BATCH).cuda().permute(0, 3, 1, 2)
        for _ in range(2000):  # queued work, which scoring on another stream would overtake
            batch = 255 - batch
        found = pm.measure(batch / 255, "all", value_range=(0, 1), device=request_)
        assert all((type(value), value.device) == (type(batch), batch.device) for value in found.values())
        found = {name: np.array(value.tolist()) for name, value in found.items()}
        assert pm.score(list(batch), "parts")["parts"].to_pylist() == found["parts"].tolist()
    for name, expected in pm.measure(BATCH, "all", device="cpu").items():
        for row, image in enumerate(BATCH):
            assert_close(name, found[name][row], expected[row], image)
