"""A row for each tile."""

import dask.array
import numpy as np
import pytest
from PIL import Image

import pixmetrics as pm
from pixmetrics.kernels import reference
from pixmetrics.results.reading import Result
from pixmetrics.synthetic import dead_leaves
from tests.commands import call


@pytest.mark.parametrize(
    "shape, size, side", [((300, 400), 256, 256), ((128, 140), 256, 128), ((128, 128), "native", 128)]
)
def test_each_tile_is_scored_as_it_is_and_never_enlarged(shape, size, side, device):
    image = dead_leaves(shape, 500)
    table = pm.score(image, "all", tiles=(2, 4), size=size, device=device)
    assert table.column_names[:7] == ["source", "id", "error", "width", "height", "tile_row", "tile_column"]
    assert table["tile_row"].to_pylist() == [0] * 4 + [1] * 4 and table["tile_column"].to_pylist() == [0, 1, 2, 3] * 2
    tile = reference.prepare(image, side)[side // 2 :, side // 2 : 3 * side // 4]
    for name, value in pm.measure(tile, "all", size="native", device=device).items():
        np.testing.assert_allclose(table[name][6].as_py(), value[0], rtol=1e-9, err_msg=name)


def test_arrays_have_an_axis_for_rows_and_one_for_columns():
    images = np.kron(np.arange(12, dtype=np.uint8).reshape(2, 2, 3) * 20, np.ones((5, 7), np.uint8))
    found = pm.measure(images, "luminance, complexity", tiles="2x3", size="native")
    assert found["complexity_levels"].shape == (2, 2, 3, 9)
    assert (np.diff(found["luminance"].ravel()) > 0).all()
    assert pm.measure(images[:0], "luminance", tiles=2)["luminance"].shape == (0, 2, 2)
    chunked = pm.score(
        dask.array.from_array(images[..., None], (1, 10, 21, 1)), "luminance", tiles="2x3", size="native"
    )
    assert chunked["id"].to_pylist() == ["0"] * 6 + ["1"] * 6
    np.testing.assert_array_equal(chunked["luminance"], found["luminance"].ravel())


def test_tiles_outside_a_mask_are_null():
    mask = np.zeros((64, 64), bool)
    mask[:32, :48] = True
    table = pm.score(dead_leaves((64, 64), 50), "default, hash", tiles=2, mask=mask, size="native")
    assert table["region_area"].to_pylist() == [1, 0.5, 0, 0] and table["error"].null_count == 4
    for name in "luminance", "parts", "region_x":
        assert table[name].is_valid().to_pylist() == [True, True, False, False]


@pytest.mark.parametrize("tiles", [0, "4 by 4", (2, -1), (1, 2, 3), 65, 2.5])
def test_refusals(tiles):
    with pytest.raises(pm.PixmetricsError, match="tiles"):
        pm.score(np.zeros((8, 8), np.uint8), tiles=tiles)


def test_a_folder_of_tiles_grows(tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for name, side in ("b", 40), ("c", 1):
        Image.fromarray(dead_leaves((side, side), 20)).save(photos / f"{name}.png")
    assert pm.score_corpus(photos, tmp_path / "out", "luminance", tiles=2).failed == 4
    Image.fromarray(dead_leaves((50, 50), 20)).save(photos / "d.png")
    (tmp_path / "kinds.csv").write_text("id,kind\nb,x\nc,x\nd,y\n")
    flags = "-m", "luminance,entropy", "--tiles", "2x2", "--table", tmp_path / "kinds.csv"
    assert "Scored 8 tiles" in call("score", photos, "-o", f"{tmp_path}/out/", *flags).stderr
    expected = pm.score(photos, "luminance, entropy", tiles=2, table=tmp_path / "kinds.csv")
    assert Result(tmp_path / "out").read().to_pylist() == expected.to_pylist()
    assert "fewer than the tiles" in expected["error"][4].as_py()
    assert "tile_row" not in Result(expected).measures
    with pytest.raises(pm.PixmetricsError, match="begun with tiles"):
        pm.score_corpus(photos, tmp_path / "out", "luminance, entropy")


def test_pixels_that_were_enlarged_when_packed_give_no_tiles(tmp_path):
    for side in 16, 48:
        Image.fromarray(dead_leaves((side, side), 20)).save(tmp_path / f"{side}.png")
    with pytest.warns(pm.PixmetricsWarning):
        pm.pack(tmp_path, tmp_path / "pixels", pixels=True, size=32, timeout=0)
    packed, plain = (pm.score(tmp_path / name, "luminance", tiles=2, size=32) for name in ("pixels", "48.png"))
    assert "enlarged" in str(packed["error"][0]) and packed["luminance"][4:] == plain["luminance"]
