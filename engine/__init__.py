"""Batched image metrics on the CPU and on CUDA. Start with :func:`score`."""

import sys

import lazy_loader

__version__ = "0.3.0"

# __init__.pyi lists the public names. Each is imported when first used, so that importing pixmetrics is quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

if "IPython" in sys.modules:
    from pixmetrics.tables.notebook import show_tables as _show_tables

    _show_tables()
