"""What every solver offers.

The fit, the oracle and the deviation are one problem: minimize sum_c w_c l_c(f) + lam |f|^2 over
|f| <= radius, where c runs over the pairs (x, y). A solver is prepared once on the host, and is then a pytree
with pure jittable methods. In shapes, m counts points, G the values of lam or of the radius, and B the
replicates, which come last so that they fill the vector lanes.
"""

import math
from abc import abstractmethod
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Float

from oracle_sim.backend.lanes import Leaf
from oracle_sim.naming import Named
from oracle_sim.problem import Problem

Weights = Float[Array, "m 2 B"]
Grid = Float[Array, " G"]
# Past this many core-seconds, a solver of exponential cost runs only if it is asked for by name.
LONG_SEARCH = 3600


class Bracket(NamedTuple):
    """The truth lies from `lower` to `upper`."""

    lower: Leaf
    upper: Leaf


class Optimum(NamedTuple):
    """A minimizer, or the limit of a minimizing sequence where none is `attained`.

    For a single optimization, G and B are left out.
    """

    lower: Float[Array, "G B"]  # a proved bound
    upper: Float[Array, "G B"]  # the objective at `score`
    norm2: Float[Array, "G B"]
    attained: Bool[Array, "G B"]
    score: Float[Array, "G m B"]
    negative: Bool[Array, "G m B"]  # where it predicts -1
    losses: tuple[Float[Array, "G m B"], Float[Array, "G m B"]]  # against y = -1 and y = +1


class Offer(NamedTuple):
    """Why a solver serves a problem, and the rough cost of one optimization on one CPU core."""

    reason: str
    seconds: float = 1e-5
    bytes: float = 1e4
    # The cost is exponential, so that a long run is started only if the solver is asked for by name.
    exponential: bool = False
    # A run that would take more core-seconds has fewer replicates, unless the user says how many.
    patience: float = math.inf
    compiling: float = 0.4  # seconds, for each program that holds it
    patterns: int = 0  # that it runs through. As many as a form takes at once add to its bytes.


class Declined(NamedTuple):
    reason: str
    too_large: bool = False  # it would serve fewer points


class Limits(NamedTuple):
    radius: float  # of the largest ball
    node_budget: int
    effort: float = 1.0


class Solver(Named, eqx.Module):
    """Only `offer`, `prepare` and `minimize` must be written.

    The other methods are there to be made faster.
    """

    # Whether lower and upper can differ. If not, nothing downstream looks at both.
    brackets: ClassVar[bool] = True
    # Whether its answers depend on `node_budget`, and on `effort`.
    budgeted: ClassVar[bool] = False
    takes_effort: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def offer(cls, problem: Problem, asked: bool) -> Offer | Declined:
        """From the problem alone, allocating nothing large. `asked` is whether the user named this solver."""

    @classmethod
    @abstractmethod
    def prepare(cls, problem: Problem, limits: Limits) -> "Solver": ...

    @classmethod
    def slowdown(cls, effort: float) -> float:
        """About how many times its offer's cost this effort takes."""
        return 1.0

    @classmethod
    def tie_rule(cls, problem: Problem) -> int:
        """A number for its choice among tied minimizers. Tallies under two rules are never merged."""
        return 0

    @classmethod
    def is_delicate(cls, problem: Problem) -> bool:
        """Whether its answers hang on more digits of K than float64 has."""
        return False

    @abstractmethod
    def minimize(self, weights: Weights, lam: Grid, radius: Grid) -> Optimum:
        """For weights of any sign, and paired values of lam >= 0 and radius >= 0."""

    def fit(self, frequencies: Weights, lam: Grid) -> Optimum:
        """The minimizer with no constraint. It beats f = 0, so lam |f|^2 <= 1."""
        return self.minimize(frequencies, lam, lam**-0.5)

    def supremum(self, discrepancy: Weights, radii: Grid) -> Bracket:
        """sup |sum_c w_c l_c(f)| (G, B) over each ball, for weights that sum to 0, and ascending radii.

        A score reaches `lower`.
        """
        up, down = (self.minimize(sign * discrepancy, jnp.zeros_like(radii), radii) for sign in (1, -1))
        return Bracket(-jnp.minimum(up.upper, down.upper), -jnp.minimum(up.lower, down.lower))

    def fit_and_supremum(
        self, frequencies: Weights, lam: Grid, discrepancy: Weights, radii: Grid
    ) -> tuple[Optimum, Bracket]:
        return self.fit(frequencies, lam), self.supremum(discrepancy, radii)

    def log_patterns(self, radius: float) -> float | None:
        """The log of a number of loss vectors whose convex hull holds those of the ball, if it knows fewer
        than every corner of the loss at every point."""
        return None


class PlainSolver(Solver):
    """A solver that is written for one optimization, and batched by `vmap`."""

    @abstractmethod
    def minimize_one(self, weights: Float[Array, "m 2"], lam: Array, radius: Array) -> Optimum: ...

    def minimize(self, weights: Weights, lam: Grid, radius: Grid) -> Optimum:
        replicates = jax.vmap(self.minimize_one, (-1, None, None), -1)
        return jax.vmap(replicates, (None, 0, 0))(weights, lam, radius)
