"""pixmetrics bench. Where a rate is checked, the clock is one that only the work itself moves."""

import itertools
import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import pixmetrics as pm
from pixmetrics.pipeline import stages
from pixmetrics.sources import files
from pixmetrics.synthetic import dead_leaves, noise
from pixmetrics.timing import throughput
from tests.commands import run
from tests.networks import TILE_OPTIONS
from tests.test_devices import pretend_gpu  # noqa: F401

FROM_FILES = ["reading", "decoding", "preparing", "scoring"]


@pytest.fixture(autouse=True)
def single_passes(monkeypatch):
    monkeypatch.setattr(throughput, "_ROUND_SECONDS", 0)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    for seed in range(20):
        Image.fromarray(dead_leaves((40 + seed % 2, 50), 9, seed=seed)).save(tmp_path / "in" / f"{seed:02}.jpg")
    return tmp_path / "in"


@pytest.fixture
def clock(monkeypatch):
    """Reading it takes a microsecond. ``clock.slow(function, seconds)`` takes that long for each call."""
    clock, ticks = SimpleNamespace(now=0.0), itertools.count()

    def slow(function, seconds):
        def slowed(*args, **keywords):
            clock.now += seconds
            return function(*args, **keywords)

        return slowed

    clock.slow = slow
    monkeypatch.setattr(throughput, "perf_counter", lambda: clock.now + next(ticks) * 1e-6)
    return clock


def taking(clock, seconds, at_first=0):
    """A metric that takes this long for each image, and that much longer in its first call."""
    waits = [at_first]

    @pm.metric()
    def slow(planes):
        clock.now += seconds * len(planes.pixels) + (waits.pop() if waits else 0)
        return np.zeros(len(planes.pixels))

    return slow


@pytest.mark.parametrize("decoding, limit", [(0.001, "scoring"), (0.016, "decoding")])
def test_rates_and_the_limit_leave_out_the_warm_up(folder, clock, monkeypatch, decoding, limit):
    monkeypatch.setattr(throughput, "_ROUND_SECONDS", 0.15)
    monkeypatch.setattr(stages, "prepare_noting", clock.slow(stages.prepare_noting, 0.002))
    monkeypatch.setattr(stages, "decode", clock.slow(stages.decode, decoding))
    found = pm.bench(folder, taking(clock, 0.004, at_first=60), size=16, device="cpu", workers=1)
    expected = {"decoding": 1 / decoding, "preparing": 500, "scoring": 250}
    assert {name: found.stages[name] for name in expected} == pytest.approx(expected, rel=1e-3)
    assert (found.images, found.limit, found.metrics) == (20, limit, {"slow": found.stages["scoring"]})
    assert 1 / found.whole == pytest.approx(decoding + 0.006, rel=1e-3)
    assert found.seconds_for_a_million == pytest.approx(1e6 / found.whole)


def test_a_slow_first_reading_decides_the_estimate(folder, clock, monkeypatch):
    seen, slowly = set(), clock.slow(open, 0.5)

    def opening(path, *args, **keywords):
        is_cached = path in seen
        seen.add(path)
        return (open if is_cached else slowly)(path, *args, **keywords)

    monkeypatch.setattr(files, "open", opening, raising=False)
    found = pm.bench(folder, taking(clock, 0.004), size=16, device="cpu", workers=1)
    assert found.limit == "reading" and found.whole == pytest.approx(250, rel=1e-3)
    assert str(found).endswith("A million images would take 5.5 days.")


def test_the_sample_is_bounded_by_count_time_and_memory(folder, clock, monkeypatch):
    def timed(seconds, **keywords):
        return pm.bench(folder, taking(clock, seconds), size=16, device="cpu", workers=1, **keywords).images

    assert (timed(0), timed(0, sample=11), timed(0.1), timed(10)) == (20, 11, 16, 8)
    monkeypatch.setattr(throughput, "_HELD_BYTES", 5 * 41 * 50 * 3)
    assert timed(0) == 5


