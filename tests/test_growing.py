"""Results that grow by rows and by columns, and that can be trusted."""

import contextlib
import itertools
import os
import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import pixmetrics as pm
from pixmetrics.corpus import part, scores
from pixmetrics.results.manifest import Manifest
from pixmetrics.results.reading import Result
from tests.commands import PIXMETRICS, run
from tests.hazards import CRASHING, FREEZING, HANGING, die_always, fragile

SEEN = []  # the name of a metric, for each image that it has been given


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    """Twelve images, which make three parts."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(scores, "_FEWEST_ROWS", 4)
    for level in range(10, 22):
        save(f"photos/{'sub/' * (level > 17)}{level}.bmp", level)


def save(name, level):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (4, 4), level).save(name)


def write_shard(name, levels):
    pixels = np.array(levels, np.uint8)[:, None, None, None] * np.ones((4, 4, 3), np.uint8)
    pq.write_table(pa.table({"image": pa.FixedShapeTensorArray.from_numpy_ndarray(pixels), "label": levels}), name)


def counting(name, factor=1, **keywords):
    def function(planes):
        SEEN.extend([name] * len(planes.pixels))
        return planes.pixels.mean(axis=(1, 2, 3)) * factor

    function.__name__ = name
    return pm.metric(version=factor, **keywords)(function)


A, B = counting("a"), counting("b", 2)


def job(metrics=A, sources="photos", **keywords):
    """Run it, check that the result is a fresh one's, and return how many images each metric was given."""
    SEEN.clear()
    keywords = {"size": "native"} | keywords
    assert pm.score_corpus(sources, "out", metrics, **keywords).finished
    counts = {name: SEEN.count(name) for name in SEEN}
    keywords = {name: value for name, value in keywords.items() if name not in ("redo", "timeout")}
    order, result = [("source", "ascending"), ("id", "ascending")], Result("out")
    expected = pm.score(sources, metrics, **keywords).sort_by(order)
    for found in result.read(result.schema.names), pq.read_table("out"):
        assert found.sort_by(order).equals(expected)
    assert result.schema.metadata == expected.schema.metadata
    return counts


