"""What the operators mean, in typed steps. Plain Python numbers are worked out at once, at full precision."""

import operator
from typing import Any

import numpy as np

from pixmetrics.kernels.team.program import (
    TYPES, UNKNOWN, Refusal, Step, Value, is_float, is_whole, refuse_unless, widest,
)  # fmt: skip

COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_BITWISE = ("and_", "or_", "xor")


def is_plain(item: Any) -> bool:
    return type(item) in (bool, int, float)


def type_of(item: Any) -> str:
    if isinstance(item, Value):
        return item.type
    if isinstance(item, np.generic) and item.dtype.name in TYPES:
        return item.dtype.name
    cure = "pass arrays as arguments, and use only numbers from outside the kernel"
    refuse_unless(is_plain(item), f"a {type(item).__name__} cannot be used as a number: {cure}")
    if type(item) is int:
        return "int32" if -(2**31) <= item < 2**31 else "int64"
    return "bool" if type(item) is bool else "float32"


def varies(*items: Any) -> int:
    ways = 0
    for item in items:
        ways |= item.varies if isinstance(item, Value) else 0
    return ways


class Arithmetic:
    """Appends steps to ``steps``. Its methods take values, or Python and NumPy numbers."""

    steps: list[Step]

    def step(self, operation: str, type: str, *operands: Any) -> Value:
        self.steps.append(Step(operation, result := Value(type, varies(*operands)), operands))
        return result

    def cast(self, item: Any, type: str) -> Value:
        old = type_of(item)
        if not isinstance(item, Value):
            try:
                return Value(type, constant=item if type == UNKNOWN else np.dtype(type).type(item).item())
            except (OverflowError, ValueError):
                raise Refusal(f"{item} does not fit in {type}") from None
        refuse_unless(not item.memory or old == UNKNOWN, "an array is not a number: index it")
        if old == type:
            return item
        if type == "bool":
            return self.step("ne", type, item, self.cast(0, old))
        return self.step("cast", type, self.cast(item, "int32") if is_float(old) and "uint" in type else item)

    def operate(self, operation: str, *items: Any, least: str = "bool") -> Value:
        """A step in the widest of its operands' types."""
        type = widest(least, *map(type_of, items))
        return self.step(operation, "bool" if operation in COMPARISONS else type, *(self.cast(i, type) for i in items))

    def select(self, condition: Any, a: Any, b: Any) -> Value:
        type = widest(type_of(a), type_of(b))
        return self.step("select", type, self.cast(condition, "bool"), self.cast(a, type), self.cast(b, type))

    def maths(self, name: str, *items: Any) -> Value:
        return self.operate(name, *items, least="float64" if all(is_whole(type_of(i)) for i in items) else "float32")

    def offset(self, pointer: Any, index: Any) -> Value:
        is_array = isinstance(pointer, Value) and (pointer.memory or pointer.type == UNKNOWN)
        refuse_unless(is_array, "only an array that is passed to the kernel, or made by shared or private, has indices")
        refuse_unless(not isinstance(index, tuple), "arrays have one index: write array[y * width + x]")
        refuse_unless(not is_float(type_of(index)), "an index must be an integer: convert it with int32()")
        moved = self.step("offset", pointer.type, pointer, self.cast(index, "int64"))
        moved.memory = pointer.memory
        return moved

    def binary(self, name: str, a: Any, b: Any) -> Any:
        """``name`` is that of a function in the ``operator`` module."""
        if (is_plain(a) and is_plain(b)) or (name == "add" and isinstance(a, tuple) and isinstance(b, tuple)):
            return getattr(operator, name)(a, b)
        if name == "add" and getattr(b, "memory", None):
            a, b = b, a
        if name in ("add", "sub") and getattr(a, "memory", None):
            return self.offset(a, b if name == "add" else self.negative(b))
        type = widest(type_of(a), type_of(b))
        if name in (*_BITWISE, "lshift", "rshift"):
            refuse_unless(not is_float(type), "only integers have bits: convert with int32(), or use bits()")
        if name in _BITWISE or name in COMPARISONS:
            return self.operate(name, a, b)
        if name == "truediv":
            refuse_unless(
                not is_whole(type), "/ needs a float: use //, or convert one side with float32() or float64()"
            )
        if name in ("floordiv", "mod"):
            return self._divide(name, a, b, type)
        if name == "pow":
            return self._power(a, b, type)
        return self.operate(name, a, b, least="int32" if type == "bool" else type)

    def negative(self, item: Any) -> Any:
        return self.binary("mul", item, -1)

    def _divide(self, name: str, a: Any, b: Any, type: str) -> Any:
        """As in Python, quotients are rounded down. As in NumPy, an integer divided by zero gives zero."""
        if not is_whole(type):
            quotient = self.operate("floor", self.operate("truediv", a, b))
            return quotient if name == "floordiv" else self.binary("sub", a, self.binary("mul", quotient, b))
        if is_plain(b) and b > 0 and b.bit_count() == 1:
            return self.binary("rshift", a, b.bit_length() - 1) if name == "floordiv" else self.binary("and_", a, b - 1)
        if not is_plain(b) or not b:
            a, b = self.select(b, a, 0), self.select(b, b, 1)
        rest = self.operate("remainder", a, b, least="int32")
        is_low = self.binary("and_", self.binary("ne", rest, 0), self.binary("lt", self.binary("xor", rest, b), 0))
        if name == "mod":
            return self.binary("add", rest, self.select(is_low, b, 0))
        return self.binary("sub", self.operate("quotient", a, b, least="int32"), is_low)

    def _power(self, base: Any, exponent: Any, type: str) -> Any:
        if isinstance(exponent, int) and 1 <= exponent <= 8:
            result = base = self.cast(base, widest(type, "int32"))
            for _ in range(exponent - 1):
                result = self.binary("mul", result, base)
            return result
        refuse_unless(not is_whole(type), "an integer's exponent must be a constant from 1 to 8: use <<, or a float")
        return self.maths("pow", base, exponent)
