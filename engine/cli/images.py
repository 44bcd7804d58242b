"""The commands that read images."""

import sys
from typing import Annotated, Any

from typer import Argument, Option

from pixmetrics import api
from pixmetrics.cli.common import (
    Assignments,
    Device,
    ImageColumn,
    Keep,
    Metrics,
    Part,
    Redo,
    Scheduler,
    Seed,
    Size,
    Sources,
    Strict,
    Workers,
    close,
    deliver,
    keywords_of,
    say,
)
from pixmetrics.core.errors import IncompleteError, require
from pixmetrics.core.outcome import Outcome
from pixmetrics.pipeline.settings import Settings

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
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
    part: Part = None,
    redo: Redo = False,
    strict: Strict = False,
) -> None:
    """Score images."""
    from pixmetrics.cli import display
    from pixmetrics.pipeline.job import Job
    from pixmetrics.results.output import check_output, is_folder

    names, keywords = ",".join(metrics or ["default"]), keywords_of(assignments, size, column, keep)
    keywords["seed"] = seed
    if output and is_folder(output):
        where: dict[str, Any] = {"client": scheduler, "part": part, "device": device, "workers": workers}
        close("Scored", api.score_corpus(sources, output, names, redo=redo, progress=True, **where, **keywords), strict)
        return

    require(not (scheduler or part or redo), "--scheduler, --part and --redo need a folder as the output: -o FOLDER/")
    job = Job(sources, Settings.of(names, **keywords), device, workers, persevere=True)
    read = (source.location for source, survey in zip(job.inputs.sources, job.surveys, strict=True) if survey.rows)
    check_output(output, [*sources, *read, job.settings.codes.table])
    table = job.table(progress=True)
    deliver(table, output)
    say(display.problem_lines(table), sys.stderr)
    if job.unreadable:
        raise IncompleteError(job.unreadable)
    close(
        "Scored",
        Outcome(len(table), len(table) - table["error"].null_count, len(table), job.inputs.passed_over),
        strict,
    )


def pack(
    sources: Sources,
    output: Annotated[str, Option("-o", "--output", metavar="FOLDER", help="Where the shards go.")],
    pixels: Annotated[bool, Option("--pixels", help="Store prepared pixels, which need no decoding.")] = False,
    shard_size: Annotated[float, Option(metavar="MB", help="About the most that a shard holds.")] = 256,
    assignments: Assignments = None,
    size: Annotated[str, Option(metavar="N", help="The side of the prepared pixels.")] = "256",
    column: ImageColumn = None,
    keep: Keep = None,
    seed: Seed = 0,
    device: Annotated[str, Option("--device", metavar="auto|cpu|cuda[:N]", help="Where a generator runs.")] = "cpu",
    workers: Workers = None,
    redo: Redo = False,
    strict: Strict = False,
) -> None:
    """Copy images into Arrow shards of even size."""
    keywords = keywords_of(assignments, size, column, keep)
    keywords.update(seed=seed, device=device)
    outcome = api.pack(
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
    """Save a generator's images as PNG files."""
    keywords = keywords_of(assignments, "native", None, None)
    count = api.save_images(sources, output, seed=seed, device=device, progress=True, **keywords)
    close("Saved", Outcome(count, 0, count, 0), strict=False)


def demo(device: Device = "auto") -> None:
    """Score a few generated images."""
    from pixmetrics.cli import display
    from pixmetrics.synthetic import examples

    images = examples()
    table = api.score(images.values(), device=device).drop_columns(["width", "height"])
    say(display.table_lines(table.set_column(1, "id", [list(images)])))
    say(["\nTo score your own: pixmetrics score FOLDER -o scores.parquet"], sys.stderr)


def info() -> None:
    """List devices, metrics and options."""
    from pixmetrics.cli.display import info_lines

    say(info_lines())
