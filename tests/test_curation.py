"""Selecting rows and their images, and summarising groups."""

import io
import shutil
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from PIL import Image
from scipy import stats

import pixmetrics as pm
from pixmetrics.curation import copying
from pixmetrics.results.reading import Result
from tests.commands import call

IDS = [f"{label}/{k}.jpg" for label in ("cat", "dog") for k in range(5)]
BRIGHT = "luminance > 30"  # the last six


def jpeg(k):
    Image.new("RGB", (8, 8), (20 * k,) * 3).save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def scored(images, **keywords):
    return pm.score(images, "luminance", size=8, **keywords)


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def shards_in(folder):
    return pa.concat_tables(pa.ipc.open_file(path).read_all() for path in sorted(folder.glob("*.arrow")))


@pytest.fixture
def photos(tmp_path):
    for k, name in enumerate(IDS):
        (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "photos" / name).write_bytes(jpeg(k))
    return tmp_path / "photos"


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    x = np.where(random.random(3000) < 0.1, np.nan, random.integers(0, 50, 3000))
    kinds = random.choice(np.array(["b", "a", None]), 3000).tolist()
    return pa.table({"id": list(map(str, range(3000))), "kind": kinds, "k": random.geometric(0.03, 3000), "x": x})


def groups_of(table):
    found = {}
    for row in table.to_pylist():
        found.setdefault((row["kind"], row["k"]), []).append(row)
    return found


def test_top_and_bottom_within_groups_equal_a_plain_sort(rows):
    for keyword, sign in ("top", -1), ("bottom", 1):
        found = groups_of(pm.select(rows, "x <> 49", of="x", by="kind,k", **{keyword: 3}))
        wanted = {key: [r for r in own if r["x"] < 49] for key, own in groups_of(rows).items()}
        assert found == {key: sorted(own, key=lambda r: sign * r["x"])[:3] for key, own in wanted.items() if own}
    assert len(pm.select(rows, "x > 99")) == len(pm.select(rows, "x > 99", sample=2, by="kind")) == 0
    assert len(pm.select(rows, "x > 99", top=2, of="x")) == 0


def test_a_sample_is_seeded_and_even_and_passes_over_failed_rows(caplog):
    table = pa.table({"id": list("abcdefg"), "kind": list("xxxxxyy"), "error": [None] * 6 + ["cut short"]})
    draws = ["".join(pm.select(table, sample=2, by="kind", seed=seed)["id"].to_pylist()) for seed in [0, *range(150)]]
    assert draws[0] == draws[1] and {(len(draw), draw[2]) for draw in draws} == {(3, "f")}
    assert stats.chisquare(np.unique(draws[1:], return_counts=True)[1]).pvalue > 0.01 and len(set(draws)) == 10
    assert "fewer than 2 rows to choose from: in 1 group of 2" in caplog.text
    assert pm.select(table, "kind = 'y'")["id"].to_pylist() == ["f"] and "Failed rows left out" in caplog.text
    assert pm.select(table, "error IS NOT NULL")["id"].to_pylist() == ["g"]


@pytest.mark.parametrize(
    "keywords",
    [{"top": 1}, {"of": "x"}, {"sample": 0}, {"sample": 1, "top": 1, "of": "x"}, {"by": "k"}, {"layout": "files"}],
)
def test_choices_that_mean_nothing_are_refused(rows, keywords):
    with pytest.raises(pm.PixmetricsError):
        pm.select(rows, **keywords)


@pytest.mark.parametrize("keywords", [{"where": BRIGHT}, {"where": "luminance < 0"}, {"top": 3, "of": "luminance"}])
def test_rows_that_are_written_as_they_come_equal_those_that_are_held(photos, tmp_path, keywords):
    pm.score_corpus(photos, scores := tmp_path / "scores", "complexity,luminance", size=16, table="{label}/*")
    held = pm.select(scores, output=tmp_path / "a.parquet", **keywords)
    assert len(pm.select(scores, output=tmp_path / "b.parquet", returning=(), **keywords)) == len(held)
    assert pq.read_table(tmp_path / "a.parquet").equals(pq.read_table(tmp_path / "b.parquet"), check_metadata=True)
    assert pq.read_table(tmp_path / "b.parquet").to_pylist() == held.to_pylist() and "label" in held.column_names


def test_files_stay_files_and_the_output_is_a_result(photos, tmp_path):
    before, out = files_in(photos), tmp_path / "out"
    chosen = pm.select(scored(photos), BRIGHT, out, table="{label}/*")
    assert files_in(out / "images") == {name: before[name] for name in IDS[4:]} and files_in(photos) == before
    assert Result(out).read().drop_columns("copy").equals(chosen) and Result(out).settings["size"] == 8
    assert scored(out)["luminance"] == chosen["luminance"]
    pm.select(out, "label = 'cat'", tmp_path / "again")
    assert list(files_in(tmp_path / "again/images")) == IDS[4:5]
    for place, message in (out, "another selection"), (photos / "best", "would change"), (tmp_path, "other files"):
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.select(scored(photos), "luminance > 50", place)
    assert files_in(photos) == before


