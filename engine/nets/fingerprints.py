"""A hash of a user's generator, by which stored work knows whether it has changed."""

import contextlib
import functools
import hashlib
import inspect
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import numpy as np
import torch


def fingerprint(generator: Any) -> str:
    """Of a module's layers and weights, or of a callable's source and the modules, arrays and numbers that it holds."""
    digest = hashlib.sha256()
    for content in _contents(generator, {}, {getattr(getattr(generator, "func", generator), "__module__", None)}):
        digest.update(content)
    return digest.hexdigest()


def _contents(value: Any, seen: dict[int, Any], homes: set[str | None]) -> Iterator[Any]:
    """Functions and objects are followed only within ``homes``, since a library's hold caches that come and go."""
    held: list[Any] = []
    if value is None or isinstance(value, str | bytes | int | float | np.number | PurePath):
        yield repr(value).encode()
    elif isinstance(value, torch.Tensor):
        yield value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy()
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield value.tobytes()
    elif id(value) in seen:
        return
    elif isinstance(value, torch.nn.Module):
        yield repr(value).encode()
        held = [tensor for tensor in value.state_dict().values() if isinstance(tensor, torch.Tensor)]
    elif isinstance(value, list | tuple | dict):
        held = list(value.items() if isinstance(value, dict) else value)
    elif isinstance(value, functools.partial):
        held = [value.func, value.args, value.keywords]
    elif inspect.ismethod(value):
        held = [value.__func__, value.__self__]
    elif getattr(value, "__module__", "") not in homes or inspect.isclass(value):
        yield getattr(value, "__qualname__", type(value).__qualname__).encode()
        held = [part for part in getattr(value, "__dict__", {}).values() if isinstance(part, torch.nn.Module)]
    elif inspect.isfunction(value := inspect.unwrap(value)):
        held = [_source(value), value.__defaults__, value.__kwdefaults__]
        outer = inspect.getclosurevars(value)
        held += sorted({**outer.globals, **outer.nonlocals}.items())
    else:
        held = [inspect.getattr_static(value, "__call__", None), getattr(value, "__dict__", None)]
    seen[id(value)] = value  # which is kept, so that nothing else can take its id
    for part in held:
        yield from _contents(part, seen, homes)


def _source(function: Any) -> Any:
    """At a prompt a function has none, so its instructions stand in."""
    with contextlib.suppress(OSError):
        return inspect.getsource(function)
    return function.__code__.co_code, function.__code__.co_names, function.__code__.co_consts
