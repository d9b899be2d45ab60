"""Every possible sample once, with its probability: replicate i is the i-th composition of n."""

import math

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from oracle_sim.backend import loops
from oracle_sim.backend.binomial import stirling_error
from oracle_sim.backend.lanes import Leaf, fold, keep, put_row
from oracle_sim.checks import Floats
from oracle_sim.errors import InputError
from oracle_sim.sampling.protocol import Draws, Sampler

MAX_OUTCOMES = 10**9


def log10_outcomes(probabilities: Floats, n: int) -> float:
    k = int(np.count_nonzero(probabilities))
    return (math.lgamma(n + k) - math.lgamma(k) - math.lgamma(n + 1)) / math.log(10)


def count_outcomes(probabilities: Floats, n: int) -> int:
    """How many samples of size n there are. Refuses past the limit."""
    k, digits = int(np.count_nonzero(probabilities)), log10_outcomes(probabilities, n)
    if digits > 12 or math.comb(n + k - 1, k - 1) > MAX_OUTCOMES:
        raise InputError(
            f"method=exact at n={n} has about 10^{digits:.1f} outcomes over {k} pairs (x, y), past the "
            f"limit of {MAX_OUTCOMES:,}. Lower n, or use method=monte_carlo or method=rare_event."
        )
    return math.comb(n + k - 1, k - 1)


def _log_poisson(x: Array, mean: Array) -> Array:
    """In the saddle-point form, which keeps its digits where log x! has none left."""
    away = x * jnp.log1p((x - mean) / mean) - (x - mean)
    return jnp.where(x > 0, -away - stirling_error(x) - jnp.log(2 * math.pi * x) / 2, -mean)


class Exhaustive(Sampler):
    n: Leaf
    pair: Int[Leaf, " k"]  # the pairs of positive probability
    mean: Float[Leaf, " k"]  # their expected counts
    ways: Leaf  # (k - 1, > n) ways[i, t]: how many ways the pairs after the i-th can hold fewer than t
    m: int = eqx.field(static=True)
    deep: bool = eqx.field(static=True)  # whether the probability of some sample underflows

    def draw(self, index: Array) -> Draws:
        def one_pair(i: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            counts, trials, rank = state
            ways = keep(self.ways[i])
            rest = keep(loops.search(ways, rank, "right") - 1)
            return put_row(counts, i, trials - rest), rest, rank - ways[rest]

        k = len(self.pair)
        counts, trials = jnp.zeros((k, len(index)), jnp.int32), jnp.full(len(index), self.n, jnp.int32)
        if k > 2:
            counts, trials, index = loops.times(0, k - 2, one_pair, (counts, trials, index))
        last = index.astype(jnp.int32) if k > 1 else trials  # two pairs need no table, however large n is
        counts = keep(counts.at[max(k - 2, 0)].set(trials - last).at[-1].set(last))
        # Independent Poisson counts, given their total, are multinomial.
        total = self.n.astype(float)
        log_poisson = fold(keep(_log_poisson(counts.astype(float), self.mean[:, None])))
        log_weight = log_poisson - _log_poisson(total, total)
        spread = jnp.zeros((2 * self.m, len(index)), jnp.int32).at[self.pair].set(counts)
        return Draws(spread.reshape(self.m, 2, -1), jnp.exp(log_weight), log_weight if self.deep else None)


def exhaustive(probabilities: Floats, n: int) -> Exhaustive:
    pair = np.flatnonzero(probabilities)
    length = 1 << max(n, 15).bit_length() if len(pair) > 2 else 1
    ways = np.full((len(pair) - 1, length), np.iinfo(np.int64).max)
    fewer = np.arange(min(n + 1, length))  # the last pair alone has one way to hold each total
    for row in ways[-2::-1]:
        row[: n + 1] = fewer = np.cumsum(fewer)
    mass = probabilities.ravel()[pair]
    return Exhaustive(np.int32(n), pair, n * mass, ways, len(probabilities), n * math.log(mass.min()) < -650)
