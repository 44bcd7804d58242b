"""From scores to responses."""

import csv
import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats
from scipy.spatial.distance import pdist
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import pixmetrics as pm
from pixmetrics.responses import drawing, permuting, regression
from tests.commands import call
from tests.responses import scores, trials

DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_planted_shares_slopes_and_ceiling_are_recovered(random, tmp_path):
    columns = stats.zscore(random.normal(size=(2000, 3)))
    signal = 2 * columns[:, 0] - columns[:, 1] + random.normal(size=(20, 2000))
    values = signal[..., None] + random.normal(0, 8**0.5, (20, 2000, 4))  # of a mean's variance of 8, 2 is noise
    found = pm.relate(scores(columns * [1, 1000, 1e-3]), trials(values), permutations=99, figure=tmp_path / "f.svg")
    expected = {"r2": 5 / 8, "ceiling": 6 / 8, "share_x0": 4 / 8, "share_x1": 1 / 8, "share_x2": 0}
    expected |= {"slope_x0": 2, "slope_x1": -1, "slope_x2": 0, "p_adjusted": 0.01}
    assert {name: np.mean(found[name]) for name in expected} == pytest.approx(expected, abs=0.025)
    assert "Noise ceiling" in (tmp_path / "f.svg").read_text()


def test_r2_and_shares_are_scikit_learns_without_a_penalty(random, monkeypatch):
    monkeypatch.setattr(regression, "_PENALTIES", np.array([1e-12]))
    columns, weights, folds = random.normal(size=(60, 3)), random.uniform(0.2, 2, 60), np.arange(60) % 10
    means = columns @ [1, 0.5, 0] + random.normal(size=60)

    def r2(used):
        how = {"cv": PredefinedSplit(folds), "params": {"sample_weight": weights}}
        errors = means - cross_val_predict(LinearRegression(), columns[:, used], means, **how)
        return 1 - np.average(errors**2, weights=weights) / np.cov(means, aweights=weights, ddof=0)

    found, shares, _ = regression.cross_validate(columns, means[None], weights[None], folds)
    assert found[0] == pytest.approx(r2([0, 1, 2]))
    assert shares[0] == pytest.approx([found[0] - r2(used) for used in ([1, 2], [0, 2], [0, 1])])


@pytest.mark.parametrize("as_copies", [False, True])
def test_repeats_of_an_image_are_never_on_both_sides_of_a_fold(random, as_copies):
    """With a column for each image, a model that had seen one repeat would predict the others."""
    columns, values = (
        random.normal(size=(30, 30)),
        random.normal(size=(40, 30, 1)) + random.normal(0, 0.1, (40, 30, 8)),
    )
    if as_copies:  # each trial has a file of its own
        columns, values = columns.repeat(8, axis=0), values.reshape(40, -1, 1)
    found = pm.relate(scores(columns), trials(values), permutations=99)
    assert np.mean(found["r2"]) < 0 and np.mean(found["ceiling"]) > 0.99 and np.mean(found["p"]) > 0.4
    assert set(found["n"].to_pylist()) == {30}
    assert pm.relate(scores(columns), trials(values), metrics="x0", permutations=9)["n"].equals(found["n"])


def test_p_is_the_f_tests_and_copies_of_a_site_cost_nothing(random):
    column = random.normal(size=(50, 1))
    means = 0.3 * column[:, 0] + random.normal(size=50)
    found = pm.relate(scores(column), trials(np.tile(means[:, None], (5, 1, 1))), permutations=9999)
    assert found["p"][0].as_py() == pytest.approx(stats.pearsonr(column[:, 0], means).pvalue, abs=0.01)
    assert found["p_adjusted"].equals(found["p"]) and found["ceiling"].null_count == 5


def test_a_site_that_lacks_images_has_its_own_permuted_evenly(random):
    is_seen, shuffles = np.arange(9) % 4 == 0, permuting.orders(9, 6000, random)
    found = np.concatenate(list(permuting._shuffled(np.arange(9.0), is_seen, shuffles)))
    kinds, counts = np.unique(found, axis=0, return_counts=True)
    assert found[0].tolist() == [0, 4, 8] and (np.sort(kinds) == [0, 4, 8]).all()
    assert len(kinds) == 6 and stats.chisquare(counts).pvalue > 0.01


