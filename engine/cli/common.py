"""What the commands share."""

import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer
from typer import Argument, Option

from pixmetrics.core.errors import require
from pixmetrics.core.outcome import Outcome
from pixmetrics.metrics.builtin import KNOWN, SETS

TIMEOUT = 60  # as in Python
_STARTED = time.monotonic()
_METRICS_HELP = f"With commas between: {', '.join([*SETS, *KNOWN])}, or module:name for one of your own."

Sources = Annotated[
    list[str], Argument(metavar="SOURCE", help="Images, shards, folders or their URLs; generator codes, or random:N.")
]
Output = Annotated[
    str | None, Option("-o", "--output", metavar="OUT", help="A .parquet, .csv or .mat file. Otherwise it is printed.")
]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="GROUP.NAME=VALUE", help="An option that `pixmetrics info` lists.")
]
Size = Annotated[str, Option(metavar="N|native", help="The side to which the central square is resized.")]
ImageColumn = Annotated[str | None, Option(metavar="NAME", help="The column of images, if a table has several.")]
Keep = Annotated[list[str] | None, Option(metavar="NAMES", help="Columns to carry along, with commas between.")]
Root = Annotated[
    str | None, Option(metavar="FOLDER", help="Where paths in a shard may lead. The default is the shard's own folder.")
]
Device = Annotated[str, Option("--device", metavar="auto|cpu|cuda[:N]", help="auto takes CUDA where it works.")]
Workers = Annotated[int | None, Option(metavar="N", help="How many cores to use. The default is all.")]
Metrics = Annotated[list[str] | None, Option("-m", "--metrics", metavar="NAMES", help=_METRICS_HELP)]
Columns = Annotated[
    list[str] | None,
    Option("-m", "--metrics", metavar="NAMES", help="Metrics or columns, with commas between. The default is all."),
]
Places = Annotated[
    list[str] | None, Option(metavar="PLACE", help="A folder, shard or URL where the rows' images now are.")
]
ShardSize = Annotated[float, Option(metavar="MB", help="About the most that a shard holds.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Use this Dask cluster.")]
Part = Annotated[str | None, Option(metavar="I/N", help="Do one of N shares of the work.")]
Unit = Annotated[
    str | None, Option(metavar="COLUMN", help="Treat rows that share this, such as an experiment, as one observation.")
]
By = Annotated[str | None, Option(metavar="COLUMN", help="Divide one result into groups by this one column.")]
Where = Annotated[
    str | None, Option(metavar="CONDITION", help='Take only the rows for which this is true, as in "blur < 0.5".')
]
Table = Annotated[
    list[str] | None,
    Option("--table", metavar="FILE|PATTERN", help="Add columns: a table's by id, or from paths, as in '{label}/*'."),
]
PairBy = Annotated[
    str | None, Option(metavar="COLUMN", help="Match rows or units that share this, and test within the pairs.")
]
Mask = Annotated[
    str | None,
    Option(
        metavar="alpha|FOLDER|FILE", help="Take only a region: what is opaque, white in a mask, or in a table's shape."
    ),
]
Frame = Annotated[str, Option(metavar="centre|object", help="Crop to the central square, or to the mask's.")]
Redo = Annotated[bool, Option("--redo", help="Let a folder drop the scores of what has changed or gone.")]
Timeout = Annotated[
    float, Option(metavar="SECONDS", help="The most that one image may take, for a folder. 0 is no limit.")
]
Dashboard = Annotated[bool, Option("--dashboard", help="Work on a local Dask cluster, and show its dashboard.")]
Start = Annotated[str | None, Option(metavar="CODES", help="A file of codes to evolve from. Otherwise it is zero.")]
Strict = Annotated[bool, Option("--strict", help="Exit with status 1 if any image fails.")]
Seed = Annotated[int, Option(metavar="N", help="Seeds the mean shift, and the codes of random:N.")]


def options_of(assignments: list[str] | None) -> dict[str, dict[str, str]]:
    options: dict[str, dict[str, str]] = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        group, dot, name = key.strip().partition(".")
        require(equals and dot, f"--set takes GROUP.NAME=VALUE, such as entropy.bins=101, not {assignment!r}")
        options.setdefault(group, {})[name] = value.strip()
    return options


def keywords_of(
    assignments: list[str] | None, size: str, column: str | None = None, keep: list[str] | None = None
) -> dict[str, Any]:
    given = {"column": column, "keep": ",".join(keep or [])}  # which some commands lack
    return {"options": options_of(assignments), "size": size, **{name: value for name, value in given.items() if value}}


def check_output(output: str | None, *inputs: str | None) -> None:
    from pixmetrics.results import output as files

    files.check_output(output, inputs)


def close(verb: str, outcome: Outcome, strict: bool, noun: str = "image") -> None:
    from pixmetrics.cli.display import closing_line

    say([*outcome.cautions(), closing_line(verb, outcome, time.monotonic() - _STARTED, noun)], sys.stderr)
    if strict and outcome.failed:
        raise typer.Exit(1)


def say(lines: Iterable[str], stream: TextIO | None = None) -> None:
    print("".join(f"{line}\n" for line in lines), end="", file=stream, flush=True)


def deliver(table: Any, output: str | None, lines: Iterable[str] | None = None) -> None:
    """Write a table to its file, or print it: as CSV in a pipe, and on a terminal as a table or these lines."""
    from pixmetrics.cli.display import table_lines
    from pixmetrics.results.output import write, write_csv

    if output:
        write(table, Path(output))
    elif sys.stdout.isatty():
        say(lines or table_lines(table))
    else:
        try:
            write_csv(table, sys.stdout.buffer, mark=False)
            sys.stdout.flush()
        except BrokenPipeError:  # a reader such as head has all that it wants
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
