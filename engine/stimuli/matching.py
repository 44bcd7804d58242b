"""Choosing sets of images that are alike in some of their scores."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.figures import check_figure, check_not_scored, save_figure
from pixmetrics.core.text import counted, listed, warn
from pixmetrics.curation.groups import By, names_in
from pixmetrics.curation.select import rows_of, sources_of
from pixmetrics.kernels.team import Array
from pixmetrics.results.facts import Facts
from pixmetrics.results.output import check_output, is_folder, write
from pixmetrics.results.provenance import Provenance
from pixmetrics.results.reading import Result
from pixmetrics.statistics.comparable import shared_columns
from pixmetrics.statistics.equivalence import check_margin
from pixmetrics.statistics.observations import has_tiles, images_of
from pixmetrics.stimuli.matching_balance import MATCHED, UNMATCHED, VARIED, balance_of
from pixmetrics.stimuli.matching_pool import MOST_GROUPS, groups_by, levels_of
from pixmetrics.stimuli.matching_result import Match
from pixmetrics.stimuli.matching_search import FEWEST, Attempt, Search


def match(
    result: Any,
    by: By = None,
    on: str | Iterable[str] = (),
    n: int | None = None,
    *,
    differ: str | None = None,
    levels: int = 2,
    pairs: bool = False,
    tolerance: float = 0.1,
    caliper: float = 0.5,
    margin: float = 0.5,
    seed: int = 0,
    where: str | None = None,
    table: Any = None,
    output: str | Path | None = None,
    balance: str | Path | None = None,
    figure: str | Path | None = None,
    progress: bool = False,
) -> Match:
    """Choose n rows from each group, so that the groups are alike in some columns: in means and in distributions.

    Args:
        result: A result of scoring: a table, a file or a folder.
        by: The column, or columns, whose values make the groups.
        on: The metrics or columns to match. Rows that failed, or lack one of these, are left out.
        n: How many rows each group gets. The default is as many as can be matched.
        differ, levels: Instead of ``by``, make this many groups that differ in this column. Two come from its highest
            and its lowest third. The rows get a column ``level``.
        pairs: Match row by row, so that each has a close partner in every other group. The rows get a column ``pair``.
        tolerance: The most SDs by which two groups' means may differ. They are usually much closer.
        caliper: With ``pairs``, the most SDs by which partners may differ in any column.
        margin: In SDs, for the equivalence tests. It does not change what is chosen.
        seed: The same seed gives the same rows.
        where, table: A condition that rows must pass, and further columns for them, as docs/curation.md describes.
        output: A .parquet, .csv or .mat file for the rows, or a folder for the rows and their images.
        balance, figure: A file for the balance table, and a .png, .pdf or .svg file for its figure.
        progress: Whether to report long copying on stderr.

    Returns:
        The chosen ``rows``, and their ``balance``: a row for each column, as docs/matching.md lists.

    Raises:
        PixmetricsError: If no match of n rows is found. It says what n does match.

    Example:
        >>> pool = {"kind": list("aaaabbbb"), "x": [1, 4, 5, 6, 4, 5, 6, 9]}
        >>> found = pm.match(pool, by="kind", on="x", n=3)
        >>> found.rows["x"].to_pylist(), found.balance["after"].to_pylist()
        ([4, 5, 6, 4, 5, 6], [0.0])
    """
    names, on = names_in(by), names_in(on)
    require(bool(names) != bool(differ), "match needs either --by, for groups that exist, or --differ, to make them")
    require(on, "name the columns to match with --on")
    require(n is None or (isinstance(n, int | np.integer) and n >= FEWEST), f"n is a whole number, at least {FEWEST}")
    require(isinstance(levels, int) and 2 <= levels <= MOST_GROUPS, f"there can be 2 to {MOST_GROUPS} levels")
    require(differ or levels == 2, "--levels goes with --differ")
    require(pairs or caliper == 0.5, "--caliper goes with --pairs")
    require(isinstance(seed, int | np.integer) and seed >= 0, "the seed is a whole number, at least 0")
    for name, value in ("tolerance", tolerance), ("caliper", caliper), ("margin", margin):
        check_margin(value, name)
    facts, wants_images = Facts(table), output is not None and is_folder(str(output))
    given = Result.of(result, where=where, table=None if table is None else facts)
    _check_outputs(chain([result], facts.files, sources_of(given)), output, balance, figure)
    if figure and given.find("id"):
        check_not_scored(figure, sources_of(given), given.text("id").to_pylist())

    if has_tiles(given):
        cure = "score without --tiles, or take one tile of each with --where"
        require(np.bincount(images_of(given)).max(initial=0) < 2, f"match needs one row for each image: {cure}")
    roles = _roles(given, names, on, differ)
    columns = [column for column, role in roles.items() if role == MATCHED]
    values, pools = _pools(given, names, roles, levels)
    search = Search(values, list(pools.values()), tolerance, caliper if pairs else None, seed)
    chosen = _found(search, n, columns, pools).rows

    count, added = chosen.shape[1], dict[str, pa.Array]()
    if differ:
        added["level"] = pa.array(np.repeat(list(pools), count))
    if pairs:
        added["pair"] = pa.array(np.tile(np.arange(1, count + 1), len(pools)))
    record = {
        "by": names, "on": columns, "n": count, "differ": differ, "groups": list(pools), "pairs": pairs,
        "tolerance": tolerance, "caliper": caliper if pairs else None, "margin": margin, "seed": seed, "where": where,
    }  # fmt: skip
    rows = _rows(given, chosen.ravel(), added, record)
    report = balance_of(given, roles, pools, chosen, margin, paired=pairs)
    drawn = {c: given.numbers(c) for c, role in roles.items() if role == VARIED}
    drawn.update(zip(columns, values.T, strict=True))
    found = Match.of(rows, Provenance.new(match=record).mark(report), drawn, list(pools.values()), chosen)

    if wants_images and output is not None:
        from pixmetrics.curation.copying import copy_images

        copy_images(given, rows, output, progress=progress)
    for content, path in (rows, None if wants_images else output), (found.balance, balance):
        if path is not None:
            write(content, Path(path))
    if figure is not None:
        save_figure(found.figure(), figure)
    return found


def _check_outputs(
    inputs: Iterable[Any], output: str | Path | None, balance: str | Path | None, figure: str | Path | None
) -> None:
    paths = [Path(path).resolve() for path in (output, balance, figure) if path is not None]
    require(len(set(paths)) == len(paths), "the rows and the balance table need a file each")
    if output is not None and is_folder(str(output)):
        require(
            not any(path.is_relative_to(paths[0]) for path in paths[1:]),
            f"{output} is for the images alone: write the balance table and the figure beside it",
        )
        output = None
    inputs = list(inputs) if any(path.is_file() for path in paths) else []
    check_output(output, inputs)
    check_output(balance, inputs)
    check_figure(figure, inputs)


def _roles(result: Result, by: list[str], on: list[str], differ: str | None) -> dict[str, str]:
    """The part that each column plays: first those that were named, and then every other score."""
    varied, matched = _columns(result, [differ] if differ else []), _columns(result, on)
    require(len(varied) < 2, f"--differ takes one column, and {differ} has {len(varied)}")
    for name in [*varied, *map(result.find, by)]:
        require(name not in matched, f"the groups cannot both differ in {name} and match in it: take it out of --on")
    others = [column for column in result.measures if column not in (*result.kept, *map(result.find, by), "pair")]
    named = dict.fromkeys(varied, VARIED) | dict.fromkeys(matched, MATCHED)
    return named | {column: UNMATCHED for column in others if column not in named}


def _columns(result: Result, names: list[str]) -> list[str]:
    """A name that is both a column and a metric, as luminance is, means that column alone."""
    each = ([own] if (own := result.find(name)) else shared_columns([result], [name]) for name in names)
    return list(dict.fromkeys(chain.from_iterable(each)))


def _pools(result: Result, by: list[str], roles: dict[str, str], levels: int) -> tuple[Array, dict[str, Array]]:
    """Every row's values in the matched columns, and each group's rows that can be chosen."""
    needed = {column: result.numbers(column) for column, role in roles.items() if role != UNMATCHED}
    usable = ~result.failed()
    if not usable.all():
        warn(f"Failed rows left out of {result.name}: {(~usable).sum():,}.")
    for column, values in needed.items():
        if (is_missing := usable & np.isnan(values)).any():
            warn(f"Rows left out for want of a value of {column}: {is_missing.sum():,}.")
        usable &= ~is_missing
    require(usable.any(), f"no row of {result.name} has values of {listed(list(needed))}")
    pools = groups_by(result, by, usable) if by else levels_of(needed.pop(next(iter(needed))), levels, usable)
    for name, rows in pools.items():
        cure = "leave it out with --where" if by else "there are too few rows, or too few distinct values"
        require(len(rows) >= FEWEST, f"the group {name!r} has {counted(len(rows), 'usable row')}: {cure}")
    return np.column_stack(list(needed.values())), pools


def _found(search: Search, n: int | None, columns: list[str], pools: dict[str, Array]) -> Attempt:
    """The match, or else an error that says what stands in its way."""
    if n is not None and n > search.most:
        cause = f"{min(pools, key=lambda name: len(pools[name]))!r} has only {search.most:,} usable rows"
    elif (attempt := search.attempt(n or search.most)).is_match:
        return attempt
    elif attempt.rows.shape[1] < (n or search.most):
        cause = f"the number with partners within {search.caliper:g} SD is {attempt.rows.shape[1]:,}"
    elif attempt.differences.max() > search.tolerance:
        worst = attempt.differences.argmax()
        cause = f"the means of {columns[worst]} stay {attempt.differences[worst]:.2g} SD apart"
    else:
        cause = f"the distributions of {columns[attempt.gaps.argmax()]} stay unlike"
    largest = search.largest(min(n or search.most, search.most + 1))
    if largest and n is None:
        return largest
    limits = "--caliper or --tolerance" if search.caliper else "--tolerance"
    cure = f"match on fewer columns, raise {limits}, or add images"
    offer = (
        f"An n of {largest.rows.shape[1]:,} does match. For more, {cure}"
        if largest
        else f"No smaller n matches either: {cure}"
    )
    raise PixmetricsError(f"found no match of {n or search.most:,} rows a group, as {cause}. {offer}")


def _rows(result: Result, chosen: Array, added: dict[str, pa.Array], record: dict[str, Any]) -> pa.Table:
    """In this order, with the added columns last. A column that had one of their names gives way."""
    narrowed = result.only(np.bincount(chosen, minlength=result.count()) > 0)
    rows = rows_of(narrowed, result.schema.names).take(chosen.argsort().argsort())
    joined = result.settings.get("joined", [])
    for name, column in added.items():
        while (old := Result(rows).find(name)) is not None:
            new = f"input_{old}"
            while new in rows.column_names:
                new = f"input_{new}"
            rows, joined = rows.rename_columns({old: new}), [new if c == old else c for c in joined]
        rows, joined = rows.append_column(name, column), [*joined, name]
    selection = [*result.settings.get("selection", []), record]
    return rows.replace_schema_metadata(
        result.metadata(selection=selection, joined=joined) if result.settings else None
    )
