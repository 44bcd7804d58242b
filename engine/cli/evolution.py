"""The commands that grow images, and test the growth."""

from typing import Annotated

from typer import Argument, Option

import pixmetrics as pm
from pixmetrics.cli.common import (
    Assignments,
    Device,
    Metrics,
    Output,
    Size,
    Start,
    Table,
    Where,
    check_output,
    close,
    deliver,
    keywords_of,
)
from pixmetrics.core.outcome import Outcome


def evolve(
    target: Annotated[
        str, Argument(metavar="TARGET", help="unit:N, an ensemble's FILE.json, a column such as parts, or module:name.")
    ],
    output: Annotated[str, Option("-o", "--output", metavar="FOLDER", help="For every generation. It resumes.")],
    generations: Annotated[int, Option(metavar="N", help="How many in all.")] = 100,
    runs: Annotated[int, Option(metavar="N", help="How many independent evolutions.")] = 1,
    minimize: Annotated[bool, Option("--minimize", help="Seek low scores.")] = False,
    best_only: Annotated[bool, Option("--best-only", help="Save only each generation's best image.")] = False,
    last: Annotated[
        int, Option(metavar="N", help="As --best-only, but gather all images of the last N generations in last/.")
    ] = 0,
    start: Start = None,
    sigma: Annotated[
        float | None, Option(metavar="SD", help="The first step. The default is 3, or 0.2 for an autoencoder.")
    ] = None,
    metrics: Metrics = None,
    assignments: Assignments = None,
    size: Size = "256",
    seed: Annotated[int, Option(metavar="N", help="Seeds the evolution.")] = 0,
    device: Device = "auto",
) -> None:
    """Grow the image that a unit, ensemble or metric favours.

    Example: pixmetrics evolve unit:1234 --generations 50 --last 3 -o unit/
    """
    keywords = keywords_of(assignments, size)
    keywords.update(seed=seed, device=device, output=output, all_images=not best_only, minimize=minimize, start=start)
    keywords.update(last=last, sigma=sigma, metrics=",".join(metrics or []))
    outcomes: list[Outcome] = []
    grown = pm.evolve(target, generations, runs, progress=True, on_finish=outcomes.append, **keywords)
    deliver(grown.success, None)
    close("Scored", outcomes[0], strict=False)


def success(
    responses: Annotated[str, Argument(metavar="TABLE", help="A table with a row for each response.")],
    output: Output = None,
    response: Annotated[str, Option(metavar="COLUMN", help="The responses.")] = "score",
    generation: Annotated[str, Option(metavar="COLUMN", help="Their generations.")] = "generation",
    run: Annotated[str | None, Option(metavar="COLUMN", help="Their runs. The default is run, if it is there.")] = None,
    reference: Annotated[str | None, Option(metavar="TABLE", help="Responses to reference images.")] = None,
    where: Where = None,
    table: Table = None,
    test: Annotated[
        str, Option(metavar="blocks|bootstrap", help="bootstrap is the paper's, and takes all blocks to be alike.")
    ] = "blocks",
    seed: Annotated[int, Option(metavar="N", help="Seeds the bootstrap.")] = 0,
) -> None:
    """Test whether an evolution raised its responses, and how soon.

    Example: pixmetrics success responses.csv --generation block --response rate --run cell
    """
    check_output(output, responses, reference, *table or ())
    found = pm.success(
        responses, response=response, generation=generation, run=run, reference=reference, where=where, table=table,
        test=test, seed=seed,
    )  # fmt: skip
    deliver(found, output)
