"""What every solver offers.

The fit, the oracle and the deviation are one problem: minimize sum_c w_c l_c(f) + lam |f|^2 over
|f| <= radius. A solver is prepared once on the host from the kernel and the loss, and is a pytree
with pure jittable methods. Throughout, m counts points, G the values of lam or of the radius, and B
the replicates, which come last so that they fill the vector lanes.
"""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import equinox as eqx
from jax import Array

from oracle_sim.backend.lanes import Leaf


class Bracket(NamedTuple):
    """The truth lies from `lower`, which a score reaches, to `upper`."""

    lower: Leaf
    upper: Leaf


class Optimum(NamedTuple):
    """A minimizer, or the limit of a minimizing sequence where none is `attained`."""

    lower: Array  # (G, B) a proved bound
    upper: Array  # (G, B) the objective at `score`
    norm2: Array  # (G, B)
    attained: Array  # (G, B)
    score: Array  # (G, m, B)
    negative: Array  # (G, m, B) where it predicts -1
    losses: tuple[Array, Array]  # (G, m, B) each, against y = -1 and y = +1


class Solver(eqx.Module):
    # Whether lower and upper can differ. If not, nothing downstream looks at both.
    brackets: ClassVar[bool] = False

    @abstractmethod
    def minimize(self, weights: Array, lam: Array, radius: Array) -> Optimum:
        """For any `weights` (m, 2, B), and paired `lam` and `radius` (G,)."""

    @abstractmethod
    def fit_and_deviation(
        self, frequencies: Array, lam: Array, discrepancy: Array, radii: Array
    ) -> tuple[Optimum, Bracket]:
        """A simulation's inner step, which must agree with `minimize`.

        The fit to `frequencies` (m, 2, B) at each lam, and sup |sum_c w_c l_c(f)| over each ball, for
        w = `discrepancy`, which sums to 0, and ascending `radii`.
        """

    @abstractmethod
    def log_patterns(self, radius: float) -> float:
        """The log of a number of loss vectors whose convex hull holds those of the ball."""
