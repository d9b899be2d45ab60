"""Users' tables, in every layout and as they are really saved."""

from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from hydra import compose, initialize_config_module

import oracle_sim as osim
from oracle_sim.cli import config
from oracle_sim.errors import InputError
from oracle_sim.store.schema import problem_record

COUNTED = (
    "site,dose,cured,people\nnorth,1.5,no,3\nnorth,1.5,yes,1\nsouth,1.5,yes,2\nsouth,4,no,1\nsouth,4,yes,1\n"
)
LAYOUT = {"label": "cured", "positive": "yes", "count": "people", "scale": False}
POINTS = [[1.5, 1, 0], [1.5, 0, 1], [4, 0, 1]]  # dose, then the sites one-hot
COUNTS = [[3, 1], [0, 2], [1, 1]]
INPUTS = Path(__file__).with_name("inputs")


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
        (COUNTED + "east,1,no,1,2\n", "line 7 has 5 entries"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\1", "not text"),
        (COUNTED + 'east,1,"no,1\n', "quotes"),
        (COUNTED.replace("north", '"far\nnorth"') + "east,,no,1\n", "line 9.*missing value"),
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


def in_the_library(name, keys):
    return osim.Distribution.from_table(INPUTS / name, **keys)


def at_the_command_line(name, keys):
    typed = {key: f'"{value}"' if not str(value).isascii() else value for key, value in keys.items()}
    overrides = [f"distribution.{key}={value}" for key, value in typed.items()]
    with initialize_config_module(config.PACKAGE, version_base=None):
        composed = compose(
            "config", ["distribution=table", f'distribution.path="{INPUTS / name}"', *overrides]
        )
    return config.problem(config.resolved(composed)).distribution


def m_and_bayes(distribution):
    return distribution.m, pytest.approx(distribution.probabilities.min(axis=1).sum())


@pytest.mark.parametrize("load", [in_the_library, at_the_command_line])
@pytest.mark.parametrize(
    ("name", "keys", "m", "bayes", "share"),
    [
        ("genotype.csv", {"label": "affected", "count": "people"}, 3, 0.2, 0.35),
        ("visits.csv", {"label": "cured"}, 3, 0.25, 5 / 8),
        ("no_header.csv", {"label": 3, "header": False}, 2, 0.2, 0.4),
        ("sparse.libsvm", {}, 3, 1 / 6, 0.5),
        ("sparse.libsvm", {"label": 1, "header": False}, 3, 1 / 6, 0.5),
        ("signs.csv", {"label": "class", "positive": "+"}, 2, 0.2, 0.4),
        ("signs.csv", {"label": "class", "positive": "-"}, 2, 0.2, 0.6),
        ("signs.csv", {"label": "class"}, 2, 0.2, 0.4),
        ("weights.csv", {"label": "voted", "count": "weight"}, 2, 0.25, 0.45),
        ("weather.arff", {"label": "sail"}, 2, 0.2, 0.4),
        ("weather.arff", {}, 2, 0.2, 0.4),
        ("windows.csv", {"label": "guéri"}, 2, 0.2, 0.4),
        ("unicode.txt", {"label": "guéri"}, 2, 0.2, 0.4),
        ("packed.csv.gz", {"label": "guéri"}, 2, 0.2, 0.4),
        ("book.xlsx", {"label": "guéri"}, 2, 0.2, 0.4),
        ("missing.csv", {"label": "edible", "missing": "drop"}, 2, 0.25, 0.5),
        ("missing.csv", {"label": "edible", "missing": "level"}, 3, 0.2, 0.4),
        ("missing.csv", {"label": "edible", "missing": "level", "categorical": "size"}, 4, 1 / 6, 1 / 3),
    ],
)
def test_the_sample_inputs(load, name, keys, m, bayes, share):
    distribution = load(name, keys)
    assert m_and_bayes(distribution) == (m, bayes)
    assert distribution.positive_share == pytest.approx(share)


@pytest.mark.parametrize("load", [in_the_library, at_the_command_line])
@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("no_header.csv", {"label": 0}, "header=false"),
        ("missing.csv", {"label": "edible"}, "line 5.*missing=drop.*missing=level"),
        ("missing.csv", {"label": "edible", "missing": "skip"}, "drop or level"),
    ],
)
def test_the_sample_inputs_that_need_a_key(load, name, keys, message):
    with pytest.raises(InputError, match=message):
        load(name, keys)


