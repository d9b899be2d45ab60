"""The multinomial, as a chain of conditional binomials: each link draws one pair from the trials left.

A link's probability is fixed and its trials stay in a narrow window, so alias tables can serve it with
no rejection loop. To keep them in the cache, the trials are split into digits, from coarse to fine,
and the link adds one draw for each.

`jax.random.multinomial` is biased, and its draws depend on the batch's shape, so it is not used.
"""

from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from oracle_sim.backend import alias, bits, loops
from oracle_sim.backend.binomial import binomial
from oracle_sim.backend.lanes import Leaf, keep, put_row
from oracle_sim.checks import Floats
from oracle_sim.sampling.protocol import Draws, Sampler

# Tables are padded to few shapes, so that a sweep over n shares its compilations.
_TABLE_LENGTHS = (2**21, 2**24)
_MOST_DIGITS = 32
_DIGIT_BITS = 14  # a digit's table has about 2^14 entries at most, unless its rows are wider


class Digit(NamedTuple):
    """A table with a row for each of trials = least, least + step, ..., least + last step."""

    least: Leaf
    step_bits: Leaf
    last: Leaf
    offset: Leaf
    width_bits: Leaf
    below: Leaf  # a row starts this far below its mean, or at 0


class Tables(eqx.Module):
    entries: Leaf
    digits: Leaf  # (links, digits, a Digit); one of zeros draws nothing
    depth: Int[Leaf, " links"]  # how many digits each has

    stretches: tuple[tuple[int, int], ...] = eqx.field(static=True)  # see `loops.stretches`

    def draw(self, stream: bits.Stream, p: Array, trials: Array, most: int) -> Array:
        def add_digit(turn: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            drawn, rest = state
            digit = Digit(*keep(self.digits[stream.link, turn]))
            word, low = stream.words(turn), (1 << digit.width_bits) - 1
            row = keep(jnp.clip((rest - digit.least) >> digit.step_bits, 0, digit.last))
            column = word.astype(jnp.int32) & low
            place = keep(digit.offset + (row << digit.width_bits) + column)
            entry = keep(self.entries.at[place].get(mode="promise_in_bounds", wrap_negative_indices=False))
            pick = alias.pick(word, low, column, entry)
            tabulated = digit.least + (row << digit.step_bits)
            start = jnp.maximum((tabulated * p).astype(jnp.int32) - digit.below, 0)
            return drawn + start + pick, rest - tabulated

        drawn, _ = loops.up_to(self.depth[stream.link], most, add_digit, (jnp.zeros_like(trials), trials))
        return jnp.minimum(drawn, trials)  # only binds if the trials left their window, at odds of 2^-64


class Multinomial(Sampler):
    """Links run from the rarest pair up, so that no probability exceeds 1/2. Without `tables`, each
    link is drawn by rejection."""

    key: Leaf
    n: Leaf
    pair: Int[Leaf, " 2*m"]  # the pair that each link fills; the last takes what is left
    p: Float[Leaf, " 2*m"]
    tables: Tables | None

    def draw(self, index: Array) -> Draws:
        def one_link(most: int, link: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            counts, trials = state
            stream, p = bits.Stream(self.key, index, link), keep(self.p[link])
            if self.tables is None:
                drawn = binomial(stream, trials.astype(float), p, 1 - p).astype(jnp.int32)
            else:
                drawn = self.tables.draw(stream, p, trials, most)
            drawn = keep(jnp.where(p < 1, drawn, trials))
            return put_row(counts, self.pair[link], drawn), trials - drawn

        links, start = len(self.pair), 0
        state = jnp.zeros((links, len(index)), jnp.int32), jnp.full(len(index), self.n, jnp.int32)
        for stop, most in self.tables.stretches if self.tables else [(links, 0)]:
            state, start = loops.times(start, stop, partial(one_link, most), state), stop
        return Draws(state[0].reshape(-1, 2, len(index)), None)


def _lay_out(n: int, p: Floats, used: Floats) -> tuple[np.ndarray, alias.Ints, int]:
    """The digits of links of probability `p` that follow pairs of mass `used`, and their total entries."""
    fewest, most = alias.window(np.full(len(p), n), used)
    least, spread = n - most, most - fewest
    digits, depth = np.zeros((len(p), _MOST_DIGITS, len(Digit._fields)), np.int32), np.zeros(len(p), np.int64)
    small = np.clip(2**20 // len(p), 2**9, 2**_DIGIT_BITS)  # a table this small is not worth a second draw
    links, end = np.arange(len(p)), 0
    while len(links) and end <= _TABLE_LENGTHS[-1]:
        top = least + spread
        low, high = alias.window(top, p[links])
        width_bits = np.ceil(np.log2(high - low + 3)).astype(np.int64)  # one spare value on each side
        # Widths grow as the root of the trials, so this step about balances a digit against the next.
        balanced = np.rint(0.4 * np.log2((spread + 1) * np.sqrt(top + 1)))
        needed = np.ceil(np.log2(spread + 1)) - np.maximum(_DIGIT_BITS - width_bits, 1)
        step_bits = np.where(
            (spread < 2) | ((spread + 1) << width_bits <= small), 0, np.maximum(balanced, needed)
        )
        step_bits = np.minimum(step_bits, np.log2(np.maximum(spread, 1))).astype(np.int64)
        sizes = ((spread >> step_bits) + 1) << width_bits
        offset, below = end + np.cumsum(sizes) - sizes, (top * p[links]).astype(np.int64) - low + 1
        digit = Digit(least, step_bits, spread >> step_bits, offset, width_bits, below)
        digits[links, depth[links]] = np.column_stack(digit)
        depth[links] += 1
        end += int(sizes.sum())
        links, spread = links[step_bits > 0], (1 << step_bits[step_bits > 0]) - 1
        least = np.zeros_like(spread)
    return digits, depth, end


def _tabulate(n: int, p: Floats, used: Floats, like_n: int) -> Tables | None:
    digits, depth, size = _lay_out(n, p, used)
    if size > _TABLE_LENGTHS[-1]:
        return None
    link, turn = np.nonzero(np.arange(_MOST_DIGITS) < depth[:, None])
    owner = np.repeat(np.arange(len(link)), Digit(*digits[link, turn].T).last + 1)
    row = np.arange(len(owner)) - np.searchsorted(owner, owner)
    digit, chance = Digit(*digits[link, turn][owner].T), p[link[owner]]
    trials = digit.least + (row << digit.step_bits)
    start = np.maximum((trials * chance).astype(np.int64) - digit.below, 0)
    entries = np.zeros(min(length for length in _TABLE_LENGTHS if length >= size), np.uint64)
    alias.fill(
        entries, digit.offset + (row << digit.width_bits), 1 << digit.width_bits, trials, chance, start
    )
    passes = np.maximum(depth, _lay_out(like_n, p, used)[1]) if like_n > n else depth
    # The last link draws nothing.
    stretches = loops.stretches(np.append(passes, 0), _MOST_DIGITS)
    return Tables(entries, np.pad(digits, [(0, 1), (0, 0), (0, 0)]), np.append(depth, 0), stretches)


def multinomial(probabilities: Floats, n: int, seed: int, like_n: int = 0) -> Multinomial:
    pair = np.argsort(probabilities.ravel(), kind="stable")
    mass = probabilities.ravel()[pair]
    p = (mass / np.cumsum(mass[::-1])[::-1])[:-1]
    tables = _tabulate(n, p, np.append(0, np.cumsum(mass[:-2])), like_n)
    return Multinomial(bits.root_key(seed, n), np.int32(n), pair, np.append(p, 1.0), tables)
