"""A picture of one trial, on which a wrong unit, offset or direction shows at once."""

import io
import textwrap
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from pixmetrics.core.colours import INK, PALETTE
from pixmetrics.core.figures import TWO_COLUMNS, drawable, new_figure
from pixmetrics.kernels.team import Array
from pixmetrics.viewing.trials import Trial, Units

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TRACE, _PATCH = "#00d0ff", "#ffb000"  # bright enough to show on a photograph
_X, _Y = PALETTE[:2]


def picture(trial: Trial, photograph: Array | None, patches: list[bytes], side: float, units: Units) -> "Figure":
    """The screen as the observer saw it, the positions against time, and the viewed and control ``patches``."""
    from matplotlib.patches import Rectangle
    from matplotlib.patheffects import withStroke

    figure = new_figure(TWO_COLUMNS, 3.9)
    axes = figure.subplot_mosaic([["screen", "time", "time"], ["screen", "viewed", "control"]], width_ratios=[3, 1, 1])
    screen, course = axes["screen"], axes["time"]
    outline = [withStroke(linewidth=1.8, foreground="black")]
    verdict = f". Left out, {trial.reason}" if trial.reason else ""
    title = drawable(f"Trial {trial.name}, {trial.image or 'no image'}{verdict}", 1000)
    figure.suptitle(textwrap.fill(title, 105), x=0.01, ha="left", size=8, color=INK)

    screen.plot(*trial.trace.T, color=_TRACE, linewidth=0.7, path_effects=outline)
    course.axvline(0, color="grey", linestyle=":", label="onset")
    for number, (start, end, x, y) in enumerate(trial.fixations):
        colour = _PATCH if number == trial.viewed else "white"
        screen.plot(x, y, "o", markersize=8, markerfacecolor="none", markeredgecolor=colour, path_effects=outline)
        screen.annotate(str(number + 1), (x, y), (5, 5), textcoords="offset points", color=colour, path_effects=outline)
        course.axvspan(start, end, color=_PATCH if number == trial.viewed else "grey", alpha=0.25, linewidth=0)
        course.hlines([x, y], start, end, [_X, _Y], linewidth=1)
        if number == trial.viewed:
            square = Rectangle((x - side / 2, y - side / 2), side, side, fill=False, edgecolor=_PATCH, linewidth=1)
            screen.add_patch(square).set(path_effects=outline, zorder=4)
    for values, name, colour in zip(trial.trace.T, "xy", (_X, _Y), strict=True):
        course.plot(trial.time, values, color=colour, linewidth=1, label=name)
    course.set(xlabel="seconds from the onset", ylabel="degrees")
    course.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))

    corners = [*(trial.fixations[:, 2:] - side / 2), *(trial.fixations[:, 2:] + side / 2), np.zeros(2)]
    if photograph is not None:
        half = trial.extent(photograph.shape) / 2 * (1, units.down)
        (left, top), (right, bottom) = ends = trial.offset - half, trial.offset + half
        small = Image.fromarray(photograph)
        small.thumbnail((1200, 1200))
        screen.imshow(small, extent=(left, right, bottom, top), origin="upper")
        corners += ends
    low, high = np.min(corners, 0) - 1, np.max(corners, 0) + 1
    screen.set(xlim=(low[0], high[0]), ylim=(high[1], low[1])[:: units.down], aspect="equal", facecolor="0.85")
    screen.set(xlabel="x, degrees from the screen's centre", ylabel=f"y, degrees {units.y}")

    for name, patch in zip(("viewed", "control"), patches or [b"", b""], strict=True):
        axes[name].set_axis_off()
        if patch:
            axes[name].imshow(Image.open(io.BytesIO(patch)), origin="upper")
            axes[name].set_title(name, size=8)
    return figure
