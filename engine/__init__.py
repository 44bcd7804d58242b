"""Batched image metrics on the CPU and on CUDA. Start with :func:`score`."""

import importlib
from typing import TYPE_CHECKING, Any

from pixmetrics.api import embed, measure, pack, power_spectrum, save_images, score, score_corpus, segment
from pixmetrics.errors import IncompleteError, PixmetricsError
from pixmetrics.nets.options import Codes
from pixmetrics.record import Column, Metric, Planes, metric

if TYPE_CHECKING:
    from pixmetrics.embeddings.ensemble import Ensemble
    from pixmetrics.embeddings.similarity import similar, similarity_test

__version__ = "0.1.0"
__all__ = [
    "Codes", "Column", "Ensemble", "IncompleteError", "Metric", "PixmetricsError", "Planes", "embed", "measure",
    "metric", "pack", "power_spectrum", "save_images", "score", "score_corpus", "segment", "similar", "similarity_test",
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
    "throughput": ("bench",),
    "viewing.clusterfix": ("fixations",),
    "viewing.gaze": ("gaze",),
    "viewing.labels": ("category_contrast", "label_enrichment"),
}


def __getattr__(name: str) -> Any:
    for module, names in _ON_FIRST_USE.items():
        if name in names:
            return getattr(importlib.import_module(f"pixmetrics.{module}"), name)
    raise AttributeError(f"module 'pixmetrics' has no attribute {name!r}")
