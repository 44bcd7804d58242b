"""The report: its numbers, its thumbnails from every kind of source, and the page in a browser."""

import base64
import html
import io
import re
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.stats
from PIL import Image

import pixmetrics as pm
from pixmetrics.core.text import number
from pixmetrics.corpus import scores
from pixmetrics.metrics.builtin import METRICS
from pixmetrics.metrics.meanings import KEPT, MEANINGS, UNKNOWN
from pixmetrics.pictures import lookup, recognition, summaries, thumbnails
from pixmetrics.pictures.groups import groups_of
from pixmetrics.results.output import write_csv
from pixmetrics.results.reading import Result
from pixmetrics.sources import tars, zips
from pixmetrics.synthetic import dead_leaves

# Each image is one grey, so a thumbnail tells which it is. They are in no order, and more than a reader holds at once.
GREYS = np.random.default_rng(0).permutation(np.arange(20, 220))
BATCH = np.broadcast_to(GREYS.astype(np.uint8)[:, None, None, None], (200, 8, 8, 3))
FILES = {}
for _row, _pixels in enumerate(BATCH):
    Image.fromarray(_pixels).save(_file := io.BytesIO(), "PNG")
    FILES[f"{_row:03}.png"] = _file.getvalue()
SPREAD = [20, 120, 219]  # the lowest, the median and the highest
QUICK = {"metrics": "luminance", "size": 8}


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lookup, "_NEAR", 10)  # so that these few rows are reached through marks


def folder(name="images", files=FILES):
    Path(name).mkdir(parents=True)
    for file, content in files.items():
        Path(name, file).write_bytes(content)
    return name


def tar(name):
    with tarfile.open(name, "w:gz" if name.endswith("gz") else "w") as archive:
        archive.add(folder("unpacked"), ".")
    shutil.rmtree("unpacked")
    return name


def zipped(name):
    with zipfile.ZipFile(name, "w") as archive:
        for file, content in FILES.items():
            archive.writestr(file, content)
    return name


