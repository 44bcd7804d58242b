"""The figures of analyses of responses."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.colours import FAINT, INK, PALETTE, RULE
from pixmetrics.core.figures import ONE_COLUMN, TWO_COLUMNS, drawable, new_figure
from pixmetrics.core.text import number
from pixmetrics.kernels.team import Array
from pixmetrics.responses.trends import Course
from pixmetrics.responses.trials import Cells
from pixmetrics.statistics.samples import LEVEL

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SITES, _COLUMNS = 12, 20  # the most that get a panel or a line of their own


def _panels(count: int, height: float, across: int = 4) -> tuple["Figure", list[Any]]:
    """As even a grid as will hold that many."""
    rows = math.ceil(count / across)
    columns = math.ceil(count / rows)
    figure = new_figure(min(TWO_COLUMNS, ONE_COLUMN * columns), height * rows + 0.3)
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _label(figure: "Figure", across: str, up: str) -> None:
    figure.supxlabel(across, fontsize=8, color=INK)
    figure.supylabel(up, fontsize=8, color=INK)


def _numbers(table: pa.Table, *names: str) -> Array:
    return np.array([table[name].to_numpy() for name in names], float)


def _p(p: float | None, name: str = "adj. p") -> str:
    if p is None:
        return "no test"
    return f"{name} < 0.001" if p < 0.001 else f"{name} = {p:.2g}"


def _examples(strengths: Array, most: int) -> Array:
    """Sites evenly spread from the strongest to the weakest. Those with NaN are taken only if all have it."""
    order = np.argsort(-strengths, kind="stable")[: np.count_nonzero(~np.isnan(strengths)) or None]
    return np.asarray(order[np.linspace(0, len(order) - 1, min(most, len(order))).round().astype(int)])


def _site(row: dict[str, Any]) -> str:
    return f"Site {drawable(row['site'], 14)}"


def trends(table: pa.Table, courses: dict[str, list[Course]], over: str) -> "Figure":
    """Each unit's course, and their median wherever half of them have a value."""
    from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

    rows = [row for row in table.to_pylist() if row["units"]]
    figure, panels = _panels(len(rows), 2.2 if len(rows) < 3 else 1.6)
    for panel, row in zip(panels, rows, strict=True):
        own = courses[row["metric"]]
        for course in own:
            panel.plot(course.steps, course.medians, color=FAINT, alpha=0.35, linewidth=0.5)
        steps, medians = np.concatenate([course[:2] for course in own], axis=1)
        levels, counts = np.unique(steps, return_counts=True)
        usual = levels[2 * counts >= len(own)]
        points = [(level, np.median(medians[steps == level])) for level in usual]
        if not len(usual) or (end := np.median([course.steps[-1] for course in own])) > usual[-1]:
            points.append((end if len(usual) else levels[-1], row["last"]))
        panel.plot(*zip(*points, strict=True), linewidth=1.6, marker="o" if len(points) < 15 else "", markersize=3)
        gaps = np.diff([step for step, _ in points])
        if levels[0] > 0 and len(gaps) and gaps.max() > 5 * gaps.min():
            panel.set_xscale("log")
            panel.xaxis.set(major_locator=LogLocator(subs=(1, 3)), minor_formatter=NullFormatter())
            panel.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        panel.set_title(f"\N{GREEK SMALL LETTER RHO} = {number(row['rho'], 2)}, {_p(row['p_adjusted'])}", fontsize=7)
        panel.set(xlabel=drawable(over), ylabel=drawable(row["metric"], 24))
    return figure


