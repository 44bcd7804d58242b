"""Each measure in plain float64 NumPy: slow, but easy to read. The kernels are tested against it.

A function named after a metric takes one prepared uint8 (H, W, 3) image, and returns a dict of its columns::

    reference.complexity(reference.prepare(image))
"""

from pixmetrics.kernels.reference.channels import cielab, grey
from pixmetrics.kernels.reference.composition import colorfulness, fractal, layout, linear_contrast
from pixmetrics.kernels.reference.contours import edge_pairs, edges, gabor_edges, phog
from pixmetrics.kernels.reference.clutter import congestion, subband_entropy
from pixmetrics.kernels.reference.cues import cues
from pixmetrics.kernels.reference.distributions import (
    complexity, entropy, power, spectrum, stationarity, stationarity_five_way,
)  # fmt: skip
from pixmetrics.kernels.reference.evolution import evolution_step
from pixmetrics.kernels.reference.faults import blockiness, miniature, perceptual_hash, quality
from pixmetrics.kernels.reference.pixels import color, lightness, luminance, prepare, resize, resize_matrix
from pixmetrics.kernels.reference.regions import parts, points, segment
from pixmetrics.kernels.reference.textures import edge_bins, orientation_dominance, tamura, window_sizes

__all__ = [
    "color", "complexity", "edge_bins", "entropy", "evolution_step", "lightness", "luminance", "orientation_dominance",
    "parts", "points", "power", "prepare", "resize", "resize_matrix", "segment", "spectrum", "stationarity",
    "stationarity_five_way", "tamura", "window_sizes",
]  # fmt: skip
__all__ += ["colorfulness", "edge_pairs", "edges", "fractal", "gabor_edges", "layout", "linear_contrast", "phog"]
__all__ += ["blockiness", "cielab", "congestion", "cues", "grey", "miniature", "perceptual_hash", "quality"]
__all__ += ["subband_entropy"]
