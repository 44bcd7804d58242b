"""Resumable jobs: whatever happens to one, it ends with the table of an undisturbed run."""

import contextlib
import errno
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client
from PIL import Image

import pixmetrics as pm
from pixmetrics.corpus import cluster, planning, pool
from pixmetrics.corpus import run as corpus_run
from pixmetrics.corpus.part import Task
from pixmetrics.corpus.pool import _MANY_ROWS
from pixmetrics.pipeline import stages
from pixmetrics.results.manifest import Segment
from tests.commands import PIXMETRICS, run
from tests.hazards import CRASHING, brightness, die_once, fragile, process

ROWS = 1000  # in a shard, which makes four parts
QUICK = {"metrics": brightness, "size": "native"}
FLAGS = ["-m", "tests.hazards:brightness", "--size", "native"]


def write_shard(path, seed=0, rows=ROWS):
    path.parent.mkdir(exist_ok=True)
    pixels = np.random.default_rng(seed).integers(0, 256, (rows, 4, 4, 3), np.uint8)
    pq.write_table(pa.table({"image": pa.FixedShapeTensorArray.from_numpy_ndarray(pixels)}), path)


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))


@pytest.fixture
def shards(tmp_path):
    for seed, name in enumerate("abc"):
        write_shard(tmp_path / "shards" / f"{name}.parquet", seed)
    return tmp_path / "shards"


@pytest.fixture
def large(tmp_path):
    """One shard, with enough rows for a process on each core."""
    write_shard(tmp_path / "large" / "a.parquet", rows=_MANY_ROWS)
    return tmp_path / "large"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def parts(out):
    return {path.name: path.stat().st_mtime_ns for path in out.glob("part-*")}


def assert_finished(out, sources):
    assert {path.name for path in out.iterdir()} - parts(out).keys() == {"_SUCCESS", "_manifest.json", "_receipts"}
    assert len(list((out / "_receipts").iterdir())) == len(parts(out))
    expected = pm.score(sources, **QUICK).to_pandas()
    pd.testing.assert_frame_equal(pd.read_parquet(out)[expected.columns], expected)


def wait_for(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_same_call_does_only_what_is_missing(shards, out):
    assert pm.score_corpus(shards, out, **QUICK).written == 3 * ROWS
    assert_finished(out, shards)
    manifest = json.loads((out / "_manifest.json").read_text())
    assert (manifest["format"], manifest["settings"]["size"], manifest["sources"]["2"]["rows"]) == (2, "native", ROWS)

    before = parts(out)
    assert pm.score_corpus([f"{shards}/../shards/", shards / "a.parquet"], out, workers=5, **QUICK).written == 0
    lost, damaged = sorted(before)[3:5]
    (out / lost).unlink()
    (out / damaged).write_bytes(b"PAR1")
    write_shard(shards / "d.parquet")
    outcome = pm.score_corpus(shards, out, **QUICK)
    assert (outcome.rows, outcome.written, outcome.finished) == (4 * ROWS, 1500, True)
    assert {name for name, _ in before.items() - parts(out).items()} == {lost, damaged}
    assert_finished(out, shards)


def test_a_folder_that_holds_its_own_results(tmp_path):
    for level in range(300):
        Image.new("L", (2, 2), level % 256).save(tmp_path / f"{level}.png")
    (tmp_path / "bad.png").write_bytes(b"")
    out = tmp_path / "scores"
    assert run("score", tmp_path, *FLAGS, "-o", f"{out}/").stderr.endswith("; 1 failed.\n")
    assert (
        "1 failed; 301 came from other runs" in run("score", tmp_path, *FLAGS, "-o", out, "--strict", status=1).stderr
    )
    assert len(parts(out)) == 2
    assert_finished(out, tmp_path)
    assert [pm.pack(tmp_path, tmp_path / "packed").written for _ in range(2)] == [301, 0]
    Image.new("L", (2, 2)).save(tmp_path / "7.png")
    with pytest.raises(pm.PixmetricsError, match="has changed"):
        pm.pack(tmp_path, tmp_path / "packed")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"seed": 1}, r"seed 0 \(not 1\)"),
        ({"size": 8}, r'size "native" \(not 8\)'),
        ({"metrics": "luminance"}, "the metric brightness is no longer named"),
        ({"options": {"image": {"icc": "srgb"}}}, r'image.icc "stored" \(not "srgb"\)'),
    ],
)
def test_other_settings_are_refused(shards, out, keywords, message):
    pm.score_corpus(shards, out, **QUICK)
    with pytest.raises(pm.PixmetricsError, match=message):
        pm.score_corpus(shards, out, **QUICK | keywords)
    assert_finished(out, shards)


