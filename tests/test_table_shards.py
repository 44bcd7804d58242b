"""Arrow and Parquet shards in their less usual forms."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pixmetrics as pm
from pixmetrics.sources import tables
from pixmetrics.sources.base import Bookmark
from tests.test_archives import chroma, passed_over, source_of
from tests.test_shards import FILES, LABELS, NAMES, QUICK, WRITERS, check, scored, small_parts  # noqa: F401


def structs(paths):
    return [{"bytes": data, "path": path} for data, path in zip(FILES, paths, strict=True)]


@pytest.mark.parametrize("writer", ["write_ipc", "write_ipc_stream", "write_parquet"])
def test_written_by_polars(writer, tmp_path):
    polars = pytest.importorskip("polars")
    labels = polars.Series(list(map(str, LABELS))).cast(polars.Categorical)
    frame = polars.DataFrame({"label": labels, "id": NAMES, "image": structs([None] * len(FILES))})
    getattr(frame, writer)(path := tmp_path / ("a.parquet" if "parquet" in writer else "a.arrow"))
    check(path, tmp_path, NAMES)


@pytest.mark.parametrize("name", ["stream.arrow", "file.feather", "groups.parquet"])
@pytest.mark.parametrize("kind", [pa.string_view(), pa.dictionary(pa.int32(), pa.string())])
def test_ids_of_any_text_type(name, kind, tmp_path):
    WRITERS[name](pa.table({"id": pa.array(NAMES, kind), "label": LABELS, "image": FILES}), tmp_path / name)
    check(tmp_path / name, tmp_path, NAMES)


@pytest.mark.parametrize("name", ["stream.arrow", "file.feather", "groups.parquet"])
@pytest.mark.parametrize("has_ids", [True, False])
def test_rows_that_share_a_path(name, has_ids, tmp_path):
    paths = [f"{row % 149}.png" for row in LABELS]
    table = pa.table({"image": structs(paths), "label": LABELS} | ({"id": NAMES} if has_ids else {}))
    WRITERS[name](table, tmp_path / name)
    check(tmp_path / name, tmp_path, NAMES if has_ids else ["0.png#0", *paths[1:-1], "0.png#149"])


@pytest.mark.parametrize("name", ["stream.arrow", "file.feather", "groups.parquet"])
@pytest.mark.parametrize("has_paths", [True, False])
def test_lists_of_images(name, has_paths, tmp_path):
    images = structs(NAMES) if has_paths else FILES
    lists = [[], None, *(images[row : row + 2] for row in LABELS[::2])]
    WRITERS[name](pa.table({"images": lists, "owner": range(-2, 75)}), tmp_path / name)
    table = scored(tmp_path / name, tmp_path, keep="owner")
    assert table["id"].to_pylist() == (NAMES if has_paths else [f"{name}#{row}" for row in LABELS])
    assert table["chroma"].to_pylist() == chroma()
    assert table["owner"].to_pylist() == [row // 2 for row in LABELS]
    assert passed_over(tmp_path / name) == 2


def test_no_images_in_a_table_go_unnoticed(tmp_path):
    pq.write_table(pa.table({"image": FILES[:1], "others": [FILES[:2]]}), tmp_path / "both.parquet")
    pq.write_table(pa.table({"pair": [{"left": {"bytes": FILES[0]}}]}), tmp_path / "deep.parquet")
    for name, message in {"both": r"several image columns \(image, others\)", "deep": "deep within 'pair'"}.items():
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.score(tmp_path / f"{name}.parquet")
    pq.write_table(pa.table({"label": [1]}), tmp_path / "labels.parquet")
    assert passed_over(tmp_path / "labels.parquet") == 1


@pytest.mark.parametrize("has_index", [False, True])
def test_parquet_files_joined_end_to_end(has_index, tmp_path):
    pq.write_table(pa.table({"image": FILES}), path := tmp_path / "a.parquet", write_page_index=has_index)
    assert len(pm.score(path, **QUICK)) == len(FILES)
    path.write_bytes(2 * path.read_bytes())
    with pytest.raises(pm.PixmetricsError, match="joined end to end"):
        pm.score(path, **QUICK)


def stream_of(table):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, 20)
    return sink.getvalue().to_pybytes()


@pytest.mark.parametrize("as_categories", [False, True])
def test_streams_appended_to_one_file(as_categories, tmp_path):
    def part(start):
        labels = pa.array(map(str, LABELS[start : start + 50]))
        return pa.table({"label": labels.dictionary_encode() if as_categories else labels, "image": FILES[start:][:50]})

    streams = [stream_of(part(start)) for start in (0, 50, 100)]
    (path := tmp_path / "a.arrows").write_bytes(b"".join(streams)[:-8])  # the last end marker is optional
    check(path, tmp_path)
    for following in (b"stray bytes", bytes(64), stream_of(pa.table({"other": FILES}))):
        path.write_bytes(streams[0] + following)
        with pytest.raises(pm.PixmetricsError, match="what follows byte"):
            pm.score(path, **QUICK)


def test_columns_in_the_names_of_folders(tmp_path):
    labels = ["a/b c", "007", None]
    pq.write_to_dataset(pa.table({"label": labels, "image": FILES[:3]}), tmp_path / "in", partition_cols=["label"])
    table = scored(tmp_path / "in", tmp_path, keep="label")
    assert dict(zip(*table.select(["label", "chroma"]).to_pydict().values(), strict=True)) == dict(
        zip(labels, chroma(), strict=False)
    )


def test_a_shard_reaches_only_its_folder_or_the_root(tmp_path):
    for folder in ("set/shards/in", "set/shards-private", "home"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "a.png").write_bytes(FILES[0])
    (tmp_path / "set/shards/link").symlink_to(tmp_path / "home")
    (tmp_path / "set/shards/link.png").symlink_to(tmp_path / "home/a.png")
    paths = ["in/a.png", "../shards-private/a.png", str(tmp_path / "home/a.png"), "link/a.png", "link.png"]
    images = pa.array([{"path": path} for path in paths], pa.struct({"bytes": pa.binary(), "path": pa.string()}))
    pq.write_table(pa.table({"image": images}), shard := tmp_path / "set/shards/a.parquet")
    for root, allowed in {None: 1, tmp_path / "set": 2, tmp_path: 5}.items():
        table = pm.score(shard, root=root, **QUICK)
        assert table["chroma"].to_pylist() == [chroma()[0]] * allowed + [None] * (5 - allowed)
        assert all("--root" in error for error in table["error"].to_pylist()[allowed:])
    pm.pack(shard, tmp_path / "packed")
    assert next((tmp_path / "packed").glob("*.arrow")).read_bytes().count(FILES[0]) == 1


@pytest.mark.parametrize("name", ["stream.arrow", "one group.parquet"])
def test_large_images_are_read_a_few_at_a_time(name, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "READ_BYTES", 4 * len(FILES[0]))
    WRITERS[name](pa.table({"image": FILES}), tmp_path / name)
    source, reading = source_of(tmp_path / name)
    assert max(map(len, source.read(0, len(FILES), Bookmark(), reading))) <= 4
