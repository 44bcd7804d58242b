"""Semantic ensembles (Rose et al. 2021): the units of a layer that prefer one set of images to another."""

import dataclasses
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.api.scoring import score
from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.files import atomically
from pixmetrics.core.text import warn
from pixmetrics.embeddings.rank_sum import greater_p
from pixmetrics.embeddings.stored import Embeddings, digest
from pixmetrics.images.arrays import is_array
from pixmetrics.kernels.team import Array
from pixmetrics.nets.options import names_module
from pixmetrics.results.reading import is_stored
from pixmetrics.statistics.comparable import unlike_images
from pixmetrics.statistics.comparison import assumptions
from pixmetrics.statistics.observations import by_image_note, images_of, repeats
from pixmetrics.tables.notebook import fields_html

FORMAT = 2


@dataclass(frozen=True)
class Ensemble:
    """The units of a layer that prefer one set of images to another. :meth:`choose` makes one.

    Attributes:
        units: Their places in the embedding, from 0.
        alpha: The threshold at which they were chosen.
        network: The options of ``fc6``: model, layer, and the weights with their hash. It is empty for vectors that
            were made elsewhere.
        size, image: How the images were prepared.
        width: How many units they were chosen from. It is None if 0.2.0 saved the ensemble.

    Example:
        >>> targets, contrast = np.random.default_rng(0).normal(size=(2, 60, 4))
        >>> pm.Ensemble.choose(targets + [0, 3, 0, 3], contrast).units
        [1, 3]
    """

    units: list[int]
    alpha: float
    network: dict[str, Any]
    size: int | str
    image: dict[str, Any]
    width: int | None = None

    def __post_init__(self) -> None:
        model = dict(self.network).get("model")
        require(not names_module(model), f"an ensemble cannot name code to run, as {model} would be: choose it again")

    @classmethod
    def choose(
        cls,
        targets: Any,
        contrast: Any,
        *,
        alpha: float = 1e-4,
        test: str = "both",
        embedding: str | None = None,
        where: str | None = None,
        table: Any = None,
    ) -> "Ensemble":
        """The units that respond more to ``targets`` than to ``contrast``, by a one-sided rank-sum test at ``alpha``.

        Args:
            targets, contrast: Embeddings, as :func:`pixmetrics.similar` takes them.
            alpha: The threshold for a unit's p.
            test: Unless this is ``"rank-sum"``, the paper's, a unit must also pass Brunner and Munzel's test, which
                allows for unequal spreads.
            embedding: The column or the layer to use, if there are several.
            where, table: They apply to both sets, as in :func:`pixmetrics.compare`.

        Returns:
            The ensemble.
        """
        require(0 < alpha < 1, "alpha must lie between 0 and 1")
        require(test in ("both", "rank-sum"), f"the test must be both or rank-sum, not {test!r}")
        targets, contrast = (
            Embeddings(given, name, embedding=embedding, where=where, table=table)
            for given, name in ((targets, "the set of targets"), (contrast, "the contrast"))
        )
        targets.require_like(contrast)
        sets, classic = [targets, contrast], test == "rank-sum"
        rows, vectors = zip(*(each.numbered_matrix() for each in sets), strict=True)
        p, notes = greater_p(*vectors, classic=classic), unlike_images(sets)
        if any(map(repeats, sets)):
            # The rows must pass too: a mean of many can outrank a mean of few, where most responses are 0.
            vectors = tuple(map(_image_means, sets, rows, vectors))
            p = np.maximum(p, greater_p(*vectors, classic=classic))
            notes += dict.fromkeys(map(by_image_note, filter(repeats, sets)))
        for note in notes + assumptions(["the targets", "the contrast"], list(map(len, vectors)), classic=classic):
            warn(note)
        cure = "use more images, another layer or a larger alpha"
        require(
            p.min() < alpha,
            f"the ensemble is empty: the least p of any unit is {p.min():.2g}, not under {alpha:g}; {cure}",
        )
        size, image = targets.settings.get("size", 256), targets.settings.get("options", {}).get("image", {})
        return cls(np.flatnonzero(p < alpha).tolist(), alpha, targets.network, size, image, len(p))

    def _repr_html_(self) -> str:
        return fields_html(self)

    def save(self, path: str | Path) -> None:
        """Write it as JSON."""
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with atomically(Path(path)) as file:
            file.write(json.dumps({"format": FORMAT, **dataclasses.asdict(self)}).encode())

    @classmethod
    def load(cls, path: str | Path) -> "Ensemble":
        """Read what :meth:`save` wrote."""
        try:
            stored = dict(json.loads(Path(path).read_bytes()))
            is_known = stored.pop("format") <= FORMAT
            if is_known:
                return cls(**stored)
        except PixmetricsError:
            raise
        except (ValueError, KeyError, TypeError):
            raise PixmetricsError(f"{path} is not an ensemble that pixmetrics saved") from None
        raise PixmetricsError(f"{path} needs a newer pixmetrics")

    def score(
        self,
        images: Any,
        *,
        model: Any = None,
        weights: str | None = None,
        embedding: str | None = None,
        where: str | None = None,
        table: Any = None,
        seed: int = 0,
        value_range: tuple[float, float] | None = None,
        column: str | None = None,
        keep: str | Iterable[str] = (),
        root: str | Path | None = None,
        device: str = "auto",
        workers: int | None = None,
        progress: bool = False,
    ) -> pa.Table:
        """Add the column ``ensemble``: the units' mean z-score, each taken across these images.

        Args:
            images: Embeddings from the same network, as :func:`pixmetrics.similar` takes them, or else anything that
                :func:`pixmetrics.score` takes, with its keywords.
            model: Your own module, if the ensemble's units are its.
            weights: Where the weights are, if they have moved.
            embedding: The column or the layer to use. Name it for a file that could be taken for a generator's codes.
            where, table: As in :func:`pixmetrics.compare`. Rows that fail the condition have no part in the z-scores.

        Returns:
            The result's rows and columns, but for its lists, and ``ensemble``.
        """
        is_matrix = is_array(images) and images.ndim == 2
        if self.network and not (embedding or is_matrix or is_stored(images)):
            given = {name: value for name, value in (("model", model), ("weights", weights)) if value is not None}
            options = {"fc6": self.network | given, "image": self.image}
            images = score(
                images, "fc6", options=options, size=self.size, seed=seed, value_range=value_range, column=column,
                keep=keep, root=root, device=device, workers=workers, progress=progress,
            )  # fmt: skip
        embeddings = Embeddings(images, "the set of images", embedding=embedding, where=where, table=table)
        embeddings.prefer(self.network.get("layer"))
        width = embeddings.width
        embeddings.require_network(self.network, "the ensemble")
        fits = max(self.units) < width and self.width in (None, width)
        require(fits, f"the embeddings of {embeddings.name} have {width:,} dimensions, unlike the ensemble's")

        count, sums, squares, pivot = 0, 0.0, 0.0, np.zeros(0)
        for _, block in embeddings.blocks():
            responses = block[:, self.units].astype(np.float64)
            pivot = pivot if count else responses[0].copy()  # so that a constant unit gives exact zeros
            responses -= pivot
            count, sums, squares = count + len(block), sums + responses.sum(0), squares + (responses**2).sum(0)
        require(count > 1, "z-scores need at least two images with embeddings")
        sd = np.sqrt(np.maximum(squares - sums**2 / count, 0) / (count - 1))
        factors = np.divide(1 / len(self.units), sd, out=np.zeros_like(sd), where=sd > 0)

        table = embeddings.others("ensemble")
        scores = np.full(len(table), np.nan)
        for rows, block in embeddings.blocks():
            scores[rows] = (block[:, self.units].astype(np.float64) - pivot - sums / count) @ factors
        table = table.append_column("ensemble", pa.array(scores, mask=np.isnan(scores)))
        record = {"units": self.units, "scale": digest(sd)}
        return table.replace_schema_metadata(embeddings.as_scored().metadata(ensemble=record))


def _image_means(result: Embeddings, rows: Array, vectors: Array) -> Array:
    """One vector for each image, from those of these rows."""
    if not repeats(result):
        return vectors
    _, images, counts = np.unique(images_of(result)[rows], return_inverse=True, return_counts=True)
    sums = np.add.reduceat(vectors[images.argsort(kind="stable")], counts.cumsum() - counts, dtype=np.float64)
    return np.asarray(sums / counts[:, None], np.float32)
