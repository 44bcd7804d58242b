"""The built-in metrics. The schema, the command line and the benchmarks all read these lists."""

from pixmetrics.metrics.frequency import complexity, spectrum
from pixmetrics.metrics.networks import fc6
from pixmetrics.metrics.regions import parts
from pixmetrics.metrics.texture import orientation_dominance, stationarity, stationarity_five_way, tamura
from pixmetrics.metrics.tone import color, entropy, luminance

DEFAULT = (luminance, complexity, entropy, stationarity, tamura, orientation_dominance, parts)
METRICS = {m.name: m for m in (*DEFAULT, spectrum, stationarity_five_way, color)}  # "all": none needs a download
KNOWN = METRICS | {fc6.name: fc6}
