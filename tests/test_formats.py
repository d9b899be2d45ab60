"""One table in every format that is read, and Gram matrices in every way that they are saved."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import oracle_sim as osim
from oracle_sim.errors import InputError
from oracle_sim.readers import source
from oracle_sim.readers.matrices import read_matrix

from_table = osim.Distribution.from_table
INPUTS = Path(__file__).with_name("inputs")
BOOK = (INPUTS / "book.xlsx").read_bytes()
TEXT = "région,dose,guéri\nÎle,1.5,yes\nÎle,1.5,yes\nÎle,1.5,no\nMontréal,2.5,no\nMontréal,2.5,no\n"


@pytest.fixture
def save(tmp_path):
    def saved(data, name="t.csv"):
        (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return tmp_path / name

    return saved


def assert_same(first, second):
    assert first.points.tolist() == second.points.tolist()
    assert first.probabilities.tolist() == second.probabilities.tolist()
    assert first.row_points == second.row_points


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(**sheets):
    """Each sheet is a dict from addresses such as A1 to numbers or text."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    with zipfile.ZipFile(io.BytesIO(BOOK)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    listed = links = ""
    for at, (name, entries) in enumerate(sheets.items(), 1):
        listed += f'<sheet name="{name}" sheetId="{at}" r:id="r{at}"/>'
        links += f'<Relationship Id="r{at}" Type="{kinds}/worksheet" Target="worksheets/sheet{at}.xml"/>'
        body = "".join(
            f'<row><c r="{address}" t="inlineStr"><is><t>{value}</t></is></c></row>'
            if isinstance(value, str)
            else f'<row><c r="{address}"><v>{value}</v></c></row>'
            for address, value in entries.items()
        )
        members[f"xl/worksheets/sheet{at}.xml"] = (
            f"<worksheet {main}><sheetData>{body}</sheetData></worksheet>"
        )
    members["xl/workbook.xml"] = f'<workbook {main} xmlns:r="{kinds}"><sheets>{listed}</sheets></workbook>'
    members["xl/_rels/workbook.xml.rels"] = f"<Relationships>{links}</Relationships>"
    return zipped(members)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        *(("t.csv", TEXT.encode(encoding)) for encoding in ("cp1252", "utf-16", "utf-16-be", "utf-32")),
        ("t.csv.gz", gzip.compress(TEXT.encode("cp1252"))),
        ("t.csv.BZ2", bz2.compress(TEXT.encode())),
        ("t.csv.xz", lzma.compress(TEXT.encode())),
        ("t.zip", zipped({"d/t.csv": TEXT, "__MACOSX/d/._t.csv": "x"})),
        ("t.xlsx", BOOK),
        ("t.xls", (INPUTS / "book.xls").read_bytes()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_container_gives_the_same(save, name, data):
    distribution = from_table(save(data, name), label="guéri")
    assert_same(distribution, from_table(save(TEXT), label="guéri"))
    assert distribution.name == "t"


@pytest.mark.parametrize("entry", ["−4", "≥5", "São", "è", "😀"])
def test_utf8_is_never_taken_for_a_code_page(entry):
    text = f"site,dose,cured\nnorth,1.5,no\nsouth,{entry},yes\n"
    assert source.text(text.encode()) == text


@pytest.mark.parametrize(("word", "encoding"), [("исход", "cp1251"), ("結果", "cp932"), ("płeć", "cp1250")])
def test_another_code_page_is_named(save, word, encoding):
    path = save(f"x,{word}\n1,0\n2,1\n".encode(encoding))
    with pytest.raises(InputError, match="set encoding"):
        from_table(path, label=word)
    assert from_table(path, label=word, encoding=encoding).m == 2


def test_a_workbook_with_several_sheets(save):
    table = {"B2": "Trial", "B4": "x", "C4": "y", "D4": "w", "B5": 1, "C5": 1, "D5": 1.125}
    table |= {"B6": 2, "C6": 0, "D6": 9}
    path = save(workbook(About={"A1": "Notes"}, Data=table), "t.xlsx")
    assert from_table(path, label="y", count="w").positive_share == pytest.approx(1 / 9)
    path = save(workbook(Before=table, After=table | {"D6": 3.375}), "t.xlsx")
    with pytest.raises(InputError, match="Set sheet to one of 'Before', 'After'"):
        from_table(path, label="y", count="w")
    assert from_table(path, label="y", count="w", sheet="after").positive_share == 0.25


def test_libsvm_reads_as_its_dense_table(save):
    dense = from_table(save("0.5,0,1,4\n0,0,0,2\n0,1,1,4\n"), header=False, label=4, positive=4)
    for text in ("4 1:0.5 3:1\n2\n4 2:1 3:1 # why\n", "# From 0\r\n4\t0:.5 2:1 \r\n\r\n2 0:0\r\n4 1:1 2:1"):
        assert_same(from_table(save(text, "no_suffix")), dense)


ARFF = """% Comment
@RELATION a table
@ATTRIBUTE\t'the code'\t{1, 2, NA, na} % remark
@attribute day date "yyyy-MM-dd"
@attribute size INTEGER [0, 9]
@attribute kind {rock, mine}
@DATA
1, 2020-01-01, 1.5, mine
NA, 2020-01-01, 1, mine
na, 2020-01-01, 1, mine
?, 2020-01-01, 1, rock
{1 2020-01-01, 2 1}
"""


def test_arff_is_read_as_declared(save):
    distribution = from_table(save(ARFF), scale=False)
    assert distribution.features == ["day", "size", "the code"]
    assert distribution.points[:, 1].tolist() == [1, 1, 1, 1, 1.5]
    assert distribution.row_points == (4, 2, 3, 0, 1)
    assert distribution.notes[:2] == [
        "In column 'kind', 'mine' is y = +1 and 'rock' is y = -1.",
        "A missing value is a level of its own in column 'the code'.",
    ]
    assert from_table(save(ARFF), missing="drop", positive="rock").positive_share == 0.25


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("t", ARFF.replace("1.5", "?"), "data row 1.*missing=drop"),
        ("t", ARFF.replace("1.5, mine", "1.5, 5%"), "line 8 is not valid ARFF"),
        ("t", ARFF.replace("{rock, mine}", "{" + "a," * 60 + "b"), "not an ARFF attribute"),
        ("t", "1 2:1 1:1\n", "not valid LIBSVM"),
        ("t", "1,2 1:1\n", "not valid LIBSVM"),
        ("t", "1 1:1\n2 1:2\n3 1:3\n", "not two-valued"),
        ("t.gz", gzip.compress(TEXT.encode())[:-9], "cannot be read"),
        ("t.zip", zipped({"a.csv": TEXT, "b.csv": TEXT}), "holds 2 files"),
        ("t.xlsx", BOOK[:-30], "Excel workbook"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_faulty_file_names_the_cause(save, name, data, message):
    with pytest.raises(InputError, match=message):
        from_table(save(data, name))


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("t.gz", lambda: gzip.compress(b"1,1\n" * 2**18) * 300),
        ("t", lambda: "1 2000000000:1\n-1 1:1\n"),
        ("t", lambda: "1 40000:1\n-1 1:1\n" * 2000),
        ("t", lambda: "x,y\n" + "1,1\n" * 5000 + "," * 40000),
        ("t.xlsx", lambda: workbook(Far={"A1": "y", "XFD1048576": 1})),
    ],
)
def test_a_small_file_that_stands_for_a_huge_table_takes_no_memory(save, name, make):
    path = save(make(), name)
    from_table(save("1 1:1\n-1 1:2\n", "imports"))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="past the limit"):
            from_table(path, label="y" if b":" not in path.read_bytes()[:20] else None)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_an_address_is_a_local_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file:").mkdir()
    (tmp_path / "file:" / "t.csv").write_text("x,y\n1,0\n2,1\n")
    assert from_table("file:///t.csv", label="y").m == 2


