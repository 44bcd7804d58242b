"""What ``bench`` measured, as text, JSON and a plot."""

import dataclasses
import html
import json
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pixmetrics import __version__
from pixmetrics.core import figures
from pixmetrics.core.colours import FAINT, INK, PALETTE
from pixmetrics.core.files import atomically, check_file
from pixmetrics.core.text import counted, number, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ENDINGS = (".json", *figures.ENDINGS)
_COLOURS = {"stage": PALETTE[0], "metric": PALETTE[5], "limit": PALETTE[1], "whole": INK}


@dataclass(frozen=True)
class Rates:
    """Rates are in images a second, on all workers, and memory is in bytes."""

    source: str
    images: int
    """How many were timed. Those that ``failed`` are not among them."""
    failed: int
    device: str
    hardware: str
    workers: int
    settings: dict[str, Any]
    stages: dict[str, float]
    """Those of reading, decoding, generating, preparing, copying and scoring that the job has, each run alone."""
    metrics: dict[str, float]
    """Each run alone. They share planes such as L*, so scoring takes less time than their sum."""
    whole: float
    peak_memory: int
    gpu_memory: int | None

    @property
    def limit(self) -> str:
        """The slowest stage."""
        return min(self.stages, key=self.stages.__getitem__)

    @property
    def seconds_for_a_million(self) -> float:
        """The whole job was timed on files that the system had cached, so reading them may be slower still."""
        return 1e6 / min(self.whole, self.stages.get("reading", self.whole))

    def record(self) -> dict[str, Any]:
        """Plain data, as the JSON file holds it."""
        derived = {"limit": self.limit, "seconds_for_a_million": self.seconds_for_a_million}
        return {"version": __version__, **dataclasses.asdict(self), **derived}

    def save(self, output: str | Path) -> None:
        """Write JSON or a plot, by the file's ending."""
        check_file(output, (), ENDINGS)
        if Path(output).suffix.lower() == ".json":
            with atomically(Path(output)) as file:
                file.write(json.dumps(self.record(), indent=2, default=str).encode() + b"\n")
        else:
            figures.save_figure(self.figure(), output)

    def __str__(self) -> str:
        rows = [("", "images a second", "ms an image", "")]
        for name, rate, kind in self._rows():
            label = f"  {name}" if kind == "metric" else name
            rows.append((label, number(rate), f"{1e3 / rate:.3f}", "limit" if kind == "limit" else ""))
        width = max(len(row[0]) for row in rows)
        table = [f"{name:{width}}  {rate:>15}  {time:>11}  {note}".rstrip() for name, rate, time, note in rows]
        return "\n".join([self._heading(), "", *table, "", *self._findings()])

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def figure(self) -> "Figure":
        """A bar for the time of each stage, each metric and the whole."""
        names, rates, kinds = zip(*self._rows(), strict=True)
        figure = figures.new_figure(height=1.1 + 0.2 * len(names))
        axes = figure.subplots()
        bars = axes.barh(range(len(names)), [1e3 / rate for rate in rates], 0.7, color=[_COLOURS[k] for k in kinds])
        axes.bar_label(bars, [f"{number(rate)} a second" for rate in rates], padding=4)
        axes.set_yticks(range(len(names)), [figures.drawable(name) for name in names])
        for label, kind in zip(axes.get_yticklabels(), kinds, strict=True):
            label.set(color=FAINT if kind == "metric" else INK, weight="normal" if kind == "metric" else "bold")
        axes.set(xlabel="ms an image", xlim=(0, 1.25e3 / min(rates)), ylim=(len(names) - 0.4, -0.6))
        axes.tick_params(axis="y", length=0)
        figure.suptitle(
            textwrap.fill(figures.drawable(self._heading(), 1000), 95), x=0.01, ha="left", size=9, color=INK
        )
        figure.supxlabel(" ".join(self._findings()), x=0.01, ha="left", size=7, color=FAINT)
        return figure

    def _rows(self) -> Iterator[tuple[str, float, str]]:
        yield from ((name, rate, "limit" if name == self.limit else "stage") for name, rate in self.stages.items())
        yield from ((printable(name), rate, "metric") for name, rate in self.metrics.items())
        yield "whole job", self.whole, "whole"

    def _heading(self) -> str:
        failed = f" ({self.failed:,} more failed)" if self.failed else ""
        machine = f"{self.device} ({self.hardware}) with {counted(self.workers, 'worker')}"
        return f"{counted(self.images, 'image')}{failed} from {printable(self.source)}, on {machine}"

    def _findings(self) -> Iterator[str]:
        yield f"The limit is {self.limit}."
        on_gpu = "" if self.gpu_memory is None else f", and {self.gpu_memory / 1e6:,.0f} MB on the GPU"
        yield f"Peak memory is {self.peak_memory / 1e6:,.0f} MB{on_gpu}."
        yield f"A million images would take {_duration(self.seconds_for_a_million)}."


def _duration(seconds: float) -> str:
    units = {"days": 86_400, "hours": 3600, "minutes": 60}
    unit = next((name for name, length in units.items() if seconds >= 2 * length), "seconds")
    return f"{number(seconds / units.get(unit, 1), 2)} {unit}"
