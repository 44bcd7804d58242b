"""An image's colourfulness and contrast, where its weight lies, and its fractal dimensions."""

# mypy: disable-error-code="no-any-return"

import itertools
import math

import numpy as np
from scipy.stats import entropy

from pixmetrics.kernels.reference import channels
from pixmetrics.kernels.reference.pixels import Scores, lightness
from pixmetrics.kernels.team import Array


def _grey(rgb: Array) -> Array:
    return channels.grey(rgb).astype(int)


def colorfulness(rgb: Array) -> Scores:
    r, g, b = rgb.reshape(-1, 3).T.astype(float)
    opponents = np.array([r - g, (r + g) / 2 - b])
    top = np.maximum.reduce([r, g, b])
    spread = top - np.minimum.reduce([r, g, b])
    step = np.maximum(spread, 1)
    hue = np.select([top == r, top == g], [(g - b) / step % 6, 2 + (b - r) / step], 4 + (r - g) / step)
    bins = np.floor(255 * hue / (hue.max() or 1) + 0.5 + 1e-9)
    return {
        "colorfulness": np.hypot(*opponents.std(axis=1)) + 0.3 * np.hypot(*opponents.mean(axis=1)),
        "saturation": np.mean(spread / np.maximum(top, 1)),
        "hue_entropy": entropy(np.unique(bins, return_counts=True)[1], base=2),
    }


def linear_contrast(rgb: Array) -> Scores:
    c = rgb / 255
    light = np.where(c <= 0.04045, c / 12.92, ((c + 0.055) / 1.055) ** 2.4) @ [0.212673, 0.715152, 0.072175]
    return {"linear_contrast": light.std(ddof=1) / light.mean() if light.size > 1 and light.any() else np.nan}


def layout(rgb: Array) -> Scores:
    plane, grey = lightness(rgb), _grey(rgb)

    def mass(lightest_dark: int) -> Array:
        return grey if np.sum(grey < 128) > np.sum(grey > lightest_dark) else 255 - grey

    return {
        "mirror_symmetry": np.corrcoef(plane.ravel(), plane[:, ::-1].ravel())[0, 1] if np.ptp(plane) else np.nan,
        "balance": _balance(mass(126)) if mass(126).any() else np.nan,
        "mass_offset": _mass_offset(mass(127)) if mass(127).any() else np.nan,
        "homogeneity": _homogeneity(mass(126)) if np.ptp(grey) and min(grey.shape) >= 10 else np.nan,
    }


def _balance(mass: Array) -> float:
    differences = []
    for turned in (mass, np.rot90(mass)):
        height, width = turned.shape
        y, x = np.indices(turned.shape)
        sides = (x < width // 4) | (x >= width - width // 4)
        corners = (y - x >= height - int(height / 2**0.5)) | (x - y >= width - int(width / 2**0.5))
        halves = [(x < width // 2, x >= width - width // 2), (x > y, x < y), (sides, ~sides), (corners, ~corners)]
        differences += [abs(turned[one].sum() - turned[other].sum()) for one, other in halves]
    return 100 * np.mean(differences) / mass.sum()


def _mass_offset(mass: Array) -> float:
    centre = np.array([np.round(np.sum(place * mass) / mass.sum()) + 1 for place in np.indices(mass.shape)])
    return 200 * np.hypot(*(centre / mass.shape - 0.5))


def _homogeneity(mass: Array) -> float:
    def separation(level: int) -> float:
        low, high = mass[mass <= level], mass[mass > level]
        return low.size * high.size * (low.mean() - high.mean()) ** 2

    heavy = np.nonzero(mass > max(np.unique(mass)[:-1], key=separation))
    bands = (np.minimum(places // (side // 10), 9) for places, side in zip(heavy, mass.shape, strict=True))
    return 50 * sum(entropy(np.bincount(band), base=10) for band in bands)


def fractal(rgb: Array) -> Scores:
    return {"fractal_dimension": _boundary_dimension(_grey(rgb)), "fractal_dimension_3d": _relief_dimension(_grey(rgb))}


def _slope(x: list[int], y: list[int]) -> float:
    return np.polyfit(np.log(x), np.log(y), 1)[0] if len(x) > 1 and all(y) else np.nan


def _boundary_dimension(grey: Array) -> float:
    marked, sides, counts = grey < grey.mean(), [], []
    while min(marked.shape) // 2 > 6:
        height, width = np.array(marked.shape) // 2
        quarters = marked[: 2 * height, : 2 * width].reshape(height, 2, width, 2)
        marked = quarters.any(axis=(1, 3)) & ~quarters.all(axis=(1, 3))
        sides.append(min(height, width))
        counts.append(marked.sum())
    return _slope(sides, counts)


def _relief_dimension(grey: Array) -> float:
    side = 2 ** int(math.log2(min(grey.shape)))
    if side < 32:
        return np.nan
    top, left = (round((length - side) / 2) for length in grey.shape)
    least = 2 ** math.ceil(math.log2(side) / 3)
    most = next(size for size in itertools.count(least) if math.ceil(side / size) >= math.ceil(side / (size - 1)))
    sizes, counts = list(range(least, most + 1, 2)), []
    for size in sizes:
        boxes = np.lib.stride_tricks.sliding_window_view(grey[top : top + side, left : left + side], (size, size))
        reliefs = np.ptp(boxes[: side - size - 1 : size, : side - size : size - 1], axis=(2, 3))
        counts.append(np.maximum(np.ceil(reliefs * side / size), 1).sum())
    return -_slope(sizes, counts)
