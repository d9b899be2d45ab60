"""Which form of the programs is being traced.

The mathematics is written once. The two forms differ in the primitives of `lanes`, `loops` and `passes`, and
in their sizes. Either runs on either device.

- A CPU core works through small tiles that stay in its cache. A barrier there is free, and so is a branch.
- On a GPU a barrier is a round trip through memory, a step a launch, and a branch a wait for the host.
"""

from contextlib import AbstractContextManager
from typing import NamedTuple

import jax

from oracle_sim.errors import InputError


class Tuning(NamedTuple):
    name: str
    fused: bool  # whether the compiler is left to fuse all that it can, with static trip counts
    patterns_at_once: int  # of a catalogue
    lanes: int  # the most searches that advance side by side
    free_lanes: int  # a step of so many takes hardly longer than a step of one


CPU = Tuning("cpu", fused=False, patterns_at_once=64, lanes=64, free_lanes=1)
GPU = Tuning("gpu", fused=True, patterns_at_once=2048, lanes=2**15, free_lanes=2**12)
TUNINGS = {tuning.name: tuning for tuning in (CPU, GPU)}
# It is part of the key under which JAX keeps a trace, so neither form is ever taken for the other.
_current = jax.make_user_context(CPU)


def current() -> Tuning:
    return _current.value


def using(tuning: Tuning) -> AbstractContextManager[object]:
    return _current(tuning)


def chosen(name: object, platform: str) -> Tuning:
    if name not in ("auto", *TUNINGS):
        raise InputError(f"tuning={name!r:.60} is unknown. Choose auto, {' or '.join(TUNINGS)}.")
    return TUNINGS.get(str(name), CPU if platform == "cpu" else GPU)
