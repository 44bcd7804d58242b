"""Decoding JPEG files a batch at a time on a GPU, by torchvision's nvJPEG."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision.io import ImageReadMode, decode_jpeg

from pixmetrics.images.decode import plain_jpeg_area
from pixmetrics.images.options import ImageOptions
from pixmetrics.kernels.team import Array, namespace
from pixmetrics.nets.running import beside
from pixmetrics.pipeline.devices import Device

_AREA = 64 << 20  # pixels that are decoded at once


def decode_jpegs(images: list[Any], options: ImageOptions, device: Device) -> Iterator[tuple[int, Array]]:
    """The number and the uint8 (1, H, W, 3) of each plain JPEG that nvJPEG takes, on the active device."""
    anchor = device.put(np.zeros(1))
    for files in _plain_jpegs(images, options):
        with beside(anchor) as place:
            decoded = _decode(files, place)
        for number, image in decoded:
            yield number, namespace(anchor).from_dlpack(image).transpose(1, 2, 0)[None]
        device.wait()  # before torch may reuse the images' memory


def _plain_jpegs(images: list[Any], options: ImageOptions) -> Iterable[list[tuple[int, Array]]]:
    """In groups of about the same area. Whatever is amiss with the other images is for the CPU to report."""
    groups, total = defaultdict(list), 0
    for number, image in enumerate(images):
        with contextlib.suppress(OSError):
            data = image.read_bytes() if isinstance(image, Path) and image.is_file() else image
            if isinstance(data, bytes) and (area := plain_jpeg_area(data, options)):
                total += area
                groups[total // _AREA].append((number, torch.frombuffer(bytearray(data), dtype=torch.uint8)))
    return groups.values()


def _decode(files: list[tuple[int, Array]], place: Array) -> list[tuple[int, Array]]:
    """One bad file fails its whole batch, so a failed batch is halved."""
    try:
        _drain(place)  # the decoder works on a stream of its own, and has been seen to overwrite queued work
        images = decode_jpeg([data for _, data in files], ImageReadMode.RGB, place)
        _drain(place)
        return [(number, image) for (number, _), image in zip(files, images, strict=True)]
    except RuntimeError as error:
        if len(files) == 1 and isinstance(error, torch.OutOfMemoryError):
            raise MemoryError(str(error)) from error  # which decoder is used must not depend on the moment
    half = len(files) // 2
    return _decode(files[:half], place) + _decode(files[half:], place) if half else []


def _drain(place: Array) -> None:
    if place.type == "cuda":
        torch.cuda.current_stream(place).synchronize()
