"""Read a kernel's statements as a program, or refuse them with the line and the cure."""

import ast
import functools
import linecache
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pixmetrics.kernels.team import language
from pixmetrics.kernels.team.arithmetic import is_plain, type_of, varies
from pixmetrics.kernels.team.building import SHARED_LOOPS, Block, Builder
from pixmetrics.kernels.team.expressions import UNSUPPORTED, Expressions, KernelError
from pixmetrics.kernels.team.primitives import whole_constant
from pixmetrics.kernels.team.program import (
    BY_TURN, Program, Refusal, Step, Value, Variable, is_float, refuse_unless, widest,
)  # fmt: skip

_LOOPS = (range, language.each, language.down, language.across, language.unrolled)
_LOOP_KINDS = ("while", *(loop.__name__ for loop in _LOOPS))


def translate(function: Any, parameters: list[Value], rows: int, columns: int) -> Program:
    """The program that a team of this shape runs."""
    builder = Builder(parameters, rows, columns)
    _Function(function, builder).run(parameters, is_kernel=True)
    return builder.program


@functools.lru_cache(32)
def _definitions(source: str) -> dict[int, ast.FunctionDef]:
    """By first line, with decorators."""
    found = (node for node in _statements(ast.parse(source)) if isinstance(node, ast.FunctionDef))
    return {(node.decorator_list[0] if node.decorator_list else node).lineno: node for node in found}


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.expr):
            yield from _statements(child)


