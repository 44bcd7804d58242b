"""Shards as other tools write them, and as pack does."""

import io
import json
import tarfile
import zipfile

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from PIL import Image

import pixmetrics as pm
from pixmetrics.corpus import pack, scores
from pixmetrics.pipeline.settings import Settings
from pixmetrics.sources.base import Bookmark
from pixmetrics.sources.inputs import Inputs
from pixmetrics.sources.storage import public
from pixmetrics.synthetic import dead_leaves
from tests.commands import call

COUNT = 150
PIXELS = np.random.default_rng(0).integers(0, 256, (COUNT, 12, 16, 3), np.uint8)
NAMES = [f"22.{row:03}.png" for row in range(COUNT)]
LABELS = list(range(COUNT))


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


FILES = list(map(png, PIXELS))
QUICK = {"metrics": "color", "size": "native"}


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(scores, "_FEWEST_ROWS", 23)  # so that parts start inside batches and row groups


def scored(source, tmp_path, **keywords):
    """The table of a resumable job, which must equal that of one in memory."""
    whole = pm.score(source, **QUICK | keywords)
    pm.score_corpus(source, tmp_path / "out", **QUICK | keywords)
    assert pq.read_table(tmp_path / "out").to_pylist() == whole.to_pylist()
    return whole


def check(source, tmp_path, ids=None, label="label"):
    table = scored(source, tmp_path, keep=label)
    same = ["height", "width", "chroma"]
    assert table.select(same).to_pydict() == pm.score(PIXELS, **QUICK).select(same).to_pydict()
    assert list(map(int, table[label].to_pylist())) == LABELS
    assert table["id"].to_pylist() == (ids or [f"{str(source).rpartition('/')[2]}#{row}" for row in LABELS])
    assert len(list((tmp_path / "out").glob("*.parquet"))) > 5
    return table


def write_stream(table, path, **options):
    with pa.ipc.new_stream(str(path), table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, 40)


WRITERS = {
    "stream.arrow": write_stream,
    "compressed stream.arrow": lambda table, path: write_stream(table, path, compression="zstd"),
    "file.feather": lambda table, path: pa.feather.write_feather(table, path, chunksize=40),
    "groups.parquet": lambda table, path: pq.write_table(table, path, row_group_size=40),
    "one group.parquet": pq.write_table,
}
PLANAR = np.ascontiguousarray(PIXELS.transpose(0, 3, 1, 2))
IMAGES = {
    "struct": pa.array(
        [{"bytes": data, "path": None} for data in FILES], pa.struct({"bytes": pa.binary(), "path": pa.string()})
    ),
    "binary": pa.array(FILES),
    "large binary": pa.array(FILES, pa.large_binary()),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(PIXELS),
    "planar tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(PLANAR),
    "swapped tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(PIXELS.swapaxes(1, 2).copy().swapaxes(1, 2)),
    "permuted tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(PLANAR.transpose(0, 2, 3, 1)),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("column", IMAGES)
def test_tables(name, column, tmp_path):
    WRITERS[name](pa.table({"label": LABELS, "picture": IMAGES[column]}), tmp_path / name)
    assert set(check(tmp_path / name, tmp_path)["source"].to_pylist()) == {str(tmp_path / name)}


def test_a_dictionary_that_changes_between_batches(tmp_path):
    batches = [
        pa.record_batch(
            {"label": pa.array(map(str, LABELS[k : k + 30])).dictionary_encode(), "image": FILES[k : k + 30]}
        )
        for k in range(0, COUNT, 30)
    ]
    write_stream(pa.Table.from_batches(batches), tmp_path / "a.arrow")
    check(tmp_path / "a.arrow", tmp_path)


@pytest.mark.parametrize("form", ["arrow", "parquet"])
def test_written_by_datasets(form, tmp_path):
    images = [{"bytes": data, "path": name} for data, name in zip(FILES, NAMES, strict=True)]
    datasets = pytest.importorskip("datasets")
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(COUNT))
    data = datasets.Dataset.from_dict({"image": images, "label": LABELS}, features)
    data.save_to_disk(tmp_path / "in", num_shards=3) if form == "arrow" else data.to_parquet(tmp_path / "in/a.parquet")
    check(tmp_path / "in", tmp_path, NAMES)


