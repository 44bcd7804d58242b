"""Batched image metrics on the CPU and on CUDA. Start with :func:`score`."""

from pixmetrics.api import measure, power_spectrum, score, segment
from pixmetrics.errors import PixmetricsError
from pixmetrics.record import Column, Metric, Planes, metric

__version__ = "0.1.0"
__all__ = [
    "Column", "Metric", "PixmetricsError", "Planes", "measure", "metric", "power_spectrum", "score", "segment",
]  # fmt: skip
