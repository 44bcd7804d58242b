"""Local paths and fsspec URLs."""

import os
import re
from pathlib import Path
from typing import IO, Any

from pixmetrics.core.errors import PixmetricsError, UnreadableError, one_line


def is_url(location: str) -> bool:
    return "://" in location


def filesystem(url: str) -> tuple[Any, str]:
    import fsspec

    try:
        return fsspec.url_to_fs(url)  # type: ignore[no-any-return]
    except (ImportError, ValueError) as error:
        raise PixmetricsError(f"cannot open {public(url)}: {one_line(error)}") from error


def open_file(location: str) -> IO[bytes]:
    if not is_url(location):
        return Path(location).open("rb")
    store, path = filesystem(location)
    return store.open(path, "rb", block_size=4 << 20)  # type: ignore[no-any-return]


def fetch(location: str) -> Path | bytes:
    """An image for the decoder. A store that does not answer is no fault of the image, so that is not a row error."""
    if not is_url(location):
        return Path(location)
    store, key = filesystem(location)
    try:
        return store.cat_file(key)  # type: ignore[no-any-return]
    except FileNotFoundError:
        raise PixmetricsError("cannot be read: it is not in the store") from None
    except Exception as error:
        raise UnreadableError(public(f"{location}: {one_line(error)}")) from error


def public(text: str) -> str:
    """Text that is fit to store: URLs lose their passwords and signatures, and stray bytes become escapes."""
    if is_url(text):
        text = re.sub(r"(https?://[^\s?]*)\?[^\s'\"]*", r"\1", re.sub(r"://[^/\s]*:[^/\s]*@", "://", text))
    return text if text.isascii() else os.fsencode(text).decode(errors="backslashreplace")


def stamp(location: str, details: dict[str, Any] | None = None) -> tuple[int, str]:
    """A file's size, and what changes when it is rewritten. ``details`` are its entry in a store's listing."""
    if details is not None:
        versions = (
            details.get(key) for key in ("ETag", "etag", "blob_id", "md5Hash", "mtime", "LastModified", "Last-Modified")
        )
        return details["size"] or 0, str(next(filter(None, versions), ""))
    try:
        status = os.stat(location)  # noqa: PTH116 (this runs for millions of files)
    except OSError:
        return 0, "missing"
    return status.st_size, str(status.st_mtime_ns)
