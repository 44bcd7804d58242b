"""A picture of one trial, on which a wrong unit, offset or direction shows at once."""

import io
import textwrap
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from pixmetrics.core.figures import new_figure
from pixmetrics.core.text import printable
from pixmetrics.kernels.team import Array
from pixmetrics.viewing.trials import Trial, Units

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TRACE, _PATCH, _X, _Y = "#00d0ff", "#ffb000", "#0072b2", "#d55e00"


def picture(trial: Trial, photograph: Array | None, patches: list[bytes], side: float, units: Units) -> "Figure":
    """The screen as the observer saw it, the positions against time, and the viewed and control ``patches``."""
    from matplotlib.patches import Rectangle
    from matplotlib.patheffects import withStroke

    figure = new_figure(11, 6)
    axes = figure.subplot_mosaic([["screen", "time", "time"], ["screen", "viewed", "control"]], width_ratios=[3, 1, 1])
    screen, course = axes["screen"], axes["time"]
    outline = [withStroke(linewidth=2.5, foreground="black")]
    title = f"Trial {trial.name}, {trial.image or 'no image'}" + f". Left out, {trial.reason}" * bool(trial.reason)
    figure.suptitle(textwrap.fill(printable(title), 120), parse_math=False, usetex=False, fontsize=11)

    screen.plot(*trial.trace.T, color=_TRACE, linewidth=1, path_effects=outline)
    course.axvline(0, color="grey", linestyle=":", label="onset")
    for number, (start, end, x, y) in enumerate(trial.fixations):
        colour = _PATCH if number == trial.viewed else "white"
        screen.plot(x, y, "o", markersize=12, markerfacecolor="none", markeredgecolor=colour, path_effects=outline)
        screen.annotate(str(number + 1), (x, y), (8, 8), textcoords="offset points", color=colour, path_effects=outline)
        course.axvspan(start, end, color=_PATCH if number == trial.viewed else "grey", alpha=0.25, linewidth=0)
        course.hlines([x, y], start, end, [_X, _Y], linewidth=1)
        if number == trial.viewed:
            square = Rectangle((x - side / 2, y - side / 2), side, side, fill=False, edgecolor=_PATCH, linewidth=1.5)
            screen.add_patch(square).set(path_effects=outline, zorder=4)
    for values, name, colour in zip(trial.trace.T, "xy", (_X, _Y), strict=True):
        course.plot(trial.time, values, color=colour, linewidth=1, label=name)
    course.set(xlabel="seconds from the onset", ylabel="degrees")
    course.legend(fontsize=8, ncols=3, frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1))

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
            axes[name].set_title(name, fontsize=10)
    return figure
