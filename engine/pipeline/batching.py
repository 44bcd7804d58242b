"""Joining the small batches in which shards are stored, so that they can fill a GPU."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pixmetrics.images.arrays import is_array
from pixmetrics.kernels.team import on_gpu
from pixmetrics.sources.base import Rows


def joined(stream: Iterable[Rows], limit: Callable[[Rows], int]) -> Iterator[Rows]:
    """Consecutive rows of one kind, up to ``limit`` at a time. Arrays are not copied, but gathered in a tuple."""
    for kind, pieces in itertools.groupby(stream, _kind):
        held: list[Rows] = []
        count = 0
        for rows in pieces:
            if held and (kind is None or count + len(rows) > limit(rows)):
                yield _join(held)
                held, count = [], 0
            held.append(rows)
            count += len(rows)
        yield _join(held)


def _kind(rows: Rows) -> Any:
    """Equal for rows that can be joined, and None for those that cannot."""
    if callable(rows.images) or on_gpu(rows.images):
        return None
    layout = (rows.images.shape[1:], rows.images.dtype) if is_array(rows.images) else None
    return layout, rows.sizes is None, None if rows.carried is None else rows.carried.schema


def _join(pieces: list[Rows]) -> Rows:
    if len(pieces) == 1:
        return pieces[0]
    sources, ids, images, sizes, carried = zip(*(vars(rows).values() for rows in pieces), strict=True)
    rows = Rows([*itertools.chain(*sources)], [*itertools.chain(*ids)], images)
    if isinstance(images[0], list):
        rows = replace(rows, images=[*itertools.chain(*images)])
    if sizes[0] is not None:
        rows = replace(rows, sizes=np.concatenate(sizes))
    if carried[0] is not None:
        import pyarrow as pa

        rows = replace(rows, carried=pa.concat_tables(carried))
    return rows
