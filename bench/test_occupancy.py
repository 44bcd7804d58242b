"""What NVRTC reports of each kernel for an H100 (sm_90). This needs CuPy, but no GPU."""

import re
import struct

import pytest

import pixmetrics as pm
from bench.conftest import TABLES
from pixmetrics.kernels import coarseness
from pixmetrics.kernels.team import cpu, launch
from tests.simulators import host
from tests.test_simulated_cuda import compile_for
from tests.workloads import every_kernel

WARPS = 64  # that a multiprocessor can hold


def teams(lanes, registers, shared):
    """How many teams each of a multiprocessor's resources has room for."""
    warps = -(-lanes // 32)
    return {
        "threads": min(WARPS // warps, 32),
        "registers": 4 * (16_384 // (256 * -(-registers // 8))) // warps,  # four files, dealt out 256 at a time
        "shared memory": 228 * 1024 // (128 * -(-shared // 128) + 1024),  # the system takes 1 kB for each team
    }


def instructions(cubin):
    """Each takes 16 bytes of the ELF file's executable section."""
    start, size, count = struct.unpack_from("<Q10xHH", cubin, 0x28)
    sections = (struct.unpack_from("<8xQ16xQ", cubin, start + size * k) for k in range(count))
    return sum(length for flags, length in sections if flags & 4) // 16


@pytest.mark.slow
def test_occupancy(monkeypatch):
    launched = {}
    monkeypatch.setattr(
        launch, "compiler_for", lambda args: lambda *key: launched.setdefault(key, cpu.compile_kernel(*key))
    )
    every_kernel()
    lines = TABLES["each kernel on sm_90, by the compiler's report; variants of one kernel share its name"] = [
        f"{'kernel':26}{'lanes':>6}{'instructions':>14}{'registers':>11}{'shared kB':>11}{'occupancy':>11}  limited by"
    ]
    for kernel, signature in sorted(launched, key=lambda key: key[0].name):
        (report, cubin), lanes = compile_for("sm_90", kernel, signature), kernel.rows * kernel.columns
        registers, shared = (
            sum(map(int, re.findall(rf"(\d+) {what}", report))) for what in ("registers", "bytes smem")
        )
        room = teams(lanes, registers, shared)
        limit = min(room, key=room.get)
        occupancy = room[limit] * -(-lanes // 32) / WARPS
        size = instructions(cubin)
        lines.append(f"{kernel.name:26}{lanes:6}{size:14}{registers:11}{shared / 1024:11.1f}{occupancy:11.0%}  {limit}")


@pytest.mark.slow
def test_barriers(batch, monkeypatch):
    """Counted by running the generated C++, with a GPU's tiles, on a photograph."""
    monkeypatch.setattr(launch, "compiler_for", lambda args: host.compile_kernel)
    monkeypatch.setattr(coarseness, "on_gpu", lambda array: True)
    host.BARRIERS.clear()
    pm.measure(batch[:1], device="cpu")
    TABLES["barriers that whole teams meet, for one photograph"] = [f"{k:26}{n:8}" for k, n in host.BARRIERS.items()]
