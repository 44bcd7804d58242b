"""ClusterFix, on generated traces and against the coders of the Lund recordings."""

import numpy as np
import pytest
from sklearn.metrics import silhouette_score

import pixmetrics as pm
from pixmetrics.viewing.clusterfix import silhouette
from tests import eyes

POINTS = np.array([(0, 0), (4, 2), (-3, 1), (0, -5)])


def clusterfix(path, step=1, seconds=60):
    """On every ``step``-th sample, in pieces of that many seconds."""
    rate, degrees, _ = eyes.lund(path)
    pieces, length = [], round(seconds * rate)
    for first in range(0, len(degrees), length):
        rows = np.column_stack(pm.fixations(*degrees[first : first + length : step].T, rate / step).columns)
        pieces.append(rows + np.array([1, 1, 0, 0]) * first / rate)
    return eyes.covered(rows := np.vstack(pieces), np.arange(len(degrees)) / rate), rows


def against_mn(data, name, rater):
    found, total, kappa = eyes.agreement(data / "gaze", rater)
    print(f"{name}: {found} of {total} found, kappa {kappa:.3f}")
    return found / total, kappa


def test_agreement_with_a_coder(data):
    found, kappa = against_mn(data, "pm.fixations", clusterfix)
    assert found >= 0.95
    assert kappa >= 0.67
    _, kappa = against_mn(data, "RA", lambda path: eyes.coder(str(path).replace("_MN.", "_RA.")))
    assert kappa == pytest.approx(0.87, abs=0.005)


@pytest.mark.parametrize("keywords", [{"step": 4}, {"step": 8}, {"seconds": 1}], ids=str)
def test_slow_trackers_and_short_trials_against_a_coder(data, keywords):
    found, kappa = against_mn(data, keywords, lambda path: clusterfix(path, **keywords))
    assert found >= 0.95
    assert kappa >= 0.63


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize("rate", [60, 300, 500, 1017.25, 2000])
def test_planted_fixations_at_any_rate(rate, noise):
    table = pm.fixations(*eyes.scanpath(POINTS, rate=rate, noise=noise)[1].T, rate=rate)
    assert table.column_names == ["start", "end", "x", "y"]
    found = np.column_stack(table.columns)
    assert found[:, 2:] == pytest.approx(POINTS, abs=0.05)
    assert found[:, :2] == pytest.approx(np.array([(0, 0.3), (0.34, 0.6), (0.64, 0.9), (0.94, 1.2)]), abs=0.025)


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_still_eye_makes_one_fixation(noise):
    (row,) = pm.fixations(*eyes.scanpath([(2, -1)], dwell=1, noise=noise)[1].T).to_pylist()
    assert row == pytest.approx({"start": 0, "end": 0.998, "x": 2, "y": -1}, abs=0.01)


def test_a_blink_and_its_edges_are_never_fixation():
    time, trace = eyes.scanpath(POINTS, dwell=0.6)
    trace[(time > 0.785) & (time < 0.965), 1] += 9  # the lid drags the pupil down before and after the loss
    trace[(time > 0.8) & (time < 0.95) | (time < 0.1) | (time > 2.3)] = np.nan
    table = pm.fixations(*trace.T)
    assert not eyes.covered(
        np.column_stack(table.columns), time[(abs(time - 0.875) < 0.093) | (time < 0.117) | (time > 2.283)]
    ).any()
    assert np.column_stack(table.columns)[:, 2:] == pytest.approx(POINTS[[0, 1, 1, 2, 3]], abs=0.05)


def test_a_long_loss_does_not_disturb_the_rest():
    trace = np.vstack([eyes.scanpath(POINTS)[1], np.full((5000, 2), np.nan)])
    assert np.column_stack(pm.fixations(*trace.T).columns)[:, 2:] == pytest.approx(POINTS, abs=0.05)


@pytest.mark.parametrize("x", [[], [1.0], [1.0] * 5, [np.nan] * 500, [None, 1.0] * 250, np.ma.masked_all(99)])
def test_too_little_gives_no_rows(x):
    assert pm.fixations(x, x).shape == (0, 4)


def test_the_seed_alone_decides():
    trace = eyes.scanpath(POINTS, noise=0.3)[1].T
    assert pm.fixations(*trace, seed=3).equals(pm.fixations(*trace, seed=3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(([1, 2], [1]), "as many"), ((np.ones((2, 9)),) * 2, "one trial at a time"), (([1], [1], 0.002), "at least 1")],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(pm.PixmetricsError, match=message):
        pm.fixations(*arguments)


def test_the_silhouette_is_scikit_learns():
    points = np.random.default_rng(0).normal(size=(60, 4))
    labels = np.append(points[1:, 0] > 0, 2)  # one cluster is a single point
    assert silhouette(points, labels) == pytest.approx(silhouette_score(points, labels, metric="sqeuclidean"))


def test_a_saccade_is_not_taken_for_a_slow_trackers_noise():
    traces = (eyes.scanpath([(0, 0), (3, 0)], rate=60, dwell=0.5, noise=0.3, seed=seed)[1] for seed in range(10))
    assert all(len(pm.fixations(*trace.T, rate=60)) > 1 for trace in traces)


def test_no_fixation_of_a_short_noisy_trial_is_lost():
    for seed in range(20):
        time, trace = eyes.scanpath(POINTS, rate=250, dwell=0.25, noise=0.15, seed=seed)
        assert eyes.covered(np.column_stack(pm.fixations(*trace.T, rate=250).columns), time).mean() > 0.6
