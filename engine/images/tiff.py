"""Grey and RGB TIFFs of 8 bits or more, many of which Pillow would misread or not read."""

from typing import IO, NamedTuple

import numpy as np
import tifffile
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from pixmetrics.core.errors import require
from pixmetrics.images.arrays import check_size, full_range
from pixmetrics.images.options import ImageOptions
from pixmetrics.kernels.team import Array

_CHANNELS = {PHOTOMETRIC.MINISWHITE: 1, PHOTOMETRIC.MINISBLACK: 1, PHOTOMETRIC.RGB: 3}


class Page(NamedTuple):
    pixels: Array  # (H, W, 1 to 4 channels)
    profile: bytes | None
    orientation: int


def read_tiff(file: IO[bytes], options: ImageOptions) -> Page | None:
    """The first page, or None if it is left to Pillow."""
    file.seek(0)
    with tifffile.TiffFile(file) as tiff:
        require(tiff.pages, "the TIFF is truncated or damaged: it has no page")
        page = tiff.pages.first
        require(not page.is_reduced, "the first page is only a preview, as in camera raw files: export the image")
        channels = _CHANNELS.get(page.photometric)  # type: ignore[call-overload]
        if not channels:
            return None
        alpha = page.extrasamples[:1] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
        bands = page.samplesperpixel
        require(
            channels == 3 or bands == 1 + alpha, f"its {bands} bands are not marked as RGB: save one, or three as RGB"
        )
        depth = page.bitspersample
        if not isinstance(depth, int) or depth < 8:
            return None
        check_size(page.imagewidth, page.imagelength * page.imagedepth * -(-bands // 4), options)
        end = max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True)))
        require(end <= tiff.filehandle.size, "the TIFF is truncated or damaged")
        pixels = np.moveaxis(page.asarray(squeeze=False, maxworkers=1)[:, 0], 0, -1)
        pixels = pixels.reshape(page.imagelength, page.imagewidth, bands)[..., : channels + alpha]

        unsigned = pixels.dtype.kind == "u"
        white = 2**depth - 1 if unsigned else 1
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            require(unsigned, "it stores white as zero in signed or float pixels: save it with black as zero")
            pixels[..., 0] = white - pixels[..., 0]
        if page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,):  # colours were multiplied by alpha
            opacity = np.maximum(pixels[..., -1:] / white, 1e-12)
            pixels[..., :-1] = np.minimum(pixels[..., :-1] / opacity + unsigned / 2, white)
        return Page(
            pixels if options.value_range else full_range(pixels, depth),
            page.iccprofile,
            page.tags.valueof("Orientation", 1),
        )