def parquet(name):
    pq.write_table(pa.table({"image": FILES.values(), "half": GREYS // 120}), name, row_group_size=70)
    return name


def packed(name, **keywords):
    pm.pack(folder("unpacked"), name, shard_size=0.02, **keywords)
    shutil.rmtree("unpacked")
    return name


def page(results, **keywords):
    return pm.report(results, "report.html", **{"thumbnails": 3, "points": 0} | keywords).read_text("utf-8")


def section(text, name):
    return next(part for part in text.split("<section")[1:] if f"<h2>{name}</h2>" in part)


def words(text):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", text)).split())


def pictures(text, name):
    found = re.findall(r'src="data:image/jpeg;base64,([^"]*)"', section(text, name))
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in found]


def greys(text):
    return [round(np.mean(image)) for image in pictures(text, "luminance")]


SOURCES = {
    "folder": folder,
    "files": lambda: sorted(map(str, Path(folder()).iterdir())),
    "tar": lambda: tar("in.tar"),
    "compressed tar": lambda: tar("in.tar.gz"),
    "zip": lambda: zipped("in.zip"),
    "parquet": lambda: parquet("in.parquet"),
    "packed bytes": lambda: packed("shards"),
    "packed pixels": lambda: packed("shards", pixels=True, size=8),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_thumbnails_are_the_images_even_if_the_rows_were_rearranged(kind):
    table = pm.score(SOURCES[kind](), **QUICK)
    assert greys(page(table)) == SPREAD
    assert greys(page(table.sort_by("luminance")[50:151])) == [70, 120, 170]


def test_a_shard_is_not_read_through(monkeypatch):
    table, read = pm.score(zipped("in.zip"), **QUICK), []
    monkeypatch.setattr(zips, "_unpacked", lambda _, m: read.append(m) or FILES[m.filename])
    assert greys(page(table.drop_columns("luminance_sd"))) == SPREAD
    assert len(read) == 3


def test_a_result_folder_knows_its_way_into_a_tar(monkeypatch):
    monkeypatch.setattr(scores, "_FEWEST_ROWS", 50)
    pm.score_corpus(tar("in.tar"), "scores", workers=1, **QUICK)
    monkeypatch.setattr(tars.Tar, "count_rows", lambda *_: pytest.fail("every header was read"))
    assert greys(page("scores")) == SPREAD


def test_images_are_found_from_another_folder(monkeypatch):
    folder("job/images")
    monkeypatch.chdir("job")
    pq.write_table(pm.score("images", **QUICK), "beside.parquet")
    pm.score_corpus("images", "../scores", workers=1, **QUICK)
    monkeypatch.chdir("..")
    folder("images", dict(zip(FILES, reversed(FILES.values()), strict=True)))  # other images, of the same names
    assert greys(page("job/beside.parquet")) == greys(page("scores")) == SPREAD


@pytest.mark.parametrize(
    ("make", "moved", "place"),
    [
        (lambda: folder("old/images"), "new", "new"),
        (lambda: folder("old"), "new", "new"),
        (lambda: packed("old"), "new", "new"),
        (lambda: parquet("old.parquet"), "new.parquet", "new.parquet"),
    ],
)
def test_moved_images_are_reported_and_can_be_pointed_to(make, moved, place, caplog):
    table = pm.score(source := make(), **QUICK)
    Path(Path(source).parts[0]).rename(moved)
    text = page(table)
    assert greys(text) == []
    assert thumbnails.MOVED in words(text) and thumbnails.MOVED in caplog.text
    assert "The median is 50.2" in words(section(text, "luminance"))
    assert greys(page(table, images=place)) == SPREAD


def test_changed_and_damaged_images_are_not_shown():
    table = pm.score(folder(), **QUICK).drop_columns("luminance_sd")
    Image.new("L", (8, 8), 21).save(f"images/{GREYS.argmin():03}.png")
    Path(f"images/{GREYS.argmax():03}.png").write_text("no longer an image")
    assert greys(text := page(table)) == [120]
    assert f"Images not shown: 2 of 3. {recognition.CHANGED}" in words(text)

    table = pm.score(tar("in.tar"), **QUICK)
    Path("in.tar").write_text("no longer an archive")
    assert "in.tar cannot be read" in words(page(table))


def test_a_result_that_a_gpu_decoded_needs_none():
    table = pm.score(folder(), **QUICK)
    table = table.set_column(5, "luminance", [table["luminance"].to_numpy() + 0.05])
    assert greys(page(table)) == []
    assert (
        greys(page(table.replace_schema_metadata(Result(table).metadata(options={"image": {"jpeg": "cuda"}}))))
        == SPREAD
    )


def test_images_in_memory_must_be_passed_again():
    table = pm.score(BATCH, **QUICK)
    assert thumbnails.UNSTORED in words(page(table))
    assert greys(page(table, images=BATCH)) == greys(page(table, images=list(BATCH))) == SPREAD


@pytest.mark.parametrize("name", ["images", "in.zip"])
def test_a_url_is_opened_only_if_the_user_gives_it(name, monkeypatch, tmp_path):
    url = f"memory://{tmp_path.name}/{name}"
    fsspec.filesystem("memory").put(folder() if name == "images" else zipped(name), url, recursive=True)
    table = pm.score(url, **QUICK)
    assert greys(page(table, images=url)) == SPREAD
    monkeypatch.setattr(fsspec, "url_to_fs", lambda *_: pytest.fail("a store was opened"))
    assert thumbnails.REMOTE in words(page(table))


def test_a_generator_is_imported_or_fetched_only_if_the_user_names_it(monkeypatch, tmp_path):
    import huggingface_hub

    Path("greys.py").write_text("import torch\nnet = torch.nn.Unflatten(1, (3, 2, 2))\n")
    monkeypatch.syspath_prepend(tmp_path)
    np.save("codes.npy", GREYS[:, None] * np.ones(12))
    codes = {"generator": "greys:net"}
    table = pm.score("codes.npy", value_range=(0, 255), options={"codes": codes | {"length": 12}}, **QUICK)
    del sys.modules["greys"]
    assert "--set codes.generator=greys:net" in words(page(table))
    assert "greys" not in sys.modules
    assert greys(page(table, options={"codes": codes})) == SPREAD
    assert greys(page(table, images=pm.Codes(np.load("codes.npy"), sys.modules["greys"].net))) == SPREAD

    keywords = {"value_range": (0, 255), "options": {"codes": codes | {"length": 12, "rows": "7:10"}}}
    shuffled = pm.null("codes.npy", "shuffle", 2, **keywords, **QUICK)
    assert greys(page(shuffled, options={"codes": codes})) == sorted(GREYS[7:10]) * 2

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: pytest.fail("weights were fetched"))
    drawn = pa.table({"source": ["random:1"], "id": ["random#0"], "luminance": [1.0]})
    assert "run pixmetrics fetch deepsim" in words(page(drawn))


def test_csv_has_thumbnails_too():
    with Path("s.csv").open("wb") as file:
        write_csv(pm.score(folder(files={f"-{name}": data for name, data in FILES.items()}), **QUICK), file)
    assert greys(text := page("s.csv")) == SPREAD
    assert "records no settings" in text


def test_every_column_has_its_sentence():
    assert {c.name for metric in METRICS.values() for c in metric.columns if not c.vector} <= MEANINGS.keys()

    @pm.metric("own", pm.Column("never", null_if="it is always so"))
    def mine(planes):
        return planes.lightness[:, 0, 0], np.full(len(planes.pixels), np.nan)

    text = page(pm.score(parquet("in.parquet"), ["luminance", mine], size=8, keep="half"))
    assert MEANINGS["luminance"] in words(section(text, "luminance"))
    assert UNKNOWN in section(text, "own") and section(text, "own").count("<img") == 3
    assert KEPT in section(text, "half")
    assert "No image has a value. It is left empty where it is always so." in words(section(text, "never"))
    assert "Every value is 0." in words(section(text, "luminance_sd"))
    assert "size 8" in words(section(text, "Settings"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "values",
    [[1.5], [0.0, 0.0], [1, 2, 2**62], [None, np.nan], [np.inf, -np.inf, 2.0], [0.0] * 500 + [1e30], [1e-200, 2e-200]],
)
def test_awkward_columns(values):
    text = page(pa.table({"a": values, "b": values}), points=1000)
    assert not re.search(r"\b(nan|inf|NaN|Infinity)\b", text)
    assert "<h2>a</h2>" in text


def test_failed_rows_are_counted_by_cause():
    big = {f"big{side}.png": io.BytesIO() for side in (20, 30, 40)}
    for name, file in big.items():
        Image.new("L", (int(name[3:5]),) * 2).save(file, "PNG")
    files = {name: file.getvalue() for name, file in big.items()} | {"a.png": b"", "b.png": b"", "c.png": b"text"}
    table = pm.score(folder(files=files), options={"image": {"max_pixels": 100}}, **QUICK)
    assert [(cause.rows, cause.examples) for cause in summaries.causes(*groups_of(table, None))] == [
        (3, [2, 3, 4]), (2, [0, 1]), (1, [5]),
    ]  # fmt: skip
    assert "0 images scored, and 6 failed" in words(text := page(table))
    assert "2 the file is empty images/a.png images/b.png" in words(section(text, "Failed rows"))


def test_correlations_are_spearmans_over_the_rows_that_have_both():
    a, b, c = np.random.default_rng(0).normal(size=(3, 300)).cumsum(axis=0).round(1)
    b[a > 1], c[:40] = np.nan, np.nan
    found = summaries.correlations({"a": a, "b": b, "c": c, "flat": np.ones(300)}, ["a", "b", "c", "flat"])
    pairs = {("a", "b"): (a, b), ("a", "c"): (a, c), ("b", "c"): (b, c)}
    assert found == pytest.approx({k: scipy.stats.spearmanr(*v, nan_policy="omit")[0] for k, v in pairs.items()})


def test_outliers_are_named_furthest_first():
    a, b = np.random.default_rng(0).uniform(size=(2, 1000))
    a[[5, 6]], b[[6, 7]] = (4, 900), (3, -30)
    text = words(section(page(pa.table({"id": [f"<{k}>" for k in range(1000)], "a": a, "b": b})), "Outliers"))
    assert "3 images" in text and re.findall(r"<(\d+)>", text) == ["6", "7", "5"]


def test_groups_are_compared_with_the_last():
    table = pm.score(parquet("in.parquet"), keep="half", **QUICK).sort_by("half")
    assert greys(text := page(table, by="half")) == [20, 70, 119, 120, 170, 219]
    assert "half = 1 : 100 images scored, and none failed. This is the baseline." in words(text)
    assert "−1.00" in words(section(text, "Scores")) and "<h2>half</h2>" not in text

    groups = {name: {"x": np.arange(20) + shift} for name, shift in (("far", 8), ("near", 1), ("base", 0))}
    p = pm.compare(groups["far"], groups["base"])["p"][0].as_py()
    assert f"the adjusted p is {number(2 * p, 2)}." in (said := words(page(groups)))  # over both groups
    assert "for far against base." in said

    a, b = table[:130], table[40:]
    expected = pm.compare(a, b, metrics="luminance").to_pylist()[0]
    interval = "{simple_difference:.2f} ({simple_difference_low:.2f} to {simple_difference_high:.2f}) for a."
    assert interval.format_map(expected).replace("-", "−") in words(section(page({"a": a, "b": b}), "luminance"))
    assert "The median difference is 0, and the adjusted p is 1." in words(page([a, b], pair_by="id"))
    with pytest.raises(pm.PixmetricsError, match="table 1 has no column 'monkey'"):
        page([a, b], unit="monkey")


def test_with_a_unit_the_medians_are_those_that_were_compared():
    a = {"x": [0] * 9 + [10, 11, 12], "monkey": [1] * 9 + [2, 3, 4]}
    b = {"x": [4, 5, 6, 7], "monkey": [5, 6, 7, 8]}
    said = words(section(page({"a": a, "b": b}, unit="monkey", figure="x.svg"), "x"))
    assert re.findall(r"median by monkey is ([\d.]+),", said) == ["10.5", "5.5"]
    assert "median by monkey is 10.5," in words(section(page([a | {"y": a["x"]}, b], unit="monkey"), "y"))
    assert "median by monkey" in Path("x.svg").read_text("utf-8")
    assert "The median is 0," in words(page({"a": a, "b": b}))


@pytest.mark.parametrize("command", ["report", "match", "relate"])
def test_a_figure_does_not_replace_a_scored_image(command):
    table = pm.score(folder(files=dict(list(FILES.items())[:8])), **QUICK)
    arguments = {"report": (), "match": ("source", "luminance"), "relate": ({"id": ["000.png"], "response": [1]},)}
    with pytest.raises(pm.PixmetricsError, match="would replace an input"):
        getattr(pm, command)(table, *arguments[command], figure="images/003.png")
    assert Path("images/003.png").read_bytes() == FILES["003.png"]


def test_results_with_other_settings_are_shown_but_not_compared():
    text = words(page({"small": pm.score(BATCH, **QUICK), "large": pm.score(BATCH, "luminance,color", size=16)}))
    assert "There are no effect sizes for small, as small was scored with size 8 (not 16)" in text
    assert "size 8 in small 16 in large" in text and MEANINGS["chroma"] in text


@pytest.mark.parametrize("kind", ["pixels", "phase"])
def test_a_null_run_shows_its_very_surrogates(kind):
    pm.save_images([dead_leaves((32, 32), 20, seed=seed) for seed in range(6)], "in", size=32)
    result = pm.null("in", kind, 39, "complexity", size=32, output="null", save=True, workers=1)
    text = page("null")
    assert section(page(result), "complexity") == section(text, "complexity")
    assert "Each image has 39 surrogates" in words(text) and "<h2>surrogate</h2>" not in text
    assert ("<h2>clipped</h2>" in text) == (kind == "phase")
    said, (overall,) = words(section(text, "complexity")), result.overall.to_pylist()
    assert f"The median difference is {number(overall['median_difference'])}," in said
    assert f"a z of {number(np.median(result.summary['z'].drop_null()))}." in said
    assert ("p is 0.05 or less for 6 of 6 images" in said) == (kind == "pixels")

    assert ("count only what exceeds that" in said) == (kind == "phase") and "Run it again" not in text
    pq.write_table(result.overall.drop_columns("margin"), "null/overall.parquet")  # as 0.2.0 wrote it
    assert "Run it again in a new folder" in page("null", thumbnails=0)

    highest = result.surrogates.sort_by("complexity").to_pylist()[-1]
    (saved,) = Path("null/images").rglob(f"{highest['id']}-*-{highest['surrogate']}.png")
    shown, expected = (
        np.asarray(image.convert("L")) for image in (pictures(text, "complexity")[-1], Image.open(saved))
    )
    assert np.corrcoef(shown.ravel(), expected.ravel())[0, 1] > 0.95
    assert "not shown" not in page(result.surrogates.sort_by("complexity")[::7], thumbnails=24)
    assert "<img" not in page(result.surrogates.replace_schema_metadata())  # their inputs must not stand in for them
    for keywords in ({"results": ["null", "null"]}, {"results": "null", "by": "source"}):
        with pytest.raises(pm.PixmetricsError, match="a null run"):
            page(**keywords)


def test_many_thumbnails_of_noise_fit_in_ten_megabytes():
    images = np.random.default_rng(0).integers(0, 2, (96, 192, 192, 3), np.uint8) * np.uint8(255)
    table = pm.score(images, "luminance", size="native").append_column("group", [np.arange(96) % 12])
    for k in range(18):
        table = table.append_column(f"score {k}", table["luminance"])
    text = page(table, by="group", images=images, thumbnails=None, points=1000)
    assert text.count("<img") == 12 * 20 * 6 and len(text) < 10e6


def test_many_rows_take_no_more_room_and_examples_keep_their_percentiles():
    values = np.random.default_rng(0).permutation(200_001).astype(float)
    examples = summaries.Distribution(values, np.arange(len(values)), 5).examples
    assert [example.value for example in examples] == pytest.approx([0, 50_000, 100_000, 150_000, 200_000], abs=100)
    assert max(example.row for example in examples[1:-1]) < 10_000
    errors = [None if k % 2 else f"cause {'x' * (k % 50)} {k}" for k in range(len(values))]
    assert len(page(pa.table({"error": errors, "a": values, "b": -values}), points=1000)) < 200_000


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"output": "scores.parquet"}, "must end in .html"),
        ({"results": "missing.parquet"}, "no such table"),
        ({"results": "."}, "is not a result"),
        ({"results": "photo.JPG"}, "try pixmetrics explain"),
        ({"results": []}, "from 1 to 12 results"),
        ({"results": pa.table({"a": []})}, "has no rows"),
        ({"by": "label"}, "no column 'label'"),
        ({"by": "id"}, "id has 200 values"),
        ({"unit": "id"}, "need groups"),
        ({"images": "nowhere"}, "no such file or folder"),
        ({"thumbnails": -1}, "thumbnails must be"),
        ({"points": 10**6}, "points must be"),
        ({"figure": "figure.gif"}, "must end in .png, .pdf, .svg"),
        ({"plot": "luminance"}, "name the figure's file too"),
        ({"figure": "a.pdf", "plot": "luminance,lumnance_sd"}, "did you mean luminance_sd"),
        ({"figure": "a.pdf", "plot": "effects"}, "choose from scores, luminance"),
        ({"figure": "a.pdf", "plot": "a,b,c"}, "one name or two"),
        ({"options": {"entropy": {"bins": 3}}}, "only the options of codes"),
    ],
)
def test_mistakes(keywords, message):
    with pytest.raises(pm.PixmetricsError, match=message):
        pm.report(**{"results": pm.score(BATCH, **QUICK)} | keywords)
    assert not list(Path().iterdir())


