"""The pipeline: streams, batches, and what fills a GPU."""

import contextlib
import tracemalloc
import weakref

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

import pixmetrics as pm
from pixmetrics.pipeline import devices, job
from pixmetrics.surrogates.kinds import KINDS
from tests.test_devices import pretend_gpu  # noqa: F401

LEVELS = list(range(10, 30))
BATCH = np.array(LEVELS, np.uint8)[:, None, None, None] * np.ones((6, 5, 3), np.uint8)
TENSOR, LABELS = torch.from_numpy(BATCH).permute(0, 3, 1, 2), torch.arange(20)


@pm.metric()
def level(planes):
    return planes.pixels[:, 0, 0, 0]


def recording(batches):
    return pm.metric("count")(lambda planes: batches.append(len(planes.pixels)) or planes.pixels[:, 0, 0, 0])


STREAMS = {
    "a loader of batches": lambda: DataLoader(TENSOR, 8),
    "with labels": lambda: DataLoader(TensorDataset(TENSOR, LABELS), 8),
    "with one-hot labels": lambda: DataLoader(TensorDataset(torch.eye(20), TENSOR), 19),
    "of dicts": lambda: DataLoader([{"name": "a", "image": image, "label": 1} for image in TENSOR], 8),
    "of PIL images": lambda: DataLoader(list(map(Image.fromarray, BATCH)), 8, collate_fn=list),
    "a data set": lambda: TensorDataset(TENSOR, LABELS),
    "a list of batches": lambda: [BATCH[:7], BATCH[:0], BATCH[7], BATCH[8:]],
}


@pytest.mark.parametrize("name", STREAMS)
def test_any_iterable_of_images_or_batches(name):
    table = pm.score(STREAMS[name](), level, size="native", progress=True)
    assert table.equals(pm.score(BATCH, level, size="native"))
    assert pm.measure(STREAMS[name](), level, size=4)["level"].tolist() == LEVELS


def test_a_sample_with_two_images_needs_its_column():
    loader = DataLoader(TensorDataset(TENSOR.flip(0), TENSOR), 8)
    with pytest.raises(pm.PixmetricsError, match='as in column="0"'):
        pm.score(loader, level)
    assert pm.measure(loader, level, size=4, column="1")["level"].tolist() == LEVELS


@pytest.mark.parametrize("shape", [(256, 256, 3), (16, 256, 256, 3)])
def test_a_stream_is_scored_in_flat_memory(shape):
    count = 150_000_000 // np.prod(shape)
    tracemalloc.start()
    table = pm.score((np.zeros(shape, np.uint8) for _ in range(count)), level, workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(table) == count * (shape[0] if len(shape) == 4 else 1) and peak < 50e6


def test_few_large_images_are_held_at_once():
    alive, most = weakref.WeakValueDictionary(), []

    def large():
        for number in range(24):
            image = alive[number] = Image.new("RGB", (3000, 3000))
            image.copy = weakref.ref(image)
            most.append(len(alive))
            yield image

    assert len(pm.score(large(), level, size=4, workers=2)) == 24 and max(most) <= 8


def test_one_bad_image_of_a_shard_of_floats_costs_its_row(tmp_path):
    floats = BATCH / 255
    floats[3, 0, 0] = np.nan
    pq.write_table(pa.table({"image": pa.FixedShapeTensorArray.from_numpy_ndarray(floats)}), tmp_path / "a.parquet")
    table = pm.score(tmp_path / "a.parquet", level, size="native", value_range=(0, 1))
    assert table["level"].to_pylist() == [*LEVELS[:3], None, *LEVELS[4:]] and "NaN" in table["error"][3].as_py()


def test_numpy_files_of_images_and_file_urls(tmp_path):
    (folder := tmp_path / "a b").mkdir()
    np.save(folder / "a.npy", BATCH)
    np.savez(folder / "a.npz", BATCH, labels=LEVELS)
    for source in folder / "a.npy", (folder / "a.npz").as_uri():
        assert pm.score(source, level, size=4)["level"].to_pylist() == LEVELS
    assert pm.score_corpus(folder / "a.npy", tmp_path / "out", level, size=4).rows == 20
    np.save(folder / "neither.npy", np.zeros((3, 9)))
    with pytest.raises(pm.PixmetricsError, match=r"has shape \(3, 9\)"):  # before any weights are sought
        pm.score(folder / "neither.npy")


def test_a_metric_of_ones_own_can_say_what_it_means(tmp_path):
    table = pm.score(BATCH, pm.metric(pm.Column("x", meaning="The first <pixel>."))(level.function), size=4)
    assert "The first &lt;pixel&gt;." in pm.report(table, tmp_path / "a.html", thumbnails=0).read_text("utf-8")


def test_metrics_can_share_a_plane():
    calls = []

    def red(planes):
        calls.append(1)
        return planes.pixels[..., 0]

    low, high = (lambda p: p.shared(red).min(axis=(1, 2))), (lambda p: p.shared(red).max(axis=(1, 2)))
    high.__name__ = "high"
    found = pm.measure(BATCH[:2], [pm.metric("low")(low), pm.metric()(high)], size=4, workers=1)
    assert found["low"].tolist() == found["high"].tolist() == LEVELS[:2] and calls == [1]


def test_an_array_is_divided_among_cores_but_not_on_a_gpu(pretend_gpu):  # noqa: F811
    for device, expected in ("cpu", [5] * 4), ("cuda", [20]):
        pm.measure(BATCH, recording(batches := []), size=4, device=device, workers=4)
        assert batches == expected


@pytest.mark.parametrize("n", [1, 2])
def test_few_surrogates_of_many_inputs_fill_a_gpu(pretend_gpu, n):  # noqa: F811
    found = pm.null(BATCH, "pixels", n, recording(batches := []), size=4, device="cuda", workers=4)
    assert batches == [20, 20 * n] and found.surrogates["count"].to_pylist() == np.repeat(LEVELS, n).tolist()


def test_surrogates_are_made_in_halves_when_memory_runs_out(pretend_gpu, monkeypatch):  # noqa: F811
    def null():
        image = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
        return pm.null([image, 255 - image], "pixels", 21, level, size=8, device="cuda", workers=1).surrogates

    def greedy(content, batches, *rest, make=KINDS["pixels"].make):
        if max(map(len, batches)) > 4:
            raise MemoryError
        return make(content, batches, *rest)

    expected = null()
    monkeypatch.setitem(KINDS, "pixels", KINDS["pixels"]._replace(make=greedy))
    assert null().equals(expected)


def test_images_on_a_gpu_are_saved_on_their_own_stream(pretend_gpu, monkeypatch, tmp_path):  # noqa: F811
    depth, seen = [], []

    class Stream(contextlib.AbstractContextManager):
        def __enter__(self):
            depth.append(self)

        def __exit__(self, *_):
            depth.pop()

    monkeypatch.setattr(devices, "home_of", lambda array: devices.Device(0, Stream()))
    pixels = job.Pipeline.pixels
    monkeypatch.setattr(job.Pipeline, "pixels", lambda *args: seen.append(len(depth)) or pixels(*args))
    assert pm.save_images(list(BATCH), tmp_path / "png", size=4) == 20 and seen == [1]
