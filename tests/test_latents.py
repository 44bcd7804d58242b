"""Generators whose codes have a shape: a tiny seeded autoencoder, and plain callables."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import torch
from PIL import Image

import pixmetrics as pm
from tests.commands import call

LATENTS = np.random.default_rng(0).normal(0, 0.5, (5, 4, 3, 5)).astype(np.float32)
PIXELS = pm.metric(pm.Column("pixels", vector=True))(lambda planes: planes.pixels)
SMALL = {"metrics": "luminance", "size": "native"}
WEIGHTS = "diffusion_pytorch_model.safetensors"


def saved(folder, kind="AutoencoderKL", **configuration):
    diffusers = pytest.importorskip("diffusers")
    usual = {
        "AutoencoderKL": {
            "down_block_types": ["DownEncoderBlock2D"] * 2, "up_block_types": ["UpDecoderBlock2D"] * 2,
            "block_out_channels": [8, 8], "norm_num_groups": 2,
        },
        "AutoencoderTiny": {
            "encoder_block_out_channels": [8, 8], "decoder_block_out_channels": [8, 8],
            "num_encoder_blocks": [1, 1], "num_decoder_blocks": [1, 1],
        },
        "AutoencoderDC": {
            "encoder_block_out_channels": [8, 8], "decoder_block_out_channels": [8, 8], "latent_channels": 4,
            "encoder_layers_per_block": [1, 1], "decoder_layers_per_block": [1, 1],
        },
    }  # fmt: skip
    torch.manual_seed(0)
    model = getattr(diffusers, kind)(**usual[kind], **configuration).eval().requires_grad_(False)
    model.save_pretrained(folder)
    return model


@pytest.fixture(scope="module")
def autoencoder(tmp_path_factory):
    saved(folder := tmp_path_factory.mktemp("autoencoder"))
    return folder


@pytest.mark.parametrize(
    ("kind", "configuration", "unscaled"),
    [
        ("AutoencoderKL", {}, lambda z: z / 0.18215),
        ("AutoencoderKL", {"scaling_factor": 0.4, "shift_factor": 0.3}, lambda z: z / 0.4 + 0.3),
        ("AutoencoderKL", {"latents_mean": [1] * 4, "latents_std": [2] * 4}, lambda z: z * 2 / 0.18215 + 1),
        ("AutoencoderTiny", {}, lambda z: z),
        ("AutoencoderDC", {"scaling_factor": 0.5}, lambda z: z * 2),
    ],
)
def test_an_autoencoder_gives_its_own_librarys_images(kind, configuration, unscaled, tmp_path, device):
    output = saved(tmp_path, kind, **configuration).decode(unscaled(torch.from_numpy(LATENTS))).sample
    levels = (output.permute(0, 2, 3, 1).numpy() + 1) * 127.5
    table = pm.score(pm.Codes(LATENTS, tmp_path), PIXELS, size="native", device=device)
    assert abs(np.array(table["pixels"].to_pylist()) - levels.clip(0, 255)).max() < 0.51
    beyond = (abs(levels - 127.5) > 128).mean(axis=(1, 2, 3))
    assert table["generator_clipped"].to_pylist() == pytest.approx(beyond, abs=0.006)


def test_an_autoencoders_defaults(autoencoder):
    record = json.loads(pm.score(pm.Codes("random:1", autoencoder), **SMALL).schema.metadata[b"pixmetrics"])["codes"]
    assert [record[name] for name in ("shape", "sd", "sigma", "range")] == ["4x128x128", 0.5, 0.2, [-1, 1]]
    assert call("fetch", autoencoder).stdout.split()[1:] == [str(autoencoder)]


def test_a_prototype_is_grown_saved_and_tested(autoencoder, tmp_path):
    options = {"codes": {"generator": autoencoder}}
    shaped = {"codes": options["codes"] | {"shape": (4, 4, 4)}}
    grown = pm.evolve("luminance", 20, output=tmp_path / "grown", last=1, options=shaped, size="native")
    assert grown.codes.shape == (1, 4, 4, 4) and grown.success["succeeded"][0].as_py()
    assert "generator_clipped" in grown.scores.column_names

    prototypes = tmp_path / "grown/prototypes.npy"
    pm.save_images(prototypes, tmp_path / "png", options=options, size="native")
    assert abs(np.array(Image.open(next(tmp_path.glob("png/*"))), int) - grown.images[0]).max() <= 1
    for kind in "shuffle", "drift":
        null = pm.null(prototypes, kind, 39, output=tmp_path / kind, save=True, options=options, **SMALL)
        assert null.surrogates["luminance"].to_numpy().max() < null.observed["luminance"][0].as_py()
        again = pm.score(next(tmp_path.glob(f"{kind}/images/*/*-7.npy")), options=options, **SMALL)
        for column in "luminance", "generator_clipped":
            assert again[column][0].as_py() == pytest.approx(null.surrogates[column][7].as_py(), abs=0.02)
    assert pm.null(prototypes, "phase", 2, options=options, **SMALL).surrogates["generator_clipped"].null_count == 2
    pm.report(tmp_path / "drift", tmp_path / "report.html", options=options)
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npy", lambda path: np.save(path, LATENTS)),
        ("flat.npy", lambda path: np.save(path, LATENTS.reshape(5, -1))),
        ("a.npz", lambda path: np.savez(path, z=LATENTS, trial=np.arange(5))),
        ("last.mat", lambda path: scipy.io.savemat(path, {"z": np.moveaxis(LATENTS, 0, -1)})),
        ("a.parquet", lambda path: pq.write_table(pa.table({"z": LATENTS.tolist()}), path)),
    ],
)
def test_files_of_latents(name, write, autoencoder, tmp_path):
    write(tmp_path / name)
    codes = {"generator": autoencoder, "shape": "4,3,5", "variable": "z" if name == "a.parquet" else None}
    found = pm.score(tmp_path / name, options={"codes": codes}, **SMALL)["luminance"]
    assert found == pm.score(pm.Codes(torch.from_numpy(LATENTS), str(autoencoder)), **SMALL)["luminance"]


def test_a_callable_its_clipping_and_its_folder(tmp_path, caplog, device):
    np.save(path := tmp_path / "codes.npy", np.tile(np.float32([-1.003, 0.5, 1.003, 3]), (40, 3, 4, 1)))
    gain = np.ones(1, np.float32)
    codes = pm.Codes(path, lambda z: z.numpy(force=True) * gain)
    keywords = {"options": {"codes": {"range": (-1, 1)}}, "device": device, **SMALL}
    assert pm.score_corpus(codes, tmp_path / "out", **keywords).written == 40
    assert pq.read_table(tmp_path / "out")["generator_clipped"].to_pylist() == [0.25] * 40
    assert "were clipped" in caplog.text
    assert pm.score_corpus(codes, tmp_path / "out", **keywords).written == 0
    with pytest.raises(pm.PixmetricsError, match="has changed"):
        pm.score_corpus(codes, tmp_path / "out", **keywords | {"options": {"codes": {"range": (-1, 3)}}})
    gain[0] = 2
    with pytest.raises(pm.PixmetricsError, match="has changed"):
        pm.score_corpus(codes, tmp_path / "out", **keywords)


def test_a_generator_cannot_change_the_codes():
    keywords = {"options": {"codes": {"shape": "3x2x2", "range": (0, 1)}}, "size": "native"}
    changing, plain = (pm.evolve("luminance", 3, generator=g, **keywords) for g in (torch.sigmoid_, torch.sigmoid))
    assert changing.scores["score"] == plain.scores["score"]


def test_a_generator_that_adds_noise_resumes_as_if_unbroken(tmp_path):
    keywords = {"options": {"codes": {"shape": "3x2x2", "range": (0, 1)}}, "size": "native"}
    keywords["generator"], state = lambda z: (z + torch.randn_like(z)).sigmoid(), torch.get_rng_state()
    for generations in 2, 4, 4:
        resumed = pm.evolve("luminance", generations, output=tmp_path, **keywords)
    whole = pm.evolve("luminance", 4, **keywords)
    assert resumed.scores["score"] == whole.scores["score"] and (resumed.images == whole.images).all()
    assert torch.equal(torch.get_rng_state(), state)


def test_a_module_that_has_changed_does_not_go_on(tmp_path):
    class Gain(torch.nn.Module):
        def forward(self, codes):
            return (self.gain * codes).sigmoid()

    module, keywords = Gain(), {"options": {"codes": {"shape": "3x2x2", "range": "0,1"}}, "size": "native"}
    module.gain = 1
    pm.score_corpus(pm.Codes("random:3", module), tmp_path / "scores", "luminance", **keywords)
    pm.evolve("luminance", 1, generator=module, output=tmp_path / "grown", **keywords)
    module.gain = 2
    with pytest.raises(pm.PixmetricsError, match="has changed"):
        pm.score_corpus(pm.Codes("random:3", module), tmp_path / "scores", "luminance", **keywords)
    with pytest.raises(pm.PixmetricsError, match="was begun with codes"):
        pm.evolve("luminance", 2, generator=module, output=tmp_path / "grown", **keywords)


def test_mistakes_are_named(autoencoder, tmp_path):
    from safetensors.torch import load_file, save_file

    def altered(name, **changes):
        shutil.copytree(autoencoder, folder := tmp_path / name)
        (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))
        return folder

    state = load_file(autoencoder / WEIGHTS)
    del state["decoder.conv_in.bias"]
    save_file(state, altered("short") / WEIGHTS)
    (altered("pickled") / WEIGHTS).rename(tmp_path / "pickled/diffusion_pytorch_model.bin")
    (altered("cut") / WEIGHTS).write_bytes(b"cut")
    mistakes = {
        "lack decoder.conv_in.bias": (LATENTS, tmp_path / "short", {}),
        f"has no {WEIGHTS}": (LATENTS, tmp_path / "pickled", {}),
        "cannot be loaded": (LATENTS, tmp_path / "cut", {}),
        "is not one of diffusers'": (LATENTS, altered("own", _class_name="Mine"), {}),
        "no such folder": (LATENTS, tmp_path / "absent", {}),
        "4×rows×columns, not 3x5x4": (LATENTS.transpose(0, 2, 3, 1), autoencoder, {}),
        "but a code is 4x3x5": (LATENTS.transpose(0, 2, 3, 1), autoencoder, {"shape": "4x3x5"}),
        "has codes of 4096 values": (np.ones((2, 4096)), autoencoder, {}),
        "must be like 4x8x8": (LATENTS, autoencoder, {"shape": "4x0"}),
        "gave NaN": (LATENTS, lambda z: z.log(), {"range": "0,1"}),
        "not a tuple": (LATENTS, lambda z: (z, z), {}),
        "failed on codes of 4x3x5": (LATENTS, lambda z: z.image, {}),
        "a module's instance": (LATENTS, torch.nn.Identity, {}),
    }
    for message, (codes, generator, options) in mistakes.items():
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.score(pm.Codes(codes, generator), options={"codes": options}, **SMALL)
