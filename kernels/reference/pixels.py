"""Preparing an image, and its colours."""

# mypy: disable-error-code="assignment, no-any-return, var-annotated"

import functools
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from pixmetrics.kernels.team import Array

Scores: TypeAlias = dict[str, Any]  # by column


@functools.lru_cache(64)
def resize_matrix(n: int, m: int) -> Array:
    scale = m / n
    k = min(scale, 1)
    matrix = np.zeros((m, n))
    for i in range(m):
        u = (i + 0.5) / scale - 0.5
        j = np.arange(int(np.floor(u - 2 / k)), int(np.ceil(u + 2 / k)) + 1)
        t = k * np.abs(u - j)
        near, far = 1.5 * t**3 - 2.5 * t**2 + 1, -0.5 * t**3 + 2.5 * t**2 - 4 * t + 2
        running = np.cumsum(np.where(t <= 1, near, np.where(t <= 2, far, 0)))
        weights = np.diff(np.floor(running / running[-1] * 2**15 + 0.5), prepend=0) / 2**15
        j %= 2 * n
        np.add.at(matrix[i], np.minimum(j, 2 * n - 1 - j), weights)
    return matrix


def resize(image: Array, side: int) -> Array:
    out = image.astype(float)
    for axis in (1, 0) if image.shape[1] > image.shape[0] else (0, 1):
        out = np.moveaxis(np.tensordot(resize_matrix(out.shape[axis], side), out, (1, axis)), 0, axis)
        if image.dtype == np.uint8:
            out = np.clip(np.floor(out + 0.5), 0, 255)
    return out.astype(np.uint8) if image.dtype == np.uint8 else out


def prepare(rgb: Array, size: int | Literal["native"] = 256) -> Array:
    if size == "native":
        return rgb
    side = min(rgb.shape[:2])
    top, left = (-((side - n) // 2) for n in rgb.shape[:2])
    return resize(rgb[top : top + side, left : left + side], size)


def _tristimulus(rgb: Array, weights: Sequence[float] | Array) -> Array:
    c = np.arange(256) / 255
    linear = np.where(c <= 0.04045, c / 12.92, ((c + 0.055) / 1.055) ** 2.4)[rgb]
    t = weights[0] * linear[..., 0] + weights[1] * linear[..., 1] + weights[2] * linear[..., 2]
    return np.where(t > 216 / 24389, 116 * np.cbrt(t) - 16, t * 24389 / 27)


def lightness(rgb: Array) -> Array:
    return _tristimulus(rgb, (0.212673, 0.715152, 0.072175))


def color(rgb: Array) -> Scores:
    x = _tristimulus(rgb, np.array([0.412456, 0.357576, 0.180438]) / 0.95047)
    z = _tristimulus(rgb, np.array([0.019334, 0.119192, 0.950304]) / 1.08883)
    a, b = 500 * (x - lightness(rgb)) / 116, 200 * (lightness(rgb) - z) / 116
    return {"mean_a": a.mean(), "mean_b": b.mean(), "chroma": np.hypot(a, b).mean()}


def luminance(rgb: Array) -> Scores:
    plane = lightness(rgb)
    return {"luminance": plane.mean(), "luminance_sd": plane.std(ddof=1) if plane.size > 1 else np.nan}
