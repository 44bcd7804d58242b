"""A report's contents as one HTML page, which needs nothing beside it."""

import base64
import functools
import hashlib
import html
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from pixmetrics import __version__
from pixmetrics.core.figures import figure_url
from pixmetrics.core.text import counted, number, printable
from pixmetrics.metrics.meanings import SURROGATES
from pixmetrics.pictures import summaries
from pixmetrics.pictures.contents import Contents, Pictures
from pixmetrics.pictures.groups import COLOURS, Group, path_of
from pixmetrics.results.reading import Result
from pixmetrics.tables.notebook import table_html

_FOLDER = Path(__file__).parent


class Page(type(Path())):  # type: ignore[misc]  # Path itself can be extended only from Python 3.12
    """The path of a report, which a notebook shows as the report itself."""

    def _repr_html_(self) -> str | None:
        if self.suffix.lower() not in (".html", ".htm") or not self.is_file():  # its parent is a Page too
            return None
        text = self.read_text("utf-8").replace("<head>", '<head><base href="about:srcdoc">', 1)
        frame = 'sandbox="allow-scripts allow-downloads allow-modals" style="width: 100%; height: 720px; border: 0"'
        return f'<iframe title="pixmetrics report" {frame} srcdoc="{html.escape(text)}"></iframe>'


def page_of(contents: Contents, pictures: Pictures, notes: list[str]) -> bytes:
    script = "".join((_FOLDER / name).read_text("utf-8") for name in ("saving.js", "plot.js"))
    text = _template("report").render(
        vars(contents.comparison) | vars(contents), pictures=pictures, notes=contents.comparison.notes + notes,
        settings=_settings(contents.groups), script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )  # fmt: skip
    return text.encode(errors="backslashreplace")


def page_of_estimates(result: Result, title: str, figure: Figure) -> bytes:
    text = _template("estimates").render(
        name=result.name, title=title, inches=figure.get_figwidth(), table=table_html(result.read(), whole=200),
        urls={kind: figure_url(figure, kind) for kind in ("pdf", "svg", "png")},
    )  # fmt: skip
    return text.encode(errors="backslashreplace")


def _settings(groups: list[Group]) -> dict[str, dict[Result, str]]:
    """Each setting's value, by result."""

    def flat(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
        for key, value in record.items():
            if key == "versions" and isinstance(value, Mapping):
                yield key, ", ".join(f"{metric} {version}" for metric, version in value.items())
            elif isinstance(value, Mapping):
                yield from flat(value, "" if key == "options" else f"{prefix}{key}.")
            elif value not in (None, []):
                items = value if isinstance(value, list) else [value]
                yield prefix + key, ", ".join(item if isinstance(item, str) else json.dumps(item) for item in items)

    table: dict[str, dict[Result, str]] = defaultdict(dict)
    for group in groups:
        for key, text in flat(group.result.settings):
            table[key][group.result] = text
    return table


@functools.cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, counted=counted, printable=printable, path=path_of)
    environment.globals.update(version=__version__, summaries=summaries, surrogates=SURROGATES, colours=COLOURS)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(f"{name}.html.jinja")
