"""Reading from stores that fail now and then, and from servers that cannot send part of a file."""

import functools
import io
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, TypeVar

T = TypeVar("T")

BLOCK = 4 << 20
WAITS = (0.25, 1, 4)  # seconds, before each further try


def cause_of(error: BaseException) -> BaseException:
    """fsspec reports any fault of an HTTP server as a missing file."""
    is_disguised = isinstance(error, FileNotFoundError) and "aiohttp" in type(error.__cause__).__module__
    is_disguised |= isinstance(error, FileNotFoundError) and isinstance(error.__cause__, TimeoutError)
    return error.__cause__ if is_disguised and error.__cause__ else error


def is_absent(error: BaseException) -> bool:
    cause = cause_of(error)
    return isinstance(cause, FileNotFoundError) or getattr(cause, "status", None) in (404, 410)


def is_lasting(error: BaseException) -> bool:
    """Whether asking again would get the same answer."""
    cause = cause_of(error)
    if isinstance(status := getattr(cause, "status", None), int):
        return 400 <= status < 500 and status not in (408, 429)
    return isinstance(cause, FileNotFoundError | PermissionError | IsADirectoryError | KeyError | ValueError)


def retried(request: Callable[[], T]) -> T:
    for wait in WAITS:
        try:
            return request()
        except Exception as error:
            if is_lasting(error):
                raise
        time.sleep(wait)
    return request()


def open_stream(store: Any, path: str) -> IO[bytes]:
    """A file to be read from start to end."""
    return store.open(path, "rb", block_size=0 if _is_http(store) else BLOCK)  # type: ignore[no-any-return]


def open_remote(store: Any, path: str, cache_key: Callable[[], object]) -> IO[bytes]:
    """A file that can be read at any place. If the server has no ranges, it is a temporary copy."""
    file = retried(lambda: store.open(path, "rb", block_size=BLOCK))
    if _is_http(store) and not retried(lambda: _has_ranges(file)):
        file.close()
        return Path(_copy(store, path, cache_key()).name, "copy").open("rb")
    return io.BufferedReader(_Retrying(file, store))


def _is_http(store: Any) -> bool:
    return "http" in store.protocol


def _has_ranges(file: Any) -> bool:
    try:
        file.seek(max(file.size - 1, 0))
        file.read(1)
    except (TypeError, ValueError):  # it has no size, or it cannot seek
        return False
    return True


@functools.lru_cache(2)
def _copy(store: Any, path: str, key: object) -> tempfile.TemporaryDirectory[str]:
    """The folder is deleted once it is out of this cache."""
    folder = tempfile.TemporaryDirectory(prefix="pixmetrics-", ignore_cleanup_errors=True)

    def download() -> None:
        with open_stream(store, path) as source, Path(folder.name, "copy").open("wb") as target:
            shutil.copyfileobj(source, target, BLOCK)

    retried(download)
    return folder


class _Retrying(io.RawIOBase):
    """A remote file whose reads are tried again."""

    def __init__(self, file: IO[bytes], store: Any) -> None:
        self._file, self._position = file, 0
        self._store = store  # an archive that serves as a store closes once nothing refers to it

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._file.seek(self._position)
        self._position = self._file.seek(offset, whence)
        return self._position

    def readinto(self, buffer: Any) -> int:
        def read() -> bytes:
            self._file.seek(self._position)
            return self._file.read(len(buffer))

        data = retried(read)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()
