"""Inputs as people have them, and errors that claim no more than is known."""

import io
import itertools
import subprocess
import sys
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.console import Console
from support import GRID, RAMP, assert_same, zero_one

import oracle_sim as osim
from oracle_sim import Distribution, Problem, families, kernels, losses
from oracle_sim.errors import InputError
from oracle_sim.report import terminal
from oracle_sim.simulation import schedules

OPPOSITE = Distribution([0, 1], [[0.5, 0], [0, 0.5]])
THIRDS = np.array([[1 / 9, 1 / 3], [1 / 3, 1]])


def oracle(distribution, gram, loss=None, **options):
    problem = Problem(distribution, kernels.Precomputed(gram, **options), loss or losses.ZeroOne())
    return osim.analyze(problem, np.ones((distribution.m, 2)), 0.1, 1).oracle


@pytest.mark.parametrize(
    "gram",
    [
        THIRDS,
        THIRDS.round(6),
        THIRDS.round(3),
        THIRDS.astype(np.float32),
        jnp.asarray(THIRDS),
        THIRDS + 1e-9 * np.eye(2, k=1),
    ],
    ids=["whole", "6 digits", "3 digits", "float32", "jax", "asymmetric"],
)
def test_rounding_gives_a_gram_matrix_no_rank(gram):
    assert oracle(OPPOSITE, gram) == 0.5


@pytest.mark.parametrize(
    "gram",
    [[[1, 0.9], [0.9, 1]], [[1000, 999], [999, 1000]], [[1, 0], [0, 1e-7]], [[1, 0.99951], [0.99951, 1]]],
)
def test_a_rank_that_the_digits_show_is_kept(gram):
    assert oracle(OPPOSITE, gram) == 0


def test_a_matrix_can_be_declared_exact():
    assert oracle(OPPOSITE, THIRDS.round(6), rounding=0) == 0
    assert "rank 1 of 2" in Problem(OPPOSITE, kernels.Precomputed(THIRDS.round(6)), losses.Ramp()).notes[0]