def files(folder="out"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_refused(message, *arguments, **keywords):
    before = files()
    with pytest.raises(pm.PixmetricsError, match=f"{message}.*--redo"):
        job(*arguments, **keywords)
    assert files() == before


def test_new_files_and_metrics_cost_only_their_own_rows_and_columns():
    assert job() == {"a": 12}
    assert job() == {}
    save("photos/0.bmp", 5)
    assert job() == {"a": 1}
    save("photos/1.bmp", 6)
    assert job([B, A]) == {"a": 1, "b": 14}
    assert job([A, B]) == {}
    duckdb, dask = map(pytest.importorskip, ("duckdb", "dask.dataframe"))
    frames = (
        pd.read_parquet("out"),
        duckdb.sql("from 'out/*.parquet'").df(),
        dask.read_parquet("out").compute(),
    )
    assert [frame["b"].sum() for frame in frames] == [2 * (sum(range(10, 22)) + 11)] * 3


def test_lists_of_numbers_grow_too():
    job("complexity")
    save("photos/11.bmp", 99)
    job("complexity,spectrum", redo=True)


@pytest.mark.parametrize("tiles", [None, 2])
def test_a_kept_column_is_never_taken_for_a_score_of_its_name(tiles):
    write_shard("a.parquet", [1, 2, 3])
    label = counting("label", 5)
    for metrics in [label], [label, A], [A], [A, label]:
        job(metrics, "a.parquet", keep="label", tiles=tiles, redo=True, timeout=0)


def test_a_kept_column_follows_the_name_of_its_folder():
    Path("data/kind=cat").mkdir(parents=True)
    write_shard("data/kind=cat/a.parquet", [1, 2, 3])
    job(A, "data", keep="kind", timeout=0)
    Path("data/kind=cat").rename("data/kind=dog")
    job(A, "data", keep="kind", redo=True, timeout=0)


def test_joined_columns_of_other_rows_are_refused():
    pm.score_corpus("photos", "out", A, size="native", table="{name}.bmp", timeout=0)
    stale = Path("out/_joined.parquet").read_bytes()
    Path("photos/10.bmp").unlink()
    job(redo=True, timeout=0)
    Path("out/_joined.parquet").write_bytes(stale)
    with pytest.raises(pm.PixmetricsError, match="12 rows, and the scores have 11"):
        Result("out")


def test_a_change_is_refused_or_costs_only_its_own_row():
    job()
    before = Path("photos/11.bmp").stat()
    save("photos/11.bmp", 99)
    os.utime("photos/11.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))  # neither its size nor its time shows it
    assert_refused("photos/11.bmp has changed")
    assert job(redo=True) == {"a": 1}
    Path("photos/12.bmp").unlink()
    assert_refused("photos/12.bmp is not among the sources")
    assert job(redo=True) == {}


def test_a_change_is_refused_or_costs_only_its_own_columns():
    job([A, B, "entropy"])
    assert_refused("b at version", [A, counting("b", 3), "entropy"])
    assert job([A, counting("b", 3), "entropy"], redo=True) == {"b": 12}
    assert_refused("the metric b is no longer named", [A, "entropy"])
    assert job([A, "entropy"], redo=True) == {}
    assert_refused("entropy.bins 256", [A, "entropy"], options={"entropy": {"bins": 7}})
    assert job([A, "entropy"], options={"entropy": {"bins": 7}}, redo=True) == {}
    steady = counting("steady", uses_seed=False)
    job([A, steady], redo=True)
    assert job([A, steady], seed=1, redo=True) == {"a": 12}
    assert job([A, steady], seed=1, size=2, redo=True) == {"a": 12, "steady": 12}


def test_a_metric_is_known_by_its_source():
    @pm.metric()
    def mine(planes):
        return planes.pixels[:, 0, 0, 0] + 1.0

    job(mine)

    @pm.metric()
    def mine(planes):
        return planes.pixels[:, 0, 0, 0] + 2.0

    assert_refused("mine at version", mine)
    typed = [eval(f"lambda planes: planes.pixels[:, 0, 0, 0] + {k}") for k in (1, 1, 2)]  # as at a prompt
    first, same, other = (pm.metric("x")(function).edition for function in typed)
    assert first == same != other


def test_what_was_only_touched_or_copied_is_not_scored_again(monkeypatch):
    write_shard("photos/a.parquet", [30, 31, 32, 33, 34])
    job()
    parts = {path: path.stat().st_mtime_ns for path in Path("out").glob("part-*")}
    Path("photos").rename("old")
    shutil.copytree("old", "photos", copy_function=shutil.copy)
    assert job() == {} and all(path.stat().st_mtime_ns == time for path, time in parts.items())
    with monkeypatch.context() as patch:
        patch.setattr(part.contents, "item_digest", None)  # nor is it read again
        job()
    Path("photos").rename("moved")
    assert job(sources="moved") == {}


def test_a_shard_costs_the_parts_that_have_changed():
    write_shard("a.parquet", list(range(12)))
    job(sources="a.parquet")
    assert job(sources="a.parquet", keep="label") == {}
    write_shard("a.parquet", [*range(11), 99])
    assert_refused("a.parquet has changed", sources="a.parquet", keep="label")
    assert job(sources="a.parquet", keep="label", redo=True) == {"a": 4}


def test_a_file_that_a_shard_points_to_is_watched_too():
    pq.write_table(pa.table({"image": [{"bytes": None, "path": "photos/10.bmp"}]}), "a.parquet")
    job(sources="a.parquet")
    save("photos/10.bmp", 77)
    assert_refused("10.bmp has changed", sources="a.parquet")
    assert job(sources="a.parquet", redo=True) == {"a": 1}


def test_a_copied_shard_points_to_the_files_beside_the_copy():
    pq.write_table(pa.table({"image": [{"bytes": None, "path": "10.bmp"}]}), "photos/a.parquet")
    job(sources="photos/a.parquet", timeout=0)
    shutil.copytree("photos", "edited")
    save("edited/10.bmp", 77)
    assert_refused("a.parquet has changed", sources="edited/a.parquet", timeout=0)
    assert job(sources="edited/a.parquet", redo=True, timeout=0) == {"a": 1}


def test_finished_rows_are_not_lost_with_a_subfolder():
    job()
    min(Path("out").glob("part-*")).unlink()
    Path("photos/sub").rename("away")
    assert_refused("photos/sub/18.bmp")
    Path("away").rename("photos/sub")
    assert job() == {"a": 4}


def meanwhile(action, name="a"):
    """A metric that does something when it first runs."""
    waiting = [action]

    def function(planes):
        if waiting:
            waiting.pop()()
        return A.function(planes)

    function.__name__ = name
    return pm.metric()(function)


def test_rows_that_failed_for_a_passing_reason_are_tried_again():
    Path("photos/broken.png").touch()
    metric = meanwhile(lambda: Path("photos/sub").rename("away"))
    assert pm.score_corpus("photos", "out", metric, size="native", workers=1).failed == 5
    Path("away").rename("photos/sub")
    assert job(metric) == {"a": 4}
    assert pm.score_corpus("photos", "out", metric, size="native").written == 0


@pytest.mark.parametrize("action", [lambda: Path("photos/sub").rename("away"), lambda: save("photos/sub/21.bmp", 1)])
def test_a_new_column_is_not_joined_to_another_images_scores(action):
    job()
    with pytest.raises(pm.IncompleteError, match=r"sub/\d+\.bmp"):
        pm.score_corpus("photos", "out", [A, meanwhile(action, "b")], size="native", workers=1)
    assert not Path("out/_SUCCESS").exists() and pq.read_table(max(Path("out").glob("part-*")))["a"].null_count == 0


def test_a_shard_that_is_replaced_meanwhile_is_not_finished():
    write_shard("a.parquet", list(range(12)))
    metric = meanwhile(lambda: write_shard("a.parquet", list(range(50, 62))))
    with pytest.raises(pm.IncompleteError, match=r"a\.parquet"):
        pm.score_corpus("a.parquet", "out", metric, size="native", workers=1)
    job(metric, "a.parquet", redo=True)


def test_a_null_run_grows_and_keeps_each_input_with_its_own_surrogates():
    def null(metrics, **keywords):
        return pm.null("photos", "pixels", 3, metrics, size="native", workers=1, **keywords)

    null(A, output="run", save=True)
    save("photos/0.bmp", 5)
    grown, fresh = null([A, B], output="run", save=True), null([A, B])
    order = [("id", "ascending"), ("metric", "ascending")]
    assert grown.summary.sort_by(order).equals(fresh.summary.sort_by(order))
    assert len(list(Path("run/images").rglob("*.png"))) == 39
    null(A, output="unsaved")
    SEEN.clear()
    assert null([A, B], output="unsaved").surrogates.equals(fresh.surrogates) and set(SEEN) == {"b"}
    with pytest.raises(pm.IncompleteError, match=r"photos/0\.bmp changed"):
        null(meanwhile(lambda: save("photos/0.bmp", 77)), output="mixed")


def test_a_pattern_passes_over_what_jobs_have_written():
    Path("photos/null/surrogates").mkdir(parents=True)
    Path("photos/null/surrogates/_manifest.json").touch()
    save("photos/null/images/part-0/1.bmp", 1)
    for _ in range(2):
        outcome = pm.score_corpus("photos/**", "photos/out", A, size="native", timeout=0)
    assert outcome.rows == 12 and len(Manifest.read(Path("photos/out")).sources) == 1
    assert len(pm.score("photos/null/images/**", A, size="native")) == 1


def test_two_null_runs_can_save_in_one_folder():
    command = [
        *PIXMETRICS,
        *[
            "null",
            "photos",
            "--kind",
            "pixels",
            "-n",
            "40",
            "-m",
            "luminance",
            "--size",
            "native",
            "--save",
            "-o",
            "run",
        ],
    ]
    jobs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [job.wait(200) for job in jobs] == [0, 0]
    assert len(list(Path("run/images").rglob("*.png"))) == len(Result("run/surrogates").read()) == 480


def zero(path):
    content = bytearray(path.read_bytes())
    middle = next(k for k in range(len(content) // 3, len(content)) if content[k])
    content[middle] = 0
    path.write_bytes(content)


def test_readers_name_what_is_missing_stray_or_damaged_and_a_rerun_mends_it():
    job()
    first, second, third = sorted(Path("out").glob("part-*"))
    shutil.copy(third, copy := third.with_stem(f"{third.stem} (1)"))
    first.unlink()
    zero(second)
    for read in lambda: pm.compare("out", "out"), lambda: pm.report("out"):
        with pytest.raises(pm.PixmetricsError) as caught:
            read()
        assert f"missing: {first.name}; stray: {copy.name}; damaged: {second.name}" in str(caught.value)
    assert job() == {"a": 8}
    assert Path("out", f"_{copy.stem}.stray").read_bytes() == third.read_bytes()


def test_a_single_file_has_checksums_too():
    pm.score(np.random.default_rng(0).integers(0, 256, (999, 2, 2, 3), np.uint8), A, size=2, output="a.parquet")
    content, place = bytearray(Path("a.parquet").read_bytes()), pq.read_metadata("a.parquet").row_group(0).column(5)
    content[place.data_page_offset + place.total_compressed_size - 3] ^= 1
    Path("a.parquet").write_bytes(content)
    with pytest.raises(pm.PixmetricsError, match="damaged"):
        Result("a.parquet").read()


@pytest.mark.parametrize(("harm", "message"), [(Path.unlink, "missing: part"), (zero, "is damaged")])
def test_a_pack_is_checked_when_it_is_scored(harm, message):
    def pack():
        return pm.pack("photos", "pack", pixels=True, size=32, shard_size=0.02).written

    pack()
    harm(max(Path("pack").glob("part-*")))
    with pytest.raises(pm.PixmetricsError, match=message):
        pm.score("pack", A, size=32)
    if harm is zero:
        assert pm.score("pack", A, size=32, skip_unreadable=True)["a"].to_pylist() == list(range(10, 16))
    assert pack() == 6 and pm.score("pack", A, size=32)["a"].to_pylist() == list(range(10, 22))


@pytest.mark.parametrize("again", [["photos/"], ["photos/sub"], ["photos/10.bmp", "./photos/sub/../11.bmp"], ["link"]])
def test_an_image_that_is_named_twice_has_one_row(again):
    Path("link").symlink_to("photos/sub")
    for sources in ["photos", *again], [*again, "photos"]:
        assert sorted(pm.score(sources, A, size=4)["a"].to_pylist()) == list(range(10, 22))
        outcome = pm.score_corpus(sources, f"out{sources.index('photos')}", A, size=4)
        assert outcome.rows == 12 and outcome.repeated
    assert len(pm.null(["photos", *again], "pixels", 2, A, size=4).surrogates) == 24
    assert len(pm.measure(["photos/10.bmp"] * 2, A, size=4)["a"]) == 2


def test_a_pack_inside_its_source_is_passed_over_while_the_originals_are_there():
    pm.pack("photos/sub", "photos/packed")
    assert len(pm.score("photos", A, size=4)) == 12
    shutil.rmtree("photos/sub")
    assert len(pm.score("photos", A, size=4)) == 12


@pm.metric("big", pm.Column("map", vector=True))
def exact(planes):
    return planes.pixels[:, 0, 0, 0].astype(np.uint64) + np.uint64(2**63), planes.pixels[:, :2, :3, 0]


def test_values_keep_their_type_and_shape_even_beside_a_part_with_none():
    for number in range(4):
        Path(f"photos/0{number}.png").touch()
    job(exact)
    assert pq.read_table("out").select(["big", "map"]).to_pylist()[4] == {"big": 2**63 + 10, "map": [[10.0] * 3] * 2}


def test_a_pack_keeps_the_names_of_classes():
    datasets = pytest.importorskip("datasets")
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=["cat", "dog"]))
    image = {"bytes": Path("photos/10.bmp").read_bytes(), "path": None}
    datasets.Dataset.from_dict({"image": [image], "label": [1]}, features).to_parquet("a.parquet")
    pm.pack("a.parquet", "pack", keep="label")
    assert datasets.load_dataset("pack", split="train", cache_dir="cache").features["label"].names == ["cat", "dog"]


@pytest.mark.isolated
def test_an_image_that_crashes_or_hangs_costs_its_row():
    for name, level in {"13": CRASHING, "15": HANGING, "16": FREEZING}.items():
        save(f"photos/{name}.bmp", level)
    assert pm.score_corpus("photos", "out", fragile, size="native", timeout=1).finished
    errors = pd.read_parquet("out").set_index("id")["error"].dropna().to_dict()
    slow = "stopped its worker: it took over 1 s (see --timeout)"
    assert errors == {"13.bmp": "stopped its worker: the process crashed", "15.bmp": slow, "16.bmp": slow}
    save("photos/0.bmp", 50)
    pm.score_corpus("photos", "out", [fragile, A], size="native", timeout=0)  # in this process, which they would stop
    assert pd.read_parquet("out")["a"].count() == 10


@pytest.mark.isolated
def test_a_metric_that_always_crashes_is_not_blamed_on_the_images(monkeypatch):
    monkeypatch.setattr("pixmetrics.corpus.pool._MOST_CRASHES", 2)
    with pytest.raises(pm.PixmetricsError, match="every image stopped its worker"):
        pm.score_corpus("photos", "out", die_always, size="native", workers=1)


FACTOR = 1


def scaled(values):
    return values * FACTOR


@pm.metric()
def tuned(planes):
    print("what a metric prints does no harm")
    return scaled(planes.pixels.mean(axis=(1, 2, 3)))


@pytest.mark.isolated
def test_a_helper_sees_a_module_as_it_is_in_memory(monkeypatch):
    monkeypatch.setitem(globals(), "FACTOR", 3)
    job(tuned)


def test_the_closing_lines_count_what_could_mislead():
    Image.fromarray(np.full((300, 300), 4095, np.uint16)).save("photos/deep.png")
    said = run("score", "photos", "photos/sub", "-m", "luminance", "-o", "out/").stderr
    assert all(words in said for words in ["scored: 12 images", "1 16-bit image with", "4 repeated files read once"])
    with pytest.warns(pm.PixmetricsWarning) as caught:
        pm.score("photos", A)
    assert [str(warning.message)[:12] for warning in caught] == ["Enlarged to ", "Nearly black"]
    Image.fromarray(np.full((300, 300), 4096, np.uint16)).save("photos/deeper.png")
    assert pm.score_corpus("photos", "other", A).dim == 0


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_after(count):
    """Nothing on disk changes after that many renames and deletions."""
    changes = itertools.count()

    def mortal(function):
        def call(*args, **keywords):
            if next(changes) >= count:
                raise Killed
            return function(*args, **keywords)

        return call

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed):
        for name in "replace", "rename", "unlink":
            patch.setattr(os, name, mortal(getattr(os, name)))
        yield


@pytest.mark.parametrize("seed", range(6))
def test_after_any_history_a_rerun_equals_a_fresh_run(seed):
    draw, names, metrics = random.Random(seed), itertools.count(100), {"a": A}
    keywords = {"size": "native"}

    def any_of(pattern):
        return draw.choice(sorted(Path().glob(pattern)) or [Path("nothing")])

    def damage(harm, pattern):
        if (path := any_of(pattern)).exists():
            harm(path)

    def edit_metric():
        name = draw.choice("abc")
        metrics[name] = counting(name, draw.randint(1, 3))

    def kill():
        with killed_after(draw.randrange(14)):
            pm.score_corpus("photos", "out", metrics.values(), redo=True, workers=1, **keywords)
        with contextlib.suppress(pm.PixmetricsError):  # whatever still opens is one table
            assert Result("out").read().equals(pq.read_table("out"))

    events = [
        lambda: [save(f"photos/{next(names)}.bmp", draw.randrange(256)) for _ in range(draw.randint(1, 6))],
        lambda: save(any_of("photos/**/*.bmp"), draw.randrange(256)),
        lambda: any_of("photos/**/*.bmp").write_bytes(b"broken"),
        lambda: any_of("photos/**/*.bmp").rename(f"photos/{next(names)}.bmp"),
        lambda: any_of("photos/**/*.bmp").unlink(),
        lambda: any_of("photos/**/*.*").touch(),
        lambda: write_shard(f"photos/{draw.choice('xy')}.parquet", draw.choices(range(3), k=draw.randint(5, 9))),
        lambda: damage(Path.unlink, "photos/*.parquet"),
        lambda: metrics.pop(draw.choice("bc"), None),
        lambda: keywords.update(size=draw.choice(["native", 2])),
        lambda: damage(zero, "out/part-*"),
        lambda: damage(Path.unlink, draw.choice(["out/part-*", "out/_receipts/part-*"])),
        lambda: damage(lambda path: shutil.copy(path, f"out/part-{next(names)}.parquet"), "out/part-*"),
        *[edit_metric, kill] * 3,
    ]
    for _ in range(20):
        for event in draw.choices(events, k=draw.randint(1, 5)):
            event()
        job(list(metrics.values()), redo=True, **keywords)
        assert job(list(metrics.values()), **keywords) == {}
