"""Reference values from enumeration and from SCIP, and the worked examples' printed figures."""

import json
from pathlib import Path

import pytest
from support import slow

import oracle_sim as osim
from oracle_sim import families, kernels, losses
from oracle_sim.store.schema import restore_problem

CASES = json.loads(Path(__file__).with_name("cases.json").read_text())


def problem_of(case):
    stored = {
        "distribution": {key: case[key] for key in ("points", "probabilities")},
        "kernel": case["kernel"],
        "loss": {key: value for key, value in case["loss"].items() if value is not None},
    }
    return restore_problem(stored)


def assert_matches(case, solver):
    one = osim.analyze(problem_of(case), case["counts"], case["lam"], case["R"], solver=solver)
    expected = case["expected"]
    for name in ("S", "empirical_objective", "oracle", "deviation", "deviation_at_R"):
        assert getattr(one, name) == pytest.approx(expected[name], abs=case["tolerance"]), name
    assert one.attained == expected["attained"]
    assert one.gap <= 1e-9
    assert not one.violation
    if expected["population_objective"]:
        low, high = expected["population_objective"]
        assert low - 1e-6 <= one.population_objective <= high + 1e-6
    if "pitfall_violated" in case["tags"] and "minimizers_differ" not in case["tags"]:
        assert one.pitfall


def each_of(cases, quick_up_to):
    """A search is compiled for each number of points, so the larger cases are slow."""
    marked = [x if len(x["points"]) <= quick_up_to[x["loss"]["name"]] else slow(x) for x in cases]
    return pytest.mark.parametrize("case", marked, ids=lambda case: case["name"])


@each_of(CASES, {"zero_one": 7, "margin": 11, "ramp": 5})
def test_reference_case(case):
    assert_matches(case, "auto")


@each_of([case for case in CASES if case["loss"]["name"] == "margin"], {"margin": 4})
def test_margin_case_by_branch_and_bound(case):
    assert_matches(case, "branch_and_bound")


@pytest.mark.parametrize(
    ("family", "kernel", "counts", "lam", "R", "comparator", "epsilon", "printed"),
    [
        (families.example1, kernels.Constant(), [[37, 63]], 0.05, 2, [2], 0.08, (0.07, 0.30, 20, 0.66)),
        (
            families.example2,
            kernels.Delta(),
            [[7, 53], [16, 24]],
            0.1,
            2**0.5,
            [1, 1],
            0.01,
            (0.01, 0.22, 10, 0.44),
        ),
        (
            families.example3,
            kernels.Delta(),
            [[51, 449], [148, 152], [158, 42]],
            0.02,
            3**0.5,
            [1, 1, -1],
            0.005,
            (0.005, 0.24, 50, 0.31),
        ),
    ],
)
def test_worked_example(family, kernel, counts, lam, R, comparator, epsilon, printed):
    problem = osim.Problem(family(), kernel, losses.ZeroOne())
    one = osim.analyze(problem, counts, lam, R, comparator=comparator, epsilon=epsilon)
    assert (one.deviation, one.oracle, one.S**2, one.bound) == pytest.approx(printed, abs=1e-12)
    assert one.comparator_in_ball
    assert one.covered
    assert one.slack_fit + one.slack_minimizer + one.slack_comparator == pytest.approx(one.slack, abs=1e-14)


def test_comparator_outside_the_ball_is_scored_and_flagged():
    problem = osim.Problem(families.example3(), kernels.Delta(), losses.ZeroOne())
    one = osim.analyze(problem, [[51, 449], [148, 152], [158, 42]], 0.02, 3**0.5, comparator=[3, 3, 3])
    assert one.comparator_objective == pytest.approx(0.90)
    assert not one.comparator_in_ball
    assert (one.predictions.tolist(), one.attained, one.fit.norm2) == ([1, 1, -1], False, 0)


def test_exercises():
    problem = osim.Problem(
        osim.Distribution([0, 1], [[0.1, 0.4], [0.15, 0.35]]), kernels.Delta(), losses.ZeroOne()
    )
    assert osim.analyze(problem, [[1, 4], [1, 4]], lam=0.2, R=3).S == 3
    one = osim.analyze(problem, [[1, 4], [1, 4]], lam=0.04, R=3, comparator=[1, 2], epsilon=0.03)
    assert one.bound == pytest.approx(0.51)
