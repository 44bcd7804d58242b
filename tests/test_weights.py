"""Weight files in the layouts in which they are published and saved."""

import re

import huggingface_hub
import pytest
import safetensors.torch
import timm
import torch
from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError
from torchvision import models

import pixmetrics as pm
from pixmetrics.nets import loading, weights


def loaded(model, state, path):
    (safetensors.torch.save_file if path.suffix == ".safetensors" else torch.save)(state, path)
    return loading.load_classifier(model, str(path), weights.sha256(path))


def same(found, expected):
    torch.testing.assert_close(found.network.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_densenets_old_names(tmp_path):
    network = models.densenet121()
    state = {
        re.sub(r"(layer\d+\.[a-z]+)(\d)", r"\1.\2", name): value
        for name, value in network.state_dict().items()
        if "num_batches" not in name
    }
    assert "features.denseblock1.denselayer1.norm.1.weight" in state
    same(loaded("densenet121", state, tmp_path / "a.pth"), network)


@pytest.mark.parametrize("name", ["a.pth", "a.safetensors"])
def test_a_model_that_asks_for_its_version(name, tmp_path):
    network = models.mnasnet0_5()
    same(loaded("mnasnet0_5", network.state_dict(), tmp_path / name), network)


@pytest.mark.parametrize("aux_logits", [False, True])
def test_with_and_without_the_heads_for_training(aux_logits, tmp_path):
    network = models.googlenet(aux_logits=aux_logits, init_weights=False)
    same(loaded("googlenet", network.state_dict(), tmp_path / "a.pth"), network)


def test_a_transformer_takes_the_size_that_it_was_trained_at(tmp_path, monkeypatch):
    def small(model, image_size=224):
        return models.VisionTransformer(image_size, 14, num_layers=1, num_heads=1, hidden_dim=8, mlp_dim=8)

    monkeypatch.setattr(models, "get_model", small)
    for side in (224, 518):
        assert loaded("vit_h_14", small("", side).state_dict(), tmp_path / f"{side}.pth").input_size == [side, side]


def test_a_training_checkpoint(tmp_path):
    network = models.squeezenet1_1()
    checkpoint = {"epoch": 3, "state_dict": torch.nn.DataParallel(network).state_dict()}
    same(loaded("squeezenet1_1", checkpoint, tmp_path / "a.pt"), network)


def test_timm_translates_the_authors_names(tmp_path):
    network = timm.create_model("convnext_atto")
    renames = {
        "stem": "downsample_layers.0", r"stages\.(\d)\.downsample": r"downsample_layers.\1", r"\.blocks": "",
        "conv_dw": "dwconv", r"mlp\.fc": "pwconv", r"head\.norm": "norm", r"head\.fc": "head",
    }  # fmt: skip
    state = network.state_dict()
    for old, new in renames.items():
        state = {re.sub(old, new, name): value for name, value in state.items()}
    same(loaded("convnext_atto", state, tmp_path / "a.bin"), network)


def test_a_repository_with_only_a_bin_file(tmp_path, monkeypatch):
    fault = EntryNotFoundError

    def download(repository, name, revision):
        if name != "pytorch_model.bin":
            raise fault("not there")
        return str(tmp_path / name)

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *args, **keywords: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert weights.locate("timm/resnet18.a1_in1k") == tmp_path / "pytorch_model.bin"
    fault = LocalEntryNotFoundError  # the hub did not answer
    with pytest.raises(pm.PixmetricsError, match=r"download https://.*model\.safetensors"):
        weights.locate("timm/resnet18.a1_in1k")
