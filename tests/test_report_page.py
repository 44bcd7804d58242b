"""The report in a browser: its plot of two scores, and the figures that it saves. And those that the command saves."""

import base64
import io
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import pixmetrics as pm
from pixmetrics.pictures import charts
from pixmetrics.pictures.comparisons import Comparison
from pixmetrics.pictures.contents import Contents
from pixmetrics.results.reading import Result
from pixmetrics.synthetic import dead_leaves
from tests.commands import call
from tests.test_report import BATCH, GREYS, QUICK, folder

MARKUP = "<img src=x onerror=alert(1)><!--<script>\"'&amp;{{7*7}}.png"
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(autouse=True)
def in_its_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture(scope="module")
def table():
    return pm.score(BATCH, **QUICK).append_column("grey", [GREYS]).append_column("row", [np.arange(200)])


def opened(browser, path, **keywords):
    tab = browser.new_page(**keywords)
    tab.goto(path.absolute().as_uri())
    return tab


def saved(tab, section):
    with tab.expect_download() as download:
        tab.click(f"{section} button:text('SVG')")
    return ElementTree.parse(download.value.path())


def texts(svg):
    return ["".join(text.itertext()) for text in svg.findall(".//{*}text")]


def chosen(tab):
    """The grey that the card names, which must be that of its image."""
    grey = int(re.search(r"grey (\d+)", tab.inner_text(".card"))[1])
    image = Image.open(io.BytesIO(base64.b64decode(tab.get_attribute(".card img", "src").partition(",")[2])))
    assert np.mean(image) == pytest.approx(grey, abs=1)
    return grey


@pytest.mark.parametrize("grouped", [False, True])
def test_in_chromium(browser, grouped):
    for name, count in ((MARKUP, 3), ("<b>" + "long" * 20, 300)):
        folder(name, {f"bad{MARKUP}": b""})
        for seed in range(3):
            Image.fromarray(dead_leaves((64, 64), count, seed=seed)).save(f"{name}/{seed}{MARKUP}")
    table = pm.score(sorted(Path().iterdir()), size=64)
    table = table.append_column(MARKUP, table["parts"])
    table = table.replace_schema_metadata(Result(table).metadata(**{MARKUP: MARKUP}))
    url = pm.report({MARKUP: table}, by="source" if grouped else None).absolute().as_uri()

    tab, events = browser.new_page(), []
    for event in ("console", "pageerror", "dialog", "request"):
        tab.on(event, lambda happening: events.append(getattr(happening, "url", happening)))
    tab.goto(url)
    assert [event for event in events if not str(event).startswith("data:")] == [url]
    assert tab.inner_text("h1") == MARKUP
    assert f"{MARKUP}/bad{MARKUP}" in tab.inner_text("#failures")
    assert f"0{MARKUP}" in tab.locator("figcaption small").all_inner_texts()
    assert (
        tab.evaluate("[...document.querySelectorAll('figure img')].map(image => image.naturalWidth)") == [64] * 6 * 16
    )
    tab.select_option("#up", MARKUP)
    assert tab.inner_text(".scatter .upright") == MARKUP and MARKUP in tab.inner_text(".card .faint")
    assert MARKUP in texts(saved(tab, "#plot"))
    for width in (1280, 360):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") == width


def test_the_image_behind_a_point_is_reached_by_mouse_key_and_touch(browser, table):
    tab = opened(browser, pm.report(table, images=BATCH), has_touch=True)
    assert "Every image that was scored has a dot" in tab.inner_text("#plot")
    tab.click(".matrix td[title='grey and row']")
    assert [tab.input_value(menu) for menu in ("#across", "#up")] == ["grey", "row"]
    box = tab.locator(".scatter svg").bounding_box()
    for row, go in ((7, tab.mouse.move), (150, tab.touchscreen.tap)):
        x, y = (0.015 + 0.97 * (value + 0.5) / 200 for value in (GREYS[row] - 20, row))
        go(box["x"] + x * box["width"], box["y"] + (1 - y) * box["height"])
        assert chosen(tab) == GREYS[row]
    tab.focus("#up")
    tab.keyboard.press("Tab")
    for key, grey in (("ArrowUp", GREYS[151]), ("Home", 20), ("ArrowRight", 21), ("End", 219), ("ArrowRight", 219)):
        tab.keyboard.press(key)
        assert chosen(tab) == grey


