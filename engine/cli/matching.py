"""The command that chooses matched sets."""

import sys
from typing import TYPE_CHECKING, Annotated

from typer import Option

import pixmetrics as pm
from pixmetrics.cli.common import Table, Where, deliver, say
from pixmetrics.cli.curation import Groups, RowsOutput, Scores
from pixmetrics.core.text import number

if TYPE_CHECKING:
    from pixmetrics.stimuli.matching_result import Match


def match(
    result: Scores,
    by: Groups = None,
    on: Annotated[
        list[str] | None, Option(metavar="NAMES", help="The metrics or columns to match, with commas between.")
    ] = None,
    n: Annotated[
        int | None,
        Option("-n", "--count", metavar="N", help="Rows in each group. The default is as many as can be matched."),
    ] = None,
    output: RowsOutput = None,
    differ: Annotated[
        str | None, Option(metavar="COLUMN", help="Instead of --by, make groups that are high and low in this column.")
    ] = None,
    levels: Annotated[int, Option(metavar="N", help="How many groups --differ makes.")] = 2,
    pairs: Annotated[bool, Option("--pairs", help="Give each row a close partner in every other group.")] = False,
    tolerance: Annotated[float, Option(metavar="SD", help="The most by which two groups' means may differ.")] = 0.1,
    caliper: Annotated[float, Option(metavar="SD", help="The most by which partners may differ, with --pairs.")] = 0.5,
    margin: Annotated[float, Option(metavar="SD", help="The margin of the equivalence tests.")] = 0.5,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same sets.")] = 0,
    where: Where = None,
    table: Table = None,
    balance: Annotated[
        str | None, Option(metavar="FILE", help="A .parquet, .csv or .mat file for the balance table.")
    ] = None,
    figure: Annotated[str | None, Option(metavar="FILE", help="A .png, .pdf or .svg file for its figure.")] = None,
) -> None:
    """Choose sets of images that are alike in some scores.

    Example: pixmetrics match scores.parquet --by kind --on luminance,contrast -n 60 -o sets.csv
    """
    from pixmetrics.cli.display import blocks

    found = pm.match(
        result, ",".join(by or []), ",".join(on or []), n, differ=differ, levels=levels, pairs=pairs,
        tolerance=tolerance, caliper=caliper, margin=margin, seed=seed, where=where, table=table, output=output,
        balance=balance, figure=figure, progress=True,
    )  # fmt: skip
    if not output:
        deliver(found.rows, None)
    say([*([] if balance else [*_legend(found), "", *blocks(_cells(found)), ""]), *found.summary()], sys.stderr)


def _legend(found: "Match") -> list[str]:
    return [
        "Before and after: how many SDs apart the groups' means are. Gap: how unlike their distributions are, 0 to 1.",
        f"A small p shows that the means are equivalent, to within {found.settings['margin']:g} SD.",
    ]


def _cells(found: "Match") -> dict[str, list[str]]:
    """The balance table for reading, column by column."""
    rows = found.balance.to_pylist()

    def each(key: str, form: str) -> list[str]:
        return ["-" if row[key] is None else format(row[key], form) for row in rows]

    cells = {
        "metric": each("metric", ""),
        "role": ["still differs" if r["role"] == "unmatched" and r["differs"] else r["role"] for r in rows],
        "before": each("before", ".2f"),
        "after": each("after", ".3f"),
        "gap": each("gap", ".2f"),
        "p equivalent": each("p_equivalent", ".2g"),
    }
    if found.settings["pairs"]:
        cells["partners apart"] = [number(row["within_pairs"], 2) for row in rows]
    for name in found.settings["groups"]:
        pairs = ((row[f"mean_{name}"], row[f"sd_{name}"]) for row in rows)
        cells[f"{name}: mean ± SD"] = [f"{number(mean)} ± {number(sd, 2)}" for mean, sd in pairs]
    return cells
