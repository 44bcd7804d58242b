"""The commands that look at whole sets of images: their copies, and how far apart they are."""

import sys
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from typer import Argument, Option

import pixmetrics as pm
from pixmetrics.cli.common import Device, Output, Table, Where, check_output, deliver, say
from pixmetrics.cli.networks import EMBEDDINGS, Embedding
from pixmetrics.core.text import counted, number

_READINGS = {
    "frechet": "Fréchet distance, from 0",
    "kid": "kernel distance, from about 0",
    "precision": "share of A that looks like B",
    "recall": "share of B that looks like A",
    "density": "how closely A crowds around B",
    "coverage": "share of B that has A nearby",
}


def duplicates(
    result: Annotated[str, Argument(metavar="SCORES", help="A result of `score -m hash`, or embeddings.")],
    output: Output = None,
    against: Annotated[
        str | None, Option(metavar="SCORES", help="Instead, find copies of this other result's images.")
    ] = None,
    method: Annotated[
        str, Option(metavar="auto|exact|hash|embedding", help="auto uses all that the results have.")
    ] = "auto",
    embedding: Embedding = None,
    where: Where = None,
    table: Table = None,
    device: Device = "auto",
) -> None:
    """Group exact and near copies, and mark the best to keep.

    Example: pixmetrics duplicates hashes.parquet -o copies.csv
    """
    import pyarrow.compute as pc

    from pixmetrics.cli.display import table_lines

    check_output(output, result, against, *table or ())
    found = pm.duplicates(
        result, against, method=method, embedding=embedding, where=where, table=table, device=device, progress=True
    )
    grouped = found.filter(pc.field("copies") > 0).sort_by([("group", "ascending"), ("keep", "descending")])
    shown = grouped.select(["source", "id", "group", "keep", *(["original_id"] if against else [])])
    deliver(found, output, table_lines(shown) if len(shown) else iter(()))
    copies = len(found.filter(~pc.field("keep")))
    whose = f"an image in {against}" if against else "a better one"
    say([f"Copies of {whose}: {copies:,} of {counted(len(found), 'image')}."], sys.stderr)


def distance(
    a: Annotated[str, Argument(metavar="A", help=f"{EMBEDDINGS}.")],
    b: Annotated[str, Argument(metavar="B", help="The same, for the reference set.")],
    output: Output = None,
    k: Annotated[int, Option("-k", "--nearest", metavar="N", help="How many neighbours make a neighbourhood.")] = 5,
    embedding: Embedding = None,
    seed: Annotated[int, Option(metavar="N", help="Decides how B is halved.")] = 0,
    where: Where = None,
    table: Table = None,
    device: Device = "auto",
) -> None:
    """Measure how far one set of images is from another.

    Example: pixmetrics distance samples.parquet photos.parquet
    """
    check_output(output, a, b, *table or ())
    found = pm.distance(
        a, b, k=k, embedding=embedding, seed=seed, where=where, table=table, device=device, progress=True
    )
    deliver(found, output, _distance_lines(found.to_pylist()[0]))


def _distance_lines(row: dict[str, Any]) -> Iterator[str]:
    from pixmetrics.cli.display import blocks

    if row["n_a"]:
        yield f"A has {row['n_a']:,} embeddings, and B has {row['n_b']:,}.\n"
        values, halves = (_rounded(row[name + ending] for name in _READINGS) for ending in ("", "_halves"))
        labels = [f"{name:10} {reading}" for name, reading in _READINGS.items()]
        yield from blocks({"": labels, "A against B": values, "halves of B": halves})
    if "columns" in row:
        yield "\nThe scores that differ most, by their Kolmogorov–Smirnov distance from 0 to 1:\n"
        values, halves = _rounded(row["columns_ks"]), _rounded(row["columns_ks_halves"])
        yield from blocks({"": row["columns"], "A against B": values, "halves of B": halves})


def _rounded(values: Iterable[float | None]) -> list[str | None]:
    return [None if value is None else number(value, 3) for value in values]
