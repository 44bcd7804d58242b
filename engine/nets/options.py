"""The options of the metrics that run networks."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pixmetrics.core.errors import require
from pixmetrics.core.options import option

USUAL = "usual"  # stands for a layer
OWN = "your "  # begins the recorded name of a user's module, so that no stored file ever says what to import
_CLASSIC_LAYERS = {  # fc6, relu6, fc7 and relu7
    "alexnet": ("classifier.1", "classifier.2", "classifier.4", "classifier.5"),
    r"vgg\d\d(_bn)?": ("classifier.0", "classifier.1", "classifier.3", "classifier.4"),
    r"(timm/)?vgg\d\d.*": ("pre_logits.fc1", "pre_logits.act1", "pre_logits.fc2", "pre_logits.act2"),
}
_TASKS = {  # by the model's class, with the usual least score
    "ForImageClassification": ("classes", 0.1),
    "ForObjectDetection": ("objects", 0.5),
    "ForSemanticSegmentation": ("pixels", 0.01),
    "For(Universal|Instance)?Segmentation": ("segments", 0.9),
}
PERCEIVER = "timm/resnet18.a1_in1k"
PERCEIVER_SHA256 = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"


def module_name(model: str, layer: str) -> str:
    """What the model calls a layer that may have gone by its name in the literature."""
    names = next((names for pattern, names in _CLASSIC_LAYERS.items() if re.fullmatch(pattern, model)), ())
    classic = dict(zip(("fc6", "relu6", "fc7", "relu7"), names, strict=False))
    return classic.get("fc6" if (model, layer) == ("alexnet", USUAL) else layer, layer)


def names_module(model: object) -> bool:
    """Whether this is ``module:name``, to be imported."""
    return isinstance(model, str) and bool(re.fullmatch(r"[\w.]+:[\w.]+", model))


def column_name(layer: str) -> str:
    """Of one among several layers."""
    return "fc6_" + re.sub(r"\W", "_", layer)


def _settle(options: Any, **values: Any) -> None:
    for name, value in values.items():
        object.__setattr__(options, name, value)


def _settle_weights(options: Any, group: str) -> Path:
    """Find a published model's weights, and record them so that another process finds the same."""
    from pixmetrics.nets.weights import is_transformers, locate, sha256

    path = locate(options.model, options.weights, f"{group}.weights")
    require(options.sha256 in (None, sha256(path)), f"{path} is not the file of weights with hash {options.sha256}")
    _settle(options, sha256=sha256(path), weights=options.weights and str(path.absolute()))
    if is_transformers(options.model) and Path(options.model).is_dir():
        _settle(options, model=str(Path(options.model).resolve()))
    return path


