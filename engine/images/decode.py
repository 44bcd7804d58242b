"""Image files as 8-bit RGB. Libraries decode; this decides what is scored and what is refused."""

import contextlib
import functools
import io
import logging
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.images.arrays import check_size, full_range, to_bytes, to_rgb
from pixmetrics.images.options import ImageOptions
from pixmetrics.kernels.team import Array

# Raster formats that can be told by their content. Pillow would also pass EPS to Ghostscript.
_FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF", "JPEG2000", "PPM", "QOI"]
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_HEIF_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif", b"ftypmsf")
# libjpeg only warns of these, and makes up the pixels that it could not read.
_JPEG_DAMAGE = re.compile(r"premature end|bad \w+ code|instead of RST", re.IGNORECASE)

for _library in ("imagecodecs", "tifffile"):  # keep their remarks on metadata off stderr, unless logging is set up
    logging.getLogger(_library).addHandler(logging.NullHandler())


def decode(source: Path | bytes | Image.Image, options: ImageOptions) -> Array:
    """The upright first frame of a file or of its bytes, or a PIL image from ``hold``, as uint8 (H, W, 3)."""
    with _pillow_rules():
        if isinstance(source, Image.Image):
            return _finish(_pillow_pixels(source), source, options)
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            return _decode_file(file if file.seekable() else io.BytesIO(file.read()), options)


def hold(image: Any, options: ImageOptions, *, copy: bool) -> bytes | Image.Image | Exception:
    """A PIL image in a form that any thread can decode later. One not yet read is treated as its file would be."""
    try:
        is_unread = getattr(image, "tile", None) and image.fp and not image.tell() and not image.decoderconfig
        if is_unread and image.format in _FORMATS:
            image.fp.seek(0)
            return bytes(image.fp.read())
        check_size(image.width, image.height, options)
        with _pillow_rules():
            image.load()
        return image.copy() if copy else image  # type: ignore[no-any-return]
    except Exception as error:
        return error


def is_image(path: Path) -> bool:
    """Whether a file starts as an image does."""
    with contextlib.suppress(Exception), path.open("rb") as file, _pillow_rules():
        return file.read(4) in _TIFF_MAGIC or bool(_open(file))
    return False


def plain_jpeg_area(data: bytes, options: ImageOptions) -> int:
    """The pixels in a JPEG that ends properly, and that needs nothing done after decoding. For other files, 0."""
    with contextlib.suppress(Exception), _pillow_rules():
        image = Image.open(io.BytesIO(data), formats=["JPEG"])
        check_size(*image.size, options)
        is_usual = image.mode == "L" or (image.mode == "RGB" and image.info.get("adobe_transform", 1) == 1)
        needs_profile = options.icc == "srgb" and "icc_profile" in image.info
        is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        if is_usual and is_upright and not needs_profile and data.endswith(b"\xff\xd9"):
            return image.width * image.height
    return 0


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
    head = file.read(24)
    require(head, "the file is empty")
    if head[:4] in _TIFF_MAGIC:
        from pixmetrics.images.tiff import read_tiff

        if page := read_tiff(file, options):
            return _upright(_colours(page.pixels, page.profile, options), page.orientation)
    elif head.startswith(b"\x89PNG") and head[12:16] == b"IHDR":
        check_size(int.from_bytes(head[16:20]), int.from_bytes(head[20:24]), options)
        return _decode_png(head + file.read(), options)
    image = _open(file)
    check_size(*image.size, options)
    pixels = None
    file.seek(0)
    if image.format in ("JPEG", "MPO"):
        pixels = _jpeg_pixels(file.read(), image.mode)
    elif image.format == "JPEG2000":
        pixels = _deep_jpeg2000_pixels(file.read())
    return _finish(_pillow_pixels(image) if pixels is None else pixels, image, options)


def _decode_png(data: bytes, options: ImageOptions) -> Array:
    """By libpng. Pillow drops the low bytes of colour, passes damaged pixel data, and refuses damaged metadata."""
    import imagecodecs

    pixels = np.atleast_3d(imagecodecs.png_decode(data))
    image = Image.Image()
    with contextlib.suppress(Exception):
        opened = _open(io.BytesIO(data))
        image.info = opened.info
        if "exif" not in image.info and b"eXIf" in data:  # it follows the pixels
            opened.load()
    return _finish(pixels, image, options)


def _jpeg_pixels(data: bytes, mode: str) -> Array | None:
    """The same pixels as Pillow's but sooner, and with libjpeg's warnings. None leaves the file to Pillow."""
    try:
        pixels = simplejpeg.decode_jpeg(data, "GRAY" if mode == "L" else mode, strict=True)
    except ValueError as warning:
        require(not _JPEG_DAMAGE.search(str(warning)), f"the JPEG is truncated or damaged ({warning})")
        # Only the first warning is given. But if the data is whole, more of it before the end marker changes nothing.
        body, marker, rest = data.rpartition(b"\xff\xd9")
        first, second = (Image.open(io.BytesIO(d)).tobytes() for d in (data, body + b"\xa5" * 256 + marker + rest))
        require(first == second, "the JPEG is truncated or damaged")
        return None
    return None if mode == "CMYK" else pixels


def _deep_jpeg2000_pixels(data: bytes) -> Array | None:
    """Above 8 bits, Pillow wraps white around to black."""
    import imagecodecs

    depth = data[data.index(b"\xff\x4f\xff\x51") + 42] + 1  # in the SIZ segment; 128 more if signed
    return full_range(np.atleast_3d(imagecodecs.jpeg2k_decode(data)), depth) if depth > 8 else None


def _pillow_pixels(image: Image.Image) -> Array:
    image.load()
    if image.mode.startswith(("I", "F")):
        pixels = np.atleast_3d(np.asarray(image))
        if image.mode.startswith("I;16") and "transparency" in image.info:
            return np.dstack([pixels, (pixels != image.info["transparency"]) * np.uint16(65535)])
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
