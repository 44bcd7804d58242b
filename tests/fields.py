"""Gaussian noise with a power-law spectrum, in which a null of random phases should find nothing."""

import numpy as np
from scipy import fft

COLOURS = {"grey": np.ones((3, 1)), "colour": np.array([[0.95, 0.3, 0.1], [0.99, -0.1, -0.1], [0.93, -0.2, 0.3]])}
TONES = {
    "low": lambda z: 128 + 5 * z,
    "middle": lambda z: 128 + 30 * z,
    "high": lambda z: 128 + 90 * z,  # a sixth of the values are clipped
    "skewed": lambda z: 70 * np.exp(0.45 * z),
    "two-toned": lambda z: 128 + 120 * np.tanh(1.5 * z),
}


def fields(count, exponent, border="cropped", colour="grey", tone="middle", *, side=256, seed=0):
    """uint8 (count, side, side, 3), whose amplitude falls as 1/f to that exponent. A crop is a quarter of its field."""
    random, whole, mixing = np.random.default_rng(seed), side * (2 if border == "cropped" else 1), COLOURS[colour]
    frequencies = np.hypot(fft.fftfreq(whole)[:, None], fft.rfftfreq(whole))
    frequencies[0, 0] = np.inf
    amplitudes = (frequencies**-exponent).astype(np.float32)
    images = np.empty((count, side, side, 3), np.uint8)
    for image in images:
        white = random.standard_normal((mixing.shape[1], whole, whole), np.float32)
        z = fft.irfft2(fft.rfft2(white) * amplitudes)[:, :side, :side]
        z = (z - z.mean((1, 2), keepdims=True)) / z.std((1, 2), keepdims=True)
        image[:] = np.rint(TONES[tone](np.tensordot(z, mixing, (0, 1)))).clip(0, 255)
    return images


def outline(shape, side=256):
    """bool (side, side): a disc of half the area, a spot, a ring, a starfish with a hole, or a wide wedge."""
    y, x = (np.mgrid[:side, :side] + 0.5) / side - 0.5
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    starfish = (radius < 0.3 + 0.12 * np.sin(5 * angle) + 0.05 * np.cos(2 * angle)) & (np.hypot(x - 0.08, y) > 0.06)
    rounds = {"disc": radius < (2 * np.pi) ** -0.5, "spot": radius < 0.05, "ring": abs(radius - 0.3) < 0.05}
    return {**rounds, "starfish": starfish, "wedge": x < 0.4 * y}[shape]
