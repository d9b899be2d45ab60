"""The JAX settings that our programs need. They hold around each call, so the user's stay as they are."""

import multiprocessing
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import jax
from jax._src.xla_bridge import backends_are_initialized  # JAX has no public way to ask without starting one

from oracle_sim.backend import tuning
from oracle_sim.errors import InputError


def _lost_threads() -> bool:
    """For a worker that imports us after the fork: XLA's threads have names, and none of them is left."""
    if not (multiprocessing.parent_process() and backends_are_initialized()):
        return False
    return len({path.read_text() for path in Path("/proc/self/task").glob("*/comm")}) == 1


# Whether this process was forked from one that had started JAX, and whether it had when it last forked.
_state = {"forked": _lost_threads(), "started": False}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _state.update(started=backends_are_initialized()),
        after_in_child=lambda: _state.update(forked=_state["started"]),
    )


def refuse_forked() -> None:
    if _state["forked"]:
        raise InputError(
            "this process was forked after JAX had started, so its computations would hang. Start the "
            'workers with multiprocessing.get_context("spawn"), or give one call the whole grid: it uses '
            "every core."
        )


@contextmanager
def scope(form: tuning.Tuning = tuning.CPU) -> Iterator[None]:
    """It holds for the current thread alone."""
    refuse_forked()
    with (
        tuning.using(form),
        jax.enable_x64(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.transfer_guard("allow"),
        jax.debug_nans(False),  # tallies hold NaN and infinities on purpose
        jax.debug_infs(False),
    ):
        yield
