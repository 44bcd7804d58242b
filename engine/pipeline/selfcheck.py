"""Comparing a GPU with the CPU, once for each version of the kernels, of CuPy and of the card."""

import functools
import hashlib
import sys
from contextlib import suppress

import numpy as np
import platformdirs

import pixmetrics
from pixmetrics.core.errors import require
from pixmetrics.core.text import warn
from pixmetrics.images.arrays import to_host
from pixmetrics.kernels.team import source_digest
from pixmetrics.pipeline.devices import CPU, Device
from pixmetrics.pipeline.scoring import evaluate, prepare_noting
from pixmetrics.pipeline.settings import Settings
from pixmetrics.sources.rows import Pixels
from pixmetrics.synthetic import dead_leaves


@functools.cache
def verify(device: Device, metrics: str = "all", is_masked: bool = False) -> None:
    """Raise if ``device`` scores a few generated images differently from the CPU. A pass is remembered on disk."""
    identity = (
        pixmetrics.__version__,
        source_digest(),
        metrics,
        is_masked,
        device.hardware,
        getattr(sys.modules.get("cupy"), "__version__", ""),
    )
    passed = (
        platformdirs.user_cache_path("pixmetrics")
        / f"checked-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}"
    )
    if passed.exists():
        return
    kernels = "kernels" if metrics == "all" else f"the kernels of {metrics}"
    warn(f"Compiling {kernels} for the {device.hardware}, and checking them against the CPU.")
    differing = ", ".join(disagreements(device, metrics, is_masked))
    require(
        not differing, f"the {device.hardware} and the CPU disagree on {differing}: use the cpu device, and report this"
    )
    with suppress(OSError):  # with nowhere to write, the check is made again next time
        passed.parent.mkdir(parents=True, exist_ok=True)
        passed.touch()


def disagreements(device: Device, metrics: str = "all", is_masked: bool = False) -> list[str]:
    """The columns in which ``device`` is out of tolerance, at the default size or at a native one."""
    images = np.stack([dead_leaves((270, 300), count, seed=count) for count in (30, 300, 3000)])
    y, x = np.ogrid[:270, :300]
    masks = np.stack([np.hypot(y - 120, x - 160) < radius for radius in (60, 110, 150)]) if is_masked else None
    differing: dict[str, None] = {}
    planar = np.ascontiguousarray(images.transpose(0, 3, 1, 2) / np.float32(255))  # as torch has them
    for batch, settings in (
        (images, Settings.of(metrics)),
        (planar.transpose(0, 2, 3, 1), Settings.of(metrics, size="native", value_range=(0, 1))),
    ):
        scores = []
        for where in (CPU, device):
            with where.active():
                prepared = prepare_noting(Pixels(where.put(batch), masks=masks), settings)
                values = evaluate(prepared.array, settings, None, prepared.masks)
                scores.append({name: to_host(array) for name, array in values.items()})
        for column in settings.columns:
            expected, found = (values[column.name] for values in scores)
            if not np.allclose(found, expected, column.relative, column.tolerance, equal_nan=True):
                differing[column.name] = None
    return list(differing)
