"""Users' tables, as spreadsheets and MATLAB save them."""

import numpy as np
import pyarrow as pa
import pytest
import scipy.io

from pixmetrics import PixmetricsError
from pixmetrics.results.output import write
from pixmetrics.tables.cells import typed
from pixmetrics.tables.reading import read_table

COLUMNS = {"name": ["007", "a, b", None], "count": [1, -2, 3], "rate": [0.5, None, 1500.0]}


def read(text, folder):
    (folder / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return typed(read_table(folder / "t.csv")).to_pydict()


@pytest.mark.parametrize(
    "text",
    [
        'name,count,rate\n007,1,0.5\n"a, b",-2,NA\n,+3,1.5e3',
        'name,count,rate\r007,1,0.5\r"a, b",-2,\r,3,1500\r',
        'name, count, rate\n007, 1, .5\n "a, b", -2\n, 3, 1500.\n',
        "\ufeffsep=;\r\nname;count;rate;\r\n007;1;0,5;\r\n;;;\r\na, b;-2;#N/A;\r\n;3;1500;\r\n",
        "Day 2, left eye;;\n\nname;count;rate\n007;1;0,5\na, b;-2;\n;3;1500\n",
        '# day 2\n"A title\nof two lines"\n,name,count,rate\n,007,1,0.5\n,"a, b",-2,\n,,3,1500\n',
        "name\tcount\trate\n007\t1\t0,5\na, b\t-2\tnan\n\t3\t1500\n",
    ],
)
def test_forms_of_one_table(text, tmp_path):
    assert read(text, tmp_path) == COLUMNS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n", {"a": [], "b": []}),
        ("id\nx;y\nz\n", {"id": ["x;y", "z"]}),
        ("a,b\n1\n2\n", {"a": [1, 2], "b": [None, None]}),
        ("Title\na,b\n1,2\n3,\n", {"a": [1, 3], "b": [2, None]}),
        ("a\tb\n1,500\tNA\n", {"a": ["1,500"], "b": ["NA"]}),
        ('a,b\n"x\ny",1\n', {"a": ["x\ny"], "b": [1]}),
        ("a,b\n" + "1,\n" * 300 + "x,2\n", {"a": ["1"] * 300 + ["x"], "b": [None] * 300 + [2]}),
    ],
    ids=range(7),
)
def test_corners(text, expected, tmp_path):
    assert read(text, tmp_path) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n,,\n", "is empty"),
        ("a,a\n1,2\n", "two columns named 'a'"),
        ("a,b\n1,2\n1,2,3\n", "line 3 has more cells"),
        ('a,b\n1,"x\n' + "2,y\n" * 50_000, "quote that is not closed"),
    ],
    ids=range(4),
)
def test_mistakes_are_named(text, message, tmp_path):
    with pytest.raises(PixmetricsError, match=message):
        read(text, tmp_path)


@pytest.mark.parametrize("rows", [1, 3])
def test_our_own_mat_files_come_back(rows, tmp_path):
    columns = COLUMNS | {"id": ["é", "b", "c"], "error": pa.nulls(3, pa.string()), "fc6": [[1.0, 2, 3, 4]] * 3}
    table = pa.table(columns, metadata={"pixmetrics": '{"size": 256}'})[:rows]
    write(table, tmp_path / "t.mat")
    found = read_table(tmp_path / "t.mat")
    assert found.to_pydict() == table.to_pydict()
    assert found.schema.metadata == table.schema.metadata
    assert found["error"].type == pa.string()


def test_structs_in_mat_files(tmp_path):
    def saved(**variables):
        scipy.io.savemat(tmp_path / "t.mat", variables)
        return read_table(tmp_path / "t.mat").to_pydict()

    left = {"x": [1, 2, 3], "name": ["a", "bcd", "e"], "pos": np.arange(6).reshape(3, 2), "screen": [1024, 768]}
    assert saved(left=left, right={"x": [4, np.nan, 6]}, rate=500) == {
        "left.x": [1, 2, 3], "name": ["a", "bcd", "e"], "pos": [[0, 1], [2, 3], [4, 5]], "right.x": [4, None, 6],
    }  # fmt: skip
    records = np.array([(1.0, "a.png", 2), (2.0, "b.png", "x")], [("trial", "O"), ("image", "O"), ("mixed", "O")])
    assert saved(trials=records) == {"trial": [1, 2], "image": ["a.png", "b.png"], "mixed": ["2", "x"]}
    assert saved(trials={"trial": 1, "image": "a.png"}) == {"trial": [1], "image": ["a.png"]}
    (tmp_path / "t.mat").write_text("no MAT file")
    with pytest.raises(PixmetricsError, match="as a MAT file"):
        read_table(tmp_path / "t.mat")
