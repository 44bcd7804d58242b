"""JPEG, by libjpeg-turbo. The pixels are Pillow's, but Pillow hides the warnings that tell of damage."""

import contextlib
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import simplejpeg
from PIL import Image

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.images.arrays import check_size
from pixmetrics.images.options import ImageOptions
from pixmetrics.images.pillow import pillow_rules
from pixmetrics.images.stored import Stored, orientation_in
from pixmetrics.kernels.team import Array

START, END = b"\xff\xd8", b"\xff\xd9"
_HUFFMAN, _END, _SCAN, _RESTARTS, _JFIF, _EXIF, _ICC, _ADOBE = b"\xc4\xd9\xda\xdd\xe0\xe1\xe2\xee"
_FRAMES = b"\xc0\xc1\xc2\xc3\xc5\xc6\xc7\xc9\xca\xcb\xcd\xce\xcf"
_SEQUENTIAL, _PROGRESSIVE, _LOSSLESS = b"\xc0\xc1\xc9", 0xC2, 0xC3
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd7\xff]")  # those left out lie within a scan's data, or have no length
_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_DAMAGE = re.compile("corrupt|premature|inconsistent progression", re.IGNORECASE)


@dataclass
class Header:
    """What a JPEG says before its first scan."""

    process: int = 0  # the frame's marker
    height: int = 0
    width: int = 0
    components: bytes = b""  # for each, its number, its sampling factors and its quantiser
    is_transformed: bool = True  # whether colour is stored as YCbCr
    metadata: dict[str, bytes] = field(default_factory=dict)
    profile_parts: list[bytes] = field(default_factory=list)

    @property
    def channels(self) -> int:
        return len(self.components) // 3

    @property
    def orientation(self) -> int:
        return orientation_in(self.metadata) if self.metadata else 1


def read_header(data: bytes) -> Header:
    header = Header()
    for marker, body, _ in _segments(data):
        if marker == _SCAN:
            break
        if marker in _FRAMES and len(body) > 6:
            require(body[0] == 8, f"it is a {body[0]}-bit JPEG, or damaged: convert it to PNG")
            header.process, header.components = marker, body[6:]
            header.height, header.width = int.from_bytes(body[1:3]), int.from_bytes(body[3:5])
        elif marker == _EXIF and body.startswith(b"Exif\0"):
            header.metadata["exif"] = header.metadata.get("exif", b"") + body[6:]
        elif marker == _EXIF and body.startswith(_XMP):
            header.metadata["xmp"] = body
        elif marker == _ICC and body.startswith(b"ICC_PROFILE\0"):
            header.profile_parts.append(body)
        elif marker == _ADOBE and body.startswith(b"Adobe"):
            header.is_transformed = body[11:12] == b"\1"
    require(header.height and header.width and header.channels in (1, 3, 4), "the JPEG is truncated or damaged")
    return header


def read_jpeg(data: bytes, options: ImageOptions, side: int | None = None) -> Stored:
    """With a ``side``, at the smallest of libjpeg's scales at which the height and the width are no less."""
    header = read_header(data)
    size = header.height, header.width
    check_size(header.width, header.height, options)
    divisor = next((k for k in (8, 4, 2) if min(size) >= k * side), 1) if side and header.process != _LOSSLESS else 1
    has_idle_scans = divisor == 8 and header.process == _PROGRESSIVE
    try:
        pixels = _strictly(_without_detail(data, header) if has_idle_scans else data, header, divisor)
    except ValueError:
        pixels = _after_a_warning(data, header, divisor)
    inks = None
    if header.channels == 4:
        inks = Image.frombytes("CMYK", pixels.shape[1::-1], pixels.tobytes(), "raw", "CMYK;I")
        pixels = np.asarray(inks.convert("RGB"))
    profile = b"".join(part[14:] for part in sorted(header.profile_parts))
    full_size = None if pixels.shape[:2] == size else size
    return Stored(pixels, header.orientation, profile, inks=inks, full_size=full_size)