def relations(table: pa.Table) -> "Figure":
    """Each site's R² against its ceiling, or else its rank, and the shares of the columns that matter most."""
    names = [name for name in table.column_names if name.startswith("share_")]
    figure = new_figure(TWO_COLUMNS, max(2.8, 0.8 + 0.15 * min(len(names), _COLUMNS)))
    left, right = figure.subplots(1, 2)
    r2, ceiling, p = _numbers(table, "r2", "ceiling", "p_adjusted")
    is_found, is_fitted = p <= LEVEL, ~np.isnan(r2)
    has_ceiling = is_fitted.any() and not np.isnan(ceiling[is_fitted]).any()  # or some sites would have no dot
    across = ceiling if has_ceiling else np.argsort(-r2).argsort() + 1
    for chosen, colour, words in (is_found, PALETTE[0], f"≤ {LEVEL}"), (p > LEVEL, FAINT, f"> {LEVEL}"):
        label = f"adjusted p {words} ({chosen.sum():,})"
        left.scatter(across[chosen], r2[chosen], 10, colour, alpha=0.7, linewidths=0, label=label, clip_on=False)
    left.axhline(0, color=RULE, linewidth=0.6, zorder=0)
    if has_ceiling:
        left.plot([0, 1], [0, 1], color=RULE, linewidth=0.6, zorder=0)
    left.set(xlabel="Noise ceiling" if has_ceiling else "Site, by rank", ylabel="Cross-validated R²")
    left.legend(loc="upper left" if has_ceiling else "upper right", handletextpad=0)
    left.set_title("Each site")

    shares = _numbers(table, *names)[:, is_found if is_found.any() else is_fitted]
    order = np.argsort(-shares.sum(axis=1))[:_COLUMNS]
    offsets = np.random.default_rng(0).uniform(-0.25, 0.25, shares.shape[1])
    for place, own in enumerate(shares[order] if shares.size else []):
        right.scatter(own, place + offsets, 5, PALETTE[0] if is_found.any() else FAINT, alpha=0.5, linewidths=0)
        right.plot([own.mean()] * 2, [place - 0.35, place + 0.35], color=INK, linewidth=1.2)
    right.axvline(0, color=RULE, linewidth=0.6, zorder=0)
    right.set_yticks(range(len(order)), [drawable(names[k].removeprefix("share_"), 24) for k in order])
    right.set(xlabel="Own share of R², and its mean", ylim=(len(order) - 0.5, -0.5))
    which = "Each column" if len(order) == len(names) else f"The top {len(order)} of {len(names)} columns"
    right.set_title(f"{which}, at {'explained' if is_found.any() else 'all'} sites")
    return figure


def similarity(table: pa.Table, embedded: Array, recorded: Array) -> "Figure":
    """The two distances of each pair of images."""
    (row,), (figure, (panel,)) = table.to_pylist(), _panels(1, 2.6)
    cells = panel.hexbin(embedded, recorded, gridsize=int(np.clip(row["n"] / 3, 8, 50)), cmap="Blues", mincnt=1, vmin=0)
    cells.set(edgecolor="face", linewidth=0.1)
    figure.colorbar(cells, label="Pairs of images")
    panel.set(xlabel=f"Distance in {drawable(row['embedding'])} (1 − r)", ylabel="Distance in responses (1 − r)")
    panel.set_title(f"\N{GREEK SMALL LETTER RHO} = {number(row['rho'], 2)}, {_p(row['p'], 'p')}")
    return figure


