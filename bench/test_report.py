"""A report on a million rows, with thumbnails from packed shards."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pixmetrics as pm
from bench.commands import link_copies, peak_memory
from bench.conftest import TIMES

SHARDS, ROWS = 1000, 1000


@pytest.fixture(scope="module")
def million(files, tmp_path_factory):
    """One shard, scored, under a thousand names. Scores are jittered within their tolerance, so that few are tied."""
    folder = tmp_path_factory.mktemp("million")
    pm.pack(link_copies(files, folder / "in", ROWS), folder / "packed", shard_size=1e6)
    (shard,) = (folder / "packed").glob("*.arrow")
    names = [folder / f"{number}.arrow" for number in range(SHARDS)]
    for name in names:
        name.symlink_to(shard)
    table, random = pa.concat_tables([pm.score(shard)] * SHARDS), np.random.default_rng(0)
    table = table.set_column(0, "source", pa.array(map(str, names)).take(np.arange(len(table)) // ROWS))
    for k, field in enumerate(table.schema):
        if field.type == pa.float64() and field.name not in ("parts", "clusters", "modes"):
            table = table.set_column(k, field, [table[k].to_numpy() + random.uniform(-1e-6, 1e-6, len(table))])
    pq.write_table(table.append_column("half", [np.arange(len(table)) * 2 // len(table)]), folder / "s.parquet")
    return folder / "s.parquet"


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), ("--by", "half")], ids=["one group", "two groups"])
def test_a_million_rows(race, million, tmp_path, flags, request):
    output, work = tmp_path / "report.html", f"pixmetrics report, a million rows in {request.node.callspec.id}"
    peak = race(work, "whole command", lambda: peak_memory("report", million, "-o", output, *flags), rounds=1)
    TIMES[f"  {output.stat().st_size / 1e6:.1f} MB of HTML; peak memory: {peak:.0f} MB"] = {}
    assert output.stat().st_size < 10e6
    assert "not shown" not in output.read_text("utf-8")
