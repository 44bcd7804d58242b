"""Results in a Jupyter kernel."""

import dataclasses
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest

from pixmetrics.tables.notebook import fields_html, table_html


def cells(text):
    return [re.findall(r"<t[dh]>(.*?)</t[dh]>", row) for row in text.split("<tr>")[1:]]


def test_a_long_table_shows_its_ends_and_names_stay_text():
    rows = np.arange(1000)
    text = table_html(
        pa.table({"<i>": ["<b>\n"] * 1000, "x": rows / 3, "none": [None] * 1000, "list": [[0] * 9] * 1000})
    )
    header, first, *_, last = cells(text)
    assert header == ["&lt;i&gt;", "x", "none", "list"]
    assert (first, last[1]) == ([r"&lt;b&gt;\n", "0", "", "9 values"], "333")
    assert len(cells(text)) == 12 and "1,000 rows and 4 columns" in text
    assert len(cells(table_html(pa.table({"x": rows[:30]})))) == 31


def test_a_record_shows_its_public_fields():
    class Pair(NamedTuple):
        images: np.ndarray
        rows: pa.Table

    text = fields_html(Pair(np.zeros((2, 8, 8), np.uint8), pa.table({"x": [1.5]})))
    assert "uint8 array of 2 × 8 × 8" in text and cells(text) == [["x"], ["1.5"]]
    assert text.count("<img") == 2
    text = fields_html(dataclasses.make_dataclass("Record", ["shown", "_private"])(1, 2))
    assert ".shown" in text and "private" not in text


def test_in_a_kernel(tmp_path):
    manager, client = pytest.importorskip("jupyter_client.manager").start_new_kernel(cwd=tmp_path)

    def shown(code):
        messages = []
        assert client.execute_interactive(code, output_hook=messages.append, timeout=120)["content"]["status"] == "ok"
        return next(message["content"]["data"] for message in messages if message["msg_type"] == "execute_result")

    try:
        start = "import numpy as np, pixmetrics as pm, pyarrow as pa; white = np.full((3, 8, 8, 3), 255, np.uint8)"
        header, first, *_ = cells(shown(f"{start}; table = pm.score(white, 'luminance', size=8); table")["text/html"])
        assert dict(zip(header, first, strict=True))["luminance"] == "100"
        assert shown("type(table) is pa.Table")["text/plain"] == "True"
        assert "3 rows" in shown("pm.select(table, 'luminance > 50')")["text/html"]
        assert "image/png" in shown("pm.explain(white[0], map='luminance', tiles=2)")
        assert "text/html" not in shown("pa.table({'theirs': [1]})")
        assert "&lt;h2&gt;luminance" in shown("page = pm.report(table, images=white); page")["text/html"]
        assert "text/html" not in shown("page.parent")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
