"""Zip shards."""

import copy
import functools
import lzma
import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from pixmetrics.core.errors import one_line, require
from pixmetrics.sources.archives import Archive, Member, is_image, partner, readable, row_id, too_large
from pixmetrics.sources.base import Bookmark, Reading, RowCount
from pixmetrics.sources.rows import Failure, Rows
from pixmetrics.sources.shards import distinct
from pixmetrics.sources.storage import cache_key, is_url, open_file

_ENCRYPTED, _UTF8 = 0x1, 0x800  # flags
_UNICODE_PATH = 0x7075  # an extra field
_DEFLATE64 = 9


class _Opened(NamedTuple):
    archive: zipfile.ZipFile
    names: list[str]  # of all files
    files: dict[str, zipfile.ZipInfo]
    images: list[tuple[str, zipfile.ZipInfo]]


class Zip(Archive):
    def _opened(self) -> _Opened:
        return _open(self.location, cache_key(self.location))

    def count_rows(self, reading: Reading) -> RowCount:
        opened = self._opened()
        is_locked = any(member.flag_bits & _ENCRYPTED for _, member in opened.images)
        require(not is_locked, f"{self.name} needs a password: unpack it")
        return self._count_rows([(0, opened.names)], reading)

    def all_ids(self, reading: Reading) -> list[str]:
        return distinct([row_id(name) for name, _ in self._opened().images])

    def named_rows(self, start: int, stop: int, mark: Bookmark, reading: Reading) -> Iterator[Rows]:
        archive, _, files, images = self._opened()

        def member(name: str, image: zipfile.ZipInfo) -> Member:
            others = (partner(name, column, files) for column in reading.keep)
            try:
                beside = [_unpacked(archive, files[other]) if other else None for other in others]
                return Member(name, too_large(image.file_size) or _unpacked(archive, image), beside)
            except NotImplementedError:
                failure = Failure("it is compressed in a way that cannot be read: unpack the archive")
            except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError) as error:
                if isinstance(error, OSError) and "Invalid data stream" not in str(error):  # which is bzip2's word
                    raise
                failure = Failure(f"damaged in the archive: {one_line(error)}")
            return Member(name, failure, [None] * len(reading.keep))

        return self._batches((member(*image) for image in images[start:stop]), reading)


@functools.lru_cache(4)
def _open(location: str, key: object) -> _Opened:
    """Kept open, because a large archive's directory takes longer to read than one part's images."""
    archive = zipfile.ZipFile(open_file(location) if is_url(location) else location)
    members = archive.infolist()
    assert archive.fp
    archive.fp.seek(0)
    is_first_listed = not members or any(member.header_offset == 0 for member in members)
    if not is_first_listed and archive.fp.read(4) == b"PK\3\4":
        raise zipfile.BadZipFile("it has members that its directory does not list, as when zips are joined end to end")
    # Some of Windows's own tools write backslashes between folders.
    names = [name.replace("\\", "/") for name in readable(list(map(_stored_name, members)))]
    files = [(name, member) for name, member in zip(names, members, strict=True) if not name.endswith("/")]
    return _Opened(archive, [name for name, _ in files], dict(files), [file for file in files if is_image(file[0])])


def _stored_name(member: zipfile.ZipInfo) -> bytes | str:
    """As text if the archive says that it is UTF-8. macOS and Linux write that without saying so."""
    if member.flag_bits & _UTF8 or member.orig_filename.isascii():
        return member.orig_filename
    name, extra = member.orig_filename.encode("cp437"), member.extra
    while len(extra) >= 4:
        kind, length = struct.unpack_from("<HH", extra)
        if kind == _UNICODE_PATH and extra[5:9] == zlib.crc32(name).to_bytes(4, "little"):
            return extra[9 : 4 + length].decode(errors="backslashreplace")
        extra = extra[4 + length :]
    return name


def _unpacked(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.compress_type != _DEFLATE64:
        with archive.open(member) as file:
            return file.read(member.file_size + 1)  # with no limit, it would unpack all that a false size hides
    # Windows uses this for large archives, and zipfile lacks it. So the member is read as if it were stored.
    import inflate64

    packed = copy.copy(member)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
    del packed.CRC
    inflater, content = inflate64.Inflater(), bytearray()
    with archive.open(packed) as file:
        while len(content) <= member.file_size and (block := file.read(1 << 14)):
            try:
                content += inflater.inflate(block)
            except ValueError as error:
                raise zipfile.BadZipFile(str(error)) from error
    if zlib.crc32(content) != member.CRC:
        raise zipfile.BadZipFile("its checksum is wrong")
    return bytes(content)
