"""Digests of what images hold, by which a file that was only touched or copied is told from one that has changed."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import xxhash

from pixmetrics.core.errors import PixmetricsError
from pixmetrics.results.manifest import Segment, digest
from pixmetrics.results.parts import checksum_of
from pixmetrics.sources.base import Bookmark, Reading, Source, rows_of
from pixmetrics.sources.files import Files, load
from pixmetrics.sources.rows import CodeBlock, Encoded, Pixels, Rows
from pixmetrics.sources.storage import Stamp

MISSING = "0 missing"


def as_text(stamp: Stamp) -> str:
    return f"{stamp[0]} {stamp[1]}"


def is_unchanged(stored: str | None, now: str) -> bool:
    """Whether stamps show that nothing has changed. Those of a store that gives no version never do."""
    return stored == now and not now.endswith(" ")


def stamps_of(source: Source, segment: Segment) -> list[str]:
    """Of a segment's items, as they are now."""
    if isinstance(source, Files):
        return [as_text(source.stamp(name)) for name in segment.names or ()]
    return [as_text(source.identity())]


def digest_of(content: bytes | Path) -> str:
    return digest(content) if isinstance(content, bytes) else checksum_of(content)


def file_digest(location: str) -> str | None:
    """None if it cannot be read."""
    try:
        return digest_of(load(location))
    except (OSError, PixmetricsError):
        return None


def item_digest(source: Source, segment: Segment, item: int, reading: Reading) -> str | None:
    """Of one of a segment's items, which is read but not decoded."""
    if isinstance(source, Files) and segment.names:
        return file_digest(source.locate(segment.names[item]))
    hasher = RowHasher()
    for _ in hasher.hashing(rows_of(source, segment.start, segment.stop, Bookmark(*segment.mark), reading)):
        pass
    return hasher.digest()


class RowHasher:
    """Of a shard's rows: their ids, kept columns and images. How they are batched makes no difference."""

    def __init__(self) -> None:
        self._ids, self._kept, self._images = (xxhash.xxh3_64() for _ in range(3))

    def hashing(self, stream: Iterable[Rows]) -> Iterator[Rows]:
        for rows in stream:
            self._ids.update("\0".join([*rows.ids, ""]).encode(errors="surrogatepass"))
            if rows.carried is not None and len(rows):
                values = zip(*(column.to_pylist() for column in rows.carried.columns), strict=True)
                self._kept.update("".join(map(ascii, values)).encode())
            for piece in rows.images:
                if isinstance(piece, Pixels):
                    self._images.update(np.ravel(piece.array, "K").data.cast("B"))
                elif isinstance(piece, CodeBlock):
                    edition = piece.generator.edition.encode()
                    self._images.update(b"".join(edition + code.tobytes() for code in piece.codes))
                elif isinstance(piece, Encoded) and isinstance(piece.content, bytes):
                    self._images.update(piece.content)
                elif isinstance(piece, Encoded):  # where a row points to: that file has a digest of its own
                    self._images.update(ascii(piece.content).encode())
            yield rows

    def digest(self) -> str:
        return digest(self._ids.digest() + self._kept.digest() + self._images.digest())
