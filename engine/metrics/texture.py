"""An image's grain and edges, and how far they vary from place to place."""

from dataclasses import dataclass
from typing import Literal

from pixmetrics.core.errors import require
from pixmetrics.core.options import option
from pixmetrics.kernels import orientation
from pixmetrics.kernels.stationarity import five_way, nine_origins
from pixmetrics.kernels.tamura import tamura_features
from pixmetrics.metrics.record import ROSE, Column, Planes, Values, metric


@metric(
    Column(
        "stationarity",
        range=(-33.2, 324.4),
        tolerance=0.05,
        meaning="How unlike each other the regions of the image are. Despite the name, an even texture is low, and "
        "an object on a plain ground is high. It cannot pass 324.4.",
    ),
    source=ROSE,
    cost=2,
    version=1,
    uses_seed=False,
    in_region="its rings need the whole square",
)
def stationarity(planes: Planes) -> Values:
    """The authors' demo statistic. Higher is less stationary."""
    return nine_origins(planes.lightness)


@metric(
    Column(
        "stationarity_five_way",
        tolerance=1,
        relative=2e-3,
        meaning="How closely every region keeps to the image's mean lightness, as the paper's Methods define it. "
        "Here an even texture is high.",
    ),
    source=ROSE,
    cost=10,
    version=1,
    uses_seed=False,
    in_region="its sums need the whole square",
)
def stationarity_five_way(planes: Planes) -> Values:
    """The statistic of the paper's Methods. Higher is more stationary."""
    return five_way(planes.lightness)


@dataclass(frozen=True)
class TamuraOptions:
    border: Literal["mirror", "black"] = option("mirror", "what coarseness sees beyond the image; the demo has black")
    regularity_scale: float = option(3000.0, "what regularity divides the tiles' SDs by")

    def __post_init__(self) -> None:
        require(self.regularity_scale > 0, "tamura.regularity_scale must be above 0")


@metric(
    Column(
        "coarseness",
        range=(1, 32),
        tolerance=0.02,
        meaning="The typical size of the image's grain, from 1 pixel to 32. Fine texture is low and broad shapes "
        "are high.",
    ),
    Column(
        "contrast",
        range=(0, 71),
        tolerance=1e-3,
        meaning="How strongly the image divides into dark and light. Unlike the plain SD, it is hardly raised by a "
        "few extreme pixels.",
    ),
    Column(
        "directionality",
        range=(0, 1),
        tolerance=1e-3,
        meaning="How well the edges keep to one or two directions: 1 for stripes or a grid, and 0 if they run every"
        " way or there are none.",
    ),
    Column(
        "line_likeness",
        range=(-1, 1),
        tolerance=1e-3,
        meaning="How often an edge carries straight on: 1 for long lines, and near 0 for blobs and speckle.",
    ),
    Column(
        "regularity",
        range=(None, 1),
        null_if="a side is under 4 pixels, or a region half fills fewer than four tiles",
        tolerance=1e-5,
        meaning="How alike the texture is in sixteen tiles of the image. It is 1 if they match, and never far "
        "below, so small differences count.",
    ),
    options=TamuraOptions,
    source="Tamura et al. 1978",
    cost=3,
    version=1,
    uses_seed=False,
    mask="region",
    in_region="windows see the region mirrored, and regularity takes the tiles that are half inside",
)
def tamura(planes: Planes, options: TamuraOptions) -> Values:
    """Tamura's texture features."""
    return tuple(tamura_features(planes.lightness, planes.moments, planes.mask, **vars(options)))


@metric(
    Column(
        "orientation_dominance",
        range=(0, 1),
        null_if="a region holds no whole cell of 9×9 pixels",
        tolerance=0.01,
        meaning="How much one orientation outweighs the others, in the patches that are most clearly oriented. It "
        "runs from 0 for no preference to 1 for a grating.",
    ),
    source=ROSE,
    cost=1,
    version=1,
    uses_seed=False,
    mask="region",
    in_region="only the cells that are wholly inside count",
)
def orientation_dominance(planes: Planes) -> Values:
    """How far one orientation dominates the most oriented cells."""
    return orientation.orientation_dominance(planes.lightness, planes.mask)
