"""The command that tests images against their surrogates."""

import sys
from collections.abc import Iterator
from typing import Annotated

from typer import Option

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
    Size,
    Sources,
    Start,
    Strict,
    Table,
    Timeout,
    Unit,
    Workers,
    close,
    deliver,
    keywords_of,
    say,
)
from pixmetrics.core.errors import require

_FEW_INPUTS = 5  # whose own answers a terminal is shown unasked


def null(
    sources: Sources,
    kind: Annotated[
        str,
        Option(metavar="NAME", help="For images: phase, phase-histogram or pixels. For codes: shuffle or drift."),
    ],
    n: Annotated[int, Option("-n", "--surrogates", metavar="N", help="How many for each input.")] = 99,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="FOLDER", help="For a job that resumes, and keeps every score.")
    ] = None,
    metrics: Metrics = None,
    mask: Mask = None,
    frame: Frame = "centre",
    unit: Unit = None,
    table: Table = None,
    each: Annotated[bool, Option("--each", help="Print the answer for each input, not for the set.")] = False,
    save: Annotated[bool, Option("--save", help="Keep the surrogates' images and codes in the folder.")] = False,
    start: Start = None,
    assignments: Assignments = None,
    size: Size = "256",
    seed: Annotated[int, Option(metavar="N", help="Seeds the surrogates, the mean shift and random:N.")] = 0,
    column: ImageColumn = None,
    keep: Keep = None,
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
    """Test images against random surrogates of themselves.

    Example: pixmetrics null photos/ --kind phase -m parts,tamura -o null/
    """
    from pixmetrics.cli import display
    from pixmetrics.cli.comparisons import comparison_lines
    from pixmetrics.results.output import is_folder
    from pixmetrics.surrogates.kinds import KINDS
    from pixmetrics.surrogates.summary import TEST

    require(not output or is_folder(output), "a null run writes several tables, so it needs a folder: -o FOLDER/")
    require(output or not (save or scheduler or part or redo), "--save, --scheduler, --part and --redo need -o FOLDER/")
    keywords = keywords_of(assignments, size, column, keep)
    keywords.update(
        mask=mask, frame=frame, seed=seed, device=device, workers=workers, client=scheduler, part=part, redo=redo
    )
    keywords.update(output=output, save=save, unit=unit, start=start, root=root, timeout=timeout, dashboard=dashboard)
    result = pm.null(sources, kind, n, ",".join(metrics or ["default"]), table=table, progress=True, **keywords)

    def lines() -> Iterator[str]:
        if each or result.outcome.rows <= _FEW_INPUTS * n:
            yield from [*display.table_lines(result.summary), ""]
        if not each and result.outcome.rows > n and len(result.overall):
            yield from comparison_lines(result.overall, ["the inputs", f"their {kind} surrogates"], TEST)
            if KINDS[kind].margin.share:
                bias = "in regions" if mask else f"of about {KINDS[kind].margin.share:.0%}"
                yield f"\nThe simple difference and p allow for the surrogates' bias {bias}."

    if result.outcome.finished:
        deliver(result.summary if each else result.overall, None, lines())
        if not output:
            say(display.problem_lines(result.surrogates), sys.stderr)
    close("Scored", result.outcome, strict, "surrogate")
