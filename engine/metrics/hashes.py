"""Fingerprints, by which copies of an image are found."""

import numpy as np
import xxhash

from pixmetrics.images.arrays import to_host
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.record import Column, Planes, Values, metric


def content_hashes(pixels: Array) -> Array:
    """XXH3 of each image's bytes, seeded by its height and width, as uint8 (N, 16)."""
    seed = pixels.shape[1] << 32 | pixels.shape[2]
    digests = (xxhash.xxh3_128_digest(np.ascontiguousarray(image).data, seed) for image in to_host(pixels))
    return np.frombuffer(bytearray().join(digests), np.uint8).reshape(-1, 16)


@metric(
    Column(
        "content_hash",
        vector=True,
        dtype="hex",
        meaning="A fingerprint that two images share only if their pixels are the same.",
    ),
    Column(
        "perceptual_hash",
        vector=True,
        dtype="hex",
        meaning="A fingerprint that changes little when the image is resized or compressed.",
    ),
    Column(
        "miniature",
        range=(0, 255),
        vector=True,
        dtype="uint8",
        meaning="A grey 16×16 copy of the image, with which near copies are confirmed.",
    ),
    cost=2,
    version=1,
    uses_seed=False,
    note=content_hashes,
    mask="cutout",
)
def hash(planes: Planes) -> Values:
    """Fingerprints, by which exact and near copies are found."""
    from pixmetrics.kernels.hashes import miniature, perceptual_hash  # SciPy's sparse matrices are slow to import

    return planes.noted(content_hashes), perceptual_hash(planes.grey), miniature(planes.grey)
