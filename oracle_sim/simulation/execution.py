"""Carries out a request: which blocks are left, computing them, and saving them as they finish."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from oracle_sim import estimators
from oracle_sim.backend.batches import Span, Work
from oracle_sim.backend.engine import Engine
from oracle_sim.errors import InputError
from oracle_sim.naming import Record
from oracle_sim.results.plan import Address, Block, Cell, Part, Plan
from oracle_sim.results.result import Result
from oracle_sim.results.tables import collect
from oracle_sim.simulation import padding, program, timing
from oracle_sim.simulation.padding import Rows
from oracle_sim.simulation.planning import Planner
from oracle_sim.simulation.preparation import Preparation
from oracle_sim.simulation.request import Request
from oracle_sim.simulation.terms import Static
from oracle_sim.solvers.protocol import Limits
from oracle_sim.statistics import own, tally
from oracle_sim.statistics.tally import Tally
from oracle_sim.store import folder as store
from oracle_sim.store.blocks import Reader, Writer
from oracle_sim.theorem import Computed

# Told how many more replicates were computed, and how many more were found already stored.
Progress = Callable[[int, int], object]
_SHORT = 1.0  # core-seconds, padding included, up to which a run would rather share a compilation


class Execution:
    def __init__(self, request: Request) -> None:
        self.request, self.engine = request, Engine(request.device, request.tuning, timing.is_brief(request))
        # Oracles and pilots are a few optimizations at a time, which would leave a card idle.
        helper = self.engine if self.engine.platform == "cpu" else Engine(brief=True)
        limits = Limits(
            max(
                estimators.reach(request.estimators.values()),
                *(cell.S for _, cells in request.groups for cell in cells),
            ),
            request.node_budget,
            request.effort,
        )
        self.prepared = Preparation(request.problem, request.choice.solver, limits, helper, request.seed)
        self.planner = Planner(request, self.prepared)
        self.static = Static(
            request.method.powers,
            request.statistics,
            request.computed,
            tuple(len(x.candidates) for x in request.estimators.values()),
        )
        self.folder: Path | None = None
        self.reader = Reader([])
        self._arguments: dict[Address, program.Arguments] = {}

    def _bytes_each(self, cells: int) -> float:
        """The working memory of one replicate."""
        request, form = self.request, self.engine.tuning
        # A GPU solves a sample's resamples side by side.
        lanes = 1 + form.fused * sum(x.cost(request.problem, 1)[0] for x in request.sampled.values())
        patterns = lanes * min(request.choice.offer.patterns, form.patterns_at_once)
        return request.bytes_each + 8 * patterns + 96 * cells * max(len(request.estimators), 1)

    @property
    def memory(self) -> float:
        """A rough size in bytes of all the arrays held at once, besides Python's and JAX's own."""
        cells = max(len(cells) for _, cells in self.request.groups)
        each = self._bytes_each(cells)
        return 2**25 + self.engine.threads * (min(4096 * each, 2**27) + 4 * 47_000 * cells)

    def plan(self, folder: Path | None = None) -> Plan:
        """For a run in memory, or in `folder`, which is checked and not yet written to."""
        if self.request.shards > 1 and folder is None:
            raise InputError(f"shards={self.request.shards} needs a folder to merge in. Set out.")
        stored = store.plans_to_grow(folder, self.planner.identity) if folder else []
        self.folder, self.reader = folder, Reader([folder] if folder else [])
        return self.planner.plan(stored, self.reader)

    def _padding(self, part: Part) -> Rows | None:
        request, rows = self.request, Rows.of(part)
        shape = padding.shape_for(rows)
        if (
            not shape
            or self.engine.tuning.fused
            or request.rules
            or request.precision
            or Computed.COMPARISON in request.computed
        ):
            return None
        return shape if request.seconds * shape.cells / rows.cells < _SHORT else None

    def arguments(self, part: Part) -> program.Arguments:
        """One part's tables are held at a time."""
        if part.address not in self._arguments:
            request, prepared = self.request, self.prepared.up_to(part.S.max())
            sampler = prepared.sampler(request.method, part, self.engine, max(request.grid.cells))
            cells, shape = prepared.cells(part), self._padding(part)
            self._arguments = {
                part.address: program.Arguments(
                    sampler,
                    prepared.solver,
                    request.fitters,
                    request.rules,
                    padding.padded(cells, shape) if shape else cells,
                )
            }
        return self._arguments[part.address]

    def tallies(self, plan: Plan, part: Part, gaps: list[Span]) -> Iterator[tuple[Span, Tally]]:
        """The tallies of spans that fill the gaps, in order."""
        if not gaps:
            return
        request, shape = self.request, self._padding(part)
        work = Work(
            gaps,
            seconds=request.seconds_each(part.n, [Cell(*at) for at in zip(part.lam, part.R, strict=True)]),
            bytes=self._bytes_each((shape or Rows.of(part)).cells),
            searching=request.searching,
            usual=plan.total(part) // (16 if self.folder else self.engine.threads),
            doubling=bool(plan.precision),
            batch_size=request.batch_size,
        )
        for span, sums in self.engine.over(program.tally_spans, self.arguments(part), self.static, work):
            piece = program.finish(sums)
            piece = padding.trimmed(piece, Rows.of(part), shape) if shape else piece
            own.refuse_invalid(request.statistics, list(request.sampled), piece, part.n)
            yield span, piece

    def run(self, plan: Plan, config: Record, progress: Progress = lambda computed, stored: None) -> Result:
        if self.folder is None:
            tables, missing = collect(plan, partial(self._in_memory, plan, progress))
            return Result(plan, *tables, missing)
        store.add_plan(self.folder, plan, config, str(self.engine))
        writer = Writer(self.folder)
        try:
            tables, missing = collect(plan, partial(self._on_disk, plan, progress, writer))
        finally:
            writer.save()
        found = (
            Reader([self.folder]).result(plan)
            if plan.shards > 1
            else self.reader.noted(Result(plan, *tables, missing))
        )
        return replace(found, folder=self.folder)

    def _in_memory(self, plan: Plan, progress: Progress, part: Part, start: int, stop: int) -> Tally | None:
        merged = None
        for _, piece in self.tallies(plan, part, [(start, stop)]):
            merged = tally.merge(merged, piece)
            progress(tally.replicates(piece), 0)
        return merged

    def _on_disk(
        self, plan: Plan, progress: Progress, writer: Writer, part: Part, start: int, stop: int
    ) -> Tally | None:
        merged: Tally | None = None
        unfinished: dict[int, tuple[Block, Tally | None]] = {}  # by the replicate that each needs next
        for block in plan.blocks(start, stop):
            if block.number % plan.shards == self.request.shard:
                record = self.reader.longest(part, block)
                progress(0, tally.replicates(record))
                if block.start + tally.replicates(record) == block.stop:
                    merged = tally.merge(merged, record)
                else:
                    unfinished[block.start + tally.replicates(record)] = block, record
        gaps = [(at, block.stop) for at, (block, _) in unfinished.items()]
        for (first, end), piece in self.tallies(plan, part, gaps):
            block, record = unfinished.pop(first)
            record = tally.merge(record, piece)
            assert record is not None
            writer.add(part, block, record)
            progress(end - first, 0)
            if end < block.stop:
                unfinished[end] = block, record
            else:
                merged = tally.merge(merged, record)
        return merged
