"""Generated images, for the demo and for checks that need no data. Each is uint8 (H, W, 3)."""

import numpy as np

from pixmetrics.kernels.team import Array


def dead_leaves(shape: tuple[int, int], count: int, *, seed: int = 0) -> Array:
    """Overlapping discs of many sizes, with a little grain: a standard model of photographs' statistics."""
    random = np.random.default_rng(seed)
    image = np.full((*shape, 3), 128.0)
    y, x = np.ogrid[: shape[0], : shape[1]]
    for radius in min(shape) / 3 / np.sqrt(np.arange(1, count + 1)):
        row, column = random.uniform(0, shape)
        rows, columns = (slice(max(int(c - radius), 0), int(c + radius) + 1) for c in (row, column))
        disc = np.hypot(y[rows] - row, x[:, columns] - column) < radius
        image[rows, columns][disc] = random.uniform(20, 235) + random.normal(0, 25, 3)
    return _pixels(image + random.normal(0, 2, image.shape))


def grating(shape: tuple[int, int], period: float, degrees: float = 0) -> Array:
    """A grey sinusoid whose stripes run ``degrees`` clockwise from the horizontal."""
    y, x = np.indices(shape) + 0.5
    across = y * np.cos(np.radians(degrees)) - x * np.sin(np.radians(degrees))
    return _pixels(np.dstack([128 + 100 * np.cos(2 * np.pi * across / period)] * 3))


def gabor(shape: tuple[int, int], period: float, degrees: float = 0, *, bend: float = 0) -> Array:
    """A grating in a Gaussian window. ``bend`` curves its stripes: it is one over their radius, in pixels."""
    y, x = np.indices(shape) + 0.5 - np.reshape(shape, (2, 1, 1)) / 2
    turned = (x + 1j * y) * np.exp(-1j * np.radians(degrees))
    window = np.exp(-0.5 * (abs(turned) / (min(shape) / 6)) ** 2)
    across = turned.imag + bend / 2 * turned.real**2
    return _pixels(np.dstack([128 + 100 * window * np.cos(2 * np.pi * across / period)] * 3))


def noise(shape: tuple[int, int], *, seed: int = 0) -> Array:
    return np.random.default_rng(seed).integers(0, 256, (*shape, 3), np.uint8)


def examples() -> dict[str, Array]:
    """The demo's images, from simple to complex."""
    shape = (256, 256)
    return {
        "flat grey": np.full((*shape, 3), 128, np.uint8),
        "grating": grating(shape, 32, 30),
        **{f"{count} discs": dead_leaves(shape, count) for count in (5, 50, 5000)},
        "noise": noise(shape),
    }


def _pixels(levels: Array) -> Array:
    return np.rint(levels).clip(0, 255).astype(np.uint8)
