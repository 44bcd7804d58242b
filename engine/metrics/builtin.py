"""The built-in metrics, which are all those that the files of this folder declare, and their sets."""

import importlib
import pkgutil

from pixmetrics.metrics.record import Metric

_ROOM = "pixmetrics.metrics"
# Results have their columns in these orders, and programs rely on what a set holds. A new metric need join none.
_DEFAULT = "luminance complexity entropy stationarity tamura orientation_dominance parts"
_SETS = {
    "default": _DEFAULT,
    "standard": "luminance spectrum color colorfulness linear_contrast layout fractal phog edges congestion "
    "subband_entropy compression quality",
    "all": f"{_DEFAULT} spectrum stationarity_five_way color",
}
_UNASKED = "region", "generator_clipped", "power_map", "mode_map"  # masks, generators and functions bring these


def _declared() -> dict[str, Metric]:
    files = (found.name for found in pkgutil.iter_modules(importlib.import_module(_ROOM).__path__))
    modules = (importlib.import_module(f"{_ROOM}.{file}") for file in files if file != "meanings")
    metrics = dict.fromkeys(value for module in modules for value in vars(module).values() if isinstance(value, Metric))
    names = [metric.name for metric in metrics]
    if repeated := {name for name in names if names.count(name) > 1}:
        raise ImportError(f"two built-in metrics have the name {repeated.pop()}")
    return {metric.name: metric for metric in metrics if metric.name not in _UNASKED}


_FOUND = _declared()
SETS = {name: tuple(_FOUND[member] for member in members.split()) for name, members in _SETS.items()}
DEFAULT = SETS["default"]
METRICS = {metric.name: metric for metric in SETS["all"]}
FURTHER = {m.name: m for m in (*SETS["standard"], *_FOUND.values()) if m.name not in METRICS and not m.uses_network}
KNOWN = METRICS | FURTHER | _FOUND
