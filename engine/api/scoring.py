"""Scoring images into a table or a folder. :func:`score` describes the keywords that the others share."""

from collections.abc import Callable, Iterable
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import pyarrow as pa

from pixmetrics.core.outcome import Outcome
from pixmetrics.corpus import joining
from pixmetrics.corpus.in_place import score_in_place
from pixmetrics.corpus.pool import TIMEOUT, Pool
from pixmetrics.corpus.run import run
from pixmetrics.corpus.scores import Scores
from pixmetrics.pipeline.job import Job
from pixmetrics.pipeline.settings import MetricNames, Options, Settings, Tiles
from pixmetrics.results.facts import Facts
from pixmetrics.results.output import check_output, write
from pixmetrics.sources.chunked import is_chunked
from pixmetrics.sources.files import Files
from pixmetrics.sources.inputs import Inputs


def score(
    images: Any,
    metrics: MetricNames = None,
    *,
    output: str | Path | None = None,
    table: Any = None,
    mask: Any = None,
    frame: str = "centre",
    tiles: Tiles = None,
    options: Options = None,
    size: int | str = 256,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    column: str | None = None,
    keep: str | Iterable[str] = (),
    root: str | PathLike[str] | None = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
    skip_unreadable: bool = False,
    on_finish: Callable[[Outcome], object] | None = None,
) -> pa.Table:
    """Score images into a table. The default metrics are those of Rose et al. 2021 (doi:10.1038/s41467-021-27027-8).

    Args:
        images: A file, shard or folder (or its URL), a PIL image, a NumPy, torch or CuPy array (one image or a
            batch, with channels first or last), or an iterable of those. An iterator or a ``DataLoader`` is scored
            as it is read. A pattern or a list of paths, a data frame, a ``Dataset`` or a Dask array will also do.
        metrics: Names, or metrics made with :func:`metric`. ``"default"``, ``"standard"`` and ``"all"`` are sets.
            docs/columns.md lists them all.
        output: A .parquet, .csv or .mat file to which the table is also written.
        table: Columns to add: a table of yours, which joins by ``id``; a pattern for the images' paths, such as
            ``"{label}/*"``; ``"hive"`` for folders named as ``label=cat``; or a list of those.
        mask: Score only a region. It is ``"alpha"`` for each image's opaque part; a folder of black and white images
            that have the images' names, or one such image; a bool array, (H, W) or (N, H, W); or a table of shapes.
        frame: ``"object"`` scores the square around the region, in place of the image's central square.
        tiles: The rows and columns into which each prepared image is cut. Each tile is scored as it is, and has a row.
        options: Values by metric, such as ``{"entropy": {"bins": 101}}``. The group ``"image"`` governs decoding.
        size: The side to which each image's central square is resized, or ``"native"`` to score it whole.
        seed: Decides everything that is random, such as the order in which the mean shift visits pixels.
        value_range: The values of black and white. Pixels need it unless they are uint8, uint16 or bool.
        column: Which column of a table, or member of a loader's samples, holds the images, if several could.
        keep: Columns of the shards, such as labels, to carry into the result.
        root: The folder that paths in a shard may reach. The default is the shard's own.
        device: ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
        workers: How many cores to use. The default is all of them.
        progress: Report long work on stderr.
        skip_unreadable: List a shard that cannot be read under ``unreadable`` in the settings, rather than raise.
        on_finish: A function, which is called at the end with the job's :class:`Outcome`.

    Returns:
        A row for each image, in order: ``source``, ``id``, ``error``, ``width``, ``height`` and the scores. An
        image that cannot be read has an ``error`` and null scores. The settings are in the schema's metadata.

    Example:
        >>> white = np.full((256, 256, 3), 255, np.uint8)
        >>> pm.score(white, "luminance")["luminance"].to_pylist()
        [100.0]
    """
    settings = Settings.of(
        metrics, options, size, seed, value_range, column, keep, root, mask=mask, frame=frame, tiles=tiles
    )
    facts = Facts(table)
    if is_chunked(images):
        check_output(output, [mask, *facts.files])
        scores, outcome = score_in_place(images, settings, device, workers)
    else:
        job = Job(images, settings, device, workers, skip_unreadable=skip_unreadable)
        joining.check_early(facts, job.inputs)
        read = zip(job.inputs.sources, job.row_counts, strict=True)
        shards = (source.location for source, row_count in read if row_count.rows and not isinstance(source, Files))
        check_output(output, chain(job.inputs.named, shards, [settings.codes.table, mask], facts.files))
        scores = job.table(progress=progress)
        outcome = job.outcome(len(scores), len(scores) - scores["error"].null_count)
    try:
        scores = joining.joined(scores, facts)
    finally:  # a table that does not fit costs no work
        if output is not None:
            write(scores, Path(output))
    if on_finish:
        on_finish(outcome)
    return scores


def score_corpus(
    sources: Any,
    output: str | Path,
    metrics: MetricNames = None,
    *,
    table: Any = None,
    mask: Any = None,
    frame: str = "centre",
    tiles: Tiles = None,
    client: Any = None,
    dashboard: bool = False,
    part: str | tuple[int, int] | None = None,
    redo: bool = False,
    timeout: float = TIMEOUT,
    options: Options = None,
    size: int | str = 256,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    column: str | None = None,
    keep: str | Iterable[str] = (),
    root: str | PathLike[str] | None = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> Outcome:
    """Score files, shards and folders into a folder of Parquet files. The same call again does only what is missing.

    Args:
        sources: Files, shards and folders, or their URLs.
        output: The folder for the scores.
        metrics: As for :func:`score`.
        table: As for :func:`score`. Its columns are kept beside the parts, and every analysis reads them.
        client: A Dask client, or a scheduler's address. Without one, the work is done on this machine.
        dashboard: Work on a local Dask cluster, and print the address of its dashboard.
        part: ``(i, n)`` or ``"i/n"``, to do only one of ``n`` shares of the work.
        redo: Allow finished scores to be dropped because their image, option or metric has changed or gone.
        timeout: The seconds that one image may take. One that takes longer, or crashes its worker, gets an error.
            With 0, nothing is watched, and local work is done on this process's threads.

    Returns:
        An :class:`Outcome`, with the counts of rows and whether the job is finished.

    Raises:
        IncompleteError: After everything else is done, if a source could not be read.

    Example:
        >>> count = pm.save_images(np.zeros((3, 256, 256, 3), np.uint8), "photos/")
        >>> pm.score_corpus("photos/", "scores/", "luminance", timeout=0).written
        3
        >>> pm.score_corpus("photos/", "scores/", "luminance", timeout=0).written
        0
    """
    writer = Scores(
        Settings.of(metrics, options, size, seed, value_range, column, keep, root, mask=mask, frame=frame, tiles=tiles),
        device,
    )
    facts, pool = Facts(table), Pool(client, workers, device, timeout, dashboard)
    if facts.providers:
        joining.check_early(facts, sources := Inputs(sources, writer.settings, avoid=Path(output).resolve()))
    outcome = run(writer, sources, output, pool, share=part, redo=redo, progress=progress)
    if outcome.finished:
        joining.store(Path(output), facts)
    return outcome
