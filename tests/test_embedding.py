"""Embeddings, and where their weights come from."""

import hashlib
import json
import os
import shutil

import huggingface_hub
import numpy as np
import pyarrow.parquet as pq
import pytest
import timm
import torch
from distributed import Client
from PIL import Image
from sklearn.metrics import roc_auc_score
from torchvision.transforms.v2 import functional as F

import pixmetrics as pm
from pixmetrics.corpus.cluster import local_cluster
from pixmetrics.nets import weights
from pixmetrics.pipeline import stages
from pixmetrics.synthetic import dead_leaves
from tests import networks
from tests.commands import run
from tests.networks import distance

BATCH = np.stack([dead_leaves((256, 256), 30 * k, seed=k) for k in range(1, 5)])
RESNET = {"fc6": {"model": "timm/resnet18.a1_in1k", "layer": "layer4"}}


def network_input(mean=(0.485, 0.456, 0.406), sd=(0.229, 0.224, 0.225)):
    return F.normalize(F.resize(torch.from_numpy(BATCH).permute(0, 3, 1, 2) / 255, [224, 224]), mean, sd)


@torch.no_grad()
def test_layers_equal_torchvisions(alexnet_file, device):
    network = networks.alexnet()
    features = network.features(network_input())
    fc6 = network.classifier[1](features.flatten(1))
    assert fc6.min() < 0
    for layer, expected in {"fc6": fc6, "relu6": fc6.relu(), "features": features.mean((2, 3))}.items():
        assert distance(pm.embed(BATCH, layer=layer, weights=alexnet_file, device=device), expected) < 1e-4
    for precision, limit in {"float16": 3e-3, "bfloat16": 2e-2}.items():
        found = pm.embed(BATCH[:1], weights=alexnet_file, precision=precision, device=device)
        assert 1e-5 < distance(found, fc6[:1]) < limit
    assert pm.embed(BATCH[:0], weights=alexnet_file, device=device).shape == (0, 4096)


@torch.no_grad()
def test_a_unit_is_a_channel_at_a_position():
    layers = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 22, 9), torch.nn.ReLU(inplace=True))
    maps = layers[0](torch.from_numpy(BATCH).permute(0, 3, 1, 2) / 255)
    network = {"model": layers, "layer": "0"}
    for position, expected in {"center": maps[..., 13, 13], (2, 20): maps[..., 2, 20], "all": maps.flatten(1)}.items():
        assert distance(pm.embed(BATCH, position=position, **network), expected) < 1e-4
    for position, message in {"27,0": "from 0,0 to 26,26", "middle": "must be mean, centre"}.items():
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.embed(BATCH, position=position, **network)


@torch.no_grad()
def test_a_timm_transformer_gets_its_own_normalisation(tmp_path):
    network = timm.create_model("vit_tiny_patch16_224").eval()
    torch.save(network.state_dict(), tmp_path / "vit.pt")
    found = pm.embed(BATCH, model="vit_tiny_patch16_224", layer="norm", weights=tmp_path / "vit.pt")
    assert distance(found, network.forward_features(network_input([0.5] * 3, [0.5] * 3)).mean(1)) < 1e-4


def test_the_callers_torch_settings_neither_matter_nor_change(alexnet_file, tmp_path):
    expected = pm.embed(BATCH, weights=alexnet_file, workers=1)
    (tmp_path / "another.pth").symlink_to(alexnet_file)  # so that the network is built again
    before = torch.get_rng_state(), torch.backends.cudnn.conv.fp32_precision
    with torch.autocast("cpu"):
        found = pm.embed(torch.from_numpy(BATCH), weights=tmp_path / "another.pth", workers=1)
    assert torch.equal(found, torch.from_numpy(expected))
    assert torch.equal(torch.get_rng_state(), before[0])
    assert torch.backends.cudnn.conv.fp32_precision == before[1]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    for number, image in enumerate(BATCH):
        Image.fromarray(image).save(tmp_path / "in" / f"{number}.png")
    (tmp_path / "in" / "9.png").write_bytes(b"")
    return tmp_path / "in"


def test_as_a_metric_with_one_decode(folder, alexnet_file, monkeypatch):
    decode, decoded = stages.decode, []
    monkeypatch.setattr(stages, "decode", lambda *args, **more: decoded.append(args) or decode(*args, **more))
    table = pm.score(folder, ["fc6", "parts"], options={"fc6": {"weights": alexnet_file}})
    assert len(decoded) == 5
    assert table["fc6"].is_valid().to_pylist() == [True] * 4 + [False]
    recorded = json.loads(table.schema.metadata[b"pixmetrics"])["options"]["fc6"]
    assert (recorded["sha256"], recorded["precision"]) == (
        hashlib.sha256(alexnet_file.read_bytes()).hexdigest(),
        "float32",
    )


