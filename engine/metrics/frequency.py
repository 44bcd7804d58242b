"""How an image's power is spread over cosine waves."""

from pixmetrics.kernels.complexity import LEVELS, complexity_levels
from pixmetrics.kernels.spectrum import radial_spectrum
from pixmetrics.metrics.record import ROSE, Column, Planes, Values, metric


@metric(
    Column(
        "complexity",
        range=(0, 1),
        tolerance=1e-4,
        meaning="How hard the image is to compress: the share of its cosine waves that it takes to rebuild it. A "
        "grating needs about 0.001, a typical photograph 0.15, and white noise 0.56.",
    ),
    Column(
        "complexity_levels",
        range=(0, 1),
        vector=True,
        tolerance=1e-4,
        meaning="The nine shares that complexity averages, from the one for nearly all the power to the one for "
        "half of it.",
    ),
    source=ROSE,
    cost=2,
    version=1,
    uses_seed=False,
    mask="region",
    in_region="the region is faded out at its edge",
)
def complexity(planes: Planes) -> Values:
    """Share of DCT coefficients needed to hold the image's power."""
    levels = complexity_levels(planes.power)
    return sum(levels.T[1:], levels.T[0]) / LEVELS, levels  # in a fixed order, whatever the batch


@metric(
    Column(
        "spectrum",
        range=(0, None),
        vector=True,
        relative=1e-3,
        meaning="The mean power at each spatial frequency, from the coarsest to the finest.",
    ),
    Column(
        "spectral_slope",
        null_if="a side is under 10 pixels, or a fitted radius has no power",
        tolerance=1e-3,
        meaning="How quickly contrast fades from coarse structure to fine detail. It is 0 for white noise, near −2 "
        "or −3 for photographs, and lower for blur.",
    ),
    cost=2,
    version=1,
    uses_seed=False,
    mask="region",
    in_region="the region is faded out at its edge",
)
def spectrum(planes: Planes) -> Values:
    """Mean DCT power at each radius, and its log-log slope."""
    return radial_spectrum(planes.power)


@metric(
    Column("power", vector=True),
    version=1,
    uses_seed=False,
    mask="region",
)
def power_map(planes: Planes) -> Values:
    """The squared DCT of L* less its mean."""
    return planes.power
