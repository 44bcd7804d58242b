"""Fitting a 2-D Gaussian to each of many maps at once, by Levenberg and Marquardt's method.

A fit has seven numbers: x, y, the logarithm of the geometric mean of the SDs, two for the elongation, the height and
the baseline. The elongation is a vector at twice the major axis's angle, whose length is half the logarithm of the
ratio of the SDs. Unlike two widths and an angle, it stays well defined when a field is round.
"""

import numpy as np
from scipy import spatial, special

from pixmetrics.kernels.team import Array
from pixmetrics.statistics.samples import LEVEL

PARAMETERS = 7
_STEPS = 100
_CENTRES = 400  # that are tried as starts
_MOST_ELONGATION = 1.25
_ROUND = 2.448 / 1.960  # margins, within which the elongation of 95% of round fields lies


class Grid:
    """The places of a map, as (places, 2), and the fields that it can measure."""

    def __init__(self, places: Array) -> None:
        self.places, self.corners = places, (places.min(axis=0), places.max(axis=0))
        self.step = float(np.median(spatial.KDTree(places).query(places, 2)[0][:, 1]))
        extent = np.ptp(places, axis=0)
        self.span = float(extent.max())
        free = [np.inf] * 2
        self.low = np.array(
            [*self.corners[0] - extent / 2, np.log(self.step / 4), *[-_MOST_ELONGATION] * 2, *np.negative(free)]
        )
        self.high = np.array([*self.corners[1] + extent / 2, np.log(2 * self.span), *[_MOST_ELONGATION] * 2, *free])

    def model(self, fits: Array) -> tuple[Array, Array]:
        """The fitted means (sites, places), and their derivatives (sites, 7, places)."""
        x, y, size, u, v, height, baseline = fits.T[..., None]
        dx, dy = self.places[:, 0] - x, self.places[:, 1] - y
        length = np.hypot(u, v).clip(1e-4)
        scale = np.exp(-2 * size)
        even, odd = scale * np.cosh(2 * length), scale * np.sinh(2 * length) / length
        squares, plus, cross = dx * dx + dy * dy, dx * dx - dy * dy, 2 * dx * dy
        along = u * plus + v * cross
        distance = even * squares - odd * along
        bump = np.exp(-distance.clip(max=200) / 2)
        raised, turn = height * bump, (even - odd / 2) / length**2 * along - odd * squares
        slopes = [
            (even - odd * u) * dx - odd * v * dy, (even + odd * u) * dy - odd * v * dx, distance,
            odd / 2 * plus + u * turn, odd / 2 * cross + v * turn,
        ]  # fmt: skip
        return baseline + raised, np.stack([*(raised * own for own in slopes), bump, np.ones_like(bump)], axis=1)

    def starts(self, means: Array, weights: Array) -> Array:
        """Each site's best round field, among some at the places themselves. It may be a dip."""
        centres = self.places[np.random.default_rng(0).permutation(len(self.places))[:_CENTRES]]
        squares = spatial.distance.cdist(self.places, centres, "sqeuclidean")
        totals = weights.sum(axis=1, keepdims=True)
        level = (weights * means).sum(axis=1, keepdims=True) / totals
        best, fits = np.full(len(means), -1.0), np.zeros((len(means), PARAMETERS))
        for sd in np.geomspace(0.7 * self.step, max(self.span / 4, self.step), 5):
            bumps = np.exp(-(squares / (2 * sd**2)).clip(max=100))
            sums, products = weights @ bumps, weights * (means - level) @ bumps
            heights = products / (weights @ bumps**2 - sums**2 / totals).clip(1e-3)
            chosen = np.arange(len(means)), (heights * products).argmax(axis=1)
            gains = (heights * products)[chosen]
            baselines = (level - heights * sums / totals)[chosen]
            shapes = np.broadcast_to([np.log(sd), 0, 0], (len(means), 3))
            tried = np.column_stack([centres[chosen[1]], shapes, heights[chosen], baselines])
            fits, best = np.where((gains > best)[:, None], tried, fits), np.maximum(best, gains)
        return fits

    def fit(self, means: Array, weights: Array, fits: Array) -> Array:
        """The least weighted squares, from these starts. A site drops out once it has settled."""
        fits, active, damping = fits.copy(), np.arange(len(fits)), np.full(len(fits), 0.01)
        cost, gradient, curvature = self._local(fits, means, weights)
        for _ in range(_STEPS):
            own, slope = fits[active], gradient[active]
            is_free = ~(((own <= self.low) & (slope < 0)) | ((own >= self.high) & (slope > 0)))
            matrix = curvature[active] * is_free[:, None] * is_free[..., None]
            ridge = damping[active, None] * matrix.diagonal(axis1=1, axis2=2) + 1e-12
            step = np.linalg.solve(matrix + ridge[:, None] * np.eye(PARAMETERS), (slope * is_free)[..., None])[..., 0]
            tried = (own + step).clip(self.low, self.high)
            local = self._local(tried, means[active], weights[active])
            gain = cost[active] - local[0]
            for whole, part in zip((fits, cost, gradient, curvature), (tried, *local), strict=True):
                whole[active[gain > 0]] = part[gain > 0]
            damping[active] = (damping[active] * np.where(gain > 0, 0.25, 5)).clip(1e-9)
            active = active[(abs(gain) > 1e-9 * cost[active] + 1e-20) & (damping[active] < 1e8)]
            if not len(active):
                break
        return fits

    def _local(self, fits: Array, means: Array, weights: Array) -> tuple[Array, Array, Array]:
        fitted, slopes = self.model(fits)
        residuals, weighted = means - fitted, slopes * weights[:, None]
        return (weights * residuals**2).sum(axis=1), (weighted @ residuals[..., None])[..., 0], weighted @ slopes.mT

    def estimates(self, fits: Array, means: Array, counts: Array, scatter: Array) -> dict[str, Array]:
        """Each field's numbers and their intervals, which let the noise differ from place to place."""
        fitted, slopes = self.model(fits)
        weighted = slopes * counts[:, None]
        norms = np.sqrt((weighted * slopes).sum(axis=2, keepdims=True)).clip(1e-100)
        curvature = (weighted / norms) @ (slopes / norms).mT + 1e-12 * np.eye(PARAMETERS)
        leverage = (np.linalg.solve(curvature, weighted / norms) / norms * slopes).sum(axis=1)
        # A weak field's fit also moves with the bend of the model, which the residuals weigh.
        nudged = (self.model(fits + 1e-6 * own)[1] - slopes for own in np.eye(PARAMETERS))
        bend = np.concatenate([own @ (counts * (means - fitted))[..., None] for own in nudged], axis=2) / 1e-6
        whole = np.nan_to_num(curvature - bend / norms / norms.mT)
        is_minimum = np.linalg.eigvalsh(whole)[:, :1, None] > 1e-6  # it need not be, at a bound
        influence = np.linalg.solve(np.where(is_minimum, whole, curvature), weighted / norms) / norms
        misfit = counts * (means - fitted) ** 2
        repeats = counts.clip(1)
        variances = (scatter + misfit) / (repeats - leverage).clip(0.01) / repeats  # of each mean

        def margin(own: Array) -> tuple[Array, Array]:
            """The standard error of something with this influence, and its interval's half-width (Satterthwaite)."""
            error, parts = np.sqrt((own**2 * variances).sum(axis=1)), own**2 / repeats
            freedom = parts.sum(axis=1) ** 2 / (parts**2 / (repeats - leverage).clip(0.01)).sum(axis=1)
            return error, special.stdtrit(freedom, 1 - LEVEL / 2) * error

        size, u, v = fits.T[2:5]
        length, twice = np.hypot(u, v), np.arctan2(v, u)
        cosine, sine = np.cos(twice)[:, None], np.sin(twice)[:, None]
        outward = cosine * influence[:, 3] + sine * influence[:, 4]
        error, sideways = margin(cosine * influence[:, 4] - sine * influence[:, 3])
        least = np.sqrt((length**2 - 2 * error**2).clip(0))  # noise makes a round field look long
        longer, shorter = margin(influence[:, 2] + outward)[1], margin(influence[:, 2] - outward)[1]
        angle, arc = np.degrees(twice).round(9) / 2 % 180, half_arc(sideways, length)
        arc[length < _ROUND * sideways] = np.nan

        def plain(number: int) -> Array:
            return np.asarray(fits[:, number] + np.multiply.outer([0, -1, 1], margin(influence[:, number])[1]))

        spread = (counts * (means - np.average(means, 1, counts, keepdims=True)) ** 2).sum(axis=1)
        found = {
            "x": plain(0), "y": plain(1),
            "sd_major": np.exp(size + np.array([length, least - longer, length + longer])),
            "sd_minor": np.exp(size - np.array([length, length + shorter, least - shorter])),
            "angle": np.array([angle, angle - arc, angle + arc]), "height": plain(5), "baseline": plain(6),
        }  # fmt: skip
        columns = {name: own[0] for name, own in found.items()} | {"r2": 1 - misfit.sum(axis=1) / spread}
        for name, (_, low, high) in found.items():
            columns |= {f"{name}_low": low, f"{name}_high": high}
        return columns


def half_arc(margin: Array, length: Array) -> Array:
    """Fieller's half-width, in degrees, for an axis known by a vector at twice its angle. NaN if any will do."""
    return np.asarray(np.degrees(np.arcsin(np.where(margin < length, margin / length, np.nan))) / 2)
