"""Generators as sources of images, and the files that hold their codes."""

import hashlib
import json

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import scipy.io
import torch
from torch.nn import functional as F

import pixmetrics as pm
from pixmetrics.corpus import migration, scores
from pixmetrics.nets.deepsim import DeePSiM
from pixmetrics.sources.generated import draw
from pixmetrics.tables.reading import read_table
from tests import networks
from tests.commands import call

CODES = np.random.default_rng(0).normal(0, 5, (70, 12)).astype(np.float32)
TINY = torch.nn.Sequential(torch.nn.Sigmoid(), torch.nn.Unflatten(1, (3, 2, 2)))
EXPECTED = pm.score(
    torch.sigmoid(torch.from_numpy(CODES)).view(-1, 3, 2, 2), "color", size="native", value_range=(0, 1)
)


def tiny(keep=(), **codes):
    options = {"codes": {"length": 12, "generator": "tests.test_generator:TINY"} | codes}
    return {"metrics": "color", "size": "native", "value_range": (0, 1), "options": options, "keep": keep}


@pytest.fixture(scope="module")
def deepsim(tmp_path_factory):
    state, path = networks.deepsim_state(), tmp_path_factory.mktemp("weights") / "upconvGAN_fc6.pt"
    torch.save(state, path)
    yield state, path
    path.unlink()


def test_deepsim_is_the_published_network(deepsim, device):
    state, path = deepsim
    with torch.device("meta"):
        ours = DeePSiM().state_dict()
    assert {name: tensor.shape for name, tensor in ours.items()} == {
        name: tensor.shape for name, tensor in state.items()
    }
    assert (len(ours), sum(tensor.numel() for tensor in ours.values())) == (24, 56_097_891)

    codes = 5 * draw(0, range(3), 4096)
    x = torch.from_numpy(codes)
    for name in ("defc7.1", "defc6.1", "defc5.1"):
        x = F.leaky_relu(F.linear(x, state[f"{name}.weight"], state[f"{name}.bias"]), 0.3)
    x = x.view(3, 256, 4, 4)
    for name, (*_, stride) in networks.CONVOLUTIONS.items():
        last = F.conv_transpose2d(x, state[f"{name}.weight"], state[f"{name}.bias"], stride, 1)
        x = F.leaky_relu(last, 0.3)
    blue, green, red = last.numpy().transpose(1, 0, 2, 3)
    expected = np.stack([red + 123, green + 117, blue + 104], axis=3).clip(0, 255).round()

    pixels = pm.metric(pm.Column("pixels", vector=True))(lambda planes: planes.pixels)
    found = pm.measure("random:3", pixels, options={"codes": {"weights": path}}, device=device)["pixels"]
    assert 40 < found.std() < 65
    assert np.abs(found - expected).max() <= 1
    assert (found != expected).mean() < 1e-3


def test_scores_pngs_and_shards_of_generated_images_agree(deepsim, tmp_path):
    np.save(tmp_path / "codes.npy", 5 * draw(7, range(3), 4096))
    options = {"codes": {"weights": deepsim[1]}}
    table = pm.score("random:3", "complexity,color", seed=7, options=options, device="cpu")
    assert table["id"].to_pylist() == ["random#0", "random#1", "random#2"]
    assert len(json.loads(table.schema.metadata[b"pixmetrics"])["codes"]["sha256"]) == 64
    flags = ["--set", f"codes.weights={deepsim[1]}", "--device", "cpu"]
    call("generate", tmp_path / "codes.npy", "-o", tmp_path / "png", *flags)
    pm.pack("random:3", tmp_path / "shards", pixels=True, seed=7, options=options, device="cpu")
    for saved in ("png", "shards"):
        assert pm.score(tmp_path / saved, "complexity,color", seed=7, device="cpu").drop_columns(
            ["source", "id"]
        ) == table.drop_columns(["source", "id"])


def test_a_drawn_code_depends_only_on_the_seed_and_its_row():
    many = pm.score("random:70", **tiny())["chroma"].to_pylist()
    assert len(set(many)) == 70
    assert pm.score("random:50", **tiny(rows="41,3:5"))["chroma"].to_pylist() == [many[41], *many[3:5]]
    assert pm.score("random:1", seed=1, **tiny())["chroma"][0].as_py() not in many
    assert draw(0, range(9), 4096).std() == pytest.approx(1, rel=0.02)


