"""Read a kernel's expressions as steps, or refuse them with the line and the cure."""

import ast
from collections.abc import Callable, Sequence
from typing import Any

from pixmetrics.kernels.team import language
from pixmetrics.kernels.team.arithmetic import is_plain
from pixmetrics.kernels.team.building import Block, Builder
from pixmetrics.kernels.team.primitives import PRIMITIVES, whole_constant
from pixmetrics.kernels.team.program import (
    BY_TURN, Refusal, Value, refuse_unless,
)  # fmt: skip

_OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip
UNSUPPORTED = "a kernel has only numbers, arrays, arithmetic, if, for and while: do this in the code that launches it"


class KernelError(SyntaxError):
    """A kernel would not mean the same on every device. It shows the line, and says what to write instead."""


class UndefinedName(KernelError):
    """It may yet be defined, further down the module."""


class Expressions:
    """A name stands for a constant, a value, a tuple of those, or a variable."""

    function: Any
    lines: list[str]
    names: dict[str, Any]
    builder: Builder

    def call(self, function: Any, arguments: Sequence[Any]) -> Any:
        """What a routine returns."""
        raise NotImplementedError

    def error(self, node: Any, message: str, kind: type[KernelError] = KernelError) -> KernelError:
        line = self.lines[node.lineno - 1]
        end = node.end_col_offset if node.end_lineno == node.lineno else len(line.rstrip())
        return kind(
            message, (self.function.__code__.co_filename, node.lineno, node.col_offset + 1, line, node.lineno, end + 1)
        )

    def visit(self, node: Any) -> Any:
        try:
            method = getattr(self, f"_{type(node).__name__}", None)
            if not method:
                raise Refusal(UNSUPPORTED)
            return method(node)
        except (Refusal, ArithmeticError) as refusal:
            raise self.error(node, str(refusal)) from None

    def _Constant(self, node: ast.Constant) -> Any:
        return node.value

    def _Name(self, node: ast.Name) -> Any:
        function, name = self.function, node.id
        if name in self.names:
            return self.builder.current(self.names[name])
        refuse_unless(name not in function.__code__.co_varnames, f"{name} may have no value here: give it one earlier")
        try:
            if name in function.__code__.co_freevars:
                return function.__closure__[function.__code__.co_freevars.index(name)].cell_contents
            return (function.__globals__ if name in function.__globals__ else function.__builtins__)[name]
        except (KeyError, ValueError):
            raise self.error(node, f"{name} is not defined", UndefinedName) from None

    def _Attribute(self, node: ast.Attribute) -> Any:
        owner = self.visit(node.value)
        refuse_unless(not isinstance(owner, Value), "an array is only an address: pass its sizes as arguments")
        refuse_unless(hasattr(owner, node.attr), f"{ast.unparse(node)} does not exist")
        return getattr(owner, node.attr)

    def _Tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(map(self.visit, node.elts))

    def _Subscript(self, node: ast.Subscript) -> Any:
        refuse_unless(not isinstance(node.slice, ast.Slice), "there are no slices: write array + start")
        array, index = self.visit(node.value), self.visit(node.slice)
        if isinstance(array, tuple):
            refuse_unless(-len(array) <= (k := whole_constant(index, "a tuple's index")) < len(array), "no such item")
            return array[k]
        return self.builder.load(self.builder.offset(array, index))

    def operator(self, node: ast.AST) -> str:
        refuse_unless(type(node) in _OPERATORS, UNSUPPORTED)
        return _OPERATORS[type(node)]

    def _BinOp(self, node: ast.BinOp) -> Any:
        return self.builder.binary(self.operator(node.op), self.visit(node.left), self.visit(node.right))

    def _UnaryOp(self, node: ast.UnaryOp) -> Any:
        name, other = {ast.USub: ("mul", -1), ast.UAdd: ("mul", 1), ast.Invert: ("xor", -1), ast.Not: ("eq", False)}[
            type(node.op)
        ]
        return self.builder.binary(name, self.visit(node.operand), other)

    def either(self, test: Any, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
        if is_plain(test):
            return first() if test else second()
        condition, ends = self.builder.cast(test, "bool"), []
        for side in first, second:
            with self.builder.inside(Block("if", condition.varies & ~BY_TURN)) as steps:
                ends.append((steps, side()))
        return self.builder.choose(condition, ends)

    def _IfExp(self, node: ast.IfExp) -> Any:
        return self.either(self.visit(node.test), lambda: self.visit(node.body), lambda: self.visit(node.orelse))

    def _BoolOp(self, node: ast.BoolOp, k: int = 0) -> Any:
        item = self.visit(node.values[k])
        if k + 1 == len(node.values):
            return item
        sides = [lambda: self._BoolOp(node, k + 1), lambda: item]
        return self.either(item, *(sides if isinstance(node.op, ast.And) else sides[::-1]))

    def _Compare(self, node: ast.Compare, k: int = 0, left: Any = None) -> Any:
        left, right = left if k else self.visit(node.left), self.visit(node.comparators[k])
        holds = self.builder.binary(self.operator(node.ops[k]), left, right)
        return (
            self.either(holds, lambda: self._Compare(node, k + 1, right), lambda: False) if node.ops[k + 1 :] else holds
        )

    def _Call(self, node: ast.Call) -> Any:
        callee, name = self.visit(node.func), getattr(node.func, "id", None) or ast.unparse(node.func)
        is_routine = isinstance(callee, language.Routine)
        refuse_unless(callee not in (int, float), f"{name} has no one size: write {name}32() or {name}64()")
        cure = "use a primitive of pixmetrics.kernels.team, or mark a function of your own with @routine"
        refuse_unless(is_routine or (callable(callee) and callee in PRIMITIVES), f"a kernel cannot call {name}: {cure}")
        refuse_unless(not node.keywords, "give the arguments in order, without names")
        arguments = [self.visit(argument) for argument in node.args]
        if is_routine:
            count = callee.function.__code__.co_argcount
            refuse_unless(len(arguments) == count, f"{name} takes {count} arguments")
            return self.call(callee.function, arguments)
        try:
            return PRIMITIVES[callee](self.builder, *arguments)
        except TypeError:
            raise Refusal(f"{name} does not take these {len(arguments)} arguments") from None
