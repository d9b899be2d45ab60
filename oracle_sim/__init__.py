"""Batch Monte Carlo for the oracle inequality of regularized kernel classifiers."""

import gc
from importlib import import_module
from types import ModuleType

# Importing JAX and pandas makes no garbage, and looking for it would take a sixth of the time.
_collecting = gc.isenabled()
gc.disable()
try:
    from oracle_sim import bounds, estimators, report, solvers, statistics
    from oracle_sim.api import join, load, simulate
    from oracle_sim.errors import TheoremViolated
    from oracle_sim.problem import Problem, families, kernels, losses
    from oracle_sim.problem.distribution import Distribution
    from oracle_sim.report.explanation import explain
    from oracle_sim.results.rates import fit_rates, sample_sizes
    from oracle_sim.results.result import Result
    from oracle_sim.simulation.analysis import Analysis, analyze
    from oracle_sim.simulation.replicates import analyze_replicate, per_replicate
    from oracle_sim.simulation.samples import sample
    from oracle_sim.simulation.schedules import Power
finally:
    if _collecting:
        gc.enable()

__all__ = [
    "Analysis",
    "Distribution",
    "Power",
    "Problem",
    "Result",
    "TheoremViolated",
    "analyze",
    "analyze_replicate",
    "bounds",
    "estimators",
    "explain",
    "families",
    "fit_rates",
    "join",
    "kernels",
    "load",
    "losses",
    "per_replicate",
    "plotting",
    "report",
    "sample",
    "sample_sizes",
    "simulate",
    "solvers",
    "statistics",
]


def __getattr__(name: str) -> ModuleType:
    """Only a program that draws waits for matplotlib."""
    if name != "plotting":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
