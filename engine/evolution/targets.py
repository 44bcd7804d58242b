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
from pixmetrics.nets.weights import require_torch
from pixmetrics.pipeline.settings import MetricNames, Options, Settings, choose_metrics

UNIT = "unit:"


class Target:
    """Call it with one run's columns for its scores. ``further`` metrics are measured too, and may hold its column."""

    def __init__(
        self,
        target: Any,
        further: MetricNames = None,
        *,
        options: Options = None,
        size: int | str = 256,
        seed: int = 0,
        value_range: tuple[float, float] | None = None,
    ) -> None:
        self.name = str(target) if isinstance(target, str | Path | int) else getattr(target, "__name__", "")
        self.further = choose_metrics(further) if further else ()
        self._units: list[int] | None = None
        self._scales: dict[int, tuple[Array, Array]] = {}  # of an ensemble's units, by run
        if isinstance(target, str | Path) and self.name.lower().endswith(".json"):
            target = Ensemble.load(target)
        self.is_relative = isinstance(target, Ensemble)
        """Whether its scores depend on a run's first generation, which it must then see first."""
        chosen, self.column = KNOWN["fc6"], "fc6"
        if isinstance(target, Ensemble):
            require(target.network, "the ensemble was chosen from vectors made elsewhere, so it cannot be shown images")
            given = dict(options or {})
            network = {
                "fc6": target.network | {**given.get("fc6", {})},
                "image": target.image | {**given.get("image", {})},
            }
            options, size = given | network, target.size
            self.name, self._units = self.name or "ensemble", target.units
        elif isinstance(target, int | np.integer) or self.name.startswith(UNIT):
            self._units = [convert("a unit", int, self.name.removeprefix(UNIT) or target)]
            self.name = f"{UNIT}{self._units[0]}"
        else:
            chosen, self.column = _metric_and_column(target, self.further)
            self.name = self.name or self.column
        self.settings = Settings.of([chosen, *self.further], options, size, seed, value_range)
        has_column = any(column.name == self.column for column in self.settings.columns)
        require(has_column, "a unit is of one layer: name only that one as fc6.layer")
        if isinstance(target, Ensemble):
            for name, own in ("layer", target.network["layer"]), ("position", target.network.get("position", "mean")):
                is_same = getattr(self.settings.options["fc6"], name) == own
                require(is_same, f"the ensemble's units are of the {name} {own}")

    def record(self) -> dict[str, Any]:
        return {"target": self.name, "units": self._units}

    def __call__(self, columns: dict[str, Array], run: int) -> Array:
        values = columns[self.column]
        if self._units is None:
            return values
        count = values.shape[1]
        require(0 <= min(self._units) <= max(self._units) < count, f"the layer's units are numbered 0 to {count - 1}")
        responses = values[:, self._units].astype(np.float64)
        if not self.is_relative:
            return responses[:, 0]
        # Against the first generation, or no later one could score higher. Units silent there take the others' SD.
        if run not in self._scales:
            sd = responses.std(axis=0)
            self._scales[run] = responses.mean(axis=0), sd + (sd == 0) * (float(sd.mean()) or 1)
        mean, sd = self._scales[run]
        scores: Array = ((responses - mean) / sd).mean(axis=1)
        return scores


def _metric_and_column(target: Any, further: tuple[Metric, ...]) -> tuple[Metric, str]:
    if isinstance(target, str) and ":" not in target:
        owners = {c.name: owner for owner in (*KNOWN.values(), *further) for c in owner.columns if not c.vector}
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
    require_torch()
    from pixmetrics.nets.fingerprints import fingerprint

    @metric("score", version=fingerprint(function)[:12])
    def target(planes: Planes) -> Any:
        scores = function(np.array(to_host(planes.pixels), order="C"))
        return scores.detach().double().cpu().numpy() if is_tensor(scores) else scores

    return target
