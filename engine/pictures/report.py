"""Stored results as one HTML page, which needs nothing beside it."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2

from pixmetrics import __version__
from pixmetrics.core.errors import require
from pixmetrics.core.text import counted, number, printable, warn
from pixmetrics.core.threads import cores, in_order
from pixmetrics.metrics.meanings import SURROGATES
from pixmetrics.pictures import summaries
from pixmetrics.pictures.comparisons import Comparison
from pixmetrics.pictures.galleries import galleries
from pixmetrics.pictures.groups import Group, listed
from pixmetrics.pictures.spectra import Spectra
from pixmetrics.pictures.summaries import Score
from pixmetrics.pictures.thumbnails import Finder, Thumbnail, Whereabouts
from pixmetrics.pipeline.settings import Options
from pixmetrics.results.output import atomically, check_output
from pixmetrics.results.reading import Result

_MOST_THUMBNAILS = 24
_SIDE, _PIXELS = 192, 5_000_000  # of one thumbnail, and of all. A pixel of noise takes about a byte of the page.


def report(
    results: Any,
    output: str | Path = "report.html",
    *,
    by: str | None = None,
    unit: str | None = None,
    pair_by: str | None = None,
    where: str | None = None,
    table: Any = None,
    images: Any = None,
    thumbnails: int = 8,
    options: Options = None,
) -> Path:
    """Write one HTML file that explains each score, and shows its distribution and images from lowest to highest.

    Args:
        results: A table, a result's path or a null run; or a list of results, or a dict of them by name, of which
            each is compared with the last.
        by: Divide a single result into groups by this column.
        unit, pair_by: As for :func:`pixmetrics.compare`.
        where, table: A condition on the rows of every result, and a table whose columns join them.
        images: Folders, shards or URLs where the images now are, or the images in memory that were scored.
        thumbnails: How many to show for each score and group. With 0, no image is read.
        options: ``{"codes": {...}}``, to name the generator or the weights that made the images.
    """
    require(0 <= thumbnails <= _MOST_THUMBNAILS, f"thumbnails must be from 0 to {_MOST_THUMBNAILS}")
    check_output(output, listed(results), (".html", ".htm"))
    given = Whereabouts.of(images, options)
    comparison = Comparison.of(results, by, unit, pair_by, where, table)
    groups, labels = comparison.groups, (by, comparison.unit, pair_by)
    names = dict.fromkeys(name for group in groups for name in group.numbers if name not in labels)
    scores = list(in_order(lambda name: Score.of(name, groups, thumbnails), names, cores()))
    outliers = {group: summaries.outliers(group, scores) for group in groups}
    faults = galleries(groups)

    shown = [(g, example.row) for s in scores for g, d in s.of_group.items() for example in d.examples]
    shown += [(group, row) for group in groups for _, row in outliers[group][1] if thumbnails]
    shown += [(e.group, e.row) for f in faults for exhibits in f.exhibits.values() for e in exhibits if thumbnails]
    pictures = _pictures(shown, given)
    obstacles = Counter(picture.obstacle for picture in pictures.values() if picture.obstacle).most_common(5)
    notes = [f"Images not shown: {count:,} of {len(pictures):,}. {obstacle}" for obstacle, count in obstacles]

    page = _template().generate(
        vars(comparison), notes=comparison.notes + notes, scores=scores, outliers=outliers, pictures=pictures,
        where=where, galleries=faults, spectra=Spectra.of(groups), thumbnails=thumbnails,
        settings=_settings(groups),
    )  # fmt: skip
    with atomically(Path(output)) as file:
        file.writelines(piece.encode(errors="backslashreplace") for piece in page)
    for note in notes:
        warn(note)
    return Path(output)


def _pictures(shown: list[tuple[Group, int]], given: Whereabouts) -> dict[tuple[Group, int], Thumbnail]:
    """The more there are, the smaller they are, so that the file stays small."""
    side = min(_SIDE, math.isqrt(_PIXELS // max(len(shown), 1)))
    wanted: dict[Result, dict[tuple[str, int], dict[str, Any]]] = defaultdict(dict)
    keys = {}
    for group, index in dict.fromkeys(shown):
        row = group.row(index)
        key = keys[group, index] = row["source"], int(group.places[index])
        wanted[group.result][key] = row
    found = {result: Finder(result, given, side).find(rows) for result, rows in wanted.items()}
    return {(group, index): found[group.result][key] for (group, index), key in keys.items()}


def _settings(groups: list[Group]) -> dict[str, dict[Result, str]]:
    """Each setting's value, by result."""

    def flat(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
        for key, value in record.items():
            if isinstance(value, Mapping):
                yield from flat(value, "" if key == "options" else f"{prefix}{key}.")
            elif value not in (None, []):
                items = value if isinstance(value, list) else [value]
                yield prefix + key, ", ".join(item if isinstance(item, str) else json.dumps(item) for item in items)

    table: dict[str, dict[Result, str]] = defaultdict(dict)
    for group in groups:
        for key, text in flat(group.result.settings):
            table[key][group.result] = text
    return table


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, counted=counted, printable=printable)
    return environment.get_template(
        "report.html.jinja", globals={"version": __version__, "summaries": summaries, "surrogates": SURROGATES}
    )
