"""A prototype of a trained network's unit, grown through a trained autoencoder."""

import pytest

import pixmetrics as pm

UNIT = 5
NETWORK = {"model": "timm/resnet18.a1_in1k", "layer": "layer3", "position": "centre"}
CODES = {"generator": "stabilityai/sd-vae-ft-mse", "shape": "4x8x8"}


@pytest.mark.slow
def test_a_prototype_beats_its_first_generation_and_its_shuffled_codes(tmp_path):
    keywords = {"options": {"fc6": NETWORK, "codes": CODES}, "size": 224}
    grown = pm.evolve(UNIT, 20, output=tmp_path, all_images=False, **keywords)
    shuffled = pm.null(pm.Codes(grown.codes), "shuffle", 39, "fc6", **keywords)

    prototype = shuffled.observed["fc6"][0][UNIT].as_py()
    first = grown.scores.to_pandas().query("generation == 1").score.max()
    surrogate = max(vector[UNIT] for vector in shuffled.surrogates["fc6"].to_pylist())
    clipped = shuffled.observed["generator_clipped"][0].as_py()
    print(f"prototype {prototype:.2f}, best first {first:.2f}, best shuffled {surrogate:.2f}, clipped {clipped:.1%}")
    assert prototype > max(first, surrogate) and grown.success["succeeded"][0].as_py()
    assert clipped < 0.1  # so the default step suits this generator
