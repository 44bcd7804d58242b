"""What ``gaze`` returns, and the folder in which it is saved."""

import contextlib
import itertools
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import pyarrow as pa
from pyarrow import feather

from pixmetrics.core.errors import require
from pixmetrics.core.figures import figure_html, write_figure
from pixmetrics.core.files import DRAFTS, atomically
from pixmetrics.results.output import write_csv
from pixmetrics.sources.base import READ_ROWS
from pixmetrics.sources.storage import is_url
from pixmetrics.tables.notebook import fields_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RECORD = "_gaze.json"
FORMAT = 1

_SHOWN = 3  # pictures in a notebook


@dataclass(frozen=True, repr=False)
class Viewing:
    trials: pa.Table
    """A row for each trial, with its viewed fixation or the ``reason`` for leaving it out."""
    fixations: pa.Table
    viewed: pa.Table
    """A row for each trial that was kept, with its ``patch`` as a PNG file."""
    control: pa.Table
    """The same rows, with patches from other photographs."""
    pictures: "dict[str, Figure]"
    """By trial."""
    settings: dict[str, object]

    def __repr__(self) -> str:
        return f"<Viewing: patches from {len(self.viewed):,} of {len(self.trials):,} trials>"

    def _repr_html_(self) -> str:
        shown = itertools.islice(self.pictures.items(), _SHOWN)
        pictures = "".join(figure_html(figure, f"Trial {name}") for name, figure in shown)
        return fields_html(self, "trials", "fixations") + pictures


def check_folder(output: str | Path, inputs: Iterable[Path]) -> list[Path]:
    """Refuse a folder unless it is new, empty or of an earlier run. Returns the files that that run wrote."""
    folder = Path(output)
    is_file = folder.is_file() or (
        folder.suffix.lower() in (".csv", ".parquet", ".mat", ".arrow") and not folder.is_dir()
    )
    require(not is_file and not is_url(str(output)), f"the output {str(output)!r} must be a local folder")
    held = [path for path in folder.iterdir() if not path.match(DRAFTS)] if folder.exists() else []
    names = []
    with contextlib.suppress(OSError, ValueError, KeyError):
        names = json.loads((folder / RECORD).read_text("utf-8"))["files"]
    require(names or not held, f"{folder} already holds files: choose a new folder")
    earlier = [path for path in held if path.name in names]
    require(not {p.resolve() for p in inputs} & {p.resolve() for p in earlier}, "the output would replace an input")
    return earlier


def save(viewing: Viewing, output: str | Path, inputs: Iterable[Path], figure_format: str) -> None:
    """No file takes its place until all are whole, so the two shards are always of one run."""
    folder, earlier = Path(output), check_folder(output, inputs)
    is_loss = not len(viewing.viewed) and any(p.name == "viewed.arrow" and len(feather.read_table(p)) for p in earlier)
    require(
        not is_loss, f"no trial has a patch, so {folder} is left as it was. The first: {viewing.trials['reason'][0]}"
    )
    pictures = {
        f"trial-{quote(name, safe='')[-200:]}.{figure_format}": figure for name, figure in viewing.pictures.items()
    }
    tables = {"trials.csv": viewing.trials, "fixations.csv": viewing.fixations}
    shards = {"viewed.arrow": viewing.viewed, "control.arrow": viewing.control}
    names = [*tables, *shards, *pictures]
    for path in (folder / name for name in names):
        require(
            path in earlier or not path.exists(), f"{path} is not from an earlier run: move it, or choose a new folder"
        )
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        files = {name: stack.enter_context(atomically(folder / name)) for name in [*names, RECORD]}
        files[RECORD].write(json.dumps({"format": FORMAT, "files": names, **viewing.settings}, indent=1).encode())
        for name, table in tables.items():
            write_csv(table, files[name])
        for name, table in shards.items():
            with pa.ipc.new_file(files[name], table.schema) as writer:
                writer.write_table(table, READ_ROWS)
        for name, figure in pictures.items():
            write_figure(figure, files[name], figure_format)
    for path in earlier:
        if path.name not in names:
            path.unlink(missing_ok=True)
