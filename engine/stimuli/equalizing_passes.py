"""The two passes over a set. The first finds its mean, and the second changes each image. Only a small set is held."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.progress import track
from pixmetrics.core.threads import in_order
from pixmetrics.images.arrays import to_host
from pixmetrics.kernels import channels, lab
from pixmetrics.kernels.region import Region
from pixmetrics.kernels.relighting import relight
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.record import Column
from pixmetrics.pipeline.job import Job
from pixmetrics.pipeline.regions import cut_out
from pixmetrics.pipeline.scoring import Columns
from pixmetrics.pipeline.stages import Done
from pixmetrics.sources.masks import Alpha
from pixmetrics.sources.rows import Rows
from pixmetrics.stimuli.equalizing_regions import MISS, Profile, Target, describe

FOREGROUND, BACKGROUND = "", "background_"  # as they begin the names of columns
_COUNT = "count"
_MOST_HELD = 128e6  # bytes of pixels, up to which a set is decoded only once


class MixedSizesError(PixmetricsError):
    """The images must have one size, and do not."""


@dataclass
class Census:
    """What the first pass finds."""

    sources: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)
    shapes: set[tuple[int, ...]] = field(default_factory=set)
    sums: Columns = field(default_factory=dict)
    """Of the profiles and of their count, under the region's name and the method's."""
    held: list[Done] = field(default_factory=list)
    """The set's pixels, unless there are too many."""

    def mean(self, region: str, methods: tuple[str, ...]) -> Profile | None:
        if not (count := self.sums.get(region + _COUNT)):
            return None
        return {method: self.sums[region + method] / count for method in ("luminance", *methods)}


