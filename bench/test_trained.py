"""Trained models against their own libraries. They are downloaded, and are too large for the tests."""

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

import pixmetrics as pm
from tests.networks import distance

pytestmark = pytest.mark.slow


@pytest.fixture
def squares(files):
    """At the networks' own size, so that neither side resizes."""
    return [Image.open(file).convert("RGB").resize((224, 224)) for file in files[:: len(files) // 4][:4]]


@torch.no_grad()
def test_vggs_fc6_is_timms(squares):
    network = timm.create_model("vgg16.tv_in1k", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network) | {"crop_pct": 1})
    maps = network.forward_features(torch.stack([transform(image) for image in squares]))
    found = pm.embed(squares, model="timm/vgg16.tv_in1k", layer=["fc6", "usual"], size=224)
    errors = (
        distance(found["fc6"], network.pre_logits.fc1(maps).flatten(1)),
        distance(found["usual"], network.forward_head(maps)),
    )
    print(f"relative errors of fc6 and of the usual embedding: {errors[0]:.1e} and {errors[1]:.1e}")
    assert max(errors) < 1e-5


@torch.no_grad()
def test_dinov2_is_transformers(squares):
    model = "facebook/dinov2-small"
    inputs = transformers.AutoImageProcessor.from_pretrained(model)(squares, do_resize=False, return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(model)(**inputs).pooler_output
    print(f"relative error: {(error := distance(pm.embed(squares, model=model, size=224), expected)):.1e}")
    assert error < 1e-5


@pytest.mark.parametrize(
    ("model", "task", "least", "keywords"),
    [
        ("google/vit-base-patch16-224", "image-classification", 0.1, {"top_k": 10}),
        ("facebook/detr-resnet-50", "object-detection", 0.5, {}),
    ],
)
def test_labels_are_the_pipelines(files, model, task, least, keywords):
    chosen, errors = files[:: len(files) // 6][:6], []
    rows = pm.score(chosen, "labels", options={"labels": {"model": model}}, size="native").to_pylist()
    for row, found in zip(rows, transformers.pipeline(task, model)(chosen, **keywords), strict=True):
        expected = {x["label"]: x["score"] for x in sorted(found, key=lambda x: x["score"]) if x["score"] >= least}
        assert row["model_labels"] == sorted(expected, key=expected.get, reverse=True)
        errors += [*abs(np.subtract(row["model_label_scores"], [expected[name] for name in row["model_labels"]]))]
    print(f"{len(errors)} labels, whose scores differ by at most {max(errors):.1e}")
    assert max(errors) < 1e-4
