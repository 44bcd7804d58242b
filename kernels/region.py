"""One image's region as a vector of values, and the planes that stand for it. Leading axes are channels."""

import functools
from dataclasses import dataclass

import numpy as np

from pixmetrics.kernels import dct, masks
from pixmetrics.kernels.team import Array, namespace


@dataclass(frozen=True)
class Region:
    """The pixels that a bool (H, W) ``mask`` marks, or all of them."""

    shape: tuple[int, ...]
    mask: Array | None = None

    def take(self, planes: Array) -> Array:
        """(…, H, W) as (…, pixels)."""
        values = planes.reshape(*planes.shape[:-2], -1)
        return values if self.mask is None else values.take(self._places, axis=-1)

    def put(self, values: Array, plane: Array) -> None:
        """Into one contiguous plane."""
        plane.ravel()[slice(None) if self.mask is None else self._places] = values

    def mirrored(self, values: Array) -> Array:
        """Planes with these values, which are mirrored beyond the region."""
        return values.reshape(*values.shape[:-1], *self.shape) if self.mask is None else values.take(self._origins, -1)

    def faded(self, values: Array) -> Array:
        """The float32 planes from which scoring takes the region's spectrum. Their means are 0."""
        if self.mask is None:
            return self.mirrored(centred(values))
        planes = self.mirrored(values)
        return masks.tapered(planes.reshape(-1, *self.shape), self._window).reshape(planes.shape)

    def waves(self, values: Array) -> Array:
        """The DCT of the planes that best fit the steps between the region's neighbouring pixels, and are flat beyond.

        Any window would leak the strong coarse waves into the fine ones. Steps are nearly white, so they leak little.
        The result has the region's power for each pixel. With a full mask, it is the plain DCT less the mean.
        """
        assert self.mask is not None
        planes = self.mirrored(values.astype(np.float32, copy=False))
        bends = namespace(planes).zeros_like(planes)
        for later, earlier in (np.s_[..., 1:, :], np.s_[..., :-1, :]), (np.s_[..., 1:], np.s_[..., :-1]):
            steps = (planes[later] - planes[earlier]) * (self.mask[later] & self.mask[earlier])
            bends[later] += steps
            bends[earlier] -= steps
        coefficients: Array = dct.forward(bends) * self._unbending
        return coefficients

    @functools.cached_property
    def _unbending(self) -> Array:
        """The inverse of the Laplacian, which the DCT makes diagonal, over the root of the region's share."""
        down, across = (2 - 2 * np.cos(np.pi / side * np.arange(side)) for side in self.shape)
        bends = (down[:, None] + across) * (len(self._places) / down.size / across.size) ** 0.5
        bends[0, 0] = np.inf
        return namespace(self.mask).asarray(1 / bends, np.float32)  # type: ignore[no-any-return]

    @functools.cached_property
    def scale(self) -> float:
        """By which a change to the :meth:`faded` planes becomes one to the values, away from the region's edge.

        To undo the fading at the edge too would leave a bright rim.
        """
        return 1 if self.mask is None else float((self._window**4).mean() ** 0.5)

    @functools.cached_property
    def _places(self) -> Array:
        return namespace(self.mask).flatnonzero(self.mask)  # type: ignore[no-any-return]

    @functools.cached_property
    def _window(self) -> Array:
        assert self.mask is not None
        return masks.taper(self.mask[None])

    @functools.cached_property
    def _origins(self) -> Array:
        assert self.mask is not None
        return masks.origins(self.mask).astype(int)


def centred(values: Array) -> Array:
    """Each row less its mean, which leaves a flat one exactly 0."""
    result: Array = values - values[..., :1]
    result -= result.mean(axis=-1, keepdims=True)
    return result