def test_a_copy_that_was_stopped_or_damaged_is_finished_by_the_same_call(photos, tmp_path, monkeypatch):
    scores, out, saved, save = scored(photos), tmp_path / "out", [], copying._save

    def failing(content, name, folder):
        saved.append(name)
        if saved == IDS[:8]:
            raise OSError(28, "No space left on device")
        return save(content, name, folder)

    monkeypatch.setattr(copying, "_save", failing)
    with pytest.raises(pm.PixmetricsError, match="No space"):
        pm.select(scores, None, out, shard_size=1e-6, workers=1)
    with pytest.raises(pm.PixmetricsError, match="unfinished"):
        pm.summary(out)
    (out / "images" / IDS[1]).unlink()
    pm.select(scores, None, out, shard_size=1e-6, workers=1)
    assert saved[8:] == [IDS[1], *IDS[7:]] and files_in(out / "images") == files_in(photos)


def test_images_that_moved_are_found_and_those_that_changed_are_refused(photos, tmp_path):
    pm.score_corpus([photos / "cat", photos / "dog"], scores := tmp_path / "scores", "luminance", size=8)
    moved = photos.rename(tmp_path / "moved")
    with pytest.raises(pm.PixmetricsError, match="has moved or gone"):
        pm.select(scores, None, tmp_path / "a")
    pm.select(scores, None, tmp_path / "a", images=moved)
    assert files_in(tmp_path / "a/images") == files_in(moved)  # the ids repeat, so their folders lead them
    (moved / IDS[9]).write_bytes(jpeg(0))
    with pytest.raises(pm.PixmetricsError, match="has changed since it was scored"):
        pm.select(scores, BRIGHT, tmp_path / "b", images=moved)
    (moved / IDS[9]).unlink()
    with pytest.raises(pm.PixmetricsError, match="lacks 1 chosen image"):
        pm.select(scores, BRIGHT, tmp_path / "b", images=moved)
    assert not (tmp_path / "b").exists()


def test_a_result_leads_only_to_local_images_within_its_sources(photos, tmp_path):
    (photos / "notes").write_text("private")
    (photos / "notes.txt").write_text(IDS[1])
    for source, name, message in (
        (photos / "cat", "../dog/1.jpg", "leads outside"),
        (photos / "cat", str(photos / IDS[9]), "leads outside"),
        (photos, "notes", "lacks 1"),
        (photos / "notes.txt", "1.jpg", "not a folder or a shard"),
        ("memory://bucket", "1.jpg", "another machine"),
    ):
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.select({"source": [str(source)], "id": [name]}, None, tmp_path / "out")


def test_images_at_a_url_are_copied_once_it_is_named(photos, tmp_path):
    import fsspec

    fsspec.filesystem("memory").pipe({f"/{tmp_path.name}/{name}": data for name, data in files_in(photos).items()})
    pm.select(scored(url := f"memory://{tmp_path.name}"), None, tmp_path / "out", images=url)
    assert files_in(tmp_path / "out/images") == files_in(photos)