@pytest.mark.parametrize("change", ["has changed", "not among the sources"])
def test_a_changed_source_is_refused_or_redone(shards, out, change):
    pm.score_corpus(shards, out, **QUICK)
    before = parts(out)
    write_shard(shards / "b.parquet", 9, 300) if change == "has changed" else (shards / "b.parquet").unlink()
    with pytest.raises(pm.PixmetricsError, match=f"b.parquet.*{change}.*--redo"):
        pm.score_corpus(shards, out, **QUICK)
    assert parts(out) == before
    assert pm.score_corpus(shards, out, redo=True, **QUICK).written == 300 * (change == "has changed")
    assert_finished(out, shards)


@pytest.mark.parametrize("name", ["notes.txt", "_manifest.json", "part-000000-0000000000.parquet"])
def test_other_files_are_left_alone(shards, out, name):
    out.mkdir()
    (out / name).write_text("mine")
    with pytest.raises(pm.PixmetricsError, match="folder"):
        pm.score_corpus(shards, out, redo=True, **QUICK)
    assert [path.read_text() for path in out.iterdir()] == ["mine"]


def test_a_newer_format_is_refused(shards, out):
    pm.score_corpus(shards, out, **QUICK)
    (out / "_manifest.json").write_text(json.dumps({"format": 3, "pixmetrics": "9.0"}))
    with pytest.raises(pm.PixmetricsError, match="newer pixmetrics"):
        pm.score_corpus(shards, out, **QUICK)


@pytest.mark.parametrize("damage", ["footer", "pages"])
def test_an_unreadable_shard_is_named_and_the_rest_is_done(shards, out, damage):
    whole = (shards / "b.parquet").read_bytes()
    (shards / "b.parquet").write_bytes(whole[:-9] if damage == "footer" else whole[:4] + bytes(999) + whole[1003:])
    for output in (out, out.with_suffix(".parquet")):
        assert "b.parquet cannot be read" in run("score", shards, *FLAGS, "-o", output, status=3).stderr
        assert len(pd.read_parquet(output)) == 2 * ROWS
    assert b"b.parquet cannot" in pq.read_schema(output).metadata[b"pixmetrics"]
    assert not (out / "_SUCCESS").exists()
    (shards / "b.parquet").write_bytes(whole)
    assert pm.score_corpus(shards, out, **QUICK).written == ROWS
    assert_finished(out, shards)


