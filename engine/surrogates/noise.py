"""Noise with an image's spectrum. docs/nulls.md gives the reason for each step, and the bias that remains.

Each class is fitted once to a uint8 (H, W, 3) image, on its device, and then makes a surrogate for any key.
Whatever steers a sign is worked out in float64, so that devices agree on it.
"""

from collections.abc import Iterator

import numpy as np

from pixmetrics.images.arrays import to_host
from pixmetrics.kernels import dct, draws, imposing, phases
from pixmetrics.kernels.region import Region, centred
from pixmetrics.kernels.team import Array, empty, fft_for, namespace, on_gpu

_LUMA = 0.21, 0.72, 0.07
_CACHED = 400_000  # values that a CPU takes through all steps at once
_PILOTS = draws.keys(b"pilot", range(3))
_SAMPLES, _SMOOTH, _GUESSES = 64, 8, 4  # of unclipping: pixels on a side, frequencies on an axis, and rounds
_LAYOUT_ROUNDS, _SPECTRUM_ROUNDS = 4, 3
_MOST_RISE = 16  # of a band's power in one round, since a histogram of few levels can leave a band empty
_LAYOUT = 16  # frequencies on an axis, which move to suit a histogram


class Phase:
    """Surrogates that have the image's mean, SD and spectrum after they have been clipped and rounded."""

    def __init__(self, image: Array) -> None:
        planes = _planes(image)
        axes, coefficients = _colour_axes(planes), dct.forward(planes[None].astype(np.float32))
        wanted, hidden = imposing.band_power(coefficients, axes), _hidden_by_clipping(planes)
        grey = _exact_dct(_grey(planes))
        lowest = slice(hidden.shape[1]), slice(hidden.shape[2])
        grey[lowest] += _grey(hidden)
        coefficients[0, :, *lowest] += hidden
        self.borders, self.moments = phases.borders(grey), _moments(planes)
        # Rounding and clipping add power of their own. Pilot surrogates show how much must be left out for them.
        power = imposing.band_power(coefficients, axes)
        power *= wanted.sum() / (power.sum() + 1e-3)
        for key in _PILOTS[:, None]:
            self.coefficients = imposing.impose_spectrum(coefficients, axes, power)[0]
            pilot = self._finish(phases.flip(self.coefficients, phases.steer(self.borders, key), key))[0]
            power = (power + wanted - imposing.band_power(dct.forward(pilot.astype(np.float32)), axes)).clip(0, None)
        self.coefficients = imposing.impose_spectrum(coefficients, axes, power)[0]

    def make(self, keys: Array) -> tuple[Array, Array]:
        """uint8 (keys, H, W, 3), and the share of each one's values that were clipped."""
        planes, clipped = zip(*map(self._finish, _flipped(self.coefficients, self.borders, keys)), strict=True)
        return _pixels(list(planes)), namespace(self.borders).concatenate(clipped)

    def _finish(self, coefficients: Array) -> tuple[Array, Array]:
        return imposing.impose_moments(dct.inverse(coefficients), self.moments)


