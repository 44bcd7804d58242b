"""What the standard measures see in one image, as pictures."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, hsv_to_rgb
from scipy import ndimage

from pixmetrics.core.colours import GROUND
from pixmetrics.kernels import gabor, gradients
from pixmetrics.kernels.congestion import congestion_map
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.contours import edges_in, strongest
from pixmetrics.metrics.fractal import dark_regions, mixed_boxes
from pixmetrics.metrics.layout import masses
from pixmetrics.metrics.record import Planes


class Map(NamedTuple):
    """A panel. Its title may name any column of a drawn metric, in braces."""

    metric: str
    title: str
    caption: str
    draw: Callable[[Axes, Planes], object]
    in_region: bool = True
    """Whether it has a meaning within a mask."""


def cover_outside(axes: Axes, masks: Array | None) -> None:
    """Hide what a panel's picture has outside the region. ``masks`` is (1, H, W), whatever the picture's size."""
    if masks is not None:
        cover = np.ma.masked_array(np.zeros(masks.shape[1:]), masks[0])
        axes.imshow(cover, ListedColormap([GROUND]), extent=axes.images[0].get_extent())


def _asymmetry(axes: Axes, planes: Planes) -> None:
    axes.imshow(abs(planes.lightness[0] - planes.lightness[0, :, ::-1]), "magma", vmin=0, vmax=100)


def _mass(axes: Axes, planes: Planes) -> None:
    (mass,) = masses(planes)
    axes.imshow(mass, "gray", vmin=0, vmax=255)
    if mass.any():
        y, x = ndimage.center_of_mass(mass)
        axes.plot(x, y, "+", color="red", markersize=9, markeredgewidth=1.2, scalex=False, scaley=False)


def _boundary(axes: Axes, planes: Planes) -> None:
    (boxes,) = mixed_boxes(dark_regions(planes.grey, planes.mask))
    axes.imshow(boxes if boxes.size else [[0]], "gray", vmin=0, vmax=1)


def _by_direction(turns: Array, strengths: Array) -> Array:
    """A hue for each direction, which is bright where it is strong."""
    brightness = np.minimum(strengths / np.quantile(strengths[strengths > 0], 0.9), 1) if strengths.any() else strengths
    return hsv_to_rgb(np.dstack([turns % 1, np.ones(turns.shape), brightness]))


def _gradients(axes: Axes, planes: Planes) -> None:
    (strengths,), (directions,) = gradients.gradients(planes.lab)
    axes.imshow(_by_direction(directions / gradients.DIRECTIONS, strengths))


def _edges(axes: Axes, planes: Planes) -> None:
    strengths, (directions,), shares = edges_in(planes, slice(1))
    (kept,) = strongest(strengths, shares)
    axes.imshow(_by_direction(0.25 - directions / gabor.FILTERS, kept))  # in the gradients' hues


def _congestion(axes: Axes, planes: Planes) -> None:
    axes.imshow(congestion_map(planes.pixels)[0], "magma", vmin=1, vmax=12)


MAPS = (
    Map("layout", "Symmetry: {mirror_symmetry}", "where the halves\ndiffer", _asymmetry, in_region=False),
    Map("layout", "Balance: {balance}", "mass, and its centre", _mass, in_region=False),
    Map("fractal", "Fractal: {fractal_dimension}", "where dark meets\nlight", _boundary),
    Map("phog", "Self-similarity: {self_similarity}", "gradients, by\ndirection", _gradients, in_region=False),
    Map("edges", "Edge entropy: {edge_entropy}", "the strongest edges", _edges),
    Map("congestion", "Congestion: {feature_congestion}", "where features vary\nmost", _congestion),
)
