"""Showing a network's units what a neuron is shown when it is mapped."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.api.embedding import embed
from pixmetrics.core.errors import require
from pixmetrics.core.options import convert, unknown
from pixmetrics.kernels.team import Array
from pixmetrics.results.provenance import Provenance
from pixmetrics.stimuli.gabors import gabors

_KINDS = ("grid", "gabors")
_GREY, _SIDES = 128, (32, 1024)
_MOST_PLACES = 10_000
_BLOCKS = 4  # of colour, along a patch's side
_ORIENTATIONS, _PHASES, _PERIODS = range(0, 180, 15), (0, 90, 180, 270), (6, 12, 24)  # degrees, and pixels


def probe(
    stimuli: str = "grid",
    *,
    model: Any = "alexnet",
    layer: str,
    channels: int | str | Iterable[int] | None = None,
    position: str | tuple[int, int] = "centre",
    weights: str | Path | None = None,
    size: int = 224,
    step: int = 12,
    patch: int | None = None,
    seed: int = 0,
    device: str = "auto",
    workers: int | None = None,
) -> pa.Table:
    """A table of a network's responses to probes, for :func:`receptive_field` or :func:`selectivity`.

    Args:
        stimuli: ``"grid"`` flashes patches of colours on grey, at each place of a grid. ``"gabors"`` shows wide Gabors
            at twelve orientations.
        model, layer, position, weights: The network, and where it is read, as for :func:`embed`.
        channels: The units, by their numbers. The default is all.
        size: The side of the images, in pixels. They are resized to the network's input, if that differs.
        step: The distance between places, in pixels.
        patch: The side of a patch, in pixels. The default is the step.
        seed: Decides the patches' colours.
        device, workers: As for :func:`score`.

    Returns:
        One row for each ``site``, which is a channel, and each stimulus, since a network has no noise to average.
        A grid has ``x`` and ``y``, in pixels right of and above the middle. Its ``response`` is the mean size of the
        change from plain grey. Gabors have ``orientation``, and the mean ``response`` over phases and frequencies.

    Example:
        >>> import torch
        >>> table = pm.probe(model=torch.nn.Sequential(torch.nn.Conv2d(3, 2, 15)), layer="0", size=32, step=4)
        >>> table.column_names, len(table)
        (['site', 'x', 'y', 'response'], 128)
    """
    if stimuli not in _KINDS:
        raise unknown("kind of probe", stimuli, _KINDS)
    patch = step if patch is None else patch
    size, patch = convert("size", int, size), convert("patch", int, patch)
    step, seed = convert("step", int, step), convert("seed", int, seed)
    require(_SIDES[0] <= size <= _SIDES[1], f"the size must be from {_SIDES[0]} to {_SIDES[1]} pixels")
    require(0 < patch <= size and step > 0, f"the patch must be from 1 to {size} pixels, and the step 1 or more")
    require(seed >= 0, "the seed must be 0 or more")
    require(isinstance(layer, str) and "," not in layer, "probe one layer at a time")
    count = (size - patch) // step + 1
    require(count**2 <= _MOST_PLACES, f"{count**2:,} places is over the limit of {_MOST_PLACES:,}: take longer steps")

    def show(images: Any) -> Array:
        network = {"model": model, "layer": layer, "position": position, "weights": weights}
        return np.asarray(embed(images, **network, size=size, seed=seed, device=device, workers=workers), float)

    (blank,) = show(np.full((1, size, size, 3), _GREY, np.uint8))
    sites = _channels(channels, len(blank))
    if stimuli == "gabors":
        shown = gabors(
            orientations=_ORIENTATIONS, cycles=[size / own for own in _PERIODS], phases=_PHASES, sds=0.5, size=size
        )
        responses, columns = show(shown.images)[:, sites], {"orientation": np.array(_ORIENTATIONS, float)}
    else:
        starts = (size - patch) % step // 2 + step * np.arange(count)
        changes = abs(show(_flashes(size, _patches(patch, seed), starts))[:, sites] - blank[sites])
        responses = changes * (changes > 1e-5 * abs(blank).max())  # less is rounding, which differs between batches
        middles = starts + (patch - size) / 2
        columns = {"x": np.tile(middles, count), "y": 0 - middles.repeat(count)}
    each = len(next(iter(columns.values())))
    means = responses.reshape(each, -1, len(sites)).mean(axis=1).T.ravel()
    columns = {name: np.tile(values, len(sites)) for name, values in columns.items()}
    record: dict[str, Any] = {"model": model if isinstance(model, str) else type(model).__name__, "layer": layer}
    record |= {"position": position, "weights": weights, "size": size, "patch": patch, "seed": seed}
    return Provenance.new(probe=record).mark(pa.table({"site": sites.repeat(each), **columns, "response": means}))


def _channels(given: int | str | Iterable[int] | None, count: int) -> Array:
    items = given.split(",") if isinstance(given, str) else given if isinstance(given, Iterable) else [given]
    chosen = range(count) if given is None else list(dict.fromkeys(convert("a channel", int, item) for item in items))
    require(chosen and 0 <= min(chosen) <= max(chosen) < count, f"the layer's channels are numbered 0 to {count - 1}")
    return np.array(chosen)


def _patches(side: int, seed: int) -> Array:
    """Two patterns of strong colours, and their negatives: a unit that one silences, its negative may drive."""
    blocks = np.arange(side) * _BLOCKS // side
    colours = np.random.default_rng(seed).integers(0, 2, (2, _BLOCKS, _BLOCKS, 3), np.uint8) * 255
    return np.asarray(np.concatenate([colours, 255 - colours])[:, blocks][:, :, blocks])


def _flashes(size: int, patches: Array, starts: Array) -> Iterator[Array]:
    side = patches.shape[1]
    for top, left in itertools.product(starts, repeat=2):
        images = np.full((len(patches), size, size, 3), _GREY, np.uint8)
        images[:, top : top + side, left : left + side] = patches
        yield images
