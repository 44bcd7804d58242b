"""Describing the lightness of one region of an image, and giving it a target's. docs/equalizing.md gives the method.

A region's L* is a float32 vector, on any device. What describes it is on the host.
"""

import functools
import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from pixmetrics.images.arrays import to_host
from pixmetrics.kernels import dct, imposing, lab
from pixmetrics.kernels.filters import separable
from pixmetrics.kernels.sums import histogram
from pixmetrics.kernels.team import Array, namespace

Profile: TypeAlias = dict[str, Array]
"""By method, what that method makes equal: mean and SD, shares of the grey levels, or amplitudes by ring or by wave."""

MISS = 0.25  # of L*, by which a mean or an SD may miss its target, so that a set spans under 0.5
_TRIES = 26  # lower SDs
_BINS = 4000  # of L*, each of which is counted with its nearest grey level
_ROUNDS, _HISTOGRAM_ROUNDS = 3, 8
_TO_LEVELS = 2.55  # the scale of L* on which moments are imposed
_NOISE, _PULL = 0.004, 0.1  # of L*. Together they are under half the least step between greys, which is 0.27.


@dataclass(frozen=True)
class Region:
    """The pixels of an image that ``mask`` marks, or all of them."""

    shape: tuple[int, ...]
    mask: Array | None = None

    def take(self, plane: Array) -> Array:
        return plane.ravel() if self.mask is None else plane[self.mask]

    def put(self, values: Array, plane: Array) -> None:
        if self.mask is None:
            plane[...] = values.reshape(plane.shape)
        else:
            plane[self.mask] = values

    def alone(self, values: Array) -> Array:
        """A plane with these values less their mean, and 0 around them. Its variance is theirs."""
        centred = _centred(values)[1]
        if self.mask is None:
            return centred.reshape(self.shape)
        plane: Array = namespace(values).zeros(self.shape, np.float32)
        self.put(centred * np.float32(math.sqrt(plane.size / len(values))), plane)
        return plane


def describe(values: Array, region: Region, methods: Collection[str]) -> Profile:
    mean, centred = _centred(values)
    profile = {"luminance": np.array([float(mean), math.sqrt((centred * centred).mean())])}
    if "histogram" in methods:
        counts = to_host(histogram(values, _BINS, (0, 100)))
        profile["histogram"] = np.bincount(_nearest_greys(), counts, 256) / len(values)
    if "radial" in methods:
        plane = region.alone(values)
        profile["radial"] = to_host(imposing.ring_amplitudes(dct.forward(plane)))
        if "spectrum" in methods:
            profile["spectrum"] = to_host(abs(imposing.waves(plane)))
    return profile


