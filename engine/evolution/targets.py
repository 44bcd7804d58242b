"""What an evolution tries to raise."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pixmetrics.core.errors import require
from pixmetrics.core.options import convert, imported, unknown
from pixmetrics.embeddings.ensemble import Ensemble
from pixmetrics.images.arrays import is_tensor, to_host
from pixmetrics.kernels.team import Array
from pixmetrics.metrics.builtin import KNOWN
from pixmetrics.metrics.record import Metric, Planes, metric
from pixmetrics.pipeline.settings import Settings

UNIT = "unit:"


class Target:
    """Call it with one run's columns for its scores. ``keywords`` are those of ``Settings.of``."""

    def __init__(self, target: Any, **keywords: Any) -> None:
        self.name = str(target) if isinstance(target, str | Path | int) else getattr(target, "__name__", "")
        self._units: list[int] | None = None
        self._scales: dict[int, tuple[Array, Array]] | None = None  # of an ensemble's units, by run
        if isinstance(target, str | Path) and self.name.lower().endswith(".json"):
            target = Ensemble.load(target)
        if isinstance(target, Ensemble):
            given = keywords.get("options") or {}
            network = {"fc6": target.network | given.get("fc6", {}), "image": target.image | given.get("image", {})}
            keywords.update(options=given | network, size=target.size)
            self.settings = Settings.of("fc6", **keywords)
            is_same = self.settings.options["fc6"].layer == target.network["layer"]
            require(is_same, f"the ensemble's units are of the layer {target.network['layer']}")
            self.name, self.column, self._units, self._scales = self.name or "ensemble", "fc6", target.units, {}
        elif isinstance(target, int | np.integer) or self.name.startswith(UNIT):
            self._units = [convert("a unit", int, self.name.removeprefix(UNIT) or target)]
            self.name, self.column, self.settings = f"{UNIT}{self._units[0]}", "fc6", Settings.of("fc6", **keywords)
        else:
            chosen, self.column = _metric_and_column(target)
            self.name, self.settings = self.name or self.column, Settings.of(chosen, **keywords)

    def __call__(self, columns: dict[str, Array], run: int) -> Array:
        values = columns[self.column]
        if self._units is None:
            return values
        count = values.shape[1]
        require(0 <= min(self._units) <= max(self._units) < count, f"the layer's units are numbered 0 to {count - 1}")
        responses = values[:, self._units].astype(np.float64)
        if self._scales is None:
            return responses[:, 0]
        # Against the first generation, or no later one could score higher. Units silent there take the others' SD.
        if run not in self._scales:
            sd = responses.std(axis=0)
            self._scales[run] = responses.mean(axis=0), sd + (sd == 0) * (float(sd.mean()) or 1)
        mean, sd = self._scales[run]
        scores: Array = ((responses - mean) / sd).mean(axis=1)
        return scores


def _metric_and_column(target: Any) -> tuple[Metric, str]:
    if isinstance(target, str) and ":" not in target:
        owners = {c.name: owner for owner in KNOWN.values() for c in owner.columns if not c.vector}
        if target not in owners:
            raise unknown("target", target, [*owners, f"{UNIT}N", "FILE.json", "module:name"])
        return owners[target], target
    found = imported("target", target)
    if not isinstance(found, Metric):
        require(callable(found), f"the target {target!r} is not a unit, an ensemble, a metric or a function")
        found = _as_metric(found)
    require(not found.columns[0].vector, f"the first column of {found.name} must be one number for each image")
    return found, found.columns[0].name


def _as_metric(function: Callable[[Array], Any]) -> Metric:
    @metric("score")
    def target(planes: Planes) -> Any:
        scores = function(np.array(to_host(planes.pixels), order="C"))
        return scores.detach().double().cpu().numpy() if is_tensor(scores) else scores

    return target
