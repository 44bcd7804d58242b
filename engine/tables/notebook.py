"""Results as a Jupyter notebook shows them."""

import base64
import dataclasses
import html
import io
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from pixmetrics.core.text import counted, number, printable
from pixmetrics.tables.matlab import METADATA_KEY

_WHOLE, _ENDS, _COLUMNS, _CHARACTERS = 30, 5, 80, 60  # a table of more than _WHOLE rows shows only its ends
_IMAGES = 8


def show_tables() -> None:
    """Have IPython show our tables in rows. Other tables, and any formatter that the user has set, are left alone."""
    if shell := sys.modules["IPython"].get_ipython():
        formatter = shell.display_formatter.formatters["text/html"]
        if pa.Table not in formatter:
            formatter.for_type(pa.Table, lambda t: table_html(t) if METADATA_KEY in (t.schema.metadata or {}) else None)


def table_html(table: pa.Table, whole: int = _WHOLE) -> str:
    shown = table.select(range(min(table.num_columns, _COLUMNS)))
    parts = [shown] if len(table) <= whole else [shown[:_ENDS], shown[-_ENDS:]]
    bodies = ("".join(_row("td", row) for row in zip(*(c.to_pylist() for c in p.columns), strict=True)) for p in parts)
    size = f"{counted(len(table), 'row')} and {counted(table.num_columns, 'column')}"
    if table.num_columns > _COLUMNS:
        size += f", of which the first {_COLUMNS} are shown"
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x: auto; white-space: nowrap">'
        f"<table><thead>{_row('th', shown.column_names)}</thead>"
        f"<tbody>{_row('td', '⋮' * shown.num_columns).join(bodies)}</tbody></table></div><p>{size}</p>"
    )


def fields_html(result: Any, *names: str) -> str:
    """For the ``_repr_html_`` of a dataclass or a named tuple: these attributes, or else all its public fields."""
    fields = names or getattr(result, "_fields", None) or [field.name for field in dataclasses.fields(result)]
    parts: list[str] = []
    for name in (name for name in fields if not name.startswith("_")):
        if isinstance(value := getattr(result, name), pa.Table):
            is_open = "" if any(part.startswith("<details") for part in parts) else " open"
            summary = f'<summary style="display: list-item"><code>.{name}</code></summary>'
            parts.append(f"<details{is_open}>{summary}{table_html(value)}</details>")
        else:
            parts.append(f'<div class="tex2jax_ignore mathjax_ignore"><code>.{name}</code> {_cell(value)}</div>')
            parts += _images(value) if name == "images" else []
    return f"<b>{type(result).__name__}</b>{''.join(parts)}"


def _images(images: Any) -> Iterator[str]:
    """The first few of a batch."""
    from PIL import Image

    for k, pixels in enumerate(images[:_IMAGES]):
        (image := Image.fromarray(pixels)).thumbnail((256, 256))
        image.save(file := io.BytesIO(), "PNG")
        url = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
        yield f'<img alt="image {k}" width="112" style="display: inline-block; margin: 2px" src="{url}">'


def _row(tag: str, values: Iterable[object]) -> str:
    return f"<tr>{''.join(f'<{tag}>{_cell(value)}</{tag}>' for value in values)}</tr>"


def _cell(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return number(value, 4)
    if shape := getattr(value, "shape", None):
        return html.escape(f"{getattr(value, 'dtype', '')} array of {' × '.join(map(str, shape))}")
    if isinstance(value, bytes):
        return counted(len(value), "byte")
    if isinstance(value, list):
        return counted(len(value), "value") if len(value) > 4 else ", ".join(map(_cell, value))
    text = printable(str(value))
    if len(text) <= _CHARACTERS:
        return html.escape(text)
    return f'<span title="{html.escape(text[:1000])}">{html.escape(f"{text[:30]}…{text[-29:]}")}</span>'
