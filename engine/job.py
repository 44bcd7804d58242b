"""One call's work: its images, its device, and the two forms of its result."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pixmetrics import devices
from pixmetrics.arrays import is_array, like
from pixmetrics.errors import require
from pixmetrics.kernels.team import namespace
from pixmetrics.scoring import Scorer
from pixmetrics.settings import Settings
from pixmetrics.sources import gather

if TYPE_CHECKING:
    import pyarrow as pa


class Job:
    def __init__(self, images: Any, settings: Settings, device: str, workers: int | None) -> None:
        images = list(images) if isinstance(images, Iterator) else images
        self.settings, self.workers = settings, workers
        self.model = images[0] if isinstance(images, list | tuple) and images else images  # results take after it
        self.home = devices.home_of(self.model)
        with self.home.active():
            self.source = gather(images, settings.image)
        self.device = devices.choose(device, self.home)

    def table(self, *, progress: bool = False) -> "pa.Table":
        from pixmetrics.tables import tabulate

        with self.home.active():
            results = Scorer(self.settings, self.device, devices.CPU, self.workers).run(self.source.images)
            if progress:
                from pixmetrics.progress import track

                results = track(results, len(self.source.ids), lambda scored: len(scored.errors))
            return tabulate(self.source, results, self.settings, self.device)

    def arrays(self) -> dict[str, Any]:
        images, names = self.source.images, self.source.ids
        scorer, groups, done = Scorer(self.settings, self.device, self.home, self.workers), [], 0
        with self.home.active():
            for scored in scorer.run(images):
                for row, error in enumerate(scored.errors, done):
                    require(not error, f"{self.source.sources[row]}/{names[row]}: {error}")
                done += len(scored.errors)
                groups += scored.groups
            if not names:  # an empty batch still has columns, with the right shapes
                groups = scorer.score(images if is_array(images) else np.empty((0, 1, 1, 3), np.uint8)).groups

            columns = {}
            for name, first in groups[0].items():
                alike = all(group[name].shape[1:] == first.shape[1:] for group in groups)
                require(alike, f"{name} differs in shape between these images: choose a size, or take them one by one")
                columns[name] = like(namespace(first).concatenate([group[name] for group in groups]), self.model)
            return columns
