import io
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from PIL import Image

from pixmetrics import PixmetricsError
from pixmetrics.core.figures import ENDINGS, check_figure, drawable, new_figure, save_figure

NAME = r"$5 to $\nonsense <b>"


def drawn():
    figure = new_figure()
    left, right = figure.subplots(1, 2)
    left.bar([NAME, "b", NAME + "2"], [1, 2, 3], label=NAME)
    left.set(title=NAME, ylabel=NAME)
    left.legend()
    right.set(yscale="log", ylabel=NAME)
    figure.colorbar(right.scatter([1, 2], [1, 1000], c=[0, 1]), label=NAME)
    return figure


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_same_figure_gives_the_same_bytes(tmp_path, ending):
    figure = drawn()
    for name, each in {"a": figure, "b": figure, "c": drawn()}.items():
        save_figure(each, tmp_path / f"{name}{ending}")
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1


def test_text_stays_editable_text(tmp_path):
    save_figure(drawn(), tmp_path / "a.svg")
    texts = ["".join(text.itertext()) for text in ElementTree.parse(tmp_path / "a.svg").findall(".//{*}text")]
    assert sum(NAME in text for text in texts) == 7
    assert not any("mathdefault" in text for text in texts)
    save_figure(drawn(), tmp_path / "a.pdf")
    assert b"/FontFile2" in (tmp_path / "a.pdf").read_bytes()


def test_a_figure_that_fails_leaves_the_old_file(tmp_path):
    figure = drawn()
    figure.set_size_inches(1e6, 1e6)
    (tmp_path / "a.png").write_text("old")
    with pytest.raises(ValueError, match="too large"):
        save_figure(figure, tmp_path / "a.png")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_bad_name_is_refused(tmp_path):
    with pytest.raises(PixmetricsError, match=r"must end in \.png, \.pdf, \.svg"):
        check_figure(tmp_path / "a.gif")
    with pytest.raises(PixmetricsError, match="is a folder"):
        check_figure(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(PixmetricsError, match="cannot write in the folder"):
        check_figure(tmp_path / "file" / "a.png")


def test_a_name_is_made_drawable():
    assert drawable("é猫\n") == r"é\u732b\n"
    assert drawable("abcdef", 4) == "…def"


def test_a_notebook_gets_a_picture():
    assert Image.open(io.BytesIO(drawn()._repr_png_()[0])).width == 1440


def test_matplotlib_is_imported_late_and_pyplot_never():
    program = """
import sys
from pixmetrics.core.figures import new_figure
assert "matplotlib" not in sys.modules
new_figure().subplots()
assert "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
