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
from pixmetrics.kernels.region import Region, centred
from pixmetrics.kernels.sums import histogram
from pixmetrics.kernels.team import Array, namespace

Profile: TypeAlias = dict[str, Array]
"""By method, what that method makes equal: mean and SD, shares of the grey levels, or amplitudes by ring or by wave."""

MISS = 0.25  # of L*, by which a mean or an SD may miss its target, so that a set spans under 0.5
_TRIES = 26  # lower SDs
_BINS = 4000  # of L*, each of which is counted with its nearest grey level
_ROUNDS, _MORE_ROUNDS = 3, 8  # the second with a histogram or a mask
_TO_LEVELS = 2.55  # the scale of L* on which moments are imposed
_NOISE, _PULL = 0.004, 0.1  # of L*. Together they are under half the least step between greys, which is 0.27.


def describe(values: Array, region: Region, methods: Collection[str]) -> Profile:
    spread = centred(values)
    profile = {"luminance": np.array([float(values[0] - spread[0]), math.sqrt((spread * spread).mean())])}
    if "histogram" in methods:
        counts = to_host(histogram(values, _BINS, (0, 100)))
        profile["histogram"] = np.bincount(_nearest_greys(), counts, 256) / len(values)
    if "radial" in methods:
        plane = region.faded(values)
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
        rounds = _MORE_ROUNDS if has_histogram or region.mask is not None else _ROUNDS
        for turn in range(rounds if "radial" in wanted else 0):
            if turn and has_histogram:
                values = imposing.approach_histogram(values[None, None, None], ordered_greys).ravel()
            elif turn:
                values = self._stretched(values)
            old = region.faded(values)
            new = dct.inverse(imposing.impose_rings(dct.forward(old), wanted["radial"]))
            new = imposing.impose_amplitudes(new, wanted["spectrum"]) if "spectrum" in wanted else new
            values = values + region.take(new - old) * region.scale
        if has_histogram:
            return greys.take(imposing.impose_histogram(values[None, None, None], ordered).ravel())  # type: ignore[no-any-return]
        return self._stretched(values)

    def _stretched(self, values: Array) -> Array:
        """With the mean and SD, after what lies beyond black and white has been clipped."""
        mean, sd = (self.profile["luminance"] * _TO_LEVELS).tolist()
        spread = centred(values)
        spread *= sd / ((spread * spread).mean() ** 0.5 + np.float32(1e-6))
        gain, offset = imposing.fit_moments(spread[None, None, None], np.array([[mean, sd * sd]]))[0, 0] / _TO_LEVELS
        stretched: Array = (spread * gain + offset).clip(0, 100)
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


def _sd_of(method: str, amplitudes: Array, shape: tuple[int, ...]) -> float:
    """Of any plane that has this spectrum."""
    spike = np.zeros(shape, np.float32)
    if method == "radial":
        return math.sqrt(np.square(imposing.impose_rings(spike + 1, amplitudes)).mean())
    spike[0, 0] = spike.size**0.5
    return float(imposing.impose_amplitudes(spike, amplitudes).std())


def _by_surroundings(values: Array, region: Region) -> Array:
    """Equal pixels are put in the order of their neighbours' means. No two greys change places."""
    plane = region.mirrored(values)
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
