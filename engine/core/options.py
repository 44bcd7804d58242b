"""Options are fields of frozen dataclasses. This reads users' values into them, from Python or from text."""

import dataclasses
import difflib
import math
import operator
import os
import pkgutil
import types
import typing
from collections.abc import Collection, Mapping
from typing import Any, Literal, TypeVar

from pixmetrics.core.errors import PixmetricsError

T = TypeVar("T")


def option(default: T, description: str) -> T:
    """A dataclass field with the description that ``pixmetrics info`` shows."""
    return dataclasses.field(default=default, metadata={"description": description})


def unknown(kind: str, name: object, known: Collection[str]) -> PixmetricsError:
    close = difflib.get_close_matches(str(name), known, 1)
    cure = f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}" if known else "there are none"
    return PixmetricsError(f"unknown {kind} {name!r}: {cure}")


def imported(kind: str, name: Any) -> Any:
    """What ``module:name`` stands for. Anything but text stands for itself."""
    try:
        return pkgutil.resolve_name(name) if isinstance(name, str) else name
    except (ImportError, AttributeError, ValueError) as error:
        raise PixmetricsError(f"cannot import the {kind} {name}: {error}. Is it on PYTHONPATH?") from error


def build(group: str, options: type[T], values: Mapping[str, Any]) -> T:
    hints = typing.get_type_hints(options)
    for name in values.keys() - hints:
        raise unknown(f"{group} option", name, hints)
    return options(**{name: convert(f"{group}.{name}", hints[name], value) for name, value in values.items()})


def convert(name: str, hint: Any, value: Any) -> Any:
    try:
        return _convert(hint, value)
    except (TypeError, ValueError):
        raise PixmetricsError(f"{name} must be {_describe(hint)}, not {value!r}") from None


def _convert(hint: Any, value: Any) -> Any:
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        return None if str(value).lower() == "none" else _convert(members[0], value)
    if origin is tuple:
        items = value.strip("()[]").split(",") if isinstance(value, str) else value
        return tuple(_convert(member, item) for member, item in zip(members, items, strict=True))
    if origin is Literal:
        return members[members.index(value)]
    if hint is bool:
        return bool(["false", "true"].index(str(value).lower()))
    if hint is str:
        return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
    if hint is int:
        return int(value) if isinstance(value, str) else operator.index(value)
    if hint is float and not math.isfinite(value := float(value)):
        raise ValueError
    return value


def _describe(hint: Any) -> str:
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if origin is Literal:
        return " or ".join(map(str, members))
    if members:
        return f"{len(members)} numbers with a comma between" if origin is tuple else _describe(members[0])
    return {int: "a whole number", bool: "true or false"}.get(hint, "a number")
