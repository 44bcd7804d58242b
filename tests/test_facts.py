"""Joining tables and paths to results, and conditions on their rows."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from PIL import Image

import pixmetrics as pm
from pixmetrics.results.conditions import Condition
from pixmetrics.results.provenance import Provenance
from pixmetrics.results.reading import Result
from tests.commands import call

IDS = [f"{label}/{k:02}{label}_s{k % 2}.png" for label in ("cat", "dog") for k in range(6)]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("facts") / "photos"
    for k, name in enumerate(IDS):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (20 * k,) * 3).save(folder / name)
    return folder


@pytest.fixture(scope="module")
def scores(photos):
    pm.score(photos, "luminance", size=8, output=photos.with_suffix(".parquet"))
    return photos.with_suffix(".parquet")


def joined(result, table, column="age"):
    return Result(result, table=table).read([column])[column].to_pylist()


def test_a_table_joins_by_id_when_scoring_and_what_has_no_partner_is_counted(photos, tmp_path, caplog):
    rows = [f"{name};{k},5;00{k}" for k, name in enumerate(IDS[:9])]
    (meta := tmp_path / "meta.csv").write_text("\n".join(["ID;Age;code", *rows[::-1], "gone.png;1,5;009"]))
    found = pm.score(photos, "luminance", size=8, table=meta, output=tmp_path / "out.parquet")
    assert found["Age"].to_pylist() == [k + 0.5 for k in range(9)] + [None] * 3
    assert found["code"][1].as_py() == "001"
    assert f"no partner in {meta}: 3" in caplog.text and "no partner in the result: 1" in caplog.text
    assert Result(tmp_path / "out.parquet").kept == ["Age", "code"]
    with pytest.raises(pm.PixmetricsError, match="replace an input"):
        pm.score(photos, "luminance", table=meta, output=meta)


@pytest.mark.parametrize(
    "spell",
    [
        lambda folder, name: str(folder / name),
        lambda _, name: f"./photos/{name}",
        lambda _, name: name.replace("/", "\\"),
        lambda _, name: name[4:],
        lambda _, name: name[4:-4],
    ],
)
def test_a_key_may_be_any_end_of_the_path(photos, scores, spell):
    assert joined(scores, {"file_name": [spell(photos, name) for name in IDS], "age": range(12)}) == list(range(12))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"id": [IDS[0], IDS[1], IDS[0]], "age": [1, 2, 1]}, "twice, in rows 1 and 3"),
        ({"id": [f"train/{name}" for name in IDS], "age": range(12)}, "names no image"),
        ({"who": IDS, "age": range(12)}, "no column id"),
        ("{a}-{b}", "no path .* fits"),
        ("hive", "no path .* fits"),
    ],
)
def test_facts_that_do_not_fit_are_refused_before_scoring(photos, tmp_path, table, message):
    with pytest.raises(pm.PixmetricsError, match=message):
        pm.score(photos, pm.metric()(lambda planes: 1 / 0), table=table)
    with pytest.raises(pm.PixmetricsError, match=message):
        pm.score_corpus(photos, tmp_path / "out", table=table)
    assert not (tmp_path / "out").exists()


def test_scores_are_saved_even_if_the_table_turns_out_not_to_fit(tmp_path):
    with pytest.raises(pm.PixmetricsError, match="names no image"):
        pm.score(
            np.zeros((2, 8, 8, 3), np.uint8), "luminance", table={"id": [7], "a": [1]}, output=tmp_path / "a.parquet"
        )
    assert len(pq.read_table(tmp_path / "a.parquet")) == 2


def test_one_key_serves_the_rows_of_one_image_but_never_two_images():
    result = pa.table({"source": ["a", "a", "b/"], "id": ["1.png"] * 3})
    assert joined(result[:2], {"id": ["1.png"], "age": [4]}) == [4, 4]
    with pytest.raises(pm.PixmetricsError, match=r"could be a/1\.png or b/1\.png"):
        joined(result, {"id": ["1.png"], "age": [4]})
    assert joined(result, {"id": ["b/1.png", "a/1.png"], "age": [5, 4]}) == [4, 4, 5]
    assert joined(result, {"source": ["b", "a"], "id": ["1.png"] * 2, "age": [5, 4]}) == [4, 4, 5]
    assert joined(result[:1], {"source": ["museum"], "id": ["1.png"]}, "input_source") == ["museum"]


def test_paths_give_columns(scores, caplog):
    found = Result(scores, table=["{label}/*", "*_s{side}"]).read()
    assert found["label"].to_pylist() == ["cat"] * 6 + ["dog"] * 6
    assert found["side"].to_pylist() == [0, 1] * 6
    assert joined(scores, "{age}cat_*") == [f"{k:02}" for k in range(6)] + [None] * 6
    assert "do not fit {age}cat_*: 6" in caplog.text
    hive = pa.table({"source": ["d/age=3/p.parquet", "d", "d"], "id": ["1", "age=40/sex=f/2.png", "a=b.png"]})
    assert (joined(hive, "hive"), joined(hive, "hive", "sex")) == ([3, 40, None], [None, "f", None])


def test_a_result_folder_keeps_its_joined_columns_in_step(photos, tmp_path):
    pm.score_corpus(photos / "dog", out := tmp_path / "out", "luminance", size=8, table="{label}/*")
    assert Result(out, where="label = 'dog'").read()["label"].to_pylist() == ["dog"] * 6
    pm.score_corpus([photos / "dog", photos / "cat"], out, "luminance", size=8)
    assert not Result(out).find("label")
    for _ in range(2):
        pm.score_corpus([photos / "dog", photos / "cat"], out, "luminance", size=8, table="{label}/*")
    rows = Result(out).read().to_pylist()
    assert len(rows) == 12 and all(row["label"] in row["id"] and "input_label" not in row for row in rows)


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("x > 1", [1, 3]),
        ("NOT x > 1  -- missing is neither", [0]),
        ("X >= median(x) OVER (PARTITION BY kind)", [1, 3]),
        ("kind IN ('b') AND x IS NULL", [2]),
        ('"Rated As" BETWEEN 1.1 AND 1.15', [0, 1]),
        ("rated_as = '1.10'", [1]),
        ("id = '007'", [0]),
        ("keep", [0, 3]),
    ],
)
def test_conditions(condition, rows):
    columns = {"id": ["007", "7", "8", "9"], "x": [0, 2, np.nan, 3], "kind": list("aabb")}
    columns["keep"] = ["true", "FALSE", None, "TRUE"]
    result = Result(columns | {"Rated As": ["1.1", "1.10", "NA", "10"]})
    assert np.flatnonzero(result.passing(condition)).tolist() == rows


@pytest.mark.parametrize(
    "condition",
    [
        "id IN (SELECT * FROM read_csv('{file}'))",
        "id IN (FROM '{file}')",
        "id = 'a'; COPY result TO '{file}'",
        "id = 'a') AS passes, 0 AS number FROM '{file}' WHERE (true",
        "id = 'a' FROM '{file}'",
        "id < current_setting('home_directory')",
        "x < random()",
        "x", "id", "x <", "", "true", 'id = "a"', "max(x) > 1", "id > 1",
    ],
)  # fmt: skip
def test_a_condition_is_one_expression_of_the_result(condition, tmp_path):
    (file := tmp_path / "other.csv").write_text("id\na\n")
    with pytest.raises(pm.PixmetricsError):
        Result({"id": ["a"], "x": [1]}).passing(condition.format(file=file))
    assert file.read_text() == "id\na\n"


def test_the_database_itself_can_reach_nothing(tmp_path):
    (file := tmp_path / "other.csv").write_text("id\na\n")
    for statement in f"FROM read_csv('{file}')", "SET enable_external_access = true":
        with pytest.raises(pm.PixmetricsError), Condition("x > 1")._database() as database:
            database.execute(statement).fetchall()


def test_every_way_of_reading_sees_the_same_rows(scores):
    result = Result(scores, where="luminance > 10 AND side = 1", table="*_s{side}")
    assert result.text("id").to_pylist() == IDS[3::2]
    assert [value for batch in result.batches(["side", "id"], 5) for value in batch["side"].to_pylist()] == [1] * 5
    narrower = Result.of(result, where="label = 'cat'", table="{label}/*")
    assert narrower.text("id").to_pylist() == IDS[3:6:2] and len(result.read()) == 5
    with pytest.raises(pm.PixmetricsError, match=r"no row of .* passes"):
        Result(scores, where="luminance > 200")


def test_analyses_take_where_and_table(scores):
    given = {"table": ["{label}/*", "*_s{side}"], "where": "side = 0"}
    rows = pm.compare(scores, by="label", **given).to_pylist()
    assert {(row["n_a"], row["n_b"]) for row in rows} == {(3, 3)} and "side" not in {row["metric"] for row in rows}
    assert pm.percentiles(scores, scores, **given)["luminance"].to_pylist() == [
        (k + 0.5) * 100 / 12 for k in range(0, 12, 2)
    ]
    labels = {name: [name[:3]] for name in IDS}
    assert pm.label_enrichment(labels, scores, where="luminance < 20")["with_chosen"].to_pylist() == [3, 0]
    printed = call("compare", scores, "--by", "label", "--table", "{label}/*", "--where", "luminance > 20").stdout
    assert pa.csv.read_csv(pa.py_buffer(printed.encode()))["n_a"][0].as_py() == 3


def test_embeddings_are_read_through_a_condition():
    record = {"options": {"fc6": {"model": "m", "layer": "l", "sha256": "0"}, "image": {}}, "size": 8, "versions": {}}
    vectors = pa.array([[1, 0], [0, 1], [3, 4]], pa.list_(pa.float32()))
    result = Provenance(record).mark(pa.table({"source": ["s"] * 3, "id": list("abc"), "fc6": vectors}))
    found = pm.similar(result, result[:1], where="age > 1", table={"id": list("cba"), "age": [3, 2, 1]})
    assert found["age"].to_pylist() == [2, 3] and found["similarity"].to_pylist() == pytest.approx([0, 0.6])
    ensemble = pm.Ensemble([1], 0.05, record["options"]["fc6"], 8, {})
    assert ensemble.score(result, where="id <> 'b'")["ensemble"].to_pylist() == pytest.approx([-(0.5**0.5), 0.5**0.5])
