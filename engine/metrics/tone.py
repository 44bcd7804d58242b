"""How light an image is, and how it uses its shades and colours."""

from dataclasses import dataclass

from pixmetrics.core.errors import require
from pixmetrics.core.options import option
from pixmetrics.kernels import lab, moments
from pixmetrics.kernels.entropy import MOST_BINS, entropy_and_energy
from pixmetrics.metrics.record import Column, Planes, Values, metric


@metric(
    Column(
        "luminance", tolerance=1e-3, meaning="How light the image is on average, from 0 for black to 100 for white."
    ),
    Column(
        "luminance_sd",
        null_if="the image is one pixel",
        tolerance=1e-3,
        meaning="How far lightness varies across the image, also called RMS contrast: 0 if it is uniform, and 50 if"
        " it is half black and half white.",
    ),
    version=1,
    uses_seed=False,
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
        tolerance=1e-3,
        meaning="How evenly the image uses its shades from darkest to lightest, wherever they lie. It is 0 for a "
        "single shade.",
    ),
    Column(
        "energy",
        tolerance=1e-3,
        meaning="The chance that two pixels picked at random have the same shade. It nears 1 when one shade fills "
        "the image.",
    ),
    options=EntropyOptions,
    version=1,
    uses_seed=False,
)
def entropy(planes: Planes, options: EntropyOptions) -> Values:
    """Entropy and energy of the histogram of L*."""
    return tuple(entropy_and_energy(planes.lightness, planes.moments, bins=options.bins, limits=options.limits))


@metric(
    Column("mean_a", tolerance=0.01, meaning="The average tint, from green (negative) to red (positive). Grey is 0."),
    Column("mean_b", tolerance=0.01, meaning="The average tint, from blue (negative) to yellow (positive). Grey is 0."),
    Column(
        "chroma",
        tolerance=0.01,
        meaning="How vivid the colours are on average. Grey is 0, and pure primary colours pass 100.",
    ),
    version=1,
    uses_seed=False,
)
def color(planes: Planes) -> Values:
    """Mean a*, b* and chroma in CIELAB."""
    return tuple(lab.color(planes.pixels).T)
