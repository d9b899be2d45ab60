"""Runs programs on devices: all visible GPUs through `shard_map`, or all CPU cores through threads."""

import math
import re
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from oracle_sim.backend import batches, compiling, devices, tuning
from oracle_sim.backend.batches import Span, Work
from oracle_sim.backend.passes import Arrays, Shape
from oracle_sim.backend.scope import scope
from oracle_sim.errors import InputError

Tree = TypeVar("Tree")
Sums = dict[str, np.ndarray]
# (arguments, spans (shape.spans, 2), shape, what else it is compiled for) -> arrays with a row for each span
SpanProgram = Callable[[Any, jax.Array, Shape, Any], Arrays]
_FEWEST = 8  # replicates in a batch, unless memory does run out
_CPU_MEMORY = 2**30  # for each core
_ENOUGH = 2**33  # bytes in a call. More would be no faster.


@jax.tree_util.register_static
class _Layout(tuple[tuple[str, tuple[int, ...]], ...]):
    """The name and shape of each array."""


class _Packed(NamedTuple):
    """Arrays side by side in one, since each transfer from a card has a cost of its own."""

    rows: jax.Array  # one for each span
    layout: _Layout

    @classmethod
    def of(cls, arrays: Arrays) -> "_Packed":
        rows = jnp.concatenate([x.reshape(len(x), x[0].size) for x in arrays.values()], axis=1)
        return cls(rows, _Layout((key, x.shape[1:]) for key, x in arrays.items()))

    def unpacked(self) -> Iterator[Sums]:
        ends = list(accumulate((math.prod(shape) for _, shape in self.layout), initial=0))
        for row in np.asarray(self.rows):
            pieces = zip(self.layout, pairwise(ends), strict=True)
            yield {key: row[start:stop].reshape(shape) for (key, shape), (start, stop) in pieces}


def sharded(
    program: SpanProgram, *values: Any, mesh: jax.sharding.Mesh, shape: Shape, static: Hashable
) -> _Packed:
    """The program on its arguments and spans, with the spans shared out over the devices."""

    def one_device(arguments: object, spans: jax.Array) -> _Packed:
        return _Packed.of(program(arguments, spans, shape, static))

    each = PartitionSpec("devices")
    return jax.shard_map(
        one_device, mesh=mesh, in_specs=(PartitionSpec(), each), out_specs=each, check_vma=False
    )(*values)


class Engine:
    """Our JAX settings are switched on around each call, so the user's own stay as they are."""

    def __init__(self, device: str = "auto", form: str = "auto", brief: bool = False) -> None:
        """Left to `auto`, work that is too `brief` to repay a card's compilation stays on the CPU."""
        self.devices = devices.find(device)
        self.started_card = self.devices[0].platform != "cpu"
        if brief and device == form == "auto":
            self.devices = devices.host() or self.devices
        self.platform = self.devices[0].platform
        self.tuning = tuning.chosen(form, self.platform)
        self.mesh = jax.sharding.Mesh(np.array(self.devices), ("devices",), axis_types=(AxisType.Auto,))
        self.cores = len(devices.cores())
        # On a GPU, a second thread keeps the card busy while the first fetches its tally.
        self.threads = -(-self.cores // len(self.devices)) if self.platform == "cpu" else 2
        # Bytes for one call on one device.
        limit = (self.devices[0].memory_stats() or {}).get("bytes_limit")
        self.memory = 0.8 * limit / self.threads if limit else _CPU_MEMORY

    def __str__(self) -> str:
        if self.platform == "cpu":
            return f"CPU, {self.cores} core{'s' * (self.cores > 1)}"
        return f"{len(self.devices)} x {self.devices[0].device_kind}"

    def scope(self) -> AbstractContextManager[None]:
        return scope(self.tuning)

    def put(self, values: Tree) -> Tree:
        """Copy arrays to the first device, for many `call`s."""
        with self.scope():
            return jax.device_put(values, self.devices[0])

    def call(self, function: Callable[..., Tree], *arguments: object) -> Tree:
        """A module-level `function`, compiled, on the first device. Returns NumPy arrays."""
        with self.scope():
            arguments = self.put(arguments)
            return jax.device_get(compiling.compiled(function, self.tuning, *arguments)(*arguments))

    def _fitted(
        self, program: SpanProgram, arguments: object, static: Hashable, work: Work, most: float
    ) -> "_Fitted":
        """The program, compiled for the largest shape that its own analysis says will fit."""
        most, count = max(1, int(min(min(self.memory, _ENOUGH) / work.bytes, most))), len(self.devices)
        while True:
            if self.tuning.fused:
                shape, length = batches.packed(work, most, count, self.platform != "cpu")
            else:
                shape, length = batches.tiled(work, most, count * self.threads)
            function = compiling.bound(sharded, program, mesh=self.mesh, shape=shape, static=static)
            compiled = compiling.compiled(
                function, self.tuning, arguments, jax.ShapeDtypeStruct((count * shape.spans, 2), np.int64)
            )
            needed = compiled.bytes
            lanes = shape.spans * shape.batch
            if needed <= self.memory or lanes <= _FEWEST:  # what is left then is the tally itself
                return _Fitted(compiled, shape, length)
            most = max(_FEWEST, int(0.9 * lanes * self.memory / needed))

    def _calls(
        self, fitted: "_Fitted", arguments: object, gaps: Sequence[Span]
    ) -> Iterator[tuple[Span, Sums]]:
        at_once, length = len(self.devices) * fitted.shape.spans, fitted.length

        def run(group: list[Span]) -> list[tuple[Span, Sums]]:
            idle = [(0, 0)] * (at_once - len(group))
            with self.scope():
                packed = fitted.compiled(arguments, np.array(group + idle, np.int64))
                return list(zip(group, packed.unpacked(), strict=False))

        spans = ((at, min(at + length, stop)) for start, stop in gaps for at in range(start, stop, length))
        pending: deque[Future[list[tuple[Span, Sums]]]] = deque()
        # Calls run ahead while the host merges and saves. A GPU's are short, so more of them must.
        ahead = max(3 * self.threads, 64 // at_once * (self.platform != "cpu"))
        pool = ThreadPoolExecutor(self.threads)
        try:
            while group := list(islice(spans, at_once)):
                pending.append(pool.submit(run, group))
                if len(pending) > ahead:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def over(
        self, program: SpanProgram, arguments: object, static: Hashable, work: Work
    ) -> Iterator[tuple[Span, Sums]]:
        """Spans that fill the gaps, in order, each with the program's sums over it."""
        with self.scope():
            arguments = jax.device_put(arguments, NamedSharding(self.mesh, PartitionSpec()))
        done, most = 0, math.inf
        while gaps := [(max(start, done), stop) for start, stop in work.gaps if stop > done]:
            fitted = self._fitted(program, arguments, static, work._replace(gaps=gaps), most)
            try:
                for span, sums in self._calls(fitted, arguments, gaps):
                    yield span, sums
                    done = span[1]
            except jax.errors.JaxRuntimeError as error:
                if not re.search("RESOURCE_EXHAUSTED|[Oo]ut of memory", str(error)):
                    raise
                lanes = fitted.shape.spans * fitted.shape.batch
                if lanes == 1:
                    raise InputError(
                        f"{self} has no memory left for one replicate. Free some, or use fewer cells."
                    ) from error
                most = lanes // 2


class _Fitted(NamedTuple):
    compiled: compiling.Compiled
    shape: Shape
    length: int  # of a span
