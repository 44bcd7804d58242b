"""Vectors that were made elsewhere, in every form that the analyses take."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
import torch

import pixmetrics as pm
from tests.networks import embeddings

A, B = np.random.default_rng(0).normal(size=(2, 40, 48)).astype(np.float32)
A[:, :3] += 3
A[7] = A[2]
IDS = list(map(str, range(40)))


def forms(vectors, folder):
    folder.mkdir()
    np.save(folder / "a.npy", vectors.astype(">f8"))
    np.savez(folder / "a.npz", features=vectors, id=IDS, version=3)
    scipy.io.savemat(folder / "a.mat", {"X": vectors, "id": np.array(IDS, object)[:, None]})
    pd.DataFrame(vectors).to_csv(folder / "numbered.csv")
    pd.DataFrame(vectors).to_csv(folder / "unindexed.csv", index=False)
    wide = pd.DataFrame(vectors, columns=[f"V{k + 1}" for k in range(48)]).assign(ID=IDS)
    wide[sorted(wide)].to_csv(folder / "shuffled.csv", index=False, sep=";", decimal=",")
    lists = pd.DataFrame({"id": IDS, "clip": list(vectors)})
    lists.assign(clip=vectors.tolist()).to_csv(folder / "lists.csv", index=False)
    lists.to_csv(folder / "printed.csv", index=False)
    lists.to_parquet(folder / "a.parquet")
    return [vectors, torch.from_numpy(vectors)[..., None, None], lists, {"x": vectors}, *sorted(folder.iterdir())]


def analyses(a, b):
    ensemble = pm.Ensemble.choose(a, b)
    similar = pm.similar(a, b, k=2)
    assert not {"V1", "0", "clip"} & {*similar.column_names}
    distance = pm.distance(a, b).select(["frechet", "kid", "n_a"]).to_pylist()[0].values()
    numbers = [*similar["similarity"].to_pylist(), *ensemble.score(a)["ensemble"].to_pylist(), *distance]
    return numbers, (ensemble.units, similar["nearest_id"].to_pylist(), pm.duplicates(a)["original_id"].to_pylist())


def test_every_form_gives_what_a_result_gives(tmp_path):
    numbers, names = analyses(embeddings(A), embeddings(B))
    assert (names[0], names[2][7]) == ([0, 1, 2], "2")
    for pair in zip(forms(A, tmp_path / "a"), forms(B, tmp_path / "b"), strict=True):
        assert analyses(*pair) == (pytest.approx(numbers, abs=1e-5), names), pair[0]


def test_a_row_of_nan_has_no_vector_and_a_table_joins_by_row_number():
    holed, facts = np.where(np.arange(40)[:, None] == 3, np.nan, A), {"id": range(40), "size": range(40)}
    found = pm.similar(holed, B, table=facts, where="size between 2 and 4")
    assert found["id"].to_pylist() == ["2", "3", "4"]
    first, last = pm.similar(A[[2, 4]], B)["similarity"].to_pylist()
    assert found["similarity"].to_pylist() == [pytest.approx(first), None, pytest.approx(last)]
    assert pm.distance(holed, B)["n_a"].to_pylist() == [39]


def test_what_cannot_be_checked_is_said(caplog):
    pm.similar(embeddings(A), B)
    assert "behind the set of targets is not recorded" in caplog.text


def test_mistakes_are_named(tmp_path):
    np.savez(tmp_path / "two.npz", early=A, late=A)
    np.savez(tmp_path / "objects.npz", a=np.array([{}]))
    np.savetxt(tmp_path / "bare.csv", A, delimiter=",")
    mistakes = {
        "choose one of early, late": tmp_path / "two.npz",
        "cannot be read as an array": tmp_path / "objects.npz",
        "has no embeddings": tmp_path / "bare.csv",
        "47 dimensions in the set of images and 48": A[:, 1:],
        "missing or infinite, first in row 1": np.where(np.eye(40, 48), np.inf, A),
        r"\(N, D\) array": np.zeros((4, 8, 8, 3)),
    }
    for message, given in mistakes.items():
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.similar(given, B)
    assert len(pm.similar(tmp_path / "two.npz", B, embedding="late")) == 40
    with pytest.raises(pm.PixmetricsError, match="47 dimensions, unlike"):
        pm.Ensemble.choose(A, B).score(A[:, 1:])


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_each_vector_keeps_its_name(suffix, tmp_path):
    def similar(embedding=None, **arrays):
        path = tmp_path / f"a{suffix}"
        np.savez(path, **arrays) if suffix == ".npz" else scipy.io.savemat(path, arrays)
        return pm.similar(path, path, embedding=embedding).select(["id", "similarity"]).to_pydict()

    names = [f"image {k}" for k in range(40)]
    expected = pm.similar(A, A)["similarity"].to_pylist()
    named = {"id": names, "similarity": pytest.approx(expected)}
    assert similar(x=A.T, id=names) == similar(x=A, filename=np.array(names, "S")) == named
    assert similar(x=A, centre=A.mean(0)) == similar("x", x=A, y=np.ones((50, 48))) == named | {"id": IDS}
    if suffix == ".mat":
        assert similar(s={"x": A.T, "id": np.array(names, object)}, version=1) == named
    with pytest.raises(pm.PixmetricsError, match="id names 39 images, but x is 40×48"):
        similar(x=A, id=names[1:])
    with pytest.raises(pm.PixmetricsError, match="choose one of train, test"):
        similar(train=A, test=B[:9])


def test_a_data_frames_rows_keep_their_names():
    frame = pd.DataFrame({"clip": list(A), "similarity": 7})
    for rows in frame.iloc[[5, 3, 9]], frame.iloc[10:20:3], frame.set_axis([f"{k}.png" for k in range(40)]):
        assert pm.similar(rows, B)["id"].to_pylist() == list(map(str, rows.index))
    found = pm.similar(frame.assign(path=IDS[::-1]), B)
    assert (found["id"].to_pylist(), found["input_similarity"].to_pylist()) == (IDS[::-1], [7] * 40)
