"""The commands that make pictures."""

import sys
from typing import Annotated

from typer import Argument, Option

import pixmetrics as pm
from pixmetrics.cli.common import (
    Assignments,
    By,
    Frame,
    ImageColumn,
    Mask,
    PairBy,
    Places,
    Seed,
    Size,
    Table,
    Unit,
    Where,
    keywords_of,
    options_of,
    say,
)

_RESULTS_HELP = "Results of `score`, the folder of a null run, or a table from `compare`, `summary` or `success`."
_PLOT_HELP = (
    "Which figure: a score, two with a comma between, effects, spectra, correlations, outliers or a gallery such as"
    " blurred. The default is every histogram. For a table of estimates: any of its scores."
)


def report(
    results: Annotated[list[str], Argument(metavar="SCORES", help=_RESULTS_HELP)],
    output: Annotated[
        str, Option("-o", "--output", metavar="FILE.html", help="Where the report goes.")
    ] = "report.html",
    by: By = None,
    unit: Unit = None,
    pair_by: PairBy = None,
    where: Where = None,
    table: Table = None,
    images: Places = None,
    mask: Annotated[
        str | None, Option(metavar="FOLDER|FILE", help="The masks that were used in scoring, if the report asks.")
    ] = None,
    thumbnails: Annotated[
        int | None, Option(metavar="N", help="How many for each score and group: up to 8 by default. 0 reads no image.")
    ] = None,
    points: Annotated[
        int, Option(metavar="N", help="The most rows to sample for the page's plot of two scores.")
    ] = 1000,
    figure: Annotated[
        str | None, Option(metavar="FILE", help="Also write one figure of the report, as .png, .pdf or .svg.")
    ] = None,
    plot: Annotated[str | None, Option(metavar="NAMES", help=_PLOT_HELP)] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="codes.NAME=VALUE", help="The generator or weights, to redraw codes.")
    ] = None,
) -> None:
    """Describe results in one HTML file, with thumbnails.

    Example: pixmetrics report scores.parquet -o report.html
    """
    options = options_of(assignments)
    pm.report(
        results, output, by=by, unit=unit, pair_by=pair_by, where=where, table=table, images=images, mask=mask,
        thumbnails=thumbnails, points=points, figure=figure, plot=plot or (), options=options,
    )  # fmt: skip
    say([f"Wrote {output} and {figure}." if figure else f"Wrote {output}."], sys.stderr)


def explain(
    image: Annotated[str, Argument(metavar="IMAGE", help="An image file, or with --id any source of images.")],
    output: Annotated[
        str, Option("-o", "--output", metavar="FILE", help="A .png, .jpg, .pdf or .svg file.")
    ] = "explain.png",
    name: Annotated[str | None, Option("--id", metavar="ID", help="Which image, as a result names it.")] = None,
    columns: Annotated[
        list[str] | None, Option("--map", metavar="COLUMNS", help="Draw these over the image, tile by tile.")
    ] = None,
    tiles: Annotated[str | None, Option(metavar="ROWSxCOLUMNS", help="The tiles of a map. The default is 8x8.")] = None,
    mask: Mask = None,
    frame: Frame = "centre",
    dpi: Annotated[float, Option(metavar="N", help="Pixels to the inch.")] = 250,
    assignments: Assignments = None,
    size: Size = "256",
    seed: Seed = 0,
    column: ImageColumn = None,
) -> None:
    """Draw what the metrics see in one image, or any column as a map over it.

    Example: pixmetrics explain photo.jpg --map congestion -o map.pdf
    """
    pm.explain(
        image, output, id=name, map=",".join(columns or []), tiles=tiles, mask=mask, frame=frame, dpi=dpi, seed=seed,
        **keywords_of(assignments, size, column),
    )  # fmt: skip
    say([f"Wrote {output}."], sys.stderr)
