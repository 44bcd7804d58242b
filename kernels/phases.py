"""Images with the same Fourier amplitudes and random phases."""

import numpy as np

from pixmetrics.kernels.draws import draw
from pixmetrics.kernels.team import (
    Array, Pointer, across, down, each, empty, fft_for, float32, int32, int64, kernel, lane, namespace, team_sum, uint8,
)  # fmt: skip

_PI = float(np.pi)
_HALF_TURN = 1 << 23  # in steps of angle
_STRIP = 16  # rows of frequencies in a task
_CHUNK = 8192  # pixels in a task


def transform(image: Array) -> Array:
    """The Fourier transform of each channel of uint8 (H, W, 3), as complex64 (3, H, W // 2 + 1)."""
    planes = image.transpose(2, 0, 1).astype(np.float32, "C")
    return namespace(image).ascontiguousarray(fft_for(image).rfft2(planes, norm="forward"))


def scramble(spectrum: Array, width: int, keys: Array) -> Array:
    """For each key, the image with one random phase field added to all its channels: float32 (keys, 3, H, W)."""
    _, height, _ = spectrum.shape
    turned = empty(spectrum, (len(keys), *spectrum.shape), np.complex64)
    tasks = len(keys) * -(-height // _STRIP)
    _turn[tasks](spectrum.view(np.float32), height, width, keys, turned.view(np.float32))
    fft = fft_for(spectrum)  # an axis at a time, since SciPy's irfft2 would not work in place
    turned = fft.ifft(turned, axis=2, norm="forward", overwrite_x=True)
    return namespace(spectrum).ascontiguousarray(fft.irfft(turned, width, norm="forward"))


def quantise(levels: Array) -> tuple[Array, Array]:
    """float32 (N, 3, H, W) rounded and clipped to uint8 (N, H, W, 3), and the share of each one's values clipped."""
    size = int(np.prod(levels.shape[1:]))
    pixels, clipped = empty(levels, levels.shape, np.uint8), empty(levels, (len(levels), -(-size // _CHUNK)), np.int32)
    _quantise[clipped.size](levels, size, pixels, clipped)
    return pixels.transpose(0, 2, 3, 1), clipped.sum(axis=1) / size


@kernel()
def _turn(task: int, spectrum: Pointer, height: int, width: int, keys: Pointer, result: Pointer) -> None:
    strips = (height + _STRIP - 1) // _STRIP
    columns = width // 2 + 1
    key = keys[task // strips]
    top = int32(task % strips) * _STRIP
    for y in down(top, min(top + _STRIP, height)):
        turns = result + 2 * columns * ((task // strips * 3 + 2) * height + y)  # kept in the last channel's row
        mirror = (height - y) % height
        for x in across(columns):
            # Two columns hold both a frequency and its opposite, whose angles must cancel.
            is_edge = (x == 0) | (2 * x == width)
            steps = int32(draw(key + ((min(y, mirror) if is_edge else y) * columns + x)) >> 40)
            steps = -steps if is_edge & (mirror < y) else steps
            if is_edge & (mirror == y):  # a real value, of which only the sign is free; the mean stays
                steps = steps & -_HALF_TURN if x + y > 0 else 0
            half = float32(steps) * (_PI / 2 / _HALF_TURN)
            h = half * half
            sine = half * (1 + h * (-1 / 6 + h * (1 / 120 + h * (-1 / 5040 + h * (1 / 362880 - h * (1 / 39916800))))))
            cosine = 1 + h * (-1 / 2 + h * (1 / 24 + h * (-1 / 720 + h * (1 / 40320 - h * (1 / 3628800)))))
            turns[2 * x] = cosine * cosine - sine * sine
            turns[2 * x + 1] = 2 * sine * cosine
        for channel in range(3):
            source = spectrum + int64(2) * columns * (channel * height + y)
            target = result + 2 * columns * ((task // strips * 3 + channel) * height + y)
            for x in across(columns):
                along = turns[2 * x]
                aside = turns[2 * x + 1]
                target[2 * x] = source[2 * x] * along - source[2 * x + 1] * aside
                target[2 * x + 1] = source[2 * x] * aside + source[2 * x + 1] * along


@kernel()
def _quantise(task: int, levels: Pointer, size: int, pixels: Pointer, clipped: Pointer) -> None:
    chunks = (size + _CHUNK - 1) // _CHUNK
    first = int32(task % chunks) * _CHUNK
    start = task // chunks * size + first
    count = 0
    for i in each(min(_CHUNK, size - first)):
        level = levels[start + i] + 0.5
        count += int32(level < 0) + int32(level >= 256)
        pixels[start + i] = uint8(int32(min(max(level, 0.0), 255.0)))
    count = team_sum(count)
    if lane() == 0:
        clipped[task] = count