def write_tar(path):
    with pytest.importorskip("webdataset").TarWriter(str(path)) as writer:
        for name, data, label in zip(NAMES, FILES, LABELS, strict=True):
            writer.write({"__key__": name.removesuffix(".png"), "png": data, "cls": label, "json": {}})


def write_zip(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._a.png", b"litter")
        for name, data, label in zip(NAMES, FILES, LABELS, strict=True):
            archive.writestr(name, data)
            archive.writestr(name.replace("png", "cls"), f"{label}\n")


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.zip"])
def test_archives(name, tmp_path):
    (write_zip if name == "a.zip" else write_tar)(tmp_path / name)
    assert check(tmp_path / name, tmp_path, NAMES, "cls")["cls"].type == pa.int64()


def test_links_in_a_tar(tmp_path):
    write_tar(tmp_path / "a.tar")
    with tarfile.open(tmp_path / "a.tar", "a") as archive:
        for name, target in {"copy.png": NAMES[0], "gone.png": "nothing"}.items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.LNKTYPE, target
            archive.addfile(link)
    first, *_, copy, gone = scored(tmp_path / "a.tar", tmp_path).to_pylist()
    assert copy["chroma"] == first["chroma"]
    assert "not in the archive" in gone["error"]


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.zip", *WRITERS])
@pytest.mark.parametrize("kept", [0, 100, 20_480, -9000])
def test_a_shard_cut_short_is_reported(name, kept, tmp_path):
    path = tmp_path / name
    if name in WRITERS:
        WRITERS[name](pa.table({"image": FILES}), path)
    else:
        (write_zip if name == "a.zip" else write_tar)(path)
    path.write_bytes(path.read_bytes()[: kept - 10_240 * (kept < 0)])
    with pytest.raises(pm.PixmetricsError, match=f"{name} cannot be read"):
        pm.score(path, **QUICK)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("1.png 2.png 1.cls 2.cls", "beside its image"),
        ("1.png 1.cls a.tar", "further archives"),
    ],
)
def test_archives_whose_members_would_be_lost_are_refused(names, message, tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for name in names.split():
            archive.addfile(tarfile.TarInfo(name))
    with pytest.raises(pm.PixmetricsError, match=message):
        pm.score(tmp_path / "a.tar", keep="cls")


def test_an_added_shard_cannot_change_the_type_of_a_label(tmp_path):
    pq.write_table(pa.table({"image": FILES[:1], "label": [7]}), tmp_path / "a.parquet")
    pm.score_corpus(tmp_path, tmp_path / "out", keep="label", **QUICK)
    pq.write_table(pa.table({"image": FILES[:1], "label": ["007"]}), tmp_path / "b.parquet")
    with pytest.raises(pm.PixmetricsError, match="columns to keep differ"):
        pm.score_corpus(tmp_path, tmp_path / "out", keep="label", **QUICK)


def test_rows_with_a_path_or_with_nothing(tmp_path):
    (tmp_path / "a.png").write_bytes(FILES[0])
    paths = ["a.png", str(tmp_path / "a.png"), None, "gone.png", "memory://a.png", "notes.txt"]
    images = [{"bytes": FILES[0], "path": None}, *({"bytes": None, "path": path} for path in paths), None]
    pq.write_table(pa.table({"image": images}), tmp_path / "a.parquet")
    table = scored(tmp_path / "a.parquet", tmp_path)
    assert table["chroma"].to_pylist() == [table["chroma"][0].as_py()] * 3 + [None] * 5
    causes = ["no image", "No such file", "only a path", "only a path", "no image"]
    assert all(cause in error for cause, error in zip(causes, table["error"].to_pylist()[3:], strict=True))


def test_a_null_tensor(tmp_path):
    write_stream(pa.table({"image": IMAGES["tensor"].take([0, None, 2])}), tmp_path / "a.arrow")
    first, _, third = pm.score(PIXELS[:3], **QUICK)["chroma"].to_pylist()
    assert scored(tmp_path / "a.arrow", tmp_path)["chroma"].to_pylist() == [first, None, third]


def test_choosing_columns(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"left": FILES, "right": FILES[::-1], "id": NAMES, "width": LABELS}), path)
    mistakes = {
        "name one with --column": {},
        "only left, right": {"column": "id"},
        "no column 'x'": {"column": "left", "keep": "x"},
    }
    for message, keywords in mistakes.items():
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.score(path, **keywords)
    row = scored(path, tmp_path, column="right", keep=["width"]).to_pylist()[-1]
    assert (row["id"], row["width"], row["input_width"]) == (NAMES[-1], 16, COUNT - 1)
    assert row["chroma"] == pm.measure(PIXELS[0], **QUICK)["chroma"][0]


