"""The checks with which docs/guides/run.py holds the guides to the real output. CI runs the guides themselves."""

import runpy
from pathlib import Path

import pytest

RUNNER = runpy.run_path(str(Path(__file__).parents[1] / "docs/guides/run.py"))
SHOWN = "Chose 145 rows in 2.5 s.\nparts   +0.62 [−0.09, 0.88]   1.2e-05\n"


@pytest.mark.parametrize(
    ("quote", "is_right"),
    [
        ("Chose 145 rows …\n…\nparts +0.63 [−0.08, 0.88] 1.3e-05", True),
        ("Chose 146 rows …", False),
        ("Chose 145 images …", False),
        ("Chose 145 rows", False),
        ("parts +0.65 …", False),
        ("parts -0.62 …", False),
        ("parts +0.62 [−0.09, 0.88] 1.2e-04", False),
        ("parts …\nChose …", False),
    ],
)
def test_a_quote_must_be_what_was_shown(quote, is_right):
    assert (not list(RUNNER["misquoted"](quote, SHOWN))) == is_right


def test_a_sentence_for_a_paper_may_only_round():
    assert list(RUNNER["unsupported"]("Not 7.\n> Of 145 rows, 0.6 and 0.9,\n> but not 0.7.\n", SHOWN)) == ["0.7"]
