"""Reading responses, and selectivity."""

import csv
import io

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from scipy import stats

import pixmetrics as pm
from tests import responses
from tests.commands import call
from tests.responses import CASES, trials


@pytest.fixture
def random():
    return np.random.default_rng(0)


def scipys(table):
    site, image, response = (table[name].to_numpy() for name in ("site", "id", "response"))
    sites = ([response[(site == s) & (image == k)] for k in np.unique(image[site == s])] for s in np.unique(site))
    return np.array([tuple(stats.f_oneway(*groups)) for groups in sites]).T


def test_f_and_p_are_scipys_with_missing_trials_and_unequal_repeats(random):
    values = (
        1e6 + random.normal(size=(12, 15, 6)) + random.normal(size=(12, 15, 1)) * np.linspace(0, 1, 12)[:, None, None]
    )
    table = trials(values, random.integers(0, 7, (12, 15)))
    found, (f, p) = pm.selectivity(table), scipys(table)
    assert found.column_names[:4] == ["site", "f", "p", "p_adjusted"]
    assert found["site"].to_pylist() == list(range(12))
    for name, expected in ("f", f), ("p", p), ("p_adjusted", stats.false_discovery_control(p)):
        np.testing.assert_allclose(found[name], expected, rtol=1e-6)


def test_one_high_trial_is_not_selectivity(random, caplog):
    values = random.poisson(0.2, (1, 20, 8)) * 1.0
    values[0, 0, 0] = 6
    table = trials(values, responses.lopsided(random, 1, 20))
    (ours,), (plain,) = (pm.selectivity(table, test=test).to_pylist() for test in ("auto", "anova"))
    assert (plain["f"], plain["p"]) == pytest.approx(tuple(scipys(table)[:, 0]))
    assert ours["f"] == plain["f"] and plain["p"] < 1e-10 and ours["p"] > 0.01  # 5 trials in 125 are alone
    assert "too skewed" in caplog.text


@pytest.mark.parametrize("test, data", [(test, list(cases)[len(cases) // 2]) for test, cases in CASES.items()])
def test_noise_is_seldom_reported(test, data, random):
    assert sum(CASES[test][data](random, 100, False)) <= stats.binom.ppf(0.995, 100, 0.05)


def test_the_share_explained_is_covered(random):
    values = random.normal(size=(2000, 20, 1)) + random.normal(0, 2, (2000, 20, 6))
    found = pm.selectivity(trials(values, random.integers(2, 7, (2000, 20))))
    low, high = (found[f"explained_{end}"].to_numpy() for end in ("low", "high"))
    assert np.mean((low <= 0.2) & (high >= 0.2)) == pytest.approx(0.95, abs=0.015)


def test_sites_that_cannot_be_tested_are_null_and_named(random, caplog):
    values, repeats = random.normal(size=(3, 5, 4)), np.array([[4], [4], [1]])
    values[1] = 0.1
    found = pm.selectivity(trials(values, repeats))
    assert found["p"].is_null().to_pylist() == [False, True, True]
    assert found["p_adjusted"][0] == found["p"][0] and "sites 1 and 2" in caplog.text


def test_a_spreadsheet_gives_the_same_as_a_clean_table(random, tmp_path, caplog):
    table = trials(random.normal(size=(3, 4, 3)).round(2))
    lines = [f"{r['site']};{r['id']}.png;{str(r['response']).replace('.', ',')}" for r in table.to_pylist()]
    lines = ["Session 4", "", "Site;File name;Response", *lines, "0;1.png;NaN", "1;2.png;", "2;;5"]
    (tmp_path / "r.csv").write_text("\r\n".join(lines), "utf-16")
    assert pm.selectivity(tmp_path / "r.csv").equals(pm.selectivity(table))
    assert "2 trials with no response" in caplog.text and "1 trial with no id" in caplog.text


def test_wide_tables_give_the_same_as_a_long_one(random):
    values = random.normal(size=(3, 4, 2))
    sites, images, repeats = (np.indices(shape).reshape(2, -1) for shape in [(4, 2), (3, 2), (3, 4)])
    for labels, axis in [
        ({"id": sites[0], "trial": range(8)}, 0), ({"site": images[0]}, 1), ({"site": repeats[0], "id": repeats[1]}, 2),
    ]:  # fmt: skip
        table = labels | {f"c{k}": own.ravel() for k, own in enumerate(np.moveaxis(values, axis, 0))}
        np.testing.assert_allclose(pm.selectivity(table, wide="c*")["f"], scipys(trials(values))[0])
        with pytest.raises(pm.PixmetricsError, match="--wide"):
            pm.selectivity(table)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"response": None, "rate": [1, 2, 3, 4]}, "no column response, only"),
        ({"id": None}, "no column id"),
        ({"site": None, "neuron": [1, 2, 1, 2]}, "has neuron but no site"),
        ({"site": None, "Unit ID": [1, 2, 1, 2]}, "has Unit ID but no site"),
        ({"site": ["a", None, "a", "a"]}, "have no site"),
        ({"site": ["left", "Left", "left", "left"]}, "spell them alike"),
        ({"response": ["1", "2", "lost", "4"]}, "'lost' in row 3"),
        ({"response": [np.nan] * 4}, "no trial with a response"),
        ({"id": [7] * 4}, "only one image"),
    ],
)
def test_a_bad_table_is_refused(change, message):
    table = {"site": [1] * 4, "id": [0, 0, 1, 1], "response": [1, 2, 3, 5]} | change
    with pytest.raises(pm.PixmetricsError, match=message):
        pm.selectivity({name: column for name, column in table.items() if column is not None})


