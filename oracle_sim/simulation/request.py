"""The arguments of `simulate`, checked, before anything large is allocated."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

from oracle_sim import checks
from oracle_sim.bounds import BUILT_IN, Ball, Bound, Custom, as_bound
from oracle_sim.errors import InputError
from oracle_sim.problem import Problem
from oracle_sim.results.plan import Cell, deviation_radius, digest, rounded
from oracle_sim.results.tables import PRECISION_KEYS
from oracle_sim.sampling import proposal
from oracle_sim.sampling.exhaustive import count_outcomes
from oracle_sim.simulation.schedules import CONSTANT, as_schedule
from oracle_sim.solvers import selection

METHODS = ("monte_carlo", "exact", "rare_event")
MAX_N, MAX_REPLICATES = 10**9, 10**13
MAX_CELLS_PER_N, MAX_CELLS, MAX_ROWS, MAX_CELL_POINTS = 2_500, 25_000, 500_000, 10_000_000
NODE_BUDGET = 200_000
# Past this many core-seconds, branch-and-bound runs only if it is asked for by name.
_PATIENCE = 3600


def check_problem(problem: Any) -> None:
    if not isinstance(problem, Problem):
        raise InputError(f"problem={problem!r:.60} is no Problem. Give Problem(distribution, kernel, loss).")


def sample_size(value: Any) -> int:
    return checks.whole("n", value, 1, MAX_N)


def seed_value(value: Any) -> int:
    return checks.whole("seed", value, 0, 2**64 - 1)


def penalty(value: Any) -> float:
    return checks.positive("lam", value)


def radius(value: Any) -> float:
    if checks.number("R", value) < 0:
        raise InputError(f"R={value} is negative. Give a radius of 0 or more.")
    return checks.positive("R", value) if value else 0.0


def _at_most(what: str, size: int, limit: int, way_out: str) -> None:
    if size > limit:
        raise InputError(f"the grid has {size:,} {what}, past the limit of {limit:,}. {way_out}")


def _numbered(labels: list[str]) -> list[str]:
    """Repeated labels, such as those of two lambdas, told apart."""
    return [x if x not in labels[:i] or x == CONSTANT else f"{x}_{i + 1}" for i, x in enumerate(labels)]


def _axis(
    name: str, values: list[Any], sizes: list[int], check: Callable[[Any], float]
) -> dict[int, list[tuple[float, str]]]:
    """At each n, the axis's distinct values with the labels of their schedules."""
    labels, functions = zip(*(as_schedule(name, value) for value in values), strict=True)
    labelled = list(zip(_numbered(list(labels)), functions, strict=True))
    found = {n: [(check(function(n)), label) for label, function in labelled] for n in sizes}
    return {
        n: sorted({(rounded(x), label): (x, label) for x, label in pairs}.values())
        for n, pairs in found.items()
    }


def _targets(precision: Any) -> dict[str, float]:
    if precision is None:
        return {}
    if not isinstance(precision, Mapping):
        precision = dict.fromkeys(("deviation_mean", "slack_mean", "coverage"), precision)
    for key in precision:
        if key not in PRECISION_KEYS:
            raise InputError(
                f"precision has the unknown quantity {key!r}. Choose from {', '.join(PRECISION_KEYS)}."
            )
    return {key: checks.positive(f"precision.{key}", target) for key, target in precision.items()}


