"""Blocks, variables and memory, with the rules that keep a team's lanes from racing or waiting for ever."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pixmetrics.kernels.team.arithmetic import Arithmetic, type_of, varies
from pixmetrics.kernels.team.program import (
    BY_COLUMN, BY_LANE, BY_ROW, BY_TURN, PARTIAL, UNKNOWN, Program, Step, Value, Variable, is_float, is_whole,
    refuse_unless, widest,
)  # fmt: skip

SHARED_LOOPS = {"each": BY_LANE, "down": BY_ROW, "across": BY_COLUMN}


@dataclass(eq=False)
class Block:
    kind: str  # "if", "while", "routine", or the function that a for loop calls
    varies: int = 0  # the ways in which lanes differ in running it
    at_once: int = 1
    overlaps: bool = False
    steps: list[Step] = field(default_factory=list)
    needs: int = 0  # the ways in which they must not differ, for what it holds


class Builder(Arithmetic):
    """Builds the program of a team that has this many rows and columns of lanes."""

    def __init__(self, parameters: list[Value], rows: int, columns: int) -> None:
        self.program = Program(parameters)
        self.rows, self.columns = rows, columns
        self.axes = BY_ROW * (rows > 1) | BY_COLUMN * (columns > 1)
        self.steps = self.program.steps
        self.blocks: list[Block] = []

    @property
    def at_once(self) -> int:
        return max((block.at_once for block in self.blocks), default=1)

    @property
    def overlaps(self) -> bool:
        return any(block.overlaps for block in self.blocks)

    @property
    def control(self) -> int:
        """The ways in which lanes differ in reaching this step."""
        return _union(self.blocks)

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[list[Step]]:
        refuse_unless(
            not block.varies & BY_TURN,
            "turns that are done at_once cannot branch: choose with `a if condition else b`, or drop at_once",
        )
        outer, self.steps = self.steps, block.steps
        self.blocks.append(block)
        yield block.steps
        self.blocks.pop()
        self.steps = outer

    def together(self, name: str, ways: int = BY_LANE) -> None:
        """Note a step that all lanes must reach, or all of one row or column."""
        refuse_unless(
            not self.control & ways & self.axes,
            f"only some lanes reach this {name}: move it out of each, down, across and of what depends on the lane",
        )
        for block in self.blocks:
            block.needs |= ways & self.axes

    def leave(self, word: str, kinds: Sequence[str]) -> Block:
        """Check a jump out of the innermost block of one of these kinds, and return that block."""
        depth = max(k for k, block in enumerate(self.blocks) if block.kind in kinds)
        target, left = self.blocks[depth], self.blocks[depth + (word == "continue") :]
        cure = "use a plain range, or put the rest under an if"
        for block in left:
            refuse_unless(
                block.kind not in SHARED_LOOPS, f"{word} would stop only one lane's share of this loop: {cure}"
            )
        is_fixed = target.kind == "unrolled" or (target.at_once > 1 and word == "continue")
        refuse_unless(not is_fixed, f"{word} cannot be used in a loop that is unrolled or done at_once: {cure}")
        ways = _union(self.blocks[depth + 1 :])
        is_safe = word != "break" or not ways & target.needs
        refuse_unless(is_safe, "only some lanes leave this loop, and the others would wait for them: use team_max")
        target.varies |= ways
        return target

    def variable(self, first: Any) -> Variable:
        value = first if isinstance(first, Value) else self.cast(first, type_of(first))
        variable = self._declare(value)
        self.steps.append(Step("write", None, (variable, value)))
        return variable

    def _declare(self, like: Value) -> Variable:
        in_vector = self.at_once > 1
        refuse_unless(
            not (in_vector and like.memory), "turns that are done at_once cannot move a pointer: use an index"
        )
        variable = Variable(Value(like.type, like.varies, memory=like.memory), len(self.blocks), in_vector)
        self.steps.append(Step("variable", None, (variable,)))
        return variable

    def read(self, variable: Variable) -> Value:
        refuse_unless(variable.in_vector or not (variable.gathered and self.at_once > 1), _ONLY_TOTALS)
        value = replace(variable.holds, varies=variable.holds.varies | BY_TURN * variable.in_vector)
        self.steps.append(Step("read", value, (variable,)))
        return value

    def write(self, variable: Variable, item: Any, combine: str = "") -> None:
        """Replace a variable's value, or combine it with ``item`` by add, min or max, in any order."""
        value, held, since = self.conform(item, variable.holds), variable.holds, self.blocks[variable.depth :]
        if self.at_once > 1 and not variable.in_vector:
            refuse_unless(combine and variable.gathered in (None, (combine, self.at_once)), _ONLY_TOTALS)
            refuse_unless(combine != "add" or not self.overlaps, _REPEATED)
            variable.gathered = combine, self.at_once
        is_share = combine and any(SHARED_LOOPS.get(block.kind, 0) & self.axes for block in since)
        before = held.varies if combine or _union(since) else 0
        held.varies = (before | value.varies | _union(since) | PARTIAL * bool(is_share)) & ~BY_TURN
        held.memory |= value.memory
        self.steps.append(
            Step("accumulate" if combine else "write", None, (variable, value, combine)[: 3 if combine else 2])
        )

    def conform(self, item: Any, like: Any) -> Value:
        """``item`` in the type of a name's earlier value."""
        old, new = type_of(like), type_of(item)
        if getattr(like, "memory", None) or getattr(item, "memory", None):
            is_alike = UNKNOWN in (old, new) or (old == new and all(getattr(i, "memory", None) for i in (like, item)))
            refuse_unless(is_alike, "a name cannot hold both an array and something of another type: use two names")
            return item  # type: ignore[no-any-return]
        fits = widest(old, new) in (old, UNKNOWN) or (type(item) is int and old != "bool")
        refuse_unless(
            fits, f"a name keeps the type of its first value, {old}: start it as {new}(…), or use {old}(…) here"
        )
        return self.cast(item, old)

    def merge(self, ends: list[tuple[list[Step], Any]], ways: int) -> Any:
        """Variables for what each of several blocks ends with. Read them after the step that holds those blocks."""
        items = [item for _, item in ends]
        if any(isinstance(item, tuple) for item in items):
            is_alike = all(isinstance(item, tuple) and len(item) == len(items[0]) for item in items)
            refuse_unless(is_alike, "every path must give the same number of values")
            return tuple(self.merge([(steps, item[k]) for steps, item in ends], ways) for k in range(len(items[0])))
        memory = frozenset().union(*(getattr(item, "memory", ()) for item in items))
        like = Value(widest(*map(type_of, items)), ways | varies(*items), memory=memory)
        variable, outer = self._declare(like), self.steps
        for self.steps, item in ends:
            self.steps.append(Step("write", None, (variable, self.conform(item, like))))
        self.steps = outer
        return variable

    def choose(self, condition: Value, ends: list[tuple[list[Step], Any]]) -> Any:
        """``a if condition else b``, from the steps and the value of each side."""
        risky = ("load", "store", "quotient", "remainder", "atomic_add", "atomic_min", "team")
        is_safe = not any(step.blocks or step.operation in risky for steps, _ in ends for step in steps)
        if is_safe and not any(isinstance(item, tuple) or getattr(item, "memory", None) for _, item in ends):
            self.steps += [step for steps, _ in ends for step in steps]
            return self.select(condition, ends[0][1], ends[1][1])
        refuse_unless(
            not condition.varies & BY_TURN,
            "turns that are done at_once work out both sides: read arrays before choosing",
        )
        merged = self.merge(ends, condition.varies)
        self.steps.append(Step("if", None, (condition,), (ends[0][0], ends[1][0])))
        return self.current(merged)

    def current(self, item: Any) -> Any:
        if isinstance(item, tuple):
            return tuple(map(self.current, item))
        return self.read(item) if isinstance(item, Variable) else item

    def load(self, address: Value) -> Value:
        value = self.step("load", address.type, address)
        value.varies |= self.axes * ("private" in address.memory)
        return value

    def store(self, address: Value, item: Any, *, updates: bool = False) -> None:
        kind = type_of(item)
        refuse_unless(
            not (is_float(kind) and is_whole(address.type)), f"this array holds {address.type}: convert to it"
        )
        refuse_unless(not (updates and self.overlaps), _REPEATED)
        if "private" not in address.memory:
            chosen = _union([block for block in self.blocks if block.kind not in SHARED_LOOPS])
            crowd = self.axes & ~address.varies & ~chosen
            refuse_unless(
                not crowd & (BY_LANE if updates else varies(item)),
                "many lanes would write to this one place: use atomic_add, or team_sum and then `if lane() == 0`",
            )
            is_whole_total = address.varies or not varies(item) & PARTIAL
            refuse_unless(
                is_whole_total, "this is only one lane's share: combine them with team_sum, team_min or team_max"
            )
        self.program.written |= address.memory
        self.steps.append(Step("store", None, (address, self.cast(item, address.type))))


_REPEATED = "overlap repeats some turns, which would then count twice: drop it"
_ONLY_TOTALS = "turns that are done at_once can change an earlier name only as a total, by one of +=, min and max"


def _union(blocks: Sequence[Block]) -> int:
    ways = 0
    for block in blocks:
        ways |= block.varies
    return ways
