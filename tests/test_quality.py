"""The faults of an image, its compressed size and its hashes."""

import io

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image, ImageFilter
from sklearn.metrics import roc_auc_score

import pixmetrics as pm
from pixmetrics.kernels import reference
from pixmetrics.results.reading import Result
from pixmetrics.synthetic import dead_leaves, noise
from tests.checks import KINDS, flat


def saved(image, format="JPEG", **keywords):
    Image.fromarray(image).save(file := io.BytesIO(), format, **keywords)
    return file.getvalue()


def as_jpeg(image, quality):
    return np.asarray(Image.open(io.BytesIO(saved(image, quality=quality))))


def bits_apart(a, b):
    return np.unpackbits(a ^ b, axis=-1).sum(axis=-1, dtype=int)


@pytest.mark.parametrize("size", [64, "native"])
@pytest.mark.parametrize("shape", [(1, 1), (2, 90), (3, 3), (4, 5), (17, 17), (70, 601)])
def test_quality_and_hash_are_the_references(device, shape, size):
    images = np.stack([make(shape) for make in KINDS.values()])
    found = pm.measure(images, "quality, hash", size=size, device=device)
    for row, image in enumerate(images):
        prepared = reference.prepare(image, size)
        for name, value in (reference.quality(prepared) | {"blockiness": reference.blockiness(image)}).items():
            assert found[name][row] == pytest.approx(value, abs=1e-9, nan_ok=True), name
        np.testing.assert_array_equal(found["perceptual_hash"][row], reference.perceptual_hash(prepared))
        np.testing.assert_array_equal(found["miniature"][row], reference.miniature(prepared))


def test_known_faults():
    grain = np.random.default_rng(0).normal(128, 10, (256, 256, 1)).round().astype(np.uint8).repeat(3, 2)
    thirds = flat((256, 256), 0)
    thirds[64:], thirds[128:] = 255, (200, 100, 0)
    blocks = (np.indices((32, 32)).sum(axis=0) % 2 * 6).astype(np.uint8).repeat(8, 0).repeat(8, 1)
    blank, grain, thirds, blocks = pm.score([flat((256, 256), 90), grain, thirds, blocks], "quality").to_pylist()
    assert [blank[name] for name in ("blur", "blockiness", "noise", "flat_share", "is_grey")] == [1, 0, 0, 1, 1]
    assert grain["noise"] == pytest.approx(10, rel=0.02) and grain["flat_share"] == 0 and grain["is_grey"] == 1
    assert [thirds[name] for name in ("clipped_dark", "clipped_light", "is_grey")] == [0.25, 0.25, 0]
    assert thirds["flat_share"] == 252 / 256 and blocks["blockiness"] == 6 and grain["blockiness"] < 0.2


def test_faults_stand_apart_from_real_photographs(data):
    clean = [np.asarray(Image.open(file).convert("RGB")) for file in sorted((data / "imagenet").iterdir())[::3]]
    spoiled = {
        "blur": [np.asarray(Image.fromarray(image).filter(ImageFilter.GaussianBlur(3))) for image in clean],
        "blockiness": [as_jpeg(image, 10)[3:, 5:] for image in clean],  # wherever the grid then lies
        "flat_share": [as_jpeg(flat((300, 300), level), 75) for level in (0, 128, 255)],
    }
    usual = pm.measure(clean, "quality")
    for name, images in spoiled.items():
        values = np.concatenate([usual[name], pm.measure(images, "quality")[name]])
        assert roc_auc_score(np.arange(len(values)) >= len(clean), values) >= 0.99, name


def test_what_precedes_the_resize_is_the_same_by_every_route(tmp_path, device):
    images = np.stack([as_jpeg(dead_leaves((90, 120), 200, seed=seed), 10) for seed in range(3)])
    for number, image in enumerate(images):
        (tmp_path / f"{number}.png").write_bytes(saved(image, "PNG"))
    planar = images.transpose(0, 3, 1, 2).copy() / np.float32(255)
    columns = ["blockiness", "content_hash", "perceptual_hash"]
    tables = [
        pm.score(source, "quality, hash", size=32, device=device, workers=1, **keywords).select(columns)
        for source, keywords in [(tmp_path, {}), (images, {}), (list(images), {}), (planar, {"value_range": (0, 1)})]
    ]
    assert all(table.to_pylist() == tables[0].to_pylist() for table in tables)
    assert tables[0]["blockiness"].to_pylist() == pytest.approx(list(map(reference.blockiness, images)))


