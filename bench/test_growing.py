"""Results that grow, through the command line, and what checking them costs a reader."""

import itertools
import shutil

import numpy as np
import pyarrow as pa
import pytest

import pixmetrics as pm
from bench.commands import link_copies, pixmetrics
from pixmetrics.results.manifest import Manifest, Segment
from pixmetrics.results.output import write_parquet
from pixmetrics.results.parts import RECEIPTS, Stock, checksum_of, receipt_name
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
    np.save(folder / "one.npy", np.zeros((256, 256, 3), np.uint8))
    pm.score_corpus(folder / "one.npy", out := folder / "out", timeout=0)
    manifest, schema, rows = Manifest.read(out), Result(out).schema, 8000
    names = [[f"class{part:03}/image{row:07}.jpg" for row in range(rows)] for part in range(125)]
    manifest.parts = {f"part-000000-{k * rows:010}.parquet": [Segment(0, 0, rows, (), n)] for k, n in enumerate(names)}
    manifest.save()
    for (name, seal), ids in zip(manifest.seals().items(), names, strict=True):
        scores = (
            list(random.random((rows, 9))) if pa.types.is_list(kind) else random.random(rows)
            for kind in schema.types[5:]
        )
        with (out / name).open("wb") as file:
            write_parquet(
                pa.table([["in"] * rows, ids, [None] * rows, *[[256] * rows] * 2, *scores], schema=schema), file
            )
        (out / RECEIPTS / receipt_name(name, checksum_of(out / name), seal)).touch()  # readers go by its name
    yield out
    shutil.rmtree(folder)


@pytest.mark.parametrize("contender", ["checking it", "checking it and reading its numbers"])
def test_checking_a_million_rows(race, million, contender):
    work = Result(million).read if "reading" in contender else lambda: None
    race(
        "a result of a million files", contender, lambda: (Stock(Manifest.read(million)).require_whole(), work()), 1, 3
    )
