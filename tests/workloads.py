"""Small jobs that launch every kernel: for the compilers' reports, the simulators and compute-sanitizer."""

import numpy as np

import pixmetrics as pm
from pixmetrics.kernels import channels, dct, draws, gabor, gradients, imposing, phases, strategy
from pixmetrics.kernels.permutation import permute_pixels
from pixmetrics.kernels.relighting import relight
from pixmetrics.metrics.contours import pair_entropy
from pixmetrics.metrics.record import Planes
from pixmetrics.pipeline.choice import choose
from pixmetrics.synthetic import dead_leaves, noise
from tests.test_filters import general_work


def random_work(shape=(9, 14), length=300, put=np.asarray):
    """Every kernel that draws random numbers or steers them."""
    image, keys = noise(shape), draws.keys(b"", range(2))
    means = np.linspace(-5, 5, 2 * length).reshape(2, length)
    ordered, axes = np.sort(image.reshape(-1, 3).T.copy()), np.linalg.qr(means[:, :3].T @ means[:, 3:6])[0]
    planes, axes = image.transpose(2, 0, 1).astype(np.float32, "C"), axes.astype(np.float32, "C")
    large = np.resize(planes / 100, (256, 256))
    image, means, ordered, planes, large = map(put, (image, means, ordered, planes, large))

    codes = strategy.sample(means, np.array([3.0, 0.5]), keys, 3, 7)
    recombined = strategy.recombine(codes, np.array([[2, 0], [1, 2]]), np.array([0.7, 0.3]))
    distances = strategy.distances(codes, means.astype(np.float32))
    flipped = phases.flip(planes, phases.steer(phases.borders(planes[0].astype(float)), keys), keys)
    power = imposing.band_power(flipped, axes)
    imposed = (
        *imposing.impose_moments(flipped, np.array([[100.0, 5000]] * 3)),
        imposing.impose_histogram(flipped, ordered),
        imposing.approach_histogram(flipped, ordered),
        imposing.impose_spectrum(flipped, axes, power[:, ::-1] / 1e4),
        imposing.ring_amplitudes(planes[0]),
        dct.inverse(large),
        relight(planes[0] / 2.55, channels.cielab(image[None])[0, 1:])[0],
    )
    return permute_pixels(image, keys), flipped, power**0.5 / 100, *imposed, codes, recombined, *distances


def contour_work(shape=(9, 14), area=200, most=30, put=np.asarray):
    """The kernels of gradients and edges, which as metrics always take 120,000 pixels and 10,000 edges."""
    planes = Planes(put(np.stack([noise(shape), noise(shape) // 128 * 255])))
    strengths, directions = gabor.gabor_edges(planes.grey, area)
    cells = gradients.cell_sums(*gradients.gradients(planes.lab), gradients.DIRECTIONS)
    return strengths, directions, cells, pair_entropy(strengths[1], directions[1], most)


def mask_work(shape=(70, 83), size=48, metrics="default, color, colorfulness, quality", device="cpu"):
    mask = dead_leaves(shape, 12, seed=2)[..., 0] > 100
    return pm.measure(dead_leaves(shape, 60), metrics, mask=mask, size=size, device=device, workers=1)


def every_kernel(device="cpu"):
    images, where = (
        np.stack([dead_leaves((270, 300), 20, seed=seed) for seed in (0, 1)]),
        {"device": device, "workers": 1},
    )
    pm.measure(images / np.float32(255), value_range=(0, 1), **where)
    pm.measure(images, "tamura", options={"tamura": {"border": "black"}}, **where)
    for small in images[:, :37, :141], images[:, :3, :2]:
        pm.measure(small, "all, colorfulness, linear_contrast, layout, fractal, phog", size="native", **where)
    pm.measure(images[:, :37, :141], "congestion, subband_entropy, quality, hash, clutter", size="native", **where)
    mask_work(device=device)
    with (chosen := choose(device)).active():
        random_work(put=chosen.put)
        contour_work((20, 150), 4000, 300, chosen.put)
        general_work(put=chosen.put)
