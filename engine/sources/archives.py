"""Tar (WebDataset) and zip shards. Members beside an image, such as 001.cls beside 001.jpg, are its columns."""

import contextlib
import functools
import gzip
import itertools
import tarfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from pixmetrics.core.errors import PixmetricsError, one_line, require
from pixmetrics.sources.base import READ_ROWS, Mark, Reading, Shard, Survey
from pixmetrics.sources.folders import IMAGE_SUFFIXES, is_hidden
from pixmetrics.sources.rows import Encoded, Failure, Rows
from pixmetrics.sources.storage import is_url, open_file, public

_Row = tuple[str, bytes | PixmetricsError, list[bytes | None]]  # a name, an image, and the members to keep


def _is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES) and not is_hidden(name)


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


class _Archive(Shard):
    def _survey(self, samples: Iterable[tuple[int, list[str]]], reading: Reading) -> Survey:
        """``samples`` gives the position and the names of each group of members that share a stem."""
        rows, marks = 0, [Mark()]
        beside: Counter[str] = Counter()  # by ending: the images that have such a member, and the members with no image
        astray: Counter[str] = Counter()
        for position, names in samples:
            if position and rows >= marks[-1].row + READ_ROWS:
                marks.append(Mark(rows, position))
            images = sum(map(_is_image, names))
            rows += images
            for ending in {name.rpartition(".")[2] for name in names if "." in name}:
                (beside if images else astray)[ending] += images or 1
        require(not astray["tar"], f"{self.name} holds further archives: unpack it, and score those")
        for column in reading.keep if rows else ():
            is_matched = beside[column] == rows or not astray[column]
            require(is_matched, f"{self.name}: each .{column} must be beside its image, and differ only in its ending")
            require(beside[column], f"{self.name} has no .{column} members, only {', '.join(sorted(beside))}")
        # WebDataset keeps a class number in .cls; all else is taken as text.
        return Survey(rows, marks, pa.schema({c: pa.int64() if c == "cls" else pa.string() for c in reading.keep}))

    def _batches(self, rows: Iterator[_Row], reading: Reading) -> Iterator[Rows]:
        while batch := list(itertools.islice(rows, READ_ROWS)):
            names, images, beside = zip(*batch, strict=True)
            columns = {
                column: [(text or b"").decode(errors="backslashreplace").strip() or None for text in texts]
                for column, texts in zip(reading.keep, zip(*beside, strict=True), strict=True)
            }
            ids = [public(name.removeprefix("./")) for name in names]
            pieces = [Encoded(image) if isinstance(image, bytes) else Failure(str(image)) for image in images]
            yield Rows([self.name] * len(batch), ids, pieces, pa.table(columns) if columns else None)


class Tar(_Archive):
    @contextlib.contextmanager
    def _open(self, position: int = 0) -> Iterator[tarfile.TarFile]:
        with open_file(self.location) as file:
            compressed = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            content: Any = gzip.open(file) if compressed else file  # noqa: SIM115
            content.seek(position)
            yield tarfile.TarFile(fileobj=content)

    def survey(self, reading: Reading) -> Survey:
        return self._survey(self._walk(), reading)

    def _walk(self) -> Iterator[tuple[int, list[str]]]:
        with self._open() as tar:
            for _, members in itertools.groupby(_members(tar), lambda member: _stem(member.name)):
                sample = list(members)
                yield sample[0].offset, [member.name for member in sample]
            # tarfile takes a missing or garbled header for the end, which is really marked by blocks of zeros.
            tar.fileobj.seek(tar.offset)
            ending = tar.fileobj.read(1 << 16)
            if len(ending) < tarfile.BLOCKSIZE or any(ending):
                raise EOFError(f"it is cut short or damaged at byte {tar.offset:,}")

    def read(self, start: int, stop: int, mark: Mark, reading: Reading) -> Iterator[Rows]:
        with self._open(mark.position) as tar, self._open() as whole:

            def content(member: tarfile.TarInfo) -> bytes | PixmetricsError:
                try:  # a link may point to a member before the mark
                    file = tar.extractfile(member) if member.isreg() else whole.extractfile(member.name)
                except KeyError:
                    file = None
                return file.read() if file else PixmetricsError("a link to something that is not in the archive")

            rows = _samples(_members(tar), content, reading.keep)
            yield from self._batches(itertools.islice(rows, start - mark.row, stop - mark.row), reading)


def _members(tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    while member := tar.next():
        tar.members.clear()  # type: ignore[attr-defined]
        if not member.isdir() and not is_hidden(member.name):
            yield member


def _samples(members: Iterable[tarfile.TarInfo], content: Callable[..., Any], keep: Sequence[str]) -> Iterator[_Row]:
    """Each member is read as it is met, since a compressed archive cannot go back."""
    endings = tuple(f".{column}" for column in keep)
    read = ((m.name, content(m) if _is_image(m.name) or m.name.endswith(endings) else None) for m in members)
    for stem, group in itertools.groupby(read, lambda item: _stem(item[0])):
        sample = list(group)
        beside = [dict(sample).get(stem + ending) for ending in endings]
        yield from ((name, data, beside) for name, data in sample if data is not None and _is_image(name))


class Zip(_Archive):
    def survey(self, reading: Reading) -> Survey:
        names = sorted((name for name in _opened_zip(self)[0].namelist() if not is_hidden(name)), key=_stem)
        return self._survey(((0, list(sample)) for _, sample in itertools.groupby(names, _stem)), reading)

    def read(self, start: int, stop: int, mark: Mark, reading: Reading) -> Iterator[Rows]:
        archive, images = _opened_zip(self)

        def row(member: zipfile.ZipInfo) -> _Row:
            others = (archive.NameToInfo.get(f"{_stem(member.filename)}.{column}") for column in reading.keep)
            beside = [archive.read(other) if other else None for other in others]
            try:
                return member.filename, archive.read(member), beside
            except (zipfile.BadZipFile, zlib.error) as error:
                return member.filename, PixmetricsError(f"damaged in the archive: {one_line(error)}"), beside

        return self._batches(map(row, images[start:stop]), reading)


@functools.lru_cache(4)
def _opened_zip(shard: Zip) -> tuple[zipfile.ZipFile, list[zipfile.ZipInfo]]:
    """Kept open, because a large archive's directory takes longer to read than one part's images."""
    archive = zipfile.ZipFile(open_file(shard.location) if is_url(shard.location) else shard.location)
    return archive, [member for member in archive.infolist() if _is_image(member.filename)]
