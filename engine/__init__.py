"""Batched image metrics on the CPU and on CUDA. Start with :func:`score`."""

import importlib
from typing import TYPE_CHECKING, Any

from pixmetrics.api import embed, measure, pack, power_spectrum, save_images, score, score_corpus, segment
from pixmetrics.core.errors import IncompleteError, PixmetricsError
from pixmetrics.metrics.record import Column, Metric, Planes, metric
from pixmetrics.nets.options import Codes

if TYPE_CHECKING:
    from pixmetrics.embeddings.ensemble import Ensemble
    from pixmetrics.embeddings.similarity import similar, similarity_test
    from pixmetrics.evolution.growing import evolve
    from pixmetrics.evolution.strategy import Evolution
    from pixmetrics.evolution.success import success
    from pixmetrics.pictures.explanation import explain
    from pixmetrics.pictures.report import report
    from pixmetrics.statistics.comparison import compare, percentiles
    from pixmetrics.surrogates.null import null
    from pixmetrics.timing.throughput import bench
    from pixmetrics.viewing.clusterfix import fixations
    from pixmetrics.viewing.gaze import gaze
    from pixmetrics.viewing.labels import category_contrast, label_enrichment

__version__ = "0.2.0"
__all__ = [
    "Codes", "Column", "Ensemble", "Evolution", "IncompleteError", "Metric", "PixmetricsError", "Planes", "bench",
    "category_contrast", "compare", "embed", "evolve", "explain", "fixations", "gaze", "label_enrichment", "measure",
    "metric", "null", "pack", "percentiles", "power_spectrum", "report", "save_images", "score", "score_corpus",
    "segment", "similar", "similarity_test", "success",
]  # fmt: skip

_ON_FIRST_USE = {
    "embeddings.ensemble": ("Ensemble",),
    "embeddings.similarity": ("similar", "similarity_test"),
    "evolution.growing": ("evolve",),
    "evolution.strategy": ("Evolution",),
    "evolution.success": ("success",),
    "pictures.explanation": ("explain",),
    "pictures.report": ("report",),
    "statistics.comparison": ("compare", "percentiles"),
    "surrogates.null": ("null",),
    "timing.throughput": ("bench",),
    "viewing.clusterfix": ("fixations",),
    "viewing.gaze": ("gaze",),
    "viewing.labels": ("category_contrast", "label_enrichment"),
}


def __getattr__(name: str) -> Any:
    for module, names in _ON_FIRST_USE.items():
        if name in names:
            return getattr(importlib.import_module(f"pixmetrics.{module}"), name)
    raise AttributeError(f"module 'pixmetrics' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
