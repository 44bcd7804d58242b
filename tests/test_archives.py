"""Tars and zips as other systems write them."""

import functools
import gzip
import io
import multiprocessing
import struct
import tarfile
import zipfile
import zlib

import numpy as np
import pytest

import pixmetrics as pm
from pixmetrics.pipeline.settings import Settings
from pixmetrics.sources import archives, tars
from pixmetrics.sources.base import Bookmark
from pixmetrics.sources.inputs import Inputs
from tests.test_shards import FILES, PIXELS, QUICK, scored, small_parts  # noqa: F401


@functools.cache
def chroma():
    """A score that tells the images apart."""
    return pm.score(PIXELS, **QUICK)["chroma"].to_pylist()


def tar_of(members, **keywords):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=tarfile.GNU_FORMAT, **keywords) as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def zip_of(members, encoding="utf-8", extra=b""):
    """With names in an encoding that the archive does not state."""
    file, names = io.BytesIO(), {}
    with zipfile.ZipFile(file, "w") as archive:
        for number, (name, content) in enumerate(members):
            member = zipfile.ZipInfo(f"<{number:~>{len(name.encode(encoding)) - 2}}>")
            member.extra, names[member.filename.encode()] = extra, name.encode(encoding)
            archive.writestr(member, content)
    data = file.getvalue()
    for stand_in, name in names.items():
        data = data.replace(stand_in, name)
    return data


WRITERS = {"a.tar": tar_of, "a.zip": zip_of}


@pytest.fixture
def written(tmp_path):
    def write(name, data):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name

    return write


def source_of(path, **keywords):
    reading = Settings.of(**keywords)
    return Inputs(path, reading).sources[0], reading


def passed_over(path, **keywords):
    source, reading = source_of(path, **keywords)
    return source.count_rows(reading).passed_over


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("encoding", "folder"),
    [
        ("utf-8", "żółw 写真"), ("cp850", "niño"), ("cp850", "São Paulo año"), ("cp866", "Новая папка"),
        ("cp932", "表示テスト"), ("gbk", "新建文件夹"), ("cp950", "新增資料夾"), ("cp949", "고양이 사진"),
    ],
)  # fmt: skip
def test_names_are_those_that_their_owner_sees(name, encoding, folder, written):
    names = ["plain.png", f"{folder}/1.png", f"{folder}/2.png"]
    path = written(name, WRITERS[name](zip(names, FILES, strict=False), encoding=encoding))
    assert pm.score(path, **QUICK)["id"].to_pylist() == names


def test_a_name_that_is_utf8_by_chance(written):
    names = ["新建文件夹/实验.png", "图片.png"]
    path = written("a.zip", zip_of(zip(names, FILES, strict=False), "gbk"))
    assert pm.score(path, **QUICK)["id"].to_pylist() == names


def test_a_zips_second_name_and_backslashes(written):
    name = b"\1" + struct.pack("<I", zlib.crc32(b"d\\?\x82.png")) + "d\\猫é.png".encode()
    data = zip_of([("d\\?é.png", FILES[0])], "cp437", struct.pack("<HH", 0x7075, len(name)) + name)
    assert pm.score(written("a.zip", data), **QUICK)["id"].to_pylist() == ["d/猫é.png"]


@pytest.mark.parametrize("name", WRITERS)
def test_members_that_share_a_name(name, written, tmp_path):
    names = [f"{row % 140}.png" for row in range(len(FILES))]
    table = scored(written(name, WRITERS[name](zip(names, FILES, strict=True))), tmp_path)
    assert table["id"].to_pylist() == [n if 10 <= row < 140 else f"{n}#{row}" for row, n in enumerate(names)]
    assert table["chroma"].to_pylist() == chroma()


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("endings", ["cls left.png right.png", "a.png b.png cls", "png meta.json cls", "png png.cls"])
def test_a_samples_key_ends_at_its_first_dot(name, endings, written, tmp_path, monkeypatch):
    monkeypatch.setattr(tars, "READ_BYTES", 1)  # so that a sample's later images are read afterwards
    members = [
        (f"v1.0/s{row}.{ending}", FILES[row] if ending.endswith("png") else b"%d" % row)
        for row in range(70)
        for ending in endings.split()
    ]
    table = scored(written(name, WRITERS[name](members)), tmp_path, keep="cls")
    rows = np.repeat(range(70), sum(ending.endswith("png") for ending in endings.split())).tolist()
    assert table["cls"].to_pylist() == rows
    assert table["chroma"].to_pylist() == [chroma()[row] for row in rows]


