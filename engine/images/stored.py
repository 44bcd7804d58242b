"""What each format's reader returns."""

import contextlib
from typing import Any, NamedTuple

from PIL import ExifTags, Image

from pixmetrics.kernels.team import Array


class Stored(NamedTuple):
    """An image as its file holds it, before its range, profile, transparency and orientation are applied."""

    pixels: Array  # (H, W, channels): grey or RGB, and then perhaps alpha
    orientation: int = 1  # as EXIF numbers it
    profile: bytes | None = None
    white: int | None = None  # the highest value, where the file states it
    inks: Image.Image | None = None  # the CMYK from which the pixels came, to which the profile applies
    full_size: tuple[int, int] | None = None  # the file's height and width, if fewer pixels were decoded
    has_more: bool = False  # whether further frames or pages follow


def orientation_in(metadata: dict[Any, Any]) -> int:
    """The orientation in the EXIF or XMP of a Pillow ``info``. Broken EXIF says nothing about the pixels."""
    image = Image.Image()
    image.info = metadata
    with contextlib.suppress(Exception):
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1