def test_the_readers_libraries_are_imported_late():
    code = "import sys, oracle_sim; print({'sklearn', 'arff', 'python_calamine'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


FRAME = pd.DataFrame(
    {
        "Dose": np.float32([0.1, 0.1, 2.5, 2.5]),
        "site": pd.Categorical(["North", "north", "south", "south"], ["south", "north", "North", "unused"]),
        "smoker": [True, True, False, True],
        "age": pd.array([30, 30, None, 41], dtype="Int64"),
        "day": pd.to_datetime(["2020-01-01", "2020-01-01", "2020-01-01", "2020-02-01"]),
        "cured": [True, False, True, False],
    },
    index=[7, 3, 5, 1],
)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.astype(object).assign(Dose=[0.1, 0.1, 2.5, 2.5]),
        FRAME.convert_dtypes(),
        FRAME.set_index(["site", "smoker"]),
        FRAME.rename_axis("patient_id"),
        FRAME.reset_index(),
    ],
)
@pytest.mark.parametrize("keys", [{"missing": "drop"}, {"missing": "level", "categorical": "age"}])
def test_a_frame_reads_as_its_csv(save, frame, keys):
    before = frame.copy()
    distribution = from_table(frame, label="cured", **keys)
    assert_same(distribution, from_table(save(frame.to_csv()), label="cured", **keys))
    assert distribution.features == ["age", "day", "dose", "site", "smoker"]
    assert distribution.m == (2 if keys["missing"] == "drop" else 3)
    pd.testing.assert_frame_equal(frame, before)


