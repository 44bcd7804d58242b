"""PNG, by libpng. Pillow drops the low bytes of colour, passes damaged pixel data, and refuses damaged metadata."""

import contextlib
import io
import zlib
from collections.abc import Iterator

import imagecodecs
import numpy as np
from PIL import PngImagePlugin

from pixmetrics.core.errors import require
from pixmetrics.images.arrays import check_size
from pixmetrics.images.options import ImageOptions
from pixmetrics.images.pillow import pillow_rules
from pixmetrics.images.stored import Stored, orientation_in

_METADATA = (b"eXIf", b"iCCP", b"iTXt", b"tEXt", b"zTXt")


def read_png(data: bytes, options: ImageOptions) -> Stored:
    require(data[12:16] != b"CgBI", "it is Apple's variant of PNG, from within an app: convert it to PNG")
    require(data[12:16] == b"IHDR", "the PNG is truncated or damaged")
    check_size(int.from_bytes(data[16:20]), int.from_bytes(data[20:24]), options)
    try:
        pixels = imagecodecs.png_decode(data)
    except imagecodecs.PngError as error:
        if "too far back" not in str(error):
            raise
        pixels = imagecodecs.png_decode(_with_whole_window(data))

    file = io.BytesIO(data)
    metadata, frames = PngImagePlugin.PngStream(file), 1
    for kind, start, end in _chunks(data):
        if kind in _METADATA:  # each is read alone, so that a broken one does not take the orientation with it
            file.seek(start)
            with contextlib.suppress(Exception), pillow_rules():
                metadata.call(kind, start, end - start)
        elif kind == b"tRNS":  # libpng would drop it, and the image would be opaque
            require(_is_intact(data, start, end), "the PNG's transparency is damaged")
        elif kind == b"acTL":
            frames = int.from_bytes(data[start : start + 4])
    found = metadata.im_info
    return Stored(
        np.atleast_3d(pixels), orientation_in(found) if found else 1, found.get("icc_profile"), has_more=frames > 1
    )


def _chunks(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's kind, and where its body starts and ends."""
    start = 16
    while start <= len(data) and (kind := data[start - 4 : start]) != b"IEND":
        end = start + int.from_bytes(data[start - 8 : start - 4])
        yield kind, start, end
        start = end + 12


def _is_intact(data: bytes, start: int, end: int) -> bool:
    return zlib.crc32(data[start - 4 : end]).to_bytes(4) == data[end : end + 4]


def _with_whole_window(data: bytes) -> bytes:
    """Some writers understate how far back their compression looks. Viewers ignore the claim, and libpng does not."""
    spans = [(start, end) for kind, start, end in _chunks(data) if kind == b"IDAT"]
    require(all(_is_intact(data, *span) for span in spans), "the PNG is truncated or damaged")
    chunk = b"IDAT\x78\x9c" + b"".join(data[start:end] for start, end in spans)[2:]
    before, after = data[: spans[0][0] - 8], data[spans[-1][1] + 4 :]
    return b"".join([before, (len(chunk) - 4).to_bytes(4), chunk, zlib.crc32(chunk).to_bytes(4), after])