def column_of(*levels):
    return "x,y\n" + "".join(f"{level},{at % 2}\n" for at, level in enumerate(levels))


@pytest.mark.parametrize(
    ("levels", "m"),
    [
        (["North", "north", "NORTH", "south"], 2),
        (["McDonald", "mcdonald", "Red", "RED"], 2),
        (["M", "m", "F"], 2),
        (["No", "no", "Yes"], 2),
        (["BB", "Bb", "bb", "Unknown", "unknown"], 4),
        (["AABB", "AaBb", "aabb", "AAbb"], 4),
        (["A/A", "A/a", "a/a"], 3),
        (["65>", "65<", "<65", "<65>"], 4),
        (["+", "-", "++"], 3),
    ],
)
def test_which_spellings_are_one_level(read, levels, m):
    assert read(column_of(*levels), label="y").m == m


@pytest.mark.parametrize("levels", [["A", "a"], ["mM", "MM"], ["Co", "CO"], ["AbC", "aBc"], ["AA", "Aa"]])
def test_short_codes_that_differ_in_case_need_a_key(read, levels):
    with pytest.raises(InputError, match=r"case=keep.*case=ignore"):
        read(column_of(*levels), label="y")
    assert [read(column_of(*levels), label="y", case=case).m for case in ("keep", "ignore")] == [2, 1]


def test_labels_may_differ_in_case_alone(read):
    assert read("x,y>\n1,A\n1,a\n2,a\n2,a\n", label="y>", positive="A", case="keep").positive_share == 0.25


def visits(name, entries):
    rows = zip(entries, [1, 1, 1, 2, 2, 2, 3, 3], [0, 0, 1, 1, 1, 0, 1, 1], strict=True)
    return f"{name},dose,cured\n" + "".join(f"{entry},{dose},{cured}\n" for entry, dose, cured in rows)


SCATTERED = [912, 33, 4071, 258, 7, 1650, 88, 5120]


@pytest.mark.parametrize("name", ["id", "PatientID", "Visit Id", "id_visit", "PATIENTID", "uuid", ""])
@pytest.mark.parametrize("entries", [SCATTERED, list("abcdefgh")])
def test_a_named_identifier_is_left_out(read, name, entries):
    distribution = read(visits(name, entries), label="cured")
    assert m_and_bayes(distribution) == (3, 0.25)
    assert "is not a feature" in distribution.notes[-1]


@pytest.mark.parametrize(
    ("name", "entries"),
    [
        ("patient_id", [1, 1, 2, 2, 3, 3, 4, 4]),
        ("subject", SCATTERED),
        ("chart_no", SCATTERED),
        ("chart", [5, 3, 8, 1, 2, 7, 6, 4]),
        ("chart", [20011, 20045, 20130, 20177, 20302, 20410, 20466, 20512]),
        ("who", ["Ann", "Bob", "Cy", "Di", "Ed", "Flo", "Gus", "Hal"]),
    ],
)
def test_a_likely_identifier_needs_a_key(read, name, entries):
    with pytest.raises(InputError, match=f"identifier. Set ignore={name}"):
        read(visits(name, entries), label="cured")
    assert m_and_bayes(read(visits(name, entries), label="cured", ignore=name)) == (3, 0.25)
    assert read(visits(name, entries), label="cured", features=[name, "dose"]).m > 3
    assert read(visits(name, entries), label="cured", categorical=name).m > 3


@pytest.mark.parametrize(
    ("name", "entries"), [("lipid", SCATTERED), ("weight", [f'"{value},5"' for value in SCATTERED])]
)
def test_a_measurement_may_differ_in_every_row(read, name, entries):
    assert read(visits(name, entries), label="cured").m == 8


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("red,small,yes\nred,big,no\nblue,big,yes\n", {"label": "yes"}),
        ("Ann,3.5,no\nBob,2,no\nCy,2,yes\n", {"label": "no"}),
        ("5,7,0\n6,7,0\n5,8,1\n6,8,0\n5,8,1\n", {"label": 1}),
        ("1,3,0\n1,2,1\n2,4,1\n", {"label": 3, "positive": 2}),
        ("a,y\n5,0\n6,1\n5,0\n7,1\n", {"label": 1}),
        ("low,3,9\nmid,4,8\nhigh,7,2\n", {"successes": 3, "failures": 9}),
        ("?,1\n2,0\n3,1\n", {"label": 1}),
    ],
)
def test_a_row_of_data_is_never_taken_for_the_header(read, text, keys):
    with pytest.raises(InputError, match="header=false"):
        read(text, **keys)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("0,1,2\n5,7,0\n6,7,1\n", {"label": 2}),
        (",0,1\n0,5,0\n1,6,1\n", {"label": 1}),
        ("2019,2020,won\n5,7,0\n6,7,1\n", {"label": "won"}),
        ("colour,y\nred,y\nblue,n\n", {"label": "y"}),
        ("7,1\n5,0\n6,1\n", {"label": 1, "header": True}),
    ],
)
def test_an_unusual_header_is_still_one(read, text, keys):
    assert read(text, **keys).rows == 2


