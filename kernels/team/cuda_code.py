"""A program's steps as CUDA C++."""

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pixmetrics.kernels.team.primitives import MATHS
from pixmetrics.kernels.team.program import Step, Value, Variable, is_float

_TYPES = {"uint8": "unsigned char", "uint16": "unsigned short", "int32": "int", "int64": "long long"}
_TYPES |= {"bool": "bool", "float32": "float", "float64": "double"}
_SIGNS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "quotient": "/", "remainder": "%", "rshift": ">>", "and_": "&",
    "or_": "|", "xor": "^", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=", "offset": "+",
}  # fmt: skip
_FORMS = {
    **{name: f"{{0}} {sign} {{1}}" for name, sign in _SIGNS.items()},
    "cast": "{0}", "read": "{0}", "load": "*{0}", "select": "{0} ? {1} : {2}", "lane": "threadIdx.x",
    "store": "*{0} = {1};", "write": "{0} = {1};", "accumulate": "{0} = pm_{2}()({0}, {1});",
    "min": "pm_min()({0}, {1})", "max": "pm_max()({0}, {1})", "atomic_min": "atomicMin({0}, {1})",
    "bits": "__float_as_int({0})", "from_bits": "__int_as_float({0})",
    "barrier": "pm_barrier();", "row_barrier": "__syncwarp();", "transpose": "pm_transpose({1}, {2}, {3}, {4});",
    "break": "break;", "continue": "continue;", "leave": "goto {0};",
}  # fmt: skip
_SHARES = {"each": ("threadIdx.x", "LANES"), "down": ("threadIdx.x / COLUMNS", "ROWS")}
_SHARES["across"] = "threadIdx.x % COLUMNS", "COLUMNS"


def type_name(value: Value) -> str:
    return _TYPES[value.type] + "*" * bool(value.memory)


class Writer:
    def __init__(self) -> None:
        self.names: dict[Any, str] = defaultdict(lambda: f"v{len(self.names)}")

    def name(self, item: Any) -> str:
        if isinstance(item, str | int):
            return str(item)
        if not isinstance(item, Value) or item.constant is None:
            return self.names[item]
        if not is_float(item.type):
            return f"({type_name(item)})({int(item.constant)}ULL)"
        if math.isfinite(item.constant):
            return f"({type_name(item)})({item.constant!r})"
        bits = {math.inf: "0x7f800000", -math.inf: "0xff800000"}.get(item.constant, "0x7fc00000")
        return f"({type_name(item)})__int_as_float({bits})"

    def lines(self, steps: list[Step]) -> Iterator[str]:
        for operation, result, operands, blocks in steps:
            names = [self.name(operand) for operand in operands]
            bodies = ("{\n" + "\n".join(self.lines(block)) + "\n}" for block in blocks)
            if operation == "variable":
                assert isinstance(operands[0], Variable)
                yield f"{type_name(operands[0].holds)} {names[0]};"
            elif operation in ("shared", "private"):
                yield f"{'__shared__ ' * (operation == 'shared')}{_TYPES[result.type]} {self.name(result)}[{names[0]}];"
            elif operation == "if":
                yield f"if ({names[0]}) " + " else ".join(bodies)
            elif operation == "while":
                yield f"for (;;) {next(bodies)}"
            elif operation == "routine":
                yield f"{next(bodies)} {names[0]}:;"
            elif operation == "for":
                yield self._loop(result, *names[:4]) + next(bodies)
            elif operation == "team":
                yield from (f"{type_name(r)} {self.name(r)} = {n};" for r, n in zip(result, names[1:], strict=True))
                yield f"pm_reduce<pm_{names[0]}>({', '.join(map(self.name, result))});"
            else:
                called = f"{'' if operation in MATHS else 'pm_'}{operation}({', '.join(names)})"
                code = _FORMS[operation].format(*names) if operation in _FORMS else called
                yield f"{type_name(result)} {self.name(result)} = {code};" if result else code

    def _loop(self, index: Value, start: str, stop: str, step: str, kind: str) -> str:
        i = self.name(index)
        if kind in _SHARES:
            start, step = f"{start} + (int)({_SHARES[kind][0]})", _SHARES[kind][1]
        goes_on = f"{step} > 0 ? {i} < {stop} : {step} && {i} > {stop}"
        return f"for ({type_name(index)} {i} = {start}; {goes_on}; {i} += {step}) "
