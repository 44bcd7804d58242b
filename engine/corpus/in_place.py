"""Scoring a Dask array where its chunks lie, so that only the scores travel."""

import functools
import sys
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.errors import require
from pixmetrics.core.outcome import Outcome
from pixmetrics.pipeline.job import Job
from pixmetrics.pipeline.settings import Settings
from pixmetrics.sources.chunked import chunks_of
from pixmetrics.sources.masks import Named, Stack


def score_in_place(array: Any, settings: Settings, device: str, workers: int | None) -> tuple[pa.Table, Outcome]:
    """On the scheduler that Dask would use for the array itself."""
    dask: Any = sys.modules["dask"]

    chunks = chunks_of(array, settings.image)
    work = dask.delayed(functools.partial(_score, device, workers if len(chunks) == 1 else 1), name="score")
    own = [settings] * len(chunks)
    if isinstance(stack := settings.mask, Stack) and len(chunks) > 1:
        stack.require_count(len(array))
        starts = np.cumsum(array.chunks[0])[:-1]
        own = [replace(settings, mask=Stack(stack.name, masks)) for masks in np.split(stack.array, starts)]
    is_named = isinstance(settings.mask, Named)
    require(not is_named, "the images of a Dask array have no names to find masks by: give the masks as an array")
    tasks = (work(dask.delayed(mine, traverse=False), chunk) for mine, chunk in zip(own, chunks, strict=True))
    tables, remarks = zip(*dask.compute(*tasks, num_workers=workers), strict=True)
    table = pa.concat_tables([table for table in tables if len(table)] or tables[:1], promote_options="permissive")
    table = table.set_column(1, "id", pa.array(np.arange(len(table)) // settings.multiple).cast(pa.string()))
    outcome = Outcome(len(table), len(table) - table["error"].null_count, len(table))
    return table, outcome.noting(sum(remarks, Counter[str]()))


def _score(device: str, workers: int | None, settings: Settings, chunk: Any) -> tuple[pa.Table, Counter[str]]:
    job = Job(chunk, settings, device, workers)
    return job.table(), job.pipeline.remarks
