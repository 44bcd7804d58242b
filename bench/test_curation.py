"""Selecting from ten million rows, and summarising them, through the command line."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import pixmetrics as pm
from bench.commands import peak_memory, vouch_for
from bench.conftest import TABLES
from pixmetrics.results.output import write
from pixmetrics.results.reading import Result

pytestmark = pytest.mark.slow

PARTS, ROWS = 100, 100_000
JOBS = {
    "select nine tenths by a condition": ["select", "--where", "luminance < 0.95 AND entropy < 0.95"],
    "select the top 100 of 1,000 labels": ["select", "--top", 100, "--of", "entropy", "--by", "label"],
    "summary of 1,000 labels": ["summary", "--by", "label"],
}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    """The default columns, with random values, and a label in words."""
    folder, random = tmp_path_factory.mktemp("curation"), np.random.default_rng(0)
    model = pm.score(np.zeros((1, 256, 256, 3), np.uint8))
    table = model.take(np.zeros(ROWS, int))
    for part in range(PARTS):
        numbers = pa.array(np.arange(ROWS) + part * ROWS).cast(pa.string())
        columns = {"id": pc.binary_join_element_wise("image", numbers, ".jpg", "")}
        columns |= {name: random.random(ROWS) for name in Result(model).measures}
        columns["label"] = pa.array([f"class {k}" for k in range(1000)]).take(random.integers(0, 1000, ROWS))
        rows = pa.table(
            dict(zip(table.column_names, table.columns, strict=True)) | columns, metadata=model.schema.metadata
        )
        write(rows, folder / f"part-{part:06}.parquet")
    vouch_for(folder)
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("job", JOBS)
def test_ten_million_rows(race, result, tmp_path, job):
    command, *flags = JOBS[job]
    peak = race(
        "ten million rows", job, lambda: peak_memory(command, result, *flags, "-o", tmp_path / "a.parquet"), 1, 1
    )
    TABLES.setdefault("peak memory on ten million rows", []).append(f"{job}: {peak:,.0f} MB")
    assert Result(tmp_path / "a.parquet").count() >= 1000
