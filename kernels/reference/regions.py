"""The mean shift, and its parts."""

# mypy: disable-error-code="assignment, no-any-return, var-annotated"

import numpy as np
from scipy import ndimage

from pixmetrics.kernels.team import Array
from pixmetrics.kernels.reference.pixels import Scores, resize


def points(rgb: Array) -> Array:
    """The mean shift's points, (5, 10000)."""
    colours = 80 * resize(rgb, 100).reshape(-1, 3).T.astype(np.int32)
    return np.vstack([colours, 204 * (np.indices((100, 100), np.int32).reshape(2, -1) + 1)])


def segment(rgb: Array, seed: int = 0) -> tuple[Array, int]:
    """The label image, and the number of modes."""
    cloud, modes, tallies = np.ascontiguousarray(points(rgb)), [], []
    voted = np.zeros(10000, bool)
    for start in np.random.RandomState(seed).permutation(10000):
        if voted[start]:
            continue
        position, votes = cloud[:, start], np.zeros(10000, int)
        for _ in range(1000):
            offsets = cloud - position[:, None]
            near = np.flatnonzero(np.einsum("ij,ij->j", offsets, offsets) < 4080**2)
            if not near.size:
                break
            votes[near] += 1
            mean = ((2 * cloud[:, near].sum(1) + near.size) // (2 * near.size)).astype(np.int32)
            move, position = mean - position, mean
            if move @ move <= 16:
                break
        voted |= votes > 0
        close = np.flatnonzero(((np.reshape(modes, (-1, 5)) - position) ** 2).sum(1) < 2040**2)
        if close.size:
            modes[close[0]] = (modes[close[0]] + position + 1) // 2
            tallies[close[0]] += votes
        else:
            modes.append(position)
            tallies.append(votes)
    return np.argmax(tallies, axis=0).reshape(100, 100), len(modes)


def parts(rgb: Array, seed: int = 0) -> Scores:
    labels, modes = segment(rgb, seed)
    large = np.flatnonzero(np.bincount(labels.ravel()) > 10)
    pieces = (ndimage.label(labels == mode, np.ones((3, 3)))[0] for mode in large)
    count = sum((np.bincount(piece.ravel())[1:] > 10).sum() for piece in pieces)
    return {"parts": count, "clusters": len(large), "modes": modes}
