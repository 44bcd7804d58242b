"""Choosing a device, the check before a GPU's first use, and batches that are already on one."""

import contextlib
import dataclasses
import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import ExifTags, Image

import pixmetrics as pm
from pixmetrics.kernels import masks, orientation
from pixmetrics.metrics import fractal
from pixmetrics.pipeline import devices, selfcheck
from pixmetrics.pipeline.choice import choose
from pixmetrics.synthetic import dead_leaves
from tests.checks import assert_close

BATCH = np.stack([dead_leaves((300, 280), 40 * k, seed=k) for k in range(1, 5)])


def test_without_a_gpu(monkeypatch):
    monkeypatch.setattr(devices, "cuda_obstacle", lambda: "no GPU is visible")
    assert choose("auto") == devices.CPU
    with pytest.raises(pm.PixmetricsError, match="CUDA cannot be used: no GPU is visible"):
        pm.score(BATCH, device="cuda")


@pytest.mark.parametrize("version, cure", [(11, "update it"), (12, "cuda12]"), (13, "cuda]")])
def test_a_gpu_that_is_passed_over_is_named_once_with_the_cure(monkeypatch, caplog, version, cure):
    monkeypatch.setattr(devices, "driver", lambda: version)
    monkeypatch.setattr(devices, "gpus", Mock(side_effect=RuntimeError("cudaErrorInsufficientDriver")))
    monkeypatch.setattr(devices, "cuda_obstacle", devices.cuda_obstacle.__wrapped__)
    assert choose("auto") == choose("auto") == devices.CPU
    assert caplog.text.count("has a GPU, but the CPU is used") == 1 and cure in caplog.text


@dataclasses.dataclass
class PretendGpu:
    """Computes on the CPU, and applies ``fault`` to one metric while it is the current device."""

    fault: object = float
    current: bool = False
    entries: int = 0
    free: int = 80 << 30
    uploads: list = dataclasses.field(default_factory=list)

    def upload(self, array):
        self.uploads.append(array)
        return np.array(array)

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
    runtime = SimpleNamespace(
        getDeviceCount=lambda: 1,
        getDeviceProperties=lambda index: {"name": b"Pretend GPU"},
        memGetInfo=lambda: (gpu.free, gpu.free),
    )
    cuda = SimpleNamespace(
        Device=gpu.enter,
        Stream=lambda **_: contextlib.nullcontext(),
        runtime=runtime,
        get_device_id=lambda: 0,
        get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None),
        alloc_pinned_memory=bytearray,
    )
    pool = SimpleNamespace(free_bytes=lambda: 0, free_all_blocks=lambda: None)
    cupy = SimpleNamespace(cuda=cuda, asarray=gpu.upload, get_default_memory_pool=lambda: pool)
    monkeypatch.setattr(devices, "cupy", lambda: cupy)
    monkeypatch.setattr(devices, "cuda_obstacle", lambda: None)
    monkeypatch.setattr(orientation, "orientation_dominance", lambda *x: honest(*x) + (gpu.current and gpu.fault()))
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
        assert choose("auto").kind == "cuda"
        assert bool(pretend_gpu.entries) == checked
    assert b'"hardware": "Pretend GPU"' in pm.score(BATCH).schema.metadata[b"pixmetrics"]
    with pytest.raises(pm.PixmetricsError, match="there is no cuda:1"):
        choose("cuda:1")


def test_a_further_metric_is_checked_when_it_is_first_asked_for(pretend_gpu, monkeypatch):
    pm.measure(BATCH, "layout", device="cuda")
    honest = fractal._relief_dimension
    monkeypatch.setattr(fractal, "_relief_dimension", lambda *x: honest(*x) + 0.01 * bool(pretend_gpu.current))
    pm.measure(BATCH, "luminance", device="cuda")
    with pytest.raises(pm.PixmetricsError, match="disagree on fractal_dimension_3d:"):
        pm.measure(BATCH, "layout, fractal", device="cuda")


def test_masks_are_checked_when_they_are_first_used(pretend_gpu, monkeypatch):
    honest = masks.tapered
    monkeypatch.setattr(masks, "tapered", lambda *x: honest(*x) ** (3 if pretend_gpu.current else 1))
    pm.measure(BATCH, "complexity", device="cuda")
    with pytest.raises(pm.PixmetricsError, match="disagree on complexity"):
        pm.measure(BATCH, "complexity", mask=np.tri(*BATCH.shape[1:3], dtype=bool), device="cuda")


def test_threads_share_one_check(pretend_gpu, monkeypatch):
    monkeypatch.setattr(selfcheck, "disagreements", check := Mock(side_effect=lambda *_: time.sleep(0.05) or []))
    assert len(set(ThreadPoolExecutor(16).map(choose, ["cuda"] * 16))) == check.call_count == 1


def test_a_metric_can_measure_while_every_stream_is_held(pretend_gpu):
    all_held, found = threading.Barrier(4, timeout=20), []

    @pm.metric()
    def nested(planes):
        all_held.wait()
        return pm.measure(list(BATCH[:2]), "luminance", device="cuda", workers=2)["luminance"][:1]

    def work():
        found.extend(pm.measure(list(BATCH), nested, device="cuda", workers=4)["nested"])

    (thread := threading.Thread(target=work, daemon=True)).start()
    thread.join(30)
    assert found == [pm.measure(BATCH[0], "luminance", device="cpu")["luminance"][0]] * 4