class PhaseHistogram:
    """Surrogates that have each channel's histogram exactly, and the image's power in each band."""

    def __init__(self, image: Array) -> None:
        xp, planes = namespace(image), _planes(image)
        self.axes = _colour_axes(planes)
        self.ordered = xp.sort(planes.reshape(len(planes), -1), kind="stable")
        self.power = imposing.band_power(dct.forward(planes[None].astype(np.float32)), self.axes)
        curves = [_straightening(plane) for plane in planes]
        straight = xp.stack([curve[plane] for curve, plane in zip(curves, planes, strict=True)])
        self.straight_ordered = xp.stack([c[o] for c, o in zip(curves, self.ordered, strict=True)]).astype(np.float32)
        self.coefficients = dct.forward(straight[None].astype(np.float32))
        self.borders = phases.borders(_exact_dct(_grey(straight)))

    def make(self, keys: Array) -> Array:
        """uint8 (keys, H, W, 3)."""
        return _pixels([self._finish(noise) for noise in _flipped(self.coefficients[0], self.borders, keys)])

    def _finish(self, noise: Array) -> Array:
        # First the coarse layout moves until the straightened histogram suits it. Fine detail stays as it was drawn.
        power = imposing.band_power(noise, self.axes)
        for _ in range(_LAYOUT_ROUNDS):
            found = dct.forward(imposing.approach_histogram(dct.inverse(noise), self.straight_ordered))
            noise[..., :_LAYOUT, :_LAYOUT] = found[..., :_LAYOUT, :_LAYOUT]
            noise = imposing.impose_spectrum(noise, self.axes, power)
        # Then each band is given the power with which it comes out right in the image's own levels.
        for _ in range(_SPECTRUM_ROUNDS):
            found = dct.forward(imposing.approach_histogram(dct.inverse(noise), self.ordered))
            power *= (self.power / (imposing.band_power(found, self.axes) + np.float32(1e-3))).clip(0, _MOST_RISE)
            noise = imposing.impose_spectrum(noise, self.axes, power)
        return imposing.impose_histogram(dct.inverse(noise), self.ordered)


class RegionNoise:
    """Either kind of surrogate within a region, as a window on noise that fills the frame.

    The image must be mirrored beyond the region, as the surrogates are.
    """

    def __init__(self, image: Array, mask: Array, *, keeps_histogram: bool) -> None:
        xp, planes = namespace(image), _planes(image)
        self.region, self.axes = Region(mask.shape, mask), _colour_axes(planes)
        values = self.region.take(planes)
        self.moments, self.ordered = _moments(values), xp.sort(values, kind="stable") if keeps_histogram else None
        self.power = imposing.band_power(self.region.waves(values[None]), self.axes)
        if keeps_histogram:
            values = xp.stack([_straightening(plane, mask)[own] for plane, own in zip(planes, values, strict=True)])
        self.coefficients = self.region.waves(values)
        self.borders = phases.borders(_grey(self.coefficients))

    def make(self, keys: Array) -> tuple[Array, Array]:
        """As :meth:`Phase.make`."""
        levels, clipped = [], []
        for noise in _flipped(self.coefficients, self.borders, keys):
            for _ in range(_SPECTRUM_ROUNDS):  # each band gets the power with which it comes out right in the region
                found = imposing.band_power(self.region.waves(self._finish(noise, roughly=True)[0]), self.axes)
                gains = (self.power / (found + np.float32(1e-3))).clip(0, _MOST_RISE)
                noise = imposing.impose_spectrum(noise, self.axes, gains * imposing.band_power(noise, self.axes))
            values, share = self._finish(noise)
            levels.append(self.region.mirrored(values))
            clipped.append(share)
        return _pixels(levels), namespace(self.borders).concatenate(clipped)

    def _finish(self, noise: Array, *, roughly: bool = False) -> tuple[Array, Array]:
        """The region's levels, (N, C, pixels), and the shares that were clipped."""
        values = centred(self.region.take(dct.inverse(noise)))[:, :, None]
        if self.ordered is None:
            levels, clipped = imposing.impose_moments(values, self.moments)
            return levels[:, :, 0], clipped
        levels = (imposing.approach_histogram if roughly else imposing.impose_histogram)(values, self.ordered)
        return levels[:, :, 0], namespace(levels).zeros(len(levels))


