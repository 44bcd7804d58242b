"""The figures of a report, one at a time, for a journal."""

import base64
import functools
import io
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpec
from PIL import Image

from pixmetrics.core.colours import FAINT, INK, RULE
from pixmetrics.core.errors import require
from pixmetrics.core.figures import ONE_COLUMN, TWO_COLUMNS, add_legend, drawable, new_figure
from pixmetrics.core.options import unknown
from pixmetrics.core.text import counted, number
from pixmetrics.pictures.contents import Contents, Pictures
from pixmetrics.pictures.estimates import COMPARED, of_comparison
from pixmetrics.pictures.groups import COLOURS, Group, Row
from pixmetrics.pictures.spectra import Spectra
from pixmetrics.pictures.summaries import CORRELATED_ROWS, Score, correlations
from pixmetrics.results.reading import Result
from pixmetrics.tables.reading import find

_Fetch: TypeAlias = Callable[[list[Row]], Pictures]
Chart: TypeAlias = Callable[[_Fetch], Figure]
_Strip: TypeAlias = tuple[str, list[tuple[Row, str]]]  # a heading, and images with their captions

_MOST_VECTOR_DOTS = 5000


def chart_of(contents: Contents, plot: Sequence[str]) -> Chart:
    """The figure that these names ask for. A name that the report lacks is refused now, before any image is read."""
    scores = {score.name: score for score in contents.scores if score.axis}
    require(scores, "there is nothing to plot: no column holds a number for each image")
    require(len(plot) <= 2, f"plot takes one name or two, not {len(plot)}")
    chosen = [scores[found] for name in plot if (found := find(list(scores), name))]
    if len(plot) == 2:
        for name in plot:
            if not find(list(scores), name):
                raise unknown("score", name, scores)
        return lambda _: _scatter(contents, *chosen)
    if chosen:
        return functools.partial(_score, contents, chosen[0])

    charts: dict[str, Chart] = {"scores": lambda _: _histograms(contents, list(scores.values()))}
    if contents.comparison.effects:
        charts["effects"] = lambda _: _effects(contents)
    if spectra := contents.spectra:
        charts["spectra"] = lambda _: _spectra(contents, spectra)
    if any(found for _, found in contents.correlations.values()):
        charts["correlations"] = lambda _: _correlations(contents)
    name, galleries = plot[0] if plot else "scores", _galleries(contents)
    if name in galleries:
        require(contents.thumbnails, f"the gallery {name!r} needs images: drop --thumbnails 0")
        filled = [(heading, images) for heading, images in galleries[name] if images]
        require(filled, f"no image is in the gallery {name!r}, so there is nothing to draw")
        return functools.partial(_gallery, filled)
    if name not in charts:
        raise unknown("figure or score", name, [*charts, *scores, *galleries])
    return charts[name]


def _colour(contents: Contents, group: Group) -> str:
    return COLOURS[contents.groups.index(group)]


def _stem(contents: Contents, group: Group) -> str:
    """Without the ending that all the files have."""
    for ending in (".parquet", ".csv", ".mat", "/"):
        if all(other.name.endswith(ending) for other in contents.groups):
            return group.name.removesuffix(ending)
    return group.name


def _name(contents: Contents, group: Group) -> str:
    return drawable(_stem(contents, group), 28)


def _heading(contents: Contents, group: Group) -> str:
    return _name(contents, group) if len(contents.groups) > 1 else ""


def _legend(figure: Figure, contents: Contents, groups: Sequence[Group], *, medians: bool = False) -> None:
    keys = [(_name(contents, g), _colour(contents, g), "o") for g in groups if len(contents.groups) > 1]
    if medians:
        keys.append((drawable(contents.comparison.median_name), INK, "^"))
    if keys:
        add_legend(figure, keys)