def test_on_dask(folder, alexnet_file, tmp_path):
    with local_cluster(1, []) as workers, Client(workers, set_as_default=False) as client:
        for out in ("a", "b"):
            pm.score_corpus(folder, tmp_path / out, "fc6", options={"fc6": {"weights": alexnet_file}}, client=client)
        loads = client.run(lambda: __import__("sys").modules["pixmetrics.nets.embedding"]._network.cache_info().misses)
    assert list(loads.values()) == [1]
    *found, failed = pq.read_table(tmp_path / "b")["fc6"].to_pylist()
    assert failed is None
    assert distance(np.array(found), pm.embed(BATCH, weights=alexnet_file)) < 1e-4


class Trap:
    def __reduce__(self):
        return os.getcwd, ()


def test_mistakes_are_named(alexnet_file, tmp_path):
    torch.save({"other.weight": torch.zeros(1)}, tmp_path / "other.pt")
    torch.save({"code": Trap()}, tmp_path / "code.pt")
    mistakes = {
        "unknown layer of alexnet 'fc9'": {"layer": "fc9"},
        "does not hold the weights of alexnet: Missing key": {"weights": tmp_path / "other.pt"},
        "holds only tensors": {"weights": tmp_path / "code.pt"},
        "no such weights file": {"weights": "typo.pt"},
        "unknown model 'alexnot'": {"model": "alexnot"},
    }
    for message, keywords in mistakes.items():
        with pytest.raises(pm.PixmetricsError, match=message) as error:
            pm.embed(BATCH, **{"weights": alexnet_file} | keywords)
        assert "\n" not in str(error.value)


def test_weights_that_cannot_be_fetched(alexnet_file, tmp_path, monkeypatch):
    def offline(*args, **keywords):
        raise OSError("no network")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *args, **keywords: None)
    with pytest.raises(
        pm.PixmetricsError, match=r"download https://.*upconvGAN_fc6.pt, and give its path as codes.weights"
    ):
        pm.score("random:1")
    with pytest.raises(pm.PixmetricsError, match=r"download https://.*alexnet-owt-7be5be79.pth to ") as error:
        pm.embed(BATCH)
    shutil.copy(alexnet_file, place := str(error.value).rpartition(" to ")[2])  # as the message says
    np.testing.assert_array_equal(pm.embed(BATCH[:1]), pm.embed(BATCH[:1], weights=alexnet_file))
    assert run("fetch", "alexnet").stdout.split() == [weights.sha256(alexnet_file), place]


@pytest.fixture
def resnet(data):
    try:
        weights.locate(RESNET["fc6"]["model"])
    except pm.PixmetricsError as error:
        pytest.skip(str(error))
    return lambda images: pm.score(images, "fc6", options=RESNET)


def test_an_ensemble_tells_curved_gabors_from_straight(resnet, data):
    random = np.random.default_rng(0)
    curved, straight = (
        random.permutation(sorted((data / "gabors" / kind).iterdir())) for kind in ("curved", "straight")
    )
    ensemble = pm.Ensemble.choose(resnet(curved[:64]), resnet(straight[:16]))
    area = roc_auc_score([1] * 64 + [0] * 16, ensemble.score([*curved[64:], *straight[16:]])["ensemble"])
    print(f"{len(ensemble.units)} units, AUC {area:.3f}")
    assert area >= 0.9


def test_a_crop_is_nearest_to_its_original(resnet, data):
    files = sorted((data / "imagenet").iterdir())[::3]
    images = [np.asarray(Image.open(file).convert("RGB")) for file in files[::4]]
    crops = [image[len(image) // 7 :, image.shape[1] // 7 :] for image in images]
    found = pm.similar(resnet(crops), resnet(files), k=1)["nearest_id"].to_pylist()
    assert found == [[file.name] for file in files[::4]]


def test_embed_takes_its_options_in_either_way(alexnet_file):
    image, network = np.full((8, 8, 3), 200, np.uint8), {"weights": alexnet_file, "layer": "relu6"}
    np.testing.assert_array_equal(pm.embed(image, options={"fc6": network}), pm.embed(image, **network))