def _strictly(data: bytes, header: Header, divisor: int) -> Array:
    space = {1: "GRAY", 3: "RGB", 4: "CMYK"}[header.channels]
    height, width = -(-header.height // divisor), -(-header.width // divisor)
    least = {"min_height": height, "min_width": width} if divisor > 1 else {}
    pixels: Array = simplejpeg.decode_jpeg(data, space, strict=True, **least)
    return pixels


def _after_a_warning(data: bytes, header: Header, divisor: int) -> Array:
    """libjpeg gives only its first warning. So the harmless causes are taken away, and any that is left is damage."""
    data = _tidied(data, header)
    try:
        return _strictly(data, header, divisor)
    except ValueError as error:
        warning = str(error)
    if "extraneous" in warning:  # zeros are a camera's padding, but other bytes are data that fell out of step
        with contextlib.suppress(ValueError):
            return _strictly(_unpadded(data), header, divisor)
    require(not _DAMAGE.search(warning), f"the JPEG is truncated or damaged ({warning})")
    # Pillow reads a few rare layouts more, at full size. If the data is whole, more of it at the end changes nothing.
    with pillow_rules():
        first, second = (
            np.atleast_3d(np.asarray(Image.open(io.BytesIO(file), formats=["JPEG"])))
            for file in (data, data.removesuffix(END) + b"\xa5" * 256 + END)
        )
    require(np.array_equal(first, second), "the JPEG is truncated or damaged")
    return ~first if header.channels == 4 else first  # Pillow has inverted the inks


def _segments(data: bytes) -> Iterator[tuple[int, bytes, int]]:
    """Each segment up to the first image's end: its marker, its body, and where it ends."""
    position = len(START)
    while found := _MARKER.search(data, position):
        marker, start = data[found.end() - 1], found.end()
        if marker == _END:
            return
        position = start + max(2, int.from_bytes(data[start : start + 2]))
        yield marker, data[start + 2 : position], position
    raise PixmetricsError("the JPEG is truncated or damaged (it has no end)")


def _whole_segments(data: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """Each segment's marker and body, and a scan's coded data."""
    for marker, body, end in _segments(data):
        following = _MARKER.search(data, end) if marker == _SCAN else None
        yield marker, body, data[end : following.start()] if following else b""


def _segment(marker: int, body: bytes, coded: bytes = b"") -> bytes:
    return b"".join([bytes([0xFF, marker]), (len(body) + 2).to_bytes(2), body, coded])


def _tidied(data: bytes, header: Header) -> bytes:
    """The file without the harmless oddities that libjpeg warns of: bad metadata, and stray bytes in its header."""
    segments = []
    for marker, body, coded in _whole_segments(data):
        if marker == _SCAN and header.process in _SEQUENTIAL:
            body = body[:-3] + b"\0\x3f\0"  # some phones write other numbers in these unused fields
        elif marker == _JFIF and body.startswith(b"JFIF\0"):
            body = b"JFIF\0\1" + body[6:]
        elif marker > _RESTARTS and marker != _ADOBE:
            continue
        segments.append(_segment(marker, body, coded))
    return b"".join([START, *segments, END])


def _unpadded(data: bytes) -> bytes:
    """The file without zeros before its end marker. One stays, since it may be data, and libjpeg reads past it."""
    return data.removesuffix(END).rstrip(b"\0") + b"\0" + END


def _without_detail(data: bytes, header: Header) -> bytes:
    """A progressive file that gives the same pixels at an eighth of its size, several times sooner.

    At that scale a block of the first component becomes one pixel, its mean. The scans of its other coefficients
    are most of the file, and libjpeg would decode them for nothing. One scan that says they are all zero takes their
    place, since with none libjpeg would smooth the means.
    """
    first, sampling = header.components[0], [divmod(factors, 16) for factors in header.components[1::3]]
    if sampling[0] != tuple(map(max, zip(*sampling, strict=True))):
        return data
    kept = [
        _segment(marker, body, coded)
        for marker, body, coded in _whole_segments(data)
        if not (marker == _SCAN and len(body) == 6 and body[1] == first and body[3] > 0)
    ]
    # In this table the one code, 00, and the 14 zero bits that follow it stand for a run of 2¹⁴ empty blocks.
    table = _segment(_HUFFMAN, b"\x10\0\1" + bytes(14) + b"\xe0")
    blocks = -(-header.height // 8) * -(-header.width // 8)
    scan = _segment(_SCAN, bytes([1, first, 0, 1, 63, 0]), bytes(2 * -(-blocks // 2**14)))
    return b"".join([START, *kept, table, _segment(_RESTARTS, bytes(2)), scan, END])
