"""The parts of a null run's folder of surrogates, and the images that are saved beside them."""

import contextlib
import functools
import os
import shutil
from dataclasses import dataclass, replace
from typing import IO, Any

import pyarrow as pa

from pixmetrics.corpus.part import Part
from pixmetrics.corpus.scores import Scores
from pixmetrics.kernels.team import Array
from pixmetrics.pipeline.stages import Pipeline
from pixmetrics.results.manifest import Manifest
from pixmetrics.surrogates.plan import Plan

ANSWERS = ("summary.parquet", "overall.parquet")
IMAGES = "images"


@dataclass(frozen=True)
class Surrogates(Scores):
    plan: Plan
    kind = noun = "surrogates"
    uses_seed = True

    @property
    def multiple(self) -> int:
        return self.plan.n

    def record(self) -> dict[str, Any]:
        return super().record() | self.plan.record() | {"save": bool(self.plan.save)}

    def facts(self) -> dict[str, Any]:
        return {"null": self.plan.record()}

    def clear(self, manifest: Manifest) -> None:
        for name in ANSWERS:
            (manifest.folder.parent / name).unlink(missing_ok=True)
        for saved in (manifest.folder.parent / IMAGES).glob("part-*"):
            if not self.plan.save or f"{saved.name}.parquet" not in manifest.parts:
                shutil.rmtree(saved, ignore_errors=True)

    def score(self, part: Part, pipeline: Pipeline, chosen: Array) -> pa.Table:
        plan = replace(self.plan, save=self.plan.save and self.plan.save / part.task.path.stem)
        results = part.through(functools.partial(plan.score, pipeline), chosen)
        return plan.tabulate(results, pipeline.settings.columns, part.task.carried)

    def write(self, part: Part, file: IO[bytes]) -> tuple[pa.Schema, pa.ChunkedArray]:
        """A part whose surrogates are saved is made whole. Files from before are deleted last, since another job may
        be writing the same ones."""
        if not self.plan.save:
            return super().write(part, file)
        part.before, began = None, os.fstat(file.fileno()).st_mtime_ns  # by the file system's own clock
        (saved := self.plan.save / part.task.path.stem).mkdir(parents=True, exist_ok=True)
        written = super().write(part, file)
        for path in (*saved.glob("*.png"), *saved.glob("*.npy")):
            with contextlib.suppress(FileNotFoundError):
                if path.stat().st_mtime_ns < began:
                    path.unlink()
        return written
