"""Numba intrinsics for the operators and primitives of a team with one lane."""

# mypy: disable-error-code="untyped-decorator, misc"

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from pixmetrics.kernels.team import language

_RANKS = [types.boolean, types.uint8, types.int32, types.int64, types.float32, types.float64]


def _binary(emit: Callable[..., Any], result: Any = None) -> Any:
    """An operation that is done in the wider of its operands' types."""

    @intrinsic
    def operation(typing: Any, a: Any, b: Any) -> Any:
        if isinstance(a, types.CPointer):
            return a(a, types.int64), lambda context, builder, _, v: builder.gep(v[0], v[1:], inbounds=True)
        common = max(a, b, key=_RANKS.index)
        signature = (result or common)(common, common)
        return signature, lambda context, builder, _, v: emit(context, builder, signature, v)

    return operation


def _arithmetic(name: str, *float_flags: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = signature.return_type
        if isinstance(kind, types.Float):
            return getattr(builder, f"f{name}")(*values, flags=["contract", "nsz", *float_flags])
        return getattr(builder, name)(*values, flags=["nsw"] if kind.signed else [])

    return _binary(emit)


def _standard(op: Any, result: Any = None) -> Any:
    return _binary(lambda context, builder, sig, v: context.get_function(op, sig)(builder, v), result)


def _extreme(relation: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = signature.return_type
        if isinstance(kind, types.Float):
            flags = ["nnan", "nsz"]
            return builder.select(builder.fcmp_ordered(relation, *values, flags=flags), *values, flags=flags)
        compare = builder.icmp_signed if kind.signed else builder.icmp_unsigned
        return builder.select(compare(relation, *values), *values)

    return _binary(emit)


def _unary(emit: Callable[[Any, Any], Any], result: Any = None) -> Any:
    @intrinsic
    def operation(typing: Any, value: Any) -> Any:
        return (result or value)(value), lambda context, builder, _, v: emit(builder, v[0])

    return operation


def _maths(name: str) -> Any:
    return _unary(lambda builder, x: builder.call(builder.module.declare_intrinsic(name, [x.type]), [x]))


def _constant(value: int) -> Any:
    @intrinsic
    def operation(typing: Any) -> Any:
        return types.int32(), lambda *_: cgutils.int32_t(value)

    return operation


def _atomic(combine: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def operation(typing: Any, array: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            address = builder.gep(values[0], [values[1]], inbounds=True)
            old = builder.load(address)
            builder.store(combine(builder, old, values[2]), address)
            return old

        return array.dtype(array, types.int64, array.dtype), emit

    return operation


class _Distinct(ir.MDValue):
    """A metadata node that LLVM never merges with an equal one."""

    def __init__(self, module: Any) -> None:
        super().__init__(module, (), name=str(len(module.metadata)))

    def descr(self, buffer: list[str]) -> None:
        buffer.append("distinct ")
        super().descr(buffer)

    __eq__, __hash__ = object.__eq__, object.__hash__


def _access_group(module: Any) -> Any:
    """The tag that tells LLVM which loads and stores need no check for overlap."""
    if not hasattr(module, "access_group"):
        module.access_group = _Distinct(module)
    return module.access_group


def _tagged(instruction: Any, independent: Any) -> Any:
    if independent.literal_value:
        instruction.set_metadata("llvm.access.group", _access_group(instruction.module))
    return instruction


@intrinsic(prefer_literal=True)
def _load(typing: Any, address: Any, independent: Any) -> Any:
    signature = address.dtype(address, independent)
    return signature, lambda context, builder, _, v: _tagged(builder.load(v[0]), independent)


@intrinsic(prefer_literal=True)
def _store(typing: Any, address: Any, value: Any, independent: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _tagged(builder.store(values[1], values[0]), independent)

    return types.void(address, address.dtype, independent), emit


@intrinsic
def _end_independent_loop(typing: Any) -> Any:
    """Annotate the jump that follows: the loop may be vectorised, and must not be unrolled before that."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        module = builder.module
        vectorised = module.add_metadata(["llvm.loop.isvectorized", cgutils.int32_t(1)])
        loop = _Distinct(module)
        loop.operands = (
            loop,
            module.add_metadata(["llvm.loop.parallel_accesses", _access_group(module)]),
            module.add_metadata(["llvm.loop.unroll.disable"]),
            module.add_metadata(["llvm.loop.vectorize.followup_vectorized", vectorised]),
        )

        def branch(target: Any) -> None:
            del builder.branch
            builder.branch(target).set_metadata("llvm.loop", loop)

        builder.branch = branch

    return types.void(), emit


@intrinsic(prefer_literal=True)
def _allocate(typing: Any, dtype: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element = context.get_data_type(dtype.instance_type)
        with builder.goto_entry_block():
            memory = builder.alloca(ir.ArrayType(element, size.literal_value))
        memory.align = 64
        return builder.bitcast(memory, element.as_pointer())

    return types.CPointer(dtype.instance_type)(dtype, size), emit


@intrinsic
def _pointer(typing: Any, address: Any, dtype: Any) -> Any:
    kind = types.CPointer(dtype.instance_type)
    return kind(address, dtype), lambda context, builder, _, v: builder.inttoptr(v[0], context.get_value_type(kind))


@intrinsic
def _transpose_block(typing: Any, source: Any, source_stride: Any, target: Any, target_stride: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(context.get_data_type(source.dtype), 16).as_pointer()

        def row(base: Any, stride: Any, number: int) -> Any:
            return builder.bitcast(builder.gep(base, [builder.mul(stride, stride.type(number))]), vector)

        indices = ir.VectorType(cgutils.int32_t, 16)
        zips = [indices([half + k // 2 + k % 2 * 16 for k in range(16)]) for half in (0, 8)]
        rows = [builder.load(row(values[0], values[1], r), align=1) for r in range(16)]
        for _ in range(4):  # four perfect shuffles transpose 16 rows
            rows = [builder.shuffle_vector(rows[r], rows[r + 8], mask) for r in range(8) for mask in zips]
        for r in range(16):
            builder.store(rows[r], row(values[2], values[3], r), align=1)

    return types.void(source, types.int64, target, types.int64), emit


_identity = _unary(lambda builder, value: value)

OPERATORS = {
    "_Add": _arithmetic("add"),
    "_Sub": _arithmetic("sub"),
    "_Mult": _arithmetic("mul"),
    "_accumulate": _arithmetic("add", "reassoc"),
    "_Div": _standard(operator.truediv),
    "_FloorDiv": _standard(operator.floordiv),
    "_Mod": _standard(operator.mod),
    "_LShift": _standard(operator.lshift),
    "_RShift": _standard(operator.rshift),
    "_BitAnd": _standard(operator.and_),
    "_BitOr": _standard(operator.or_),
    "_BitXor": _standard(operator.xor),
    "_Lt": _standard(operator.lt, types.boolean),
    "_LtE": _standard(operator.le, types.boolean),
    "_Gt": _standard(operator.gt, types.boolean),
    "_GtE": _standard(operator.ge, types.boolean),
    "_Eq": _standard(operator.eq, types.boolean),
    "_NotEq": _standard(operator.ne, types.boolean),
    "_load": _load,
    "_store": _store,
    "_pointer": _pointer,
    "_end_independent_loop": _end_independent_loop,
}

PRIMITIVES = {
    min: _extreme("<"),
    max: _extreme(">"),
    language.lane: _constant(0),
    language.lanes: _constant(1),
    language.skew: _constant(0),
    language.barrier: _constant(0),
    language.team_sum: _identity,
    language.team_min: _identity,
    language.team_max: _identity,
    language.own: _identity,
    language.atomic_add: _atomic(lambda builder, old, new: builder.add(old, new)),
    language.atomic_min: _atomic(lambda b, old, new: b.select(b.icmp_signed("<", old, new), old, new)),
    language.shared: _allocate,
    language.private: _allocate,
    language.bits: _unary(lambda builder, x: builder.bitcast(x, cgutils.int32_t), types.int32),
    language.from_bits: _unary(lambda builder, x: builder.bitcast(x, ir.FloatType()), types.float32),
    language.wrapping_product: _binary(lambda context, builder, signature, values: builder.mul(*values)),
    language.sqrt: _maths("llvm.sqrt"),
    language.log: _maths("llvm.log"),
    language.transpose_block: _transpose_block,
}