def test_the_same_name_in_two_shards(tmp_path):
    for name in ("a.tar", "b.tar"):
        write_tar(tmp_path / name)
    pm.pack(tmp_path, tmp_path / "packed")
    for source in ([tmp_path / "a.tar", tmp_path / "b.tar"], tmp_path / "packed"):
        table = pm.score(source, **QUICK)
        assert len(table.group_by(["source", "id"]).aggregate([])) == 2 * COUNT


def test_over_two_gigabytes_in_one_row_group_is_read_a_little_at_a_time(tmp_path):
    padded = pa.array([FILES[0] + bytes(1 << 20)] * 21)
    table = pa.table({"image": pa.chunked_array([padded] * 100)})
    pq.write_table(table, tmp_path / "a.parquet", compression="zstd", use_dictionary=False, write_batch_size=8)
    assert pq.read_metadata(tmp_path / "a.parquet").num_row_groups == 1
    held = []

    @pm.metric()
    def watched(planes):
        held.append(pa.total_allocated_bytes())
        return planes.pixels[:, 0, 0, 0]

    assert (
        pm.score(tmp_path / "a.parquet", watched, size="native")["watched"].to_pylist() == [PIXELS[0, 0, 0, 0]] * 2100
    )
    assert max(held) < 600e6


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    for seed in range(12):
        Image.fromarray(dead_leaves((100 + 20 * seed, 260), 200, seed=seed)).save(tmp_path / "in" / f"{seed:02}.jpg")
    (tmp_path / "in" / "05 broken.jpg").write_bytes(b"no")
    return tmp_path / "in"


def test_a_folder_and_its_packs_score_alike(folder, tmp_path):
    expected = pm.score(folder, "all").drop_columns("source")
    for flags in (["--shard-size", 0.05], ["--pixels", "--shard-size", 1]):
        shards = tmp_path / flags[0].strip("-")
        promise = call("pack", folder, "-o", shards, *flags).stderr.split()
        sizes = [path.stat().st_size for path in shards.glob("*.arrow")]
        assert len(sizes) > 2
        assert max(sizes) < 1.7 * min(sizes)
        assert float(promise[4]) * {"kB": 1e3, "MB": 1e6}[promise[5]] == pytest.approx(sum(sizes), rel=0.1)
        assert pm.score(shards, "all").drop_columns("source") == expected
    pm.pack(tmp_path / "shard-size", tmp_path / "again", pixels=True)
    assert pm.score(tmp_path / "again", "all").drop_columns("source") == expected


@pytest.mark.parametrize("pixels", [False, True])
def test_others_read_the_packs(folder, tmp_path, pixels):
    pm.pack(folder, tmp_path / "packed", pixels=pixels)
    (shard,) = (tmp_path / "packed").glob("*.arrow")
    table = pa.ipc.open_file(shard).read_all()
    datasets = pytest.importorskip("datasets")
    loaded = datasets.load_dataset(str(tmp_path / "packed"), split="train", cache_dir=str(tmp_path / "cache"))
    assert list(loaded["id"]) == table["id"].to_pylist() == sorted(path.name for path in folder.iterdir())
    if pixels:
        assert json.loads(table.field("image").metadata[b"shape"]) == [256, 256, 3]
        assert (loaded[0]["height"], loaded[0]["image"]) == (100, table["image"][0].as_py())
    else:
        assert table["image"][0]["bytes"].as_py() == (folder / "00.jpg").read_bytes()
        assert loaded[0]["image"].size == (260, 100)


