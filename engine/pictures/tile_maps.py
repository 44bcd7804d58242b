"""Any column as a map over an image, from the scores of its tiles."""

import math
from collections.abc import Collection, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pixmetrics.core.colours import FAINT, INK
from pixmetrics.core.errors import require
from pixmetrics.core.figures import TWO_COLUMNS, drawable, new_figure
from pixmetrics.core.options import unknown
from pixmetrics.core.text import counted, warn
from pixmetrics.kernels.channels import grey
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.builtin import KNOWN, SETS
from pixmetrics.metrics.record import Metric
from pixmetrics.pictures.maps import cover_outside
from pixmetrics.pictures.recognition import chequered
from pixmetrics.pipeline.scoring import Columns
from pixmetrics.pipeline.settings import Settings, choose_metrics

TILES = (8, 8)  # at the default size these have 32 pixels a side, which is enough for nearly every column
_ACROSS = 3
_SLIVER = 0.25  # of the area that the fullest tile has inside the mask


def columns_of(names: str | Metric | Sequence[str | Metric]) -> dict[str, Metric]:
    """The columns that these names of columns or metrics stand for, each with its metric."""
    owners = {column.name: metric for metric in KNOWN.values() for column in metric.columns}
    found: dict[str, Metric] = {}
    names = names.replace(",", " ").split() if isinstance(names, str) else names
    for name in [names] if isinstance(names, Metric) else names:
        if isinstance(name, str) and ":" not in name and name not in (known := [*owners, *KNOWN, *SETS]):
            raise unknown("column", name, known)
        column = name if isinstance(name, str) and name in owners else None
        metrics = [owners[column]] if column else choose_metrics([name])
        numbers = {c.name: m for m in metrics for c in m.columns if not c.vector and column in (None, c.name)}
        require(numbers, f"{column or metrics[0].name} cannot be a map, since it is not one number for each tile")
        found |= numbers
    return found


def draw(name: str, names: Collection[str], prepared: Columns, scores: Columns, settings: Settings) -> Figure:
    """The image, and then a map of each column that has a value in some tile."""
    assert settings.tiles
    (pixels,), masks, (rows, columns) = prepared["pixels"], prepared.get("mask"), settings.tiles
    height, width = pixels.shape[:2]
    tile = f"{width // columns}×{height // rows} pixels"
    remark = f"{counted(rows * columns, 'tile')} of {tile}"
    if masks is not None:  # the few pixels of a sliver give scores so extreme that they would take up the scale
        areas = scores["region_area"]
        if (slivers := (areas > 0) & (areas < _SLIVER * np.nanmax(areas))).any():
            scores = {column: np.where(slivers, np.nan, scores[column]) for column in names}
            remark += "\nSlivers at the mask's edge are left grey."
    scores = {column: scores[column] for column in names}
    reasons = {column.name: column.null_if for column in settings.columns}
    empty = {column: reasons[column] for column, values in scores.items() if not np.isfinite(values).any()}
    for column, reason in empty.items():
        lack = f"{column} has no value in any tile of {tile}" + (f": it has none where {reason}" if reason else "")
        require(len(empty) < len(scores), lack)
        warn(lack)
    maps = {column: values.reshape(rows, columns) for column, values in scores.items() if column not in empty}

    across = min(1 + len(maps), _ACROSS)
    down, shape = math.ceil((1 + len(maps)) / across), float(np.clip(height / width, 0.3, 2))
    side = TWO_COLUMNS / across
    figure = new_figure(TWO_COLUMNS, down * (1.08 * side * shape + 0.45) + 0.3)
    figure.suptitle(drawable(name, 60), x=0.008, ha="left", size=10, weight="bold", color=INK)
    first, *others = (
        figure.add_subplot(down, across, k + 1, xticks=[], yticks=[], frame_on=False) for k in range(1 + len(maps))
    )
    first.imshow(pixels := chequered(pixels, None if masks is None else masks[0]))
    first.set_title(f"As scored, {width}×{height}")
    first.set_xlabel(remark, size=7, loc="left", color=FAINT)
    for axes, (column, values) in zip(others, maps.items(), strict=True):
        axes.set_title(drawable(column, 28))
        _overlay(figure, axes, pixels, values)
        cover_outside(axes, masks)
    return figure


def _overlay(figure: Figure, axes: Axes, pixels: Array, values: Array) -> None:
    """The image shows faintly through the colours. A tile with no value stays grey."""
    extent = axes.imshow(grey(pixels[None])[0], "gray", vmin=0, vmax=255).get_extent()
    colours = axes.imshow(values, "viridis", alpha=0.75, extent=extent, interpolation="nearest")
    strip = axes.inset_axes((0.04, -0.07, 0.92, 0.045), facecolor="0.5")
    bar = figure.colorbar(colours, strip, orientation="horizontal")
    bar.ax.spines[:].set_visible(False)
    bar.ax.locator_params(nbins=4)
