"""`distance`, against prdc, torchmetrics and known answers."""

import numpy as np
import pyarrow as pa
import pytest

import pixmetrics as pm
from pixmetrics.curation import neighbours
from pixmetrics.curation.distance import MEASURES, _halves
from pixmetrics.synthetic import dead_leaves, noise


def features(count, shift=0.0, dimensions=24, seed=0):
    """As from a rectified layer: correlated, never negative, and with a unit that never fires."""
    mixing = np.random.default_rng(99).normal(size=(6, dimensions))
    random = np.random.default_rng(seed)
    values = (random.normal(size=(count, 6)) + shift) @ mixing + 0.3 * random.normal(size=(count, dimensions))
    return (np.maximum(values, 0) * (np.arange(dimensions) > 0)).astype(np.float32)


def row(a, b, **keywords):
    return pm.distance(a, b, **keywords).to_pylist()[0]


def stored(points, name="clip", **columns):
    return pa.table({"id": [f"{k}.png" for k in range(len(points))], name: list(points), **columns})


def peers(a, b, k=5):
    import torch
    from prdc import compute_prdc
    from torchmetrics.image.fid import FrechetInceptionDistance
    from torchmetrics.image.kid import KernelInceptionDistance

    (same := torch.nn.Identity()).num_features = a.shape[1]
    frechet, kid = FrechetInceptionDistance(same), KernelInceptionDistance(same, subsets=1, subset_size=len(a))
    for metric in frechet, kid:
        metric.update(torch.tensor(a).double(), real=False)
        metric.update(torch.tensor(b).double(), real=True)
    return {"frechet": float(frechet.compute()), "kid": float(kid.compute()[0]), **compute_prdc(b, a, k)}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("count", "dimensions", "k", "offset"), [(400, 24, 5, 0), (60, 200, 3, 0), (300, 24, 1, 50)])
def test_it_equals_prdc_and_torchmetrics(count, dimensions, k, offset, monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", 70)
    a, b = features(count, 0.4, dimensions, 1) + offset, features(count, 0, dimensions, 2) + offset
    found = row(a, b, k=k, device="cpu")
    for ending, expected in (
        ("", peers(a, b, k)),
        ("_halves", peers(*(b[half] for half in _halves(np.arange(count), 0)), k)),
    ):
        for name in MEASURES:
            relative = {"frechet": 1e-6, "kid": 1e-4}.get(name, 1e-12)
            assert found[name + ending] == pytest.approx(expected[name], rel=relative), name + ending


def test_sets_of_unequal_size_with_ties_follow_the_definitions(device, monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", 100)
    a, b = np.rint(features(150, 0.4, seed=1)).astype(np.int64), np.rint(features(333)).astype(np.int64)
    aa, bb, ab = (np.square(x[:, None] - y).sum(2) for x, y in [(a, a), (b, b), (a, b)])
    in_b, in_a = ab < np.sort(bb)[:, 5], ab < np.sort(aa)[:, 5, None]
    ka, kb, kab = ((x @ y.T / 24 + 1) ** 3 for x, y in [(a, a), (b, b), (a, b)])
    kid = sum((each.sum() - each.trace()) / (each.size - len(each)) for each in (ka, kb)) - 2 * kab.mean()
    found = row(a, b, device=device)
    expected = [kid, in_b.any(1).mean(), in_a.any(0).mean(), in_b.sum() / 5 / len(a), in_b.any(0).mean()]
    assert [found[name] for name in MEASURES[1:]] == pytest.approx(expected, rel=1e-5)
    assert row(b + 2, b, device=device)["frechet"] == pytest.approx(4 * 24)


def test_a_set_is_at_no_distance_from_itself_and_is_left_unchanged():
    points = features(300)
    found = row(points, points)
    assert [found[name] for name in MEASURES[2:]] == [1, 1, 1, 1]
    assert found["frechet"] == pytest.approx(0, abs=1e-9)
    assert (points == features(300)).all()


def test_one_image_repeated_is_precise_but_recalls_nothing():
    points = features(300)
    found = row(points[[7] * 300], points)
    assert (found["precision"], found["recall"]) == (1, 0)
    assert found["coverage"] < 0.05 < 0.8 < found["coverage_halves"]
    assert found["frechet"] == pytest.approx(np.square(points[7] - points.mean(0)).sum() + points.var(0, ddof=1).sum())


def test_a_small_reference_has_no_halves():
    found = row(features(20), features(8, seed=1))
    assert [found[f"{name}_halves"] for name in MEASURES] == [None] * 6
    assert 0 < found["recall"] <= 1


def test_tables_give_what_their_arrays_give_without_their_empty_rows():
    a, b = features(1100, 0.5), features(40, seed=1)
    found = row(stored([*a[:500], None, *a[500:]], size=np.arange(1101) + 20), stored(b, size=np.arange(40)))
    assert found.items() >= row(a, b).items()
    assert (found["n_a"], found["columns"]) == (1100, ["size"])
    assert found["columns_ks"] == pytest.approx([1 - 20 / 1101])
    chosen = row(stored(a, size=np.arange(1100)), stored(b, size=np.arange(40)), where="size < 30")
    assert chosen.items() >= row(a[:30], b[:30]).items()


def test_scores_alone_are_compared_if_they_were_made_alike(caplog):
    leaves = np.stack([dead_leaves((32, 32), 20, seed=seed) for seed in range(12)])
    a, b = (pm.score(images, "entropy", size="native") for images in (np.stack([noise((32, 32))] * 12), leaves))
    found = row(a, b)
    assert (found["frechet"], found["columns_ks"]) == (None, [1, 1])
    assert max(found["columns_ks_halves"]) < 1
    assert "no embeddings" in caplog.text
    with pytest.raises(pm.PixmetricsError, match="score them alike"):
        pm.distance(a, pm.score(leaves, "entropy", size=16))


@pytest.mark.parametrize(
    ("a", "keywords", "message"),
    [
        (features(5), {}, "a has 5 embeddings"),
        (features(9, dimensions=7), {}, "7 dimensions in a and 24 in b"),
        (features(9)[0], {}, r"\(N, D\) array"),
        (features(9) * np.nan, {}, "all its values are missing"),
        (np.where(np.eye(9, 24), np.nan, features(9)), {}, "missing or infinite"),
        (features(9) * 1e9, {}, "scale both"),
        (features(9), {"k": 0}, "k must be"),
        (features(9), {"where": "x < 1"}, "no column 'x'"),
        (pa.table({"id": ["x"]}), {}, "no embeddings"),
        (stored([[1.0], [1.0, 2]]), {}, "differ in length"),
        (stored(features(9), dino=list(features(9))), {}, "several embeddings"),
        (stored(["[1,x]"], "fc6"), {}, "lists of numbers"),
        ("absent.npy", {}, "cannot be read"),
    ],
)
def test_bad_input_is_refused(a, keywords, message):
    with pytest.raises(pm.PixmetricsError, match=message):
        pm.distance(a, features(20), **keywords)
