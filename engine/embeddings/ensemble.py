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
from pixmetrics.core.text import warn
from pixmetrics.embeddings.stored import Embeddings, digest
from pixmetrics.results.output import atomically
from pixmetrics.results.reading import is_stored

FORMAT = 1


@dataclass(frozen=True)
class Ensemble:
    units: list[int]
    alpha: float
    network: dict[str, Any]
    """The options of ``fc6``: model, layer, and the weights with their hash."""
    size: int | str
    image: dict[str, Any]
    """With ``size``, how the images were prepared."""

    @classmethod
    def choose(
        cls,
        targets: Any,
        contrast: Any,
        *,
        alpha: float = 1e-4,
        test: str = "both",
        where: str | None = None,
        table: Any = None,
    ) -> "Ensemble":
        """The units that respond more to ``targets`` than to ``contrast``, by a one-sided rank-sum test at ``alpha``.

        Both are results with an ``fc6`` column: tables, Parquet files or result folders. Unless ``test`` is
        ``"rank-sum"``, the paper's, a unit must also pass Brunner and Munzel's test, which allows for unequal spreads.
        ``where`` and ``table`` apply to both, as in :func:`pixmetrics.compare`.
        """
        from pixmetrics.embeddings.rank_sum import greater_p
        from pixmetrics.statistics.comparable import require_alike
        from pixmetrics.statistics.comparison import assumptions

        require(0 < alpha < 1, "alpha must lie between 0 and 1")
        require(test in ("both", "rank-sum"), f"the test must be both or rank-sum, not {test!r}")
        targets, contrast = (Embeddings(result, where=where, table=table) for result in (targets, contrast))
        targets.require_network(contrast.options, contrast.name)
        require_alike([targets, contrast], ["fc6"])
        sets, classic = (targets.matrix(), contrast.matrix()), test == "rank-sum"
        for note in assumptions(["the targets", "the contrast"], list(map(len, sets)), classic=classic):
            warn(note)
        p = greater_p(*sets, classic=classic)
        cure = "use more images, another layer or a larger alpha"
        require(
            p.min() < alpha,
            f"the ensemble is empty: the least p of any unit is {p.min():.2g}, not under {alpha:g}; {cure}",
        )
        settings = targets.settings
        return cls(
            np.flatnonzero(p < alpha).tolist(), alpha, targets.options, settings["size"], settings["options"]["image"]
        )

    def save(self, path: str | Path) -> None:
        with atomically(Path(path)) as file:
            file.write(json.dumps({"format": FORMAT, **dataclasses.asdict(self)}).encode())

    @classmethod
    def load(cls, path: str | Path) -> "Ensemble":
        try:
            stored = dict(json.loads(Path(path).read_bytes()))
            is_known = stored.pop("format") <= FORMAT
            if is_known:
                return cls(**stored)
        except (ValueError, KeyError, TypeError):
            raise PixmetricsError(f"{path} is not an ensemble that pixmetrics saved") from None
        raise PixmetricsError(f"{path} needs a newer pixmetrics")

    def score(
        self,
        images: Any,
        *,
        weights: str | None = None,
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

        ``images`` is a result with embeddings from the same network, or anything that :func:`pixmetrics.score` takes,
        with its keywords. ``weights`` says where the weights' file is, if it has moved. ``where`` and ``table`` are
        as in :func:`pixmetrics.compare`, and rows that fail the condition have no part in the z-scores.

        Returns:
            The result's rows and columns, but for its lists, and ``ensemble``.
        """
        if not is_stored(images):
            options = {"fc6": self.network | ({"weights": weights} if weights else {}), "image": self.image}
            images = score(
                images, "fc6", options=options, size=self.size, seed=seed, value_range=value_range, column=column,
                keep=keep, root=root, device=device, workers=workers, progress=progress,
            )  # fmt: skip
        embeddings = Embeddings(images, where=where, table=table)
        embeddings.require_network(self.network, "the ensemble")

        count, sums, squares, pivot = 0, 0.0, 0.0, np.zeros(0)
        for _, block in embeddings.blocks():
            responses = block[:, self.units].astype(np.float64)
            pivot = pivot if count else responses[0].copy()  # so that a constant unit gives exact zeros
            responses -= pivot
            count, sums, squares = count + len(block), sums + responses.sum(0), squares + (responses**2).sum(0)
        require(count > 1, "z-scores need at least two images with embeddings")
        sd = np.sqrt(np.maximum(squares - sums**2 / count, 0) / (count - 1))
        factors = np.divide(1 / len(self.units), sd, out=np.zeros_like(sd), where=sd > 0)

        table = embeddings.read()
        scores = np.full(len(table), np.nan)
        for rows, block in embeddings.blocks():
            scores[rows] = (block[:, self.units].astype(np.float64) - pivot - sums / count) @ factors
        table = table.append_column("ensemble", pa.array(scores, mask=np.isnan(scores)))
        return table.replace_schema_metadata(embeddings.metadata(ensemble={"units": self.units, "scale": digest(sd)}))
