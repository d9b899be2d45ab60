"""Carries out a request: which blocks are left, computing them, and saving them as they finish."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from oracle_sim import checks
from oracle_sim.backend.engine import Engine, Span
from oracle_sim.errors import InputError
from oracle_sim.results import result
from oracle_sim.results.plan import Block, Plan, deviation_radius
from oracle_sim.results.result import Result
from oracle_sim.simulation.preparation import Workbench
from oracle_sim.simulation.request import Request
from oracle_sim.statistics import tally
from oracle_sim.statistics.tally import Tally
from oracle_sim.store import folder as storage

# Told how many more replicates were computed, and how many more were found already stored.
Progress = Callable[[int, int], None]


class Execution:
    def __init__(self, request: Request, device: str, batch_size: int | None, folder: Path | None) -> None:
        if request.shards > 1 and folder is None:
            raise InputError(f"shards={request.shards} needs a folder to merge in. Set out.")
        self.request, self.folder, self.engine = request, folder, Engine(device)
        self.batch_size = None if batch_size is None else checks.whole("batch_size", batch_size, 1, 2**26)
        self._stored = storage.stored_plan(folder, request.identity) if folder else None
        largest = max(deviation_radius(cell.lam, cell.R) for cells in request.grid.values() for cell in cells)
        self.bench = Workbench(
            request.problem, request.choice.name, largest, request.node_budget, self.engine
        )
        self._arguments: dict[int, Any] = {}
        self.damaged = 0  # block files that `run` could not read

    def _bytes_each(self, cells: int) -> float:
        """The working memory of one replicate."""
        return self.request.choice.bytes + 16 * self.request.problem.distribution.m + 96 * cells

    @property
    def memory(self) -> float:
        """A rough size in bytes of all the arrays held at once, besides Python's and JAX's own."""
        cells = max(len(cells) for _, cells in self.request.groups())
        each = self._bytes_each(cells)
        return 2**25 + self.engine.threads * (min(4096 * each, 2**27) + 4 * 47_000 * cells)

    def plan(self) -> Plan:
        request = self.request
        if self._stored is None:
            return self.bench.plan(request)
        changeable = ("replicates", "precision", "confidence", "shards")
        return replace(self._stored, **{name: getattr(request, name) for name in changeable})

    def arguments(self, plan: Plan, number: int) -> Any:
        """The kernel's sampler, solver and cells for a part. One part's tables are held at a time."""
        if number not in self._arguments:
            part = plan.parts[number]
            sampler = self.bench.sampler(plan.method, part.n, part.S[0], plan.seed)
            self._arguments = {number: (sampler, self.bench.solver, self.bench.cells(part))}
        return self._arguments[number]

    def tallies(self, plan: Plan, number: int, gaps: list[Span]) -> Iterator[tuple[Span, Tally]]:
        """The tallies of spans that fill the gaps, in order."""
        if not gaps:
            return
        part, work = plan.parts[number], sum(stop - start for start, stop in gaps)
        seconds, searching = self.request.seconds_each(part.cells), self.bench.solver.brackets
        # A call never crosses a stored block's end, so a batch need not be longer than most blocks.
        usual = plan.total(part) // (16 if self.folder else self.engine.threads)
        powers = 2 if plan.method == "rare_event" else 1
        shape = self.engine.shape(
            self._bytes_each(len(part.cells)), seconds, searching, usual, self.batch_size, powers
        )
        size = self.engine.span_size(shape, seconds, work)
        spans = ((at, min(at + size, stop)) for start, stop in gaps for at in range(start, stop, size))
        yield from self.engine.tallies(self.arguments(plan, number), shape, spans)

    def run(self, config: dict[str, Any], progress: Progress = lambda computed, stored: None) -> Result:
        plan = self.plan()
        if self.folder is None:
            return result.collect(plan, lambda *where: self._in_memory(plan, progress, *where))
        storage.stored_plan(self.folder, plan.identity)  # another job may have taken it meanwhile
        storage.write_manifest(self.folder, plan, config, str(self.engine))
        reader, writer = storage.Reader(plan, [self.folder]), storage.Writer(plan, self.folder)
        try:
            found = result.collect(plan, lambda *where: self._on_disk(plan, progress, reader, writer, *where))
        finally:
            writer.save()
        storage.stored_plan(self.folder, plan.identity)
        found = storage.Reader(plan, [self.folder]).result() if plan.shards > 1 else reader.noted(found)
        self.damaged = len(reader.damaged)
        return replace(found, folder=self.folder)

    def _in_memory(self, plan: Plan, progress: Progress, number: int, start: int, stop: int) -> Tally | None:
        merged = None
        for _, piece in self.tallies(plan, number, [(start, stop)]):
            merged = tally.merge(merged, piece)
            progress(tally.replicates(piece), 0)
        return merged

    def _on_disk(
        self,
        plan: Plan,
        progress: Progress,
        reader: storage.Reader,
        writer: storage.Writer,
        number: int,
        start: int,
        stop: int,
    ) -> Tally | None:
        merged: Tally | None = None
        unfinished: dict[int, tuple[Block, Tally | None]] = {}  # by the replicate that each needs next
        for block in plan.blocks(start, stop):
            if block.number % plan.shards == self.request.shard:
                record = reader.longest(number, block)
                progress(0, tally.replicates(record))
                if block.start + tally.replicates(record) == block.stop:
                    merged = tally.merge(merged, record)
                else:
                    unfinished[block.start + tally.replicates(record)] = block, record
        gaps = [(at, block.stop) for at, (block, _) in unfinished.items()]
        for (first, end), piece in self.tallies(plan, number, gaps):
            block, record = unfinished.pop(first)
            record = tally.merge(record, piece)
            assert record is not None
            writer.add(number, block, record)
            progress(end - first, 0)
            if end < block.stop:
                unfinished[end] = block, record
            else:
                merged = tally.merge(merged, record)
        return merged
