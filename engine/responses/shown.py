"""Joining the responses to images with those images' scores."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import PixmetricsError, require
from pixmetrics.core.text import counted, listed, warn
from pixmetrics.embeddings.stored import Embeddings
from pixmetrics.kernels.team import Array
from pixmetrics.responses.permuting import precisions
from pixmetrics.responses.trials import Trials
from pixmetrics.results.facts import Facts
from pixmetrics.results.reading import Result
from pixmetrics.statistics.observations import codes_of

_FEWEST = 6  # images


class Shown:
    """The images that have both responses and values, or with a unit their means. Values are columns or an embedding.

    ``values`` is (images, columns). ``means``, their ``weights`` and their ``errors``, which are variances, are
    (sites, images). ``repeats`` counts each image's trials. ``sites`` numbers those that can be analysed.
    """

    def __init__(self, trials: Trials, result: Result, unit: str | None, names: list[str] | None = None) -> None:
        self.trials, self.names = trials, names or []
        images, rows = _joined(trials, result)
        found = np.flatnonzero(rows >= 0)
        values = self._values(result, rows[found])
        is_whole = ~np.isnan(values).any(axis=1)
        found, values = found[is_whole], values[is_whole]
        marks = values if unit or isinstance(result, Embeddings) else _all_scores(result, rows[found], self.names)
        firsts, kinds = np.unique(np.arange(len(values)) if unit else _originals(marks), return_inverse=True)
        numbers = np.full(len(rows) + 1, -1)
        numbers[found] = kinds
        cells = trials.cells(numbers[images], len(firsts))
        self.values, self.means, self.weights = values[firsts], cells.means, precisions(cells)
        self.errors, self.repeats = cells.noise[:, None] / cells.counts.clip(1), cells.counts.sum(axis=0)
        if unit:
            self._pool(np.unique(codes_of([result], unit)[0][rows[found]], return_inverse=True)[1], cells.counts > 0)
        noun, count = f"values of {unit}" if unit else "images", len(self.values)
        require(count >= _FEWEST, f"{_FEWEST} or more {noun} with scores and responses are needed, not {count}")

        is_seen = self.weights > 0
        self.counts = is_seen.sum(axis=1)
        greatest = self.means.max(axis=1, where=is_seen, initial=-np.inf)
        least = self.means.min(axis=1, where=is_seen, initial=np.inf)
        is_usable = (self.counts >= _FEWEST) & (greatest - least > 1e-12 * abs(cells.greatest))
        trials.note_sites(~is_usable, f"There is no result for {{}}, with equal means or fewer than {_FEWEST} {noun}.")
        self.sites = np.flatnonzero(is_usable)

    def _values(self, result: Result, rows: Array) -> Array:
        """Of these rows, without the columns that never vary or that most lack. A row with any NaN is left out."""
        values = _vectors(result, rows) if isinstance(result, Embeddings) else self._scores(result, rows)
        if lost := int(np.isnan(values).any(axis=1).sum()):
            gaps = [name for name, own in zip(self.names, values.T, strict=False) if np.isnan(own).any()]
            require(
                lost < len(rows), f"every image of {self.trials.name} lacks one of {listed(gaps or ['the vectors'])}"
            )
            warn(f"Left out: {counted(lost, 'image')} lacking {listed(gaps or ['an embedding'], 3)}.")
        return values

    def _scores(self, result: Result, rows: Array) -> Array:
        values = np.column_stack([result.numbers(name)[rows] for name in self.names])
        gaps = np.isnan(values)
        is_kept = 2 * (~gaps).sum(axis=0) >= (~gaps).any(axis=1).sum()
        whole = values[~gaps[:, is_kept].any(axis=1)]
        is_kept &= (whole != whole[:1]).any(axis=0)
        require(is_kept.any(), f"no score varies among the images of {self.trials.name} that have them all")
        if dropped := [name for name, kept in zip(self.names, is_kept, strict=True) if not kept]:
            warn(f"Left out, as they never vary or most images lack them: {listed(dropped)}.")
        self.names = [name for name in self.names if name not in dropped]
        return values[:, is_kept]

    def _pool(self, units: Array, is_seen: Array) -> None:
        order = units.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(units[order], prepend=-1))
        counts, means, errors = (
            np.add.reduceat((own * is_seen)[:, order], starts, axis=1) for own in (1.0, self.means, self.errors)
        )
        self.values = np.add.reduceat(self.values[order], starts) / np.bincount(units)[:, None]
        self.means, self.errors = means / counts.clip(1), errors / counts.clip(1) ** 2
        self.weights, self.repeats = (counts > 0) * 1.0, np.bincount(units, self.repeats)


def _joined(trials: Trials, result: Result) -> tuple[Array, Array]:
    """Each trial's image, and each image's row of the result. Either may be −1."""
    images, names = trials.images()
    ids = result.read(["id", "source"] if result.find("source") else ["id"])
    numbered = Facts(names.append_column("number", pa.array(np.arange(len(names)))))
    partners = numbered.about(ids, result.name, quietly=True)["number"].fill_null(-1).to_numpy()
    counts = np.bincount(partners + 1, minlength=len(names) + 1)[1:]
    require(counts.any(), f"{result.name} has no rows")
    twice, cure = names["id"][int(counts.argmax())].as_py(), "choose one, such as a tile, with --where"
    require(counts.max() < 2, f"{result.name} has several rows for {twice!r}: {cure}")
    if absent := names["id"].filter(counts == 0).to_pylist():
        warn(f"Left out: {counted(len(absent), 'image')} of {trials.name} not in {result.name} ({listed(absent, 3)}).")
    rows = np.full(len(names), -1)
    rows[partners[partners >= 0]] = np.flatnonzero(partners >= 0)
    return images, rows


def _vectors(result: Embeddings, rows: Array) -> Array:
    """Only these rows' are held, since the result may be of a whole corpus."""
    places, vectors = np.full(result.count(), -1), np.full((len(rows), 1), np.nan, np.float32)
    places[rows] = np.arange(len(rows))
    for numbers, block in result.blocks():
        vectors = vectors if vectors.shape[1] == block.shape[1] else vectors.repeat(block.shape[1], axis=1)
        own = places[numbers]
        vectors[own[own >= 0]] = block[own >= 0]
    return vectors


def _all_scores(result: Result, rows: Array, chosen: list[str]) -> Array:
    """Those that were not chosen help to tell which images are copies."""
    columns = []
    for name in {*result.measures} - {*result.kept} | {*chosen}:
        with suppress(PixmetricsError):  # a stray word in a column that was not asked for
            columns.append(result.numbers(name)[rows])
    return np.asarray(np.nan_to_num(np.column_stack(columns)))


def _originals(values: Array) -> Array:
    """For each image, the first with the very same scores: it is one picture, and its trials are repeats.

    Counts and round numbers can be the same by chance, so it takes two others to tell.
    """
    firsts: dict[bytes, int] = {}
    originals = np.arange(len(values))
    for row in np.flatnonzero((values != values.round(4)).sum(axis=1) > 1).tolist():
        originals[row] = firsts.setdefault(values[row].tobytes(), row)
    if copies := int((originals != np.arange(len(values))).sum()):
        warn(f"Taken as repeats, having the very same scores as another: {counted(copies, 'image')}.")
    return originals
