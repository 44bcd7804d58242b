"""The options of decoding."""

from dataclasses import dataclass
from typing import Literal

from pixmetrics.core.errors import require
from pixmetrics.core.options import option

_MOST_PIXELS = 500_000_000  # kernels index within an image in 32 bits


@dataclass(frozen=True)
class ImageOptions:
    """How a file or an array becomes 8-bit RGB."""

    background: int = option(128, "the grey level behind transparent pixels")
    icc: Literal["stored", "srgb"] = option("stored", "score the stored values, or convert a profile to srgb")
    jpeg: Literal["cpu", "scaled", "cuda"] = option(
        "cpu", "scaled decodes large JPEGs at a reduced size, and cuda on the GPU; both give slightly different pixels"
    )
    max_pixels: int = option(180_000_000, "larger images are row errors")
    value_range: tuple[float, float] | None = option(None, "BLACK,WHITE of pixels that are not 8-bit")

    def __post_init__(self) -> None:
        require(0 <= self.background <= 255, "image.background must be from 0 to 255")
        require(1 <= self.max_pixels <= _MOST_PIXELS, f"image.max_pixels must be from 1 to {_MOST_PIXELS}")
        black, white = self.value_range or (0, 1)
        require(black < white, "value_range must have BLACK below WHITE")
