"""Finding, fetching and checking files of weights."""

import functools
import hashlib
import importlib.util
import json
import re
from pathlib import Path
from typing import Any

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.core.text import warn

DEEPSIM = "deepsim"
DEEPSIM_FILE = "binxu/DeePSim_DosovitskiyBrox2016", "upconvGAN_fc6.pt", "74eb89423d933eaac64c6ca3c38dc5a2d3de2482"
_TENSORS = ["model.safetensors", "model.safetensors.index.json", "pytorch_model.bin"]  # as transformers prefers them
_PROCESSORS = ["preprocessor_config.json", "processor_config.json"]


def require_torch(*further: str) -> None:
    """And any further packages of the nets extra."""
    missing = [name for name in ("torch", "torchvision", "timm", *further) if not importlib.util.find_spec(name)]
    require(not missing, f'networks need {", ".join(missing)}, of the nets extra: pip install "pixmetrics[nets]"')


def is_transformers(model: str) -> bool:
    """Whether this is a repository or a folder. The other libraries' models have plain names, or begin with timm/."""
    return not model.startswith("timm/") and ("/" in model or Path(model).is_absolute())


def torchvision_weights(model: str) -> Any:
    """The default weights' entry, or None if torchvision has no classifier of this name."""
    from torchvision import models

    return models.get_model_weights(model).DEFAULT if model in models.list_models(models) else None


def timm_config(model: str) -> Any:
    import timm

    try:
        config = timm.get_pretrained_cfg(model.removeprefix("timm/"))
    except RuntimeError:
        config = None
    require(config, f"unknown model {model!r}: name one of torchvision, timm or transformers, ./FOLDER or module:name")
    return config


def locate(model: str, given: str | None = None, option: str = "fc6.weights") -> Path:
    """The file that was given as ``option``, or the model's own, downloaded once. For transformers, a folder."""
    require_torch()
    if is_transformers(model):
        return _transformers_folder(model, given, option)
    if given:
        require(Path(given).is_file(), f"no such weights file: {given!r}")
        return Path(given)
    if model == DEEPSIM:
        repository, name, revision = DEEPSIM_FILE
        return from_hugging_face(model, repository, [name], revision, "codes.weights")
    if entry := torchvision_weights(model):
        return _from_torch_hub(model, entry.url)
    config = timm_config(model)
    if config.hf_hub_id:
        repository, _, revision = config.hf_hub_id.partition("@")
        names = [config.hf_hub_filename] if config.hf_hub_filename else ["model.safetensors", "pytorch_model.bin"]
        return from_hugging_face(model, repository, names, revision or "main", option)
    require(config.url, f"{model} has no published weights: give a file as fc6.weights")
    return _from_torch_hub(model, config.url)


def _transformers_folder(model: str, given: str | None, option: str) -> Path:
    require_torch("transformers")
    folder = Path(given or model)
    if not (given or folder.is_dir() or folder.is_absolute() or model.startswith(".")):
        folder = from_hugging_face(model, model, _TENSORS, "main", option).parent
        for name in _model_files(folder):  # the folder is named after its commit
            from_hugging_face(model, model, _PROCESSORS if name in _PROCESSORS else [name], folder.name, option, False)
    require(folder.is_dir(), f"no such folder: {str(folder)!r}. transformers saves a model with save_pretrained")
    for name in _model_files(folder):
        require((folder / name).is_file(), f"{folder} has no {name}: save the model and its image processor there")
    return folder


def _model_files(folder: Path) -> list[str]:
    """Those that decide what a transformers model computes."""
    tensors, processor = (next((n for n in ns if (folder / n).is_file()), ns[0]) for ns in (_TENSORS, _PROCESSORS))
    shards = json.loads((folder / tensors).read_bytes())["weight_map"].values() if tensors.endswith(".json") else ()
    return ["config.json", processor, tensors, *sorted({*shards})]


def _from_torch_hub(model: str, url: str) -> Path:
    from torch import hub

    path = Path(hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not path.exists():
        warn(f"Downloading the weights of {model}.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            digest = hub.HASH_REGEX.search(path.name)
            hub.download_url_to_file(url, str(path), digest and digest[1], progress=False)
        except (OSError, RuntimeError) as error:
            raise _unavailable(model, error, f"download {url} to {path}") from error
    return path


def from_hugging_face(
    model: str, repository: str, names: list[str], revision: str, option: str, announce: bool = True
) -> Path:
    """The first of the files that is in the cache, or else the first that the repository has."""
    import huggingface_hub
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    require(re.fullmatch(r"\w[\w.-]*/[\w.-]+", repository), f"{model!r} is neither a folder nor a repository's name")
    for name in names:
        if isinstance(path := huggingface_hub.try_to_load_from_cache(repository, name, revision=revision), str):
            return Path(path)
    terms = " They are for research use only." if model == DEEPSIM else ""
    if announce:
        warn(f"Downloading the weights of {model}.{terms}")
    name, *others = names
    while True:
        try:
            return Path(huggingface_hub.hf_hub_download(repository, name, revision=revision))
        except Exception as error:
            # A passing fault must not change which file is used, since results are told apart by its hash.
            if not others or not isinstance(error, EntryNotFoundError) or isinstance(error, LocalEntryNotFoundError):
                url = f"https://huggingface.co/{repository}/resolve/{revision}/{name}"
                url = f"the folder https://huggingface.co/{repository}" if is_transformers(model) else url
                raise _unavailable(model, error, f"download {url}, and give its path as {option}") from error
        name, *others = others


def _unavailable(model: str, error: Exception, cure: str) -> PixmetricsError:
    return PixmetricsError(f"cannot fetch the weights of {model} ({one_line(error)[:100]}): {cure}")


def sha256(path: Path) -> str:
    if path.is_dir():
        return hashlib.sha256(" ".join(sha256(path / name) for name in _model_files(path)).encode()).hexdigest()
    status = path.stat()
    return _digest(path.resolve(), (status.st_size, status.st_mtime_ns))


def unchanged(path: Path, expected: str) -> Path:
    require(sha256(path) == expected, f"{path} is not the file of weights with which this job began")
    return path


@functools.cache
def _digest(path: Path, version: object) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
