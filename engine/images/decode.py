"""Image files as 8-bit RGB. Libraries decode; this decides what is scored and what is refused."""

import contextlib
import dataclasses
import io
import logging
import re
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image, ImageFilter

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.images import jpeg
from pixmetrics.images.arrays import check_size, to_bytes, to_rgb
from pixmetrics.images.options import ImageOptions
from pixmetrics.images.pillow import FORMATS, pillow_rules, read_image, read_other
from pixmetrics.images.stored import Stored
from pixmetrics.kernels.team import Array

HEAD_BYTES = 32  # enough to tell a format by
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_IMAGE_MAGIC = re.compile(
    rb"\xff\xd8\xff|\x89PNG|II[*+]\0|MM\0[*+]|GIF8[79]a|RIFF....WEBP|BM.{12}[\x0c(48@l|]\0\0\0|qoif\0"
    rb"|P[1-6f]\s+(#|\d+\s+\d)|....ftyp(avi[fs]|he[iv][cx]|m[is]f1)|\0\0\0\x0c(jP  |JXL )|\xff\x4f\xff\x51",
    re.DOTALL,
)
# A reduced JPEG's pixel is the mean of a square, a blur of variance 1/12 along each axis. This has variance −1/12.
_UNBLUR = ImageFilter.Kernel((3, 3), [0, -1, 0, -1, 28, -1, 0, -1, 0])

for _library in ("imagecodecs", "tifffile"):  # keep their remarks on metadata off stderr, unless logging is set up
    logging.getLogger(_library).addHandler(logging.NullHandler())


class Decoded(NamedTuple):
    pixels: Array  # uint8 (H, W, 3), upright
    size: tuple[int, int]  # the upright file's height and width, which a scaled JPEG's pixels do not have
    peak: int | None = None  # as ``deep_peak`` gives it
    has_more: bool = False  # whether the file has further frames or pages


def decode(
    source: Path | bytes | Image.Image, options: ImageOptions, side: int | None = None, *, with_alpha: bool = False
) -> Decoded:
    """The first frame of a file or of its bytes, or a PIL image from ``hold``.

    ``side`` is the size to which it will be prepared. It matters only if ``options.jpeg`` is ``scaled``.
    ``with_alpha`` leaves any transparency as a last channel, after grey or RGB.
    """
    return _shown(read_stored(source, options, side), options, with_alpha)


def read_stored(source: Path | bytes | Image.Image, options: ImageOptions, side: int | None = None) -> Stored:
    if isinstance(source, Image.Image):
        return read_image(source)
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
        return _read(file if file.seekable() else io.BytesIO(file.read()), options, side)


def upright(pixels: Array, turn: int) -> Array:
    """A view of (H, W, …) that EXIF gives this orientation."""
    pixels = pixels.swapaxes(0, 1) if turn in (5, 6, 7, 8) else pixels
    pixels = pixels[::-1] if turn in (3, 4, 7, 8) else pixels
    return pixels[:, ::-1] if turn in (2, 3, 6, 7) else pixels


def hold(image: Any, options: ImageOptions, *, copy: bool) -> bytes | Image.Image | Exception:
    """A PIL image in a form that any thread can decode later. One not yet read is treated as its file would be."""
    try:
        is_unread = getattr(image, "tile", None) and image.fp and not image.tell() and not image.decoderconfig
        if is_unread and image.format in (*FORMATS, "MPO"):
            image.fp.seek(0)
            return bytes(image.fp.read())
        check_size(image.width, image.height, options)
        with pillow_rules():
            image.load()
        return image.copy() if copy else image  # type: ignore[no-any-return]
    except Exception as error:
        return error


def starts_as_image(head: bytes) -> bool:
    """Whether a file's first ``HEAD_BYTES`` are an image's. A damaged image's are too, so that it gets its row."""
    return bool(_IMAGE_MAGIC.match(head))


def is_image(path: Path) -> bool:
    with contextlib.suppress(OSError), path.open("rb") as file:
        return starts_as_image(file.read(HEAD_BYTES))
    return False


