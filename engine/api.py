"""The functions that users call. Their imports wait until the call, so that importing pixmetrics is quick."""

from typing import TYPE_CHECKING, Any

from pixmetrics.kernels.mean_shift import mean_shift
from pixmetrics.record import Column, Planes, metric
from pixmetrics.settings import MetricNames, Options, Settings

if TYPE_CHECKING:
    import pyarrow as pa


def score(
    images: Any,
    metrics: MetricNames = None,
    *,
    options: Options = None,
    size: int | str = 256,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> "pa.Table":
    """Score images with the measures of Rose et al. 2021 (Nat Commun 12:6723).

    Args:
        images: A file, a folder, a PIL image, a NumPy, torch or CuPy array (one image or a batch, with channels
            first or last), or an iterable of files, folders and single images.
        metrics: Names, or metrics made with :func:`metric`. ``"default"`` and ``"all"`` stand for sets of them.
        options: Values by metric, such as ``{"entropy": {"bins": 101}}``. The group ``"image"`` governs decoding.
        size: The side to which each image's central square is resized, or ``"native"`` to score it whole.
        seed: Decides the order in which the mean shift visits pixels.
        value_range: The values of black and white. Pixels need it unless they are uint8, uint16 or bool.
        device: ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
        workers: Threads that decode and score. The default is one for each core.
        progress: Report long work on stderr.

    Returns:
        A row for each image, in order: ``source``, ``id``, ``error``, ``width``, ``height`` and the scores. An
        image that cannot be read has an ``error`` and null scores. The settings are in the schema's metadata.
    """
    from pixmetrics.job import Job

    settings = Settings.of(metrics, options=options, size=size, seed=seed, value_range=value_range)
    return Job(images, settings, device, workers).table(progress=progress)


def measure(
    images: Any,
    metrics: MetricNames = None,
    *,
    options: Options = None,
    size: int | str = 256,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    device: str = "auto",
    workers: int | None = None,
) -> dict[str, Any]:
    """Like :func:`score`, but returns an array for each column, (N,) or (N, length).

    The arrays belong to the library and the device of ``images``, and are NumPy's for files. Undefined values are
    NaN, and an image that cannot be read raises.
    """
    from pixmetrics.job import Job

    settings = Settings.of(metrics, options=options, size=size, seed=seed, value_range=value_range)
    return Job(images, settings, device, workers).arrays()


@metric(Column("power", vector=True))
def _power(planes: Planes) -> Any:
    return planes.power


@metric(Column("labels", vector=True))
def _labels(planes: Planes) -> Any:
    return mean_shift(planes.pixels, planes.seed)[0]


def power_spectrum(images: Any, **keywords: Any) -> Any:
    """The squared orthonormal DCT-II of L* less its mean: float32 (N, H, W). Keywords are :func:`measure`'s."""
    return measure(images, _power, **keywords)["power"]


def segment(images: Any, **keywords: Any) -> Any:
    """The mean-shift mode of each pixel, from 0: int32 (N, 100, 100). Keywords are :func:`measure`'s."""
    return measure(images, _labels, **keywords)["labels"]
