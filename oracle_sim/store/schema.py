"""Format 4 of the run folder's JSON files, and its conversion from and to a Plan.

These classes are the format. A change to one needs a new FORMAT_VERSION and a migration.
"""

from typing import NotRequired, TypedDict

import numpy as np

from oracle_sim import bounds
from oracle_sim.naming import Record
from oracle_sim.problem import Problem, kernels, losses
from oracle_sim.problem.distribution import Distribution
from oracle_sim.results.plan import Address, Cell, Fitting, Part, Plan, Selection, study_of
from oracle_sim.sampling import as_method
from oracle_sim.statistics import own

FORMAT_VERSION = 4


class Provenance(TypedDict):
    """Of the process that wrote the file. Nothing reads it back."""

    config: Record
    versions: dict[str, str]
    device: str


class DistributionRecord(TypedDict):
    points: list[list[float]]
    probabilities: list[list[float]]
    name: str
    source: str
    rows: int | None
    features: list[str]
    notes: NotRequired[list[str]]


class ProblemRecord(TypedDict):
    distribution: DistributionRecord
    kernel: Record
    loss: Record


class Manifest(Provenance):
    """What all the plans of a folder share."""

    format_version: int
    problem: ProblemRecord
    study: Record
    method: str
    seed: int
    solver: str
    solver_reason: str
    node_budget: int
    first_block: int


class EstimatorRecord(TypedDict):
    label: str
    exact: bool
    parameters: Record
    fingerprint: str
    candidates: list[float]


class StatisticRecord(TypedDict):
    name: str
    kind: str
    label: str
    limits: list[float | None]
    fingerprint: str


class PartRecord(TypedDict):
    archive: str
    number: int
    n: int
    lam: list[float]
    R: list[float]
    oracle: list[float | None]
    oracle_lower: list[float | None]
    epsilon: list[list[float]]
    epsilon_mcse: list[list[float]]
    largest: list[float]
    outcomes: int | None
    caveat: str
    aimed: bool
    tie_rule: int


class SelectionRecord(TypedDict):
    part: PartRecord
    rows: list[int]
    schedules: list[tuple[str, str]]  # of lam and R, for each row
    thresholds: list[list[int]]  # for each row: of each bound, at each delta


class PlanRecord(Provenance):
    identity: Record
    estimators: list[EstimatorRecord]
    bounds: dict[str, Record]
    deltas: list[float]
    statistics: list[StatisticRecord]
    notes: list[str]
    replicates: int
    precision: dict[str, float]
    confidence: float
    shards: int
    selections: list[SelectionRecord]


def problem_record(problem: Problem) -> ProblemRecord:
    given = problem.distribution
    distribution = DistributionRecord(
        points=given.points.tolist(),
        probabilities=given.probabilities.tolist(),
        name=given.name,
        source=given.source,
        rows=given.rows,
        features=given.features,
        notes=problem.notes,
    )
    return ProblemRecord(distribution=distribution, kernel=problem.kernel_record, loss=problem.loss_record)


def restore_problem(stored: ProblemRecord) -> Problem:
    return Problem(
        Distribution(**stored["distribution"]),
        kernels.restore(stored["kernel"]),
        losses.restore(stored["loss"]),
    )


def manifest(plan: Plan, provenance: Provenance) -> Manifest:
    return {
        "format_version": FORMAT_VERSION,
        **provenance,
        "problem": problem_record(plan.problem),
        "study": study_of(plan.identity),
        "method": plan.method.name,
        "seed": plan.seed,
        "solver": plan.solver,
        "solver_reason": plan.solver_reason,
        "node_budget": plan.node_budget,
        "first_block": plan.first_block,
    }


def _known(values: np.ndarray) -> list[float | None]:
    return [None if np.isnan(x) else x for x in values.tolist()]


def _selection_record(selection: Selection) -> SelectionRecord:
    part = selection.part
    return SelectionRecord(
        part=PartRecord(
            archive=part.address.archive,
            number=part.address.number,
            n=part.n,
            lam=part.lam.tolist(),
            R=part.R.tolist(),
            oracle=_known(part.oracle),
            oracle_lower=_known(part.oracle_lower),
            epsilon=part.epsilon.tolist(),
            epsilon_mcse=part.epsilon_mcse.tolist(),
            largest=part.largest.tolist(),
            outcomes=part.outcomes,
            caveat=part.caveat,
            aimed=part.aimed,
            tie_rule=part.tie_rule,
        ),
        rows=selection.rows.tolist(),
        schedules=[(cell.lam_schedule, cell.R_schedule) for cell in selection.cells],
        thresholds=selection.thresholds.reshape(len(selection.rows), -1).tolist(),
    )


def plan_record(plan: Plan, provenance: Provenance) -> PlanRecord:
    return {
        **provenance,
        "identity": plan.identity,
        "estimators": [x._asdict() for x in plan.estimators],  # type: ignore[misc]
        "bounds": {label: bounds.record(bound) for label, bound in plan.bounds.items()},
        "deltas": plan.deltas,
        "statistics": [own.record(x) for x in plan.statistics],  # type: ignore[misc]
        "notes": plan.notes,
        "replicates": plan.replicates,
        "precision": plan.precision,
        "confidence": plan.confidence,
        "shards": plan.shards,
        "selections": [_selection_record(x) for x in plan.selections],
    }


def _restore_selection(stored: SelectionRecord, bound_count: int, delta_count: int) -> Selection:
    part, rows = stored["part"], stored["rows"]
    return Selection(
        Part(
            Address(part["archive"], part["number"]),
            part["n"],
            np.array(part["lam"]),
            np.array(part["R"]),
            np.array(part["oracle"], float),
            np.array(part["oracle_lower"], float),
            np.array(part["epsilon"], float),
            np.array(part["epsilon_mcse"], float),
            np.array(part["largest"]),
            part["outcomes"],
            part["caveat"],
            part["aimed"],
            part["tie_rule"],
        ),
        [Cell(part["lam"][i], part["R"][i], *x) for i, x in zip(rows, stored["schedules"], strict=True)],
        np.array(rows),
        np.array(stored["thresholds"], int).reshape(len(rows), bound_count, delta_count),
    )


def restore_plan(shared: Manifest, problem: Problem, stored: PlanRecord) -> Plan:
    sizes = len(stored["bounds"]), len(stored["deltas"])
    return Plan(
        problem=problem,
        identity=stored["identity"],
        method=as_method(shared["method"]),
        seed=shared["seed"],
        solver=shared["solver"],
        solver_reason=shared["solver_reason"],
        node_budget=shared["node_budget"],
        first_block=shared["first_block"],
        estimators=[Fitting(**x) for x in stored["estimators"]],
        bounds={label: bounds.restore(label, stated) for label, stated in stored["bounds"].items()},
        deltas=stored["deltas"],
        statistics=tuple(own.restore(dict(x)) for x in stored["statistics"]),
        selections=[_restore_selection(x, *sizes) for x in stored["selections"]],
        notes=stored["notes"],
        replicates=stored["replicates"],
        precision=stored["precision"],
        confidence=stored["confidence"],
        shards=stored["shards"],
    )
