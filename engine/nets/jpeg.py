"""Decoding JPEG files a batch at a time on a GPU, by torchvision's nvJPEG."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision.io import ImageReadMode, decode_jpeg

from pixmetrics.decode import is_plain_jpeg
from pixmetrics.devices import Device
from pixmetrics.kernels.team import Array, namespace
from pixmetrics.nets.running import beside
from pixmetrics.settings import ImageOptions
from pixmetrics.sources.storage import fetch


def plain_jpegs(images: list[Any], options: ImageOptions) -> dict[int, bytes]:
    """By number, the files that nvJPEG may be given. Whatever is amiss with the others is for the CPU to report."""
    files = {}
    for number, image in enumerate(images):
        with contextlib.suppress(OSError):
            data = fetch(image) if isinstance(image, str) else image
            data = data.read_bytes() if isinstance(data, Path) and data.is_file() else data
            if isinstance(data, bytes) and is_plain_jpeg(data, options):
                files[number] = data
    return files


def decode_jpegs(files: dict[int, bytes], device: Device) -> Iterator[tuple[int, Array]]:
    """Each file's number and its uint8 (1, H, W, 3) on the active device. Files that nvJPEG refuses are left out."""
    if not files:
        return
    anchor = device.put(np.zeros(1))
    with beside(anchor) as place:
        decoded = dict(
            _decode([(k, torch.frombuffer(bytearray(f), dtype=torch.uint8)) for k, f in files.items()], place)
        )
    for number, image in decoded.items():
        yield number, namespace(anchor).from_dlpack(image).transpose(1, 2, 0)[None]
    device.wait()  # before torch may reuse the images' memory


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
