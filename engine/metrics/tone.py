"""How light an image is, and how it uses its shades and colours."""

import math
from dataclasses import dataclass

import numpy as np

from pixmetrics.core.errors import require
from pixmetrics.core.options import option
from pixmetrics.kernels import lab, moments
from pixmetrics.kernels.entropy import MOST_BINS, entropy_and_energy
from pixmetrics.kernels.sums import histogram, shannon
from pixmetrics.kernels.team import namespace
from pixmetrics.metrics.record import ROSE, Column, Planes, Values, metric


@metric(
    Column(
        "luminance",
        range=(0, 100),
        tolerance=1e-3,
        meaning="How light the image is on average, from 0 for black to 100 for white.",
    ),
    Column(
        "luminance_sd",
        range=(0, 71),
        null_if="the image is one pixel",
        tolerance=1e-3,
        meaning="How far lightness varies across the image, also called RMS contrast: 0 if it is uniform, and 50 if"
        " it is half black and half white.",
    ),
    source=ROSE,
    cost=1,
    version=1,
    uses_seed=False,
    mask="region",
)
def luminance(planes: Planes) -> Values:
    """Mean and SD of L*."""
    return moments.luminance(planes.moments)


@dataclass(frozen=True)
class EntropyOptions:
    bins: int = option(256, f"number of equal bins, up to {MOST_BINS}")
    limits: tuple[float, float] | None = option(None, "LOW,HIGH of the bins; otherwise each image's own range")

    def __post_init__(self) -> None:
        require(1 <= self.bins <= MOST_BINS, f"entropy.bins must be from 1 to {MOST_BINS}")
        require(not self.limits or self.limits[0] < self.limits[1], "entropy.limits must have LOW below HIGH")


@metric(
    Column(
        "entropy",
        range=(0, 5.55),
        tolerance=1e-3,
        meaning="How evenly the image uses its shades from darkest to lightest, wherever they lie. It is 0 for a "
        "single shade.",
    ),
    Column(
        "energy",
        range=(0, 1),
        tolerance=1e-3,
        meaning="The chance that two pixels picked at random have the same shade. It nears 1 when one shade fills "
        "the image.",
    ),
    options=EntropyOptions,
    source=ROSE,
    cost=1,
    version=1,
    uses_seed=False,
    mask="region",
)
def entropy(planes: Planes, options: EntropyOptions) -> Values:
    """Entropy and energy of the histogram of L*."""
    return tuple(entropy_and_energy(planes.lightness, planes.moments, planes.mask, **vars(options)))


@metric(
    Column(
        "mean_a",
        range=(-87, 99),
        tolerance=0.01,
        meaning="The average tint, from green (negative) to red (positive). Grey is 0.",
    ),
    Column(
        "mean_b",
        range=(-108, 95),
        tolerance=0.01,
        meaning="The average tint, from blue (negative) to yellow (positive). Grey is 0.",
    ),
    Column(
        "chroma",
        range=(0, 134),
        tolerance=0.01,
        meaning="How vivid the colours are on average. Grey is 0, and pure primary colours pass 100.",
    ),
    cost=1,
    version=1,
    uses_seed=False,
    mask="region",
)
def color(planes: Planes) -> Values:
    """Mean a*, b* and chroma in CIELAB."""
    return tuple(lab.color(planes.pixels, planes.mask).T)


@metric(
    Column(
        "colorfulness",
        range=(0, None),
        source="Hasler & Süsstrunk 2003",
        tolerance=1e-3,
        meaning="How colourful the image looks: 0 if it is grey, 33 if moderately so, and 109 if extremely.",
    ),
    Column(
        "saturation",
        range=(0, 1),
        tolerance=1e-5,
        meaning="How pure the colours are on average, however dark: 0 for grey, and 1 if none has any white in it.",
    ),
    Column(
        "hue_entropy",
        range=(0, 8),
        source="Redies et al. 2025",
        tolerance=1e-3,
        meaning="How many different hues the image uses, and how evenly, in bits: 0 for one hue or for grey, and 8 for "
        "a whole rainbow.",
    ),
    cost=8,
    version=1,
    uses_seed=False,
    mask="region",
)
def colorfulness(planes: Planes) -> Values:
    """Hasler and Süsstrunk's colourfulness, mean saturation, and the entropy of hues."""
    xp, (count, height, width, _) = namespace(planes.pixels), planes.pixels.shape
    r, g, b = (planes.pixels[..., channel].astype(np.float32, "C") for channel in range(3))
    opponents = r - g, (r + g) / 2 - b
    squared_mean = sum(planes.mean(channel) ** 2 for channel in opponents)
    variance = xp.maximum(sum(planes.mean(channel * channel) for channel in opponents) - squared_mean, 0)

    top = xp.maximum(xp.maximum(r, g), b)
    spread = top - xp.minimum(xp.minimum(r, g), b)
    turn = xp.where(top == r, g - b + 6 * spread * (g < b), xp.where(top == g, b - r + 2 * spread, r - g + 4 * spread))
    hues = (turn / xp.maximum(spread, 1).astype(np.float64)).reshape(count, height * width)
    # The Aesthetics Toolbox's 256 levels end at the image's own greatest hue. One that lies halfway goes up.
    hues *= 255 / xp.maximum(hues.max(axis=1, keepdims=True), 1e-9)
    return (
        xp.sqrt(variance) + 0.3 * xp.sqrt(squared_mean),
        planes.mean(spread / xp.maximum(top, 1)),
        shannon(histogram(hues, 256, (-0.5 - 1e-9, 255.5 - 1e-9), planes.mask)) / math.log(2),
    )


@metric(
    Column(
        "linear_contrast",
        range=(0, None),
        null_if="the image is black, or one pixel",
        tolerance=1e-5,
        relative=1e-4,
        meaning="How far the light from the image varies, as a share of its mean. This is the RMS contrast of vision "
        "science: 0 if the image is uniform, and 1 if it is half black and half white.",
    ),
    cost=2,
    version=1,
    uses_seed=False,
    mask="region",
)
def linear_contrast(planes: Planes) -> Values:
    """SD over mean of linear luminance."""
    root = (planes.lightness + 16) / 116
    light = namespace(root).where(planes.lightness > 8, root * root * root, planes.lightness * (27 / 24389))
    mean, sd = moments.luminance(moments.moments(light, planes.mask))
    with np.errstate(invalid="ignore"):
        return sd / mean