@dataclass(frozen=True, eq=False)
class Request:
    problem: Problem
    grid: dict[int, list[Cell]]
    deltas: list[float]
    bounds: dict[str, Bound]
    notes: list[str]
    method: str
    seed: int
    choice: selection.Choice
    node_budget: int
    outcomes: dict[int, int]
    replicates: int
    precision: dict[str, float]
    confidence: float
    shard: int
    shards: int

    @property
    def cell_count(self) -> int:
        return sum(map(len, self.grid.values()))

    def groups(self) -> list[tuple[int, list[Cell]]]:
        """The cells that share draws. A rare-event proposal is tuned to one ball, so it serves one S."""
        groups: dict[tuple[int, float], list[Cell]] = {}
        for n, cells in self.grid.items():
            for cell in cells:
                S = deviation_radius(cell.lam, cell.R) if self.method == "rare_event" else 0
                groups.setdefault((n, S), []).append(cell)
        return [(n, cells) for (n, _), cells in groups.items()]

    def seconds_each(self, cells: list[Cell]) -> float:
        """A rough cost of one replicate of these cells, on one CPU core."""
        radii = {x for cell in cells for x in (cell.R, deviation_radius(cell.lam, cell.R))}
        solves = len({cell.lam for cell in cells}) + len(radii)
        per_point = {"monte_carlo": 2e-8, "exact": 6e-8, "rare_event": 2e-6}[self.method]
        return (
            solves * self.choice.seconds
            + (per_point + 1e-10 * len(cells)) * self.problem.distribution.m
            + 1e-8 * len(cells)
        )

    @cached_property
    def seconds(self) -> float:
        """A rough cost of this shard's work on one CPU core, or of the first look under a precision."""
        replicates = min(self.replicates, 1024) if self.precision else self.replicates
        return (
            sum(self.seconds_each(cells) * self.outcomes.get(n, replicates) for n, cells in self.groups())
            / self.shards
        )

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What the numbers depend on. Two runs share a folder only if this is equal."""
        problem = self.problem.to_dict()

        def axis(name: str) -> list[Any]:
            pairs = {
                (n, getattr(c, f"{name}_schedule"), rounded(getattr(c, name)))
                for n, cells in self.grid.items()
                for c in cells
            }
            values = sorted({x for _, label, x in pairs if label == CONSTANT})
            return values + [
                f"{label}={x:.12g} at n={n}" for n, label, x in sorted(pairs) if label != CONSTANT
            ]

        def described(label: str, bound: Bound) -> str:  # a user's function is known by its values
            if not isinstance(bound, Custom):
                return label
            balls = [
                (n, Ball(self.problem, float(deviation_radius(c.lam, c.R)), math.nan))
                for n, cells in self.grid.items()
                for c in cells
            ]
            values = [rounded(bound.epsilon(n, delta, ball)) for n, ball in balls for delta in self.deltas]
            return f"{label} {digest(values)}"

        # To rounding; the points' differences count too, or large ones such as timestamps would look alike.
        points, probabilities = self.problem.distribution.points, self.problem.distribution.probabilities
        arrays = (points.ravel(), (points - points[0]).ravel(), probabilities.ravel())
        return {
            "distribution": digest([[rounded(x) for x in array.tolist()] for array in arrays]),
            "kernel": {key: digest(x) if key == "gram" else x for key, x in problem["kernel"].items()},
            "loss": {key: list(x) if isinstance(x, tuple) else x for key, x in problem["loss"].items()},
            "n": list(self.grid),
            "lam": axis("lam"),
            "R": axis("R"),
            "delta": [rounded(delta) for delta in self.deltas],
            "bounds": [described(*item) for item in self.bounds.items()],
            "method": self.method,
            "seed": None if self.method == "exact" else self.seed,
            "solver": self.choice.name,
            "node_budget": self.node_budget if self.choice.name == "branch_and_bound" else None,
        }


def _bounds(problem: Problem, bounds: Any) -> tuple[dict[str, Bound], list[str]]:
    """The bounds that apply, by label, and why the others do not."""
    several = (
        BUILT_IN.values() if bounds is None else bounds if isinstance(bounds, list | tuple) else [bounds]
    )
    given = list(dict.fromkeys(as_bound(bound) for bound in several))
    # The tables know a built-in bound by its label, so a user's function may not take one.
    names = [f"{b.label} (own)" if isinstance(b, Custom) and b.label in BUILT_IN else b.label for b in given]
    labelled = dict(zip(_numbered(names), given, strict=True))
    objections = {label: bound.objection(problem) for label, bound in labelled.items()}
    notes = [f"The {label} bound is left out: {reason}." for label, reason in objections.items() if reason]
    return {label: bound for label, bound in labelled.items() if not objections[label]}, notes


def check(
    problem: Problem,
    *,
    n: Any,
    lam: Any,
    R: Any,
    delta: Any,
    bounds: Any,
    replicates: Any,
    seed: Any,
    method: str,
    solver: str,
    node_budget: Any,
    precision: Any,
    confidence: Any,
    shard: Any,
    shards: Any,
) -> Request:
    check_problem(problem)
    if method not in METHODS:
        raise InputError(f"method={method!r} is unknown. Choose {', '.join(METHODS)}.")
    sizes = sorted({sample_size(x) for x in checks.listed("n", n)})
    deltas = sorted({rounded(checks.probability("delta", x)) for x in checks.listed("delta", delta)})
    lam, R, m = checks.listed("lam", lam), checks.listed("R", R), problem.distribution.m
    applied, notes = _bounds(problem, bounds)
    per_n, way_out = len(lam) * len(R), "Split it into a multirun."
    _at_most("cells for each n", per_n, MAX_CELLS_PER_N, way_out)
    _at_most("cells", per_n * len(sizes), MAX_CELLS, way_out)
    _at_most("coverage rows", per_n * len(sizes) * len(deltas) * len(applied), MAX_ROWS, way_out)
    _at_most("cells for each n times points", per_n * m, MAX_CELL_POINTS, way_out)
    lams, radii = _axis("lam", lam, sizes, penalty), _axis("R", R, sizes, radius)

    targets, shards = _targets(precision), checks.whole("shards", shards, 1, 100_000)
    if targets and shards > 1:
        raise InputError(
            f"precision cannot be used with shards={shards}: no shard knows when to stop. Set replicates."
        )
    if targets and method == "exact":
        raise InputError(
            "precision has no use under method=exact, which has no sampling error. Leave it out."
        )
    if checks.whole("shard", shard, 0, 100_000) >= shards:
        raise InputError(
            f"shard={shard} does not exist with shards={shards}. Give 0 to {shards - 1}, or raise shards."
        )
    if method == "rare_event" and m > proposal.MAX_POINTS:
        raise InputError(
            f"method=rare_event takes at most {proposal.MAX_POINTS:,} points, not {m:,}. Use monte_carlo."
        )
    if replicates is None:
        replicates = 10**9 if targets else 10_000
    request = Request(
        problem=problem,
        grid={
            x: [Cell(a, b, by_a, by_b) for (a, by_a), (b, by_b) in product(lams[x], radii[x])] for x in sizes
        },
        deltas=deltas,
        bounds=applied,
        notes=notes,
        method=method,
        seed=seed_value(seed),
        choice=selection.choose(problem, solver),
        node_budget=checks.whole("node_budget", node_budget, 1, 10**12),
        outcomes={
            x: count_outcomes(problem.distribution.probabilities, x) for x in sizes if method == "exact"
        },
        replicates=checks.whole("replicates", replicates, 1, MAX_REPLICATES),
        precision=targets,
        confidence=checks.probability("confidence", confidence),
        shard=int(shard),
        shards=shards,
    )
    if solver == "auto" and request.choice.name == "branch_and_bound" and request.seconds > _PATIENCE:
        smaller = (
            "a smaller n"
            if request.outcomes
            else f"replicates={max(1, int(request.replicates * _PATIENCE / request.seconds))}"
        )
        raise InputError(
            f"branch-and-bound on {m} points would take about {request.seconds / 3600:,.1f} core-hours. One "
            f"hour fits {smaller}, or fewer points or cells. To run it all the same, set "
            "solver=branch_and_bound."
        )
    return request
