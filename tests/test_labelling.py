"""The metric that labels images, against the pipelines of transformers. Its models here are tiny and seeded."""

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
import transformers
from PIL import Image

import pixmetrics as pm
from tests.networks import SMALL, leaves, saved

IMAGES = [Image.fromarray(image[: 40 + 8 * k]) for k, image in enumerate(leaves(4, 64))]
NAMES = {"id2label": dict(enumerate(["cat", "crane", 'a "tench", Tinca; tinca', "crane", "sky"]))}
VIT = {**SMALL, **NAMES, "patch_size": 8, "initializer_range": 0.5}
SQUARE = {"size": {"height": 32, "width": 32}}


def classifier(**keywords):
    config = transformers.ViTConfig(**VIT, image_size=32, **keywords)
    return transformers.ViTForImageClassification(config), transformers.ViTImageProcessor(**SQUARE)


def detector():
    config = transformers.YolosConfig(**VIT, image_size=[32, 32], num_detection_tokens=6)
    return transformers.YolosForObjectDetection(config), transformers.YolosImageProcessor(**SQUARE)


def pixel_segmenter():
    sizes = {"depths": [1] * 4, "hidden_sizes": [8] * 4, "num_attention_heads": [1] * 4, "decoder_hidden_size": 8}
    config = transformers.SegformerConfig(**sizes, **NAMES, initializer_range=0.5)
    return transformers.SegformerForSemanticSegmentation(config), transformers.SegformerImageProcessor(**SQUARE)


def panoptic_segmenter():
    stages = {"embedding_size": 8, "hidden_sizes": [8] * 4, "depths": [1] * 4, "out_indices": [1, 2, 3, 4]}
    config = transformers.DetrConfig(
        backbone_config=transformers.ResNetConfig(**stages), d_model=128, encoder_layers=1, decoder_layers=1,
        encoder_ffn_dim=8, decoder_ffn_dim=8, num_queries=6, init_std=0.3, **NAMES,
    )  # fmt: skip
    return transformers.DetrForSegmentation(config), transformers.DetrImageProcessor(**SQUARE)


@pytest.mark.parametrize(
    ("build", "task", "keywords"),
    [
        (classifier, "image-classification", {}),
        (lambda: classifier(problem_type="multi_label_classification"), "image-classification", {}),
        (detector, "object-detection", {"threshold": 0.1}),
        (pixel_segmenter, "image-segmentation", {}),
        (panoptic_segmenter, "image-segmentation", {"threshold": 0.1}),
    ],
)
def test_labels_are_the_pipelines(build, task, keywords, tmp_path, device):
    torch.manual_seed(0)
    options = {"labels": {"model": saved(*build(), tmp_path), "least_score": 0.1}}
    rows = pm.score(IMAGES, "labels", options=options, size="native", device=device).to_pylist()
    pipeline = transformers.pipeline(task, str(tmp_path), device="cpu")
    assert any(row["model_labels"] for row in rows)
    for row, image in zip(rows, IMAGES, strict=True):
        found = [(x["score"] or np.mean(x["mask"]) / 255, x["label"]) for x in pipeline(image, **keywords)]
        expected = {label: score for score, label in sorted(found) if score >= 0.1}
        assert dict(zip(row["model_labels"], row["model_label_scores"], strict=True)) == pytest.approx(expected, 1e-3)
        assert row["model_label_scores"] == sorted(row["model_label_scores"], reverse=True)
        assert row["labelled_by"] == str(tmp_path)


def test_labels_reads_the_result_however_it_was_stored(tmp_path, caplog):
    torch.manual_seed(1)
    options = {"labels": {"model": saved(*classifier(), tmp_path / "model"), "least_score": 0.05}}
    for number, image in enumerate(leaves(12, 32)):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        Image.fromarray(image).save(folder / f"{number // 2}.png")
    (tmp_path / "b" / "broken.png").write_bytes(b"")
    sources, outputs = (
        [tmp_path / "a", tmp_path / "b"],
        [tmp_path / f"out{end}" for end in (".csv", ".mat", ".parquet")],
    )
    for output in outputs:
        rows = pm.score(sources, "labels", options=options, output=output).to_pylist()
    pm.score_corpus(sources, tmp_path / "out", "labels", options=options, timeout=0)
    assert pq.read_table(tmp_path / "out")["model_labels"].to_pylist() == [row["model_labels"] for row in rows]
    assert [rows[-1][name] for name in ("model_labels", "model_label_scores", "labelled_by")] == [None] * 3

    plain = {
        f"{r['source']}/{r['id']}": [*zip(r["model_labels"], r["model_label_scores"], strict=True)] for r in rows[:-1]
    }
    chosen = [f"a/{number}.png" for number in range(6)]
    for least_score in (None, 0.3):
        expected = pm.label_enrichment(plain, chosen, least_score=least_score)
        assert expected["n_all"][0].as_py() == 12
        for output in [*outputs, tmp_path / "out"]:
            assert pm.label_enrichment(output, chosen, least_score=least_score).equals(expected)
    assert f"model-labelled, by {tmp_path / 'model'}" in caplog.text
    with pytest.raises(pm.PixmetricsError, match=r"only from 0\.05"):
        pm.label_enrichment(tmp_path / "out", chosen, least_score=0.01)


def test_a_tile_outside_the_mask_has_no_labels(tmp_path):
    masks, options = np.zeros((1, 32, 32), bool), {"labels": {"model": saved(*classifier(), tmp_path)}}
    masks[:, :10] = True
    found = pm.score(leaves(1, 32), "labels", options=options, mask=masks, tiles=(2, 1), size="native")
    assert [bool(labels) for labels in found["model_labels"].to_pylist()] == [True, False]


def test_a_model_that_gives_no_labels_is_refused(tmp_path):
    network, processor = classifier()
    for message, model in {"is a ViTModel": saved(network.vit, processor, tmp_path), "cannot label": "vgg16"}.items():
        with pytest.raises(pm.PixmetricsError, match=message):
            pm.score(IMAGES, "labels", options={"labels": {"model": model}})
