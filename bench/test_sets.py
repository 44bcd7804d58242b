"""Grouping hashes, finding planted copies, and distances between large sets."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from threadpoolctl import threadpool_limits

import pixmetrics as pm
from bench.commands import peak_memory
from bench.conftest import TABLES, TIMES
from pixmetrics.core.threads import cores
from tests.test_duplicates import PLANTS, fingerprints

pytestmark = pytest.mark.slow

HASHES = "pixmetrics duplicates, the whole command"


def features(count, dimensions, seed):
    random = np.random.default_rng(seed)
    mixing = np.random.default_rng(9).standard_normal((32, dimensions), np.float32) / 6
    values = (random.standard_normal((count, 32), np.float32) + seed / 10) @ mixing
    values += random.standard_normal(values.shape, np.float32) / 10
    return values.clip(0, out=values)


@pytest.mark.parametrize("count", [100_000, 1_000_000])
def test_grouping_hashes(race, count, tmp_path):
    """A tenth are copies, about 12 bits from their originals. The other hashes are less varied than random bits."""
    random, copies = np.random.default_rng(0), count // 10
    bits = random.integers(0, 100, (count, 256), np.uint8) < np.linspace(25, 75, 256).astype(np.uint8)
    miniatures = random.integers(0, 256, (count, 256), np.uint8)
    bits[-copies:], miniatures[-copies:] = bits[:copies] ^ (random.random((copies, 256)) < 0.045), miniatures[:copies]
    table = fingerprints(bits, miniatures).replace_schema_metadata(pm.score([b""], "hash").schema.metadata)
    pq.write_table(table, result := tmp_path / "hashes.parquet", row_group_size=1 << 16)
    output = tmp_path / "copies.parquet"
    peak = race(HASHES, f"{count:,} hashes", lambda: peak_memory("duplicates", result, "-o", output), rounds=1)
    TIMES[f"  peak memory for {count:,} hashes: {peak:.0f} MB"] = {}
    np.testing.assert_array_equal(pq.read_table(output)["group"], np.arange(count) % (count - copies))
    assert peak < 2000


@pytest.mark.parametrize("contender", ["pixmetrics", "prdc"])
@pytest.mark.parametrize("dimensions", [512, 2048])
def test_ten_thousand_against_ten_thousand(race, dimensions, contender, device):
    """prdc gives four of the six measures, and no halves."""
    from prdc import compute_prdc

    a, b = features(10_000, dimensions, 1), features(10_000, dimensions, 0)
    function = (lambda: compute_prdc(b, a, 5)) if contender == "prdc" else lambda: pm.distance(a, b, device=device)
    pm.distance(a[:20], b[:20], device=device)
    with threadpool_limits(1 if contender == "prdc" else cores()):  # prdc starts threads of its own
        race(f"distance, 10,000 against 10,000 of {dimensions} dimensions, {device}", contender, function, rounds=1)


def test_fifty_thousand_against_fifty_thousand(race, tmp_path):
    files = [tmp_path / f"{seed}.npy" for seed in (1, 0)]
    for file in files:
        np.save(file, features(50_000, 2048, int(file.stem)))
    work = "pixmetrics distance, 50,000 against 50,000 of 2048 dimensions"
    peak = race(work, "whole command", lambda: peak_memory("distance", *files), rounds=1)
    TIMES[f"  peak memory for 50,000 against 50,000: {peak:.0f} MB"] = {}
    assert peak < 2000


@pytest.mark.filterwarnings("ignore::pixmetrics.PixmetricsWarning")
def test_planted_copies(data):
    """It downloads a network."""
    plants = dict(zip(("JPEG of quality 35", "half the size", "15% brighter", "grey"), PLANTS, strict=True))
    plants["a tenth cut from two sides"] = lambda i: i.crop((0, 0, i.width * 0.9, i.height * 0.9))
    plants["a tenth cut from all sides"] = lambda i: i.crop(tuple(np.multiply(i.size * 2, [0.1, 0.1, 0.9, 0.9])))
    photographs = [Image.open(file).convert("RGB") for file in sorted((data / "imagenet").iterdir())]
    gabors = [Image.open(file) for file in sorted((data / "gabors").rglob("*.jpg"))]
    images = photographs + [plant(image) for plant in plants.values() for image in photographs]
    network = {"model": "timm/resnet18.a1_in1k", "layer": "global_pool"}
    table = pm.score(images + gabors, "hash, quality, fc6", options={"fc6": network})
    truth = np.r_[np.arange(len(images)) % len(photographs), len(images) + np.arange(len(gabors))]
    lines = TABLES["copies that are grouped with their originals"] = [", ".join(plants)]
    for method in "hash", "embedding", "auto":
        groups = np.array(pm.duplicates(table, method=method)["group"])
        originals, *copies = groups[: len(images)].reshape(-1, len(photographs))
        lines.append(f"{method:10}" + "".join(f"{share:6.0%}" for share in (copies == originals).mean(axis=1)))
        assert not ((groups[:, None] == groups) & (truth[:, None] != truth)).any(), method
    repeated = pm.distance(table.take(pa.array([0] * 300)), table[: len(photographs)])
    assert repeated["recall"][0].as_py() == 0
