"""Giving images their masks, cropping and resizing the two together, and cutting them into tiles."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from pixmetrics.core.errors import require
from pixmetrics.images.arrays import check_size, to_bytes, to_host
from pixmetrics.kernels.masks import resize_within
from pixmetrics.kernels.resize import central_square
from pixmetrics.kernels.team import Array, namespace
from pixmetrics.pipeline.settings import Settings
from pixmetrics.sources.masks import EMPTY, NO_MASK, Alpha, Request, names_of
from pixmetrics.sources.rows import Pixels, Rows


def with_masks(images: Pixels, rows: Rows, settings: Settings, load: Callable[[str], bytes | Path]) -> Pixels:
    """Raises if any of these rows has no mask that can be used."""
    array, (count, height, width, channels) = images.array, images.array.shape
    check_size(width, height, settings.image)
    is_whole = np.all(images.sizes == np.array([height, width]))
    require(is_whole, "it was resized before it was read, so no mask fits it: pack the files, and not their pixels")
    if isinstance(settings.mask, Alpha) and channels in (2, 4):
        array = to_bytes(array, settings.image)
        array, masks = array[..., :-1], to_host(array[..., -1] >= 128)
    else:
        assert settings.mask
        places: Sequence[int | None] = rows.places or [None] * count
        requests = zip(names_of(rows), places, strict=True)
        found = [settings.mask.of(Request(name, place, (height, width), load)) for name, place in requests]
        for mask in found:
            sizes = f"{mask.shape[1]}×{mask.shape[0]} pixels, and the image {width}×{height}"
            require(mask.shape == (height, width), f"{NO_MASK} of its size: the mask has {sizes}")
        masks = found[0][None] if count == 1 else np.array(found, bool).reshape(count, height, width)
    require(masks.any(axis=(1, 2)).all(), EMPTY)
    return replace(images, array=array, masks=masks)


def framed(rgb: Array, masks: Array, settings: Settings) -> tuple[Array, Array]:
    """Crop and resize uint8 (N, H, W, 3) and their masks, which are on the host. The masks join the pixels' device."""
    if settings.frame == "object":
        rgb, masks = _around(rgb, masks, is_square=settings.size != "native")
    elif settings.size != "native":
        rgb, masks = central_square(rgb), central_square(masks)
        cure = "frame the object, or use the native size"
        require(masks.any(axis=(1, 2)).all(), f"{EMPTY} in the central square: {cure}")
    masks = namespace(rgb).asarray(masks)
    if settings.size != "native" and rgb.shape[1] != (side := settings.side_for(rgb.shape[1])):
        rgb, masks = resize_within(rgb, masks, side)
        require(masks.any(axis=(1, 2)).all(), f"{EMPTY} after the resize: frame the object, or use the native size")
    return rgb, masks


def extent(mask: Array) -> tuple[range, range]:
    """The rows and the columns of the box around a region."""
    rows, columns = (np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0))
    return range(rows[0], rows[-1] + 1), range(columns[0], columns[-1] + 1)


def _around(rgb: Array, masks: Array, *, is_square: bool) -> tuple[Array, Array]:
    """The least box or square around one image's region. Beyond the image, its border is repeated."""
    spans, cuts, margins = extent(masks[0]), [slice(None)], [(0, 0)]
    for span, length in zip(spans, masks.shape[1:], strict=True):
        side = max(map(len, spans)) if is_square else len(span)
        start = span.start - (side - len(span) + 1) // 2
        cuts.append(slice(max(start, 0), start + side))
        margins.append((max(-start, 0), max(start + side - length, 0)))
    rgb, masks = rgb[tuple(cuts)], masks[tuple(cuts)]
    if any(map(any, margins)):
        rgb, masks = namespace(rgb).pad(rgb, [*margins, (0, 0)], "edge"), np.pad(masks, margins)
    return rgb, masks


def tiled(images: Pixels, settings: Settings) -> Pixels:
    """Prepared images as their tiles. Notes are taken of those, with NaN for floats if the images were resized."""
    assert settings.tiles
    tiles = tiles_of(images.array, settings.tiles)
    notes = {note: values.repeat(settings.multiple, axis=0) for note, values in images.notes.items()}
    masks = None if images.masks is None else tiles_of(images.masks, settings.tiles)
    for note in (metric.note for metric in settings.metrics if metric.note and metric.note not in images.notes):
        notes[note] = values = np.array(to_host(note(tiles if masks is None else cut_out(tiles, masks, settings))))
        if values.dtype.kind == "f" and settings.size != "native":
            values[:] = np.nan
    return Pixels(tiles, None, True, notes, masks)


def cut_out(rgb: Array, masks: Array, settings: Settings) -> Array:
    """Each region on a plain ground."""
    return namespace(rgb).where(masks[..., None], rgb, np.uint8(settings.image.background))  # type: ignore[no-any-return]


def tiles_of(images: Array, grid: tuple[int, int]) -> Array:
    """(N, H, W, …) as (N·rows·columns, h, w, …), image by image and row by row."""
    tiles = [images[:, rows, columns] for rows, columns in tile_places(images.shape[1], images.shape[2], grid)]
    return namespace(images).stack(tiles, axis=1).reshape(len(images) * len(tiles), *tiles[0].shape[1:])  # type: ignore[no-any-return]


def tile_places(height: int, width: int, grid: tuple[int, int]) -> Iterator[tuple[slice, slice]]:
    """All tiles are of one size. Where that does not divide the image, a line of pixels lies between some of them."""
    rows, columns = (
        [slice(k * length // count, k * length // count + length // count) for k in range(count)]
        for length, count in zip((height, width), grid, strict=True)
    )
    return ((row, column) for row in rows for column in columns)
