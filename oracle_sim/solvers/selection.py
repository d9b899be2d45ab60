"""Which solver serves a problem, why, and at what cost.

The choice looks at the problem alone, never at the grid or the machine: solvers break ties in different
ways, and a cell's numbers must not depend on its neighbours.
"""

import inspect
from typing import NamedTuple

from oracle_sim.errors import InputError
from oracle_sim.problem import Problem
from oracle_sim.solvers import SOLVERS
from oracle_sim.solvers.protocol import Declined, Offer, Solver


class Choice(NamedTuple):
    solver: type[Solver]
    offer: Offer
    asked: bool = False  # whether the user named it

    @property
    def own(self) -> bool:
        return self.solver not in SOLVERS.values()

    @property
    def name(self) -> str:
        """A user's solver never passes for a built-in one."""
        return self.solver.name + " (own)" * self.own

    def seconds(self, effort: float) -> float:
        """The rough cost of one optimization on one CPU core."""
        return self.offer.seconds * self.solver.slowdown(effort)


def _named(requested: object) -> type[Solver]:
    if isinstance(requested, type) and issubclass(requested, Solver):
        if requested not in SOLVERS.values() and inspect.isabstract(requested):
            lacking = ", ".join(sorted(requested.__abstractmethods__))
            raise InputError(f"the solver {requested.name} lacks {lacking}. Define it.")
        return requested
    if not isinstance(requested, str) or requested not in SOLVERS:
        raise InputError(
            f"solver={requested!r:.60} is unknown. Choose auto, {', '.join(SOLVERS)}, or a subclass of "
            "Solver."
        )
    return SOLVERS[requested]


def choose(problem: Problem, requested: object = "auto") -> Choice:
    """The first solver that makes an offer, or the one requested."""
    if requested != "auto":
        solver = _named(requested)
        offer = solver.offer(problem, True)
        if isinstance(offer, Declined):
            raise InputError(f"solver={solver.name} does not apply: {offer.reason}. Use solver=auto.")
        return Choice(solver, offer._replace(reason="it was asked for"), asked=True)
    refusals = []
    for solver in SOLVERS.values():
        offer = solver.offer(problem, False)
        if isinstance(offer, Offer):
            return Choice(solver, offer)
        refusals.append(offer)
    if limits := [refusal.reason for refusal in refusals if refusal.too_large]:
        raise InputError(
            f"{problem.m:,} points are too many for {problem.kernel} under {problem.loss.name} loss: "
            f"{', and '.join(limits)}. Use fewer points (such as coarsen=200), or the delta kernel."
        )
    raise InputError(
        f"no solver serves the loss {problem.loss.name}: "
        f"{'; '.join(refusal.reason for refusal in refusals)}. Write it as a losses.Function, state its "
        "pieces, or give a solver of your own."
    )
