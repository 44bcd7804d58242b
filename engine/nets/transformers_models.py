"""Loading the models of transformers. Only that library's own code is run, never a repository's."""

import contextlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import logging

from pixmetrics.core.errors import PixmetricsError, one_line, require

_SAFELY = {"trust_remote_code": False, "local_files_only": True}
_TENSORS_ONLY = {"weights_only": True, "use_kernels": False}  # kernels are code from the hub


@contextlib.contextmanager
def _loading(folder: str | Path) -> Iterator[None]:
    """Without the library's bars and advice, and with its errors as ours."""
    level, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except Exception as error:
        cause = "it needs code of its own, which is never run" if "trust_remote_code" in str(error) else one_line(error)
        raise PixmetricsError(f"cannot load the model in {folder}: {cause[:200]}") from error
    finally:
        logging.set_verbosity(level)
        if had_bars:
            logging.enable_progress_bar()


def configuration(folder: Path) -> Any:
    with _loading(folder):
        return transformers.AutoConfig.from_pretrained(folder, **_SAFELY)


def processor(folder: str | Path) -> Any:
    with _loading(folder):
        return transformers.AutoImageProcessor.from_pretrained(folder, **_SAFELY)


def network(folder: Path) -> Any:
    """Of the class that was saved, in evaluation mode. No part of it is left with random weights."""
    config = configuration(folder)
    if hasattr(config, "mask_ratio"):  # a masked autoencoder would see a random quarter of the image
        config.mask_ratio = 0.0
    saved: Any = getattr(transformers, (config.architectures or [""])[0], None)
    kind: Any = saved if isinstance(saved, type) and issubclass(saved, transformers.PreTrainedModel) else None
    # Here a configuration can name a repository of code. Without it, the library chooses among torch's own.
    config._attn_implementation = None
    with _loading(folder):
        model, report = (kind or transformers.AutoModel).from_pretrained(
            folder, config=config, dtype=torch.float32, output_loading_info=True, **_SAFELY, **_TENSORS_ONLY
        )
    missing = sorted(name for name in report["missing_keys"] if not name.endswith("num_batches_tracked"))
    if missing and all(name.startswith("pooler.") for name in missing):  # it was trained without one
        model.pooler, missing = None, []
    require(not missing, f"{folder} lacks some of its model's weights, such as {''.join(missing[:1])}")
    return model.eval().requires_grad_(False)


def usual_embedding(model: Any, images: torch.Tensor) -> Any:
    """The projected or the pooled output, or else the class token, or else the last layer."""
    if hasattr(model, "get_image_features"):
        return model.get_image_features(pixel_values=images).pooler_output
    is_whole = "pixel_values" in inspect.signature(model.base_model.forward).parameters
    output = (model.base_model if is_whole and not hasattr(model, "visual_projection") else model)(pixel_values=images)
    for name in ("image_embeds", "pooler_output"):
        if output.get(name) is not None:
            return output[name]
    has_class_token = any(name.endswith("cls_token") for name, _ in model.named_parameters())
    return output[0][:, 0] if has_class_token and output[0].ndim == 3 else output[0]


def whole_pass(model: Any, images: torch.Tensor) -> Any:
    return getattr(model, "get_image_features", model)(pixel_values=images)
