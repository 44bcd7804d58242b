"""What one would write with the usual libraries. Where they have nothing, the NumPy reference stands in."""

import functools

import cv2
import numpy as np
from scipy import fft
from sklearn.cluster import MeanShift

from tests import reference


def lab(rgb):
    return cv2.cvtColor(rgb * np.float32(1 / 255), cv2.COLOR_RGB2Lab)


def lightness(rgb):
    return cv2.extractChannel(lab(rgb), 0)


def power(rgb):
    plane = lightness(rgb)
    return np.square(fft.dctn(plane - plane.mean(), norm="ortho", overwrite_x=True))


def luminance(rgb):
    mean, sd = cv2.meanStdDev(lightness(rgb))
    return {"luminance": mean.item(), "luminance_sd": sd.item()}


def complexity(rgb):
    running = np.cumsum(np.sort(power(rgb), axis=None)[::-1], dtype=float)
    needed = np.searchsorted(running, (1 - 2.0 ** np.arange(-9, 0)) * running[-1]) + 1
    return {"complexity": needed.mean() / running.size}


@functools.cache
def rings():
    radius = (np.hypot(*np.indices((256, 256))) + 0.5).astype(int).ravel()
    return radius, np.bincount(radius)


def spectrum(rgb):
    radius, counts = rings()
    means = np.bincount(radius, power(rgb).ravel()) / counts
    return {"spectral_slope": np.polyfit(np.log(np.arange(4, 129)), np.log(means[4:129]), 1)[0]}


def entropy(rgb):
    plane = lightness(rgb)
    low, high, *_ = cv2.minMaxLoc(plane)
    p = cv2.calcHist([plane], [0], None, [256], [low, high + 1e-4]) / plane.size
    return {"entropy": -(p[p > 0] * np.log(p[p > 0])).sum(), "energy": (p * p).sum()}


def color(rgb):
    _, a, b = cv2.split(lab(rgb))
    return {"mean_a": a.mean(), "mean_b": b.mean(), "chroma": cv2.magnitude(a, b).mean()}


def scikit_learn_modes(rgb):
    """The same points and bandwidth, but scikit-learn chooses its own starts and merges, so its count differs."""
    return len(MeanShift(bandwidth=4080, bin_seeding=True).fit(reference.points(rgb).T).cluster_centers_)


WITH_LIBRARIES = {f.__name__: f for f in (luminance, complexity, spectrum, entropy, color)}
