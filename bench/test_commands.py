"""Every command as a user runs it, start-up included, on a small input and on a large one."""

import shlex
import shutil
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest

import pixmetrics as pm
from bench.commands import link_copies
from bench.conftest import TABLES
from pixmetrics.results.output import write
from tests import eyes
from tests.commands import PIXMETRICS

pytestmark = pytest.mark.slow


class Scale(NamedTuple):
    images: int
    rows: int
    vectors: int
    sites: int
    trials: int


SMALL, LARGE = Scale(16, 200, 100, 4, 8), Scale(2000, 200_000, 10_000, 200, 1000)
TILES = "--set codes.generator=tests.networks:TILES --set codes.length=192"  # it costs nothing beside our own work
COMMANDS = {
    "score images -o out/s.parquet": "{images:,} JPEGs",
    "score images -o out/s/": "{images:,} JPEGs",
    "pack images -o out/s/": "{images:,} JPEGs",
    "null images --kind phase -n 19 -m tamura": "{images:,} JPEGs",
    "equalize images -o out/s/": "{images:,} JPEGs",
    "bench images": "{images:,} JPEGs",
    "explain images/0.jpg -o out/e.png": "one JPEG",
    "report scores.parquet -o out/r.html": "{rows:,} rows",
    "summary scores.parquet --by label": "{rows:,} rows",
    "select scores.parquet --where 'parts > 40' -o out/s.csv": "{rows:,} rows",
    "duplicates scores.parquet": "{rows:,} rows",
    "compare scores.parquet --by kind": "{rows:,} rows",
    "match scores.parquet --by kind --on complexity,contrast -n 30": "{rows:,} rows",
    "match scores.parquet --by kind --on complexity,contrast": "{rows:,} rows",
    "labels labels.csv chosen.txt": "{rows:,} rows",
    "distance a.npy b.npy": "{vectors:,} vectors a side",
    "similar a.npy --to b.npy -k 5": "{vectors:,} vectors a side",
    "ensemble choose b.npy a.npy -o out/e.json": "{vectors:,} vectors a side",
    "selectivity responses.csv": "{sites} sites",
    "relate shown.parquet responses.csv": "{sites} sites",
    "receptive-field mapping.csv": "{sites} sites",
    "success evolutions.csv": "{sites} runs",
    "gaze eye.csv trials.csv --y up -o out/s/": "{trials:,} trials",
    "generate random:{images} -o out/s/ " + TILES: "{images:,} codes",
    "evolve contrast --generations {sites} -o out/s/ " + TILES: "{sites} generations",
    "gabors straight,curved -o out/s/": "the default set",
    "info": "",
    "demo": "",
    "--help": "",
}


def crossed(**sizes):
    """A column for each of these, with a row for each combination of their values."""
    return dict(zip(sizes, np.indices(sizes.values()).reshape(len(sizes), -1), strict=True))


def write_inputs(folder, files, scale):
    random, tables = np.random.default_rng(0), {}
    link_copies(files, folder / "images", scale.images)
    scored = pm.score(files, "default,hash")
    scores = scored.take(np.arange(scale.rows) % len(scored))
    for k, field in enumerate(scores.schema):
        if field.type == pa.float64() and not field.name.startswith("luminance"):  # by which a report knows an image
            scores = scores.set_column(k, field, [scores[k].to_numpy() * random.normal(1, 0.02, scale.rows)])
        elif field.name.endswith("hash"):
            hashes = [random.bytes(len(scored[k][0].as_py()) // 2).hex() for _ in range(scale.rows)]
            scores = scores.set_column(k, field, [hashes])
    names = [f"{number}.jpg" for number in range(scale.rows)]
    link_copies(files, folder / "scored", scale.rows)
    scores = scores.set_column(0, "source", [[str(folder / "scored")] * scale.rows]).set_column(1, "id", [names])
    labels = np.char.add("label ", random.integers(scale.rows // 100, size=scale.rows).astype(str))
    tables["scores.parquet"] = scores.append_column("label", [labels]).append_column(
        "kind", [random.choice(["a", "b"], scale.rows)]
    )
    tables["labels.csv"] = pa.table({"id": names, "label": labels})
    (folder / "chosen.txt").write_text("\n".join(names[::10]))
    for name, shift in ("a", 0), ("b", np.arange(512) < 50):
        np.save(folder / f"{name}.npy", (random.normal(size=(scale.vectors, 512)) + shift).astype(np.float32))

    tables["shown.parquet"] = shown = scores.slice(0, 1000)
    trials = crossed(site=scale.sites, id=len(shown), repeat=3)
    rates = shown["luminance"].to_numpy()[trials["id"]] / 10
    tables["responses.csv"] = pa.table(trials | {"id": np.take(names, trials["id"]), "response": random.poisson(rates)})
    trials = crossed(site=scale.sites, x=17, y=9, repeat=6)
    rates = 3 + 20 * np.exp(-((trials["x"] - 8) ** 2 + (trials["y"] - 4) ** 2) / 8)
    tables["mapping.csv"] = pa.table(trials | {"response": random.poisson(rates)})
    trials = crossed(run=scale.sites, generation=50, image=40)
    tables["evolutions.csv"] = pa.table(trials | {"score": random.poisson(5 + trials["generation"] / 10)})
    tables["eye.csv"], tables["trials.csv"] = eyes.experiment(folder, scale.trials)
    for name, table in tables.items():
        write(table, folder / name)


@pytest.fixture(scope="module")
def folders(files, tmp_path_factory):
    found = {scale: tmp_path_factory.mktemp("commands") for scale in (SMALL, LARGE)}
    for scale, folder in found.items():
        write_inputs(folder, files, scale)
    yield found
    for folder in found.values():
        shutil.rmtree(folder)


def seconds(command, folder):
    shutil.rmtree(folder / "out", ignore_errors=True)
    start = time.perf_counter()
    done = subprocess.run([*PIXMETRICS, *shlex.split(command)], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start


@pytest.mark.parametrize("command", COMMANDS)
def test_command(command, folders, monkeypatch):
    """The small input is run twice, since the first run may compile."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    cells = []
    for scale, runs in [(SMALL, 2), (LARGE, 1)][: 1 + ("{" in COMMANDS[command])]:
        least = min(seconds(command.format(**scale._asdict()), folders[scale]) for _ in range(runs))
        cells += [COMMANDS[command].format(**scale._asdict()), f"{least:.2f}"]
    TABLES.setdefault("whole commands, in seconds", []).append(f"| `{command}` | {' | '.join(cells)} |")
