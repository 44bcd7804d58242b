"""TIFF, by tifffile. Pillow would misread or not read many, and takes only those that are not plain grey or RGB."""

import contextlib
import json
import math
import re
from typing import IO

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

from pixmetrics.core.errors import require
from pixmetrics.images.arrays import check_size
from pixmetrics.images.jpeg import END, START, read_jpeg
from pixmetrics.images.options import ImageOptions
from pixmetrics.images.pillow import read_other
from pixmetrics.images.stored import Stored

_CHANNELS: dict[int, int] = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}
_SENSOR_DATA: tuple[int, ...] = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)


def read_tiff(file: IO[bytes], options: ImageOptions) -> Stored:
    """The first page."""
    file.seek(8)
    is_canon_raw = file.read(3) == b"CR\2"
    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        require(tiff.pages, "the TIFF is truncated or damaged: it has no page")
        page = tiff.pages.first
        require(
            not is_canon_raw and not _is_raw_or_preview(page),
            "it is a camera raw file, or its first page is only a preview: convert it to PNG",
        )
        channels = _channels_in_pages(tiff)
        require(channels <= page.samplesperpixel, f"its {channels} channels are separate pages: save one, or as RGB")
        check_size(page.imagewidth, page.imagelength * page.imagedepth * -(-page.samplesperpixel // 4), options)
        _require_whole(page, options)
        stored = _grey_or_rgb(page) or read_other(file, options)
        return stored._replace(has_more=_has_more(tiff))


def _is_raw_or_preview(page: TiffPage) -> bool:
    if page.is_reduced or page.is_dng or page.photometric in _SENSOR_DATA:
        return True
    with contextlib.suppress(Exception):  # most cameras keep the image itself below its preview
        below = (inner.aspage() for inner in page.pages or ())
        return any(inner.photometric in _SENSOR_DATA or inner.imagewidth > page.imagewidth for inner in below)
    return False


def _channels_in_pages(tiff: TiffFile) -> int:
    """How many channels the description says that the image has. ImageJ, OME and tifffile give each a page."""
    description = tiff.pages.first.description
    if found := re.search(r'\AImageJ=(?s:.*)^channels=(\d+)|<(?:\w+:)?Pixels [^>]*SizeC="(\d+)"', description, re.M):
        return int(found[1] or found[2])
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
        layout = json.loads(description)
        return int(layout["shape"][layout["axes"].index("C")])
    return 1


def _has_more(tiff: TiffFile) -> bool:
    """Whether a further image follows, and not just a smaller copy or a mask."""
    with contextlib.suppress(Exception):
        if (tiff.imagej_metadata or {}).get("images", 1) > 1:  # a large stack has only one page's tags
            return True
        following = tiff.pages[1].aspage()
        return not (following.is_reduced or following.is_mask)
    return False


def _require_whole(page: TiffPage, options: ImageOptions) -> None:
    """tifffile and libtiff fill in strips and tiles that are absent, and hide libjpeg's warnings of damage."""
    file, pieces = page.parent.filehandle, list(zip(page.dataoffsets, page.databytecounts, strict=True))
    is_whole = all(0 < offset < offset + length <= file.size for offset, length in pieces)
    is_counted = page.is_contiguous or len(pieces) >= math.prod(page.chunked)
    require(is_whole and is_counted, "the TIFF is truncated or damaged: some of its pixels are not in the file")
    if page.compression == COMPRESSION.JPEG and page.bitspersample == 8 and page.samplesperpixel != 2:
        tables = (page.jpegtables or START).removesuffix(END)
        for offset, length in pieces:
            file.seek(offset)
            read_jpeg(tables + file.read(length).removeprefix(START), options, side=1)


def _grey_or_rgb(page: TiffPage) -> Stored | None:
    """None unless the page is one of those, with 8 bits or more."""
    bands, depth = page.samplesperpixel, page.bitspersample
    photometric = page.photometric
    if "PhotometricInterpretation" not in page.tags:  # as libtiff has it; tifffile would invert the image
        photometric = PHOTOMETRIC.RGB if bands >= 3 else PHOTOMETRIC.MINISBLACK
    if not (channels := _CHANNELS.get(photometric)):
        return None
    has_alpha = page.extrasamples[:1] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
    is_marked = bands >= 3 if channels == 3 else bands == 1 + has_alpha
    require(is_marked, f"its {bands} bands are not marked as RGB: save one, or three as RGB")
    if not isinstance(depth, int) or depth < 8:
        return None
    pixels = np.moveaxis(page.asarray(squeeze=False, maxworkers=1)[:, 0], 0, -1)
    pixels = pixels.reshape(page.imagelength, page.imagewidth, bands)[..., : channels + has_alpha]

    is_unsigned = pixels.dtype.kind == "u"
    white = 2**depth - 1 if is_unsigned else 1
    if photometric == PHOTOMETRIC.MINISWHITE:
        require(is_unsigned, "it stores white as zero in signed or float pixels: save it with black as zero")
        pixels[..., 0] = white - pixels[..., 0]
    if page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,):  # colours were multiplied by alpha
        opacity = pixels[..., -1:] / white
        require(opacity.max() <= 1, "its colours are multiplied by an alpha that passes 1: convert it to PNG")
        colours = pixels[..., :-1] / np.where(opacity > 0, opacity, np.inf)
        pixels[..., :-1] = np.minimum(colours + 0.5, white) if is_unsigned else colours
    orientation = page.tags.valueof("Orientation", 1)
    return Stored(pixels, orientation, page.iccprofile, white if is_unsigned and depth <= 16 else None)
