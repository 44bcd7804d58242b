"""What one would write with the usual libraries. Where they have nothing, the NumPy reference stands in.

Each metric takes one prepared image, and each resize the central square of a decoded one.
"""

import functools

import cv2
import numpy as np
import torch
from PIL import Image
from scipy import fft, sparse
from skimage.color import rgb2lab
from sklearn.cluster import MeanShift
from torch.nn.functional import interpolate

from pixmetrics.kernels import reference

LEVELS = np.arange(256) / 255
LINEAR = np.where(LEVELS <= 0.04045, LEVELS / 12.92, ((LEVELS + 0.055) / 1.055) ** 2.4).astype(np.float32)
TO_XYZ = np.float32([[0.433953, 0.376209, 0.189841], [0.212673, 0.715152, 0.072175], [0.017757, 0.109468, 0.872775]])


def curve(rgb, weights):
    linear = cv2.transform(cv2.LUT(rgb, LINEAR), weights)
    root = np.cbrt(linear)
    root *= 116
    root -= 16
    return np.multiply(linear, np.float32(24389 / 27), out=root, where=linear <= 216 / 24389)


def by_table(rgb):
    """L* that is exact, and still sooner made than OpenCV's."""
    return curve(rgb, TO_XYZ[1:2])


def by_opencv(rgb):
    """OpenCV's Lab, which is interpolated from a coarse table."""
    return cv2.extractChannel(cv2.cvtColor(rgb * np.float32(1 / 255), cv2.COLOR_RGB2Lab), 0)


def power(plane):
    return np.square(fft.dctn(plane - plane.mean(), norm="ortho", overwrite_x=True))


def luminance(rgb):
    mean, sd = cv2.meanStdDev(by_table(rgb))
    return {"luminance": mean.item(), "luminance_sd": sd.item()}


def complexity(rgb, lightness=by_table):
    running = np.cumsum(np.sort(power(lightness(rgb)), axis=None)[::-1], dtype=float)
    needed = np.searchsorted(running, (1 - 2.0 ** np.arange(-9, 0)) * running[-1]) + 1
    return {"complexity": needed.mean() / running.size}


@functools.cache
def rings():
    """The matrix that averages coefficients at each radius."""
    radius = (np.hypot(*np.indices((256, 256))) + 0.5).astype(int).ravel()
    return sparse.csr_array((1 / np.bincount(radius)[radius], (radius, np.arange(65536))), dtype=np.float32)[1:256]


def spectrum(rgb):
    means, x = rings() @ power(by_table(rgb)).ravel(), np.log(np.arange(4, 129))
    x -= x.mean()
    return {"spectrum": means, "spectral_slope": np.log(means[3:128]) @ x / (x @ x)}


def entropy(rgb):
    plane = by_table(rgb)
    low, high, *_ = cv2.minMaxLoc(plane)
    p = cv2.calcHist([plane], [0], None, [256], [low, high + 2e-5]) / plane.size
    return {"entropy": -(p[p > 0] * np.log(p[p > 0])).sum(), "energy": (p * p).sum()}


def color(rgb):
    x, y, z = cv2.split(curve(rgb, TO_XYZ))
    a, b = x - y, y - z
    a *= 500 / 116
    b *= 200 / 116
    return {"mean_a": cv2.mean(a)[0], "mean_b": cv2.mean(b)[0], "chroma": cv2.mean(cv2.magnitude(a, b))[0]}


def scikit_image_color(rgb):
    _, a, b = rgb2lab(rgb * np.float32(1 / 255)).T
    return {"mean_a": a.mean(), "mean_b": b.mean(), "chroma": np.hypot(a, b).mean()}