ROUNDINGS = {
    "float32, large": lambda x: (1e8 * x @ x.T).astype(np.float32),
    "%.6g, large": lambda x: np.char.mod("%.6g", 1e8 * x @ x.T).astype(float),
    "float32": lambda x: x.astype(np.float32) @ x.astype(np.float32).T,
    "float32, printed": lambda x: (x @ x.T).astype(np.float32).astype(str).astype(float),
    **{
        form: lambda x, form=form: np.char.mod(form, x @ x.T).astype(float)
        for form in ("%.4f", "%.6f", "%.4g", "%.7g", "%.10g")
    },
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@given(m=st.integers(3, 60), rank=st.integers(1, 70), seed=st.integers(0, 1000), repeats=st.integers(1, 3))
@settings(max_examples=40)
def test_a_rounded_matrix_has_the_rank_that_was_meant(rounding, m, rank, seed, repeats):
    rank = rank if rank < m / 2 else 2 * m  # so that no true eigenvalue is near rounding
    x = np.random.default_rng(seed).normal(size=(m, rank)).repeat(repeats, axis=0)
    distribution = Distribution.from_counts(range(len(x)), np.ones((len(x), 2)))
    assert Problem(distribution, kernels.Precomputed(ROUNDINGS[rounding](x)), losses.Ramp()).rank == min(
        m, rank
    )


@pytest.mark.parametrize("bandwidth", [30, 100, 1e4])
def test_a_rank_that_fades_into_rounding_is_not_guessed(bandwidth):
    alternating = Distribution.from_counts(np.linspace(0, 1, 4), [[1, 0], [0, 1]] * 2)
    gram = kernels.Gaussian(bandwidth).gram(alternating.points)
    with pytest.raises(ValueError, match="fade into rounding"):
        oracle(alternating, gram)
    assert oracle(alternating, gram, strictly_positive=True) == 0
    with pytest.raises(ValueError, match="singular in float64"):
        oracle(alternating, gram, losses.Margin(), strictly_positive=True)


def test_each_row_of_a_gram_matrix_goes_with_its_own_point(tmp_path):
    x = np.array([3.0, -1, 2, -1, 0.5])
    (tmp_path / "t.csv").write_text(
        "x,y\n" + "".join(f"{a},{b}\n" for a, b in zip(x, [1, 0, 1, 0, 0], strict=True))
    )
    table = Distribution.from_table(tmp_path / "t.csv", label="y", scale=False)
    np.save(tmp_path / "k.npy", np.outer(x, x))
    np.savetxt(tmp_path / "k.csv", np.outer(x, x), delimiter=",")
    expected = table.points @ table.points.T
    for gram in (np.outer(x, x), expected, tmp_path / "k.npy", str(tmp_path / "k.csv")):
        assert (Problem(table, kernels.Precomputed(gram), losses.Ramp()).gram == expected).all()
    with pytest.raises(ValueError, match="rows 2 and 4 of the table have the same features"):
        Problem(table, kernels.Precomputed(np.eye(5)), losses.Ramp())


def test_arrays_serve_as_lists():
    expected = osim.simulate(RAMP, **GRID | {"n": [10, 100, 1000]}, delta=[0.05, 0.1], bounds=[0.1, 0.2])
    problem = Problem(
        Distribution(jnp.arange(3), RAMP.distribution.probabilities), RAMP.kernel, losses.Ramp(jnp.array(1.0))
    )
    given = {"n": np.geomspace(10, 1000, 3), "lam": jnp.array([0.01, 0.1]), "R": jnp.array([1, 2])}
    result = osim.simulate(
        problem,
        **given,
        delta=np.float32([0.05, 0.1]),
        bounds=np.array([0.1, 0.2]),
        replicates=jnp.array(5000),
    )
    assert_same(result, expected)
    assert_same(
        result.select(lam=np.array([0.1]), R=jnp.array(2), delta=jnp.array([0.1])),
        expected.select(lam=0.1, R=2, delta=0.1),
    )
    assert len(osim.per_replicate(result, jnp.arange(3), n=10).table) == 12
    assert osim.analyze(RAMP, jnp.ones((3, 2)), jnp.array(0.1), np.float32(1.5)).oracle == pytest.approx(
        0.52975
    )


@pytest.mark.parametrize("key", ["n", "lam", "R", "delta", "bounds", "statistics"])
@pytest.mark.parametrize(
    "values", [range(1, 10**7), range(1, 10**30), itertools.count(1)], ids=["long", "vast", "endless"]
)
def test_a_limit_is_checked_before_the_input_is_expanded(key, values):
    tracemalloc.start()
    with pytest.raises(ValueError, match=f"{key} has more values than the limit"):
        osim.simulate(RAMP, **GRID | {key: values})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (1e5 if isinstance(values, range) else 3e7)


@given(
    st.lists(
        st.sampled_from([*"n*^()/.e-+ 019x", "**", "1e999", "9" * 500, "e-999999999", "٣"]), max_size=9
    ).map("".join)
)
@settings(max_examples=2000)
def test_any_schedule_gives_a_value_or_a_short_error(text):
    assert isinstance(schedules.parse_number(text), float | None)
    try:
        assert schedules.as_schedule("lam", text)[1](100) > 0
    except InputError as error:
        assert len(str(error)) < 200


def test_a_users_strict_jax_flags_change_nothing():
    problem = zero_one(families.zipf(29))  # a size that no other test compiles
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"), jax.debug_nans(True):
        strict = osim.simulate(problem, **GRID)
        assert osim.analyze_replicate(strict).slack == pytest.approx(strict.summary.slack_min.min())
        assert jax.config.jax_numpy_rank_promotion == "raise"
    assert_same(strict, osim.simulate(problem, **GRID))


FORKING = """
import multiprocessing

def work(_):
    import oracle_sim as osim
    try:
        return osim.sample(osim.families.example1(), 10, 1).sum()
    except ValueError as error:
        return error

{parent}
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map_async(work, [0]).get(120)[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux alone")
@pytest.mark.parametrize(
    ("parent", "words"),
    [("import oracle_sim", "10"), ("work(0)", '"spawn"'), ("import jax; jax.numpy.ones(2) + 1", '"spawn"')],
)
def test_a_forked_worker_runs_or_names_the_way_out(parent, words):
    ended = subprocess.run(
        [sys.executable, "-c", FORKING.format(parent=parent)], capture_output=True, text=True
    )
    assert words in ended.stdout, ended.stderr


@pytest.mark.parametrize("method", ["monte_carlo", "rare_event"])
def test_a_mean_that_was_never_seen_to_vary_keeps_an_interval(method):
    """The fit errs only on samples with a majority of the rarer label, which 300 replicates do not draw."""
    problem, cell = zero_one(Distribution([0], [[0.25, 0.75]])), {"n": 61, "lam": 0.1, "R": 1}
    truth = osim.simulate(problem, **cell, method="exact").summary.iloc[0]
    row = osim.simulate(problem, **cell, method=method, replicates=300).summary.iloc[0]
    assert truth.risk_low == truth.risk_high > 0.25 + 1e-6
    for name in (x.removesuffix("_mcse") for x in row.index if x.endswith("_mcse")):
        assert row[f"{name}_low"] <= truth[f"{name}_mean"] < row[f"{name}_high"]


@pytest.mark.parametrize("method", ["monte_carlo", "rare_event"])
def test_one_replicate_has_no_standard_error(method):
    row = osim.simulate(RAMP, 30, 0.1, 1, method=method, replicates=1).summary.iloc[0]
    assert row.filter(like="_mcse").isna().all()
    assert (row.deviation_low, row.deviation_high) == (0, 1)


@pytest.mark.parametrize("method", ["monte_carlo", "rare_event"])
def test_the_terminal_shows_unresolved_rows(method):
    result = osim.simulate(
        zero_one(families.example1()),
        [4, 4000],
        0.1,
        1,
        bounds=["mcdiarmid"],
        delta=1e-30,
        method=method,
        replicates=2000,
    )
    assert (result.coverage.failure[0], result.coverage.resolved[1]) == (0, False)
    terminal.show(result, out := Console(file=io.StringIO(), width=200))
    (line,) = [x for x in out.file.getvalue().splitlines() if x.startswith("mcdiarmid")]
    assert "≤" in line
    assert "1 of 2" in line
