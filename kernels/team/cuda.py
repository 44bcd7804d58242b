"""Compile kernels for CUDA with CuPy's Python-to-C++ transpiler. A team is a block of threads."""

# mypy: disable-error-code="misc"

import functools
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cupy
import numpy as np
from cupyx.jit import _compile, _cuda_types, _interface
from cupyx.jit._internal_types import BuiltinFunc, Constant, Data, Range

from pixmetrics.kernels.team import language
from pixmetrics.kernels.team.launch import Kernel, Runner, Signature, Workspace

OPTIONS = ("--std=c++17",)
_MOST_TEAMS = 1 << 20
_WORKSPACE_BYTES = 1 << 30  # for all teams of one launch; fewer teams then take several tasks each


def compile_kernel(kernel: Kernel[...], signature: Signature) -> Runner:
    """Wrap ``kernel`` for launching. CuPy compiles it once for each GPU, and caches that on disk."""
    compiled = cupy.RawKernel(translate(kernel, signature), kernel.name, options=OPTIONS)

    def run(tasks: int, args: Sequence[Any]) -> None:
        teams, values = arguments(cupy, signature, tasks, args)
        compiled((teams,), (kernel.rows * kernel.columns,), values)

    return run


def arguments(xp: Any, signature: Signature, tasks: int, args: Sequence[Any]) -> tuple[int, tuple[Any, ...]]:
    """How many teams to launch, and the values for the parameters that ``translate`` declares."""
    needed = sum(arg.size * np.dtype(arg.dtype).itemsize for arg in args if isinstance(arg, Workspace))
    teams = min(tasks, _MOST_TEAMS, max(1, _WORKSPACE_BYTES // max(1, needed)))
    values = [np.int64(tasks)]
    for (kind, dtype), arg in zip(signature, args, strict=True):
        if kind == "workspace":
            values += [xp.empty((teams, arg.size), dtype), np.int64(arg.size)]
        else:
            values.append(dtype.type(arg) if kind == "scalar" else xp.asarray(arg))
    return teams, tuple(values)


def translate(kernel: Kernel[...], signature: Signature) -> str:
    """The kernel as CUDA C++. This needs no GPU."""
    types = [_cuda_types.Scalar(p.dtype) if p.kind == "scalar" else _Pointer(p.dtype) for p in signature]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Decorator .* may not supported")
        body = _compile.transpile(
            _routine(kernel.function)._func, ["__device__"], "cuda", [_INT64, *types], _cuda_types.void
        )
    code = re.sub("#include .*", "", body.code)  # primitives.cuh has all that is used, and compiles sooner
    declared, passed = ["long long tasks"], ["task"]
    for i, ((kind, _), ctype) in enumerate(zip(signature, types, strict=True)):
        declared.append(f"{ctype} a{i}" + (f", long long size{i}" if kind == "workspace" else ""))
        passed.append(f"a{i}" + (f" + blockIdx.x * size{i}" if kind == "workspace" else ""))
    return f"""#define ROWS {kernel.rows}
#define COLUMNS {kernel.columns}
{Path(__file__).with_name("primitives.cuh").read_text()}
{code}
extern "C" __global__ void __launch_bounds__(LANES, 768 / LANES) {kernel.name}({", ".join(declared)}) {{
  for (long long task = blockIdx.x; task < tasks; task += gridDim.x) {{
    {body.func_name}({", ".join(passed)});
    __syncthreads();
  }}
}}
"""


@functools.cache
def _routine(function: Any) -> Any:
    rebound = language.rebind(function, language.environment(function, _PRIMITIVES, _routine))
    return _interface._JitRawKernel(rebound, "cuda", device=True)


class _Pointer(_cuda_types.Ptr):
    def __init__(self, dtype: Any) -> None:
        super().__init__(_cuda_types.Scalar(dtype))

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


class _Builtin(BuiltinFunc):
    def __init__(self, call: Callable[..., Any]) -> None:
        self.call = call


_INT32, _INT64, _FLOAT32 = map(_cuda_types.Scalar, (np.int32, np.int64, np.float32))


def _inline(template: str, result: Any = None) -> _Builtin:
    """A C++ expression. ``T`` in the template is the widest argument's type, which is the default result."""

    def call(env: Any, *args: Any) -> Any:
        values = [Data.init(arg, env) for arg in args]
        scalars = [value.ctype for value in values if isinstance(value.ctype, _cuda_types.Scalar)]
        widest = max(scalars, key=lambda t: (t.dtype.kind == "f", t.dtype.itemsize), default=None)
        return Data(template.format(*(value.code for value in values), T=widest), result or widest)

    return _Builtin(call)


def _loop(first: str, step: str) -> _Builtin:
    def call(env: Any, *bounds: Any) -> Any:
        start, stop = (Data.init(bound, env) for bound in (Constant(0), *bounds)[-2:])
        return Range(Data(f"{start.code} + {first}", _INT32), stop, Data(step, _INT32), stop.ctype, True)

    return _Builtin(call)


def _memory(declaration: str) -> _Builtin:
    def call(env: Any, dtype: Any, size: Any) -> Any:
        name, pointer = env.get_fresh_variable_name(prefix="_memory"), _Pointer(dtype.obj)
        storage = _Pointer(dtype.obj)
        storage.declvar = lambda *_: declaration.format(T=pointer.child_type, name=name, size=size.obj)
        env.decls[name] = env.locals[name] = Data(name, storage)
        return Data(name, pointer)

    return _Builtin(call)


_PRIMITIVES = {
    min: _inline("pm_min<{T}>({0}, {1})"),
    max: _inline("pm_max<{T}>({0}, {1})"),
    abs: _inline("pm_abs<{T}>({0})"),
    language.each: _loop("pm_lane()", "LANES"),
    language.down: _loop("pm_row()", "ROWS"),
    language.across: _loop("pm_column()", "COLUMNS"),
    language.lane: _inline("pm_lane()", _INT32),
    language.lanes: _inline("LANES", _INT32),
    language.skew: _inline("1", _INT32),
    language.barrier: _inline("__syncthreads()", _cuda_types.void),
    language.team_sum: _inline("pm_reduce<{T}, pm_add<{T}>>({0})"),
    language.team_min: _inline("pm_reduce<{T}, pm_min<{T}>>({0})"),
    language.team_max: _inline("pm_reduce<{T}, pm_max<{T}>>({0})"),
    language.own: _inline("({0} / COLUMNS)"),
    language.atomic_add: _inline("pm_atomic_add({0} + {1}, {2})", _cuda_types.void),
    language.atomic_min: _inline("atomicMin({0} + {1}, {2})", _INT32),
    language.shared: _memory("__shared__ {T} {name}[{size}]"),
    language.private: _memory("{T} {name}[({size} + COLUMNS - 1) / COLUMNS]"),
    language.bits: _inline("__float_as_int({0})", _INT32),
    language.from_bits: _inline("__int_as_float({0})", _FLOAT32),
    language.wrapping_product: _inline("(long long)((unsigned long long)({0}) * ({1}))", _INT64),
    language.sqrt: _inline("sqrt({0})"),
    language.log: _inline("log({0})"),
}
