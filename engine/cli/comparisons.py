"""A comparison, for people at a terminal."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pixmetrics.cli.display import blocks, cell
from pixmetrics.core.text import printable

if TYPE_CHECKING:
    import pyarrow as pa


def comparison_lines(
    table: "pa.Table", names: Sequence[str], test: str, pair_test: str = "", margin: float | None = None
) -> Iterator[str]:
    """Of the groups with these names. With more than two, ``test`` is of them all, and ``pair_test`` of each row."""
    rows = table.to_pylist()
    if len(names) == 2:
        yield from (f"{letter}: {printable(name)}" for letter, name in zip("AB", names, strict=True))
    else:
        yield f"B: {printable(names[1])}"
    yield "Positive means larger than B. A simple difference runs from −1 to +1."
    if margin:
        yield f"A small p of equivalence shows that the means are less than {margin:g} SD apart."
    if len(names) == 2:
        yield f"Brackets hold 95% intervals. p is by the {test} test."
        if test == "signed-rank":
            yield "That also weighs the sizes of the pairs' differences, so it can find more."
        yield ""
        yield from blocks({"metric": [row["metric"] for row in rows], **_columns(rows, "p")})
        return
    yield f"Brackets hold 95% intervals. Each row's p is by the {pair_test} test, and that of all by the {test} test."
    for start in range(0, len(rows), len(names) - 1):
        own = rows[start : start + len(names) - 1]
        p, adjusted = (_cells(own, "{:.2g}", key)[0] for key in ("p", "p_adjusted"))
        yield f"\n{printable(own[0]['metric'])}: for all {len(names):,} groups at once, p is {p} (adjusted, {adjusted})"
        yield from blocks({"A": [row["group_a"] for row in own], **_columns(own, "p_pair")})


def _columns(rows: list[dict[str, Any]], p: str) -> dict[str, list[str]]:
    """First the effects with their intervals, then p and the medians."""
    columns = {}
    for effect, form in ("simple_difference", "{:+.2f}"), ("median_difference", "{:+.3g}"):
        keys = effect, f"{effect}_low", f"{effect}_high"
        columns[effect.replace("_", " ")] = _cells(rows, f"{form} [{form}, {form}]", *keys)
    columns |= {"adjusted p": _cells(rows, "{:.2g}", f"{p}_adjusted"), "p": _cells(rows, "{:.2g}", p)}
    if "p_equivalent" in rows[0]:
        columns["difference in SDs"] = _cells(rows, "{:+.2f}", "standardized_difference")
        columns["adjusted p of equivalence"] = _cells(rows, "{:.2g}", "p_equivalent_adjusted")
    columns["fractional"] = _cells(rows, "{:.3g}", "fractional_difference")
    for letter in "ab":
        columns[f"median {letter.upper()} ± SE"] = _cells(rows, "{:.4g} ± {:.2g}", f"median_{letter}", f"se_{letter}")
        columns[f"n {letter.upper()}"] = _cells(rows, "{:,}", f"n_{letter}")
    return columns


def _cells(rows: list[dict[str, Any]], template: str, *keys: str) -> list[str]:
    each = ([row[key] for key in keys] for row in rows)
    return [cell(values[0]) if None in values else template.format(*values) for values in each]
