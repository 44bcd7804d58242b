"""Declaring kernels, and running them where their arrays are."""

import contextlib
import functools
import hashlib
import importlib
import inspect
import sys
import threading
import typing
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, TypeAlias

import numpy as np

from pixmetrics.kernels.team.arguments import (
    INTEGER,
    REAL,
    Parameter,
    Signature,
    Strided,
    parameter,
    traits_of,
    unwrapped,
)
from pixmetrics.kernels.team.arrays import on_gpu
from pixmetrics.kernels.team.expressions import KernelError, UndefinedName
from pixmetrics.kernels.team.program import UNKNOWN, Program, Refusal, Value
from pixmetrics.kernels.team.syntax import translate

P = ParamSpec("P")
Runner: TypeAlias = Callable[[int, Sequence[Any]], None]
Compiler: TypeAlias = Callable[["Kernel[...]", Signature], Runner]

_compiling = threading.Lock()


class Kernel(Generic[P]):
    """A function of a task number, run by a team of lanes. ``kernel[n](*args)`` does tasks 0 … n − 1.

    Arrays arrive as pointers, Python integers as int32 and Python floats as float64. If any array is on a GPU, the
    kernel runs there, on the current stream, and the NumPy arrays that it reads are uploaded.
    """

    def __init__(self, function: Callable[Concatenate[int, P], None], rows: int, columns: int) -> None:
        self.function, self.rows, self.columns = function, rows, columns
        name = f"{function.__module__.rpartition('.')[2].strip('_')}_{function.__name__.lstrip('_')}"
        self.name = "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in name).lstrip(
            "0123456789"
        )
        parameters = list(inspect.signature(function, eval_str=True).parameters.values())
        if not parameters or any(p.kind > p.POSITIONAL_OR_KEYWORD or p.default is not p.empty for p in parameters):
            raise KernelError(f"{function.__name__} must take the task's number, then plain arguments with no defaults")
        if min(rows, columns) < 1 or rows * columns % 32 or rows * columns > 1024:
            raise KernelError(f"the rows × columns of {function.__name__} must be a multiple of 32, up to 1024")
        self._names = [p.name for p in parameters[1:]]
        self._declared = tuple(_declared(p.annotation) for p in parameters[1:])
        self._programs: dict[tuple[Signature, bool], Program] = {}
        self._runners: dict[tuple[Compiler, Signature], Runner] = {}
        self._checked: dict[tuple[Any, ...], Signature] = {}
        # The tests check the built-in kernels, so a run that finds them in the cache need not even read them.
        self.is_built_in = function.__module__.startswith("pixmetrics.kernels.")
        if not self.is_built_in:
            with contextlib.suppress(UndefinedName):  # the first launch knows every name and type, and checks again
                self.check(self._declared)

    def program(self, signature: Signature, *, on_team: bool) -> Program:
        """The steps for these types of arguments: those of a whole team, or those of a CPU's one lane."""
        if (signature, on_team) not in self._programs:
            values = [
                Value(type, memory=frozenset([k] if kind in ("array", "workspace") else []))
                for k, (kind, type) in enumerate(signature)
            ]
            shape = (self.rows, self.columns) if on_team else (1, 1)
            self._programs[signature, on_team] = translate(self.function, [Value("int64"), *values], *shape)
        return self._programs[signature, on_team]

    def check(self, signature: Signature) -> None:
        """Refuse what either device could not compile, whichever is to run it."""
        self.program(signature, on_team=True)
        self.program(signature, on_team=False)

    def __getitem__(self, tasks: int) -> Callable[P, None]:
        return functools.partial(self._launch, tasks)

    def _launch(self, tasks: int, *args: Any) -> None:
        # Launches are many and short, so only a new combination of these traits is checked in full.
        traits = (compiler := compiler_for(args)), *map(traits_of, args)
        if traits not in self._checked:
            self._checked[traits] = self._check_launch(args)
        if tasks < 0:
            raise ValueError(f"{self.function.__name__} cannot do {tasks} tasks")
        if tasks:
            self._runner(compiler, self._checked[traits])(tasks, args)

    def _check_launch(self, args: Sequence[Any]) -> Signature:
        name, types = self.function.__name__, []
        if len(args) != len(self._names):
            raise TypeError(f"{name} takes {', '.join(self._names)}, not {len(args)} arguments")
        for arg, declared, label in zip(args, self._declared, self._names, strict=True):
            try:
                types.append(parameter(arg, declared))
            except Refusal as refusal:
                raise TypeError(f"{label}, given to {name}, {refusal}") from None
        values = list(map(unwrapped, args))
        gpus = {value.device.id for value in values if on_gpu(value)}
        if len(gpus) > 1:
            raise TypeError(f"the arrays given to {name} lie on different GPUs")
        if gpus and any(isinstance(arg, Strided) and not on_gpu(arg.array) for arg in args):
            raise TypeError(f"a view given to {name} is on the host, and uploading it would change its strides")
        signature = tuple(types)
        if self.is_built_in and not gpus:
            return signature
        self.check(signature)
        for k in self.program(signature, on_team=bool(gpus)).written:
            if isinstance(k, int) and isinstance(values[k], np.ndarray) and (gpus or not values[k].flags.writeable):
                fault = "on the host, while the kernel runs on a GPU" if gpus else "read-only"
                raise TypeError(f"{name} writes to {self._names[k]}, which is {fault}")
        return signature

    def _runner(self, compiler: Compiler, signature: Signature) -> Runner:
        if runner := self._runners.get((compiler, signature)):
            return runner
        with _compiling:
            if (compiler, signature) not in self._runners:
                self._runners[compiler, signature] = compiler(self, signature)
        return self._runners[compiler, signature]


def _declared(annotation: Any) -> Parameter:
    if annotation is Any or typing.get_origin(annotation) is typing.Annotated:
        return Parameter("array", getattr(annotation, "__metadata__", [UNKNOWN])[0])
    return {int: INTEGER, float: REAL}.get(annotation, Parameter(UNKNOWN, UNKNOWN))


def kernel(*, rows: int = 8, columns: int = 32) -> Callable[[Callable[Concatenate[int, P], None]], Kernel[P]]:
    """Declare a kernel whose team, on a GPU, has ``rows`` × ``columns`` lanes: a multiple of 32."""
    return lambda function: Kernel(function, rows, columns)


def compiler_for(args: Sequence[Any]) -> Compiler:
    if "cupy" in sys.modules and any(on_gpu(unwrapped(arg)) for arg in args):
        return _compiler("cuda")
    return _compiler("cpu")


@functools.cache
def _compiler(device: str) -> Compiler:
    return importlib.import_module(f"{__package__}.{device}").compile_kernel  # type: ignore[no-any-return]


@functools.cache
def source_digest() -> str:
    """A hash of all the kernels' source."""
    files = sorted(file for file in Path(__file__).parents[1].rglob("*") if file.suffix in (".py", ".cuh"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
