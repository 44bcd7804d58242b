"""Columns' names, however they are spelled."""

import functools
import re
import unicodedata
from collections.abc import Collection

# Of a column that names the images, by preference.
KEYS = ("id", "file_name", "file", "path", "file_path", "image", "image_id", "image_name", "image_path", "name")


def alike(names: Collection[str], name: str) -> list[str]:
    """Those that differ from ``name`` at most in case, spaces, dashes and underscores."""
    plain = _plain(name)
    return [other for other in names if _plain(other) == plain]


@functools.lru_cache(1 << 14)
def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name)).casefold()
