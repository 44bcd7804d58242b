"""The commands for eye traces and labels."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from typer import Argument, Option

import pixmetrics as pm
from pixmetrics.cli.common import Output, Table, Where, Workers, check_output, deliver, say
from pixmetrics.core.errors import require
from pixmetrics.core.text import counted, printable

_ROLES = "ROLE=NAME,..."
_SET = "a folder of images, a result or table with ids, or a .txt file of names"
_NAMED = 5  # trials that are named for each reason
_LISTED = 20  # labels that a terminal is shown


def gaze(
    eye: Annotated[
        str,
        Argument(metavar="EYE", help="A table of samples (trial, time, x, y) or fixations (trial, start, end, x, y)."),
    ],
    trials: Annotated[
        str,
        Argument(metavar="TRIALS", help="A table of trial, image, onset, and in degrees size, offset_x and offset_y."),
    ],
    output: Annotated[str, Option("-o", "--output", metavar="FOLDER", help="Where the patches and fixations go.")],
    y: Annotated[str, Option("--y", metavar="up|down", help="The way in which y and offset_y grow on the screen.")],
    time_unit: Annotated[str, Option(metavar="s|ms|us", help="Of all times, in both tables.")] = "s",
    per_degree: Annotated[str, Option(metavar="N|X,Y", help="How many of EYE's units, say pixels, make 1°.")] = "1",
    centre: Annotated[str, Option("--centre", "--center", metavar="X,Y", help="The screen's, in EYE's units.")] = "0,0",
    lost: Annotated[
        float | None,
        Option(metavar="N", help="What x and y read when the eye is lost. The default is 0 if --centre is elsewhere."),
    ] = None,
    eye_columns: Annotated[
        list[str] | None, Option(metavar=_ROLES, help="Your names for EYE's columns, such as x=GazeX,y=GazeY.")
    ] = None,
    trial_columns: Annotated[
        list[str] | None, Option(metavar=_ROLES, help="Likewise for TRIALS. A number serves all rows: size=15.")
    ] = None,
    images: Annotated[
        str | None, Option(metavar="FOLDER", help="Where the images are. The default is beside TRIALS.")
    ] = None,
    patch: Annotated[float, Option(metavar="DEGREES", help="The side of a patch.")] = 3,
    least_saccade: Annotated[float, Option(metavar="DEGREES", help="Smaller moves are not the first saccade.")] = 0.5,
    draw: Annotated[
        list[str] | None, Option(metavar="TRIALS", help="Which to draw, with commas between. The default is three.")
    ] = None,
    figure_format: Annotated[str, Option(metavar="png|pdf|svg", help="In which the pictures are saved.")] = "png",
    seed: Annotated[int, Option(metavar="N", help="Seeds ClusterFix and the choice of controls.")] = 0,
    workers: Workers = None,
    strict: Annotated[bool, Option("--strict", help="Exit with status 1 if any trial is left out.")] = False,
) -> None:
    """Find fixations, and cut out the viewed patches.

    Example: pixmetrics gaze eye.csv trials.csv --y up --time-unit ms -o viewing/
    """
    drawn = [name.strip() for name in ",".join(draw).split(",") if name.strip()] if draw else None
    viewing = pm.gaze(
        eye, trials, output, y=y, time_unit=time_unit, per_degree=per_degree, centre=centre, lost=lost,
        eye_columns=_names("--eye-columns", eye_columns), trial_columns=_names("--trial-columns", trial_columns),
        images=images, patch=patch, least_saccade=least_saccade, draw=drawn, figure_format=figure_format, seed=seed,
        workers=workers, progress=True,
    )  # fmt: skip
    kept, total = len(viewing.viewed), len(viewing.trials)
    say(map(printable, _reason_lines(viewing.trials)), sys.stderr)
    clues = "trials.csv and the pictures" if viewing.pictures else "trials.csv"
    require(kept, f"no trial has a patch: see {clues} in {output}")
    closing = f"Found {counted(len(viewing.fixations), 'fixation')}, and cut patches from {kept:,} of"
    advice = f" Look at the pictures in {output} before you score them." if viewing.pictures else ""
    say([printable(f"{closing} {counted(total, 'trial')}.{advice}")], sys.stderr)
    if strict and kept < total:
        raise typer.Exit(1)


def _reason_lines(trials: Any) -> Iterator[str]:
    causes = defaultdict(list)
    for row in trials.filter(trials["reason"].is_valid()).to_pylist():
        cause, _, details = row["reason"].partition(": ")
        causes[cause].append(f"  trial {row['trial']}: {details}")
    for cause, lines in causes.items():
        yield from [f"{counted(len(lines), 'trial')} left out, {cause}", *lines[:_NAMED]]
        if len(lines) > _NAMED:
            yield f"  … and {len(lines) - _NAMED:,} more, in trials.csv"


def labels(
    file: Annotated[str, Argument(metavar="LABELS", help="A result of `score -m labels`, JSON, or a table.")],
    chosen: Annotated[str, Argument(metavar="IMAGES", help=f"The chosen images: {_SET}.")],
    output: Output = None,
    among: Annotated[
        str | None, Option(metavar="IMAGES", help="Those that could have been chosen. The default is all in LABELS.")
    ] = None,
    versus: Annotated[str | None, Option(metavar="OTHERS", help="Instead, contrast IMAGES with these.")] = None,
    test: Annotated[
        str, Option(metavar="fisher|chi2", help="For --versus. chi2 is the paper's, and is wrong for rare labels.")
    ] = "fisher",
    hierarchy: Annotated[
        str | None, Option(metavar="FILE", help="Test these categories of labels: YAML, JSON or a table.")
    ] = None,
    least_score: Annotated[float | None, Option(metavar="N", help="Ignore labels that score below this.")] = None,
    alpha: Annotated[float, Option(metavar="P", help="The threshold for p_adjusted.")] = 0.05,
    columns: Annotated[
        list[str] | None, Option(metavar=_ROLES, help="Your names for the image, label and score columns of LABELS.")
    ] = None,
    id_column: Annotated[
        str | None, Option(metavar="NAME", help="The column that names a set's images, such as nearest_id.")
    ] = None,
    where: Where = None,
    table: Table = None,
) -> None:
    """Find the labels that mark a set of images.

    Example: pixmetrics labels labels.parquet chosen/
    """
    from pixmetrics.cli.display import table_lines

    require(not (among and versus), "--among is for enrichment, and cannot be used with --versus")
    check_output(output, file, chosen, among, versus, hierarchy, *table or ())
    keywords: dict[str, Any] = {"hierarchy": hierarchy, "least_score": least_score, "alpha": alpha}
    keywords.update(columns=_names("--columns", columns), id_column=id_column, where=where, table=table)
    if versus:
        tested = pm.category_contrast(file, chosen, versus, test=test, **keywords)
    else:
        tested = pm.label_enrichment(file, chosen, among=among, **keywords)
    first = tested[:_LISTED].drop_columns([name for name in tested.column_names if name.startswith("n_")])
    rest = [f"… and {len(tested) - _LISTED:,} more, which -o writes too"] if len(tested) > _LISTED else []
    deliver(tested, output, [*table_lines(first), *rest])
    found, verb = sum(tested["significant"].to_pylist()), "Different" if versus else "Enriched"
    say([f"{verb}: {found:,} of {len(tested):,} {'categories' if hierarchy else 'labels'}, at {alpha:g}."], sys.stderr)


def _names(flag: str, assignments: list[str] | None) -> dict[str, str]:
    """A name may hold commas, since only one before ROLE= divides."""
    names = {}
    for assignment in (part for text in assignments or [] for part in re.split(r",(?=\s*\w+\s*=)", text)):
        role, equals, name = assignment.partition("=")
        require(equals, f"{flag} takes {_ROLES}, not {assignment!r}")
        names[role.strip()] = name.strip()
    return names
