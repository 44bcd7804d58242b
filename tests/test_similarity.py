"""Similarity, its permutation test and ensembles, against brute force."""

import csv
import io
import itertools
import json
import tarfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from scipy import stats
from scipy.spatial.distance import cdist

import pixmetrics as pm
from pixmetrics.embeddings import stored
from pixmetrics.embeddings.rank_sum import greater_p
from pixmetrics.synthetic import dead_leaves, noise
from tests.commands import call
from tests.networks import embeddings

A, B, TARGETS = np.random.default_rng(0).normal(0.3, 1, (3, 50, 40))


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(stored, "_BLOCK", 3)


@pytest.mark.parametrize("measure", ["cosine", "correlation"])
@pytest.mark.parametrize("k", [1, 5, 99])
def test_means_and_neighbours(measure, k, tmp_path):
    pq.write_table(embeddings([None, *TARGETS, np.zeros(40)]), tmp_path / "targets.parquet", row_group_size=20)
    failed, *rows = pm.similar(embeddings([None, *A]), tmp_path / "targets.parquet", measure=measure, k=k).to_pylist()
    assert failed["similarity"] is failed["nearest_id"] is None
    for row, expected in zip(rows, 1 - cdist(A, TARGETS, measure), strict=True):
        assert row["similarity"] == pytest.approx(expected.mean(), abs=1e-6)
        assert row["nearest_id"] == [str(index + 1) for index in np.argsort(-expected)[:k]]
        assert row["nearest_similarity"] == pytest.approx(np.sort(expected)[::-1][:k], abs=1e-6)


def test_the_permutation_test_approaches_the_exact_one():
    units = [0, 0, 0, 1, 2, 2, 3]
    a, b = (pm.similar(embeddings(v[:7], experiment=units), embeddings(TARGETS)) for v in (A + 0.1, B))
    groups = [t["similarity"].to_numpy()[np.equal(units, u)] for t in (a, b) for u in range(4)]

    def mean(chosen):
        return np.concatenate([groups[k] for k in chosen]).mean()

    null = np.array([mean(c) - mean(set(range(8)) - set(c)) for c in itertools.combinations(range(8), 4)])
    test = pm.similarity_test(a, b, unit="experiment", test="difference", permutations=20_000)
    assert (test.difference, test.units_a) == pytest.approx((null[0], 4))
    assert test.p_greater == pytest.approx((null >= null[0]).mean(), abs=0.01)
    assert test.p == pytest.approx(2 * min((null >= null[0]).mean(), (null <= null[0]).mean()), abs=0.02)
    assert pm.similarity_test(a[:1], a[:1]).p == 1


def test_sets_that_were_scored_or_aimed_differently_are_refused():
    def at(size, vectors):
        table = embeddings(vectors)
        settings = json.loads(table.schema.metadata[b"pixmetrics"]) | {"size": size}
        return table.replace_schema_metadata({"pixmetrics": json.dumps(settings)})

    a, targets = pm.similar(at(256, A), at(256, TARGETS)), at(256, TARGETS)
    mistakes = {
        r"size 256 \(not 32": lambda: pm.similarity_test(a, pm.similar(at(32, B), targets)),
        "targets_hash": lambda: pm.similarity_test(a, pm.similar(at(256, B), at(256, A))),
        "measure": lambda: pm.similarity_test(a, pm.similar(at(256, B), targets, measure="correlation")),
        r"size 32 \(not 256": lambda: pm.Ensemble.choose(at(32, A + 9), targets),
    }
    for message, attempt in mistakes.items():
        with pytest.raises(pm.PixmetricsError, match=message):
            attempt()


def test_a_set_with_no_units_and_a_set_of_one(caplog):
    a, b = {"similarity": A[:, 0], "run": np.arange(50) % 5}, {"similarity": B[:, 0]}
    found, turned = pm.similarity_test(a, b, unit="run"), pm.similarity_test(b, a, unit="run")
    assert (found.units_a, found.units_b, found.p, found.difference) == (5, 50, turned.p, -turned.difference)
    assert "B has no column run" in caplog.text and "in A, the test assumes" in caplog.text
    assert pm.similarity_test({"similarity": [9.0]}, b).p == 1


@pytest.mark.parametrize(("m", "n"), [(5, 30), (9, 9), (200, 77)])
def test_rank_sum_equals_scipys(m, n):
    values = np.random.default_rng(0).normal(size=(m + n, 70)).astype(np.float32)
    values[:m] += 0.5
    values[:, 20:] = values[:, 20:].round()  # ties, with both signs of zero
    values[:, 50:] = values[:, 50:].clip(0)
    values[:, -1] = 7
    expected = [stats.mannwhitneyu(x[:m], x[m:], alternative="greater").pvalue for x in values.T[:-1]]
    np.testing.assert_allclose(greater_p(values[:m], values[m:], classic=True), [*expected, 1], rtol=1e-4)
    other = stats.brunnermunzel(values[:m, :-1], values[m:, :-1], alternative="greater").pvalue
    np.testing.assert_allclose(greater_p(values[:m], values[m:]), [*np.fmax(expected, other), 1], rtol=1e-4)


