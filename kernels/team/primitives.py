"""The steps that each primitive of language.py stands for, and the arguments that it accepts."""

import builtins
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pixmetrics.kernels.team import language
from pixmetrics.kernels.team.arithmetic import is_plain, type_of
from pixmetrics.kernels.team.building import Builder
from pixmetrics.kernels.team.program import BY_COLUMN, TYPES, UNKNOWN, Step, Value, is_float, refuse_unless

MATHS = ("sqrt", "exp", "log", "pow", "sin", "cos", "atan2", "floor")
_SHARED_BYTES = 48 << 10


def whole_constant(item: Any, what: str) -> int:
    number = item.constant if isinstance(item, Value) else item
    refuse_unless(isinstance(number, int | np.integer), f"{what} must be a constant integer")
    return int(number)


def _maths(name: str) -> Callable[..., Any]:
    if name in ("pow", "atan2"):
        return lambda builder, a, b: builder.maths(name, a, b)
    return lambda builder, a: builder.maths(name, a)


def _cast(type: str) -> Callable[..., Any]:
    return lambda builder, item: builder.cast(item, type)


def _extreme(name: str) -> Callable[..., Any]:
    def call(builder: Builder, first: Any, second: Any, *more: Any) -> Any:
        if all(map(is_plain, items := (first, second, *more))):
            return getattr(builtins, name)(items)
        return functools.reduce(functools.partial(builder.operate, name), items)

    return call


def _absolute(builder: Builder, item: Any) -> Any:
    return abs(item) if is_plain(item) else builder.operate("abs", item, least="int32")


def _lane(builder: Builder) -> Value:
    if not builder.axes:
        return builder.cast(0, "int32")
    number = builder.step("lane", "int32")
    number.varies = builder.axes
    return number


def _barrier(builder: Builder) -> None:
    builder.together("barrier")
    if builder.axes:
        builder.steps.append(Step("barrier", None, ()))


def _row_barrier(builder: Builder) -> None:
    refuse_unless(builder.columns in (1, 32), "row_barrier needs a team with columns=32")
    builder.together("row_barrier", BY_COLUMN)
    if builder.axes:
        builder.steps.append(Step("row_barrier", None, ()))


def _reduction(name: str, combine: str) -> Callable[..., Any]:
    def call(builder: Builder, item: Any, *more: Any) -> Any:
        builder.together(name)
        results = values = tuple(builder.cast(i, _at_least_int32(i)) for i in (item, *more))
        if builder.axes:
            results = tuple(Value(value.type) for value in values)
            builder.steps.append(Step("team", results, (combine, *values)))
        return results if more else results[0]

    return call


def _at_least_int32(item: Any) -> str:
    return "int32" if type_of(item) in ("bool", "uint8", "uint16") else type_of(item)


def _atomic(name: str, *types: str) -> Callable[..., Any]:
    def call(builder: Builder, array: Any, index: Any, item: Any) -> Value | None:
        address = builder.offset(array, index)
        is_allowed = address.type in (*types, UNKNOWN) and not is_float(type_of(item))
        refuse_unless(is_allowed, f"{name} works on {' or '.join(types)}: scale to integers, or use team_sum")
        refuse_unless(builder.at_once == 1, f"{name} cannot be done at_once: give it a loop of its own")
        refuse_unless("private" not in address.memory, f"{name} needs memory that lanes share")
        builder.program.written |= address.memory
        old = builder.step(name, address.type, address, builder.cast(item, address.type))
        old.varies = builder.axes
        return old if name == "atomic_min" else None

    return call


def _memory(kind: str) -> Callable[..., Any]:
    def call(builder: Builder, dtype: Any, size: Any) -> Value:
        type, count = getattr(dtype, "__name__", None), whole_constant(size, f"the size of {kind} memory")
        refuse_unless(type in TYPES[1:] and count > 0, f"write {kind}(float32, 256), with a type and a size above 0")
        if kind == "shared":
            builder.program.shared_bytes += count * np.dtype(dtype).itemsize
            is_small = builder.program.shared_bytes <= _SHARED_BYTES or not builder.axes
            refuse_unless(is_small, "a team has at most 48 KB of shared memory: pass a Workspace")
        address = builder.step(kind, str(type), count if kind == "shared" else -(-count // builder.columns))
        address.memory = frozenset([kind])
        return address

    return call


def _own(builder: Builder, index: Any) -> Any:
    return builder.operate("quotient", index, builder.columns) if builder.axes else index


def _transpose(builder: Builder, source: Any, source_stride: Any, target: Any, target_stride: Any) -> None:
    builder.together("transpose_block")
    source, target = builder.offset(source, 0), builder.offset(target, 0)
    refuse_unless(source.type == target.type or UNKNOWN in (source.type, target.type), "both arrays need one type")
    builder.program.written |= target.memory
    strides = builder.cast(source_stride, "int64"), builder.cast(target_stride, "int64")
    builder.steps.append(Step("transpose", None, (source.type, source, strides[0], target, strides[1])))


def _typed(name: str, result: str, *types: str) -> Callable[..., Any]:
    def call(builder: Builder, *items: Any) -> Value:
        is_right = len(items) == len(types) and all(
            type_of(item) in TYPES[: TYPES.index(type) + 1] or type_of(item) == UNKNOWN
            for item, type in zip(items, types, strict=True)
        )
        refuse_unless(is_right, f"{name} takes {' and '.join(types)}")
        return builder.step(name, result, *map(builder.cast, items, types))

    return call


PRIMITIVES: dict[Any, Callable[..., Any]] = {
    **{getattr(np, type): _cast(type) for type in TYPES},
    **{getattr(language, name): _maths(name) for name in MATHS},
    **{getattr(math, name): _maths(name) for name in MATHS if name != "floor"},  # which would give an integer
    pow: lambda builder, base, exponent: builder.binary("pow", base, exponent),
    min: _extreme("min"),
    max: _extreme("max"),
    abs: _absolute,
    language.lane: _lane,
    language.lanes: lambda builder: builder.rows * builder.columns,
    language.skew: lambda builder: int(builder.axes > 0),
    language.barrier: _barrier,
    language.row_barrier: _row_barrier,
    language.team_sum: _reduction("team_sum", "add"),
    language.team_min: _reduction("team_min", "min"),
    language.team_max: _reduction("team_max", "max"),
    language.atomic_add: _atomic("atomic_add", "int32", "int64"),
    language.atomic_min: _atomic("atomic_min", "int32"),
    language.shared: _memory("shared"),
    language.private: _memory("private"),
    language.own: _own,
    language.transpose_block: _transpose,
    language.bits: _typed("bits", "int32", "float32"),
    language.from_bits: _typed("from_bits", "float32", "int32"),
    language.wrapping_product: _typed("wrapping_product", "int64", "int64", "int64"),
    language.pair: _typed("pair", "int32", "int32", "int32"),
    language.pair_difference: _typed("pair_difference", "int32", "int32", "int32"),
    language.pair_dot: _typed("pair_dot", "int32", "int32", "int32"),
}
