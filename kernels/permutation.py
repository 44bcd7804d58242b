"""Random permutations, by a keyed Feistel network. Each element's place is found alone, with no sort and no swaps."""

import numpy as np

from pixmetrics.kernels.draws import draw
from pixmetrics.kernels.team import Array, Pointer, each, empty, int32, kernel, namespace, routine, shared

_CHUNK = 4096  # elements in a task
_ROUNDS = 4


def permute(values: Array, keys: Array) -> Array:
    """(length,) 32-bit values in another order for each key: (keys, length)."""
    result = empty(values, (len(keys), len(values)), np.int32)
    # The network permutes a grid that just holds the values. One under 16×16 would mix poorly.
    shift = max(len(values).bit_length() // 2, 4)
    rows = max(-(-len(values) >> shift), 16)
    _permute[len(keys) * -(-len(values) // _CHUNK)](values.view(np.int32), len(values), rows, shift, keys, result)
    return result.view(values.dtype)


def permute_pixels(image: Array, keys: Array) -> Array:
    """uint8 (H, W, 3) with its pixels in another order for each key: (keys, H, W, 3)."""
    padded = namespace(image).zeros((*image.shape[:2], 4), np.uint8)
    for channel in range(3):
        padded[..., channel] = image[..., channel]
    return permute(padded.view(np.int32).ravel(), keys).view(np.uint8).reshape(-1, *padded.shape)[..., :3]


@routine
def _mix(half: int, key: int) -> int:
    """15 bits that seem random, from 15 bits and a key of 30."""
    mixed = ((half + key) & 32767) * 40503
    mixed = ((mixed ^ (mixed >> 15) ^ (key >> 15)) & 32767) * 58171
    return (mixed ^ (mixed >> 15)) & 32767


@routine
def _round(index: int, rows: int, shift: int, key: int) -> int:
    """One to one on the grid: the column moves the row, and then the row moves the column."""
    last = (1 << shift) - 1
    row = (index >> shift) + ((_mix(index & last, int32(key & 0x3FFFFFFF)) * rows) >> 15)
    row -= rows if row >= rows else 0
    return (row << shift) + ((index ^ _mix(row, int32((key >> 32) & 0x3FFFFFFF))) & last)


@kernel()
def _permute(task: int, values: Pointer, length: int, rows: int, shift: int, keys: Pointer, result: Pointer) -> None:
    chunks = (length + _CHUNK - 1) // _CHUNK
    key = keys[task // chunks]
    first = int32(task % chunks) * _CHUNK
    size = min(_CHUNK, length - first)
    indices = shared(int32, _CHUNK)
    for i in each(size):
        indices[i] = first + i
    for turn in range(_ROUNDS):  # a loop for each, since one long chain of products would stall the CPU
        round_key = draw(key + turn)
        for i in each(size):
            indices[i] = _round(indices[i], rows, shift, round_key)
    target = result + (task // chunks * length + first)
    for i in each(size):
        index = indices[i]
        while index >= length:  # a spare cell of the grid: follow its cycle back in
            for turn in range(_ROUNDS):
                index = _round(index, rows, shift, draw(key + turn))
        target[i] = values[index]