def test_the_preferred_orientation_is_found_and_covered(random):
    angles, truth = np.arange(0, 360, 30), random.uniform(0, 180, (2000, 1))
    rates = 6 + 3 * np.cos(2 * np.radians(angles - truth))
    table = trials(random.poisson(rates[..., None], (2000, 12, 8)), random.integers(2, 9, (2000, 12)), angle=angles)
    found = pm.selectivity(table, orientation="angle")
    preferred, high = found["preferred"].to_numpy(), found["preferred_high"].to_numpy()
    assert set(found["stimuli"].to_pylist()) == {6}
    assert np.mean(~(abs((preferred - truth[:, 0] + 90) % 180 - 90) > high - preferred)) == pytest.approx(
        0.95, abs=0.015
    )
    assert np.median(found["tuning"]) == pytest.approx(0.25, abs=0.01)
    with pytest.raises(pm.PixmetricsError, match="in degrees"):
        pm.selectivity(trials(rates[..., None], angle=np.radians(angles)), orientation="angle")


def test_the_contrast_of_equal_sets_is_the_difference_of_their_best(random):
    values = random.normal(size=(5, 20, 3)) + 3 * (np.arange(20) < 10)[:, None]
    found = pm.selectivity(trials(values, id=np.arange(20), kind=["a"] * 10 + ["b"] * 10), by="kind")
    z = stats.zscore(values.mean(axis=2), axis=1, ddof=1)
    np.testing.assert_allclose(found["contrast"], z[:, :10].max(axis=1) - z[:, 10:].max(axis=1))
    np.testing.assert_allclose(found["difference"], z[:, :10].mean(axis=1) - z[:, 10:].mean(axis=1))
    assert found["p_difference_adjusted"].to_pylist() == [0.001] * 5


@pytest.mark.parametrize("first, repeats", [(5, 4), (20, 1), (8, 2)])
def test_neither_a_larger_set_nor_a_noisier_one_wins_the_contrast(random, first, repeats):
    is_first = np.arange(40) < first
    table = trials(random.poisson(2, (800, 40, 4)), np.where(is_first, repeats, 4), id=np.arange(40), kind=is_first)
    contrast = pm.selectivity(table, by="kind", permutations=9)["contrast"].to_numpy()
    assert abs(contrast.mean()) < 3 * stats.sem(contrast) < 0.2


def test_gabors_and_their_tuning_by_commands(random, tmp_path):
    call("gabors", "straight,radial", "--size", 32, "-o", tmp_path / "g")
    rates = np.array([2, 2, 9, 20, 9, 2, 50])[None, :, None] + random.normal(0, 0.1, (2, 7, 4))
    table = trials(rates, id=[path.name for path in sorted((tmp_path / "g").glob("*.png"))])
    pa.csv.write_csv(table, tmp_path / "r.csv")
    given = "--table", tmp_path / "g/gabors.csv", "--orientation", "orientation", "--figure", tmp_path / "f.svg"
    done = call("selectivity", tmp_path / "r.csv", *given)
    assert [round(float(row["preferred"])) for row in csv.DictReader(io.StringIO(done.stdout))] == [90, 90]
    assert "8 trials with no orientation" in done.stderr and "Preferred orientation" in (tmp_path / "f.svg").read_text()