def test_the_order_of_rows_the_spelling_of_ids_and_the_workers_change_nothing(random, monkeypatch):
    monkeypatch.setattr(permuting, "_CHUNK", 50)
    ids, columns = np.array([f"p{k:02}" for k in range(20)]), scores(random.normal(size=(20, 2))).drop_columns("id")
    values, repeats = random.normal(size=(4, 20, 3)), random.integers(0, 4, (4, 20))
    result = columns.append_column("id", [ids + ".png"]).append_column("source", [["set"] * 20])
    expected = pm.relate(result, trials(values, repeats, id=ids + ".png"), workers=1).to_pylist()
    for names in ids, "set\\" + ids + ".png":
        table = trials(values, repeats, id=names)
        found = pm.relate(result.take(random.permutation(20)), table.take(random.permutation(len(table))), workers=2)
        for row, other in zip(found.sort_by("site").to_pylist(), expected, strict=True):
            assert row == pytest.approx(other)


def test_what_is_left_out_is_said(random, caplog):
    columns, values = random.normal(size=(20, 4)), random.normal(size=(3, 22, 2))
    columns[:, 1], columns[3:, 2], columns[0, 3], values[1] = 7, np.nan, np.nan, 0.3
    found = pm.relate(scores(columns), trials(values, 2 * (np.arange(22) < [[22], [22], [4]])))
    assert [name for name in found.column_names if "share" in name] == ["share_x0", "share_x3"]
    assert found["n"].to_pylist() == [19, 19, 3] and found["r2"].is_null().to_pylist() == [False, True, True]
    for words in "2 images of the responses not in", "x1 and x2", "1 image lacking x3", "sites 1 and 2":
        assert words in caplog.text


def test_bad_requests_are_refused(random):
    result, table = scores(random.normal(size=(8, 2))), trials(random.normal(size=(2, 8, 2)))
    for given, keywords, message in [
        ((pa.concat_tables([result] * 2), table), {}, "several rows for '0'"),
        ((result, trials(np.ones((1, 2, 2)), id=["a", "b"])), {}, "names no image"),
        ((result[:4], table), {}, "6 or more images"),
        ((result,), {}, "--trend generation"),
        ((result,), {"trend": "x0"}, "needs --unit"),
        ((result, table), {"permutations": 0}, "at least one permutation"),
        ((result, table), {"figure": "f.bmp"}, "must end in"),
    ]:
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.relate(*given, **keywords)


def test_similarity_is_spearmans_between_correlation_distances(random, tmp_path):
    vectors = random.normal(size=(70, 16)).astype(np.float32)
    values = (random.normal(size=(12, 16)) @ vectors.T)[..., None] + random.normal(0, 3, (12, 70, 2))
    result = {"id": np.arange(70), "vector": vectors}
    (row,) = pm.relate(result, trials(values), embedding="vector", figure=tmp_path / "f.svg").to_pylist()
    pairs = (pdist(own, "correlation") for own in (vectors, stats.zscore(values.mean(axis=2), axis=1).T))
    assert row == pytest.approx(
        {"embedding": "vector", "rho": stats.spearmanr(*pairs)[0], "p": 0.001, "n": 70, "sites": 12}
    )


def test_a_trend_counts_experiments_and_not_images(random):
    values = random.normal(size=(7, 5, 30)) + np.arange(5)[:, None]
    unit, generation, _ = np.indices(values.shape).reshape(3, -1)
    table = {"run": unit, "generation": generation, "up": values.ravel(), "down": -values.ravel(), "flat": 0 * unit}
    up, down, flat = pm.relate(table, trend="generation", unit="run").to_pylist()
    rho = np.mean([stats.spearmanr(generation[unit == 0], own.ravel())[0] for own in values])
    assert (up["rho"], down["rho"], flat["rho"]) == pytest.approx((rho, -rho, 0))
    assert (up["p"], down["p"], flat["p"]) == (2 / 2**7, 2 / 2**7, 1)
    assert (up["units"], up["rising"], down["rising"]) == (7, 7, 0) and up["change"] == pytest.approx(4, abs=0.4)


@pytest.mark.skipif(not DATA.exists(), reason="needs the shared evolutions")
def test_complexity_rises_in_real_evolutions(tmp_path):
    pq.write_table(pm.score(DATA / "evolutions", "complexity"), tmp_path / "s.parquet")
    given = "--table", DATA / "evolutions.csv", "--trend", "generation", "--unit", "experiment"
    done = call("relate", tmp_path / "s.parquet", *given, "--figure", tmp_path / "f.svg")
    (row,) = csv.DictReader(io.StringIO(done.stdout))
    assert (row["metric"], row["units"]) == ("complexity", "24") and float(row["p"]) < 1e-4
    assert float(row["last"]) == pytest.approx(0.168, abs=0.001) and "generation" in (tmp_path / "f.svg").read_text()


def test_a_site_with_no_repeats_still_has_its_dot():
    found = pa.table({"r2": [0.9, 0.5], "ceiling": [0.95, None], "p_adjusted": [0.001, 0.001], "share_a": [0.9, 0.5]})
    assert drawing.relations(found).axes[0].collections[0].get_offsets().tolist() == [[1, 0.9], [2, 0.5]]
