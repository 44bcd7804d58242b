"""Local paths and fsspec URLs."""

import os
import re
from pathlib import Path
from typing import IO, Any, TypeAlias

from pixmetrics.core.errors import PixmetricsError, UnreadableError, one_line

Stamp: TypeAlias = tuple[int, str]
"""A file's size, and text that changes when it is rewritten. That is empty if a store does not say."""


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


def list_url(url: str) -> list[tuple[str, str, Stamp]] | Stamp:
    """The name, URL and stamp of each file below a folder, or the stamp of a single file. Or FileNotFoundError."""
    store, path = filesystem(url)
    try:
        details = {"type": "directory"} if url.endswith("/") else store.info(path)
        if details["type"] != "directory":
            return _listed(details)
        found = {
            name.removeprefix(path.rstrip("/")).lstrip("/"): e for name, e in store.find(path, detail=True).items()
        }
    except FileNotFoundError:
        raise
    except Exception as error:
        raise PixmetricsError(public(f"cannot open {url}: {one_line(error)}")) from error
    return [(name, f"{url.rstrip('/')}/{name}", _listed(entry)) for name, entry in found.items()]


def _listed(details: dict[str, Any]) -> Stamp:
    keys = "ETag", "etag", "blob_id", "md5Hash", "mtime", "LastModified", "Last-Modified"
    return details["size"] or 0, str(next(filter(None, map(details.get, keys)), ""))


def stamp(location: str) -> Stamp:
    """As the file is now."""
    if is_url(location):
        store, path = filesystem(location)
        return _listed(store.info(path))
    try:
        status = os.stat(location)  # noqa: PTH116 (this runs for millions of files)
    except OSError:
        return 0, "missing"
    # A copy can bring its size and time with it, but not its ctime. That also changes with each new hard link.
    return status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns if status.st_nlink == 1 else status.st_ino}"
