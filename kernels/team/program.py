"""A kernel as a list of typed steps. Both devices compile these same steps, so they cannot read it differently."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

TYPES = ("bool", "uint8", "uint16", "int32", "int64", "float32", "float64")  # from the narrowest to the widest
UNKNOWN = "?"  # the type of what is read through a plain Pointer, until a launch tells

# The ways in which a value can vary within a team.
BY_ROW, BY_COLUMN = 1, 2
BY_LANE = BY_ROW | BY_COLUMN
BY_TURN = 4  # between the turns that a CPU does at once
PARTIAL = 8  # it is one lane's share of a total


class Refusal(Exception):
    """Something that the language does not allow, and the cure."""


def refuse_unless(condition: object, message: str) -> None:
    if not condition:
        raise Refusal(message)


@dataclass(eq=False, slots=True)
class Value:
    """A number, or with ``memory`` the address of one."""

    type: str
    varies: int = 0
    constant: Any = None
    memory: frozenset[int | str] = frozenset()  # what it may point into: parameters by number, "shared" or "private"


@dataclass(eq=False, slots=True)
class Variable:
    """Holds a name's value while a loop or a branch may change it."""

    holds: Value
    depth: int  # how many blocks were open when it was made
    in_vector: bool = False
    gathered: tuple[str, int] | None = None  # the operation and the width, if a vector loop accumulates into it


class Step(NamedTuple):
    """One operation. Loops and branches have blocks of further steps."""

    operation: str
    result: Any
    operands: tuple[Any, ...]
    blocks: tuple[list["Step"], ...] = ()


@dataclass
class Program:
    parameters: list[Value]  # the task's number comes first
    steps: list[Step] = field(default_factory=list)
    written: set[int | str] = field(default_factory=set)  # the memory that it stores to
    shared_bytes: int = 0


def is_float(type: str) -> bool:
    return type.startswith("float")


def is_whole(type: str) -> bool:
    return type != UNKNOWN and not is_float(type)


def widest(*types: str) -> str:
    return UNKNOWN if UNKNOWN in types else max(types, key=TYPES.index)
