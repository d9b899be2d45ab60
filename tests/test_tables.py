"""Users' tables, in every layout and as they are really saved."""

import numpy as np
import pytest

import oracle_sim as osim

COUNTED = (
    "site,dose,cured,people\nnorth,1.5,no,3\nnorth,1.5,yes,1\nsouth,1.5,yes,2\nsouth,4,no,1\nsouth,4,yes,1\n"
)
LAYOUT = {"label": "cured", "positive": "yes", "count": "people", "scale": False}
POINTS = [[1.5, 1, 0], [1.5, 0, 1], [4, 0, 1]]  # dose, then the sites one-hot
COUNTS = [[3, 1], [0, 2], [1, 1]]


@pytest.fixture
def read(tmp_path):
    def from_text(text, **layout):
        (tmp_path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return osim.Distribution.from_table(tmp_path / "t.csv", **layout)

    return from_text


def assert_expected(distribution):
    assert distribution.points.tolist() == POINTS
    assert distribution.probabilities == pytest.approx(np.array(COUNTS) / 8)


def test_the_four_layouts(read):
    assert_expected(read(COUNTED + "east,9,no,0\n", **LAYOUT))
    each = [line.rsplit(",", 1) for line in COUNTED.splitlines()[1:]]
    observations = "".join(f"{row}\n" * int(count) for row, count in each)
    assert_expected(read("site,dose,cured\n" + observations, label="cured", scale=False))
    assert_expected(read(observations, header=False, features=[2, 1], label=3, positive=True, scale=False))
    wide = "rownames,site,dose,ok,other\n1,north,1.5,1,{}\n2,south,4,1,{}\n3,south,1.5,2,{}\n"
    assert_expected(read(wide.format(3, 1, 0), successes="ok", failures="other", scale=False))
    assert_expected(read(wide.format(4, 2, 2), successes="ok", trials="other", scale=False))


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", " , "),
        lambda text: text.replace("\n", "\r\n,,,\r\n\r\n"),
        lambda text: "\ufeff" + text.upper(),
        lambda text: text.replace("south,4,no", "South.,4.0,No"),
        lambda text: "Trial of 2024, by site\n\n" + text,
        lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
        lambda text: "\n".join(
            ",".join(f'"{x}"' for x in line.split(",")[::-1]) for line in text.splitlines()
        ),
    ],
)
def test_a_resaved_table_reads_the_same(read, resave):
    assert_expected(read(resave(COUNTED), **LAYOUT))


def test_numbers_are_standardized_by_default(read):
    distribution = read(COUNTED, label="cured", count="people")
    dose, mass = distribution.points[:, 0], distribution.probabilities.sum(axis=1)
    assert (mass @ dose, mass @ dose**2) == pytest.approx((0, 1))
    assert "5 rows, 3 points, positive share 0.5" in str(distribution)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (COUNTED.replace("cured", "healed"), "no column 'cured'"),
        (COUNTED + "east,1,maybe,1\n", "not two-valued"),
        (COUNTED + "east,,no,1\n", "line 7.*missing value"),
        (COUNTED + "east,high,no,1\n", "line 7 has 'high'.*categorical"),
        (COUNTED + "east,1,no,-2\n", "line 7.*no count"),
        (COUNTED + "east,1,no,1.234\n", "thousands separator"),
        (COUNTED + "east,1,no,1,2\n", "line 7 has 5 cells"),
        (COUNTED.encode("utf-16"), "not UTF-8"),
        ("", "empty"),
    ],
)
def test_a_faulty_table_names_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text, **LAYOUT)


@pytest.mark.parametrize(
    ("family", "m", "errors", "total"), [("titanic", 14, 461, 2201), ("kidney_stones", 4, 138, 700)]
)
def test_published_counts(family, m, errors, total):
    problem = osim.Problem(osim.families.FAMILIES[family](), osim.kernels.Delta(), osim.losses.ZeroOne())
    assert (problem.distribution.m, problem.bayes_risk) == pytest.approx((m, errors / total))
