"""What NVRTC reports of each kernel for an H100 (sm_90). This needs CuPy, but no GPU."""

import re

import pytest

import pixmetrics as pm
from bench.conftest import TABLES
from pixmetrics.kernels.team import cpu, launch
from tests.checks import flat
from tests.test_simulated_cuda import random_work

WARPS = 64  # that a multiprocessor can hold


def teams(lanes, registers, shared):
    """How many teams each of a multiprocessor's resources has room for."""
    warps = -(-lanes // 32)
    return {
        "threads": min(WARPS // warps, 32),
        "registers": 4 * (16_384 // (256 * -(-registers // 8))) // warps,  # four files, dealt out 256 at a time
        "shared memory": 228 * 1024 // (128 * -(-shared // 128) + 1024),  # the system takes 1 kB for each team
    }


@pytest.mark.slow
def test_occupancy(monkeypatch):
    nvrtc = pytest.importorskip("cupy_backends.cuda.libs.nvrtc")
    from pixmetrics.kernels.team import cuda

    launched = {}
    monkeypatch.setattr(
        launch, "compiler_for", lambda args: lambda *key: launched.setdefault(key, cpu.compile_kernel(*key))
    )
    pm.measure([flat((300, 300), 9), flat((500, 500), 9)], "all", device="cpu", workers=1)
    random_work()

    lines = TABLES["each kernel on sm_90, by the compiler's report; variants of one kernel share its name"] = [
        f"{'kernel':26}{'lanes':>6}{'registers':>11}{'spilled B':>11}{'shared kB':>11}{'occupancy':>11}  limited by"
    ]
    for kernel, signature in sorted(launched, key=lambda key: key[0].name):
        program = nvrtc.createProgram(cuda.translate(kernel, signature), f"{kernel.name}.cu", [], [])
        nvrtc.compileProgram(program, [*cuda.OPTIONS, "-ftz=true", "-arch=sm_90", "--ptxas-options=-v"])
        report, lanes = nvrtc.getProgramLog(program), kernel.rows * kernel.columns
        registers, spilled, shared = (
            sum(map(int, re.findall(rf"(\d+) {what}", report))) for what in ("registers", "bytes spill", "bytes smem")
        )
        room = teams(lanes, registers, shared)
        limit = min(room, key=room.get)
        occupancy = room[limit] * -(-lanes // 32) / WARPS
        lines.append(
            f"{kernel.name:26}{lanes:6}{registers:11}{spilled:11}{shared / 1024:11.1f}{occupancy:11.0%}  {limit}"
        )
