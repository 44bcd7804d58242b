"""The default tests against SciPy, against enumeration, and on hard cases. test_calibration.py has their rates."""

import itertools
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

import pixmetrics as pm
from pixmetrics.statistics import counts, independent, matched, means, placements, samples, several
from tests.networks import embeddings
from tests.test_compare import DRAWS, compared


def studentized(a, b, axis=-1):
    """Brunner and Munzel's statistic, from every pair."""
    signs = np.sign(a[..., :, None] - b[..., None, :])
    variance = sum(own.var(axis=-1, ddof=1) / own.shape[-1] for own in (signs.mean(-1), signs.mean(-2)))
    return signs.mean((-1, -2)) / np.sqrt(np.where(variance < 1e-20, 1e-300, variance))


def by_permutation(a, b, resamples):
    side = "greater" if studentized(a, b) > 0 else "less"
    found = stats.permutation_test((a, b), studentized, alternative=side, n_resamples=resamples, random_state=0)
    return min(2 * found.pvalue, 1)


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_large_groups_get_brunner_and_munzels_p(draw):
    random = np.random.default_rng(0)
    a, b = draw(random, 200), draw(random, 900) * 1.5
    assert compared(a, b)["p"] == pytest.approx(stats.brunnermunzel(a, b).pvalue, rel=1e-9)
    greater = stats.brunnermunzel(a, b, alternative="greater").pvalue
    assert independent.greater_p(np.sort(a), np.sort(b)) == pytest.approx(greater, rel=1e-9)


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
@pytest.mark.parametrize("m, n", [(2, 40), (5, 5), (7, 4)])
def test_small_groups_get_every_permutation(draw, m, n):
    random = np.random.default_rng([m, n])
    a, b = draw(random, m) + 1, draw(random, n)
    assert compared(a, b)["p"] == pytest.approx(by_permutation(a, b, np.inf), rel=1e-9)


@pytest.mark.parametrize("mean", [0.15, 20])
def test_sampled_permutations_approach_scipys(mean):
    a, b = (stats.poisson.ppf((np.arange(n) + 0.5) / n, mean + k * mean**0.5) for n, k in ((9, 0.8), (40, 0)))
    expected = by_permutation(a, b, 20_000)
    assert 0.005 < expected < 0.5 and compared(a, b)["p"] == pytest.approx(expected, rel=0.2)


def test_rare_values_in_huge_groups_are_counted_exactly():
    a, b = np.arange(100_000) < 12, np.arange(100_000) < 3
    expected = stats.fisher_exact([[12, 99_988], [3, 99_997]]).pvalue
    assert compared(a * 1.0, b * 1.0)["p"] == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_the_interval_and_p_agree_whichever_group_is_first(draw):
    random = np.random.default_rng(2)
    for m, n in [(1, 30), (2, 9), (4, 4), (9, 9), (10, 25), (12, 12), (70, 150)] * 3:
        a, b = np.sort(draw(random, m) + random.integers(2)), np.sort(draw(random, n))
        found, turned = independent.effects(a, b), independent.effects(b, a)
        share, low, high = found[:3]
        assert -1 <= low <= share <= high <= 1 and low < high
        assert (low > 0 or high < 0) == (found.p < 0.05)
        assert (turned.p, -turned[2], -turned[1]) == pytest.approx((found.p, low, high))


def test_one_value_against_many_that_tie(caplog):
    row = compared([1], [0] * 199 + [1])
    assert row["p"] == 1 and row["simple_difference_low"] < 0 and "One observation says nothing" in caplog.text
    row = compared([0] * 5, [0] * 190 + [1] * 10)
    assert row["p"] == 1 and row["simple_difference_high"] > 0.3  # five zeros allow many ones
    assert "fewer than 10 observations in A, the test assumes that the groups have equal" in caplog.text


@pytest.mark.parametrize("m", [10, 30, 200])
def test_no_overlap_is_as_rare_as_that_many_heads(m):
    assert compared(np.arange(m) + 1000, np.arange(1000))["p"] == pytest.approx(2 * 0.5**m)


def test_the_median_difference_covers_the_truth_with_unequal_spreads():
    random = np.random.default_rng(0)
    draws = ((np.sort(random.normal(1, 3, 20)), np.sort(random.normal(size=200))) for _ in range(600))
    found = np.array([independent.effects(a, b) for a, b in draws]).T
    assert 0.93 < ((found[4] < 1) & (found[5] > 1)).mean() < 0.99


def test_random_signs_are_exact():
    weights = np.array([3, -1, 4, 0, 1, -5, 9, 2, 6])
    totals = np.array(list(itertools.product([-1, 1], repeat=9))) @ weights
    assert samples.signs_tail(weights) == (totals >= weights.sum()).mean()


