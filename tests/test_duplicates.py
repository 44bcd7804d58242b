"""`duplicates`: planted copies are grouped, and nothing else is."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from PIL import Image, ImageEnhance

import pixmetrics as pm
from pixmetrics.curation import neighbours
from pixmetrics.results.output import write
from pixmetrics.synthetic import dead_leaves
from tests.commands import call


def compressed(image, quality=35):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


PLANTS = (
    compressed,
    lambda image: image.resize((image.width // 2, image.height // 2)),
    lambda image: ImageEnhance.Brightness(image).enhance(1.15),
    lambda image: image.convert("L"),
)


def leaves(seed):
    return Image.fromarray(dead_leaves((128, 128), 60, seed=seed))


def scored(images, metrics="hash"):
    return pm.score(images, metrics, size=64)


def column(table, name):
    return table[name].to_pylist()


def fingerprints(bits, miniatures):
    """A result as `hash` would make it, in which no two images have the same pixels."""
    count, digits = len(bits), np.packbits(bits, axis=1).tobytes().hex()
    return pa.table(
        {
            "id": [str(row) for row in range(count)],
            "content_hash": [f"{row:032x}" for row in range(count)],
            "perceptual_hash": [digits[64 * row : 64 * row + 64] for row in range(count)],
            "miniature": pa.FixedSizeListArray.from_arrays(miniatures.astype(np.uint8).ravel(), 256),
        }
    )


def embedded(vectors):
    return pa.table({"id": [str(row) for row in range(len(vectors))], "clip": list(vectors)})


@pytest.mark.filterwarnings("ignore::pixmetrics.PixmetricsWarning")
def test_planted_photographs_are_grouped_and_no_strangers_or_gabors(data):
    photographs = [Image.open(file).convert("RGB") for file in sorted((data / "imagenet").iterdir())]
    gabors = [Image.open(file) for file in sorted((data / "gabors").rglob("*.jpg"))]
    copies = [plant(image) for plant in PLANTS for image in photographs]
    groups = np.array(pm.duplicates(pm.score(photographs + copies + gabors, "hash"))["group"])
    truth = np.r_[np.tile(np.arange(125), 5), 125 + np.arange(len(gabors))]
    assert (groups[125:625].reshape(4, 125) == groups[:125]).mean(axis=1).min() >= 0.95
    assert not ((groups[:, None] == groups) & (truth[:, None] != truth)).any()


def test_the_best_copy_is_kept_and_failed_rows_stand_alone():
    small, grey, rough = PLANTS[1](leaves(0)), leaves(0).convert("L"), compressed(leaves(0), 15)
    table = scored([small, b"junk", leaves(1), grey, rough, leaves(0), b"junk", leaves(1)], "hash, quality")
    found = pm.duplicates(table)
    assert found.column_names[:4] == ["source", "id", "group", "keep"]
    assert column(found, "group") == [0, 1, 2, 0, 0, 0, 3, 2]
    assert column(found, "copies") == [3, 0, 1, 3, 3, 3, 0, 1]
    assert column(found, "original_id") == ["5", None, None, "5", "5", None, None, "2"]
    assert column(found, "keep") == found["original_id"].is_null().to_pylist()
    assert column(pm.duplicates(table, method="exact"), "copies") == [0, 0, 1, 0, 0, 0, 0, 1]


def test_blank_images_and_stimuli_of_other_contrasts_are_not_copies():
    wave = np.sin(np.add.outer(np.arange(64) / 5, np.arange(64) / 9))
    images = [np.full((64, 64), level, np.uint8) for level in (0, 90, 100, 90)]
    images += [(128 + contrast * wave).astype(np.uint8) for contrast in (25, 50, 100)]
    assert column(pm.duplicates(scored(images)), "group") == [0, 1, 2, 1, 3, 4, 5]


def test_the_ends_of_a_morph_are_not_joined_through_its_steps():
    ends = leaves(0), leaves(1)
    table = scored([Image.blend(*ends, share) for share in np.linspace(0, 1, 60)])
    found, miniatures = pm.duplicates(table), np.array(column(table, "miniature"))
    assert 3 < sum(column(found, "keep")) < 20
    for row, original in enumerate(column(found, "original_id")):
        assert np.corrcoef(miniatures[[row, int(original or row)]])[0, 1] >= 0.985


def test_only_leaks_are_found_against_another_set():
    test = scored([leaves(0), leaves(5), compressed(leaves(1)), leaves(5), leaves(1), b"junk"])
    train = scored([leaves(2), PLANTS[1](leaves(1)), leaves(0), leaves(0), b"junk"])
    found = pm.duplicates(test, against=train)
    assert column(found, "original_id") == ["2", None, "1", None, "1", None]
    assert column(found, "keep") == [False, True, False, True, False, True]
    assert column(found, "copies") == [1, 0, 2, 0, 2, 0]


def test_the_search_reaches_the_limit_of_bits_among_many_rows_and_crowds():
    random = np.random.default_rng(0)
    bits, miniatures = random.random((3000, 256)) < 0.5, random.integers(0, 256, (3000, 256))
    bits[2700:] = bits[2700] ^ (random.random((300, 256)) < 0.02)  # a family of stimuli, which only miniatures divide
    flips = random.random((3000, 256)).argsort(axis=1) < np.repeat([32, 33, 4], [2000, 700, 300])[:, None]
    crowd = bits[0] ^ (random.random((500, 256)) < 0.02)
    table = fingerprints(np.r_[bits, bits ^ flips, crowd], np.r_[miniatures, miniatures, miniatures[[0] * 500]])
    expected = np.r_[np.arange(3000), np.arange(2000), 3000 + np.arange(700), np.arange(2700, 3000), [0] * 500]
    np.testing.assert_array_equal(pm.duplicates(table)["group"], expected)


def test_embeddings_find_what_stands_out_from_its_neighbours(device, monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", 40)
    originals, changes = np.random.default_rng(0).normal(size=(2, 100, 200))
    originals[70:] = originals[70] + 0.25 * originals[:30] + 0.25 * changes[70:]
    originals[:30] = changes[30:60]  # so the last thirty are a family, at cosines of about 0.9
    vectors = [*originals, *(originals + 0.35 * changes)[:20], *(2 * originals[[99] * 90]), None, np.zeros(200)]
    found = pm.duplicates(embedded(vectors), device=device)
    assert column(found, "group") == [*range(100), *range(20), *[99] * 90, 100, 101]
    leaks = pm.duplicates(embedded(vectors[100:103]), embedded(vectors[1:5]), device=device)
    assert column(leaks, "original_id") == [None, "0", "1"]


def test_with_hashes_a_network_is_believed_only_about_images_of_different_sizes():
    table = scored([leaves(0), leaves(1), leaves(0).crop((0, 0, 100, 100))])
    table = table.append_column("clip", [[[1.0, 0.0], [1.0, 0.2], [1.0, 0.1]]])
    for method, groups in {"auto": [0, 1, 0], "hash": [0, 1, 2], "embedding": [0, 0, 0]}.items():
        assert column(pm.duplicates(table, method=method, embedding="clip"), "group") == groups


def test_a_csv_file_gives_what_its_table_gives(tmp_path):
    write(table := scored([leaves(0), b"junk", leaves(1), compressed(leaves(0))]), tmp_path / "s.csv")
    assert pm.duplicates(tmp_path / "s.csv").to_pylist() == pm.duplicates(table).to_pylist()


def test_bad_input_is_refused():
    table = scored([leaves(0)])
    for result, keywords, message in [
        (scored([leaves(0)], "luminance"), {}, "-m hash"),
        (table, {"method": "embedding"}, "-m fc6"),
        (table, {"method": "near"}, "method must be"),
        (table, {"against": pm.score([leaves(0)], "hash", size=32)}, "score them alike"),
        (table.set_column(5, "content_hash", [["1.5E+31"]]), {}, "hexadecimal"),
        (embedded([[np.nan, 1]]), {}, "missing or infinite"),
    ]:
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.duplicates(result, **keywords)


def test_the_commands(tmp_path):
    pa.parquet.write_table(scored([leaves(0), leaves(1), compressed(leaves(0))]), result := tmp_path / "s.parquet")
    done = call("duplicates", result, "--where", "id <> '1'")
    assert column(pa.csv.read_csv(io.BytesIO(done.stdout.encode())), "keep") == [True, False]
    assert "1 of 2 images" in done.stderr
    np.save(points := tmp_path / "points.npy", np.random.default_rng(0).normal(size=(30, 4)))
    assert column(pa.csv.read_csv(io.BytesIO(call("distance", points, points).stdout.encode())), "recall") == [1]