def test_packed_pixels_reach_the_kernels_without_a_copy(folder, tmp_path):
    (folder / "05 broken.jpg").unlink()
    pm.pack(folder, tmp_path / "packed", pixels=True)
    (shard,) = (tmp_path / "packed").glob("*.arrow")
    (source,) = Inputs(shard, Settings.of()).sources
    assert next(source.read(0, 12, Bookmark(), Settings.of())).images[0].array.shape == (12, 256, 256, 3)

    @pm.metric()
    def mapped(planes):
        with open("/proc/self/maps") as maps:  # noqa: PTH123
            spans = [[int(end, 16) for end in line.split()[0].split("-")] for line in maps if shard.name in line]
        return [any(low <= image.ctypes.data < high for low, high in spans) for image in planes.pixels]

    assert pm.measure(shard, mapped, device="cpu")["mapped"].all()


def test_packed_pixels_are_only_scored_as_they_were_prepared(folder, tmp_path):
    pm.pack(folder, tmp_path / "packed", pixels=True, size=64)
    mistakes = {
        r"size 64 \(not 256\)": {},
        "native size": {"size": "native"},
        r"image.background 128 \(not 0\)": {"size": 64, "options": {"image": {"background": 0}}},
    }
    for message, keywords in mistakes.items():
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.score(tmp_path / "packed", **keywords)
    pm.pack(folder, tmp_path / "default", pixels=True)
    with pytest.raises(pm.PixmetricsError, match="with --pixels"):
        pm.pack(tmp_path / "default", tmp_path / "again")


def test_pack_resumes_and_keeps_labels(tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a.tar", "b.tar"):
        write_tar(tmp_path / "in" / name)

    def packed(**keywords):
        return pm.pack(tmp_path / "in", tmp_path / "packed", shard_size=0.3, keep="cls", **keywords).written

    assert packed() == 2 * COUNT
    shards = {path: path.read_bytes() for path in sorted((tmp_path / "packed").glob("*.arrow"))}
    list(shards)[1].unlink()
    assert 0 < packed() < COUNT
    assert {path: path.read_bytes() for path in shards} == shards
    (tmp_path / "in" / "a.tar").touch()
    assert packed() == 0
    assert pm.score(tmp_path / "packed", **QUICK, keep="cls")["cls"].to_pylist() == LABELS * 2


def test_pack_refuses_what_does_not_fit(folder, tmp_path, monkeypatch):
    usage = pack.shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(pack.shutil, "disk_usage", lambda path: usage)
    with pytest.raises(pm.PixmetricsError, match=r"1\.0 kB is free"):
        pm.pack(folder, tmp_path / "packed")
    assert not (tmp_path / "packed").exists()


@pytest.fixture
def bucket(monkeypatch):
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    credentials = {"key": "test", "secret": "test", "endpoint_url": "http://{}:{}".format(*server.get_host_and_port())}
    monkeypatch.setitem(fsspec.config.conf, "s3", credentials)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    store = fsspec.filesystem("s3")
    store.mkdir("corpus")
    yield store
    store.invalidate_cache()
    store.rm("corpus", recursive=True)  # the mock's buckets outlive its server
    server.stop()


def test_an_object_store(bucket, folder, tmp_path):
    write_tar(folder / "a.tar")
    write_zip(folder / "b.zip")
    for name, write in WRITERS.items():
        write(pa.table({"image": FILES}), folder / name)
    bucket.put(str(folder), "corpus/set", recursive=True)
    table = scored("s3://corpus/set", tmp_path)
    assert table.drop_columns("source") == pm.score(folder, **QUICK).drop_columns("source")
    assert len(table) == 13 + 7 * COUNT
    assert pm.score("s3://corpus/set/00.jpg", **QUICK) == table[:1]

    assert pm.score_corpus("s3://corpus/set", tmp_path / "out", **QUICK).written == 0
    bucket.pipe("corpus/set/00.jpg", FILES[0])
    with pytest.raises(pm.PixmetricsError, match=r"s3://corpus/set/00\.jpg has changed"):
        pm.score_corpus("s3://corpus/set", tmp_path / "out", **QUICK)
    with pytest.raises(pm.PixmetricsError, match="no such file"):
        pm.score("s3://corpus/typo")


def test_secrets_in_urls_are_not_stored():
    assert public("https://me:secret@example.org/a.tar?signature=secret") == "https://example.org/a.tar"
    assert public("hf://datasets/me/set@main/a.parquet") == "hf://datasets/me/set@main/a.parquet"