def test_few_pairs_that_differ_get_the_exact_signed_rank_test():
    assert matched.effects(np.arange(200.0) < 4, np.zeros(200)).p == 2 / 16
    differences = np.array([1.0, 1, 2, -1, 3, 2, 0, 2, -2, 4, 1, 1])
    expected = stats.wilcoxon(differences, method=stats.PermutationMethod()).pvalue
    assert matched.effects(differences, np.zeros(12)).p == pytest.approx(expected)


def test_each_groups_sums_are_those_of_its_pairs():
    groups = [np.sort(np.random.default_rng(n).poisson(2, n)) * 1.0 for n in (1, 7, 30)]
    lengths, members = placements.runs_of(groups)
    for k, group in enumerate(groups):
        signs = np.sign(group[:, None] - np.concatenate(groups[:k] + groups[k + 1 :]))
        expected = signs.mean(), (signs.mean(1) ** 2).mean(), (signs.mean(0) ** 2).mean()
        assert np.ravel(placements.sums(members[k][None], lengths, len(group))) == pytest.approx(expected)


def test_like_groups_get_about_the_classic_p_and_unlike_ones_are_found():
    groups = np.random.default_rng(0).normal(size=(4, 500)) + np.array([[0], [0], [0.05], [0.1]])
    assert several.independent_p(list(np.sort(groups))) == pytest.approx(stats.kruskal(*groups).pvalue, rel=0.2)
    assert several.matched_p(list(groups)) == pytest.approx(stats.friedmanchisquare(*groups).pvalue, rel=0.2)
    apart = [np.arange(4.0) + 10 * k for k in range(3)]
    assert several.independent_p(apart) == pytest.approx(6 / 34_650, abs=2e-4)
    assert several.matched_p(apart) == pytest.approx(6 / 6**4, rel=0.3)


def test_standings_are_mid_ranks():
    standing, variance = matched.standings(np.array([[-1, 0, 2, -3], [np.nan, 1, np.nan, 2], [np.nan] * 4]))
    np.testing.assert_allclose([standing, variance], [[0.25, -1, np.nan], [0.475, 2 / 3, np.nan]])
    assert matched.standing_tails(np.ones(8), np.ones(8))[0] == pytest.approx(0.5**8)


def test_means_of_many_normal_rows_get_about_welchs_p():
    a, b = np.random.default_rng(0).normal([[0.5], [0]], [[3], [1]], (2, 300))
    greater, less = means.tails((a[:80], np.ones(80)), (b, np.ones(300)), 9999, 0)
    expected = stats.ttest_ind(a[:80], b, equal_var=False, alternative="greater").pvalue
    assert (greater, less) == pytest.approx((expected, 1 - expected), abs=0.006)
    assert means.welch_tail((a[:80], np.ones(80)), (b, np.ones(300))) == pytest.approx(expected)


@pytest.mark.parametrize("m, n", [(1, 5), (20, 20), (20, 980), (3000, 50_000)])
def test_fishers_test_is_scipys(m, n):
    random = np.random.default_rng(0)
    chances = random.random(30) ** 4
    with_a, with_b = random.binomial(m, chances**0.9), random.binomial(n, chances)
    expected = [stats.fisher_exact([[a, m - a], [b, n - b]]).pvalue for a, b in zip(with_a, with_b, strict=True)]
    np.testing.assert_allclose(counts.fisher(with_a, m, with_b, n), expected, rtol=1e-7)


def test_a_label_on_one_image_is_no_finding():
    labels = {f"{k}.jpg": ["cat"] + ["yak"] * (k == 0) for k in range(1000)}
    yak, cat = pm.category_contrast(labels, list(labels)[:20], list(labels)[20:]).to_pylist()
    assert (yak["p"], cat["p"]) == (pytest.approx(0.02), None)


def test_success_takes_memory_in_step_with_the_generations():
    generation = np.arange(10_000).repeat(5)
    table = pa.table({"generation": generation, "score": np.random.default_rng(0).normal(generation / 1000)})
    tracemalloc.start()
    (row,) = pm.success(table).to_pylist()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert row["rise_low"] < 10 < row["rise_high"] and row["succeeded"] and peak < 30e6


def test_success_and_ensembles_say_what_small_groups_assume(caplog):
    pm.success({"generation": [1] * 5, "score": range(5)}, reference={"score": range(30)})
    assert "Runs in which the test assumes equal spreads: 1." in caplog.text
    pm.Ensemble.choose(embeddings(np.eye(5) + 9), embeddings(np.eye(5)), alpha=0.01)
    assert "fewer than 10 observations in the targets and the contrast" in caplog.text


def test_an_unknown_test_is_refused():
    x = {"similarity": [1.0, 2.0]}
    for call in pm.compare, pm.similarity_test, pm.Ensemble.choose, lambda *a, **k: pm.success(x, **k):
        with pytest.raises(pm.PixmetricsError, match="student"):
            call(x, x, test="student")