@pytest.mark.parametrize(
    ("weights", "keys", "share"),
    [
        (["0,5", "1,5"], {}, 0.25),
        (["1.125", "0.375"], {}, 0.75),
        (["1.125", "3.375"], {}, 0.25),
        (["1.125", "9"], {"decimal": "point"}, 1 / 9),
        (["1.125", "375"], {"decimal": "comma"}, 0.75),
        (["1,125", "9"], {"decimal": "comma"}, 1 / 9),
        (["1.000,5", "1 000,5"], {}, 0.5),
    ],
)
def test_weights(read, weights, keys, share):
    distribution = read("x;y;w\n1;1;{}\n2;0;{}\n".format(*weights), label="y", count="w", **keys)
    assert distribution.positive_share == pytest.approx(share)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("x;y;w\n1;1;1,125\n2;0;9\n", {"label": "y", "count": "w"}, "decimal=comma"),
        ("x,s,f\n1,1.125,7\n2,2.250,9\n", {"successes": "s", "failures": "f"}, "decimal=point"),
        ("x,s,n\n1,0.3,20\n2,0.5,20\n", {"successes": "s", "trials": "n"}, "no count"),
        ("x,s,n\n1,30,20\n2,5,20\n", {"successes": "s", "trials": "n"}, "line 2.*fewer than"),
        ("x,s,f\na,1,2\nb,3,4\nTotal,4,6\n", {"successes": "s", "failures": "f"}, "line 4 adds up"),
        ("x,y\n1,cat\n2,dog\n", {"label": "y"}, "Set positive to 'cat' or 'dog'"),
        ("x,y\n1e200,0\n-1e200,1\n", {"label": "y"}, "too large"),
    ],
)
def test_a_doubtful_table_is_refused(read, text, keys, message):
    with pytest.raises(InputError, match=message):
        read(text, **keys)


def test_each_row_knows_its_point(read):
    text = "x,y,w\n9,1,2\n\n4,0,0\n2,0,1\n?,1,1\n9,0,0\n"
    distribution = read(text, label="y", count="w", missing="drop", scale=False)
    assert distribution.points.tolist() == [[2], [9]]
    assert distribution.row_points == (1, -1, 0, -1, 1)
    assert distribution.notes == [
        "In column 'y', '1' is y = +1 and '0' is y = -1.",
        "Dropped for missing values: 1 of 5 rows.",
    ]
    stored = problem_record(osim.Problem(distribution, osim.kernels.Delta(), osim.losses.ZeroOne()))
    assert "row_points" not in stored["distribution"]
    assert osim.families.example3().row_points is None
    with pytest.raises(InputError, match="row_points"):
        osim.Distribution([0], [[0.5, 0.5]], row_points=[1])


THIRDS = [[0.1, 0.2], [1 / 3, 0.7 - 1 / 3]]


@pytest.mark.parametrize(
    ("convert", "precision"),
    [
        (np.float32, 1e-6),
        (lambda table: np.float32(table).tolist(), 1e-6),
        (jnp.array, 1e-6),
        (np.float16, 1e-3),
        (lambda table: jnp.array(table, jnp.bfloat16), 1e-2),
    ],
)
def test_probabilities_are_checked_at_their_own_precision(convert, precision):
    for build in (osim.Distribution, osim.Distribution.from_counts):
        probabilities = build(jnp.arange(2), convert(THIRDS)).probabilities
        assert probabilities == pytest.approx(np.array(THIRDS), abs=precision)
        assert probabilities.sum() == pytest.approx(1, abs=1e-15)
    with pytest.raises(InputError, match="not 1"):
        osim.Distribution([0, 1], convert(np.array(THIRDS) * (1 + 10 * precision)))


def test_float64_probabilities_keep_the_strict_check():
    with pytest.raises(InputError, match="not 1"):
        osim.Distribution([0], [[0.3, 0.7000001]])
