"""The models of three libraries and users' own modules, in one form."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.options import imported
from pixmetrics.nets import loading, weights

Pass = Callable[[Any, Tensor], Any]
"""A function of a network and its input."""


def _output(network: Any, images: Tensor) -> Any:
    return network(images)


class Model(NamedTuple):
    network: Any  # a torch.nn.Module, in evaluation mode
    input_size: Sequence[int] | None = None
    mean: Sequence[float] = (0, 0, 0)  # of each channel of its input, from 0 to 1
    sd: Sequence[float] = (1, 1, 1)
    usual: Pass = _output  # gives its usual embedding
    whole: Pass = _output  # runs all its layers
    is_bgr: bool = False


def published(name: str, given: str | None, expected: str) -> Model:
    """With its weights, which must be those that the job recorded."""
    if weights.is_transformers(name):
        from pixmetrics.nets import transformers_models

        folder = weights.unchanged(weights.locate(name, given), expected)
        return _of_transformers(transformers_models.network(folder), str(folder))
    usual = _before_classifier if weights.torchvision_weights(name) else _before_logits
    return Model(*loading.load_classifier(name, given, expected), usual)


def own_module(model: Any, file: str | None) -> nn.Module:
    """A module, given as itself or as ``module:name`` of it or of what builds it. A copy takes the file's weights."""
    module = imported("model", model)
    if isinstance(model, str) and callable(module) and not isinstance(module, nn.Module):
        try:
            module = module()
        except TypeError as error:
            raise PixmetricsError(f"{model} must be a torch module, or build one with no arguments: {error}") from error
    require(isinstance(module, nn.Module), f"a model must be a name or a torch module, not {type(module).__name__}")
    module = getattr(module, "_orig_mod", module)  # of torch.compile
    if file:
        digest = weights.sha256(weights.locate("", file))
        module = loading.load_into(copy.deepcopy(module), type(module).__name__, file, digest)
    return module


def own(module: nn.Module) -> Model:
    """A copy of the module. One that a library built gets the input that the library would give it."""
    network: Any = copy.deepcopy(module).eval()
    libraries = {kind.__module__.partition(".")[0] for kind in type(module).__mro__}
    if "transformers" in libraries:
        require(network.name_or_path, "save this model with its image processor, and give the folder as the model")
        name = network.name_or_path
        return _of_transformers(network, name if Path(name).is_dir() else str(weights.locate(name)))
    if config := getattr(network, "pretrained_cfg", None):
        return Model(network, config["input_size"][1:], config["mean"], config["std"])
    if type(module).__module__.startswith("torchvision.models."):
        side = getattr(network, "image_size", 299 if type(module).__name__ == "Inception3" else 224)
        return Model(network, (side, side), (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    return Model(network)


def _of_transformers(network: Any, folder: str) -> Model:
    """Processors state their sizes and scales in many ways, so these are read from what black and white become."""
    from pixmetrics.nets.transformers_models import processor, usual_embedding, whole_pass

    prepare = processor(folder)
    plain = [torch.full((3, 256, 256), level, dtype=torch.uint8) for level in (0, 255)]
    inputs = prepare(plain, return_tensors="pt")["pixel_values"]
    require(inputs.ndim == 4, f"the model in {folder} does not take plain images")
    black, white = inputs[:, :, inputs.shape[2] // 2, inputs.shape[3] // 2].double()
    mean, sd = (black / (black - white)).tolist(), (1 / (white - black)).tolist()
    is_bgr = bool(getattr(prepare, "do_flip_channel_order", False))
    return Model(network, inputs.shape[2:], mean, sd, usual_embedding, whole_pass, is_bgr)


def _before_logits(network: Any, images: Tensor) -> Any:
    return network.forward_head(network.forward_features(images), pre_logits=True)


def _before_classifier(network: Any, images: Tensor) -> Any:
    *_, last = (layer for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d))
    inputs: list[Tensor] = []
    with last.register_forward_pre_hook(lambda _, given: inputs.extend(given)):
        network(images)
    return inputs[0]