@pytest.mark.parametrize("name", WRITERS)
def test_what_gives_no_row_is_counted_or_refused(name, written, caplog):
    members = [("1.png", FILES[0]), ("1.cls", b"7"), ("._1.png", b""), ("README", b""), ("labels.parquet", b"")]
    path = written(name, WRITERS[name](members))
    assert passed_over(path) == 4
    assert "labels.parquet" in caplog.text
    assert passed_over(path, keep="cls") == 3
    for inner in ("more.zip", "more.tar.gz", "more.7z"):
        with pytest.raises(pm.PixmetricsError, match=f"further archives, such as {inner}"):
            pm.score(written(name, WRITERS[name]([*members, (inner, b"")])))


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_tars_joined_end_to_end(compress, written, tmp_path):
    members = [(f"{row}.png", data) for row, data in enumerate(FILES)]
    path = written("a.tar", b"".join(compress(tar_of(members[k : k + 50])) for k in (0, 50, 100)))
    assert scored(path, tmp_path)["chroma"].to_pylist() == chroma()


def test_members_that_would_be_lost_unseen(written):
    data = tar_of([(f"{row}.png", data) for row, data in enumerate(FILES)])
    second = data.index(b"1.png")
    with pytest.raises(pm.PixmetricsError, match="damaged"):
        pm.score(written("a.tar", data[:second] + bytes(second) + data[2 * second :]))
    with pytest.raises(pm.PixmetricsError, match="does not list"):
        pm.score(written("a.zip", 2 * zip_of([("1.png", FILES[0])])))


def recoded(content, method, flags=0, check=None):
    """A zip whose first member has this content, as it is, for a compressed FILES[0]."""
    data = bytearray(zip_of([("1.png", content), ("2.png", FILES[1])]))
    for place in (6, data.index(b"PK\1\2") + 8):
        struct.pack_into("<HH", data, place, flags, method)
        struct.pack_into("<III", data, place + 8, check or zlib.crc32(FILES[0]), len(content), len(FILES[0]))
    return bytes(data)


def test_ways_of_compressing_a_member(written):
    inflate64 = pytest.importorskip("inflate64")
    deflater = inflate64.Deflater()
    packed = deflater.deflate(FILES[0]) + deflater.flush()
    assert pm.score(written("a.zip", recoded(packed, 9)), **QUICK)["chroma"].to_pylist() == chroma()[:2]
    faults = [(recoded(packed, 9, check=1), "damaged"), (recoded(packed, 98), "unpack")]
    faults += [(recoded(b"\xff" * 99, method), "damaged") for method in (8, 9, 12, 14)]
    for number, (data, cause) in enumerate(faults):
        first, second = pm.score(written(f"{number}.zip", data), **QUICK).to_pylist()
        assert cause in first["error"]
        assert second["chroma"] == chroma()[1]
    with pytest.raises(pm.PixmetricsError, match="needs a password"):
        pm.score(written("locked.zip", recoded(packed, 9, flags=1)))


@pytest.mark.parametrize("name", WRITERS)
def test_large_members_are_read_a_few_at_a_time(name, written, monkeypatch):
    monkeypatch.setattr(archives, "READ_BYTES", 3 * len(FILES[0]))
    source, reading = source_of(written(name, WRITERS[name]([(f"{row}.png", FILES[0]) for row in range(9)])))
    assert list(map(len, source.read(0, 9, Bookmark(), reading))) == [3, 3, 3]
    monkeypatch.setattr(archives, "_LARGEST_MEMBER", 99)
    assert "limit within an archive" in next(source.read(0, 1, Bookmark(), reading)).images[0].error


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
def test_a_fork_does_not_move_its_parents_place_in_a_zip(written):
    source, reading = source_of(written("a.zip", zip_of([(f"{row}.png", data) for row, data in enumerate(FILES)])))

    def read(start, stop):
        return [piece.content for rows in source.read(start, stop, Bookmark(), reading) for piece in rows.images]

    assert read(0, 1) == FILES[:1]
    child = multiprocessing.get_context("fork").Process(target=read, args=(100, 101))
    child.start()
    child.join()
    assert read(1, 50) == FILES[1:50]