@dataclass(frozen=True)
class Passes:
    job: Job
    methods: tuple[str, ...]
    background: bool
    """Whether what lies outside the masks is a region too."""
    grey: bool
    progress: bool
    reaches: list[tuple[str, float]] = field(default_factory=list)
    """For each region that fell short of its SD in the second pass, its name and the SD that it could have."""

    @property
    def columns(self) -> list[Column]:
        """Of the report."""
        own = ["luminance", "luminance_sd", *(f"{method}_error" for method in self.methods if method != "luminance")]
        regions = (FOREGROUND, BACKGROUND) if self.background else (FOREGROUND,)
        names = [f"{region}{name}{when}" for region in regions for name in own for when in ("_before", "")]
        return list(map(Column, [*names, "change", "correlation", "faded"]))

    def first(self, *, one_size: bool, whole: bool) -> Census:
        """With ``whole``, a row that fails raises. Otherwise it is left out of the mean."""
        census, pipeline, problem, size = Census(), self.job.pipeline, "", 0
        if not pipeline.device.is_gpu:  # images are worked on singly, so joining them would only copy them
            pipeline.batcher.limit(1, 1)

        def stage(rows: Rows) -> Done:
            done, sums = pipeline.pixels(rows), Columns()
            with pipeline.device.active():
                for _, pixels, mask in self._images(done):
                    census.shapes.add(pixels.shape[:2])
                    if one_size and len(shapes := sorted(census.shapes.copy())) > 1:
                        sizes = " and ".join(f"{width}×{height}" for height, width in shapes[:2])
                        raise MixedSizesError(f"the images differ in size, as {sizes} do")
                    lightness = lab.lightness(pipeline.device.put(pixels[None]))[0]
                    for name, region in self._regions(lightness, mask).items():
                        profile = describe(region.take(lightness), region, self.methods)
                        _add(sums, profile | {_COUNT: np.ones(())}, name)
            return done._replace(groups=[sums, *done.groups])

        for done in self.job.run(stage, progress=self.progress):
            sums, *groups = done.whole() if whole else done.groups
            _add(census.sums, sums)
            size += sum(array.nbytes for group in groups for array in group.values())
            census.held.append(done._replace(groups=groups))
            if size > _MOST_HELD:
                census.held.clear()
            census.sources += done.rows.sources
            census.ids += done.rows.ids
            failures = (f", such as {name}: {e}" for name, e in zip(done.rows.ids, done.errors, strict=True) if e)
            problem = problem or next(failures, "")
        require(census.sums, f"none of the images can be used{problem}" if problem else "there are no images")
        return census

    def second(
        self,
        census: Census,
        targets: Mapping[str, Target],
        save: Callable[[tuple[str, str], Array, Array | None], None] | None,
    ) -> Iterator[Done]:
        """The report's rows. ``save`` takes each key, image and mask, on any thread, or else ``pixels`` has them."""
        pipeline, names = self.job.pipeline, [column.name for column in self.columns]

        def change(done: Done) -> Done:
            rows, reports, held = done.rows, [], []
            for row, pixels, mask in self._images(done):
                with pipeline.device.active():
                    changed, report = self._changed(pipeline.device.put(pixels[None]), mask, targets)
                reports.append(report)
                if save:
                    save((rows.sources[row], rows.ids[row]), changed, mask)
                else:
                    held.append(changed)
            columns = {name: np.array([report.get(name, math.nan) for report in reports]) for name in names}
            return done._replace(rows=Rows(rows.sources, rows.ids), groups=[columns | {"pixels": np.array(held)}])

        if census.held:
            results = in_order(change, census.held, pipeline.workers)
            return track(results, len(census.ids), lambda done: len(done.rows)) if self.progress else results
        pipeline.remarks.clear()  # so that each image is counted once
        return self.job.run(lambda rows: change(pipeline.pixels(rows)), progress=self.progress)

    def _images(self, done: Done) -> Iterator[tuple[int, Array, Array | None]]:
        """The number, pixels and mask of each row that did not fail. What was transparent is the plain ground."""
        rows, settings = (row for row, error in enumerate(done.errors) if not error), self.job.settings
        for group in done.groups:
            images, masks = group["pixels"], group.get("mask")
            images = cut_out(images, group["mask"], settings) if isinstance(settings.mask, Alpha) else images
            for k, pixels in enumerate(images):
                yield next(rows), pixels, None if masks is None else masks[k]

    def _regions(self, lightness: Array, mask: Array | None) -> dict[str, Region]:
        if mask is None or mask.all():
            return {FOREGROUND: Region(lightness.shape)}
        masks = {FOREGROUND: mask, BACKGROUND: ~mask} if self.background else {FOREGROUND: mask}
        return {name: Region(lightness.shape, self.job.pipeline.device.put(one)) for name, one in masks.items()}

    def _changed(
        self, pixels: Array, mask: Array | None, targets: Mapping[str, Target]
    ) -> tuple[Array, dict[str, float]]:
        """One image, on the host, and its report, which is measured on the 8-bit result."""
        planes = channels.cielab(pixels)[0]
        before, wanted = planes[0], planes[0].copy()
        regions = {name: region for name, region in self._regions(before, mask).items() if name in targets}
        for name, region in regions.items():
            region.put(targets[name].impose(before, region, self.job.settings.seed), wanted)
        if self.grey:
            planes[1:] = 0
        changed, faded = relight(wanted, planes[1:])
        after, report = lab.lightness(changed[None])[0], dict[str, float]()
        for name, region in regions.items():
            for when, lightness in ("_before", before), ("", after):
                found = targets[name].report(describe(region.take(lightness), region, self.methods))
                report |= {f"{name}{column}{when}": value for column, value in found.items()}
            is_short = report[f"{name}luminance_sd"] < targets[name].profile["luminance"][1] - MISS
            if is_short and self.methods == ("luminance",) and (reach := targets[name].reach(region.take(before))):
                self.reaches.append((name, reach))
        old, new = (regions[FOREGROUND].take(lightness) for lightness in (before, after))
        report["change"] = math.sqrt(((new - old) ** 2).mean())
        if sds := report["luminance_sd_before"] * report["luminance_sd"]:
            products = (old - report["luminance_before"]) * (new - report["luminance"])
            report["correlation"] = min(float(products.mean()) / sds, 1)
        return to_host(changed), report | {"faded": int(faded) / before.size}


def _add(sums: Columns, more: Columns, prefix: str = "") -> None:
    """In float64, where the order of the terms all but never matters."""
    for name, values in more.items():
        if prefix + name not in sums:
            sums[prefix + name] = np.zeros(values.shape)
        sums[prefix + name] += values