def _flipped(coefficients: Array, borders: Array, keys: Array) -> Iterator[Array]:
    steered = phases.steer(borders, keys)
    step = len(keys) if on_gpu(coefficients) else max(_CACHED // coefficients.size, 1)
    for first in range(0, len(keys), step):
        yield phases.flip(coefficients, steered[first : first + step], keys[first : first + step])


def _planes(image: Array) -> Array:
    """(C, H, W), with one channel for a grey image."""
    planes = image.transpose(2, 0, 1).copy()
    return planes[:1] if (planes[1:] == planes[0]).all() else planes


def _pixels(groups: list[Array]) -> Array:
    pixels = empty(groups[0], (sum(map(len, groups)), 3, *groups[0].shape[2:]), np.uint8)
    for first, group in zip(range(0, len(pixels), len(groups[0])), groups, strict=True):
        pixels[first : first + len(group)] = group
    return pixels.transpose(0, 2, 3, 1)


def _grey(planes: Array) -> Array:
    weights = _LUMA if len(planes) == 3 else [1.0]
    grey: Array = weights[0] * planes[0].astype(np.float64)
    for weight, plane in zip(weights[1:], planes[1:], strict=True):
        grey += weight * plane.astype(np.float64)
    return grey


def _exact_dct(planes: Array) -> Array:
    coefficients: Array = fft_for(planes).dctn(planes, axes=(-2, -1), norm="ortho")
    return coefficients


def _moments(planes: Array) -> Array:
    """Each channel's mean, and its variance less what rounding added."""
    xp, values = namespace(planes), planes.reshape(len(planes), -1)
    mean = values.mean(axis=1)
    variance = xp.square(values, dtype=np.uint16).mean(axis=1) - mean**2
    moments: Array = xp.stack([mean, xp.maximum(variance - 1 / 12, variance / 4)], axis=1)
    return moments


def _colour_axes(planes: Array) -> Array:
    """As rows, the three directions in which neighbouring pixels' differences are uncorrelated."""
    if len(planes) == 1:
        return np.diag(np.array([1, 0, 0], np.float32))
    steps = namespace(planes).diff(planes[:, ::4].astype(np.float64)).reshape(3, -1)
    axes: Array = np.linalg.eigh(to_host(steps @ steps.T))[1].T.astype(np.float32, "C")
    return axes


def _hidden_by_clipping(planes: Array) -> Array:
    """The lowest coefficients of what lay beyond black and white, by censored regression on a sample of the pixels."""
    xp, (_, height, width) = namespace(planes), planes.shape
    down, across = (-(-side // _SAMPLES) for side in (height, width))
    guess = seen = planes[:, down // 2 :: down, across // 2 :: across].astype(np.float64)
    outwards = (seen == 255).astype(np.float64) - (seen == 0)
    for _ in range(_GUESSES):
        coefficients = _exact_dct(guess)
        coefficients[:, _SMOOTH:] = coefficients[:, :, _SMOOTH:] = 0
        smooth = fft_for(planes).idctn(coefficients, axes=(1, 2), norm="ortho")
        variance = ((guess - smooth) ** 2).mean(axis=(1, 2), keepdims=True)
        beyond = outwards * (smooth - seen)
        guess = seen + outwards * (beyond + xp.sqrt(beyond**2 + 2.5 * variance)) / 2  # near a truncated normal's mean
    hidden = _exact_dct(guess - seen)[:, : phases.STEERED, : phases.STEERED]
    hidden *= (height * width / seen[0].size) ** 0.5
    hidden[:, 0, 0] = 0
    return hidden


def _straightening(plane: Array, mask: Array | None = None) -> Array:
    """A value for each level, which undoes any tone curve that Gaussian noise went through.

    Such noise is equally steep at every value. So a level's true width is its area over the length of its contours.
    """
    xp = namespace(plane)

    def counts(levels: Array) -> Array:
        return xp.bincount(levels.ravel(), minlength=256)  # type: ignore[no-any-return]

    pairs = [(plane[1:], plane[:-1]), (plane[:, 1:], plane[:, :-1])]
    if mask is not None:
        insides, plane = (mask[1:] & mask[:-1], mask[:, 1:] & mask[:, :-1]), plane[mask]
        pairs = [(a[inside], b[inside]) for (a, b), inside in zip(pairs, insides, strict=True)]
    pairs = [(a, b) for a, b in pairs if a.size]
    changes = sum((counts(xp.minimum(a, b)) - counts(xp.maximum(a, b)) for a, b in pairs), xp.zeros(256))
    widths = counts(plane) / xp.maximum(2 * changes.cumsum() - changes, 1)  # the contours above it and below
    curve: Array = (widths.cumsum() - widths / 2) * (255 / widths.sum())
    return curve
