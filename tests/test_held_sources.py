"""Data as people already have it: frames, data sets, lists of paths, patterns and Dask arrays."""

import dask.array
import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import pixmetrics as pm

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 16, 16, 3), np.uint8)
NAMES = ["a/0.png", "a/1 é.png", "a/2.png", "b/3.png", "b/c/4.png", "b/c/5,x.png"]


def scored(images, **keywords):
    return pm.score(images, "luminance", size=16, **keywords)


def values(images, **keywords):
    return scored(images, **keywords)["luminance"].to_pylist()


@pytest.fixture(scope="module")
def expected():
    return values(PIXELS)


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, pixels in zip(NAMES, PIXELS, strict=True):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "photos" / name)
    return [tmp_path / "photos" / name for name in NAMES]


def test_frames_of_paths_or_images(paths, expected):
    pandas, polars = pytest.importorskip("pandas"), pytest.importorskip("polars")
    names, labels = [f"photos/{name}" for name in NAMES], list("uvwxyz")
    for frame in (
        pa.table({"file": names, "label": labels}),
        pa.table({"picture": [path.read_bytes() for path in paths], "file": names, "label": labels}),
        pandas.DataFrame({"file": paths, "label": pandas.Categorical(labels)}, index=labels),
        polars.DataFrame({"file": names, "label": labels}),
    ):
        found = scored(frame, keep="label")
        assert (found["luminance"].to_pylist(), found["label"].to_pylist()) == (expected, labels)
    assert values(pa.table({"file": NAMES}), root="photos") == expected
    for cells in list(PIXELS), [Image.fromarray(pixels) for pixels in PIXELS]:
        assert values(pandas.DataFrame({"label": labels, "image": cells})) == expected
    gaps = scored(pa.table({"file": [names[0], None, "gone.png", names[0]]}))
    assert gaps["luminance"].to_pylist() == [expected[0], None, None, expected[0]] and len(gaps["id"].unique()) == 4
    with pytest.raises(pm.PixmetricsError, match="several columns of paths"):
        scored(pa.table({"left": names, "right": names[::-1]}))
    assert values(pa.table({"left": names, "right": names[::-1]}), column="right") == expected[::-1]
    with pytest.raises(pm.PixmetricsError, match="no column of images"):
        scored(pandas.DataFrame({"label": labels}))


def test_a_dataset_is_read_as_its_user_sees_it(paths, expected):
    datasets = pytest.importorskip("datasets")
    data = datasets.Dataset.from_dict({"img": list(map(str, paths)), "n": range(6)}).cast_column(
        "img", datasets.Image()
    )
    found = scored(data.select([4, 1, 2]).rename_column("n", "k"), keep="k")
    assert found["k"].to_pylist() == [4, 1, 2] and found["luminance"].to_pylist() == [expected[k] for k in (4, 1, 2)]
    whitened = data.with_transform(lambda batch: {"img": [Image.new("L", (16, 16), 255) for _ in batch["img"]]})
    assert values(whitened) == [100] * 6
    arrays = data.add_column("pixels", PIXELS[::-1].tolist()).with_format("numpy")
    assert values(arrays, column="pixels", value_range=(0, 255)) == expected[::-1]
    with pytest.raises(pm.PixmetricsError, match=r"has splits \(train\)"):
        scored(datasets.DatasetDict(train=data))


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("photos/list.txt", "# mine\r\n" + "\r\n\r\n".join(NAMES), "utf-16"),
        ("photos/list.txt", "\n".join(f"./photos/{name}" for name in NAMES), "utf-8"),
        ("photos/list.csv", "label;path\n" + "\n".join(f"cat;{name}" for name in NAMES), "cp1252"),
    ],
)
def test_a_file_that_lists_paths(paths, expected, tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert values(name) == expected
    assert pm.score_corpus(name, "out", "luminance", size=16).rows == 6


def test_in_a_list_a_missing_image_is_one_failure_and_a_repeat_is_read_once(paths, expected, tmp_path):
    (tmp_path / "list.csv").write_text(f"{paths[1]}\ngone.png\n{paths[1]}\n")
    assert values("list.csv") == [expected[1], None]
    with pytest.raises(pm.PixmetricsError, match="replace an input"):
        scored("list.csv", output="list.csv")


def test_a_pattern(paths, expected, tmp_path):
    (tmp_path / "photos/b/notes.md").touch()
    for pattern in "photos/**/*.png", "photos/*", "photos/**", "photos/[ab]":
        found = scored(pattern)
        assert (found["id"].to_pylist(), found["luminance"].to_pylist()) == (NAMES, expected)
    assert scored(tmp_path / "photos/*/?.png")["id"].to_pylist() == ["a/0.png", "a/2.png", "b/3.png"]
    with pytest.raises(pm.PixmetricsError, match="no image or shard fits"):
        scored("photos/*.jpg")
    paths[0].rename("[0].png")
    assert values("[0].png") == expected[:1]


def test_numpy_files(tmp_path, expected):
    np.save(tmp_path / "a.npy", PIXELS)
    np.savez(tmp_path / "b.npz", images=PIXELS, labels=np.arange(6))
    assert values(tmp_path / "a.npy") == values(tmp_path / "b.npz") == expected


@pytest.mark.parametrize("pixels", [PIXELS, PIXELS.transpose(0, 3, 1, 2), PIXELS[..., 0], PIXELS[0], PIXELS[0, ..., 0]])
def test_a_dask_array_gives_what_numpy_does_however_it_is_cut(pixels):
    array = dask.array.from_array(pixels, 3)
    assert scored(array).equals(scored(pixels), check_metadata=True)
    assert pm.measure(array, "luminance", size=16)["luminance"].tolist() == values(pixels)


def test_a_dask_array_is_scored_on_the_cluster_and_no_pixels_come_back(expected):
    from distributed import Client, get_worker

    @pm.metric()
    def on_worker(planes):
        return np.full(len(planes.pixels), float(bool(get_worker().address)))

    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with Client(processes=False, n_workers=2, threads_per_worker=1, **local):
        found = pm.score(dask.array.from_array(PIXELS, (4, 16, 16, 3)).persist(), ["luminance", on_worker], size=16)
    assert found["luminance"].to_pylist() == expected and found["on_worker"].to_pylist() == [1] * 6
