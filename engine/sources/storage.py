"""Local paths and fsspec URLs."""

import functools
import os
import re
import threading
from pathlib import Path
from typing import IO, Any, TypeAlias
from urllib.parse import unquote

from pixmetrics.core.errors import PixmetricsError, UnreadableError, one_line
from pixmetrics.sources import remote

Stamp: TypeAlias = tuple[int, str]
"""A file's size, and text that changes when it is rewritten. That is empty if a store does not say."""

_VERSIONS = "ETag", "etag", "blob_id", "md5Hash", "mtime", "LastModified", "Last-Modified", "CRC"
_MOST_FAILURES = 16  # in a row, after which it is the store that is at fault, and not the files
_failures = 0


def is_url(location: str) -> bool:
    return "://" in location


def filesystem(url: str) -> tuple[Any, str]:
    import fsspec

    try:
        return fsspec.url_to_fs(url)  # type: ignore[no-any-return]
    except (ImportError, ValueError) as error:
        raise PixmetricsError(f"cannot open {public(url)}: {one_line(error)}") from error


def _as_it_is_now(url: str) -> tuple[Any, str]:
    """Stores remember their listings for as long as the process lives."""
    store, path = filesystem(url)
    store.invalidate_cache()
    return store, path


def _links(url: str) -> tuple[str, str, str]:
    """The part of a chained URL that holds the path, as in ``simplecache::zip://a/b::file://c.zip``, and its sides."""
    found = re.fullmatch(r"((?:\w+::)*)(.*?)(::\w+(?::[/:].*)?)?", url, re.DOTALL)
    assert found
    return found[1], found[2], found[3] or ""


def _readable(name: str, link: str) -> str:
    return unquote(name, errors="surrogateescape") if link.startswith(("http://", "https://")) else name


def split_url(url: str) -> tuple[str, str]:
    """The folder and the name of a URL's file, as results show them."""
    before, link, after = _links(public(url))
    folder, _, name = link.rpartition("/")
    return f"{before}{folder}{'/' if folder.endswith(':/') else ''}{after}", _readable(name, link)


def open_file(location: str) -> IO[bytes]:
    if not is_url(location):
        return Path(location).open("rb")
    return remote.open_remote(*_as_it_is_now(location), lambda: cache_key(location))


def fetch(location: str) -> bytes:
    """A remote image. If it cannot be had that is its row's error, unless the store seems to be out of reach."""
    global _failures
    try:
        content = remote.retried(lambda: _content(location))
    except Exception as error:
        if not remote.is_lasting(error):
            _failures += 1
            if _failures >= _MOST_FAILURES:
                _failures = 0
                raise UnreadableError(public(f"{location}: {one_line(error)}")) from error
        cause = "it is not in the store" if remote.is_absent(error) else public(one_line(error))
        raise PixmetricsError(f"cannot be read: {cause}") from error
    _failures = 0
    return content


def _content(location: str) -> bytes:
    before, link, container = _links(location)
    if not container:
        store, path = filesystem(location)
        return store.cat_file(path)  # type: ignore[no-any-return]
    protocol, _, path = link.partition("://")
    store, lock = _container(f"{before}{protocol}://{container}", cache_key(container[2:].removeprefix("file://")))
    with lock:
        return store.cat_file(path)  # type: ignore[no-any-return]


@functools.lru_cache(4)
def _container(url: str, key: object) -> tuple[Any, threading.Lock]:
    """An archive that is read as a folder. fsspec would list it again for each file, and it has one file position."""
    return filesystem(url)[0], threading.Lock()


def public(text: str) -> str:
    """Text that is fit to store: URLs lose their passwords and signatures, and stray bytes become escapes."""
    if is_url(text):
        text = re.sub(r"(https?://[^\s?]*)\?[^\s'\"]*", r"\1", re.sub(r"://[^/\s]*:[^/\s]*@", "://", text))
    return text if text.isascii() else os.fsencode(text).decode(errors="backslashreplace")


def list_url(url: str) -> list[tuple[str, str, Stamp]] | Stamp:
    """The name, URL and stamp of each file below a folder, or the stamp of a single file. Or FileNotFoundError."""
    before, link, after = _links(url)
    store, path = _as_it_is_now(url)
    try:
        if not link.endswith("/") and (details := remote.retried(lambda: store.info(path)))["type"] != "directory":
            return _listed(details)
        # Where fsspec itself walks the folders, one that cannot be listed is by default left out in silence.
        is_walked = getattr(store, "_find", store.find).__module__ in ("fsspec.spec", "fsspec.asyn")
        entries = remote.retried(lambda: store.find(path, detail=True, **({"on_error": "raise"} if is_walked else {})))
    except Exception as error:
        if remote.is_absent(error):
            raise
        raise UnreadableError(public(f"cannot open {url}: {one_line(remote.cause_of(error))}")) from error
    folder = link if link.endswith("/") else f"{link}/"
    found = {name.removeprefix(path.rstrip("/")).lstrip("/"): entry for name, entry in entries.items()}
    return [(_readable(name, link), f"{before}{folder}{name}{after}", _listed(entry)) for name, entry in found.items()]


def _listed(details: dict[str, Any]) -> Stamp:
    return details["size"] or 0, str(next(filter(None, map(details.get, _VERSIONS)), ""))


def cache_key(location: str) -> object:
    """Equal for as long as what this process has read of a file still holds, and never if a store does not say."""
    found = stamp(location)
    return (found, os.getpid()) if found[1] else object()  # a fork would share the file's position


def stamp(location: str) -> Stamp:
    """As the file is now."""
    if is_url(location):
        store, path = _as_it_is_now(location)
        return _listed(remote.retried(lambda: store.info(path)))
    try:
        status = os.stat(location)  # noqa: PTH116 (this runs for millions of files)
    except OSError:
        return 0, "missing"
    # A copy can bring its size and time with it, but not its ctime. That also changes with each new hard link.
    return status.st_size, f"{status.st_mtime_ns} {status.st_ctime_ns if status.st_nlink == 1 else status.st_ino}"
