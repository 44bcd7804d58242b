"""Reading a long table of samples, all the way to numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from pixmetrics.results.reading import Result


def read(path):
    table = Result(path)
    return [table.numbers(name) for name in table.schema.names]


@pytest.mark.parametrize("contender", ["pyarrow.csv alone", "pixmetrics"])
def test_a_million_samples_in_csv(race, contender, tmp_path):
    rows, path = np.arange(1_000_000), tmp_path / "eye.csv"
    x, y = np.random.default_rng(0).normal(500, 90, (2, len(rows))).round(2)
    pyarrow.csv.write_csv(pa.table({"trial": rows // 1000, "time": 2 * rows, "x": x, "y": y}), path)
    reader = read if contender == "pixmetrics" else pyarrow.csv.read_csv
    race("a million samples in CSV, all cores", contender, lambda: reader(path), rounds=3)
