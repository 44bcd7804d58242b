"""The measures of clutter and quality beside their peers, on one core. A peer that is not installed is skipped.

pip install --no-deps visual-clutter pyrtools cleanvision imagehash PyWavelets
"""

import numpy as np
import pytest
from PIL import Image

import pixmetrics as pm
from bench.targets import FAULTS, NETWORK, OURS, ROSENHOLTZ, on_one_core


def ours(images, metrics):
    return pm.measure(images, metrics, device="cpu", workers=1)


@pytest.mark.parametrize("metric", [*ROSENHOLTZ, "compression", "clutter"])
def test_from_pixels(race, batch, metric):
    found = race(on_one_core(metric), OURS, lambda: ours(batch, metric), len(batch), rounds=5)
    assert all(np.isfinite(values).all() for values in found.values())


@pytest.mark.parametrize("metric", ROSENHOLTZ)
def test_visual_clutter(race, batch, metric):
    peer, images = pytest.importorskip("visual_clutter").Vlc, batch[:2]

    def theirs(image):
        return peer(image).getClutter_FC()[0] if metric == "congestion" else peer(image).getClutter_SE()

    found = race(on_one_core(metric), "visual-clutter", lambda: list(map(theirs, images)), len(images), rounds=2)
    np.testing.assert_allclose(found, *ours(images, metric).values(), rtol=0.01)


def test_the_default_set(race, batch):
    assert race(on_one_core("clutter"), "the default set", lambda: ours(batch, "default"), len(batch), rounds=5)


def test_faults(race, sixty_four):
    found = race(FAULTS, OURS, lambda: ours(sixty_four, "quality, hash"), len(sixty_four))
    assert np.isfinite(found["blockiness"]).all()


def test_cleanvision(race, sixty_four):
    """Its own checks, which cover blur, lighting, blankness, greyness, and exact and near copies."""
    lab, files = pytest.importorskip("cleanvision").Imagelab, list(dict.fromkeys(sixty_four))

    def check():
        (found := lab(filepaths=files)).find_issues(n_jobs=1, verbose=False)
        return found.issues

    assert len(race(FAULTS, "cleanvision", check, len(files), rounds=3)) == len(files)


def test_imagehash(race, sixty_four):
    phash = pytest.importorskip("imagehash").phash
    assert race(FAULTS, "imagehash, for its hash alone", lambda: [phash(Image.open(f), 16) for f in sixty_four], 64, 3)


@pytest.mark.parametrize("contender", [OURS, NETWORK])
def test_perceived_complexity(race, batch, contender):
    """The bare network has its input ready, at 224 pixels, in the layout that is fastest on a CPU."""
    import timm
    import torch

    network = timm.create_model("resnet18").eval().to(memory_format=torch.channels_last)
    ready = torch.from_numpy(batch[:16, :224, :224] / np.float32(255)).permute(0, 3, 1, 2)
    bare = torch.no_grad()(lambda: [network(some) for some in ready.split(8)])
    function = bare if contender == NETWORK else lambda: ours(batch[:16], "perceived_complexity")
    assert race(on_one_core("perceived_complexity"), contender, function, 16, rounds=5)