def test_a_tar_gives_its_bytes_and_the_members_beside_them(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        for k in range(10):
            for ending, data in ("jpg", jpeg(k)), ("cls", b"%d" % k), ("txt", b"caption"):
                (member := tarfile.TarInfo(f"{'/' * (k == 9)}{k}.{ending}")).size = len(data)
                tar.addfile(member, io.BytesIO(data))
        tar.addfile(tarfile.TarInfo("about.json"))
    scores = scored(tmp_path / "a.tar", keep="cls")
    pm.select(scores, None, tmp_path / "shards", top=3, of="luminance")
    found = shards_in(tmp_path / "shards").to_pylist()
    assert [(r["image"]["bytes"], r["cls"], r["txt"]) for r in found] == [(jpeg(k), k, "caption") for k in (7, 8, 9)]
    assert [row["luminance"] for row in found] == scored(tmp_path / "shards")["luminance"].to_pylist()
    pm.select(scores, "cls > 7", tmp_path / "files", layout="files")
    assert files_in(tmp_path / "files/images") == {"8.jpg": jpeg(8), "000000001-_9.jpg": jpeg(9)}


def test_unnamed_rows_of_packs_tables_and_arrays_are_found_again(photos, tmp_path):
    pm.pack(photos, tmp_path / "bytes", shard_size=0.003)
    pm.pack(photos, tmp_path / "pixels", pixels=True, size=8)
    pq.write_table(
        pa.table({"jpg": list(map(jpeg, range(10))), "id": range(10)}), tmp_path / "t.parquet", row_group_size=3
    )
    pq.write_table(pa.table({"jpg": [[jpeg(k), jpeg(k + 1)] for k in range(0, 10, 2)]}), tmp_path / "lists.parquet")
    np.save(tmp_path / "a.npy", pixels := np.stack([np.array(Image.open(photos / name)) for name in IDS]))
    for k, source in enumerate(
        [*(tmp_path / n for n in ("bytes", "pixels", "t.parquet", "lists.parquet", "a.npy")), pixels]
    ):
        for layout in "shards", "files":
            out, images = tmp_path / f"{layout}{k}", pixels if source is pixels else None
            chosen = pm.select(scored(source), f"{BRIGHT} AND luminance < 70", out, layout=layout, images=images)
            assert len(chosen) == 5 and scored(out)["luminance"] == chosen["luminance"]
    with pytest.raises(pm.PixmetricsError, match="replace an input"):
        pm.select(scored(tmp_path / "t.parquet"), BRIGHT, tmp_path / "t.parquet")
    with pytest.raises(pm.PixmetricsError, match="scored from memory"):
        pm.select(scored(pixels), None, tmp_path / "none")


@pytest.mark.parametrize("form", ["memory", "saved", "parquet"])
def test_a_dataset_comes_back_with_its_features(photos, tmp_path, form):
    datasets = pytest.importorskip("datasets")
    kinds = {"label": datasets.ClassLabel(names=["cat", "dog"]), "img": datasets.Image(), "id": datasets.Value("int16")}
    kinds["objects"] = {"tags": datasets.Sequence(datasets.ClassLabel(names=["u", "v"]))}
    columns = {"label": [0] * 5 + [1] * 5, "img": [str(photos / name) for name in IDS], "id": range(10)}
    data = datasets.Dataset.from_dict(columns | {"objects": [{"tags": [1]}] * 10}, datasets.Features(kinds))
    source = data = data.select(range(9, -1, -1))
    if form != "memory":
        data.save_to_disk(source := tmp_path / "saved")
        shutil.rmtree(photos)
    if form == "parquet":
        datasets.load_from_disk(source).to_parquet(source := tmp_path / "data.parquet")
    chosen = pm.select(scored(source, keep="label"), BRIGHT, tmp_path / "out")
    loaded = datasets.load_dataset(str(tmp_path / "out"), split="train", cache_dir=tmp_path / "cache")
    assert list(loaded.features.items())[:4] == list(data.features.items())
    assert loaded["id"] == [9, 8, 7, 6, 5, 4] and loaded["luminance"] == chosen["luminance"].to_pylist()
    assert [row["bytes"] for row in loaded.data["img"].to_pylist()] == [jpeg(k) for k in loaded["id"]]
    assert loaded[0]["img"].size == (8, 8)


def test_a_summary_equals_each_group_taken_alone(rows):
    found, wanted = pm.summary(rows, ["kind", "k"]), groups_of(rows)
    assert found.equals(found.sort_by([("kind", "ascending"), ("k", "ascending")])) and len(found) == len(wanted)
    for row in found.to_pylist():
        own = wanted[row["kind"], row["k"]]
        x = np.array([r["x"] for r in own if r["x"] == r["x"]])
        assert (row["n"], row["x_n"], row["x_median"]) == (len(own), len(x), np.median(x) if len(x) else None)
        interval = tuple(stats.quantile_test(x).confidence_interval()) if len(x) > 5 else (None, None)
        assert (row["x_low"], row["x_high"]) == interval


@pytest.mark.parametrize("n", [6, 9, 17, 100, 1001])
def test_intervals_hold_the_true_median_of_skewed_values(n):
    count = 400_000 // n
    found = pm.summary(
        {"g": np.arange(count * n) % count, "x": np.random.default_rng(n).lognormal(0, 2, count * n)}, "g"
    )
    misses = int(((found["x_low"].to_numpy() > 1) | (found["x_high"].to_numpy() < 1)).sum())
    assert misses and stats.binomtest(misses, count, 0.05, "greater").pvalue > 0.01


def test_a_summary_counts_failed_rows_and_each_unit_once():
    table = {"g": list("aaaaab"), "who": [*"pppq", None, "p"], "x": [1, 2, 9, 10, None, 7]}
    table["error"] = [None] * 4 + ["cut short", None]
    columns = ["n", "failed", "x_median", "x_n"]
    assert list(pm.summary(table).select(columns).to_pydict().values()) == [[6], [1], [7], [5]]
    found = pm.summary(table, "g", unit="who").select(columns)
    assert list(found.to_pydict().values()) == [[5, 1], [1, 0], [6, 7], [2, 1]]


def test_the_commands(photos, tmp_path):
    scored(photos, output=(scores := tmp_path / "scores.csv"))
    labelled = scores, "--table", "{label}/*", "--by", "label"
    done = call("select", *labelled, "--where", BRIGHT, "--bottom", 2, "--of", "luminance", "-o", tmp_path / "out")
    assert "Chose 3 rows." in done.stderr and sorted(files_in(tmp_path / "out/images")) == IDS[4:7]
    found = pa.csv.read_csv(pa.py_buffer(call("summary", *labelled, "--where", BRIGHT).stdout.encode()))
    assert found.select(["label", "n"]).to_pydict() == {"label": ["cat", "dog"], "n": [1, 5]}
