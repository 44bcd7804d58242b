"""What can be wrong with an image, and how well it compresses."""

import io

import numpy as np
import PIL
from PIL import Image, features

from pixmetrics.images.arrays import to_host
from pixmetrics.kernels.quality import block_steps, blockiness, faults
from pixmetrics.metrics.record import Column, Planes, Values, metric

_LONGEST_JPEG = 65_500


@metric(
    Column(
        "blur",
        range=(0, 1),
        source="Crété-Roffet et al. 2007",
        null_if="a side is under 4 pixels",
        tolerance=1e-9,
        meaning="How little a further blur would change the image, from 0 for sharp to 1 for blank. Sharp "
        "photographs lie near 0.3.",
    ),
    Column(
        "blockiness",
        range=(0, 15),
        null_if="a side is under 17 pixels, or the image was shrunk before it was read",
        null_in_region="blocks belong to the whole file",
        tolerance=1e-9,
        meaning="How plainly the 8×8 blocks of JPEG show in the image at its full size: the extra step at their "
        "borders, in levels. Clean photographs lie near 0.2, and badly compressed ones above 1.5.",
    ),
    Column(
        "noise",
        range=(0, None),
        source="Immerkær 1996",
        null_if="a side is under 3 pixels",
        tolerance=1e-9,
        meaning="The SD of the image's grain, in grey levels. Fine texture counts as grain too.",
    ),
    Column(
        "clipped_dark",
        range=(0, 1),
        tolerance=1e-9,
        meaning="The share of the image that is black, where shadows lose detail.",
    ),
    Column(
        "clipped_light",
        range=(0, 1),
        tolerance=1e-9,
        meaning="The share of the image that is white, as if overexposed.",
    ),
    Column(
        "flat_share",
        range=(0, 1),
        tolerance=1e-9,
        meaning="The share of the image that has no detail. It is 1 if it is blank.",
    ),
    Column("is_grey", range=(0, 1), meaning="1 if the image has no colour, and otherwise 0."),
    cost=2,
    version=1,
    uses_seed=False,
    note=block_steps,
    mask="region",
)
def quality(planes: Planes) -> Values:
    """Blur, JPEG blocks, noise, clipping and blankness."""
    blur, *others = faults(planes.pixels, planes.grey, planes.mask)
    return blur, blockiness(planes.noted(block_steps)), *others


@metric(
    Column(
        "jpeg_ratio",
        range=(0, None),
        null_if=f"a side is over {_LONGEST_JPEG:,} pixels",
        meaning="The image's size as a JPEG of quality 75, over its raw size. Detail that the eye can see raises it.",
    ),
    Column(
        "png_ratio",
        range=(0, None),
        meaning="The image's size as a PNG, over its raw size. It is near 0 for flat graphics and 1 for noise.",
    ),
    cost=60,
    version=f"1 with Pillow {PIL.__version__} and zlib {features.version('zlib')}",  # their releases differ by up to 8%
    uses_seed=False,
    in_region="a file holds the whole rectangle",
)
def compression(planes: Planes) -> Values:
    """Size as a JPEG and as a PNG, over the raw size."""
    images = [Image.fromarray(image) for image in to_host(planes.pixels)]
    return [np.array([_size(image, format) for image in images]) / planes.pixels[:1].size for format in ("JPEG", "PNG")]


def _size(image: Image.Image, format: str) -> float:
    """With Pillow's defaults, which for JPEG are quality 75 and colours at half the resolution."""
    if format == "JPEG" and max(image.size) > _LONGEST_JPEG:
        return np.nan
    image.save(file := io.BytesIO(), format)
    return file.tell()