@dataclass(frozen=True)
class Fc6Options:
    model: Any = option("alexnet", "a model of torchvision, timm or transformers, or your module:name")  # noqa: RUF009
    layer: Any = option(USUAL, "a module's name, or several with commas; AlexNet and VGG have fc6")  # noqa: RUF009
    weights: str | None = option(None, "a state dict's file; otherwise the published weights are downloaded")
    precision: Literal["float32", "float16", "bfloat16"] = option("float32", "float32, float16 or bfloat16")
    sha256: str | None = option(None, "the hash that the weights must have; otherwise it is only recorded")
    position: str = option("mean", "where a channel is read: mean, centre, all, or ROW,COLUMN counted from 0")

    def __post_init__(self) -> None:
        """Afterwards every field is plain text, and a user's own module is kept beside them."""
        position = re.sub(r"np\.int\d+|[\s()\[\]]", "", self.position).replace("center", "centre")
        is_known = re.fullmatch("mean|centre|all|[0-9]+,[0-9]+", position)
        require(is_known, f"fc6.position must be mean, centre, all or ROW,COLUMN, not {self.position!r}")
        model = os.path.abspath(self.model) if isinstance(self.model, os.PathLike) else self.model  # noqa: PTH100
        _settle(self, position=position, model=model, _module=None)
        if isinstance(model, str) and not names_module(model):
            require(not model.startswith(OWN), f"this was made with {model}: give that module as the model")
            _settle_weights(self, "fc6")
        else:
            self._settle_module()
        named = self.layer if isinstance(self.layer, list | tuple) else str(self.layer).split(",")
        layers = [module_name(self.model, str(name).strip()) for name in ([USUAL] if self.layer is None else named)]
        require(0 < len({*map(column_name, layers)}) == len(layers), "fc6.layer must name each of its layers once")
        _settle(self, layer=",".join(layers))

    def _settle_module(self) -> None:
        from pixmetrics.nets.weights import require_torch

        require_torch()
        from pixmetrics.nets.fingerprints import fingerprint
        from pixmetrics.nets.models import own_module

        module = own_module(self.model, self.weights)
        name, digest = OWN + type(module).__name__, fingerprint(module)
        require(self.sha256 in (None, digest), f"{name} is not the module with hash {self.sha256}: it has changed")
        _settle(self, model=name, sha256=digest, weights=self.weights and str(Path(self.weights).absolute()))
        _settle(self, _module=module)

    @property
    def layers(self) -> list[str]:
        return str(self.layer).split(",")

    @property
    def module(self) -> Any:
        """The user's own, or None."""
        return vars(self)["_module"]


@dataclass(frozen=True)
class LabelOptions:
    model: str = option("facebook/detr-resnet-50", "a classifier, detector or segmenter of transformers, or its folder")
    least_score: float | None = option(None, "the score from which a label is present; the default suits the model")
    weights: str | None = option(None, "the model's folder; otherwise it is downloaded")
    sha256: str | None = option(None, "the hash that the model must have; otherwise it is only recorded")

    def __post_init__(self) -> None:
        from pixmetrics.nets.weights import is_transformers

        require(self.least_score is None or 0 <= self.least_score <= 1, "labels.least_score must be from 0 to 1")
        cure = "name a model of transformers, such as google/vit-base-patch16-224, or ./FOLDER"
        require(is_transformers(self.model), f"{self.model} cannot label images: {cure}")
        folder = _settle_weights(self, "labels")
        from pixmetrics.nets.transformers_models import configuration

        config = configuration(folder)
        kind = (config.architectures or [config.model_type])[0]
        tasks = [task for pattern, task in _TASKS.items() if re.search(pattern, kind)]
        is_regression = getattr(config, "problem_type", None) == "regression"
        require(tasks and not is_regression, f"{self.model} is a {kind}, which does not classify, detect or segment")
        (task, usual), names = tasks[0], config.id2label
        classes = tuple(str(names.get(number, f"LABEL_{number}")).strip() for number in range(max(names) + 1))
        _settle(self, least_score=usual if self.least_score is None else self.least_score, _task=task, _classes=classes)

    @property
    def task(self) -> str:
        """What the model gives labels to: ``classes`` for the whole image, ``objects``, ``pixels`` or ``segments``."""
        return str(vars(self)["_task"])

    @property
    def classes(self) -> tuple[str, ...]:
        """The name of each of the model's outputs."""
        return tuple(vars(self)["_classes"])

    @property
    def names(self) -> tuple[str, ...]:
        """Each of those once."""
        return tuple(dict.fromkeys(self.classes))


@dataclass(frozen=True)
class PerceivedOptions:
    weights: str | None = option(None, f"model.safetensors of {PERCEIVER}; otherwise it is downloaded")

    def __post_init__(self) -> None:
        from pixmetrics.nets.weights import locate, sha256

        path = locate(PERCEIVER, self.weights, "perceived_complexity.weights")
        require(sha256(path) == PERCEIVER_SHA256, f"{path} is not the model.safetensors of {PERCEIVER}")
        _settle(self, weights=self.weights and str(path.absolute()))
