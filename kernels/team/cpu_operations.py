"""Single operations in LLVM's assembly language, on numbers or on vectors. None names an instruction set."""

import itertools
import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

from pixmetrics.kernels.team.primitives import MATHS
from pixmetrics.kernels.team.program import is_float

_TYPES = {"bool": "i1", "uint8": "i8", "uint16": "i16", "int16": "i16", "int32": "i32", "int64": "i64"}
_TYPES |= {"float32": "float", "float64": "double", "ptr": "ptr"}
_BITS = {"bool": 1, "uint8": 8, "uint16": 16, "int16": 16, "int32": 32, "int64": 64, "float32": 32, "float64": 64}

# The instruction for floats, for signed integers and for unsigned ones.
_BINARY = {
    "add": ("fadd contract", "add nsw", "add"), "sub": ("fsub contract", "sub nsw", "sub"),
    "mul": ("fmul contract", "mul nsw", "mul"), "gather": ("fadd contract reassoc nsz", "add", "add"),
    "truediv": ("fdiv", "", ""), "quotient": ("", "sdiv", ""), "remainder": ("", "srem", ""),
    "wrapping_product": ("", "mul", ""), "lshift": ("", "shl", "shl"), "rshift": ("", "ashr", "lshr"),
    "and_": ("", "and", "and"), "or_": ("", "or", "or"), "xor": ("", "xor", "xor"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"), "ne": ("fcmp une", "icmp ne", "icmp ne"),
    **{name: (f"fcmp o{name}", f"icmp s{name}", f"icmp u{name}") for name in ("lt", "le", "gt", "ge")},
}  # fmt: skip


def scalar_type(type: str) -> str:
    return _TYPES[type]


def _kind(type: str) -> int:
    return 0 if is_float(type) else 1 if type.startswith("int") else 2


class Operand(NamedTuple):
    code: str
    type: str
    width: int = 1
    is_run: bool = False  # of consecutive integers or addresses, of which ``code`` is the first
    is_choice: bool = False

    @property
    def form(self) -> str:
        return _TYPES[self.type] if self.width == 1 or self.is_run else f"<{self.width} x {_TYPES[self.type]}>"

    def __str__(self) -> str:
        return f"{self.form} {self.code}"


class Operations:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.stack: list[str] = []
        self.declarations: dict[str, None] = {}
        self.numbers = itertools.count(1)
        self.is_independent = False  # whether these loads and stores lie in a loop whose turns cannot affect each other

    def emit(self, instruction: str) -> str:
        self.lines.append(f"{(name := f'%v{next(self.numbers)}')} = {instruction}")
        return name

    def constant(self, number: Any, type: str) -> Operand:
        return Operand(f"0x{struct.pack('>d', number).hex()}" if is_float(type) else str(int(number)), type)

    def slot(self, like: Operand, count: int = 1) -> Operand:
        self.stack.append(f"{(name := f'%v{next(self.numbers)}')} = alloca [{count} x {like.form}], align 64")
        return like._replace(code=name)

    def get(self, slot: Operand) -> Operand:
        return slot._replace(code=self.emit(f"load {slot.form}, ptr {slot.code}, align 1"))

    def put(self, slot: Operand, value: Operand) -> None:
        self.lines.append(f"store {self.spread(value, slot.width)}, ptr {slot.code}, align 1")

    def shuffle(self, a: Operand, b: Operand, order: Iterable[int]) -> Operand:
        picks = [f"i32 {k}" for k in order]
        return Operand(
            self.emit(f"shufflevector {a}, {b}, <{len(picks)} x i32> <{', '.join(picks)}>"), a.type, len(picks)
        )

    def spread(self, value: Operand, width: int) -> Operand:
        """A number or a run as a vector."""
        if width == 1 or (value.width == width and not value.is_run):
            return value
        first = Operand(self.emit(f"insertelement <2 x {value.form}> poison, {value}, i32 0"), value.type, 2)
        same = self.shuffle(first, first, [0] * width)
        if not value.is_run:
            return same
        counting = Operand(f"<{', '.join(f'{value.form} {k}' for k in range(width))}>", value.type, width)
        return self.operation("add", value.type, same, counting)

    def intrinsic(self, name: str, result: Operand, *operands: Operand, flags: str = "") -> Operand:
        """LLVM completes the name with the types, so any suffix that differs between them will do."""
        forms = [operand.form for operand in operands]
        name = f'@"llvm.{name}.{"".join(filter(str.isalnum, "".join([result.form, *forms])))}"'
        self.declarations[f"declare {result.form} {name}({', '.join(forms)})"] = None
        return result._replace(code=self.emit(f"call {flags} {result.form} {name}({', '.join(map(str, operands))})"))

    def reduce(self, combine: str, first: Operand, vector: Operand) -> Operand:
        while vector.width > 1:
            half = vector.width // 2
            low, high = (self.shuffle(vector, vector, range(start, start + half)) for start in (0, half))
            if half == 1:
                low, high = (Operand(self.emit(f"extractelement {vector}, i32 {k}"), vector.type) for k in (0, 1))
            vector = self.operation(combine, first.type, low, high)
        return self.operation(combine, first.type, first, vector)

    def operation(self, name: str, type: str, *operands: Any) -> Operand:
        if method := getattr(self, f"_on_{name}", None):
            return method(type, *operands)  # type: ignore[no-any-return]
        width = max(operand.width for operand in operands)
        others = [operand for operand in operands[name == "sub" :] if operand.width > 1]
        if (
            name in ("add", "sub")
            and [o.is_run for o in operands if o.width > 1] == [True]
            and len(others) == (name == "add")
        ):
            first = self.operation(name, type, *(Operand(o.code, o.type) for o in operands))
            return Operand(first.code, type, width, is_run=True)
        vectors = [self.spread(operand, width) for operand in operands]
        a, b, result = vectors[0], vectors[-1], Operand("", type, width)
        if name in _BINARY:
            return result._replace(code=self.emit(f"{_BINARY[name][_kind(a.type)]} {a}, {b.code}"))
        if name in ("min", "max"):
            return self.operation("select", type, self.operation("lt" if name == "min" else "gt", "bool", b, a), b, a)
        if name == "select":
            return result._replace(code=self.emit(f"select {', '.join(map(str, vectors))}"), is_choice=width > 1)
        if name in ("bits", "from_bits"):
            return self.reinterpret(a, type, width)
        if name == "abs":
            return (
                self.intrinsic("fabs", a, a)
                if is_float(type)
                else self.intrinsic("abs", a, a, self.constant(0, "bool"))
            )
        return self.intrinsic(name, result, *vectors) if name in MATHS else self._pairs(name, a, b)

    def reinterpret(self, value: Operand, type: str, width: int) -> Operand:
        return Operand(self.emit(f"bitcast {value} to {Operand('', type, width).form}"), type, width)

    def _on_cast(self, type: str, value: Operand) -> Operand:
        value = value if type == "int64" else self.spread(value, value.width)
        is_wider, old = _BITS[type] > _BITS[value.type], _kind(value.type)
        if is_float(type):
            instruction = ("fpext" if is_wider else "fptrunc", "sitofp", "uitofp")[old]
        else:
            instruction = ("fptosi", "sext", "zext")[old] if is_wider or not old else "trunc"
        result = value._replace(type=type)
        return result._replace(code=self.emit(f"{instruction} {value} to {result.form}"))

    def _pairs(self, name: str, a: Operand, b: Operand) -> Operand:
        """In the forms that LLVM turns into a processor's instructions for 16-bit halves."""
        width = a.width
        if name == "pair":
            a, b = (self._on_cast("int16", operand) for operand in (a, b))
            a, b = (self.spread(a, 2), self.spread(b, 2)) if width == 1 else (a, b)
            return self.reinterpret(
                self.shuffle(a, b, [k // 2 + k % 2 * a.width for k in range(2 * width)]), "int32", width
            )
        a, b = (self.reinterpret(operand, "int16", 2 * width) for operand in (a, b))
        if name == "pair_difference":
            return self.reinterpret(self.operation("sub", "int16", a, b), "int32", width)
        products = self.operation("mul", "int32", self._on_cast("int32", a), self._on_cast("int32", b))
        if width == 1:
            return self.reduce("add", self.constant(0, "int32"), products)
        return self.operation(
            "add", "int32", *(self.shuffle(products, products, range(k, 2 * width, 2)) for k in (0, 1))
        )

    def _on_offset(self, type: str, pointer: Operand, index: Operand) -> Operand:
        is_run = [operand.is_run for operand in (pointer, index) if operand.width > 1] == [True]
        if not is_run:
            pointer, index = self._addresses(type, pointer), self.spread(index, index.width)
        code = self.emit(f"getelementptr {_TYPES[type]}, {pointer}, {index}")
        return Operand(code, "ptr", max(pointer.width, index.width), is_run)

    def _addresses(self, type: str, pointer: Operand) -> Operand:
        if not pointer.is_run:
            return pointer
        steps = self.spread(Operand("0", "int64", pointer.width, is_run=True), pointer.width)
        return self._on_offset(type, Operand(pointer.code, "ptr"), steps)

    def _access(self, type: str) -> str:
        return f", align {_BITS[type] // 8}" + ", !llvm.access.group !0" * self.is_independent

    def _on_load(self, type: str, address: Operand) -> Operand:
        value = Operand("poison", type, address.width)
        if address.form == "ptr":
            return value._replace(code=self.emit(f"load {value.form}, {address}{self._access(type)}"))
        for k in range(address.width):  # scattered, so one at a time
            one = self._on_load(type, Operand(self.emit(f"extractelement {address}, i32 {k}"), "ptr"))
            value = value._replace(code=self.emit(f"insertelement {value}, {one}, i32 {k}"))
        return value

    def _on_store(self, _: None, address: Operand, value: Operand) -> None:
        width = max(address.width, value.width)
        if address.is_run or width == 1:
            # LLVM would store only the changed elements of a choice, which many processors do very slowly.
            self.lines.append(
                f"store {'volatile' * value.is_choice} {self.spread(value, width)}, {address}{self._access(value.type)}"
            )
            return
        vectors = self.spread(address, width), self.spread(value, width)
        for k in range(width):
            self._on_store(None, *(Operand(self.emit(f"extractelement {v}, i32 {k}"), v.type) for v in vectors))

    def _on_atomic_add(self, type: str, address: Operand, value: Operand, combine: str = "add") -> Operand:
        old = self.get(place := Operand(address.code, type))
        self.put(place, self.operation(combine, type, old, value))
        return old

    def _on_atomic_min(self, type: str, address: Operand, value: Operand) -> Operand:
        return self._on_atomic_add(type, address, value, "min")

    def _on_shared(self, type: str, count: int) -> Operand:
        return Operand(self.slot(Operand("", type), count).code, "ptr")

    _on_private = _on_shared

    def _on_transpose(
        self, _: None, type: str, source: Operand, down: Operand, target: Operand, onward: Operand
    ) -> None:
        """In squares that fit a processor's registers. Most shuffles stay within 128 bits, where they are cheapest."""
        near = 128 // _BITS[type]
        side = min(2 * near, 16)

        def row(base: Operand, stride: Operand, y: int, x: int) -> Operand:
            index = self.operation("mul", "int64", stride, self.constant(y, "int64"))
            index = self.operation("add", "int64", index, self.constant(x, "int64"))
            return self._on_offset(type, base, index)._replace(width=side, is_run=True)

        zips = [
            [k // near * near + half + k % near // 2 + k % 2 * side for k in range(side)] for half in (0, near // 2)
        ]
        swaps = [[half + k % near + k // near * side for k in range(side)] for half in (0, near)]
        for top, left in itertools.product(range(0, 16, side), repeat=2):
            rows = [self._on_load(type, row(source, down, top + y, left)) for y in range(side)]
            if side > near:
                rows = [self.shuffle(rows[y], rows[y + near], order) for order in swaps for y in range(near)]
            for _step in range(near.bit_length() - 1):
                firsts = [y for y in range(side) if y % near < near // 2]
                rows = [self.shuffle(rows[y], rows[y + near // 2], order) for y in firsts for order in zips]
            for y, values in enumerate(rows):
                self._on_store(None, row(target, onward, left + y, top), values)
