"""The one comparison of scores with the reference, and the images that it is made on."""

import numpy as np

import pixmetrics as pm
from pixmetrics.kernels import reference
from pixmetrics.metrics.builtin import KNOWN
from pixmetrics.synthetic import dead_leaves, grating, noise

COLUMNS = {column.name: column for metric in KNOWN.values() for column in metric.columns}


def flat(shape, level):
    return np.full((*shape, 3), level, np.uint8)


def lit_pixel(shape):
    image = flat(shape, 0)
    image[shape[0] // 3, shape[1] // 2] = 255
    return image


def patches(shape):
    """Four flat quarters of very different colours."""
    y, x = np.indices(shape)
    colours = np.array([[200, 30, 30], [20, 160, 20], [10, 10, 120], [250, 250, 250]], np.uint8)
    return colours[2 * (2 * y >= shape[0]) + (2 * x >= shape[1])]


KINDS = {
    "leaves": lambda shape: dead_leaves(shape, 400),
    "noise": noise,
    "grating": lambda shape: grating(shape, 13.7, 25),
    "patches": patches,
    "lit pixel": lit_pixel,
    "black": lambda shape: flat(shape, 0),
    "white": lambda shape: flat(shape, 255),
}


def assert_close(name, found, expected, prepared):
    """``found`` is within the tolerance of its column, for the image ``prepared``."""
    absolute = COLUMNS[name].tolerance
    if name == "spectrum":
        absolute = 1e-6 * reference.lightness(prepared).var()
    elif name.startswith("complexity"):
        absolute = max(absolute, 1.000001 / prepared[..., 0].size)  # one coefficient
    allowed = np.maximum(absolute, COLUMNS[name].relative * np.abs(np.nan_to_num(expected)))
    assert np.shape(found) == np.shape(expected), name
    close = (np.abs(found - expected) <= allowed) | (np.isnan(found) & np.isnan(expected))
    assert np.all(close), f"{name}: {found} is not {expected}"


def assert_like_reference(images, metric, *, size=256, device="cpu", **options):
    found = pm.measure(
        np.stack(images), metric, size=size, device=device, workers=1, options=options and {metric: options}
    )
    for row, image in enumerate(images):
        prepared = reference.prepare(image, size)
        expected = getattr(reference, metric)(prepared, **options)
        assert expected.keys() == found.keys()
        for name, value in expected.items():
            assert_close(name, found[name][row], value, prepared)
