"""Users' tables, as spreadsheets, eye trackers and MATLAB save them, and the tables that we write."""

import csv
import decimal
import gzip
import io
import random
import struct

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io

import pixmetrics as pm
from pixmetrics import PixmetricsError
from pixmetrics.results.output import write
from pixmetrics.tables.cells import as_numbers, as_text, holds_numbers, typed
from pixmetrics.tables.reading import read_table, select

COLUMNS = {"name": ["007", "a, b", None], "count": [1, -2, 3], "rate": [0.5, None, 1500.0]}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="t.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


def read(path):
    return typed(read_table(path)).to_pydict()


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
        "Subject,M1\nRate,500\nname|count|rate\r\n007|1|50%\na, b|−2|.\r|3|1 500\n",
        'Subject,M1\nWho,,How fast\nname,count,rate\n,-,-\n007,1,0.5\n"a, b",-2,-\n,3,"1,500.0"\n# the end\n',
        "name;count;rate\n007;1;0,5\n\ufeffname;count;rate\na, b;-2;\n;3;1.500,0\nTotal;2;1.500,5\nMean;0,67;750,25\n",
    ],
)
def test_forms_of_one_table(text, saved):
    assert read(saved(text)) == COLUMNS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n", {"a": [], "b": []}),
        ("id\nx;y\nz\n", {"id": ["x;y", "z"]}),
        ("id,labels\na,x;y\nb,z;w\n", {"id": ["a", "b"], "labels": ["x;y", "z;w"]}),
        ("a;b\n1,5;2,5\n3,5;4,5\n", {"a": [1.5, 3.5], "b": [2.5, 4.5]}),
        ("One, two\nThree, four\nFive, six\nid;b\nx;2,5\ny;4,5\n", {"id": ["x", "y"], "b": [2.5, 4.5]}),
        ("rate\n0,5\n1,5\n", {"rate": [0.5, 1.5]}),
        ("id,1,2\nx,3,4\ny,5,6\n", {"id": ["x", "y"], "1": [3, 5], "2": [4, 6]}),
        ("a,b\n1\n2\n", {"a": [1, 2], "b": [None, None]}),
        ("Title\na,b\n1,2\n3,\n", {"a": [1, 3], "b": [2, None]}),
        ("a\tb\n1,500\tNA\n", {"a": ["1,500"], "b": ["NA"]}),
        ('a,b\n"x\ny",1\n', {"a": ["x\ny"], "b": [1]}),
        ("a,b\n'x',1\n#y,2\n", {"a": ["'x'", "#y"], "b": [1, 2]}),
        ("a,b\n" + "1,\n" * 300 + "x,2\n", {"a": ["1"] * 300 + ["x"], "b": [None] * 300 + [2]}),
        (f'a,b\n"{"1," * 99_000}",2\n', {"a": ["1," * 99_000], "b": [2]}),
        ("a,b,c\n1.1,1.10,1.10\n1.10,1.2,1.20\n", {"a": ["1.1", "1.10"], "b": ["1.10", "1.2"], "c": [1.1, 1.2]}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_corners(text, expected, saved):
    assert read(saved(text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n,,\n", "is empty"),
        ("a,a\n1,2\n", "two columns named 'a'"),
        ("Title\na,b\n1,2\n1,2,3\n", "line 4 has more cells"),
        ("id,rate\nx,0,5\ny,1,5\n", "line 2 has more cells"),
        ("id,rate,\nx,0,5\ny,1,5\n", "more cells than the header"),
        ('a,b\n1,"x\n2,y\n', "quote that is not closed"),
        ('a,b\n1,"x\n2,"y"\n', "line 2 has a quote that is not closed"),
        ("a,b\n1,2\n1," + "\0" * 512 + "2\n", "is damaged"),
        (b"\x81\x00\xd8", "is not text"),
        (b"PK\x03\x04 and no more", "cannot be read as a workbook"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_mistakes_are_named(text, message, saved):
    with pytest.raises(PixmetricsError, match=message):
        read(saved(text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings(encoding, saved):
    words = ["café", "Müller", "µs", "°", "±", "Straße", "€", "“x”", "ÉCOLE", "½", "cd/m²", "a.png"]
    words += [] if encoding == "cp1252" else ["年齢", "😀", "кот"]
    choose = random.Random(0).choices
    for names in [*(choose(words, k=count) for count in (1, 1, 2, 2, 3, 40)), ["a"] * 3000 + ["é"]]:
        data = "\r\n".join(["id\tn", *(f"{name}\t1" for name in names)]).encode(encoding)
        assert read(saved(data, "report.xls"))["id"] == names
    assert read(saved(gzip.compress(data), "t.tsv.gz"))["id"] == names


@pytest.mark.parametrize(
    ("delimiter", "cells", "beside", "expected"),
    [
        (",", ["980", "1.020"], "1", [980, 1.02]),
        (";", ["980", "1,020"], "1", [980, 1.02]),
        ("\t", ["41.132", "28.787"], "1", [41.132, 28.787]),
        ("\t", ["41,132", "28,787"], "0,5", [41.132, 28.787]),
        ("\t", ["41,132", "0,787"], "1", [41.132, 0.787]),
        (";", ["41.132", "28.787"], "0.5", [41.132, 28.787]),
        (";", ["1.020", "1.020.000"], "1", [1020, 1020000]),
        (",", ['"1,5"', "3"], "0.5", [1.5, 3]),
        (",", ['"1,020"', '"1,020.5"'], "1", [1020, 1020.5]),
        ("\t", ["41.132", "28,78"], "1", "41.132 in row 1, which could be"),
        ("\t", ["41,132", "28,787"], "1", "41,132 in row 1, which could be decimals or thousands"),
        ("\t", ["980", "1.020"], "1", "1.020 in row 2, which could be"),
        (";", ["980", "1.020"], "1.1", "1.020 in row 2, which could be"),
        (";", ["1.010", "1.020"], "0,5", "1.010 in row 1, which could be"),
        (",", ["980", '"1,020"'], "1", "1,020 in row 2, which could be"),
        (";", ["0,5", "1,5", "2.5"], "1", "'2.5' in row 3, which is not a plain number"),
        (",", ["1", "#DIV/0!"], "1", "'#DIV/0!' in row 2, which is not a plain number"),
    ],
)
def test_decimals_are_told_from_thousands_or_refused(delimiter, cells, beside, expected, saved):
    table = read_table(saved(f"x{delimiter}y\n" + "".join(f"{cell}{delimiter}{beside}\n" for cell in cells)))
    if isinstance(expected, str):
        with pytest.raises(PixmetricsError, match=expected):
            as_numbers(table, "x", "it")
    else:
        assert as_numbers(table, "x", "it").tolist() == expected


def test_names_are_kept_as_they_are_written():
    def names(*cells):
        return as_text(pa.array(cells)).to_pylist()

    assert names("1.1", "1.10", "007", " 7") == ["1.1", "1.10", "007", "7"]
    assert names("1.0", "2.0", "NA") == names(1.0, 2.0, np.nan) == ["1", "2", None]
    assert names("1.0", "1") == ["1.0", "1"]
    assert names("NA", "JB") == ["NA", "JB"]
    assert names("none", "10", "inf") == ["none", "10", "inf"]
    assert [holds_numbers(pa.array(cells)) for cells in (["09", "10", "11"], ["9", "05", "11"])] == [False, True]


@pytest.mark.parametrize(
    ("rows", "kept"),
    [
        ("a,1 b,2 TOTAL:,3", "a b"),
        ("a,1 b,2 ,3", "a b"),
        ("a,1 b,2 ,1.5", "a b"),
        ("a,1 Subtotal,1 b,2 Sum,3 SD,0.7", "a b"),
        ("a,1 b,2 ,4", "a b None"),
        ("a,1 average,2 b,3", "a average b"),
        ("total,1 a,2 total,3", "total a total"),
    ],
)
def test_totals_are_not_data(rows, kept, saved, caplog):
    assert " ".join(map(str, read(saved("id,x\n" + rows.replace(" ", "\n")))["id"])) == kept
    assert ("as totals" in caplog.text) == (kept == "a b")


def test_a_fault_or_a_line_break_far_down_a_file(saved):
    above = "a,b\n" + "1,2\n" * 1_200_000
    assert read_table(saved(above + '3,"x\ny"\n'))["b"][-1].as_py() == "x\ny"
    with pytest.raises(PixmetricsError, match="line 1200002 has more cells"):
        read_table(saved(above + "1,2,3\n"))


def test_workbooks(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [["Day 2"], [], list(COLUMNS), *zip(*COLUMNS.values(), strict=True), ["Total", 2, 1500.5]]:
        book.active.append([None, *row])
    book.create_sheet("Unused")
    book.create_sheet("Notes", 0)["A1"] = book["Notes"]["A2"] = "a remark"
    book.save(path := tmp_path / "t.xlsx")
    assert read(path) == COLUMNS
    for row in ["id", "x"], ["a", 1.125], ["b", 3]:
        book["Unused"].append(row)
    book.save(path)
    assert read(f"{path}#Unused") == {"id": ["a", "b"], "x": [1.125, 3]}
    with pytest.raises(PixmetricsError, match=r"has the sheets Sheet, Unused: name one, as in .*t.xlsx#Sheet"):
        read(path)


@pytest.mark.parametrize("kind", [pa.large_string(), pa.string_view(), pa.dictionary(pa.int8(), pa.string())], ids=str)
def test_every_type_of_string_is_one(kind, tmp_path):
    rates = [rate and decimal.Decimal(rate) for rate in COLUMNS["rate"]]
    table = pa.table(COLUMNS | {"name": pa.array(COLUMNS["name"], kind), "rate": rates})
    pq.write_table(table, tmp_path / "t.parquet")
    assert read_table(table) == read_table(tmp_path / "t.parquet") == pa.table(COLUMNS)


def test_arrow_streams_that_were_appended(tmp_path):
    with (tmp_path / "t.arrow").open("wb") as file:
        for part in pa.table(COLUMNS).to_batches(2):
            with pa.ipc.new_stream(file, part.schema) as writer:
                writer.write(part)
    assert read(tmp_path / "t.arrow") == COLUMNS


def test_headers_match_in_any_case_unless_two_do():
    table = pa.table({"Gaze X": [1], "y": [2], "Y": [3], "Run": [4], "RUN": [5]})
    assert select(table, ["gaze_x", "Y"]).to_pydict() == {"gaze_x": [1], "Y": [3]}
    with pytest.raises(PixmetricsError, match="'run' could be 'Run' or 'RUN'"):
        select(table, ["run"])


def test_compare_reads_a_spreadsheet_as_it_does_a_clean_table(saved):
    clean = {"kind": list("aabb") * 2, "cell": ["1.1", "1.10"] * 4, "luminance": np.arange(8) + 0.5, "Rate": range(8)}
    rows = (
        f"{k};NA;{a};{b};{c};{d}\n".replace(".5", ",5")
        for k, (a, b, c, d) in enumerate(zip(*clean.values(), strict=True))
    )
    path = saved(f"ID;ERROR;KIND;CELL;LUMINANCE;Rate\n{''.join(rows)}Total;;;;32;28\n")
    found = pm.compare(path, by="kind", unit="cell")
    assert found.to_pylist() == pm.compare(clean, by="kind", unit="cell").to_pylist()
    assert found.select(["metric", "n_a"]).to_pydict() == {"metric": ["luminance", "Rate"], "n_a": [2, 2]}
    assert pm.compare(path, {"rate": [1, 2]}, metrics="RATE")["n_a"].to_pylist() == [8]


@pytest.mark.parametrize("cells", ["x,1,2,#DIV/0!", "x,#VALUE!,#VALUE!", "x,1.5 ms,2.5 ms", "luminance,dark,light"])
def test_compare_drops_no_column_of_spoilt_numbers(cells, saved):
    path = saved("".join(f"{cell},{k or 'y'}\n" for k, cell in enumerate(cells.split(","))))
    with pytest.raises(PixmetricsError, match="not a plain number"):
        pm.compare(path, path)


def test_spellings_of_one_name(saved):
    def runs(*names):
        rows = "".join(f"{name},1,1\n" for name in names)
        return pm.success(saved(f"Run,GENERATION,Score\n{rows}"))["run"].to_pylist()

    assert runs("1.1", "1.10") == ["1.1", "1.10"]
    assert runs("1", "2") == [1, 2]
    assert runs("é 1", "e\u0301\xa01", "Aa", "AA") == ["é 1", "Aa", "AA"]
    with pytest.raises(PixmetricsError, match="has both 'left' and 'Left'"):
        runs("left", "Left")
    ids = {"id": ["é", "cat", "Cat"], "x": [1, 2, 3]}
    assert pm.compare(ids, ids | {"id": ["e\u0301", "cat", "Cat"]}, pair_by="ID")["n_a"].to_pylist() == [3]
    labels = saved("image,label,score\na,Cat,1\nb,cat,1\nc,cat.,1\nd,cat,1\nTotal,,4\n")
    assert pm.label_enrichment(labels, ["a"]).select(["label", "with_all", "n_all"]).to_pydict() == {
        "label": ["cat"], "with_all": [4], "n_all": [4],
    }  # fmt: skip


def test_what_measure_returns_is_a_table(tmp_path):
    torch = pytest.importorskip("torch")
    scores = {
        "x": torch.arange(4.0, requires_grad=True),
        "y": torch.ones(4, dtype=torch.bfloat16),
        "map": torch.ones(4, 2, 3),
    }
    assert pm.compare(scores, scores).select(["metric", "median_a"]).to_pydict() == {
        "metric": ["x", "y"],
        "median_a": [1.5, 1],
    }
    assert "4 images" in pm.report(scores, tmp_path / "r.html", thumbnails=0).read_text("utf-8")


def test_a_report_takes_categories_and_names_that_look_like_numbers(tmp_path):
    kinds = pa.array(["left", "right"] * 4).dictionary_encode()
    table = pa.table({"Kind": kinds, "Cell": [*"1234567", "7b"], "luminance": np.arange(8.0)})
    page = pm.report(table, tmp_path / "r.html", by="kind", unit="cell", thumbnails=0).read_text("utf-8")
    assert "kind = right" in page


ODD_NAMES = ["年齢", "体重", "a-b", "a_b", "settings", "Größe", "=1+1", "'=1", "2nd", "x" * 70, "x" * 71]


def test_any_column_name_comes_back_from_mat(tmp_path):
    table = pa.table([[float(k)] for k in range(len(ODD_NAMES))], ODD_NAMES, metadata={"pixmetrics": '{"size": 256}'})
    write(table, tmp_path / "t.mat")
    assert [name for name, _, _ in scipy.io.whosmat(tmp_path / "t.mat")] == [
        "settings", "u5E74u9F62", "u4F53u91CD", "a_b_2", "a_b", "settings_2", "Grou00DFe", "x_1_1", "x__1", "x2nd",
        "x" * 63, "x" * 57 + "_2",
    ]  # fmt: skip
    assert read_table(tmp_path / "t.mat").equals(table, check_metadata=True)


def test_csv_runs_no_formula_and_comes_back(tmp_path):
    table = pa.table([["@a", "'-1", "-1"]] * len(ODD_NAMES), ODD_NAMES)
    write(table, tmp_path / "t.csv")
    text = (tmp_path / "t.csv").read_text("utf-8")
    assert text.startswith("\ufeff")
    assert not any(cell[0] in "=+-@" for row in csv.reader(io.StringIO(text[1:])) for cell in row)
    assert read_table(tmp_path / "t.csv") == table


def test_csv_spells_out_lists_even_with_gaps(tmp_path):
    write(pa.table({"box": [[1, 2], None], "gaps": [[0.5, None], []]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().splitlines()[1:] == ['"[1,2]","[0.5, null]"', ',"[]"']


def test_mat_keeps_long_integers_and_the_shapes_of_maps(tmp_path):
    columns = {"hash": pa.array([2**64 - 1, 1], pa.uint64()), "stamp": [2**53 + 1, None], "map": [[[1.0, 2]] * 3, None]}
    write(pa.table(columns), tmp_path / "t.mat")
    assert read_table(tmp_path / "t.mat").to_pydict() == {"hash": [2**64 - 1, 1], "stamp": [str(2**53 + 1), None]}
    np.testing.assert_array_equal(scipy.io.loadmat(tmp_path / "t.mat")["map"], [[[1, 2]] * 3, [[np.nan] * 2] * 3])


def test_mat_files_of_version_7_3(tmp_path):
    def put(group, name, values, kind):
        group[name] = np.transpose(values)
        group[name].attrs["MATLAB_class"] = np.bytes_(kind)
        return group[name]

    with h5py.File(tmp_path / "t.mat", "w", userblock_size=512) as file:
        cells, trials = file.create_group("#refs#"), file.create_group("trials")
        texts = [put(cells, text, np.array([list(map(ord, text))], "u2"), "char") for text in ("007", "a, b")]
        texts.append(put(cells, "empty", np.zeros(2, "u8"), "char"))
        texts[-1].attrs["MATLAB_empty"] = 1
        put(trials, "name", np.array([[text.ref] for text in texts], h5py.ref_dtype), "cell")
        put(trials, "count", [[1.0, -2, 3]], "double")
        put(file, "rate", [[0.5], [np.nan], [1500]], "double")
        put(file, "run", np.ones((6, 1), "u4"), "string").attrs["MATLAB_object_decode"] = 3
    assert read_table(tmp_path / "t.mat").to_pydict() == COLUMNS | {"run": [None] * 3}


def test_runs_that_only_matlab_can_read_are_not_pooled(tmp_path, caplog):
    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    scipy.io.savemat(path := tmp_path / "t.mat", {"generation": [1, 2], "score": [1, 2]})
    texts = b"".join(element(1, text) for text in (b"run", b"MCOS", b"string"))
    with path.open("ab") as file:
        file.write(element(14, element(6, struct.pack("<II", 17, 0)) + texts + element(14, b"")))
    with pytest.raises(PixmetricsError, match="have no run"):
        pm.success(path)
    assert "only MATLAB can read run" in caplog.text


@pytest.mark.parametrize("rows", [0, 1, 3])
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


def test_a_matrix_as_pandas_writes_it(tmp_path):
    matrix, names, path = pd.DataFrame(np.arange(12).reshape(3, 4) / 8), ["b.png", "a.png", "c.png"], tmp_path / "x.csv"
    matrix.assign(filename=names).to_csv(path, index=False)
    assert read_table(path).column_names == [*"0123", "filename"]
    matrix.set_axis(names).to_csv(path)
    assert read_table(path).column_names == ["id", *"0123"] and read_table(path)["id"].to_pylist() == names
    matrix.set_axis(names).assign(file=names).to_csv(path)
    assert read_table(path).column_names == [*"0123", "file"]
    matrix.iloc[[2, 0]].to_csv(path)
    assert read_table(path).column_names == [*"0123"]
