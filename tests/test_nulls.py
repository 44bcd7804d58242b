"""Surrogates: what they keep, how random they are, and what is concluded from them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from distributed import Client
from PIL import Image
from scipy import stats

import pixmetrics as pm
from pixmetrics.corpus import cluster
from pixmetrics.images.arrays import to_host
from pixmetrics.kernels import draws
from pixmetrics.kernels.permutation import permute, permute_pixels
from pixmetrics.pipeline.choice import choose
from pixmetrics.surrogates.plan import Plan
from pixmetrics.surrogates.summary import against
from pixmetrics.synthetic import dead_leaves, noise
from tests.commands import call
from tests.networks import TILE_OPTIONS

KEYS = draws.keys(b"test", range(4000))
CODES = np.random.default_rng(0).normal(0, 5, (7, 192)).astype(np.float32)
QUICK = {"metrics": "complexity,luminance", "size": 16}


def within_five_percent(p):
    return np.mean(np.less_equal(p, 0.05)) <= 0.05 + 2 * (0.05 * 0.95 / len(p)) ** 0.5


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for k in range(7):
        Image.fromarray(dead_leaves((40, 50), 20, seed=k)).save(folder / f"{k}.png")
    (folder / "3 broken.png").write_bytes(b"not an image")
    return folder


@pytest.mark.parametrize("length", [1, 2, 255, 256, 257, 4096, 5000, 70_001])
def test_a_permutation_has_each_value_once_on_any_device(length, device):
    values = np.arange(length, dtype=np.float32)
    with (where := choose(device)).active():
        found = to_host(permute(where.put(values), KEYS[:3]))
    np.testing.assert_array_equal(np.sort(found), [values] * 3)
    np.testing.assert_array_equal(found[2], permute(values, KEYS[2:3])[0])


def test_permutations_are_uniform():
    _, counts = np.unique(permute(np.arange(4, dtype=np.int32), KEYS), axis=0, return_counts=True)
    assert len(counts) == 24 and stats.chisquare(counts).pvalue > 0.01
    orders = permute(np.arange(4096, dtype=np.int32), KEYS)
    for step in 1, 64:  # neighbours in the network's own grid must end up unrelated
        for measure in np.subtract, np.bitwise_xor:
            found = np.bincount(measure(orders[:, step:], orders[:, :-step]).ravel() % 4096)
            assert found[0] == 0 and stats.chisquare(found[1:]).pvalue > 0.001


def test_permuted_pixels_score_as_numpys_do():
    image, random = dead_leaves((48, 48), 10), np.random.default_rng(0)
    theirs = np.array([random.permutation(image.reshape(-1, 3)).reshape(image.shape) for _ in range(2000)])
    a, b = (pm.measure(x, "complexity,tamura", size="native") for x in (permute_pixels(image, KEYS[:2000]), theirs))
    for column in "complexity", "coarseness", "line_likeness":
        assert stats.ks_2samp(a[column], b[column]).pvalue > 0.01


def test_permuted_photographs_tie_on_what_ignores_position(data, device):
    files = sorted((data / "imagenet").iterdir())[:32]
    result = pm.null(files, "pixels", 39, "luminance,entropy,tamura", device=device)
    summary, overall = result.summary.to_pandas().set_index("metric"), result.overall.to_pandas().set_index("metric")
    blind = ["luminance", "luminance_sd", "contrast", "entropy", "energy"]
    assert (summary.p[blind] == 1).all() and summary.z[blind].isna().all() and (overall.p[blind] == 1).all()
    assert (summary.p["coarseness"] == 0.05).all() and overall.p["coarseness"] < 1e-5


def test_pixels_and_shuffle_are_calibrated():
    images = permute_pixels(dead_leaves((16, 16), 10), KEYS[:300])
    codes = pm.Codes(permute(CODES[0], KEYS[:300]))
    for source, kind in (images, "pixels"), (codes, "shuffle"):
        result = pm.null(source, kind, 39, "complexity", size="native", options=TILE_OPTIONS)
        assert within_five_percent(result.summary["p"]) and min(result.summary["p"].to_pylist()) == 0.05
        assert result.overall["p"][0].as_py() > 0.01


def test_a_count_that_is_mostly_zero_is_no_finding():
    @pm.metric("rare")
    def rare(planes):
        return planes.pixels[:, 0, 0, 0] > 200

    images = permute_pixels(noise((8, 8)), KEYS[:300])
    (row,) = pm.null(images, "pixels", 39, rare, size="native", device="cpu").overall.to_pylist()
    assert row["median_b"] == 0 and row["p"] > 0.05 and row["simple_difference_low"] < 0 < row["simple_difference_high"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_infinite_score_is_left_out_like_a_missing_one():
    @pm.metric("infinite", "missing")
    def patchy(planes):
        corner = planes.lightness[:, 0, 0]
        return [np.where(corner > 60, value, corner) for value in (np.inf, np.nan)]

    images = permute_pixels(noise((8, 8)), KEYS[:20])
    infinite, missing = pm.null(images, "phase", 5, patchy, size="native", device="cpu").overall.to_pylist()
    assert infinite | {"metric": "missing"} == missing and 0 < missing["n_a"] < 20


def test_one_inputs_answer():
    null = np.array([[1, 2, 3, 4, np.nan], [5, 5 + 1e-7, 5, 5, 5], [0.1] * 5, [np.nan] * 5, [1, 2, 3, 4, 5]])
    mean, sd, z, p, median = against(np.array([4, 5, 9, 1, np.nan]), null)
    np.testing.assert_allclose(mean, [2.5, 5, 0.1, np.nan, 3])
    np.testing.assert_allclose(median, [2.5, 5, 0.1, np.nan, 3])
    np.testing.assert_allclose(sd, [np.std([1, 2, 3, 4], ddof=1), 0, 0, np.nan, 2.5**0.5])
    np.testing.assert_allclose(z, [1.5 / sd[0], *[np.nan] * 4])
    np.testing.assert_allclose(p, [2 * 2 / 5, 1, 2 / 6, np.nan, np.nan])


def test_the_tables_follow_from_the_surrogates(photos, caplog):
    result = pm.null(photos, "phase", 9, **QUICK)
    surrogates, summary = result.surrogates.to_pandas(), result.summary.to_pandas()
    assert list(surrogates.surrogate) == list(range(9)) * 8 and surrogates.clipped.max() > 0
    assert set(surrogates.id[surrogates.error.notna()]) == {"3 broken.png"} and result.outcome.failed == 9
    assert list(summary) == ["source", "id", "metric", "observed", "null_mean", "null_sd", "z", "p"]
    own, by_input = summary[summary.metric == "complexity"].set_index("id"), surrogates.groupby("id").complexity
    farthest = np.maximum(by_input.max() - own.observed, own.observed - by_input.min())
    z = ((own.observed - by_input.mean()) / by_input.std()).where(farthest > 0.02 * own.observed)
    np.testing.assert_allclose(own.z, z)
    assert summary.p.isna().all() and not caplog.text
    assert result.overall["median_difference"][0].as_py() == pytest.approx((own.observed - by_input.median()).median())
    papers = pm.compare(result.observed, result.surrogates, unit="id", pair_by="id", test="rank-sum")
    assert papers["p"][0].as_py() == stats.wilcoxon((own.observed - by_input.median()).dropna()).pvalue
    assert result.overall["margin"][0].as_py() == pytest.approx(0.02 * own.observed.median())

    pm.null(photos / "0.png", "pixels", 9, **QUICK)
    assert "no single input's p can be under 0.2: 0.05 needs n = 39" in caplog.text and "needs 6 inputs" in caplog.text


def test_units_come_from_the_shard(tmp_path):
    np.save(tmp_path / "codes.npy", CODES)
    pd.DataFrame({"experiment": list("aabbccc")}).to_csv(tmp_path / "runs.csv", index=False)
    options = {"codes": TILE_OPTIONS["codes"] | {"table": tmp_path / "runs.csv"}}
    result = pm.null(tmp_path / "codes.npy", "shuffle", 5, unit="experiment", options=options, **QUICK)
    assert result.overall["n_a"][0].as_py() == 3 and result.surrogates["experiment"][10].as_py() == "b"


@pytest.mark.parametrize("kind", ["pixels", "phase", "phase-histogram"])
def test_draws_depend_on_the_seed_the_content_and_the_number_alone(kind, monkeypatch):
    images = [dead_leaves((16, 16), 9, seed=k) for k in range(3)]

    def scores(images, n, **keywords):
        return pm.null(images, kind, n, **QUICK, **keywords).surrogates["complexity_levels"].to_pylist()

    whole = scores(images, 600, workers=2)
    assert scores(images[2], 7, seed=1) != whole[1200:1207] and whole[0:7] != whole[7:14]
    monkeypatch.setattr(Plan, "_batch", lambda *_: 1)
    assert scores(images[2], 7, workers=1) == whole[1200:1207]


@pytest.mark.parametrize("kind", ["shuffle", "drift"])
def test_codes_keep_their_norm(kind, tmp_path, device):
    np.save(tmp_path / "codes.npy", [CODES[0], CODES[1] / 5])
    result = pm.null(
        tmp_path / "codes.npy",
        kind,
        35,
        output=tmp_path / "out",
        save=True,
        options=TILE_OPTIONS,
        device=device,
        **QUICK,
    )
    codes = np.array([np.load(path) for path in sorted((tmp_path / "out/images").rglob("codes.npy_0-*.npy"))])
    assert len(np.unique(codes, axis=0)) == 35
    np.testing.assert_allclose(np.linalg.norm(codes, axis=1), np.linalg.norm(CODES[0]), rtol=1e-6)
    (image,) = (tmp_path / "out/images").rglob("codes.npy_0-*-34.png")
    assert pm.score(image, **QUICK)["complexity"][0] == result.surrogates["complexity"][34]
    errors = set(result.surrogates["error"][35:].to_pylist())
    too_short = "the first generation of drift already reaches this code's norm: lower codes.sigma"
    assert errors == {too_short if kind == "drift" else None}
    assert (result.summary["p"].null_count == 0) == (kind == "shuffle")


def test_workers_shares_and_resumption_change_nothing(photos, tmp_path):
    def job(output, **keywords):
        return pm.null(photos, "phase", 100, output=tmp_path / output, **QUICK, **keywords)

    expected = pm.null(photos, "phase", 100, **QUICK)
    assert not job("shared", part="0/2").outcome.finished and not (tmp_path / "shared/summary.parquet").exists()
    results = [job("shared", part="1/2", workers=1)]
    job("resumed")
    min((tmp_path / "resumed/surrogates").glob("part-*")).unlink()
    results.append(job("resumed"))
    assert results[-1].outcome.written == 200
    with cluster.local_cluster(2, []) as workers, Client(workers, set_as_default=False) as client:
        results.append(job("dask", client=client))
    for result in results:
        for name in "observed", "surrogates", "summary", "overall":
            assert getattr(result, name).equals(getattr(expected, name)), name
    assert len(pd.read_parquet(tmp_path / "dask/surrogates")) == 800

    with pytest.raises(pm.PixmetricsError, match=r"begun with n 100 \(not 50"):
        pm.null(photos, "phase", 50, output=tmp_path / "dask", **QUICK)
    assert (tmp_path / "dask/summary.parquet").exists()


def test_folders_that_met_their_sources_in_different_orders(photos, tmp_path):
    (other := tmp_path / "other").mkdir()
    Image.fromarray(noise((16, 16))).save(other / "0.png")
    expected = pm.null([photos, other], "pixels", 3, output=tmp_path / "out", **QUICK).summary
    (tmp_path / "out/observed").rename(tmp_path / "old")
    assert pm.null([other, photos], "pixels", 3, output=tmp_path / "out", **QUICK).summary.equals(expected)


def test_columns_that_are_lists_have_no_summary():
    result = pm.null(noise((8, 8)), "pixels", 2, pm.metric(pm.Column("row", vector=True))(lambda p: p.lightness[:, 0]))
    assert (len(result.surrogates), len(result.summary), len(result.overall)) == (2, 0, 0)


def test_the_command(photos, tmp_path):
    arguments = "null", photos, "--kind", "pixels", "-n", 39, "-m", "complexity", "--size", 16
    each = pa.csv.read_csv(pa.py_buffer(call(*arguments, "--each").stdout.encode()))
    done = call(*arguments, "-o", photos / "null", "--save")
    assert done.stdout.startswith('"metric",') and "273 surrogates" in done.stderr
    assert "312 came from other runs" in call(*arguments, "-o", photos / "null", "--save").stderr
    assert each["p"].equals(pq.read_table(photos / "null/summary.parquet")["p"])
    assert len(pm.score(photos, **QUICK)) == 8
    assert "already holds other files" in call(*arguments, "-o", photos, status=2).stderr
    assert "needs codes" in call("null", photos, "--kind", "drift", "-o", tmp_path / "d", status=2).stderr
    assert not (tmp_path / "d").exists()


def test_saved_surrogates_follow_their_sources(photos, tmp_path):
    def saved():
        result = pm.null(photos, "pixels", 2, output=tmp_path / "out", save=True, redo=True, **QUICK)
        assert result.overall["left_out_a"][0].as_py() == 1
        return {path.name for path in (tmp_path / "out/images").rglob("*.png")}

    before = saved()
    (photos / "0.png").unlink()
    (tmp_path / "out/report.html").touch()
    assert len(before) == 14 and saved() == {name for name in before if not name.startswith("0.png")}
