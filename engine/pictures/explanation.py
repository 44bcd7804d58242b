"""One image, and what each metric sees in it."""

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import scipy.fft
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.text import counted, number, printable
from pixmetrics.kernels import resize
from pixmetrics.kernels.coarseness import coarseness_map
from pixmetrics.kernels.mean_shift import SIDE, mean_shift
from pixmetrics.kernels.parts import NO_PART, part_map
from pixmetrics.kernels.tamura import NO_EDGE, edge_map
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.record import Planes
from pixmetrics.pictures.lookup import look_up
from pixmetrics.pictures.maps import MAPS
from pixmetrics.pipeline.job import Job
from pixmetrics.pipeline.settings import Options, Settings
from pixmetrics.results.output import atomically, check_output
from pixmetrics.sources.rows import Rows

_HEIGHT = 11.6  # inches
_FORMATS = (".png", ".jpg", ".pdf", ".svg")
_METRICS = ("default", "spectrum", *(each.metric for each in MAPS))
_INK, _FAINT, _ACCENT = "#1b2230", "#667085", "#2563c9"
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def explain(
    image: Any,
    output: str | Path | None = None,
    *,
    id: str | None = None,
    dpi: float = 150,
    options: Options = None,
    size: int | str = 256,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    column: str | None = None,
    root: str | Path | None = None,
) -> Figure:
    """Draw an image beside its parts, coarseness, edges and spectrum, and rebuilt at complexity's nine levels.

    A last row has the maps of the standard measures.

    Args:
        image: Anything that :func:`pixmetrics.score` takes.
        output: A PNG, JPG, PDF or SVG file to write.
        id: Which image, if there are several: its ``id`` in a result.
        dpi: The figure is 12 inches wide.
        options, size, seed, value_range, column, root: As for :func:`pixmetrics.score`.

    Returns:
        The Matplotlib figure.
    """
    require(20 <= dpi <= 1200, "dpi must be from 20 to 1200")
    job = Job(image, Settings.of(_METRICS, options, size, seed, value_range, column, (), root), "cpu", 1, lazily=False)
    check_output(output, job.inputs.files(), _FORMATS)
    name, scores = _score(job, id)

    figure = Figure((12, _HEIGHT), dpi=dpi, facecolor="white")
    figure.suptitle(_drawable(name), x=0.015, y=0.986, ha="left", size=15, weight="bold", color=_INK, **_LITERAL)
    halves = figure.add_gridspec(
        1, 2, left=0.015, right=0.99, top=0.912, bottom=0.26, width_ratios=(2, 3.03), wspace=0.06
    )
    planes = Planes(scores["pixels"][None], job.settings.seed)
    _draw_structure(figure, halves[0], planes, scores, job.settings.options["tamura"].border)
    _draw_complexity(figure, halves[1], planes, scores)
    _draw_maps(figure, figure.add_gridspec(left=0.015, right=0.99, top=0.185, bottom=0.025)[0], planes, scores)
    if output is not None:
        with atomically(Path(output)) as file:
            figure.savefig(file, format=Path(output).suffix[1:].lower(), dpi=dpi)
    return figure


def _score(job: Job, name: str | None) -> tuple[str, dict[str, Any]]:
    """The id of the chosen image, and its columns."""
    if name is None:
        require(job.total == 1, f"there are {job.total:,} images here: give one file, or choose an image with --id")
        rows: Rows | None = next(job.stream())
    else:
        found = (rows for source in job.inputs.sources for _, rows in look_up(source, {0: name}, job.settings))
        rows = next((rows for rows in found if rows.ids == [name]), None)
    if rows is None:
        raise PixmetricsError(f"no image has the id {name!r}: give one from the id column of a result")
    with job.home.active():
        (prepared,) = job.pipeline.pixels(rows).whole()
    columns = prepared | job.pipeline.measure(prepared["pixels"])
    return rows.ids[0], {column: values[0] for column, values in columns.items()}


