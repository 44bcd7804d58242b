"""One image, and what each metric sees in it."""

from typing import Any

import matplotlib
import numpy as np
import scipy.fft
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm, to_rgb
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from pixmetrics.core.colours import FAINT, GROUND, INK, PALETTE
from pixmetrics.core.figures import TWO_COLUMNS, drawable, new_figure
from pixmetrics.core.text import counted, number
from pixmetrics.kernels import masks, resize
from pixmetrics.kernels.coarseness import coarseness_map
from pixmetrics.kernels.mean_shift import SIDE, mean_shift
from pixmetrics.kernels.parts import NO_PART, part_map
from pixmetrics.kernels.tamura import NO_EDGE, edge_map
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.record import Planes
from pixmetrics.pictures.maps import MAPS, cover_outside
from pixmetrics.pictures.recognition import chequered
from pixmetrics.pipeline.settings import Settings

METRICS = ("default", "spectrum", *(each.metric for each in MAPS))
_HEIGHT = 8.0  # inches
_TEXT = 7  # points
_ACCENT = PALETTE[0]


def overview(name: str, scores: dict[str, Any], settings: Settings) -> Figure:
    """``scores`` has the columns of METRICS, the ``pixels``, and any ``mask``."""
    pixels, mask = scores["pixels"][None], scores.get("mask")
    if mask is None or mask.all():
        planes = Planes(pixels, settings.seed)
    else:
        planes = Planes(masks.extend(pixels, mask[None]), settings.seed, mask=mask[None])

    figure = new_figure(TWO_COLUMNS, _HEIGHT)
    figure.set_layout_engine("none")
    figure.suptitle(drawable(name, 70), x=0.01, y=0.99, ha="left", size=10, weight="bold", color=INK)
    sides: dict[str, Any] = {"left": 0.01, "right": 0.995}
    halves = figure.add_gridspec(1, 2, **sides, top=0.917, bottom=0.28, width_ratios=(2, 3.03), wspace=0.06)
    _draw_structure(figure, halves[0], planes, scores, settings.options["tamura"].border)
    _draw_complexity(figure, halves[1], planes, scores)
    _draw_maps(figure, figure.add_gridspec(**sides, top=0.182, bottom=0.04)[0], planes, scores)
    return figure


def _panel(figure: Figure, cell: SubplotSpec, title: str, caption: str) -> Axes:
    axes = figure.add_subplot(cell, xticks=[], yticks=[], frame_on=False, anchor="NW")
    axes.set_title(title, size=_TEXT, pad=3)
    axes.set_xlabel(caption, loc="left", size=_TEXT, color=FAINT, labelpad=2)
    return axes


def _grid(figure: Figure, area: SubplotSpec, rows: int, columns: int, heading: str) -> list[SubplotSpec]:
    place = area.get_position(figure)
    figure.text(place.x0, place.y1 + 0.22 / _HEIGHT, heading, size=8, color=_ACCENT)
    grid = area.subgridspec(rows, columns, wspace=0.05, hspace=0.38)
    return [grid[cell] for cell in range(rows * columns)]


def _shown(scores: dict[str, Any]) -> dict[str, str]:
    return {name: number(value) for name, value in scores.items() if not np.ndim(value)}


def _draw_maps(figure: Figure, band: SubplotSpec, planes: Planes, scores: dict[str, Any]) -> None:
    shown = _shown(scores)
    for cell, each in zip(_grid(figure, band, 1, len(MAPS), "What the standard measures see"), MAPS, strict=True):
        is_idle = planes.mask is not None and not each.in_region
        caption = "it needs the whole\nframe" if is_idle else each.caption
        axes = _panel(figure, cell, each.title.format_map(shown), caption)
        if is_idle:
            axes.imshow([[to_rgb(GROUND)]])
        else:
            each.draw(axes, planes)
            cover_outside(axes, planes.mask)


