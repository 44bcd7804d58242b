"""A network's response to images, as an array."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from pixmetrics.pipeline.job import Job
from pixmetrics.pipeline.settings import Options, Settings


def embed(
    images: Any,
    *,
    model: Any = "alexnet",
    layer: str | Sequence[str] | None = None,
    position: str | tuple[int, int] = "mean",
    weights: str | Path | None = None,
    precision: str = "float32",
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
    """A network's response to each image. The default is AlexNet's fc6, before its ReLU.

    Args:
        images: As for :func:`score`.
        model: The name of a torchvision, timm or transformers model, or a torch module of your own.
        layer: The name of one of its modules, or a list of names. The default is the model's usual embedding.
        position: Where each channel is read: ``"mean"``, ``"centre"``, ``(row, column)`` or ``"all"``.
        weights: A state dict's file, or for transformers a folder. Otherwise the published weights are downloaded once.
        mask, frame: As for :func:`score`. The network is shown the region on a plain ground.
        precision: ``"float32"``, ``"float16"`` or ``"bfloat16"``.

    Returns:
        float32 (N, units), as :func:`measure` returns arrays. For several layers, a dict of those by name.

    Example:
        >>> import torch
        >>> pm.embed(np.zeros((2, 256, 256, 3), np.uint8), model=torch.nn.Conv2d(3, 8, 5), position="centre").shape
        (2, 8)
    """
    network = {"model": model, "layer": layer, "position": position, "weights": weights, "precision": precision}
    network |= (options or {}).get("fc6", {})
    options = {**(options or {}), "fc6": network}
    settings = Settings.of("fc6", options, size, seed, value_range, column, (), root, mask=mask, frame=frame)
    arrays = Job(images, settings, device, workers, repeats=True).arrays()
    layers, named = [arrays[column.name] for column in settings.metrics[0].columns], network["layer"]
    if isinstance(named, list | tuple):
        return dict(zip(named, layers, strict=True))
    return dict(zip(map(str.strip, named.split(",")), layers, strict=True)) if len(layers) > 1 else layers[0]
