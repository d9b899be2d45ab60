"""The settings of a simulation, checked before anything large is allocated, and its rough cost."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from oracle_sim import bounds, checks, estimators
from oracle_sim.bounds import Bound
from oracle_sim.errors import InputError
from oracle_sim.estimators import Estimator, Fitter
from oracle_sim.naming import rounded
from oracle_sim.problem import Problem, check_problem
from oracle_sim.results.plan import FIRST_LOOK, Cell
from oracle_sim.sampling import as_method
from oracle_sim.sampling.protocol import Method
from oracle_sim.simulation import grid, settings
from oracle_sim.simulation.settings import MAX_REPLICATES, Settings
from oracle_sim.solvers import selection
from oracle_sim.solvers.protocol import LONG_SEARCH
from oracle_sim.statistics import own
from oracle_sim.statistics.built_in import PRECISION_KEYS
from oracle_sim.statistics.kinds import Statistic

# A run whose default replicates would be too slow is cut to about this many core-seconds.
_SHORT_RUN, _FEWEST = 300, 20


@dataclass(frozen=True, eq=False)
class Request:
    problem: Problem
    grid: grid.Grid
    deltas: list[float]
    bounds: dict[str, Bound]
    statistics: tuple[Statistic, ...]
    estimator: Estimator
    fitter: Fitter
    notes: list[str]
    method: Method
    seed: int
    choice: selection.Choice
    node_budget: int
    effort: float
    outcomes: dict[int, int | None]
    replicates: int
    precision: dict[str, float]
    confidence: float
    device: str
    tuning: str
    batch_size: int | None
    shard: int
    shards: int

    @cached_property
    def groups(self) -> list[tuple[int, list[Cell]]]:
        """The cells that share draws, with their n."""
        groups: dict[tuple[int, float], list[Cell]] = {}
        for n, cells in self.grid.cells.items():
            for cell in cells:
                groups.setdefault((n, cell.S * self.method.per_ball), []).append(cell)
        return [(n, cells) for (n, _), cells in groups.items()]

    def seconds_each(self, cells: list[Cell]) -> float:
        """A rough cost of one replicate of these cells, on one CPU core."""
        solves = len({cell.lam for cell in cells}) + len({x for cell in cells for x in (cell.R, cell.S)})
        each = self.choice.offer.seconds * self.choice.solver.slowdown(self.effort)
        per_point = self.method.seconds_per_point + 1e-10 * len(cells)
        return solves * each + per_point * self.problem.m + 1e-8 * len(cells)

    @cached_property
    def seconds(self) -> float:
        """A rough cost of this shard's work on one CPU core, or of the first look under a precision."""
        replicates = min(self.replicates, FIRST_LOOK) if self.precision else self.replicates
        return (
            sum(self.seconds_each(cells) * (self.outcomes[n] or replicates) for n, cells in self.groups)
            / self.shards
        )


def _targets(precision: object, statistics: tuple[Statistic, ...]) -> dict[str, float]:
    if precision is None:
        return {}
    if not isinstance(precision, Mapping):
        precision = dict.fromkeys(("deviation_mean", "slack_mean", "coverage"), precision)
    known = [*PRECISION_KEYS, *(x.column for x in statistics if "_low" in x.endings)]
    for key in precision:
        if key not in known:
            raise InputError(f"precision has the unknown quantity {key!r}. Choose from {', '.join(known)}.")
    return {key: checks.positive(f"precision.{key}", target) for key, target in precision.items()}


def _shortened(request: Request) -> Request:
    """With fewer than the default replicates, if those would outlast the solver's patience."""
    seconds, offer = request.seconds * request.shards, request.choice.offer
    if seconds <= offer.patience or (offer.exponential and request.choice.asked):
        return request
    fewer = max(_FEWEST, int(float(f"{request.replicates * _SHORT_RUN / seconds:.1g}")))
    note = (
        f"{request.replicates:,} replicates would take about {seconds / 3600:,.1f} core-hours, so there are "
        f"{fewer:,}. Set replicates for more."
    )
    return replace(request, replicates=fewer, notes=[*request.notes, note])


def _refuse_conflicts(request: Request) -> None:
    shard, shards = request.shard, request.shards
    if request.precision and shards > 1:
        raise InputError(
            f"precision cannot be used with shards={shards}: no shard knows when to stop. Set replicates."
        )
    if request.precision and not request.method.random:
        raise InputError(
            f"precision has no use under method={request.method}, which has no sampling error. Leave it out."
        )
    if shard >= shards:
        raise InputError(
            f"shard={shard} does not exist with shards={shards}. Give 0 to {shards - 1}, or raise shards."
        )
    if request.choice.offer.exponential and not request.choice.asked and request.seconds > LONG_SEARCH:
        fitting = max(1, int(request.replicates * LONG_SEARCH / request.seconds))
        smaller, name = (
            f"replicates={fitting}" if request.method.random else "a smaller n",
            request.choice.name,
        )
        raise InputError(
            f"{name} on {request.problem.m} points would take about {request.seconds / 3600:,.1f} "
            f"core-hours. One hour fits {smaller}, or fewer points or cells. To run it all the same, set "
            f"solver={name}; for brackets instead, solver=bracketing."
        )


def check(problem: Problem, given: Settings) -> Request:
    check_problem(problem)
    method, estimator = as_method(given.method), estimators.as_estimator(given.estimator)
    levels = checks.listed("delta", given.delta, grid.MAX_ROWS, grid.WAY_OUT)
    deltas = sorted({rounded(checks.probability("delta", x)) for x in levels})
    applied, notes = bounds.applicable(problem, given.bounds)
    cells = grid.build(given, problem.m, len(deltas) * len(applied))
    fitter = estimator.prepare(problem)
    statistics = own.checked(given.statistics, problem.m, fitter.exact)
    targets = _targets(given.precision, statistics)
    replicates = (10**9 if targets else 10_000) if given.replicates is None else given.replicates
    request = Request(
        problem=problem,
        grid=cells,
        deltas=deltas,
        bounds=applied,
        statistics=statistics,
        estimator=estimator,
        fitter=fitter,
        notes=notes,
        method=method,
        seed=settings.seed(given.seed),
        outcomes={n: method.outcomes(problem, n) for n in cells.cells},
        choice=selection.choose(problem, given.solver),
        node_budget=settings.node_budget(given.node_budget),
        effort=settings.effort(given.effort),
        replicates=checks.whole("replicates", replicates, 1, MAX_REPLICATES),
        precision=targets,
        confidence=checks.probability("confidence", given.confidence),
        device=given.device,
        tuning=given.tuning,
        batch_size=None
        if given.batch_size is None
        else checks.whole("batch_size", given.batch_size, 1, 2**26),
        shard=checks.whole("shard", given.shard, 0, 100_000),
        shards=checks.whole("shards", given.shards, 1, 100_000),
    )
    if given.replicates is None and not targets and method.random:
        request = _shortened(request)
    _refuse_conflicts(request)
    return request
