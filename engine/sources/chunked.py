"""A Dask array of images."""

import sys
from typing import Any

import numpy as np

from pixmetrics.images.arrays import as_batch
from pixmetrics.images.options import ImageOptions


def is_chunked(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ()))


def chunks_of(array: Any, options: ImageOptions) -> list[Any]:
    """Delayed batches of whole images, in order. The whole array's shape says what its axes are, and no chunk's."""
    shape = [2 if np.isnan(side) else side for side in array.shape]  # rows that a mask chose have not been counted
    batch = as_batch(np.broadcast_to(np.zeros((), array.dtype), shape), options)
    if array.ndim < 4:
        array = array[None] if batch.shape[1:3] == array.shape[:2] and batch.shape[0] == 1 else array
        array = array[..., None] if array.ndim < 4 else array
    return list(array.rechunk({1: -1, 2: -1, 3: -1}).to_delayed().ravel())
