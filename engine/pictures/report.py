"""Describing stored results, in a page and in a figure."""

import functools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from pixmetrics.core.errors import require
from pixmetrics.core.figures import check_figure, check_not_scored, save_figure
from pixmetrics.core.files import atomically, check_file
from pixmetrics.core.text import warn
from pixmetrics.curation.select import sources_of
from pixmetrics.pictures.charts import chart_of
from pixmetrics.pictures.comparisons import Comparison
from pixmetrics.pictures.contents import Contents
from pixmetrics.pictures.estimates import Estimates
from pixmetrics.pictures.groups import results_in
from pixmetrics.pictures.lookup import mask_files
from pixmetrics.pictures.page import Page, page_of, page_of_estimates
from pixmetrics.pictures.recognition import Thumbnail
from pixmetrics.pictures.thumbnails import ImageLocations
from pixmetrics.pipeline.settings import Options
from pixmetrics.results.reading import text_of

_MOST_THUMBNAILS, _MOST_POINTS = 24, 5000
_MOST_BYTES = 9_500_000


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
    mask: Any = None,
    thumbnails: int | None = None,
    points: int = 1000,
    figure: str | Path | None = None,
    plot: str | Sequence[str] = (),
    options: Options = None,
) -> Path:
    """Write one HTML file that explains each score, shows images from lowest to highest, and plots any two scores.

    Args:
        results: A table, a result's path or a null run; or a list of results, or a dict of them by name, of which
            each is compared with the last. Of a table from :func:`pixmetrics.compare`, :func:`pixmetrics.summary` or
            :func:`pixmetrics.success`, the page is one figure of its estimates and their intervals.
        output: The .html file to write.
        by: Divide a single result into groups by this column.
        unit, pair_by: As for :func:`pixmetrics.compare`.
        where, table: A condition on the rows of every result, and a table whose columns join them.
        images: Folders, shards or URLs where the images now are, or the images in memory that were scored.
        mask: The masks that were used in scoring, unless they were transparency or are still in their folder.
        thumbnails: How many to show for each score and group. The default is 8, or fewer if there are very many
            scores and groups. With 0, no image is read.
        points: The most rows to sample for the page's plot of two scores. With 0, there is no such plot.
        figure: A .png, .pdf or .svg file, to which one figure of the report is also written.
        plot: Which figure that is: a score, two scores to plot one against the other, ``"effects"``, ``"spectra"``,
            ``"correlations"``, ``"outliers"`` or a gallery such as ``"blurred"``. By default it is every histogram.
            For a table of estimates, it is any number of their scores.
        options: ``{"codes": {...}}``, to name the generator or the weights that made the images.

    Returns:
        The path of the page. A notebook shows the page itself.

    Example:
        >>> pm.report({"entropy": [1, 2, 4], "contrast": [3, 5, 4]}, "scores.html").name
        'scores.html'
    """
    require(0 <= (thumbnails or 0) <= _MOST_THUMBNAILS, f"thumbnails must be from 0 to {_MOST_THUMBNAILS}")
    require(0 <= points <= _MOST_POINTS, f"points must be from 0 to {_MOST_POINTS:,}")
    require(figure or not plot, "--plot chooses what --figure draws: name the figure's file too")
    check_file(output, results_in(results), (".html", ".htm"))
    check_figure(figure, mask_files(mask))
    given = ImageLocations.of(images, mask, options)
    names = [name.strip() for name in plot.split(",")] if isinstance(plot, str) else plot
    comparison = Comparison.of(results, by, unit, pair_by, where, table)
    for group in comparison.groups:
        if figure and group.result.find("id"):
            sources = [*sources_of(group.result), *map(Path, given.places)]
            check_not_scored(figure, sources, text_of(group.table, "id").to_pylist())
    if len(comparison.groups) == 1 and (estimates := Estimates.of(result := comparison.groups[0].result)):
        drawn = estimates.only(names).figure()
        return _write(output, page_of_estimates(result, estimates.title, drawn), figure, drawn)

    contents = Contents(comparison, where, thumbnails, points)
    chart = chart_of(contents, names) if figure else None
    bare = page_of(contents, dict.fromkeys(contents.pictured, Thumbnail("data:,")), [])
    pictures = contents.pictures(given, _MOST_BYTES - len(bare))
    obstacles = Counter(picture.obstacle for picture in pictures.values() if picture.obstacle).most_common(5)
    notes = [f"Images not shown: {count:,} of {len(pictures):,}. {obstacle}" for obstacle, count in obstacles]
    best = functools.partial(contents.best_pictures, given)
    page = _write(output, page_of(contents, pictures, notes), figure, chart(best) if chart else None)
    for note in notes:
        warn(note)
    return page


def _write(output: str | Path, page: bytes, figure: str | Path | None, drawn: Figure | None) -> Page:
    with atomically(Path(output)) as file:
        file.write(page)
    if figure and drawn:
        save_figure(drawn, figure)
    return Page(output)
