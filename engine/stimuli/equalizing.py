"""Giving a set of images the same lightness, contrast, histogram or spectrum."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.options import convert, unknown
from pixmetrics.core.outcome import Outcome
from pixmetrics.core.text import counted, listed, warn
from pixmetrics.kernels.team import Array
from pixmetrics.pipeline.job import Job
from pixmetrics.pipeline.settings import Options, Settings, Size
from pixmetrics.pipeline.stages import Done, Pipeline
from pixmetrics.pipeline.tabulating import tabulate
from pixmetrics.results.output import check_output, new_folder, write
from pixmetrics.results.reading import Result
from pixmetrics.results.tables import IDENTITY
from pixmetrics.sources.masks import Alpha, Stack
from pixmetrics.stimuli.equalizing_files import file_names, is_result, named_by, save
from pixmetrics.stimuli.equalizing_passes import BACKGROUND, FOREGROUND, Census, MixedSizesError, Passes
from pixmetrics.stimuli.equalizing_regions import MISS, Target

METHODS = ("luminance", "histogram", "radial", "spectrum")
REPORT = "_report.csv"
_COMMON_SIZE = 256


def equalize(
    images: Any,
    method: str | Iterable[str] = "histogram",
    *,
    output: str | Path | None = None,
    report: str | Path | None = None,
    target: Any = None,
    mean: float | None = None,
    sd: float | None = None,
    grey: bool = False,
    mask: Any = None,
    frame: str = "centre",
    background: bool = False,
    rows: Any = None,
    options: Options = None,
    size: int | str | None = None,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    column: str | None = None,
    root: str | PathLike[str] | None = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
    on_finish: Callable[[Outcome], object] | None = None,
) -> Any:
    """Give images the same lightness, as SHINE does (Willenbockel et al. 2010, doi:10.3758/BRM.42.3.671).

    Only L* changes. A colour keeps its hue, and as much of its chroma as sRGB can show at its new L*.

    Args:
        images: As for :func:`score`. Or rows of a result, such as :func:`match` and :func:`select` give.
        method: ``"luminance"`` for the mean and SD, ``"histogram"``, ``"radial"`` for the amplitude at each spatial
            frequency, or ``"spectrum"`` for that at each frequency and orientation. Or several, in any order.
        output: A new folder, in which each image is saved as a PNG under its own name. The set need not fit memory.
        report: A .parquet, .csv or .mat file for the report. With a folder it is ``_report.csv`` there by default.
        target: Images whose mean is to be matched, in place of the set's own. They are taken whole.
        mean, sd: Of L*, in place of the set's or the target's. They cannot go with a histogram, which fixes both.
        grey: Drop the colour.
        mask, frame: As for :func:`score`. Only what is inside each mask is measured and changed.
        background: Equalise what is outside the masks too, apart from what is inside.
        rows: Rows of a result. ``images`` then says where their images are, if they have moved or are in memory.
        size: As for :func:`score`. By default images keep their size if they all have the same, and otherwise get 256.
        seed: Decides the order of pixels that are equal and have equal surroundings.
        options, value_range, column, root, device, workers, progress, on_finish: As for :func:`score`.

    Returns:
        The images, as a NumPy array of uint8 (N, H, W, 3), and then one that cannot be read raises. With ``output``,
        the report instead: for each image its ``file`` or its ``error``, what it had before and has now, and its
        ``change``.

    Example:
        >>> ramp = np.arange(64, dtype=np.uint8).reshape(8, 8)
        >>> dark, light = pm.equalize([ramp, 255 - ramp], "histogram")
        >>> sorted(dark.ravel()) == sorted(light.ravel())
        True
    """
    methods = _methods(method)
    mean, sd = (None if value is None else convert(n, float, value) for n, value in (("mean", mean), ("sd", sd)))
    require(mean is None or 0 <= mean <= 100, "the mean is in L*, so it must be from 0 to 100")
    room = 50 if mean is None else (mean * (100 - mean)) ** 0.5
    require(sd is None or 0 <= sd <= room, f"the SD is in L*, so it must be from 0 to {room:.3g}")
    is_free = "histogram" not in methods or (mean is None and sd is None)
    require(is_free, "a histogram fixes the mean and SD: give a target image, or use the method luminance")
    require(mask is not None or not background, "there is a background only where there is a mask")
    side = size if size is not None else _COMMON_SIZE if frame == "object" else "native"
    settings = Settings.of(
        None, options, side, seed, value_range, column, (), root, mask=mask, frame=frame, measuring=False
    )
    folder = None if output is None else Path(output)
    require("://" not in str(output), "the output must be a local folder")

    order = None
    if rows is None and is_result(images):
        rows, images = images, None
    if rows is not None:
        images, order = named_by(scored := Result.of(rows), images, settings)
        if mask is None and scored.settings.get("mask"):
            warn("These rows were scored within masks, but whole images are equalised. For the regions, add --mask.")
        if isinstance(stack := settings.mask, Stack):  # its masks are in the order of the rows
            stack.require_count(len(order))
            settings = replace(settings, mask=Stack(stack.name, stack.array[order]))
    job = Job(images, settings, device, workers, repeats=folder is None, lazily=False)
    models = (
        None
        if target is None
        else Job(target, replace(settings, mask=None, frame="centre"), device, workers, lazily=False)
    )
    check_output(report, [rows, mask, *job.inputs.named, *(models.inputs.named if models else ())])
    if folder:
        new_folder(folder)

    passes = Passes(job, methods, background, grey, progress)
    census = _census(passes, size, is_array=folder is None)
    model = census if models is None else _census_of_target(replace(passes, job=models), census, job.settings)
    targets = {}
    for name in FOREGROUND, BACKGROUND:
        if census.mean(name, methods) and (usual := model.mean(FOREGROUND if models else name, methods)):
            targets[name] = Target.of(usual, min(census.shapes), methods, mean, sd)

    if folder:
        names = file_names(census.sources, census.ids)
        paths = dict(zip(zip(census.sources, census.ids, strict=True), names, strict=True))
        saving = functools.partial(save, folder, paths, isinstance(settings.mask, Alpha))
    else:
        pixels = np.empty((len(census.ids), *min(census.shapes), 3), np.uint8)

    def change() -> pa.Table:
        results = passes.second(census, targets, saving if folder else None)
        return tabulate(results if folder else _filling(pixels, order, results), passes.columns, pa.schema([]))

    table = change()
    if passes.reaches and sd is None and models is None:
        for name, lower in dict(sorted(passes.reaches, reverse=True)).items():
            centre, usual_sd = targets[name].profile["luminance"]
            warn(f"The {name.replace('_', ' ')}SD is {lower:.1f}, not {usual_sd:.1f}, which some cannot reach.")
            targets[name] = Target({"luminance": np.array([centre, lower])})
        table = change()
    if folder:
        table = table.add_column(len(IDENTITY), "file", pc.if_else(table["error"].is_null(), pa.array(names), None))
    goals = {name or "foreground_": goal.profile["luminance"].tolist() for name, goal in targets.items()}
    record = {"methods": methods, "grey": grey} | {f"{name}mean_and_sd": goal for name, goal in goals.items()}
    table = job.marked(table if order is None else table.take(order.argsort()), equalized=record)
    if path := report or (folder and folder / REPORT):
        write(table, Path(path))
    _warn_of_misses(table, targets)
    outcome = job.outcome(len(table), len(table) - table["error"].null_count)
    if on_finish:
        on_finish(outcome)
    return table if folder else pixels


def _methods(given: str | Iterable[str]) -> tuple[str, ...]:
    """Equal spectra are equal by radius too."""
    names = given.replace(",", " ").split() if isinstance(given, str) else [*given]
    require(names, f"choose at least one method: {', '.join(METHODS)}")
    for name in names:
        if name not in METHODS:
            raise unknown("method", name, METHODS)
    return tuple(name for name in METHODS if name in names or (name == "radial" and "spectrum" in names))


def _census(passes: Passes, size: int | str | None, *, is_array: bool) -> Census:
    has_spectrum = "radial" in passes.methods
    try:
        return passes.first(one_size=size is None or has_spectrum or is_array, whole=is_array)
    except MixedSizesError as error:
        need = "a spectrum" if has_spectrum else "an array"
        require(size is None, f"{error}, and {need} needs one size: choose a number of pixels")
        warn(f"Each image's central square is resized to {_COMMON_SIZE} pixels, since {error}. Or choose a size.")
    _resize(passes.job, _COMMON_SIZE)
    return passes.first(one_size=True, whole=is_array)


def _census_of_target(passes: Passes, own: Census, settings: Settings) -> Census:
    _resize(passes.job, settings.size)
    has_spectrum = "radial" in passes.methods
    with contextlib.suppress(MixedSizesError):
        census = passes.first(one_size=has_spectrum, whole=True)
        if not has_spectrum or census.shapes == own.shapes:
            return census
    raise PixmetricsError("the target must be of the images' size to give them its spectrum: choose a size for all")


def _resize(job: Job, size: Size) -> None:
    """The job is kept, since its images may have come from an iterator."""
    job.settings = replace(job.settings, size=size)
    job.pipeline = Pipeline(job.settings, job.pipeline.device, job.pipeline.workers)


def _filling(pixels: Array, order: Array | None, results: Iterable[Done]) -> Iterator[Done]:
    start, places = 0, np.arange(len(pixels)) if order is None else order
    for done in results:
        pixels[places[start : (start := start + len(done.rows))]] = done.whole()[0].pop("pixels")
        yield done


def _warn_of_misses(table: pa.Table, targets: Mapping[str, Target]) -> None:
    for name, target in targets.items():
        found = np.column_stack([table[name + column].to_numpy() for column in ("luminance", "luminance_sd")])
        if missed := table["id"].filter((abs(found - target.profile["luminance"]) > MISS).any(axis=1)).to_pylist():
            what = "mean L* of {:.1f} with an SD of {:.1f}".format(*target.profile["luminance"])
            which = f"{counted(len(missed), name.strip('_') or 'image')} ({listed(missed)})"
            warn(f"Too much of one shade to reach a {what}: {which}. Ask for a lower SD, a histogram, or a mask.")
