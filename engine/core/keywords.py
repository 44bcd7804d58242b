"""A clear error for a mistyped keyword. Python itself suggests the right one only from version 3.13."""

import functools
import inspect
from typing import Any

from pixmetrics.core.options import unknown


def checking_keywords(public: Any) -> Any:
    """A function as the package exports it. Anything else is returned as it is."""
    if not inspect.isfunction(public):
        return public
    parameters = inspect.signature(public).parameters.values()
    names = [parameter.name for parameter in parameters if parameter.kind != parameter.VAR_POSITIONAL]

    @functools.wraps(public)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name in keywords:
            if name not in names:
                raise TypeError(f"{public.__name__}() got an {unknown('keyword', name, names)}")
        return public(*arguments, **keywords)

    checked.__module__ = "pixmetrics"  # where pickle finds it
    return checked
