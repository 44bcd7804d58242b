"""The built-in metrics. The schema, the command line and the benchmarks all read these lists."""

from pixmetrics.metrics.clutter import clutter, congestion, perceived_complexity, subband_entropy
from pixmetrics.metrics.contours import edge_pairs, edges, phog
from pixmetrics.metrics.fractal import fractal
from pixmetrics.metrics.frequency import complexity, spectrum
from pixmetrics.metrics.hashes import hash
from pixmetrics.metrics.layout import layout
from pixmetrics.metrics.networks import fc6, labels
from pixmetrics.metrics.quality import compression, quality
from pixmetrics.metrics.regions import parts
from pixmetrics.metrics.texture import orientation_dominance, stationarity, stationarity_five_way, tamura
from pixmetrics.metrics.tone import color, colorfulness, entropy, linear_contrast, luminance

DEFAULT = (luminance, complexity, entropy, stationarity, tamura, orientation_dominance, parts)
METRICS = {m.name: m for m in (*DEFAULT, spectrum, stationarity_five_way, color)}  # "all": none needs a download
STANDARD = (
    luminance, spectrum, color, colorfulness, linear_contrast, layout, fractal, phog, edges, congestion,
    subband_entropy, compression, quality,
)  # fmt: skip
FURTHER = {m.name: m for m in (*STANDARD, edge_pairs, hash, clutter) if m.name not in METRICS}  # nor do these
KNOWN = METRICS | FURTHER | {m.name: m for m in (perceived_complexity, fc6, labels)}
SETS = {"default": DEFAULT, "standard": STANDARD, "all": tuple(METRICS.values())}
