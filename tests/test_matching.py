"""Matched sets, checked on the rows themselves with NumPy and SciPy."""

import itertools
import re

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from scipy import optimize, stats

import pixmetrics as pm
from pixmetrics.stimuli.matching_pool import levels_of
from tests.commands import call

ON = ["w", "x", "y", "z"]


def pool(size=300, shift=0.6, groups=2, shape=lambda x: x, seed=0):
    kinds = np.arange(groups).repeat(size)
    values = shape(np.random.default_rng(seed).normal(shift * kinds, 1, (4, len(kinds))))
    names = {"id": [f"{k}.png" for k in range(len(kinds))], "kind": np.array(list("abcdef"))[kinds]}
    return pa.table(names | dict(zip(ON, values, strict=True)))


def groups_of(rows, column, by="kind"):
    names = np.array(rows[by].to_pylist())
    return [rows[column].to_numpy()[names == name] for name in dict.fromkeys(names)]


def apart(a, b):
    return abs(a.mean() - b.mean()) / np.sqrt((a.var(ddof=1) + b.var(ddof=1)) / 2)


def worst(rows, measure=apart, by="kind", on=ON):
    return max(measure(*two) for column in on for two in itertools.combinations(groups_of(rows, column, by), 2))


def gap(a, b):
    return stats.ks_2samp(a, b, method="asymp").statistic


SHAPES = {"normal": lambda x: x, "skewed": np.exp, "counts": lambda x: np.exp(x).round(), "tiny": lambda x: 7 + x / 1e9}


