"""The command line. Data goes to stdout, and everything else to stderr."""

import io
import os
import sys
import time
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer
from typer import Argument, Option

from pixmetrics import api
from pixmetrics.errors import IncompleteError, PixmetricsError, one_line, require
from pixmetrics.metrics import METRICS
from pixmetrics.outcome import Outcome
from pixmetrics.settings import Settings

_STARTED = time.monotonic()
_INTERRUPTED = 130

app = typer.Typer(
    help="Complexity, texture and segmentation metrics for many images, on the CPU or a GPU.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_METRICS_HELP = f"With commas between: default, all, {', '.join(METRICS)}, or module:name for one of your own."
_OUTPUT_HELP = "A .parquet, .csv or .mat file, or a FOLDER/ for a job that resumes. Otherwise scores are printed."

Sources = Annotated[list[str], Argument(metavar="SOURCE", help="Images, shards and folders, or their URLs.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="GROUP.NAME=VALUE", help="An option that `pixmetrics info` lists.")
]
Size = Annotated[str, Option(metavar="N|native", help="The side to which the central square is resized.")]
ImageColumn = Annotated[str | None, Option(metavar="NAME", help="The column of images, if a table has several.")]
Keep = Annotated[list[str] | None, Option(metavar="NAMES", help="Columns to carry along, with commas between.")]
Device = Annotated[str, Option("--device", metavar="auto|cpu|cuda[:N]", help="auto takes CUDA where it works.")]
Workers = Annotated[int | None, Option(metavar="N", help="How many cores to use. The default is all.")]
Redo = Annotated[bool, Option("--redo", help="Let a folder lose the rows of sources that have changed or gone.")]
Strict = Annotated[bool, Option("--strict", help="Exit with status 1 if any image fails.")]


@app.command()
def score(
    sources: Sources,
    output: Annotated[str | None, Option("-o", "--output", metavar="OUT", help=_OUTPUT_HELP)] = None,
    metrics: Annotated[list[str] | None, Option("-m", "--metrics", metavar="NAMES", help=_METRICS_HELP)] = None,
    assignments: Assignments = None,
    size: Size = "256",
    seed: Annotated[int, Option(metavar="N", help="Orders the mean shift's starts.")] = 0,
    column: ImageColumn = None,
    keep: Keep = None,
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Use this Dask cluster.")] = None,
    part: Annotated[str | None, Option(metavar="I/N", help="Do one of N shares of the work.")] = None,
    redo: Redo = False,
    strict: Strict = False,
) -> None:
    """Score images."""
    from pixmetrics import display
    from pixmetrics.job import Job
    from pixmetrics.output import check_destination, is_folder, write, write_csv

    names, keywords = ",".join(metrics or ["default"]), _keywords(assignments, size, column, keep)
    keywords["seed"] = seed
    if output and is_folder(output):
        where: dict[str, Any] = {"client": scheduler, "part": part, "device": device, "workers": workers}
        _close(
            "Scored", api.score_corpus(sources, output, names, redo=redo, progress=True, **where, **keywords), strict
        )
        return

    require(not (scheduler or part or redo), "--scheduler, --part and --redo need a folder as the output: -o FOLDER/")
    if output:
        check_destination(output)
    job = Job(sources, Settings.of(names, **keywords), device, workers, persevere=True)
    table = job.table(progress=True)
    if output:
        write(table, Path(output))
    elif sys.stdout.isatty():
        _print(display.score_lines(table))
    else:
        write_csv(table, sys.stdout.buffer, mark=False)
    sys.stdout.flush()
    _print(display.problem_lines(table), sys.stderr)
    if job.unreadable:
        raise IncompleteError(job.unreadable)
    _close(
        "Scored",
        Outcome(len(table), len(table) - table["error"].null_count, len(table), job.inputs.passed_over),
        strict,
    )


@app.command()
def pack(
    sources: Sources,
    output: Annotated[str, Option("-o", "--output", metavar="FOLDER", help="Where the shards go.")],
    pixels: Annotated[bool, Option("--pixels", help="Store prepared pixels, which need no decoding.")] = False,
    shard_size: Annotated[float, Option(metavar="MB", help="About the most that a shard holds.")] = 256,
    assignments: Assignments = None,
    size: Annotated[str, Option(metavar="N", help="The side of the prepared pixels.")] = "256",
    column: ImageColumn = None,
    keep: Keep = None,
    workers: Workers = None,
    redo: Redo = False,
    strict: Strict = False,
) -> None:
    """Copy images into Arrow shards of even size."""
    keywords = _keywords(assignments, size, column, keep)
    outcome = api.pack(
        sources, output, pixels=pixels, shard_size=shard_size, redo=redo, workers=workers, progress=True, **keywords
    )
    _close("Packed", outcome, strict)


@app.command()
def demo(device: Device = "auto") -> None:
    """Score a few generated images."""
    from pixmetrics import display
    from pixmetrics.synthetic import examples

    images = examples()
    table = api.score(images.values(), device=device).drop_columns(["width", "height"])
    _print(display.score_lines(table.set_column(1, "id", [list(images)])))
    _print(["\nTo score your own: pixmetrics score FOLDER -o scores.parquet"], sys.stderr)


@app.command()
def info() -> None:
    """List devices, metrics and options."""
    from pixmetrics.display import info_lines

    _print(info_lines())


def _keywords(assignments: list[str] | None, size: str, column: str | None, keep: list[str] | None) -> dict[str, Any]:
    options: dict[str, dict[str, str]] = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        group, dot, name = key.strip().partition(".")
        require(equals and dot, f"--set takes GROUP.NAME=VALUE, such as entropy.bins=101, not {assignment!r}")
        options.setdefault(group, {})[name] = value.strip()
    return {"options": options, "size": size, "column": column, "keep": ",".join(keep or [])}


def _close(verb: str, outcome: Outcome, strict: bool) -> None:
    from pixmetrics.display import closing_line

    _print([closing_line(verb, outcome, time.monotonic() - _STARTED)], sys.stderr)
    if strict and outcome.failed:
        raise typer.Exit(1)


def _print(lines: Iterable[str], stream: TextIO | None = None) -> None:
    print("".join(f"{line}\n" for line in lines), end="", file=stream, flush=True)


def main() -> None:
    warnings.filterwarnings("ignore", module="PIL")  # about metadata; faults in pixels become row errors
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="pixmetrics", standalone_mode=False)
    except (PixmetricsError, OSError, MemoryError, typer.TyperException) as error:
        from pixmetrics.display import printable

        if isinstance(error, IncompleteError):
            lines, status = [*error.reasons, "pixmetrics: the job is incomplete. All else was done."], 3
        elif isinstance(error, MemoryError):
            lines, status = [f"pixmetrics: out of memory ({one_line(error)}): try fewer --workers"], 2
        else:
            lines, status = [f"pixmetrics: {getattr(error, 'format_message', error.__str__)()}"], 2
        _print(map(printable, lines), sys.stderr)
    if status == _INTERRUPTED:
        os._exit(status)  # without waiting for threads to finish work that is no longer wanted
    sys.exit(status)
