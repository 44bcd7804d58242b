"""The evolution strategy, what it grows, and the tests of success."""

import itertools
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from PIL import Image
from scipy import stats

import pixmetrics as pm
from pixmetrics.evolution.drift import Start, drift
from pixmetrics.images.arrays import to_host
from pixmetrics.kernels import draws, reference
from pixmetrics.pipeline.choice import choose
from pixmetrics.synthetic import grating, noise
from tests.commands import call
from tests.networks import TILE_OPTIONS
from tests.networks import TILES as TILE_GENERATOR

TILES = {"options": TILE_OPTIONS, "size": "native"}


def test_the_norms_under_random_scores():
    expected = {1: (192, 0.2), 10: (225, 1.5), 30: (296, 3), 50: (354, 5), 100: (472, 11)}  # means and SDs of 12 runs
    evolution, random = pm.Evolution(24), np.random.default_rng(0)
    for generation in range(1, 101):
        codes = evolution.ask()
        if generation in expected:
            mean, sd = expected[generation]
            assert abs(np.linalg.norm(codes, axis=2).mean() - mean) < 3 * sd * (1 / 12 + 1 / 24) ** 0.5
        evolution.tell(random.random((24, 40)))


def test_each_step_is_the_formula():
    evolution, target = pm.Evolution(3, length=1500), np.linspace(-9, 9, 1500)
    assert evolution.population == 35
    state = np.zeros(1500), np.zeros(1500), 3.0
    for _ in range(20):
        codes = evolution.ask()
        scores = -np.linalg.norm(codes - target, axis=2)
        state = reference.evolution_step(*state, (codes[1] - state[0]) / state[2], scores[1])
        evolution.tell(scores)
    np.testing.assert_allclose(evolution.means[1], state[0], atol=1e-9)
    assert evolution.sigmas[1] == pytest.approx(state[2])


def test_steps_are_independent_normals():
    evolution = pm.Evolution(2, sigma=1)
    first = evolution.ask()
    evolution.tell(np.zeros(80))
    second = (evolution.ask() - evolution.means[:, None]) / evolution.sigmas[:, None, None]
    steps = np.concatenate([first, second]).reshape(160, 4096)
    assert stats.kstest(steps.ravel(), "norm").pvalue > 0.01
    assert abs(np.corrcoef(steps) - np.eye(160)).max() < 5 / 64
    for lag in 1, 256, 1024:
        assert abs((steps[:, lag:] * steps[:, :-lag]).mean()) < 0.005


def test_ask_and_tell():
    start = np.random.default_rng(0).normal(size=(30, 4096))
    evolution = pm.Evolution(start=start)
    with pytest.raises(pm.PixmetricsError, match=r"shape \(1, 30\)"):
        evolution.tell(np.zeros(40))
    np.testing.assert_allclose(evolution.ask()[0], start, rtol=1e-6)
    evolution.tell([*range(29), np.nan])
    weights = np.log(20.5) - np.log(np.arange(1, 21))
    np.testing.assert_allclose(evolution.means[0], weights @ start[28:8:-1] / weights.sum(), atol=1e-6)
    with pytest.raises(pm.PixmetricsError, match="call ask"):
        evolution.tell(np.zeros(40))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(evolution)).ask(), evolution.ask())
    np.testing.assert_array_equal(pm.Evolution(5, seed=3).ask()[:2], pm.Evolution(2, seed=3).ask())


def test_drift_stops_at_the_norm_whatever_its_company(device):
    targets = (np.random.default_rng(0).normal(size=(11, 4096)) * np.linspace(2.5, 5, 11)[:, None]).astype(np.float32)
    keys = draws.keys(b"", range(11))
    with (where := choose(device)).active():
        codes, generations = map(to_host, drift(where.put(targets), keys, Start()))
    np.testing.assert_allclose(np.linalg.norm(codes, axis=1), np.linalg.norm(targets, axis=1), rtol=1e-6)
    assert generations[0] == 1 and 40 < generations[-1] < 90
    assert 0.15 < np.corrcoef(codes[-1], targets[-1])[0, 1] < 0.8
    np.testing.assert_allclose(
        drift(targets[9:10], keys[9:10], Start())[0][0], codes[9], atol=0 if device == "cpu" else 1e-4
    )


def redness(images):
    return images[..., 0].mean(axis=(1, 2)) - images[..., 2].mean(axis=(1, 2))


