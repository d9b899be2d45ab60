"""Bounds that read the sample. T(w) is the supremum over the ball of |sum_c w_c l_c(f)|.

Where it is bracketed, epsilon takes the upper value.
"""

import math
from dataclasses import dataclass

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from oracle_sim import checks
from oracle_sim.backend import loops
from oracle_sim.backend.binomial import binomial, stirling_error
from oracle_sim.backend.bits import Stream
from oracle_sim.backend.lanes import fold, greater, keep, lesser
from oracle_sim.bounds import resampling
from oracle_sim.bounds.protocol import FromSample, Rule
from oracle_sim.estimators import Samples
from oracle_sim.problem import Problem
from oracle_sim.solvers.protocol import Grid, Solver
from oracle_sim.theorem import Computed


def _size(samples: Samples) -> Array:
    return samples.counts[..., 0].sum().astype(float)


def _walk(steps: Array) -> Array:
    """A simple random walk's mean distance from its start: 2h C(2h, h) / 4^h, for h = ceil(steps / 2)."""
    h = jnp.ceil(steps / 2).clip(1)
    return jnp.where(
        steps > 0, 2 * jnp.sqrt(h / math.pi) * jnp.exp(stirling_error(2 * h) - 2 * stirling_error(h)), 0.0
    )


class _Signs(Rule):
    draws: int = eqx.field(static=True)  # none if the ball holds every pattern of signs

    def _complexity(self, solver: Solver, samples: Samples, radii: Grid) -> Array:
        n, counts = _size(samples), samples.counts.astype(float)
        if not self.draws:
            return jnp.tile(fold(_walk(counts[:, 0] + counts[:, 1])) / (2 * n), (len(radii), 1))
        stream, pairs = samples.stream.fork("signs"), 2 * len(counts)

        def add(number: Array, total: Array) -> Array:
            link = number * pairs + jnp.arange(pairs).reshape(-1, 2, 1)
            heads = binomial(stream._replace(link=link), counts, jnp.ones(()), jnp.ones(()))
            weights = keep(jnp.where(samples.frequencies > 0, (2 * heads - counts) / n, 0.0))
            lowest = solver.minimize(weights, jnp.zeros_like(radii), radii).lower
            return total - lowest + weights.sum(axis=(0, 1)) / 2  # the losses are centred at 1/2

        return lax.fori_loop(0, self.draws, add, jnp.zeros((len(radii), counts.shape[-1]))) / self.draws

    def by_ball(self, solver: Solver, samples: Samples, radii: Grid) -> Array:
        confidence = 3 * jnp.sqrt((math.log(4) - np.log(self.deltas)) / (2 * _size(samples)))
        return 2 * self._complexity(solver, samples, radii)[:, None] + confidence[:, None]


@dataclass(frozen=True)
class EmpiricalRademacher(FromSample):
    """2 Rad + 3 sqrt(ln(4 / delta) / 2n), with Rad = E sup (1/n) sum_i sigma_i l_f(z_i).

    Without a closed form, Rad is a mean over `draws` of sigma. The last term pays for that: with the losses
    centred, one observation and all its signs together move the mean by at most 1/n, as the proof needs.
    """

    draws: int = 16
    guarantee, source = "finite_sample", "Mohri et al., Theorem 3.3"

    def __post_init__(self) -> None:
        vars(self).update(draws=checks.whole("draws", self.draws, 1, 10_000))

    @property
    def label(self) -> str:
        return "empirical_rademacher" + f"({self.draws})" * (self != EmpiricalRademacher())

    def _draws(self, problem: Problem) -> int:
        return 0 if problem.loss.ignores_scale and problem.rank == problem.m else self.draws

    def cost(self, problem: Problem, n: int) -> tuple[int, float]:
        return self._draws(problem), 1e-7 * problem.m * self._draws(problem)

    def prepare(self, problem: Problem, deltas: tuple[float, ...], computed: Computed) -> Rule:
        return _Signs(deltas, self._draws(problem))


class _Resamples(Rule):
    resampler: resampling.Resampler
    resamples: int = eqx.field(static=True)

    def by_ball(self, solver: Solver, samples: Samples, radii: Grid) -> Array:
        n, stream, lanes = _size(samples), samples.stream.fork("bootstrap"), self.resampler.lanes
        # The wanted order statistics, counted from the largest. The 0th is 1, which no deviation exceeds.
        places = [min(math.floor((self.resamples + 1) * x + 1e-9), self.resamples) for x in self.deltas]
        live = samples.frequencies.any(axis=(0, 1))
        # A replicate that only pads gets all its mass on one pair, and so nothing to draw or to search.
        counts = samples.counts.reshape(-1, len(live)).T.astype(jnp.int32)
        idle = jnp.zeros(counts.shape[1], jnp.int32).at[0].set(n.astype(jnp.int32))
        rows = stream.replicate, jnp.where(live[:, None], counts, idle)

        def deviations(excess: Array) -> Array:
            return solver.supremum(excess.reshape(-1, 2, excess.shape[-1]) * keep(-1 / n), radii).upper

        def one_block(block: Array, largest: Array) -> Array:
            def draw(scratch: Array | None, row: tuple[Array, Array]) -> tuple[Array | None, Array]:
                return self.resampler.excess(Stream(stream.key, row[0], block), row[1], n, scratch)

            found = keep(loops.spread(draw, deviations, self.resampler.scratch(), rows).T)

            def insert(lane: Array, largest: Array) -> Array:
                return jnp.concatenate([largest[:1], greater(largest[1:], lesser(largest[:-1], found[lane]))])

            return lax.fori_loop(0, jnp.minimum(self.resamples - block * lanes, lanes), insert, largest)

        start = jnp.zeros((max(places) + 1, len(radii), len(live))).at[0].set(1)
        largest = lax.fori_loop(0, -(-self.resamples // lanes), one_block, start)
        return largest[np.array(places)].swapaxes(0, 1)


@dataclass(frozen=True)
class Bootstrap(FromSample):
    """The ceil((B + 1)(1 - delta))-th smallest T(Pn* - Pn) of B `resamples`, or 1 if that is past B."""

    resamples: int = 199
    guarantee, source = "asymptotic", "Giné and Zinn 1990"

    def __post_init__(self) -> None:
        vars(self).update(resamples=checks.whole("resamples", self.resamples, 1, 10_000))

    @property
    def label(self) -> str:
        return "bootstrap" + f"({self.resamples})" * (self != Bootstrap())

    def cost(self, problem: Problem, n: int) -> tuple[int, float]:
        return self.resamples, self.resamples * resampling.seconds(problem.distribution.probabilities, n)

    def prepare(self, problem: Problem, deltas: tuple[float, ...], computed: Computed) -> Rule:
        return _Resamples(deltas, resampling.resampler(2 * problem.m, self.resamples), self.resamples)
