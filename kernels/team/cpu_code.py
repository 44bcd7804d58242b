"""A program's steps as LLVM's assembly language. A team is one lane, and a loop with ``at_once`` works on vectors."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from pixmetrics.kernels.team.building import Block
from pixmetrics.kernels.team.cpu_operations import Operand, Operations, scalar_type
from pixmetrics.kernels.team.program import Program, Step, Value, Variable, is_float


def assembly(program: Program, name: str) -> str:
    """A function that does tasks 0 … n − 1. It takes n, then the kernel's arguments with addresses as integers."""
    writer, (task, *parameters) = _Writer(), program.parameters
    declared = ["i64 %tasks"]
    for k, value in enumerate(parameters):
        declared.append(f"{'i64' if value.memory else scalar_type(value.type)} %a{k}")
        code = writer.emit(f"inttoptr i64 %a{k} to ptr") if value.memory else f"%a{k}"
        writer.values[value] = Operand(code, "ptr" if value.memory else value.type)
    writer.values[count := Value("int64")] = Operand("%tasks", "int64")
    zero, one = (Value("int64", constant=number) for number in (0, 1))
    writer.run([Step("for", task, (zero, count, one, "range", Block("range")), (program.steps,))])
    head = f"define void @{name}({', '.join(declared)}) nounwind {{"
    return "\n".join([head, *writer.stack, *writer.lines, "ret void\n}", *writer.declarations, "!0 = distinct !{}\n"])


def _all(steps: list[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from _all([*itertools.chain(*step.blocks)])


class _Writer(Operations):
    def __init__(self) -> None:
        super().__init__()
        self.values: dict[Any, Any] = {}  # for a variable, its slot; for a routine, the label after it
        self.totals: dict[Variable, Operand] = {}  # what vector loops have gathered for a variable, lane by lane
        self.loops: list[tuple[str, str]] = []  # where continue and break go
        self.width = 1

    def operand(self, item: Any) -> Any:
        if isinstance(item, Value):
            return self.values[item] if item.constant is None else self.constant(item.constant, item.type)
        return item

    def run(self, steps: list[Step]) -> None:
        for step in steps:
            operands = list(map(self.operand, step.operands))
            if method := getattr(self, f"_{step.operation}", None):
                result = method(step, *operands)
            else:
                result = self.operation(step.operation, step.result and step.result.type, *operands)
            if result:
                self.values[step.result] = result

    def label(self) -> str:
        return f"L{next(self.numbers)}"

    def jump(self, target: str, then: str = "", note: str = "") -> None:
        self.lines += [f"br label %{target}{note}", f"{then or self.label()}:"]

    def branch(self, condition: Operand, otherwise: str) -> None:
        then = self.label()
        self.lines += [f"br i1 {condition.code}, label %{then}, label %{otherwise}", f"{then}:"]

    def _if(self, step: Step, condition: Operand) -> None:
        otherwise, end = self.label(), self.label()
        self.branch(condition, otherwise)
        for block, after in zip(step.blocks, (otherwise, end), strict=True):
            self.run(block)
            self.jump(end, after)

    def _while(self, step: Step) -> None:
        self.loops.append((top := self.label(), end := self.label()))
        self.jump(top, top)
        self.run(step.blocks[0])
        self.jump(top, end)
        self.loops.pop()

    def _continue(self, step: Step) -> None:
        self.jump(self.loops[-1][0])

    def _break(self, step: Step) -> None:
        self.jump(self.loops[-1][1])

    def _routine(self, step: Step, block: Any) -> None:
        end = self.values[block] = self.label()
        self.run(step.blocks[0])
        self.jump(end, end)

    def _leave(self, step: Step, block: Any) -> None:
        self.jump(self.values[block])

    def _for(self, step: Step, start: Operand, stop: Operand, stride: Operand, kind: str, block: Block) -> None:
        counter = self.slot(start)
        self.put(counter, start)
        if block.at_once > 1:  # whole vectors first, and then single turns
            self.width, width = block.at_once, self.constant(block.at_once, stop.type)
            last = self.operation("sub", stop.type, stop, width)  # where the last vector can start
            limit = self.operation("add", stop.type, last, stride)
            if block.overlaps:
                limit = self.operation("select", stop.type, self.operation("le", "bool", start, last), stop, start)
            self._turns(step, counter, limit, width, last=last if block.overlaps else None)
            self.width = 1
            self._turns(step, counter, stop, stride, hints=['!"llvm.loop.isvectorized", i32 1', _NO_UNROLLING])
        elif kind != "range" and not any(inner.operation in _SERIAL for inner in _all(step.blocks[0])):
            self.is_independent = True  # so LLVM may find a way to vectorise it
            self._turns(step, counter, stop, stride, hints=['!"llvm.loop.parallel_accesses", !0', _NO_UNROLLING])
            self.is_independent = False
        else:
            self._turns(step, counter, stop, stride)

    def _turns(
        self,
        step: Step,
        counter: Operand,
        stop: Operand,
        stride: Operand,
        last: Operand | None = None,
        hints: Sequence[str] = (),
    ) -> None:
        width = step.operands[-1].at_once if not hints else 1
        top, latch, end = self.label(), self.label(), self.label()
        self.jump(top, top)
        index, zero = self.get(counter), self.constant(0, stop.type)
        rises, is_below, falls, is_above = (
            self.operation(relation, "bool", *pair) for relation, pair in
            [("gt", (stride, zero)), ("lt", (index, stop)), ("lt", (stride, zero)), ("gt", (index, stop))]
        )  # fmt: skip
        self.branch(
            self.operation("select", "bool", rises, is_below, self.operation("and_", "bool", falls, is_above)), end
        )
        self.values[step.result] = (self.operation("min", index.type, index, last) if last else index)._replace(
            width=width, is_run=width > 1
        )
        self.loops.append((latch, end))
        self.run(step.blocks[0])
        self.loops.pop()
        self.jump(latch, latch)
        self.put(counter, self.operation("add", index.type, index, stride))
        node = f"!{next(self.numbers)}"
        self.declarations[f"{node} = distinct !{{{', '.join([node, *(f'!{{{hint}}}' for hint in hints)])}}}"] = None
        self.jump(top, end, f", !llvm.loop {node}")

    def _variable(self, step: Step, variable: Variable) -> None:
        like = Operand("", "ptr" if variable.holds.memory else variable.holds.type)
        self.values[variable] = self.slot(like._replace(width=self.width))
        if variable.gathered:
            self.totals[variable] = self.slot(like._replace(width=variable.gathered[1]))

    def _read(self, step: Step, variable: Variable) -> Operand:
        value = self.get(self.values[variable])
        return self.reduce(variable.gathered[0], value, self.get(self.totals[variable])) if variable.gathered else value

    def _write(self, step: Step, variable: Variable, value: Operand) -> None:
        self.put(self.values[variable], value)
        if variable.gathered:
            nothing = self.constant(-0.0 if is_float(value.type) else 0, value.type)
            self.put(self.totals[variable], nothing if variable.gathered[0] == "add" else value)

    def _accumulate(self, step: Step, variable: Variable, value: Operand, combine: str) -> None:
        if variable.gathered and variable.gathered[0] != combine:
            return self._write(step, variable, self.operation(combine, value.type, self._read(step, variable), value))
        slot = self.totals[variable] if self.width > 1 and variable.gathered else self.values[variable]
        self.put(slot, self.operation("gather" if combine == "add" else combine, value.type, self.get(slot), value))


_SERIAL = ("for", "while", "atomic_add", "atomic_min")
_NO_UNROLLING = '!"llvm.loop.unroll.disable"'
