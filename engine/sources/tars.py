"""Tar shards, as WebDataset writes them or otherwise."""

import contextlib
import gzip
import itertools
import re
import tarfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pixmetrics.sources.archives import Archive, Member, is_image, partner, readable, row_id, too_large
from pixmetrics.sources.base import Bookmark, Reading, RowCount
from pixmetrics.sources.rows import Failure, Rows
from pixmetrics.sources.shards import READ_BYTES, distinct
from pixmetrics.sources.storage import open_file

_KEY = re.compile(r"(.*/)?[^.]*", re.DOTALL)  # WebDataset's ends at the first dot of the base name


class Tar(Archive):
    @contextlib.contextmanager
    def _open(self, position: int = 0) -> Iterator[tarfile.TarFile]:
        with open_file(self.location) as file:
            is_compressed = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            content: Any = gzip.open(file) if is_compressed else file  # noqa: SIM115
            content.seek(position)
            yield tarfile.TarFile(fileobj=content, encoding="utf-8")

    def count_rows(self, reading: Reading) -> RowCount:
        with self._open() as tar:
            samples = map(list, _samples(_files(tar), reading))
            return self._count_rows(((s[0].offset, [member.name for member in s]) for s in samples), reading)

    def all_ids(self, reading: Reading) -> list[str]:
        with self._open() as tar:
            names = [file.name.encode(errors="surrogateescape") for file in _files(tar) if is_image(file.name)]
        return distinct([row_id(name) for name in readable(names, "cp1252")])

    def named_rows(self, start: int, stop: int, mark: Bookmark, reading: Reading) -> Iterator[Rows]:
        with contextlib.ExitStack() as stack:
            tar = stack.enter_context(self._open(mark.position))
            second: list[tarfile.TarFile] = []

            def behind() -> tarfile.TarFile:
                """Another reader, for members that the first has passed. A compressed archive cannot go back."""
                if not second:
                    second.append(stack.enter_context(self._open()))
                return second[0]

            members = _members(tar, behind, start - mark.row, reading)
            yield from self._batches(itertools.islice(members, stop - start), reading)


def _members(
    tar: tarfile.TarFile, behind: Callable[[], tarfile.TarFile], skip: int, reading: Reading
) -> Iterator[Member]:
    """The images after the first ``skip``. Each is read as it is met, as far as a sample's fit in memory."""

    def content(file: tarfile.TarInfo, reader: Callable[[], tarfile.TarFile]) -> bytes | Failure:
        with contextlib.suppress(KeyError, RecursionError):
            if opened := reader().extractfile(file) if file.isreg() else behind().extractfile(file.name):
                return too_large(opened.raw.size) or opened.read()  # type: ignore[attr-defined]
        return Failure("a link to something that is not in the archive")

    endings = tuple(f".{column}" for column in reading.keep)
    for sample in _samples(_files(tar), reading):
        images: list[tuple[tarfile.TarInfo, bytes | Failure | None]] = []
        texts, held = {}, 0
        for file in sample:
            if not is_image(file.name):
                if file.name.endswith(endings) and isinstance(text := content(file, lambda: tar), bytes):
                    texts[file.name] = text
            elif (skip := skip - 1) < 0:
                images.append((file, content(file, lambda: tar) if held < READ_BYTES else None))
                held += file.size
        for file, found in images:
            beside = [texts.get(partner(file.name, column, texts) or "") for column in reading.keep]
            yield Member(file.name, content(file, behind) if found is None else found, beside)


def _samples(files: Iterable[tarfile.TarInfo], reading: Reading) -> Iterator[Iterable[tarfile.TarInfo]]:
    """Runs of files that share a key. With no columns to keep, each file stands alone."""
    if not reading.keep:
        return ([file] for file in files)
    visible = itertools.groupby(files, lambda file: _KEY.match(file.name.replace("/._", "/").removeprefix("._"))[0])  # type: ignore[index]
    return (sample for _, sample in visible)


def _files(tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """All but the folders, to the very end, since archives can be joined end to end."""
    while True:
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]
            if not member.isdir():
                yield member
        # tarfile takes a missing or garbled header for the end, which is really marked by two blocks of zeros.
        assert tar.fileobj
        tar.fileobj.seek(end := tar.offset)
        while (block := tar.fileobj.read(tarfile.BLOCKSIZE)) and not block.strip(b"\0"):
            tar.offset += len(block) // tarfile.BLOCKSIZE * tarfile.BLOCKSIZE
        # Zeros that were written over whole members would seldom stop just where another archive can start.
        if tar.offset == end or (block and (tar.offset % tarfile.RECORDSIZE or tar.offset < end + 2 * len(block))):
            raise EOFError(f"it is cut short or damaged at byte {end:,}")
        if not block:
            return