def write_new_mat(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["codes"], file["generations"] = CODES.T, np.arange(70.0)[None]


WRITERS = {
    "a.npy": lambda path: np.save(path, CODES),
    "a.npz": lambda path: np.savez(path, codes=CODES, generations=np.arange(70)),
    "a.mat": lambda path: scipy.io.savemat(path, {"codes": CODES.astype(float), "note": "hello"}),
    "columns.mat": lambda path: scipy.io.savemat(path, {"codes": CODES.T}),
    "v7.3.mat": write_new_mat,
    "a.parquet": lambda path: pq.write_table(pa.table({"codes": list(CODES), "generation": range(70)}), path),
    "a.arrow": lambda path: pa.feather.write_feather(
        pa.table({"codes": pa.FixedShapeTensorArray.from_numpy_ndarray(CODES)}), path
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_code_files(name, tmp_path, monkeypatch):
    monkeypatch.setattr(scores, "_FEWEST_ROWS", 25)  # so that parts start within blocks
    WRITERS[name](tmp_path / name)
    keywords = tiny(
        keep="generation" * (name == "a.parquet"), variable="codes" if name.endswith(("parquet", "arrow")) else None
    )
    table = pm.score(tmp_path / name, **keywords)
    assert table["chroma"] == EXPECTED["chroma"]
    assert table["id"][69].as_py() == f"{name}#69"
    pm.score_corpus(tmp_path / name, tmp_path / "out", **keywords)
    assert pq.read_table(tmp_path / "out").to_pylist() == table.to_pylist()


def test_a_module_and_an_array(device):
    table = pm.score(pm.Codes(CODES, TINY), **tiny(generator=None), device=device)
    assert table["chroma"].to_pylist() == pytest.approx(EXPECTED["chroma"].to_pylist(), abs=0.01)


@pytest.mark.parametrize(
    "text",
    [
        "experiment,generation,rate\n007,1,0.5\nb,2,NaN\nc,3,1.5\n",
        "\ufeffexperiment;generation;rate;\r\n007;1;0,5;\r\n;;;\r\nb;2;;\r\n\r\nc;3;1,5;\r\n",
        '\n experiment\tgeneration\trate\n007\t 1\t.5\n"b"\t2\nc \t3\t15e-1',
    ],
)
def test_a_metadata_table_as_spreadsheets_save_it(text, tmp_path):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert read_table(tmp_path / "t.csv")["experiment"][0].as_py() == "007"
    columns = ["experiment", "generation", "rate"]
    table = pm.score(pm.Codes(CODES[:3]), **tiny(keep=columns, table=tmp_path / "t.csv", rows="2,1"))
    assert table.select(columns).to_pydict() == {"experiment": ["c", "b"], "generation": [3, 2], "rate": [1.5, None]}


def test_a_source_is_known_as_0_2_0_knew_it(tmp_path):
    """Otherwise its folders would not resume."""
    pm.score_corpus("random:2", tmp_path, **tiny())
    (source,) = json.loads((tmp_path / "_manifest.json").read_text())["sources"].values()
    codes = {"variable": None, "rows": None, "table": None, "length": 12, "sd": 5.0}
    codes |= {"generator": "tests.test_generator:TINY", "weights": None}
    codes["sha256"] = hashlib.sha256(repr(TINY).encode()).hexdigest()
    assert migration._first_version(source["version"]) == json.dumps([2, 0, None, {"codes": codes}])


def test_mistakes_are_named(tmp_path, alexnet_file):
    np.savez(tmp_path / "two.npz", a=CODES, b=np.where(np.arange(70)[:, None] == 5, np.nan, CODES))
    (tmp_path / "t.csv").write_text("generation\n1\n2\n")
    mistakes = {
        r"shape \(70, 12\) and type float32, but a code is 13 numbers": tiny(length=13, variable="a"),
        "code 5 of .* has NaN": tiny(variable="b"),
        "holds a, b: name one": tiny(),
        "no numeric variable 'c'": tiny(variable="c"),
        "below 70, not '70'": tiny(variable="a", rows="70"),
        "has 2 rows, but .* has 70 codes": tiny("generation", variable="a", table=tmp_path / "t.csv"),
        "DeePSiM takes 4096 values, not 12": tiny(variable="a", generator=None, weights=alexnet_file),
        "set codes.range": tiny(variable="a") | {"value_range": None},
    }
    for message, keywords in mistakes.items():
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.score(tmp_path / "two.npz", **keywords)
    with pytest.raises(pm.PixmetricsError, match="does not hold the weights of deepsim"):
        pm.score("random:1", options={"codes": {"weights": alexnet_file}})
    pm.score_corpus("random:9", tmp_path / "out", **tiny())
    with pytest.raises(pm.PixmetricsError, match="has changed"):
        pm.score_corpus("random:9", tmp_path / "out", **tiny(sd=1))
