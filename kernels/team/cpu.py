"""Compile kernels for the CPU with Numba. A launch runs on the calling thread."""

import contextlib
import hashlib
import logging
import threading
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils
from numba.extending import intrinsic

from pixmetrics.kernels.team.arguments import Signature, Workspace, unwrapped
from pixmetrics.kernels.team.arrays import address, empty
from pixmetrics.kernels.team.cpu_code import assembly
from pixmetrics.kernels.team.launch import Kernel, Runner, source_digest

_KEPT_BYTES = 8 << 20
_thread = threading.local()
_first_wait = threading.Lock()

# Until it has freed one large block, glibc hands each batch's planes back to the system, and touching them anew takes
# longer than most kernels do.
np.empty(30 << 20, np.uint8)


def compile_kernel(kernel: Kernel[...], signature: Signature) -> Runner:
    """Compile ``kernel``, or load it from Numba's disk cache. The compiled code releases the GIL."""
    types = [numba.from_dtype(np.dtype(type)) if kind == "scalar" else numba.uintp for kind, type in signature]
    compiled = entry(kernel, signature).compile((numba.int64, *types))
    arrays, workspaces = (
        [k for k, (kind, _) in enumerate(signature) if kind == which] for which in ("array", "workspace")
    )

    def run(tasks: int, args: Sequence[Any]) -> None:
        values = list(args)
        for k in arrays:
            values[k] = address(unwrapped(args[k]))
        if workspaces:
            start = address(memory := _borrow([args[k] for k in workspaces]))  # noqa: F841
            for k in workspaces:
                values[k], start = start, start + args[k].nbytes
        compiled(tasks, *values)

    return run


def entry(kernel: Kernel[...], signature: Signature) -> Any:
    """A Numba function of the number of tasks and the arguments, with arrays as addresses."""
    # The name stands for all the code, so the cache can never serve what a routine or a constant used to be.
    if kernel.is_built_in:
        identity = repr(
            (source_digest(), signature, [cell.cell_contents for cell in kernel.function.__closure__ or ()])
        )
    else:
        identity = assembly(kernel.program(signature, on_team=False), "kernel")
    name = f"{kernel.name}_{hashlib.sha256(identity.encode()).hexdigest()[:16]}"

    def emit(context: Any, builder: Any, _: Any, packed: Any) -> None:
        if _first_wait.acquire(blocking=False):
            logging.getLogger("pixmetrics").warning("Compiling kernels for this CPU. Later runs reuse them.")
        module = binding.parse_assembly(assembly(kernel.program(signature, on_team=False), name))
        module.triple = builder.module.triple
        context.active_code_library.add_llvm_module(module)
        values = cgutils.unpack_tuple(builder, packed[0])
        builder.call(
            ir.Function(builder.module, ir.FunctionType(ir.VoidType(), [v.type for v in values]), name), values
        )

    parameters = ", ".join(f"a{k}" for k in range(len(signature) + 1))
    names = {"__name__": __name__, "body": intrinsic(lambda typing, values: (numba.void(values), emit))}
    exec(compile(f"def {name}({parameters}): body(({parameters},))", __file__, "exec"), names)
    function = numba.njit(names[name], nogil=True, _nrt=False, no_cfunc_wrapper=True)
    with contextlib.suppress(RuntimeError):  # with nowhere to write, each process compiles for itself
        function.enable_caching()
    return function


def _borrow(workspaces: list[Workspace]) -> Any:
    """Threads keep a little memory for workspaces, since fresh pages are slow to touch."""
    size = sum(workspace.nbytes for workspace in workspaces)
    if size > _KEPT_BYTES:
        return empty(None, (size,), np.uint8)
    if not hasattr(_thread, "memory"):
        _thread.memory = empty(None, (_KEPT_BYTES,), np.uint8)
    return _thread.memory
