"""Batched image metrics on the CPU and on CUDA. Start with :func:`score`."""

import sys

import lazy_loader

__version__ = "0.3.0"

# __init__.pyi lists the public names. Each is imported when first used, so that importing pixmetrics is quick.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    found = _load(name)
    from pixmetrics.core.keywords import checking_keywords

    globals()[name] = found = checking_keywords(found)
    return found


if "IPython" in sys.modules:
    from pixmetrics.tables.notebook import show_tables as _show_tables

    _show_tables()