def test_a_function_is_raised_and_every_generation_saved(tmp_path, device):
    grown = pm.evolve(redness, 15, 2, output=tmp_path, device=device, **TILES)
    assert (redness(grown.images) > 30).all() and grown.success["succeeded"].to_pylist() == [True, True]
    scores = pd.read_parquet(tmp_path / "scores.parquet")
    assert len(scores) == 15 * 2 * 26
    row = scores.query("generation == 7 and run == 1 and candidate == 3").iloc[0]
    assert redness(np.array(Image.open(tmp_path / "generation-0007/0001-03.png"))[None]) == row.score
    assert np.linalg.norm(np.load(tmp_path / "generation-0007/codes.npy")[26 + 3]) == pytest.approx(row.norm)
    (tmp_path / "generation-0007/_scores.parquet").rename(tmp_path / "away")
    with pytest.raises(pm.PixmetricsError, match="lost some generations"):
        pm.success(tmp_path)
    (tmp_path / "away").rename(tmp_path / "generation-0007/_scores.parquet")
    again = pm.score(tmp_path / "prototypes.npy", "color", **TILES)["mean_a"]
    assert again.equals(pm.score(grown.images, "color", size="native")["mean_a"])
    np.testing.assert_array_equal(pm.evolve(redness, 15, device=device, **TILES).codes[0], grown.codes[0])
    with pytest.raises(pm.PixmetricsError, match="already holds files"):
        pm.evolve(redness, output=tmp_path / "generation-0007", **TILES)


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def test_a_stopped_or_lengthened_evolution_is_the_unbroken_one(tmp_path):
    calls, divisor = itertools.count(1), 5

    def tiring(images):
        if next(calls) == 8:  # in the second run of generation 4
            raise KeyboardInterrupt
        return np.where(images[:, 0, 0, 0] % divisor, redness(images), np.nan)

    keywords = {"runs": 2, "last": 2, "minimize": True, "sigma": 1.5, "metrics": "color", **TILES}
    with pytest.raises(KeyboardInterrupt):
        pm.evolve(tiring, 5, output=tmp_path / "broken", **keywords)
    pm.evolve(tiring, 5, output=tmp_path / "broken", **keywords)
    for _ in range(2):
        resumed = pm.evolve(tiring, 6, output=tmp_path / "broken", **keywords)
    assert next(calls) - 1 == 2 * 6 + 2
    whole = pm.evolve(tiring, 6, output=tmp_path / "whole", **keywords)
    assert files_in(tmp_path / "broken") == files_in(tmp_path / "whole")
    assert resumed.scores == whole.scores and (resumed.images == whole.images).all()
    assert np.load(tmp_path / "whole/generation-0001/codes.npy").std() == pytest.approx(1.5, rel=0.03)

    last = pm.score(tmp_path / "whole/last", "color", size="native")
    stored = whole.scores.to_pandas().query("generation > 4").sort_values(["run", "generation"], kind="stable")
    assert last["chroma"].to_pylist() == pytest.approx(list(stored.chroma))
    assert len(list(tmp_path.glob("whole/generation-*/*.png"))) == 2 * 6

    changes = {
        "minimize true": {"minimize": False},
        "sigma 1.5": {"sigma": 2},
        "seed 0": {"seed": 1},
        "other codes": {"start": np.ones((26, 192))},
        "codes.sha256": {"generator": lambda codes: TILE_GENERATOR(-codes)},
        "give --last again": {"last": 0},
        "already has 6 generations": {"generations": 5},
    }
    for message, change in changes.items():
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.evolve(**{"target": tiring, "generations": 7, "output": tmp_path / "broken"} | keywords | change)
    divisor = 4
    with pytest.raises(pm.PixmetricsError, match="target at version"):
        pm.evolve(tiring, 7, output=tmp_path / "broken", **keywords)
    assert files_in(tmp_path / "broken") == files_in(tmp_path / "whole")


@pytest.mark.parametrize("column", ["blockiness", "mirror_symmetry", "second"])
def test_a_target_is_the_column_that_score_gives(column):
    own = pm.metric("first", "second")(lambda planes: (planes.grey[:, 0, 0], planes.grey[:, 1, 1]))
    keywords = {"metrics": ["quality", "layout", own], "options": {"codes": {"shape": "3x40x40"}}, "size": 64}
    start = np.random.default_rng(0).random((4, 3, 40, 40))
    grown = pm.evolve(column, 1, start=start, generator=lambda z: z, value_range=(0, 1), **keywords)
    expected = pm.score(start.astype(np.float32), value_range=(0, 1), **keywords)[column]
    assert grown.scores["score"].to_pylist() == pytest.approx(expected.to_pylist()) and not expected.null_count


