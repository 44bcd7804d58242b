"""Making and saving figures. Matplotlib is imported only when one is made."""

import base64
import html
import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING

from pixmetrics.core.files import atomically, check_file
from pixmetrics.core.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ENDINGS = (".png", ".pdf", ".svg")
ONE_COLUMN, TWO_COLUMNS = 3.5, 7.2  # the widths of a journal's figures, in inches

_UNDATED = {"png": {}, "jpg": None, "pdf": {"CreationDate": None}, "svg": {"Date": None}}
_MEDIA_TYPES = {"png": "image/png", "pdf": "application/pdf", "svg": "image/svg+xml"}


def new_figure(width: float = TWO_COLUMNS, height: float = 3.0) -> "Figure":
    """An empty figure of that many inches, which lays itself out. Add its panels with ``figure.subplots``.

    Its text is never read as mathematics, so write R² and 10⁻³ in Unicode.
    """
    from pixmetrics.core.style import JournalFigure

    return JournalFigure((width, height), dpi=300, facecolor="white", layout="constrained")


def check_figure(path: str | Path | None, inputs: Iterable[object] = ()) -> None:
    """Refuse, before any work, a figure that could not be saved or would replace an input. None passes."""
    check_file(path, inputs, ENDINGS)


def check_not_scored(path: str | Path, sources: Iterable[Path], ids: Iterable[str | None]) -> None:
    """Refuse a figure that would replace one of a result's images, which lie in its ``sources`` under their ``ids``."""
    name = Path(path).name.casefold()
    alike = {image for image in ids if image and image.casefold().endswith(name)}
    check_figure(path, (source / image for source in sources for image in alike))


def save_figure(figure: "Figure", path: str | Path) -> None:
    """Write a figure whole or not at all, in the format that the name ends with."""
    with atomically(Path(path)) as file:
        write_figure(figure, file, Path(path).suffix[1:].lower())


def write_figure(figure: "Figure", file: IO[bytes], kind: str) -> None:
    """The same figure gives the same bytes. Text stays editable in a PDF or an SVG."""
    if figure.get_constrained_layout():  # it would move the panels a little at each drawing
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
    figure.savefig(file, format=kind, dpi=figure.dpi, metadata=_UNDATED[kind])


def figure_url(figure: "Figure", kind: str) -> str:
    """The figure as a ``data:`` URL, for a page that needs nothing beside it."""
    write_figure(figure, file := io.BytesIO(), kind)
    return f"data:{_MEDIA_TYPES[kind]};base64,{base64.b64encode(file.getvalue()).decode()}"


def figure_html(figure: "Figure", description: str) -> str:
    """For a result that shows a figure in a notebook."""
    width, url = round(100 * figure.get_figwidth()), figure_url(figure, "png")
    return f'<div><img alt="{html.escape(printable(description))}" width="{width}" src="{url}"></div>'


def add_legend(figure: "Figure", marks: Sequence[tuple[str, str, str]]) -> None:
    """Above the panels: each name, beside a mark of its colour and shape."""
    from matplotlib.lines import Line2D

    keys = [Line2D([], [], color=colour, marker=shape, markersize=4, ls="") for _, colour, shape in marks]
    columns = legend_columns(figure.get_figwidth())
    figure.legend(keys, [name for name, *_ in marks], loc="outside upper center", ncols=columns, handletextpad=0.1)


def legend_columns(width: float) -> int:
    return int(width / 1.7)


def drawable(name: object, most: int = 40) -> str:
    """A user's name for a label: its end if it is long, with escapes for the characters that the font lacks."""
    from matplotlib import font_manager

    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties(weight="bold")))
    text = "".join(c if font.get_char_index(ord(c)) else ascii(c)[1:-1] for c in printable(str(name)))
    return text if len(text) <= most else f"…{text[1 - most :]}"
