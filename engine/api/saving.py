"""Writing images out, as shards or as files."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from pixmetrics.core.errors import require
from pixmetrics.core.outcome import Outcome
from pixmetrics.corpus.pack import PackedBytes, PackedPixels
from pixmetrics.corpus.pool import TIMEOUT, Pool
from pixmetrics.corpus.run import run
from pixmetrics.pipeline.job import Job
from pixmetrics.pipeline.settings import Options, Settings
from pixmetrics.results.output import new_folder, plain, write_png


def pack(
    sources: Any,
    output: str | Path,
    *,
    pixels: bool = False,
    shard_size: float = 256,
    redo: bool = False,
    timeout: float = TIMEOUT,
    options: Options = None,
    size: int | str = 256,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    column: str | None = None,
    keep: str | Iterable[str] = (),
    root: str | PathLike[str] | None = None,
    device: str = "cpu",
    workers: int | None = None,
    progress: bool = False,
) -> Outcome:
    """Copy images into Arrow shards of even size. It resumes as :func:`score_corpus` does.

    Args:
        sources: Files, shards and folders, or their URLs.
        output: The folder for the shards.
        pixels: Store the prepared pixels, to which ``size``, ``options`` and ``value_range`` apply, and not the files.
        shard_size: About the most MB that a shard holds.
        device: Where a generator runs.

    Returns:
        An :class:`Outcome`, with the counts of rows.

    Example:
        >>> count = pm.save_images(np.zeros((3, 256, 256, 3), np.uint8), "photos/")
        >>> pm.pack("photos/", "packed/", timeout=0).rows
        3
    """
    settings = Settings.of(None, options, size, seed, value_range, column, keep, root, measuring=False)
    require(shard_size > 0, "the shard size must be above 0")
    is_default = settings.preparation() == Settings.of().preparation()
    require(pixels or is_default, "the size and the image options only apply when packing with --pixels")
    writer = (PackedPixels if pixels else PackedBytes)(settings, device, shard_size * 1e6)
    pool = Pool(None, workers, device, timeout)
    return run(writer, sources, output, pool, share=None, redo=redo, progress=progress)


def save_images(
    images: Any,
    folder: str | Path,
    *,
    options: Options = None,
    size: int | str = 256,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    column: str | None = None,
    root: str | PathLike[str] | None = None,
    device: str = "auto",
    progress: bool = False,
) -> int:
    """Write generated images, or any prepared ones, to a new folder as NUMBER-ID.png, which keeps their order.

    Args:
        images: As for :func:`score`.
        folder: Where to write them. It must be new or empty.

    Returns:
        How many there are.

    Example:
        >>> pm.save_images(np.zeros((3, 300, 400, 3), np.uint8), "squares/", size=128)
        3
    """
    settings = Settings.of(None, options, size, seed, value_range, column, (), root, measuring=False)
    job, count = Job(images, settings, device, None, repeats=True), 0
    new_folder(Path(folder))
    for done in job.run(job.pipeline.pixels, progress=progress):
        for name, pixels in zip(done.rows.ids, (p for group in done.whole() for p in group["pixels"]), strict=True):
            write_png(pixels, Path(folder, f"{count:07}-{plain(name)}.png"))
            count += 1
    return count