def test_a_tile_is_shown_for_its_row():
    images = GREYS[:24].astype(np.uint8).reshape(4, 2, 3).repeat(8, 1).repeat(8, 2)
    for k, image in enumerate(images):
        Image.fromarray(image).save(Path(folder("images", {}) if not k else "images", f"{k}.png"))
    table = pm.score("images", "luminance", size="native", tiles=(2, 3))
    for result in (table, table.sort_by("luminance")):
        assert greys(text := page(result, thumbnails=24)) == sorted(GREYS[:24])
    assert "24 tiles scored" in text and "images/3.png, tile_row 1, tile_column 2" in text
    assert "<img" not in page(table.replace_schema_metadata())  # a whole image must not stand in for them


@pytest.mark.parametrize("kind", ["alpha", "folder", "array"])
def test_only_the_region_is_shown(kind):
    masks = np.arange(32) < np.array([8, 16, 24])[:, None, None].repeat(32, 1)
    folder("images", {}), folder("masks", {})
    for k, mask in enumerate(masks):
        Image.fromarray(mask).save(f"masks/{k}.png")
        pixels = np.dstack([np.full((32, 32), 40 * k), mask * 255]).astype(np.uint8)
        Image.fromarray(pixels if kind == "alpha" else pixels[..., 0]).save(f"images/{k}.png")
    table = pm.score("images", "luminance", size=32, mask={"folder": "masks", "array": masks}.get(kind, kind))
    if kind == "array":
        assert recognition.UNMASKED in words(page(table)) and not greys(page(table, mask=~masks))
    assert "Only the region" in page(table, thumbnails=0)
    shown = pictures(page(table, mask=masks if kind == "array" else None, where="id != '0.png'"), "luminance")
    assert np.array_equal([np.asarray(image.convert("L")) < 150 for image in shown], masks[1:])


def test_one_stray_row_does_not_squeeze_a_histogram():
    def counts(values):
        axis = summaries.Axis.of([spread := summaries.Distribution(values, np.arange(len(values)), 0)])
        return axis.counts(spread).tolist(), axis.beyond(spread)

    bars, beyond = counts(np.append(np.linspace(0, 1, 41), 1000))
    assert (beyond, np.count_nonzero(bars) > 5) == (1, True)
    assert counts(np.append(np.zeros(41), 1)) == ([41, 1], 0)
    assert counts(np.array([0, 1, 1.5, 9]))[1] == 0
