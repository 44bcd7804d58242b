"""Compile kernels for the CPU with Numba. A team is one lane, and a launch runs on the calling thread."""

import ast
import functools
import hashlib
import logging
import threading
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba.core import event

from pixmetrics.kernels.team.cpu_intrinsics import OPERATORS, PRIMITIVES
from pixmetrics.kernels.team.cpu_syntax import rewrite
from pixmetrics.kernels.team.language import environment
from pixmetrics.kernels.team.launch import Kernel, Runner, Signature, Workspace, empty, source_digest

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_KEPT_BYTES = 8 << 20
_thread = threading.local()


def compile_kernel(kernel: Kernel[...], signature: Signature) -> Runner:
    """Compile ``kernel``, or load it from Numba's disk cache. The compiled code releases the GIL."""
    entry = _entry(kernel, signature)
    types = [numba.from_dtype(p.dtype) if p.kind == "scalar" else numba.uintp for p in signature]
    with event.install_listener("numba:compile", _Notice()):
        compiled = entry.compile((numba.int64, *types))

    def run(tasks: int, args: Sequence[Any]) -> None:
        held = [_borrow(arg) if isinstance(arg, Workspace) else arg for arg in args]
        compiled(tasks, *[arg.ctypes.data if isinstance(arg, np.ndarray) else arg for arg in held])

    return run


def _entry(kernel: Kernel[...], signature: Signature) -> Any:
    """The loop over tasks. It takes arrays as addresses, so that their strides and flags need no variants."""
    function: Any = kernel.function
    parameters = ", ".join(f"a{i}" for i in range(len(signature)))
    arguments = ", ".join(
        f"a{i}" if p.kind == "scalar" else f"_pointer(a{i}, np.{p.dtype})" for i, p in enumerate(signature)
    )
    source = f"def entry(tasks, {parameters}):\n for task in range(tasks): body(task, {arguments})"
    names = {"__name__": function.__module__, "np": np, "body": _routine(function)}
    entry = _define(ast.parse(source).body[0], function, names)
    # Numba's cache watches only the kernel's own file, so the name stands for everything else that matters.
    variant = source_digest(), signature, [cell.cell_contents for cell in function.__closure__ or ()]
    entry.__qualname__ = f"{kernel.name}_{hashlib.sha256(repr(variant).encode()).hexdigest()[:12]}"
    return numba.njit(entry, nogil=True, cache=True, **_OPTIONS)


@functools.cache
def _routine(function: Any) -> Any:
    names = environment(function, PRIMITIVES, _routine)
    rewritten = _define(rewrite(function, names), function, names)
    return numba.njit(rewritten, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


def _define(definition: Any, original: Any, names: dict[str, Any]) -> Any:
    names |= OPERATORS
    exec(compile(ast.Module([definition], []), original.__code__.co_filename, "exec"), names)
    return names[definition.name]


def _borrow(workspace: Workspace) -> Any:
    """Memory for a kernel's one workspace. Threads keep a small one, since fresh pages are slow to touch."""
    size = workspace.size * np.dtype(workspace.dtype).itemsize
    if size > _KEPT_BYTES:
        return empty(None, (size,), np.uint8)
    if not hasattr(_thread, "memory"):
        _thread.memory = empty(None, (_KEPT_BYTES,), np.uint8)
    return _thread.memory


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the wait, once, if Numba really has to compile."""

    given = False

    def on_start(self, _: Any) -> None:
        if not _Notice.given:
            _Notice.given = True
            logging.getLogger("pixmetrics").warning("Compiling kernels for this CPU. Later runs reuse them.")

    def on_end(self, _: Any) -> None:
        pass