def _drawable(text: str) -> str:
    """The end of a name, with escapes for the characters that the font lacks."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties(weight="bold")))
    text = "".join(c if font.get_char_index(ord(c)) else ascii(c)[1:-1] for c in printable(text))
    return text if len(text) <= 70 else f"…{text[-69:]}"


def _panel(figure: Figure, cell: SubplotSpec, title: str, caption: str) -> Axes:
    axes = figure.add_subplot(cell, xticks=[], yticks=[], frame_on=False, anchor="NW")
    axes.set_title(title, loc="left", size=10.5, weight="bold", color=_INK, pad=4, **_LITERAL)
    axes.set_xlabel(caption, loc="left", size=9, color=_FAINT, labelpad=3, **_LITERAL)
    return axes


def _grid(figure: Figure, area: SubplotSpec, rows: int, columns: int, heading: str) -> list[SubplotSpec]:
    place = area.get_position(figure)
    figure.text(place.x0, place.y1 + 0.34 / _HEIGHT, heading, size=11, color=_ACCENT, **_LITERAL)
    grid = area.subgridspec(rows, columns, wspace=0.05, hspace=0.25)
    return [grid[cell] for cell in range(rows * columns)]


def _shown(scores: dict[str, Any]) -> dict[str, str]:
    return {name: number(value) for name, value in scores.items() if not np.ndim(value)}


def _draw_maps(figure: Figure, band: SubplotSpec, planes: Planes, scores: dict[str, Any]) -> None:
    shown = _shown(scores)
    for cell, each in zip(_grid(figure, band, 1, len(MAPS), "What the standard measures see"), MAPS, strict=True):
        each.draw(_panel(figure, cell, each.title.format_map(shown), each.caption.format_map(shown)), planes)


def _draw_structure(figure: Figure, half: SubplotSpec, planes: Planes, scores: dict[str, Any], border: str) -> None:
    shown = _shown(scores)
    cells = iter(_grid(figure, half, 3, 2, "What the metrics see"))

    def panel(title: str, caption: str) -> Axes:
        return _panel(figure, next(cells), title.format_map(shown), caption.format_map(shown))

    height, width = planes.lightness.shape[1:]
    panel(f"As scored, {width}×{height}", "luminance {luminance}, contrast {contrast}").imshow(planes.pixels[0])
    _draw_parts(panel("Parts: {parts}", "regions of like colour and place"), planes)

    sizes = coarseness_map(planes.lightness, border)[0]
    axes = panel("Coarseness: {coarseness}", "scale, from 1 px (dark) to 32")
    axes.imshow(sizes, "magma", LogNorm(1, 40), interpolation="nearest")

    edges = np.ma.masked_equal(edge_map(planes.lightness)[0], NO_EDGE)
    hues = matplotlib.colormaps["hsv"].with_extremes(bad=_INK)
    axes = panel("Directionality: {directionality}", "edges: red level, cyan upright")
    axes.imshow(edges, hues, vmin=0, vmax=NO_EDGE, interpolation="nearest")

    power = planes.power[0]
    floor = float(power.mean()) * 1e-5 or 1.0
    axes = panel("Power spectrum", "frequency rises right and down")
    axes.imshow(power.clip(floor), "gray", LogNorm(floor, floor * 1e7))
    _draw_spectrum(panel("Spectral slope: {spectral_slope}", "mean power by frequency"), scores["spectrum"], floor)


def _draw_parts(axes: Axes, planes: Planes) -> None:
    """Each part in its mean colour, and outlined. Pieces too small to count are white."""
    parts = part_map(mean_shift(planes.pixels, planes.seed)[0])[0]
    members = np.unique(parts.ravel(), return_inverse=True)[1]
    pixels = resize.resize_pixels(planes.pixels, SIDE).reshape(-1, 3)
    colours = np.column_stack([np.bincount(members, channel) / np.bincount(members) for channel in pixels.T]) / 255
    axes.imshow(
        np.where(parts[..., None] == NO_PART, 1, colours[members].reshape(SIDE, SIDE, 3)), interpolation="nearest"
    )
    upright = [((x + 0.5, y - 0.5), (x + 0.5, y + 0.5)) for y, x in np.argwhere(np.diff(parts, axis=1))]
    level = [((x - 0.5, y + 0.5), (x + 0.5, y + 0.5)) for y, x in np.argwhere(np.diff(parts, axis=0))]
    ink = _INK if planes.lightness.mean() > 25 else "0.7"
    axes.add_collection(LineCollection(upright + level, colors=ink, linewidths=0.5), autolim=False)


def _draw_spectrum(panel: Axes, spectrum: Array, floor: float) -> None:
    panel.set_box_aspect(1)
    axes = panel.inset_axes((0.18, 0.11, 0.82, 0.85), facecolor="#f0f3f8")
    if spectrum.any():
        axes.loglog(np.arange(1, len(spectrum) + 1), spectrum.clip(floor), color=_ACCENT, linewidth=1.5)
    axes.spines[:].set_visible(False)
    axes.minorticks_off()
    axes.grid(color="white")
    axes.tick_params(length=0, pad=2, labelsize=8, labelcolor=_FAINT)


def _draw_complexity(figure: Figure, half: SubplotSpec, planes: Planes, scores: dict[str, Any]) -> None:
    heading = f"Complexity: {number(scores['complexity'])}, the mean share of DCT coefficients that these nine need"
    levels = scores["complexity_levels"][::-1]
    for k, (cell, share) in enumerate(zip(_grid(figure, half, 3, 3, heading), levels, strict=True), 1):
        count = round(share * planes.power.size)
        title = f"{100 - 100 / 2**k:.3g}% of the power"
        caption = counted(count, "coefficient") + f", or {number(100 * share)}%" * bool(share >= 1e-5)
        _panel(figure, cell, title, caption).imshow(rebuilt(planes, count), "gray", vmin=0, vmax=100)


def rebuilt(planes: Planes, count: int) -> Array:
    """An image's L*, from its mean and its ``count`` strongest coefficients. The power lacks only their signs."""
    coefficients = scipy.fft.dctn(planes.lightness[0], norm="ortho")
    strongest_first = np.argsort(-planes.power.ravel()[1:])
    coefficients.flat[1 + strongest_first[count:]] = 0
    return np.asarray(scipy.fft.idctn(coefficients, norm="ortho"))
