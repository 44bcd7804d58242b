"""What a neural network makes of an image."""

from pixmetrics.metrics.record import Column, Planes, Values, metric
from pixmetrics.nets.options import Fc6Options


@metric(
    Column("fc6", vector=True, dtype="float32"), options=Fc6Options, version=1, uses_seed=False, batch=32, mask="cutout"
)
def fc6(planes: Planes, options: Fc6Options) -> Values:
    """A network's embedding."""
    from pixmetrics.nets.embedding import embed  # torch is an extra

    return embed(planes.pixels, options)
