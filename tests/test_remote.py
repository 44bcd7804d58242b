"""Sources at URLs: a plain web server of the tests' own, and fsspec's other stores."""

import functools
import http.server
import threading
import zipfile
from collections import Counter

import fsspec
import pyarrow as pa
import pytest

import pixmetrics as pm
from pixmetrics.sources import remote, storage
from tests.test_archives import chroma, tar_of, zip_of
from tests.test_shards import FILES, QUICK, WRITERS, bucket, scored  # noqa: F401


class Handler(http.server.SimpleHTTPRequestHandler):
    """It sends no ranges. The server's ``faults`` say how often each path is to fail, and how."""

    def send_head(self):
        for (path, status), count in self.server.faults.items():
            if path == self.path and count > 0:
                self.server.faults[path, status] -= 1
                return self.send_error(status)
        return super().send_head()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "WAITS", (0, 0, 0))
    (tmp_path / "site/set/sub").mkdir(parents=True)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path / "site"))
    server.faults, server.handle_error = Counter(), lambda *arguments: None
    server.folder, server.url = tmp_path / "site/set", f"http://127.0.0.1:{server.server_port}/set/"
    for name, data in zip(("a b.png", "sub/é%20#.png"), FILES, strict=False):
        (server.folder / name).write_bytes(data)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_names_lose_their_escapes(site, tmp_path):
    assert scored(site.url, tmp_path).drop_columns("source") == pm.score(site.folder, **QUICK).drop_columns("source")
    assert pm.score(f"{site.url}a%20b.png?key=secret", **QUICK)["id"].to_pylist() == ["a b.png"]


def test_shards_on_a_server_without_ranges(site, tmp_path):
    members = [(f"{row}.png", data) for row, data in enumerate(FILES)]
    (site.folder / "sub/a.tar").write_bytes(tar_of(members))
    (site.folder / "sub/a.zip").write_bytes(zip_of(members))
    for name in ("file.feather", "groups.parquet"):
        WRITERS[name](pa.table({"image": FILES}), site.folder / "sub" / name)
    assert scored(f"{site.url}sub/", tmp_path)["chroma"].to_pylist() == chroma()[1:2] + chroma() * 4


def test_passing_faults_are_outlasted(site):
    (site.folder / "a.tar").write_bytes(tar_of([("1.png", FILES[2])]))
    site.faults.update({("/set/sub/", 503): 2, ("/set/a%20b.png", 429): 3, ("/set/a.tar", 500): 3})
    assert pm.score(site.url, **QUICK)["chroma"].to_pylist() == chroma()[:3]
    assert not +site.faults


@pytest.mark.parametrize("status", [403, 404, 503])
def test_a_lasting_fault_is_its_rows_error_until_it_is_mended(status, site, tmp_path):
    urls = [f"{site.url}a%20b.png", f"{site.url}sub/%C3%A9%2520%23.png"]
    for number, source in enumerate((site.url, urls)):
        site.faults["/set/a%20b.png", status] = 999
        first, second = pm.score(source, **QUICK).to_pylist()
        assert first["error"].startswith("cannot be read")
        assert second["chroma"] == chroma()[1]
        assert pm.score_corpus(source, tmp_path / str(number), **QUICK).failed == 1
        site.faults.clear()
        assert pm.score_corpus(source, tmp_path / str(number), **QUICK).failed == 0


def test_a_subfolder_that_cannot_be_listed_is_not_left_out(site):
    site.faults["/set/sub/", 503] = site.faults["/set/sub", 503] = 999
    with pytest.raises(pm.PixmetricsError, match=r"cannot open.*503"):
        pm.score(site.url)


def test_a_store_that_is_down_stops_the_job(site):
    for number in range(2 * storage._MOST_FAILURES):
        (site.folder / f"{number}.png").touch()
        site.faults[f"/set/{number}.png", 503] = 999
    with pytest.raises(pm.PixmetricsError, match=r"^http.*503"):
        pm.score(site.url, **QUICK)


def test_a_change_is_seen_where_the_listing_gives_no_version(site, tmp_path):
    memory = fsspec.filesystem("memory")
    memory.pipe(f"{tmp_path.name}/a.tar", tar_of([("1.png", FILES[0])]))
    sources = {"http": site.url, "memory": f"memory://{tmp_path.name}/"}
    for name, source in sources.items():
        assert pm.score_corpus(source, tmp_path / name, **QUICK).written
        assert not pm.score_corpus(source, tmp_path / name, **QUICK).written
    memory.pipe(f"{tmp_path.name}/a.tar", tar_of([("1.png", FILES[1])]))  # of the same size
    (site.folder / "a b.png").write_bytes(FILES[2])
    for name, source in sources.items():
        assert pm.score_corpus(source, tmp_path / name, redo=True, **QUICK).written
    memory.rm(tmp_path.name, recursive=True)


def test_a_listing_is_never_remembered(bucket, tmp_path):  # noqa: F811
    other = fsspec.filesystem("s3", skip_instance_cache=True)

    def rows(count, name, source):
        other.pipe(f"corpus/fresh/{name}", zip_of([(f"{row}.png", FILES[row]) for row in range(count)]))
        return len(pm.score(f"s3://corpus/fresh/{source}", **QUICK))

    assert [rows(1, "a.zip", ""), rows(1, "b.zip", ""), rows(3, "a.zip", "a.zip"), rows(4, "a.zip", "")] == [1, 2, 3, 5]


def test_a_folder_within_a_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for row, data in enumerate(FILES[:30]):
            archive.writestr(f"set/{row:02}.png", data)
        archive.writestr("set/a.tar", tar_of([("1.png", FILES[30])]))
        archive.writestr("other.png", FILES[0])
    table = scored(f"zip://set/::file://{tmp_path}/a.zip", tmp_path)
    assert table["id"].to_pylist() == [*(f"{row:02}.png" for row in range(30)), "1.png"]
    assert table["chroma"].to_pylist() == chroma()[:31]
    (row,) = pm.score(f"zip://set/01.png::file://{tmp_path}/a.zip", **QUICK).to_pylist()
    assert (row["id"], row["chroma"]) == ("01.png", chroma()[1])
