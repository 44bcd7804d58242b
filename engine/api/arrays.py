"""Measuring images into arrays of the library that they came in."""

from os import PathLike
from typing import Any

from pixmetrics.metrics.frequency import power_map
from pixmetrics.metrics.regions import mode_map
from pixmetrics.pipeline.job import Job
from pixmetrics.pipeline.settings import MetricNames, Options, Settings, Tiles


def measure(
    images: Any,
    metrics: MetricNames = None,
    *,
    mask: Any = None,
    frame: str = "centre",
    tiles: Tiles = None,
    options: Options = None,
    size: int | str = 256,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    column: str | None = None,
    root: str | PathLike[str] | None = None,
    device: str = "auto",
    workers: int | None = None,
) -> dict[str, Any]:
    """Like :func:`score`, for when the scores go on into other arithmetic. An image that cannot be read raises.

    Returns:
        An array for each column, (N,) or (N, length), with NaN for undefined values. The arrays belong to the library
        and the device of ``images``, and are NumPy's for files. A file that is named twice has two rows. With
        ``tiles``, the shape is (N, rows, columns).
    """
    settings = Settings.of(
        metrics, options, size, seed, value_range, column, (), root, mask=mask, frame=frame, tiles=tiles
    )
    job = Job(images, settings, device, workers, repeats=True)
    arrays = job.arrays()
    job.outcome(0)
    return arrays


def power_spectrum(
    images: Any,
    *,
    mask: Any = None,
    frame: str = "centre",
    options: Options = None,
    size: int | str = 256,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    column: str | None = None,
    root: str | PathLike[str] | None = None,
    device: str = "auto",
    workers: int | None = None,
) -> Any:
    """The squared orthonormal DCT-II of L* less its mean.

    Returns:
        float32 (N, H, W), as :func:`measure` returns arrays.
    """
    return one_array(
        images,
        Settings.of(power_map, options, size, seed, value_range, column, (), root, mask=mask, frame=frame),
        device,
        workers,
    )


def segment(
    images: Any,
    *,
    mask: Any = None,
    frame: str = "centre",
    options: Options = None,
    size: int | str = 256,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    column: str | None = None,
    root: str | PathLike[str] | None = None,
    device: str = "auto",
    workers: int | None = None,
) -> Any:
    """The mean-shift mode of each pixel, numbered from 0. Outside a mask it is −1.

    Returns:
        int32 (N, 100, 100), as :func:`measure` returns arrays.
    """
    return one_array(
        images,
        Settings.of(mode_map, options, size, seed, value_range, column, (), root, mask=mask, frame=frame),
        device,
        workers,
    )


def one_array(images: Any, settings: Settings, device: str, workers: int | None) -> Any:
    return Job(images, settings, device, workers, repeats=True).arrays()[settings.columns[0].name]
