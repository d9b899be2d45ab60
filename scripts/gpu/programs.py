"""The product's own programs, for the benchmark on a card and for the counts without one."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oracle_sim import Problem, families, kernels, losses
from oracle_sim.backend.passes import Shape
from oracle_sim.simulation import program, request
from oracle_sim.simulation.execution import Execution
from oracle_sim.simulation.settings import Settings


class Program(NamedTuple):
    problem: Problem
    settings: dict[str, Any]
    replicates: int  # in one pass
    timed: int  # replicates in the benchmark
    kernels: int | None = None  # without a limit here or for a step, a third of the CPU form's
    bytes: int | None = None  # for each replicate
    step: int | None = None  # kernels in one step of its search
    compared: bool = True  # if not, it only has to compile

    def traced(self, tuning: str) -> tuple[Callable[..., Any], tuple[Any, ...], Execution]:
        """What `simulate` would compile for one launch, and its arguments."""
        execution = Execution(
            request.check(self.problem, Settings(**self.settings, device="cpu", tuning=tuning))
        )
        arguments = execution.arguments(execution.plan().selections[0].part)
        shape = Shape(1, self.replicates, self.replicates)
        function = partial(program.tally_spans, shape=shape, static=execution.static)
        return function, (arguments, np.zeros((1, 2), np.int64)), execution


_EXAMPLE = Problem(families.example3(), kernels.Delta(), losses.Ramp())
_CELL = {"n": 1000, "lam": 0.02, "R": 3**0.5}
_GRID = {"n": 512, "lam": [1e-4, 1e-3, 1e-2, 0.1, 1], "R": [0.25, 1, 4, 16]}
PROGRAMS = {
    "example3": Program(_EXAMPLE, _CELL, 2**22, 2**31, kernels=60, bytes=800),
    "default": Program(
        Problem(families.zipf(), kernels.Delta(), losses.Ramp()), _GRID, 2**20, 2**27, 1000, 25_000
    ),
    "branch_and_bound": Program(
        Problem(families.plane(12), kernels.Gaussian(), losses.Ramp()),
        _CELL | {"lam": 0.1, "solver": "branch_and_bound"},
        2**15,
        2**19,
        step=40,
    ),
    "catalogue": Program(
        Problem(families.plane(8), kernels.Gaussian(), losses.Margin()), _CELL | {"lam": 0.1}, 2**16, 2**23
    ),
    "bracketing": Program(
        Problem(families.plane(100), kernels.Gaussian(), losses.Ramp()),
        _CELL | {"lam": 0.1},
        2**10,
        2**12,
        compared=False,
    ),
    "convex": Program(
        Problem(families.plane(100), kernels.Gaussian(), losses.Ramp()),
        _CELL | {"estimator": ["cv_svm", "logistic"], "supremum": False},
        2**10,
        2**16,
        compared=False,
    ),
    "convex_delta": Program(
        _EXAMPLE,
        _CELL | {"estimator": ["svm", "cv_ridge", "logistic"], "supremum": False},
        2**16,
        2**23,
        compared=False,
    ),
    "knapsack": Program(
        Problem(families.zipf(), kernels.Delta(), losses.Sigmoid()), _CELL, 2**12, 2**20, compared=False
    ),
    "refinement": Program(
        Problem(families.plane(4), kernels.Gaussian(), losses.Sigmoid()), _CELL, 2**12, 2**20, compared=False
    ),
    "sampled_bounds": Program(
        _EXAMPLE, _CELL | {"bounds": ["bootstrap", "empirical_rademacher"]}, 2**16, 2**20, compared=False
    ),
    "exact": Program(_EXAMPLE, _CELL | {"n": 100, "method": "exact"}, 2**20, 2**27),
    "rare_event": Program(_EXAMPLE, _CELL | {"method": "rare_event"}, 2**18, 2**23),
}
