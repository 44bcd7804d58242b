"""Comparing a million rows with a million."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

import pixmetrics as pm
from bench.commands import peak_memory
from bench.conftest import TIMES

ROWS = 1_000_000


def groups(kind):
    random = np.random.default_rng(0)
    return random.lognormal(size=(2, ROWS)) if kind == "reals" else random.poisson(30, (2, ROWS)).astype(float)


@pytest.mark.parametrize("contender", ["mannwhitneyu alone", "pm.compare"])
@pytest.mark.parametrize("kind", ["reals", "counts"])
def test_a_column(race, kind, contender):
    a, b = groups(kind)
    work = f"a column of a million {kind} against a million"
    if contender == "pm.compare":
        table = race(work, contender, lambda: pm.compare({"x": a}, {"x": b}))
        assert table["p"][0].as_py() == pytest.approx(stats.brunnermunzel(a, b).pvalue)
    else:
        race(work, contender, lambda: stats.mannwhitneyu(a, b))


@pytest.mark.slow
def test_the_command(race, tmp_path):
    random, paths = np.random.default_rng(0), [tmp_path / "a.parquet", tmp_path / "b.parquet"]
    for path in paths:
        pq.write_table(pa.table({f"score {k}": random.lognormal(size=ROWS) for k in range(15)}), path)
    work = "pixmetrics compare, 15 columns of a million rows against a million"
    peak = race(work, "whole command", lambda: peak_memory("compare", *paths, "-o", tmp_path / "c.csv"), rounds=1)
    TIMES[f"  peak memory of compare: {peak:.0f} MB"] = {}
