"""The command line. Data goes to stdout, and everything else to stderr."""

import sys
import time
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, TextIO

import typer
from typer import Argument, Option

from pixmetrics.errors import PixmetricsError, require
from pixmetrics.metrics import METRICS
from pixmetrics.settings import Settings

app = typer.Typer(
    help="Complexity, texture and segmentation metrics for many images, on the CPU or a GPU.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Device = Annotated[str, Option("--device", metavar="auto|cpu|cuda[:N]", help="auto takes CUDA where it works.")]
_METRICS_HELP = f"With commas between: default, all, {', '.join(METRICS)}, or module:name for one of your own."


@app.command()
def score(
    sources: Annotated[list[str], Argument(metavar="SOURCE", help="Image files, and folders to search.")],
    output: Annotated[
        Path | None, Option("-o", "--output", help="A .parquet, .csv or .mat file. Otherwise scores are printed.")
    ] = None,
    metrics: Annotated[list[str] | None, Option("-m", "--metrics", metavar="NAMES", help=_METRICS_HELP)] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="GROUP.NAME=VALUE", help="An option that `pixmetrics info` lists.")
    ] = None,
    size: Annotated[str, Option(metavar="N|native", help="The side to which the central square is resized.")] = "256",
    seed: Annotated[int, Option(metavar="N", help="Orders the mean shift's starts.")] = 0,
    device: Device = "auto",
    workers: Annotated[int | None, Option(metavar="N", help="Threads. The default is one for each core.")] = None,
    strict: Annotated[bool, Option("--strict", help="Exit with status 1 if any image fails.")] = False,
) -> None:
    """Score images."""
    from pixmetrics import display
    from pixmetrics.job import Job
    from pixmetrics.output import check_destination, write, write_csv

    started = time.monotonic()
    settings = Settings.of(",".join(metrics or ["default"]), options=_options(assignments or []), size=size, seed=seed)
    job = Job(sources, settings, device, workers)
    if output:
        check_destination(output)
    table = job.table(progress=True)
    if output:
        write(table, output)
    elif sys.stdout.isatty():
        _print(display.score_lines(table))
    else:
        write_csv(table, sys.stdout.buffer, mark=False)
    sys.stdout.flush()

    scored = table["error"].null_count
    closing = f"Scored {display.counted(scored, 'image')} on {job.device.kind} in {time.monotonic() - started:.1f} s"
    closing += f"; {len(table) - scored:,} failed"
    if job.source.passed_over:
        closing += f"; {display.counted(job.source.passed_over, 'other file')} passed over"
    _print([*display.problem_lines(table), f"{closing}."], sys.stderr)
    if strict and scored < len(table):
        raise typer.Exit(1)


@app.command()
def demo(device: Device = "auto") -> None:
    """Score a few generated images."""
    from pixmetrics import display
    from pixmetrics.job import Job
    from pixmetrics.synthetic import examples

    images = examples()
    job = Job(list(images.values()), Settings.of(), device, None)
    job.source.ids = list(images)
    _print(display.score_lines(job.table().drop_columns(["width", "height"])))
    _print(["\nTo score your own: pixmetrics score FOLDER -o scores.parquet"], sys.stderr)


@app.command()
def info() -> None:
    """List devices, metrics and options."""
    from pixmetrics.display import info_lines

    _print(info_lines())


def _options(assignments: list[str]) -> dict[str, dict[str, str]]:
    options: dict[str, dict[str, str]] = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        group, dot, name = key.strip().partition(".")
        require(equals and dot, f"--set takes GROUP.NAME=VALUE, such as entropy.bins=101, not {assignment!r}")
        options.setdefault(group, {})[name] = value.strip()
    return options


def _print(lines: Iterable[str], stream: TextIO | None = None) -> None:
    print(*lines, sep="\n", file=stream, flush=True)


def main() -> None:
    warnings.filterwarnings("ignore", module="PIL")  # about metadata; faults in pixels become row errors
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="pixmetrics", standalone_mode=False))
    except (PixmetricsError, OSError, typer.TyperException) as error:
        from pixmetrics.display import printable

        message = error.format_message() if hasattr(error, "format_message") else str(error)
        _print([f"pixmetrics: {printable(message)}"], sys.stderr)
        sys.exit(2)
