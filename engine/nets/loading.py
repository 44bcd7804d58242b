"""Filling a network with the weights in a file. There is never a fall back to random weights."""

import contextlib
import math
import re
import sys
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pixmetrics.core.errors import PixmetricsError, one_line
from pixmetrics.nets.weights import locate, timm_config, torchvision_weights, unchanged


class Classifier(NamedTuple):
    network: Any  # a torch.nn.Module, in evaluation mode
    input_size: list[int]
    mean: Sequence[float]  # of each channel of its input, from 0 to 1
    sd: Sequence[float]


def load_classifier(model: str, given: str | None, expected: str) -> Classifier:
    """A torchvision or timm model with its weights, which must be those that the job recorded."""
    path = locate(model, given)
    state = _read(path, expected)
    if entry := torchvision_weights(model):
        usual = entry.transforms()
        network, side = _torchvision_network(model, state, usual.crop_size[0])
        return Classifier(_filled(network, state, path, model), [side, side], usual.mean, usual.std)

    import timm

    usual, network = timm_config(model), timm.create_model(model.removeprefix("timm/"))
    # Many published files keep their authors' names for the layers, which timm translates as it loads them.
    translate = getattr(sys.modules[type(network).__module__], "checkpoint_filter_fn", None)
    if translate and state.keys() != network.state_dict().keys():
        with contextlib.suppress(Exception):  # then loading says what does not fit
            state = translate(state, network)
    return Classifier(_filled(network, state, path, model), list(usual.input_size[1:]), usual.mean, usual.std)


def load_into(module: Any, model: str, given: str | None, expected: str) -> Any:
    """``module`` with the weights, which must be those that the job recorded."""
    path = locate(model, given)
    return _filled(module, _read(path, expected), path, model)


def _torchvision_network(model: str, state: dict[str, Any], side: int) -> tuple[Any, int]:
    """The network that ``state`` fits, and its input's side. Old names in ``state`` are brought up to date."""
    from torchvision.models import get_model

    keywords: dict[str, Any] = {}
    if model in ("googlenet", "inception_v3"):
        has_side_heads = any(name.lower().startswith("aux") for name in state)  # which only training uses
        keywords = {"transform_input": True, "init_weights": False, "aux_logits": has_side_heads}
    elif model.startswith("vit_") and "encoder.pos_embedding" in state:  # one for each patch, and one more
        patches = math.isqrt(state["encoder.pos_embedding"].numel() // state["encoder.pos_embedding"].shape[-1])
        side = keywords["image_size"] = patches * int(model.rpartition("_")[2])
    elif model.startswith("densenet"):
        for name in list(state):
            state[re.sub(r"\.(norm|conv)\.([12])\.", r".\1\2.", name)] = state.pop(name)
    elif model.startswith("mnasnet"):  # it insists on a version, which a plain dict or safetensors does not keep
        vars(state).setdefault("_metadata", {"": {"version": 2}})
    return get_model(model, **keywords), side


def _read(path: Path, expected: str) -> dict[str, Any]:
    """The state dict in a file or in a training checkpoint. No code in the file is run."""
    import safetensors.torch
    import torch

    unchanged(path, expected)
    try:
        is_safetensors = path.suffix == ".safetensors"
        saved = safetensors.torch.load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
        saved = next((saved[key] for key in ("state_dict", "model") if isinstance(saved.get(key), dict)), saved)
        state = OrderedDict(saved)
        vars(state).update(getattr(saved, "__dict__", {}))  # the layers' versions
        for wrapper in ("module.", "_orig_mod."):  # of DataParallel and of torch.compile
            torch.nn.modules.utils.consume_prefix_in_state_dict_if_present(state, wrapper)
    except Exception as error:
        raise PixmetricsError(f"{path} is not a state dict that holds only tensors") from error
    return state


def _filled(module: Any, state: dict[str, Any], path: Path, model: str) -> Any:
    try:
        module.load_state_dict(state, assign=True)
    except RuntimeError as error:
        cause = one_line(error).partition(": ")[2][:150]
        raise PixmetricsError(f"{path} does not hold the weights of {model}: {cause}") from error
    return module.eval().requires_grad_(False)
