"""The labels that a classifier, a detector or a segmenter of transformers finds in prepared images."""

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from pixmetrics.kernels.team import Array, namespace
from pixmetrics.nets import transformers_models, weights
from pixmetrics.nets.options import LabelOptions
from pixmetrics.nets.running import beside, reporting_errors
from pixmetrics.nets.tuning import batch_size, tune


def label_scores(pixels: Array, options: LabelOptions) -> Array:
    """float32 (N, names): each name's best score in each image, or 0 where that is under ``least_score``."""
    xp = namespace(pixels)
    if not len(pixels):
        return xp.zeros((0, len(options.names)), "float32")  # type: ignore[no-any-return]
    with beside(pixels) as device, reporting_errors(options.model):
        images = torch.from_dlpack(pixels.copy("K")).permute(0, 3, 1, 2)
        scores = torch.stack(list(_network(options, device)(images)))
        return xp.from_dlpack(scores * (scores >= options.least_score))  # type: ignore[no-any-return]


class _Labeller:
    def __init__(self, options: LabelOptions, device: torch.device) -> None:
        folder = weights.unchanged(weights.locate(options.model, options.weights), str(options.sha256))
        with torch.random.fork_rng([]):  # building a model draws from the user's generator
            self.network = transformers_models.network(folder).to(device)
        self.options, self.processor, self.is_tuned = options, transformers_models.processor(folder), False
        places = {name: place for place, name in enumerate(options.names)}  # several classes can share a name
        self.places = torch.tensor([places[name] for name in options.classes], device=device)

    def __call__(self, images: Tensor) -> Iterator[Tensor]:
        first = self._inputs(images[:1])
        if not self.is_tuned:
            tune(self.network, lambda: self.network(**first))
            self.is_tuned = True
        for some in images.split(batch_size(first["pixel_values"])):
            for classes, scores in self._found(self.network(**self._inputs(some)), [some.shape[2:]] * len(some)):
                best = torch.zeros(len(self.options.names), device=images.device)
                yield best.scatter_reduce_(0, self.places[classes], scores.to(best), "amax")

    def _inputs(self, images: Tensor) -> Any:
        return self.processor(list(images), return_tensors="pt", input_data_format="channels_first").to(images.device)

    def _found(self, output: Any, sizes: list[Any]) -> Iterator[tuple[Any, Tensor]]:
        """For each image, some classes and their scores, as the library's pipelines read them."""
        processor, least = self.processor, self.options.least_score
        match self.options.task:
            case "classes":
                config = self.network.config
                are_apart = config.problem_type == "multi_label_classification" or config.num_labels == 1
                for scores in output.logits.sigmoid() if are_apart else output.logits.softmax(1):
                    yield slice(None), scores
            case "objects":
                for found in processor.post_process_object_detection(output, least, sizes):
                    yield found["labels"], found["scores"]
            case "pixels":
                for classes in processor.post_process_semantic_segmentation(output, sizes):
                    yield slice(None), classes.flatten().bincount(minlength=len(self.places)) / classes.numel()
            case _:
                keywords = {"overlap_mask_area_threshold": 0.5, "label_ids_to_fuse": set(), "target_sizes": sizes}
                for found in processor.post_process_panoptic_segmentation(output, least, **keywords):
                    segments = found["segments_info"]
                    yield [each["label_id"] for each in segments], torch.tensor([each["score"] for each in segments])


_network = functools.lru_cache(2)(_Labeller)  # once a process
