"""The commands for neurons' and units' responses."""

import sys
from typing import Annotated

from typer import Argument, Option

import pixmetrics as pm
from pixmetrics.cli.common import Device, Output, Table, Unit, Where, Workers, check_output, deliver, say
from pixmetrics.core.text import counted, printable

_Figure = Annotated[str | None, Option(metavar="FILE", help="Draw a figure, as .png, .pdf or .svg.")]
_Test = Annotated[
    str, Option(metavar="auto|anova", help="auto allows for skewed responses. anova is the plain F test.")
]
_Permutations = Annotated[int, Option(metavar="N", help="How many a test makes.")]
_Seed = Annotated[int, Option(metavar="N", help="Seeds all that is random.")]


def receptive_field(
    responses: Annotated[str, Argument(metavar="RESPONSES", help="A row for each trial: site, x, y and response.")],
    output: Output = None,
    where: Where = None,
    alpha: Annotated[float, Option(metavar="P", help="Fit the sites whose adjusted p is at most this.")] = 0.01,
    test: _Test = "auto",
    figure: _Figure = None,
) -> None:
    """Fit each site's receptive field.

    Example: pixmetrics receptive-field mapping.csv -o fields.csv --figure fields.png
    """
    check_output(output, responses)
    deliver(pm.receptive_field(responses, where=where, alpha=alpha, test=test, figure=figure), output)


def field_mask(
    fields: Annotated[str, Argument(metavar="FIELDS", help="What receptive-field wrote.")],
    extent: Annotated[str, Option(metavar="SIDE|W,H", help="How large the images were shown, in the fields' units.")],
    center: Annotated[str, Option(metavar="X,Y", help="Where their middle was shown. y points up.")] = "0,0",
    site: Annotated[str | None, Option(metavar="NAME", help="Which site, if there are several.")] = None,
    sds: Annotated[float, Option(metavar="N", help="How many SDs of the field the mask reaches.")] = 2,
    output: Output = None,
) -> None:
    """Turn a site's receptive field into a mask for scoring.

    Example: pixmetrics field-mask fields.csv --site 12 --extent 6 --center 2,-1 -o mask.csv
    """
    check_output(output, fields)
    deliver(pm.field_mask(fields, site, extent=extent, center=center, sds=sds), output)


def selectivity(
    responses: Annotated[str, Argument(metavar="RESPONSES", help="A row for each trial: site, id and response.")],
    output: Output = None,
    orientation: Annotated[
        str | None, Option(metavar="COLUMN", help="Test the tuning to this column of angles, in degrees.")
    ] = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Contrast the two sets of images that this names.")] = None,
    where: Where = None,
    table: Table = None,
    test: _Test = "auto",
    permutations: _Permutations = 999,
    seed: _Seed = 0,
    figure: _Figure = None,
) -> None:
    """Test whether each site tells images or orientations apart.

    Example: pixmetrics selectivity responses.csv --table gabors/gabors.csv --orientation orientation
    """
    tables = [responses, *(table or ())]
    check_output(output, *tables)
    found = pm.selectivity(
        tables, orientation=orientation, by=by, where=where, test=test, permutations=permutations, seed=seed,
        figure=figure,
    )  # fmt: skip
    deliver(found, output)


