"""The figure of a match: differences before and after, beside the groups' distributions."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pixmetrics.core.colours import FAINT, INK, PALETTE, RULE
from pixmetrics.core.figures import drawable, new_figure
from pixmetrics.kernels.team import Array
from pixmetrics.statistics.samples import LEVEL
from pixmetrics.stimuli.matching_balance import UNMATCHED

_MOST_ROWS, _MOST_PANELS = 40, 12


def draw(rows: list[dict[str, Any]], curves: dict[str, list[tuple[Array, Array]]], settings: dict[str, Any]) -> Figure:
    """Of the balance table's rows. ``curves`` has, for a column, each group's sorted values before and after."""
    rows = [row for row in rows if row["after"] is not None]
    shown, names = rows[:_MOST_ROWS], list(curves)[:_MOST_PANELS]
    across = 1 if len(names) < 3 else 2 if len(names) < 9 else 3
    down = math.ceil(len(names) / across)
    figure = new_figure(height=max(1.2 + 0.16 * len(shown), 0.6 + 1.25 * down + 0.05 * len(settings["groups"]), 2.6))
    grid = figure.add_gridspec(down, 1 + across, width_ratios=[0.8 * across, *[1] * across])
    _differences(figure.add_subplot(grid[:, 0]), shown, settings["margin"], len(rows) - len(shown))
    marks = {"before": (FAINT, "white"), "after": (INK, INK)}
    if any(row["differs"] and row["role"] == UNMATCHED for row in shown):
        marks["still differs"] = PALETTE[1], PALETTE[1]
    keys = [Line2D([], [], ls="", marker="o", ms=4, mec=edge, mfc=face) for edge, face in marks.values()]
    figure.legend(keys, list(marks), loc="outside upper left", ncols=3, handletextpad=0, columnspacing=1)

    styles: list[dict[str, Any]] = [
        {"color": colour, "ls": dashes} for dashes in ("-", "--", "-.", ":") for colour in PALETTE
    ]
    for place, name in enumerate(names):
        panel = figure.add_subplot(grid[place // across, 1 + place % across])
        for (before, after), style in zip(curves[name], styles, strict=False):
            panel.ecdf(before, lw=0.6, alpha=0.35, **style)
            panel.ecdf(after, lw=1.1, zorder=3, **style)
        _frame(panel, curves[name])
        panel.set(xlabel=drawable(name, 48 // across), yticks=[0, 0.5, 1], ylim=(-0.02, 1.02))
        panel.set_ylabel("Cumulative share", visible=place % across == 0)
        panel.tick_params(labelleft=place % across == 0)
    labels = [drawable(name, 16) for name in settings["groups"]]
    handles = [
        *(Line2D([], [], **style) for style in styles[: len(labels)]),
        Line2D([], [], color=FAINT, lw=0.6, alpha=0.5),
    ]
    figure.legend(handles, [*labels, "before"], loc="outside upper right", ncols=4, handlelength=1.4, columnspacing=1)
    return figure


def _differences(panel: Axes, rows: list[dict[str, Any]], margin: float, omitted: int) -> None:
    finite = [row[key] for row in rows for key in ("before", "after") if row[key] < math.inf]
    most, named = max(margin, *finite) * 1.05, sum(row["role"] != UNMATCHED for row in rows)
    places = [k + 0.6 * (k >= named) for k in range(len(rows))]
    panel.axvspan(0, margin, color=RULE, alpha=0.4, lw=0)
    for place, row in zip(places, rows, strict=True):
        before, after = min(row["before"], most), min(row["after"], most)
        colour = PALETTE[1] if row["differs"] and row["role"] == UNMATCHED else INK
        panel.plot([before, after], [place, place], color=FAINT, lw=0.6)
        panel.plot(before, place, "o", ms=4, mec=FAINT, mfc="white", clip_on=False, zorder=3)
        panel.plot(after, place, ">" if row["after"] > most else "o", ms=4, color=colour, clip_on=False, zorder=4)
    if named < len(rows):
        panel.axhline(named - 0.2, color=FAINT, lw=0.5, ls=":")
    stars = [" *" if row["p_equivalent"] is not None and row["p_equivalent"] < LEVEL else "" for row in rows]
    panel.set_yticks(places, [drawable(row["metric"], 24) + star for row, star in zip(rows, stars, strict=True)])
    for label in panel.get_yticklabels()[:named]:
        label.set_fontweight("bold")
    panel.tick_params(axis="y", length=0, pad=5)
    remarks = [
        f"* equivalent within {margin:g} SD (shaded)" if any(stars) else f"The margin of {margin:g} SD is shaded"
    ]
    if omitted:
        remarks.append(f"{omitted:,} more columns are not shown")
    panel.set(xlim=(0, most), ylim=(places[-1] + 0.7, -0.7), xlabel="\n".join(["Difference of means (SD)", *remarks]))


def _frame(panel: Axes, curves: list[tuple[Array, Array]]) -> None:
    """Show all that was chosen, but not the far tails of the pools."""
    ends = [end for before, after in curves for end in (*np.quantile(before, [0.02, 0.98]), after[0], after[-1])]
    if span := max(ends) - min(ends):
        panel.set_xlim(min(ends) - span / 30, max(ends) + span / 30)
    panel.locator_params(axis="x", nbins=4)
