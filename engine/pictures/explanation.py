"""A figure of one image."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.figures import ENDINGS, save_figure
from pixmetrics.core.files import check_file
from pixmetrics.metrics.record import Metric
from pixmetrics.pictures import panels, tile_maps
from pixmetrics.pictures.lookup import look_up, mask_files
from pixmetrics.pipeline.job import Job
from pixmetrics.pipeline.settings import Options, Settings, Tiles
from pixmetrics.sources.masks import Stack
from pixmetrics.sources.rows import Rows


def explain(
    image: Any,
    output: str | Path | None = None,
    *,
    id: str | None = None,
    map: str | Metric | Sequence[str | Metric] = (),
    tiles: Tiles = None,
    mask: Any = None,
    frame: str = "centre",
    dpi: float = 250,
    options: Options = None,
    size: int | str = 256,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    column: str | None = None,
    root: str | Path | None = None,
) -> Figure:
    """Draw what each metric sees in one image, or draw chosen columns as maps over it.

    Args:
        image: Anything that :func:`pixmetrics.score` takes.
        output: A .png, .jpg, .pdf or .svg file to write.
        id: Which image, if there are several: its ``id`` in a result.
        map: Columns or metrics. Each tile is scored by itself, and is coloured by its score.
        tiles: The rows and columns of those maps. The default is 8 by 8.
        dpi: Pixels to the inch. The figure is 7.2 inches wide, as two columns of a journal are.
        mask, frame, options, size, seed, value_range, column, root: As for :func:`pixmetrics.score`.

    Returns:
        The Matplotlib figure.

    Example:
        >>> ramp = np.tile(np.arange(256, dtype=np.uint8), (256, 1))
        >>> [axes.get_title("left") for axes in pm.explain(ramp, map="luminance").axes[:2]]
        ['As scored, 256×256', 'luminance']
    """
    require(20 <= dpi <= 1200, "dpi must be from 20 to 1200")
    mapped = tile_maps.columns_of(map)
    require(mapped or tiles is None, "tiles are for a map: name its column, as in --map complexity")
    grid = tile_maps.TILES if mapped and tiles is None else tiles
    metrics = list(mapped.values()) or panels.METRICS
    settings = Settings.of(
        metrics, options, size, seed, value_range, column, (), root, mask=mask, frame=frame, tiles=grid
    )
    job = Job(image, settings, "cpu", 1, lazily=False)
    check_file(output, chain(job.inputs.files(), mask_files(mask)), (*ENDINGS, ".jpg"))
    rows = _chosen(job, id)
    with job.home.active():
        (prepared,), (scores,) = job.pipeline.pixels(rows).whole(), job.pipeline.score(rows).whole()

    if mapped:
        figure = tile_maps.draw(rows.ids[0], mapped, prepared, scores, settings)
    else:
        figure = panels.overview(rows.ids[0], {name: a[0] for name, a in (prepared | scores).items()}, settings)
    figure.set_dpi(dpi)
    if output is not None:
        save_figure(figure, output)
    return figure


def _chosen(job: Job, name: str | None) -> Rows:
    if name is None:
        require(job.total == 1, f"there are {job.total:,} images here: give one file, or choose an image with --id")
        return next(job.stream())
    if isinstance(job.settings.mask, Stack):  # its masks go by the order of all the images
        found = (one for rows in job.stream() for one in rows.each())
    else:
        found = (rows for source in job.inputs.sources for _, rows in look_up(source, {0: name}, job.settings))
    for rows in found:
        if rows.ids == [name]:
            return rows
    raise PixmetricsError(f"no image has the id {name!r}: give one from the id column of a result")
