"""The built-in metrics. The schema, the command line and the benchmarks all read this list."""

from dataclasses import dataclass
from typing import Any, Literal

from pixmetrics.core.errors import require
from pixmetrics.core.options import option
from pixmetrics.kernels import lab, mean_shift, moments, orientation
from pixmetrics.kernels.complexity import LEVELS, complexity_levels
from pixmetrics.kernels.entropy import MOST_BINS, entropy_and_energy
from pixmetrics.kernels.parts import count_parts
from pixmetrics.kernels.spectrum import radial_spectrum
from pixmetrics.kernels.stationarity import five_way, nine_origins
from pixmetrics.kernels.tamura import tamura_features
from pixmetrics.metrics.record import Column, Metric, Planes, metric
from pixmetrics.nets.options import fc6


def _columns(*names: str, tolerance: float = 1e-3) -> list[Column]:
    return [Column(name, tolerance=tolerance) for name in names]


@metric(*_columns("luminance"), Column("luminance_sd", null_if="the image is one pixel", tolerance=1e-3))
def luminance(planes: Planes) -> Any:
    """Mean and SD of L*."""
    return moments.luminance(planes.moments)


@metric(Column("complexity", tolerance=1e-4), Column("complexity_levels", vector=True, tolerance=1e-4))
def complexity(planes: Planes) -> Any:
    """Share of DCT coefficients needed to hold the image's power."""
    levels = complexity_levels(planes.power)
    return sum(levels.T) / LEVELS, levels  # in a fixed order, whatever the batch


@metric(
    Column("spectrum", vector=True, relative=1e-3),
    Column("spectral_slope", null_if="a side is under 10 pixels, or a fitted radius has no power", tolerance=1e-3),
)
def spectrum(planes: Planes) -> Any:
    """Mean DCT power at each radius, and its log-log slope."""
    return radial_spectrum(planes.power)


@dataclass(frozen=True)
class EntropyOptions:
    bins: int = option(256, f"number of equal bins, up to {MOST_BINS}")
    limits: tuple[float, float] | None = option(None, "LOW,HIGH of the bins; otherwise each image's own range")

    def __post_init__(self) -> None:
        require(1 <= self.bins <= MOST_BINS, f"entropy.bins must be from 1 to {MOST_BINS}")
        require(not self.limits or self.limits[0] < self.limits[1], "entropy.limits must have LOW below HIGH")


@metric(*_columns("entropy", "energy"), options=EntropyOptions)
def entropy(planes: Planes, options: EntropyOptions) -> Any:
    """Entropy and energy of the histogram of L*."""
    return tuple(entropy_and_energy(planes.lightness, planes.moments, bins=options.bins, limits=options.limits))


@metric(Column("stationarity", tolerance=0.05))
def stationarity(planes: Planes) -> Any:
    """The authors' demo statistic. Higher is less stationary."""
    return nine_origins(planes.lightness)


@metric(Column("stationarity_five_way", tolerance=1, relative=2e-3))
def stationarity_five_way(planes: Planes) -> Any:
    """The statistic of the paper's Methods. Higher is more stationary."""
    return five_way(planes.lightness)


@dataclass(frozen=True)
class TamuraOptions:
    border: Literal["mirror", "black"] = option("mirror", "what coarseness sees beyond the image; the demo has black")
    regularity_scale: float = option(3000.0, "what regularity divides the tiles' SDs by")

    def __post_init__(self) -> None:
        require(self.regularity_scale > 0, "tamura.regularity_scale must be above 0")


@metric(
    Column("coarseness", tolerance=0.02),
    *_columns("contrast", "directionality", "line_likeness"),
    Column("regularity", null_if="a side is under 4 pixels", tolerance=1e-5),
    options=TamuraOptions,
)
def tamura(planes: Planes, options: TamuraOptions) -> Any:
    """Tamura's texture features."""
    return tuple(tamura_features(planes.lightness, planes.moments, **vars(options)))


@metric(Column("orientation_dominance", tolerance=0.01))
def orientation_dominance(planes: Planes) -> Any:
    """How far one orientation dominates the most oriented cells."""
    return orientation.orientation_dominance(planes.lightness)


@dataclass(frozen=True)
class PartsOptions:
    repeats: int = option(1, "average over this many consecutive seeds")

    def __post_init__(self) -> None:
        require(self.repeats >= 1, "parts.repeats must be at least 1")


@metric("parts", "clusters", "modes", options=PartsOptions)
def parts(planes: Planes, options: PartsOptions) -> Any:
    """Regions found by mean shift on colour and position."""
    totals: Any = [0, 0, 0]
    for repeat in range(options.repeats):
        labels, modes = mean_shift.mean_shift(planes.pixels, (planes.seed + repeat) % 2**32)
        totals = [total + count for total, count in zip(totals, (*count_parts(labels), modes), strict=True)]
    return [total / options.repeats for total in totals]


@metric(*_columns("mean_a", "mean_b", "chroma", tolerance=0.01))
def color(planes: Planes) -> Any:
    """Mean a*, b* and chroma in CIELAB."""
    return tuple(lab.color(planes.pixels).T)


POWER_MAP = Metric("power", (Column("power", vector=True),), lambda planes: planes.power)
MODE_MAP = Metric("labels", (Column("labels", vector=True),), lambda p: mean_shift.mean_shift(p.pixels, p.seed)[0])
DEFAULT = (luminance, complexity, entropy, stationarity, tamura, orientation_dominance, parts)
METRICS = {m.name: m for m in (*DEFAULT, spectrum, stationarity_five_way, color)}  # "all": none needs a download
KNOWN = METRICS | {fc6.name: fc6}