@dataclass(frozen=True)
class Target:
    """What a region is to have. Its spectra are scaled to its SD."""

    profile: Profile

    @classmethod
    def of(
        cls, usual: Profile, shape: tuple[int, ...], methods: Collection[str], mean: float | None, sd: float | None
    ) -> "Target":
        """From the mean profile of a set, and any mean or SD that is to replace the set's."""
        centre, spread = usual["luminance"]
        spreads = {name: _sd_of(name, usual[name], shape) for name in ("radial", "spectrum") if name in methods}
        if "histogram" in methods:
            centre = usual["histogram"] @ _greys()
            spread = math.sqrt(usual["histogram"] @ (_greys() - centre) ** 2)
        elif "luminance" not in methods:
            spread = spreads.get("spectrum", spreads["radial"])
        mean, sd = centre if mean is None else mean, spread if sd is None else sd
        spectra = {name: (usual[name] * (sd / max(own, 1e-9))).astype(np.float32) for name, own in spreads.items()}
        return cls({**usual, **spectra, "luminance": np.array([mean, sd])})

    def impose(self, lightness: Array, region: Region, seed: int) -> Array:
        """The new values of that region of an (H, W) plane. The histogram or the moments come last, so are exact."""
        xp, wanted, values = namespace(lightness), self.profile, region.take(lightness)
        has_histogram = "histogram" in wanted
        if has_histogram and "radial" not in wanted:
            values = _by_surroundings(values, region)
        if has_histogram or "radial" in wanted:  # it breaks ties, and gives a phase to any wave that the image lacks
            values = values + region.take(xp.asarray(_noise(region.shape, seed)))
        if has_histogram:
            ends = np.rint(wanted["histogram"].cumsum() * len(values)).astype(int)
            ordered = xp.asarray(np.arange(256, dtype=np.uint8).repeat(np.diff(ends, prepend=0)))[None]
            greys = xp.asarray(_greys())
            ordered_greys = greys.take(ordered)
        for turn in range(0 if "radial" not in wanted else _HISTOGRAM_ROUNDS if has_histogram else _ROUNDS):
            if turn and has_histogram:
                values = imposing.approach_histogram(values[None, None, None], ordered_greys).ravel()
            elif turn:
                values = self._stretched(values)
            plane = dct.inverse(imposing.impose_rings(dct.forward(region.alone(values)), wanted["radial"]))
            values = region.take(
                imposing.impose_amplitudes(plane, wanted["spectrum"]) if "spectrum" in wanted else plane
            )
        if has_histogram:
            return greys.take(imposing.impose_histogram(values[None, None, None], ordered).ravel())  # type: ignore[no-any-return]
        return self._stretched(values)

    def _stretched(self, values: Array) -> Array:
        """With the mean and SD, after what lies beyond black and white has been clipped."""
        mean, sd = (self.profile["luminance"] * _TO_LEVELS).tolist()
        centred = _centred(values)[1]
        centred *= sd / ((centred * centred).mean() ** 0.5 + np.float32(1e-6))
        gain, offset = imposing.fit_moments(centred[None, None, None], np.array([[mean, sd * sd]]))[0, 0] / _TO_LEVELS
        stretched: Array = (centred * gain + offset).clip(0, 100)
        return stretched

    def reach(self, values: Array) -> float | None:
        """The highest SD that these values can be stretched to at this mean, if it is at least half of this SD."""
        mean, wanted = self.profile["luminance"].tolist()
        for sd in np.linspace(wanted, wanted / 2, _TRIES).tolist():
            if Target({"luminance": np.array([mean, sd])})._stretched(values).std() > sd - MISS / 4:
                return float(sd)
        return None

    def report(self, found: Profile) -> dict[str, float]:
        """A profile's mean and SD, and how far the rest is from this: a histogram in L*, and a spectrum as a share."""
        columns = dict(zip(("luminance", "luminance_sd"), found["luminance"].tolist(), strict=True))
        if "histogram" in found:
            gaps = abs((found["histogram"] - self.profile["histogram"]).cumsum())
            columns["histogram_error"] = float(gaps[:-1] @ np.diff(_greys()))
        for name in "radial", "spectrum":
            if name in found:
                wanted = self.profile[name]
                columns[f"{name}_error"] = float(abs(found[name] - wanted).sum() / max(wanted.sum(), 1e-3))
        return columns


def _centred(values: Array) -> tuple[Array, Array]:
    """Their mean, and they less that. For a flat region the second is exactly 0."""
    centred = values - values[0]
    centred -= (shift := centred.mean())
    return values[0] + shift, centred


def _sd_of(method: str, amplitudes: Array, shape: tuple[int, ...]) -> float:
    """Of any plane that has this spectrum."""
    spike = np.zeros(shape, np.float32)
    if method == "radial":
        return math.sqrt(np.square(imposing.impose_rings(spike + 1, amplitudes)).mean())
    spike[0, 0] = spike.size**0.5
    return float(imposing.impose_amplitudes(spike, amplitudes).std())


def _by_surroundings(values: Array, region: Region) -> Array:
    """Equal pixels are put in the order of their neighbours' means. No two greys change places."""
    plane = region.alone(values)
    around = region.take(separable(plane, (0.25, 0.5, 0.25)) - plane)
    moved: Array = values + _PULL * around / (abs(around) + 0.25)
    return moved


@functools.lru_cache(2)
def _noise(shape: tuple[int, ...], seed: int) -> Array:
    return (np.random.default_rng(seed).random(shape, np.float32) - 0.5) * (2 * _NOISE)


@functools.cache
def _greys() -> Array:
    """The L* of each grey level."""
    return lab.lightness(np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 1, 256, 3)).ravel()


@functools.cache
def _nearest_greys() -> Array:
    centres = (np.arange(_BINS) + 0.5) * (100 / _BINS)
    return np.searchsorted((_greys()[1:] + _greys()[:-1]) / 2, centres)
