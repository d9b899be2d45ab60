"""A request as a plan, which takes from a folder's earlier plans whatever they have tallied."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from oracle_sim import bounds
from oracle_sim.checks import Floats
from oracle_sim.errors import InputError
from oracle_sim.naming import Record, digest, rounded
from oracle_sim.results.plan import Address, Cell, Code, Fitting, Part, Plan, Selection, study_of
from oracle_sim.simulation import identity
from oracle_sim.simulation.preparation import Preparation
from oracle_sim.simulation.request import Request
from oracle_sim.statistics import own
from oracle_sim.store.blocks import Reader

_SAME = 1e-13  # thresholds this close, relatively, count the same failures


def _thresholds(stored: Floats, wanted: Floats) -> np.ndarray | None:
    """The place of each `wanted` threshold among the `stored`, if all are there."""
    if not wanted.size or not stored.size:
        return None if wanted.size else np.zeros(wanted.shape, int)
    order = np.argsort(stored)
    places = order[np.searchsorted(stored[order], wanted * (1 - _SAME)).clip(max=len(stored) - 1)]
    return places if np.allclose(stored[places], wanted, _SAME, 0) else None


class Planner:
    def __init__(self, request: Request, prepared: Preparation) -> None:
        self.request, self.prepared = request, prepared

    @cached_property
    def fitting(self) -> Fitting:
        return identity.fitting(self.request, self.prepared)

    @cached_property
    def identity(self) -> Record:
        return identity.identity(self.request, self.prepared, self.fitting)

    def _recomputes(self, old: Plan, reader: Reader) -> bool:
        """Whether the request asks again for every cell of a plan that never finished, as after a NaN."""
        cells = {(n, cell.place) for n, each in self.request.grid.cells.items() for cell in each}
        asked = all((x.part.n, cell.place) in cells for x in old.selections for cell in x.cells)
        return asked and reader.result(old).partial

    def _changed(self, old: Plan, reader: Reader) -> str | None:
        """A function of the user's that has other values than it had under the same name."""
        request = self.request
        if old.estimator != self.fitting:
            return f"the estimator {old.estimator.label}"
        mine = {x.name: x for x in request.statistics}
        for statistic in old.statistics:
            now = mine.get(statistic.name, statistic)
            changed = (type(now), now.fingerprint) != (type(statistic), statistic.fingerprint)
            if changed and not self._recomputes(old, reader):
                return f"the statistic {statistic.name}"
        for selection in old.selections:
            n, cells = selection.part.n, selection.cells
            for axis, label, value in {
                (x, getattr(c, f"{x}_schedule"), getattr(c, x)) for c in cells for x in ("lam", "R")
            }:
                schedule = request.grid.schedules.get((axis, label))
                if schedule and not np.isclose(schedule(n), value, 1e-11, 0):
                    return f"the schedule {label} of {axis}"
            for place, label in enumerate(old.bounds):
                if label in request.bounds and bounds.is_own(request.bounds[label]):
                    values = self.prepared.epsilon([request.bounds[label]], old.deltas, n, cells)[:, 0]
                    if not np.allclose(values, selection.epsilon[:, place], 1e-10, 0):
                        return f"the bound {label}"
        return None

    def _reused(
        self, plan: Plan, part: Part, cells: list[Cell], epsilon: Floats, reader: Reader
    ) -> dict[int, np.ndarray]:
        """The thresholds in `part` of each cell that it should serve, by the cell's position."""
        found = {
            i: places
            for i, cell in enumerate(cells)
            if cell.place in part.places
            and (places := _thresholds(part.epsilon[part.places[cell.place]], epsilon[i])) is not None
        }
        # Extending a part computes all its cells, which only pays if all are wanted.
        whole, total = len({cells[i].place for i in found}) == len(part.places), plan.total(part)
        usable = whole or (
            found and not plan.precision and reader.stored(part, plan.blocks(0, total)) == total
        )
        return found if usable else {}

    def _selections(self, plan: Plan, stored: list[Plan], reader: Reader) -> list[Selection]:
        request, selections, new = self.request, [], []
        parts = {
            x.part.address: x.part
            for old in stored
            if own.tallied(old.statistics) == own.tallied(plan.statistics)
            for x in old.selections
            if not x.part.caveat
        }
        by_n: dict[int, list[Part]] = {}
        for part in sorted(parts.values(), key=lambda x: -reader.stored(x, plan.blocks(0, plan.total(x)))):
            by_n.setdefault(part.n, []).append(part)
        for n, cells in request.groups:
            epsilon = self.prepared.epsilon(list(request.bounds.values()), request.deltas, n, cells)
            for part in by_n.get(n, []):
                if found := self._reused(plan, part, cells, epsilon, reader):
                    rows = np.array([part.places[cells[i].place] for i in found])
                    selections.append(
                        Selection(part, [cells[i] for i in found], rows, np.stack(list(found.values())))
                    )
                    left = [i for i in range(len(cells)) if i not in found]
                    cells, epsilon = [cells[i] for i in left], epsilon[left]
            new += [(n, cells, epsilon)] if cells else []
        # Oracles are left out of the name: another device may round them otherwise.
        content = [
            (n, [cell.place for cell in cells], [rounded(x) for x in epsilon.ravel()])
            for n, cells, epsilon in new
        ]
        archive = digest([study_of(self.identity), self.fitting, self.identity.get("statistics"), content])
        for number, (n, cells, epsilon) in enumerate(new):
            part = self.prepared.part(Address(archive, number), n, cells, epsilon, request.outcomes[n])
            every = np.broadcast_to(np.arange(epsilon[0].size).reshape(epsilon.shape[1:]), epsilon.shape)
            selections.append(Selection(part, cells, np.arange(len(cells)), every))
        return sorted(selections, key=lambda x: x.part.n)

    def plan(self, stored: list[Plan], reader: Reader) -> Plan:
        """`stored` are the plans of the folder, newest first."""
        request = self.request
        plan = Plan(
            problem=request.problem,
            identity=self.identity,
            method=request.method,
            seed=request.seed,
            solver=request.choice.name,
            solver_reason=request.choice.offer.reason,
            node_budget=request.node_budget,
            first_block=stored[0].first_block if stored else 256 if request.choice.solver.brackets else 1024,
            estimator=self.fitting,
            bounds={label: bounds.restore(label, bounds.record(x)) for label, x in request.bounds.items()},
            deltas=request.deltas,
            statistics=request.statistics,
            selections=[],
            notes=request.notes,
            replicates=request.replicates,
            precision=request.precision,
            confidence=request.confidence,
            shards=request.shards,
            code=Code(request.choice, request.estimator),
        )
        for old in stored:
            if old.identity == plan.identity and not any(x.part.caveat for x in old.selections):
                # The same command, or another shard of it, must read the same parts.
                same_work = (old.replicates, old.precision) == (plan.replicates, plan.precision)
                if same_work or all(len(set(x.rows.tolist())) >= len(x.part.places) for x in old.selections):
                    return replace(plan, selections=old.selections)
        for changed in filter(None, (self._changed(old, reader) for old in stored)):
            raise InputError(
                f"the folder holds a different run: {changed} gave other values there. Rename it, or choose "
                "another out."
            )
        return replace(plan, selections=self._selections(plan, stored, reader))
