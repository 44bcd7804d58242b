"""Results that grow, through the command line, and what checking them costs a reader."""

import itertools
import shutil

import numpy as np
import pyarrow as pa
import pytest

import pixmetrics as pm
from bench.commands import link_copies, pixmetrics, vouch_for
from pixmetrics.results.output import write
from pixmetrics.results.reading import Result

pytestmark = pytest.mark.slow

COUNT = 100_000


@pytest.fixture(scope="module")
def scored(files, tmp_path_factory):
    """A folder of JPEG files, and its result with the default columns. Making it takes about two minutes."""
    folder = tmp_path_factory.mktemp("growing")
    pixmetrics("score", link_copies(files, folder / "in", COUNT), "-o", folder / "out")
    yield folder / "in", folder / "out"
    shutil.rmtree(folder)


def test_adding_ten_files(race, scored, files):
    (images, out), names = scored, itertools.count()

    def add():
        for file in files[:10]:
            (images / f"new{next(names)}.jpg").symlink_to(file)

    race(f"adding ten files to {COUNT:,}", "the command", lambda: pixmetrics("score", images, "-o", out), 1, 3, add)


@pytest.mark.parametrize("contender", ["scoring it alone", "adding it to the default columns"])
def test_adding_a_metric(race, scored, fresh, contender):
    images, out = scored
    flags = ["-m", "color", "-o", next(fresh)] if "alone" in contender else ["-m", "default,color", "-o", out]
    race(f"color of {COUNT:,} files", contender, lambda: pixmetrics("score", images, *flags), COUNT, 1)


@pytest.fixture(scope="module")
def million(tmp_path_factory):
    """A result of a million separate files, whose default columns hold random numbers."""
    folder, random = tmp_path_factory.mktemp("million"), np.random.default_rng(0)
    schema, rows = pm.score([]).schema, 8000
    names = [[f"class{part:03}/image{row:07}.jpg" for row in range(rows)] for part in range(125)]
    for number, ids in enumerate(names):
        scores = (
            list(random.random((rows, 9))) if pa.types.is_list(t) else random.random(rows) for t in schema.types[5:]
        )
        table = pa.table([["in"] * rows, ids, [None] * rows, [256] * rows, [256] * rows, *scores], schema=schema)
        write(table, folder / f"part-{number:03}.parquet")
    vouch_for(folder, names)
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("contender", ["opening and checking it", "that, and reading its numbers"])
def test_checking_a_million_rows(race, million, contender):
    columns = None if "reading" in contender else ["error"]
    race("a result of a million files", contender, lambda: Result(million).read(columns), rounds=3)
