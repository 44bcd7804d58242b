"""The functions that users call. Their imports wait until the call, so that importing pixmetrics is quick."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pixmetrics.core.errors import require
from pixmetrics.core.outcome import Outcome
from pixmetrics.kernels.mean_shift import mean_shift
from pixmetrics.metrics.record import Column, Planes, metric
from pixmetrics.pipeline.settings import MetricNames, Options, Settings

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
    column: str | None = None,
    keep: str | Iterable[str] = (),
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
) -> "pa.Table":
    """Score images with the measures of Rose et al. 2021 (Nat Commun 12:6723).

    Args:
        images: A file, shard or folder (or its URL), a PIL image, a NumPy, torch or CuPy array (one image or a
            batch, with channels first or last), or an iterable of those in which each array is one image.
        metrics: Names, or metrics made with :func:`metric`. ``"default"`` and ``"all"`` stand for sets of them.
        options: Values by metric, such as ``{"entropy": {"bins": 101}}``. The group ``"image"`` governs decoding.
        size: The side to which each image's central square is resized, or ``"native"`` to score it whole.
        seed: Decides the order in which the mean shift visits pixels.
        value_range: The values of black and white. Pixels need it unless they are uint8, uint16 or bool.
        column: Which column of a table holds the images, if several could.
        keep: Columns of the shards, such as labels, to carry into the result.
        device: ``"auto"``, ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.
        workers: Threads that decode and score. The default is one for each core.
        progress: Report long work on stderr.

    Returns:
        A row for each image, in order: ``source``, ``id``, ``error``, ``width``, ``height`` and the scores. An
        image that cannot be read has an ``error`` and null scores. The settings are in the schema's metadata.
    """
    from pixmetrics.pipeline.job import Job

    settings = Settings.of(
        metrics, options=options, size=size, seed=seed, value_range=value_range, column=column, keep=keep
    )
    return Job(images, settings, device, workers).table(progress=progress)


def measure(
    images: Any,
    metrics: MetricNames = None,
    *,
    options: Options = None,
    size: int | str = 256,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    column: str | None = None,
    device: str = "auto",
    workers: int | None = None,
) -> dict[str, Any]:
    """Like :func:`score`, but returns an array for each column, (N,) or (N, length).

    The arrays belong to the library and the device of ``images``, and are NumPy's for files. Undefined values are
    NaN, and an image that cannot be read raises.
    """
    from pixmetrics.pipeline.job import Job

    settings = Settings.of(metrics, options=options, size=size, seed=seed, value_range=value_range, column=column)
    return Job(images, settings, device, workers).arrays()


def score_corpus(
    sources: Any,
    output: str | Path,
    metrics: MetricNames = None,
    *,
    client: Any = None,
    part: str | tuple[int, int] | None = None,
    redo: bool = False,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = False,
    **keywords: Any,
) -> Outcome:
    """Score files, shards and folders into a folder of Parquet files. The same call again does only what is missing.

    Args:
        client: A Dask client, or a scheduler's address. Without one, a large job starts a local cluster, so a script
            must make this call under ``if __name__ == "__main__":``.
        part: ``(i, n)`` or ``"i/n"``, to do only one of ``n`` shares of the work.
        redo: Allow finished rows to be dropped because their source has changed or is no longer named.
        keywords: As for :func:`score`.

    Raises:
        IncompleteError: After everything else is done, if a source could not be read.
    """
    from pixmetrics.corpus.cluster import Pool
    from pixmetrics.corpus.run import run
    from pixmetrics.corpus.scores import Scores

    product = Scores(Settings.of(metrics, **keywords), device)
    return run(product, sources, output, Pool(client, workers, device), share=part, redo=redo, progress=progress)


def pack(
    sources: Any,
    output: str | Path,
    *,
    pixels: bool = False,
    shard_size: float = 256,
    redo: bool = False,
    device: str = "cpu",
    workers: int | None = None,
    progress: bool = False,
    **keywords: Any,
) -> Outcome:
    """Copy images into Arrow shards of up to about ``shard_size`` MB. It resumes as :func:`score_corpus` does.

    The shards hold each file's bytes, or with ``pixels`` the prepared pixels. ``keywords`` are :func:`score`'s
    ``column`` and ``keep``, and for pixels its ``size``, ``options`` and ``value_range``.
    """
    from pixmetrics.corpus.cluster import Pool
    from pixmetrics.corpus.pack import PackedBytes, PackedPixels, prepared_pixels
    from pixmetrics.corpus.run import run

    settings = Settings.of(prepared_pixels, **keywords)
    require(shard_size > 0, "the shard size must be above 0")
    is_default = settings.preparation() == Settings.of().preparation()
    require(pixels or is_default, "the size and the image options only apply when packing with --pixels")
    product = (PackedPixels if pixels else PackedBytes)(settings, shard_size * 1e6, device)
    return run(product, sources, output, Pool(None, workers, "cpu"), share=None, redo=redo, progress=progress)


@metric(Column("power", vector=True))
def _power(planes: Planes) -> Any:
    return planes.power


@metric(Column("labels", vector=True))
def _labels(planes: Planes) -> Any:
    return mean_shift(planes.pixels, planes.seed)[0]


def embed(
    images: Any,
    *,
    model: str = "alexnet",
    layer: str = "fc6",
    weights: str | Path | None = None,
    precision: str = "float32",
    **keywords: Any,
) -> Any:
    """A layer's response to each image: float32 (N, units). Other keywords are :func:`measure`'s.

    The default is AlexNet's fc6, before its ReLU. ``model`` is any torchvision classifier or timm model, and ``layer``
    the name of one of its modules. Without a file of ``weights``, the published ones are downloaded once.
    """
    network = {"model": model, "layer": layer, "weights": weights, "precision": precision}
    options = keywords.pop("options", None) or {}
    return measure(images, "fc6", options={**options, "fc6": {**network, **options.get("fc6", {})}}, **keywords)["fc6"]


def save_images(
    images: Any, folder: str | Path, *, device: str = "auto", progress: bool = False, **keywords: Any
) -> int:
    """Write generated images, or any prepared ones, to a new folder as PNG files. Returns how many there are.

    ``keywords`` are :func:`score`'s ``options``, ``size``, ``seed``, ``value_range`` and ``column``.
    """
    from pixmetrics.corpus.pack import prepared_pixels
    from pixmetrics.pipeline.job import Job
    from pixmetrics.results.output import write_images

    return write_images(
        Job(images, Settings.of(prepared_pixels, **keywords), device, None).results(progress), Path(folder)
    )


def power_spectrum(images: Any, **keywords: Any) -> Any:
    """The squared orthonormal DCT-II of L* less its mean: float32 (N, H, W). Keywords are :func:`measure`'s."""
    return measure(images, _power, **keywords)["power"]


def segment(images: Any, **keywords: Any) -> Any:
    """The mean-shift mode of each pixel, from 0: int32 (N, 100, 100). Keywords are :func:`measure`'s."""
    return measure(images, _labels, **keywords)["labels"]
