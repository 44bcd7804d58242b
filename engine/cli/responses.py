"""The commands for neurons' and units' responses."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import pixmetrics as pm
from pixmetrics.cli.common import Columns, Device, Output, Table, Unit, Where, Workers, check_output, deliver, say
from pixmetrics.core.errors import require
from pixmetrics.core.figures import check_figure
from pixmetrics.core.text import counted, printable

if TYPE_CHECKING:
    import pyarrow as pa

_Responses = Annotated[str | None, Argument(metavar="[RESPONSES]", help="A row for each trial: site, id and response.")]
_Figure = Annotated[str | None, Option(metavar="FILE", help="Draw a figure, as .png, .pdf or .svg.")]
_Test = Annotated[
    str, Option(metavar="auto|anova", help="auto allows for skewed responses. anova is the plain F test.")
]
_Permutations = Annotated[int, Option(metavar="N", help="How many a test makes.")]
_Seed = Annotated[int, Option(metavar="N", help="Seeds all that is random.")]
_Wide = Annotated[
    str | None, Option(metavar="COLUMNS", help="If several columns hold responses, which, as in 'unit*'.")
]
_Model = Annotated[str | None, Option(metavar="NAME", help="Instead of reading responses, probe this network.")]
_Layer = Annotated[str | None, Option(metavar="NAME", help="The network's layer, whose channels are the sites.")]
_Position = Annotated[str, Option(metavar="centre|mean|ROW,COLUMN", help="Where the channels are read.")]
_Weights = Annotated[str | None, Option(metavar="FILE", help="The network's. Otherwise they are fetched.")]


def receptive_field(
    responses: Annotated[
        str | None, Argument(metavar="[RESPONSES]", help="A row for each trial: site, x, y and response.")
    ] = None,
    output: Output = None,
    where: Where = None,
    table: Table = None,
    wide: _Wide = None,
    alpha: Annotated[float, Option(metavar="P", help="Fit the sites whose adjusted p is at most this.")] = 0.01,
    test: _Test = "auto",
    figure: _Figure = None,
    save_masks: Annotated[
        str | None, Option(metavar="FOLDER", help="Write each field to a new folder, as a file for score --mask.")
    ] = None,
    extent: Annotated[
        str | None, Option(metavar="SIDE|W,H", help="For masks: how large the images were shown, in units of x.")
    ] = None,
    centre: Annotated[
        str, Option("--centre", "--center", metavar="X,Y", help="For masks: where their middle was shown.")
    ] = "0,0",
    model: _Model = None,
    layer: _Layer = None,
    position: _Position = "centre",
    weights: _Weights = None,
    step: Annotated[int, Option(metavar="N", help="The side of a patch that the network is shown, in pixels.")] = 12,
    device: Device = "auto",
) -> None:
    """Fit each site's receptive field.

    Example: pixmetrics receptive-field mapping.csv -o fields.csv --figure fields.png
    """
    check_output(output, responses, weights, *(table or ()))
    check_figure(figure)
    trials = _trials(responses, "grid", model, layer, position=position, weights=weights, step=step, device=device)
    found = pm.receptive_field(
        [trials, *(table or ())], where=where, wide=wide, alpha=alpha, test=test, figure=figure, save_masks=save_masks,
        extent=extent, centre=centre,
    )  # fmt: skip
    deliver(found, output)


def selectivity(
    responses: _Responses = None,
    output: Output = None,
    orientation: Annotated[
        str | None, Option(metavar="COLUMN", help="Test the tuning to this column of angles, in degrees.")
    ] = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Contrast the two sets of images that this names.")] = None,
    where: Where = None,
    table: Table = None,
    wide: _Wide = None,
    test: _Test = "auto",
    permutations: _Permutations = 999,
    seed: _Seed = 0,
    figure: _Figure = None,
    model: _Model = None,
    layer: _Layer = None,
    position: _Position = "centre",
    weights: _Weights = None,
    device: Device = "auto",
) -> None:
    """Test whether each site tells images or orientations apart.

    Example: pixmetrics selectivity responses.csv --table gabors/gabors.csv --orientation orientation
    """
    check_output(output, responses, weights, *(table or ()))
    check_figure(figure)
    trials = _trials(responses, "gabors", model, layer, position=position, weights=weights, device=device)
    found = pm.selectivity(
        [trials, *(table or ())], orientation="orientation" if model else orientation, by=by, where=where, test=test,
        wide=wide, permutations=permutations, seed=seed, figure=figure,
    )  # fmt: skip
    deliver(found, output)


def _trials(responses: str | None, stimuli: str, model: str | None, layer: str | None, **keywords: Any) -> Any:
    """The table that was named, or else a network's responses to these probes."""
    is_clear = not (model or layer) if responses else model and layer
    require(is_clear, "give either a table of responses, or a network's --model and --layer")
    return responses or pm.probe(stimuli, model=model, layer=str(layer), **keywords)


def relate(
    result: Annotated[str, Argument(metavar="RESULT", help="A result of `score`.")],
    responses: _Responses = None,
    output: Output = None,
    metrics: Columns = None,
    embedding: Annotated[
        str | None, Option(metavar="COLUMN", help="Instead, give the representational similarity to these vectors.")
    ] = None,
    trend: Annotated[
        str | None, Option(metavar="COLUMN", help="Instead, test each score's trend over this, such as generation.")
    ] = None,
    unit: Unit = None,
    where: Where = None,
    table: Table = None,
    wide: _Wide = None,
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
        where=where, wide=wide, permutations=permutations, seed=seed, figure=figure, workers=workers,
    )  # fmt: skip
    deliver(found, output, _fit_lines(found) if "r2" in found.column_names else None)


def _fit_lines(found: "pa.Table") -> Iterator[str]:
    """Each site's fit, and in place of two columns for every score, the few scores that it needs most."""
    from pixmetrics.cli.display import blocks

    scores = [name.removeprefix("share_") for name in found.column_names if name.startswith("share_")]

    def needed(row: dict[str, Any]) -> str | None:
        if row["p_adjusted"] is None or row["p_adjusted"] > 0.05 or (row["r2"] or 0) <= 0:
            return None
        best = sorted(((row[f"share_{name}"] or 0, name) for name in scores), reverse=True)[:3]
        cells = (
            f"{name} {'↑' if row[f'slope_{name}'] > 0 else '↓'} {fall:.2f}" for fall, name in best if fall >= 0.005
        )
        return ", ".join(cells) or "no one score"

    fits = found.drop_columns([f"{kind}_{name}" for kind in ("share", "slope") for name in scores])
    yield "r2 is the share of variance that the scores predict in held-out images, and ceiling is the most it could be."
    yield "For sites with an adjusted p up to 0.05: how far r2 falls without a score, and ↑ if responses rise with it."
    yield "-o writes the share and the slope of every score.\n"
    yield from blocks(fits.to_pydict() | {"scores needed most": list(map(needed, found.to_pylist()))})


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
