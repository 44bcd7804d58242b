"""Compile kernels for CUDA with CuPy. A team is a block of threads."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pixmetrics.kernels.team.arguments import Signature, Table, Workspace, unwrapped
from pixmetrics.kernels.team.cuda_code import Writer, type_name
from pixmetrics.kernels.team.launch import Kernel, Runner

OPTIONS = ("--std=c++17",)
_MOST_TEAMS = 1 << 20
_WORKSPACE_BYTES = 1 << 30  # for all teams of one launch


def compile_kernel(kernel: Kernel[...], signature: Signature) -> Runner:
    """Wrap ``kernel`` for launching. CuPy compiles it once for each GPU, and caches that on disk."""
    import cupy

    compiled = cupy.RawKernel(translate(kernel, signature), kernel.name, options=OPTIONS)

    def run(tasks: int, args: Sequence[Any]) -> None:
        resident = [_resident(cupy, arg) if isinstance(arg, Table) else arg for arg in args]
        teams, values = arguments(cupy, signature, tasks, resident)
        compiled((teams,), (kernel.rows * kernel.columns,), values)

    return run


def _resident(cupy: Any, table: Table) -> Any:
    """A table on the current GPU. All streams share it, so it lies outside CuPy's pools, which each serve one."""
    if (device := cupy.cuda.get_device_id()) not in table.copies:
        memory = cupy.cuda.MemoryPointer(cupy.cuda.Memory(max(table.array.nbytes, 1)), 0)
        copy = cupy.ndarray(table.array.shape, table.array.dtype, memory)
        copy.set(table.array)
        cupy.cuda.get_current_stream().synchronize()
        table.copies.setdefault(device, copy)
    return table.copies[device]


def arguments(xp: Any, signature: Signature, tasks: int, args: Sequence[Any]) -> tuple[int, tuple[Any, ...]]:
    """How many teams to launch, and the values for the parameters that ``translate`` declares."""
    needed = sum(arg.nbytes for arg in args if isinstance(arg, Workspace))
    teams = min(tasks, _MOST_TEAMS, max(1, _WORKSPACE_BYTES // max(1, needed)))
    values = [np.int64(tasks), *([xp.zeros(1, np.uint64)] if _has_workspace(signature) else [])]
    for (kind, type), arg in zip(signature, args, strict=True):
        if kind == "workspace":
            size = arg.nbytes // np.dtype(type).itemsize
            values += [xp.empty((teams, size), type), np.int64(size)]
        elif kind == "scalar":
            values.append(np.dtype(type).type(arg))
        else:
            values.append(xp.asarray(unwrapped(arg)))
    return teams, tuple(values)


def _has_workspace(signature: Signature) -> bool:
    return any(kind == "workspace" for kind, _ in signature)


def translate(kernel: Kernel[...], signature: Signature) -> str:
    """The kernel as CUDA C++. This needs neither a GPU nor CuPy."""
    program, writer = kernel.program(signature, on_team=True), Writer()
    task, *names = map(writer.name, program.parameters)
    declared, moves = ["long long tasks"], []
    loop = f"for (long long {task} = blockIdx.x; {task} < tasks; {task} += gridDim.x, pm_barrier())"
    if _has_workspace(signature):
        # Tasks differ in length, so teams take them as they fall free. Teams that the card has no room for find none
        # left, and never touch their workspace: the ones in use can stay in the cache.
        declared.append("unsigned long long* taken")
        loop = f"for (long long {task}; ({task} = pm_next_task(taken)) < tasks;)"
    for (kind, _), value, name in zip(signature, program.parameters[1:], names, strict=True):
        declared.append(f"{type_name(value)} {name}")
        if kind == "workspace":
            declared.append(f"long long {name}_size")
            moves.append(f"{name} += blockIdx.x * {name}_size;")
    bounds = f"__launch_bounds__(LANES, {max(1, min(16, 768 // (kernel.rows * kernel.columns)))})"
    return "\n".join([
        f"#define ROWS {kernel.rows}\n#define COLUMNS {kernel.columns}",
        Path(__file__).with_name("primitives.cuh").read_text(),
        f'extern "C" __global__ void {bounds} {kernel.name}({", ".join(declared)}) {{',
        "__builtin_assume(threadIdx.x < LANES);", *moves, f"{loop} {{", *writer.lines(program.steps), "}}\n",
    ])  # fmt: skip
