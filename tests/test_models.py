"""Embeddings from each library's models, and from users' own modules."""

import json
import types

import numpy as np
import pyarrow.parquet as pq
import pytest
import timm
import torch
import torchvision
import transformers
from PIL import Image
from torch import nn
from torchvision.transforms.v2 import functional as F

import pixmetrics as pm
from pixmetrics.nets import tuning
from pixmetrics.nets.fingerprints import fingerprint
from pixmetrics.nets.options import module_name
from tests.commands import call
from tests.networks import SMALL, distance, leaves, saved

IMAGES = leaves(3, 32)
PLANES = torch.from_numpy(IMAGES).permute(0, 3, 1, 2).contiguous() / 255
USUAL = F.normalize(F.resize(PLANES, [224, 224]), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


@pytest.fixture(autouse=True)
def without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def with_statistics(network):
    """Batch norms that are not the identity."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for values in (layer.running_mean, layer.running_var, layer.weight, layer.bias):
                values.uniform_(0.5, 1.5)
    return network.eval()


def test_the_usual_embedding_and_several_layers_of_torchvision(tmp_path, device):
    network = with_statistics(torchvision.models.resnet18())
    torch.save(network.state_dict(), tmp_path / "a.pt")
    keywords = {"model": "resnet18", "weights": tmp_path / "a.pt", "size": 32, "device": device}
    found = pm.embed(IMAGES, layer=["usual", "conv1", "fc"], **keywords)
    stages = list(network.children())
    assert distance(found["usual"], nn.Sequential(*stages[:-1])(USUAL).flatten(1)) < 1e-4
    assert distance(found["conv1"], network.conv1(USUAL).mean((2, 3))) < 1e-4  # not with its batch norm folded in
    assert distance(found["fc"], network(USUAL)) < 1e-4
    assert distance(pm.embed(IMAGES, model=network, size=32), found["fc"]) < 1e-4


def test_the_usual_embedding_of_timm(tmp_path):
    network = with_statistics(timm.create_model("mobilenetv3_small_050"))
    torch.save(network.state_dict(), tmp_path / "a.pt")
    network.reset_classifier(0)
    assert (
        distance(pm.embed(IMAGES, model="mobilenetv3_small_050", weights=tmp_path / "a.pt", size=32), network(USUAL))
        < 1e-4
    )


def test_fc6_is_the_first_full_layer():
    with torch.device("meta"):
        networks = {"vgg16": torchvision.models.vgg16(), "timm/vgg16.tv_in1k": timm.create_model("vgg16")}
    for model, network in networks.items():
        assert network.get_submodule(module_name(model, "fc6")).weight.flatten(1).shape == (4096, 512 * 7 * 7)


def test_transformers_models_get_their_own_input_and_no_random_part(tmp_path):
    config = transformers.ViTConfig(**SMALL, image_size=48, patch_size=16)
    processor = transformers.ViTImageProcessor(size=48, image_mean=[0.1, 0.2, 0.3], image_std=[0.3, 0.5, 0.7])
    inputs = F.normalize(F.resize(PLANES, [48, 48]), [0.1, 0.2, 0.3], [0.3, 0.5, 0.7])
    pooled, bare = transformers.ViTModel(config).eval(), transformers.ViTModel(config, add_pooling_layer=False).eval()
    classifier = transformers.ViTForImageClassification(config).eval()
    cases = {"pooled": (pooled, pooled(inputs).pooler_output), "bare": (bare, bare(inputs)[0][:, 0])}
    for name, (network, expected) in {**cases, "head": (classifier, classifier.vit(inputs)[0][:, 0])}.items():
        assert distance(pm.embed(IMAGES, model=saved(network, processor, tmp_path / name), size=32), expected) < 1e-4
    patch = pm.embed(IMAGES, model=tmp_path / "bare", layer="layernorm", position=(1, 2), size=32)
    assert distance(patch, bare(inputs)[0][:, 1 + 3 + 2]) < 1e-4

    file = tmp_path / "bare" / "config.json"
    stored = json.loads(file.read_text())
    (tmp_path / "bare" / "theirs.py").write_text("raise SystemExit")
    foreign = {"model_type": "theirs", "auto_map": {"AutoConfig": "theirs.Config"}}
    for message, change in {"lacks some": {"num_hidden_layers": 2}, "code of its own": foreign}.items():
        file.write_text(json.dumps(stored | change))
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.embed(IMAGES, model=tmp_path / "bare")


def test_a_bare_model_whose_base_is_only_its_encoder(tmp_path):
    network = transformers.DINOv3ViTModel(transformers.DINOv3ViTConfig(**SMALL)).eval()
    found = pm.embed(IMAGES, model=saved(network, transformers.DINOv3ViTImageProcessor(), tmp_path), size=32)
    assert distance(found, network(USUAL).pooler_output) < 1e-4


def test_a_model_of_images_and_text_gives_its_projection(tmp_path):
    config = transformers.CLIPConfig(
        text_config=SMALL, vision_config=SMALL | {"image_size": 32, "patch_size": 16}, projection_dim=5
    )
    network, processor = transformers.CLIPModel(config).eval(), transformers.CLIPImageProcessor(size=32, crop_size=32)
    expected = network(torch.zeros(1, 2, dtype=int), **processor(list(IMAGES), return_tensors="pt")).image_embeds
    found = pm.embed(IMAGES, model=saved(network, processor, tmp_path), size=32)
    assert distance(found / np.linalg.norm(found, axis=1, keepdims=True), expected) < 1e-4


class Own(nn.Module):
    """As people write them: with a view, which fails if the channels are last, and a dropout."""

    def __init__(self, gain=1):
        super().__init__()
        self.gain, self.first, self.drop, self.last = gain, nn.Conv2d(3, 4, 8, 8), nn.Dropout(), nn.Linear(64, 6)

    def forward(self, images):
        return self.gain * self.last(self.drop(self.first(images).view(len(images), -1)))


def test_an_own_module_is_left_as_it_was():
    module = Own()
    before, found = fingerprint(module), pm.embed(IMAGES, model=module, layer="first, usual", size=32)
    assert module.training
    assert fingerprint(module) == before
    assert distance(found["usual"], module.eval()(PLANES)) < 1e-5
    assert distance(found["first"], module.first(PLANES).mean((2, 3))) < 1e-5
    module.gain = 2
    assert distance(pm.embed(IMAGES, model=module, layer="first, usual", size=32)["usual"], 2 * found["usual"]) < 1e-5
    wide = pm.embed(IMAGES[:, :8], model=nn.Conv2d(3, 8, 1), size="native")
    assert wide.shape == (3, 8)


def test_a_network_sees_nothing_outside_a_mask():
    masks, module = np.zeros((3, 32, 32), bool), Own()
    masks[:, 8:20] = True
    first, second = (pm.embed(x, model=module, mask=masks, size=32) for x in (IMAGES, IMAGES * masks[..., None]))
    np.testing.assert_array_equal(first, second)
    assert first.shape == (3, 6)
    assert distance(first, pm.embed(IMAGES, model=module, size=32)) > 0.01


class Noisy(nn.Module):
    def forward(self, images):
        return nn.functional.dropout(images)


def test_mistakes_are_named():
    mistakes = {
        "different values each time": {"model": Noisy(), "position": "all"},
        "your Own failed on these images": {"model": Own(), "size": 64},
        "must be a name or a torch module": {"model": 3},
        "cannot import the model": {"model": "absent:net"},
        "each of its layers once": {"model": Own(), "layer": ["last", "last"]},
        "has no positions": {"model": Own(), "position": "centre"},
        "no such folder": {"model": "./absent"},
    }
    for message, keywords in mistakes.items():
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.embed(IMAGES, **{"size": 32} | keywords)


SOURCE = """
import torch
GAIN = 2
def squash(x): return x.tanh()
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.power, self.pool = 1, torch.nn.AvgPool2d(4)
        self.register_buffer("shift", torch.zeros(1), persistent=False)
    def forward(self, x): return squash(GAIN * self.pool(x) ** self.power + self.shift)
"""


def built(source):
    exec(source, space := {"__name__": "mine"})
    return space["Net"]()


def test_any_change_to_a_module_changes_its_hash():
    changes = {
        "GAIN = 2": "GAIN = 3",
        "tanh": "sin",
        "= 1,": "= 2,",
        "2d(4)": "2d(2)",
        "zeros": "ones",
        "+ self": "- self",
    }
    hashes = {fingerprint(built(SOURCE.replace(*change))) for change in [("", ""), *changes.items()]}
    assert len(hashes) == len(changes) + 1
    assert fingerprint(built(f"# moved down\n{SOURCE}").eval()) == fingerprint(built(SOURCE))


def test_a_resumable_job_never_mixes_two_modules(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    (tmp_path / "my_network.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)

    def score(model, **keywords):
        options = {"fc6": {"model": model, "layer": "pool,usual"}}
        return pm.score_corpus(
            tmp_path / "in", tmp_path / "out", "fc6", options=options, size=32, workers=1, **keywords
        )

    Image.fromarray(IMAGES[0]).save(tmp_path / "in" / "0.png")
    score("my_network:Net")
    Image.fromarray(IMAGES[1]).save(tmp_path / "in" / "1.png")
    score(__import__("my_network").Net(), timeout=0)
    found = pq.read_table(tmp_path / "out")["fc6_usual"].to_pylist()
    assert distance(np.array(found), built(SOURCE)(PLANES[:2]).mean((2, 3))) < 1e-5
    with pytest.raises(pm.PixmetricsError, match=r"begun with fc6\.sha256"):
        score(built(SOURCE.replace("tanh", "sin")))


def test_an_ensemble_of_an_own_module(tmp_path):
    module, images = Own(), leaves(24, 32)
    options = {"fc6": {"model": module, "layer": "first,last"}}
    bright, dark = (pm.score(some, "fc6", options=options, size=32) for some in (128 + images // 2, images // 2))
    with pytest.raises(pm.PixmetricsError, match="choose one of fc6_first, fc6_last"):
        pm.similar(bright, dark)
    pm.Ensemble.choose(bright, dark, embedding="first", alpha=0.01).save(tmp_path / "a.json")
    ensemble = pm.Ensemble.load(tmp_path / "a.json")
    fresh = ensemble.score(images // 2, model=module)
    np.testing.assert_allclose(fresh["ensemble"], ensemble.score(dark)["ensemble"], atol=1e-5)
    for message, model in {"give that module": None, "it has changed": Own()}.items():
        with pytest.raises(pm.PixmetricsError, match=message):
            ensemble.score(images, model=model)
    alone = pm.score(images, "fc6", options={"fc6": {"model": module, "layer": "last"}}, size=32)
    assert pm.distance(alone, dark, embedding="last")["n_b"].to_pylist() == [24]


class Shortcut(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = (nn.Sequential(nn.Conv2d(3, 3, 3, padding=1), nn.BatchNorm2d(3)) for _ in range(2))
        self.whole = nn.Conv2d(3, 5, 32)

    def forward(self, images):
        between = self.b[0](self.a(images))
        return self.whole(self.b[1](between) + between)


def test_tuning_keeps_the_values():
    network = with_statistics(Shortcut())
    expected = network(PLANES).flatten(1)
    tuning.fold_batch_norms(network, lambda: network(PLANES))
    assert ["forward" in vars(pair[1]) for pair in (network.a, network.b)] == [True, False]
    assert tuning.tune(network, lambda: network(PLANES[:1]))
    assert distance(network(PLANES).flatten(1).numpy(), expected) < 1e-5


@pytest.mark.parametrize("fault", [None, lambda images, *_: 0 * images])
def test_tuning_does_without_private_operations_that_are_missing_or_wrong(fault, monkeypatch):
    network = with_statistics(Shortcut())
    expected = network(PLANES).flatten(1)
    operations = types.SimpleNamespace()
    if fault:
        operations._reorder_convolution_weight = operations._convolution_pointwise = fault
    monkeypatch.setattr(torch.ops, "mkldnn", operations)
    assert tuning.tune(network, lambda: network(PLANES[:1]))
    assert distance(network(PLANES).flatten(1).numpy(), expected) < 1e-5


def test_tiles_are_tested_by_image_and_found_by_place(tmp_path, caplog):
    options = {"fc6": {"model": nn.AvgPool2d(2), "position": "all"}}
    a, b = (pm.score(some, "fc6", options=options, size=16, tiles=(2, 2)) for some in np.split(leaves(12, 16), 2))
    nearest = pm.similar(a, a, k=1)
    for name in "id", "tile_row", "tile_column":
        assert nearest[f"nearest_{name}"].to_pylist() == [[each] for each in a[name].to_pylist()]
    for name, table in {"a": a, "b": b}.items():
        pq.write_table(table, tmp_path / f"{name}.parquet")
    files = tmp_path / "a.parquet", "--versus", tmp_path / "b.parquet", "--to", tmp_path / "a.parquet"
    call("similar", *files, "-o", tmp_path / "test.parquet")
    (row,) = pq.read_table(tmp_path / "test.parquet").to_pylist()
    assert (row["units_a"], row["units_b"]) == (6, 6)
    assert row["p"] == pm.similarity_test(nearest, pm.similar(b, a), unit="id").p


def test_an_ensembles_file_cannot_name_code(tmp_path):
    stored = {"format": 2, "units": [0], "alpha": 0.1, "network": {"model": "os:getcwd"}, "size": 8, "image": {}}
    (tmp_path / "a.json").write_text(json.dumps(stored))
    with pytest.raises(pm.PixmetricsError, match="cannot name code"):
        pm.Ensemble.load(tmp_path / "a.json")