def test_a_frames_types_are_believed():
    frame = pd.DataFrame({0: pd.Categorical([10, 20, 30]), 1: [1, 0, 1], 2: [1.125, 9, 1.125]})
    for keys in ({"label": 1, "count": 2}, {"label": 2, "count": 3, "header": False}):
        distribution = from_table(frame, **keys)
        assert distribution.points.tolist() == np.eye(3)[[0, 1, 2]].tolist()
        assert distribution.positive_share == pytest.approx(0.2)
    with pytest.raises(InputError, match="no column 'y'"):
        from_table(frame, label="y")
    with pytest.raises(InputError, match="DataFrame"):
        from_table(frame.to_numpy(), label=1)


GRAM = np.array([[2, 1 / 3, 0], [1 / 3, 1, -0.25], [0, -0.25, 1.125]])
NAMED = pd.DataFrame(GRAM, index=list("abc"), columns=list("abc"))


def savetxt(matrix, **options):
    np.savetxt(text := io.StringIO(), matrix, **options)
    return text.getvalue()


def npy(array):
    np.save(data := io.BytesIO(), array)
    return data.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        savetxt(GRAM),
        savetxt(GRAM, delimiter=",", header="a,b,c"),
        savetxt(GRAM, fmt="%25.18f", newline="\r\n\r\n"),
        *(
            frame.to_csv(header=header, index=index)
            for frame in (pd.DataFrame(GRAM), NAMED)
            for header in (True, False)
            for index in (True, False)
        ),
        NAMED.to_csv(sep=";", decimal=",", index_label="id"),
        NAMED.to_csv(sep=" ", index_label=False, quoting=2),
        pd.DataFrame(GRAM, index=[1, 2, 3], columns=["V1", "V2", "V3"]).to_csv(quoting=2),
        "Kernel\n" + NAMED.to_csv(sep="\t"),
        f"1 0:1 1:2 2:{1 / 3}\n-1 0:2 1:{1 / 3} 2:1 3:-0.25\n1 0:3 2:-0.25 3:1.125\n",
        f"1 0:3 1:{1 / 3} 3:2\n-1 0:1 1:1 2:-0.25 3:{1 / 3}\n1 0:2 1:-0.25 2:1.125\n",
    ],
)
def test_a_matrix_as_text(save, text):
    assert read_matrix(save(text)).tolist() == GRAM.tolist()
    assert read_matrix(save(gzip.compress(text.encode("utf-16")), "k.gz")).tolist() == GRAM.tolist()


@pytest.mark.parametrize("text", ["4\n", "0\n4\n", ",0\n0,4\n", "1 0:1 1:4\n"])
def test_a_matrix_of_one_point(save, text):
    assert read_matrix(save(text)).tolist() == [[4]]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32])
def test_npy_keeps_its_precision(save, dtype):
    matrix = read_matrix(save(npy(GRAM.astype(dtype)), "k.npy"))
    assert (matrix.dtype, matrix.tolist()) == (dtype, GRAM.astype(dtype).tolist())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (npy(GRAM.astype(object)), "not real numbers"),
        (npy(GRAM[:2]), r"shape \(2, 3\)"),
        (npy(GRAM)[:-8], "damaged"),
        (npy(GRAM).replace(b"(3, 3), }" + b" " * 10, b"(900000, 900000), }"), "past the limit"),
        ("1\n" * 2010, "past the limit"),
        ("1 " * 2010, "past the limit"),
        ("1 0:1 99999999:1\n", "past the limit"),
        ("1 1:1 2:0\n1 1:0 2:1\n", "serial number"),
        (savetxt(GRAM[:2]), r"shape \(2, 3\)"),
        (savetxt(GRAM[:, :2]), r"shape \(3, 2\)"),
        ("1,0,0\n0,1\n0,0,1\n", "row 2 has 2 entries"),
        ("2,000\t7\n7\t950\n", "decimal mark is unclear"),
        ("2.000;0,5\n0,5;1\n", "decimal mark is unclear"),
        ("1,0\nNA,1\n", "row 2 has 'NA'"),
        (",0.5\n0.5,1\n", "not a number"),
        (NAMED[::-1].to_csv(), "another order"),
        ("", "empty"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_faulty_matrix_names_the_cause(save, data, message):
    with pytest.raises(InputError, match=message):
        read_matrix(save(data))
