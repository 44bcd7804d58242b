"""Estimates and their intervals, from the tables of ``compare``, ``null``, ``summary`` and ``success``."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pixmetrics.core.colours import FAINT, RULE
from pixmetrics.core.errors import require
from pixmetrics.core.figures import ONE_COLUMN, TWO_COLUMNS, add_legend, drawable, legend_columns, new_figure
from pixmetrics.core.options import unknown
from pixmetrics.core.text import number
from pixmetrics.kernels.team import Array
from pixmetrics.pictures.groups import COLOURS, MOST_GROUPS
from pixmetrics.results.reading import Result, text_of
from pixmetrics.tables.cells import is_number, typed

COMPARED = ("metric", "simple_difference", "simple_difference_low", "simple_difference_high", "p_adjusted")
_MOST_NAMES, _MOST_ROWS = 100, 1200
_MARKERS = "osD^vP"  # so that the colours can be told apart in grey
_VERDICTS = dict.fromkeys(("true", "1"), "succeeded") | dict.fromkeys(("false", "0"), "did not succeed")


class Measure(NamedTuple):
    """What one panel shows, with a number for each row. NaN is not drawn."""

    label: str
    value: Array
    low: Array
    high: Array
    is_difference: bool = False
    limit: float | None = None

    @property
    def lacking(self) -> Array:
        """Which values have no interval. They must not be taken for exact ones."""
        return np.asarray(~np.isnan(self.value) & np.isnan(self.low + self.high))


@dataclass(frozen=True)
class Estimates:
    title: str
    measures: dict[str, Measure]
    places: list[str] | Array
    """Each row's name, or its number along an axis."""
    series: list[str]
    """Rows that share this share a colour."""
    along: str = ""
    """What the places are."""
    p: Array | None = None
    order: list[str] = field(default_factory=list)
    """The series that take the first colours, whether or not they have rows."""

    @classmethod
    def of(cls, result: Result) -> "Estimates | None":
        """None for any other table. They are known by their columns, since a CSV file has nothing else."""
        names = set(result.schema.names)
        if names >= {*COMPARED, "group_a", "group_b"}:
            return of_comparison(result)
        if names >= {"generations", "rise", "rise_low", "rise_high", "succeeded", "convergence"}:
            return _of_success(result)
        medians = [name.removesuffix("_median") for name in result.schema.names if name.endswith("_median")]
        scores = [score for score in medians if names >= {f"{score}_low", f"{score}_high"}]
        return _of_summary(result, scores) if scores and names >= {"n", "failed"} else None

    def only(self, names: Sequence[str]) -> "Estimates":
        """These scores, which are a comparison's rows and any other table's panels. No names means all."""
        known = list(self.measures if self.p is None else dict.fromkeys(self.places))
        names = [] if self.p is not None and list(names) == ["effects"] else names
        for name in names:
            if name not in known:
                raise unknown("score", name, known)
        if not names or self.p is None:
            return replace(self, measures={name: self.measures[name] for name in names or self.measures})
        rows = [row for name in dict.fromkeys(names) for row, place in enumerate(self.places) if place == name]
        measures = {
            k: m._replace(value=m.value[rows], low=m.low[rows], high=m.high[rows]) for k, m in self.measures.items()
        }
        places, series = ([each[row] for row in rows] for each in (self.places, self.series))
        return replace(self, measures=measures, places=places, series=series, p=self.p[rows])

    def figure(self) -> Figure:
        """Names run down the side of the panels, and numbers along the bottom."""
        names = list(dict.fromkeys(self.places)) if isinstance(self.places, list) else []
        crowded = "there are too many rows for one figure: choose some with --where"
        require(len(names) <= _MOST_NAMES and len(self.series) <= _MOST_ROWS, crowded)
        order = list(dict.fromkeys([*self.order, *self.series]))
        members = np.array([order.index(name) for name in self.series])
        require(len(order) <= MOST_GROUPS, f"a figure has up to {MOST_GROUPS} colours: choose rows with --where")
        places = np.array([names.index(name) for name in self.places] if names else self.places, float)
        distinct, sharing = np.unique(places, return_counts=True)
        if sharing.max() > 1:  # side by side
            places += 0.8 * ((members + 0.5) / len(order) - 0.5) * min(np.diff(distinct), default=1)

        across = min(len(self.measures), 4 if names else 3)
        down = math.ceil(len(self.measures) / across)
        height = 0.55 + len(names) * (0.06 + 0.11 * sharing.max()) if names else 2.2 if across == 1 else 1.6
        width = TWO_COLUMNS if across > 1 else ONE_COLUMN if self.p is None else ONE_COLUMN + 1.2
        shown = np.unique(members)
        legend_rows = math.ceil(len(shown) / legend_columns(width)) if len(order) > 1 else 0
        figure = new_figure(width, down * height + 0.25 + 0.17 * legend_rows)
        for k, measure in enumerate(self.measures.values()):
            axes = figure.add_subplot(down, across, k + 1)
            for member in shown:
                _draw(axes, measure, places, members == member, member, is_upright=not names)
            if names:
                self._name_rows(axes, measure, names, places, is_first=not k % across)
            else:
                axes.set(xlabel=drawable(self.along), ylabel=measure.label)
                axes.xaxis.set_major_locator(MaxNLocator(5, integer=not (distinct % 1).any()))
        if legend_rows:
            add_legend(figure, [(drawable(order[member], 28), COLOURS[member], _marker(member)) for member in shown])
        remark = f"{self.title}, with 95% intervals."
        if any(measure.lacking.any() for measure in self.measures.values()):
            remark += " An open mark has none."
        figure.supxlabel(remark, size=7, color=FAINT, x=0.99, ha="right")
        return figure

    def _name_rows(self, axes: Axes, measure: Measure, names: list[str], places: Array, *, is_first: bool) -> None:
        axes.set_yticks(range(len(names)), [drawable(name, 30) if is_first else "" for name in names])
        axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=measure.label, ylabel=drawable(self.along) if is_first else "")
        axes.set_yticks(np.arange(1, len(names)) - 0.5, minor=True)
        axes.grid(axis="y", which="minor", color=RULE, linewidth=0.4)
        axes.tick_params("y", which="both", length=0, pad=4)
        axes.locator_params("x", nbins=5 if measure.limit else 4)
        if measure.is_difference:
            axes.axvline(0, color=FAINT, linewidth=0.6, zorder=1)
        if measure.limit:
            axes.set_xlim(-1.05 * measure.limit, 1.05 * measure.limit)
        if self.p is not None:
            for place, p in [(-0.5, "adjusted p"), *zip(places, map(_p_text, self.p), strict=True)]:
                side = "bottom" if place == -0.5 else "center"
                axes.text(1.02, place, p, transform=axes.get_yaxis_transform(), color=FAINT, va=side)


