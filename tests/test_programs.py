"""How the jitted programs compile, and where they run."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
import support
import toys
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support import OVERRIDES, RAMP, assert_same, assert_same_in_either_form, run, zero_one

import oracle_sim as osim
from oracle_sim import Problem, families, kernels, losses
from oracle_sim.backend import batches, engine, lanes, passes
from oracle_sim.backend.engine import Engine
from oracle_sim.results.plan import Plan
from oracle_sim.sampling.rare_event import RareEvent
from oracle_sim.simulation import request
from oracle_sim.simulation.execution import Execution
from oracle_sim.simulation.settings import Settings

PLANE = families.plane(4)
SOLVERS = {
    "signs": zero_one(families.example3()),
    "water filling": RAMP,
    "best points": Problem(PLANE, kernels.Delta(), losses.Margin()),
    "catalogue": Problem(PLANE, kernels.Gaussian(), losses.Margin()),
    "search": Problem(PLANE, kernels.Gaussian(2), losses.Ramp()),
}
GRID = {"n": 20, "lam": [0.02, 0.2], "R": [0, 1.5], "bounds": [0.15], "replicates": 300}
# Every solver and every method, and every branch that either form takes by size.
WORK = {name: (problem, GRID) for name, problem in SOLVERS.items()} | {
    "many points": (
        Problem(families.zipf(23), kernels.Delta(), losses.Ramp()),
        GRID | {"n": 3000, "R": [1.5, 3]},
    ),
    "many best points": (Problem(families.zipf(23), kernels.Delta(), losses.Margin()), GRID),
    "many patterns": (Problem(families.plane(8), kernels.Gaussian(0.5), losses.Margin()), GRID),
    "stepped search": (SOLVERS["catalogue"], GRID | {"solver": "branch_and_bound"}),
    "rejection": (zero_one(families.massart(60)), GRID | {"n": 10**9}),
    "exact": (RAMP, GRID | {"method": "exact", "n": 6}),
    "rare_event": (RAMP, GRID | {"method": "rare_event"}),
    "own parts": (RAMP, GRID | {"estimator": toys.ridge, "statistics": [toys.excess, toys.overfits]}),
}

SMOOTH = Problem(families.plane(40), kernels.Gaussian(), losses.Ramp())
FITS = GRID | {"n": 200, "bounds": [], "supremum": False}
# The files of these parts compare their two forms on the CPU.
ON_A_CARD = WORK | {
    "brackets": (SMOOTH, GRID | {"solver": "bracketing", "replicates": 16}),
    "knapsack": (Problem(families.zipf(12), kernels.Delta(), losses.Sigmoid()), GRID),
    "refinement": (Problem(PLANE, kernels.Gaussian(), losses.Sigmoid()), GRID | {"replicates": 32}),
    "convex fits": (SMOOTH, FITS | {"estimator": ["svm", "ridge", "logistic"]}),
    "cross-validation": (SMOOTH, FITS | {"estimator": "cv_svm", "replicates": 32}),
    "fits by point": (RAMP, FITS | {"estimator": ["svm", "cv_ridge", "logistic"]}),
    "resampling": (RAMP, GRID | {"bounds": ["bootstrap", "empirical_rademacher"]}),
    "pilots": (RAMP, GRID | {"n": 500, "bounds": None}),
}


@pytest.mark.parametrize(("problem", "settings"), WORK.values(), ids=WORK)
@pytest.mark.slow
def test_the_two_forms_agree(problem, settings):
    assert_same_in_either_form(
        *(osim.simulate(problem, **settings, device="cpu", tuning=x) for x in ("cpu", "gpu"))
    )


@pytest.mark.gpu
@pytest.mark.parametrize("tuning", ["gpu", "cpu"])
@pytest.mark.parametrize(("problem", "settings"), ON_A_CARD.values(), ids=ON_A_CARD)
def test_the_gpu_agrees_with_the_cpu(problem, settings, tuning):
    on_gpu = osim.simulate(problem, **settings, device="gpu", tuning=tuning)
    assert_same_in_either_form(on_gpu, osim.simulate(problem, **settings, device="cpu"))


@pytest.mark.gpu
def test_only_long_work_goes_to_the_card_unasked():
    def platform(**settings):
        asked = request.check(RAMP, Settings(**GRID | settings))
        return Execution(asked).engine.platform

    chosen = [platform(**x) for x in ({}, {"device": "gpu"}, {"replicates": 10**11}, {"precision": 1e-6})]
    assert chosen == ["cpu", "gpu", "gpu", "gpu"]


@pytest.mark.gpu
def test_a_first_guess_past_the_cards_memory_is_lowered(monkeypatch):
    monkeypatch.setattr(Execution, "_bytes_each", lambda *_: 100)
    result = osim.simulate(WORK["many patterns"][0], 20, 0.1, 1, bounds=[], replicates=2**23, device="gpu")
    assert result.summary.replicates[0] == 2**23


@pytest.mark.gpu
def test_a_card_draws_the_samples_of_the_cpu():
    assert np.array_equal(*(osim.sample(PLANE, 5000, 3_000_000, device=x) for x in ("gpu", "cpu")))


@pytest.mark.parametrize("form", ["cpu", "gpu"])
def test_copies_of_a_histogram_add_up(form):
    rng = np.random.default_rng(0)
    bins, weights = rng.integers(7, size=(3, 500), dtype=np.int32), rng.random(500)
    found = Engine("cpu", form).call(passes.binned, np.ones((3, 7)), bins, weights)
    np.testing.assert_allclose(found, [1 + np.bincount(row, weights) for row in bins], 1e-13)


def test_the_gpus_form_is_compiled_once_for_all_n(launches):
    osim.simulate(RAMP, **GRID | {"n": [20, 3000, 10**5]}, tuning="gpu")
    assert len(launches) == 3
    assert len({id(x.compiled) for x in launches}) == 1


def test_the_gpus_form_names_the_replicate_of_an_extreme():
    result = osim.simulate(RAMP, **GRID, tuning="gpu").select(lam=0.2, R=1.5)
    slack, row = osim.per_replicate(result).table.slack, result.summary.iloc[0]
    assert [slack[row.slack_min_replicate], row.slack_min] == pytest.approx([slack.min()] * 2, abs=1e-12)


def test_each_form_is_its_own_program():
    def barriers(form):
        with Engine("cpu", form).scope():
            return str(jax.make_jaxpr(kept)(1.0)).count("optimization_barrier")

    kept = jax.jit(lanes.keep)
    assert [barriers(form) for form in ("cpu", "gpu", "auto")] == [1, 0, 1]


def test_one_sample_in_the_gpus_form():
    one = osim.analyze(RAMP, [[5, 45], [15, 15], [16, 4]], 0.1, 1.5, tuning="gpu")
    assert one.oracle == pytest.approx(0.52975)


@pytest.mark.slow
def test_blocks_share_a_launch_over_two_devices_and_resume(tmp_path):
    settings = [*OVERRIDES, "n=30", "out=run", "device=cpu", "figures=false"]
    run("oracle-sim", *settings, "replicates=1500", cwd=tmp_path)
    run("oracle-sim", *settings, "replicates=9000", "tuning=gpu", cwd=tmp_path, JAX_NUM_CPU_DEVICES="2")
    expected = osim.simulate(RAMP, **support.GRID | {"n": 30, "replicates": 9000})
    assert_same_in_either_form(osim.load(tmp_path / "run"), expected)


@given(
    total=st.integers(1, 10**5) | st.integers(1, 10**10),
    done=st.floats(0, 1),
    shards=st.integers(1, 5),
    most=st.integers(1000, 10**7),
    devices=st.sampled_from([1, 1, 2, 4]),
    doubling=st.booleans(),
)
@settings(max_examples=300)
def test_a_gpus_batches_are_full(total, done, shards, most, devices, doubling):
    blocks = [x for x in Plan.blocks(SimpleNamespace(first_block=1024), 0, total) if x.number % shards == 0]
    gaps = [(max(x.start, int(done * total)), x.stop) for x in blocks if x.stop > done * total]
    work = batches.Work(gaps, 1e-7, 100, False, total, doubling, None)
    assume(work.size >= 8 * devices)
    shape, length = batches.packed(work, most, devices, True)
    spans = sum(-(-(stop - start) // length) for start, stop in gaps)
    launched = -(-spans // (shape.spans * devices)) * shape.spans * devices * shape.batch
    assert launched < 1.25 * work.size
    assert length <= shape.batch <= shape.spans * shape.batch <= most


def test_a_short_run_is_one_launch():
    work = batches.Work(
        [(x, min(x + 1024, 10_000)) for x in range(0, 10_000, 1024)], 1e-7, 100, False, 1024, False, None
    )
    assert batches.packed(work, 2**22, 1, True) == ((10, 1024, 1024), 1024)


@pytest.fixture
def launches(monkeypatch):
    """Each program that is fitted to the memory, as it is put to work."""
    found, calls = [], Engine._calls
    monkeypatch.setattr(
        Engine, "_calls", lambda self, fitted, *rest: found.append(fitted) or calls(self, fitted, *rest)
    )
    return found


def test_a_batch_fits_what_its_compiled_program_needs(monkeypatch, launches):
    expected = osim.simulate(RAMP, **WORK["rare_event"][1], device="cpu", tuning="gpu")
    allowed = launches[0].compiled.bytes // 2
    launches.clear()
    monkeypatch.setattr(engine, "_CPU_MEMORY", allowed)
    monkeypatch.setattr(RareEvent, "bytes", 0)  # so that the first guess is far too low
    assert_same(osim.simulate(RAMP, **WORK["rare_event"][1], device="cpu", tuning="gpu"), expected)
    assert all(allowed / 4 < x.compiled.bytes <= allowed for x in launches)


@pytest.mark.parametrize("tuning", ["cpu", "gpu"])
def test_running_out_of_memory_halves_the_batch(monkeypatch, launches, tuning):
    settings = support.GRID | {"n": 30, "replicates": 4096, "batch_size": 512, "tuning": tuning}
    expected, fit = osim.simulate(RAMP, **settings), Engine._fitted

    def scarce(*arguments):
        fitted = fit(*arguments)

        def call(values, spans):
            if fitted.shape.spans * fitted.shape.batch > 300 and spans.max() > 1024:
                raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate")
            return fitted.compiled(values, spans)

        return fitted._replace(compiled=call)

    launches.clear()
    monkeypatch.setattr(Engine, "_fitted", scarce)
    assert_same(osim.simulate(RAMP, **settings), expected)
    assert [x.shape.spans * x.shape.batch for x in launches] == [512, 256]


def test_the_users_precision_setting_is_left_alone():
    assert osim.analyze(RAMP, [[1, 2]] * 3, 0.1, 1).score.dtype == np.float64
    assert jax.numpy.ones(1).dtype == np.float32
