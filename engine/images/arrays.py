"""Users' arrays, of any library, layout and type, as 8-bit RGB."""

import math
import sys
from typing import Any

import numpy as np

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.images.options import ImageOptions
from pixmetrics.kernels.levels import to_levels
from pixmetrics.kernels.team import Array, namespace, on_gpu


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def is_array(value: Any) -> bool:
    """An array of pixels. One of text or objects is a list of names or images."""
    return value.dtype.kind not in "UO" if isinstance(value, np.ndarray) else on_gpu(value) or is_tensor(value)


def to_host(array: Array) -> Array:
    return array.get() if on_gpu(array) else array  # type: ignore[attr-defined]


def like(array: Array, model: Any) -> Any:
    """``array`` as a tensor if ``model`` is one, without a copy."""
    return sys.modules["torch"].from_dlpack(array) if is_tensor(model) else array


def as_batch(value: Any, options: ImageOptions, *, single: bool = False) -> Array:
    """A view of one image or of a batch as (N, H, W, channels), in NumPy or CuPy. ``single`` rules out a batch."""
    array: Array = unwrap(value)
    tensor = is_tensor(value)
    shape = tuple(array.shape)
    require(array.dtype.kind in "buif", f"pixels must be numbers, not {array.dtype}")
    if options.value_range is None and _natural_range(array.dtype) is None:
        raise PixmetricsError(
            f"the range of {array.dtype} pixels is not known: state it, as in value_range=(0, 1), (-1, 1) or (0, 255)"
        )
    is_consistent = array.dtype != np.uint8 or options.value_range in (None, (0, 255))
    require(is_consistent, "uint8 pixels always run from 0 to 255: drop value_range, or convert them to float")
    require(array.size or (len(shape) > 2 and all(shape[1:]) and not single), f"shape {shape} has no pixels")
    if len(shape) == 2:
        return array[None, ..., None]
    if len(shape) == 3 and (single or shape[2] in (1, 3, 4) or (tensor and shape[0] in (3, 4))):
        array = array[None]
    elif len(shape) == 3:
        cure = "pass x[None] for the first, or x[..., None] for the second"
        require(shape[0] not in (3, 4), f"shape {shape} could be one colour image or {shape[0]} grey ones: {cure}")
        return array[..., None]
    require(array.ndim == 4 and not (single and len(array) > 1), f"shape {shape} is not that of an image or a batch")

    # The channels are on the likelier axis, and on a tie where the array's library usually has them.
    first, last = ({3: 3, 4: 2, 1: 1}.get(array.shape[axis], 0) for axis in (1, 3))
    require(first or last, f"shape {shape} has no axis of 1, 3 or 4 channels, before or after height and width")
    return array.transpose(0, 2, 3, 1) if first > last or (first == last and tensor) else array


def unwrap(value: Any) -> Any:
    if not is_tensor(value):
        return value if on_gpu(value) else np.asarray(value)
    tensor = value.detach()
    if tensor.dtype == sys.modules["torch"].bfloat16:
        tensor = tensor.float()
    return sys.modules["cupy"].from_dlpack(tensor) if tensor.is_cuda else tensor.numpy(force=True)


def _natural_range(dtype: np.dtype[Any]) -> tuple[int, int] | None:
    return {"b1": (0, 1), "u1": (0, 255), "u2": (0, 65535)}.get(dtype.str[1:])


def check_size(width: int, height: int, options: ImageOptions) -> None:
    require(
        width * height <= options.max_pixels,
        f"{width}×{height} is over the limit of {options.max_pixels:,} pixels: raise image.max_pixels",
    )


def to_rgb(pixels: Array, options: ImageOptions) -> Array:
    """(…, H, W, 1 to 4 channels) of any type as uint8 (…, H, W, 3). With 2 or 4 channels the last is alpha."""
    pixels = to_bytes(pixels, options)
    if pixels.shape[-1] in (2, 4):
        alpha = pixels[..., -1:].astype(np.uint16)
        require(
            alpha.any(axis=(-3, -2)).all(), "it is wholly transparent, so there is nothing to score: remove its alpha"
        )
        pixels = ((pixels[..., :-1] * alpha + options.background * (255 - alpha) + 127) // 255).astype(np.uint8)
    rgb: Array = namespace(pixels).broadcast_to(pixels, (*pixels.shape[:-1], 3))
    return rgb


def to_bytes(pixels: Array, options: ImageOptions) -> Array:
    if pixels.dtype == np.uint8:
        return pixels
    stated = None if pixels.dtype == bool else options.value_range
    limits = stated or _natural_range(pixels.dtype)
    if limits is None:
        raise PixmetricsError(f"the range of its {pixels.dtype} pixels is not known: set image.value_range")
    black, white = limits
    levels, outside = to_levels(pixels, black, white)
    if stated and outside.any():
        low, high = float(pixels.min()), float(pixels.max())
        require(not math.isnan(low), "some pixels are NaN")
        raise PixmetricsError(
            f"pixels run from {low:g} to {high:g}, outside value_range ({black:g}, {white:g}): correct it, or clip them"
        )
    return levels