def test_an_ensemble(tmp_path):
    shifts = np.zeros(40)
    shifts[[3, 7, 9]] = 2, 2, -2
    pm.Ensemble.choose(embeddings(A + shifts), embeddings([*B, None])).save(tmp_path / "e.json")
    ensemble = pm.Ensemble.load(tmp_path / "e.json")
    assert (ensemble.units, ensemble.network["model"]) == ([3, 7], "alexnet")
    failed, *found = ensemble.score(embeddings([None, *TARGETS]))["ensemble"].to_pylist()
    assert failed is None
    assert found == pytest.approx(stats.zscore(TARGETS[:, [3, 7]], ddof=1).mean(1), abs=1e-5)
    assert ensemble.score(embeddings([A[0]] * 3))["ensemble"].to_pylist() == [0, 0, 0]


def test_an_ensemble_of_0_2_0_scores_as_it_did(tmp_path):
    with tarfile.open(Path(__file__).with_name("released") / "0.2.0.tar.gz") as archive:
        archive.extract("ensemble.json", tmp_path, filter="data")
    saved = json.loads((tmp_path / "ensemble.json").read_text())
    ensemble = pm.Ensemble.load(tmp_path / "ensemble.json")
    assert {"format": 1, **vars(ensemble)} == saved | {"width": None}
    settings = {"size": 256, "options": {"image": saved["image"], "fc6": saved["network"]}}
    found = ensemble.score(embeddings(A).replace_schema_metadata({"pixmetrics": json.dumps(settings)}))
    np.testing.assert_allclose(found["ensemble"], stats.zscore(A[:, [3, 5]], ddof=1).mean(1), atol=1e-5)


def test_mistakes_are_named(tmp_path):
    ours, theirs = embeddings(A), embeddings(B, model="vgg16")
    ensemble = pm.Ensemble.choose(embeddings(A + 9), ours)
    for attempt in (
        lambda: pm.similar(ours, theirs),
        lambda: pm.Ensemble.choose(ours, theirs),
        lambda: ensemble.score(theirs),
    ):
        with pytest.raises(pm.PixmetricsError, match=r"different networks: model \w+ and \w+"):
            attempt()
    (tmp_path / "_manifest.json").write_text("{}")
    mistakes = {
        "the ensemble is empty": lambda: pm.Ensemble.choose(ours, embeddings(B)),
        "at least two images": lambda: ensemble.score(ours[:1]),
        "is not an ensemble": lambda: pm.Ensemble.load(tmp_path / "_manifest.json"),
        "is damaged": lambda: pm.similar(tmp_path, ours),
        "has no embeddings": lambda: pm.similar(pm.score(noise((9, 9))), ours),
    }
    for message, attempt in mistakes.items():
        with pytest.raises(pm.PixmetricsError, match=message):
            attempt()


def test_the_commands(tmp_path, alexnet_file):
    def rows(*args):
        return list(csv.DictReader(io.StringIO(call(*args, cwd=tmp_path).stdout)))

    for kind in ("leaves", "noise"):
        (tmp_path / kind).mkdir()
        for seed in range(12):
            image = noise((64, 64), seed=seed) if kind == "noise" else dead_leaves((64, 64), 9, seed=seed)
            Image.fromarray(image).save(tmp_path / kind / f"{seed:02}.png")
    call("score", "leaves", "-m", "fc6", "--set", f"fc6.weights={alexnet_file}", "-o", "a.parquet", cwd=tmp_path)
    pm.score_corpus(tmp_path / "noise", tmp_path / "b", "fc6", options={"fc6": {"weights": alexnet_file}})

    assert all(json.loads(row["nearest_id"])[0] == row["id"] for row in rows("similar", "b", "--to", "b", "-k", 2))
    assert rows("similar", "b", "--to", "b", "--versus", "a.parquet")[0]["p_greater"] == "0.002"
    call("similar", "b", "--to", "a.parquet", "-k", 2, "-o", "near.mat", cwd=tmp_path)
    assert (
        "replace an input"
        in call("similar", "b", "--to", "a.parquet", "-o", "a.parquet", cwd=tmp_path, status=2).stderr
    )
    call("ensemble", "choose", "a.parquet", "b", "-o", "new/e.json", cwd=tmp_path)
    from_images, from_stored = (
        [float(r["ensemble"]) for r in rows("ensemble", "score", "new/e.json", s)] for s in ("leaves", "a.parquet")
    )
    assert len(from_images) == 12
    assert from_images == pytest.approx(from_stored, abs=1e-3)
