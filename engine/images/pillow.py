"""Pillow's images, and the formats that are left to it, with the cases that it would misread or refuse."""

import contextlib
import functools
import io
import re
import struct
import threading
from collections.abc import Iterator
from typing import IO

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.images.arrays import check_size
from pixmetrics.images.options import ImageOptions
from pixmetrics.images.stored import Stored
from pixmetrics.kernels.team import Array

# Raster formats that can be told by their content. Pillow would also pass EPS to Ghostscript.
FORMATS = ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF", "JPEG2000", "PPM", "QOI"]
_HEIF_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif", b"ftypmsf")
_EXIF_ITEM = re.compile(rb"(?<=infe)([\2\3].{7,9})Exif", re.DOTALL)

_rules_lock = threading.Lock()
_displaced: list[tuple[int | None, bool]] = []


@contextlib.contextmanager
def pillow_rules() -> Iterator[None]:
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


def read_other(file: IO[bytes], options: ImageOptions) -> Stored:
    """A file's first frame."""
    file.seek(0)
    head = file.read(34)
    file.seek(0)
    if head[4:8] == b"ftyp" and (b"avi" in head or head[4:11] in _HEIF_BRANDS):
        # In AVIF and HEIC the container gives the orientation. Their EXIF adds nothing, and if broken is fatal.
        file = io.BytesIO(_EXIF_ITEM.sub(rb"\1skip", file.read(), count=1))
    with pillow_rules():
        try:
            image = _open(file, is_heif=head[4:11] in _HEIF_BRANDS)
        except OSError as error:
            if "BMP bitfields" not in str(error):
                raise
            file.seek(0)
            return Stored(_opaque_if_unused(_masked_bmp(file.read(), options)))
        check_size(*image.size, options)
        if image.format == "JPEG2000" and (stored := _jpeg2000(file, image)):
            return stored
        if image.format == "PPM" and (stored := _deep_pnm(file, image)):
            return stored
        stored = read_image(image)
        if image.format == "BMP":
            return stored._replace(pixels=_opaque_if_unused(stored.pixels))
        with contextlib.suppress(Exception):  # damage in a later frame does not touch the first
            return stored._replace(has_more=getattr(image, "is_animated", False))
        return stored._replace(has_more=True)


def read_image(image: Image.Image) -> Stored:
    with pillow_rules():
        image.load()
        if image.format == "AVIF":
            image.info.pop("xmp", None)  # viewers take no orientation from it
        orientation = 1
        with contextlib.suppress(Exception):
            orientation = int(image.getexif().get(ExifTags.Base.Orientation, 1))
    inks = image if image.mode == "CMYK" else None
    return Stored(_pixels(image), orientation, image.info.get("icc_profile"), inks=inks)


def _open(file: IO[bytes], *, is_heif: bool) -> ImageFile.ImageFile:
    try:
        return Image.open(file, formats=FORMATS)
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


def _pixels(image: Image.Image) -> Array:
    if image.mode.startswith(("I", "F")):
        pixels = np.atleast_3d(np.asarray(image))
        if image.mode.startswith("I;16") and "transparency" in image.info:
            return np.dstack([pixels, (pixels != image.info["transparency"]) * np.uint16(65535)])
        return pixels.astype(np.uint16) if (image.format, image.mode) == ("PPM", "I") else pixels
    mode = "LA" if image.mode == "La" else "RGBA" if image.has_transparency_data else "RGB"
    return np.atleast_3d(np.asarray(image if image.mode in (mode, "L") and mode == "RGB" else image.convert(mode)))


def _jpeg2000(file: IO[bytes], image: Image.Image) -> Stored | None:
    """Unless it has 8 bits. Above that Pillow wraps white around to black, and below it white comes out grey."""
    import imagecodecs

    file.seek(0)
    data = file.read()
    is_signed, bits = divmod(data[data.index(b"\xff\x4f\xff\x51") + 42], 128)  # in the SIZ segment
    if not is_signed and (bits == 7 or image.mode in ("P", "PA")):
        return None
    require(image.mode != "CMYK", f"it is a {bits + 1}-bit CMYK JPEG 2000: convert it to PNG")
    white = None if is_signed else 2 ** (bits + 1) - 1
    return Stored(np.atleast_3d(imagecodecs.jpeg2k_decode(data)), white=white)


def _deep_pnm(file: IO[bytes], image: ImageFile.ImageFile) -> Stored | None:
    """Above 8 bits, the stored values. Pillow would stretch them, and ``value_range`` would then do so again."""
    decoder, _, offset, arguments = image.tile[0]
    if decoder == "raw" or not isinstance(arguments, tuple) or image.mode not in ("I", "RGB") or arguments[-1] < 256:
        return None
    shape, white = (image.height, image.width, len(image.getbands())), arguments[-1]
    count = shape[0] * shape[1] * shape[2]
    file.seek(offset)
    if decoder == "ppm_plain":
        values = np.array(re.sub(rb"#.*", b"", file.read()).split()[:count], np.uint16)
    else:
        values = np.frombuffer(file.read(2 * count), ">u2").astype(np.uint16)
    require(len(values) == count and values.max() <= white, "the PNM file is truncated or damaged")
    return Stored(values.reshape(shape), white=white)


def _masked_bmp(data: bytes, options: ImageOptions) -> Array:
    """A BMP whose channels lie in any bits of 16 or 32. Pillow knows only the usual layouts."""
    offset, header, width, height, _, bits = struct.unpack_from("<IIiiHH", data, 10)
    check_size(width, abs(height), options)
    masks = [mask for mask in struct.unpack_from("<4I" if header >= 56 else "<3I", data, 54) if mask]
    require(bits in (16, 32) and width > 0 and len(masks) >= 3, "the BMP is damaged, or needs converting to PNG")
    stride = -(-width * bits // 32) * 32 // bits
    rows = np.frombuffer(data, f"<u{bits // 8}", stride * abs(height), offset).reshape(-1, stride)[:, :width]
    rows = rows[::-1] if height > 0 else rows
    return np.dstack([np.rint((rows & mask) * (255 / mask)).astype(np.uint8) for mask in masks])


def _opaque_if_unused(pixels: Array) -> Array:
    """Many programs leave a BMP's alpha at zero throughout, and viewers then ignore it."""
    return pixels[..., :3] if pixels.shape[-1] == 4 and not pixels[..., 3].any() else pixels