def test_a_unit_and_an_ensemble(alexnet_file, tmp_path):
    options = TILE_OPTIONS | {"fc6": {"weights": alexnet_file, "layer": "features.0"}}
    grown = pm.evolve(5, 12, options=options, size=32)
    response = pm.embed(grown.images, weights=alexnet_file, layer="features.0", size=32)[0, 5]
    assert response == pytest.approx(max(grown.scores["score"][-26:].to_pylist()), abs=1e-5)
    assert grown.success["succeeded"][0].as_py()

    sets = [noise((32, 32), seed=k) // 2 + 120 for k in range(9)], [grating((32, 32), 4 + k) // 2 for k in range(9)]
    ensemble = pm.Ensemble.choose(*(pm.score(s, "fc6", options=options, size=32) for s in sets), alpha=0.01)
    pm.evolve(ensemble, 2, options=TILE_OPTIONS, output=tmp_path, all_images=False)
    scores = pm.evolve(ensemble, 3, options=TILE_OPTIONS, output=tmp_path, all_images=False).scores
    assert scores == pm.evolve(ensemble, 3, options=TILE_OPTIONS).scores
    means = scores.to_pandas().groupby("generation").score.mean()
    assert means[1] == pytest.approx(0, abs=1e-9) and means[3] > 0.3
    options["fc6"]["position"] = "9,40"
    grown = pm.evolve(5, 1, options=options, size=32)
    response = pm.embed(grown.images, weights=alexnet_file, layer="features.0", position=(9, 40), size=32)[0, 5]
    assert response == pytest.approx(max(grown.scores["score"].to_pylist()), abs=1e-5)
    with pytest.raises(pm.PixmetricsError, match="numbered 0 to 63"):
        pm.evolve("unit:64", options=options)


def responses(curve, seed=0, **columns):
    generation = np.repeat(np.arange(1, len(curve) + 1), 20)
    noise = np.random.default_rng(seed).normal(size=len(generation))
    return pd.DataFrame({"generation": generation, "score": np.repeat(curve, 20) + noise, **columns})


def test_success_and_convergence():
    rising, flat = responses(np.minimum(np.arange(40), 20), run="up"), responses(np.zeros(40), run="flat")
    short = responses(np.arange(10), run="short")
    reference_images = pd.DataFrame({"score": np.linspace(0, 10, 30)})
    table = pm.success(pd.concat([rising, flat, short]), reference=reference_images).to_pandas().set_index("run")
    smooth = rising.groupby("generation").score.mean().rolling(5, center=True, min_periods=1).mean()
    assert table.rise["up"] == pytest.approx(smooth[-10:].mean() - smooth[1])
    assert table.convergence["up"] == (smooth - smooth[1] >= (smooth.max() - smooth[1]) / 2).idxmax()
    assert list(table.succeeded) == [True, False, None] and list(table.beat_reference) == [True, False, True]
    expected = stats.mannwhitneyu(flat.score[-20:], reference_images.score, alternative="greater").pvalue
    papers = pm.success(flat, reference=reference_images, test="bootstrap")
    assert papers["p_reference"][0].as_py() == pytest.approx(expected)
    assert pm.success(rising.sample(frac=1, random_state=0)).equals(pm.success(rising))
    assert pm.success(flat.assign(score=0.1)).select(["succeeded", "convergence"]).to_pylist() == [
        {"succeeded": False, "convergence": None}
    ]


def test_flat_runs_seldom_succeed():
    table = pm.success(pd.concat(responses(np.zeros(20), seed, run=seed) for seed in range(300)))
    assert np.mean(table["succeeded"]) < 0.05


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    sets = [f"--set=codes.{name}={value}" for name, value in TILE_OPTIONS["codes"].items()]
    done = call("evolve", "luminance_sd", "--minimize", "--best-only", "--generations", 30, "-o", tmp_path / "e", *sets)
    assert ",true," in done.stdout and len(list((tmp_path / "e").rglob("*.png"))) == 31
    scores = pq.read_table(tmp_path / "e/scores.parquet").to_pandas().groupby("generation").score.mean()
    assert scores[30] < scores[1]
    assert (
        call("success", tmp_path / "e/scores.parquet").stdout == call("success", tmp_path / "e").stdout == done.stdout
    )

    responses(np.arange(20)).set_axis(["block", "rate"], axis=1).to_csv(tmp_path / "cell.csv", sep=";", decimal=",")
    assert ",true," in call("success", tmp_path / "cell.csv", "--generation", "block", "--response", "rate").stdout
    assert "no column 'score', only block, rate" in call("success", tmp_path / "cell.csv", status=2).stderr


def test_too_few_responses_are_not_tested(caplog):
    table = pm.success(responses(np.arange(20)).groupby("generation", as_index=False).mean())
    assert table["rise"][0].as_py() > 10 and table["succeeded"].null_count == 1 and "5 responses" in caplog.text


def test_a_run_with_no_scores_stays():
    evolution = pm.Evolution(2)
    evolution.ask()
    evolution.tell([[np.nan] * 40, range(40)])
    assert list(evolution.means.any(axis=1)) == [False, True]
