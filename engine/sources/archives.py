"""What tars and zips share. Members beside an image, such as 001.cls beside 001.jpg, are its columns."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from pixmetrics.core.errors import require
from pixmetrics.core.text import warn
from pixmetrics.sources.base import READ_ROWS, Bookmark, Reading, RowCount
from pixmetrics.sources.folders import IMAGE_SUFFIXES, TABLE_SUFFIXES, is_hidden
from pixmetrics.sources.rows import Encoded, Failure, Rows
from pixmetrics.sources.shards import READ_BYTES, NamedShard, has_repeats
from pixmetrics.sources.storage import public

_ARCHIVE_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst", ".zip", ".7z", ".rar")
# Windows's for central Europe, Cyrillic, Japanese, simplified and traditional Chinese, and Korean.
_OTHER_PAGES = ("cp852", "cp866", "cp932", "gbk", "cp950", "cp949")
# Symbols, three accents in a row or two alone, a capital within a word, or what Japanese kana become.
_NOT_WESTERN = re.compile(r"[^\0-\x7fÀ-ÿº°]|[À-ÿ]{3}|(?<![A-Za-z])[À-ÿ]{2}(?![A-Za-z])|[a-z][À-Þ]|â.â")
_LARGEST_MEMBER = 2 << 30


class Member(NamedTuple):
    """An image of an archive."""

    name: str
    content: bytes | Failure
    beside: list[bytes | None]  # for each column to keep


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES) and not is_hidden(name)


def row_id(name: str) -> str:
    return public(name.removeprefix("./"))


def too_large(size: int) -> Failure | None:
    """A member is held whole, and a small archive can unpack to any size."""
    return Failure("it is over 2 GB, the limit within an archive: unpack it") if size > _LARGEST_MEMBER else None


def partner(image: str, column: str, names: Container[str]) -> str | None:
    """The member that holds an image's column: for ``a.b.png``, ``a.b.png.cls``, else ``a.b.cls``, else ``a.cls``."""
    stem = image
    while f"{stem}.{column}" not in names:
        if "." not in stem.rpartition("/")[2]:
            return None
        stem = stem.rpartition(".")[0]
    return f"{stem}.{column}"


def readable(names: Sequence[bytes | str], *western_pages: str) -> list[str]:
    """Bytes are names whose encoding is not stated. Those that are not UTF-8 are taken to share a code page."""
    texts = [name if isinstance(name, str) else name.decode(errors="surrogateescape") for name in names]
    unstated = {row: name for row, name in enumerate(names) if isinstance(name, bytes) and not name.isascii()}
    if legacy := {row: name for row, name in unstated.items() if is_garbled(texts[row])}:
        page = _code_page(b"\n".join(legacy.values()), ("cp850", *western_pages))
        if len(b"\xc3\xa8".decode(page, "replace")) == 1:  # a pair of bytes in such a page can be UTF-8 by chance
            legacy |= {row: name for row, name in unstated.items() if max(texts[row]) < "\u0800"}
        for row, name in legacy.items():
            texts[row] = name.decode(page, "backslashreplace")
    return texts


def _code_page(names: bytes, western_pages: tuple[str, ...]) -> str:
    """A few accents are too little for a detector, which would often take them for Chinese."""
    for page in western_pages:
        if not _NOT_WESTERN.search(names.decode(page, "replace")):
            return page
    import chardet

    found = chardet.detect(names, include_encodings=western_pages + _OTHER_PAGES, no_match_encoding=western_pages[0])
    return found["encoding"] or western_pages[0]


def is_garbled(name: str) -> bool:
    return not name.isascii() and any("\udc80" <= character <= "\udcff" for character in name)


class Archive(NamedShard):
    def _count_rows(self, samples: Iterable[tuple[int, list[str]]], reading: Reading) -> RowCount:
        """``samples`` gives the position and the names of each group of files among which partners are found."""
        images: list[str] = []
        marks, passed_over, endings, tables = [Bookmark()], 0, set[str](), list[str]()
        matched, astray = Counter[str](), Counter[str]()  # by column: images that have it, and members with no image
        for position, names in samples:
            if position and len(images) >= marks[-1].row + READ_ROWS:
                marks.append(Bookmark(len(images), position))
            found, others = list(filter(is_image, names)), {name for name in names if not is_hidden(name)}
            images += found
            others -= set(found)
            endings |= {name.rpartition(".")[2] for name in others if "." in name}
            used = set()
            for column in reading.keep:
                partners = list(filter(None, (partner(image, column, others) for image in found)))
                used |= set(partners)
                matched[column] += len(partners)
                astray[column] += sum(name.endswith(f".{column}") for name in others - used)
            passed_over += len(names) - len(found) - len(used)
            for name in sorted(others - used):
                is_archive = name.lower().endswith(_ARCHIVE_SUFFIXES)
                require(not is_archive, f"{self.name} holds further archives, such as {public(name)}: unpack it")
                if name.lower().endswith(TABLE_SUFFIXES):
                    tables.append(public(name))

        if tables:
            remark = f"{self.name} holds tables, such as {tables[0]}, which are not read: unpack it if they hold images"
            require(images, remark)
            warn(f"{remark}.")
        for column in reading.keep if images else ():
            is_matched = matched[column] == len(images) or not astray[column]
            require(is_matched, f"{self.name}: each .{column} must be beside its image, and differ only in its ending")
            require(matched[column], f"{self.name} has no .{column} members, only {', '.join(sorted(endings))}")
        is_renamed = has_repeats(list(map(row_id, images))) or any(map(is_garbled, images))
        # WebDataset keeps a class number in .cls; all else is taken as text.
        carried = pa.schema({column: pa.int64() if column == "cls" else pa.string() for column in reading.keep})
        return RowCount(
            len(images),
            [mark._replace(has_repeats=is_renamed) for mark in marks],
            carried,
            passed_over,
            sorted(endings),
        )

    def _batches(self, members: Iterable[Member], reading: Reading) -> Iterator[Rows]:
        batch, held = [], 0
        for member in members:
            batch.append(member)
            held += len(member.content)
            if len(batch) == READ_ROWS or held >= READ_BYTES:
                yield self._rows(batch, reading)
                batch, held = [], 0
        if batch:
            yield self._rows(batch, reading)

    def _rows(self, batch: list[Member], reading: Reading) -> Rows:
        columns = {
            column: [
                (member.beside[k] or b"").decode("utf-8-sig", "backslashreplace").strip() or None for member in batch
            ]
            for k, column in enumerate(reading.keep)
        }
        pieces = [Encoded(content) if isinstance(content, bytes) else content for _, content, _ in batch]
        ids = [row_id(member.name) for member in batch]
        return Rows([self.name] * len(batch), ids, pieces, pa.table(columns) if columns else None)