@pytest.mark.parametrize("pairs", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_two_sets_of_60_from_300(shape, pairs):
    given = pool(shape=SHAPES[shape])
    rows = pm.match(given, by="kind", on=ON, n=60, pairs=pairs).rows
    assert rows["kind"].to_pylist() == ["a"] * 60 + ["b"] * 60
    numbers = [int(name[:-4]) for name in rows["id"].to_pylist()]
    assert len(set(numbers)) == 120
    assert rows.select(given.column_names) == given.take(numbers)
    assert worst(rows) < 0.02
    assert worst(rows, gap) < (0.15 if pairs else 0.09)


def test_the_seed_decides():
    first, again, other = (pm.match(pool(), "kind", ON, 60, seed=seed) for seed in (3, 3, 4))
    assert (first.rows, first.balance) == (again.rows, again.balance)
    assert first.rows != other.rows


def test_equal_means_are_not_enough():
    given = pool(shift=0, shape=lambda x: x * np.repeat([1, 3], 300))
    rows = pm.match(given, "kind", ON[:2], 60).rows
    assert worst(rows, lambda a, b: abs(np.log(a.std() / b.std())), on=ON[:2]) < 0.1
    in_two_lumps = pool(shift=0, shape=lambda x: np.where(np.arange(600) < 300, x / 9, np.sign(x) + x / 9))
    with pytest.raises(pm.PixmetricsError, match="the distributions of x stay unlike"):
        pm.match(in_two_lumps, "kind", "x", 60)


@pytest.mark.parametrize("groups", [2, 4])
def test_partners_are_close(groups):
    given = pool(shift=0.2, groups=groups)
    found = pm.match(given, "kind", ON[:3], 40, pairs=True, caliper=0.45)
    assert found.rows["pair"].to_pylist() == list(range(1, 41)) * groups
    assert len(found.rows["id"].unique()) == 40 * groups
    for column, row in zip(ON[:3], found.balance.to_pylist(), strict=False):
        distances = np.ptp(groups_of(found.rows, column), axis=0)
        assert distances.max() <= 0.45 * np.sqrt(np.var(groups_of(given, column), axis=1, ddof=1).mean())
        assert row["within_pairs"] == pytest.approx(distances.mean())
    assert worst(found.rows, on=ON[:3]) < 0.03


def test_as_many_pairs_are_found_as_there_are():
    given = pool(80, 0.2)
    a, b = np.transpose([groups_of(given, column) for column in ON[:3]], (1, 2, 0))
    is_close = (abs(a[:, None] - b) <= 0.5 * np.sqrt((a.var(0, ddof=1) + b.var(0, ddof=1)) / 2)).all(axis=2)
    most = is_close[optimize.linear_sum_assignment(is_close, maximize=True)].sum()
    assert len(pm.match(given, "kind", ON[:3], pairs=True).rows) == 2 * most


@pytest.mark.parametrize("pairs", [False, True])
def test_the_n_that_is_offered_does_match(pairs, tmp_path):
    given = pool(150, 1.3)
    with pytest.raises(pm.PixmetricsError, match="found no match of 100 rows a group") as caught:
        pm.match(given, "kind", ON, 100, pairs=pairs, output=tmp_path / "rows.csv", figure=tmp_path / "f.png")
    assert not list(tmp_path.iterdir())
    n = int(re.search(r"An n of (\d+) does match", str(caught.value))[1])
    assert worst(pm.match(given, "kind", ON, n, pairs=pairs).rows) <= 0.1
    with pytest.raises(pm.PixmetricsError, match="found no match"):
        pm.match(given, "kind", ON, n + 5, pairs=pairs)


@pytest.mark.parametrize("pairs", [False, True])
def test_groups_that_do_not_overlap(pairs):
    with pytest.raises(pm.PixmetricsError, match="No smaller n matches either"):
        pm.match(pool(20, 10), "kind", ON, 6, pairs=pairs)


def test_a_small_overlap_is_found_in_a_large_pool():
    given = pool(60_000, 8, shape=lambda x: x - 8 * (np.arange(120_000) >= 119_700))
    assert worst(pm.match(given, "kind", ON, 150).rows) < 0.02


@pytest.mark.parametrize("levels, names", [(2, ["high", "low"]), (3, ["high", "middle", "low"])])
def test_groups_that_differ_in_one_column(levels, names):
    given = pool(shift=1.5).append_column("Level", pa.array(["mine"] * 600))
    found = pm.match(given, on=ON[1:], n=25, differ="w", levels=levels)
    assert found.rows["level"].unique().to_pylist() == names
    assert set(found.rows["input_Level"].to_pylist()) == {"mine"}
    edges = np.quantile(given["w"], np.linspace(1, 0, 2 * levels)).reshape(-1, 2)
    for values, (most, least) in zip(groups_of(found.rows, "w", "level"), edges, strict=True):
        assert least <= values.min() <= values.max() <= most
    assert worst(found.rows, by="level", on=ON[1:]) < 0.05
    assert found.balance["role"].to_pylist() == ["varied", *["matched"] * 3]


@pytest.mark.parametrize("values, high, low", [
    ([0] * 8 + [1, 2], [8, 9], range(8)), ([1] * 8 + [0, 0], range(8), [8, 9]), (range(9), [6, 7, 8], [0, 1, 2]),
])  # fmt: skip
def test_levels_never_part_ties(values, high, low):
    found = levels_of(np.array(values, float), 2, np.ones(len(values), bool))
    assert (list(found["high"]), list(found["low"])) == (list(high), list(low))


@pytest.mark.parametrize("pairs", [False, True])
def test_the_balance_is_what_compare_finds(pairs):
    given = pool(shift=1).append_column("noise", pa.array(np.random.default_rng(1).normal(size=600)))
    found = pm.match(given, "kind", ON[:3], 60, pairs=pairs)
    balance = found.balance.to_pylist()
    assert [(row["metric"], row["differs"]) for row in balance] == [(c, c == "z") for c in (*ON, "noise")]
    tested = pm.compare(found.rows, by="kind", pair_by="pair" if pairs else None, margin=0.5).to_pylist()
    for row, test in zip(balance, tested, strict=True):
        a, b = groups_of(found.rows, row["metric"])
        expected = apart(*groups_of(given, row["metric"])), apart(a, b), gap(a, b), test["p_equivalent"], b.mean()
        assert [row[key] for key in ("before", "after", "gap", "p_equivalent", "mean_b")] == pytest.approx(expected)
    adjusted = stats.false_discovery_control([test["p"] for test in tested[3:]])
    assert [row["p_adjusted"] for row in balance[3:]] == pytest.approx(adjusted)
    assert "still differ in what was not matched: z." in repr(found)


@pytest.mark.parametrize("pairs", [False, True])
def test_rows_that_cannot_be_used(pairs, caplog):
    given = pool(100, 0).to_pydict() | {"error": ["cut short"] * 10 + [None] * 190, "same": [0.1] * 200}
    given["x"][10:20], given["kind"][20:25] = [None] * 8 + [np.nan, np.inf], [None] * 5
    given["z"][:100] = [None] * 100
    found = pm.match(given, "kind", ["x", "same"], 70, pairs=pairs)
    assert min(int(name[:-4]) for name in found.rows["id"].to_pylist()) >= 25
    assert [message.rpartition(": ")[2] for message in caplog.messages] == ["10.", "10.", "5."]
    assert found.balance.to_pylist()[-1].items() >= {"metric": "z", "after": None, "differs": False}.items()
    assert found.figure().axes
    with pytest.raises(pm.PixmetricsError, match="'a' has only 75 usable rows"):
        pm.match(given, "kind", "x", 76, pairs=pairs)


@pytest.mark.parametrize("keywords, message", [
    ({"by": None}, "either --by"), ({"differ": "w"}, "either --by"), ({"on": []}, "name the columns"),
    ({"on": "ww"}, "ww"), ({"on": "id"}, "0.png"), ({"n": 1}, "at least 2"), ({"n": 2.5}, "whole number"),
    ({"by": "id"}, "32 is the most"), ({"where": "kind = 'a'"}, "two or more values"), ({"levels": 3}, "--differ"),
    ({"by": None, "differ": "x"}, "both differ in x and match"), ({"tolerance": 0}, "tolerance is in SDs"),
    ({"caliper": 1}, "goes with --pairs"), ({"seed": -1}, "seed"), ({"figure": "f.gif"}, "must end in"),
    ({"output": "a.csv", "balance": "a.csv"}, "a file each"), ({"output": "a/", "figure": "a/f.png"}, "beside it"),
    ({"balance": "pool.parquet"}, "replace an input"), ({"output": "pool.parquet"}, "replace an input"),
])  # fmt: skip
def test_bad_requests(keywords, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(pool(30), "pool.parquet")
    with pytest.raises(pm.PixmetricsError, match=message):
        pm.match("pool.parquet", **{"by": "kind", "on": "x", "n": 10} | keywords)


def test_groups_of_two_columns():
    found = pm.match(pool(100).append_column("size", [["big", "small"] * 100]), ["kind", "size"], "x", 20)
    assert found.settings["groups"] == ["a/big", "a/small", "b/big", "b/small"]
    assert found.rows["size"].to_pylist() == (["big"] * 20 + ["small"] * 20) * 2
    assert np.ptp(found.rows["x"].to_numpy().reshape(4, 20).mean(axis=1)) < 0.02


def test_tiles_are_not_images():
    given = pool(60, 0).to_pydict() | {"id": np.arange(120) // 2, "tile_row": [0, 1] * 60, "tile_column": [0] * 120}
    with pytest.raises(pm.PixmetricsError, match="one row for each image"):
        pm.match(given, "kind", "x", 10)
    assert len(pm.match(given, "kind", "x", 10, where="tile_row = 1").rows) == 20


def test_names_stay_text_in_a_notebook():
    given = pool(40, 0).to_pydict() | {"kind": ["<b>$a"] * 40 + ["_b"] * 40}
    given["<i>"] = given.pop("x")
    page = pm.match(given, "kind", "<i>", 20)._repr_html_()
    assert "&lt;b&gt;$a" in page
    assert "<b>$a" not in page
    assert "<i>" not in page
    assert "data:image/png" in page


def test_from_images_to_images(tmp_path):
    random = np.random.default_rng(0)
    for kind, number in itertools.product(("dark", "light"), range(20)):
        (folder := tmp_path / "all" / kind).mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 40, (32, 32)) + 6 * number + 36 * (kind == "light")
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{number}.png")
    (tmp_path / "all/dark/cut.png").write_bytes(b"\x89PNG")
    scores = pm.score(tmp_path / "all", "luminance", size=32, table="{kind}/*")
    pq.write_table(scores, tmp_path / "scores.parquet")
    flags = ["--by", "kind", "--on", "luminance", "-n", "10", "--pairs", "-o", "sets/", "--figure", "f.svg"]
    said = call("match", "scores.parquet", *flags, cwd=tmp_path).stderr
    assert "Chose 10 rows each of dark and light" in said
    assert re.search(r"luminance_sd +(unmatched|still differs)", said)
    assert "luminance" in (tmp_path / "f.svg").read_text("utf-8")
    for name in pm.select(tmp_path / "sets", "pair <= 10")["id"].to_pylist():
        assert (tmp_path / "sets/images" / name).read_bytes() == (tmp_path / "all" / name).read_bytes()
    assert len(list((tmp_path / "sets/images").rglob("*.png"))) == 20
    assert pm.compare(tmp_path / "sets", by="kind", pair_by="pair")["n_a"].to_pylist() == [10, 10]
    assert pm.compare(tmp_path / "sets", by="kind")["metric"].to_pylist() == ["luminance", "luminance_sd"]
