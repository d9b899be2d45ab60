"""A request as a plan, which takes from a folder's earlier plans whatever they have tallied."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from oracle_sim import bounds
from oracle_sim.bounds import Bound
from oracle_sim.checks import Floats
from oracle_sim.errors import InputError
from oracle_sim.naming import Record, digest, rounded
from oracle_sim.results.plan import Address, Cell, Code, Fitting, Part, Plan, Selection, study_of
from oracle_sim.simulation import identity
from oracle_sim.simulation.pilots import Pilots
from oracle_sim.simulation.preparation import Preparation
from oracle_sim.simulation.request import Request
from oracle_sim.simulation.thresholds import Thresholds
from oracle_sim.store.blocks import Reader

_SAME = 1e-13  # thresholds this close, relatively, count the same failures


def _thresholds(stored: Floats, wanted: Floats) -> np.ndarray | None:
    """The place of each `wanted` threshold among the `stored`, if all are there."""
    if not wanted.size or not stored.size:
        return None if wanted.size else np.zeros(wanted.shape, int)
    order = np.argsort(stored)
    places = order[np.searchsorted(stored[order], wanted * (1 - _SAME)).clip(max=len(stored) - 1)]
    return places if np.allclose(stored[places], wanted, _SAME, 0) else None


def _numbered(shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(np.prod(shape)).reshape(shape)


class Planner:
    def __init__(self, request: Request, prepared: Preparation) -> None:
        self.request, self.prepared = request, prepared
        self.thresholds = Thresholds(request.problem, Pilots(prepared, request.choice))
        self._tie_rule = request.choice.solver.tie_rule(request.problem)

    @cached_property
    def fittings(self) -> list[Fitting]:
        return identity.fittings(self.request, self.prepared)

    @cached_property
    def identity(self) -> Record:
        return identity.identity(self.request, self.prepared, self.thresholds, self.fittings)

    @cached_property
    def _known(self) -> dict[str, Bound]:
        """The bounds whose epsilons are known before the run."""
        return {label: x for label, x in self.request.bounds.items() if not x.reads_sample}

    def _recomputes(self, old: Plan, reader: Reader) -> bool:
        """Whether the request asks again for every cell of a plan that never finished, as after a NaN."""
        cells = {(n, cell.place) for n, each in self.request.grid.cells.items() for cell in each}
        asked = all((x.part.n, cell.place) in cells for x in old.selections for cell in x.cells)
        return asked and reader.result(old).partial

    def _changed(self, old: Plan, reader: Reader) -> str | None:
        """A function of the user's that has other values than it had under the same name."""
        request = self.request
        fitted_by = {x.label: x for x in self.fittings}
        for estimator in old.estimators:
            if fitted_by.get(estimator.label, estimator) != estimator:
                return f"the estimator {estimator.label}"
        named = dict(zip(request.bounds, self.identity["bounds"], strict=True))
        for (label, bound), name in zip(old.bounds.items(), old.identity["bounds"], strict=True):
            sampled = bound.reads_sample or label in request.sampled
            if sampled and named.get(label, name) != name and not self._recomputes(old, reader):
                return f"the bound {label}"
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
                if label in self._known and bounds.is_own(self._known[label]):
                    values = self.thresholds.at([self._known[label]], old.deltas, n, cells)[0, :, 0]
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
        usable = (whole and part.tie_rule == self._tie_rule) or (
            found and not plan.precision and reader.stored(part, plan.blocks(0, total)) == total
        )
        return found if usable else {}

    def _selection(self, part: Part, cells: list[Cell], rows: np.ndarray, known: np.ndarray) -> Selection:
        """`known` (cells, bounds, deltas) are the places in `part` of the epsilons that are known."""
        sampled = np.array([x.reads_sample for x in self.request.bounds.values()], bool)
        places = np.zeros((len(cells), len(sampled), known.shape[2]), int)
        places[:, ~sampled] = known
        places[:, sampled] = part.epsilon.shape[1] + _numbered(places[0, sampled].shape)
        return Selection(part, cells, rows, places)

    def _new(self, address: Address, n: int, cells: list[Cell], values: Floats) -> Selection:
        request, (epsilon, mcse) = self.request, values.reshape(2, len(cells), -1)
        part, aimed = self.prepared.part(address, n, cells, request.outcomes[n]), request.method.per_ball
        part = replace(part, tie_rule=self._tie_rule)
        if request.bounds:
            largest = np.array([self.thresholds.pilots.largest_deviation(S, aimed) for S in part.S])
            part = replace(part, epsilon=epsilon, epsilon_mcse=mcse, largest=largest, aimed=aimed)
        every = np.broadcast_to(_numbered(values.shape[2:]), values.shape[1:])
        return self._selection(part, cells, np.arange(len(cells)), every)

    def _selections(self, plan: Plan, stored: list[Plan], reader: Reader) -> list[Selection]:
        request, selections, new = self.request, [], []
        parts = {
            x.part.address: x.part
            for old in stored
            if old.tallied == plan.tallied
            for x in old.selections
            if not x.part.caveat
        }
        by_n: dict[int, list[Part]] = {}
        for part in sorted(parts.values(), key=lambda x: -reader.stored(x, plan.blocks(0, plan.total(x)))):
            by_n.setdefault(part.n, []).append(part)
        for n, cells in request.groups:
            values = self.thresholds.at(list(self._known.values()), request.deltas, n, cells)
            for part in by_n.get(n, []):
                if found := self._reused(plan, part, cells, values[0], reader):
                    served = [cells[i] for i in found]
                    rows = np.array([part.places[cell.place] for cell in served])
                    selections.append(self._selection(part, served, rows, np.stack(list(found.values()))))
                    left = [i for i in range(len(cells)) if i not in found]
                    cells, values = [cells[i] for i in left], values[:, left]
            new += [(n, cells, values)] if cells else []
        # Oracles are left out of the name: another device may round them otherwise.
        content = [
            (n, [cell.place for cell in cells], [rounded(x) for x in values[0].ravel()])
            for n, cells, values in new
        ]
        archive = digest([study_of(self.identity), plan.tallied, content, *filter(None, [self._tie_rule])])
        selections += [self._new(Address(archive, number), *each) for number, each in enumerate(new)]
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
            estimators=self.fittings,
            bounds={label: bounds.restore(label, bounds.record(x)) for label, x in request.bounds.items()},
            deltas=request.deltas,
            statistics=request.statistics,
            selections=[],
            notes=request.notes,
            replicates=request.replicates,
            precision=request.precision,
            confidence=request.confidence,
            shards=request.shards,
            code=Code(request.choice, request.estimators),
        )
        for old in stored:
            current = all(x.part.tie_rule == self._tie_rule and not x.part.caveat for x in old.selections)
            if old.identity == plan.identity and current:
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