def test_blockiness_is_null_once_the_first_pixels_are_gone(tmp_path):
    for name, shape in {"a.png": (90, 120), "b.png": (32, 32)}.items():
        (tmp_path / name).write_bytes(saved(noise(shape), "PNG"))
    pm.pack(sorted(tmp_path.iterdir()), tmp_path / "pack", pixels=True, size=32)
    shrunk, whole = pm.score(tmp_path / "pack", "quality", size=32)["blockiness"].to_pylist()
    assert shrunk is None and whole == pytest.approx(reference.blockiness(noise((32, 32))))
    scaled = pm.score([saved(noise((300, 300)))], "quality", size=32, options={"image": {"jpeg": "scaled"}})
    assert scaled["blockiness"].null_count == 1 and scaled["blur"].null_count == 0


def test_the_content_hash_sees_every_pixel_and_the_shape():
    image = noise((40, 60))
    touched = image.copy()
    touched[0, 0, 0] ^= 1  # outside the central square
    table = pm.score([saved(image, "PNG"), saved(image, "BMP"), touched, image.reshape(60, 40, 3), b"junk"], "hash")
    hashes = table["content_hash"].to_pylist()
    assert hashes[0] == hashes[1] and len(set(hashes[1:4])) == 3 and hashes[4] is None
    assert [len(bytes.fromhex(table[name][0].as_py())) for name in ("content_hash", "perceptual_hash")] == [16, 32]
    assert pm.score([b"junk"], "hash").schema.field("content_hash").type == pa.string()


def test_hashes_are_not_measures():
    table = pm.score([flat((9, 9), 7)], "hash, luminance")
    assert table["perceptual_hash"][0].as_py() == "0" * 64
    assert Result(table).measures == ["luminance", "luminance_sd"]


def test_copies_have_near_hashes_and_strangers_far_ones(data):
    images = [Image.open(file).convert("RGB") for file in sorted((data / "imagenet").iterdir())[::4]]
    copies = [as_jpeg(np.asarray(image.resize((image.width // 2, image.height // 2))), 50) for image in images]
    first, second = (pm.measure(group, "hash")["perceptual_hash"] for group in (images, copies))
    distances = bits_apart(first[:, None], second)
    assert distances.diagonal().max() <= 24 and distances[~np.eye(len(images), dtype=bool)].min() >= 80


def test_compressed_sizes_are_pillows(device):
    images = np.stack([flat((256, 256), 9), dead_leaves((256, 256), 400), noise((256, 256))])
    found = pm.measure(images, "compression", device=device)
    for name, format in {"jpeg_ratio": "JPEG", "png_ratio": "PNG"}.items():
        np.testing.assert_array_equal(found[name], [len(saved(image, format)) / image.size for image in images])
    assert found["png_ratio"][0] < 0.01 and found["png_ratio"][2] == pytest.approx(1, abs=0.01)


def test_no_jpeg_is_that_long():
    found = pm.measure(flat((1, 65_501), 0), "compression", size="native")
    assert np.isnan(found["jpeg_ratio"][0]) and found["png_ratio"][0] < 0.01


def test_a_report_recognises_images_by_what_preceded_the_resize(tmp_path):
    for seed in range(3):
        (tmp_path / f"{seed}.jpg").write_bytes(saved(dead_leaves((90, 120), 200, seed=seed), quality=10))
    pm.report(pm.score(tmp_path, "quality, hash"), output=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "data:image/jpeg" in page and "blocks of JPEG" in page


def test_a_null_run_summarises_all_but_the_hashes(tmp_path):
    (tmp_path / "a.png").write_bytes(saved(dead_leaves((40, 40), 20), "PNG"))
    null = pm.null(tmp_path / "a.png", "pixels", 3, "hash, luminance", size=32)
    assert null.summary["metric"].to_pylist() == ["luminance", "luminance_sd"]
