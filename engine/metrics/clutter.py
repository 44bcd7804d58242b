"""How cluttered an image is, by two models of vision and by two fits to people's judgements.

The kernels are imported when first used, since they need SciPy's sparse matrices, which the default set does not.
"""

from pixmetrics.metrics.ratings import fit_of, fitted
from pixmetrics.metrics.record import Column, Planes, Values, metric
from pixmetrics.nets.options import PerceivedOptions

_FITTED = "fitted to the ratings of Saraee et al. 2020"


@metric(
    Column(
        "feature_congestion",
        range=(0, None),
        relative=1e-3,
        meaning="How much colour, contrast and orientation vary from place to nearby place, so how hard it would be "
        "to add something that stands out. A blank image has 1.25, and photographs about 3 to 9.",
    ),
    source="Rosenholtz et al. 2007",
    cost=70,
    version=1,
    uses_seed=False,
    mask="region",
    in_region="filters see the region mirrored",
)
def congestion(planes: Planes) -> Values:
    """Rosenholtz's feature congestion."""
    from pixmetrics.kernels import congestion, filters

    return planes.mean(filters.piecemeal(congestion.congestion_map, planes.pixels, 3 << 18))


@metric(
    Column(
        "subband_entropy",
        range=(0, None),
        null_if="a side is under 32 pixels",
        tolerance=0.01,
        meaning="How much information it takes to describe the image at each scale and orientation. A blank image "
        "has 0, photographs about 3, and noise about 4.",
    ),
    source="Rosenholtz et al. 2007",
    cost=50,
    version=1,
    uses_seed=False,
    in_region="its bins span each band's extremes, which the image's own border often sets",
)
def subband_entropy(planes: Planes) -> Values:
    """Rosenholtz's subband entropy."""
    from pixmetrics.kernels import filters, subbands

    return filters.piecemeal(subbands.subband_entropy, planes.pixels)


@metric(
    Column(
        "clutter",
        tolerance=0.05,
        meaning="How complex people would find the image, predicted from its edges, corners and colours. Most "
        "pictures lie between 0 and 100, and a blank one below 0.",
    ),
    source=_FITTED,
    cost=7,
    version=f"1.{fit_of('clutter')}",
    uses_seed=False,
    in_region="it was fitted to ratings of whole pictures",
)
def clutter(planes: Planes) -> Values:
    """People's rating of complexity, predicted from cheap measures."""
    from pixmetrics.kernels.cues import cues

    return fitted("clutter").rate(cues(planes.pixels))


@metric(
    Column(
        "perceived_complexity",
        tolerance=0.05,
        meaning="How complex people would find the image, predicted from what a small neural network sees in it. "
        "Most pictures lie between 0 and 100, and a blank one below 0.",
    ),
    options=PerceivedOptions,
    source=_FITTED,
    cost=150,
    uses_network=True,
    version=f"1.{fit_of('perceived_complexity')}",
    uses_seed=False,
    in_region="it was fitted to ratings of whole pictures",
)
def perceived_complexity(planes: Planes, options: PerceivedOptions) -> Values:
    """People's rating of complexity, predicted by ResNet-18."""
    from pixmetrics.nets.responses import responses  # torch is an extra

    return fitted("perceived_complexity").rate(responses(planes.pixels, options.weights))
