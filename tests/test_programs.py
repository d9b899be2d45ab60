"""How the jitted programs compile, and where they run."""

import jax
import numpy as np
import pytest
from support import RAMP, assert_same, zero_one

import oracle_sim as osim
from oracle_sim import Problem, families, kernels, losses
from oracle_sim.simulation import records
from oracle_sim.solvers.diagonal import WaterFilling

PLANE = families.plane(3)
# Every solver and every sampler occurs in one of these.
WORK = {
    "signs": (zero_one(PLANE), "monte_carlo", 50),
    "water filling": (RAMP, "exact", 8),
    "best points": (Problem(PLANE, kernels.Delta(), losses.Margin()), "rare_event", 50),
    "catalogue": (Problem(PLANE, kernels.Linear(), losses.ZeroOne()), "monte_carlo", 50),
    "search": (Problem(PLANE, kernels.Gaussian(), losses.Ramp()), "monte_carlo", 50),
    "stepped search": (Problem(families.plane(12), kernels.Gaussian(), losses.Margin()), "monte_carlo", 50),
    "rejection": (zero_one(families.massart(60)), "monte_carlo", 10**9),
}


@pytest.mark.gpu
@pytest.mark.skipif(jax.default_backend() != "gpu", reason="there is no GPU")
@pytest.mark.parametrize(("problem", "method", "n"), WORK.values(), ids=WORK)
def test_the_gpu_agrees_with_the_cpu(problem, method, n):
    arguments = {"n": n, "lam": [0.02, 0.1], "R": [1, 3], "method": method, "replicates": 2000}
    assert_same(*(osim.simulate(problem, **arguments, device=device) for device in ("gpu", "cpu")))


def test_a_sweep_traces_each_program_once(monkeypatch):
    traces, solve, minimize = [], records.Records.__init__, WaterFilling.minimize
    monkeypatch.setattr(records.Records, "__init__", lambda *a: traces.append("tally") or solve(*a))
    monkeypatch.setattr(WaterFilling, "minimize", lambda *a: traces.append("oracle") or minimize(*a))
    problem = Problem(families.zipf(17), kernels.Delta(), losses.Ramp())  # a size that no other test compiles
    for seed, (n, lam, R) in enumerate(
        [(10, 0.1, 1), (1000, 0.01, 2), (10**6, 0.5, 0.3), ([20, 300, 4000], 0.2, 0)]
    ):
        osim.simulate(problem, n, lam, R, seed=seed)
    assert sorted(traces) == ["oracle", "tally"]


def test_the_users_precision_setting_is_left_alone():
    assert osim.analyze(RAMP, [[1, 2]] * 3, 0.1, 1).score.dtype == np.float64
    assert jax.numpy.ones(1).dtype == np.float32
