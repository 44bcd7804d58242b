"""Choosing two sets of 500 from a million rows, as a whole command."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bench.commands import peak_memory
from bench.conftest import TIMES
from tests.test_matching import worst

ROWS = 1_000_000
COLUMNS = [f"score{k}" for k in range(15)]


@pytest.fixture(scope="module")
def scores(tmp_path_factory):
    """Skewed scores, in which one kind is an SD of their logarithms above the other."""
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("matching") / "scores.parquet"
    kinds = random.integers(2, size=ROWS)
    columns = {name: random.lognormal(kinds) for name in COLUMNS}
    pq.write_table(pa.table({"id": np.arange(ROWS).astype(str), "kind": kinds, **columns}), path)
    return path


@pytest.mark.slow
@pytest.mark.parametrize("design", ["sets", "pairs"])
def test_500_from_a_million(race, scores, design, tmp_path):
    flags = ["--by", "kind", "--on", ",".join(COLUMNS[:4]), "-n", "500", *["--pairs"] * (design == "pairs")]
    flags += ["-o", tmp_path / "sets.parquet", "--figure", tmp_path / "balance.pdf"]
    work = "pixmetrics match, two sets of 500 from a million rows, on 4 of 15 columns"
    peak = race(work, design, lambda: peak_memory("match", scores, *flags), rounds=1)
    TIMES[f"  peak memory of match, for {design}: {peak:.0f} MB"] = {}
    rows = pq.read_table(tmp_path / "sets.parquet")
    assert len(rows) == 1000
    assert worst(rows, on=COLUMNS[:4]) < 0.02
