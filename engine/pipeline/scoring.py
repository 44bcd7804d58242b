"""Preparing a batch of pixels, and measuring it."""

import functools
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.images.arrays import check_size, is_tensor, to_host, to_rgb, unwrap
from pixmetrics.kernels import resize
from pixmetrics.kernels.masks import extend, geometry
from pixmetrics.kernels.team import Array, namespace
from pixmetrics.metrics.record import Metric, Note, Notes, Planes
from pixmetrics.metrics.regions import region
from pixmetrics.pipeline.regions import cut_out, framed
from pixmetrics.pipeline.settings import Settings
from pixmetrics.sources.rows import Pixels

Columns: TypeAlias = dict[str, Array]

_LONGEST_SIDE = 65_535  # at native size; the resize's tables grow with it


def prepare(pixels: Array, settings: Settings) -> Array:
    """(N, H, W, channels) of any type as the uint8 (N, h, w, 3) that metrics see."""
    return prepare_noting(Pixels(pixels), replace(settings, metrics=())).array


def prepare_noting(images: Pixels, settings: Settings) -> Pixels:
    """``prepare``, with the masks, and with the notes that metrics take of the images as they were."""
    _, height, width, _ = images.array.shape
    check_size(width, height, settings.image)
    is_native = settings.size == "native"
    require(
        not is_native or max(width, height) <= _LONGEST_SIDE,
        f"a side is over {_LONGEST_SIDE:,} pixels, the limit at native size",
    )
    if settings.tiles:  # they are never cut from an enlarged image
        is_enlarged = np.any(np.min(images.sizes, axis=-1) < min(height, width))
        require(not is_enlarged, "it was enlarged when it was packed: pack the files, and not their pixels")
    rgb, masks = to_rgb(images.array, settings.image), images.masks
    notes = images.notes if settings.tiles else {**images.notes, **_notes(rgb, images, settings)}
    if masks is not None:
        rgb, masks = framed(rgb, masks, settings)
    elif not is_native:
        rgb = resize.prepare(rgb, settings.side_for(min(height, width)))
    is_enough = not settings.tiles or (rgb.shape[1] >= settings.tiles[0] and rgb.shape[2] >= settings.tiles[1])
    require(is_enough, f"it has only {rgb.shape[2]}×{rgb.shape[1]} pixels, which is fewer than the tiles")
    return Pixels(rgb, images.sizes, True, notes, masks)


def _notes(rgb: Array, images: Pixels, settings: Settings) -> Notes:
    notes: dict[Note, Array] = {} if images.masks is None else {geometry: geometry(images.masks)}
    for note in (metric.note for metric in settings.metrics if metric.note and metric.note not in images.notes):
        seen = rgb if images.masks is None else cut_out(rgb, namespace(rgb).asarray(images.masks), settings)
        notes[note] = values = np.array(to_host(note(seen)))
        if values.dtype.kind == "f" and images.originals is not None:  # as in a pack, or a JPEG decoded at a scale
            values[np.broadcast_to(images.sizes != np.array(rgb.shape[1:3]), (len(rgb), 2)).any(axis=1)] = np.nan
    return notes


def evaluate(prepared: Array, settings: Settings, notes: Notes | None = None, masks: Array | None = None) -> Columns:
    """Every column of the chosen metrics. An image whose mask is full is scored as one that has none."""
    xp, notes = namespace(prepared), notes or {}
    if masks is not None and geometry not in notes:
        notes = {**notes, geometry: to_host(geometry(masks))}
    is_full = np.ones(len(prepared), bool) if masks is None else to_host(xp.all(masks, axis=(1, 2)))
    if masks is None or is_full.all():
        planes = Planes(prepared, settings.seed, notes)
        return {name: a for metric in settings.metrics for name, a in _columns(metric, planes, settings).items()}
    if not is_full.any():
        return _in_regions(prepared, settings, notes, masks)
    halves, order = [], xp.asarray(np.argsort(np.argsort(is_full, kind="stable")))  # it puts the rows back in place
    for rows in np.flatnonzero(~is_full), np.flatnonzero(is_full):
        own = {note: values[rows] for note, values in notes.items()}
        halves.append(evaluate(prepared[xp.asarray(rows)], settings, own, masks[xp.asarray(rows)]))
    return {name: xp.concatenate([half[name] for half in halves])[order] for name in halves[0]}


def _in_regions(prepared: Array, settings: Settings, notes: Notes, masks: Array) -> Columns:
    """No metric is shown a pixel that lies outside. Only a tile's mask can be empty, and its scores are then NaN."""
    xp, scores = namespace(prepared), Columns()
    is_empty = ~xp.any(masks, axis=(1, 2))
    if has_empty := bool(is_empty.any()):
        prepared, masks = cut_out(prepared, masks, settings), masks | is_empty[:, None, None]
    within = functools.cache(lambda: Planes(extend(prepared, masks), settings.seed, notes, masks))
    apart = functools.cache(lambda: Planes(cut_out(prepared, masks, settings), settings.seed, notes))
    for metric in settings.metrics:
        is_idle = metric.mask == "null" and not any(column.vector for column in metric.columns)
        found = {} if is_idle else _columns(metric, within() if metric.mask == "region" else apart(), settings)
        for column in metric.columns:
            values = found.get(column.name, xp.empty(len(prepared)))
            if metric.why_null(column):
                values = xp.full(values.shape, np.nan)
            elif has_empty and metric is not region and (values.dtype.kind == "f" or not column.vector):
                values = xp.where(is_empty.reshape(-1, *[1] * (values.ndim - 1)), np.nan, values)
            scores[column.name] = values
    return scores


def _columns(metric: Metric, planes: Planes, settings: Settings) -> Columns:
    prepared, scores = planes.pixels, {}
    values = metric.function(planes, *([settings.options[metric.name]] if metric.options else []))
    values = [values] if len(metric.columns) == 1 else values
    is_complete = isinstance(values, list | tuple) and len(values) == len(metric.columns)
    require(is_complete, f"{metric.name} must return a tuple, with an array for each of its columns")
    for column, value in zip(metric.columns, values, strict=True):
        array = namespace(prepared).asarray(unwrap(value) if is_tensor(value) else value)
        if array.shape[:1] != (len(prepared),) or (array.ndim > 1) != column.vector:
            wanted = f"({len(prepared)}, length)" if column.vector else f"({len(prepared)},)"
            raise PixmetricsError(f"{metric.name} gave {column.name} the shape {array.shape}, not {wanted}")
        is_small_view = getattr(array.base, "nbytes", 0) > 16 * array.nbytes  # which would keep its planes in memory
        scores[column.name] = array.copy() if is_small_view else array
    return scores
