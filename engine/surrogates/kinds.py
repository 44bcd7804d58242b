"""The kinds of surrogate. Each makes one for every key, from an image or a code that is already on the device."""

from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from pixmetrics.evolution.drift import MOST_GENERATIONS, Start, drift
from pixmetrics.images.arrays import to_host
from pixmetrics.kernels.masks import geometry
from pixmetrics.kernels.permutation import permute, permute_pixels
from pixmetrics.kernels.region import Region
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.record import Column
from pixmetrics.surrogates.noise import Phase, PhaseHistogram, RegionNoise

_LEAST_COMPACTNESS, _LEAST_THICKNESS = 0.3, 12  # of a region, in which the bias is still within the margins
_DRIFT_ERRORS = {
    0: f"drift did not reach this code's norm in {MOST_GENERATIONS:,} generations",
    1: "the first generation of drift already reaches this code's norm: lower codes.sigma",
}


class Made(NamedTuple):
    surrogates: Array
    """Images, or codes."""
    columns: dict[str, Array]
    errors: list[str | None]


def _pixels(image: Array, batches: list[Array], start: Start, mask: Array | None) -> Iterator[Made]:
    region = Region(image.shape[:2], mask)
    inside = image if mask is None else image[mask][None]
    for keys in batches:
        pixels = permute_pixels(inside, keys)
        if mask is not None:
            pixels = region.mirrored(pixels[:, 0].transpose(0, 2, 1)).transpose(0, 2, 3, 1)
        yield Made(pixels, {}, [None] * len(keys))


def _phase(image: Array, batches: list[Array], start: Start, mask: Array | None) -> Iterator[Made]:
    noise = Phase(image) if mask is None else RegionNoise(image, mask, keeps_histogram=False)
    for pixels, clipped in map(noise.make, batches):
        yield Made(pixels, {"clipped": clipped}, [None] * len(pixels))


def _phase_histogram(image: Array, batches: list[Array], start: Start, mask: Array | None) -> Iterator[Made]:
    if mask is None:
        made = map(PhaseHistogram(image).make, batches)
    else:
        made = map(itemgetter(0), map(RegionNoise(image, mask, keeps_histogram=True).make, batches))
    return (Made(pixels, {}, [None] * len(pixels)) for pixels in made)


def _shuffle(code: Array, batches: list[Array], start: Start, mask: Array | None) -> Iterator[Made]:
    return (Made(permute(code, keys), {}, [None] * len(keys)) for keys in batches)


def _drift(code: Array, batches: list[Array], start: Start, mask: Array | None) -> Iterator[Made]:
    keys, ends = np.concatenate(batches), np.cumsum([0, *map(len, batches)]).tolist()
    codes, generations = drift(permute(code, keys), keys ^ 2**61, start)  # far from the shuffle's draws
    errors = list(map(_DRIFT_ERRORS.get, to_host(generations).tolist()))
    for rows in map(slice, ends[:-1], ends[1:]):
        yield Made(codes[rows], {"drift_generations": generations[rows]}, errors[rows])


class Margin(NamedTuple):
    """The bias that a kind may leave in a column: a share of its distance from ``origin``, and at least ``least``."""

    share: float = 0
    least: float = 0
    origin: float = 0

    def of(self, values: Array) -> Array:
        return np.maximum(self.share * abs(values - self.origin), self.least)


class Kind(NamedTuple):
    make: Callable[[Array, list[Array], Start, Array | None], Iterator[Made]]
    """The last argument is the mask of an image, unless that is full. Beyond it, the image is mirrored."""
    takes_codes: bool
    is_exact: bool
    """Whether an input could itself be one of its surrogates, as a single input's p requires."""
    columns: tuple[Column, ...] = ()
    method: int = 1
    """It rises when the surrogates change, so that a stored run is never continued with others."""
    batches: int = 4
    """Of images, which one thread makes from one upload and one fit of their input."""
    margin: Margin = Margin()
    margins: Mapping[str, Margin] = {}
    """For the columns that ``margin`` does not suit. bench/test_null_bias.py holds both to the measured bias."""
    region_margins: Mapping[str, Margin] | None = None
    """Of the only columns that it can test within a mask, unless it can test all. See bench/test_null_regions.py."""

    def refusal(self, mask: Array) -> str | None:
        """Why an image with this mask, which is on the host, cannot be tested."""
        *_, compactness, thickness = geometry(mask[None])[0]
        is_fit = not self.region_margins or (compactness >= _LEAST_COMPACTNESS and thickness >= _LEAST_THICKNESS)
        cure = "frame the object, raise the size, or use the kind pixels"
        return None if is_fit else f"the region is too small or too thin to have a spectrum: {cure}"

    def margin_for(self, column: str, *, in_regions: bool) -> Margin | None:
        """None if the bias is unknown, so that the column cannot be tested."""
        if in_regions and self.region_margins:
            return self.region_margins.get(column)
        return self.margins.get(column, self.margin)


_PHASE_MARGINS = {
    **dict.fromkeys(["complexity", "energy", "directionality", "line_likeness"], Margin(0.02, 0.005)),
    **dict.fromkeys(["mean_a", "mean_b", "chroma"], Margin(0.02, 0.1)),
    "orientation_dominance": Margin(0.02, 0.005),
    "regularity": Margin(0.05, origin=1),
}
_PHASE_HISTOGRAM_MARGINS = _PHASE_MARGINS | {
    **dict.fromkeys(["parts", "clusters", "modes"], Margin(0.03, 1)),
    **dict.fromkeys(["complexity", "energy"], Margin(0.03, 0.005)),
    "directionality": Margin(0.15, 0.04),
    "line_likeness": Margin(0.03, 0.01),
    "orientation_dominance": Margin(least=0.06),
    "regularity": Margin(0.1, origin=1),
}
_REGION_MARGINS = {
    **dict.fromkeys(["luminance", "luminance_sd", "entropy"], Margin(0.03)),
    "energy": Margin(0.03, 0.01),
    "contrast": Margin(0.08),
    "coarseness": Margin(0.15),
    "orientation_dominance": Margin(least=0.1),
    "regularity": Margin(0.1, 0.0005, origin=1),
}
_PHASE_REGION_MARGINS = _REGION_MARGINS | {
    **dict.fromkeys(["parts", "clusters", "modes"], Margin(0.1, 2)),
    "directionality": Margin(0.15, 0.04),
    "line_likeness": Margin(0.1, 0.03),
}
_PHASE_HISTOGRAM_REGION_MARGINS = _REGION_MARGINS | {
    **dict.fromkeys(["clusters", "modes"], Margin(0.1, 4)),
    "line_likeness": Margin(0.15, 0.06),
}

KINDS = {
    "shuffle": Kind(_shuffle, takes_codes=True, is_exact=True),
    "drift": Kind(_drift, takes_codes=True, is_exact=False, columns=(Column("drift_generations"),)),
    "phase": Kind(
        _phase,
        takes_codes=False,
        is_exact=False,
        columns=(Column("clipped"),),
        method=2,
        batches=16,
        margin=Margin(0.02),
        margins=_PHASE_MARGINS,
        region_margins=_PHASE_REGION_MARGINS,
    ),
    "phase-histogram": Kind(
        _phase_histogram,
        takes_codes=False,
        is_exact=False,
        margin=Margin(0.03),
        margins=_PHASE_HISTOGRAM_MARGINS,
        region_margins=_PHASE_HISTOGRAM_REGION_MARGINS,
    ),
    "pixels": Kind(_pixels, takes_codes=False, is_exact=True),
}