def plain_jpeg_area(data: bytes, options: ImageOptions) -> int:
    """The pixels in a JPEG that ends properly, and that needs nothing done after decoding. For other files, 0."""
    if data.startswith(jpeg.START) and data.endswith(jpeg.END):
        with contextlib.suppress(PixmetricsError):
            header = jpeg.read_header(data)
            check_size(header.width, header.height, options)
            is_usual = header.channels == 1 or (header.channels == 3 and header.is_transformed)
            if is_usual and header.orientation == 1 and not (options.icc == "srgb" and header.profile_parts):
                return header.width * header.height
    return 0


def deep_peak(pixels: Array, options: ImageOptions) -> int | None:
    """The highest colour value of 16-bit (…, channels) whose white is taken to be 65,535. For other pixels, None."""
    if pixels.dtype.str[1:] != "u2" or options.value_range or not pixels.size:
        return None
    return int(pixels[..., : 1 if pixels.shape[-1] < 3 else 3].max())


def _read(file: IO[bytes], options: ImageOptions, side: int | None) -> Stored:
    head = file.read(4)
    require(head, "the file is empty")
    file.seek(0)
    if head.startswith(jpeg.START):
        return jpeg.read_jpeg(file.read(), options, side if options.jpeg == "scaled" else None)
    if head == b"\x89PNG":
        from pixmetrics.images.png import read_png

        return read_png(file.read(), options)
    if head in _TIFF_MAGIC:
        from pixmetrics.images.tiff import read_tiff

        return read_tiff(file, options)
    return read_other(file, options)


def _shown(stored: Stored, options: ImageOptions, with_alpha: bool) -> Decoded:
    """What a viewer shows of what a file holds."""
    levels = _levels(stored, options)
    if options.icc == "srgb" and stored.profile:
        levels = _in_srgb(levels, stored.profile, stored.inks)
    pixels = levels if levels.shape[-1] in ((2, 3, 4) if with_alpha else (3,)) else to_rgb(levels, options)
    if stored.full_size:
        pixels = np.asarray(Image.fromarray(pixels).filter(_UNBLUR))

    height, width = stored.full_size or pixels.shape[:2]
    size = (width, height) if stored.orientation in (5, 6, 7, 8) else (height, width)
    peak = deep_peak(stored.pixels, options) if stored.white in (None, 65535) else None
    return Decoded(upright(pixels, stored.orientation), size, peak, stored.has_more)


def _levels(stored: Stored, options: ImageOptions) -> Array:
    """The pixels in 8 bits. ``value_range`` is one of stored values, and takes the place of the file's own white."""
    pixels, white = stored.pixels, stored.white
    if pixels.dtype == np.uint8:
        return pixels if white in (None, 255) else _from_zero(pixels.astype(np.uint16), white, options)
    if not options.value_range:
        return _from_zero(pixels, white, options)
    if pixels.shape[-1] in (2, 4):
        # Alpha is mostly on its type's own scale, whatever the colours' range. In that range it would be refused as
        # too high, or leave an opaque image all but transparent.
        colours, alpha = pixels[..., :-1], pixels[..., -1:]
        is_float = pixels.dtype.kind == "f"
        if 0 <= alpha.min() <= alpha.max() <= 1 if is_float else alpha.max() > options.value_range[1]:
            return np.dstack([to_bytes(colours, options), _from_zero(alpha, 1 if is_float else white, options)])
    return to_bytes(pixels, options)


def _from_zero(pixels: Array, white: int | None, options: ImageOptions) -> Array:
    """8 bits of pixels that run from 0 to ``white``, or else over their type's range."""
    stated = (0, white) if white and white != 65535 else None
    return to_bytes(pixels, dataclasses.replace(options, value_range=stated))


def _in_srgb(levels: Array, profile: bytes, inks: Image.Image | None) -> Array:
    """A broken profile leaves the stored values."""
    from PIL import ImageCms

    channels = 1 if levels.shape[-1] < 3 else 3
    is_grey = channels == 1 or profile[16:20] == b"GRAY"
    image = inks or Image.fromarray(levels[..., 0] if is_grey else levels[..., :3])
    with contextlib.suppress(ImageCms.PyCMSError):
        srgb = ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB")
        return np.dstack([np.asarray(srgb), levels[..., channels:]])
    return levels
