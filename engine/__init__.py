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

_ON_FIRST_USE = {"Ensemble": "ensemble", "similar": "similarity", "similarity_test": "similarity"}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'pixmetrics' has no attribute {name!r}")
    return getattr(importlib.import_module(f"pixmetrics.embeddings.{_ON_FIRST_USE[name]}"), name)