def _p_text(p: float) -> str:
    return "" if np.isnan(p) else "< 0.001" if p < 0.001 else number(p, 2)


def _marker(member: int) -> str:
    return _MARKERS[member % len(_MARKERS)]


def _draw(axes: Axes, measure: Measure, places: Array, rows: Array, member: int, *, is_upright: bool) -> None:
    lines = axes.vlines if is_upright else axes.hlines
    lines(places[rows], measure.low[rows], measure.high[rows], color=COLOURS[member], linewidth=0.9)
    for chosen, fill in (rows & ~measure.lacking, COLOURS[member]), (rows & measure.lacking, "none"):
        dots = (places[chosen], measure.value[chosen])
        x, y = dots if is_upright else dots[::-1]
        axes.plot(x, y, _marker(member), color=COLOURS[member], ms=3.2, mew=0.6, mfc=fill)


def _texts(result: Result, column: str) -> list[str]:
    return ["none" if text is None else text for text in text_of(result.read([column]), column).to_pylist()]


def _interval(result: Result, value: str, stem: str) -> tuple[Array, Array, Array]:
    return result.numbers(value), result.numbers(f"{stem}_low"), result.numbers(f"{stem}_high")


def of_comparison(result: Result) -> Estimates:
    series, baselines = _texts(result, "group_a"), set(_texts(result, "group_b"))
    require(len(baselines) == 1, f"{result.name} has several baselines: choose one with --where")
    first = drawable(series[0], 28) if len(set(series)) == 1 else "each group"
    label = f"Simple difference:\n{first} against {drawable(baselines.pop(), 28)}"
    measure = Measure(label, *_interval(result, "simple_difference", "simple_difference"), True, 1)
    p = result.numbers("p_pair_adjusted" if result.find("p_pair_adjusted") else "p_adjusted")
    return Estimates("Effect sizes", {"effects": measure}, _texts(result, "metric"), series, p=p)


def _of_success(result: Result) -> Estimates:
    series = [_VERDICTS.get(text.lower(), "too short to test") for text in _texts(result, "succeeded")]
    runs = _texts(result, "run") if result.find("run") else [""] * len(series)
    # A run that did not rise has nothing to converge to.
    halfway = np.where(np.array(series) == "succeeded", result.numbers("convergence"), np.nan)
    measures = {
        "rise": Measure("Rise in response", *_interval(result, "rise", "rise"), is_difference=True),
        "convergence": Measure("Generation at half of the rise", halfway, halfway, halfway),
    }
    return Estimates("Rises", measures, runs, series, "run" if result.find("run") else "", order=[*_VERDICTS.values()])


def _of_summary(result: Result, scores: list[str]) -> Estimates:
    """The places are the last column of numbers, or else the first. Any others make the series."""
    keys = result.schema.names[: result.schema.names.index("n")]
    measures = {name: Measure(drawable(name, 24), *_interval(result, f"{name}_median", name)) for name in scores}
    if not keys:
        return Estimates("Medians", measures, [""] * result.count(), [""] * result.count())
    texts = {key: _texts(result, key) for key in keys}
    table = typed(result.read(keys))
    numeric = [k for k in keys if is_number(table[k].type) and not table[k].null_count and len({*texts[k]}) > 2]
    along = numeric[-1] if numeric else keys[0]
    series = [", ".join(f"{k} = {texts[k][row]}" for k in keys if k != along) for row in range(result.count())]
    return Estimates("Medians", measures, result.numbers(along) if numeric else texts[along], series, along)
