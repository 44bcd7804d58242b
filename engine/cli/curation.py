"""The commands that choose from a result and summarise it."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import pixmetrics as pm
from pixmetrics.cli.common import (
    Columns,
    Output,
    Places,
    Root,
    ShardSize,
    Table,
    Unit,
    Where,
    Workers,
    check_output,
    deliver,
    say,
)
from pixmetrics.core.text import counted

if TYPE_CHECKING:
    import pyarrow as pa

_ESTIMATES = "median", "low", "high", "n"

Scores = Annotated[str, Argument(metavar="SCORES", help="A result of `score`.")]
Groups = Annotated[
    list[str] | None, Option("--by", metavar="COLUMNS", help="The columns that make the groups, with commas between.")
]
_OUTPUT_HELP = (
    "A .parquet, .csv or .mat file for the rows, or a FOLDER/ for their images too. Otherwise they are printed."
)
RowsOutput = Annotated[str | None, Option("-o", "--output", metavar="OUT", help=_OUTPUT_HELP)]


def select(
    result: Scores,
    output: RowsOutput = None,
    where: Where = None,
    top: Annotated[int | None, Option(metavar="N", help="Take the N rows with the highest values.")] = None,
    bottom: Annotated[int | None, Option(metavar="N", help="Take the N rows with the lowest values.")] = None,
    of: Annotated[str | None, Option(metavar="COLUMN", help="The column for --top or --bottom.")] = None,
    sample: Annotated[int | None, Option(metavar="N", help="Take N rows at random.")] = None,
    by: Groups = None,
    seed: Annotated[int, Option(metavar="N", help="Seeds the sample.")] = 0,
    table: Table = None,
    layout: Annotated[
        str, Option(metavar="auto|files|shards", help="With auto, files stay files, and all else becomes shards.")
    ] = "auto",
    shard_size: ShardSize = 256,
    images: Places = None,
    root: Root = None,
    workers: Workers = None,
) -> None:
    """Choose rows of a result, and copy their images.

    Example: pixmetrics select scores.parquet --where "blur < 0.5" -o sharp/
    """
    rows = pm.select(
        result, where, output, top=top, bottom=bottom, of=of, sample=sample, by=",".join(by or []), seed=seed,
        table=table, layout=layout, shard_size=shard_size, images=images or None, root=root, workers=workers,
        returning=() if output else None, progress=True,
    )  # fmt: skip
    if not output:
        deliver(rows, None)
    say([f"Chose {counted(len(rows), 'row')}."], sys.stderr)


def summary(
    result: Scores,
    output: Output = None,
    by: Groups = None,
    metrics: Columns = None,
    unit: Unit = None,
    where: Where = None,
    table: Table = None,
) -> None:
    """Count each group, and give its medians with intervals.

    Example: pixmetrics summary scores.parquet --by label -m entropy,parts
    """
    check_output(output, result, *table or ())
    names = ",".join(metrics) if metrics else None
    found = pm.summary(result, ",".join(by or []), metrics=names, unit=unit, where=where, table=table)
    deliver(found, output, _summary_lines(found, unit))


def _summary_lines(found: "pa.Table", unit: str | None) -> Iterator[str]:
    """The groups, their sizes, and for each score one cell that holds its median and interval."""
    from pixmetrics.cli.display import blocks, cell

    columns = found.to_pydict()
    names, first = list(columns), list(columns).index("n")
    keys, scores = names[:first], [name.removesuffix("_median") for name in names[first + 2 :: len(_ESTIMATES)]]
    groups = [", ".join(cell(columns[key][row]) for key in keys) or "all" for row in range(len(found))]
    cells = {", ".join(keys): groups, "n": columns["n"], "failed": columns["failed"]}
    for score in scores:
        texts = []
        for median, low, high, n in zip(*(columns[f"{score}_{end}"] for end in _ESTIMATES), strict=True):
            interval = "" if low is None else f" [{low:.4g}, {high:.4g}]"
            texts.append(None if median is None else f"{median:.4g}{interval} ({n:,})")
        cells[f"median {score}"] = texts
    yield f"Brackets hold 95% intervals. Parentheses count the {'units' if unit else 'values'} behind each median.\n"
    yield from blocks(cells)