@pytest.mark.parametrize(
    "kind, stages",
    [
        ("files", FROM_FILES),
        ("bytes", FROM_FILES),
        ("pixels", ["reading", "preparing", "scoring"]),
        ("array", ["preparing", "scoring"]),
        ("codes", ["generating", "preparing", "scoring"]),
        ("mixed", ["reading", "decoding", "generating", "preparing", "scoring"]),
    ],
)
def test_each_kind_of_source_has_its_own_stages(folder, tmp_path, kind, stages):
    source = {"files": folder, "array": np.stack([noise((30, 40))] * 20), "codes": "random:20"}.get(kind)
    if kind in ("bytes", "pixels"):
        pm.pack(folder, source := tmp_path / "shards", pixels=kind == "pixels")
    elif kind == "mixed":
        source = [*sorted(folder.iterdir())[:15], noise((9, 9)), "random:4"]
    found = pm.bench(source, "luminance,entropy", options=TILE_OPTIONS, device="cpu", workers=2)
    assert (list(found.stages), list(found.metrics), found.images) == (stages, ["luminance", "entropy"], 20)
    assert all(0 < rate < np.inf for rate in [*found.stages.values(), *found.metrics.values(), found.whole])
    assert found.peak_memory > 50e6 and found.gpu_memory is None


@pytest.mark.parametrize("pixels", [False, True])
def test_copying_is_timed_on_a_gpu(folder, tmp_path, pretend_gpu, monkeypatch, pixels):  # noqa: F811
    pool = SimpleNamespace(total_bytes=lambda: 3e9)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(get_default_memory_pool=lambda: pool))
    pm.pack(folder, tmp_path / "shards", pixels=pixels, shard_size=1)
    found = pm.bench(tmp_path / "shards", "luminance", device="cuda", workers=1)
    assert set(found.stages) == {*FROM_FILES, "copying"} - ({"decoding"} if pixels else set())
    assert pretend_gpu.uploads[-1].size == 20 * 256 * 256 * 3
    assert "Pretend GPU" in str(found) and "3,000 MB on the GPU" in str(found)


@pytest.mark.cuda
@pytest.mark.parametrize("jpeg", ["cpu", "cuda"])
def test_on_a_real_gpu(folder, jpeg):
    found = pm.bench(folder, options={"image": {"jpeg": jpeg}}, device="cuda")
    assert ("copying" in found.stages) == (jpeg == "cpu") and found.gpu_memory > 0


def test_failed_images_are_counted_but_not_timed(folder):
    (folder / "03.jpg").write_bytes(b"no image")
    (folder / "04.jpg").unlink()
    (folder / "04.jpg").symlink_to("gone")
    found = pm.bench(folder, "luminance", size="native", device="cpu")
    assert (found.images, found.failed) == (18, 2) and "18 images (2 more failed)" in str(found)
    with pytest.raises(pm.PixmetricsError, match=r"no image of the sample can be scored\. The first: not an image"):
        pm.bench(folder / "03.jpg")


def test_mistakes_are_refused_before_any_timing(folder, monkeypatch):
    monkeypatch.setattr(throughput, "_Trial", None)
    Image.fromarray(noise((9, 9))).save(folder / "a.png")
    for source, keywords, message in [
        (folder, {"sample": 0}, "at least 1"),
        (folder, {"output": folder / "a.txt"}, "must end in .json"),
        (folder, {"output": folder / "a.png"}, "would replace an input"),
        ([], {}, "no images to time"),
    ]:
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.bench(source, **keywords)


def test_the_command_prints_and_writes_the_same_figures(tmp_path):
    outputs = ["-o", tmp_path / "a.json", "-o", tmp_path / "a.png"]
    printed = run("bench", "-m", "luminance", "--sample", 4, "--device", "cpu", *outputs).stdout
    record = json.loads((tmp_path / "a.json").read_text())
    assert printed.startswith("4 images from generated JPEG files") and f"The limit is {record['limit']}." in printed
    rows = {line[:20].split("  ")[0]: line.split() for line in printed.splitlines()}
    assert list(record["stages"]) == FROM_FILES and record["settings"]["metrics"] == ["luminance"]
    for name, rate in record["stages"].items():
        assert float(rows[name][1].replace(",", "")) == pytest.approx(rate, rel=0.01)
    assert Image.open(tmp_path / "a.png").width == 2160
