"""Exact resamples of one sample, side by side in the lanes.

Independent Poisson counts, whose means are the sample's counts, are a resample given that they sum to n. So
an attempt draws them for every pair but the largest, which takes the k that are left, and is accepted with
probability P(k) / P(mode) under that pair's own Poisson law. A share of about sqrt(largest count / n) is
accepted. The means are whole numbers, so one set of tables serves every sample, and the pairs that a sample
missed cost nothing.

Past the tables, or where too few attempts might be accepted, a resample is a chain of conditional binomials.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Int

from oracle_sim.backend import loops, poisson
from oracle_sim.backend.binomial import binomial
from oracle_sim.backend.bits import Stream
from oracle_sim.backend.lanes import Leaf, fold, keep, put_row
from oracle_sim.checks import Floats

_CHUNK = 8  # parts that are drawn at once
_VECTOR, _MOST_LANES, _MOST_COUNTS = 16, 208, 2**21
_ATTEMPTS_A_LANE = 1.85  # one round then fills the lanes if the largest pair has a third of the sample
_MOST_SEEN = 4096  # pairs in a sample. If their counts are equal, about 1 attempt in 64 is accepted.


class _Parts(NamedTuple):
    """A sample: its largest pair, and the others cut into counts that the tables hold. Zeros pad them."""

    mass: Int[Array, "chunks chunk"]
    pair: Int[Array, "chunks chunk"]
    size: Array
    largest: Array
    n: Array


class _Drawn(NamedTuple):
    scratch: Int[Array, "chunks chunk attempts"] | None
    excess: Int[Array, "pairs lanes"]  # over the sample's counts, before the largest pair's draw is added
    left: Int[Array, " lanes"]  # for the largest pair


def _range(size: int) -> Array:
    return jnp.arange(size, dtype=jnp.int32)


def _row(rows: Array, index: Array) -> Array:
    return lax.dynamic_index_in_dim(rows, index, keepdims=False, allow_negative_indices=False)


def _added(rows: Array, index: Array, more: Array) -> Array:
    return rows.at[index].add(more, mode="promise_in_bounds", wrap_negative_indices=False)


def _listed(wanted: Array, start: Array | int, size: int) -> tuple[Array, Array]:
    """The indices of the `wanted`, from place `start` among `size` zeros, and where they would end."""
    ends = keep(start + jnp.cumsum(wanted, dtype=jnp.int32))
    place = keep(jnp.where(wanted, jnp.minimum(ends - 1, size), size))  # a spare place saves a branch
    return _added(jnp.zeros(size + 1, jnp.int32), place, _range(len(wanted)))[:-1], ends[-1]


def _attempts(lanes: int) -> int:
    """In one round."""
    return max(int(_ATTEMPTS_A_LANE * lanes / _VECTOR), 2) * _VECTOR


def _chunks(pairs: Leaf, n: Leaf, least: Callable[[Leaf, Leaf], Leaf] = min) -> Leaf:
    """That hold the parts of any sample of n on so many pairs."""
    return -(-(pairs + least(pairs, n // poisson.STEP)) // _CHUNK)


def _by_poisson(law: poisson.Poisson, stream: Stream, parts: _Parts, drawn: _Drawn) -> _Drawn:
    (pairs, lanes), chunks = drawn.excess.shape, -(-parts.size // _CHUNK)
    attempts, most = _attempts(lanes), _chunks(jnp.minimum(pairs, parts.n), parts.n, jnp.minimum)

    def counts_of(chunk: Array, turn: Array) -> Array:
        link = stream.link + 1 + chunk * _CHUNK + _range(_CHUNK)[:, None]
        return keep(law.draw(stream._replace(link=link).words(turn), _row(parts.mass, chunk)))

    def one_round(state: tuple[Array, Array, _Drawn]) -> tuple[Array, Array, _Drawn]:
        first, filled, drawn = state
        turn = first + _range(attempts)

        def attempt(chunk: Array, state: tuple[Array | None, Array]) -> tuple[Array | None, Array]:
            (scratch, left), counts = state, counts_of(chunk, turn)
            return None if scratch is None else put_row(scratch, chunk, counts), left - fold(counts)

        scratch, left = loops.up_to(chunks, most, attempt, (drawn.scratch, jnp.full(attempts, parts.n)))
        accepted = keep(stream.uniform(turn) < law.against_mode(left, parts.largest))
        source, end = keep(_listed(accepted, filled, lanes))
        fresh = keep((filled <= _range(lanes)) & (_range(lanes) < end))

        def take(chunk: Array, excess: Array) -> Array:
            if scratch is None:
                counts = counts_of(chunk, first + source)
            else:
                place = (chunk * _CHUNK + _range(_CHUNK)[:, None]) * attempts + source
                counts = keep(poisson.look_up(scratch.ravel(), place))
            return _added(excess, _row(parts.pair, chunk), keep(jnp.where(fresh, counts, 0)))

        excess = loops.up_to(chunks, most, take, drawn.excess)
        left = jnp.where(fresh, poisson.look_up(left, source), drawn.left)
        return first + attempts, end, _Drawn(scratch, excess, left)

    return lax.while_loop(lambda state: state[1] < lanes, one_round, (jnp.int32(0), jnp.int32(0), drawn))[2]


def _by_chain(stream: Stream, parts: _Parts, drawn: _Drawn) -> _Drawn:
    lanes = len(drawn.left)

    def one_link(part: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (excess, left, later), own = state, parts.mass.ravel()[part]
        links = stream._replace(link=(stream.link + part) * lanes + _range(lanes))
        counts = binomial(links, *(x.astype(float) for x in (left, own, later - own))).astype(jnp.int32)
        return _added(excess, parts.pair.ravel()[part], counts), left - counts, later - own

    excess, left, _ = loops.up_to(parts.size, parts.mass.size, one_link, (drawn.excess, drawn.left, parts.n))
    return _Drawn(drawn.scratch, excess, left)


def _most_tabulated(pairs: int) -> int:
    """The largest n that is resampled from the tables."""
    return poisson.MOST if pairs <= _MOST_SEEN else _MOST_SEEN


class Resampler(eqx.Module):
    """Draws the resamples of one sample in blocks."""

    law: poisson.Poisson
    pairs: int = eqx.field(static=True)
    lanes: int = eqx.field(static=True)  # resamples in a block

    def scratch(self) -> Int[Array, "chunks chunk attempts"] | None:
        """Room for a round of attempts. It is handed on, since clearing it would cost more than the draws."""
        chunks = _chunks(min(self.pairs, _MOST_SEEN), _most_tabulated(self.pairs))
        return loops.scratch((chunks, _CHUNK, _attempts(self.lanes)), jnp.int32)

    def _cut(self, counts: Array, top: Array, n: Array) -> _Parts:
        others = jnp.where(_range(self.pairs) == top, 0, counts)
        room = _chunks(self.pairs, _most_tabulated(self.pairs)) * _CHUNK
        low = jnp.where(n <= _most_tabulated(self.pairs), others % poisson.STEP, others)
        both = keep(jnp.concatenate([low, others - low]))
        place, size = _listed(both > 0, 0, room)
        mass, pair = jnp.where(_range(room) < size, poisson.look_up(both, place), 0), place % self.pairs
        return keep(_Parts(mass.reshape(-1, _CHUNK), pair.reshape(-1, _CHUNK), size, counts[top], n))

    def excess(
        self, stream: Stream, counts: Int[Array, " pairs"], n: Array, scratch: Array | None
    ) -> tuple[Array | None, Int[Array, "pairs lanes"]]:
        """The scratch, and the counts of block `stream.link` of one replicate's resamples, less `counts`."""
        top, n = jnp.argmax(counts), n.astype(jnp.int32)
        parts = self._cut(counts, top, n)
        stream = stream._replace(link=stream.link * (parts.mass.size + 1))

        def by(method: Callable[[Stream, _Parts, _Drawn], _Drawn], scratch: Array | None) -> _Drawn:
            start = jnp.broadcast_to(-counts[:, None], (self.pairs, self.lanes))
            return method(stream, parts, _Drawn(scratch, start, jnp.full(self.lanes, n)))

        tabulated, chained = partial(by, partial(_by_poisson, self.law)), partial(by, _by_chain)
        drawn = lax.cond(n <= _most_tabulated(self.pairs), tabulated, chained, scratch)
        return drawn.scratch, _added(drawn.excess, top, drawn.left)


def resampler(pairs: int, resamples: int) -> Resampler:
    lanes = min(math.ceil(resamples / _VECTOR) * _VECTOR, _MOST_LANES, max(_MOST_COUNTS // pairs, 1))
    return Resampler(poisson.tables(), pairs, lanes)


def seconds(probabilities: Floats, n: int) -> float:
    """Roughly, for one resample on one CPU core."""
    if n > _most_tabulated(probabilities.size):
        return 8e-8 * probabilities.size
    seen = (1 - (1 - probabilities) ** n).sum()
    rounds = math.ceil(1 / (_ATTEMPTS_A_LANE * math.sqrt(max(probabilities.max(), 1 / n))))
    return float(1e-10 * probabilities.size + rounds * (3e-8 + 2.2e-9 * seen))
