"""Tests and effect sizes against SciPy and against forming every pair."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

import pixmetrics as pm
from pixmetrics.cli.comparisons import comparison_lines
from pixmetrics.results.output import write
from pixmetrics.statistics import independent, matched, pairs, samples
from pixmetrics.synthetic import dead_leaves, noise
from tests.commands import call
from tests.networks import embeddings


def scores(x, **columns):
    return pa.table({"x": pa.array(x, pa.float64()), **columns}, metadata={"pixmetrics": json.dumps({"size": 256})})


def compared(*groups, **keywords):
    (row,) = pm.compare(*(g if isinstance(g, pa.Table) else scores(g) for g in groups), **keywords).to_pylist()
    return row


def test_equivalence_is_near_welchs_two_tests_and_never_bolder():
    a, b = np.random.default_rng(0).normal([[0.2], [0]], [[2], [1]], (2, 300))
    sd = np.sqrt((a.var(ddof=1) + b.var(ddof=1)) / 2)
    row = compared(a, b, margin=0.25)
    sides = (-1, "less"), (1, "greater")
    welch = max(stats.ttest_ind(a + k * 0.25 * sd, b, equal_var=False, alternative=side).pvalue for k, side in sides)
    assert row["standardized_difference"] == pytest.approx((a.mean() - b.mean()) / sd)
    assert welch <= row["p_equivalent"] < 1.3 * welch
    assert compared(1e-9 * b + 5, 1e-9 * a + 5, margin=0.25)["p_equivalent"] == pytest.approx(row["p_equivalent"], 1e-3)
    assert "p_equivalent" not in compared(a, b)


@pytest.mark.parametrize("margin, enough, pairs", [(0.5, 27, 18), (0.2, 150, 45)])
def test_how_many_equal_values_show_equivalence(margin, enough, pairs):
    def p(n, **keywords):
        same = scores(stats.norm.ppf((np.arange(n) + 0.5) / n), id=np.arange(n))
        return compared(same, same, margin=margin, **keywords)["p_equivalent"]

    assert p(enough) < 0.05 < p(enough * 9 // 10)
    assert p(pairs, pair_by="id") < 0.05 < p(pairs - 1, pair_by="id")


def test_units_change_the_certainty_of_equivalence_but_not_its_scale():
    values, units = np.random.default_rng(0).exponential(size=(2, 1200)), np.arange(1200) // 100
    groups = [scores(x + shift, unit=units) for x, shift in zip(values, (0.2, 0), strict=True)]
    by_rows, by_units = compared(*groups, margin=0.5, metrics="x"), compared(*groups, margin=0.5, unit="unit")
    assert by_units["standardized_difference"] == pytest.approx(by_rows["standardized_difference"], rel=0.01)
    assert by_rows["p_equivalent"] < 1e-6 < 0.05 < by_units["p_equivalent"]


def test_equivalence_without_spread_or_values():
    assert compared([0.1] * 40, [0.1] * 30, margin=0.5)["p_equivalent"] == pytest.approx(np.exp(-5))
    apart = compared([1] * 40, [2] * 40, margin=0.5)
    assert (apart["standardized_difference"], apart["p_equivalent"]) == (-np.inf, 1)
    assert compared([1], [1, 2, 3], margin=0.5)["p_equivalent"] is None
    for margin in 0, -1, np.nan, np.inf, "wide":
        with pytest.raises(pm.PixmetricsError, match="the margin is in SDs, above 0"):
            compared([1, 2], [1, 2], margin=margin)


def test_equivalence_is_printed():
    table = pm.compare(*[scores(np.arange(60))] * 3, margin=0.5)
    text = "\n".join(comparison_lines(table, list("ABC"), "a", "b", 0.5))
    assert "less than 0.5 SD apart" in text
    assert f"{table['p_equivalent_adjusted'][0].as_py():.2g}" in text


def test_an_images_tiles_count_once(caplog):
    images = np.random.default_rng(0).integers(0, 256, (2, 12, 32, 32, 3), np.uint8)
    a, b = (pm.score(own, "luminance", size=32, tiles=(2, 2)) for own in images)
    for keywords in {}, {"pair_by": "id"}, {"margin": 0.5}:
        assert pm.compare(a, b, **keywords).to_pylist() == pm.compare(a, b, unit="id", **keywords).to_pylist()
    assert pm.summary(a).to_pylist() == pm.summary(a, unit="id").to_pylist()
    assert sum("each image counts once" in message for message in caplog.messages) == 4
    both = pa.concat_tables([a, b.set_column(0, "source", [["another"] * len(b)])])  # with the same ids
    assert pm.summary(both)["luminance_n"].to_pylist() == [24]
    assert pm.compare(both, by="tile_row", metrics="luminance")["n_a"].to_pylist() == [24, 24]
    in_units = a.append_column("unit", [np.arange(48) // 16])
    assert pm.compare(in_units, b, unit="unit").select(["n_a", "n_b"]).to_pylist()[0] == {"n_a": 3, "n_b": 12}


def test_tiles_must_agree_but_masks_need_not():
    images = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)
    ways = {}, {"tiles": (2, 2)}, {"tiles": (1, 2)}, {"mask": np.tri(32, dtype=bool)}
    plain, four, two, masked = (pm.score(images, "luminance", size=32, **way) for way in ways)
    for pair in (plain, four), (four, plain), (four, two):
        with pytest.raises(pm.PixmetricsError, match="was scored with tiles"):
            pm.compare(*pair)
    assert pm.compare(plain, masked)["metric"].to_pylist() == ["luminance", "luminance_sd"]


DRAWS = {
    "normal": lambda random, n: random.normal(size=n),
    "counts": lambda random, n: random.poisson(3, n) * 1.0,
    "two values": lambda random, n: random.integers(0, 2, n) * 1.0,
    "wild": lambda random, n: random.standard_cauchy(n) ** 3,
    "tenths": lambda random, n: random.normal(size=n).round(1),
}


def test_published_values():
    a, b = [33.3, 33.4, 32.9, 32.6, 32.5, 33.0], [34.5, 34.8, 33.8, 33.4, 33.7, 33.9]
    assert compared(a, b, test="rank-sum")["p"] == pytest.approx(0.004329, abs=1e-6)
    a = [1.83, 0.50, 1.62, 2.48, 1.68, 1.88, 1.55, 3.06, 1.30]
    b = [0.878, 0.647, 0.598, 2.05, 1.06, 1.29, 1.06, 3.14, 1.29]
    assert compared(scores(a, id=range(9)), scores(b[::-1], id=range(8, -1, -1)), pair_by="id")["p"] == 0.0390625


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
@pytest.mark.parametrize("m, n", [(1, 1), (1, 30), (3, 4), (7, 6), (8, 200), (9, 9), (40, 7), (151, 300)])
def test_against_every_pair(draw, m, n, monkeypatch):
    monkeypatch.setattr(pairs, "_SAMPLE", 16)  # so that these small cases take many rounds, and miss brackets
    monkeypatch.setattr(pairs, "_MARGIN", 2)
    random = np.random.default_rng([m, n])
    a, b = draw(random, m), draw(random, n)
    row, differences = compared(a, b, test="rank-sum"), a[:, None] - b
    assert (row["n_a"], row["n_b"], row["median_a"], row["median_b"]) == (m, n, np.median(a), np.median(b))
    assert row["simple_difference"] == pytest.approx(np.sign(differences).mean(), abs=1e-15)
    assert row["median_difference"] == np.median(differences)
    fractions = abs(differences[:, b != 0]) / abs(b[b != 0])
    assert row["fractional_difference"] == (np.median(fractions) if fractions.size else None)
    assert row["zero_baselines"] == m * n - fractions.size
    assert -1 <= row["simple_difference_low"] <= row["simple_difference"] + 1e-15
    assert row["simple_difference"] - 1e-15 <= row["simple_difference_high"] <= 1
    method = stats.PermutationMethod() if 1 < max(m, n) <= 8 else "auto"
    for found, side in (
        (row["p"], "two-sided"),
        (independent.greater_p(np.sort(a), np.sort(b), classic=True), "greater"),
    ):
        expected = stats.mannwhitneyu(a, b, alternative=side, method=method).pvalue
        assert found == pytest.approx(np.nan_to_num(expected, nan=1), rel=1e-9)


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_large_samples_are_exact(draw):
    random = np.random.default_rng(1)
    a, b = draw(random, 2001), draw(random, 1500)
    row, differences = compared(a, b), a[:, None] - b
    assert row["median_difference"] == np.median(differences)
    assert row["fractional_difference"] == np.median(abs(differences[:, b != 0]) / abs(b[b != 0]))


def test_intervals_and_errors_cover_the_truth():
    random, truth = np.random.default_rng(0), 2 * stats.norm.cdf(0.5 / 2**0.5) - 1
    draws = [(np.sort(random.normal(0.5, size=30)), np.sort(random.normal(size=45))) for _ in range(1000)]
    found = np.array([independent.effects(a, b) for a, b in draws]).T
    paired = np.array([matched.effects(random.permutation(a), random.normal(size=30)) for a, _ in draws]).T
    for effects in found, paired:
        assert 0.93 < ((effects[1] < truth) & (truth < effects[2])).mean() < 0.98
        assert 0.93 < ((effects[4] < 0.5) & (0.5 < effects[5])).mean() < 0.98  # noqa: SIM300
    medians, errors = np.array([samples.median_and_error(b) for _, b in draws]).T
    assert errors.mean() == pytest.approx(medians.std(), rel=0.1)


def test_a_group_named_none_is_not_that_of_the_empty_cells():
    table = {"kind": ["none"] * 10 + ["blur"] * 10 + [None] * 3, "x": list(range(23))}
    assert pm.compare(table, by="kind")["n_a"].to_pylist() == [10, 3]


def test_pairs_are_matched_by_value_and_incomplete_ones_left_out():
    random = np.random.default_rng(0)
    a, b, order = random.poisson(5, 60) * 1.0, random.poisson(4, 60) * 1.0, random.permutation(60)
    row = compared(scores([None, *a[1:]], id=range(60)), scores(b[order][:50], id=order[:50]), pair_by="id")
    both = np.setdiff1d(order[:50], [0])
    assert (row["n_a"], row["n_b"], row["left_out_a"]) == (len(both), len(both), 60 - len(both))
    assert row["p"] == pytest.approx(stats.wilcoxon(a[both], b[both]).pvalue)
    assert row["median_difference"] == np.median((a - b)[both])
    assert row["simple_difference"] == pytest.approx(np.sign(a - b)[both].mean())


def test_the_papers_tests_of_several_groups():
    groups = np.random.default_rng(0).poisson([[3], [4], [5]], (3, 25)) * 1.0
    tables = [scores(group, id=range(25)) for group in groups]
    for pair_by, test in (None, stats.kruskal), ("id", stats.friedmanchisquare):
        found = pm.compare(*tables, pair_by=pair_by, test="rank-sum")["p"].to_pylist()
        assert found == pytest.approx([test(*groups).pvalue] * 2)


def test_any_number_of_groups_are_named():
    random, names = np.random.default_rng(0), [f"kind {k}" for k in range(40)]
    frame = pd.DataFrame({"kind": names * 12, "x": random.normal(size=480), "y": random.normal(size=480)})
    frame.loc[frame.kind == "kind 33", "x"] += 9
    frame.loc[frame.kind == "kind 5", "y"] = None
    table = pm.compare(frame, by="kind")
    found = table.to_pandas().set_index(["metric", "group_a"])
    assert list(found.loc["x"].index) == [names[0], *names[2:]] and set(found.group_b) == {"kind 1"}
    alone = compared(*(frame.x[frame.kind == name] for name in ("kind 33", "kind 1")))
    row = found.loc["x", "kind 33"]
    assert (row.p_pair, row.median_difference) == (alone["p"], alone["median_difference"])
    tested = found.dropna(subset="p_pair")
    assert list(tested.p_pair_adjusted) == pytest.approx(stats.false_discovery_control(tested.p_pair))
    assert len(tested) == 77 and found.p.notna().all() and (found.p.groupby("metric").nunique() == 1).all()
    assert sum("kind 33 " in line for line in comparison_lines(table, names, "a", "b")) >= 2
    for rows, cause in (frame[:40], "has its own kind"), (frame[::40], "only one value"):
        with pytest.raises(pm.PixmetricsError, match=cause):
            pm.compare(rows, by="kind")


@pytest.mark.parametrize("pair_by", [None, "id"])
@pytest.mark.parametrize("count", [2, 3])
def test_equal_and_empty_groups(count, pair_by):
    equal = pm.compare(*[scores([2.0] * 20, id=range(20))] * count, pair_by=pair_by, metrics="x")
    assert set(equal["p"].to_pylist()) == {1}
    groups = [scores([None] * 3, id=range(3), y=range(3))] + [scores([1, 2, 3], id=range(3), y=range(3))] * (count - 1)
    with pytest.raises(pm.PixmetricsError, match="A has no row with a score"):
        pm.compare(*groups, metrics="x")
    row = pm.compare(*groups, pair_by=pair_by).to_pylist()[0]
    assert (row.get("p_pair", row["p"]), row["simple_difference"], row["n_a"], row["left_out_a"]) == (None, None, 0, 3)


def test_adjustments():
    random = np.random.default_rng(0)
    a, b = ({f"c{k}": random.normal(shift * k, size=30) for k in range(6)} for shift in (0.15, 0))
    table = pm.compare(pd.DataFrame(a), pd.DataFrame(b))
    np.testing.assert_allclose(table["p_adjusted"], stats.false_discovery_control(table["p"]))
    np.testing.assert_allclose(
        pm.compare(a, b, adjust="bonferroni")["p_adjusted"], np.minimum(6 * np.array(table["p"]), 1)
    )


def test_a_unit_is_its_median():
    random = np.random.default_rng(0)
    a, b = (pd.DataFrame({"x": random.normal(size=200), "run": random.integers(k, 20, 200)}) for k in (0, 3))
    medians = [frame.groupby("run").x.median() for frame in (a, b)]
    assert compared(*(pa.table(f) for f in (a, b)), unit="run") == compared(*medians)
    row = compared(*(pa.table(f) for f in (a, b)), unit="run", pair_by="run")
    assert row["p"] == pytest.approx(stats.wilcoxon((medians[0] - medians[1]).dropna()).pvalue)
    assert row["left_out_a"] == (a.run < 3).sum()
    a, b = scores(a.x, run=a.run, id=range(200)), scores(b.x, run=a.run, id=range(200))
    assert compared(a, b, unit="run", pair_by="id") == compared(a, b, unit="run", pair_by="run")
    with pytest.raises(pm.PixmetricsError, match=r"several rows with run \d+: .* --unit run"):
        compared(a, b, pair_by="run")


@pytest.mark.parametrize("sign", [1, -1])
def test_rows_are_their_own_units_where_the_column_is_missing(sign, caplog):
    random, run = np.random.default_rng(0), np.arange(600) % 20
    a, b = random.normal(0.5, size=600), random.normal(size=90)
    two = [scores(a, run=run), scores(b)][::sign]
    row, medians = compared(*two, unit="run"), compared(np.median(a.reshape(30, 20), axis=0), b)
    assert [row["n_a"], row["n_b"]][::sign] == [20, 90] and medians["p"] <= row["p"] < 0.05
    assert row["simple_difference"] == sign * medians["simple_difference"]
    assert f"{'B' if sign > 0 else 'A'} has no column run, so each of its rows is a unit of its own" in caplog.text
    two = [scores(a, run=run, id=range(600)), scores(a[::-1], id=range(600))][::sign]
    assert compared(*two, unit="run", pair_by="id")["n_b"] == 20


def test_percentiles():
    corpus, values = np.random.default_rng(0).poisson(5, 200) * 1.0, [0, 4, 4.5, 99]
    found = pm.percentiles(scores([*values, None]), scores([None, *corpus]))["x"].to_pylist()
    assert found[:4] == pytest.approx(stats.percentileofscore(corpus, values, "mean")) and found[4] is None


@pytest.mark.parametrize(
    "keywords, named",
    [
        ({"size": 64}, "size 32 .not 64"),
        ({"options": {"entropy": {"bins": 9}}}, "entropy.bins 256"),
        ({"seed": 1}, "seed"),
    ],
)
def test_different_settings_are_refused(keywords, named):
    a, b = (pm.score(noise((64, 64)), "entropy,parts,luminance", **{"size": 32, **k}) for k in ({}, keywords))
    for function in pm.compare, pm.percentiles:
        with pytest.raises(pm.PixmetricsError, match=named):
            function(a, b)
    if "size" not in keywords:
        assert pm.compare(a, b, metrics="luminance")["metric"].to_pylist() == ["luminance", "luminance_sd"]


def test_the_command(tmp_path):
    small = pm.score([dead_leaves((64, 80), 30, seed=k) for k in range(8)] + [b"broken"], "complexity,parts")
    large = pm.score([dead_leaves((300, 300), 900, seed=k) for k in range(8)], "parts,complexity,luminance")
    pq.write_table(small, a := tmp_path / "a.parquet")
    pq.write_table(large, b := tmp_path / "b.parquet")
    done = call("compare", a, b, "-o", tmp_path / "out.parquet")
    assert "a.parquet: 1." in done.stderr and "scaled very differently to reach 256 pixels" in done.stderr
    table = pq.read_table(tmp_path / "out.parquet")
    assert table["metric"].to_pylist() == ["complexity", "parts", "clusters", "modes"]
    assert table["simple_difference"][0].as_py() == -1 and table["left_out_a"][0].as_py() == 1
    assert "-1.00 [-1.00, -0.35]" in "".join(comparison_lines(table, ["a", "b"], "rank-sum"))
    assert call("compare", a, b, "--percentiles", "-m", "complexity").stdout.splitlines()[1] == '"memory","0",,0'
    assert "no column 'run': carry it along with --keep" in call("compare", a, b, "--unit", "run", status=2).stderr


def test_groups_within_one_result():
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=60), "label": [7, 3] * 30}).sample(
        frac=1, random_state=0
    )
    first = frame.label == frame.label.iloc[0]
    names = {"group_a": str(frame.label.iloc[0]), "group_b": str(10 - frame.label.iloc[0])}
    assert pm.compare(frame, by="label").to_pylist() == [compared(frame.x[first], frame.x[~first]) | names]


def test_a_stray_cell_is_named_and_numbers_match_whatever_their_type(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,key\n1,2,20210304101500\n#DIV/0!,inf,7\n")
    other = {"x": [1, 2], "y": [3, 4], "key": [7.0, 20210304101500.0]}
    with pytest.raises(pm.PixmetricsError, match=r"a.csv, x is '#DIV/0!' in row 2"):
        pm.compare(tmp_path / "a.csv", other)
    assert pm.compare(tmp_path / "a.csv", other, metrics="y", pair_by="key")["median_difference"].to_pylist() == [-2]


def test_derived_scores_must_have_one_meaning():
    a, b, c = (embeddings(np.random.default_rng(k).normal(k, size=(20, 8)), set=[0, 1] * 10) for k in range(3))
    assert len(pm.compare(pm.similar(a, c), pm.similar(b, c), metrics="similarity")) == 1
    with pytest.raises(pm.PixmetricsError, match=r"similar\.targets_hash"):
        pm.compare(pm.similar(a, c), pm.similar(b, a))
    ensemble = pm.Ensemble.choose(c, a)
    with pytest.raises(pm.PixmetricsError, match="relative to their own run"):
        pm.compare(ensemble.score(a), ensemble.score(c))
    assert pm.compare(ensemble.score(a), by="set")["metric"].to_pylist() == ["ensemble"]
    with pytest.raises(pm.PixmetricsError, match="percentiles_of"):
        pm.compare(pm.percentiles(scores([1, 2]), scores([1, 3])), scores([1, 2]))


def test_ids_survive_csv_and_rows_with_no_partner_are_counted(tmp_path, caplog):
    table = scores([1, 2, 3], id=["=a.jpg", "-b.jpg", "c.jpg"])
    write(table, tmp_path / "a.csv")
    assert pm.compare(tmp_path / "a.csv", table[:2], pair_by="id", metrics="all")["n_a"].to_pylist() == [2]
    assert "a.csv left out for want of a partner: 1." in caplog.text
