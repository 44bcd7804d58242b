"""Each site's receptive field, from its responses to a patch that was flashed at many places."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import require
from pixmetrics.core.figures import check_figure, save_figure
from pixmetrics.core.options import convert
from pixmetrics.kernels.team import Array
from pixmetrics.responses import drawing
from pixmetrics.responses.anova import anova, check_test
from pixmetrics.responses.gaussians import PARAMETERS, Grid
from pixmetrics.responses.masks import Screen
from pixmetrics.responses.trials import Cells, Trials, files_in
from pixmetrics.results.provenance import Provenance
from pixmetrics.statistics.samples import LEVEL

_CHUNK = 1 << 14  # means that are fitted at once
_FIRST = ("x", "y", "sd_major", "sd_minor", "angle")


def receptive_field(
    table: Any,
    *,
    where: str | None = None,
    wide: str | None = None,
    alpha: float = 0.01,
    test: str = "auto",
    figure: str | Path | None = None,
    save_masks: str | Path | None = None,
    extent: float | str | tuple[float, float] | None = None,
    centre: str | tuple[float, float] = (0, 0),
) -> pa.Table:
    """Test whether each site's response depends on the place, and fit a 2-D Gaussian to those where it does.

    Args:
        table: The responses, with a row for each trial: ``site``, ``x``, ``y`` and ``response``. y points up.
            In a list, the other tables add columns to it, by id.
        where: A condition that trials must pass.
        wide: The columns of responses, if there are several, as for :func:`selectivity`.
        alpha: A site is fitted if its adjusted p is at most this. With 1, all are.
        test: ``"auto"`` allows for skewed responses where they would mislead. ``"anova"`` is always the plain F test.
        figure: A .png, .pdf or .svg file to draw in.
        save_masks: A new folder, in which each fitted site gets a file ``site-NAME.csv`` that ``mask=`` takes.
        extent, centre: For the masks: how large the images were shown, and where, as for :func:`field_mask`.

    Returns:
        A row for each site: the centre ``x`` and ``y``, ``sd_major``, ``sd_minor``, the major axis's ``angle`` in
        degrees anticlockwise, ``height`` and ``baseline``, each with a 95% interval; ``p``, ``p_adjusted``, the fit's
        ``r2``, and any ``caution``. A site with one trial at each place is always fitted, and has no intervals.

    Example:
        >>> y, x = np.mgrid[-4:5, -8:9].reshape(2, -1)
        >>> response = 5 + 20 * np.exp(-((x - 2) ** 2 + (y + 1) ** 2) / (2 * 1.5**2))
        >>> (row,) = pm.receptive_field({"x": x, "y": y, "response": response}).to_pylist()
        >>> [round(row[name], 2) for name in ("x", "y", "sd_major")]
        [2.0, -1.0, 1.5]
    """
    check_figure(figure, files_in(table))
    check_test(test)
    require(0 < (alpha := convert("alpha", float, alpha)) <= 1, "alpha must be above 0 and at most 1")
    require((save_masks is None) == (extent is None), "--save-masks and --extent, the images' size, go together")
    screen = None if extent is None else Screen(extent, centre)
    trials = Trials(table, where, wide)
    stimuli, places = trials.values("x", "y")
    cells = trials.cells(stimuli, len(places))
    is_mapped = (cells.stimuli > PARAMETERS) & _span_a_plane(places, cells.counts > 0)
    require(is_mapped.any(), f"a field needs {PARAMETERS + 1} or more places, with three or more values of x and of y")
    grid, is_single, spreads = Grid(places), cells.trials == cells.stimuli, np.sqrt(cells.between)
    tests = anova(_with_neighbours(cells, grid, is_single) if is_single.any() else cells, test)
    varies = spreads > 1e-12 * abs(cells.greatest)
    remark = "With one trial at each place, {} can have no intervals, and p takes neighbouring places as repeats."
    trials.note_sites(is_single & is_mapped & varies & trials.has_noise, remark)
    sites = np.flatnonzero(is_mapped & varies & (is_single | (tests["p_adjusted"] <= alpha)))

    found = _fitted(grid, cells, sites, spreads)
    is_inside = np.all(
        [(low <= found[n]) & (found[n] <= high) for n, low, high in zip("xy", *grid.corners, strict=True)], 0
    )
    cautions = {
        "too few places": ~is_mapped,
        "no response to place": np.isnan(found["x"]),
        "perhaps only noise": ~(tests["p_adjusted"] <= min(alpha, LEVEL)) & trials.has_noise,
        "centred outside the map": ~is_inside,
        "narrower than the map's steps": found["sd_minor"] < 0.4 * grid.step,
        "wider than the map": found["sd_major"] > grid.span / 2,
    }
    for name, values in found.items():
        if name.endswith(("_low", "_high")):
            values[is_single] = np.nan
    caution = np.select(list(cautions.values()), np.array(list(cautions), object), None)  # type: ignore[call-overload]
    first = {name: found[name] for name in _FIRST} | {name: tests[name] for name in ("p", "p_adjusted")}
    fields = trials.table(
        first | {"caution": pa.array(caution, pa.string())} | found | {"f": tests["f"], "trials": cells.trials}
    )
    if screen and save_masks is not None:
        is_outside = np.array(screen.save(fields, Path(save_masks)))
        trials.note_sites(is_outside, "There is no mask for {}, with a field outside the images.")
        is_doubtful = np.asarray(fields["caution"].is_valid()) & ~np.isnan(found["x"]) & ~is_outside
        trials.note_sites(is_doubtful, "The mask is poorly known for {}: see the column caution.")
    if figure:
        save_figure(drawing.fields(fields, cells, places), figure)
    return Provenance.new(receptive_field={"alpha": alpha, "test": test}).mark(fields)


def _with_neighbours(cells: Cells, grid: Grid, is_single: Array) -> Cells:
    """The same trials, but at these sites each square of two steps by two is one place."""
    squares = np.floor((grid.places - grid.corners[0]) / (2 * grid.step) + 0.25)
    numbers = np.unique(squares, axis=0, return_inverse=True)[1].ravel()
    sites, places = np.divmod(cells.places, cells.shape[1])
    places = np.where(is_single[sites], numbers[places], places)
    return Cells(sites * cells.shape[1] + places, cells.responses, cells.shape)


def _span_a_plane(places: Array, is_seen: Array) -> Array:
    """For each site, whether its places decide a quadratic surface, as those on one or two lines do not."""
    x, y = ((places - places.mean(axis=0)) / (np.ptp(places, axis=0) + 1e-300)).T
    terms = np.column_stack([x**0, x, y, x * x, x * y, y * y])
    products = is_seen @ (terms[:, None] * terms[..., None]).reshape(len(terms), -1)
    return np.asarray(np.linalg.matrix_rank(products.reshape(-1, 6, 6), hermitian=True, rtol=1e-12) == 6)


def _fitted(grid: Grid, cells: Cells, sites: Array, spreads: Array) -> dict[str, Array]:
    """The columns of a fit, which are NaN except at these sites. Responses are scaled to be fitted, and then back."""
    means, counts = cells.means[sites] / spreads[sites, None], cells.counts[sites]
    scatter, starts = cells.scatter[sites] / spreads[sites, None] ** 2, grid.starts(means, counts)
    found: dict[str, Array] = {}
    with np.errstate(all="ignore"):
        for part in np.array_split(np.arange(len(sites)), 1 + means.size // max(_CHUNK, means.shape[1])):
            fits = grid.fit(means[part], counts[part], starts[part])
            for name, values in grid.estimates(fits, means[part], counts[part], scatter[part]).items():
                found.setdefault(name, np.full(len(spreads), np.nan))[sites[part]] = values
    for name, values in found.items():
        if name.startswith(("height", "baseline")):
            values *= spreads
        if name.startswith("baseline"):
            values += cells.site_means
        values[np.isinf(values)] = np.nan
    return found
