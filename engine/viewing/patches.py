"""Each trial's viewed patch, and its control from another trial's photograph."""

import contextlib
import io
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import ExifTags, Image

from pixmetrics.core.threads import in_order
from pixmetrics.images.decode import decode
from pixmetrics.images.options import ImageOptions
from pixmetrics.kernels.team import Array
from pixmetrics.sources.rows import failure
from pixmetrics.viewing.trials import Trial

Shape: TypeAlias = tuple[int, ...]


class Patches(NamedTuple):
    donors: dict[Trial, Trial]  # each trial that has patches → the one whose photograph gives its control
    files: dict[tuple[Trial, Trial], bytes]  # by the trial, and the one that showed the photograph
    photographs: dict[Trial, Array]  # of the trials to draw


def cut(trials: list[Trial], drawn: Collection[Trial], side: float, down: int, seed: int, workers: int) -> Patches:
    """Cut squares of ``side`` degrees as PNG files, and leave out the trials that have none.

    Controls are drawn from what the photographs' headers say, so that each is decoded once. Only if one then proves
    damaged are they drawn and cut again, without it.
    """
    shown = {trial: trial.path.resolve() for trial in trials if trial.path and (not trial.reason or trial in drawn)}
    paths = list(dict.fromkeys(shown.values()))
    shapes = dict(zip(paths, in_order(_peek, paths, workers), strict=True))
    while True:
        readable = {trial: shape for trial, path in shown.items() if isinstance(shape := shapes[path], tuple)}
        extents = {trial: trial.extent(shape) for trial, shape in readable.items() if not trial.reason}
        centres = {t: (t.fixations[t.viewed, 2:] - t.offset) * (1, down) for t in extents}
        inside = [t for t in extents if _fits(abs(centres[t]) + side / 2, extents[t])]
        reaches = np.array([abs(centres[t]) + side / 2 for t in inside])
        numbers = _donors([shown[t] for t in inside], reaches, np.array([extents[t] for t in inside]), seed)
        result = Patches({t: inside[n] for t, n in zip(inside, numbers, strict=True) if n >= 0}, {}, {})
        boxes = _boxes(result.donors, shown, centres, extents, side)
        wanted = {shown[trial] for trial in drawn if trial in readable}
        jobs = [(path, boxes[path], path in wanted) for path in paths if path in boxes or path in wanted]
        expected = shapes.copy()
        for (path, *_), (shape, files, pixels) in zip(jobs, in_order(_cut_all, jobs, workers), strict=True):
            shapes[path] = shape
            result.files.update(files)
            result.photographs.update({t: pixels for t in drawn if pixels is not None and shown.get(t) == path})
        if shapes == expected:
            break

    for trial, path in shown.items():
        if trial not in readable:
            trial.leave_out(f"{'unreadable' if path.exists() else 'missing'} image: {trial.path}: {shapes[path]}")
        elif trial in centres and not _fits(abs(centres[trial]) + side / 2, extents[trial]):
            (x, y), (width, height) = centres[trial] * (1, down), extents[trial]
            where = f"at ({x:.1f}°, {y:.1f}°) in {width:.3g}° × {height:.3g}°"
            hint = "; check --centre, --per-degree and --lost" if abs(x) > width or abs(y) > height else ""
            trial.leave_out(f"patch outside the photograph: {where}{hint}")
        elif trial not in result.donors:
            trial.leave_out("no control: no other usable trial shows a different photograph that holds its square")
    return result


def _boxes(
    donors: dict[Trial, Trial],
    shown: dict[Trial, Path],
    centres: dict[Trial, Array],
    extents: dict[Trial, Array],
    side: float,
) -> dict[Path, dict[tuple[Trial, Trial], Array]]:
    """For each photograph, the boxes to cut from it."""
    boxes: dict[Path, dict[tuple[Trial, Trial], Array]] = defaultdict(dict)
    for trial, donor in donors.items():
        for origin in (trial, donor):
            corner = centres[trial] - side / 2 + extents[origin] / 2
            boxes[shown[origin]][trial, origin] = np.array([corner, (side, side)]) / extents[origin]
    return boxes


def _fits(reach: Array, extent: Array) -> Array:
    return np.asarray((reach <= extent / 2 + 1e-9).all(-1))


def _donors(paths: list[Path], reaches: Array, extents: Array, seed: int) -> Array:
    """For each trial, one with another photograph that holds its square, or -1.

    This is a permutation where swaps can make it one, so that both sets of patches come from the same photographs.
    """
    random, count = np.random.default_rng(seed), len(paths)
    codes = np.unique(list(map(str, paths)), return_inverse=True)[1]
    trials, donors = np.arange(count), random.permutation(count)

    def suits(trial: Array | int, donor: Array) -> Array:
        return np.asarray((codes[trial] != codes[donor]) & _fits(reaches[trial], extents[donor]))

    for trial in range(count):
        if not suits(trial, donors[trial]):
            others = random.permutation(count) if count <= 256 else random.integers(count, size=256)
            for other in others[suits(trial, donors[others]) & suits(others, donors[trial])][:1]:
                donors[[trial, other]] = donors[[other, trial]]
    for trial in trials[~suits(trials, donors)] if count else ():
        suitable = trials[suits(trial, trials)]
        donors[trial] = random.choice(suitable) if len(suitable) else -1
    return donors


def _peek(path: Path) -> Shape | str:
    """A photograph's upright height and width, from its header if possible, or why it cannot be read."""
    with contextlib.suppress(Exception), Image.open(path) as image:
        is_turned = image.format in ("JPEG", "MPO") and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
        return image.size if is_turned else image.size[::-1]
    return _cut_all((path, {}, False))[0]


def _cut_all(
    job: tuple[Path, dict[tuple[Trial, Trial], Array], bool],
) -> tuple[Shape | str, dict[tuple[Trial, Trial], bytes], Array | None]:
    """A photograph's shape, its patches, and its pixels if they are wanted."""
    path, boxes, is_wanted = job
    try:
        pixels = decode(path, ImageOptions()).pixels
    except Exception as error:
        return failure(error).error, {}, None
    return pixels.shape[:2], {key: _png(pixels, box) for key, box in boxes.items()}, pixels if is_wanted else None


def _png(pixels: Array, box: Array) -> bytes:
    """The whole pixels nearest to a box, whose rows are its corner and its size as shares of the width and height."""
    whole = np.array(pixels.shape[1::-1])
    corner, size = box * whole
    is_stretched = abs(size[0] - size[1]) >= 1
    width, height = counts = np.rint(size if is_stretched else [size.min()] * 2).astype(int).clip(1, whole)
    left, top = np.rint(corner + (size - counts) / 2).astype(int).clip(0, whole - counts)
    patch, file = Image.fromarray(pixels[top : top + height, left : left + width]), io.BytesIO()
    patch.resize((max(width, height),) * 2, Image.Resampling.BILINEAR).save(file, "PNG", compress_level=1)
    return file.getvalue()
