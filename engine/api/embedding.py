"""A network's response to images, as an array."""

from os import PathLike
from pathlib import Path
from typing import Any

from pixmetrics.api.arrays import one_array
from pixmetrics.pipeline.settings import Options, Settings


def embed(
    images: Any,
    *,
    model: str = "alexnet",
    layer: str = "fc6",
    position: str | tuple[int, int] = "mean",
    weights: str | Path | None = None,
    precision: str = "float32",
    options: Options = None,
    size: int | str = 256,
    seed: int = 0,
    value_range: tuple[float, float] | None = None,
    column: str | None = None,
    root: str | PathLike[str] | None = None,
    device: str = "auto",
    workers: int | None = None,
) -> Any:
    """A layer's response to each image. The default is AlexNet's fc6, before its ReLU.

    Args:
        model: Any torchvision classifier or timm model.
        layer: The name of one of its modules.
        position: Where each channel is read: ``"mean"``, ``"center"``, ``(row, column)`` or ``"all"``.
        weights: A state dict's file. Without one, the published weights are downloaded once.
        precision: ``"float32"``, ``"float16"`` or ``"bfloat16"``.

    Returns:
        float32 (N, units), as :func:`measure` returns arrays.
    """
    network = {"model": model, "layer": layer, "position": position, "weights": weights, "precision": precision}
    options = {**(options or {}), "fc6": {**network, **(options or {}).get("fc6", {})}}
    return one_array(images, Settings.of("fc6", options, size, seed, value_range, column, (), root), device, workers)
