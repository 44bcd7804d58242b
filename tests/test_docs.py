"""The manual keeps up with the code."""

import re
from pathlib import Path
from urllib.parse import unquote

import pytest

import pixmetrics as pm
from docs import make
from pixmetrics.synthetic import dead_leaves

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md"), *(ROOT / "examples").rglob("*.md")])


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them, with a number after one that repeats."""
    headings = re.findall(r"^#+ (.*)", re.sub(r"\]\([^)]*\)", "", prose(page)), re.MULTILINE)
    slugs = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {f"{slug}-{slugs[:k].count(slug)}".removesuffix("-0") for k, slug in enumerate(slugs)}


def broken_links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for link in re.findall(r"(?:\]\(|\b(?:src|href)=\")([^)\s\"]+)", text):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        is_found = target.exists() and (not anchor or target.suffix != ".md" or anchor in anchors(target))
        if not is_found and not re.match(r"\w+:", link):
            yield link


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# One `x`, two\n[a](#one-x-two) [b](a.md#one) ![c](c.png) [d](https://a.b) `[e](e)`", "utf-8")
    assert list(broken_links(page)) == ["a.md#one", "c.png"]


def test_every_link_leads_somewhere():
    assert not [f"{page.relative_to(ROOT)}: {link}" for page in PAGES for link in broken_links(page)]


def test_the_generated_pages_are_fresh():
    stale = [path.name for path, text in make.pages().items() if path.read_text("utf-8") != text]
    assert not stale, "run python docs/make.py"


@pytest.mark.parametrize("name", pm.__all__)
def test_a_public_name_has_a_whole_docstring_whose_example_runs(name):
    assert not list(make.lacks(name))
    assert not (failures := make.example_failures(name)), failures


def test_the_python_in_usage_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pm.save_images([dead_leaves((256, 256), 20, seed=seed) for seed in range(2)], "photos")
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/usage.md").read_text("utf-8"), re.DOTALL):
        exec(block, names)
    own = [names["darkness"], names["fine_contrast"]]
    found = pm.measure("photos", own, mask={"x": 128, "y": 128, "radius": 90})
    assert found.keys() >= {"dark_share", "fine_contrast"} and (found["fine_contrast"] > 0).all()
