"""The samples of a run, as one array of counts on the host."""

import math
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Int
from numpy.typing import NDArray

from oracle_sim import checks
from oracle_sim.backend import tuning
from oracle_sim.backend.engine import Engine
from oracle_sim.backend.lanes import keep, put_row
from oracle_sim.problem.distribution import Distribution
from oracle_sim.sampling.multinomial import Multinomial, multinomial
from oracle_sim.simulation import settings
from oracle_sim.simulation.replicates import fits_in_memory

_COUNTS_IN_A_CALL = 2**20  # enough to hide the cost of a call, and few enough to stay in the cache


def _shape(pairs: int) -> tuple[int, int]:
    """Of one call: its batches, and the replicates in each."""
    if tuning.current().fused:
        return 1, max(16 * _COUNTS_IN_A_CALL // pairs, 1)
    batch = 4096 if pairs <= 512 else 64
    return max(_COUNTS_IN_A_CALL // (pairs * batch), 1), batch


def _counts(sampler: Multinomial, first: Array, wanted: Array) -> Int[Array, "replicates pairs"]:
    """From replicate `first` on. Batches past the `wanted` replicates are left at 0."""
    pairs = len(sampler.pair)
    batches, batch = _shape(pairs)

    def one_batch(number: Array, counts: Array) -> Array:
        drawn = keep(sampler.draw(keep(first + number * batch + jnp.arange(batch))).counts)
        return put_row(counts, number, drawn.reshape(pairs, batch).T)

    empty = jnp.zeros((batches, batch, pairs), jnp.int32)
    return lax.fori_loop(0, -(-wanted // batch), one_batch, empty).reshape(-1, pairs)


def sample(
    distribution: Distribution,
    n: int,
    replicates: int,
    seed: int = 0,
    *,
    start: int = 0,
    device: str = "auto",
) -> NDArray[np.int64]:
    """The counts (replicates, m, 2) that `simulate` draws, from replicate `start` on."""
    replicates, m = checks.whole("replicates", replicates, 1, settings.MAX_REPLICATES), distribution.m
    fits_in_memory(replicates, 2 * m)
    start = checks.whole("start", start, 0, 2**62)
    n, seed = settings.sample_size(n), settings.seed(seed)
    with (engine := Engine(device, brief=True)).scope():
        sampler = engine.put(multinomial(distribution.probabilities, n, seed))
        step = math.prod(_shape(2 * m))
    counts = np.empty((replicates, 2 * m), np.int64)

    def fill(at: int) -> None:
        own = counts[at : at + step]
        own[:] = engine.call(_counts, sampler, np.int64(start + at), np.int64(len(own)))[: len(own)]

    with ThreadPoolExecutor(engine.threads) as pool:
        list(pool.map(fill, range(0, replicates, step)))
    return counts.reshape(replicates, m, 2)
