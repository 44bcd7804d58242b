"""Tables and summaries for people at a terminal."""

import dataclasses
import shutil
import textwrap
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from pixmetrics import __version__
from pixmetrics.core.errors import PixmetricsError
from pixmetrics.core.outcome import Outcome
from pixmetrics.core.text import counted, printable
from pixmetrics.core.threads import cores
from pixmetrics.metrics.builtin import DEFAULT, KNOWN, SETS
from pixmetrics.pipeline import devices
from pixmetrics.pipeline.choice import choose
from pixmetrics.pipeline.settings import GROUPS

if TYPE_CHECKING:
    import pyarrow as pa


def cell(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(cell, value))
    return "-" if value is None else f"{value:.5g}" if isinstance(value, float) else printable(str(value))


def _aligned(cells: Sequence[str], *, right: bool = False) -> list[str]:
    width = max(map(cell_len, cells))
    return [" " * (width - cell_len(c)) + c if right else c + " " * (width - cell_len(c)) for c in cells]


def table_lines(table: "pa.Table") -> Iterator[str]:
    """A table's values beside its ids, or else beside its first column."""
    is_shown = (f for f in table.schema if not str(f.type).startswith("list") or f.name.startswith("nearest_"))
    columns = {f.name: table[f.name].to_pylist() for f in is_shown if f.name not in ("error", "nearest_source")}
    if "source" in columns and "id" in columns:
        sources, ids = columns.pop("source"), columns.pop("id")
        paths = (f"{source.rstrip('/')}/{name}" for source, name in zip(sources, ids, strict=True))
        columns = {"id": list(paths) if len(set(sources)) > 1 else ids, **columns}
    return blocks(columns)


def blocks(columns: dict[str, list[Any]]) -> Iterator[str]:
    """As many blocks of columns as the terminal needs. Each repeats the first column."""
    cells = ([printable(name), *map(cell, values)] for name, values in columns.items())
    block = labels = _aligned(next(cells))
    for column in (_aligned(column, right=True) for column in cells):
        if block is not labels and cell_len(block[0]) + 2 + len(column[0]) > shutil.get_terminal_size().columns:
            yield from [*block, ""]
            block = labels
        block = [f"{line}  {text}" for line, text in zip(block, column, strict=True)]
    yield from block


def problem_lines(table: "pa.Table") -> Iterator[str]:
    """The first failed rows, and why any scored rows have nulls."""
    failed = table["error"].is_valid()
    count = len(table) - table["error"].null_count
    for row in table.filter(failed).slice(0, 5).to_pylist() if count else []:
        yield printable(f"{row['source'].rstrip('/')}/{row['id']}: {row['error']}")
    if count > 5:
        yield f"… and {count - 5:,} more failures"
    for field in table.schema:
        if b"null_if" in (field.metadata or {}) and (nulls := table[field.name].null_count - count):
            yield f"{field.name} is null for {counted(nulls, 'image')}: {field.metadata[b'null_if'].decode()}"


def closing_line(verb: str, outcome: Outcome, seconds: float, noun: str) -> str:
    clauses = [
        f"{verb} {counted(outcome.rows - outcome.failed, noun)} in {seconds:.1f} s",
        f"{outcome.failed:,} failed",
    ]
    if outcome.rows > outcome.written:
        clauses.append(f"{outcome.rows - outcome.written:,} came from other runs")
    if outcome.repeated:
        clauses.append(f"{counted(outcome.repeated, 'repeated file')} read once")
    if outcome.passed_over:
        clauses.append(f"{counted(outcome.passed_over, 'other file')} passed over")
    if not outcome.finished:
        clauses.append("other shares remain")
    return "; ".join(clauses) + "."


def info_lines() -> Iterator[str]:
    yield f"pixmetrics {__version__}\n\nDevices"
    yield f"  cpu     {devices.CPU.hardware}, {counted(cores(), 'core')}"
    if obstacle := devices.cuda_obstacle():
        yield f"  cuda    not in use: {obstacle}"
    for gpu in [] if obstacle else devices.gpus():
        try:
            yield f"  cuda:{gpu.index}  {choose(f'cuda:{gpu.index}').hardware}, agrees with the CPU"
        except PixmetricsError as error:
            yield f"  cuda:{gpu.index}  not in use: {error}"

    yield "\nMetrics, for -m (* marks the default set; a cost is a multiple of the time of luminance)"
    for name, metric in zip(_aligned(list(KNOWN)), KNOWN.values(), strict=True):
        cost = f" Cost: {metric.cost:g}." if metric.cost else ""
        yield f"{'*' if metric in DEFAULT else ' '} {name}  {metric.description}{cost}"
        yield f"  {' ' * len(name)}  columns: {', '.join(column.name for column in metric.columns)}"

    yield "\nSets of metrics, for -m"
    for name, members in zip(_aligned(list(SETS)), SETS.values(), strict=True):
        yield f"  {name}  {', '.join(metric.name for metric in members)}"

    yield "\nOptions, for --set, with their defaults"
    groups: dict[str, Any] = {m.name: m.options for m in KNOWN.values() if m.options} | GROUPS
    fields = {
        f"{g}.{f.name}={str(f.default).lower()}": f for g, kind in groups.items() for f in dataclasses.fields(kind)
    }
    for name, field in zip(_aligned(list(fields)), fields.values(), strict=True):
        yield f"  {name}  {field.metadata['description']}"
    yield "\nTo learn what a metric or a column means: pixmetrics info NAME"


def meaning_lines(name: str) -> Iterator[str]:
    from pixmetrics.metrics.meanings import described

    width = max(40, min(100, shutil.get_terminal_size().columns))
    for number, (column, facts) in enumerate(described(name)):
        yield f"\n{column}" if number else column
        for heading, words in zip(_aligned(list(facts)), facts.values(), strict=True):
            yield from textwrap.wrap(
                words, width, initial_indent=f"  {heading}  ", subsequent_indent=" " * (len(heading) + 4),
                break_long_words=False, break_on_hyphens=False,
            )  # fmt: skip
