"""The kinds of surrogate. Each makes one for every key, from an image or a code that is already on the device."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pixmetrics.evolution.drift import MOST_GENERATIONS, drift
from pixmetrics.images.arrays import to_host
from pixmetrics.kernels import phases
from pixmetrics.kernels.permutation import permute, permute_pixels
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.record import Column

_DRIFT_ERRORS = {
    0: f"drift did not reach this code's norm in {MOST_GENERATIONS:,} generations",
    1: "the first generation of drift already reaches this code's norm",
}


class Made(NamedTuple):
    surrogates: Array
    """Images, or codes."""
    columns: dict[str, Array]
    errors: list[str | None]


def _pixels(image: Array, batches: list[Array], start: Array) -> Iterator[Made]:
    return (Made(permute_pixels(image, keys), {}, [None] * len(keys)) for keys in batches)


def _phase(image: Array, batches: list[Array], start: Array) -> Iterator[Made]:
    spectrum = phases.transform(image)
    for keys in batches:
        pixels, clipped = phases.quantise(phases.scramble(spectrum, image.shape[1], keys))
        yield Made(pixels, {"clipped": clipped}, [None] * len(keys))


def _shuffle(code: Array, batches: list[Array], start: Array) -> Iterator[Made]:
    return (Made(permute(code, keys), {}, [None] * len(keys)) for keys in batches)


def _drift(code: Array, batches: list[Array], start: Array) -> Iterator[Made]:
    keys, ends = np.concatenate(batches), np.cumsum([0, *map(len, batches)]).tolist()
    codes, generations = drift(permute(code, keys), keys ^ 2**61, start)  # far from the shuffle's draws
    errors = list(map(_DRIFT_ERRORS.get, to_host(generations).tolist()))
    for rows in map(slice, ends[:-1], ends[1:]):
        yield Made(codes[rows], {"drift_generations": generations[rows]}, errors[rows])


class Kind(NamedTuple):
    make: Callable[[Array, list[Array], Array], Iterator[Made]]
    takes_codes: bool
    is_exact: bool
    """Whether an input could itself be one of its surrogates, as a single input's p requires."""
    columns: tuple[Column, ...] = ()


KINDS = {
    "shuffle": Kind(_shuffle, takes_codes=True, is_exact=True),
    "drift": Kind(_drift, takes_codes=True, is_exact=False, columns=(Column("drift_generations"),)),
    "phase": Kind(_phase, takes_codes=False, is_exact=False, columns=(Column("clipped"),)),
    "pixels": Kind(_pixels, takes_codes=False, is_exact=True),
}