def test_a_sample_says_so_and_has_the_extremes_and_every_group(browser, table):
    table = table.append_column("kind", [np.where(np.arange(200) < 5, "rare", "common")])
    tab = opened(browser, pm.report(table, by="kind", images=BATCH, points=20))
    assert "5 of 5 images for kind = rare, 15 of 195 images for kind = common." in tab.inner_text("#plot")
    assert tab.locator(".scatter circle:not(.ring, .chosen)").count() == 20
    tab.select_option("#across", "grey")
    tab.press(".scatter svg", "End")
    assert chosen(tab) == 219


def test_the_page_saves_the_same_figure_in_any_window_and_prints_it_alone(browser, table):
    path = pm.report(table, images=BATCH)
    wide = saved(opened(browser, path), "#score-1")
    tab = opened(browser, path, viewport={"width": 360, "height": 700}, color_scheme="dark")
    assert ElementTree.tostring(saved(tab, "#score-1").getroot()) == ElementTree.tostring(wide.getroot())
    assert {"luminance", "lowest", "highest"} <= set(texts(wide)) and len(wide.findall("{*}image")) == 8
    assert len(saved(tab, "#plot").findall("{*}circle")) == 200

    tab.evaluate("() => { window.print = () => {} }")
    tab.click("#score-1 button:text('PDF')")
    (box,) = re.findall(rb"/MediaBox \[0 0 ([\d.]+) ([\d.]+)", tab.pdf(prefer_css_page_size=True))
    inches = [float(wide.getroot().get(side).removesuffix("in")) for side in ("width", "height")]
    assert [float(points) / 72 for points in box] == pytest.approx(inches, abs=0.02)
    assert tab.locator(".sheet").count() == 0


def test_the_page_works_in_a_notebooks_frame(browser, table):
    Path("notebook.html").write_text(pm.report(table, images=BATCH)._repr_html_(), "utf-8-sig")
    tab = opened(browser, Path("notebook.html"))
    frame = tab.frame_locator("iframe")
    frame.locator("nav a:text('Plot')").click()
    with tab.expect_download():
        frame.locator("#plot button:text('SVG')").click()
    assert frame.locator(".card img").is_visible()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("plot", "text", "images"),
    [
        ((), "$x$", 0), ("$x$", "highest", 6), ("$x$, luminance", "200 images", 0), ("effects", "$x$", 0),
        ("spectra", "half = 0", 0), ("correlations", "half = 1", 0), ("outliers", "$x$", 1),
    ],
)  # fmt: skip
def test_every_figure_is_saved_on_request(plot, text, images):
    noise = np.random.default_rng(0).integers(0, 256, (200, 8, 8, 3), np.uint8)
    table = pm.score(noise, "luminance,spectrum", size=8).select(["source", "id", "error", "luminance", "spectrum"])
    table = table.append_column("$x$", [np.r_[1:200, 9999]]).append_column("half", [np.arange(200) // 100])
    pm.report(table, by="half", images=noise, thumbnails=3, points=0, figure="figure.svg", plot=plot)
    svg = ElementTree.parse("figure.svg")
    assert text in texts(svg) and len(svg.findall(".//{*}image")) == images


def test_a_saved_plot_has_the_rows_with_both_scores():
    table = pa.table({"a": [1, 2, 3, None, 5], "b": [2, 1, 4, 3, 8]})
    contents = Contents(Comparison.of(table, None, None, None, None, None), None, 0, 0)
    (axes,) = charts.chart_of(contents, ["a", "b"])({}).axes
    assert sorted(axes.collections[0].get_offsets().tolist()) == [[1, 2], [2, 1], [3, 4], [5, 8]]
    assert axes.get_title("right").endswith("= 0.8")


def test_a_figures_images_do_not_shrink_with_the_pages(monkeypatch):
    monkeypatch.setattr("pixmetrics.pictures.report._MOST_BYTES", 0)
    images = np.random.default_rng(0).integers(0, 256, (2, 200, 200, 3), np.uint8)
    pm.report(pm.score(images, "luminance", size="native"), images=images, figure="f.svg", plot="luminance")
    assert [each.get("width") for each in ElementTree.parse("f.svg").findall(".//{*}image")] == ["192"] * 2


def test_the_command_saves_a_figure():
    Path("s.csv").write_text("a,b\n1,2\n2,1\n3,4\n")
    done = call("report", "s.csv", "--thumbnails", 0, "--figure", "f.pdf", "--plot", "a,b")
    assert done.stderr == "Wrote report.html and f.pdf.\n"
    assert Path("f.pdf").read_bytes().startswith(b"%PDF")