def fields(table: pa.Table, cells: Cells, places: Array) -> "Figure":
    """The maps of some sites with their fields at 1 and 2 SD, and then all the fields at 1 SD."""
    from matplotlib.patches import Ellipse

    def outline(panel: Any, row: dict[str, Any], sds: float, **style: Any) -> None:
        if row["x"] is not None:
            sides = 2 * sds * row["sd_major"], 2 * sds * row["sd_minor"]
            panel.add_patch(Ellipse((row["x"], row["y"]), *sides, angle=row["angle"], fill=False, **style))

    rows, chosen = table.to_pylist(), _examples(_numbers(table, "r2")[0], _SITES - 1)
    (xs, across), (ys, up) = (np.unique(own, return_inverse=True) for own in places.T)
    limits = {
        name: (1.5 * own[0] - own[1] / 2, 1.5 * own[-1] - own[-2] / 2) for name, own in [("xlim", xs), ("ylim", ys)]
    }
    count = len(chosen) + (len(rows) > 1)
    shape = float(np.clip(np.ptp(ys) / np.ptp(xs), 0.4, 1.2))
    figure, panels = _panels(count, 0.45 + shape * (2.4 if count < 3 else 1.5), 3)
    for panel, site in zip(panels, chosen, strict=False):
        means = np.where(cells.counts[site] > 0, cells.means[site] + cells.site_means[site], np.nan)
        if len(xs) * len(ys) <= 4 * len(places):
            grid = np.full((len(ys), len(xs)), np.nan)
            grid[up, across] = means
            drawn = panel.pcolormesh(xs, ys, grid, cmap="Blues", rasterized=True)
        else:
            drawn = panel.scatter(*places.T, 6, means, cmap="Blues", linewidths=0)
        figure.colorbar(drawn, cax=panel.inset_axes((1.03, 0, 0.04, 1)))
        panel.set(**limits, facecolor=RULE if np.isnan(means).any() else "white")  # grey where there was no trial
        outline(panel, rows[site], 1, color=PALETTE[1], linewidth=0.9)
        outline(panel, rows[site], 2, color=PALETTE[1], linewidth=0.6, linestyle="--")
        fit = "no field" if rows[site]["x"] is None else f"R² = {rows[site]['r2']:.2f}"
        panel.set_title(f"{_site(rows[site])}: {fit}", fontsize=7)
        panel.set_aspect("equal")
    if len(rows) > 1:
        fitted = len(table) - table["x"].null_count
        for row in rows:
            outline(panels[-1], row, 1, color=PALETTE[1], linewidth=0.5, alpha=min(1, 3 / max(fitted, 1) ** 0.5))
        panels[-1].set(**limits, aspect="equal")
        panels[-1].set_title(f"All fields: {fitted:,} of {len(rows):,} sites", fontsize=7)
    _label(figure, "x", "y")
    return figure


def selectivity(table: pa.Table, cells: Cells, angles: Array | None, sets: list[str]) -> "Figure":
    """Some sites' means with their standard errors, by rank or by orientation, and then histograms of all sites."""
    has_tests = table["p"].null_count < len(table)  # a network's units have none
    summaries = {"explained": "Share of variance explained"} if has_tests else {}
    summaries |= {"preferred": "Preferred orientation (°)"} if angles is not None else {}
    summaries |= {"contrast": f"Best {drawable(sets[0], 12)} − best {drawable(sets[1], 12)} (z)"} if sets else {}
    summaries = summaries if len(table) > 1 else {}
    strengths = _numbers(table, "f")[0] if has_tests else cells.between
    rows, chosen = table.to_pylist(), _examples(strengths, 9 - len(summaries))
    figure, panels = _panels(len(chosen) + len(summaries), 1.7, 3)
    for panel, site in zip(panels, chosen, strict=False):
        seen = np.flatnonzero(cells.counts[site])
        seen = seen[np.argsort(-cells.means[site, seen] if angles is None else angles[seen])]
        means = cells.means[site, seen] + cells.site_means[site]
        errors = np.sqrt(cells.noise[site] / cells.counts[site, seen])
        across = np.arange(1, len(seen) + 1) if angles is None else angles[seen]
        panel.fill_between(across, means - errors, means + errors, alpha=0.25, linewidth=0)
        panel.plot(across, means, linewidth=1, marker="o" if len(seen) < 25 else "", markersize=2.5)
        panel.set_title(f"{_site(rows[site])}: {_p(rows[site]['p_adjusted'])}", fontsize=7)
        panel.set_xlabel("Image, by rank" if angles is None else "Orientation (°)")
        panel.set_ylabel("Response" if np.isnan(errors).all() else "Mean response ± SE")
        if angles is not None:
            panel.set_xticks(range(0, 181, 45))
    for panel, (name, label) in zip(panels[len(chosen) :], summaries.items(), strict=True):
        values, p = _numbers(table, name, "p_adjusted")
        groups = [values[(own & ~np.isnan(values))] for own in (p <= LEVEL, ~(p <= LEVEL))]
        bounds = (0, 180) if name == "preferred" else None
        panel.hist(groups, 18, range=bounds, stacked=True, color=[PALETTE[0], RULE], label=["selective", "others"])
        panel.set(xlabel=label, ylabel="Sites")
        panel.yaxis.get_major_locator().set_params(integer=True)
        title = f"Selective, in blue: {(p <= LEVEL).sum():,} of" if has_tests else "All"
        panel.set_title(f"{title} {len(p):,} sites", fontsize=7)
    return figure