def _histogram(axes: Axes, contents: Contents, score: Score, *, is_labelled: bool = True) -> None:
    """Bars are shares of a group's own rows, so that groups of any sizes compare. Over two groups are stacked."""
    assert score.axis
    edges, is_stacked = score.axis.edges, len(contents.groups) > 2
    shares = {group: 100 * score.axis.counts(d) / d.count for group, d in score.of_group.items()}
    step = 1.1 * max(map(max, shares.values())) if is_stacked else 0
    for group in score.of_group:
        floor, colour = -step * contents.groups.index(group), _colour(contents, group)
        axes.stairs(floor + shares[group], edges, baseline=floor, fill=True, color=colour, alpha=0.4, linewidth=0)
        axes.stairs(floor + shares[group], edges, baseline=floor, color=colour, linewidth=0.7)
        median = contents.comparison.median(group, score)
        axes.plot(median, floor, "^", color=INK, markerfacecolor=colour, ms=4, mew=0.5, clip_on=False, zorder=3)
    beyond = sum(map(score.axis.beyond, score.of_group.values()))
    axes.set(xlim=edges[[0, -1]], xlabel=drawable(score.name) + (f"\n({beyond:,} off the scale)" if beyond else ""))
    axes.set_ylabel(f"% of {contents.noun}s" if is_labelled else "")
    axes.yaxis.set_visible(not is_stacked)
    axes.spines["left"].set_visible(not is_stacked)


def _histograms(contents: Contents, scores: list[Score]) -> Figure:
    columns = min(len(scores), 4)
    rows, height = math.ceil(len(scores) / columns), max(1.25, 0.5 + 0.2 * len(contents.groups))
    figure = new_figure(max(TWO_COLUMNS * columns / 4, ONE_COLUMN), height * rows + 0.5)
    for k, score in enumerate(scores):
        _histogram(axes := figure.add_subplot(rows, columns, k + 1), contents, score, is_labelled=not k % columns)
        axes.locator_params("x", nbins=4)
    _legend(figure, contents, contents.groups, medians=True)
    return figure


def _score(contents: Contents, score: Score, fetch: _Fetch) -> Figure:
    strips = [
        (_heading(contents, group), [((group, e.row), f"{score.text(e.value)}\n{e.label}") for e in d.examples])
        for group, d in score.of_group.items()
        if d.examples
    ]
    height = max(1.3, 0.3 * len(contents.groups))
    figure = new_figure(TWO_COLUMNS, height + 0.7 + _height(strips))
    heights = [height] + [0.85 * TWO_COLUMNS / _across(strips)] * len(strips)
    grid = figure.add_gridspec(len(heights), _across(strips), height_ratios=heights)
    _histogram(figure.add_subplot(grid[0, :]), contents, score)
    _legend(figure, contents, list(score.of_group), medians=True)
    _draw_strips(figure, grid, strips, fetch)
    return figure


def _scatter(contents: Contents, across: Score, up: Score) -> Figure:
    groups = [group for group in across.of_group if group in up.of_group]
    require(groups, f"no image has both {across.name} and {up.name}")
    pairs = (np.array([group.numbers[across.name], group.numbers[up.name]]) for group in groups)
    dots = np.hstack([np.vstack([pair, np.full(pair.shape[1], k)]) for k, pair in enumerate(pairs)])
    dots = dots[:, ~np.isnan(dots).any(axis=0)]
    x, y, members = dots[:, np.random.default_rng(0).permutation(dots.shape[1])[:CORRELATED_ROWS]]
    legend_rows = math.ceil(len(groups) / 2) if len(groups) > 1 else 0
    figure = new_figure(ONE_COLUMN, 3.2 + 0.16 * legend_rows)
    axes = figure.add_subplot(xlabel=drawable(across.name), ylabel=drawable(up.name))
    colours = np.array([_colour(contents, group) for group in groups])[members.astype(int)]
    size = np.clip(5000 / max(len(x), 1), 0.5, 12)
    axes.scatter(x, y, size, colours, alpha=0.7, linewidths=0, rasterized=len(x) > _MOST_VECTOR_DOTS)
    remark = counted(len(x), contents.noun)
    if len(x) < dots.shape[1]:
        remark += f" at random, of {dots.shape[1]:,}"
    if len(groups) == 1 and (found := correlations({"x": x, "y": y}, "xy")):
        remark += f"; Spearman's \N{GREEK SMALL LETTER RHO} = {number(found['x', 'y'], 2)}"
    axes.set_title(remark, loc="right", size=7, color=FAINT)
    _legend(figure, contents, groups)
    return figure


def _effects(contents: Contents) -> Figure:
    *others, baseline = (_stem(contents, group) for group in contents.groups)
    rows = [
        {key: row[key] for key in COMPARED} | {"group_a": _stem(contents, group), "group_b": baseline}
        for (group, _), row in contents.comparison.effects.items()
    ]
    return replace(of_comparison(Result(pa.Table.from_pylist(rows))), order=others).figure()


