"""The GPU check's runner, and the first wait for the compiler."""

import sys

import pytest

import pixmetrics as pm
from pixmetrics.kernels.team import cpu, launch
from pixmetrics.synthetic import dead_leaves, examples


def test_one_failure_or_hang_hides_nothing(tmp_path):
    pytest.importorskip("cv2")
    from bench.gpu_check import Step, check

    def python(code):
        return [sys.executable, "-c", code]

    plan = [
        Step("crash", python("import os; print('FAILED test_a', flush=True); os._exit(3)"), 30),
        Step("absent", ["no-such-program"], 30),
        Step("hang", python("import time; time.sleep(600)"), 1),
        Step("crowded out", python(""), 30),
        Step("last", python("print('ran')"), 30, kept=30),
    ]
    assert not check(plan[:3], tmp_path, 100)
    summary = (tmp_path / "summary.txt").read_text()
    assert all(words in summary for words in ("FAILED with status 3", "FAILED test_a", "is not installed", "STOPPED"))
    assert not check(plan[3:], tmp_path, 30)
    assert "no time was left" in (tmp_path / "summary.txt").read_text() and "ran" in (tmp_path / "last.log").read_text()


def test_the_demo_compiles_all_that_scoring_photographs_needs(monkeypatch):
    compiled = []

    def compile_kernel(*key):
        compiled.append(key)
        return cpu.compile_kernel(*key)

    monkeypatch.setattr(launch, "compiler_for", lambda args: compile_kernel)
    pm.score(examples().values(), device="cpu")
    count = len(compiled)
    pm.score([dead_leaves(shape, 9) for shape in [(375, 500), (100, 90), (1200, 1300)]], device="cpu")
    assert len(compiled) == count > 10
