"""Check and time a GPU in under eight minutes, with no network.

    python -m bench.gpu_check            parity, then the benchmarks by importance, then compute-sanitizer
    python -m bench.gpu_check --slow     the other baselines, torch.compile among them
    python -m bench.gpu_check --rehearse the same steps on the CPU, with few images

Each step is a process of its own with a time limit, so a crash or a hang costs only that step. Logs, times and a
summary are written to the output folder as they come.
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psutil

from bench import conftest
from pixmetrics.core.threads import cores

ROOT = Path(__file__).parents[1]
HEADLINES = "(default or complexity or parts)"
SECONDS = 460  # for the whole check


class Step(NamedTuple):
    name: str
    command: list[str]
    limit: float  # in seconds
    kept: float = 0  # seconds that the steps before it must leave


def steps(folder, *, slow, rehearse):
    device = "cpu" if rehearse else "cuda"
    pytest = [sys.executable, "-m", "pytest", "-v", "-rfE", "--tb=short", "-p", "no:cacheprovider", "-m", "cuda"]
    pytest += ["--rehearse" if rehearse else "--require-gpu"]

    def bench(name, limit, chosen, path="bench/test_cuda.py"):
        times = folder / ("rehearsed.json" if rehearse else "times.json")  # a CPU's must not pass for a GPU's
        return Step(name, [*pytest, path, "-k", chosen, f"--results={times}"], limit)

    if slow:
        yield bench("eager baselines", 120, f"test_baseline and not compiled and not {HEADLINES}")
        for metric in "complexity", "parts", "default":
            yield bench(f"torch.compile of {metric}", 200, f"test_baseline and compiled and {metric}")
        yield bench("torch.compile of the rest", 300, f"test_baseline and compiled and not {HEADLINES}")
        return
    yield Step("agreement with the CPU", [sys.executable, "-m", "pixmetrics", "demo", "--device", device], 60)
    yield Step("parity", [*pytest, "tests", "-n", str(min(cores(), 8)), "--max-worker-restart=50"], 170)
    yield bench("headlines", 50, f"(test_ours and {HEADLINES}) or test_each_kernel")
    yield bench("their baselines", 70, f"test_baseline and not compiled and {HEADLINES}")
    yield bench("packed pixels", 50, "packed_pixels")
    yield bench("the other metrics and JPEG shards", 70, f"(test_ours and not {HEADLINES}) or jpeg_shards")
    yield bench("files, interfaces and networks", 70, "not test_cuda.py", "bench")
    for tool, limit in ("memcheck", 35), ("racecheck", 50), ("synccheck", 25):
        watcher = [] if rehearse else [sanitizer(), f"--tool={tool}", "--error-exitcode=1", "--print-limit=20"]
        yield Step(tool, [*watcher, sys.executable, "-m", "bench.small_inputs", device], limit, kept=limit)


def sanitizer():
    return shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"


def run(step, seconds, log):
    """How it ended, in words."""
    if seconds < 1:
        return "NOT RUN: no time was left"
    try:
        environment = os.environ | {"PYTHONUNBUFFERED": "1", "HF_HUB_OFFLINE": "1"}
        process = psutil.Popen(step.command, cwd=ROOT, env=environment, stdout=log, stderr=subprocess.STDOUT)
    except FileNotFoundError:
        return f"NOT RUN: {step.command[0]} is not installed"
    try:
        return f"FAILED with status {status}" if (status := process.wait(seconds)) else "passed"
    except psutil.TimeoutExpired:
        for member in [*process.children(recursive=True), process]:
            with contextlib.suppress(psutil.Error):
                member.kill()
        return "STOPPED at its time limit"


def check(plan, folder, seconds):
    """Whether every step passed."""
    deadline, lines = time.monotonic() + seconds, []
    for number, step in enumerate(plan):
        start, log = time.monotonic(), folder / f"{step.name.replace(' ', '-').replace(',', '')}.log"
        with log.open("w") as file:
            outcome = run(step, min(step.limit, deadline - start - sum(s.kept for s in plan[number + 1 :])), file)
        failures = [
            line[:200] for line in log.read_text(errors="replace").splitlines() if line.startswith(("FAILED", "ERROR"))
        ]
        lines.append(
            (outcome, "\n    ".join([f"{step.name:36}{time.monotonic() - start:5.0f} s  {outcome}", *failures[:8]]))
        )
        print(lines[-1][1], flush=True)
        (folder / "summary.txt").write_text("\n".join([*(line for _, line in lines), figures(folder), ""]))
    print(figures(folder))
    return all(outcome == "passed" for outcome, _ in lines)


def figures(folder):
    if (file := folder / "times.json").exists():
        conftest.TIMES, conftest.TABLES = json.loads(file.read_text())
    return "\n".join(f"\n{title}\n{text}" for title, text in conftest.sections().items())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-o", "--output", type=Path, default=Path(".benchmarks/gpu"), help="where results go")
    parser.add_argument("--slow", action="store_true")
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="the limit for all steps together")
    given = parser.parse_args()
    (output := given.output.resolve()).mkdir(parents=True, exist_ok=True)
    if not given.slow:  # the slow baselines add to the times of the last check
        (output / "times.json").unlink(missing_ok=True)
    sys.exit(not check(list(steps(output, slow=given.slow, rehearse=given.rehearse)), output, given.seconds))