def _spectra(contents: Contents, spectra: Spectra) -> Figure:
    figure = new_figure(ONE_COLUMN, 2.8 + 0.16 * (len(spectra.means) // 2))
    axes = figure.add_subplot(xlabel="Radius, in half cycles across the image", ylabel="Mean power of L*")
    for group, means in spectra.means.items():
        powers = means.clip(10.0 ** spectra.decades[0])
        axes.loglog(np.arange(1, len(means) + 1), powers, color=_colour(contents, group), linewidth=1)
    _legend(figure, contents, list(spectra.means))
    return figure


def _correlations(contents: Contents) -> Figure:
    matrices = {group: (names, found) for group, (names, found) in contents.correlations.items() if found}
    side = 1.5 + 0.26 * max(len(names) for names, _ in matrices.values())
    columns = min(len(matrices), max(int(TWO_COLUMNS // side), 1))
    rows = math.ceil(len(matrices) / columns)
    figure = new_figure(side * columns, side * rows)
    for k, (group, (names, found)) in enumerate(matrices.items(), 1):
        axes = figure.add_subplot(rows, columns, k, frame_on=False, aspect=1)
        matrix = np.array([[found.get((a, b), np.nan) for a in names[:-1]] for b in names[1:]])
        axes.pcolormesh(matrix, cmap="RdBu", vmin=-1, vmax=1)
        for y, x in np.argwhere(~np.isnan(matrix)):
            r = matrix[y, x]
            text, ink = f"{r:z.2f}".replace("-", "−"), "white" if abs(r) > 0.6 else INK
            axes.text(x + 0.5, y + 0.5, text, size=5.5, color=ink, ha="center", va="center", in_layout=False)
        axes.set_xticks(np.arange(len(matrix)) + 0.5, [drawable(name, 24) for name in names[:-1]], rotation=90)
        axes.set_yticks(np.arange(len(matrix)) + 0.5, [drawable(name, 24) for name in names[1:]])
        axes.tick_params(length=0)
        axes.invert_yaxis()
        axes.set_title(_heading(contents, group) or "Spearman's correlation")
    return figure


def _galleries(contents: Contents) -> dict[str, list[_Strip]]:
    found: dict[str, list[_Strip]] = {"outliers": []}
    for group, (_, furthest) in contents.outliers.items():
        images = [((group, k), f"{s.text(group.numbers[s.name][k])}\n{drawable(s.name, 20)}") for s, k in furthest]
        found["outliers"] += [(_heading(contents, group), images[:6]), ("", images[6:])]
    for gallery in contents.galleries:
        strips = found[gallery.title.lower()] = []
        for group, some in gallery.exhibits.items():
            images = [((e.group, e.row), e.label if e.value is None else f"{number(e.value)}\n{e.label}") for e in some]
            strips.append((_heading(contents, group), images))
    return found


def _gallery(strips: list[_Strip], fetch: _Fetch) -> Figure:
    figure = new_figure(TWO_COLUMNS, _height(strips))
    _draw_strips(figure, figure.add_gridspec(len(strips), _across(strips)), strips, fetch)
    return figure


def _across(strips: list[_Strip]) -> int:
    return max([6, *(len(images) for _, images in strips)])


def _height(strips: list[_Strip]) -> float:
    return sum(TWO_COLUMNS / _across(strips) + (0.42 if heading else 0.22) for heading, _ in strips)


def _draw_strips(figure: Figure, grid: GridSpec, strips: list[_Strip], fetch: _Fetch) -> None:
    """In the grid's last rows."""
    pictures = fetch([row for _, images in strips for row, _ in images])
    for y, (heading, images) in enumerate(strips, grid.nrows - len(strips)):
        for x, (row, caption) in enumerate(images):
            axes = figure.add_subplot(grid[y, x], xticks=[], yticks=[], box_aspect=1)
            axes.spines[:].set(visible=True, edgecolor=RULE, linewidth=0.4)  # or a white image would have no edge
            axes.set_xlabel(caption, size=7, labelpad=2)
            if heading and not x:
                axes.set_title(heading, size=8, pad=3)
            if url := pictures[row].url:
                axes.imshow(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))), interpolation="none")
            else:
                axes.text(0.5, 0.5, "not shown", color=FAINT, ha="center")
