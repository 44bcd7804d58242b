"""A hash of a user's own model, which changes with its weights, its settings and its code."""

import dataclasses
import enum
import functools
import hashlib
import sys
import types
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import numpy as np
import torch

_LIBRARIES = {"torch", "torchvision", "timm", "transformers", "diffusers", "numpy", *sys.stdlib_module_names}
_PLAIN = int | float | complex | str | bytes | slice | range | enum.Enum | PurePath | np.generic | torch.dtype | None


def fingerprint(model: object) -> str:
    """It is the same in every process, on any device and in either mode of training."""
    digest = hashlib.sha256()
    for part in _parts(model, {}):
        digest.update(repr(part).encode() if not isinstance(part, np.ndarray) else part.data)
    return digest.hexdigest()


def _parts(value: Any, seen: dict[int, object]) -> Iterator[object]:
    if isinstance(value, _PLAIN):
        yield value
    elif isinstance(value, torch.Tensor):
        yield value.dtype, tuple(value.shape)
        yield value.detach().cpu().to_dense().contiguous().view(-1).view(torch.uint8).numpy()
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield from (value.dtype, value.shape, np.ascontiguousarray(value))
    elif isinstance(value, set | frozenset):
        yield sorted(map(fingerprint, value))
    elif isinstance(value, tuple) or id(value) not in seen:  # whether equal tuples are one object is chance
        seen[id(value)] = value
        members = _members(value)
        yield len(members)
        for member in members:
            yield from _parts(member, seen)


def _members(value: Any) -> list[Any]:
    """What decides how ``value`` behaves. A library's classes and functions are known by their names alone."""
    if isinstance(value, dict | list | tuple | np.ndarray):
        return list(value.items() if isinstance(value, dict) else value)
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, types.ModuleType):
        return [value.__name__]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.MethodType | staticmethod | classmethod | property):
        return [getattr(value, name, None) for name in ("__func__", "__self__", "fget")]
    if hasattr(value, "__qualname__") and _is_from_a_library(value):
        return [value.__qualname__]
    if isinstance(value, type):
        own = {name: v for name, v in vars(value).items() if name == "__call__" or not name.startswith("__")}
        return [own, value.__bases__]
    if isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, _named_by(value)]
    if isinstance(value, torch.jit.ScriptModule):
        return [getattr(value, "code", ""), list(value.children()), value.state_dict()]
    is_setting = callable(value) or dataclasses.is_dataclass(value) or type(value).__name__.endswith("Namespace")
    state = getattr(value, "__dict__", {}) if is_setting or not _is_from_a_library(type(value)) else {}
    return [type(value), {name: member for name, member in state.items() if name != "training"}]


def _is_from_a_library(value: Any) -> bool:
    return (getattr(value, "__module__", None) or "builtins").partition(".")[0] in _LIBRARIES


def _named_by(function: types.FunctionType) -> list[Any]:
    """The constants and helpers that a function reads, from its own file and from those that it imports."""
    names, codes = set[str](), [function.__code__]
    for code in codes:
        names.update(code.co_names)
        codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
    modules = [module for name in sorted(names) if type(module := function.__globals__.get(name)) is types.ModuleType]
    spaces = [function.__globals__, *(vars(m) for m in modules if m.__name__.partition(".")[0] not in _LIBRARIES)]
    is_installed = {"site-packages", "dist-packages"} & {*PurePath(function.__code__.co_filename).parts}
    found = [space[name] for space in spaces for name in sorted(names & space.keys()) if not name.startswith("__")]
    return [value for value in found if callable(value) or not is_installed]  # a package's other globals are caches
