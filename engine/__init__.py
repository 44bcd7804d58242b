"""Batched image metrics on the CPU and on CUDA. Start with :func:`score`."""

from pixmetrics.api import measure, pack, power_spectrum, score, score_corpus, segment
from pixmetrics.errors import IncompleteError, PixmetricsError
from pixmetrics.record import Column, Metric, Planes, metric

__version__ = "0.1.0"
__all__ = [
    "Column", "IncompleteError", "Metric", "PixmetricsError", "Planes", "measure", "metric", "pack", "power_spectrum",
    "score", "score_corpus", "segment",
]  # fmt: skip
