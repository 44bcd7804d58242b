"""Analyses of results that have tiles, surrogates, masks, failed rows or joined columns."""

import numpy as np
import PIL
import pyarrow as pa
import pytest
from PIL import Image

import pixmetrics as pm
from pixmetrics.metrics.quality import compression
from pixmetrics.synthetic import dead_leaves

IMAGES = np.stack([dead_leaves((32, 32), 60, seed=seed) for seed in range(12)])
PLACES = {
    "tiles": {"tile_row": np.arange(16) // 4, "tile_column": np.arange(16) % 4},
    "surrogates": {"surrogate": np.arange(16)},
}
repeated = pytest.mark.parametrize("kind", PLACES)


def scored(metrics="luminance", images=IMAGES, size=32, **keywords):
    return pm.score(images, metrics, size=size, device="cpu", **keywords)


def disc(radius):
    return {"x": 16, "y": 16, "radius": radius}


def rows_that_resemble_their_image(kind, seed, shift=0):
    """Twenty images with sixteen rows each."""
    random = np.random.default_rng(seed)
    vectors = (random.normal(size=(20, 1, 100)) + 0.5 * random.normal(size=(20, 16, 100)) + shift).reshape(-1, 100)
    places = {name: np.tile(values, 20) for name, values in PLACES[kind].items()}
    return pa.table({"id": np.arange(20).repeat(16).astype(str), **places, "x": vectors[:, 0], "fc6": list(vectors)})


@repeated
def test_each_image_counts_once_in_a_comparison_and_a_summary(kind, caplog):
    a, b = (rows_that_resemble_their_image(kind, seed) for seed in (0, 1))
    medians = ({"x": np.median(table["x"].to_numpy().reshape(20, 16), axis=1)} for table in (a, b))
    assert pm.compare(a, b).to_pylist() == pm.compare(*medians).to_pylist()
    assert pm.summary(a)["x_n"].to_pylist() == [20]
    assert f"The {kind} of one image are not independent" in caplog.text


@repeated
def test_percentiles_still_say_which_row_of_its_image_each_is(kind):
    table = rows_that_resemble_their_image(kind, 0)
    assert pm.percentiles(table, table).drop_columns("x") == table.drop_columns(["x", "fc6"])


@repeated
def test_an_ensemble_has_only_the_units_that_differ_between_the_images(kind):
    targets = rows_that_resemble_their_image(kind, 0, shift=3 * (np.arange(100) < 2))
    assert pm.Ensemble.choose(targets, rows_that_resemble_their_image(kind, 1)).units == [0, 1]


@repeated
def test_the_halves_of_a_set_are_as_far_apart_as_two_sets_of_its_kind(kind):
    (row,) = pm.distance(*(rows_that_resemble_their_image(kind, seed) for seed in (0, 1)), device="cpu").to_pylist()
    assert row["frechet"] < row["frechet_halves"] < 2 * row["frechet"]
    assert row["coverage_halves"] == row["coverage"] == 0


def test_the_tiles_of_one_image_have_no_halves():
    tiles = rows_that_resemble_their_image("tiles", 0)
    (row,) = pm.distance(tiles, tiles[:16], device="cpu").to_pylist()
    assert (row["n_b"], row["frechet_halves"], row["columns_ks_halves"]) == (16, None, [None])


@pytest.mark.parametrize("method", ["exact", "hash"])
def test_no_leak_is_missed_because_the_sets_were_scored_differently(method):
    for keywords, message in [
        ({"tiles": 2}, "whole images"),
        ({"mask": disc(10)}, "with masks"),
        ({"options": {"image": {"background": 0}}}, "background"),
    ]:
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.duplicates(scored("hash"), scored("hash", **keywords), method=method)


def test_exact_copies_are_found_at_any_size():
    assert not any(pm.duplicates(scored("hash"), scored("hash", size=16), method="exact")["keep"].to_pylist())


def test_a_list_that_is_no_embedding_makes_no_copies():
    @pm.metric(pm.Column("profile", vector=True))
    def profile(planes):
        return planes.lightness.mean(axis=2) + 1000

    images = [image[: 20 + k] for k, image in enumerate(IMAGES)]
    boxes = pa.table({"id": list(map(str, range(12))), "box": [[0.0, 0.0, 20.0 + k, 32.0] for k in range(12)]})
    with_boxes = scored(["hash", "luminance"], images, table=boxes)
    for table in with_boxes, scored(["hash", profile], images):
        assert all(pm.duplicates(table)["keep"].to_pylist())
    assert pm.distance(with_boxes, with_boxes, k=2)["frechet"].to_pylist() == [None]
    assert pm.distance(with_boxes, with_boxes, k=2, embedding="box")["n_a"].to_pylist() == [12]
    with pytest.raises(pm.PixmetricsError, match="no embeddings"):
        pm.similar(pm.similar(np.eye(4), np.eye(4), k=2), np.eye(2))


def test_masked_results_must_have_one_frame():
    with pytest.raises(pm.PixmetricsError, match="frame"):
        pm.compare(scored(mask=disc(8)), scored(mask=disc(8), frame="object"))


@pytest.mark.parametrize(
    "a, b, note",
    [
        ({"mask": disc(8)}, {}, "Masks were used only for A."),
        ({"mask": disc(6)}, {"mask": disc(12)}, "The masks differ much in size"),
        ({"mask": disc(6), "frame": "object"}, {"mask": disc(12), "frame": "object"}, "is 11 in A and 21 in B"),
        ({"mask": disc(11)}, {"mask": disc(12)}, ""),
    ],
)
def test_unlike_masks_are_noted(a, b, note, caplog):
    results = scored(**a), scored(**b)
    caplog.clear()
    pm.compare(*results)
    assert note in caplog.text if note else not caplog.text


def test_a_failed_row_is_left_out_of_joined_columns_too():
    table = scored(images=[*IMAGES, b"junk"], table={"id": list(map(str, range(13))), "rating": list(range(13))})
    (row,) = pm.compare(table, table, metrics="rating").to_pylist()
    assert (row["n_a"], row["left_out_a"], row["median_a"]) == (12, 1, 5.5)
    assert pm.summary(table, metrics="rating")["rating_n"].to_pylist() == [12]


def test_a_measure_called_error_is_not_counted_as_failures(caplog):
    pm.compare({"x": [1, 2, 3], "error": [0.1, 0.2, 0.3]}, {"x": [2, 3, 4], "error": [0.1, 0.2, 0.3]})
    assert "does not record" in caplog.text and "Failed" not in caplog.text


def test_sizes_from_two_releases_of_pillow_are_not_mixed(tmp_path, monkeypatch):
    Image.fromarray(IMAGES[0]).save(tmp_path / "a.png")

    with monkeypatch.context() as patch:
        patch.setitem(vars(compression), "edition", compression.edition.replace(PIL.__version__, "9.0.0"))
        old = scored("compression, luminance")
        pm.score_corpus(tmp_path / "a.png", tmp_path / "scores", "compression", size=32, device="cpu")
    assert pm.compare(old, scored("compression, luminance"), metrics="luminance")["p"].to_pylist() == [1, 1]
    with pytest.raises(pm.PixmetricsError, match=r"Pillow 9\.0\.0"):
        pm.compare(old, scored("compression"))
    with pytest.raises(pm.PixmetricsError, match=r"Pillow 9\.0\.0"):
        pm.score_corpus(tmp_path / "a.png", tmp_path / "scores", "compression", size=32, device="cpu")


def test_failed_rows_with_no_label_make_no_group():
    table = scored(images=[b"junk", *IMAGES], table={"id": list(map(str, range(1, 13))), "kind": list("ab") * 6})
    (row,) = pm.compare(table, by="kind", metrics="luminance_sd").to_pylist()
    assert (row["group_a"], row["n_a"], row["group_b"], row["n_b"]) == ("a", 6, "b", 6)


def test_percentiles_are_compared_only_if_they_are_of_one_reference():
    table = scored()
    assert pm.compare(pm.percentiles(table[:6], table), pm.percentiles(table[6:], table))["n_a"].to_pylist() == [6, 6]
    with pytest.raises(pm.PixmetricsError, match="reference"):
        pm.compare(pm.percentiles(table, table), pm.percentiles(table, table[:4]))


def test_a_missing_column_is_told_with_its_metric():
    with pytest.raises(pm.PixmetricsError, match="has no column blur: score with -m quality"):
        pm.summary(scored(), metrics="blur")