def test_a_gpu_that_disagrees_is_an_error_every_time(pretend_gpu):
    pretend_gpu.fault = lambda: 0.02
    for request in ("auto", "cuda"):
        with pytest.raises(pm.PixmetricsError, match="Pretend GPU and the CPU disagree on orientation_dominance:"):
            pm.score(BATCH, device=request)


def test_a_gpu_that_cannot_run_leaves_auto_on_the_cpu(pretend_gpu, caplog):
    pretend_gpu.fault = lambda: 1 / 0
    assert choose("auto") == devices.CPU
    assert "CUDA does not work here (ZeroDivisionError" in caplog.text
    with pytest.raises(pm.PixmetricsError, match="CUDA does not work here"):
        choose("cuda")


@pytest.mark.parametrize("free, batches", [(80 << 30, [256, 44]), (2 << 30, [128, 128, 44])])
@pytest.mark.parametrize("pixels", [False, True])
def test_uploads_are_pinned_and_fill_what_memory_allows(pretend_gpu, tmp_path, monkeypatch, pixels, free, batches):
    choose("cuda")
    pretend_gpu.uploads.clear()
    files = [jpeg(dead_leaves((40, 50), 9, seed=k)) for k in range(300)]
    pq.write_table(pa.table({"image": files, "label": range(300)}), tmp_path / "a.parquet")
    pm.pack(tmp_path / "a.parquet", tmp_path / "shards", pixels=pixels, keep="label")
    pretend_gpu.free = free
    found, expected = (
        pm.score(tmp_path / "shards", "color", keep="label", device=d, workers=1) for d in ("cuda", "cpu")
    )
    assert found.equals(expected) and list(map(len, pretend_gpu.uploads)) == batches
    for upload in pretend_gpu.uploads:
        assert upload.flags.c_contiguous and isinstance(getattr(upload.base, "base", upload.base), bytearray)


@pytest.mark.parametrize("error", [MemoryError, torch.OutOfMemoryError])
@pytest.mark.parametrize("kind", [np.array, list])
def test_batches_are_halved_when_memory_runs_out(error, kind, device):
    tried, images = [], np.random.default_rng(0).integers(0, 256, (600, 8, 8, 3), np.uint8)

    @pm.metric()
    def greedy(planes):
        tried.append(len(planes.pixels))
        if len(planes.pixels) > 3:
            raise error
        return planes.pixels[:, 0, 0, 0]

    found = pm.measure(kind(images), greedy, size=8, device=device, workers=1)["greedy"]
    np.testing.assert_array_equal(found, images[:, 0, 0, 0])
    assert tried[0] > 3 and max(tried[-20:]) <= 3


def jpeg(pixels, **keywords):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", **keywords)
    return file.getvalue()


def assert_jpegs_are_decoded_or_left_to_the_cpu(monkeypatch, tolerance):
    from pixmetrics.pipeline import jpeg as nvjpeg

    def refusing(files, *args, decode=nvjpeg.decode_jpeg):
        if any(data.numpy().tobytes() == refused for data in files):
            raise RuntimeError("not supported")
        decoded.extend(data for data in files if len(data) > 1000)  # the others test the decoder itself
        return decode(files, *args)

    monkeypatch.setattr(nvjpeg, "decode_jpeg", refusing)
    (turned := Image.Exif())[ExifTags.Base.Orientation] = 6
    decoded, refused, plain = [], jpeg(BATCH[3]), [jpeg(BATCH[0]), jpeg(BATCH[1, ..., 0]), jpeg(BATCH[2, :99])]
    files = [plain[0], refused, plain[1], jpeg(BATCH[0], exif=turned), plain[0][:3000], BATCH[0], plain[2]]
    found = pm.score(files, "luminance", options={"image": {"jpeg": "cuda"}}, device="cuda", workers=1)
    expected = pm.score(files, "luminance", device="cpu")
    assert [data.numpy().tobytes() for data in decoded] == plain
    assert found.select(range(5)).equals(expected.select(range(5)))
    np.testing.assert_allclose(found["luminance"], expected["luminance"], atol=tolerance)
    with pytest.raises(pm.PixmetricsError, match=r'image.jpeg "cuda" \(not "cpu"'):
        pm.compare(found, expected)
    with pytest.raises(pm.PixmetricsError, match="needs a GPU"):
        pm.score(files, options={"image": {"jpeg": "cuda"}}, device="cpu")
    monkeypatch.setattr(nvjpeg, "decode_jpeg", Mock(side_effect=RuntimeError("nvJPEG cannot start")))
    with pytest.raises(pm.PixmetricsError, match=r"decoder does not work \(nvJPEG cannot start"):
        pm.score(files, "luminance", options={"image": {"jpeg": "cuda"}}, device="cuda")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_gpu_decoding_on_a_pretend_gpu(pretend_gpu, monkeypatch):
    assert_jpegs_are_decoded_or_left_to_the_cpu(monkeypatch, 1e-9)


@pytest.mark.cuda
def test_gpu_decoding(monkeypatch):
    assert_jpegs_are_decoded_or_left_to_the_cpu(monkeypatch, 0.5)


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
