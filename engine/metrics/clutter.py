"""How cluttered an image is, by two models of vision and by two fits to people's judgements.

The kernels are imported when first used, since they need SciPy's sparse matrices, which the default set does not.
"""

from pixmetrics.metrics.record import Column, Planes, Values, metric


@metric(
    Column(
        "feature_congestion",
        relative=1e-3,
        meaning="How much colour, contrast and orientation vary from place to nearby place, so how hard it would be "
        "to add something that stands out. A blank image has 1.25, and photographs about 3 to 9.",
    ),
    version=1,
    uses_seed=False,
)
def congestion(planes: Planes) -> Values:
    """Rosenholtz's feature congestion."""
    from pixmetrics.kernels import congestion, filters, sums

    return filters.piecemeal(lambda pixels: sums.means(congestion.congestion_map(pixels)), planes.pixels)


@metric(
    Column(
        "subband_entropy",
        null_if="a side is under 32 pixels",
        tolerance=0.01,
        meaning="How much information it takes to describe the image at each scale and orientation. A blank image "
        "has 0, photographs about 3, and noise nearly 4.",
    ),
    version=1,
    uses_seed=False,
)
def subband_entropy(planes: Planes) -> Values:
    """Rosenholtz's subband entropy."""
    from pixmetrics.kernels import filters, subbands

    return filters.piecemeal(subbands.subband_entropy, planes.pixels)
