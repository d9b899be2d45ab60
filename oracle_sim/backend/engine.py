"""Runs programs on devices: all visible GPUs through `shard_map`, or all CPU cores through threads."""

import os
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from oracle_sim.backend.scope import refuse_forked, scope
from oracle_sim.errors import InputError

Span = tuple[int, int]
Sums = dict[str, np.ndarray]
Tree = TypeVar("Tree")
_GPU_SPEEDUP = 64  # only sizes the calls
_CPU_OPTIONS = {
    # The first pass would drop `lanes.keep` before the compiler fuses, which makes the solvers ten times
    # slower. The second cannot compile a loop in which one is left.
    "xla_disable_hlo_passes": "cse_barrier_expander,small-while-loop-hoisting",
    "xla_cpu_prefer_vector_width": 512,  # where the processor has such registers
}


class Shape(NamedTuple):
    batch: int  # replicates drawn at once, so that each of the sampler's tables is reused while cached
    tile: int  # replicates solved at once, so that the solver's arrays stay cached


# (arguments, start, stop, what it is compiled for) -> sums over the replicates from start to stop
RangeProgram = Callable[[Any, jax.Array, jax.Array, Any], dict[str, jax.Array]]


def _power_of_two(value: float, low: int, high: int) -> int:
    return max(low, min(high, 1 << (max(int(value), 1).bit_length() - 1)))


def _devices(device: str) -> list[Any]:
    refuse_forked()
    if device not in ("auto", "cpu", "gpu", "cuda"):
        raise InputError(f"device={device!r} is unknown. Choose auto, cpu or gpu.")
    # Preallocation would starve a second job on the same card.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        return jax.local_devices(backend=None if device == "auto" else device)
    except (RuntimeError, AssertionError):
        platforms = os.environ.get("JAX_PLATFORMS")
        asked = f"device={device}" + (f" with JAX_PLATFORMS={platforms}" if platforms else "")
        raise InputError(
            f"{asked} asks for a device that JAX cannot find. A GPU needs an NVIDIA driver and the cuda12 or "
            "cuda13 extra; to run without one, set device=cpu and leave JAX_PLATFORMS unset."
        ) from None


def keep_compilations() -> None:
    """Store compiled programs on disk, for later commands and other jobs, unless the user chose a place."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        jax.config.update("jax_compilation_cache_dir", str(home / "oracle_sim"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


@cache
def _jit(function: Callable[..., Any], platform: str) -> Any:
    """Once per process, so that every job of a sweep shares its compilations."""
    return jax.jit(function, compiler_options=_CPU_OPTIONS if platform == "cpu" else None)


@cache
def sharded(program: RangeProgram, mesh: jax.sharding.Mesh, static: Hashable) -> Callable[..., Any]:
    """The program with a span of replicates for each device, and the results stacked."""

    def one_device(arguments: object, spans: jax.Array) -> dict[str, jax.Array]:
        sums = program(arguments, spans[0, 0], spans[0, 1], static)
        return {key: value[None] for key, value in sums.items()}

    each = PartitionSpec("devices")
    return jax.shard_map(
        one_device, mesh=mesh, in_specs=(PartitionSpec(), each), out_specs=each, check_vma=False
    )


class Engine:
    """Float64 is switched on around each call, so the user's own JAX settings stay as they are."""

    def __init__(self, device: str = "auto") -> None:
        self.devices = _devices(device)
        self.platform = self.devices[0].platform
        self.mesh = jax.sharding.Mesh(np.array(self.devices), ("devices",), axis_types=(AxisType.Auto,))
        self.cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        # On a GPU, a second thread keeps the card busy while the first fetches its tally.
        self.threads = -(-self.cores // len(self.devices)) if self.platform == "cpu" else 2

    def __str__(self) -> str:
        if self.platform == "cpu":
            return f"CPU, {self.cores} core{'s' * (self.cores > 1)}"
        return f"{len(self.devices)} x {self.devices[0].device_kind}"

    def put(self, values: Tree) -> Tree:
        """Copy arrays to the first device, for many `call`s."""
        with scope():
            return jax.device_put(values, self.devices[0])

    def call(self, function: Callable[..., Tree], *arguments: object) -> Tree:
        """A module-level `function`, jitted, on the first device. Returns NumPy arrays."""
        with scope():
            return jax.device_get(_jit(function, self.platform)(*self.put(arguments)))

    def shape(self, size: float, seconds: float, searching: bool, work: int, batch_size: int | None) -> Shape:
        """For replicates that each take `size` bytes and `seconds` on a core, in runs of about `work`."""
        if self.platform != "cpu":
            memory = (self.devices[0].memory_stats() or {}).get("bytes_limit", 2**32)
            most = min(memory / (4 * self.threads * size), 2 * _GPU_SPEEDUP / seconds, 2 * work)
            batch = tile = _power_of_two(most, 8, 2**22)
        elif searching:  # many tasks keep the lanes busy, but a signal waits for the call
            batch = tile = _power_of_two(min(8 / seconds, max(work, 256)), 8, 2048)
        else:
            tile = _power_of_two(1.3e6 / size, 32, 1024)
            batch = _power_of_two(min(2**27 / size, max(work, 1024)), tile, 4096)
        if batch_size is not None:
            if batch_size * size > 2**34:
                raise InputError(
                    f"batch_size={batch_size} needs about {batch_size * size / 2**30:,.0f} GB. Lower it, or "
                    "leave it out."
                )
            tile = min(tile, batch_size)
            batch = batch_size - batch_size % tile
        return Shape(batch, tile)

    def span_size(self, shape: Shape, seconds: float, work: int) -> int:
        """Replicates for one call: a tenth of a second's worth, and few enough to share out `work`."""
        speed = 1 if self.platform == "cpu" else _GPU_SPEEDUP
        share = work / (self.threads * len(self.devices))
        return shape.batch * max(1, int(min(0.1 * speed / seconds, share / 4) / shape.batch))

    def over(
        self, program: RangeProgram, arguments: object, static: Hashable, spans: Iterable[Span]
    ) -> Iterator[tuple[Span, Sums]]:
        """Each span with the program's sums over it, in order."""
        compiled = _jit(sharded(program, self.mesh, static), self.platform)
        with scope():
            arguments = jax.device_put(arguments, NamedSharding(self.mesh, PartitionSpec()))

        def run(group: list[Span]) -> list[tuple[Span, Sums]]:
            idle = [(0, 0)] * (len(self.devices) - len(group))
            with scope():
                sums = jax.device_get(compiled(arguments, np.array(group + idle, np.int64)))
            return [(span, {key: x[i] for key, x in sums.items()}) for i, span in enumerate(group)]

        run([])  # compile once, before the threads each would
        pending: deque[Future[list[tuple[Span, Sums]]]] = deque()
        take = partial(islice, iter(spans), len(self.devices))
        pool = ThreadPoolExecutor(self.threads)
        try:
            while group := list(take()):
                pending.append(pool.submit(run, group))
                if len(pending) > 3 * self.threads:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
