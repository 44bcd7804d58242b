"""The commands that test scores."""

from typing import Annotated

from typer import Argument, Option

import pixmetrics as pm
from pixmetrics.cli.common import By, Columns, Output, PairBy, Table, Unit, Where, check_output, deliver
from pixmetrics.core.errors import require


def compare(
    results: Annotated[list[str], Argument(metavar="A B [C]", help="Results of `score`. B is the baseline.")],
    output: Output = None,
    metrics: Columns = None,
    by: By = None,
    unit: Unit = None,
    pair_by: PairBy = None,
    where: Where = None,
    table: Table = None,
    test: Annotated[
        str, Option(metavar="brunner-munzel|rank-sum", help="rank-sum is the paper's, and assumes equal spreads.")
    ] = "brunner-munzel",
    adjust: Annotated[
        str, Option(metavar="benjamini-hochberg|bonferroni", help="How p is adjusted for the number of columns.")
    ] = "benjamini-hochberg",
    margin: Annotated[
        float | None, Option(metavar="SD", help="Also test for equivalence: that the means are under this far apart.")
    ] = None,
    percentiles: Annotated[
        bool, Option("--percentiles", help="Instead, give each image of A its percentile in B.")
    ] = False,
) -> None:
    """Compare sets of scores: effect sizes and rank tests.

    Example: pixmetrics compare scores.parquet --by label
    """
    from pixmetrics.cli.comparisons import comparison_lines
    from pixmetrics.results.reading import Result

    check_output(output, *results, *table or ())
    names = ",".join(metrics) if metrics else None
    if percentiles:
        require(len(results) == 2 and not (by or unit or pair_by), "--percentiles takes two results, and no grouping")
        require(margin is None, "--percentiles makes no test, so it takes no --margin")
        deliver(pm.percentiles(results[0], results[1], metrics=names, where=where, table=table), output)
        return
    found = pm.compare(
        *results, by=by, unit=unit, pair_by=pair_by, metrics=names, where=where, table=table, test=test, adjust=adjust,
        margin=margin,
    )  # fmt: skip
    record = Result(found).settings["comparison"]
    deliver(found, output, comparison_lines(found, record["groups"], record["test"], record["pair_test"], margin))
