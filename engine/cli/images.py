"""The commands that read images."""

import sys
from typing import Annotated

from typer import Argument, Option

import pixmetrics as pm
from pixmetrics.cli.common import (
    TIMEOUT,
    Assignments,
    Dashboard,
    Device,
    Frame,
    ImageColumn,
    Keep,
    Mask,
    Metrics,
    Part,
    Redo,
    Root,
    Scheduler,
    Seed,
    ShardSize,
    Size,
    Sources,
    Strict,
    Table,
    Timeout,
    Workers,
    close,
    deliver,
    keywords_of,
    say,
)
from pixmetrics.core.errors import IncompleteError, require
from pixmetrics.core.outcome import Outcome

_OUTPUT_HELP = "A .parquet, .csv or .mat file, or a FOLDER/ for a job that resumes. Otherwise scores are printed."


def score(
    sources: Sources,
    output: Annotated[str | None, Option("-o", "--output", metavar="OUT", help=_OUTPUT_HELP)] = None,
    metrics: Metrics = None,
    assignments: Assignments = None,
    size: Size = "256",
    seed: Seed = 0,
    column: ImageColumn = None,
    keep: Keep = None,
    table: Table = None,
    mask: Mask = None,
    frame: Frame = "centre",
    tiles: Annotated[str | None, Option(metavar="ROWSxCOLUMNS", help="Score each tile by itself, as in 4x4.")] = None,
    root: Root = None,
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
    dashboard: Dashboard = False,
    part: Part = None,
    redo: Redo = False,
    timeout: Timeout = TIMEOUT,
    strict: Strict = False,
) -> None:
    """Score images.

    Example: pixmetrics score photos/ -m default,quality -o scores.parquet
    """
    from pixmetrics.cli import display
    from pixmetrics.results.output import is_folder
    from pixmetrics.results.provenance import Provenance

    names, keywords = ",".join(metrics or ["default"]), keywords_of(assignments, size, column, keep)
    keywords.update(table=table, seed=seed, root=root, device=device, workers=workers, progress=True)
    keywords.update(mask=mask, frame=frame, tiles=tiles)
    noun = "tile" if tiles else "image"
    if output and is_folder(output):
        keywords.update(client=scheduler, dashboard=dashboard, part=part, redo=redo, timeout=timeout)
        close("Scored", pm.score_corpus(sources, output, names, **keywords), strict, noun)
        return

    is_plain = not (scheduler or dashboard or part or redo) and timeout == TIMEOUT
    require(is_plain, "--scheduler, --dashboard, --part, --redo and --timeout need a folder as the output: -o FOLDER/")
    outcomes: list[Outcome] = []
    scores = pm.score(
        sources, names, output=output or None, skip_unreadable=True, on_finish=outcomes.append, **keywords
    )
    if not output:
        deliver(scores, None)
    say(display.problem_lines(scores), sys.stderr)
    if unreadable := Provenance.of(scores.schema).get("unreadable"):
        raise IncompleteError(unreadable)
    close("Scored", outcomes[0], strict, noun)


def pack(
    sources: Sources,
    output: Annotated[str, Option("-o", "--output", metavar="FOLDER", help="Where the shards go.")],
    pixels: Annotated[bool, Option("--pixels", help="Store prepared pixels, which need no decoding.")] = False,
    shard_size: ShardSize = 256,
    assignments: Assignments = None,
    size: Annotated[str, Option(metavar="N", help="The side of the prepared pixels.")] = "256",
    column: ImageColumn = None,
    keep: Keep = None,
    root: Root = None,
    seed: Seed = 0,
    device: Annotated[str, Option("--device", metavar="auto|cpu|cuda[:N]", help="Where a generator runs.")] = "cpu",
    workers: Workers = None,
    redo: Redo = False,
    timeout: Timeout = TIMEOUT,
    strict: Strict = False,
) -> None:
    """Copy images into Arrow shards of even size.

    Example: pixmetrics pack photos/ -o shards/
    """
    keywords = keywords_of(assignments, size, column, keep)
    keywords.update(seed=seed, root=root, device=device, timeout=timeout)
    outcome = pm.pack(
        sources, output, pixels=pixels, shard_size=shard_size, redo=redo, workers=workers, progress=True, **keywords
    )
    close("Packed", outcome, strict)


def generate(
    sources: Annotated[list[str], Argument(metavar="CODES", help="Files of codes, or random:N.")],
    output: Annotated[str, Option("-o", "--output", metavar="FOLDER", help="A new folder for the images.")],
    assignments: Assignments = None,
    seed: Annotated[int, Option(metavar="N", help="Seeds the codes of random:N.")] = 0,
    device: Device = "auto",
) -> None:
    """Save a generator's images as PNG files.

    Example: pixmetrics generate random:8 --set codes.generator=stabilityai/sd-vae-ft-mse -o samples/
    """
    keywords = keywords_of(assignments, "native")
    count = pm.save_images(sources, output, seed=seed, device=device, progress=True, **keywords)
    close("Saved", Outcome(count, 0, count, 0), strict=False)


def demo(device: Device = "auto") -> None:
    """Score a few generated images.

    Example: pixmetrics demo
    """
    from pixmetrics.cli import display
    from pixmetrics.synthetic import examples

    images = examples()
    table = pm.score(images.values(), device=device).drop_columns(["width", "height"])
    say(display.table_lines(table.set_column(1, "id", [list(images)])))
    say(["\nTo score your own: pixmetrics score FOLDER -o scores.parquet"], sys.stderr)


def info(
    name: Annotated[str | None, Argument(metavar="NAME", help="A metric or a column to describe.")] = None,
) -> None:
    """List devices, metrics and options, or say what one score means.

    Example: pixmetrics info coarseness
    """
    from pixmetrics.cli.display import info_lines, meaning_lines

    say(info_lines() if name is None else meaning_lines(name))
