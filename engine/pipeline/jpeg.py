"""Decoding JPEG files a batch at a time on a GPU, by torchvision's nvJPEG."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
import torch
from torchvision.io import ImageReadMode, decode_jpeg

from pixmetrics.core.errors import PixmetricsError, one_line
from pixmetrics.images.decode import plain_jpeg_area
from pixmetrics.images.options import ImageOptions
from pixmetrics.kernels.team import Array, namespace
from pixmetrics.nets.running import beside
from pixmetrics.pipeline.devices import Device
from pixmetrics.pipeline.scoring import prepare_noting
from pixmetrics.pipeline.settings import Settings
from pixmetrics.sources.rows import Pixels

_AREA = 64 << 20  # pixels that are decoded at once

Numbered = list[tuple[int, Any]]  # tensors, each with its place among the files


def prepared_jpegs(files: Sequence[object], settings: Settings, device: Device) -> dict[int, Pixels]:
    """The plain JPEGs that nvJPEG takes, by their places among the files."""
    found: dict[int, Pixels] = {}
    with device.active():
        for numbers, images in _decode_jpegs(files, settings.image, device):
            prepared = prepare_noting(Pixels(images), settings)
            prepared.array = prepared.array.copy("K")
            found |= {number: prepared[row : row + 1] for row, number in enumerate(numbers)}
    return found


def _decode_jpegs(files: Sequence[object], options: ImageOptions, device: Device) -> Iterator[tuple[list[int], Array]]:
    """For each size, the files' numbers, and their uint8 (N, H, W, 3) on the active device."""
    anchor = device.put(np.zeros(1))
    for group in _plain_jpegs(files, options):
        with beside(anchor) as place:
            by_size: dict[Any, Numbered] = defaultdict(list)
            for number, image in _decode(group, place):
                by_size[image.shape].append((number, image))
            batches = [([k for k, _ in same], torch.stack([image for _, image in same])) for same in by_size.values()]
        for numbers, images in batches:
            yield numbers, namespace(anchor).from_dlpack(images).transpose(0, 2, 3, 1)
        device.wait()  # before torch may reuse the images' memory


def _require_decoder(place: Any) -> None:
    """If it failed every file, the CPU would decode them all, and the result would say that the GPU had."""
    sound = simplejpeg.encode_jpeg(np.zeros((16, 16, 3), np.uint8))
    try:
        _decode_all([torch.frombuffer(bytearray(sound), dtype=torch.uint8)], place)
    except RuntimeError as error:
        raise PixmetricsError(
            f"the GPU's JPEG decoder does not work ({one_line(error)}): drop image.jpeg=cuda"
        ) from error


def _plain_jpegs(files: Sequence[object], options: ImageOptions) -> Iterable[Numbered]:
    """In groups of about the same area. Whatever is amiss with the other images is for the CPU to report."""
    groups, total = defaultdict(list), 0
    for number, file in enumerate(files):
        with contextlib.suppress(OSError):
            data = file.read_bytes() if isinstance(file, Path) and file.is_file() else file
            if isinstance(data, bytes) and (area := plain_jpeg_area(data, options)):
                total += area
                groups[total // _AREA].append((number, torch.frombuffer(bytearray(data), dtype=torch.uint8)))
    return groups.values()


def _decode(files: Numbered, place: Any) -> Numbered:
    """One bad file fails its whole batch, so a failed batch is halved."""
    try:
        return list(zip((k for k, _ in files), _decode_all([data for _, data in files], place), strict=True))
    except RuntimeError as error:
        if len(files) == 1 and isinstance(error, torch.OutOfMemoryError):
            raise MemoryError(str(error)) from error  # which decoder is used must not depend on the moment
    if len(files) == 1:
        _require_decoder(place)  # the file is to blame only if the decoder still works
        return []
    return _decode(files[: len(files) // 2], place) + _decode(files[len(files) // 2 :], place)


def _decode_all(files: list[Any], place: Any) -> Any:
    _drain(place)  # the decoder works on a stream of its own, and has been seen to overwrite queued work
    images = decode_jpeg(files, ImageReadMode.RGB, place)
    _drain(place)
    return images


def _drain(place: Any) -> None:
    if place.type == "cuda":
        torch.cuda.current_stream(place).synchronize()
