"""Preparing a batch of pixels, and measuring it."""

from typing import TypeAlias

import numpy as np

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.images.arrays import check_size, is_tensor, to_host, to_rgb, unwrap
from pixmetrics.kernels import resize
from pixmetrics.kernels.team import Array, namespace
from pixmetrics.metrics.record import Note, Notes, Planes
from pixmetrics.pipeline.settings import Settings
from pixmetrics.sources.rows import Pixels

Columns: TypeAlias = dict[str, Array]

_LONGEST_SIDE = 65_535  # at native size; the resize's tables grow with it


def prepare(pixels: Array, settings: Settings) -> Array:
    """(N, H, W, channels) of any type as the uint8 (N, h, w, 3) that metrics see."""
    _, height, width, _ = pixels.shape
    check_size(width, height, settings.image)
    rgb = to_rgb(pixels, settings.image)
    if settings.size != "native":
        return resize.prepare(rgb, settings.size)
    require(max(width, height) <= _LONGEST_SIDE, f"a side is over {_LONGEST_SIDE:,} pixels, the limit at native size")
    return rgb


def prepare_noting(images: Pixels, settings: Settings) -> Pixels:
    """``prepare``, with the notes that metrics take of the images as they were."""
    array = images.array
    notes: dict[Note, Array] = {}
    for note in (metric.note for metric in settings.metrics if metric.note and metric.note not in images.notes):
        check_size(array.shape[2], array.shape[1], settings.image)
        array = to_rgb(array, settings.image) if not notes else array
        notes[note] = values = np.array(to_host(note(array)))
        if values.dtype.kind == "f" and images.originals is not None:  # as in a pack, or a JPEG decoded at a scale
            values[np.broadcast_to(images.sizes != np.array(array.shape[1:3]), (len(array), 2)).any(axis=1)] = np.nan
    return Pixels(prepare(array, settings), images.sizes, True, {**images.notes, **notes})


def evaluate(prepared: Array, settings: Settings, notes: Notes | None = None) -> Columns:
    """Every column of the chosen metrics."""
    planes, scores = Planes(prepared, settings.seed, notes), {}
    for metric in settings.metrics:
        values = metric.function(planes, *([settings.options[metric.name]] if metric.options else []))
        values = [values] if len(metric.columns) == 1 else values
        is_complete = isinstance(values, list | tuple) and len(values) == len(metric.columns)
        require(is_complete, f"{metric.name} must return a tuple, with an array for each of its columns")
        for column, value in zip(metric.columns, values, strict=True):
            array = namespace(prepared).asarray(unwrap(value) if is_tensor(value) else value)
            if array.shape[:1] != (len(prepared),) or (array.ndim > 1) != column.vector:
                wanted = f"({len(prepared)}, length)" if column.vector else f"({len(prepared)},)"
                raise PixmetricsError(f"{metric.name} gave {column.name} the shape {array.shape}, not {wanted}")
            is_glimpse = getattr(array.base, "nbytes", 0) > 16 * array.nbytes  # which would keep its planes in memory
            scores[column.name] = array.copy() if is_glimpse else array
    return scores
