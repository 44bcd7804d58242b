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
    """Score images into arrays, for use in further arithmetic. An image that cannot be read raises.

    Args:
        images, metrics: As for :func:`score`.

    Returns:
        An array for each column, (N,) or (N, length), with NaN for undefined values. The arrays belong to the library
        and the device of ``images``, and are NumPy's for files. A file that is named twice has two rows. With
        ``tiles``, the shape is (N, rows, columns).

    Example:
        >>> samples = np.stack([np.zeros((3, 256, 256)), np.ones((3, 256, 256))])
        >>> pm.measure(samples, "luminance", value_range=(0, 1))["luminance"].tolist()
        [0.0, 100.0]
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
    """Each image's power at each spatial frequency: the squared orthonormal DCT-II of L* less its mean.

    Args:
        images: As for :func:`score`.

    Returns:
        float32 (N, H, W), as :func:`measure` returns arrays.

    Example:
        >>> images = np.random.default_rng(0).integers(0, 256, (2, 256, 256, 3), np.uint8)
        >>> pm.power_spectrum(images).shape
        (2, 256, 256)
    """
    settings = Settings.of(power_map, options, size, seed, value_range, column, (), root, mask=mask, frame=frame)
    return _only_array(images, settings, device, workers)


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
    """Divide each image into regions of like colour, by the mean shift that the metric ``parts`` uses.

    Args:
        images: As for :func:`score`.

    Returns:
        int32 (N, 100, 100), as :func:`measure` returns arrays. Each pixel has the number of its mode, from 0.
        Outside a mask it has −1.

    Example:
        >>> image = np.zeros((256, 256, 3), np.uint8)
        >>> image[:, 128:] = 255
        >>> (modes,) = pm.segment(image)
        >>> modes.shape, bool(modes[50, 45] == modes[50, 55])
        ((100, 100), False)
    """
    settings = Settings.of(mode_map, options, size, seed, value_range, column, (), root, mask=mask, frame=frame)
    return _only_array(images, settings, device, workers)


def _only_array(images: Any, settings: Settings, device: str, workers: int | None) -> Any:
    return Job(images, settings, device, workers, repeats=True).arrays()[settings.columns[0].name]