def relate(
    result: Annotated[str, Argument(metavar="RESULT", help="A result of `score`.")],
    responses: Annotated[
        str | None, Argument(metavar="[RESPONSES]", help="A row for each trial: site, id and response.")
    ] = None,
    output: Output = None,
    metrics: Annotated[
        list[str] | None,
        Option("-m", "--metrics", metavar="NAMES", help="Metrics or columns, with commas between. The default is all."),
    ] = None,
    embedding: Annotated[
        str | None, Option(metavar="COLUMN", help="Instead, give the representational similarity to these vectors.")
    ] = None,
    trend: Annotated[
        str | None, Option(metavar="COLUMN", help="Instead, test each score's trend over this, such as generation.")
    ] = None,
    unit: Unit = None,
    where: Where = None,
    table: Table = None,
    permutations: _Permutations = 999,
    seed: _Seed = 0,
    figure: _Figure = None,
    workers: Workers = None,
) -> None:
    """Find which scores explain each site's responses, or change over generations.

    Example: pixmetrics relate scores.parquet responses.csv -o sites.csv --figure sites.png
    """
    tables = [*filter(None, [responses]), *(table or ())]
    check_output(output, result, *tables)
    found = pm.relate(
        result, tables, metrics=",".join(metrics) if metrics else None, embedding=embedding, trend=trend, unit=unit,
        where=where, permutations=permutations, seed=seed, figure=figure, workers=workers,
    )  # fmt: skip
    deliver(found, output)


def probe(
    stimuli: Annotated[str, Argument(metavar="grid|gabors", help="Flashed patches, or Gabors at twelve angles.")],
    layer: Annotated[str, Option(metavar="NAME", help="The layer to read.")],
    output: Output = None,
    model: Annotated[str, Option(metavar="NAME", help="The network, as for fc6.model.")] = "alexnet",
    channels: Annotated[str | None, Option(metavar="N,N", help="The units to read. The default is all.")] = None,
    position: Annotated[str, Option(metavar="center|mean|ROW,COLUMN", help="Where to read them.")] = "center",
    weights: Annotated[str | None, Option(metavar="FILE", help="Otherwise the published ones are fetched.")] = None,
    size: Annotated[int, Option(metavar="N", help="The side of the images, in pixels.")] = 224,
    patch: Annotated[int, Option(metavar="N", help="The side of a flashed patch, in pixels.")] = 12,
    step: Annotated[int, Option(metavar="N", help="The distance between places, in pixels.")] = 12,
    seed: _Seed = 0,
    device: Device = "auto",
    workers: Workers = None,
) -> None:
    """Show probes to a network's units, for receptive-field or selectivity.

    Example: pixmetrics probe grid --model timm/resnet18.a1_in1k --layer layer2 -o mapping.csv
    """
    check_output(output, weights)
    found = pm.probe(
        stimuli, model=model, layer=layer, channels=channels, position=position, weights=weights, size=size,
        patch=patch, step=step, seed=seed, device=device, workers=workers,
    )  # fmt: skip
    deliver(found, output)


def gabors(
    output: Annotated[str, Option("-o", "--output", metavar="FOLDER", help="A new folder for them and their table.")],
    kinds: Annotated[
        str, Argument(metavar="[KINDS]", help="straight, curved or radial, with commas between.")
    ] = "straight",
    orientations: Annotated[
        str, Option(metavar="DEGREES", help="Of the stripes, anticlockwise from horizontal.")
    ] = "0,30,60,90,120,150",
    cycles: Annotated[str, Option(metavar="NUMBERS", help="Across the image's side.")] = "6",
    phases: Annotated[str, Option(metavar="DEGREES", help="With 0, the middle is light.")] = "0",
    sds: Annotated[str, Option(metavar="NUMBERS", help="Of the window, as shares of the side.")] = "0.15",
    curvatures: Annotated[str, Option(metavar="NUMBERS", help="The side over a curved stripe's radius.")] = "-4,4",
    contrasts: Annotated[str, Option(metavar="NUMBERS", help="From 0 to 1.")] = "1",
    size: Annotated[int, Option(metavar="N", help="The side, in pixels.")] = 256,
) -> None:
    """Make Gabor patches, one for each combination of the values given.

    Example: pixmetrics gabors straight,curved --cycles 4,8 -o gabors
    """
    made = pm.gabors(
        kinds, output, orientations=orientations, cycles=cycles, phases=phases, sds=sds, curvatures=curvatures,
        contrasts=contrasts, size=size,
    )  # fmt: skip
    say([printable(f"Wrote {counted(len(made.table), 'image')} and gabors.csv to {output}.")], sys.stderr)