def _assigned(node: ast.AST) -> list[str]:
    if not hasattr(node, "assigned"):
        names = (n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
        vars(node)["assigned"] = list(dict.fromkeys(names))
    return vars(node)["assigned"]  # type: ignore[no-any-return]


class _Function(Expressions):
    """One call of a kernel or routine."""

    def __init__(self, function: Any, builder: Builder, callers: tuple[Any, ...] = ()) -> None:
        code = function.__code__
        self.function, self.builder, self.callers = function, builder, (*callers, function)
        self.lines = linecache.getlines(code.co_filename, function.__globals__)
        if not (definition := _definitions("".join(self.lines)).get(code.co_firstlineno)):
            raise KernelError(
                f"the source of {function.__name__} cannot be read: write it with def, in a file or notebook"
            )
        self.definition = definition
        self.names: dict[str, Any] = {}
        self.returns: list[tuple[list[Step], Any]] = []

    def run(self, arguments: Sequence[Any], *, is_kernel: bool = False) -> Any:
        code, builder = self.function.__code__, self.builder
        self.names = dict(zip(code.co_varnames, arguments, strict=False))
        with builder.inside(block := Block("routine")) as steps:
            if not self.block(self.definition.body):
                self.returns.append((steps, None))
        results = [result for _, result in self.returns]
        if is_kernel and any(result is not None for result in results):
            raise self.error(self.definition, "a kernel returns nothing: write its results to an array")
        if len(results) == 1 and self.returns[0][0] is steps:
            builder.steps += steps
            return results[0]
        refuse_unless(len({result is None for result in results}) < 2, "this routine must return a value on every path")
        merged = builder.merge(self.returns, block.varies) if results and results[0] is not None else None
        for end, _ in self.returns:
            end.append(Step("leave", None, (block,)))
        builder.steps.append(Step("routine", None, (block,), (steps,)))
        return builder.current(merged)

    def block(self, statements: list[ast.stmt]) -> bool:
        """Whether it ends with a jump."""
        return any(self.visit(statement) is True for statement in statements)

    def call(self, function: Any, arguments: Sequence[Any]) -> Any:
        refuse_unless(function not in self.callers, "a routine cannot call itself: use a loop")
        return _Function(function, self.builder, self.callers).run(arguments)

    def _Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def _Pass(self, node: ast.Pass) -> None:
        pass

    def _Assign(self, node: ast.Assign | ast.AnnAssign) -> None:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        match targets, node.value:
            case [ast.Name(name)], ast.Call(ast.Name("min" | "max" as combine), [ast.Name(first), other], []):
                if name == first and isinstance(self.names.get(name), Variable):
                    return self.builder.write(self.names[name], self.visit(other), combine)
        item = node.value and self.visit(node.value)
        refuse_unless(item is not None, "there is no value to assign")
        for target in targets:
            self.assign(target, item)

    _AnnAssign = _Assign

    def assign(self, target: ast.expr, item: Any) -> None:
        if isinstance(target, ast.Tuple):
            refuse_unless(isinstance(item, tuple) and len(item) == len(target.elts), "give one value for each name")
            for element, part in zip(target.elts, item, strict=True):
                self.assign(element, part)
        elif isinstance(target, ast.Subscript):
            self.builder.store(self.builder.offset(self.visit(target.value), self.visit(target.slice)), item)
        elif not isinstance(target, ast.Name):
            raise Refusal(UNSUPPORTED)
        elif isinstance(old := self.names.get(target.id), Variable):
            self.builder.write(old, item)
        else:
            is_free = old is None or isinstance(old, tuple) or (is_plain(old) and type(old) is type(item))
            self.names[target.id] = item if is_free else self.builder.conform(item, old)

    def _AugAssign(self, node: ast.AugAssign) -> None:
        builder, name, item = self.builder, self.operator(node.op), self.visit(node.value)
        if isinstance(node.target, ast.Subscript):
            address = builder.offset(self.visit(node.target.value), self.visit(node.target.slice))
            return builder.store(address, builder.binary(name, builder.load(address), item), updates=True)
        total = self.names.get(getattr(node.target, "id", ""))
        if name == "add" and isinstance(total, Variable) and not total.holds.memory:
            return builder.write(total, item, "add")
        self.assign(node.target, builder.binary(name, self.visit(node.target), item))

    def _Return(self, node: ast.Return) -> bool:
        result = node.value and self.visit(node.value)
        self.builder.leave("return", ["routine"])
        self.returns.append((self.builder.steps, result))
        return True

    def _Break(self, node: ast.Break | ast.Continue) -> bool:
        self.builder.leave(word := type(node).__name__.lower(), _LOOP_KINDS)
        self.builder.steps.append(Step(word, None, ()))
        return True

    _Continue = _Break

    def changing(self, node: ast.stmt) -> tuple[dict[str, Any], Callable[[], None]]:
        """Put the names that a statement assigns in variables. Returns all names, and what to call after it."""
        made = [name for name in _assigned(node) if name in self.names and not isinstance(self.names[name], Variable)]
        names = self.names | {name: self.builder.variable(self.names[name]) for name in made}

        def finish() -> None:
            self.names = names | {name: self.builder.read(names[name]) for name in made}

        self.names = dict(names)
        return names, finish

    def _If(self, node: ast.If) -> bool:
        if is_plain(test := self.visit(node.test)):
            return self.block(node.body if test else node.orelse)
        builder, condition = self.builder, self.builder.cast(test, "bool")
        (before, finish), blocks, ends = self.changing(node), [], []
        for statements in node.body, node.orelse:
            self.names = dict(before)
            with builder.inside(Block("if", condition.varies)) as steps:
                ends += [] if self.block(statements) else [(steps, self.names)]
            blocks.append(steps)
        fresh = [name for name in _assigned(node) if name not in before and ends and all(name in n for _, n in ends)]
        merged = {name: builder.merge([(s, names[name]) for s, names in ends], condition.varies) for name in fresh}
        builder.steps.append(Step("if", None, (condition,), tuple(blocks)))
        finish()
        self.names |= {name: builder.current(variable) for name, variable in merged.items()}
        return not ends

    def _While(self, node: ast.While) -> bool:
        refuse_unless(not node.orelse, "a loop cannot have an else: set a flag")
        builder, (_, finish) = self.builder, self.changing(node)
        with builder.inside(block := Block("while")) as steps:
            condition = builder.cast(self.visit(node.test), "bool")
            with builder.inside(Block("if", condition.varies)):
                block.varies |= condition.varies
            steps.append(Step("if", None, (condition,), ([], [Step("break", None, ())])))
            self.block(node.body)
        builder.steps.append(Step("while", None, (), (steps,)))
        finish()
        return condition.constant is True and not any(isinstance(n, ast.Break) for n in ast.walk(node))

    def _For(self, node: ast.For) -> bool:
        builder, call = self.builder, node.iter
        loop = isinstance(call, ast.Call) and self.visit(call.func)
        if not (isinstance(call, ast.Call) and loop in _LOOPS and isinstance(node.target, ast.Name)) or node.orelse:
            raise Refusal("write `for name in range(…)`, or each, down, across or unrolled, with no else")
        kind, bounds = loop.__name__, [self.visit(bound) for bound in call.args]
        keywords = {keyword.arg: self.visit(keyword.value) for keyword in call.keywords}
        at_once, overlap = (
            whole_constant(keywords.pop(word, default) if kind in ("each", "across") else default, word)
            for word, default in [("at_once", 1), ("overlap", False)]
        )
        refuse_unless(at_once in (1, 4, 8, 16, 32, 64), "at_once must be 4, 8, 16, 32 or 64")
        most = 2 if kind in SHARED_LOOPS else 3
        refuse_unless(
            1 <= len(bounds) <= most and not keywords, f"{kind} takes a start, a stop{', a step' * (most - 2)}"
        )
        start, stop, step = [0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1][:3]
        refuse_unless(step != 0, "the step cannot be 0")
        self.names.pop(name := node.target.id, None)
        if kind == "unrolled":
            has_returned = False
            with builder.inside(Block(kind, steps=builder.steps)):
                for self.names[name] in range(*(whole_constant(bound, "each bound") for bound in bounds)):
                    if has_returned := self.block(node.body):
                        break
            return has_returned
        type = widest("int32", *map(type_of, (start, stop, step)))
        refuse_unless(not is_float(type), "a loop's bounds must be integers: convert them with int32()")
        ways = SHARED_LOOPS.get(kind, 0) & builder.axes
        builder.together(kind, ways)
        refuse_unless(
            not varies(start, stop) & ways, f"the bounds of {kind} must be the same for the lanes that share it"
        )
        refuse_unless(kind == "range" or builder.at_once == 1, f"{kind} cannot be inside a loop that is done at_once")
        limits = tuple(builder.cast(bound, type) for bound in (start, stop, step))
        _, finish = self.changing(node)
        block = Block(kind, ways | varies(*limits), *(() if builder.axes else (at_once, bool(overlap))))
        self.names[name] = index = Value(type, block.varies | BY_TURN * (block.at_once > 1))
        with builder.inside(block):
            self.block(node.body)
        builder.steps.append(Step("for", index, (*limits, kind, block), (block.steps,)))
        finish()
        return False
