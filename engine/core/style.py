"""The look of every figure. It is in classes, because Matplotlib's own settings are shared with the user's figures."""

import io
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Annotation, Text
from matplotlib.ticker import LogFormatterMathtext

from pixmetrics.core.colours import INK, PALETTE

_TITLE, _LABEL, _SMALL = 9, 8, 7  # points
# Journals refuse the Type 3 fonts that Matplotlib would embed.
_EDITABLE_TEXT: Any = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "pixmetrics"}
_LEGEND = {"frameon": False, "fontsize": _SMALL, "title_fontsize": _SMALL}


def _style_axes(axes: Axes) -> None:
    axes.tick_params(which="both", labelsize=_SMALL, colors=INK, width=0.6, pad=2)
    axes.tick_params(length=2.5)
    axes.spines[:].set(linewidth=0.6, edgecolor=INK)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set(size=_LABEL, color=INK)
        axis.get_offset_text().set_fontsize(_SMALL)


def _sized(keywords: dict[str, Any], size: float) -> dict[str, Any]:
    return keywords if keywords.keys() & {"size", "fontsize"} else keywords | {"fontsize": size}


class Panel(Axes):
    def clear(self) -> None:
        super().clear()
        _style_axes(self)
        self.spines[["top", "right"]].set_visible(False)
        self.set_prop_cycle(color=PALETTE)
        self.set_axisbelow(True)

    def set_title(self, label: str, *arguments: Any, **keywords: Any) -> Text:
        keywords = {"loc": "left", "color": INK} | _sized(keywords, _TITLE)
        return super().set_title(label, *arguments, **keywords)

    def text(self, *arguments: Any, **keywords: Any) -> Text:
        return super().text(*arguments, **_sized(keywords, _SMALL))

    def annotate(self, *arguments: Any, **keywords: Any) -> Annotation:
        return super().annotate(*arguments, **_sized(keywords, _SMALL))

    def legend(self, *arguments: Any, **keywords: Any) -> Legend:
        return super().legend(*arguments, **_LEGEND | keywords)


class JournalFigure(Figure):
    def add_subplot(self, *arguments: Any, **keywords: Any) -> Any:
        is_plain = not keywords.keys() & {"projection", "polar"}
        return super().add_subplot(*arguments, **({"axes_class": Panel} if is_plain else {}) | keywords)

    def colorbar(self, *arguments: Any, **keywords: Any) -> Colorbar:
        bar = super().colorbar(*arguments, **keywords)
        _style_axes(bar.ax)
        return bar

    def legend(self, *arguments: Any, **keywords: Any) -> Legend:
        return super().legend(*arguments, **_LEGEND | keywords)

    def draw(self, renderer: RendererBase) -> None:
        """Only the powers of ten on a logarithmic axis are mathematics. A dollar sign anywhere else is a user's."""
        axes = (axis for axis in self.findobj(Axis) if isinstance(axis.get_major_formatter(), LogFormatterMathtext))
        powers = {text for axis in axes for text in axis.findobj(Text) if text is not axis.label}
        for text in self.findobj(Text):
            text.set(parse_math=text in powers, usetex=False)
        super().draw(renderer)

    def savefig(self, *arguments: Any, **keywords: Any) -> None:
        with matplotlib.rc_context(_EDITABLE_TEXT):
            super().savefig(*arguments, **keywords)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """For a notebook, which draws figures by itself only once pyplot is in use."""
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=(dpi := min(self.dpi, 200)))
        return file.getvalue(), {"width": round(self.get_figwidth() * min(dpi, 100))}
