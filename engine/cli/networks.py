"""The commands for networks and their embeddings."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

import pixmetrics as pm
from pixmetrics.cli.common import Device, Keep, Output, Table, Where, check_output, deliver, say
from pixmetrics.core.errors import require

EMBEDDINGS = "A result of `score -m fc6`, or vectors in a table or a .npy, .npz or .mat file"
Embedding = Annotated[str | None, Option(metavar="NAME", help="The column or the layer to use, if there are several.")]

ensemble = typer.Typer(help="Choose a network's units, and score images with them.", rich_markup_mode=None)


def similar(
    images: Annotated[str, Argument(metavar="IMAGES", help=f"{EMBEDDINGS}.")],
    targets: Annotated[str, Option("--to", metavar="TARGETS", help="The same, to compare with.")],
    output: Output = None,
    measure: Annotated[str, Option(metavar="cosine|correlation", help="How two embeddings are compared.")] = "cosine",
    k: Annotated[int, Option("-k", "--nearest", metavar="N", help="Also list this many nearest targets.")] = 0,
    embedding: Embedding = None,
    where: Where = None,
    table: Table = None,
    versus: Annotated[
        str | None, Option(metavar="OTHERS", help="Instead, test IMAGES against these, by permutation.")
    ] = None,
    unit: Annotated[
        str | None, Option(metavar="COLUMN", help="In the test, keep rows that share this together.")
    ] = None,
    test: Annotated[
        str, Option(metavar="studentized|difference", help="difference is the paper's, and assumes equal spreads.")
    ] = "studentized",
    permutations: Annotated[int, Option(metavar="N", help="How many the test makes.")] = 499,
    seed: Annotated[int, Option(metavar="N", help="Seeds the test.")] = 0,
) -> None:
    """Find how similar images are to a set of targets.

    Example: pixmetrics similar patches.parquet --to photos.parquet -k 5
    """
    import pyarrow as pa

    from pixmetrics.results.reading import Result

    require(not k if versus else not unit, "--unit needs --versus, and -k cannot be used with it")
    check_output(output, images, targets, versus, *table or ())
    found = pm.similar(
        images, targets, measure=measure, k=k, embedding=embedding, where=where, table=table, progress=True
    )
    if versus:
        other = pm.similar(
            versus, targets, measure=measure, embedding=embedding, where=where, table=table, progress=True
        )
        named = Result(found, images), Result(other, versus)
        tested = pm.similarity_test(*named, unit=unit, test=test, permutations=permutations, seed=seed)
        found = pa.Table.from_pylist(
            [{"source": images, "id": f"versus {versus}", **tested._asdict()}], metadata=found.schema.metadata
        )
    deliver(found, output)


@ensemble.command()
def choose(
    targets: Annotated[str, Argument(metavar="TARGETS", help=f"{EMBEDDINGS}.")],
    contrast: Annotated[str, Argument(metavar="CONTRAST", help="The same, for the other set.")],
    output: Annotated[str, Option("-o", "--output", metavar="FILE.json", help="Where the ensemble is saved.")],
    alpha: Annotated[float, Option(metavar="P", help="The test's threshold.")] = 1e-4,
    test: Annotated[
        str, Option(metavar="both|rank-sum", help="both adds Brunner and Munzel's to the paper's rank-sum.")
    ] = "both",
    embedding: Embedding = None,
    where: Where = None,
    table: Table = None,
) -> None:
    """Save the units that prefer the targets to the contrast.

    Example: pixmetrics ensemble choose curved.parquet straight.parquet -o curvature.json
    """
    require(output.lower().endswith(".json"), "an ensemble's file must end in .json")
    chosen = pm.Ensemble.choose(
        targets, contrast, alpha=alpha, test=test, embedding=embedding, where=where, table=table
    )
    chosen.save(output)
    whose = " in {layer} of {model}".format_map(chosen.network) if chosen.network else ""
    say([f"Chose {len(chosen.units):,} of {chosen.width:,} units{whose}."], sys.stderr)


@ensemble.command()
def score(
    file: Annotated[str, Argument(metavar="FILE.json", help="A saved ensemble.")],
    images: Annotated[str, Argument(metavar="SOURCE", help="Images, or their embeddings.")],
    output: Output = None,
    model: Annotated[str | None, Option(metavar="MODULE:NAME", help="Your own module, if the units are its.")] = None,
    weights: Annotated[str | None, Option(metavar="FILE", help="The network's weights, if they have moved.")] = None,
    keep: Keep = None,
    embedding: Embedding = None,
    where: Where = None,
    table: Table = None,
    device: Device = "auto",
) -> None:
    """Give each image the mean z-score of an ensemble's units.

    Example: pixmetrics ensemble score curvature.json photos/
    """
    from pixmetrics.cli.display import problem_lines

    check_output(output, images, *table or ())
    found = pm.Ensemble.load(file).score(
        images, model=model, weights=weights, embedding=embedding, where=where, table=table, keep=",".join(keep or []),
        device=device, progress=True,
    )  # fmt: skip
    deliver(found, output)
    say(problem_lines(found), sys.stderr)


def fetch(
    models: Annotated[list[str] | None, Argument(metavar="MODEL", help="The default is alexnet and deepsim.")] = None,
) -> None:
    """Download weights ahead, for machines with no network.

    Example: pixmetrics fetch facebook/dinov2-small stabilityai/sd-vae-ft-mse
    """
    from pixmetrics.nets import weights

    weights.require_torch()
    from pixmetrics.nets.autoencoders import fetch_any

    for model in models or ["alexnet", weights.DEEPSIM]:
        say(["{}  {}".format(*fetch_any(model))])