def _draw_structure(figure: Figure, half: SubplotSpec, planes: Planes, scores: dict[str, Any], border: str) -> None:
    shown = _shown(scores)
    cells = iter(_grid(figure, half, 3, 2, "What the metrics see"))

    def panel(title: str, caption: str) -> Axes:
        return _panel(figure, next(cells), title.format_map(shown), caption.format_map(shown))

    height, width = planes.lightness.shape[1:]
    pixels = chequered(planes.pixels[0], scores.get("mask"))
    panel(f"As scored, {width}×{height}", "luminance {luminance}\ncontrast {contrast}").imshow(pixels)
    _draw_parts(panel("Parts: {parts}", "regions of like colour"), planes)

    sizes = coarseness_map(planes.lightness, border)[0]
    axes = panel("Coarseness: {coarseness}", "from 1 px (dark) to 32")
    axes.imshow(sizes, "magma", LogNorm(1, 40), interpolation="nearest")
    cover_outside(axes, planes.mask)

    edges = np.ma.masked_equal(edge_map(planes.lightness)[0], NO_EDGE)
    hues = matplotlib.colormaps["hsv"].with_extremes(bad=INK)
    axes = panel("Directionality: {directionality}", "red level, cyan upright")
    axes.imshow(edges, hues, vmin=0, vmax=NO_EDGE, interpolation="nearest")
    cover_outside(axes, planes.mask)

    power = planes.power[0]
    floor = float(power.mean()) * 1e-5 or 1.0
    axes = panel("Power spectrum", "finer right and down")
    axes.imshow(power.clip(floor), "gray", LogNorm(floor, floor * 1e7))
    _draw_spectrum(panel("Spectral slope: {spectral_slope}", "mean power by frequency"), scores["spectrum"], floor)


def _draw_parts(axes: Axes, planes: Planes) -> None:
    """Each part in its mean colour, and outlined. Pieces too small to count are white."""
    parts = part_map(mean_shift(planes.pixels, planes.seed, planes.mask)[0])[0]
    members = np.unique(parts.ravel(), return_inverse=True)[1]
    pixels = resize.resize_pixels(planes.pixels, SIDE).reshape(-1, 3)
    colours = np.column_stack([np.bincount(members, channel) / np.bincount(members) for channel in pixels.T]) / 255
    axes.imshow(
        np.where(parts[..., None] == NO_PART, 1, colours[members].reshape(SIDE, SIDE, 3)), interpolation="nearest"
    )
    upright = [((x + 0.5, y - 0.5), (x + 0.5, y + 0.5)) for y, x in np.argwhere(np.diff(parts, axis=1))]
    level = [((x - 0.5, y + 0.5), (x + 0.5, y + 0.5)) for y, x in np.argwhere(np.diff(parts, axis=0))]
    ink = INK if planes.lightness.mean() > 25 else "0.7"
    axes.add_collection(LineCollection(upright + level, colors=ink, linewidths=0.3), autolim=False)
    cover_outside(axes, planes.mask)


def _draw_spectrum(panel: Axes, spectrum: Array, floor: float) -> None:
    panel.set_box_aspect(1)
    axes = panel.inset_axes((0.24, 0.14, 0.76, 0.82), facecolor=GROUND)
    if spectrum.any():
        axes.loglog(np.arange(1, len(spectrum) + 1), spectrum.clip(floor), color=_ACCENT, linewidth=1)
    axes.spines[:].set_visible(False)
    axes.minorticks_off()
    axes.grid(color="white")
    axes.tick_params(length=0, pad=2, labelsize=_TEXT, labelcolor=FAINT)


def _draw_complexity(figure: Figure, half: SubplotSpec, planes: Planes, scores: dict[str, Any]) -> None:
    heading = f"Complexity: {number(scores['complexity'])}, the mean share of DCT coefficients below"
    levels = scores["complexity_levels"][::-1]
    for k, (cell, share) in enumerate(zip(_grid(figure, half, 3, 3, heading), levels, strict=True), 1):
        count = round(share * planes.power.size)
        title = f"{100 - 100 / 2**k:.3g}% of the power"
        caption = counted(count, "coefficient") + (f"\n{number(100 * share)}% of all" if share >= 1e-5 else "")
        (axes := _panel(figure, cell, title, caption)).imshow(rebuilt(planes, count), "gray", vmin=0, vmax=100)
        cover_outside(axes, planes.mask)


def rebuilt(planes: Planes, count: int) -> Array:
    """An image's L*, from its mean and its ``count`` strongest coefficients. The power lacks only their signs."""
    plane = planes.lightness
    if planes.mask is not None:  # faded out as the metric has it, but at its own contrast
        plane = masks.tapered(plane, masks.taper(planes.mask)) * planes.mask.mean() ** 0.5 + planes.mean(plane)
    coefficients = scipy.fft.dctn(plane[0], norm="ortho")
    strongest_first = np.argsort(-planes.power.ravel()[1:])
    coefficients.flat[1 + strongest_first[count:]] = 0
    return np.asarray(scipy.fft.idctn(coefficients, norm="ortho"))