FIRST_BINS = 11 * (np.arange(252)[:, None] // 9 * 28 + np.arange(252) // 9).ravel()


def orientation_dominance(rgb):
    plane = by_table(rgb)[:253, :253]
    gx, gy = (cv2.Sobel(plane, -1, *d, ksize=1, borderType=cv2.BORDER_REPLICATE)[:252, :252] for d in [(1, 0), (0, 1)])
    strength, angle = cv2.magnitude(gx, gy).ravel(), np.arctan2(gy, gx).ravel() * np.float32(9 / np.pi)
    angle += np.float32(9) * (angle < 0)
    lower = np.floor(angle)
    bins, upper = FIRST_BINS + lower.astype(int), strength * (angle - lower)
    cells = np.bincount(bins, strength - upper, 784 * 11)
    cells[1:] += np.bincount(bins, upper, 784 * 11)[:-1]
    cells = cells.reshape(784, 11)
    cells[:, :2] += cells[:, 9:]
    cells = np.ascontiguousarray(cells[cells.any(axis=1), :9].T)

    def index(h):
        low, high = h.min(axis=0), h.max(axis=0)
        return (high - low) / (high + low)

    indices = index(cells)
    kept = cells[:, indices >= np.sort(indices)[3 * len(indices) // 4] - 1e-5]
    return {"orientation_dominance": index((kept / np.linalg.norm(kept, axis=0)).sum(axis=1))}


def log_densities(samples, at):
    """Summed over the rows of ``samples``, which are of one even length."""
    n = samples.shape[1]
    samples = np.sort(samples)
    median = samples[:, n // 2 - 1 : n // 2 + 1].mean(axis=1, keepdims=True)
    sigma = np.sort(np.abs(samples - median))[:, n // 2 - 1 : n // 2 + 1].mean(axis=1) / 0.6745
    sigma = np.where(sigma > 1e-9, sigma, samples[:, -1] - samples[:, 0])
    h = np.where(sigma > 1e-9, np.maximum(sigma * (4 / (3 * n)) ** 0.2, 0.01), 1)
    z = ((samples - at[:, None]) / h[:, None]).astype(np.float32)
    return np.log(np.exp(np.maximum(-0.5 * z * z, -80)).mean(axis=1) / (h * np.sqrt(2 * np.pi)) + 2.0**-52).sum()


def stationarity_five_way(rgb):
    """Whole planes of lines at once. The rings differ in length, so they come one at a time."""
    plane = by_table(rgb).astype(float)
    expected = plane.mean() * np.arange(1, 257)
    turned = np.ascontiguousarray(plane.T)
    total = sum(log_densities(lines.cumsum(axis=0), expected) for lines in (plane, plane[::-1], turned, turned[::-1]))
    sides = np.zeros((4, 0))
    for t in range(128):
        a, b = 127 - t, 128 + t
        inner = np.hstack([sides[:, :1], sides, sides[:, -1:]]) if t else 0
        sides = inner + np.array([plane[a, a : b + 1], plane[b, a : b + 1], turned[a, a : b + 1], turned[b, a : b + 1]])
        ring = np.concatenate([sides[:2], sides[2:, 1:-1]], axis=None)
        total += log_densities(ring[None], expected[t : t + 1])
    return {"stationarity_five_way": total}


def scikit_learn_modes(rgb):
    """The same points and bandwidth, but scikit-learn chooses its own starts and merges, so its count differs."""
    return len(MeanShift(bandwidth=4080, bin_seeding=True).fit(reference.points(rgb).T).cluster_centers_)


@functools.cache
def resize_matrix(side, kind):
    return kind(reference.resize_matrix(side, 256).astype(np.float32))


def resize_by_matrix(square, kind):
    matrix, levels = resize_matrix(len(square), kind), square
    for _ in range(2):
        sums = matrix @ levels.reshape(len(levels), -1).astype(np.float32)
        sums += 0.5
        levels = cv2.transpose(sums.clip(0, 255, out=sums).astype(np.uint8).reshape(256, -1, 3))
    return levels


def resize_by_torch(square):
    planes = torch.from_numpy(square[None]).permute(0, 3, 1, 2)
    return interpolate(planes, (256, 256), mode="bicubic", antialias=True)[0].permute(1, 2, 0).numpy()


def resize_by_pillow(square):
    return np.asarray(Image.fromarray(square).resize((256, 256), Image.Resampling.BICUBIC))
