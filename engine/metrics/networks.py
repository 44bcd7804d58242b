"""What a neural network makes of an image."""

from dataclasses import replace

from pixmetrics.kernels.team import namespace
from pixmetrics.metrics.record import Column, Planes, Values, metric
from pixmetrics.nets.options import Fc6Options, LabelOptions, column_name

_EMBEDDING = Column(
    "fc6",
    vector=True,
    dtype="float32",
    meaning="The responses of one layer of a network, which is AlexNet's fc6 by default.",
)
_LABELS = (
    Column("model_labels", vector=True, meaning="The labels that a model gave the image, best first."),
    Column("model_label_scores", vector=True, dtype="float32", meaning="The model's score for each of its labels."),
    Column("labelled_by", meaning="The model that gave the labels."),
)


def _layer_columns(options: Fc6Options) -> tuple[Column, ...]:
    several = tuple(replace(_EMBEDDING, name=column_name(layer)) for layer in options.layers)
    return several if len(several) > 1 else (_EMBEDDING,)


@metric(
    _EMBEDDING, options=Fc6Options, cost=100, uses_network=True, version=1, uses_seed=False, batch=32, mask="cutout"
)
def fc6(planes: Planes, options: Fc6Options) -> Values:
    """A network's embedding."""
    from pixmetrics.nets.embedding import embed  # torch is an extra

    layers = embed(planes.pixels, options)
    return layers if len(layers) > 1 else layers[0]


def _label_columns(options: LabelOptions) -> tuple[Column, ...]:
    vocabularies = options.names, options.names, (options.model,)
    return tuple(replace(column, names=names) for column, names in zip(_LABELS, vocabularies, strict=True))


@metric(*_LABELS, options=LabelOptions, uses_network=True, version=1, uses_seed=False, batch=8, mask="cutout")
def labels(planes: Planes, options: LabelOptions) -> Values:
    """What a model sees in the image: its classes, objects or segments."""
    from pixmetrics.nets.labelling import label_scores

    scores = label_scores(planes.pixels, options)
    return scores, scores, namespace(scores).zeros(len(scores), "int32")


fc6 = replace(fc6, columns_for=_layer_columns)
labels = replace(labels, columns_for=_label_columns)
