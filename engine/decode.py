"""Image files as 8-bit RGB. Libraries decode; this decides what is scored and what is refused."""

import contextlib
import functools
import io
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from pixmetrics.arrays import check_size, to_bytes, to_rgb
from pixmetrics.errors import PixmetricsError, require
from pixmetrics.kernels.team import Array
from pixmetrics.settings import ImageOptions

# Raster formats that can be told by their content. Pillow would also pass EPS to Ghostscript.
_FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF", "JPEG2000", "PPM", "QOI"]
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIF_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif", b"ftypmsf")
# libjpeg only warns of these, and makes up the pixels that it could not read.
_JPEG_DAMAGE = re.compile(r"premature end|bad \w+ code|instead of RST", re.IGNORECASE)


def decode(source: Path | bytes | Image.Image, options: ImageOptions) -> Array:
    """The upright first frame of a file, of a file's bytes or of a PIL image, as uint8 (H, W, 3)."""
    with _pillow_rules():
        if isinstance(source, Image.Image):
            with _IMAGE_LOCKS[id(source) // 16 % len(_IMAGE_LOCKS)]:  # a list may hold one unread image twice
                check_size(*source.size, options)
                return _finish(_pillow_pixels(source), source, options)
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            return _decode_file(file, options)


def is_image(path: Path) -> bool:
    """Whether a file starts as an image does."""
    with contextlib.suppress(Exception), path.open("rb") as file, _pillow_rules():
        return file.read(4) in _TIFF_MAGIC or bool(_open(file))
    return False


def _open(file: IO[bytes]) -> Image.Image:
    file.seek(0)
    is_heif = file.read(11)[4:] in _HEIF_BRANDS
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        if not is_heif:
            raise PixmetricsError("not an image, or damaged, or in a format that needs converting to PNG") from None
    _register_heif()
    return Image.open(file, formats=["HEIF"])


@functools.cache
def _register_heif() -> None:
    try:
        import pillow_heif
    except ImportError:
        raise PixmetricsError("HEIC needs a decoder: pip install pillow-heif") from None
    pillow_heif.register_heif_opener()


def _decode_file(file: IO[bytes], options: ImageOptions) -> Array:
    head = file.read(26)
    require(head, "the file is empty")
    if head[:4] in _TIFF_MAGIC:
        from pixmetrics.tiff import deep_tiff

        if deep := deep_tiff(file, options):
            return _upright(_colours(deep.pixels, deep.profile, options), deep.orientation)
    image = _open(file)
    check_size(*image.size, options)
    pixels = None
    file.seek(0)
    if image.format in ("JPEG", "MPO"):
        pixels = _jpeg_pixels(file.read(), image.mode)
    elif image.format == "PNG" and head[24] == 16:  # Pillow keeps only the high bytes of colour
        import imagecodecs

        pixels = np.atleast_3d(imagecodecs.png_decode(file.read()))
    return _finish(_pillow_pixels(image) if pixels is None else pixels, image, options)


def _jpeg_pixels(data: bytes, mode: str) -> Array | None:
    """The same pixels as Pillow's but sooner, and with libjpeg's warnings. None leaves the file to Pillow."""
    try:
        pixels = simplejpeg.decode_jpeg(data, "GRAY" if mode == "L" else mode, strict=True)
    except ValueError as warning:
        require(not _JPEG_DAMAGE.search(str(warning)), f"the JPEG is truncated or damaged ({warning})")
        return None
    return None if mode == "CMYK" else pixels


def _pillow_pixels(image: Image.Image) -> Array:
    image.load()
    if image.mode.startswith(("I", "F")):
        pixels = np.atleast_3d(np.asarray(image))
        return pixels.astype(np.uint16) if (image.format, image.mode) == ("PPM", "I") else pixels
    mode = "LA" if image.mode == "La" else "RGBA" if image.has_transparency_data else "RGB"
    return np.atleast_3d(np.asarray(image if image.mode in (mode, "L") and mode == "RGB" else image.convert(mode)))


def _finish(pixels: Array, image: Image.Image, options: ImageOptions) -> Array:
    orientation = 1
    with contextlib.suppress(Exception):  # broken EXIF says nothing about the pixels
        orientation = int(image.getexif().get(ExifTags.Base.Orientation, 1))
    inks = image if image.mode == "CMYK" else None
    return _upright(_colours(pixels, image.info.get("icc_profile"), options, inks), orientation)


def _colours(pixels: Array, profile: bytes | None, options: ImageOptions, inks: Image.Image | None = None) -> Array:
    """8-bit RGB, through the profile if that was asked for. A CMYK profile applies to ``inks``."""
    if options.icc == "srgb" and profile:
        from PIL import ImageCms

        channels = 1 if pixels.shape[-1] < 3 else 3
        levels = to_bytes(pixels, options)
        stored = inks or Image.fromarray(
            levels[..., 0] if profile[16:20] == b"GRAY" or channels == 1 else levels[..., :3]
        )
        with contextlib.suppress(ImageCms.PyCMSError):  # a broken profile leaves the stored values
            srgb = ImageCms.profileToProfile(
                stored, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
            )
            pixels = np.dstack([np.asarray(srgb), levels[..., channels:]])
    return to_rgb(pixels, options)


def _upright(pixels: Array, orientation: int) -> Array:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


_IMAGE_LOCKS = [threading.Lock() for _ in range(251)]
_rules_lock = threading.Lock()
_displaced: list[tuple[Any, Any]] = []


@contextlib.contextmanager
def _pillow_rules() -> Iterator[None]:
    """While any thread decodes, set aside Pillow's two global switches.

    Training code often allows truncated files, whose filled-in pixels must not be scored, and the pixel limit is
    ours to apply. The stack's bottom entry holds the user's values, and is the last to be restored.
    """
    with _rules_lock:
        _displaced.append((Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES))
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = None, False
    try:
        yield
    finally:
        with _rules_lock:
            Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = _displaced.pop()
