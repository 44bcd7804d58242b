"""Scoring a Dask array where its chunks lie, so that only the scores travel."""

import functools
import sys
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from pixmetrics.core.outcome import Outcome
from pixmetrics.pipeline.job import Job
from pixmetrics.pipeline.settings import Settings
from pixmetrics.sources.chunked import chunks_of


def score_in_place(array: Any, settings: Settings, device: str, workers: int | None) -> tuple[pa.Table, Outcome]:
    """On the scheduler that Dask would use for the array itself."""
    dask: Any = sys.modules["dask"]

    chunks = chunks_of(array, settings.image)
    work = dask.delayed(functools.partial(_score, settings, device, workers if len(chunks) == 1 else 1), name="score")
    tables, remarks = zip(*dask.compute(*map(work, chunks), num_workers=workers), strict=True)
    table = pa.concat_tables([table for table in tables if len(table)] or tables[:1], promote_options="permissive")
    table = table.set_column(1, "id", pa.array(np.arange(len(table))).cast(pa.string()))
    outcome = Outcome(len(table), len(table) - table["error"].null_count, len(table))
    return table, outcome.noting(sum(remarks, Counter[str]()))


def _score(settings: Settings, device: str, workers: int | None, chunk: Any) -> tuple[pa.Table, Counter[str]]:
    job = Job(chunk, settings, device, workers)
    return job.table(), job.pipeline.remarks
