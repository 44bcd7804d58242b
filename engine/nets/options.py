"""The options of embeddings."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pixmetrics.core.errors import require
from pixmetrics.core.options import option

LAYER_NAMES = {"alexnet": {"fc6": "classifier.1", "relu6": "classifier.2"}}
PERCEIVER = "timm/resnet18.a1_in1k"
PERCEIVER_SHA256 = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"


@dataclass(frozen=True)
class Fc6Options:
    model: str = option("alexnet", "a torchvision classifier, or a timm model such as timm/resnet18.a1_in1k")
    layer: str = option("fc6", "a module's name; AlexNet also has fc6 and relu6")
    weights: str | None = option(None, "a state dict's file; otherwise the published weights are downloaded")
    precision: Literal["float32", "float16", "bfloat16"] = option("float32", "float32, float16 or bfloat16")
    sha256: str | None = option(None, "the hash that the weights must have; otherwise it is only recorded")
    position: str = option("mean", "where a channel is read: mean, center, all, or ROW,COLUMN counted from 0")

    def __post_init__(self) -> None:
        from pixmetrics.nets.weights import locate, sha256

        position = re.sub(r"[\s()\[\]]", "", self.position)
        is_known = re.fullmatch("mean|center|all|[0-9]+,[0-9]+", position)
        require(is_known, f"fc6.position must be mean, center, all or ROW,COLUMN, not {self.position!r}")
        object.__setattr__(self, "position", position)
        path = locate(self.model, self.weights)
        require(self.sha256 in (None, sha256(path)), f"{path} is not the file of weights with hash {self.sha256}")
        object.__setattr__(self, "sha256", sha256(path))
        object.__setattr__(self, "weights", self.weights and str(Path(self.weights).absolute()))
        object.__setattr__(self, "layer", LAYER_NAMES.get(self.model, {}).get(self.layer, self.layer))


@dataclass(frozen=True)
class PerceivedOptions:
    weights: str | None = option(None, f"model.safetensors of {PERCEIVER}; otherwise it is downloaded")

    def __post_init__(self) -> None:
        from pixmetrics.nets.weights import locate, sha256

        path = locate(PERCEIVER, self.weights, "perceived_complexity.weights")
        require(sha256(path) == PERCEIVER_SHA256, f"{path} is not the model.safetensors of {PERCEIVER}")
        object.__setattr__(self, "weights", self.weights and str(Path(self.weights).absolute()))