def test_a_job_array(shards, out):
    jobs = [subprocess.Popen([*PIXMETRICS, "score", shards, *FLAGS, "-o", out, "--part", f"{i}/4"]) for i in (1, 2, 3)]
    assert [job.wait(120) for job in jobs] == [0, 0, 0]
    assert not (out / "_SUCCESS").exists()
    outcome = pm.score_corpus(shards, out, part=(4, 4), **QUICK)
    assert (outcome.written, outcome.finished) == (3 * ROWS // 4, True)
    assert_finished(out, shards)
    with pytest.raises(pm.PixmetricsError, match="does not exist"):
        pm.score_corpus(shards, out, part="5/4", **QUICK)


def test_a_run_that_plans_meanwhile_is_not_overwritten(shards, out, monkeypatch):
    row_count = planning._count_rows

    def overtaken(*args, **keywords):
        monkeypatch.undo()
        pm.score_corpus(shards, out, part="1/2", **QUICK)
        return row_count(*args, **keywords)

    monkeypatch.setattr(planning, "_count_rows", overtaken)
    with pytest.raises(pm.PixmetricsError, match="seed 0"):
        pm.score_corpus(shards, out, part="0/2", seed=1, **QUICK)
    assert pm.score_corpus(shards, out, part="0/2", **QUICK).finished
    assert_finished(out, shards)


def test_a_slow_share_does_not_finish_a_job_that_has_grown(shards, out, monkeypatch):
    do = corpus_run._make

    def overtaken(*args):
        if not (shards / "d.parquet").exists():
            write_shard(shards / "d.parquet")
            pm.score_corpus(shards, out, part="1/2", **QUICK)
        return do(*args)

    monkeypatch.setattr(corpus_run, "_make", overtaken)
    assert not pm.score_corpus(shards, out, part="0/2", workers=1, **QUICK).finished


def test_a_part_is_not_taken_for_another(shards, out):
    pm.score_corpus(shards, out, **QUICK)
    first, second, *_ = sorted(parts(out))
    shutil.copy(out / first, out / second)
    assert not pm.score_corpus(shards, out, part="0/2", **QUICK).finished
    pm.score_corpus(shards, out, **QUICK)
    assert_finished(out, shards)

    (out / "part-000003-0000000000.parquet").write_text("mine")
    write_shard(shards / "d.parquet")
    pm.score_corpus(shards, out, **QUICK)
    assert (out / "_part-000003-0000000000.stray").read_text() == "mine"


def test_a_source_that_vanishes_before_its_turn_is_missed(shards, out):
    pm.score_corpus(shards, out, part="0/12", **QUICK)
    (shards / "c.parquet").unlink()
    with pytest.raises(pm.PixmetricsError, match="not among the sources"):
        pm.score_corpus(shards, out, **QUICK)


def test_a_passing_fault_is_not_stored_as_the_images(tmp_path, out, monkeypatch):
    def stale(image, *rest, **keywords):
        raise OSError(errno.ESTALE, "Stale file handle", "a.png")

    Image.new("L", (2, 2)).save(tmp_path / "a.png")
    with monkeypatch.context() as patch:
        patch.setattr(stages, "decode", stale)
        with pytest.raises(pm.IncompleteError, match=r"a\.png"):
            pm.score_corpus(f"file://{tmp_path}", out, **QUICK)
    assert pm.score_corpus(f"file://{tmp_path}", out, **QUICK).failed == 0
    assert_finished(out, tmp_path)


def test_a_failed_write(large, out):
    def limit():  # the manifest fits, but a part does not
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    pm.score_corpus(large, out, part="0/99", **QUICK)
    before = parts(out)
    done = run("score", large, *FLAGS, "-o", out, "--part", "0/1", preexec_fn=limit, status=2)
    assert "File too large; finished parts are kept" in done.stderr
    assert {path.name for path in out.iterdir()} == {"_manifest.json", "_receipts", *before}
    pm.score_corpus(large, out, part="0/1", **QUICK)
    assert_finished(out, large)


@pytest.fixture(scope="module")
def client():
    with cluster.local_cluster(2, []) as workers, Client(workers, set_as_default=False) as client:
        yield client


def test_a_failed_write_on_a_worker(shards, out, client):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    client.run(resource.setrlimit, resource.RLIMIT_FSIZE, (2000, limits[1]))
    with pytest.raises(pm.PixmetricsError, match="cannot write"):
        pm.score_corpus(shards, out, client=client, **QUICK)
    assert not parts(out)
    client.run(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
    pm.score_corpus(shards, out, client=client, **QUICK)
    assert_finished(out, shards)


def test_one_shard_uses_every_worker_and_not_the_client(large, out, client):
    client.wait_for_workers(2)
    pm.score_corpus(large, out, [brightness, process], size="native", client=client)
    assert set(pd.read_parquet(out)["process"]) == set(client.run(os.getpid).values())
    assert_finished(out, large)


def test_a_local_cluster_listens_only_on_loopback(client):
    family = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    hosts = {c.laddr.ip for member in family for c in member.net_connections() if c.status == psutil.CONN_LISTEN}
    assert hosts == {"127.0.0.1"}
    assert client.scheduler.address.startswith("tls://")
    assert b"Bokeh" in urllib.request.urlopen(client.dashboard_link).read()


def test_a_metric_defined_in_a_function_reaches_workers(shards, out, client):
    pm.score_corpus(shards, out, pm.metric("red")(lambda planes: planes.pixels[:, 0, 0, 0]), size=1, client=client)
    assert pd.read_parquet(out)["red"].count() == 3 * ROWS


def test_a_worker_is_killed(shards, out, client, tmp_path):
    before = set(client.run(os.getpid).values())
    options = {"die_once": {"marker": str(tmp_path / "died")}}
    pm.score_corpus(shards, out, [brightness, die_once], size="native", options=options, client=client)
    assert int((tmp_path / "died").read_text()) in before
    assert_finished(out, shards)


def test_an_image_that_kills_a_dask_worker_costs_its_row(tmp_path, out, client):
    pixels = np.full((300, 4, 4, 3), 99, np.uint8)
    pixels[7] = CRASHING
    pq.write_table(pa.table({"image": pa.FixedShapeTensorArray.from_numpy_ndarray(pixels)}), tmp_path / "a.parquet")
    assert pm.score_corpus(tmp_path / "a.parquet", out, fragile, size="native", client=client).finished
    assert pd.read_parquet(out)["error"].dropna().to_dict() == {7: "stopped its worker: the process crashed"}


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_the_whole_job_is_stopped(large, out, tmp_path, stop):
    command = ["score", large, *FLAGS, "-m", "tests.hazards:pause", "--workers", "2", "-o", out]
    with (tmp_path / "log").open("w") as log:
        job = subprocess.Popen(
            [*PIXMETRICS, *command], stderr=log, start_new_session=True, env=os.environ | {"PAUSE": "0.2"}
        )
    wait_for(lambda: len(parts(out)) >= 3)
    family = psutil.Process(job.pid).children(recursive=True)
    job.kill() if stop == signal.SIGKILL else os.killpg(job.pid, stop)  # a terminal signals the whole group
    assert job.wait(30) == (-stop if stop == signal.SIGKILL else 130)
    wait_for(lambda: not any(map(is_alive, family)))
    said = (tmp_path / "log").read_text()
    assert "Dashboard" not in said
    assert "Traceback" not in said

    before = parts(out)
    assert not (out / "_SUCCESS").exists()
    assert 0 < len(pd.read_parquet(out)) < _MANY_ROWS
    run(*command)
    assert before.items() <= parts(out).items()
    assert_finished(out, large)


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def test_a_scheduler_and_a_worker_started_by_hand(shards, out, tmp_path):
    def dask(*args):
        local = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", tmp_path / "where"]
        return subprocess.Popen([sys.executable, "-m", "dask", *args, *local], cwd=tmp_path, stderr=subprocess.DEVNULL)

    programs = [dask("scheduler", "--port", "0"), dask("worker", "--nthreads", "1", "--no-nanny")]
    try:
        wait_for(lambda: (tmp_path / "where").exists() and (tmp_path / "where").read_text().endswith("}"))
        address = json.loads((tmp_path / "where").read_text())["address"]
        flags = [*FLAGS, "-m", "tests.hazards:process", "--scheduler", address]
        run("score", ".", *flags, "-o", "../out", cwd=shards)  # the worker's directory is another
        command = [*PIXMETRICS, "score", shards, *flags, "-o", tmp_path / "cut"]
        job = subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"},
        )
        wait_for(lambda: parts(tmp_path / "cut"))
        programs[0].kill()
        assert "the scheduler was lost" in job.communicate(timeout=90)[1].splitlines()[-1]
    finally:
        for program in programs:
            program.kill()
            program.wait()
    assert set(pd.read_parquet(out)["process"]) == {programs[1].pid}
    with contextlib.chdir(shards):
        assert_finished(out, ".")


@pytest.mark.isolated
@pytest.mark.parametrize(("device", "seen"), [("auto", {"5", "3"}), ("cuda:1", {"5,3"})])
def test_each_gpu_gets_one_process(device, seen, large, monkeypatch):
    monkeypatch.setattr(pool.devices, "cuda_obstacle", lambda: None)
    monkeypatch.setattr(pool.devices, "gpus", lambda: [0, 1])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,3")

    def where(task, heartbeat):
        time.sleep(0.05)
        return os.getenv("CUDA_VISIBLE_DEVICES"), os.getpid()

    task = Task(large, "", {}, [(SimpleNamespace(location=""), Segment(0, 0, _MANY_ROWS))], None, None, False)
    with pool.Pool(None, 6, device) as workers:
        found = set(workers.run(where, [task] * 12, None, [], 1))
    assert len(found) == len(seen) and {gpu for gpu, _ in found} == seen


@pytest.mark.isolated
def test_large_shards_are_counted_by_helpers(shards, out, monkeypatch):
    monkeypatch.setattr(pool, "_MANY_BYTES", 1)
    monkeypatch.setattr(planning, "count_or_error", None)
    pm.score_corpus(shards, out, workers=2, **QUICK)
    assert_finished(out, shards)


def test_the_dashboard_starts_when_asked_and_a_script_needs_no_guard(shards, out, tmp_path):
    script = f"import pixmetrics as pm\nprint(pm.score_corpus({str(shards)!r}, {str(out)!r}, 'luminance', size=4, "
    (tmp_path / "job.py").write_text(script + "workers=1, dashboard=True).rows)")
    done = subprocess.run([sys.executable, tmp_path / "job.py"], capture_output=True, text=True, check=True)
    assert done.stdout == "3000\n" and "Dashboard: http://127.0.0.1:" in done.stderr and "Traceback" not in done.stderr


def test_a_kept_column_that_parquet_cannot_hold(tmp_path, out):
    table = pa.table({"image": [b""], "wait": pa.array([(1, 2, 3)], pa.month_day_nano_interval())})
    with pa.ipc.new_file(tmp_path / "a.arrow", table.schema) as writer:
        writer.write_table(table)
    with pytest.raises(pm.PixmetricsError, match="Parquet cannot hold a kept column"):
        pm.score_corpus(tmp_path / "a.arrow", out, keep="wait")
