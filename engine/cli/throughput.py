"""The command that times this machine."""

from typing import Annotated

from typer import Argument, Option

import pixmetrics as pm
from pixmetrics.cli.common import Assignments, Device, ImageColumn, Metrics, Root, Seed, Size, Workers, keywords_of, say


def bench(
    sources: Annotated[
        list[str] | None, Argument(metavar="SOURCE", help="As for `score`. Without one, JPEG files are generated.")
    ] = None,
    outputs: Annotated[
        list[str] | None,
        Option("-o", "--output", metavar="FILE", help="Also write .json, or a .png, .pdf or .svg plot. Repeatable."),
    ] = None,
    metrics: Metrics = None,
    sample: Annotated[int, Option(metavar="N", help="The most images to time, from the start.")] = 256,
    assignments: Assignments = None,
    size: Size = "256",
    seed: Seed = 0,
    column: ImageColumn = None,
    root: Root = None,
    device: Device = "auto",
    workers: Workers = None,
) -> None:
    """Time each stage of scoring on this machine.

    Example: pixmetrics bench photos/ -m default,quality -o times.png
    """
    names, keywords = ",".join(metrics or ["default"]), keywords_of(assignments, size, column)
    keywords.update(sample=sample, seed=seed, root=root, device=device, workers=workers)
    say([str(pm.bench(sources or None, names, output=outputs or (), **keywords))])
