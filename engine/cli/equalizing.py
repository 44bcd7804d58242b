"""The command that gives a set of images the same lightness, histogram or spectrum."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import pixmetrics as pm
from pixmetrics.cli.common import (
    Assignments,
    Device,
    Frame,
    ImageColumn,
    Mask,
    Places,
    Root,
    Strict,
    Workers,
    close,
    options_of,
    say,
)
from pixmetrics.core.errors import require
from pixmetrics.core.outcome import Outcome

if TYPE_CHECKING:
    import pyarrow as pa

_SOURCES_HELP = "Images, shards or folders, or the rows that `match` or `select` wrote."
_METHOD_HELP = "luminance, histogram, radial or spectrum, or several with commas between. The default is histogram."
_SIZE_HELP = "The side to which the central square is resized. By default only images of mixed sizes are, to 256."
_MEANINGS = {
    "change": "how far an image's L* moved, as a root mean square",
    "correlation": "between its old and new L*",
    "faded": "the share of its pixels that lost some colour",
}


def equalize(
    sources: Annotated[list[str], Argument(metavar="SOURCE", help=_SOURCES_HELP)],
    output: Annotated[str, Option("-o", "--output", metavar="FOLDER", help="A new folder, for the PNG files.")],
    method: Annotated[list[str] | None, Option(metavar="NAMES", help=_METHOD_HELP)] = None,
    target: Annotated[
        list[str] | None, Option(metavar="IMAGES", help="Match these, or their mean, and not the set's own mean.")
    ] = None,
    mean: Annotated[float | None, Option(metavar="L*", help="The mean lightness to give, from 0 to 100.")] = None,
    sd: Annotated[float | None, Option(metavar="L*", help="The SD of lightness to give.")] = None,
    grey: Annotated[bool, Option("--grey", "--gray", help="Drop the colour.")] = False,
    mask: Mask = None,
    frame: Frame = "centre",
    background: Annotated[bool, Option("--background", help="Equalise what is outside the masks too, apart.")] = False,
    report: Annotated[
        str | None, Option(metavar="FILE", help="A .parquet, .csv or .mat file, in place of the folder's _report.csv.")
    ] = None,
    images: Places = None,
    assignments: Assignments = None,
    size: Annotated[str | None, Option(metavar="N|native", help=_SIZE_HELP)] = None,
    seed: Annotated[int, Option(metavar="N", help="Seeds the order of equal pixels.")] = 0,
    column: ImageColumn = None,
    root: Root = None,
    device: Device = "auto",
    workers: Workers = None,
    strict: Strict = False,
) -> None:
    """Give images the same lightness, histogram or spectrum.

    Example: pixmetrics equalize faces/ houses/ --method histogram,radial -o stimuli/
    """
    from pixmetrics.cli import display

    require(len(sources) == 1 or not images, "--images goes with one file of rows")
    given, outcomes = sources[0] if len(sources) == 1 else sources, list[Outcome]()
    table = pm.equalize(
        images or given, ",".join(method or ["histogram"]), rows=given if images else None, output=output,
        report=report, target=target or None, mean=mean, sd=sd, grey=grey, mask=mask, frame=frame,
        background=background, options=options_of(assignments), size=size, seed=seed,
        column=column, root=root, device=device, workers=workers, progress=True, on_finish=outcomes.append,
    )  # fmt: skip
    say(_ranges(table))
    say(display.problem_lines(table), sys.stderr)
    close("Equalised", outcomes[0], strict)


def _ranges(table: "pa.Table") -> Iterator[str]:
    """The least and the greatest of each column of the report, before and after."""
    import pyarrow.compute as pc

    from pixmetrics.cli.display import blocks

    def span(name: str) -> str | None:
        ends = pc.min_max(table[name]).as_py() if name in table.column_names else {"min": None}
        return None if ends["min"] is None else "{min:.2f} to {max:.2f}".format(**ends)

    names = [name for name in table.column_names[table.column_names.index("file") + 1 :] if "_before" not in name]
    yield from blocks(
        {"": names, "before": [span(f"{name}_before") for name in names], "after": list(map(span, names))}
    )
    yield from (f"{name} is {meaning}." for name, meaning in _MEANINGS.items() if name in names)
